//! Reading what a form posts.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use maud::{Markup, html};
use serde::{Deserialize, de::DeserializeOwned};

use super::visit::Visit;
use crate::{
    http::{
        body::Received,
        problem::{Problem, Result},
    },
    service::App,
};

pub struct Form<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Form<T> {
    type Rejection = Problem;
    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        read(&Received::from_request(request, app).await?).map(Form)
    }
}

/// An error names the field at fault.
pub fn read<T: DeserializeOwned>(body: &Received) -> Result<T> {
    let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(&body.bytes));
    serde_path_to_error::deserialize(fields).map_err(|error| Problem::bad_request(error.to_string()))
}

/// A browser sends every line break of a text area as CRLF.
pub fn with_plain_breaks(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The page to go on to.
#[derive(Deserialize)]
pub struct Back {
    #[serde(default)]
    pub back: String,
}

/// The field that brings a form back to this page.
pub fn back(visit: &Visit) -> Markup {
    html! { input type="hidden" name="back" value=(visit.here()); }
}

/// A browser drops the first line break of a text area, so one is there to be dropped.
pub fn notes(notes: &str) -> Markup {
    html! { label { "Notes" textarea name="notes" rows="3" { "\n" (notes) } } }
}
