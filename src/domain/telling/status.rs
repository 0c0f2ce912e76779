//! The topic of a subject's status: openings, further kinds, reminders, flapping and recoveries.

use serde::{Deserialize, Serialize};

use super::{Occasion, Settings};
use crate::domain::{
    alert::{Alert, Event},
    incident::{Incident, Kind},
    is_default,
    subject::Subject,
    text,
    time::{Span, Time},
};

/// A failed run is not told this soon after an error of its workflow.
const SAME_FAULT: Span = Span::mins(1);
/// How long a dependant waits for its parent to show the same fault.
const PARENT_MAY_FOLLOW: Span = Span::secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topic {
    /// The kinds of trouble that people know of. With none, they believe that all is well.
    #[serde(skip_serializing_if = "is_default")]
    known: Vec<Kind>,
    #[serde(skip_serializing_if = "is_default")]
    told_at: Time,
    #[serde(skip_serializing_if = "is_default")]
    flapping: bool,
    /// When the last three incidents opened.
    #[serde(skip_serializing_if = "is_default")]
    openings: Vec<Time>,
    /// When an incident last opened or resolved.
    #[serde(skip_serializing_if = "is_default")]
    changed_at: Time,
    /// When the last error was told that stood in for a failed run. It does so only once.
    #[serde(skip_serializing_if = "is_default")]
    spoken_for_at: Option<Time>,
    /// The last recovery, until it is told.
    #[serde(skip_serializing_if = "is_default")]
    recovery: Option<Recovery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Recovery {
    incident_id: i64,
    from: Kind,
    since: Time,
    seen: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Say {
    Opened,
    Changed,
    Reminder,
    Flapping,
    Recovered,
}

impl Topic {
    pub fn believed_unwell(&self) -> bool {
        !self.known.is_empty()
    }

    /// The latest kind of trouble that people know of.
    pub fn last_known(&self) -> Option<Kind> {
        self.known.last().copied()
    }

    /// Ends a dependant's wait for its parent, since its incident is about to resolve and would never be told.
    pub fn stop_waiting(&mut self) {
        if !self.believed_unwell() {
            self.changed_at = self.changed_at - PARENT_MAY_FOLLOW;
        }
    }

    pub(in crate::domain) fn opened(&mut self, incident: &Incident) {
        self.changed_at = incident.opened_at;
        if !incident.trouble.logged {
            self.openings.drain(..self.openings.len().saturating_sub(2));
            self.openings.push(incident.opened_at);
        }
    }

    pub(in crate::domain) fn resolved(&mut self, incident: &Incident, seen: String, now: Time) {
        self.changed_at = now;
        let recovery =
            Recovery { incident_id: incident.id, from: incident.trouble.kind, since: incident.opened_at, seen };
        self.recovery = self.believed_unwell().then_some(recovery);
    }

    pub(super) fn know_of_failure(&mut self, error_told_at: Option<Time>) {
        if error_told_at > Some(self.told_at) && !self.believed_unwell() {
            self.known.push(Kind::Failed);
        }
    }

    pub(super) fn rewind(&mut self, now: Time) {
        (self.told_at, self.changed_at) = (self.told_at.min(now), self.changed_at.min(now));
        self.openings.retain(|opened| *opened <= now);
    }

    /// What is to be said next, and when.
    fn next(&self, subject: &Subject, settings: &Settings) -> Option<(Time, Say)> {
        let incident = subject.state.incident.as_deref();
        let reminder = |say| {
            let acknowledged = incident.is_some_and(|incident| incident.acknowledged_at.is_some());
            (!acknowledged).then_some((self.told_at + settings.remind_every, say))
        };
        if self.flapping {
            let steady = (self.changed_at + settings.repeat_after, incident.map_or(Say::Recovered, |_| Say::Changed));
            return Some(reminder(Say::Flapping).filter(|(at, _)| *at < steady.0).unwrap_or(steady));
        }
        let Some(Incident { trouble, .. }) = incident else {
            return self.believed_unwell().then_some((self.changed_at, Say::Recovered));
        };
        let third = matches!(self.openings[..], [first, _, last] if last - first <= settings.repeat_after);
        let wait = if subject.rules.depends_on.is_empty() { Span::ZERO } else { PARENT_MAY_FOLLOW };
        match () {
            _ if trouble.logged => None,
            _ if self.known.contains(&trouble.kind) => reminder(Say::Reminder),
            _ if self.believed_unwell() => Some((self.changed_at, Say::Changed)),
            _ => Some((self.changed_at + wait, if third { Say::Flapping } else { Say::Opened })),
        }
    }

    pub(super) fn tell_at(&self, subject: &Subject, settings: &Settings) -> Option<Time> {
        self.next(subject, settings).map(|(at, _)| at)
    }

    /// When an incident that people do not know of will be told.
    pub(super) fn opens_at(&self, subject: &Subject, settings: &Settings) -> Option<Time> {
        self.tell_at(subject, settings).filter(|_| !self.believed_unwell() && !self.flapping)
    }

    pub(super) fn tell(
        &mut self,
        subject: &Subject,
        error_told_at: Option<Time>,
        occasion: &Occasion,
    ) -> Option<Alert> {
        let Occasion { settings, now, .. } = *occasion;
        let open = subject.open_kind();
        let error_spoke = error_told_at.is_some_and(|at| now - at <= SAME_FAULT) && error_told_at != self.spoken_for_at;
        if open == Some(Kind::Failed) && error_spoke && !self.known.contains(&Kind::Failed) {
            self.known.push(Kind::Failed);
            (self.told_at, self.spoken_for_at) = (now, error_told_at);
        }
        let say = match self.next(subject, settings).filter(|(at, _)| *at <= now)?.1 {
            // It was held back for so long that it has stopped flapping.
            Say::Flapping if now >= self.changed_at + settings.repeat_after => {
                open.map_or(Say::Recovered, |_| Say::Opened)
            }
            say => say,
        };
        let alert = self.word(say, subject, occasion);
        self.told_at = now;
        self.flapping = say == Say::Flapping;
        self.known.extend(open.filter(|kind| !self.known.contains(kind)));
        if say == Say::Recovered {
            (self.known, self.recovery) = (Vec::new(), None);
        }
        Some(alert)
    }

    fn word(&self, say: Say, subject: &Subject, occasion: &Occasion) -> Alert {
        let Occasion { settings, now, letters_waiting, .. } = *occasion;
        let (name, zone) = (&subject.name, subject.rules.zone(&settings.zone));
        let incident = subject.state.incident.as_deref();
        let kind = subject.open_kind().or(self.recovery.as_ref().map(|recovery| recovery.from)).unwrap_or(Kind::Failed);
        let (event, title) = match say {
            Say::Opened => (Event::Opened, format!("{name} {}", kind.predicate())),
            Say::Changed if self.flapping => {
                (Event::Changed, format!("{name} {}, and has stayed that way", kind.predicate()))
            }
            Say::Changed => (Event::Changed, format!("{name} {}", kind.predicate())),
            Say::Reminder => (Event::Reminder, format!("Reminder: {name} {}", kind.predicate())),
            Say::Flapping if self.flapping => (Event::Reminder, format!("Reminder: {name} is flapping")),
            Say::Flapping => (Event::Opened, format!("{name} is flapping")),
            Say::Recovered => (Event::Resolved, format!("{name} has recovered")),
        };
        let mut alert = subject.alert(event, kind.as_str(), title, now);
        alert.incident_id =
            incident.map(|open| open.id).or(self.recovery.as_ref().map(|recovery| recovery.incident_id));
        if let Some(Incident { trouble, opened_at, .. }) = incident {
            let log: Vec<_> = trouble.log.lines().collect();
            alert = (alert.field("Expected", &trouble.expected).field("Seen", &trouble.seen))
                .field("Since", zone.show(*opened_at))
                .section("", &trouble.notes)
                .section("End of the log", &log[log.len().saturating_sub(15)..]);
        } else if let Some(Recovery { from, since, seen, .. }) = &self.recovery {
            let lasted = (self.changed_at - *since).rough();
            alert = (alert.field("Seen", seen).field("Since", zone.show(self.changed_at)))
                .field("Was", format!("{from} for {lasted}, from {}", zone.show(*since)));
        }
        let flapping = format!(
            "It keeps failing and recovering. The next alert comes once it has stayed well, or unwell, for {}.",
            settings.repeat_after
        );
        let waiting = format!("{} still waiting.", text::plural(letters_waiting, "dead letter"));
        alert
            .section("", (say == Say::Flapping).then_some(flapping))
            .section("", (letters_waiting > 0).then_some(waiting))
    }
}
