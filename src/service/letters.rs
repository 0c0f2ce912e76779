//! What people do to dead letters, and the planning of automatic replays.

use super::{
    App, Error, Result,
    errors::checked_notes,
    ledger::{Ledger, Slot},
    replay, restore,
};
use crate::domain::{
    letter::{Entry, Letter, Payload, Status},
    text,
    time::{Span, Time},
};
use crate::store::letters::Body;

/// The outer `None` leaves a thing as it is; the inner one clears it.
#[derive(Debug, Default)]
pub struct Change {
    pub replay_payload: Option<Option<Payload>>,
    pub status: Option<Status>,
    pub owner: Option<Option<String>>,
    pub notes: Option<String>,
}

pub async fn change(app: &App, id: i64, change: Change) -> Result<()> {
    change_with(app, id, |_, _| Ok(change)).await
}

/// Makes the change that `decide` chooses on seeing the letter, which nobody else can change in between.
pub async fn change_with(app: &App, id: i64, decide: impl FnOnce(&Letter, &Body) -> Result<Change>) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    restore::check(&mut ledger).await?;
    let mut letter = ledger.tx.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    let change = decide(&letter, &ledger.tx.body(id).await?)?;
    let now = ledger.now;
    let mut history = Vec::new();
    let was_planned = letter.wake_at.is_some();
    if let Some(status) = change.status.filter(|status| *status != letter.status) {
        if matches!(status, Status::Replaying | Status::Uncertain) {
            return Err(Error::Invalid("status: must be one of waiting, resolved, abandoned".into()));
        }
        history.push(set_status(&mut letter, status, "", now));
    }
    if let Some(payload) = change.replay_payload {
        if letter.status == Status::Replaying {
            return Err(Error::Conflict(format!("letter {id} is replaying; edit it once that has ended")));
        }
        let json = payload.as_ref().map(|payload| payload.json.clone());
        ledger.tx.set_replay_payload(id, json.as_deref()).await?;
        let detail = if json.is_some() { "replay_payload set" } else { "replay_payload removed" };
        history.push(Entry { payload: json, ..letter.entry("edited", detail, now) });
        letter.replay_hash = payload.map(|payload| payload.hash);
        letter.auto_attempts = 0;
    }
    if let Some(owner) = change.owner {
        letter.owner = owner.map(|owner| text::cut(&text::one_line(&owner), 200)).filter(|owner| !owner.is_empty());
        history.push(letter.entry("assigned", format!("to {}", letter.owner.as_deref().unwrap_or("nobody")), now));
    }
    if let Some(notes) = change.notes {
        letter.notes = checked_notes(&notes, &ledger)?;
        history.push(letter.entry("noted", &letter.notes, now));
    }
    save(&mut ledger, letter, history, Span::ZERO).await?;
    if was_planned { restore::commit_for_good(ledger).await } else { ledger.commit().await }
}

/// Takes a person's decision, and gives its entry for the history. `reason` may be empty.
pub(super) fn set_status(letter: &mut Letter, status: Status, reason: &str, now: Time) -> Entry {
    let separator = if reason.is_empty() { "" } else { ": " };
    let entry = letter.entry("status", format!("set from {} to {status}{separator}{reason}", letter.status), now);
    letter.set_status(status, now);
    letter.auto_attempts = 0;
    entry
}

/// Saves a letter with what has happened to it. If it waits, it is replayed no sooner than `wait` from now.
pub(super) async fn save(
    ledger: &mut Ledger<'_>,
    mut letter: Letter,
    mut history: Vec<Entry>,
    wait: Span,
) -> Result<()> {
    let slot = ledger.by_id(letter.subject_id).await?;
    history.extend(plan(ledger, slot, &mut letter, wait));
    ledger.tx.save_letters(&[&letter]).await?;
    Ok(ledger.tx.add_history(&history).await?)
}

/// Plans a letter's next automatic replay. If they have just run out, people are told, and this is its history's entry.
pub(super) fn plan(ledger: &mut Ledger, slot: Slot, letter: &mut Letter, wait: Span) -> Option<Entry> {
    let config = ledger.config.clone();
    let now = ledger.now;
    letter.update_execution();
    let pacing = replay::automatic_pacing(&config, &ledger[slot].slug, letter);
    let attempts = letter.auto_attempts;
    letter.plan(pacing.as_ref(), wait, now).then(|| {
        let detail = format!("gave up after {}", text::plural(attempts, "automatic replay"));
        ledger[slot]
            .state
            .told
            .letters
            .stalled
            .add(letter.id, || format!("{}; {detail}", letter.summary(&config.masker)));
        letter.entry("gave up", detail, now)
    })
}
