//! What a person sees when a request fails: the page that they came from, or the nearest one that exists, with the
//! reason above it and with whatever they had typed. No handler has to do anything for that.

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use maud::html;

use super::{
    form::{Fields, Posted},
    visit::{Visit, text_of},
};
use crate::http::problem::Problem;

/// Why a page is shown in place of what was asked for.
#[derive(Clone)]
pub struct Refusal {
    pub why: String,
    pub fields: Option<Fields>,
    /// The way to the overview from the address that the browser is at, which is not this page's.
    pub root: String,
}

/// It must be layered outside the router, so that `next` can find another page.
pub async fn show_page_again(visit: Visit, mut request: Request, next: Next) -> Response {
    let posted = Posted::default();
    request.extensions_mut().insert(posted.clone());
    let (head, body) = request.into_parts();
    let mut response = next.clone().run(Request::from_parts(head.clone(), body)).await;
    let Some(problem) = response.extensions_mut().remove::<Problem>() else { return response };
    if !is_for_a_person(&problem, &head.headers) {
        return response;
    }
    let fields = posted.0.get().cloned();
    let back = fields.as_ref().and_then(|fields| fields.get("back")).map(String::from);
    let refusal = Refusal { why: visit.config.masker.mask(&problem.detail), fields, root: visit.root() };
    for page in nearest_pages(&visit, back.as_deref(), problem.status) {
        let Some(request) = request_for(&page, &head, &refusal) else { continue };
        let shown = next.clone().run(request).await;
        let is_page = text_of(shown.headers(), header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"));
        if shown.status().is_success() && is_page {
            return (problem.status, shown).into_response();
        }
        if shown.status().is_server_error() {
            break;
        }
    }
    explain(&visit, &problem, back.as_deref())
}

const NOTHING_HERE: &str = "there is nothing at this address";

pub async fn no_such_page() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, NOTHING_HERE)
}

pub async fn wrong_method() -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this address takes another method, so nothing was done")
}

/// A job that has mistyped the address of a ping or of the API ends up here too, and has no use for a page.
fn is_for_a_person(problem: &Problem, headers: &HeaderMap) -> bool {
    problem.detail != NOTHING_HERE || text_of(headers, header::ACCEPT).is_some_and(|kinds| kinds.contains("text/html"))
}

/// The pages to try, best first: the form's own, this one without its filters, and those above it.
fn nearest_pages(visit: &Visit, back: Option<&str>, status: StatusCode) -> Vec<String> {
    let mut pages = Vec::new();
    if visit.is_post {
        pages.push(back.map_or_else(|| visit.here(), String::from));
    } else if status.is_server_error() {
        return pages;
    }
    let path = visit.path.as_str();
    pages.push(path.into());
    // No page lies deeper than two steps.
    let steps: Vec<_> = path.split('/').take(2).collect();
    pages.extend((0..=steps.len()).rev().map(|depth| steps[..depth].join("/")));
    pages.dedup();
    pages
}

fn request_for(page: &str, asked: &Parts, refusal: &Refusal) -> Option<Request> {
    let address = format!("/{}", page.trim_start_matches("./"));
    let mut request = Request::get(address).extension(refusal.clone()).body(Body::empty()).ok()?;
    *request.headers_mut() = asked.headers.clone();
    Some(request)
}

/// For when no page can be shown: the database is away, or the person has not logged in.
pub fn explain(visit: &Visit, problem: &Problem, back: Option<&str>) -> Response {
    let title = problem.status.canonical_reason().unwrap_or_default();
    let body = html! {
        h1 { (title) }
        p.sentence role="alert" { (visit.config.masker.mask(&problem.detail)) }
        @if visit.is_post && problem.status.is_server_error() {
            a.button href={ "./" (back.unwrap_or(&visit.here()).trim_start_matches("./")) "#unsent" } {
                "Back to the form"
            }
        } @else {
            a.button href="./" { "Go to the overview" }
        }
    };
    (problem.status, visit.card(title, body)).into_response()
}
