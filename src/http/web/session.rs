//! Logging in, with a name and a password or with the admin token, and taking an invitation.

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use bytesize::ByteSize;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    cookies,
    form::{self, Back},
    visit::{Visit, address, text_of},
};
use crate::{
    config::Config,
    domain::{
        people::{CredentialKind, SHORTEST_PASSWORD},
        text,
    },
    http::{
        auth::{self, Holder},
        body::Received,
        problem::{Problem, Result},
    },
    service::{
        Error,
        people::login::{self, Admitted, Login},
    },
};

/// A stranger's body gets no share of the memory that reports need.
const STRANGERS_BODY: ByteSize = ByteSize::kib(16);
/// At this fragment a page says that a form was not taken, and the script fills it in again.
const UNSENT: &str = "#unsent";

pub async fn require(visit: Visit, request: Request, next: Next) -> Result<Response> {
    let sessions = cookies::offered(request.headers(), CredentialKind::Session);
    if let Some(principal) = login::with_session(&visit.app, &sessions).await? {
        return auth::serve_as(&visit.config, principal, request, next).await;
    }
    let mut back = visit.here();
    if visit.is_post {
        let body = Received::read(request.into_body(), STRANGERS_BODY).await;
        let named = body.and_then(|body| form::read::<Back>(&body)).map(|form| form.back).unwrap_or_default();
        back = format!("{}{UNSENT}", if named.is_empty() { &back } else { &named });
    }
    Ok(visit.go_to(&address("login", [("back", back.trim_start_matches("./"))])))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Posted {
    token: Option<String>,
    name: String,
    password: String,
    back: String,
}

pub async fn form(visit: Visit) -> Result<Response> {
    let posted = Posted { back: visit.parameter("back"), ..Posted::default() };
    let why = "Your session had ended, so what you pressed was not done. Log in to go back to it.";
    page(&visit, &posted, posted.back.ends_with(UNSENT).then_some(why)).await
}

fn notice(refusal: Option<&str>) -> Markup {
    html! { @if let Some(refusal) = refusal { p.notice.bad.sentence role="alert" { (refusal) } } }
}

/// Until there is a user, it asks only for the admin token.
async fn page(visit: &Visit, posted: &Posted, refusal: Option<&str>) -> Result<Response> {
    let has_users = visit.app.store.read().await?.has_users().await?;
    let with_token = html! {
        form.stack method="post" action="login" {
            input type="hidden" name="back" value=(posted.back);
            label {
                "Admin token"
                input type="password" name="token" autocomplete="current-password" required autofocus[!has_users];
            }
            button.primary[!has_users] { "Log in" }
            p.quiet { code { "flowwatch token admin" } " prints it." }
        }
    };
    let body = html! {
        h1 { "Log in" }
        (notice(refusal))
        @if has_users {
            form.stack method="post" action="login" {
                input type="hidden" name="back" value=(posted.back);
                label { "Name" input name="name" value=(posted.name) autocomplete="username" required autofocus; }
                label { "Password" input type="password" name="password" autocomplete="current-password" required; }
                button.primary { "Log in" }
                p.quiet { "Forgotten it? An admin can reset it." }
            }
            details open[posted.token.is_some()] { summary { "Use the admin token" } (with_token) }
        } @else {
            (with_token)
        }
    };
    Ok(visit.card("Log in", body))
}

/// Sends the browser on with its new secrets.
fn admit(visit: &Visit, admitted: Admitted, page: &str, headers: &HeaderMap) -> Response {
    let response = cookies::set(visit.go_to(page), CredentialKind::Session, Some(&admitted.session), headers);
    match admitted.browser {
        Some(mark) => cookies::set(response, CredentialKind::Browser, Some(&mark), headers),
        None => response,
    }
}

pub async fn log_in(visit: Visit, headers: HeaderMap, body: Body) -> Result<Response> {
    let posted: Posted = form::read(&Received::read(body, STRANGERS_BODY).await?)?;
    let holder = posted.token.as_ref().map(|token| auth::holder(&visit.config.access.server, token.trim()));
    let outcome = match holder {
        Some(Some(Holder::Admin)) => Login::Admitted(login::as_admin(&visit.app).await?),
        Some(_) => Login::Refused,
        None => {
            let marks = cookies::offered(&headers, CredentialKind::Browser);
            login::with_password(&visit.app, &posted.name, &posted.password, &marks).await?
        }
    };
    let refusal = match (outcome, holder) {
        (Login::Admitted(admitted), _) => return Ok(admit(&visit, admitted, &posted.back, &headers)),
        (Login::Wait(wait), _) => {
            let seconds = (wait.0 + 999) / 1000;
            let why = format!("Too many wrong passwords. Try again in {}.", text::plural(seconds, "second"));
            let page = page(&visit, &posted, Some(&why)).await?;
            return Ok(
                (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds.to_string())], page).into_response()
            );
        }
        (Login::Refused, Some(Some(_))) => "That token may not log in. Use the admin token.",
        (Login::Refused, Some(None)) => "That is not the admin token.",
        (Login::Refused, None) => "The name or the password is wrong.",
    };
    Ok((StatusCode::FORBIDDEN, page(&visit, &posted, Some(refusal)).await?).into_response())
}

pub async fn log_out(visit: Visit, headers: HeaderMap) -> Result<Response> {
    login::log_out(&visit.app, &cookies::offered(&headers, CredentialKind::Session)).await?;
    Ok(cookies::set(visit.go_to("login"), CredentialKind::Session, None, &headers))
}

/// Where an invited person sets their password. With no `public_url`, it is at the address that was `asked`.
pub fn invite_url(config: &Config, asked: &HeaderMap, invitation: &str) -> String {
    let by_host = || format!("http://{}", text_of(asked, header::HOST).unwrap_or_default());
    let origin = || text_of(asked, header::ORIGIN).map_or_else(by_host, String::from);
    format!("{}?code={invitation}", config.page_url("invite").unwrap_or_else(|| format!("{}/invite", origin())))
}

pub async fn invitation(visit: Visit) -> Result<Response> {
    invitation_page(&visit, None).await
}

async fn invitation_page(visit: &Visit, refusal: Option<&str>) -> Result<Response> {
    let user = match login::invited(&visit.app, &visit.parameter("code")).await {
        Ok(user) => user,
        Err(Error::NotFound(why)) => {
            let body =
                html! { h1 { "Invitation" } (notice(Some(&format!("{why}.")))) a.button href="login" { "Log in" } };
            return Ok((StatusCode::NOT_FOUND, visit.card("Invitation", body)).into_response());
        }
        Err(other) => return Err(Problem::from(other)),
    };
    let body = html! {
        h1 { "Choose a password" }
        (notice(refusal))
        form.stack method="post" action=(visit.here()) {
            label { "You log in as" input name="name" value=(user.name) autocomplete="username" readonly; }
            label {
                "Password"
                input type="password" name="password" autocomplete="new-password" minlength=(SHORTEST_PASSWORD)
                    required autofocus;
                small { "At least " (SHORTEST_PASSWORD) " characters. A few words in a row will do." }
            }
            button.primary { "Set it and log in" }
        }
    };
    let status = if refusal.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK };
    Ok((status, visit.card("Choose a password", body)).into_response())
}

pub async fn take_invitation(visit: Visit, headers: HeaderMap, body: Body) -> Result<Response> {
    let posted: Posted = form::read(&Received::read(body, STRANGERS_BODY).await?)?;
    match login::take_invitation(&visit.app, &visit.parameter("code"), &posted.password).await {
        Ok(admitted) => Ok(admit(&visit, admitted, "", &headers)),
        Err(Error::Invalid(why) | Error::NotFound(why)) => invitation_page(&visit, Some(&format!("{why}."))).await,
        Err(other) => Err(other.into()),
    }
}
