//! Acting on whatever was set for a time that has come.

use super::{App, Error, Result, keys, learning, ledger::Ledger, pings, replay};
use crate::domain::{
    subject::Origin,
    time::{Time, earliest},
};

/// Takes one batch of each kind of work that is due, and says when there is more.
pub async fn turn(app: &App) -> Result<Option<Time>> {
    let now = app.clock.now();
    let agenda = app.store.read().await?.agenda().await?;
    // The clock may be wrong, and then nothing is really due.
    if let Some(until) = super::presence::paused_until(app) {
        return Ok(Some(until));
    }
    let due = |at: Option<Time>| at.is_some_and(|at| at <= now);
    if agenda.deliveries_pending {
        app.nudges.delivery.notify_one();
    }
    if due(agenda.letters) {
        app.nudges.replay.notify_one();
    }
    // One kind that keeps failing must not keep the others from their turn.
    let letters = if due(agenda.letters) { replay::give_up_waiting(app).await } else { Ok(()) };
    let keys = if due(agenda.keys) { keys::expire(app).await } else { Ok(()) };
    let subjects = if due(agenda.subjects) { super::repair::around(app, || look(app, now)).await } else { Ok(()) };
    letters.and(keys).and(subjects)?;
    Ok(earliest([agenda.subjects, agenda.keys, agenda.letters.filter(|at| *at > now)]))
}

/// Judges as of `now`, after every ping that came before then, so that one that was in time wins.
async fn look(app: &App, now: Time) -> Result<()> {
    pings::catch_up(app).await?;
    // A ping that was just refused may be the one that was due. The next mark shows whether this is a gap.
    app.health.database_trouble().map_or(Ok(()), |why| Err(Error::Unavailable(why)))?;
    let mut ledger = Ledger::lead(app).await?;
    ledger.now = now;
    let config = ledger.config.clone();
    let mut to_review = Vec::new();
    for subject in ledger.tx.subjects_to_wake(now).await? {
        let slot = ledger.admit(subject);
        let verdict = ledger[slot].look(now, config.zone());
        ledger.judge(slot, verdict).await?;
        // Only a poll can show that a workflow is quiet.
        to_review.extend((ledger[slot].origin != Origin::N8n).then_some(slot));
    }
    learning::review(&mut ledger, &to_review).await?;
    ledger.commit().await
}
