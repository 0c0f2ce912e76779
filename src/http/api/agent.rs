//! The running agent's own configuration: reloading it, and comparing its channels with a command's.

use std::sync::Arc;

use axum::{Extension, Json, Router, extract::State, http::StatusCode, middleware::from_fn_with_state, routing::post};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::{
    http::{
        Agent, auth,
        body::Received,
        problem::{Problem, Result},
    },
    service::App,
};

/// Asks for a reload, and is told why it was refused if it was.
pub type ReloadRequest = oneshot::Sender<std::result::Result<(), String>>;

/// These routes stand apart from the others, because only the daemon can serve `reloads`.
pub fn router(app: &Arc<App>, reloads: mpsc::Sender<ReloadRequest>) -> Router {
    Router::new()
        .route("/api/v1/config/reload", post(reload).layer(Extension(reloads)))
        .route("/api/v1/config/compare", post(compare))
        .route_layer(from_fn_with_state(app.clone(), auth::admin))
        .with_state(app.clone())
}

#[derive(Serialize, Deserialize)]
pub struct Reloaded {
    pub warnings: Vec<String>,
}

async fn reload(
    State(app): Agent,
    Extension(reloads): Extension<mpsc::Sender<ReloadRequest>>,
) -> Result<Json<Reloaded>> {
    let (request, outcome) = oneshot::channel();
    // If nobody takes the request, it is dropped, and that is noticed below.
    reloads.send(request).await.ok();
    match outcome.await {
        Ok(Ok(())) => Ok(Json(Reloaded { warnings: app.config().warnings.clone() })),
        Ok(Err(why)) => Err(Problem::new(StatusCode::CONFLICT, format!("the configuration was not reloaded: {why}"))),
        Err(_) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the agent is stopping")),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Candidate {
    pub channels_fingerprint: String,
}

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub same_channels: bool,
    /// The names of the agent's own.
    pub channels: Vec<String>,
}

async fn compare(State(app): Agent, body: Received) -> Result<Json<Comparison>> {
    let candidate: Candidate = body.parse()?;
    let config = app.config();
    Ok(Json(Comparison {
        same_channels: candidate.channels_fingerprint == config.channels_fingerprint,
        channels: config.routes.destinations.keys().cloned().collect(),
    }))
}
