//! Which of a workflow's good runs are read, and how a finding that rests on a sample is checked before it is told.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{
    calendar::Calendar,
    nodes::{Nodes, Outline},
    output::Circumstances,
};
use crate::domain::{
    incident::{Kind, Trouble},
    time::{Span, Time},
};

/// One workflow has a run read this often, and may save up for a burst of this many.
const READ_EVERY: Span = Span::mins(1);
const BURST: i64 = 20;
/// How many of the runs that n8n had at the first poll are read. The last few are always among them.
const FROM_HISTORY: usize = 100;
const LAST_OF_HISTORY: usize = 3;
/// The most runs that wait to be read, and the most unread ones that are remembered.
const MAX_KEPT: usize = 200;

/// The runs whose data has been fetched, by execution id. One that could not be read has no outline.
pub type Fetched = HashMap<u64, Option<Outline>>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoodRun {
    pub id: u64,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Queued {
    run: GoodRun,
    /// How many runs just before it go unread.
    skipped: i64,
}

/// How far a finding has been checked against the runs that went unread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Doubt {
    #[default]
    NoFinding,
    /// The unread runs up to this time are being read.
    Checking(Time),
    Sure(Kind),
}

/// What is known of a workflow's nodes, and which of its runs are still to be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampled {
    pub nodes: Nodes,
    /// Oldest first.
    queue: VecDeque<Queued>,
    /// How many at the front of the queue are from before the first poll. Nothing is told until they are read.
    from_history: usize,
    /// The latest runs that were passed over, oldest first.
    unread: VecDeque<GoodRun>,
    skipped: i64,
    skipped_at: Option<Time>,
    /// Each read moves this on by `READ_EVERY`, and none is allowed while it lies ahead.
    reads_paid_until: Time,
    doubt: Doubt,
    /// The last run that was read, and the most items that a node had in it.
    pub last_read: Option<u64>,
    pub last_items: Option<i64>,
    /// The AI tokens of the runs that were just read, for the monthly report. Each stands for those unread before it.
    #[serde(skip)]
    pub spent: Vec<(Time, i64)>,
}

impl Sampled {
    /// Starts from the runs that n8n still has, oldest first. A hash picks the sample, since a fixed stride could
    /// fall on the same hours of every day.
    pub fn from_history(runs: &[GoodRun]) -> Sampled {
        let mut sampled = Sampled::default();
        let share = FROM_HISTORY as f64 / runs.len().max(1) as f64;
        for (index, run) in runs.iter().enumerate() {
            let by_hash = (index as f64 * 0.618_033_988_75).fract() < share;
            sampled.offer(*run, by_hash || index + LAST_OF_HISTORY >= runs.len());
        }
        sampled.from_history = sampled.queue.len();
        sampled
    }

    fn offer(&mut self, run: GoodRun, is_read: bool) {
        if is_read && self.queue.len() < MAX_KEPT {
            self.queue.push_back(Queued { run, skipped: std::mem::take(&mut self.skipped) });
            return;
        }
        self.skipped += 1;
        self.unread.push_back(run);
        self.unread.drain(..self.unread.len().saturating_sub(MAX_KEPT));
    }

    /// Takes note of new runs, oldest first. Of a busy workflow only the latest will be read.
    pub fn add(&mut self, runs: &[GoodRun], now: Time) {
        self.reads_paid_until = self.reads_paid_until.clamp(now - READ_EVERY * BURST, now);
        let allowed = ((now - self.reads_paid_until).0 / READ_EVERY.0) as usize;
        // Where polls cannot keep up, a longer queue would only make every finding later.
        let waiting = self.queue.len().saturating_sub(self.from_history);
        let allowed = allowed.min((BURST as usize).saturating_sub(waiting));
        // What looks wrong should be settled soon, whatever the allowance.
        let is_suspect = self.doubt == Doubt::NoFinding && self.nodes.suspect_since().is_some();
        let read = runs.len().min(if is_suspect { allowed.max(2) } else { allowed });
        self.reads_paid_until = self.reads_paid_until + READ_EVERY * read as i64;
        if read < runs.len() {
            self.skipped_at = Some(now);
        }
        for (index, run) in runs.iter().enumerate() {
            self.offer(*run, index + read >= runs.len());
        }
    }

    /// The unread runs that could disprove the finding that is being checked, newest first.
    fn to_check(&self) -> impl Iterator<Item = &GoodRun> {
        let period = match self.doubt {
            Doubt::Checking(until) => self.nodes.suspect_since().map(|since| since..=until),
            _ => None,
        };
        self.unread.iter().rev().filter(move |run| period.as_ref().is_some_and(|period| period.contains(&run.at)))
    }

    /// The execution ids that it wants read, the most urgent first.
    pub fn wanted(&self) -> impl Iterator<Item = u64> {
        self.to_check().chain(self.queue.iter().map(|queued| &queued.run)).map(|run| run.id)
    }

    /// Takes what has been fetched, up to the first run of a new day. Gives true if it stopped there, and then
    /// `Nodes::relearn` is due before it goes on.
    pub fn take(&mut self, fetched: &Fetched, learns: bool, calendar: Calendar) -> bool {
        let checked: Vec<_> = self.to_check().filter(|run| fetched.contains_key(&run.id)).copied().collect();
        for run in checked {
            self.unread.retain(|unread| unread.id != run.id);
            if let Some(Some(outline)) = fetched.get(&run.id) {
                self.nodes.disprove(outline, Circumstances { at: run.at, calendar, learns: false, is_sample: true });
            }
        }
        while let Some(outline) = self.queue.front().and_then(|next| fetched.get(&next.run.id)) {
            let Some(Queued { run, skipped }) = self.queue.pop_front() else { break };
            let is_sample = skipped > 0 || self.skipped_at.is_some_and(|at| run.at - at < Span::days(1));
            let learns = learns || self.from_history > 0;
            self.from_history = self.from_history.saturating_sub(1);
            let Some(outline) = outline else { continue };
            self.nodes.take(outline, skipped, Circumstances { at: run.at, calendar, learns, is_sample });
            self.spent.push((run.at, outline.tokens.saturating_mul(skipped + 1)));
            self.last_read = Some(run.id);
            self.last_items = outline.items();
            if self.nodes.needs_relearning() {
                return true;
            }
        }
        false
    }

    /// What the nodes show, once the runs that could disprove it have been read.
    pub fn finding(&mut self, judges_items: bool, now: Time, calendar: Calendar) -> Option<Trouble> {
        if self.from_history > 0 {
            return None;
        }
        self.nodes.tokens.look(now);
        let told = if let Doubt::Sure(kind) = self.doubt { Some(kind) } else { None };
        let trouble = self.nodes.trouble(told, judges_items, now, calendar);
        if trouble.as_ref().is_none_or(|trouble| trouble.kind == Kind::Surge) {
            self.doubt = Doubt::NoFinding;
            return trouble;
        }
        if self.doubt == Doubt::NoFinding {
            self.doubt = Doubt::Checking(now);
        }
        if self.to_check().next().is_some() {
            return None;
        }
        self.doubt = Doubt::Sure(trouble.as_ref()?.kind);
        trouble
    }
}
