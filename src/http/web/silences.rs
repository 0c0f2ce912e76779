//! Silences: their list, and starting and ending one.

use std::collections::HashSet;

use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    form::{self, Back, Form},
    parts::{heading, line, nothing, table},
    visit::Visit,
};
use crate::{
    domain::{
        name::{Pattern, Patterns},
        subject::Subject,
        telling::hold::{Hold, Holds, Silence},
        text,
        time::Span,
    },
    http::{
        api::request::{Listing, Named, Unfiltered},
        problem::Result,
    },
    service,
    store::{Db, page::Page},
};

const LENGTHS: [&str; 6] = ["1 hour", "2 hours", "8 hours", "1 day", "3 days", "7 days"];

/// The silences and maintenance windows that are in force.
pub async fn holds(visit: &Visit, db: &mut Db) -> Result<Holds> {
    Ok(Holds::new(db.silences(visit.now).await?, &visit.config.maintenance, HashSet::new(), visit.now))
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
        @if !own.is_empty() { (rows(visit, &own)) }
    })
}

fn start(visit: &Visit, what: Markup) -> Markup {
    html! {
        form.row method="post" action="silences" {
            (form::back(visit)) (what)
            select name="for" aria-label="For how long" {
                @for length in LENGTHS { option value=(length) { "For " (length) } }
            }
            input name="reason" placeholder="Reason" aria-label="Reason" maxlength="1000";
            button { "Silence" }
        }
    }
}

fn patterns(patterns: &Patterns) -> String {
    text::first_of(patterns.0.iter().map(|pattern| line(&pattern.to_string())), 10, patterns.0.len()).join(", ")
}

fn rows(visit: &Visit, silences: &[Silence]) -> Markup {
    let rows = html! {
        @for silence in silences {
            tr {
                td.main { span.name { (patterns(&silence.patterns)) } small { (silence.reason) } }
                td.time data-label="Ends" { (visit.relative(silence.ends_at)) }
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

pub async fn list(visit: Visit, Listing(_, window): Listing<Unfiltered>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let page = Page::within(db.silences(visit.now).await?, &window, |silence| silence.id);
    let windows = html! {
        @for window in &visit.config.maintenance {
            tr {
                td.main { span.name { (patterns(&window.patterns)) } }
                td { (window.cron.describe()) " (" (window.zone) "), for " (window.duration) }
            }
        }
    };
    let content = html! {
        div.title { h1 { "Silences" } }
        p.quiet { "A silence holds alerts back. When it ends, only what has changed is told." }
        (start(&visit, html! {
            input name="match" placeholder="A name, acme-* or tag:acme" aria-label="What to silence" required;
        }))
        @if page.items.is_empty() { (nothing("Nothing is silenced.")) } @else { (rows(&visit, &page.items)) }
        (visit.pager(&page.next))
        @if !visit.config.maintenance.is_empty() {
            (heading("Maintenance windows", None)) (table(&["Silence", "When"], windows))
        }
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
    service::silences::add(&visit.app, Patterns(vec![new.r#match]), new.r#for, &new.reason).await?;
    Ok(visit.saved(&new.back))
}

pub async fn end(visit: Visit, Named(id): Named<i64>, Form(Back { back }): Form<Back>) -> Result<Response> {
    service::silences::remove(&visit.app, id).await?;
    Ok(visit.saved(&back))
}
