//! Incidents: their list, one with its alerts, and acknowledging.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    alerts,
    filters::Filtered,
    form::{self, Back, Form},
    identity::by,
    parts::{badge, fact, heading, line, nothing, table},
    silences,
    visit::Visit,
};
use crate::{
    domain::{
        incident::{Incident, Kind},
        time::Time,
    },
    http::{
        api::request::{Named, Unfiltered},
        problem::Result,
    },
    service::{self, Error},
    store::{
        self,
        incidents::{Filter, Listed, Status},
        scope,
    },
};

pub async fn list(visit: Visit, Filtered(mut filter, window): Filtered<Filter>) -> Result<Response> {
    let days = visit.days()?;
    filter.opened_after = days.start.or(filter.opened_after);
    filter.opened_before = days.end.or(filter.opened_before);
    let mut db = visit.app.store.read().await?;
    let page = db.incidents(&filter, &window).await?;
    let content = html! {
        div.title { h1 { "Incidents" } (visit.tabs(Status::ALL.iter().map(|status| (status.as_str(), None)))) }
        (visit.filters::<Filter>().search("Name or detail").choice("kind", Kind::ALL).days("Opened"))
        @if page.items.is_empty() { (nothing("No incidents here.")) } @else { (rows(&visit, &page.items)) }
        (visit.pager(&page.next))
    };
    visit.page(&mut db, "Incidents", content).await
}

fn title(incident: &Listed) -> String {
    format!("{} {}", line(&incident.subject), incident.kind.predicate())
}

fn status(incident: &Listed) -> Markup {
    badge(if incident.resolved_at.is_some() { "resolved" } else { incident.kind.as_str() })
}

pub fn rows(visit: &Visit, incidents: &[Listed]) -> Markup {
    let rows = html! {
        @for incident in incidents {
            tr id={ "incident-" (incident.id) } {
                td.status { (status(incident)) }
                td.main {
                    a.name href={ "incidents/" (incident.id) } { (title(incident)) } small { (line(&incident.detail)) }
                }
                td.time data-label="Opened" { (visit.dated(incident.opened_at)) }
                td.action {
                    @match incident.resolved_at {
                        Some(at) => span.quiet { "lasted " ((at - incident.opened_at).rough()) },
                        None => (acknowledgement(visit, incident.id, incident.acknowledged_at, incident.acknowledged_by.as_deref())),
                    }
                }
            }
        }
    };
    table(&["Status", "Incident", "Opened", ""], rows)
}

fn acknowledgement(visit: &Visit, id: i64, acknowledged_at: Option<Time>, name: Option<&str>) -> Markup {
    html! {
        @if let Some(at) = acknowledged_at {
            span.quiet { "acknowledged" (by(name)) " " (visit.relative(at)) }
        } @else {
            form method="post" action={ "incidents/" (id) "/ack" } {
                (form::back(visit))
                button title="Stop its reminders" { "Acknowledge" }
            }
        }
    }
}

fn acceptance(visit: &Visit, id: i64) -> Markup {
    html! {
        form method="post" action={ "incidents/" (id) "/accept" } {
            (form::back(visit))
            button title="Close it, and take what was seen as usual" { "This is normal" }
        }
    }
}

/// A subject's open incident, for the top of its page.
pub fn open(visit: &Visit, incident: &Incident, can_accept: bool) -> Markup {
    let trouble = &incident.trouble;
    html! {
        section #trouble .card.padded.trouble.stack aria-label="Open incident" {
            dl.facts {
                (fact("Expected", &trouble.expected)) (fact("Seen", &trouble.seen))
                (fact("Since", visit.when(incident.opened_at)))
            }
            @for note in &trouble.notes { p { (note) } }
            @for cause in incident.earlier_causes() { p.quiet { (cause) } }
            @if !incident.log().is_empty() { pre tabindex="0" { (incident.log()) } }
            div.row {
                (acknowledgement(visit, incident.id, incident.acknowledged_at, incident.acknowledged_by.as_deref()))
                @if can_accept { (acceptance(visit, incident.id)) }
                a href={ "incidents/" (incident.id) } { "Who was told" }
            }
        }
    }
}

pub async fn show(visit: Visit, Named(id): Named<i64>, Filtered(_, window): Filtered<Unfiltered>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let incident = db.incident(id).await?.ok_or_else(|| Error::no_such("incident", id))?;
    let subject = db.subjects_by_id(&[incident.subject_id]).await?.pop();
    let told = store::alerts::Filter { incident_id: Some(id), ..Default::default() };
    let told = db.alerts_with_copies(&told, &window).await?;
    let content = html! {
        div.title { h1 { (title(&incident)) } (status(&incident)) }
        div.card.padded.stack {
            p { (incident.detail) }
            @if !incident.log.is_empty() { pre tabindex="0" { (incident.log) } }
            dl.facts {
                (fact(incident.subject_type.as_str(), html! {
                    a href=(incident.subject_type.page(&incident.slug)) { (line(&incident.subject)) }
                }))
                (fact("Opened", visit.when(incident.opened_at)))
                (fact("Acknowledged", html! { (by(incident.acknowledged_by.as_deref())) (visit.when(incident.acknowledged_at)) }))
                (fact("Accepted as normal", by(incident.accepted_by.as_deref())))
                (fact("Resolved", visit.when(incident.resolved_at)))
                @match incident.resolved_at {
                    Some(end) => (fact("Lasted", (end - incident.opened_at).rough())),
                    None => (fact("Open for", (visit.now - incident.opened_at).rough())),
                }
            }
            @if incident.resolved_at.is_none() {
                div.row {
                    @if incident.acknowledged_at.is_none() { (acknowledgement(&visit, id, None, None)) }
                    @if subject.as_ref().is_some_and(|subject| subject.can_accept()) { (acceptance(&visit, id)) }
                }
            }
        }
        @if let Some(subject) = &subject { (silences::of(&visit, &mut db, subject).await?) }
        (heading("Who was told", None))
        @if told.items.is_empty() {
            (nothing("Nobody so far. A silence, a parent's incident or an earlier alert may have covered it."))
        } @else {
            (alerts::rows(&visit, &told.items))
        }
        (visit.pager(&told.next))
    };
    visit.page(&mut db, &title(&incident), content).await
}

pub async fn acknowledge(visit: Visit, Named(id): Named<i64>, Form(Back { back }): Form<Back>) -> Result<Response> {
    service::incidents::acknowledge(&visit.app, id, &scope::actor().unwrap_or_default()).await?;
    Ok(visit.saved(&back))
}

pub async fn accept(visit: Visit, Named(id): Named<i64>, Form(Back { back }): Form<Back>) -> Result<Response> {
    match service::incidents::accept(&visit.app, id, &scope::actor().unwrap_or_default()).await {
        // A second click, or a colleague, has accepted it already.
        Err(Error::Conflict(_)) if is_accepted(&visit, id).await? => {}
        outcome => outcome?,
    }
    Ok(visit.saved(&back))
}

async fn is_accepted(visit: &Visit, id: i64) -> Result<bool> {
    let incident = visit.app.store.read().await?.incident(id).await?;
    Ok(incident.is_some_and(|incident| incident.accepted_by.is_some()))
}
