//! Idempotency keys. Each route takes one object or an array, and answers in kind.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    domain::{
        json,
        key::{self, Action, DEFAULT_LEASE},
        name::Name,
        time::Span,
    },
    http::{
        Agent,
        body::{self, Received},
        filing::{identifier, parsed},
        problem::Result,
    },
    service::{
        App,
        keys::{self, Which},
    },
};

type Read = std::result::Result<(Which, Action), String>;

/// In n8n a reply replaces the item, so it repeats what the next nodes need.
#[derive(Serialize)]
struct Reply<'a> {
    scope: Name,
    key: Option<String>,
    state: key::State,
    #[serde(skip_serializing_if = "Option::is_none")]
    claim: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<&'a RawValue>,
}

fn which(entry: json::Json) -> std::result::Result<Which, String> {
    let [scope, key] = entry.members(["scope", "key"]);
    let scope = parsed("scope", scope)?.ok_or("scope is missing or empty")?;
    Ok(Which::Key { scope, key: identifier("key", key)?.ok_or("key is missing or empty")? })
}

pub async fn claim(State(app): Agent, body: Received) -> Result<Response> {
    act(&app, body, |entry| {
        let [lease, payload] = entry.members(["lease", "payload"]);
        let lease = Some(parsed("lease", lease)?.unwrap_or(DEFAULT_LEASE)).filter(|lease| *lease >= Span::secs(1));
        let action = Action::Claim {
            lease: lease.ok_or("lease: must be at least 1s")?,
            payload: payload.map(|json| json.raw().into()),
        };
        Ok((which(entry)?, action))
    })
    .await
}

pub async fn commit(State(app): Agent, body: Received) -> Result<Response> {
    act(&app, body, |entry| {
        let letter = parsed("letter", entry.get("letter"))?;
        Ok((letter.map_or_else(|| which(entry), |id| Ok(Which::Letter(id)))?, Action::Commit))
    })
    .await
}

pub async fn release(State(app): Agent, body: Received) -> Result<Response> {
    act(&app, body, |entry| {
        let which = which(entry)?;
        let claim = identifier("claim", entry.get("claim"))?;
        Ok((
            which,
            Action::Release { claim: claim.ok_or("claim is missing; send the one that the claim's reply gave")? },
        ))
    })
    .await
}

async fn act(app: &App, received: Received, read: fn(json::Json) -> Read) -> Result<Response> {
    let (requests, is_array) = body::batch(&received.text()?, read)?;
    let replies = keys::act(app, &requests).await?.into_iter().zip(&requests).map(|(reply, (_, action))| Reply {
        scope: reply.scope,
        key: reply.key,
        state: reply.state,
        claim: reply.claim.map(|id| id.to_string()),
        payload: if let Action::Claim { payload: Some(json), .. } = action {
            serde_json::from_str(json).ok()
        } else {
            None
        },
    });
    let mut replies: Vec<_> = replies.collect();
    Ok(if is_array { Json(replies).into_response() } else { Json(replies.pop()).into_response() })
}
