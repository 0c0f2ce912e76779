//! The cookies that hold a session, and the mark of a browser in which someone has logged in.
//!
//! Browsers share cookies between the ports of a host. So each name ends in a digest of the address at which it was
//! set, and two installations never overwrite each other's. With no `Path`, a cookie keeps to the prefix that it saw.

use axum::{
    http::{HeaderMap, header},
    response::{AppendHeaders, IntoResponse, Response},
};

use super::visit::text_of;
use crate::domain::{fingerprint, people::CredentialKind, time::Span};

/// Each one that is offered costs a query.
const MOST_OFFERED: usize = 20;

fn prefix(kind: CredentialKind) -> String {
    format!("flowwatch_{kind}")
}

/// The values of the request's cookies of this kind, whichever installation set them.
pub fn offered(headers: &HeaderMap, kind: CredentialKind) -> Vec<String> {
    let prefix = prefix(kind);
    let mut values = Vec::new();
    for line in headers.get_all(header::COOKIE) {
        // Another application's cookie on this host may be anything but ASCII.
        let line = String::from_utf8_lossy(line.as_bytes());
        let cookies = line.split(';').filter_map(|cookie| cookie.trim().split_once('='));
        values.extend(cookies.filter(|(name, _)| name.starts_with(&prefix)).map(|(_, value)| value.to_owned()));
    }
    values.truncate(MOST_OFFERED);
    values
}

/// Adds a cookie to the answer to the form that was `asked`. With no `secret`, it removes the cookie.
pub fn set(response: Response, kind: CredentialKind, secret: Option<&str>, asked: &HeaderMap) -> Response {
    // A proxy may take the port out of `Host`, but `Origin` is as the browser sees it.
    let address = text_of(asked, header::ORIGIN).or(text_of(asked, header::HOST)).unwrap_or_default();
    let name = format!("{}_{:.8}", prefix(kind), fingerprint::digest(address));
    let seconds = secret.and(kind.lifetime()).unwrap_or(Span::ZERO).duration().as_secs();
    let secure = if address.starts_with("https:") { "; Secure" } else { "" };
    // `Lax` lets a link in an alert arrive logged in.
    let cookie = format!("{name}={}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", secret.unwrap_or_default());
    (AppendHeaders([(header::SET_COOKIE, cookie)]), response).into_response()
}
