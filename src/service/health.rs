//! Whether this node is well: its database takes writes, and every worker is turning.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

/// A worker that has not turned for this many ticks, a second apart, has stalled.
/// Every wait for the database times out well within that.
const STALLED: u32 = 30;

#[derive(Default)]
pub struct Health(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    /// Ticks since each worker last turned. Unlike a clock, they stand still while the process is frozen.
    idle: BTreeMap<&'static str, u32>,
    database: Option<String>,
    undelivered: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// `ok`, or why it does not take writes.
    pub database: String,
    pub stalled_workers: Vec<String>,
    /// Alerts that nobody has after ten minutes.
    pub undelivered: i64,
}

impl Status {
    pub fn is_healthy(&self) -> bool {
        self.database == "ok" && self.stalled_workers.is_empty()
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

    pub(super) fn set_undelivered(&self, count: i64) {
        self.inner().undelivered = count;
    }

    pub fn status(&self) -> Status {
        let inner = self.inner();
        let stalled = inner.idle.iter().filter(|(_, ticks)| **ticks >= STALLED).map(|(worker, _)| worker.to_string());
        let database = inner.database.clone().unwrap_or_else(|| "ok".into());
        Status { database, stalled_workers: stalled.collect(), undelivered: inner.undelivered }
    }
}
