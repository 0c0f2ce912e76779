//! One dead letter: reading it, correcting it beside the original, replaying it and closing it.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    errors,
    form::{self, Form},
    parts::{badge, fact, heading, line, table, tone, workflow},
    payload::{self, MAX_SHOWN},
    visit::Visit,
};
use crate::{
    domain::{
        letter::{Entry, Letter, Status},
        text,
    },
    http::{
        api::request::Named,
        problem::{Problem, Result},
    },
    service::{self, Error, letters::Change},
    store::letters::Body,
};

/// How many characters of a payload its history shows.
const IN_HISTORY: usize = 2000;

/// A correction that was not taken, which goes back into the form.
struct Refused {
    typed: Option<String>,
    why: String,
}

pub async fn show(visit: Visit, Named(id): Named<i64>) -> Result<Response> {
    page(&visit, id, None).await
}

async fn page(visit: &Visit, id: i64, refused: Option<Refused>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let letter = db.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    let (body, history) = (db.body(id).await?, db.history(id).await?);
    let slug = db.subjects_by_id(&[letter.subject_id]).await?.pop().map(|subject| subject.slug).unwrap_or_default();
    let hindrance = service::replay::target_of(&visit.config, &slug, &letter).err();
    let content = html! {
        div.title { h1 { (line(&letter.label(&visit.config.masker))) } (badge(letter.status)) @if letter.urgent { span.tag { "urgent" } } }
        @if let Some(refused) = &refused {
            p.notice.bad.sentence role="alert" { (visit.config.masker.mask(&refused.why)) }
        } @else if let Some(answer) = history.last().filter(|entry| entry.event == "answered") {
            p.notice.(tone(letter.status.as_str())) role="status" {
                "Replayed " (visit.relative(answer.at)) ": " (answer.detail)
            }
        }
        @if letter.status == Status::Uncertain {
            p.notice { "Its replay may have arrived. Check the target, then resolve it or set it to waiting." }
        }
        (facts(visit, &letter))
        (payloads(&letter, &body, refused.and_then(|refused| refused.typed), hindrance))
        (triage_form(&letter))
        (heading("History", None))
        (table(&["When", "Event", "Detail"], html! { @for each in history.iter().rev() { (entry(visit, each)) } }))
    };
    visit.page(&mut db, &letter.label(&visit.config.masker), content).await
}

fn facts(visit: &Visit, letter: &Letter) -> Markup {
    html! {
        div.card.padded.stack {
            @if !letter.error.is_empty() { pre tabindex="0" { (letter.error) } }
            dl.facts {
                (fact("Workflow", workflow(letter.subject_id, &letter.workflow))) (fact("Node", &letter.node))
                (fact("Class", errors::class(letter.class, letter.http_status)))
                (fact("Path", letter.path.as_deref().unwrap_or_default())) (fact("Retries", letter.retry_count))
                (fact("First failed", visit.when(letter.first_failed_at)))
                (fact("Last tried", visit.when(letter.last_attempted_at)))
                (fact("Next automatic replay", visit.when(letter.wake_at.filter(|_| letter.status == Status::Waiting))))
            }
        }
    }
}

fn payloads(letter: &Letter, body: &Body, typed: Option<String>, hindrance: Option<String>) -> Markup {
    let to_send = typed.as_deref().or(body.replay_payload.as_deref()).or(body.payload.as_deref()).unwrap_or_default();
    let editable = letter.status != Status::Replaying && (to_send.len() <= MAX_SHOWN || typed.is_some());
    html! {
        form.card.padded.stack method="post" action={ "dead-letters/" (letter.id) } {
            div.pair {
                div {
                    div.heading {
                        h2 { "Original" }
                        @if body.payload.is_some() { a href={ "dead-letters/" (letter.id) "/payload" } { "Download" } }
                    }
                    @match &body.payload {
                        Some(json) if json.len() <= MAX_SHOWN => {
                            pre #original tabindex="0" { (payload::exactly(json)) }
                        },
                        Some(_) => p.quiet { "It is too large to show here." },
                        None => p.quiet { "It came without a payload." },
                    }
                }
                div {
                    div.heading {
                        h2 { label for="correction" { "What a replay sends" } }
                        @if body.replay_payload.is_some() { span.tag { "corrected" } }
                    }
                    @if to_send.len() <= MAX_SHOWN || editable {
                        textarea #correction name=[editable.then_some("payload")] readonly[!editable]
                            rows="10" spellcheck="false" autocapitalize="off" {
                            "\n" (to_send)
                        }
                    } @else {
                        p.quiet { "It is too large to edit here. Use " code { "flowwatch dlq edit " (letter.id) } "." }
                    }
                }
            }
            div.row {
                @if hindrance.is_none() {
                    button.primary name="then" value="replay" { @if editable { "Save and replay" } @else { "Replay" } }
                }
                @if editable { button { "Save" } }
                @if editable && body.replay_payload.is_some() {
                    button name="then" value="discard" { "Discard the correction" }
                }
                @if let Some(why) = hindrance.filter(|_| letter.status.is_open()) {
                    span.quiet { "It cannot be replayed: " (why) "." }
                }
            }
        }
    }
}

fn triage_form(letter: &Letter) -> Markup {
    let moves = [(Status::Resolved, "Resolve"), (Status::Abandoned, "Abandon"), (Status::Waiting, "Set to waiting")];
    html! {
        form.card.padded.stack method="post" action={ "dead-letters/" (letter.id) "/triage" } {
            label { "Owner" input name="owner" value=[&letter.owner] maxlength="200"; }
            (form::notes(&letter.notes))
            div.row {
                button { "Save notes" }
                @for (status, label) in moves.into_iter().filter(|(status, _)| *status != letter.status) {
                    button name="status" value=(status) { (label) }
                }
            }
        }
    }
}

fn entry(visit: &Visit, entry: &Entry) -> Markup {
    html! {
        tr {
            td.time { (visit.exact(entry.at)) }
            td.time { (entry.event) }
            td.report {
                (entry.detail)
                @if let Some(json) = &entry.payload {
                    details {
                        summary { "Payload" } pre tabindex="0" { (payload::exactly(&text::cut(json, IN_HISTORY))) }
                    }
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Then {
    Replay,
    Discard,
}

#[derive(Deserialize)]
pub struct Correction {
    payload: Option<String>,
    then: Option<Then>,
}

pub async fn correct(visit: Visit, Named(id): Named<i64>, Form(form): Form<Correction>) -> Result<Response> {
    match apply(&visit, id, &form).await {
        Ok(()) if form.then == Some(Then::Replay) => Ok(visit.go_to(&visit.path)),
        Ok(()) => Ok(visit.saved(&visit.path)),
        Err(Problem { status, detail }) if status != StatusCode::NOT_FOUND => {
            Ok((status, page(&visit, id, Some(Refused { typed: form.payload, why: detail })).await?).into_response())
        }
        Err(problem) => Err(problem),
    }
}

async fn apply(visit: &Visit, id: i64, form: &Correction) -> Result<()> {
    let stored = visit.app.store.read().await?.body(id).await?;
    let replay_payload = match (&form.payload, form.then) {
        (_, Some(Then::Discard)) => Some(None),
        (Some(typed), _) => payload::correction(typed, &stored).map_err(Problem::bad_request)?,
        (None, _) => None,
    };
    if replay_payload.is_some() {
        service::letters::change(&visit.app, id, Change { replay_payload, ..Change::default() }).await?;
    }
    if form.then == Some(Then::Replay) {
        service::replay::by_hand(&visit.app, id).await?;
    }
    Ok(())
}

#[derive(Deserialize)]
pub struct Triage {
    status: Option<Status>,
    owner: Option<String>,
    notes: Option<String>,
}

/// The form sends every field, and the history should have only those that changed.
pub async fn triage(visit: Visit, Named(id): Named<i64>, Form(form): Form<Triage>) -> Result<Response> {
    let letter = visit.app.store.read().await?.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    let change = Change {
        status: form.status,
        owner: form.owner.filter(|owner| *owner != letter.owner.unwrap_or_default()).map(Some),
        notes: form.notes.map(|notes| form::with_plain_breaks(&notes)).filter(|notes| *notes != letter.notes),
        replay_payload: None,
    };
    service::letters::change(&visit.app, id, change).await?;
    Ok(visit.saved(&format!("dead-letters/{id}")))
}
