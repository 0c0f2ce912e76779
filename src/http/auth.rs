//! Who a request acts for, and what they may do. Tokens are checked before any of a body is read.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    middleware::Next,
    response::Response,
};

use super::{
    Agent,
    problem::{Problem, Result},
};
use crate::{
    config::{Config, Server, Token},
    domain::{
        name::Name,
        people::{Principal, UserRole},
    },
    service::{App, people},
    store::scope,
};

/// One of the tokens in the configuration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Admin,
    Ingest,
    Metrics,
}

/// Whose token this is. They are compared in constant time.
pub fn holder(server: &Server, offered: &str) -> Option<Holder> {
    let is = |token: &Option<Token>| token.as_ref().is_some_and(|token| token.is(offered));
    let tokens = [
        (&server.ingest_token, Holder::Ingest),
        (&server.admin_token, Holder::Admin),
        (&server.metrics_token, Holder::Metrics),
    ];
    tokens.into_iter().find(|(token, _)| is(token)).map(|(_, holder)| holder)
}

fn bearer_token(headers: &HeaderMap) -> Result<&str> {
    let header = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    let offered = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    offered.ok_or_else(|| {
        Problem::new(StatusCode::UNAUTHORIZED, "send a token in the header Authorization: Bearer <token>")
    })
}

/// Serves a request that bears the admin token, a user's token, or `other`'s.
async fn with_token(app: &App, other: Holder, request: Request, next: Next) -> Result<Response> {
    let offered = bearer_token(request.headers())?;
    let principal = match holder(&app.config().access.server, offered) {
        Some(Holder::Admin) => Some(Principal::admin_token()),
        Some(Holder::Ingest) if other == Holder::Ingest => return Ok(next.run(request).await),
        Some(Holder::Metrics) if other == Holder::Metrics => {
            Some(Principal { name: "metrics token".into(), role: UserRole::Viewer, client: None })
        }
        Some(_) => return Err(Problem::new(StatusCode::FORBIDDEN, "this token may not do that; use the admin token")),
        None => people::with_token(app, offered).await?,
    };
    let principal =
        principal.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "the token is not one of this agent's"))?;
    if !is_reading(&request) && client_filter(&request).is_some() {
        return Err(Problem::bad_request("client: it narrows what is read, and cannot narrow a change"));
    }
    serve_as(&app.config(), principal, request, next).await
}

/// Serves a request within what its principal may do and see. Every route but a job's own goes through here.
pub async fn serve_as(config: &Config, mut principal: Principal, request: Request, next: Next) -> Result<Response> {
    if principal.is_viewer() && !is_reading(&request) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a viewer can look, but not change anything"));
    }
    if let Some(wanted) = client_filter(&request) {
        let name = wanted.parse::<Name>().ok();
        let is_visible = |slug: &&str| match &principal.client {
            Some(own) => own == slug,
            None => config.client(slug).is_some(),
        };
        let slug = name.as_ref().map(Name::slug).filter(is_visible);
        principal.client =
            Some(slug.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "there is no such client"))?.into());
    }
    Ok(scope::acting_as(principal, next.run(request)).await)
}

fn is_reading(request: &Request) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
}

/// The value of the parameter `client`, which every list and page takes.
fn client_filter(request: &Request) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(name, value)| name == "client" && !value.trim().is_empty()).map(|(_, value)| value.into())
}

/// For the routes that people use: with the admin token, or with their own.
pub async fn admin(State(app): Agent, request: Request, next: Next) -> Result<Response> {
    with_token(&app, Holder::Admin, request, next).await
}

pub async fn ingest(State(app): Agent, request: Request, next: Next) -> Result<Response> {
    with_token(&app, Holder::Ingest, request, next).await
}

pub async fn metrics(State(app): Agent, request: Request, next: Next) -> Result<Response> {
    with_token(&app, Holder::Metrics, request, next).await
}

/// For the routes that manage users and tokens. It goes inside the layer that finds the principal.
pub async fn only_admins(request: Request, next: Next) -> Result<Response> {
    if scope::principal().is_none_or(|principal| principal.role != UserRole::Admin) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "only an admin may manage users and tokens"));
    }
    Ok(next.run(request).await)
}
