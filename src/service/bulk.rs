//! Acting on many letters: closing or reopening them, and replaying them without hurting their targets.
//!
//! A replay goes at a steady rate. It rests a target that asks for it and gives up on one that is down, and neither
//! holds up another workflow's letters. The caller makes each attempt, and says what came of it.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::{App, Result, ledger::Ledger, letters, restore};
use crate::domain::{
    letter::Status,
    replay::Attempt,
    text,
    time::{Span, Time},
};

/// Requests in a second, unless a person asks for another rate.
pub const RATE: f64 = 5.0;
/// A target is down once this many attempts in a row have found it so.
const PLAINLY_DOWN: u32 = 5;
/// How many letters one transaction changes, since pings wait for it.
const PER_TRANSACTION: usize = 500;

/// Whether a letter may go from one status to another among many. Closing never rewrites how a closed letter ended,
/// and one whose replay may have arrived is set to waiting only on its own.
pub fn may_become(from: Status, to: Status) -> bool {
    match to {
        Status::Resolved | Status::Abandoned => matches!(from, Status::Waiting | Status::Uncertain),
        Status::Waiting => !from.is_open(),
        Status::Replaying | Status::Uncertain => false,
    }
}

/// Gives `status` to those of the letters that may take it. Returns how many are left with another status.
pub async fn set_status(app: &App, ids: &[i64], status: Status, reason: &str) -> Result<usize> {
    let reason = app.config().masker.head(reason.trim(), 1000);
    let mut left = 0;
    for ids in ids.chunks(PER_TRANSACTION) {
        let mut ledger = Ledger::begin(app).await?;
        restore::check(&mut ledger).await?;
        let mut changed = Vec::new();
        let mut history = Vec::new();
        for mut letter in ledger.tx.letters_by_id(ids).await? {
            if !may_become(letter.status, status) {
                left += usize::from(letter.status != status);
                continue;
            }
            history.push(letters::set_status(&mut letter, status, &reason, ledger.now));
            let slot = ledger.by_id(letter.subject_id).await?;
            history.extend(letters::plan(&mut ledger, slot, &mut letter, Span::ZERO));
            changed.push(letter);
        }
        ledger.tx.save_letters(&changed.iter().collect::<Vec<_>>()).await?;
        ledger.tx.add_history(&history).await?;
        restore::commit_for_good(ledger).await?;
    }
    Ok(left)
}

/// A letter that is to be replayed.
#[derive(Debug, Default, Deserialize)]
pub struct Queued {
    pub id: i64,
    pub workflow: String,
    pub first_failed_at: Time,
}

impl Queued {
    /// In this order the newest data is sent last.
    pub fn oldest_first(letters: impl IntoIterator<Item = Queued>) -> Vec<Queued> {
        let mut letters: Vec<_> = letters.into_iter().collect();
        letters.sort_by_key(|letter| (letter.first_failed_at, letter.id));
        letters.dedup_by_key(|letter| letter.id);
        letters
    }
}

/// One workflow's letters that are still to be sent, and how its target is doing.
struct Target {
    /// Places in `Bulk::ids`.
    places: VecDeque<usize>,
    rests_until: Instant,
    found_down: u32,
}

impl Target {
    fn is_down(&self) -> bool {
        self.found_down >= PLAINLY_DOWN
    }
}

pub struct Bulk {
    ids: Vec<i64>,
    /// By workflow.
    targets: BTreeMap<String, Target>,
    /// The workflow of the letter that `next` gave last.
    current: String,
    spacing: Duration,
    next_at: Instant,
    outcomes: BTreeMap<&'static str, usize>,
}

impl Bulk {
    pub fn new(letters: Vec<Queued>, rate: f64) -> Bulk {
        let now = Instant::now();
        let ids = letters.iter().map(|letter| letter.id).collect();
        let mut targets = BTreeMap::new();
        for (place, letter) in letters.into_iter().enumerate() {
            let fresh = Target { places: VecDeque::new(), rests_until: now, found_down: 0 };
            targets.entry(letter.workflow).or_insert(fresh).places.push_back(place);
        }
        let spacing = Duration::from_secs_f64(1.0 / rate);
        Bulk { ids, targets, current: String::new(), spacing, next_at: now, outcomes: BTreeMap::new() }
    }

    /// The letter to replay next, once its time has come.
    pub async fn next(&mut self) -> Option<i64> {
        let earliest = self.next_at.max(Instant::now());
        let working = self.targets.iter().filter(|(_, target)| !target.is_down());
        let heads = working.filter_map(|(workflow, target)| {
            Some((target.rests_until.max(earliest), *target.places.front()?, workflow))
        });
        let (at, place, workflow) = heads.min()?;
        self.current = workflow.clone();
        // The timer's step is a millisecond, which even a time that has passed would wait for.
        if at > Instant::now() {
            sleep_until(at).await;
        }
        self.next_at = Instant::now() + self.spacing;
        Some(self.ids[place])
    }

    /// Where that letter is among them: `3/20`.
    pub fn progress(&self) -> String {
        format!("{}/{}", self.outcomes.values().sum::<usize>() + 1, self.ids.len())
    }

    /// That letter could not be replayed, and its target heard nothing.
    pub fn not_sent(&mut self) {
        self.next_at = Instant::now();
        self.count("not sent");
    }

    /// That letter has `status` after `attempt`. If its target now rests, this gives a sentence about that.
    pub fn attempted(&mut self, status: Status, attempt: &Attempt) -> Option<String> {
        let target = self.targets.get_mut(&self.current)?;
        target.found_down = if attempt.target_down { target.found_down + 1 } else { 0 };
        let rest = attempt.retry_after.filter(|_| self.ids.len() > 1 && !target.is_down());
        target.rests_until = Instant::now() + rest.unwrap_or_default().duration();
        let is_tried_again = rest.is_some() && status == Status::Waiting && attempt.target_down;
        let has_more = is_tried_again || target.places.len() > 1;
        if !is_tried_again {
            self.count(status.as_str());
        }
        rest.filter(|_| has_more).map(|rest| format!("The target asks for {} of rest.", rest.rough()))
    }

    fn count(&mut self, outcome: &'static str) {
        *self.outcomes.entry(outcome).or_default() += 1;
        if let Some(target) = self.targets.get_mut(&self.current) {
            target.places.pop_front();
        }
    }

    /// What became of the letters, or why that is not good.
    pub fn end(self) -> std::result::Result<String, String> {
        let counts: Vec<_> = self.outcomes.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
        let counts = counts.join(", ");
        let down = self.targets.iter().filter(|(_, target)| target.is_down());
        let down: Vec<_> = down
            .map(|(workflow, target)| format!("{}, with {} not tried", text::one_line(workflow), target.places.len()))
            .collect();
        if !down.is_empty() {
            return Err(format!(
                "the target is down, so the replay has stopped for {}. Tried: {counts}",
                down.join("; ")
            ));
        }
        match self.outcomes.keys().all(|outcome| matches!(*outcome, "resolved" | "replaying")) {
            true => Ok(counts),
            false => Err(format!("not every letter went through: {counts}")),
        }
    }
}
