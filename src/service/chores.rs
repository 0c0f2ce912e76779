//! Daily figures and retention, in transactions small enough that pings do not notice.

use super::{App, Result, ledger::Ledger, outbox, reports};
use crate::{
    domain::{people::LoginFailures, time::Span},
    store::prune,
};

pub async fn run(app: &App) -> Result<()> {
    roll_up(app).await?;
    reports::keeping::catch_up(app).await?;
    reports::mail_due(app).await?;
    let keep = app.config().retention;
    // A clock that runs ahead for a while must not make anything old enough to go.
    let doubted = app.store.read().await?.agent().await?.downtime.doubted_time(app.clock.now());
    prune_runs(app, Span(keep.runs.0 + doubted.0)).await?;
    reports::keeping::prune_closed(app, Span(keep.closed.0 + doubted.0)).await?;
    let kinds = [
        (prune::CREDENTIALS, Span::ZERO),
        (prune::LOGIN_FAILURES, LoginFailures::FORGOTTEN_AFTER),
        (prune::ERRORS, keep.closed),
        (prune::OCCURRENCES, keep.closed),
        (prune::ALERTS, keep.closed),
        (prune::KEYS, keep.keys),
        (prune::SILENCES, Span::ZERO),
        (prune::STRANGERS, Span::days(7)),
    ];
    let mut ledger = Ledger::lead(app).await?;
    outbox::expire_copies(&mut ledger.tx, ledger.now - doubted).await?;
    for (what, kept_for) in kinds {
        while ledger.tx.prune(what, ledger.now - doubted - kept_for).await? {
            ledger.commit().await?;
            ledger = Ledger::lead(app).await?;
        }
    }
    ledger.commit().await
}

/// Brings the daily figures up to date.
pub async fn roll_up(app: &App) -> Result<()> {
    loop {
        let mut tx = app.store.write().await?;
        let more = tx.roll_up().await?;
        tx.commit().await?;
        if !more {
            return Ok(());
        }
    }
}

/// Goes through the runs from the oldest until it meets a batch that is all recent.
async fn prune_runs(app: &App, kept_for: Span) -> Result<()> {
    let mut after = 0;
    loop {
        let mut ledger = Ledger::lead(app).await?;
        let recent = ledger.now - kept_for..=ledger.now;
        let runs = ledger.tx.oldest_runs(after).await?;
        if runs.iter().all(|(_, _, ended_at)| recent.contains(ended_at)) {
            return Ok(());
        }
        after = runs.last().map_or(after, |(id, ..)| *id);
        let mut monitors: Vec<_> = runs.iter().map(|(_, monitor, _)| *monitor).collect();
        monitors.sort_unstable();
        monitors.dedup();
        let mut last_good: Vec<_> =
            ledger.tx.subjects_by_id(&monitors).await?.iter().map(|each| each.state.runs.last_good).collect();
        last_good.sort_unstable();
        let old =
            runs.iter().filter(|(id, _, ended_at)| ended_at < recent.start() && last_good.binary_search(id).is_err());
        let old: Vec<_> = old.map(|(id, ..)| *id).collect();
        if !old.is_empty() {
            ledger.tx.delete_runs(&old).await?;
            ledger.commit().await?;
        }
    }
}
