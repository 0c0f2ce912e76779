//! Carrying on safely from a restored backup, which does not know what was sent after it was made.

use super::{Result, ledger::Ledger, replay};
use crate::{
    domain::time::Span,
    store::{Counter, witness::OldWitness},
};

/// A snapshot of a whole running machine carries its witness with it, and looks like a crash that long ago.
const SNAPSHOT_GAP: Span = Span::hours(1);
const WHY: &str = "the database may be a restored copy, so it may have been replayed since";

/// Receivers drop an alert whose id they have seen. So after each start but the first, ids go on from the time in
/// milliseconds, which no earlier life of this database can have reached.
pub(super) async fn skip_used_ids(ledger: &mut Ledger<'_>) -> Result<()> {
    if ledger.tx.agent().await?.alive_at.is_some() {
        for counter in [Counter::Alert, Counter::Claim] {
            ledger.tx.raise_counter(counter, ledger.now.0).await?;
        }
    }
    Ok(())
}

/// Runs whenever a node applies its configuration, as it does at start-up.
pub(super) async fn at_start(ledger: &mut Ledger<'_>) -> Result<()> {
    let agent = ledger.tx.agent().await?;
    let Some(alive_at) = agent.alive_at else { return renew(ledger).await.map(drop) };
    let stopped_cleanly = agent.leader.is_empty();
    if !stopped_cleanly && ledger.now - alive_at > SNAPSHOT_GAP {
        hold_automatic_replays(ledger).await?;
    }
    check(ledger).await?;
    if ledger.tx.has_witness().await? { Ok(()) } else { renew(ledger).await.map(drop) }
}

/// Finds out whether the database has been restored, and if so leaves the planned replays to a person.
pub(super) async fn check(ledger: &mut Ledger<'_>) -> Result<()> {
    let config = ledger.config.clone();
    if !ledger.tx.is_restored(&config.access.database).await? {
        return Ok(());
    }
    tracing::warn!("the database is a restored or moved copy");
    // Targets have seen letters' ids that this copy never gave out.
    let away = ledger.tx.agent().await?.alive_at.map_or(Span::ZERO, |alive_at| ledger.now - alive_at);
    let last_letter = ledger.tx.next_id(Counter::Letter).await?;
    ledger.tx.raise_counter(Counter::Letter, last_letter + 10_000 + away.0.max(0) / 1000).await?;
    hold_automatic_replays(ledger).await?;
    renew(ledger).await.map(drop)
}

/// Commits what a restore must not silently undo. Every copy that was made before can then be told from the original.
pub(super) async fn commit_for_good(mut ledger: Ledger<'_>) -> Result<()> {
    let old = renew(&mut ledger).await?;
    ledger.commit().await?;
    old.remove();
    Ok(())
}

async fn renew(ledger: &mut Ledger<'_>) -> Result<OldWitness> {
    let config = ledger.config.clone();
    Ok(ledger.tx.renew_witness(&config.access.database).await?)
}

async fn hold_automatic_replays(ledger: &mut Ledger<'_>) -> Result<()> {
    loop {
        let mut letters = ledger.tx.planned_replays().await?;
        if letters.is_empty() {
            return Ok(());
        }
        let mut history = Vec::new();
        for letter in &mut letters {
            history.push(replay::make_uncertain(ledger, letter, WHY).await?);
        }
        ledger.tx.save_letters(&letters.iter().collect::<Vec<_>>()).await?;
        ledger.tx.add_history(&history).await?;
    }
}
