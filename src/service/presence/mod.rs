//! The alive mark, which each node writes every two seconds. It accounts for downtime, renews the workers' lease, and
//! has the node that holds the lease apply its configuration.

mod downtime;
mod lease;

use std::sync::{
    PoisonError,
    atomic::{AtomicBool, Ordering},
};

use tokio::sync::Mutex;

use super::{App, Error, Result, apply, ledger::Ledger, repair};
use crate::{
    domain::{monitor::Gap, time::Time},
    store::agent::Agent,
};

pub(super) struct Presence {
    node: String,
    leading: AtomicBool,
    leaving: AtomicBool,
    memory: Mutex<Memory>,
    last_gap: std::sync::Mutex<Option<Gap>>,
    paused_until: std::sync::Mutex<Option<Time>>,
}

/// What one mark leaves for the next.
#[derive(Default)]
struct Memory {
    /// The revision of the configuration that this node had when it last saw another node lead.
    followed_with: Option<String>,
    clocks: downtime::Clocks,
}

impl Presence {
    pub fn new() -> Presence {
        Presence {
            node: format!("{:016x}", fastrand::u64(..)),
            leading: false.into(),
            leaving: false.into(),
            memory: Mutex::default(),
            last_gap: None.into(),
            paused_until: None.into(),
        }
    }

    /// The last gap that this node has found.
    pub fn last_gap(&self) -> Option<Gap> {
        *self.last_gap.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn leads(&self, agent: &Agent, now: Time) -> bool {
        agent.leader == self.node && lease::is_current(agent, now)
    }
}

/// Whether this node had the lease at its last mark.
pub fn is_leading(app: &App) -> bool {
    app.presence.leading.load(Ordering::Relaxed)
}

/// When judging goes on, while it waits to see whether a clock that has leapt ahead is put right.
pub(super) fn paused_until(app: &App) -> Option<Time> {
    let until = *app.presence.paused_until.lock().unwrap_or_else(PoisonError::into_inner);
    until.filter(|until| app.clock.now() < *until)
}

/// Marks this node alive and, if it has or can take the lease, applies its configuration.
pub async fn mark(app: &App) -> Result<()> {
    let outcome = repair::around(app, || try_mark(app)).await;
    let was_in_trouble = app.health.database_trouble().is_some();
    app.health.set_database_trouble(outcome.as_ref().err().map(ToString::to_string));
    if was_in_trouble || !is_leading(app) {
        // Work that failed for want of the database, or that is now another node's, is no further fault.
        app.health.forget_failures();
    }
    if outcome.is_ok() {
        repair::check_room(app).await;
    }
    outcome
}

async fn try_mark(app: &App) -> Result<()> {
    let Presence { node, leading, leaving, memory, last_gap, paused_until } = &app.presence;
    let mut memory = memory.lock().await;
    let is_joining = memory.clocks.joins_another_node(app).await?;
    let mut ledger = Ledger::begin(app).await?;
    if app.health.database_trouble().is_some() {
        ledger.tx.try_room().await?;
    }
    let config = ledger.config.clone();
    let mut agent = ledger.tx.agent().await?;
    let is_shared = !app.store.is_exclusive();
    let set_back = memory.clocks.was_set_back(&agent, is_shared, ledger.now).map_err(Error::Unavailable)?;
    if set_back {
        downtime::rewind(&mut ledger, &mut agent).await?;
    }
    let taking_over = agent.leader != *node;
    let may_lead = !taking_over || !is_shared || !lease::is_current(&agent, ledger.now);
    let leads = may_lead && !is_joining && !leaving.load(Ordering::Relaxed);
    if leads && taking_over && !is_shared {
        let now = ledger.now;
        ledger.tx.cut_short_replays(now).await?;
    }
    let needs_applying = app.health.take_repaired() || ledger.tx.applied_revision().await? != config.revision;
    if leads && (taking_over || set_back || needs_applying) {
        apply::apply(&mut ledger).await?;
        app.health.forget_failures();
        if taking_over && is_shared {
            lease::tell_of_differences(&mut ledger, memory.followed_with.as_ref() == Some(&config.revision));
        }
    }
    // This comes after the configuration, so that no monitor is named which has left it.
    if !is_joining && let Some(gap) = downtime::account_for_gap(&mut ledger, &mut agent, &memory.clocks).await? {
        *last_gap.lock().unwrap_or_else(PoisonError::into_inner) = Some(gap);
    }
    // All that may have taken a while.
    let now = app.clock.now();
    // A node whose clock is a little behind must not move the mark back, or the others would see a gap.
    agent.alive_at = agent.alive_at.max(Some(now));
    if leads {
        lease::renew(&mut agent, node, now);
    }
    *paused_until.lock().unwrap_or_else(PoisonError::into_inner) = agent.downtime.paused_until(now);
    ledger.tx.save_agent(&agent).await?;
    app.health.set_undelivered(ledger.tx.count_undelivered().await?);
    ledger.commit().await?;
    memory.followed_with = (!leads).then(|| config.revision.clone());
    memory.clocks.marked(now);
    if leading.swap(leads, Ordering::Relaxed) != leads && is_shared {
        tracing::info!("{} node runs the workers", if leads { "this" } else { "another" });
    }
    Ok(())
}

/// For a request that judges a stored wait, which a gap that no mark has found yet would cut short.
pub(super) async fn begin_after_gap(app: &App) -> Result<Ledger<'_>> {
    let mut ledger = Ledger::begin(app).await?;
    let now = ledger.now;
    if ledger.tx.agent().await?.alive_at.is_none_or(|alive| (alive - now).max(now - alive) <= Gap::SHORTEST) {
        return Ok(ledger);
    }
    drop(ledger);
    mark(app).await?;
    Ledger::begin(app).await
}

/// A last mark, which hands the lease back so that another node need not wait for it.
pub async fn leave(app: &App) -> Result<()> {
    app.presence.leaving.store(true, Ordering::Relaxed);
    let mut ledger = Ledger::lead(app).await?;
    let agent = ledger.tx.agent().await?;
    let alive_at = agent.alive_at.max(Some(ledger.now));
    ledger.tx.save_agent(&Agent { alive_at, downtime: agent.downtime, ..Agent::default() }).await?;
    ledger.commit().await
}
