//! The error log: recording failures, and what people do to errors.

pub(super) mod shared;

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{
    App, Error, Result,
    ledger::{Ledger, Slot},
};
use crate::{
    domain::error::{Executions, Failure, LoggedError, Status},
    store::Counter,
};

pub const MAX_NOTES: usize = 10_000;

/// Gives the id of each failure's error.
pub async fn report(app: &App, failures: &[Failure]) -> Result<Vec<i64>> {
    let mut ledger = Ledger::begin(app).await?;
    let slots = super::n8n::subjects_of(&mut ledger, failures).await?;
    let ids = record(&mut ledger, &slots, failures).await?;
    ledger.commit().await?;
    Ok(ids)
}

/// Logs each failure for the workflow in its slot, unless its execution is logged already. Gives their errors' ids.
pub async fn record(ledger: &mut Ledger<'_>, slots: &[Slot], failures: &[Failure]) -> Result<Vec<i64>> {
    let fingerprints: Vec<_> = failures.iter().map(|failure| failure.fingerprints()).collect();
    let mut wanted = BTreeSet::new();
    for (slot, fingerprints) in slots.iter().zip(&fingerprints) {
        wanted.extend(fingerprints.iter().map(|fingerprint| (ledger[*slot].id, fingerprint.as_str())));
    }
    for stored in ledger.tx.errors_like(&Vec::from_iter(wanted)).await? {
        // One that this transaction has changed already is newer than the stored one.
        let slot = ledger.by_id(stored.subject_id).await?;
        let newest = ledger.take_error(slot, &stored.fingerprint).unwrap_or(stored);
        ledger.keep_error(slot, newest);
    }
    let named: BTreeSet<_> = failures.iter().flat_map(Failure::executions).collect();
    let mut executions = Executions::default();
    ledger.tx.occurrences_of(&Vec::from_iter(named)).await?.iter().for_each(|known| executions.add(known));

    let mut ids = Vec::new();
    let mut occurrences = Vec::new();
    for ((&slot, failure), fingerprints) in slots.iter().zip(failures).zip(fingerprints) {
        let subject_id = ledger[slot].id;
        if let Some(id) = executions.holding(failure, subject_id) {
            join_incident(ledger, slot, id).await?;
            ids.push(id);
            continue;
        }
        let id = match spoken_for(ledger, slot, executions.same_fault(failure)).await? {
            Some(id) => {
                join_incident(ledger, slot, id).await?;
                id
            }
            None => {
                let like = fingerprints.iter().find_map(|fingerprint| ledger.take_error(slot, fingerprint));
                count(ledger, slot, like, failure).await?
            }
        };
        let occurrence = failure.occurrence(ledger.tx.next_id(Counter::Occurrence).await?, id, subject_id);
        executions.add(&occurrence);
        occurrences.push(occurrence);
        ids.push(id);
    }
    ledger.tx.add_occurrences(&occurrences).await?;
    Ok(ids)
}

/// The first of these errors whose alert has reached the people who would hear of the workflow in `slot`.
async fn spoken_for(ledger: &mut Ledger<'_>, slot: Slot, errors: Vec<(i64, i64)>) -> Result<Option<i64>> {
    let config = ledger.config.clone();
    for (subject_id, error_id) in errors {
        let other = ledger.by_id(subject_id).await?;
        let same_route = config.audience_of(&ledger[other]) == config.audience_of(&ledger[slot]);
        if same_route && (ledger.hold_on(other).await?.is_none() || ledger.hold_on(slot).await?.is_some()) {
            return Ok(Some(error_id));
        }
    }
    Ok(None)
}

/// Decides who tells of a failed run whose error was in the log already. A watched workflow's incident covers those of
/// its callers. One that is not watched has no recovery to tell, so there each caller tells its own.
async fn join_incident(ledger: &mut Ledger<'_>, slot: Slot, error_id: i64) -> Result<()> {
    if !ledger[slot].has_logged_failure() {
        return Ok(());
    }
    let owner = ledger.owner_of_error(error_id).await?;
    if owner == slot {
        ledger[slot].state.told.status.own_failure();
    } else if !ledger[owner].is_watched() {
        let error_told_at = ledger[owner].state.told.errors.told_at();
        let now = ledger.now;
        ledger[slot].state.told.status.share_failure(error_told_at, now);
    }
    Ok(())
}

/// Counts a failure in the error that is `like` it, or in a new one, and tells what that calls for.
async fn count(ledger: &mut Ledger<'_>, slot: Slot, like: Option<LoggedError>, failure: &Failure) -> Result<i64> {
    let mut error = match like {
        Some(error) => error,
        None => LoggedError::like(failure, ledger.tx.next_id(Counter::Error).await?, ledger[slot].id),
    };
    let id = error.id;
    let config = ledger.config.clone();
    error.count(failure, ledger.now);
    if error.untold > 0 {
        ledger[slot].state.told.errors.expect(&error, &config.alerts);
    }
    ledger.keep_error(slot, error);
    if ledger[slot].has_logged_failure() {
        ledger[slot].state.told.status.own_failure();
    }
    ledger.tell(slot).await?;
    Ok(id)
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    pub status: Option<Status>,
    pub notes: Option<String>,
}

pub async fn change(app: &App, id: i64, change: Change) -> Result<()> {
    change_with(app, id, |_| Ok(change)).await
}

/// Makes the change that `decide` chooses on seeing the error, which nobody else can change in between.
pub async fn change_with(app: &App, id: i64, decide: impl FnOnce(&LoggedError) -> Result<Change>) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let mut error = ledger.tx.error(id).await?.ok_or_else(|| Error::no_such("error", id))?;
    let change = decide(&error)?;
    if let Some(status) = change.status.filter(|status| *status != error.status) {
        error.set_status(status, ledger.now);
    }
    if let Some(notes) = change.notes {
        error.notes = checked_notes(&notes, &ledger)?;
    }
    let slot = ledger.by_id(error.subject_id).await?;
    let is_resolved = error.status == Status::Resolved;
    ledger.keep_error(slot, error);
    if is_resolved {
        let verdict = ledger[slot].on_error_resolved(id);
        ledger.judge(slot, verdict).await?;
    }
    ledger.commit().await
}

/// Notes are quoted in alerts, so they are masked. They are never cut.
pub(super) fn checked_notes(notes: &str, ledger: &Ledger) -> Result<String> {
    match notes.chars().nth(MAX_NOTES) {
        Some(_) => Err(Error::Invalid(format!("notes: at most {MAX_NOTES} characters"))),
        None => Ok(ledger.config.masker.mask(notes)),
    }
}
