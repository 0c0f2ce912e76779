//! The page of one monitor, check or workflow, which its alerts link to.

use axum::{Extension, response::Response};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    charts, errors,
    filters::Filtered,
    incidents, letters,
    parts::{badge, fact, heading, line, outside},
    pinging, rules, runs, silences, usual,
    visit::{Visit, address},
};
use crate::{
    domain::{
        check::Value,
        name::Name,
        run::Outcome,
        subject::{Origin, Subject, Type},
        time::{Span, Time},
    },
    http::{api::request::Named, problem::Result},
    service::Error,
    store::{self, Db, page::Window},
};

/// How many of its incidents, errors and letters the page lists.
const LATEST: i64 = 5;

pub fn schedule(subject: &Subject) -> String {
    match subject.rules.expiry {
        Some(expiry) => format!("credential, warns {} ahead", expiry.warn),
        None => subject.unwatched_because().map_or_else(|| subject.rules.schedule.describe(), String::from),
    }
}

pub fn due_at(subject: &Subject) -> Option<Time> {
    let next_check = || subject.rules.schedule.next(subject.state.check.checked_at?);
    subject.due_at().or(subject.rules.expiry.map(|expiry| expiry.at)).or_else(next_check)
}

pub fn value_name(visit: &Visit, check: &Subject) -> &'static str {
    let is_instance = check.name.parse().is_ok_and(|name| visit.config.instance(&name).is_some());
    if is_instance { "Active workflows" } else { "Value" }
}

/// What a check last read, or nothing.
pub fn value(visit: &Visit, subject: &Subject) -> Markup {
    match &subject.state.check.value {
        Value::Nothing => html! {},
        Value::Time(time) => visit.relative(*time),
        value => html! { (line(&value.show(visit.config.zone()))) },
    }
}

pub fn tags(subject: &Subject) -> Markup {
    html! { @for tag in &subject.rules.tags { " " a.tag href=(address("", [("tag", tag.as_str())])) { (line(tag)) } } }
}

pub fn running_mark(subject: &Subject) -> Markup {
    html! { @if subject.state.monitor.running_since().is_some() { " " span.tag.running { "running" } } }
}

#[derive(Deserialize)]
pub struct Wanted {
    outcome: Option<Outcome>,
}

/// Errors and letters know their workflow by its id, and two workflows may share a name.
pub async fn find(visit: Visit, Named(id): Named<i64>) -> Result<Response> {
    let subject = visit.app.store.read().await?.subjects_by_id(&[id]).await?.pop();
    Ok(visit.go_to(&subject.ok_or_else(|| Error::no_such("workflow", id))?.page()))
}

/// People also type a name where its slug belongs.
pub async fn named(db: &mut Db, of_type: Type, name: &str) -> Result<Subject> {
    let slug = name.parse::<Name>().map(|name| name.slug().to_owned()).unwrap_or_default();
    Ok(db.subject(of_type, &slug).await?.ok_or_else(|| Error::no_such(of_type.as_str(), name))?)
}

pub async fn show(
    visit: Visit,
    Extension(of_type): Extension<Type>,
    Named(slug): Named<String>,
    Filtered(Wanted { outcome }, window): Filtered<Wanted>,
) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let subject = named(&mut db, of_type, &slug).await?;
    // To a person, a run with a wrong count has failed too.
    let runs = store::runs::Filter { good: outcome.map(|outcome| outcome == Outcome::Success), ..Default::default() };
    let recent = db.recent_runs(&[&subject], charts::CHART_RUNS).await?.remove(&subject.id).unwrap_or_default();
    let usual_count = recent.iter().rfind(|run| run.problem.is_none()).and_then(|run| run.succeeded.or(run.total));
    let content = html! {
        div.title {
            h1 { (line(&subject.name)) }
            (badge(if subject.is_watched() { subject.status() } else { "not watched" }))
            span { (running_mark(&subject)) (tags(&subject)) }
        }
        @if let Some(incident) = &subject.state.incident { (incidents::open(&visit, incident, subject.can_accept())) }
        @if subject.rules.paused {
            div #paused .notice.warn.row {
                span { "It is paused. Its runs are recorded, and nothing is judged or told." }
                (rules::pause_button(&visit, &subject))
            }
        }
        @if let Some(reason) = subject.unwatched_because() {
            p.notice.warn { "It cannot be judged: " (line(reason)) ". Its failures are still reported." }
        }
        @if subject.is_watched() {
            (facts(&visit, &subject))
        } @else {
            p.notice { "No runs are expected of it: only errors or dead letters name it, or it has been retired." }
        }
        (silences::of(&visit, &mut db, &subject).await?)
        @match of_type {
            // Its rules may name other clients' monitors.
            _ if !subject.is_watched() || visit.is_confined() => {},
            Type::Monitor => (rules::of_monitor(&visit, &subject, &db.applied_defaults().await?)),
            Type::Check => (rules::of_check(&visit, &subject)),
        }
        @if subject.state.runs.count > 0 {
            @let days = db.daily_outcomes(&subject, visit.now - Span::days(charts::CHART_DAYS - 1)).await?;
            (charts::all(&visit, &recent, &days))
        }
        (usual::section(&visit, &mut db, &subject).await?)
        (latest(&visit, &mut db, &subject).await?)
        @if subject.state.runs.count > 0 {
            (runs::list(&visit, &mut db, &subject, &runs, window).await?)
        }
        @if !visit.is_viewer() && of_type == Type::Monitor && matches!(subject.origin, Origin::File | Origin::Ping | Origin::Dashboard) {
            (pinging::how(&visit, &subject, usual_count))
        }
    };
    visit.page(&mut db, &subject.name, content).await
}

fn facts(visit: &Visit, subject: &Subject) -> Markup {
    let monitor = &subject.state.monitor;
    let check = &subject.state.check;
    html! {
        dl.card.facts {
            @if subject.unwatched_because().is_none() { (fact("Schedule", schedule(subject))) }
            (fact("Running since", visit.when(monitor.running_since())))
            (fact("Last run", visit.when(monitor.last_run_at)))
            @if monitor.last_success_at != monitor.last_run_at {
                (fact("Last good run", visit.when(monitor.last_success_at)))
            }
            (fact(value_name(visit, subject), value(visit, subject)))
            (fact("Checked", visit.when(check.checked_at)))
            (fact("Due", visit.when(due_at(subject))))
            (fact("Deadline", visit.when(subject.deadline_at())))
            @if let Some(runs) = subject.unfinished_runs() {
                (fact("Unfinished runs", format!("{} queued, {} running, {} waiting", runs.queued, runs.running, runs.waiting)))
                (fact("Oldest unfinished", visit.when(runs.oldest_at)))
            }
            (fact("Workflow", outside("Open in n8n", subject.rules.n8n.as_ref().map(|link| link.url.as_str()))))
            @if !visit.is_confined() { (fact("Depends on", subject.rules.depends_on.join(", "))) }
        }
    }
}

/// Its latest errors, dead letters and incidents, each with a link to the rest.
async fn latest(visit: &Visit, db: &mut Db, subject: &Subject) -> Result<Markup> {
    let name = subject.slug.parse::<Name>().ok();
    let all = |page, parameter| Some(address(page, [(parameter, subject.slug.as_str())]));
    let of_errors = store::errors::Filter { workflow: name.clone(), ..Default::default() };
    let of_letters = store::letters::Filter { workflow: name.clone(), ..Default::default() };
    let of_incidents = store::incidents::Filter { subject: name, ..Default::default() };
    let mut errors = db.errors_by_last_seen(&of_errors, &Window::first(LATEST)).await?.items;
    let mut letters = db.letters(&of_letters, &Window::first(LATEST)).await?.items;
    let mut incidents = db.incidents(&of_incidents, &Window::first(LATEST)).await?.items;
    // A monitor and a check may share a slug.
    errors.retain(|error| error.subject_id == subject.id);
    letters.retain(|letter| letter.subject_id == subject.id);
    incidents.retain(|incident| incident.subject_id == subject.id && incident.resolved_at.is_some());
    Ok(html! {
        @if !errors.is_empty() { (heading("Errors", all("errors", "workflow"))) (errors::rows(visit, &errors)) }
        @if !letters.is_empty() {
            (heading("Dead letters", all("dead-letters", "workflow"))) (letters::rows(visit, &letters, false))
        }
        @if !incidents.is_empty() {
            (heading("Past incidents", all("incidents", "subject"))) (incidents::rows(visit, &incidents))
        }
    })
}
