//! Finding flowwatch's own downtime and changes of the clock, and making up for them.

use super::lease::LEASE;
use crate::{
    domain::{
        alert::{Alert, AlertKind, Event},
        downtime::SetBack,
        monitor::Gap,
        subject::{IncidentChange, Subject},
        text,
        time::{Span, Time},
    },
    service::{App, Result, ledger::Ledger},
    store::{agent::Agent, subjects::Walk},
};

/// Within this, a node that is at work has made another mark.
const NEXT_MARK: Span = Span::secs(3);

/// What this node has seen of its own clock and of the others'.
#[derive(Default)]
pub(super) struct Clocks {
    marked_at: Option<Time>,
    /// Another node's mark that lies ahead of this node's clock, and when it was first seen.
    ahead: Option<(Time, Time)>,
}

impl Clocks {
    pub fn marked(&mut self, now: Time) {
        *self = Clocks { marked_at: Some(now), ahead: None };
    }

    /// Whether this is the node's first mark, and what looks like a short gap is only another node's slower clock.
    pub async fn joins_another_node(&self, app: &App) -> Result<bool> {
        if self.marked_at.is_some() || app.store.is_exclusive() {
            return Ok(false);
        }
        let agent = app.store.read().await?.agent().await?;
        let silence = agent.alive_at.map_or(Span::ZERO, |alive_at| app.clock.now() - alive_at);
        let may_be_skew = silence > Gap::SHORTEST && silence.0 <= Gap::SHORTEST.0 + NEXT_MARK.0;
        if agent.leader.is_empty() || !may_be_skew {
            return Ok(false);
        }
        tokio::time::sleep(NEXT_MARK.duration()).await;
        Ok(app.store.read().await?.agent().await?.alive_at != agent.alive_at)
    }

    /// Whether the last mark lies in this clock's future because the clock was set back. It fails if the mark comes
    /// from a node that is still at work, or two clocks would look like a gap and a step back at every turn.
    pub fn was_set_back(&mut self, agent: &Agent, is_shared: bool, now: Time) -> std::result::Result<bool, String> {
        let Some(mark) = agent.alive_at.filter(|mark| *mark - now > Gap::SHORTEST) else { return Ok(false) };
        let (_, seen_at) = *self.ahead.insert(self.ahead.filter(|(seen, _)| *seen == mark).unwrap_or((mark, now)));
        let own_clock_is_steady = self.marked_at.is_some_and(|own| own <= now);
        if is_shared && own_clock_is_steady && now - seen_at <= LEASE {
            return Err(format!("this node's clock is {} behind another node's", (mark - now).rough()));
        }
        Ok(true)
    }
}

/// Pulls in every wait, after the clock was set back.
pub(super) async fn rewind(ledger: &mut Ledger<'_>, agent: &mut Agent) -> Result<()> {
    let now = ledger.now;
    let was = agent.alive_at.replace(now).unwrap_or(now);
    tracing::warn!("the clock was set back by {}", (was - now).rough());
    agent.downtime.set_back(was, now);
    ledger.tx.rewind_waits(was, now).await?;
    ledger.lift_holds();
    change_all(ledger, |subject| subject.rewind(now)).await
}

/// Makes up for the time since the last mark, if that is long enough to be a gap. Gives the gap.
pub(super) async fn account_for_gap(
    ledger: &mut Ledger<'_>,
    agent: &mut Agent,
    clocks: &Clocks,
) -> Result<Option<Gap>> {
    let mut gap = Gap { from: agent.alive_at.unwrap_or(ledger.now), to: ledger.now };
    if let Some(SetBack { by, at, .. }) = agent.downtime.take_undone_set_back(gap) {
        tracing::warn!("the clock is right again, {} later", by.rough());
        let config = ledger.config.clone();
        let returned_at = gap.to.min(gap.from + by);
        ledger.tx.put_off_waits(gap.from, by).await?;
        ledger.tx.restamp(Gap { from: at, to: gap.from }, by).await?;
        change_all(ledger, |subject| {
            subject.excuse_silence(Gap { to: returned_at, ..gap }, config.calendar());
            subject.undo_rewind(by, returned_at);
            None
        })
        .await?;
        gap.from = returned_at;
    }
    if gap.length() <= Gap::SHORTEST {
        return Ok(None);
    }
    let series = agent.downtime.add(gap, clocks.marked_at.is_none());
    excuse(ledger, gap, series).await?;
    Ok(Some(gap))
}

/// Offers every subject to `change`, and saves those that it changed.
async fn change_all(
    ledger: &mut Ledger<'_>,
    mut change: impl FnMut(&mut Subject) -> Option<IncidentChange>,
) -> Result<()> {
    let mut walk = Walk::default();
    while let Some(subjects) = ledger.tx.more_subjects(&mut walk).await? {
        for before in subjects {
            let mut after = before.clone();
            let incident = change(&mut after);
            if after.state != before.state {
                let slot = ledger.admit(before);
                ledger[slot] = after;
                ledger.note(slot, incident);
            }
        }
        ledger.flush().await?;
    }
    Ok(())
}

/// `series` is the same for gaps that count as one.
async fn excuse(ledger: &mut Ledger<'_>, gap: Gap, series: Time) -> Result<()> {
    let config = ledger.config.clone();
    tracing::warn!("could not record {}", gap.describe(config.zone()));
    ledger.tx.extend_waits(gap).await?;
    let mut excused = Vec::new();
    change_all(ledger, |subject| {
        subject.excuse_silence(gap, config.calendar());
        excused.extend(subject.excuse(gap, series).then(|| subject.name.clone()));
        None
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
