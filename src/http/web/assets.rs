//! The style sheets, script and icon, which are part of the binary.

use std::sync::LazyLock;

use axum::{http::header, response::IntoResponse};

use crate::{
    domain::fingerprint,
    http::{api::request::Named, problem::Result},
    service::Error,
};

const STYLE: &str = concat!(
    include_str!("assets/frame.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/people.css"),
    include_str!("assets/usual.css")
);
const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css; charset=utf-8", STYLE),
    ("script.js", "text/javascript; charset=utf-8", include_str!("assets/script.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// It changes with the content, so that a browser may keep an asset for ever.
pub fn address(name: &str) -> String {
    static VERSION: LazyLock<String> = LazyLock::new(|| fingerprint::digest(ASSETS.map(|(.., body)| body).concat()));
    format!("assets/{name}?v={:.8}", *VERSION)
}

pub async fn serve(Named(name): Named<String>) -> Result<impl IntoResponse> {
    let found = ASSETS.into_iter().find(|(own, ..)| *own == name);
    let (_, content_type, body) = found.ok_or_else(|| Error::no_such("asset", name))?;
    Ok(([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")], body))
}
