//! One dead letter: reading it, correcting it beside the original, replaying it and closing it.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    errors, execution,
    form::{self, Fields, Form},
    identity::by,
    parts::{badge, fact, heading, line, table, tone, workflow},
    payload::{self, MAX_SHOWN},
    visit::Visit,
};
use crate::{
    domain::{
        error,
        letter::{Entry, Letter, ReplayFrom, Status},
        text,
    },
    http::{api::request::Named, problem::Result},
    service::{self, Error, letters::Change},
    store::letters::Body,
};

/// How many characters of a payload its history shows.
const IN_HISTORY: usize = 2000;

pub async fn show(visit: Visit, Named(id): Named<i64>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let letter = db.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    let body = db.body(id).await?;
    let history = db.history(id).await?;
    let slug = db.subjects_by_id(&[letter.subject_id]).await?.pop().map(|subject| subject.slug).unwrap_or_default();
    let hindrance = |from| service::replay::hindrance(&visit.config, &slug, &letter, from);
    let content = html! {
        div.title { h1 { (line(&letter.label(&visit.config.masker))) } (badge(letter.status)) @if letter.urgent { span.tag { "urgent" } } }
        @if letter.in_flight {
            p.notice role="status" data-soon { "It has been sent, and the target has not answered yet." }
        } @else if let Some(answer) = history.last().filter(|entry| entry.event == "answered") {
            p.notice.(tone(letter.status.as_str())) role="status" {
                "Replayed " (visit.relative(answer.at)) ": " (answer.detail)
            }
        }
        @if letter.status == Status::Uncertain && letter.awaits_execution() {
            p.notice { "n8n has not answered. The next polls will show whether it ran." }
        } @else if letter.status == Status::Uncertain {
            p.notice { "Its replay may have arrived. Check the target, then resolve it or set it to waiting." }
        }
        (facts(&visit, &letter))
        // One form, so that whichever button is pressed saves all that was typed.
        form.stack method="post" action={ "dead-letters/" (id) } data-keep[visit.refused_form().is_some()] {
            // Enter in a field presses the form's first button, which must not be the one that replays.
            input type="submit" hidden;
            (form::seen("status", letter.status.as_str()))
            (form::seen("replays", &replays(&history)))
            @if visit.is_viewer() {
                dl.card.facts {
                    (fact("Payload", "Viewers do not see it"))
                    (fact("Owner", letter.owner.as_deref().unwrap_or_default()))
                    (fact("Notes", &letter.notes))
                }
            } @else {
                (payloads(&visit, &letter, &body, hindrance))
                (triage(&visit, &letter))
            }
        }
        (heading("History", None))
        (table(&["When", "Event", "Detail"], html! { @for each in history.iter().rev() { (entry(&visit, each)) } }))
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
                @if let Some(execution) = &letter.execution { (execution::facts(execution)) }
                (fact("First failed", visit.when(letter.first_failed_at)))
                @if let Some(last) = &letter.last_error {
                    (fact("Last attempt met", error::summary(letter.last_node.as_deref().unwrap_or_default(), last)))
                }
                (fact("Last tried", visit.when(letter.last_attempted_at)))
                (fact("Next automatic replay", visit.when(letter.wake_at.filter(|_| letter.status == Status::Waiting))))
            }
        }
    }
}

fn payloads(visit: &Visit, letter: &Letter, body: &Body, hindrance: impl Fn(ReplayFrom) -> Option<String>) -> Markup {
    let stored = payload::to_send(body);
    let field = visit.field("payload", stored);
    let is_typed = field.value != stored;
    // A correction reaches an execution's workflow only from the start.
    let could_be_sent = letter.execution.as_ref().is_none_or(|execution| execution.cannot_resend().is_none());
    let is_of_use = could_be_sent || body.replay_payload.is_some();
    let editable = is_typed || (is_of_use && letter.status != Status::Replaying && stored.len() <= MAX_SHOWN);
    html! {
        div.card.padded.stack {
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
                        h2 { label for="correction" { @if letter.execution.is_some() { "What is sent from the start" } @else { "What a replay sends" } } }
                        @if body.replay_payload.is_some() { span.tag { "corrected" } }
                    }
                    @if stored.len() <= MAX_SHOWN || editable {
                        textarea #correction name=[editable.then_some("payload")] readonly[!editable]
                            rows="10" spellcheck="false" autocapitalize="off" {
                            "\n" (field.value)
                        }
                    } @else {
                        p.quiet { "It is too large to edit here. Use " code { "flowwatch dlq edit " (letter.id) } "." }
                    }
                }
            }
            (field.after)
            @if let Some(execution) = letter.execution.as_ref().filter(|_| letter.status == Status::Waiting) {
                (execution::buttons(execution, &hindrance))
            }
            @let hindrance = letter.execution.is_none().then(|| hindrance(ReplayFrom::Start));
            div.row {
                @if hindrance == Some(None) {
                    button.primary name="then" value="replay" { @if editable { "Save and replay" } @else { "Replay" } }
                }
                @if editable { button { "Save" } }
                @if editable && body.replay_payload.is_some() {
                    button name="then" value="discard" { "Discard the correction" }
                }
                @if let Some(why) = hindrance.flatten().filter(|_| letter.status.is_open()) {
                    span.quiet { "It cannot be replayed: " (why) "." }
                }
            }
        }
    }
}

fn triage(visit: &Visit, letter: &Letter) -> Markup {
    let stored_owner = owner_of(letter);
    let owner = visit.field("owner", &stored_owner);
    let moves = [(Status::Resolved, "Resolve"), (Status::Abandoned, "Abandon"), (Status::Waiting, "Set to waiting")];
    html! {
        div.card.padded.stack {
            label { "Owner" input name="owner" value=(owner.value) maxlength="200"; }
            (owner.after)
            (visit.notes(&letter.notes))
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
            td.time { (entry.event) (by(entry.actor.as_deref())) }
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

/// As a field of one line can hold it.
fn owner_of(letter: &Letter) -> String {
    text::one_line(letter.owner.as_deref().unwrap_or_default())
}

/// A text that changes with each replay.
fn replays(history: &[Entry]) -> String {
    let times = history.iter().filter(|entry| entry.event == "replayed").map(|entry| entry.at.to_string());
    times.collect()
}

/// What a posted form asks of the letter as it is now.
fn change_in(form: &Fields, letter: &Letter, body: &Body) -> service::Result<Change> {
    let stored = payload::to_send(body);
    let then = form.get("then");
    // Nobody sends or discards a correction that they have not seen.
    let acts_on_payload =
        matches!(then, Some("replay" | "start")) || (then == Some("discard") && body.replay_payload.is_some());
    let is_own_text = form.get("payload").is_some_and(|typed| form::is_same_text(typed, stored));
    if acts_on_payload && form.is_outdated("payload", stored) && !is_own_text {
        return Err(form::changed_meanwhile("payload"));
    }
    let replay_payload = match then {
        Some("discard") => body.replay_payload.is_some().then_some(None),
        _ => form.edit("payload", stored)?.map(|typed| payload::correction(&typed, body)).transpose()?,
    };
    Ok(Change {
        replay_payload,
        status: form.choice("status", letter.status.as_str())?,
        owner: form.edit("owner", &owner_of(letter))?.map(Some),
        notes: form.edit("notes", &letter.notes)?,
    })
}

pub async fn save(visit: Visit, Named(id): Named<i64>, Form(form): Form<Fields>) -> Result<Response> {
    let mut is_corrected = false;
    let mut has_execution = false;
    let decide = |letter: &Letter, body: &Body| {
        has_execution = letter.execution.is_some();
        change_in(&form, letter, body).inspect(|change| is_corrected = change.replay_payload.is_some())
    };
    service::letters::change_with(&visit.app, id, decide).await?;
    let from = match form.get("then") {
        Some("start") => Some(ReplayFrom::Start),
        // This button promises that no node runs again, so it must not send a correction from the start.
        Some("replay") => has_execution.then_some(ReplayFrom::Node),
        _ => return Ok(visit.saved(&visit.path)),
    };
    // A second click, or a colleague's, asks for the very replay that has just been made.
    let was_replayed = async || -> Result<bool> {
        let history = visit.app.store.read().await?.history(id).await?;
        Ok(form.is_outdated("replays", &replays(&history)))
    };
    if is_corrected || !was_replayed().await? {
        let Err(error) = service::replay::by_hand(&visit.app, id, from).await else {
            return Ok(visit.go_to(&visit.path));
        };
        let is_under_way = matches!(error, Error::Conflict(_)) && was_replayed().await?;
        if !is_under_way {
            return Err(error.into());
        }
    }
    Ok(visit.go_to(&format!("{}#already-replayed", visit.path)))
}
