//! Logging in. A session is its end time signed with the admin token: every node can check it, the cookie
//! does not hold the token, and a new token ends them all.

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytesize::ByteSize;
use hmac::{Hmac, KeyInit, Mac};
use maud::html;
use serde::Deserialize;
use sha2::Sha256;

use super::{
    form::{self, Back},
    visit::{Visit, address, text_of},
};
use crate::{
    domain::{
        secret::Secret,
        time::{Span, Time},
    },
    http::{
        auth::{self, Holder},
        body::Received,
        problem::Result,
    },
};

const COOKIE: &str = "flowwatch_session=";
const LASTS: Span = Span::days(30);
/// A stranger's body gets no share of the memory that reports need.
const STRANGERS_BODY: ByteSize = ByteSize::kib(16);
/// At this fragment a page says that a form was not taken, and the script fills it in again.
const UNSENT: &str = "#unsent";

fn session(visit: &Visit, ends_at: Time) -> Option<String> {
    let token = visit.config.access.server.admin_token.as_ref()?;
    let mac = Hmac::<Sha256>::new_from_slice(token.reveal().as_bytes()).ok()?;
    let signature = mac.chain_update(format!("session {}", ends_at.0)).finalize().into_bytes();
    Some(format!("{}.{}", ends_at.0, URL_SAFE_NO_PAD.encode(signature)))
}

fn is_logged_in(visit: &Visit, headers: &HeaderMap) -> bool {
    let is_good = |offered: &str| {
        let ends_at = offered.split_once('.').and_then(|(ends_at, _)| ends_at.parse().ok()).map(Time);
        let expected = ends_at.filter(|ends_at| *ends_at > visit.now).and_then(|ends_at| session(visit, ends_at));
        expected.is_some_and(|expected| Secret(expected).is(offered))
    };
    // Another application's cookie on this host may be anything but ASCII.
    headers.get_all(header::COOKIE).iter().any(|line| {
        let line = String::from_utf8_lossy(line.as_bytes());
        line.split(';').filter_map(|cookie| cookie.trim().strip_prefix(COOKIE)).any(is_good)
    })
}

/// With no `Path`, the browser keeps it to the prefix that it saw. `Lax` lets a link in an alert arrive logged in.
fn with_cookie(response: Response, value: &str, lasts: Span, asked: &HeaderMap) -> Response {
    let is_https = text_of(asked, header::ORIGIN).is_some_and(|origin| origin.starts_with("https:"));
    let (seconds, secure) = (lasts.duration().as_secs(), if is_https { "; Secure" } else { "" });
    let cookie = format!("{COOKIE}{value}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, cookie)], response).into_response()
}

pub async fn require(visit: Visit, request: Request, next: Next) -> Response {
    if is_logged_in(&visit, request.headers()) {
        return next.run(request).await;
    }
    let mut back = visit.here();
    if visit.is_post {
        let body = Received::read(request.into_body(), STRANGERS_BODY).await;
        let named = body.and_then(|body| form::read::<Back>(&body)).map(|form| form.back).unwrap_or_default();
        back = format!("{}{UNSENT}", if named.is_empty() { &back } else { &named });
    }
    visit.go_to(&address("login", [("back", back.trim_start_matches("./"))]))
}

pub async fn form(visit: Visit) -> Response {
    let back = visit.parameter("back");
    let why = "Your session had ended, so what you pressed was not done. Log in to go back to it.";
    page(&visit, &back, back.ends_with(UNSENT).then_some(why))
}

fn page(visit: &Visit, back: &str, refusal: Option<&str>) -> Response {
    let body = html! {
        h1 { "Log in" }
        @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
        form.stack method="post" action="login" {
            input type="hidden" name="back" value=(back);
            label {
                "Admin token" input type="password" name="token" autocomplete="current-password" required autofocus;
            }
            button.primary { "Log in" }
        }
        p.quiet { code { "flowwatch token admin" } " prints it." }
    };
    visit.card("Log in", body)
}

#[derive(Deserialize)]
struct Login {
    token: String,
    #[serde(default)]
    back: String,
}

pub async fn log_in(visit: Visit, headers: HeaderMap, body: Body) -> Result<Response> {
    let Login { token, back } = form::read(&Received::read(body, STRANGERS_BODY).await?)?;
    let refusal = match (auth::holder(&visit.config.access.server, token.trim()), session(&visit, visit.now + LASTS)) {
        (Some(Holder::Admin), Some(session)) => return Ok(with_cookie(visit.go_to(&back), &session, LASTS, &headers)),
        (Some(_), _) => "That token may not log in. Use the admin token.",
        (None, _) => "That is not the admin token.",
    };
    Ok((StatusCode::FORBIDDEN, page(&visit, &back, Some(refusal))).into_response())
}

pub async fn log_out(visit: Visit, headers: HeaderMap) -> Response {
    with_cookie(visit.go_to("login"), "", Span::ZERO, &headers)
}
