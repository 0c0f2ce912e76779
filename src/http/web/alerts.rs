//! Alerts, and what became of each channel's copy.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    filters::Filtered,
    parts::{badge, line, nothing, outside, table},
    visit::Visit,
};
use crate::{
    domain::{
        alert::Event,
        delivery::{Delivery, State},
    },
    http::problem::Result,
    store::alerts::{Filter, Status, Stored},
};

pub async fn list(visit: Visit, Filtered(filter, window): Filtered<Filter>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let page = db.alerts_with_copies(&filter, &window).await?;
    let content = html! {
        div.title { h1 { "Alerts" } (visit.tabs(Status::ALL.iter().map(|status| (status.as_str(), None)))) }
        (visit.filters::<Filter>().choice("event", Event::ALL))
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
                td.status { (badge(status(alert))) }
                td.main {
                    details {
                        summary.name { (line(&document.headline())) }
                        p.lines { (document.detail()) }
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

fn status(alert: &Stored) -> &'static str {
    match alert.delivered_at {
        Some(_) => "delivered",
        None if alert.undelivered => "undelivered",
        None => "pending",
    }
}

fn copy(visit: &Visit, copy: &Delivery) -> Markup {
    html! {
        p {
            strong { (copy.destination.trim_start_matches('/')) } " "
            @match (copy.delivered_at, copy.state) {
                (Some(at), _) => { "accepted it at " (visit.exact(at)) },
                (None, State::Pending) if copy.failure.is_some() => "will be tried again",
                (None, State::Pending) => "is waiting its turn",
                (None, State::Standby) => "stands by",
                (None, _) if copy.failure.is_some() => "was given up",
                (None, _) => "was not needed",
            }
            @if let Some(failure) = &copy.failure { small.failure { "Failed: " (failure) } }
        }
    }
}
