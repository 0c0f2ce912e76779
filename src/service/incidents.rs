//! What people do to incidents and monitors, and notices about flowwatch itself.

use super::{App, Error, Result, ledger::Ledger};
use crate::domain::{
    alert::Alert,
    subject::{Origin, State, Type},
};

/// Stops an open incident's reminders.
pub async fn acknowledge(app: &App, id: i64) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let incident = ledger.tx.incident(id).await?.ok_or_else(|| Error::no_such("incident", id))?;
    if incident.resolved_at.is_some() {
        return Err(Error::Conflict(format!("incident {id} is already resolved")));
    }
    let (now, slot) = (ledger.now, ledger.by_id(incident.subject_id).await?);
    let change = ledger[slot].acknowledge(now);
    ledger.note(slot, change);
    ledger.commit().await
}

/// Removes a self-registered monitor with its runs and figures. Its errors and dead letters stay.
pub async fn delete_monitor(app: &App, slug: &str) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let monitor = ledger.tx.subject(Type::Monitor, slug).await?.filter(|monitor| monitor.is_watched());
    let slot = ledger.admit(monitor.ok_or_else(|| Error::no_such("monitor", slug))?);
    if ledger[slot].origin != Origin::Ping {
        return Err(Error::Conflict(format!("{slug} did not register itself; remove it where it is defined")));
    }
    ledger.retire(slot, "It was deleted");
    let monitor = &mut ledger[slot];
    monitor.state = State { told: std::mem::take(&mut monitor.state.told), ..State::default() };
    let id = monitor.id;
    ledger.tx.forget_history(id).await?;
    ledger.commit().await
}

/// Puts an alert about flowwatch itself in the outbox.
pub async fn announce(app: &App, alert: Alert) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    ledger.post(ledger.config.clone().routes.top(), alert);
    ledger.commit().await
}
