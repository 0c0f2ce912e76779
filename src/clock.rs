//! The one source of the time of day, which tests can set.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use crate::domain::time::Time;

#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<AtomicI64>>);

impl Clock {
    pub fn system() -> Clock {
        Clock(None)
    }

    /// A clock that moves only when it is set.
    pub fn stopped_at(time: Time) -> Clock {
        Clock(Some(Arc::new(AtomicI64::new(time.0))))
    }

    pub fn now(&self) -> Time {
        match &self.0 {
            Some(stopped) => Time(stopped.load(Ordering::SeqCst)),
            None => jiff::Timestamp::now().into(),
        }
    }

    /// Moves a stopped clock, and every clone of it. The system's clock is left alone.
    pub fn set(&self, time: Time) {
        if let Some(stopped) = &self.0 {
            stopped.store(time.0, Ordering::SeqCst);
        }
    }
}
