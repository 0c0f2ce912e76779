//! The ids that no list has shown. Such an id may be a run that n8n did not save, a job that waits for a worker or,
//! in n8n 1, a run that waits. Only asking for it tells which, and where most runs are unsaved there are too many to
//! ask for. So they are asked for a few at a time, and the list of failures is searched for the rest.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::time::{Span, Time};

/// How many gaps are kept, and for how long, before they are left to the search for failures.
const MAX_GAPS: usize = 200;
const KEPT_FOR: Span = Span::hours(2);
/// How many of the newest failures that search reads, and for how long it goes on.
pub const SEARCHED_FAILURES: usize = 500;
const SEARCHED_FOR: Span = Span::days(30);
/// A gap that is longer than this is given up once a few of its ids have turned out to be unsaved.
const LONG: u64 = 100;
const TRIES_IF_LONG: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gaps {
    /// In rising order.
    gaps: Vec<Gap>,
    dropped: Option<Dropped>,
    /// The failures that the search would find, and that have been taken already.
    failures: BTreeSet<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Gap {
    first: u64,
    last: u64,
    noticed_at: Time,
    /// How many of its ids have been asked for in vain.
    misses: u32,
}

/// The gaps that were given up before all their ids had been asked for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Dropped {
    lowest_id: u64,
    last_at: Time,
}

impl Gaps {
    /// Adds the ids between two that have been seen. They must be above every other gap.
    pub fn add_between(&mut self, below: u64, above: u64, now: Time) {
        if above.saturating_sub(below) > 1 {
            self.gaps.push(Gap { first: below + 1, last: above - 1, noticed_at: now, misses: 0 });
        }
    }

    fn position(&self, id: u64) -> Option<usize> {
        let index = self.gaps.partition_point(|gap| gap.last < id);
        self.gaps.get(index).filter(|gap| gap.first <= id).map(|_| index)
    }

    pub fn contains(&self, id: u64) -> bool {
        self.position(id).is_some()
    }

    /// Takes out an id that has been found, or was asked for in vain.
    pub fn remove(&mut self, id: u64, was_found: bool) {
        let Some(index) = self.position(id) else { return };
        let gap = Gap { misses: if was_found { 0 } else { self.gaps[index].misses + 1 }, ..self.gaps[index] };
        let parts = [Gap { last: id - 1, ..gap }, Gap { first: id + 1, ..gap }];
        self.gaps.splice(index..=index, parts.into_iter().filter(|part| part.first <= part.last));
    }

    /// Leaves an id to the search for failures.
    pub fn give_up(&mut self, id: u64, now: Time) {
        self.dropped = self.lowest().map(|lowest_id| Dropped { lowest_id, last_at: now });
        self.remove(id, false);
    }

    /// The next id for a routine look. A gap that is new at `now` is left to the next poll, whose list may fill it.
    /// The newest ids of a gap go first, since a queue is served from its oldest.
    pub fn next_to_ask(&self, now: Time) -> Option<u64> {
        let is_worth_it = |gap: &&Gap| gap.last - gap.first < LONG || gap.misses < TRIES_IF_LONG;
        let gaps = self.gaps.iter().rev().filter(|gap| gap.noticed_at != now).filter(is_worth_it);
        gaps.min_by_key(|gap| gap.last - gap.first).map(|gap| gap.last)
    }

    /// The ids that a run which was queued at `since` or later could have, likeliest first.
    pub fn ids_since(&self, since: Time, most: usize) -> Vec<u64> {
        let mut gaps: Vec<_> = self.gaps.iter().filter(|gap| gap.noticed_at >= since).collect();
        gaps.sort_by_key(|gap| gap.last - gap.first >= LONG);
        gaps.into_iter().flat_map(|gap| gap.first..=gap.last).take(most).collect()
    }

    /// The lowest id that could still turn out to be an execution.
    pub fn lowest(&self) -> Option<u64> {
        self.dropped.map(|dropped| dropped.lowest_id).into_iter().chain(self.gaps.first().map(|gap| gap.first)).min()
    }

    pub fn note_failure(&mut self, id: u64) {
        self.failures.insert(id);
    }

    /// Whether a failure with this id has come out of a gap that was given up.
    pub fn is_missed_failure(&self, id: u64) -> bool {
        self.dropped.is_some_and(|dropped| id >= dropped.lowest_id) && !self.failures.contains(&id)
    }

    /// Keeps all this small. Every id up to `settled` is known, unless it is in a gap.
    pub fn tidy(&mut self, settled: u64, now: Time) {
        let too_old = self.gaps.iter().take_while(|gap| now - gap.noticed_at > KEPT_FOR).count();
        let dropping = too_old.max(self.gaps.len().saturating_sub(MAX_GAPS));
        self.dropped.take_if(|dropped| now - dropped.last_at > SEARCHED_FOR);
        if let Some(lowest_id) = self.lowest().filter(|_| dropping > 0) {
            self.dropped = Some(Dropped { lowest_id, last_at: now });
            self.gaps.drain(..dropping);
        }
        self.failures = self.failures.split_off(&self.lowest().unwrap_or(settled));
        // What is forgotten here must be out of the search's reach, or it would be taken a second time.
        while self.failures.len() > SEARCHED_FAILURES
            && let Some(forgotten) = self.failures.pop_first()
        {
            self.gaps.retain(|gap| gap.first > forgotten);
            self.dropped = Some(Dropped { lowest_id: forgotten + 1, last_at: self.dropped.map_or(now, |d| d.last_at) });
        }
    }
}
