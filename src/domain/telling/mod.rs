//! What people should be told. A topic remembers what they last heard; comparing that with what
//! is true gives an alert, a later time to look again, or nothing.

pub mod errors;
pub mod escalation;
pub mod hold;
pub mod letters;
pub mod shared;
pub mod status;
mod wording;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use self::{
    errors::{Choice, Untold},
    status::Say,
};
use super::{
    alert::{Alert, AlertKind, Event},
    error::LoggedError,
    incident::{Incident, Kind},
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
    #[serde(skip_serializing_if = "is_default")]
    pub escalation: escalation::Topic,
}

impl Told {
    /// For an incident that resolves under a hold: people may have heard of its error before the hold began.
    pub(super) fn before_resolving(&mut self, incident: &Incident, now: Time) {
        if incident.trouble.logged {
            self.status.let_error_stand_in(incident, self.errors.told_at, now);
        }
    }

    pub(super) fn rewind(&mut self, now: Time) {
        self.status.rewind(now);
        self.errors.rewind(now);
        self.letters.rewind(now);
        self.escalation.rewind(now);
    }
}

/// What a topic needs to know to speak.
pub struct Occasion<'a> {
    pub settings: &'a Settings,
    pub now: Time,
    /// The subject's errors that have something untold, the commonest first. Those that get told are marked so.
    pub errors: &'a mut [Untold],
    /// The errors that `errors::Topic::may_list` names, by id.
    pub error_texts: &'a HashMap<i64, LoggedError>,
    /// How many of its dead letters wait. Only a recovery uses it.
    pub letters_waiting: i64,
}

impl Subject {
    /// When there is next something to tell.
    pub fn tell_at(&self, settings: &Settings) -> Option<Time> {
        let told = &self.state.told;
        let letters_at =
            told.letters.tell_at(settings).and_then(|at| Some(at).max(told.status.opens_at(self, settings)));
        earliest([told.status.tell_at(self, settings), told.errors.tell_at, told.errors.shared_at, letters_at])
    }

    /// Everything that is to be told by now. Errors go first, since one can speak for a failed run,
    /// and letters last, since an incident's alert can speak for them.
    pub fn tell(&mut self, occasion: &mut Occasion) -> Vec<Alert> {
        let mut told = std::mem::take(&mut self.state.told);
        let Occasion { settings, now, .. } = *occasion;
        if let Some(incident) = &self.state.incident {
            told.status.let_error_stand_in(incident, told.errors.told_at, now);
        }
        let mut alerts = Vec::new();
        let choice = self.errors_to_tell(&told.status, occasion);
        if let Some((alert, last_seen_at)) = told.errors.tell(self, choice, occasion) {
            let incident_id = last_seen_at.and_then(|at| told.status.error_was_told(self, at, now));
            alerts.push(Alert { incident_id, ..alert });
        }
        if let Some(say) = told.status.due(self, settings, now) {
            let mut alert = told.status.word(say, self, occasion);
            if say == Say::Recovered || told.status.flapping || self.open_kind() == Some(Kind::Failed) {
                alert = told.errors.name_in(alert, occasion);
            }
            if matches!(alert.event, Event::Opened | Event::Changed) {
                let is_in_green_runs = matches!(self.open_kind(), Some(Kind::Empty | Kind::Fields | Kind::Slow));
                alert = self.with_what_changed(alert, now, is_in_green_runs, &settings.zone);
                alert = told.letters.name_in(alert, now);
            }
            told.status.said(say, self, now);
            alerts.push(alert);
        }
        if told.status.opens_at(self, occasion.settings).is_none() {
            alerts.extend(told.letters.tell(self, occasion));
        }
        self.state.told = told;
        alerts
    }

    fn errors_to_tell(&self, status: &status::Topic, occasion: &Occasion) -> Choice {
        match status.due(self, occasion.settings, occasion.now) {
            Some(Say::Opened) if self.has_logged_failure() => Choice::All,
            // These list the repeats themselves.
            Some(Say::Recovered | Say::Flapping) => Choice::DueAndUnknown,
            _ if status.hushes_repeats(self) => Choice::DueAndUnknown,
            _ => Choice::Due,
        }
    }

    /// Whether its open incident is a failure that the error log has.
    pub fn has_logged_failure(&self) -> bool {
        self.state.incident.as_ref().is_some_and(|incident| incident.trouble.logged)
    }

    /// The start of an alert about this subject.
    pub fn alert(&self, event: Event, kind: impl Into<AlertKind>, title: impl AsRef<str>, at: Time) -> Alert {
        Alert { subject: Some(self.name.clone()), urgent: self.rules.urgent, ..Alert::new(event, kind, title, at) }
    }
}
