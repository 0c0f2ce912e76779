//! Bearer tokens. They are checked, in constant time, before any of a body is read.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::Response,
};

use super::{
    Agent,
    problem::{Problem, Result},
};
use crate::config::{Server, Token};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Admin,
    Ingest,
    Metrics,
}

/// Whose token this is.
pub fn holder(server: &Server, offered: &str) -> Option<Holder> {
    let is = |token: &Option<Token>| token.as_ref().is_some_and(|token| token.is(offered));
    let tokens = [
        (&server.ingest_token, Holder::Ingest),
        (&server.admin_token, Holder::Admin),
        (&server.metrics_token, Holder::Metrics),
    ];
    tokens.into_iter().find(|(token, _)| is(token)).map(|(_, holder)| holder)
}

/// Passes a request that bears the admin token, or `other`'s.
pub fn require(server: &Server, headers: &HeaderMap, other: Holder) -> Result<()> {
    let header = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.trim().split_once(' '));
    let offered = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    match offered.map(|offered| holder(server, offered)) {
        None => Err(Problem::new(StatusCode::UNAUTHORIZED, "send a token in the header Authorization: Bearer <token>")),
        Some(None) => Err(Problem::new(StatusCode::UNAUTHORIZED, "the token is not one of this agent's")),
        Some(Some(holder)) if holder == Holder::Admin || holder == other => Ok(()),
        Some(Some(_)) => Err(Problem::new(StatusCode::FORBIDDEN, "this token may not do that; use the admin token")),
    }
}

pub async fn admin(State(app): Agent, request: Request, next: Next) -> Result<Response> {
    require(&app.config().access.server, request.headers(), Holder::Admin)?;
    Ok(next.run(request).await)
}

pub async fn ingest(State(app): Agent, request: Request, next: Next) -> Result<Response> {
    require(&app.config().access.server, request.headers(), Holder::Ingest)?;
    Ok(next.run(request).await)
}
