//! What people should be told. A topic remembers what they last heard; comparing that with what
//! is true gives an alert, a later time to look again, or nothing.

pub mod errors;
pub mod hold;
pub mod letters;
pub mod status;

use serde::{Deserialize, Serialize};

use super::{
    alert::{Alert, Event},
    error::LoggedError,
    is_default,
    subject::Subject,
    time::{Span, Time, Zone, earliest},
};

/// The `[alerts]` table, and the zone of the times in messages.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub fallback_after: Span,
    pub remind_every: Span,
    pub repeat_after: Span,
    #[serde(skip)]
    pub zone: Zone,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            fallback_after: Span::secs(30),
            remind_every: Span::hours(24),
            repeat_after: Span::hours(1),
            zone: Zone::UTC,
        }
    }
}

/// The topics of one subject.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    #[serde(skip_serializing_if = "is_default")]
    pub status: status::Topic,
    #[serde(skip_serializing_if = "is_default")]
    pub errors: errors::Topic,
    #[serde(skip_serializing_if = "is_default")]
    pub letters: letters::Topic,
}

impl Told {
    /// For a failure that the error log speaks for: people know of it if they have heard of an error since
    /// they last heard of the status.
    pub(super) fn error_log_spoke(&mut self) {
        self.status.know_of_failure(self.errors.told_at);
    }

    pub(super) fn rewind(&mut self, now: Time) {
        self.status.rewind(now);
        self.errors.rewind(now);
        self.letters.rewind(now);
    }
}

/// What a topic needs to know to speak.
pub struct Occasion<'a> {
    pub settings: &'a Settings,
    pub now: Time,
    /// The subject's errors that have something untold.
    pub errors: &'a mut [LoggedError],
    /// How many of its dead letters wait. Only a recovery uses it.
    pub letters_waiting: i64,
}

impl Subject {
    /// When there is next something to tell.
    pub fn tell_at(&self, settings: &Settings) -> Option<Time> {
        let told = &self.state.told;
        let letters_at =
            told.letters.tell_at(settings).and_then(|at| Some(at).max(told.status.opens_at(self, settings)));
        earliest([told.status.tell_at(self, settings), told.errors.tell_at, letters_at])
    }

    /// Everything that is to be told by now. Errors go first, since one can speak for a failed run,
    /// and letters last, since an incident's alert can speak for them.
    pub fn tell(&mut self, occasion: &mut Occasion) -> Vec<Alert> {
        let mut told = std::mem::take(&mut self.state.told);
        let mut alerts = told.errors.tell(self, occasion);
        if let Some(alert) = told.status.tell(self, told.errors.told_at, occasion) {
            let about_trouble = matches!(alert.event, Event::Opened | Event::Changed);
            alerts.push(if about_trouble { told.letters.name_in(alert, occasion.now) } else { alert });
        }
        if told.status.opens_at(self, occasion.settings).is_none() {
            alerts.extend(told.letters.tell(self, occasion));
        }
        self.state.told = told;
        alerts
    }

    /// The start of an alert about this subject.
    pub fn alert(&self, event: Event, kind: &str, title: impl AsRef<str>, at: Time) -> Alert {
        Alert { subject: Some(self.name.clone()), urgent: self.rules.urgent, ..Alert::new(event, kind, title, at) }
    }
}
