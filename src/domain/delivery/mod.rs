//! Who has an alert: the states of its copies, and when a destination may next be written to.

pub mod backlog;
mod dispatch;
mod outbox;
mod pace;
pub mod thread;

pub use self::{
    dispatch::{Delivery, Dispatch},
    outbox::{Attempt, Queued, take_along},
    pace::{Pace, SharedLimit},
};
use super::time::Span;

/// The destination, and the channel, of alerts that have nowhere else to go.
pub const LOG: &str = "log";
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

impl SendOutcome {
    pub fn failure(&self) -> Option<&str> {
        match self {
            SendOutcome::Accepted => None,
            SendOutcome::RetryLater { why, .. } | SendOutcome::Refused { why } => Some(why),
        }
    }
}

words! {
    /// Who or what reads a channel.
    pub enum Audience {
        Chat = "chat",
        Mailbox = "mailbox",
        /// It gets every alert whole, with no pacing.
        Program = "program",
        /// It gets only trouble and its end, one alert at a time.
        Pager = "pager",
    }
}

impl Role {
    /// The role of a route's own channel, where `has_chat` says whether the route has a chat.
    pub fn of(audience: Audience, has_chat: bool, urgent: bool) -> Role {
        match audience {
            Audience::Chat => Role::Chat,
            Audience::Mailbox if has_chat && !urgent => Role::Fallback,
            Audience::Mailbox | Audience::Program | Audience::Pager => Role::Always,
        }
    }
}

/// The kind of channel that a destination's name starts with: `slack` of `slack (acme)`.
pub fn channel_of(destination: &str) -> &str {
    destination.split_once(' ').map_or(destination, |(channel, _)| channel)
}
