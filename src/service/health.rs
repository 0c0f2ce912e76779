//! Whether this node is well: its database takes writes, and every worker is turning and getting its work done.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

use super::{Error, Result, vitals::kind_of};
use crate::domain::time::{Span, Time};

/// A worker that has not turned for this many ticks, a second apart, has stalled.
/// Every wait for the database times out well within that.
const STALLED: u32 = 30;
/// Work that has failed for a reason that may pass is a fault once it has not succeeded for this long.
const MAY_PASS_FOR: Span = Span::secs(15);

#[derive(Default)]
pub struct Health(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    /// Ticks since each worker last turned. Unlike a clock, they stand still while the process is frozen.
    idle: BTreeMap<&'static str, u32>,
    database: Option<String>,
    no_room: Option<String>,
    undelivered: i64,
    /// By the name of the worker or job, until its next success.
    failures: BTreeMap<String, Failure>,
    has_repaired: bool,
}

struct Failure {
    since: Time,
    is_lasting: bool,
    why: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// `ok`, or why it does not take writes.
    pub database: String,
    pub stalled_workers: Vec<String>,
    /// The work that keeps failing, each with its cause.
    #[serde(default)]
    pub failing: Vec<String>,
    /// Alerts that nobody has after ten minutes.
    pub undelivered: i64,
}

impl Status {
    pub fn is_healthy(&self) -> bool {
        self.database == "ok" && self.stalled_workers.is_empty() && self.failing.is_empty()
    }

    /// All that is wrong, on one line.
    pub fn trouble(&self) -> String {
        let database = Some(self.database.clone()).filter(|database| database != "ok");
        let stalled = self.stalled_workers.iter().map(|worker| format!("{worker} has stalled"));
        database.into_iter().chain(stalled).chain(self.failing.clone()).collect::<Vec<_>>().join("; ")
    }
}

impl Health {
    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn turned(&self, worker: &'static str) {
        self.inner().idle.insert(worker, 0);
    }

    pub fn tick(&self) {
        self.inner().idle.values_mut().for_each(|ticks| *ticks += 1);
    }

    pub(super) fn set_database_trouble(&self, why: Option<String>) {
        self.inner().database = why;
    }

    /// Why the last ping or alive mark could not be written, until a mark succeeds.
    pub(super) fn database_trouble(&self) -> Option<String> {
        self.inner().database.clone()
    }

    /// Notes how a worker's turn, or a job, has ended.
    pub fn record<T>(&self, work: &str, outcome: &Result<T>, now: Time) {
        let failures = &mut self.inner().failures;
        match outcome {
            Ok(_) | Err(Error::NotLeading) => drop(failures.remove(work)),
            Err(error) => {
                let since = failures.get(work).map_or(now, |earlier| earlier.since);
                let is_lasting = matches!(error, Error::Broken(_)) || now - since >= MAY_PASS_FOR;
                failures.insert(work.into(), Failure { since, is_lasting, why: error.to_string() });
            }
        }
    }

    pub(super) fn forget_failures(&self) {
        self.inner().failures.clear();
    }

    pub(super) fn set_no_room(&self, why: Option<String>) {
        self.inner().no_room = why;
    }

    /// Notes that rows were mended, so that the configuration is applied to them again.
    pub(super) fn note_repaired(&self) {
        self.inner().has_repaired = true;
    }

    pub(super) fn take_repaired(&self) -> bool {
        std::mem::take(&mut self.inner().has_repaired)
    }

    pub(super) fn set_undelivered(&self, count: i64) {
        self.inner().undelivered = count;
    }

    pub fn status(&self) -> Status {
        let inner = self.inner();
        let stalled = inner.idle.iter().filter(|(_, ticks)| **ticks >= STALLED).map(|(worker, _)| worker.to_string());
        let database = inner.database.clone().unwrap_or_else(|| "ok".into());
        // Anyone may ask, so a job is named by its kind alone.
        let describe = |(work, failure): (&String, &Failure)| {
            failure.is_lasting.then(|| format!("{}: {}", kind_of(work), failure.why))
        };
        let mut failing: Vec<_> = inner.failures.iter().filter_map(describe).collect();
        failing.dedup();
        failing.extend(inner.no_room.iter().map(|why| format!("large writes: {why}")));
        Status { database, stalled_workers: stalled.collect(), failing, undelivered: inner.undelivered }
    }
}
