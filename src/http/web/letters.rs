//! The list of dead letters.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    parts::{badge, line, nothing, table, workflow},
    visit::Visit,
};
use crate::{
    domain::{
        class::Class,
        error,
        letter::{Letter, Status},
    },
    http::{api::request::Listing, problem::Result},
    store::letters::Filter,
};

pub async fn list(visit: Visit, Listing(filter, window): Listing<Filter>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let page = db.letters(&filter, &window).await?;
    // The counts are of the whole queue, so they would mislead beside a filter.
    let is_whole = visit.with(&[("status", ""), ("cursor", ""), ("limit", "")]) == "./dead-letters";
    let counts = if is_whole { db.letters_by_status().await? } else { Default::default() };
    let content = html! {
        div.title {
            h1 { "Dead letters" }
            (visit.tabs(Status::ALL.iter().map(|status| (status.as_str(), counts.get(status).copied()))))
        }
        (visit.filters(html! {
            (visit.search("error", "Error")) (visit.search("workflow", "Workflow"))
            (visit.search("item_id", "Item"))
            (visit.choice("class", Class::ALL))
        }))
        @if let Some(newest) = page.items.first() {
            form method="post" action=(visit.here()) {
                // As the form's first button, this keeps Enter on a checkbox from replaying anything.
                input type="submit" disabled hidden;
                div.row.selection {
                    label.check hidden { input #all type="checkbox"; "Select all" }
                    button.primary name="action" value="replay" { "Replay" }
                    button name="action" value="resolved" { "Resolve" }
                    button name="action" value="abandoned" { "Abandon" }
                }
                (rows(&visit, &page.items, true))
            }
            (visit.pager(&page.next))
            @if filter.status == Some(Status::Waiting) && window.cursor.is_none() { (replay_matching(&visit, newest)) }
        } @else {
            (nothing("No dead letters here."))
        }
    };
    visit.page(&mut db, "Dead letters", content).await
}

/// It stops at `newest`, so that it sends no letter which came after the person looked.
fn replay_matching(visit: &Visit, newest: &Letter) -> Markup {
    html! {
        details {
            summary { "Replay every letter that matches" }
            @let action = visit.query_at("dead-letters/replay", &[("cursor", &newest.id.to_string())]);
            form.card.padded.stack method="post" action=(action) {
                p { "This sends the letters on this page and on every page after it, oldest first." }
                button.primary { "Replay them all" }
            }
        }
    }
}

pub fn rows(visit: &Visit, letters: &[Letter], selectable: bool) -> Markup {
    let rows = html! {
        @for letter in letters {
            tr {
                td.status {
                    @if selectable {
                        input type="checkbox" name="id" value=(letter.id) aria-label={ "Select letter " (letter.id) };
                    }
                    (badge(letter.status))
                }
                td.main {
                    a.name href={ "dead-letters/" (letter.id) } { (line(&letter.label(&visit.config.masker))) }
                    @if letter.urgent { " " span.tag { "urgent" } }
                    @if let Some(owner) = &letter.owner { " " span.tag { (owner) } }
                    small { (line(&error::summary(&letter.node, &letter.error))) }
                }
                td.workflow { (workflow(letter.subject_id, &letter.workflow)) }
                td.time { (letter.class) }
                td.time data-label="Retries" { (letter.retry_count) }
                td.time data-label="Failed" { (visit.relative(letter.first_failed_at)) }
            }
        }
    };
    table(&["Status", "Letter", "Workflow", "Class", "Retries", "First failed"], rows)
}
