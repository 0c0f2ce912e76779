//! The topic of a subject's status: openings, further kinds, reminders, flapping and recoveries.
//!
//! Its one rule is that the last word that people heard is the truth.

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::domain::{
    incident::{Incident, Kind},
    is_default,
    subject::Subject,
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
    pub(super) flapping: bool,
    /// When the last three incidents opened.
    #[serde(skip_serializing_if = "is_default")]
    openings: Vec<Time>,
    /// When an incident last opened or resolved.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) changed_at: Time,
    /// When the last error was told that stood in for a failed run. It does so only once.
    #[serde(skip_serializing_if = "is_default")]
    spoken_for_at: Option<Time>,
    /// The last recovery, until it is told.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) recovery: Option<Recovery>,
    /// When someone acknowledged the flapping. That holds for all its incidents, until it ends.
    #[serde(skip_serializing_if = "is_default")]
    flapping_acknowledged_at: Option<Time>,
    /// The open incident is a logged failure that no other subject's alert covers.
    #[serde(skip_serializing_if = "is_default")]
    owns_failure: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Recovery {
    pub incident_id: i64,
    pub from: Kind,
    pub since: Time,
    pub seen: String,
    /// Nothing was mended: a person said that what was seen is normal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Say {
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

    pub fn is_flapping(&self) -> bool {
        self.flapping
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

    /// Notes that people have heard of this trouble from a message that this topic did not make, such as a summary of
    /// several workflows. Its reminders and its recovery then follow as usual.
    pub fn heard_of(&mut self, kind: Kind, now: Time) {
        if !self.known.contains(&kind) {
            self.known.push(kind);
        }
        self.told_at = now;
    }

    /// Makes the open logged failure this subject's own to tell. Until then another alert is taken to cover it, as a
    /// sub-workflow's covers its caller's.
    pub fn own_failure(&mut self) {
        self.owns_failure = true;
    }

    /// As `own_failure`, where an alert about another subject's error went out at `error_told_at`.
    pub fn share_failure(&mut self, error_told_at: Option<Time>, now: Time) {
        self.own_failure();
        if error_told_at > Some(self.told_at) {
            self.heard_of(Kind::Failed, now);
        }
    }

    pub(in crate::domain) fn opened(&mut self, incident: &mut Incident) {
        self.changed_at = incident.opened_at;
        self.owns_failure = false;
        self.openings.drain(..self.openings.len().saturating_sub(2));
        self.openings.push(incident.opened_at);
        incident.acknowledged_at = self.flapping_acknowledged_at.filter(|_| self.flapping);
    }

    pub(in crate::domain) fn resolved(&mut self, incident: &Incident, seen: String, now: Time) {
        self.changed_at = now;
        let from = incident.trouble.kind;
        let since = incident.trouble.answered_at.unwrap_or(incident.opened_at);
        let recovery = Recovery { incident_id: incident.id, from, since, seen, accepted: false };
        // A hold may have kept the failure's error back. Once that is told, this must follow it.
        self.recovery = (self.believed_unwell() || from == Kind::Failed).then_some(recovery);
    }

    /// Marks the incident that has just resolved as accepted. That is a person's last word, so it ends any flapping.
    pub(in crate::domain) fn accepted(&mut self) {
        self.recovery.iter_mut().for_each(|recovery| recovery.accepted = true);
        self.flapping = false;
        self.openings.clear();
    }

    pub(in crate::domain) fn acknowledged(&mut self, now: Time) {
        if self.flapping {
            self.flapping_acknowledged_at.get_or_insert(now);
        }
    }

    pub fn is_acknowledged(&self, subject: &Subject) -> bool {
        let incident = subject.state.incident.as_ref();
        self.flapping_acknowledged_at.or(incident.and_then(|incident| incident.acknowledged_at)).is_some()
    }

    /// Whether repeats of errors that people know of would only be reminders that they do not want.
    pub(super) fn hushes_repeats(&self, subject: &Subject) -> bool {
        self.known.contains(&Kind::Failed) && (self.flapping || self.is_acknowledged(subject))
    }

    /// Lets the last alert about one of the subject's errors stand for a failed run, if it is about the same fault.
    pub(super) fn let_error_stand_in(&mut self, incident: &Incident, error_told_at: Option<Time>, now: Time) {
        let Some(at) = error_told_at.filter(|_| error_told_at != self.spoken_for_at) else { return };
        // A poll can find a failure long after the workflow's error handler has reported it.
        let is_same_fault = if incident.trouble.logged { at >= self.told_at } else { now - at <= SAME_FAULT };
        if is_same_fault && incident.trouble.kind == Kind::Failed && !self.known.contains(&Kind::Failed) {
            self.error_spoke(at, now);
        }
    }

    /// Notes an alert about errors that were last seen at `last_seen_at`. Gives the incident that it speaks for.
    pub(super) fn error_was_told(&mut self, subject: &Subject, last_seen_at: Time, now: Time) -> Option<i64> {
        let incident_id = match (&subject.state.incident, &self.recovery) {
            (Some(open), _) if open.trouble.logged => open.id,
            (Some(open), _) if open.trouble.kind == Kind::Failed && !self.known.contains(&Kind::Failed) => open.id,
            (None, Some(over)) if over.from == Kind::Failed && last_seen_at <= self.changed_at => over.incident_id,
            _ => return None,
        };
        self.error_spoke(now, now);
        Some(incident_id)
    }

    fn error_spoke(&mut self, error_told_at: Time, now: Time) {
        self.heard_of(Kind::Failed, now);
        self.spoken_for_at = Some(error_told_at);
    }

    pub(super) fn rewind(&mut self, now: Time) {
        self.told_at = self.told_at.min(now);
        self.changed_at = self.changed_at.min(now);
        self.openings.retain(|opened| *opened <= now);
    }

    /// Puts the next reminder off, since the clock has come forward `by` this much and no time has passed.
    pub(in crate::domain) fn put_off(&mut self, by: Span, now: Time) {
        if self.believed_unwell() {
            self.told_at = now.min(self.told_at + by);
        }
    }

    /// What is to be said next, and when.
    fn next(&self, subject: &Subject, settings: &Settings) -> Option<(Time, Say)> {
        let incident = subject.state.incident.as_deref();
        let reminder = |say| (!self.is_acknowledged(subject)).then_some((self.told_at + settings.remind_every, say));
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
            _ if self.known.contains(&trouble.kind) => reminder(Say::Reminder),
            _ if trouble.logged && !self.owns_failure => None,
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

    /// What is to be said by `now`.
    pub(super) fn due(&self, subject: &Subject, settings: &Settings, now: Time) -> Option<Say> {
        match self.next(subject, settings).filter(|(at, _)| *at <= now)?.1 {
            // It was held back for so long that it has stopped flapping.
            Say::Flapping if now >= self.changed_at + settings.repeat_after => {
                Some(subject.open_kind().map_or(Say::Recovered, |_| Say::Opened))
            }
            say => Some(say),
        }
    }

    pub(super) fn said(&mut self, say: Say, subject: &Subject, now: Time) {
        self.told_at = now;
        self.flapping = say == Say::Flapping;
        if let Some(kind) = subject.open_kind() {
            self.heard_of(kind, now);
        }
        if !self.flapping {
            self.flapping_acknowledged_at = None;
        }
        if say == Say::Recovered {
            self.known.clear();
            self.recovery = None;
        }
    }
}
