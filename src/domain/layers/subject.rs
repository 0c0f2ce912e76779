//! How a subject takes what is declared of it, and new rules.

use super::{Defaults, Layers, Merged};
use crate::domain::{
    check::Check,
    incident::{Kind, Verdict},
    learning::calendar::Calendar,
    monitor::Gap,
    rules::Rules,
    schedule::Schedule,
    subject::{Declaration, IncidentChange, Origin, Subject, Type},
    time::{Span, Time},
};

impl Subject {
    pub fn is_declared_as(&self, declared: &Declaration, origin: Origin) -> bool {
        let says_the_same = match self.of_type {
            Type::Check => self.rules == declared.rules,
            Type::Monitor => {
                self.layers.file == declared.layers.file && self.layers.workflow == declared.layers.workflow
            }
        };
        says_the_same && self.origin == origin && self.name == declared.name.as_str()
    }

    /// Takes the name and the layers that the file or n8n gives it. Its rules are then out of date.
    pub fn declare(&mut self, declared: &Declaration, origin: Origin) {
        self.name = declared.name.as_str().into();
        self.origin = origin;
        self.layers.file = declared.layers.file.clone();
        self.layers.workflow = declared.layers.workflow.clone();
        self.state.polled.take_if(|_| origin != Origin::N8n);
    }

    /// Whether its rules can be merged anew. A workflow's cannot between an upgrade and the first poll after it.
    pub fn has_layers(&self) -> bool {
        let awaits_poll = self.origin == Origin::N8n && self.layers.workflow.is_none();
        self.of_type == Type::Monitor && self.is_watched() && !awaits_poll
    }

    pub fn merge_layers(&self, defaults: &Defaults) -> Merged {
        self.layers.merge(&self.name, &self.slug, defaults)
    }

    /// Takes new rules. A changed schedule counts from `now`, and ends a lateness that only the old one caused.
    pub fn take_rules(&mut self, rules: Rules, now: Time) -> Option<IncidentChange> {
        let schedule = rules.schedule.clone();
        let has_new_timing = self.rules.schedule != schedule || self.rules.grace() != rules.grace();
        let mut due = self.state.monitor.due_at;
        if self.of_type == Type::Monitor && self.rules.schedule != schedule {
            due = self.silent_since().and_then(|since| schedule.next(since));
            self.state.monitor.reschedule(&rules, now);
        }
        if self.rules.expiry != rules.expiry {
            self.state.check = Check::default();
        }
        self.rules = rules;
        self.adapt_learning();
        // A workflow that has lost its schedule may be switched off or broken, which only the poll knows.
        let is_for_the_poll = self.origin == Origin::N8n && schedule == Schedule::None;
        if !has_new_timing || is_for_the_poll {
            return None;
        }
        let why = if due.is_some() { "by its new schedule it is not late" } else { "it no longer has a schedule" };
        self.reconsider_lateness(due, why, now)
    }

    /// Since when it has not run, or since when it has been waited for if it never has.
    fn silent_since(&self) -> Option<Time> {
        let monitor = &self.state.monitor;
        let last_run_at = self.state.polled.as_ref().map_or(monitor.last_run_at, |polled| polled.triggered_at);
        let interval = match self.rules.schedule {
            Schedule::Every(interval) | Schedule::Within(interval) => interval,
            _ => Span(1),
        };
        last_run_at.or(monitor.due_at.map(|due| due - interval))
    }

    /// Resolves an open `late`, with `why` as the reason, unless a run that was due at `due` is late all the same.
    pub(in crate::domain) fn reconsider_lateness(
        &mut self,
        due: Option<Time>,
        why: &str,
        now: Time,
    ) -> Option<IncidentChange> {
        if self.open_kind() != Some(Kind::Late) || self.state.monitor.stays_late(&self.rules, due, now) {
            return None;
        }
        self.state.polled.iter_mut().for_each(|polled| polled.overdue = false);
        // The run that failed before it went silent is still its last.
        let incident = self.state.incident.as_ref()?;
        let before = incident.earlier.iter().rfind(|earlier| matches!(earlier.kind, Kind::Failed | Kind::Count));
        let verdict = before.cloned().map_or(Verdict::Well(why.into()), Verdict::Unwell);
        self.revise(verdict, now)
    }

    /// Ends a pause. Its schedule counts from `now`, and so does a silence.
    pub fn resume(&mut self, now: Time, configured: Calendar) {
        self.state.monitor.resume(&self.rules, now);
        self.state.polled.iter_mut().for_each(|polled| polled.overdue = false);
        if let Some(last_at) = self.state.learning.runs.stream.last_at {
            self.pause_learning(Gap { from: last_at, to: now }, configured);
        }
    }

    /// Closes the open incident, with no recovery to be told.
    pub fn drop_incident(&mut self, now: Time) -> Option<IncidentChange> {
        self.state.told.status = Default::default();
        let incident = *self.state.incident.take()?;
        Some(IncidentChange { subject_id: self.id, incident, resolved_at: Some(now) })
    }

    /// Ends the watch. Its history, errors and letters stay, and so do its tags, which keep them on their route.
    /// What the dashboard has set is kept for when it comes back.
    pub fn retire(&mut self) {
        self.rules = Rules { tags: std::mem::take(&mut self.rules.tags), ..Rules::default() };
        self.layers = Layers { dashboard: std::mem::take(&mut self.layers.dashboard), ..Layers::default() };
        self.origin = Origin::Implied;
        self.state.monitor.stop_watching();
        self.state.polled = None;
        self.state.check = Check::default();
        self.adapt_learning();
    }
}
