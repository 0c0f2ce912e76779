//! Turning ended executions, and what their workflows reported of them, into runs, errors and dead letters.

use std::collections::{HashMap, HashSet};

use super::{Poll, Stop, subjects_of};
use crate::{
    domain::{
        counts::{Count, Counts},
        error::{self, Failure},
        incident::{Kind, Trouble, Verdict},
        letter::Filing,
        monitor::Gap,
        polled::Swallowed,
        run::{Outcome, Report, Signal},
        subject::{Origin, Subject},
        time::{Span, Time},
    },
    n8n::{
        execution::{Execution, Mode, Status},
        run_data::{RunData, UNREAD},
        workflow::Workflow,
    },
    service::{
        Result, errors, filing,
        ledger::{Ledger, Slot},
        pings,
    },
    store::{n8n::HeldReport, runs::NewRun},
};

/// How many executions one transaction takes, so that pings do not wait for it.
const BATCH: usize = 100;
/// How many green runs a poll reads only to look for failed items, and how often one workflow's.
const SAMPLES: usize = 5;
const SAMPLE_EVERY: Span = Span::mins(10);

/// How far apart n8n's clock and flowwatch's may be.
const CLOCKS_DIFFER: Span = Span::secs(5);

/// What is kept of an execution once its data has been read.
#[derive(Default)]
struct Reading {
    /// Absent if it counts for nothing.
    outcome: Option<Outcome>,
    failure: Option<Failure>,
    was_read: bool,
    /// Of `expect.node`.
    items: Count,
    failed_items: Count,
    first_failed: Option<String>,
    letters: Vec<Filing>,
    /// It ran while flowwatch was away, so a count that it reported may be lost.
    in_gap: bool,
    /// n8n would list it if it were this workflow's, so it may be a namesake's and shows no recovery.
    is_doubtful: bool,
}

impl Poll<'_> {
    pub(super) async fn take_runs(&mut self, ended: &[Execution]) -> std::result::Result<(), Stop> {
        let (sampled, mut batch) = (self.sample(ended), Vec::new());
        for (index, execution) in ended.iter().enumerate() {
            let mut reading = self.read(execution, sampled.contains(&execution.id)).await?;
            let overlaps = |gap: Gap| execution.began_at() <= Some(gap.to) && execution.ended_at() >= Some(gap.from);
            reading.in_gap = self.app.presence.last_gap().is_some_and(overlaps);
            // Payloads can be large, so they are not left to pile up.
            let is_full = !reading.letters.is_empty() || batch.len() + 1 == BATCH;
            batch.push((execution, reading));
            if is_full || index + 1 == ended.len() {
                self.record(std::mem::take(&mut batch)).await?;
            }
        }
        Ok(())
    }

    /// The latest green run of each of the workflows that could swallow items and have waited longest for a look.
    fn sample(&self, ended: &[Execution]) -> HashSet<u64> {
        let green = ended.iter().filter(|each| each.status == Status::Success && each.mode != Mode::Manual);
        let latest: HashMap<_, _> = green.map(|each| (&each.workflow_id, each.id)).collect();
        let candidates =
            self.watched().filter(|(workflow, _)| workflow.can_swallow()).filter_map(|(workflow, monitor)| {
                let sampled_at = monitor.state.polled.as_ref().and_then(|polled| polled.sampled_at);
                let is_due = sampled_at.is_none_or(|at| at + SAMPLE_EVERY <= self.began);
                Some((sampled_at, *latest.get(&workflow.id).filter(|_| is_due)?))
            });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_unstable();
        candidates.into_iter().take(SAMPLES).map(|(_, id)| id).collect()
    }

    async fn read(&mut self, execution: &Execution, is_sampled: bool) -> std::result::Result<Reading, Stop> {
        let (workflow, tuning) = (self.workflows.get(&execution.workflow_id), self.tunings.get(&execution.workflow_id));
        if execution.mode == Mode::Manual
            || workflow.is_some_and(|workflow| tuning.is_none() && self.instance.ignores(workflow))
        {
            return Ok(Reading::default());
        }
        let (expect, files) =
            (tuning.map(|each| &each.monitor.rules.expect), tuning.is_some_and(|each| each.dead_letters));
        let (node, is_green) = (expect.and_then(|expect| expect.node.as_deref()), execution.status == Status::Success);
        let needs_failed = files || expect.is_some_and(|expect| expect.max_failed.is_some());
        if is_green && !(is_sampled || needs_failed || node.is_some()) {
            return Ok(Reading { outcome: Some(Outcome::Success), ..Reading::default() });
        }
        let (text, masker) = (self.client.run_data(execution.id).await?, &self.config.masker);
        let data = text.as_deref().and_then(RunData::parse).unwrap_or_default();
        if self.client.is_part_of_a_test(&data).await? {
            return Ok(Reading::default());
        }
        self.memory.zone = data.instance_zone().or(self.memory.zone.take());
        if !is_green {
            let name = workflow.map(|workflow| workflow.name.clone()).or_else(|| execution.workflow_id.parse().ok());
            let url = self.instance.api.execution_url(execution);
            let failure = name.and_then(|name| data.failure(execution, &name, url, masker, self.app.clock.now()));
            return Ok(Reading { outcome: failure.as_ref().map(|_| Outcome::Failure), failure, ..Reading::default() });
        }
        let failed = data.failed_items();
        let failed_items = match data.is_blank() {
            false => Count::Read(failed.len() as i64),
            // Items may have failed that nobody would hear of.
            true if needs_failed && workflow.is_some_and(Workflow::can_swallow) => Count::Unreadable(UNREAD.into()),
            true => Count::Absent,
        };
        let count = |node| data.count(node).map_or_else(|why| Count::Unreadable(why.into()), |n| Count::Read(n as i64));
        let first = failed.first().map(|item| item.filing(masker).cause);
        Ok(Reading {
            outcome: Some(Outcome::Success),
            failure: None,
            was_read: true,
            items: node.map(count).unwrap_or_default(),
            failed_items,
            first_failed: first.map(|cause| error::summary(&cause.node, &cause.message)),
            letters: failed.iter().filter(|_| files).map(|item| item.filing(masker)).collect(),
            ..Reading::default()
        })
    }

    async fn record(&mut self, batch: Vec<(&Execution, Reading)>) -> Result<()> {
        let mut ledger = Ledger::lead(self.app).await?;
        let mut held = ledger.tx.held_reports(self.instance.name.slug()).await?;
        let (mut runs, mut joined) = (Vec::new(), Vec::new());
        for (execution, reading) in batch {
            self.cursor.take(execution);
            if let Some(monitor) = self.monitors.get(&execution.workflow_id) {
                let report = self.report_of(execution, monitor, &held).map(|index| held.remove(index));
                let slot = ledger.by_id(monitor.id).await?;
                runs.extend(take_execution(&mut ledger, slot, execution, reading, report.as_ref()).await?);
                joined.extend(report);
            } else {
                // A sub-workflow need not be active.
                let slots = subjects_of(&mut ledger, reading.failure.as_slice()).await?;
                errors::record(&mut ledger, &slots, reading.failure.as_slice()).await?;
            }
        }
        ledger.tx.add_runs(&runs).await?;
        ledger.tx.drop_reports(&joined).await?;
        self.commit(ledger).await
    }

    /// Which held report is the execution's: the one with its id, even if that went to a namesake, or else one
    /// with no id that came while it ran.
    fn report_of(&self, execution: &Execution, monitor: &Subject, held: &[HeldReport]) -> Option<usize> {
        let namesake = |id: i64| self.monitors.values().any(|other| other.id == id && other.name == monitor.name);
        let (rid, from, to) = (execution.id.to_string(), execution.began_at(), execution.ended_at());
        let during = |at: Time| from <= Some(at + CLOCKS_DIFFER) && Some(at - CLOCKS_DIFFER) <= to;
        let by_id = held.iter().position(|report| report.rid == rid && namesake(report.subject_id));
        by_id.or_else(|| {
            held.iter().position(|report| report.subject_id == monitor.id && report.lacks_rid() && during(report.at))
        })
    }

    /// A report whose execution n8n does not list is a run by itself. Where n8n saves no successes, it is
    /// also the only sign that the trigger fired.
    pub(super) async fn take_unmatched_reports(
        &mut self,
        ledger: &mut Ledger<'_>,
        unfinished: &[Execution],
    ) -> Result<()> {
        let mut held = ledger.tx.held_reports(self.instance.name.slug()).await?;
        held.retain(|report| report.at <= self.began && !report.rid.parse().is_ok_and(|id| self.cursor.is_open(id)));
        let may_have_sent = |execution: &Execution, report: &HeldReport| {
            let is_its =
                self.monitors.get(&execution.workflow_id).is_some_and(|monitor| monitor.id == report.subject_id);
            is_its && execution.status == Status::Running && execution.began_at() <= Some(report.at + CLOCKS_DIFFER)
        };
        held.retain(|report| {
            !report.lacks_rid() || !unfinished.iter().any(|execution| may_have_sent(execution, report))
        });
        let mut runs = Vec::new();
        for HeldReport { subject_id, rid, outcome, counts, at } in held.iter().cloned() {
            let slot = ledger.by_id(subject_id).await?;
            let subject = &mut ledger[slot];
            let workflow = subject.rules.n8n.as_ref().and_then(|link| self.workflows.get(&link.workflow_id));
            let unlisted = workflow.is_some_and(|workflow| self.hides_successes(workflow));
            let reading = Reading { is_doubtful: !unlisted && rid.parse::<u64>().is_ok(), ..Reading::default() };
            if subject.origin == Origin::N8n && unlisted {
                subject.polled().reports = true;
                subject.triggered(at);
            }
            let report = Report { rid: Some(rid), counts, ..Report::new(Signal::End(outcome), at) };
            runs.push(take_run(ledger, slot, &report, outcome, reading).await?);
        }
        ledger.tx.add_runs(&runs).await?;
        Ok(ledger.tx.drop_reports(&held).await?)
    }
}

async fn take_execution(
    ledger: &mut Ledger<'_>,
    slot: Slot,
    execution: &Execution,
    reading: Reading,
    reported: Option<&HeldReport>,
) -> Result<Option<NewRun>> {
    let Some(outcome) = reading.outcome else { return Ok(None) };
    let outcome = outcome.max(reported.map_or(outcome, |reported| reported.outcome));
    let (rid, at) = (execution.id.to_string(), execution.ended_at().unwrap_or(ledger.now));
    if let Some(started_at) = execution.started_at {
        ledger[slot].state.monitor.start(Some(&rid), started_at);
    }
    let counts = joined(reported.map(|reported| reported.counts.clone()).unwrap_or_default(), &reading);
    let report = Report { rid: Some(rid), counts, ..Report::new(Signal::End(outcome), at) };
    take_run(ledger, slot, &report, outcome, reading).await.map(Some)
}

/// A report that says how many succeeded stands as it is, so that its sums still add up.
fn joined(mut counts: Counts, reading: &Reading) -> Counts {
    if counts.succeeded == Count::Absent {
        if reading.items != Count::Absent {
            (counts.total, counts.succeeded) = (Count::Absent, reading.items.clone());
        }
        if counts.failed == Count::Absent {
            counts.failed = reading.failed_items.clone();
        }
    }
    counts
}

async fn take_run(
    ledger: &mut Ledger<'_>,
    slot: Slot,
    report: &Report,
    outcome: Outcome,
    reading: Reading,
) -> Result<NewRun> {
    let (now, before) = (ledger.now, ledger[slot].state.monitor.last_run_at.filter(|at| *at <= ledger.now));
    let (mut run, mut verdict) = pings::end_run(ledger, slot, report, outcome).await?;
    if reading.in_gap
        && run.run.problem == Some(Kind::Count)
        && *report.counts.items() == Count::Absent
        && matches!(report.counts.failed, Count::Absent | Count::Read(0))
    {
        (run.run.problem, verdict) = (None, Verdict::Unchanged);
    }
    let subject = &mut ledger[slot];
    subject.state.monitor.last_run_at = before.max(Some(report.at));
    if reading.was_read {
        subject.polled().sampled_at = Some(now);
    }
    if let Some(items) = run.run.failed.filter(|items| *items > 0 && outcome == Outcome::Success) {
        subject.polled().swallowed = Some(Swallowed { at: now, items, first: reading.first_failed });
    }
    if let (Verdict::Unwell(trouble), Some(failure)) = (&mut verdict, &reading.failure) {
        let seen = error::summary(&failure.cause.node, &failure.cause.message);
        *trouble = Trouble { logged: true, ..Trouble::failed(seen) };
    }
    let is_old_news = (before > Some(report.at) || reading.is_doubtful) && matches!(verdict, Verdict::Well(_));
    if !is_old_news && !subject.trigger_is_at_fault() {
        ledger.judge(slot, verdict).await?;
    }
    if let [error_id] = errors::record(ledger, &[slot], reading.failure.as_slice()).await?[..] {
        ledger[slot].polled().failed_with = Some(error_id);
    }
    if !reading.letters.is_empty() {
        filing::file(ledger, reading.letters.iter().map(|filing| (slot, filing)).collect()).await?;
    }
    ledger.tell(slot).await?;
    Ok(run)
}
