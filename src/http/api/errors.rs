//! The error log.

use axum::{Json, extract::State, http::StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::request::{Listing, Named};
use crate::{
    domain::error::{LoggedError, Occurrence},
    http::{
        Agent,
        body::{self, Received},
        problem::Result,
    },
    n8n::failure,
    service::{Error, errors},
    store::{errors::Filter, executions::Outcomes, page::Page},
};

/// The ingest token may not read, so the reply has only ids.
pub async fn report(State(app): Agent, received: Received) -> Result<(StatusCode, Json<Value>)> {
    let text = received.text()?;
    let config = app.config();
    let now = app.clock.now();
    let (failures, is_array) = body::batch(&text, |entry| failure::read(entry, &config.masker, now))?;
    let mut items: Vec<_> = errors::report(&app, &failures).await?.into_iter().map(|id| json!({"id": id})).collect();
    Ok((StatusCode::CREATED, Json(if is_array { json!({"items": items}) } else { items.pop().into() })))
}

pub async fn list(State(app): Agent, Listing(filter, window): Listing<Filter>) -> Result<Json<Page<LoggedError>>> {
    Ok(Json(app.store.read().await?.errors(&filter, &window).await?))
}

#[derive(Serialize)]
pub struct Whole {
    #[serde(flatten)]
    error: LoggedError,
    occurrences: Vec<Occurrence>,
    letters: Outcomes,
}

pub async fn show(State(app): Agent, Named(id): Named<i64>) -> Result<Json<Whole>> {
    let mut db = app.store.read().await?;
    let error = db.error(id).await?.ok_or_else(|| Error::no_such("error", id))?;
    Ok(Json(Whole { error, occurrences: db.occurrences(id).await?, letters: db.outcomes_of(id).await? }))
}

pub async fn change(State(app): Agent, Named(id): Named<i64>, body: Received) -> Result<Json<Whole>> {
    errors::change(&app, id, body.parse()?).await?;
    show(State(app), Named(id)).await
}
