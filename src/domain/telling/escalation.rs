//! The topic of escalation: an incident that nobody acknowledges is told to further people, once for each step.

use serde::{Deserialize, Serialize};

use super::{Settings, wording::with_trouble};
use crate::domain::{
    alert::{Alert, Event},
    is_default,
    name::Patterns,
    subject::Subject,
    time::{Span, Time},
};

/// How the name of each step's route begins.
pub const ROUTE_PREFIX: &str = "escalation #";

/// Whether a route, or a destination that is named after its route, belongs to an escalation.
pub fn is_step(name: &str) -> bool {
    name.contains(ROUTE_PREFIX)
}

/// One `[[escalation]]`.
#[derive(Debug)]
pub struct Step {
    /// The name of the route that has its channels.
    pub route: String,
    /// With none, it is for every subject.
    pub patterns: Option<Patterns>,
    pub after: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topic {
    /// The incident that waits for someone to acknowledge it.
    incident_id: i64,
    /// When people could first have heard of it. A silence may have put that off.
    waiting_since: Time,
    /// The steps that have been told of trouble, and not yet of its end.
    #[serde(skip_serializing_if = "is_default")]
    told_steps: Vec<String>,
}

impl Topic {
    pub(super) fn rewind(&mut self, now: Time) {
        self.waiting_since = self.waiting_since.min(now);
    }

    /// Ends the escalation. Gives the routes that must hear of the end.
    pub fn end(&mut self) -> Vec<String> {
        std::mem::take(self).told_steps
    }
}

impl Subject {
    fn steps_ahead<'a>(&self, steps: &'a [Step]) -> impl Iterator<Item = &'a Step> {
        let told = &self.state.told;
        let is_waiting = self.state.incident.is_some() && !told.status.is_acknowledged(self);
        steps.iter().filter(move |step| {
            is_waiting
                && !told.escalation.told_steps.contains(&step.route)
                && step.patterns.as_ref().is_none_or(|patterns| self.matches(patterns))
        })
    }

    /// When `escalate` next has something to do.
    pub fn escalate_at(&self, steps: &[Step]) -> Option<Time> {
        let topic = &self.state.told.escalation;
        let has_begun = self.state.incident.as_ref()?.id == topic.incident_id;
        let due_at = |step: &Step| if has_begun { topic.waiting_since + step.after } else { Time(0) };
        self.steps_ahead(steps).map(due_at).min()
    }

    /// Starts the wait for an acknowledgement, or gives an alert for each step whose wait is over.
    pub fn escalate<'a>(&mut self, steps: &'a [Step], settings: &Settings, now: Time) -> Vec<(&'a Step, Alert)> {
        let Some(incident) = self.state.incident.clone() else { return Vec::new() };
        let topic = &mut self.state.told.escalation;
        if topic.incident_id != incident.id {
            topic.incident_id = incident.id;
            topic.waiting_since = now;
        }
        let waited = now - topic.waiting_since;
        let due: Vec<_> = self.steps_ahead(steps).filter(|step| step.after <= waited).collect();
        let kind = incident.trouble.kind;
        let told = &mut self.state.told;
        told.escalation.told_steps.extend(due.iter().map(|step| step.route.clone()));
        if !due.is_empty() && !told.status.believed_unwell() {
            // Another subject's alert has stood for this one so far. From now on it needs a recovery of its own.
            told.status.heard_of(kind, now);
        }
        let alert = self.alert(Event::Reminder, kind, format!("Escalated: {} {}", self.name, kind.predicate()), now);
        let alert = alert.section("", [format!("Nobody has acknowledged it in {}.", waited.rough())]);
        let alert = with_trouble(alert, &incident, self.rules.zone(&settings.zone));
        let alert = Alert { incident_id: Some(incident.id), urgent: true, ..alert };
        due.into_iter().map(|step| (step, alert.clone())).collect()
    }
}
