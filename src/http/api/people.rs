//! Users and their API tokens.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    middleware::from_fn,
    routing::{delete, get, post},
};
use serde::{Deserialize, Serialize};

use super::request::{Listing, Named, Unfiltered};
use crate::{
    domain::{
        name::Name,
        people::{User, UserRole},
        time::Time,
    },
    http::{Agent, auth, body::Received, problem::Result, web},
    service::{
        App,
        people::{self, Invited},
    },
    store::{page::Page, scope},
};

pub fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/users", get(list).post(add))
        .route("/users/{name}", delete(remove))
        .route("/users/{name}/reset", post(reset))
        .route("/tokens", get(tokens).post(add_token))
        .route("/tokens/{id}", delete(remove_token))
        .route_layer(from_fn(auth::only_admins))
}

#[derive(Serialize)]
struct UserReply {
    name: String,
    role: UserRole,
    client: Option<String>,
    has_password: bool,
    created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    invite_url: Option<String>,
}

impl From<User> for UserReply {
    fn from(User { name, role, client, password, created_at, .. }: User) -> UserReply {
        UserReply { name, role, client, has_password: password.is_some(), created_at, invite_url: None }
    }
}

fn with_invitation(app: &App, headers: &HeaderMap, Invited { user, invitation }: Invited) -> Json<UserReply> {
    Json(UserReply { invite_url: Some(web::invite_url(&app.config(), headers, &invitation)), ..user.into() })
}

async fn list(State(app): Agent, _: Listing<Unfiltered>) -> Result<Json<Page<UserReply>>> {
    let client = scope::principal().and_then(|principal| principal.client.clone());
    let mut users = app.store.read().await?.users().await?;
    users.retain(|user| client.is_none() || user.client == client);
    Ok(Json(Page { items: users, next: None }.map(UserReply::from)))
}

async fn add(State(app): Agent, headers: HeaderMap, body: Received) -> Result<(StatusCode, Json<UserReply>)> {
    Ok((StatusCode::CREATED, with_invitation(&app, &headers, people::add(&app, body.parse()?).await?)))
}

async fn reset(State(app): Agent, Named(name): Named<Name>, headers: HeaderMap) -> Result<Json<UserReply>> {
    Ok(with_invitation(&app, &headers, people::reset(&app, &name).await?))
}

async fn remove(State(app): Agent, Named(name): Named<Name>) -> Result<StatusCode> {
    people::remove(&app, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize)]
struct TokenReply {
    id: i64,
    user: String,
    created_at: Time,
    /// Only the reply that makes it has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

async fn tokens(State(app): Agent, Listing(_, window): Listing<Unfiltered>) -> Result<Json<Page<TokenReply>>> {
    let page = Page::within(app.store.read().await?.tokens().await?, &window, |token| token.id);
    Ok(Json(page.map(|token| TokenReply { id: token.id, user: token.name, created_at: token.created_at, token: None })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewToken {
    user: Name,
}

async fn add_token(State(app): Agent, body: Received) -> Result<(StatusCode, Json<TokenReply>)> {
    let issued = people::add_token(&app, &body.parse::<NewToken>()?.user).await?;
    let reply =
        TokenReply { id: issued.id, user: issued.user.name, created_at: app.clock.now(), token: Some(issued.token) };
    Ok((StatusCode::CREATED, Json(reply)))
}

async fn remove_token(State(app): Agent, Named(id): Named<i64>) -> Result<StatusCode> {
    people::remove_token(&app, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
