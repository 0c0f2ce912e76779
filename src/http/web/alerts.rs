//! Alerts, and what became of each channel's copy.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    channels,
    filters::Filtered,
    parts::{badge, heading, line, nothing, outside, table},
    visit::Visit,
};
use crate::{
    domain::{
        alert::Event,
        delivery::{Delivery, Role, State},
    },
    http::problem::Result,
    service,
    store::alerts::{Filter, Status, Stored},
};

pub async fn list(visit: Visit, Filtered(filter, window): Filtered<Filter>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let page = db.alerts_with_copies(&filter, &window).await?;
    let health = service::delivery::health(&visit.app, &mut db).await?;
    let content = html! {
        div.title { h1 { "Alerts" } }
        @if !health.is_empty() { (heading("Channels", None)) (channels::rows(&visit, &health)) }
        div.title { h2 { "What was told" } (visit.tabs(Status::ALL.iter().map(|status| (status.as_str(), None)))) }
        (visit.filters::<Filter>().search("Name or title").choice("event", Event::ALL))
        @if page.items.is_empty() { (nothing("No alerts here.")) } @else { (rows(&visit, &page.items)) }
        (visit.pager(&page.next))
    };
    visit.page(&mut db, "Alerts", content).await
}

pub fn rows(visit: &Visit, alerts: &[(Stored, Vec<Delivery>)]) -> Markup {
    let rows = html! {
        @for (alert, copies) in alerts {
            @let document = &alert.document;
            tr id={ "alert-" (alert.id) } {
                td.status { (badge(status(alert, copies))) }
                td.main {
                    details {
                        summary.name { (line(&document.headline())) }
                        p.lines { (document.detail()) }
                        @if let Some(id) = document.incident_id { p { a href={ "incidents/" (id) } { "Its incident" } } }
                        @for link in &document.links { p { (outside(&link.label, Some(link.url.as_str()))) } }
                    }
                }
                td.time data-label="Raised" { (visit.dated(document.at)) }
                td.copies { @for each in copies { (copy(visit, each)) } }
            }
        }
    };
    table(&["Status", "Alert", "Raised", "Channels"], rows)
}

/// Whether a channel that should have had the alert has failed, or been passed over for failing.
fn has_failed(copy: &Delivery) -> bool {
    copy.delivered_at.is_none() && (copy.failure.is_some() || copy.has_stand_in)
}

fn status(alert: &Stored, copies: &[Delivery]) -> &'static str {
    match alert.delivered_at {
        Some(_) if copies.iter().any(has_failed) => "partly delivered",
        Some(_) => "delivered",
        None if alert.undelivered => "undelivered",
        None => "pending",
    }
}

fn copy(visit: &Visit, copy: &Delivery) -> Markup {
    html! {
        p {
            strong { (channels::name(&copy.destination)) } " "
            @match (copy.delivered_at, copy.state) {
                (Some(at), _) => { "accepted it at " (visit.exact(at)) },
                (None, State::Pending) if copy.not_before > visit.now => {
                    "will be tried again " (visit.relative(copy.not_before))
                },
                (None, State::Pending) if has_failed(copy) => "will be tried again",
                (None, State::Pending) => "is waiting its turn",
                (None, State::Standby) => "stands by",
                (None, _) if copy.has_stand_in => "did not get it, so email went in its place",
                (None, _) if copy.role == Role::Fallback && copy.failure.is_none() => "was not needed",
                (None, _) if copy.failure.is_some() => "was given up",
                (None, _) => "never got it",
            }
            @if let Some(failure) = &copy.failure {
                small.failure { @if copy.delivered_at.is_some() { "Failed at first: " } @else { "Failed: " } (failure) }
            }
            @if let Some(because) = &copy.because { small { "In a chat's place: " (line(because)) } }
        }
    }
}
