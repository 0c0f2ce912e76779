//! The alive mark. It finds flowwatch's own downtime and changes of the clock, and renews the workers' lease.

use std::sync::{
    Arc, PoisonError, Weak,
    atomic::{AtomicBool, Ordering},
};

use tokio::sync::Mutex;

use super::{App, Error, Result, apply, ledger::Ledger};
use crate::{
    config::Config,
    domain::{
        alert::{Alert, AlertKind, Event},
        monitor::Gap,
        subject::Subject,
        text,
        time::{Span, Time},
    },
    store::{agent::Agent, subjects::Walk},
};

/// As long as the shortest gap, so that a node whose lease is good cannot have slept through one.
const LEASE: Span = Gap::SHORTEST;

pub(super) struct Presence {
    node: String,
    leading: AtomicBool,
    leaving: AtomicBool,
    memory: Mutex<Memory>,
    last_gap: std::sync::Mutex<Option<Gap>>,
}

/// What one mark leaves for the next.
#[derive(Default)]
struct Memory {
    /// The configuration that this node has applied since it took the lease.
    applied: Weak<Config>,
    marked_at: Option<Time>,
    /// Another node's mark that lies ahead of this node's clock, and when it was first seen.
    ahead: Option<(Time, Time)>,
}

impl Memory {
    /// Whether a `mark` in the future comes from a node that is still at work, and not from this clock's past.
    /// Otherwise two clocks that disagree would look like a gap and a step back at every turn.
    fn is_another_clock(&mut self, mark: Time, now: Time) -> bool {
        let (_, seen_at) = *self.ahead.insert(self.ahead.filter(|(seen, _)| *seen == mark).unwrap_or((mark, now)));
        self.marked_at.is_some_and(|own| own <= now) && now - seen_at <= LEASE
    }
}

impl Presence {
    pub fn new() -> Presence {
        Presence {
            node: format!("{:016x}", fastrand::u64(..)),
            leading: false.into(),
            leaving: false.into(),
            memory: Mutex::default(),
            last_gap: None.into(),
        }
    }

    /// The last gap that this node has found.
    pub fn last_gap(&self) -> Option<Gap> {
        *self.last_gap.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn leads(&self, agent: &Agent, now: Time) -> bool {
        agent.leader == self.node && is_current(agent, now)
    }
}

/// A lease that reaches too far ahead was taken before the clock was set back.
fn is_current(agent: &Agent, now: Time) -> bool {
    now <= agent.lease_until && agent.lease_until <= now + LEASE + Gap::SHORTEST
}

/// Whether this node had the lease at its last mark.
pub fn is_leading(app: &App) -> bool {
    app.presence.leading.load(Ordering::Relaxed)
}

/// Marks this node alive and, if it has or can take the lease, applies its configuration.
pub async fn mark(app: &App) -> Result<()> {
    let outcome = try_mark(app).await;
    app.health.set_database_trouble(outcome.as_ref().err().map(ToString::to_string));
    outcome
}

async fn try_mark(app: &App) -> Result<()> {
    let Presence { node, leading, leaving, memory, last_gap } = &app.presence;
    let mut memory = memory.lock().await;
    let mut ledger = Ledger::begin(app).await?;
    if app.health.database_trouble().is_some() {
        ledger.tx.try_room().await?;
    }
    let (config, now, mut agent) = (ledger.config.clone(), ledger.now, ledger.tx.agent().await?);
    let last_alive = agent.alive_at.unwrap_or(now);
    let set_back = last_alive - now > Gap::SHORTEST;
    if set_back && !app.store.is_exclusive() && memory.is_another_clock(last_alive, now) {
        let by = (last_alive - now).rough();
        return Err(Error::Unavailable(format!("this node's clock is {by} behind another node's")));
    } else if set_back {
        rewind(&mut ledger, last_alive).await?;
    }
    let taking_over = agent.leader != *node;
    let may_lead = !taking_over || app.store.is_exclusive() || !is_current(&agent, now);
    let leads = may_lead && !leaving.load(Ordering::Relaxed);
    if leads && taking_over && app.store.is_exclusive() {
        ledger.tx.cut_short_replays(now).await?;
    }
    if leads && (taking_over || set_back || memory.applied.as_ptr() != Arc::as_ptr(&config)) {
        apply::apply(&mut ledger).await?;
    }
    // After the configuration, so that no monitor is named which has left it.
    if now - last_alive > Gap::SHORTEST {
        let gap = Gap { from: last_alive, to: now };
        *last_gap.lock().unwrap_or_else(PoisonError::into_inner) = Some(gap);
        excuse(&mut ledger, gap).await?;
    }
    // All that may have taken a while.
    let now = app.clock.now();
    agent.alive_at = Some(now);
    if leads {
        (agent.leader, agent.lease_until) = (node.clone(), now + LEASE);
    }
    ledger.tx.save_agent(&agent).await?;
    app.health.set_undelivered(ledger.tx.count_undelivered().await?);
    ledger.commit().await?;
    *memory = Memory { applied: Arc::downgrade(&config), marked_at: Some(now), ahead: None };
    if leading.swap(leads, Ordering::Relaxed) != leads && !app.store.is_exclusive() {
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
    ledger.tx.save_agent(&Agent { alive_at: Some(ledger.now), ..Agent::default() }).await?;
    ledger.commit().await
}

/// Offers every subject to `change`, and saves those of which it says that it changed them.
async fn change_all(ledger: &mut Ledger<'_>, mut change: impl FnMut(&mut Subject) -> bool) -> Result<()> {
    let mut walk = Walk::default();
    while let Some(subjects) = ledger.tx.more_subjects(&mut walk).await? {
        for mut subject in subjects {
            if change(&mut subject) {
                ledger.admit(subject);
            }
        }
        ledger.flush().await?;
    }
    Ok(())
}

async fn excuse(ledger: &mut Ledger<'_>, gap: Gap) -> Result<()> {
    let (config, mut excused) = (ledger.config.clone(), Vec::new());
    tracing::warn!("could not record {}", gap.describe(config.zone()));
    ledger.tx.extend_waits(gap).await?;
    change_all(ledger, |subject| {
        let before = subject.state.clone();
        subject.excuse_silence(gap, config.calendar());
        excused.extend(subject.excuse(gap).then(|| subject.name.clone()));
        subject.state != before
    })
    .await?;
    if !excused.is_empty() {
        let count = excused.len();
        let title = format!(
            "flowwatch was away, so {} unconfirmed",
            text::plural(count, "run") + if count == 1 { " is" } else { " are" }
        );
        let notice = Alert::new(Event::Notice, AlertKind::Gap, title, gap.to)
            .field("Could not record", gap.describe(config.zone()))
            .section("Unconfirmed, and judged on their next run", text::first_of(excused, 50, count));
        ledger.post(config.routes.top(), notice);
    }
    Ok(())
}

async fn rewind(ledger: &mut Ledger<'_>, was: Time) -> Result<()> {
    let now = ledger.now;
    tracing::warn!("the clock was set back by {}", (was - now).rough());
    ledger.tx.rewind_waits(was, now).await?;
    ledger.lift_holds();
    change_all(ledger, |subject| {
        subject.rewind(now);
        true
    })
    .await
}
