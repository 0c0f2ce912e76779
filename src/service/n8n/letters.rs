//! Where a poll hands its executions to their dead letters.

use std::collections::HashMap;

use super::Poll;
use crate::{
    domain::{
        incident::{Kind, Verdict},
        letter::Sighting,
        run::Outcome,
    },
    n8n::{
        execution::{Execution, Mode, Status},
        reading::Reading,
        recovery::record::sighting_of,
    },
    service::{
        Result,
        ledger::{Ledger, Slot},
        recovery::{self, Intake},
    },
    store::executions::GoodRun,
};

/// Payloads that are larger than this are stored at once, and not left to pile up in a batch.
const LARGE_PAYLOAD: usize = 100_000;

/// The letters' side of one transaction of a poll.
pub(super) struct Letters<'a> {
    intake: Intake<'a>,
    /// The subject, if any, of each workflow that has no monitor, by its id.
    unwatched: HashMap<String, Option<Slot>>,
}

pub(super) fn has_large_payload(reading: &Reading) -> bool {
    reading.sighting.as_ref().is_some_and(|seen| seen.payload_size() > LARGE_PAYLOAD)
}

impl<'a> Poll<'a> {
    pub(super) fn letters(&self) -> Letters<'a> {
        Letters { intake: Intake::new(self.instance.name.slug()), unwatched: HashMap::new() }
    }

    pub(super) fn files_items(&self, execution: &Execution) -> bool {
        self.instance.recovery_with(self.tunings.get(&execution.workflow_id).copied()).files_items()
    }

    /// Of an execution that did not succeed. `text` is what n8n sent of it.
    pub(super) fn sighting(&self, execution: &Execution, text: Option<&str>, reading: &Reading) -> Option<Sighting> {
        if execution.status == Status::Success {
            return None;
        }
        let cause = reading.failure.as_ref().map(|failure| failure.cause.clone());
        let mut seen = sighting_of(execution, text, cause, &self.config.masker, self.app.clock.now());
        let is_scheduled = self.workflows.get(&execution.workflow_id).is_some_and(|it| !it.triggers.is_event_driven());
        let shows_no_trigger =
            seen.failed().is_some_and(|failed| failed.progress.steps == 0) && seen.payload_size() == 0;
        if execution.mode == Mode::Trigger && is_scheduled && shows_no_trigger && seen.work.is_none() {
            seen.assume_schedule();
        }
        Some(seen)
    }

    /// The good run, if its data has to be read to see whether it did the work of one of its workflow's letters.
    pub(super) async fn awaited_good_run(&self, execution: &Execution) -> Result<Option<GoodRun>> {
        let Some(monitor) = self.monitors.get(&execution.workflow_id) else { return Ok(None) };
        let watch_until = self.app.store.read().await?.watch_of(monitor.id).await?;
        let is_awaited = execution.retry_of.is_none() && watch_until >= execution.started_at.or(Some(self.began));
        Ok(is_awaited.then_some(GoodRun { execution_id: execution.id as i64, subject_id: monitor.id, is_read: false }))
    }

    /// Where n8n saves no successes, no list has a good retry.
    pub(super) async fn find_unsaved_retries(&self) -> Result<()> {
        for (workflow, monitor) in self.watched().filter(|(workflow, _)| self.watch(workflow).hides_successes()) {
            recovery::find_unsaved_retries(self.app, self.config, self.instance, &workflow.id, monitor.id).await?;
        }
        Ok(())
    }

    /// Where n8n saves no successes, good retries are the only sign that a failing workflow works again.
    pub(super) async fn recover_by_retries(&self, ledger: &mut Ledger<'_>) -> Result<()> {
        for (workflow, monitor) in self.watched() {
            let is_failing_unseen = monitor.open_kind() == Some(Kind::Failed) && self.watch(workflow).hides_successes();
            let failed_with = monitor.state.polled.as_ref().and_then(|polled| polled.failed_with);
            if let Some(error_id) = failed_with.filter(|_| is_failing_unseen && monitor.has_logged_failure())
                && ledger.tx.is_made_good(error_id).await?
            {
                let slot = ledger.by_id(monitor.id).await?;
                ledger.judge(slot, Verdict::Well("a retry of its failed work has succeeded".into())).await?;
            }
        }
        Ok(())
    }

    /// This comes before the run is judged, so that a recovery does not count a letter that the run has resolved.
    pub(super) async fn take_success(
        &self,
        letters: &mut Letters<'_>,
        ledger: &mut Ledger<'_>,
        execution: &Execution,
        reading: &Reading,
    ) -> Result<()> {
        if execution.status != Status::Success || reading.outcome != Some(Outcome::Success) {
            return Ok(());
        }
        let Some(slot) = self.subject_of(letters, ledger, execution).await? else { return Ok(()) };
        ledger[slot].forget_failed_runs_if_well();
        let seen = sighting_of(execution, None, None, &self.config.masker, ledger.now);
        letters.intake.polled(ledger, slot, &seen, None, None).await
    }

    /// `logged` is the subject and the error that the failure was logged under. A run that was stopped by hand has
    /// none and gets no letter, but it may end a replay.
    pub(super) async fn take_failure(
        &self,
        letters: &mut Letters<'_>,
        ledger: &mut Ledger<'_>,
        execution: &Execution,
        reading: &Reading,
        logged: Option<(Slot, i64)>,
    ) -> Result<()> {
        let Some(seen) = reading.sighting.as_ref().filter(|seen| seen.failed().is_some()) else { return Ok(()) };
        let Some((slot, error_id)) = logged else {
            let Some(slot) = self.subject_of(letters, ledger, execution).await? else { return Ok(()) };
            return letters.intake.take(ledger, slot, seen).await;
        };
        letters.unwatched.remove(&execution.workflow_id);
        ledger[slot].state.told.letters.failed_runs += 1;
        let recovery = self.instance.recovery_with(self.tunings.get(&execution.workflow_id).copied());
        let url = recovery.files_executions().then(|| self.instance.api.execution_url(execution));
        letters.intake.polled(ledger, slot, seen, Some(error_id), url).await
    }

    async fn subject_of(
        &self,
        letters: &mut Letters<'_>,
        ledger: &mut Ledger<'_>,
        execution: &Execution,
    ) -> Result<Option<Slot>> {
        let id = &execution.workflow_id;
        if let Some(monitor) = self.monitors.get(id) {
            return ledger.by_id(monitor.id).await.map(Some);
        }
        if let Some(slot) = letters.unwatched.get(id) {
            return Ok(*slot);
        }
        // As for its failures: the subject that it once had, or else the one of its name.
        let linked = ledger.tx.workflows_with_ids(&[id]).await?.pop().map(|linked| linked.subject);
        let slug = self.workflows.get(id).map_or(id.as_str(), |workflow| workflow.name.slug());
        let named = ledger.tx.monitors_named(&[slug]).await?.remove(slug);
        let slot = linked.or(named).map(|subject| ledger.admit(subject));
        letters.unwatched.insert(id.clone(), slot);
        Ok(slot)
    }
}
