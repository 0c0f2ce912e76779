//! When a destination may next be written to, and how it has been answering.

use serde::{Deserialize, Serialize};

use super::SendOutcome;
use crate::domain::{
    class::backoff,
    time::{Span, Time},
};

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
    /// Its last answer that was not an acceptance, until one is.
    pub last_failure: Option<String>,
    pub failing_since: Option<Time>,
    pub accepted_at: Option<Time>,
    /// The wait until `next_at` is one that the destination asked for.
    asked_to_wait: bool,
}

/// A limit on several destinations together: ten messages at once, and then one every `earns_one`.
#[derive(Clone, Copy, Debug)]
pub struct SharedLimit {
    /// Its `Pace` is stored under this, as a destination's is.
    pub name: &'static str,
    pub earns_one: Span,
}

impl SharedLimit {
    pub fn ready_at(self, pace: &Pace) -> Time {
        pace.rested_at - self.earns_one * (Pace::BURST - 1)
    }

    /// Whether the next message is the last for a while, and so should take all that waits.
    pub fn is_nearly_spent(self, pace: &Pace, now: Time) -> bool {
        self.ready_at(pace) + self.earns_one > now
    }

    pub fn spend(self, pace: &mut Pace, now: Time) {
        pace.rested_at = pace.rested_at.max(now) + self.earns_one;
    }
}

impl Pace {
    const BURST: i64 = 10;
    const EARNS_ONE: Span = Span::mins(1);
    const LONGEST_BACKOFF: Span = Span::mins(1);

    /// When a message may next go that is `limited` to one a minute, or one that is not.
    pub fn ready_at(&self, limited: bool) -> Time {
        if limited { self.next_at.max(self.limit_ends_at()) } else { self.next_at }
    }

    /// When it has earned its next message.
    pub fn limit_ends_at(&self) -> Time {
        self.rested_at - Pace::EARNS_ONE * (Pace::BURST - 1)
    }

    /// Whether it can take this many messages before the one-a-minute limit begins.
    pub fn has_room_for(&self, messages: usize, now: Time) -> bool {
        self.rested_at.max(now) + Pace::EARNS_ONE * messages as i64 <= now + Pace::EARNS_ONE * Pace::BURST
    }

    /// What it answered during the present run of attempts, if it has answered at all.
    pub fn recent_failure(&self) -> Option<&str> {
        self.last_failure.as_deref().filter(|_| self.failures > 0)
    }

    /// Notes that an attempt begins. Failures that nothing followed for a while no longer lengthen the wait.
    pub fn begin(&mut self, now: Time) {
        if self.failures > 0 && now - self.next_at > Pace::LONGEST_BACKOFF {
            self.stop_retrying(now);
        }
        self.trying_since.get_or_insert(now);
    }

    /// Ends the wait after a failure, since a person asks or the address may have been mended.
    pub fn retry_now(&mut self, now: Time) {
        self.next_at = self.next_at.min(now);
    }

    /// For a restart or a new configuration. A short wait that was asked for is a rate limit, and is kept. A long one
    /// must not silence an address that may be another by now; the same one will ask again.
    pub fn start_afresh(&mut self, now: Time) {
        let is_rate_limited = self.asked_to_wait && self.next_at - now <= Pace::LONGEST_BACKOFF;
        if self.failures > 0 && !is_rate_limited {
            self.retry_now(now);
        }
    }

    fn stop_retrying(&mut self, next_at: Time) {
        self.next_at = next_at;
        self.failures = 0;
        self.trying_since = None;
        self.asked_to_wait = false;
    }

    /// Notes what came of a message. `spacing` is the destination's; `jitter` is from 0 to 1.
    pub fn record(&mut self, outcome: &SendOutcome, limited: bool, spacing: Span, jitter: f64, now: Time) {
        self.last_failure = outcome.failure().map(String::from);
        self.failing_since = outcome.failure().map(|_| self.failing_since.unwrap_or(now));
        match outcome {
            SendOutcome::Accepted => {
                self.accepted_at = Some(now);
                if limited {
                    self.rested_at = self.rested_at.max(now) + Pace::EARNS_ONE;
                }
                self.stop_retrying(now + spacing);
            }
            SendOutcome::Refused { .. } => self.stop_retrying(now + spacing),
            SendOutcome::RetryLater { after, .. } => {
                self.failures += 1;
                let wait = backoff(Span::secs(1), self.failures, Pace::LONGEST_BACKOFF);
                let wait = Span(wait.0 + (wait.0 as f64 * jitter / 4.0) as i64).min(Pace::LONGEST_BACKOFF);
                self.next_at = now + wait.max(after.unwrap_or_default());
                self.asked_to_wait = after.is_some();
            }
        }
    }
}
