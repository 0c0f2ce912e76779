//! Acting on many letters. A page first says what would happen, and to how many. It then names exactly those letters,
//! so that none is touched which came after the person looked.

use std::collections::BTreeMap;

use axum::response::Response;
use maud::{Markup, html};

use super::{
    bulk, execution,
    filters::Filtered,
    form::{Fields, Form},
    letters,
    parts::{line, number, table},
    visit::Visit,
};
use crate::{
    domain::{
        json::MAX_BATCH,
        letter::{Letter, Status},
        text,
    },
    http::problem::{Problem, Result},
    service::{self, bulk::RATE},
    store::{letters::Filter, page::Window},
};

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Replay,
    Set(Status),
}

impl Action {
    fn of(form: &Fields) -> Result<Action> {
        match form.get("action").unwrap_or_default() {
            "replay" => Ok(Action::Replay),
            "resolved" => Ok(Action::Set(Status::Resolved)),
            "abandoned" => Ok(Action::Set(Status::Abandoned)),
            "waiting" => Ok(Action::Set(Status::Waiting)),
            _ => Err(Problem::bad_request("action: must be one of replay, resolved, abandoned, waiting")),
        }
    }

    fn verb(self) -> &'static str {
        match self {
            Action::Replay => "Replay",
            Action::Set(Status::Resolved) => "Resolve",
            Action::Set(Status::Abandoned) => "Abandon",
            Action::Set(_) => "Reopen",
        }
    }

    fn applies_to(self, letter: &Letter) -> bool {
        match self {
            Action::Replay => letter.status == Status::Waiting,
            Action::Set(status) => service::bulk::may_become(letter.status, status),
        }
    }
}

/// The letters that the form names, each once. A field may hold several, with commas between them.
fn ids_in(form: &Fields) -> Result<Vec<i64>> {
    let ids = form.all("id").flat_map(|ids| ids.split(',')).take(MAX_BATCH + 1).map(str::parse);
    let ids = ids.collect::<std::result::Result<Vec<_>, _>>();
    let mut ids = ids.map_err(|_| Problem::bad_request("id: must be a letter's number"))?;
    check_count(ids.len())?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn check_count(count: usize) -> Result<()> {
    match count {
        0 => Err(Problem::bad_request("no letter is selected. Tick some, and press the button again")),
        1..=MAX_BATCH => Ok(()),
        _ => Err(Problem::bad_request(format!(
            "that is over {} letters; narrow the filter, or use flowwatch dlq",
            number(MAX_BATCH as i64)
        ))),
    }
}

/// Asks before anything is done to the letters that are ticked, or to all that match the list's filters.
pub async fn review(visit: Visit, Filtered(filter, _): Filtered<Filter>, Form(form): Form<Fields>) -> Result<Response> {
    let action = Action::of(&form)?;
    let mut db = visit.app.store.read().await?;
    let selected = match form.get("every") {
        Some(_) => {
            db.letters(&letters::within_days(&visit, filter)?, &Window::first(MAX_BATCH as i64 + 1)).await?.items
        }
        None => db.letters_by_id(&ids_in(&form)?).await?,
    };
    check_count(selected.len())?;
    let (chosen, passed_over): (Vec<_>, Vec<_>) = selected.iter().partition(|letter| action.applies_to(letter));
    if chosen.is_empty() {
        let verb = action.verb().to_lowercase();
        return Err(Problem::bad_request(format!("there is nothing to {verb}: {}", by_status(&passed_over))));
    }
    let title = format!("{} {}", action.verb(), text::plural(number(chosen.len() as i64), "letter"));
    let ids: Vec<_> = chosen.iter().map(|letter| letter.id.to_string()).collect();
    let list = visit.query_at("dead-letters", &[]);
    let content = html! {
        div.title { h1 { (title) "?" } }
        (by_workflow(&chosen))
        @if !passed_over.is_empty() { p.notice { "The others are left as they are: " (by_status(&passed_over)) "." } }
        form.card.padded.stack method="post" action=(list) {
            input type="hidden" name="id" value=(ids.join(","));
            (consequences(action, &chosen))
            div.row {
                button.primary name="action" value=[form.get("action")] { (title) }
                a href=(list) { "Cancel" }
            }
        }
    };
    visit.still_page(&mut db, &title, content).await
}

/// `2 are resolved, 1 is abandoned`.
fn by_status(letters: &[&Letter]) -> String {
    let count = |status: &Status| match letters.iter().filter(|letter| letter.status == *status).count() {
        0 => None,
        1 => Some(format!("1 is {status}")),
        many => Some(format!("{} are {status}", number(many as i64))),
    };
    Status::ALL.iter().filter_map(count).collect::<Vec<_>>().join(", ")
}

fn by_workflow(letters: &[&Letter]) -> Markup {
    let mut counts = BTreeMap::<_, i64>::new();
    for letter in letters {
        *counts.entry((&letter.workflow, letter.subject_id)).or_default() += 1;
    }
    let rows = html! {
        @for ((workflow, _), count) in counts {
            tr { td.main { span.name { (line(workflow)) } } td.time data-label="Letters" { (number(count)) } }
        }
    };
    table(&["Workflow", "Letters"], rows)
}

fn consequences(action: Action, letters: &[&Letter]) -> Markup {
    let resolved = letters.iter().filter(|letter| letter.status == Status::Resolved).count();
    html! {
        @if action == Action::Replay {
            p { "They are sent oldest first, at most " (RATE) " a second. Keep the next page open until it is done." }
            (execution::warnings(letters))
        } @else {
            @if resolved > 0 {
                p.notice.warn {
                    (text::plural(resolved, "resolved letter")) " may have reached the target already. "
                    "A replay, which may be automatic, would deliver again."
                }
            }
            label { "Reason, for each letter's history" input name="reason" maxlength="1000"; }
        }
    }
}

/// Does what the person has confirmed.
pub async fn act(visit: Visit, Form(form): Form<Fields>) -> Result<Response> {
    let ids = ids_in(&form)?;
    let Action::Set(status) = Action::of(&form)? else { return bulk::replay(visit, ids).await };
    let reason = form.get("reason").unwrap_or_default();
    match service::bulk::set_status(&visit.app, &ids, status, reason).await? {
        0 => Ok(visit.saved(&visit.here())),
        left => Err(service::Error::Conflict(format!(
            "{} had changed meanwhile and so stayed untouched. Any others are now {status}",
            text::plural(left, "letter")
        ))
        .into()),
    }
}
