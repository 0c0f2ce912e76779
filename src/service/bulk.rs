//! Replaying many letters without hurting their target: at a steady rate, resting when it asks, and stopping
//! when it is down. The caller makes each attempt, and says what came of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::{Instant, sleep_until};

use crate::domain::{letter::Status, replay::Attempt, time::Time};

/// Requests in a second, unless a person asks for another rate.
pub const RATE: f64 = 5.0;
/// This many attempts in a row that find the target down end it.
const PLAINLY_DOWN: u32 = 5;

pub struct Bulk {
    ids: Vec<i64>,
    index: usize,
    spacing: Duration,
    next_at: Instant,
    down: u32,
    outcomes: BTreeMap<&'static str, usize>,
}

impl Bulk {
    /// The ids of letters, given with when each first failed, in the order in which the newest data is sent last.
    pub fn oldest_first(letters: impl Iterator<Item = (Time, i64)>) -> Vec<i64> {
        letters.collect::<BTreeSet<_>>().into_iter().map(|(_, id)| id).collect()
    }

    pub fn new(ids: Vec<i64>, rate: f64) -> Bulk {
        let spacing = Duration::from_secs_f64(1.0 / rate);
        Bulk { ids, index: 0, spacing, next_at: Instant::now(), down: 0, outcomes: BTreeMap::new() }
    }

    /// The letter to replay next, once its time has come.
    pub async fn next(&mut self) -> Option<i64> {
        let id = *self.ids.get(self.index).filter(|_| self.down < PLAINLY_DOWN)?;
        // The timer's step is a millisecond, which even a time that has passed would wait for.
        if self.next_at > Instant::now() {
            sleep_until(self.next_at).await;
        }
        self.next_at = Instant::now() + self.spacing;
        Some(id)
    }

    /// Where that letter is among them: `3/20`.
    pub fn progress(&self) -> String {
        format!("{}/{}", self.index + 1, self.ids.len())
    }

    /// That letter could not be replayed, and its target heard nothing.
    pub fn not_sent(&mut self) {
        self.next_at = Instant::now();
        self.count("not sent");
    }

    /// That letter has `status` after `attempt`. If there is a rest before the next, this gives a sentence about it.
    pub fn attempted(&mut self, status: Status, attempt: &Attempt) -> Option<String> {
        self.down = if attempt.target_down { self.down + 1 } else { 0 };
        let rest = attempt.retry_after.filter(|_| self.ids.len() > 1 && self.down < PLAINLY_DOWN);
        let tried_again = rest.is_some() && status == Status::Waiting && attempt.target_down;
        if !tried_again {
            self.count(status.as_str());
        }
        let rest = rest.filter(|_| self.index < self.ids.len())?;
        self.next_at = self.next_at.max(Instant::now() + rest.duration());
        Some(format!("The target asks for {} of rest.", rest.rough()))
    }

    fn count(&mut self, outcome: &'static str) {
        *self.outcomes.entry(outcome).or_default() += 1;
        self.index += 1;
    }

    /// What became of the letters, or why that is not good.
    pub fn end(self) -> Result<String, String> {
        if self.down >= PLAINLY_DOWN {
            let left = self.ids.len() - self.index;
            return Err(format!("the target is down, so the replay has stopped with {left} not tried"));
        }
        let counts: Vec<_> = self.outcomes.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
        match self.outcomes.keys().all(|outcome| matches!(*outcome, "resolved" | "replaying")) {
            true => Ok(counts.join(", ")),
            false => Err(format!("not every letter went through: {}", counts.join(", "))),
        }
    }
}
