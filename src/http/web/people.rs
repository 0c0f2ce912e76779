//! The page on which an admin manages users and their API tokens.

use std::sync::Arc;

use axum::{
    Router,
    http::HeaderMap,
    middleware::from_fn,
    response::Response,
    routing::{get, post},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    form::{self, Form},
    parts::{heading, line, nothing, table},
    session::invite_url,
    visit::Visit,
};
use crate::{
    domain::{
        name::Name,
        people::{User, UserRole},
    },
    http::{
        api::request::Named,
        auth,
        problem::{Problem, Result},
    },
    service::{
        App,
        people::{self, Invited, NewUser},
    },
    store::people::StoredToken,
};

pub fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/users", get(list).post(add))
        .route("/users/{name}/reset", post(reset))
        .route("/users/{name}/remove", post(remove))
        .route("/users/{name}/tokens", post(add_token))
        .route("/tokens/{id}/remove", post(remove_token))
        .route_layer(from_fn(auth::only_admins))
}

async fn list(visit: Visit) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let mut users = db.users().await?;
    users.retain(|user| visit.client().is_none() || user.client.as_deref() == visit.client());
    let tokens = db.tokens().await?;
    let content = html! {
        div.title { h1 { "People" } }
        p.quiet {
            "An admin may do anything, and a member anything but manage people. A viewer only reads, without "
            "payloads or logs, and can be limited to one client."
        }
        (new_user_form(&visit))
        @if users.is_empty() { (nothing("Nobody has been invited. The admin token is all that one person needs.")) }
        @else { (table(&["Name", "Role", "Added", ""], html! { @for user in &users { (user_row(&visit, user)) } })) }
        @if !tokens.is_empty() {
            (heading("API tokens", None))
            (table(&["Token", "Made", ""], html! { @for token in &tokens { (token_row(&visit, token)) } }))
        }
    };
    visit.page(&mut db, "People", content).await
}

/// One list has each role and each client's viewer, so that no client can be given to a role that takes none.
fn new_user_form(visit: &Visit) -> Markup {
    let option = |value: &str, label: &str| html! { option value=(value) selected[visit.typed("role") == Some(value)] { (label) } };
    html! {
        form.row method="post" action="users" {
            input name="name" value=[visit.typed("name")] placeholder="Name" aria-label="Name" required;
            select name="role" aria-label="Role" {
                (option("member", "Member")) (option("admin", "Admin")) (option("viewer", "Viewer of everything"))
                @for client in &visit.config.clients {
                    (option(&format!("viewer {}", client.name.slug()), &format!("Viewer of {}", line(client.name.as_str()))))
                }
            }
            button.primary { "Invite" }
        }
    }
}

fn button(visit: &Visit, action: &str, label: &str) -> Markup {
    html! { form method="post" action=(action) { (form::back(visit)) button { (label) } } }
}

/// For what cannot be undone: the button shows only once its `warning` does.
fn careful_button(visit: &Visit, action: &str, label: &str, warning: &str) -> Markup {
    html! { details { summary { (label) } small { (warning) } (button(visit, action, label)) } }
}

fn user_row(visit: &Visit, user: &User) -> Markup {
    let action = |what: &str| format!("users/{}/{what}", user.slug);
    html! {
        tr id={ "user-" (user.slug) } {
            td.main { span.name { (line(&user.name)) } @if user.password.is_none() { " " span.tag { "invited" } } }
            td.workflow {
                (user.role)
                @if let Some(client) = &user.client {
                    " of " (client)
                    @if visit.config.client(client).is_none() { small.failure { "That client is gone, so they see nothing." } }
                }
            }
            td.time data-label="Added" { (visit.dated(user.created_at)) }
            td.copies { div.row {
                (button(visit, &action("tokens"), "New token"))
                (careful_button(visit, &action("reset"), "Reset password", "It logs them out, and makes a new invitation."))
                (careful_button(visit, &action("remove"), "Remove", "Their sessions and tokens end at once."))
            } }
        }
    }
}

fn token_row(visit: &Visit, token: &StoredToken) -> Markup {
    html! {
        tr id={ "token-" (token.id) } {
            td.main { span.name { "Token " (token.id) } " of " (line(&token.name)) }
            td.time data-label="Made" { (visit.dated(token.created_at)) }
            td.action { (careful_button(visit, &format!("tokens/{}/remove", token.id), "Revoke", "It stops at once.")) }
        }
    }
}

/// Only a secret's hash is kept, so this is the one time that it can be seen.
async fn show_once(visit: &Visit, title: &str, advice: &str, secret: &str) -> Result<Response> {
    let content = html! {
        div.title { h1 { (title) } }
        div.card.padded.stack {
            p { (advice) " It is shown only now." }
            pre.command { (secret) }
            div.row { a.button href="users" { "Back to people" } }
        }
    };
    visit.still_page(&mut visit.app.store.read().await?, title, content).await
}

async fn show_invitation(visit: &Visit, headers: &HeaderMap, invited: Invited) -> Result<Response> {
    let title = format!("Invitation for {}", line(&invited.user.name));
    let advice = "Send them this link. It works once, within 7 days.";
    show_once(visit, &title, advice, &invite_url(&visit.config, headers, &invited.invitation)).await
}

#[derive(Deserialize)]
struct Posted {
    name: Name,
    /// A role, which for a viewer may be followed by a client's slug.
    role: String,
    client: Option<String>,
}

async fn add(visit: Visit, headers: HeaderMap, Form(posted): Form<Posted>) -> Result<Response> {
    let mut words = posted.role.split(' ');
    let role = words.next().unwrap_or_default().parse::<UserRole>();
    let role = role.map_err(|why| Problem::bad_request(format!("role: {why}")))?;
    let client = words.next().or(posted.client.as_deref()).filter(|client| !client.is_empty());
    let client = client.map(str::parse).transpose().map_err(|why| Problem::bad_request(format!("client: {why}")))?;
    let invited = people::add(&visit.app, NewUser { name: posted.name, role, client }).await?;
    show_invitation(&visit, &headers, invited).await
}

async fn reset(visit: Visit, Named(name): Named<Name>, headers: HeaderMap) -> Result<Response> {
    show_invitation(&visit, &headers, people::reset(&visit.app, &name).await?).await
}

async fn remove(visit: Visit, Named(name): Named<Name>) -> Result<Response> {
    people::remove(&visit.app, &name).await?;
    Ok(visit.saved("users"))
}

async fn add_token(visit: Visit, Named(name): Named<Name>) -> Result<Response> {
    let issued = people::add_token(&visit.app, &name).await?;
    let title = format!("Token {} for {}", issued.id, line(&issued.user.name));
    show_once(&visit, &title, "It acts with their name and role, in the API and as FLOWWATCH_TOKEN.", &issued.token)
        .await
}

async fn remove_token(visit: Visit, Named(id): Named<i64>) -> Result<Response> {
    people::remove_token(&visit.app, id).await?;
    Ok(visit.saved("users"))
}
