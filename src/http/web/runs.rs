//! A monitor's runs, with their logs.

use maud::{Markup, html};

use super::{
    charts::verdict,
    parts::{badge, line, nothing, number, table},
    visit::{Visit, address},
};
use crate::{
    domain::{run::Run, subject::Subject, text, time::Span},
    http::problem::Result,
    store::{Db, page::Window, runs::Filter},
};

const PER_PAGE: i64 = 20;
/// How much of the end of each log a page of several runs has, in bytes.
const LOG_SHOWN: usize = 4000;

pub async fn list(visit: &Visit, db: &mut Db, monitor: &Subject, filter: &Filter, window: Window) -> Result<Markup> {
    let alone = window.limit == 1;
    let page = db.runs(monitor, filter, &Window { limit: window.limit.min(PER_PAGE), ..window }).await?;
    let rows = html! {
        @for run in &page.items {
            tr id={ "run-" (run.id) } {
                td.status { (badge(verdict(run))) }
                td.time { (visit.exact(run.ended_at)) }
                td.time { @if let Some(ms) = run.duration_ms { (Span(ms).rough()) } }
                td.report { @if let Some(whole) = &run.log { (log(visit, run, whole, alone)) } @else { (report(run)) } }
            }
        }
    };
    Ok(html! {
        section #runs {
            div.heading {
                h2 { "Runs" }
                @let (outcome, label) = filter.good.map_or(("failure", "Only failures"), |_| ("", "All runs"));
                a href={ (address(&visit.path, [("outcome", outcome)])) "#runs" } { (label) }
            }
            @if page.items.is_empty() { (nothing("No such runs are kept.")) }
            @else { (table(&["Outcome", "Ended", "Took", "Reported"], rows)) }
            (visit.pager(&page.next))
        }
    })
}

fn report(run: &Run) -> String {
    let figures = [
        ("total", run.total),
        ("succeeded", run.succeeded),
        ("failed", run.failed),
        ("skipped", run.skipped),
        ("exit status", run.exit_status),
    ];
    let figures = figures.into_iter().filter_map(|(name, figure)| Some(format!("{name} {}", number(figure?))));
    figures.chain(run.rid.iter().map(|rid| format!("run {}", line(rid)))).collect::<Vec<_>>().join(", ")
}

fn log(visit: &Visit, run: &Run, whole: &str, alone: bool) -> Markup {
    let shown = if alone { whole } else { text::tail(whole, LOG_SHOWN) };
    html! {
        details open[alone] {
            summary { "Log " span { (report(run)) } }
            @if shown.len() < whole.len() {
                p.quiet {
                    "This is its end. "
                    a href={ (visit.with(&[("cursor", &run.id.to_string()), ("limit", "1")])) "#runs" } {
                        "Show all of it"
                    }
                }
            }
            pre tabindex="0" { (shown) }
        }
    }
}
