//! Reading what a form posts, and changing only what its user changed.
//!
//! Beside each field that edits stored text, a form carries a fingerprint of the text that it showed. That tells a
//! field that was left alone from one that was edited, and shows when a colleague has changed the text meanwhile.

use std::sync::{Arc, OnceLock};

use axum::extract::{FromRequest, Request};
use maud::{Markup, html};
use serde::{Deserialize, de::DeserializeOwned};

use super::visit::Visit;
use crate::{
    domain::fingerprint,
    http::{
        body::Received,
        problem::{Problem, Result},
    },
    service::{self, App, Error},
};

/// A posted form, read into `T`.
pub struct Form<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Form<T> {
    type Rejection = Problem;
    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let copy = request.extensions().get::<Posted>().cloned();
        let body = Received::from_request(request, app).await?;
        if let Some(Posted(copy)) = copy {
            copy.set(read(&body)?).ok();
        }
        read(&body).map(Form)
    }
}

/// Where `Form` leaves a copy of the fields, so that they can go back into the page if the request is refused.
#[derive(Clone, Default)]
pub struct Posted(pub Arc<OnceLock<Fields>>);

/// An error names the field at fault.
pub fn read<T: DeserializeOwned>(body: &Received) -> Result<T> {
    let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(&body.bytes));
    serde_path_to_error::deserialize(fields).map_err(|error| Problem::bad_request(error.to_string()))
}

/// A browser sends every line break of a text area as CRLF.
pub fn with_plain_breaks(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The same for a stored text and for what a browser sends back when nobody has touched it.
fn fingerprint_of(text: &str) -> String {
    fingerprint::digest(with_plain_breaks(text).trim())
}

/// Whether two texts differ only in ways that a browser brings about.
pub fn is_same_text(one: &str, other: &str) -> bool {
    fingerprint_of(one) == fingerprint_of(other)
}

/// The names and values that a form has posted, in their order.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    fn seen(&self, name: &str) -> Option<&str> {
        self.get(&format!("seen.{name}"))
    }

    /// What was typed into a field, unless that is what the page showed.
    fn typed_over(&self, name: &str) -> Option<&str> {
        self.get(name).filter(|typed| self.seen(name) != Some(&fingerprint_of(typed)))
    }

    /// Whether the page showed something else for `name` than what is `stored` now.
    pub fn is_outdated(&self, name: &str, stored: &str) -> bool {
        self.seen(name).is_some_and(|seen| seen != fingerprint_of(stored))
    }

    /// The text that should replace `stored`, if the person changed the field. It is refused if someone else has
    /// changed it too. The same form sent twice finds its own text stored, and so changes nothing.
    pub fn edit(&self, name: &str, stored: &str) -> service::Result<Option<String>> {
        match self.typed_over(name).filter(|typed| !is_same_text(typed, stored)) {
            Some(_) if self.is_outdated(name, stored) => Err(changed_meanwhile(name)),
            typed => Ok(typed.map(with_plain_breaks)),
        }
    }

    /// As `edit`, for a value that a button sets, such as a status.
    pub fn choice<T: std::str::FromStr<Err = String>>(&self, name: &str, stored: &str) -> service::Result<Option<T>> {
        let parse = |word: String| word.parse().map_err(|why| Error::Invalid(format!("{name}: {why}")));
        self.edit(name, stored)?.map(parse).transpose()
    }
}

pub fn changed_meanwhile(what: &str) -> Error {
    Error::Conflict(format!(
        "nothing was done, since a change was made to the {what} after you opened this page. Look at it, and try again"
    ))
}

/// The hidden field that says what the page showed for `name`.
pub fn seen(name: &str, shown: &str) -> Markup {
    html! { input type="hidden" name={ "seen." (name) } value=(fingerprint_of(shown)); }
}

/// A field that edits stored text.
pub struct Field<'a> {
    /// What goes in the field: the stored text, or what was typed into a form that was refused.
    pub value: &'a str,
    /// What goes after the field: its fingerprint and, after a clash, the colleague's text.
    pub after: Markup,
}

impl Visit {
    /// The fields of the form that was refused, if that is why this page is shown.
    pub fn refused_form(&self) -> Option<&Fields> {
        self.refusal.as_ref()?.fields.as_ref()
    }

    /// What was typed into a field of the form that was refused.
    pub fn typed(&self, name: &str) -> Option<&str> {
        self.refused_form()?.get(name)
    }

    pub fn field<'a>(&'a self, name: &str, stored: &'a str) -> Field<'a> {
        let typed = self.refused_form().and_then(|form| form.typed_over(name));
        let clashes = typed.is_some() && self.refused_form().is_some_and(|form| form.is_outdated(name, stored));
        let after = html! {
            (seen(name, stored))
            @if clashes {
                div.notice.warn.theirs {
                    @if stored.is_empty() { "Someone else has emptied this." }
                    @else { "Someone else has changed this to:" pre tabindex="0" { (stored) } }
                }
            }
        };
        Field { value: typed.unwrap_or(stored), after }
    }

    /// A browser drops the first line break of a text area, so one is there to be dropped.
    pub fn notes(&self, stored: &str) -> Markup {
        let notes = self.field("notes", stored);
        html! { label { "Notes" textarea name="notes" rows="3" { "\n" (notes.value) } } (notes.after) }
    }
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
