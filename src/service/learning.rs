//! Learning's daily work, which pings never wait for, and what `accept` teaches.

use super::{
    App, Error, Result,
    ledger::{Ledger, Slot},
};
use crate::domain::{
    check::Value,
    incident::Verdict,
    learning::{
        nodes::NodesPast,
        runs::{Ended, RunsPast},
        sampling::Sampled,
    },
    subject::{Origin, Type},
    time::Time,
};

/// How many pasts are in memory at once.
const BATCH: usize = 100;

/// For those of the subjects that are due: files their finished days, and works out anew what is usual.
pub(super) async fn relearn(ledger: &mut Ledger<'_>, slots: &[Slot], now: Time) -> Result<()> {
    let config = ledger.config.clone();
    let due: Vec<_> = slots.iter().copied().filter(|slot| ledger[*slot].needs_relearning(now)).collect();
    for batch in due.chunks(BATCH) {
        let ids: Vec<_> = batch.iter().map(|slot| ledger[*slot].id).collect();
        let mut stored = ledger.tx.learned_of_all::<RunsPast>(&ids).await?;
        let mut pasts = Vec::new();
        for (slot, id) in batch.iter().zip(ids) {
            let mut past = stored.remove(&id).unwrap_or_default();
            ledger[*slot].relearn(&mut past, now, config.calendar());
            pasts.push((id, past));
        }
        ledger.tx.save_learned(&pasts).await?;
    }
    Ok(())
}

/// Relearns, and then judges by the learned rules, those of the subjects for which either is due.
pub(super) async fn review(ledger: &mut Ledger<'_>, slots: &[Slot]) -> Result<()> {
    let config = ledger.config.clone();
    let now = ledger.now;
    let is_due = |slot: &Slot| ledger[*slot].review_at().is_some_and(|at| at <= now);
    let due: Vec<_> = slots.iter().copied().filter(is_due).collect();
    relearn(ledger, &due, now).await?;
    for slot in due {
        if ledger[slot].of_type == Type::Monitor {
            let verdict = ledger[slot].review(now, config.calendar());
            ledger.judge(slot, verdict).await?;
        }
    }
    Ok(())
}

/// Adds the rule of `max_age = "usual"` to the verdict on a check's value.
pub(super) fn judge_age(ledger: &mut Ledger<'_>, slot: Slot, value: &Value, verdict: Verdict) -> Verdict {
    let config = ledger.config.clone();
    let now = ledger.now;
    match (value, &verdict) {
        (Value::Time(newest), Verdict::Well(_)) if ledger[slot].learns() => {
            ledger[slot].judge_usual_age(*newest, now, config.calendar()).map_or(verdict, Verdict::Unwell)
        }
        _ => verdict,
    }
}

impl App {
    /// Has a monitor learn from made-up runs, oldest first, as if they had been its own. For the demo and benchmarks.
    pub async fn give_history(&self, slug: &str, runs: &[Ended]) -> Result<()> {
        let mut ledger = Ledger::begin(self).await?;
        let config = ledger.config.clone();
        let now = ledger.now;
        let monitor = ledger.tx.subject(Type::Monitor, slug).await?.ok_or_else(|| Error::no_such("monitor", slug))?;
        let id = monitor.id;
        let slot = ledger.admit(monitor);
        let past = ledger[slot].replay(runs.iter().copied(), now, config.calendar());
        let state = &mut ledger[slot].state.monitor;
        state.last_run_at = runs.last().map(|run| run.at);
        state.last_success_at = state.last_run_at;
        ledger.tx.save_learned(&[(id, past)]).await?;
        ledger.commit().await
    }
}

/// Learns that what the subject's open incident saw is normal.
pub(super) async fn accept(ledger: &mut Ledger<'_>, slot: Slot) -> Result<()> {
    let config = ledger.config.clone();
    let now = ledger.now;
    let id = ledger[slot].id;
    let Some(kind) = ledger[slot].open_kind().filter(|_| ledger[slot].learns()) else { return Ok(()) };
    let mut past: RunsPast = ledger.tx.learned(id).await?;
    ledger[slot].learn_as_normal(&mut past, now, config.calendar());
    ledger.tx.save_learned(&[(id, past)]).await?;
    if ledger[slot].origin == Origin::N8n {
        let mut sampled: Sampled = ledger.tx.learned(id).await?;
        let mut past: NodesPast = ledger.tx.learned(id).await?;
        sampled.nodes.accept(kind, &mut past, now, ledger[slot].rules.calendar(config.calendar()));
        ledger.tx.save_learned(&[(id, sampled)]).await?;
        ledger.tx.save_learned(&[(id, past)]).await?;
    }
    Ok(())
}
