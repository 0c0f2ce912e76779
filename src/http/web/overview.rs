//! The first page: what is wrong now, then everything that is watched.

use std::collections::HashMap;

use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    charts,
    filters::Filtered,
    incidents,
    parts::{badge, heading, line, nothing, number, table, tone},
    pinging, silences,
    subject::{due_at, running_mark, schedule, tags, value, value_name},
    visit::Visit,
};
use crate::{
    domain::{
        run::Run,
        subject::{Subject, Type},
        telling::hold::Holds,
        text,
    },
    http::problem::Result,
    store::{
        incidents::{Filter as IncidentFilter, Status},
        page::{Page, Window},
        subjects::Filter,
    },
};

const INCIDENTS_SHOWN: i64 = 8;

#[derive(Default, PartialEq, Deserialize)]
pub struct Wanted {
    r#type: Option<Type>,
    status: Option<String>,
    tag: Option<String>,
    search: Option<String>,
}

pub async fn show(visit: Visit, Filtered(wanted, window): Filtered<Wanted, String>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let mut statuses = db.subjects_by_status().await?;
    if statuses.is_empty() && !visit.is_viewer() && visit.client().is_none() {
        return visit.page(&mut db, "Overview", pinging::first_steps(&visit)).await;
    }
    let is_whole = wanted == Wanted::default();
    let filter = Filter { status: wanted.status, tag: wanted.tag, search: wanted.search, ..Filter::default() };
    let mut lists = Vec::new();
    for of_type in Type::ALL.iter().filter(|of_type| wanted.r#type.is_none_or(|only| only == **of_type)) {
        lists.push((*of_type, db.subjects(*of_type, &filter, &window).await?));
    }
    lists.retain(|(_, page)| !page.items.is_empty() || page.next.is_some());
    let shown: Vec<_> = lists.iter().flat_map(|(_, page)| &page.items).collect();
    let runs = db.recent_runs(&shown, charts::STRIP_RUNS).await?;
    let holds = silences::holds(&visit, &mut db).await?;
    let open = IncidentFilter { status: Some(Status::Open), ..IncidentFilter::default() };
    let open = db.incidents(&open, &Window::first(INCIDENTS_SHOWN)).await?;
    let unwell: i64 = statuses.iter().filter(|(status, _)| tone(status) == "bad").map(|(_, count)| count).sum();
    let title = match unwell {
        0 => "No open incidents".into(),
        _ => text::plural(number(unwell), "open incident"),
    };
    if filter.tag.is_some() || filter.search.is_some() {
        // Each pill says how many it leads to.
        statuses = db.subjects_by_status_among(&filter).await?;
    }
    statuses.sort_by_key(|(status, _)| tone(status) != "bad");
    let with_status = |status| visit.with(&[("status", status), ("type", ""), ("cursor", "")]);
    let content = html! {
        div #overview {
            div.title {
                h1 { (title) }
                nav.tallies aria-label="By status" {
                    @if !visit.parameter("status").is_empty() { a href=(with_status("")) { "All" } }
                    @for (status, count) in &statuses {
                        a.badge.(tone(status)) href=(with_status(status))
                            aria-current=[(filter.status.as_ref() == Some(status)).then_some("true")] {
                            (number(*count)) " " (status)
                        }
                    }
                }
            }
            @if is_whole && !open.items.is_empty() {
                (incidents::rows(&visit, &open.items))
                @if open.next.is_some() { nav.pager { a.button href="incidents?status=open" { "All open incidents" } } }
            }
        }
        div.row.toolbar {
            (visit.filters::<Wanted>().search("Search by name").choice("tag", db.tags().await?))
            @if !visit.is_viewer() { a.button href="new-monitor" { "Add a monitor" } }
        }
        div #subjects {
            @for (of_type, page) in &lists { (list(&visit, *of_type, page, &runs, &holds)) }
            @if lists.is_empty() { (nothing("Nothing matches.")) }
        }
    };
    visit.page(&mut db, &title, content).await
}

fn list(visit: &Visit, of_type: Type, page: &Page<Subject>, runs: &HashMap<i64, Vec<Run>>, holds: &Holds) -> Markup {
    let has_runs = of_type == Type::Monitor;
    let (last, latest) = if has_runs { ("Last run", "Recent runs") } else { ("Checked", "Value") };
    let rows = html! {
        @for subject in &page.items {
            tr id={ "subject-" (subject.id) } {
                td.status { (badge(subject.status())) }
                td.main {
                    a.name href=(subject.page()) { (line(&subject.name)) } (tags(subject))
                    (running_mark(subject)) (silences::mark(holds, subject))
                }
                td.schedule { (schedule(subject)) }
                td.time data-label=(last) { (visit.dated(subject.last_seen_at())) }
                td.time data-label="Due" { (visit.dated(due_at(subject))) }
                td.latest data-label=[(!has_runs).then(|| value_name(visit, subject))] {
                    @if has_runs { (charts::strip(runs.get(&subject.id).map_or(&[], Vec::as_slice))) }
                    @else { (value(visit, subject)) }
                }
            }
        }
    };
    html! {
        section.subjects {
            (heading(&format!("{of_type}s"), None))
            (table(&["Status", "Name", "Schedule", last, "Due", latest], rows))
            nav.pager aria-label="Pages" {
                @if !visit.parameter("cursor").is_empty() {
                    a.button href=(visit.with(&[("type", ""), ("cursor", "")])) { "First page" }
                }
                @if let Some(next) = &page.next {
                    a.button rel="next" href=(visit.with(&[("type", of_type.as_str()), ("cursor", next)])) {
                        "More " (of_type) "s"
                    }
                }
            }
        }
    }
}
