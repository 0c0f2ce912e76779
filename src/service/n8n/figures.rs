//! What only n8n can tell the monthly report: the runs from before the first poll, and the time that a run saves.

use super::{Poll, by_workflow};
use crate::{
    domain::{
        report::{DayNumber, Days, Month},
        time::Time,
    },
    n8n::{
        execution::{Execution, Mode, Status},
        history::History,
    },
    service::{Result, ledger::Ledger},
};

impl Poll<'_> {
    /// Counts the executions that had ended before the first poll. They never become runs.
    pub(super) async fn count_history(&self, ledger: &mut Ledger<'_>, history: &History) -> Result<()> {
        let is_run = |each: &&Execution| {
            each.mode != Mode::Manual
                && !each.is_stamped_ahead()
                && (each.status == Status::Success || each.has_failed())
        };
        let mut executions = by_workflow(history.unpruned(self.began).filter(is_run), |each| &each.workflow_id);
        let mut days = Days::default();
        for (workflow, monitor) in self.watched() {
            for execution in executions.remove(workflow.id.as_str()).unwrap_or_default() {
                // An instance that is connected for the second time has had its earlier runs counted.
                let Some(at) = execution.ended_at().filter(|at| Some(*at) > monitor.state.monitor.last_run_at) else {
                    continue;
                };
                let tally = days.on(DayNumber::of(at, self.config.zone()), monitor.id);
                tally.runs += 1;
                tally.failed += i64::from(execution.has_failed());
            }
        }
        Ok(ledger.tx.add_days(&days).await?)
    }

    pub(super) async fn count_tokens(
        &self,
        ledger: &mut Ledger<'_>,
        subject_id: i64,
        spent: &[(Time, i64)],
    ) -> Result<()> {
        let mut days = Days::default();
        for (at, tokens) in spent.iter().filter(|(_, tokens)| *tokens > 0) {
            // No model gives more, and a month of such figures must not overflow.
            days.on(DayNumber::of(*at, self.config.zone()), subject_id).tokens += tokens.min(&1_000_000_000_000);
        }
        Ok(ledger.tx.add_days(&days).await?)
    }

    pub(super) async fn note_time_saved(&self, ledger: &mut Ledger<'_>) -> Result<()> {
        let settings = self.watched().map(|(workflow, monitor)| (monitor.id, workflow.settings.time_saved)).collect();
        Ok(ledger.tx.save_time_saved(&settings, Month::of(ledger.now, self.config.zone())).await?)
    }
}
