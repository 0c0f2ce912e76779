//! What people do to incidents, and notices about flowwatch itself.

use super::{
    App, Error, Result, learning,
    ledger::{Ledger, Slot},
};
use crate::domain::alert::Alert;
use crate::store::page::Window;

/// Stops an open incident's reminders. While a subject is flapping, any of its incidents will do.
pub async fn acknowledge(app: &App, id: i64, by: &str) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let (slot, is_open) = subject_of(&mut ledger, id).await?;
    if !is_open && !ledger[slot].state.told.status.is_flapping() {
        return Err(already_resolved(id));
    }
    let now = ledger.now;
    let change = ledger[slot].acknowledge(by, now);
    ledger.note(slot, change);
    ledger.commit().await
}

/// Closes an incident because what it saw is normal, and learns from it.
pub async fn accept(app: &App, id: i64, by: &str) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let (slot, is_open) = subject_of(&mut ledger, id).await?;
    if !is_open {
        return Err(already_resolved(id));
    }
    let subject = ledger[slot].clone();
    if !subject.can_accept() {
        let why = "does not come from a comparison with what is usual, so it cannot be accepted as normal";
        return Err(Error::Conflict(format!("incident {id} {why}; ack stops its reminders")));
    }
    ledger.tx.set_accepted_by(id, by).await?;
    let last_run = ledger.tx.runs(&subject, &Default::default(), &Window::first(1)).await?.items.pop();
    learning::accept(&mut ledger, slot).await?;
    let now = ledger.now;
    let change = ledger[slot].accept(last_run.and_then(|run| run.succeeded.or(run.total)), now);
    ledger.note(slot, change);
    ledger.commit().await
}

/// An incident's subject, and whether the incident is open.
async fn subject_of(ledger: &mut Ledger<'_>, id: i64) -> Result<(Slot, bool)> {
    let incident = ledger.tx.incident(id).await?.ok_or_else(|| Error::no_such("incident", id))?;
    Ok((ledger.by_id(incident.subject_id).await?, incident.resolved_at.is_none()))
}

fn already_resolved(id: i64) -> Error {
    Error::Conflict(format!("incident {id} is already resolved"))
}

/// Puts an alert about flowwatch itself in the outbox.
pub async fn announce(app: &App, alert: Alert) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    ledger.post(ledger.config.clone().routes.top(), alert);
    ledger.commit().await
}
