//! Which executions have been taken, so that each is taken exactly once.
//!
//! n8n gives an id when an execution starts, and its list hides what is running, so the greatest id is no mark of
//! what has been seen. An execution is *open* from when it is first seen until it has ended and been *taken*.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    client::EXECUTIONS_A_PAGE,
    execution::{CLOCK_MAY_LEAD, Execution, Status},
    gaps::Gaps,
};
use crate::domain::time::Time;

const MAX_LANDMARKS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// Every id up to this has been taken, is open, is in a gap, or was never saved.
    settled: u64,
    /// The greatest id at each of the last two polls. An id is settled once two further polls have listed it.
    highs: [u64; 2],
    /// The ids above `settled` that have been taken.
    taken: BTreeSet<u64>,
    /// The open ones, each with whether it has been seen waiting.
    open: BTreeMap<u64, bool>,
    /// When an open one was first seen queued, or running again after a wait. n8n's list has neither time.
    since: BTreeMap<u64, Time>,
    /// The latest start that has been seen, by n8n's clock.
    newest: Option<Time>,
    /// The taken executions with the greatest ids. While they stand, n8n's database is still the same one.
    landmarks: BTreeMap<u64, Landmark>,
    pub(super) gaps: Gaps,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Landmark {
    stamp: Option<Time>,
    failed: bool,
}

impl Cursor {
    /// One for which all that has ended in `listed`, which is newest first, is past.
    pub fn after(listed: &[Execution], now: Time) -> Cursor {
        let (recent, older) = listed.split_at(listed.len().min(EXECUTIONS_A_PAGE - 1));
        let settled = older.first().map_or(0, |newest| newest.id);
        let mut cursor = Cursor { settled, highs: [settled; 2], ..Cursor::default() };
        for pair in recent.windows(2).rev() {
            cursor.gaps.add_between(pair[1].id, pair[0].id, now);
        }
        for execution in listed {
            match execution.has_ended() {
                true => cursor.take(execution),
                false => cursor.keep_open(execution, now),
            }
        }
        cursor.taken.retain(|id| *id > settled);
        cursor
    }

    /// The list has to be read down to this id.
    pub fn settled(&self) -> u64 {
        self.settled
    }

    /// The greatest id that has been seen.
    pub fn high(&self) -> u64 {
        self.taken.last().max(self.open.keys().next_back()).map_or(0, |id| *id).max(self.highs[1])
    }

    pub fn open_ids(&self) -> impl Iterator<Item = u64> {
        self.open.keys().copied()
    }

    pub fn is_open(&self, id: u64) -> bool {
        self.open.contains_key(&id)
    }

    pub fn has_waited(&self, id: u64) -> bool {
        self.open.get(&id) == Some(&true)
    }

    /// When it was first seen in its present state, if n8n gives no time for that.
    pub fn since(&self, id: u64) -> Option<Time> {
        self.since.get(&id).copied()
    }

    fn is_expected(&self, id: u64) -> bool {
        self.is_open(id) || self.gaps.contains(id) || (id > self.settled && !self.taken.contains(&id))
    }

    /// Whether the execution still has to be dealt with.
    pub fn is_news(&self, execution: &Execution) -> bool {
        let id = execution.id;
        // n8n can call a job failed that its worker then completes.
        let was_failed = self.landmarks.get(&id).is_some_and(|landmark| landmark.failed);
        !execution.has_ended()
            || self.is_expected(id)
            || (execution.status == Status::Success && was_failed)
            || (execution.has_failed() && self.gaps.is_missed_failure(id))
    }

    /// Opens an execution that is news. Those above `high` must come in rising order.
    pub fn note(&mut self, execution: &Execution, now: Time) {
        self.gaps.add_between(self.high(), execution.id, now);
        self.gaps.remove(execution.id, true);
        self.keep_open(execution, now);
    }

    fn keep_open(&mut self, execution: &Execution, now: Time) {
        let has_waited = self.open.entry(execution.id).or_default();
        *has_waited |= execution.status == Status::Waiting;
        let has_own_time = execution.status == Status::Waiting || (execution.started_at.is_some() && !*has_waited);
        if has_own_time || execution.has_ended() {
            self.since.remove(&execution.id);
        } else {
            self.since.entry(execution.id).or_insert(execution.created_at.filter(|_| !*has_waited).unwrap_or(now));
        }
    }

    /// Notes that n8n has no execution with this id.
    pub fn forget(&mut self, id: u64) {
        if self.open.remove(&id).is_some() {
            self.taken.insert(id);
        }
        self.since.remove(&id);
        self.gaps.remove(id, false);
    }

    pub fn take(&mut self, execution: &Execution) {
        self.open.remove(&execution.id);
        self.taken.insert(execution.id);
        self.newest = self.newest.max(execution.began_at());
        if execution.has_failed() {
            self.gaps.note_failure(execution.id);
        }
        self.landmarks.insert(execution.id, Landmark { stamp: execution.stamp, failed: execution.has_failed() });
        if self.landmarks.len() > MAX_LANDMARKS {
            self.landmarks.pop_first();
        }
    }

    /// Whether this is not the execution that had its id when that was passed.
    fn is_a_stranger(&self, execution: &Execution, now: Time) -> bool {
        match self.landmarks.get(&execution.id) {
            Some(landmark) => landmark.stamp != execution.stamp,
            // A stored time that lies ahead came from a wrong clock, and would make every execution look old.
            None => execution.began_at() > self.newest.filter(|at| *at <= now + CLOCK_MAY_LEAD).or(Some(now)),
        }
    }

    /// Whether the newest executions show that n8n's database was restored or replaced, and gives out ids again.
    pub fn is_reset(&self, listed: &[Execution], now: Time) -> bool {
        let passed = listed.iter().filter(|each| each.has_ended() && !self.is_expected(each.id));
        let telling = passed.filter(|each| self.landmarks.contains_key(&each.id) || self.is_a_stranger(each, now));
        telling.max_by_key(|each| each.id).is_some_and(|top| self.is_a_stranger(top, now))
    }

    /// Starts again from all that is `listed` after a reset. Gives the time of the first execution since.
    pub fn restart(&mut self, listed: &[Execution], now: Time) -> Time {
        let (new, old): (Vec<_>, Vec<_>) = listed.iter().cloned().partition(|each| self.is_a_stranger(each, now));
        let first_new_id = new.iter().map(|each| each.id).min().unwrap_or(u64::MAX);
        let old: Vec<_> = old.into_iter().filter(|each| each.id < first_new_id).collect();
        *self = Cursor::after(&old, now);
        new.iter().filter_map(Execution::began_at).min().unwrap_or(now)
    }

    /// Ends a poll.
    pub fn settle(&mut self, now: Time) {
        let high = self.high();
        self.settled = self.highs[0];
        self.highs = [self.highs[1], high];
        self.taken.retain(|id| *id > self.settled);
        self.newest = self.newest.map(|at| if at > now + CLOCK_MAY_LEAD { now } else { at });
        self.gaps.tidy(self.settled, now);
    }
}
