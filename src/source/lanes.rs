//! Bounds the connections to each source, without letting checks that hang hold up those that answer.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

const QUICK_PLACES: usize = 12;
const SLOW_PLACES: usize = 20;
/// A fetch that takes longer gives up its quick place.
const QUICK: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Lanes(Mutex<HashMap<String, Arc<Lane>>>);

pub(super) struct Lane {
    quick: Semaphore,
    slow: Semaphore,
    /// The checks whose last fetch was slow.
    slow_checks: Mutex<HashSet<String>>,
}

impl Lanes {
    pub(super) fn of(&self, origin: String) -> Arc<Lane> {
        let quick = Semaphore::new(QUICK_PLACES);
        let slow = Semaphore::new(SLOW_PLACES);
        let mut lanes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        lanes.entry(origin).or_insert_with(|| Arc::new(Lane { quick, slow, slow_checks: Mutex::default() })).clone()
    }
}

impl Lane {
    /// Runs `fetch` in a quick place, unless `check` was slow last time. One that lingers there moves
    /// to a slow place or, if none is free, is dropped and run again when one is.
    pub(super) async fn run<F: Future>(&self, check: &str, fetch: impl Fn() -> F) -> F::Output {
        let slow_checks = || self.slow_checks.lock().unwrap_or_else(PoisonError::into_inner);
        if !slow_checks().contains(check) {
            let quick_place = self.quick.acquire().await;
            let mut first = pin!(fetch());
            if let Ok(outcome) = timeout(QUICK, &mut first).await {
                return outcome;
            }
            slow_checks().insert(check.into());
            if let Ok(_slow_place) = self.slow.try_acquire() {
                drop(quick_place);
                return first.await;
            }
        }
        let _slow_place = self.slow.acquire().await;
        let started = Instant::now();
        let outcome = fetch().await;
        if started.elapsed() < QUICK {
            slow_checks().remove(check);
        }
        outcome
    }
}
