//! Dead letters.

use std::collections::HashMap;

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::request::{Listing, Named};
use crate::{
    domain::{
        json,
        letter::{Filing, Letter, Payload, ReplayFrom, Status},
        name::Name,
        replay::Attempt,
        secret::Masker,
        time::Time,
    },
    http::{
        Agent,
        body::{self, Received},
        filing,
        problem::Result,
    },
    service::{
        self, App, Error,
        filing::{Filed, Owner},
    },
    store::{
        letters::{Body, Filter},
        page::{Order, Page},
    },
};

/// A page of an export ends early once its payloads are this large.
const EXPORT_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
pub struct ByDefault {
    workflow: Option<Name>,
}

#[derive(Serialize)]
pub struct Receipt {
    items: Vec<Filed>,
}

type Reader = fn(json::Json, Option<&Name>, &Masker) -> std::result::Result<(Owner, Filing), String>;

async fn file(
    app: &App,
    workflow: Option<Name>,
    mut received: Received,
    read: Reader,
) -> Result<(StatusCode, Json<Receipt>)> {
    let config = app.config();
    let (filings, _) = body::batch(&received.text()?, |entry| read(entry, workflow.as_ref(), &config.masker))?;
    received.bytes = Vec::new();
    Ok((StatusCode::CREATED, Json(Receipt { items: service::filing::report(app, filings).await? })))
}

pub async fn report(
    State(app): Agent,
    Listing(query, _): Listing<ByDefault>,
    body: Received,
) -> Result<(StatusCode, Json<Receipt>)> {
    file(&app, query.workflow, body, filing::reported).await
}

pub async fn import(
    State(app): Agent,
    Listing(query, _): Listing<ByDefault>,
    body: Received,
) -> Result<(StatusCode, Json<Receipt>)> {
    file(&app, query.workflow, body, filing::imported).await
}

pub async fn list(State(app): Agent, Listing(filter, window): Listing<Filter>) -> Result<Json<Page<Letter>>> {
    Ok(Json(app.store.read().await?.letters(&filter, &window).await?))
}

type Raw = Option<Box<RawValue>>;

fn raw(json: Option<String>) -> Raw {
    RawValue::from_string(json?).ok()
}

#[derive(Serialize)]
pub struct Whole {
    #[serde(flatten)]
    letter: Letter,
    payload: Raw,
    replay_payload: Raw,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Vec<Entry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempt: Option<Attempt>,
}

#[derive(Serialize)]
struct Entry {
    at: Time,
    event: String,
    by: Option<String>,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Raw,
}

impl Whole {
    fn new(letter: Letter, body: Body) -> Whole {
        Whole {
            letter,
            payload: raw(body.payload),
            replay_payload: raw(body.replay_payload),
            history: None,
            attempt: None,
        }
    }
}

/// The list, with payloads. It is oldest first, so that an import keeps the order.
pub async fn export(State(app): Agent, Listing(filter, window): Listing<Filter>) -> Result<Json<Page<Whole>>> {
    let mut db = app.store.read().await?;
    let mut page = db.letters_in(Order::OldestFirst, &filter, &window).await?;
    let ids: Vec<_> = page.items.iter().map(|letter| letter.id).collect();
    let fitting = db.bodies_that_fit(&ids, EXPORT_BYTES).await?;
    page.next = ids.get(fitting).map(i64::to_string).or(page.next);
    page.items.truncate(fitting);
    let mut bodies: HashMap<_, _> =
        db.bodies(&ids[..fitting]).await?.into_iter().map(|body| (body.letter_id, body)).collect();
    Ok(Json(page.map(|letter| {
        let body = bodies.remove(&letter.id).unwrap_or_default();
        Whole::new(letter, body)
    })))
}

pub async fn show(State(app): Agent, Named(id): Named<i64>) -> Result<Json<Whole>> {
    let mut db = app.store.read().await?;
    let letter = db.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    let history = db.history(id).await?.into_iter();
    let history = history.map(|entry| Entry {
        at: entry.at,
        event: entry.event,
        by: entry.actor,
        detail: entry.detail,
        payload: raw(entry.payload),
    });
    Ok(Json(Whole { history: Some(history.collect()), ..Whole::new(letter, db.body(id).await?) }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    #[serde(default, deserialize_with = "present")]
    replay_payload: Option<Raw>,
    status: Option<Status>,
    #[serde(default, deserialize_with = "present")]
    owner: Option<Option<String>>,
    notes: Option<String>,
}

/// Tells a member that is null from one that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

pub async fn change(State(app): Agent, Named(id): Named<i64>, body: Received) -> Result<Json<Whole>> {
    let Change { replay_payload, status, owner, notes } = body.parse()?;
    let replay_payload = replay_payload.map(|payload| payload.map(|json| Payload::new(json.get())));
    service::letters::change(&app, id, service::letters::Change { replay_payload, status, owner, notes }).await?;
    show(State(app), Named(id)).await
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Replay {
    from: Option<ReplayFrom>,
}

pub async fn replay(State(app): Agent, Named(id): Named<i64>, body: Received) -> Result<Json<Whole>> {
    let Replay { from } = if body.bytes.trim_ascii().is_empty() { Replay::default() } else { body.parse()? };
    let attempt = service::replay::by_hand(&app, id, from).await?;
    Ok(Json(Whole { attempt: Some(attempt), ..show(State(app), Named(id)).await?.0 }))
}
