//! Failures inside green runs: which of them people are told of, and which only the digest lists.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::domain::is_default;

/// A node that fails for all its items in this many runs in a row is told.
const RUNS_IN_A_ROW: usize = 3;
/// So is one that fails this many times as often as usual.
const TIMES_USUAL: f64 = 5.0;
/// Fewer failures than this could be chance, and fewer runs show nothing usual.
const FEWEST_FAILURES: u64 = 10;
const FEWEST_RUNS: usize = 5;
/// How many runs are kept one by one.
const RECENT: usize = 20;
/// How many runs the sums before those may stand for. Beyond that they are halved, so that the old counts for less.
const REMEMBERED: usize = 400;

/// A node's items, or an agent's calls of it, in one run or several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u64, u64)", into = "(u64, u64)")]
pub struct Tally {
    pub failed: u64,
    pub total: u64,
}

impl From<(u64, u64)> for Tally {
    fn from((failed, total): (u64, u64)) -> Tally {
        Tally { failed, total }
    }
}

impl From<Tally> for (u64, u64) {
    fn from(tally: Tally) -> (u64, u64) {
        (tally.failed, tally.total)
    }
}

fn sum<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> Tally {
    let add = |sum: Tally, each: &Tally| Tally { failed: sum.failed + each.failed, total: sum.total + each.total };
    tallies.into_iter().fold(Tally::default(), add)
}

/// How one node has fared in the green runs that were read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeRecord {
    /// Oldest first.
    recent: VecDeque<Tally>,
    #[serde(skip_serializing_if = "is_default")]
    earlier: Tally,
    #[serde(skip_serializing_if = "is_default")]
    earlier_runs: usize,
}

impl NodeRecord {
    /// Adds a run. Gives the reason to tell people of its failures, if there is one.
    pub fn add(&mut self, run: Tally) -> Option<String> {
        self.recent.push_back(run);
        let reason = (run.failed > 0).then(|| self.fails_for_all().or_else(|| self.fails_more_than_usual())).flatten();
        if self.recent.len() > RECENT
            && let Some(oldest) = self.recent.pop_front()
            // A fault must not become what is usual.
            && (reason.is_none() || oldest.failed == 0)
        {
            self.earlier = sum([&self.earlier, &oldest]);
            self.earlier_runs += 1;
        }
        if self.earlier_runs > REMEMBERED {
            self.earlier = Tally { failed: self.earlier.failed / 2, total: self.earlier.total / 2 };
            self.earlier_runs /= 2;
        }
        reason
    }

    fn fails_for_all(&self) -> Option<String> {
        let in_a_row = self.recent.iter().rev().take_while(|run| run.failed >= run.total).count();
        (in_a_row >= RUNS_IN_A_ROW)
            .then(|| format!("It has failed every time in the last {in_a_row} runs that were read."))
    }

    /// Compares the last run, then the last two and so on, with all that came before.
    fn fails_more_than_usual(&self) -> Option<String> {
        (0..self.recent.len()).rev().filter(|from| self.earlier_runs + from >= FEWEST_RUNS).find_map(|from| {
            let lately = sum(self.recent.range(from..));
            let usual = sum(self.recent.range(..from).chain([&self.earlier]));
            // A short record with few failures does not show that they are rare, so it is given the benefit of the doubt.
            let likely_failures = usual.failed as f64 + 2.0 * (usual.failed as f64).sqrt() + 2.0;
            let expected = likely_failures / usual.total as f64 * lately.total as f64;
            (lately.failed >= FEWEST_FAILURES && lately.failed as f64 >= expected * TIMES_USUAL).then(|| {
                let Tally { failed, total } = lately;
                format!("It has failed {failed} times in {total}, against {} in {} before.", usual.failed, usual.total)
            })
        })
    }
}
