//! The list of monthly reports, and each of them.

use axum::response::Response;
use maud::html;

use super::{
    filters::Filtered,
    parts::{line, table},
    visit::{Visit, address},
};
use crate::{
    domain::report::Month,
    http::{
        api::{
            reports::{self, Format, Wanted},
            request::Named,
        },
        problem::Result,
    },
    service,
};

/// How many months the list goes back. An older one can still be asked for by its address.
const MONTHS_LISTED: usize = 60;

pub async fn list(visit: Visit) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let zone = visit.config.zone();
    let this_month = Month::of(visit.now, zone);
    let first = service::reports::first_day(&mut db, zone).await?.map_or(this_month, |day| day.month());
    let months: Vec<_> = first.min(this_month).through(this_month).collect();
    let link = |month: &Month, client: &str, format: &str| {
        address(&format!("reports/{month}"), [("client", client), ("format", format)])
    };
    let shown = visit.client().unwrap_or_default();
    let rows = html! {
        @for month in months.iter().rev().take(MONTHS_LISTED) {
            tr id={ "month-" (month) } {
                td.main {
                    a.name href=(link(month, shown, "")) { (month.title()) }
                    @if *month == this_month { " " span.tag { "so far" } }
                }
                td.copies { div.row {
                    @for client in visit.config.clients.iter().filter(|_| shown.is_empty()) {
                        a href=(link(month, client.name.slug(), "")) { (line(client.name.as_str())) }
                    }
                } }
                td.action { a href=(link(month, shown, "csv")) { "CSV" } }
            }
        }
    };
    let by_client = if shown.is_empty() && !visit.config.clients.is_empty() { "By client" } else { "" };
    let content = html! {
        div.title { h1 { "Reports" } }
        p.quiet { "Each is one page with no error texts and no links, to print, save or forward." }
        (table(&["Month", by_client, ""], rows))
    };
    visit.page(&mut db, "Reports", content).await
}

pub async fn show(
    visit: Visit,
    Named(month): Named<String>,
    Filtered(wanted, _): Filtered<Wanted>,
) -> Result<Response> {
    reports::respond(&visit.app, &month, wanted.format.unwrap_or(Format::Html)).await
}
