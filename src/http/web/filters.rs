//! Narrowing a list: reading its filters from the address, and the form that sets them.

use std::{fmt::Display, str::FromStr};

use axum::{extract::FromRequestParts, http::request::Parts};
use jiff::civil::Date;
use maud::{Markup, Render, html};
use serde::{
    Deserializer,
    de::{DeserializeOwned, Error as _, Visitor, value},
};

use super::{
    parts::line,
    visit::{Visit, address},
};
use crate::{
    domain::time::Time,
    http::{
        api::request::Listing,
        problem::{Problem, Result},
    },
    store::page::Window,
};

/// As the API's `Listing`, but it passes over parameters that `F` does not know. Chats and mail programs add their
/// own to the links that people follow.
pub struct Filtered<F, K = i64>(pub F, pub Window<K>);

impl<S: Send + Sync, F: DeserializeOwned, K: FromStr> FromRequestParts<S> for Filtered<F, K> {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let known = names_of::<F>();
        let given: Vec<_> = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).collect();
        let given = given.iter().map(|(name, value)| (name.as_ref(), value.trim()));
        let kept = address("", given.filter(|(name, _)| known.contains(name) || matches!(*name, "limit" | "cursor")));
        let mut tidied = parts.clone();
        tidied.uri =
            kept.trim_start_matches('.').parse().map_err(|_| Problem::bad_request("the address is too long"))?;
        let Listing(filter, window) = Listing::from_request_parts(&mut tidied, state).await?;
        Ok(Filtered(filter, window))
    }
}

/// The names of a struct's fields, which serde hands to a deserializer before it reads anything.
fn names_of<F: DeserializeOwned>() -> &'static [&'static str] {
    struct Names<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Names<'_> {
        type Error = value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> std::result::Result<V::Value, value::Error> {
            Err(value::Error::custom("only the names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &str,
            names: &'static [&'static str],
            visitor: V,
        ) -> std::result::Result<V::Value, value::Error> {
            *self.0 = names;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut names: &[&str] = &[];
    F::deserialize(Names(&mut names)).ok();
    names
}

/// The time that the parameters `from` and `until` enclose. Both are whole days in the configured zone.
pub struct Days {
    pub start: Option<Time>,
    pub end: Option<Time>,
}

impl Visit {
    pub fn days(&self) -> Result<Days> {
        let day = |name: &str| match self.parameter(name).trim() {
            "" => Ok(None),
            text => (text.parse::<Date>().map(Some))
                .map_err(|_| Problem::bad_request(format!("{name}: must be a day such as 2027-01-31"))),
        };
        let midnight = |day: Date| Time::read(&day.to_string(), self.config.zone());
        Ok(Days {
            start: day("from")?.and_then(midnight),
            end: day("until")?.and_then(|last| last.tomorrow().ok()).and_then(midnight),
        })
    }

    /// The form that narrows a list whose filters are `F`. It keeps the list's status.
    pub fn filters<F: DeserializeOwned>(&self) -> Filters<'_> {
        Filters { visit: self, known: names_of::<F>(), shown: Vec::new(), fields: Vec::new() }
    }
}

pub struct Filters<'a> {
    visit: &'a Visit,
    known: &'static [&'static str],
    /// The filters that have a field.
    shown: Vec<&'static str>,
    fields: Vec<Markup>,
}

impl Filters<'_> {
    fn with(mut self, name: &'static str, field: Markup) -> Self {
        self.shown.push(name);
        self.fields.push(field);
        self
    }

    pub fn search(self, label: &str) -> Self {
        let typed = self.visit.parameter("search");
        let field = html! { input type="search" name="search" value=(typed) placeholder=(label) aria-label=(label); };
        self.with("search", field)
    }

    /// It is left out if there is nothing to choose.
    pub fn choice(self, name: &'static str, options: impl IntoIterator<Item: Display>) -> Self {
        let chosen = self.visit.parameter(name);
        let options: Vec<_> = options.into_iter().map(|option| option.to_string()).collect();
        let is_chosen = |option: &String| option.eq_ignore_ascii_case(&chosen);
        if options.is_empty() || !(chosen.is_empty() || options.iter().any(is_chosen)) {
            return self;
        }
        let field = html! {
            select name=(name) aria-label=(name) {
                option value="" { "Any " (name) }
                @for option in &options { option value=(option) selected[is_chosen(option)] { (line(option)) } }
            }
        };
        self.with(name, field)
    }

    /// The fields that `Visit::days` reads. `event` is what happened on those days, such as "Opened".
    pub fn days(self, event: &str) -> Self {
        let visit = self.visit;
        let day = |name, label: &str| html! { label.day { (label) input type="date" name=(name) value=(visit.parameter(name)); } };
        self.with("from", day("from", &format!("{event} from"))).with("until", day("until", "until"))
    }

    /// The filters that a link has set, and that have no field. They must still be seen, and kept.
    fn others(&self) -> impl Iterator<Item = &'static str> {
        let is_other = |name: &&str| *name != "status" && !self.shown.contains(name) && self.is_set(name);
        self.known.iter().copied().filter(is_other)
    }

    fn is_set(&self, name: &str) -> bool {
        !self.visit.parameter(name).trim().is_empty()
    }

    /// Whether anything but the status narrows the list.
    pub fn narrow(&self) -> bool {
        self.others().next().is_some() || self.shown.iter().any(|name| self.is_set(name))
    }
}

impl Render for Filters<'_> {
    fn render(&self) -> Markup {
        let visit = self.visit;
        let status = visit.parameter("status");
        let client = visit.parameter("client");
        let cleared = address(&visit.path, [("status", status.as_str()), ("client", client.as_str())]);
        html! {
            form.row.filters role="search" action=(cleared) {
                input type="hidden" name="status" value=(status);
                @if !client.is_empty() { input type="hidden" name="client" value=(client); }
                @for field in &self.fields { (field) }
                button { "Filter" }
                @for name in self.others() {
                    @let value = visit.parameter(name);
                    input type="hidden" name=(name) value=(value);
                    a.tag href=(visit.with(&[(name, ""), ("cursor", "")])) aria-label={ "Remove the filter " (name) } {
                        (name.replace('_', " ")) ": " (line(&value)) " ×"
                    }
                }
                @if self.narrow() { a href=(cleared) { "Clear" } }
            }
        }
    }
}
