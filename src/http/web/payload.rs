//! Getting a payload through a browser byte for byte. HTML and text areas both rewrite line breaks.

use axum::{http::header, response::IntoResponse};
use maud::{Markup, PreEscaped, Render};

use super::{form::with_plain_breaks, visit::Visit};
use crate::{
    domain::{json::Json, letter::Payload},
    http::{api::request::Named, problem::Result},
    service::{self, Error},
    store::letters::Body,
};

/// A larger payload would make the page slow, so it is offered as a file.
pub const MAX_SHOWN: usize = 256 * 1024;

/// As HTML text. A parser keeps a carriage return only if it is written as a reference.
pub fn exactly(json: &str) -> Markup {
    PreEscaped(json.render().0.replace('\r', "&#13;"))
}

/// What a replay would send.
pub fn to_send(stored: &Body) -> &str {
    stored.replay_payload.as_deref().or(stored.payload.as_deref()).unwrap_or_default()
}

/// The `replay_payload` that edited text asks for. Text that reads as the original is no correction, and an edit
/// keeps the kind of line break that it began with.
pub fn correction(typed: &str, stored: &Body) -> service::Result<Option<Payload>> {
    if with_plain_breaks(stored.payload.as_deref().unwrap_or_default()).trim() == typed.trim() {
        return Ok(None);
    }
    let json = Json::parse(typed).map_err(|fault| {
        Error::Invalid(format!("nothing was saved or sent, since this is not JSON: {fault}: {}", fault.excerpt))
    })?;
    let line_break = if to_send(stored).contains("\r\n") { "\r\n" } else { "\n" };
    Ok(Some(Payload::new(json.raw().replace('\n', line_break))))
}

/// The original, as a file.
pub async fn download(visit: Visit, Named(id): Named<i64>) -> Result<impl IntoResponse> {
    let payload = visit.app.store.read().await?.body(id).await?.payload;
    let file = format!("attachment; filename=\"letter-{id}.json\"");
    let headers = [(header::CONTENT_TYPE, "application/json".into()), (header::CONTENT_DISPOSITION, file)];
    Ok((headers, payload.ok_or_else(|| Error::no_such("payload for letter", id))?))
}
