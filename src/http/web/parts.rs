//! The small pieces that pages share.

use std::fmt::Display;

use maud::{Markup, html};

use super::visit::Visit;
pub use crate::domain::learning::figures::with_commas as number;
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
        "waiting" | "pending" | "partly delivered" | "retrying" | "unwatched" | "paused" => "warn",
        "uncertain" | "undelivered" | "failing" => "bad",
        kind if kind.parse::<Kind>().is_ok() => "bad",
        _ => "idle",
    }
}

pub fn badge(status: impl Display) -> Markup {
    let status = status.to_string();
    html! { span.badge.(tone(&status)) { (status) } }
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

    /// For a list's cell: how long ago, and the date and time in short. A phone has no tooltips to put them in.
    pub fn dated(&self, time: impl Into<Option<Time>>) -> Markup {
        let time = time.into();
        html! { (self.relative(time)) @if let Some(time) = time { " " small.date { (self.short_date(time)) } } }
    }

    /// `4 Jan 09:05`, with the year if it is another.
    fn short_date(&self, time: Time) -> String {
        let local = self.config.zone().local(time);
        let is_this_year = local.year() == self.config.zone().local(self.now).year();
        local.strftime(if is_this_year { "%-d %b %H:%M" } else { "%-d %b %Y %H:%M" }).to_string()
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
}
