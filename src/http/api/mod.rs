//! `/api/v1`.

pub mod agent;
mod alerts;
mod errors;
mod keys;
mod letters;
mod people;
pub(super) mod reports;
pub(super) mod request;
pub mod subjects;
pub mod tuning;

use std::sync::Arc;

use axum::{
    Router,
    middleware::from_fn_with_state,
    routing::{delete, get, post},
};

use super::{auth, ping};
use crate::service::App;

pub fn router(app: &Arc<App>) -> Router<Arc<App>> {
    let ingest = Router::new()
        .route("/runs", post(ping::post_run))
        .route("/errors", post(errors::report))
        .route("/dead-letters", post(letters::report))
        .route("/keys/claim", post(keys::claim))
        .route("/keys/commit", post(keys::commit))
        .route("/keys/release", post(keys::release))
        .route_layer(from_fn_with_state(app.clone(), auth::ingest));
    Router::new()
        .route("/monitors", get(subjects::monitors).post(tuning::add))
        .route("/monitor-export", get(tuning::export))
        .route("/monitors/{slug}", get(subjects::monitor).patch(tuning::change).delete(subjects::delete_monitor))
        .route("/monitors/{slug}/runs", get(subjects::runs))
        .route("/monitors/{slug}/days", get(subjects::days))
        .route("/checks", get(subjects::checks))
        .route("/checks/{slug}", get(subjects::check))
        .route("/incidents", get(alerts::incidents))
        .route("/incidents/{id}/ack", post(alerts::acknowledge))
        .route("/incidents/{id}/accept", post(alerts::accept))
        .route("/alerts", get(alerts::alerts))
        .route("/silences", get(alerts::silences).post(alerts::add_silence))
        .route("/silences/{id}", delete(alerts::remove_silence))
        .route("/digest", get(alerts::digest).post(alerts::send_digest))
        .route("/errors", get(errors::list))
        .route("/errors/{id}", get(errors::show).patch(errors::change))
        .route("/dead-letters", get(letters::list))
        .route("/dead-letters/import", post(letters::import))
        .route("/dead-letters/export", get(letters::export))
        .route("/dead-letters/{id}", get(letters::show).patch(letters::change))
        .route("/dead-letters/{id}/replay", post(letters::replay))
        .route("/reports/{month}", get(reports::show))
        .merge(people::router())
        .route_layer(from_fn_with_state(app.clone(), auth::admin))
        .merge(ingest)
}
