//! The list of dead letters.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    filters::Filtered,
    form,
    parts::{badge, line, nothing, table, workflow},
    visit::{Visit, address},
};
use crate::{
    domain::{
        class::Class,
        error,
        letter::{Letter, Status},
    },
    http::problem::Result,
    store::letters::Filter,
};

/// Adds the days that the page's own fields ask for.
pub fn within_days(visit: &Visit, mut filter: Filter) -> Result<Filter> {
    let days = visit.days()?;
    filter.first_failed_after = days.start.or(filter.first_failed_after);
    filter.first_failed_before = days.end.or(filter.first_failed_before);
    Ok(filter)
}

pub async fn list(visit: Visit, Filtered(filter, window): Filtered<Filter>) -> Result<Response> {
    let filter = within_days(&visit, filter)?;
    let mut db = visit.app.store.read().await?;
    let page = db.letters(&filter, &window).await?;
    let filters = (visit.filters::<Filter>().search("Workflow, item, node, error or owner"))
        .choice("class", Class::ALL)
        .choice("owner", db.letter_owners().await?)
        .days("Failed");
    // The counts are of the whole queue, so they would mislead beside a filter.
    let counts = if filters.narrow() { Default::default() } else { db.letters_by_status().await? };
    let has_other_pages = page.next.is_some() || window.cursor.is_some();
    let content = html! {
        div.title {
            h1 { "Dead letters" }
            (visit.tabs(Status::ALL.iter().map(|status| (status.as_str(), counts.get(status).copied()))))
        }
        (filters)
        @if page.items.is_empty() {
            (nothing("No dead letters here."))
        } @else {
            (selection(&visit, filter.status, has_other_pages.then_some(page.items.len())))
            (rows(&visit, &page.items, true))
            (visit.pager(&page.next))
        }
    };
    visit.page(&mut db, "Dead letters", content).await
}

/// The buttons for the letters that are ticked. `on_this_page` is set if the list has other pages too.
fn selection(visit: &Visit, status: Option<Status>, on_this_page: Option<usize>) -> Markup {
    html! {
        form #selection .row method="post" action=(visit.query_at("dead-letters/review", &[])) {
            // As the form's first button, this keeps Enter on a checkbox from choosing an action.
            input type="submit" disabled hidden;
            (form::back(visit))
            label.check.needs-script {
                input #all type="checkbox";
                @if let Some(count) = on_this_page { "Select these " (count) } @else { "Select all" }
            }
            @if on_this_page.is_some() {
                label.check { input type="checkbox" name="every"; "Select all that match, on every page" }
            }
            @if status.is_none_or(Status::is_open) {
                button.primary name="action" value="replay" { "Replay" }
                button name="action" value="resolved" { "Resolve" }
                button name="action" value="abandoned" { "Abandon" }
            }
            @if !status.is_some_and(Status::is_open) { button name="action" value="waiting" { "Reopen" } }
        }
    }
}

pub fn rows(visit: &Visit, letters: &[Letter], selectable: bool) -> Markup {
    let rows = html! {
        @for letter in letters {
            tr id={ "letter-" (letter.id) } {
                td.status {
                    @if selectable {
                        input type="checkbox" form="selection" name="id" value=(letter.id)
                            aria-label={ "Select letter " (letter.id) };
                    }
                    (badge(letter.status))
                }
                td.main {
                    a.name href={ "dead-letters/" (letter.id) } { (line(&letter.label(&visit.config.masker))) }
                    @if letter.urgent { " " span.tag { "urgent" } }
                    @if let Some(owner) = &letter.owner {
                        " " a.tag href=(address("dead-letters", [("owner", owner.as_str())])) { (owner) }
                    }
                    small { (line(&error::summary(&letter.node, &letter.error))) }
                }
                td.workflow { (workflow(letter.subject_id, &letter.workflow)) }
                td.time { (letter.class) }
                td.time data-label="Retries" { (letter.retry_count) }
                td.time data-label="Failed" { (visit.dated(letter.first_failed_at)) }
            }
        }
    };
    table(&["Status", "Letter", "Workflow", "Class", "Retries", "First failed"], rows)
}
