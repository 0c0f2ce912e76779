//! The dashboard: pages rendered on the server, and the forms that they post.
//!
//! Every address in a page or a redirect is relative, so it works under any path prefix without knowing it.

mod alerts;
mod assets;
mod bulk;
mod charts;
mod errors;
mod form;
mod frame;
mod guard;
mod incidents;
mod letter;
mod letters;
mod overview;
mod parts;
mod payload;
mod pinging;
mod runs;
mod session;
mod silences;
mod subject;
mod visit;

use std::sync::Arc;

use axum::{
    Extension, Router,
    middleware::from_fn_with_state,
    routing::{get, post},
};

use crate::{domain::subject::Type, service::App};

pub fn router(app: &Arc<App>) -> Router<Arc<App>> {
    // A POST to a page that says how to ping shows that page with the token.
    let subjects = Type::ALL.iter().fold(Router::new(), |router, of_type| {
        router.route(
            &format!("/{}", of_type.page("{slug}")),
            get(subject::show).post(subject::show).layer(Extension(*of_type)),
        )
    });
    subjects
        .route("/", get(overview::show).post(overview::show))
        .route("/workflows/{id}", get(subject::find))
        .route("/incidents", get(incidents::list))
        .route("/incidents/{id}", get(incidents::show))
        .route("/incidents/{id}/ack", post(incidents::acknowledge))
        .route("/alerts", get(alerts::list))
        .route("/silences", get(silences::list).post(silences::add))
        .route("/silences/{id}/end", post(silences::end))
        .route("/errors", get(errors::list))
        .route("/errors/{id}", get(errors::show).post(errors::change))
        .route("/dead-letters", get(letters::list).post(bulk::selected))
        .route("/dead-letters/replay", post(bulk::matching))
        .route("/dead-letters/{id}", get(letter::show).post(letter::correct))
        .route("/dead-letters/{id}/triage", post(letter::triage))
        .route("/dead-letters/{id}/payload", get(payload::download))
        .route_layer(from_fn_with_state(app.clone(), session::require))
        .route("/login", get(session::form).post(session::log_in))
        .route("/logout", post(session::log_out))
        .route_layer(from_fn_with_state(app.clone(), guard::protect))
        .route("/assets/{name}", get(assets::serve))
}
