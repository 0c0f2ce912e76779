//! What people are told: incidents, alerts, silences and the digest.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};

use super::request::{Listing, Named, Unfiltered};
use crate::{
    domain::{
        alert::{AlertKind, Event},
        delivery::{self, Delivery},
        digest::Digest,
        name::Patterns,
        telling::hold::Silence,
        time::{Span, Time},
    },
    http::{Agent, body::Received, problem::Result},
    service::{
        self, Error,
        digest::Facts,
        silences::{Request, Started},
    },
    store::{
        alerts::{self, Status},
        incidents::{self, Listed},
        page::Page,
        scope,
    },
};

pub async fn incidents(
    State(app): Agent,
    Listing(filter, window): Listing<incidents::Filter>,
) -> Result<Json<Page<Listed>>> {
    Ok(Json(app.store.read().await?.incidents(&filter, &window).await?))
}

pub async fn acknowledge(State(app): Agent, Named(id): Named<i64>) -> Result<Json<Option<Listed>>> {
    service::incidents::acknowledge(&app, id, &scope::actor().unwrap_or_default()).await?;
    Ok(Json(app.store.read().await?.incident(id).await?))
}

pub async fn accept(State(app): Agent, Named(id): Named<i64>) -> Result<Json<Option<Listed>>> {
    service::incidents::accept(&app, id, &scope::actor().unwrap_or_default()).await?;
    Ok(Json(app.store.read().await?.incident(id).await?))
}

#[derive(Serialize)]
pub struct Alert {
    id: i64,
    title: String,
    event: Event,
    kind: AlertKind,
    subject: Option<String>,
    incident_id: Option<i64>,
    detail: String,
    at: Time,
    status: Status,
    undelivered: bool,
    via: Option<String>,
    delivered_at: Option<Time>,
    last_failure: Option<String>,
    copies: Vec<AlertCopy>,
}

#[derive(Serialize)]
struct AlertCopy {
    destination: String,
    state: delivery::State,
    failure: Option<String>,
    delivered_at: Option<Time>,
}

impl From<Delivery> for AlertCopy {
    fn from(Delivery { destination, state, failure, delivered_at, .. }: Delivery) -> AlertCopy {
        AlertCopy { destination, state, failure, delivered_at }
    }
}

pub async fn alerts(State(app): Agent, Listing(filter, window): Listing<alerts::Filter>) -> Result<Json<Page<Alert>>> {
    let page = app.store.read().await?.alerts_with_copies(&filter, &window).await?;
    Ok(Json(page.map(|(stored, copies)| Alert {
        id: stored.id,
        detail: stored.document.detail(),
        title: stored.document.title,
        event: stored.document.event,
        kind: stored.document.kind,
        subject: stored.document.subject,
        incident_id: stored.incident_id,
        at: stored.document.at,
        status: stored.delivered_at.map_or(Status::Pending, |_| Status::Delivered),
        undelivered: stored.undelivered && stored.delivered_at.is_none(),
        via: stored.via,
        delivered_at: stored.delivered_at,
        last_failure:
            copies.iter().rev().find_map(|copy| Some(format!("{}: {}", copy.destination, copy.failure.as_ref()?))),
        copies: copies.into_iter().map(AlertCopy::from).collect(),
    })))
}

pub async fn silences(State(app): Agent, Listing(_, window): Listing<Unfiltered>) -> Result<Json<Page<Silence>>> {
    let all = app.store.read().await?.silences(app.clock.now()).await?;
    Ok(Json(Page::within(all, &window, |silence| silence.id)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewSilence {
    r#match: Patterns,
    r#for: Span,
    reason: Option<String>,
}

pub async fn add_silence(State(app): Agent, body: Received) -> Result<(StatusCode, Json<Started>)> {
    let new: NewSilence = body.parse()?;
    let reason = new.reason.unwrap_or_default();
    let request = Request { patterns: new.r#match, length: new.r#for, reason, must_match: false };
    Ok((StatusCode::CREATED, Json(service::silences::add(&app, request).await?)))
}

pub async fn remove_silence(State(app): Agent, Named(id): Named<i64>) -> Result<StatusCode> {
    service::silences::remove(&app, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    route: Option<String>,
}

pub async fn digest(State(app): Agent, Listing(Scope { route }, _): Listing<Scope>) -> Result<Json<Digest>> {
    if let Some(unknown) = route.as_ref().filter(|route| app.config().routes.named(route).is_none()) {
        return Err(Error::no_such("route", unknown).into());
    }
    Ok(Json(Facts::gather(&app).await?.digest(route.as_deref())))
}

pub async fn send_digest(State(app): Agent) -> Result<Json<Digest>> {
    Ok(Json(service::digest::send(&app).await?))
}
