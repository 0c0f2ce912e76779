//! Reading the executions that have ended, and storing them as runs, errors and dead letters.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use super::{Poll, Step, letters::has_large_payload, reports::reported, subjects_of};
use crate::{
    domain::{
        error::{self, Occurrence},
        incident::{Trouble, Verdict},
        redaction::BEFORE_CALLERS,
        run::Outcome,
        subject::{Subject, Type},
        text,
        time::Span,
    },
    n8n::{
        execution::{Execution, Mode, Status},
        failure::execution_key,
        fetch::Cache,
        reading::{Reading, Source, Wanted},
        rules::{
            runs::{self, Ended, Taken},
            sampling,
        },
        run_data::RunData,
        workflow::Workflow,
    },
    service::{
        Result, errors, filing,
        ledger::{Ledger, Slot},
        recovery,
    },
    store::{Counter, runs::NewRun},
};

/// How many executions one transaction takes, so that pings do not wait for it.
const BATCH: usize = 100;
/// How long what has been read may wait for others to be committed with.
const COMMIT_AFTER: Duration = Duration::from_millis(500);
/// How long a poll goes on reading data. The rest is left to the next, so that newer trouble does not wait for it.
const READING_TIME: Span = Span::secs(8);

type Batch<'a> = Vec<(&'a Execution, Reading)>;

pub(super) fn new_run(monitor: &Subject, taken: &Taken) -> NewRun {
    NewRun {
        subject_id: monitor.id,
        previous: taken.previous,
        number: monitor.state.runs.count,
        run: taken.run.clone(),
    }
}

impl Poll<'_> {
    pub(super) async fn take_runs(&mut self, ended: &[Execution], cache: &mut Cache) -> Step<()> {
        let sampled = sampling::sample(self.watched(), ended);
        let read_until = self.app.clock.now() + READING_TIME;
        let mut committed = Instant::now();
        let mut batch = Batch::new();
        let mut failing = HashSet::new();
        let mut put_off = HashSet::new();
        let mut recovering = HashSet::new();
        for execution in sampling::in_turns(ended, |each| self.needs_data(each, &sampled)) {
            let needs_data = self.needs_data(execution, &sampled);
            if put_off.contains(&execution.workflow_id) || (needs_data && self.app.clock.now() > read_until) {
                put_off.insert(&execution.workflow_id);
                continue;
            }
            let reading = match self.read(execution, needs_data, cache).await {
                Ok(reading) => reading,
                Err(stop) => return Err(self.record(batch).await.map_or_else(Into::into, |()| stop)),
            };
            // A recovery counts the letters that wait, and the very run that brings it may be a sender's next try.
            let id = &execution.workflow_id;
            let is_unwell = failing.contains(id) || self.monitors.get(id).is_some_and(|it| it.open_kind().is_some());
            if is_unwell
                && reading.outcome == Some(Outcome::Success)
                && recovering.insert(id)
                && let Some(run) = self.awaited_good_run(execution).await?
            {
                self.record(std::mem::take(&mut batch)).await?;
                recovery::read_good_run(self.app, self.config, self.instance, &run).await?;
            }
            // A workflow's first failure is told at once, and payloads can be too large to pile up.
            let is_pressing = (reading.failure.is_some() && failing.insert(&execution.workflow_id))
                || !reading.letters.is_empty()
                || has_large_payload(&reading);
            batch.push((execution, reading));
            if is_pressing || batch.len() == BATCH || committed.elapsed() > COMMIT_AFTER {
                self.record(std::mem::take(&mut batch)).await?;
                committed = Instant::now();
            }
        }
        Ok(self.record(batch).await?)
    }

    fn counts_for_nothing(&self, execution: &Execution) -> bool {
        let workflow = self.workflows.get(&execution.workflow_id);
        execution.mode == Mode::Manual || workflow.is_some_and(|workflow| self.is_ignored(workflow))
    }

    fn wanted(&self, execution: &Execution) -> Wanted<'_> {
        let expect = self.monitors.get(&execution.workflow_id).map(|monitor| &monitor.rules.expect);
        Wanted {
            node: expect.and_then(|expect| expect.node.as_deref()),
            failed_count: expect.is_some_and(|expect| expect.max_failed.is_some()),
            letters: self.files_items(execution),
        }
    }

    fn needs_data(&self, execution: &Execution, sampled: &HashSet<u64>) -> bool {
        // Only its data says how much of a long run was spent waiting.
        let limit = self.monitors.get(&execution.workflow_id).map(Subject::max_runtime);
        let may_be_too_long = limit.is_some() && execution.duration() > limit && !self.cursor.has_waited(execution.id);
        let is_wanted = sampled.contains(&execution.id) || self.wanted(execution).needs_data();
        !self.counts_for_nothing(execution) && (execution.status != Status::Success || is_wanted || may_be_too_long)
    }

    async fn read(&mut self, execution: &Execution, needs_data: bool, cache: &mut Cache) -> Step<Reading> {
        if !needs_data {
            return Ok(if self.counts_for_nothing(execution) { Reading::default() } else { Reading::unread_success() });
        }
        let text = self.client.run_data(execution.id).await?;
        let data = text.as_deref().and_then(RunData::parse).unwrap_or_default();
        if self.client.is_part_of_a_test(&data).await? {
            return Ok(Reading::default());
        }
        self.memory.zone = data.instance_zone().or(self.memory.zone.take());
        if self.may_be_a_new_version(execution, &data, cache) && self.read_workflows(cache).await? {
            self.discover_again().await?;
        }
        self.keep_outline(execution, &data);
        let source = Source {
            execution,
            workflow: self.workflows.get(&execution.workflow_id),
            url: self.instance.api.execution_url(execution),
            wanted: self.wanted(execution),
            masker: &self.config.masker,
            now: self.app.clock.now(),
        };
        let mut reading = Reading::of(&source, &data);
        if let Some(failure) = reading.failure.as_mut().filter(|_| execution.mode == Mode::Integrated) {
            failure.context.note = self.callers_of(execution, &data);
        }
        Ok(Reading { sighting: self.sighting(execution, text.as_deref(), &reading), ..reading })
    }

    /// A sentence that names the workflows which depend on a sub-workflow.
    fn callers_of(&self, execution: &Execution, data: &RunData) -> String {
        let has_called = |id: &String| data.caller.as_ref().is_some_and(|caller| caller.workflow_id == *id);
        let callers = self
            .workflows
            .values()
            .filter(|workflow| has_called(&workflow.id) || (workflow.active && workflow.calls(&execution.workflow_id)));
        // Those who hear of one client's sub-workflow must not learn the names of another's workflows.
        let audience = |workflow: &Workflow| match self.monitors.get(&workflow.id) {
            Some(monitor) => self.config.audience_of(monitor),
            None => self.config.audience_of(&Subject::new(0, Type::Monitor, &workflow.name)),
        };
        let own = self.workflows.get(&execution.workflow_id).map(audience);
        let callers =
            callers.filter(|caller| own.as_ref().is_some_and(|own| own.is_empty() || *own == audience(caller)));
        let mut names: Vec<_> = callers.map(|workflow| workflow.name.to_string()).collect();
        names.sort();
        match names.len() {
            0 => String::new(),
            count => format!("{BEFORE_CALLERS} {}.", text::first_of(names, 20, count).join(", ")),
        }
    }

    /// n8n 1 does not say which version ran, so there any fresh failure may be of a new one.
    fn may_be_a_new_version(&self, execution: &Execution, data: &RunData, cache: &mut Cache) -> bool {
        let id = &execution.workflow_id;
        let Some((workflow, monitor)) = self.workflows.get(id).zip(self.monitors.get(id)) else { return false };
        match &data.version_id {
            Some(ran) if !workflow.active || workflow.version.id.as_ref() == Some(ran) => false,
            Some(ran) => cache.catalog.note_strange_version(ran),
            None => execution.has_failed() && monitor.open_kind().is_none() && monitor.rules.tolerate == 0,
        }
    }

    async fn record(&mut self, batch: Batch<'_>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let mut ledger = Ledger::lead(self.app).await?;
        let mut held = ledger.tx.held_reports(self.instance.name.slug()).await?;
        let thought_failed = logged_as_failed(&mut ledger, &batch).await?;
        let mut new_runs = Vec::new();
        let mut joined = Vec::new();
        let mut letters = self.letters();
        for (execution, reading) in &batch {
            self.cursor.take(execution);
            self.take_success(&mut letters, &mut ledger, execution, reading).await?;
            let id = &execution.workflow_id;
            let Some((workflow, monitor)) = self.workflows.get(id).zip(self.monitors.get(id)) else {
                // A sub-workflow need not be active.
                let slots = subjects_of(&mut ledger, reading.failure.as_slice()).await?;
                let error_ids = errors::record(&mut ledger, &slots, reading.failure.as_slice()).await?;
                let logged = slots.into_iter().zip(error_ids).next();
                self.take_failure(&mut letters, &mut ledger, execution, reading, logged).await?;
                continue;
            };
            let report = self.report_of(execution, monitor, &held).map(|index| held.remove(index));
            let mut logged = None;
            if reading.outcome.is_some() {
                let slot = ledger.by_id(monitor.id).await?;
                let is_its = |it: &&Occurrence| it.subject_id == monitor.id && it.execution == Some(key_of(execution));
                if let Some(occurrence) = thought_failed.iter().find(is_its) {
                    withdraw_failure(&mut ledger, slot, occurrence).await?;
                }
                let run_id = ledger.tx.next_id(Counter::Run).await?;
                let last_gap = self.app.presence.last_gap();
                let ended = Ended { execution, reading, reported: report.as_ref().map(reported), last_gap };
                let now = ledger.now;
                let taken = runs::take(&self.watch(workflow), &mut ledger[slot], run_id, ended, now);
                new_runs.push(new_run(&ledger[slot], &taken));
                apply(&mut ledger, slot, taken, reading).await?;
                logged = ledger[slot].polled().failed_with.map(|error_id| (slot, error_id));
            }
            self.take_failure(&mut letters, &mut ledger, execution, reading, logged).await?;
            joined.extend(report);
        }
        ledger.tx.add_runs(&new_runs).await?;
        ledger.tx.drop_reports(&joined).await?;
        self.made_progress = true;
        self.commit(ledger).await
    }
}

/// Stores what follows from a run: its monitor's incident, its errors and its dead letters.
async fn apply(ledger: &mut Ledger<'_>, slot: Slot, taken: Taken, reading: &Reading) -> Result<()> {
    ledger.judge(slot, taken.verdict).await?;
    if let [error_id] = errors::record(ledger, &[slot], reading.failure.as_slice()).await?[..] {
        ledger[slot].polled().failed_with = Some(error_id);
    }
    errors::record(ledger, &vec![slot; taken.swallowed.len()], &taken.swallowed).await?;
    if !reading.letters.is_empty() {
        filing::file(ledger, reading.letters.iter().map(|filing| (slot, filing)).collect()).await?;
    }
    ledger.tell(slot).await
}

fn key_of(execution: &Execution) -> String {
    execution_key(&execution.workflow_id, &execution.id.to_string())
}

/// What the error log has of the batch's green runs. n8n calls the error handler for a job that it has lost
/// sight of, and that job can still succeed.
async fn logged_as_failed(ledger: &mut Ledger<'_>, batch: &Batch<'_>) -> Result<Vec<Occurrence>> {
    let green = batch.iter().filter(|(_, reading)| reading.outcome == Some(Outcome::Success));
    let keys: Vec<_> = green.map(|(execution, _)| key_of(execution)).collect();
    Ok(ledger.tx.occurrences_of(&keys.iter().map(String::as_str).collect::<Vec<_>>()).await?)
}

/// People were told that the execution failed, so its success has to reach them as a recovery.
async fn withdraw_failure(ledger: &mut Ledger<'_>, slot: Slot, occurrence: &Occurrence) -> Result<()> {
    let Some(stored) = ledger.tx.error(occurrence.error_id).await? else { return Ok(()) };
    if ledger[slot].state.incident.is_none() {
        ledger.judge(slot, Verdict::Unwell(Trouble { logged: true, ..Trouble::failed(stored.summary()) })).await?;
    }
    if stored.subject_id == occurrence.subject_id {
        let mut logged = ledger.take_error(slot, &stored.fingerprint).unwrap_or(stored);
        if logged.count == 1 || logged.last_seen_at <= occurrence.at {
            logged.set_status(error::Status::Resolved, ledger.now);
        }
        ledger.keep_error(slot, logged);
    }
    Ok(())
}
