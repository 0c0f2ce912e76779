//! The small pieces that pages share.

use std::fmt::Display;

use maud::{Markup, html};

use super::visit::{Visit, address};
use crate::domain::{
    alert::web_url,
    incident::Kind,
    text,
    time::{Span, Time},
};

/// The class that gives a status its colour and its shape.
pub fn tone(status: &str) -> &'static str {
    match status {
        "ok" | "resolved" | "delivered" => "good",
        "waiting" | "pending" | "retrying" | "unwatched" => "warn",
        "uncertain" | "undelivered" => "bad",
        kind if kind.parse::<Kind>().is_ok() => "bad",
        _ => "idle",
    }
}

pub fn badge(status: impl Display) -> Markup {
    let status = status.to_string();
    html! { span.badge.(tone(&status)) { (status) } }
}

/// With its thousands apart.
pub fn number(n: i64) -> String {
    if n < 1000 { n.to_string() } else { format!("{},{:03}", number(n / 1000), n % 1000) }
}

/// Users' text, short enough for a list.
pub fn line(text: &str) -> String {
    text::one_line(&text::cut(text, 240))
}

/// A link to the page of the workflow that an error or a letter names.
pub fn workflow(id: i64, name: &str) -> Markup {
    html! { a href={ "workflows/" (id) } { (line(name)) } }
}

/// A link to an address that a job reported, if it is http(s), with its host shown.
pub fn outside(label: &str, address: Option<&str>) -> Markup {
    html! {
        @if let Some(url) = address.and_then(web_url) {
            a href=(url) rel="noreferrer" { (label) } " " span.quiet { "at " (url.host_str().unwrap_or_default()) }
        }
    }
}

/// One entry of a `dl.facts`, unless its value is empty.
pub fn fact(name: &str, value: impl maud::Render) -> Markup {
    let value = value.render();
    html! { @if !value.0.is_empty() { div { dt { (name) } dd { (value) } } } }
}

pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.card { table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody { (rows) }
        } }
    }
}

pub fn nothing(sentence: &str) -> Markup {
    html! { p.card.nothing { (sentence) } }
}

/// A section's heading, with a link to the whole list if there is `more`.
pub fn heading(title: &str, more: Option<String>) -> Markup {
    html! { div.heading { h2 { (title) } @if let Some(page) = more { a href=(page) { "See all" } } } }
}

impl Visit {
    /// `5m ago` or `in 2h 5m`, with the time itself as a hint.
    pub fn relative(&self, time: impl Into<Option<Time>>) -> Markup {
        let Some(time) = time.into() else { return html! { span.quiet { "–" } } };
        let distance = (self.now - time).max(time - self.now);
        let steps = [(Span::days(1), Span::hours(1)), (Span::mins(1), Span::mins(1))];
        let step = steps.into_iter().find(|(from, _)| distance >= *from).map_or(Span::secs(1), |(_, step)| step);
        let rounded = step * (distance.0 / step.0);
        html! {
            time datetime=(time) title=(self.config.zone().show(time)) {
                @if rounded == Span::ZERO { "now" }
                @else if time < self.now { (rounded) " ago" }
                @else { "in " (rounded) }
            }
        }
    }

    pub fn exact(&self, time: Time) -> Markup {
        html! { time datetime=(time) { (self.config.zone().show(time)) } }
    }

    /// Both ways, or nothing.
    pub fn when(&self, time: impl Into<Option<Time>>) -> Markup {
        html! { @if let Some(time) = time.into() { (self.relative(time)) small { (self.exact(time)) } } }
    }

    /// Links to the first page of this list, and to the one that starts at `next`.
    pub fn pager(&self, next: &Option<String>) -> Markup {
        html! {
            nav.pager aria-label="Pages" {
                @if !self.parameter("cursor").is_empty() {
                    a.button href=(self.with(&[("cursor", ""), ("limit", "")])) { "First page" }
                }
                @if let Some(next) = next { a.button rel="next" href=(self.with(&[("cursor", next)])) { "Next page" } }
            }
        }
    }

    /// A link for each status of this list, with its count where there is one, and a link for them all.
    pub fn tabs(&self, statuses: impl IntoIterator<Item = (&'static str, Option<i64>)>) -> Markup {
        let chosen = self.parameter("status");
        html! {
            nav.tabs aria-label="Status" {
                @for (status, count) in [("", None)].into_iter().chain(statuses) {
                    a href=(self.with(&[("status", status), ("cursor", "")]))
                        aria-current=[(status == chosen).then_some("true")] {
                        @if status.is_empty() { "all" } @else { (status) }
                        @if let Some(count) = count { " " span.count { (number(count)) } }
                    }
                }
            }
        }
    }

    /// A form that narrows this list by `fields`, and keeps its status.
    pub fn filters(&self, fields: Markup) -> Markup {
        let status = self.parameter("status");
        let cleared = address(&self.path, [("status", status.as_str())]);
        html! {
            form.row.filters role="search" action=(cleared) {
                input type="hidden" name="status" value=(status);
                (fields)
                button { "Filter" }
                @if self.with(&[("cursor", "")]) != cleared { a href=(cleared) { "Clear" } }
            }
        }
    }

    pub fn search(&self, name: &str, label: &str) -> Markup {
        html! { input type="search" name=(name) value=(self.parameter(name)) placeholder=(label) aria-label=(label); }
    }

    pub fn choice(&self, name: &str, options: impl IntoIterator<Item: Display>) -> Markup {
        let chosen = self.parameter(name);
        html! {
            select name=(name) aria-label=(name) {
                option value="" { "Any " (name) }
                @for option in options.into_iter().map(|option| option.to_string()) {
                    option value=(option) selected[option.eq_ignore_ascii_case(&chosen)] { (line(&option)) }
                }
            }
        }
    }
}
