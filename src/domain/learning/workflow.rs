//! Learning from an n8n workflow's runs, which come in batches and whose data can be read.

use serde::{Deserialize, Serialize};

use super::{
    calendar::{Calendar, DAYS_KEPT},
    runs::{Ended, RunsPast},
    sampling::{Fetched, GoodRun, Sampled},
};
use crate::domain::{
    incident::Trouble,
    is_default,
    monitor::Gap,
    subject::Subject,
    time::{Span, Time},
};

/// n8n puts a run aside only for a longer wait than this, so a shorter run was at work all the time.
const SHORTEST_WAIT: Span = Span::secs(65);
/// A restart of flowwatch that is shorter than this is too short to make a workflow look silent.
const SHORTEST_ABSENCE: Span = Span::mins(5);

/// How far polls have come with an n8n workflow. What they know of its nodes is stored apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// How many of the monitor's runs have been taken.
    pub taken: i64,
    /// When a poll last dealt with its nodes, and when one should again even if there is no new run.
    pub visited_at: Time,
    pub visit_at: Option<Time>,
    /// Pauses that its nodes have not been given yet.
    pub pauses: Vec<Gap>,
    /// What its nodes show.
    pub finding: Option<Trouble>,
    /// The node that a slow run's time went into, and the page of the last execution that was read.
    pub slowed_most: Option<String>,
    pub last_read_url: Option<String>,
    /// When flowwatch was away, until a poll has seen whether n8n was at work meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub absence: Option<Gap>,
}

impl Progress {
    pub(super) fn note_absence(&mut self, gap: Gap) {
        if gap.length() >= SHORTEST_ABSENCE {
            let from = self.absence.map_or(gap.from, |earlier| earlier.from.min(gap.from));
            self.absence = Some(Gap { from, to: gap.to });
        }
    }
}

/// The longest part of `absence` that has none of the `signs_of_life`, which are in order.
fn longest_lull(absence: Gap, signs_of_life: &[Time]) -> Gap {
    let mut longest = Gap { from: absence.from, to: absence.from };
    let mut from = absence.from;
    let within = signs_of_life.iter().copied().filter(|at| (absence.from..absence.to).contains(at));
    for to in within.chain([absence.to]) {
        if to - from > longest.length() {
            longest = Gap { from, to };
        }
        from = to;
    }
    longest
}

/// One of a workflow's runs.
#[derive(Clone, Copy, Debug)]
pub struct WorkflowRun {
    /// Absent for a run that only the workflow itself reported.
    pub execution_id: Option<u64>,
    pub ended: Ended,
    /// The workflow has a node that can wait, for a person or a date.
    pub can_wait: bool,
}

impl WorkflowRun {
    /// The run, with what its data adds if that was fetched. Time spent waiting is not slowness.
    pub fn with(self, fetched: &Fetched, sampled: &Sampled) -> Ended {
        let outline = self.execution_id.and_then(|id| fetched.get(&id)?.as_ref());
        let may_have_waited = self.can_wait && self.ended.took > Some(SHORTEST_WAIT);
        Ended {
            took: if may_have_waited { outline.map(|outline| outline.worked) } else { self.ended.took },
            load: outline.map_or(sampled.last_items, |outline| outline.items()),
            ..self.ended
        }
    }
}

/// Those of the runs whose data says what is usual.
pub fn good_runs(runs: &[WorkflowRun]) -> Vec<GoodRun> {
    let good = runs.iter().filter(|run| run.ended.is_good);
    good.filter_map(|run| Some(GoodRun { id: run.execution_id?, at: run.ended.at })).collect()
}

impl Subject {
    /// Starts from the runs that n8n still has, oldest first. Gives what is to be stored apart.
    pub fn learn_from_history(&mut self, runs: &[WorkflowRun], now: Time, configured: Calendar) -> (RunsPast, Sampled) {
        let runs = &runs[runs.partition_point(|run| run.ended.at < now - Span::days(DAYS_KEPT))..];
        let sampled = Sampled::from_history(&good_runs(runs));
        let past = self.replay(runs.iter().map(|run| run.with(&Fetched::new(), &sampled)), now, configured);
        let visit_at = sampled.wanted().next().map(|_| now);
        let progress = Progress { taken: self.state.runs.count, visit_at, ..Progress::default() };
        self.state.learning.workflow = Some(progress.into());
        (past, sampled)
    }

    /// Whether flowwatch has been away since a poll last called `excuse_absence`.
    pub fn has_absence(&self) -> bool {
        self.state.learning.workflow.as_ref().is_some_and(|progress| progress.absence.is_some())
    }

    /// While flowwatch was away n8n may have been down too, as when they share a machine. So the longest time in
    /// which it ran no workflow at all is no silence. `signs_of_life` are the times of its runs, in order.
    pub fn excuse_absence(&mut self, signs_of_life: &[Time], configured: Calendar) {
        if let Some(absence) = self.state.learning.workflow.as_mut().and_then(|progress| progress.absence.take()) {
            self.pause_learning(longest_lull(absence, signs_of_life), configured);
        }
    }

    /// How many of its runs learning has not taken yet.
    pub fn untaken_runs(&self) -> i64 {
        self.state.learning.workflow.as_ref().map_or(0, |progress| self.state.runs.count - progress.taken)
    }

    /// Whether a poll has something to do for its nodes.
    pub fn needs_visit(&self, now: Time) -> bool {
        let visit_at = self.state.learning.workflow.as_ref().and_then(|progress| progress.visit_at);
        self.untaken_runs() != 0 || visit_at.is_some_and(|at| at <= now)
    }

    /// Begins a visit, by giving the nodes the pauses and the new runs.
    pub fn begin_visit(&mut self, sampled: &mut Sampled, runs: &[WorkflowRun], now: Time) {
        let progress = self.state.learning.workflow.get_or_insert_default();
        progress.pauses.drain(..).for_each(|pause| sampled.nodes.pause(pause));
        progress.taken = self.state.runs.count;
        sampled.add(&good_runs(runs), now);
    }

    /// As `Sampled::take`.
    pub fn learn_from_data(&self, sampled: &mut Sampled, fetched: &Fetched, configured: Calendar) -> bool {
        sampled.take(fetched, self.state.learning.finding.is_none(), self.rules.calendar(configured))
    }

    /// Ends a visit, by noting what the nodes show for the next `review`.
    pub fn end_visit(&mut self, sampled: &mut Sampled, now: Time, configured: Calendar) {
        let finding = sampled.finding(self.rules.learns_count(), now, self.rules.calendar(configured));
        let page = self.rules.n8n.as_ref().map(|link| &link.url);
        let is_slow = self.state.learning.runs.timing.is_slow();
        let progress = self.state.learning.workflow.get_or_insert_default();
        let shown_by = sampled.last_read.filter(|_| finding.is_some() || is_slow);
        progress.last_read_url = page.zip(shown_by).map(|(page, id)| format!("{page}/executions/{id}"));
        progress.slowed_most = sampled.nodes.slowed_most().filter(|_| is_slow).map(String::from);
        progress.finding = finding;
        progress.visited_at = now;
        progress.visit_at = sampled.wanted().next().map(|_| now).or(sampled.nodes.tokens.ends_at());
    }
}
