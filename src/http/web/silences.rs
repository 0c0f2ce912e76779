//! Silences: their list, and starting and ending one.

use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    filters::Filtered,
    form::{self, Back, Form},
    identity::by,
    parts::{heading, line, nothing, number, table},
    visit::Visit,
};
use crate::{
    domain::{
        name::{Pattern, Patterns},
        subject::Subject,
        telling::hold::{Hold, Holds, Maintenance, Silence},
        text,
        time::Span,
    },
    http::{
        api::request::{Named, Unfiltered},
        problem::Result,
    },
    service::{
        self, Error,
        silences::{Coverage, Request},
    },
    store::{Db, glance::Label, page::Page},
};

const LENGTHS: [&str; 6] = ["1 hour", "2 hours", "8 hours", "1 day", "3 days", "7 days"];

/// The silences and maintenance windows that are in force.
pub async fn holds(visit: &Visit, db: &mut Db) -> Result<Holds> {
    Ok(Holds::new(db.silences(visit.now).await?, &visit.config.maintenance, visit.now))
}

pub fn mark(holds: &Holds, subject: &Subject) -> Markup {
    html! { @if holds.on(subject).is_some() { " " span.tag.silenced { "silenced" } } }
}

/// That a subject is silenced, or else the form that silences it.
pub async fn of(visit: &Visit, db: &mut Db, subject: &Subject) -> Result<Markup> {
    let Some(Hold::Until(end)) = holds(visit, db).await?.on(subject) else {
        return Ok(start(visit, html! { input type="hidden" name="match" value=(subject.slug); }));
    };
    let mut own = db.silences(visit.now).await?;
    own.retain(|silence| subject.matches(&silence.patterns));
    Ok(html! {
        p.notice { "Silenced until " (visit.exact(end)) @if own.is_empty() { ", by a maintenance window" } "." }
        @if !own.is_empty() { (rows(visit, &own, None)) }
    })
}

fn start(visit: &Visit, what: Markup) -> Markup {
    html! {
        form.row method="post" action="silences" data-keep[visit.typed("for").is_some()] {
            (form::back(visit)) (what)
            select name="for" aria-label="For how long" {
                @for length in LENGTHS {
                    option value=(length) selected[visit.typed("for") == Some(length)] { "For " (length) }
                }
            }
            input name="reason" value=[visit.typed("reason")] placeholder="Reason" aria-label="Reason" maxlength="1000";
            button { "Silence" }
        }
    }
}

fn patterns(patterns: &Patterns) -> String {
    text::first_of(patterns.0.iter().map(|pattern| line(&pattern.to_string())), 10, patterns.0.len()).join(", ")
}

fn covers(patterns: &Patterns, subjects: &[Label]) -> Markup {
    let Coverage { count, names } = Coverage::of(patterns, subjects);
    let names = text::first_of(names.iter().map(|name| line(name)), names.len(), count);
    html! {
        @if count == 0 { small.failure { "It matches nothing." } }
        @else { small { "Covers " (number(count as i64)) ": " (names.join(", ")) } }
    }
}

/// With `subjects`, each row says which of them it covers.
fn rows(visit: &Visit, silences: &[Silence], subjects: Option<&[Label]>) -> Markup {
    let rows = html! {
        @for silence in silences {
            tr id={ "silence-" (silence.id) } {
                td.main {
                    span.name { (patterns(&silence.patterns)) } small { (silence.reason) (by(silence.actor.as_deref())) }
                    @if let Some(subjects) = subjects { (covers(&silence.patterns, subjects)) }
                }
                td.time data-label="Ends" { (visit.dated(silence.ends_at)) }
                td.action {
                    form method="post" action={ "silences/" (silence.id) "/end" } {
                        (form::back(visit)) button { "End now" }
                    }
                }
            }
        }
    };
    table(&["Silence", "Ends", ""], rows)
}

/// On one client's page, a window has only its patterns that match the client's `subjects`.
fn visible_windows(visit: &Visit, subjects: &[Label]) -> Vec<Maintenance> {
    let mut windows = visit.config.maintenance.clone();
    for window in windows.iter_mut().filter(|_| visit.client().is_some()) {
        window.patterns.0.retain(|pattern| subjects.iter().any(|subject| subject.matches(pattern)));
    }
    windows.retain(|window| !window.patterns.0.is_empty());
    windows
}

fn windows(visit: &Visit, windows: &[Maintenance], subjects: &[Label]) -> Markup {
    let row = |window: &Maintenance| {
        html! {
            tr {
                td.main {
                    span.name { (patterns(&window.patterns)) }
                    @if let Some(end) = window.open_until(visit.now) {
                        " " span.tag.silenced { "in force until " (visit.exact(end)) }
                    }
                    (covers(&window.patterns, subjects))
                }
                td.schedule { (window.cron.describe()) " (" (window.zone) "), for " (window.duration) }
                td.time data-label="Next" { (visit.dated(window.cron.next(visit.now, &window.zone))) }
            }
        }
    };
    table(&["Silence", "When", "Next"], html! { @for window in windows { (row(window)) } })
}

pub async fn list(visit: Visit, Filtered(_, window): Filtered<Unfiltered>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let page = Page::within(db.silences(visit.now).await?, &window, |silence| silence.id);
    let is_empty = page.items.is_empty() && visit.config.maintenance.is_empty();
    let subjects = if is_empty { Vec::new() } else { db.labels().await? };
    let maintenance = visible_windows(&visit, &subjects);
    let in_maintenance = maintenance.iter().any(|window| window.open_until(visit.now).is_some());
    let content = html! {
        div.title { h1 { "Silences" } }
        p.quiet {
            "A silence holds alerts back. When it ends, only what has changed is told."
            @if visit.client().is_some() && !visit.is_viewer() {
                " It covers whatever its pattern matches, also of other clients, which this page leaves out."
            }
        }
        (start(&visit, html! {
            input name="match" value=[visit.typed("match")] placeholder="A name, acme-* or tag:acme"
                aria-label="What to silence" required;
        }))
        @if !page.items.is_empty() { (rows(&visit, &page.items, Some(&subjects))) }
        @else if in_maintenance { p.notice.warn { "A maintenance window is holding alerts back." } }
        @else { (nothing("Nothing is silenced.")) }
        (visit.pager(&page.next))
        @if !maintenance.is_empty() { (heading("Maintenance windows", None)) (windows(&visit, &maintenance, &subjects)) }
    };
    visit.page(&mut db, "Silences", content).await
}

#[derive(Deserialize)]
pub struct New {
    r#match: Pattern,
    r#for: Span,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    back: String,
}

pub async fn add(visit: Visit, Form(new): Form<New>) -> Result<Response> {
    let request =
        Request { patterns: Patterns(vec![new.r#match]), length: new.r#for, reason: new.reason, must_match: true };
    service::silences::add(&visit.app, request).await?;
    Ok(visit.saved(&new.back))
}

pub async fn end(visit: Visit, Named(id): Named<i64>, Form(Back { back }): Form<Back>) -> Result<Response> {
    match service::silences::remove(&visit.app, id).await {
        // A second click, or a colleague, has ended it already.
        Ok(()) | Err(Error::NotFound(_)) => Ok(visit.saved(&back)),
        Err(error) => Err(error.into()),
    }
}
