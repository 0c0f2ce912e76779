//! Who has an alert: the role of each copy, and when a destination may next be written to.

use serde::{Deserialize, Serialize};

use super::{
    class::backoff,
    time::{Span, Time},
};

/// An alert that nobody has after this long is undelivered.
pub const UNDELIVERED_AFTER: Span = Span::mins(10);
/// How long a copy that was refused outright steps aside.
pub const REFUSED_RETRY: Span = Span::hours(1);
/// Once someone has an alert, its other copies expire after this long.
pub const COPIES_EXPIRE: Span = Span::days(3);

words! {
    pub enum Role {
        /// Email stands in when it fails.
        Chat = "chat",
        /// An email that goes only if a chat fails.
        Fallback = "fallback",
        /// It goes whatever becomes of the others.
        Always = "always",
    }
}

words! {
    pub enum State {
        /// A fallback that is not needed yet.
        Standby = "standby",
        Pending = "pending",
        Delivered = "delivered",
        Cancelled = "cancelled",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum SendOutcome {
    Accepted,
    RetryLater {
        after: Option<Span>,
        why: String,
    },
    /// Retrying cannot mend it.
    Refused {
        why: String,
    },
}

/// A destination may take ten messages a second apart, then earns one a minute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// When it will have earned all ten back.
    rested_at: Time,
    next_at: Time,
    failures: i64,
    /// When the first attempt began that has not been followed by an acceptance.
    pub trying_since: Option<Time>,
    pub last_failure: Option<String>,
}

impl Pace {
    const BURST: i64 = 10;
    const EARNS_ONE: Span = Span::mins(1);

    /// When a message may next go that is `limited` to one a minute, or one that is not.
    pub fn ready_at(&self, limited: bool) -> Time {
        if limited { self.next_at.max(self.limit_ends_at()) } else { self.next_at }
    }

    /// When it has earned its next message.
    pub fn limit_ends_at(&self) -> Time {
        self.rested_at - Pace::EARNS_ONE * (Pace::BURST - 1)
    }

    /// Notes that an attempt begins. Failures that nothing followed for a while are forgotten.
    pub fn begin(&mut self, now: Time) {
        if self.failures > 0 && now - self.next_at > Span::mins(1) {
            *self = Pace { rested_at: self.rested_at, ..Pace::default() };
        }
        self.trying_since.get_or_insert(now);
    }

    /// Notes what came of a message. `spacing` is the destination's; `jitter` is from 0 to 1.
    pub fn record(&mut self, outcome: &SendOutcome, limited: bool, spacing: Span, jitter: f64, now: Time) {
        let settled = Pace { rested_at: self.rested_at, next_at: now + spacing, ..Pace::default() };
        match outcome {
            SendOutcome::Accepted if limited => {
                *self = Pace { rested_at: self.rested_at.max(now) + Pace::EARNS_ONE, ..settled }
            }
            SendOutcome::Accepted | SendOutcome::Refused { .. } => *self = settled,
            SendOutcome::RetryLater { after, why } => {
                self.failures += 1;
                let wait = backoff(Span::secs(1), self.failures, Span::secs(60));
                let wait = Span(wait.0 + (wait.0 as f64 * jitter / 4.0) as i64).min(Span::secs(60));
                self.next_at = now + wait.max(after.unwrap_or_default());
                self.last_failure = Some(why.clone());
            }
        }
    }
}
