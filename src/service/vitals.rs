//! What this node has done since it started, for `/metrics`. Nothing here names a subject or a client.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::{Error, Result};
use crate::domain::time::Time;

#[derive(Default)]
pub struct Vitals(Mutex<Figures>);

#[derive(Clone, Default)]
pub struct Figures {
    /// By the kind of work, such as `delivery` or `check`.
    pub workers: BTreeMap<String, Worker>,
    /// Sends that were not accepted, by the kind of channel.
    pub failed_sends: BTreeMap<&'static str, u64>,
    pub polls: Timing,
    pub ping_commits: Timing,
}

#[derive(Clone, Default)]
pub struct Worker {
    pub errors: u64,
    pub last_success_at: Option<Time>,
}

#[derive(Clone, Default)]
pub struct Timing {
    pub count: u64,
    pub total: Duration,
}

impl Timing {
    fn add(&mut self, took: Duration) {
        self.count += 1;
        self.total += took;
    }
}

/// The kind of a piece of work: `check` for `check orders-are-fresh`.
pub(super) fn kind_of(work: &str) -> &str {
    work.split(' ').next().unwrap_or(work)
}

impl Vitals {
    fn lock(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn figures(&self) -> Figures {
        self.lock().clone()
    }

    pub fn count_work<T>(&self, work: &str, outcome: &Result<T>, now: Time) {
        let mut figures = self.lock();
        let worker = figures.workers.entry(kind_of(work).into()).or_default();
        match outcome {
            Ok(_) => worker.last_success_at = Some(now),
            Err(Error::NotLeading) => {}
            Err(_) => worker.errors += 1,
        }
    }

    /// An accepted send makes the channel's figure start at 0, so that Prometheus sees its first failure as a rise.
    pub(super) fn count_send(&self, channel: &'static str, was_accepted: bool) {
        *self.lock().failed_sends.entry(channel).or_default() += u64::from(!was_accepted);
    }

    pub(super) fn count_poll(&self, took: Duration) {
        self.lock().polls.add(took);
    }

    pub(super) fn count_ping_commit(&self, took: Duration) {
        self.lock().ping_commits.add(took);
    }
}
