//! The one source of the time of day, which tests can set.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicI64, Ordering},
    },
    time::Instant,
};

use crate::domain::{
    monitor::Gap,
    time::{Span, Time},
};

/// How long the system's clock must keep to a jump before it is believed.
const BELIEVED_AFTER: Span = Span::secs(30);

#[derive(Clone, Debug)]
pub struct Clock(Arc<Source>);

#[derive(Debug)]
enum Source {
    System { started: Instant, steadier: Mutex<Steadier> },
    Stopped(AtomicI64),
}

/// Rides out a clock that jumps and comes back, by counting on from where it was.
#[derive(Debug, Default)]
pub struct Steadier {
    /// What the clock that is believed read at the start. It is absent until the first reading.
    origin: Option<Time>,
    doubt: Option<Doubt>,
}

/// A jump that is not believed yet.
#[derive(Clone, Copy, Debug)]
struct Doubt {
    /// What the clock would have read at the start, if the jump is right.
    origin: Time,
    /// How long after the start it was first seen.
    since: Span,
}

impl Steadier {
    /// The time to go by, when the system's clock reads `wall` and `elapsed` has really passed since the start.
    pub fn read(&mut self, wall: Time, elapsed: Span) -> Time {
        let origin = wall - elapsed;
        let agrees = |other: Time| (origin - other).0.abs() <= Gap::SHORTEST.0;
        if let Some(believed) = self.origin.filter(|believed| !agrees(*believed)) {
            let doubt = self.doubt.filter(|doubt| agrees(doubt.origin)).unwrap_or(Doubt { origin, since: elapsed });
            if elapsed.0 - doubt.since.0 < BELIEVED_AFTER.0 {
                self.doubt = Some(doubt);
                return believed + elapsed;
            }
        }
        *self = Steadier { origin: Some(origin), doubt: None };
        wall
    }
}

impl Clock {
    pub fn system() -> Clock {
        Clock(Arc::new(Source::System { started: Instant::now(), steadier: Mutex::default() }))
    }

    /// A clock that moves only when it is set.
    pub fn stopped_at(time: Time) -> Clock {
        Clock(Arc::new(Source::Stopped(AtomicI64::new(time.0))))
    }

    pub fn now(&self) -> Time {
        match &*self.0 {
            Source::Stopped(time) => Time(time.load(Ordering::SeqCst)),
            Source::System { started, steadier } => {
                let mut steadier = steadier.lock().unwrap_or_else(PoisonError::into_inner);
                steadier.read(jiff::Timestamp::now().into(), started.elapsed().into())
            }
        }
    }

    /// Whether the system's clock had jumped at the last reading, so that times from outside cannot be judged.
    pub fn is_in_doubt(&self) -> bool {
        let Source::System { steadier, .. } = &*self.0 else { return false };
        steadier.lock().unwrap_or_else(PoisonError::into_inner).doubt.is_some()
    }

    /// Moves a stopped clock, and every clone of it. The system's clock is left alone.
    pub fn set(&self, time: Time) {
        if let Source::Stopped(stopped) = &*self.0 {
            stopped.store(time.0, Ordering::SeqCst);
        }
    }
}
