//! The dashboard: pages rendered on the server, and the forms that they post.
//!
//! Every address in a page or a redirect is relative, so it works under any path prefix without knowing it.

mod alerts;
mod assets;
mod bulk;
mod channels;
mod charts;
mod cookies;
mod errors;
mod execution;
mod filters;
mod form;
mod frame;
mod guard;
mod identity;
mod incidents;
mod letter;
mod letters;
mod overview;
mod parts;
mod payload;
mod people;
mod pinging;
mod refusal;
mod reports;
mod rules;
mod runs;
mod selection;
mod session;
mod silences;
mod subject;
mod tuning;
mod usual;
mod visit;

use std::sync::Arc;

use axum::{
    Extension, Router,
    middleware::{from_fn_with_state, map_response},
    routing::{get, post},
};

pub(super) use self::session::invite_url;
use crate::{domain::subject::Type, service::App};

/// It answers at every address that nothing else has.
pub fn router(app: &Arc<App>) -> Router {
    Router::new()
        .fallback_service(pages(app))
        .layer(from_fn_with_state(app.clone(), refusal::show_page_again))
        .layer(map_response(guard::add_policy))
        .route("/assets/{name}", get(assets::serve))
}

/// The routes within `router`, which hides them from a look at its paths.
pub fn pages(app: &Arc<App>) -> Router {
    // A POST to a page that says how to ping shows that page with the token.
    let subjects = Type::ALL.iter().fold(Router::new(), |router, of_type| {
        router.route(
            &format!("/{}", of_type.page("{slug}")),
            get(subject::show).post(subject::show).layer(Extension(*of_type)),
        )
    });
    subjects
        .route("/", get(overview::show).post(overview::show))
        .route("/monitors/{slug}/rules", post(tuning::change))
        .route("/monitors/{slug}/delete", get(tuning::ask_to_delete).post(tuning::delete))
        .route("/new-monitor", get(tuning::new_form).post(tuning::add))
        .route("/schedule", get(tuning::preview))
        .route("/export", get(tuning::export))
        .route("/workflows/{id}", get(subject::find))
        .route("/incidents", get(incidents::list))
        .route("/incidents/{id}", get(incidents::show))
        .route("/incidents/{id}/ack", post(incidents::acknowledge))
        .route("/incidents/{id}/accept", post(incidents::accept))
        .route("/alerts", get(alerts::list))
        .route("/alerts/try", post(channels::try_now))
        .route("/silences", get(silences::list).post(silences::add))
        .route("/silences/{id}/end", post(silences::end))
        .route("/errors", get(errors::list))
        .route("/errors/{id}", get(errors::show).post(errors::change))
        .route("/dead-letters", get(letters::list).post(selection::act))
        .route("/dead-letters/review", post(selection::review))
        .route("/dead-letters/{id}", get(letter::show).post(letter::save))
        .route("/dead-letters/{id}/payload", get(payload::download))
        .route("/reports", get(reports::list))
        .route("/reports/{month}", get(reports::show))
        .merge(people::router())
        .route_layer(from_fn_with_state(app.clone(), session::require))
        .route("/invite", get(session::invitation).post(session::take_invitation))
        .route("/login", get(session::form).post(session::log_in))
        .route("/logout", post(session::log_out))
        .route_layer(from_fn_with_state(app.clone(), guard::same_origin))
        .fallback(refusal::no_such_page)
        .method_not_allowed_fallback(refusal::wrong_method)
        .with_state(app.clone())
}
