//! What every page has: no change from another origin, and a strict policy.

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{
    refusal,
    visit::{Visit, text_of},
};
use crate::http::problem::Problem;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'self'; frame-ancestors 'none'";

pub async fn same_origin(visit: Visit, request: Request, next: Next) -> Response {
    if visit.is_post && !is_from_here(&visit, request.headers()) {
        let why = "this form was not sent from flowwatch's own page; behind a proxy, set server.public_url";
        return refusal::explain(&visit, &Problem::new(StatusCode::FORBIDDEN, why), None);
    }
    next.run(request).await
}

pub async fn add_policy(mut response: Response) -> impl IntoResponse {
    // A report has a policy of its own.
    response.headers_mut().entry(header::CONTENT_SECURITY_POLICY).or_insert(HeaderValue::from_static(POLICY));
    let headers = [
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
