//! Adding monitors, changing their keys, and the export of both.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    request::Named,
    subjects::{self, Whole},
};
use crate::{
    domain::{layers::Patch, name::Name},
    http::{
        Agent,
        body::Received,
        problem::{Problem, Result},
    },
    service::{self, Error},
};

fn patch_in(keys: Map<String, Value>) -> Result<Patch> {
    if let Some(key) = ["name", "uuid", "n8n"].into_iter().find(|key| keys.contains_key(*key)) {
        return Err(Problem::bad_request(format!("{key}: can only be set in the file")));
    }
    Ok(Patch::read(keys).map_err(Error::from)?)
}

#[derive(Deserialize)]
struct New {
    name: Name,
    #[serde(flatten)]
    keys: Map<String, Value>,
}

pub(super) async fn add(State(app): Agent, body: Received) -> Result<(StatusCode, Json<Whole>)> {
    let New { name, keys } = body.parse()?;
    service::monitors::add(&app, &name, &patch_in(keys)?).await?;
    Ok((StatusCode::CREATED, subjects::monitor(State(app), Named(name)).await?))
}

pub(super) async fn change(State(app): Agent, Named(name): Named<Name>, body: Received) -> Result<Json<Whole>> {
    let patch = patch_in(body.parse()?)?;
    service::monitors::change(&app, name.slug(), |_| Ok(patch)).await?;
    subjects::monitor(State(app), Named(name)).await
}

#[derive(Serialize, Deserialize)]
pub struct Export {
    pub toml: String,
}

pub(super) async fn export(State(app): Agent) -> Result<Json<Export>> {
    Ok(Json(Export { toml: service::monitors::export(&app).await? }))
}
