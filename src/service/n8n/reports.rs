//! What workflows have reported of their own runs, which waits for the poll that finds each run's execution.

use super::{Poll, runs::new_run};
use crate::{
    domain::{
        subject::{Origin, Subject},
        time::{Span, Time},
    },
    n8n::{
        execution::{Execution, Status},
        fetch::Snapshot,
        rules::runs::{self, Reported},
    },
    service::{Result, ledger::Ledger},
    store::{Counter, n8n::HeldReport},
};

/// How far apart n8n's clock and flowwatch's may be.
const CLOCKS_DIFFER: Span = Span::secs(5);

pub(super) fn reported(held: &HeldReport) -> Reported {
    Reported { rid: held.rid.clone(), outcome: held.outcome, counts: held.counts.clone(), at: held.at }
}

impl Poll<'_> {
    /// Which held report is the execution's: the one with its id, even if that went to a namesake, or else one
    /// with no id that came while it ran.
    pub(super) fn report_of(&self, execution: &Execution, monitor: &Subject, held: &[HeldReport]) -> Option<usize> {
        let namesake = |id: i64| self.monitors.values().any(|other| other.id == id && other.name == monitor.name);
        let rid = execution.id.to_string();
        let during = |at: Time| {
            execution.began_at() <= Some(at + CLOCKS_DIFFER) && Some(at - CLOCKS_DIFFER) <= execution.ended_at()
        };
        let by_id = held.iter().position(|report| report.rid == rid && namesake(report.subject_id));
        by_id.or_else(|| {
            held.iter().position(|report| report.subject_id == monitor.id && report.lacks_rid() && during(report.at))
        })
    }

    /// Whether the report's execution may be one that has not been taken yet.
    fn may_still_be_joined(&self, report: &HeldReport, snapshot: &Snapshot) -> bool {
        let running = snapshot.unfinished.iter().map(|each| &each.execution).filter(|it| it.status == Status::Running);
        let put_off = snapshot.ended.iter().filter(|each| self.cursor.is_open(each.id));
        let may_have_sent = |execution: &Execution| {
            let monitor = self.monitors.get(&execution.workflow_id);
            monitor.is_some_and(|monitor| monitor.id == report.subject_id)
                && execution.began_at() <= Some(report.at + CLOCKS_DIFFER)
        };
        report.at > self.began
            || report.rid.parse().is_ok_and(|id| self.cursor.is_open(id))
            || (report.lacks_rid() && running.chain(put_off).any(may_have_sent))
    }

    /// A report whose execution n8n does not list is a run by itself.
    pub(super) async fn take_unmatched_reports(&self, ledger: &mut Ledger<'_>, snapshot: &Snapshot) -> Result<()> {
        let mut held = ledger.tx.held_reports(self.instance.name.slug()).await?;
        held.retain(|report| !self.may_still_be_joined(report, snapshot));
        let mut new_runs = Vec::new();
        for report in &held {
            let slot = ledger.by_id(report.subject_id).await?;
            let run_id = ledger.tx.next_id(Counter::Run).await?;
            let now = ledger.now;
            let monitor = &mut ledger[slot];
            let link = monitor.rules.n8n.as_ref().filter(|_| monitor.origin == Origin::N8n);
            let watch = link.and_then(|link| self.workflows.get(&link.workflow_id)).map(|it| self.watch(it));
            let taken = runs::take_report(watch.as_ref(), monitor, run_id, reported(report), now);
            new_runs.push(new_run(monitor, &taken));
            ledger.judge(slot, taken.verdict).await?;
            ledger.tell(slot).await?;
        }
        ledger.tx.add_runs(&new_runs).await?;
        Ok(ledger.tx.drop_reports(&held).await?)
    }
}
