//! The step of a poll that learns from the runs which the other steps have stored, and judges by what is usual.

use std::time::{Duration, Instant};

use super::{Poll, by_workflow};
use crate::{
    domain::{
        incident::{Kind, Verdict},
        learning::{
            nodes::NodesPast,
            runs::Ended,
            sampling::Sampled,
            workflow::{WorkflowRun, good_runs},
        },
        monitor::Gap,
        schedule::Schedule,
        subject::{Declaration, Origin, Subject, Type},
        time::{Span, Time},
    },
    n8n::{
        execution::{Execution, Mode, Status},
        history::History,
        rules::status,
        run_data::RunData,
        workflow::Workflow,
    },
    service::{
        Result, learning,
        ledger::{Ledger, Slot},
    },
    store::Db,
};

/// How many green runs a poll reads. Half of them may be those that were read for their failed items.
const READS: usize = 20;
/// How long a poll goes on reading for learning, so that newer trouble does not wait for it.
const READING_TIME: Duration = Duration::from_secs(4);
/// How many workflows a poll learns from. The others' runs are stored, and wait for their turn.
const VISITS: usize = 40;
/// Workflows with new runs are visited first, but no other waits for longer than about this.
const LONGEST_WAIT: Span = Span::mins(10);
/// The most runs that one visit takes.
const MAX_RUNS: i64 = 10_000;

impl Poll<'_> {
    /// Adds what learning needs to know of the workflow to its monitor's layers.
    pub(super) fn with_learning(&self, workflow: &Workflow, mut declared: Declaration) -> Declaration {
        if let Some(found) = &mut declared.layers.workflow {
            found.learn = self.instance.learn;
            found.zone = workflow.settings.timezone.clone().or(self.instance.timezone.clone());
            let mut triggers = workflow.nodes.iter().filter(|node| node.is_trigger());
            found.may_be_silent = triggers.all(|node| matches!(node.kind(), "errorTrigger" | "executeWorkflowTrigger"));
        }
        declared
    }

    /// The workflows that learn. Where only failures are listed, there is nothing to learn from.
    fn learners(&self) -> impl Iterator<Item = (&Workflow, &Subject)> {
        let is_seen = |workflow, monitor| !self.watch(workflow).hides_successes() || reports(monitor);
        self.watched().filter(move |(workflow, monitor)| monitor.learns() && is_seen(workflow, monitor))
    }

    /// Keeps the outline of a green run that was read for another purpose, so that it is not read twice.
    pub(super) fn keep_outline(&mut self, execution: &Execution, data: &RunData) {
        let learns = self.monitors.get(&execution.workflow_id).is_some_and(Subject::learns);
        if learns && execution.status == Status::Success && self.fetched.len() < READS / 2 {
            self.fetched.insert(execution.id, data.outline());
        }
    }

    /// Learns from the executions that n8n has at the first poll.
    pub(super) async fn learn_from_history(&self, ledger: &mut Ledger<'_>, history: &History) -> Result<()> {
        let mut executions = by_workflow(history.unpruned(self.began), |each| &each.workflow_id);
        for (workflow, monitor) in self.learners() {
            let own = executions.remove(workflow.id.as_str()).unwrap_or_default();
            let mut runs: Vec<_> = own.into_iter().filter_map(|each| listed_run(workflow, each)).collect();
            runs.sort_by_key(|run| run.ended.at);
            let slot = ledger.admit(monitor.clone());
            self.start_learning(ledger, slot, &runs).await?;
        }
        Ok(())
    }

    async fn start_learning(&self, ledger: &mut Ledger<'_>, slot: Slot, runs: &[WorkflowRun]) -> Result<()> {
        let id = ledger[slot].id;
        let (past, sampled) = ledger[slot].learn_from_history(runs, self.began, self.config.calendar());
        ledger.tx.save_learned(&[(id, past)]).await?;
        ledger.tx.save_learned(&[(id, sampled)]).await?;
        Ok(ledger.tx.save_learned(&[(id, NodesPast::default())]).await?)
    }

    /// For the first message: how the workflow's silence is judged, if not by a schedule.
    pub(super) fn how_judged(&self, monitor: &Subject) -> String {
        match monitor.state.learning.runs.ready_at() {
            _ if !monitor.needs_rhythm() => String::new(),
            _ if !monitor.is_learning() => ", judged by its rhythm".into(),
            Some(at) if at > self.began => format!(", learning until {}", self.config.zone().show(at)),
            Some(_) => ", learning until it has run on more days".into(),
            None => ", learning until 7 days after its first run".into(),
        }
    }

    /// For the first message: how many workflows are judged in which way.
    pub(super) fn tally_of_judged(&self, ledger: &mut Ledger<'_>) -> String {
        let [mut by_schedule, mut by_rhythm, mut not_yet, mut others] = [0; 4];
        for monitor in self.monitors.values() {
            let slot = ledger.admit(monitor.clone());
            match &ledger[slot] {
                monitor if monitor.unwatched_because().is_some() => others += 1,
                monitor if monitor.rules.schedule != Schedule::None => by_schedule += 1,
                monitor if !monitor.needs_rhythm() => others += 1,
                monitor if monitor.is_learning() => not_yet += 1,
                _ => by_rhythm += 1,
            }
        }
        let others = if others > 0 { format!(", {others} never for their silence") } else { String::new() };
        format!("{by_schedule} by schedule, {by_rhythm} by rhythm, {not_yet} not yet{others}")
    }

    pub(super) async fn learn(&mut self) -> Result<()> {
        let visits = self.choose_visits();
        self.fetch_outlines(&visits).await?;
        let outage = self.outage().await?;
        let is_due = |monitor: &Subject| {
            outage.is_some() || monitor.has_absence() || monitor.review_at().is_some_and(|at| at <= self.began)
        };
        let due: Vec<_> = self.monitors.values().filter(|monitor| is_due(monitor)).map(|monitor| monitor.id).collect();
        if visits.is_empty() && due.is_empty() {
            return Ok(());
        }
        let signs_of_life = self.signs_of_life(&visits).await?;
        let mut ledger = Ledger::lead(self.app).await?;
        // The pauses come before the visits, or the first empty run after an outage would be judged without them.
        let mut slots = Vec::new();
        for monitor in ledger.tx.subjects_by_id(&due).await? {
            let slot = ledger.admit(monitor);
            ledger[slot].excuse_absence(&signs_of_life, self.config.calendar());
            if let Some(outage) = outage {
                ledger[slot].pause_learning(outage, self.config.calendar());
            }
            slots.push(slot);
        }
        for id in &visits {
            let slot = ledger.by_id(self.monitors[id].id).await?;
            self.visit(&mut ledger, slot, &self.workflows[id]).await?;
            slots.extend((!slots.contains(&slot)).then_some(slot));
        }
        slots.retain(|slot| ledger[*slot].origin == Origin::N8n && ledger[*slot].untaken_runs() == 0);
        learning::relearn(&mut ledger, &slots, self.began).await?;
        // A run that came after the poll began is not known yet, so nothing is judged as of a later time.
        for slot in slots {
            let verdict = ledger[slot].review(self.began, self.config.calendar());
            let verdict = self.with_advice(&ledger[slot], verdict);
            ledger.judge(slot, verdict).await?;
        }
        self.commit(ledger).await
    }

    /// Adds what to check, if the verdict is that the workflow is quiet.
    fn with_advice(&self, monitor: &Subject, verdict: Verdict) -> Verdict {
        let workflow = monitor.rules.n8n.as_ref().and_then(|link| self.workflows.get(&link.workflow_id));
        match (verdict, workflow) {
            (Verdict::Unwell(trouble), Some(workflow)) if trouble.kind == Kind::Quiet => {
                Verdict::Unwell(status::with_likely_causes(&self.watch(workflow), trouble))
            }
            (verdict, _) => verdict,
        }
    }

    /// If flowwatch has been away: the times of the visited workflows' new runs, in order.
    async fn signs_of_life(&self, visits: &[String]) -> Result<Vec<Time>> {
        let mut times = Vec::new();
        if self.monitors.values().any(Subject::has_absence) {
            let mut db = self.app.store.read().await?;
            for id in visits {
                let monitor = &self.monitors[id];
                let runs = stored_runs(&mut db, &self.workflows[id], monitor, monitor.untaken_runs()).await?;
                times.extend(runs.iter().map(|run| run.ended.at));
            }
        }
        times.sort_unstable();
        Ok(times)
    }

    /// The time for which n8n has not answered, if this poll is the first after it.
    async fn outage(&self) -> Result<Option<Gap>> {
        let instance = self.app.store.read().await?.subject(Type::Check, self.instance.name.slug()).await?;
        Ok(instance.filter(|instance| instance.state.check.bad_streak > 0).map(|instance| {
            let by_count = self.began - self.instance.every * (i64::from(instance.state.check.bad_streak) + 1);
            let opened_at = instance.state.incident.map(|incident| incident.opened_at);
            Gap { from: opened_at.map_or(by_count, |at| at.min(by_count)), to: self.began }
        }))
    }

    /// The ids of the workflows to learn from: first those with new runs, and then whichever has waited longest.
    fn choose_visits(&self) -> Vec<String> {
        let mut waiting = Vec::new();
        for (workflow, monitor) in self.learners() {
            let visited_at = monitor.state.learning.workflow.as_ref().map(|progress| progress.visited_at);
            if visited_at.is_none() || monitor.needs_visit(self.began) {
                let is_overdue = visited_at.is_some_and(|at| self.began - at > LONGEST_WAIT);
                let can_wait = monitor.untaken_runs() == 0 && !is_overdue;
                waiting.push((can_wait, visited_at, &workflow.id));
            }
        }
        waiting.sort_unstable();
        waiting.into_iter().take(VISITS).map(|(_, _, id)| id.clone()).collect()
    }

    /// Reads the runs that the visits will want, for one workflow after another in turn.
    async fn fetch_outlines(&mut self, visits: &[String]) -> Result<()> {
        let mut wanted = Vec::new();
        for id in visits {
            let monitor = &self.monitors[id];
            let mut db = self.app.store.read().await?;
            let runs = stored_runs(&mut db, &self.workflows[id], monitor, monitor.untaken_runs()).await?;
            let mut sampled: Sampled = db.learned(monitor.id).await?;
            sampled.add(&good_runs(&runs), self.began);
            wanted.extend(sampled.wanted().filter(|id| !self.fetched.contains_key(id)).take(READS).enumerate());
        }
        // In each turn the oldest run goes first, so that no workflow is passed over for ever.
        wanted.sort_unstable();
        let began = Instant::now();
        for (_, id) in wanted {
            if self.fetched.len() >= READS || began.elapsed() > READING_TIME {
                break;
            }
            // The next poll's lists show whether n8n is unreachable. This run stays wanted.
            let Ok(text) = self.client.run_data(id).await else { break };
            self.fetched.insert(id, text.as_deref().and_then(|text| RunData::parse(text)?.outline()));
        }
        Ok(())
    }

    async fn visit(&self, ledger: &mut Ledger<'_>, slot: Slot, workflow: &Workflow) -> Result<()> {
        let monitor = ledger[slot].clone();
        if !monitor.learns() {
            return Ok(());
        }
        if monitor.state.learning.workflow.is_none() {
            // It is new, or was watched without learning until now.
            let runs = stored_runs(&mut ledger.tx, workflow, &monitor, MAX_RUNS).await?;
            return self.start_learning(ledger, slot, &runs).await;
        }
        let calendar = self.config.calendar();
        let runs = stored_runs(&mut ledger.tx, workflow, &monitor, monitor.untaken_runs()).await?;
        let mut sampled: Sampled = ledger.tx.learned(monitor.id).await?;
        ledger[slot].begin_visit(&mut sampled, &runs, self.began);
        while monitor.learn_from_data(&mut sampled, &self.fetched, calendar) {
            let mut past: NodesPast = ledger.tx.learned(monitor.id).await?;
            sampled.nodes.relearn(&mut past, monitor.rules.calendar(calendar));
            ledger.tx.save_learned(&[(monitor.id, past)]).await?;
        }
        for run in runs {
            ledger[slot].learn_from(run.with(&self.fetched, &sampled), calendar);
            // A backlog may span days, and each is learned as it would have been in its time.
            learning::relearn(ledger, &[slot], run.ended.at).await?;
        }
        self.count_tokens(ledger, monitor.id, &sampled.spent).await?;
        ledger[slot].end_visit(&mut sampled, self.began, calendar);
        Ok(ledger.tx.save_learned(&[(monitor.id, sampled)]).await?)
    }
}

/// Whether the workflow reports the successes that n8n does not save.
fn reports(monitor: &Subject) -> bool {
    monitor.state.polled.as_ref().is_some_and(|polled| polled.reports)
}

fn listed_run(workflow: &Workflow, execution: &Execution) -> Option<WorkflowRun> {
    let counts = execution.has_ended() && execution.mode != Mode::Manual && !execution.is_stamped_ahead();
    let at = execution.ended_at().filter(|_| counts && !execution.is_failed_poll())?;
    let took = execution.duration().map(|took| took.max(Span::ZERO));
    let ended = Ended { is_good: execution.status == Status::Success, took, ..Ended::at(at) };
    Some(WorkflowRun { execution_id: Some(execution.id), ended, can_wait: workflow.can_wait() })
}

/// The monitor's last `count` runs, oldest first.
async fn stored_runs(db: &mut Db, workflow: &Workflow, monitor: &Subject, count: i64) -> Result<Vec<WorkflowRun>> {
    let stored = db.last_runs(monitor, count.min(MAX_RUNS)).await?;
    let has_data = !reports(monitor);
    let runs = stored.into_iter().map(|run| WorkflowRun {
        execution_id: run.rid.and_then(|rid| rid.parse().ok()).filter(|_| has_data),
        ended: Ended {
            is_good: run.problem.is_none(),
            took: run.duration_ms,
            // Where n8n has the data, the nodes say more than a reported count.
            count: run.count.filter(|_| !has_data),
            ..Ended::at(run.ended_at)
        },
        can_wait: workflow.can_wait(),
    });
    Ok(runs.collect())
}
