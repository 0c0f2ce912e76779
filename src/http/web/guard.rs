//! What every page has: no change from another origin, a strict policy, and failures that a person can read.

use axum::{
    extract::Request,
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use maud::html;

use super::visit::{Visit, text_of};
use crate::http::problem::Problem;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'self'; frame-ancestors 'none'";

pub async fn protect(visit: Visit, request: Request, next: Next) -> impl IntoResponse {
    let mut response = if visit.is_post && !is_from_here(&visit, request.headers()) {
        let why = "this form was not sent from flowwatch's own page; behind a proxy, set server.public_url";
        Problem::new(StatusCode::FORBIDDEN, why).into_response()
    } else {
        next.run(request).await
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        response = explain(&visit, &problem);
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With no-referrer, a browser would hide the origin of our own forms too.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}

/// Browsers send `Sec-Fetch-Site` only over HTTPS and to loopback, and `Origin` with every POST.
fn is_from_here(visit: &Visit, headers: &HeaderMap) -> bool {
    if let Some(site) = text_of(headers, "sec-fetch-site") {
        return site == "same-origin";
    }
    let public = visit.config.access.server.public_url.as_ref().map(|url| url.url().origin().ascii_serialization());
    text_of(headers, header::ORIGIN).is_some_and(|origin| {
        origin.split_once("://").is_some_and(|(_, host)| host == visit.host) || public.as_deref() == Some(origin)
    })
}

fn explain(visit: &Visit, problem: &Problem) -> Response {
    let title = problem.status.canonical_reason().unwrap_or_default();
    let body = html! {
        h1 { (title) }
        p.sentence role="alert" { (visit.config.masker.mask(&problem.detail)) }
        @if visit.is_post { p.quiet { "Your browser's Back button returns to the form." } }
        a.button href="./" { "Go to the overview" }
    };
    (problem.status, visit.card(title, body)).into_response()
}
