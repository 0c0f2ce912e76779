//! The HTTP interface. A handler parses, calls one service function or query, and renders.

pub mod api;
mod auth;
mod body;
pub mod filing;
mod metrics;
mod ping;
mod problem;
pub mod server;
mod summary;
pub mod web;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    middleware::from_fn_with_state,
    response::IntoResponse,
    routing::{MethodFilter, get, on},
};

use self::problem::Problem;
use crate::service::{
    App,
    health::{Health, Status},
};

type Agent = State<Arc<App>>;

pub fn router(app: Arc<App>) -> Router {
    let pings = MethodFilter::GET.or(MethodFilter::HEAD).or(MethodFilter::POST).or(MethodFilter::PUT);
    Router::new()
        .route("/ping/{*address}", on(pings, ping::handle))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::show).route_layer(from_fn_with_state(app.clone(), auth::metrics)))
        .nest("/api/v1", api::router(&app))
        .fallback_service(web::router(&app))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this address takes another method")
        })
        .with_state(app)
}

/// What answers while a starting agent waits for its database.
pub fn without_database(why: &str) -> Router {
    let status = Status { database: why.into(), ..Health::default().status() };
    let refusal = format!("flowwatch is waiting for its database: {why}");
    Router::new()
        .route("/healthz", get(async || (StatusCode::SERVICE_UNAVAILABLE, Json(status))))
        .fallback(async || Problem::new(StatusCode::SERVICE_UNAVAILABLE, refusal))
}

async fn health(State(app): Agent) -> impl IntoResponse {
    let mut status = app.health.status();
    let config = app.config();
    for text in status.failing.iter_mut().chain([&mut status.database]) {
        *text = config.masker.mask(text);
    }
    (if status.is_healthy() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, Json(status))
}
