//! The error log, and one error with its occurrences.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    execution,
    filters::Filtered,
    form::{self, Fields, Form},
    parts::{badge, fact, heading, line, nothing, number, outside, table, workflow},
    visit::Visit,
};
use crate::{
    domain::{
        class::Class,
        error::{LoggedError, Status},
    },
    http::{api::request::Named, problem::Result},
    service::{self, Error, errors::Change},
    store::errors::{Filter, Recency},
};

pub async fn list(visit: Visit, Filtered(filter, window): Filtered<Filter, Recency>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let page = db.errors_by_last_seen(&filter, &window).await?;
    let content = html! {
        div.title { h1 { "Errors" } (visit.tabs(Status::ALL.iter().map(|status| (status.as_str(), None)))) }
        (visit.filters::<Filter>().search("Workflow, node or message").choice("class", Class::ALL))
        @if page.items.is_empty() { (nothing("No errors here.")) } @else { (rows(&visit, &page.items)) }
        (visit.pager(&page.next))
    };
    visit.page(&mut db, "Errors", content).await
}

pub fn rows(visit: &Visit, errors: &[LoggedError]) -> Markup {
    let rows = html! {
        @for error in errors {
            tr id={ "error-" (error.id) } {
                td.status { (badge(error.status)) }
                td.main {
                    a.name href={ "errors/" (error.id) } { (line(&error.summary())) }
                    @if !error.notes.is_empty() { small { "Notes: " (line(&error.notes)) } }
                }
                td.workflow { (workflow(error.subject_id, &error.workflow)) }
                td.time { (error.class) @if error.swallowed { small { "swallowed" } } }
                td.time data-label="Count" { (number(error.count)) }
                td.time data-label="Last seen" { (visit.dated(error.last_seen_at)) }
            }
        }
    };
    table(&["Status", "Error", "Workflow", "Class", "Count", "Last seen"], rows)
}

pub fn class(class: Class, http_status: Option<i64>) -> Markup {
    html! { (class) @if let Some(status) = http_status { small { "HTTP " (status) } } }
}

pub async fn show(visit: Visit, Named(id): Named<i64>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let error = db.error(id).await?.ok_or_else(|| Error::no_such("error", id))?;
    let occurrences = html! {
        @for occurrence in db.occurrences(id).await? {
            tr {
                td.time { (visit.exact(occurrence.at)) }
                td.report { (line(&occurrence.message)) }
                td.workflow { (outside("View execution", occurrence.url.as_deref())) }
            }
        }
    };
    let title = format!("Error in {}", line(&error.workflow));
    let content = html! {
        div.title { h1 { (title) } (badge(error.status)) }
        div.card.padded.stack {
            pre tabindex="0" { (error.message) @if !error.detail.is_empty() { "\n\n" (error.detail) } }
            dl.facts {
                (fact("Workflow", workflow(error.subject_id, &error.workflow))) (fact("Node", &error.node))
                (fact("Class", class(error.class, error.http_status)))
                (fact("Credential", error.credential.as_deref().unwrap_or_default()))
                @if error.swallowed { (fact("Swallowed", "n8n shows these runs as successes")) }
                (fact("Count", number(error.count))) (fact("Retries", number(error.retry_count)))
                (fact("First seen", visit.when(error.first_seen_at)))
                (fact("Last seen", visit.when(error.last_seen_at)))
                (fact("Latest failure", outside("View execution", error.url.as_deref())))
            }
        }
        (execution::outcomes(id, db.outcomes_of(id).await?))
        form.card.padded.stack method="post" action={ "errors/" (id) } data-keep[visit.refused_form().is_some()] {
            (visit.notes(&error.notes))
            (form::seen("status", error.status.as_str()))
            div.row {
                button { "Save notes" }
                @for status in Status::ALL.iter().filter(|status| **status != error.status) {
                    button.primary[*status == Status::Resolved] name="status" value=(status) { "Mark " (status) }
                }
            }
        }
        (heading("Latest occurrences", None))
        (table(&["When", "Message", ""], occurrences))
    };
    visit.page(&mut db, &title, content).await
}

pub async fn change(visit: Visit, Named(id): Named<i64>, Form(form): Form<Fields>) -> Result<Response> {
    let decide = |error: &LoggedError| {
        Ok(Change { status: form.choice("status", error.status.as_str())?, notes: form.edit("notes", &error.notes)? })
    };
    service::errors::change_with(&visit.app, id, decide).await?;
    Ok(visit.saved(&visit.path))
}
