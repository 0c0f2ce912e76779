//! The error log: recording failures, and what people do to errors.

use serde::Deserialize;

use super::{
    App, Error, Result,
    ledger::{Ledger, Slot},
};
use crate::{
    domain::error::{Failure, LoggedError, Status},
    store::Counter,
};

pub const MAX_NOTES: usize = 10_000;

/// Gives the id of each failure's error.
pub async fn report(app: &App, failures: &[Failure]) -> Result<Vec<i64>> {
    let (mut ledger, mut ids) = (Ledger::begin(app).await?, Vec::new());
    for failure in failures {
        let slot = super::n8n::subject_of(&mut ledger, failure).await?;
        ids.push(record(&mut ledger, slot, failure).await?);
    }
    ledger.commit().await?;
    Ok(ids)
}

/// Logs a failure of the workflow in `slot`, unless its execution is logged already. Gives its error's id.
pub async fn record(ledger: &mut Ledger<'_>, slot: Slot, failure: &Failure) -> Result<i64> {
    let (config, subject_id) = (ledger.config.clone(), ledger[slot].id);
    if let Some(execution) = &failure.execution
        && let Some((id, _)) =
            ledger.tx.errors_of_execution(execution).await?.into_iter().find(|(_, of)| *of == subject_id)
    {
        return Ok(id);
    }
    // A parent and its sub-workflow are one fault, whichever is heard of first.
    if let Some(origin) = failure.passes_on.as_ref().or(failure.execution.as_ref())
        && let Some(id) = ledger.tx.error_of_fault(origin, failure.passes_on.is_some()).await?
    {
        ledger.tx.add_occurrence(id, subject_id, failure).await?;
        return Ok(id);
    }
    let mut error = match ledger.tx.error_like(subject_id, &failure.cause.fingerprint()).await? {
        Some(error) => error,
        None => LoggedError::like(failure, ledger.tx.next_id(Counter::Error).await?, subject_id),
    };
    error.count(failure, ledger.now);
    ledger.tx.save_errors(std::slice::from_ref(&error)).await?;
    ledger.tx.add_occurrence(error.id, subject_id, failure).await?;
    ledger[slot].state.told.errors.expect(&error, &config.alerts);
    ledger.tell(slot).await?;
    Ok(error.id)
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    pub status: Option<Status>,
    pub notes: Option<String>,
}

pub async fn change(app: &App, id: i64, change: Change) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let mut error = ledger.tx.error(id).await?.ok_or_else(|| Error::no_such("error", id))?;
    if let Some(status) = change.status.filter(|status| *status != error.status) {
        error.set_status(status, ledger.now);
    }
    if let Some(notes) = change.notes {
        error.notes = checked_notes(&notes, &ledger)?;
    }
    if error.status == Status::Resolved {
        let slot = ledger.by_id(error.subject_id).await?;
        let verdict = ledger[slot].on_error_resolved(id);
        ledger.judge(slot, verdict).await?;
    }
    ledger.tx.save_errors(&[error]).await?;
    ledger.commit().await
}

/// Notes are quoted in alerts, so they are masked. They are never cut.
pub(super) fn checked_notes(notes: &str, ledger: &Ledger) -> Result<String> {
    match notes.chars().nth(MAX_NOTES) {
        Some(_) => Err(Error::Invalid(format!("notes: at most {MAX_NOTES} characters"))),
        None => Ok(ledger.config.masker.mask(notes)),
    }
}
