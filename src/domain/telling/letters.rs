//! The topic of a workflow's dead letters.

use serde::{Deserialize, Serialize};

use super::{Occasion, Settings};
use crate::domain::{
    alert::{Alert, AlertKind, Event},
    is_default,
    subject::Subject,
    text,
    time::{Span, Time, earliest},
};

/// The quiet time of what cannot wait for `repeat_after`.
const PRESSING: Span = Span::mins(1);
const NAMED: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topic {
    #[serde(skip_serializing_if = "is_default")]
    pub new: Tally,
    #[serde(skip_serializing_if = "is_default")]
    pub urgent: Tally,
    /// Letters that replay has left for a person: uncertain, or out of attempts.
    #[serde(skip_serializing_if = "is_default")]
    pub stalled: Tally,
    /// How many of an n8n workflow's runs have failed since it was last well, for its recovery to say.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_runs: i64,
}

impl Subject {
    pub fn forget_failed_runs_if_well(&mut self) {
        if self.state.incident.is_none() && !self.state.told.status.believed_unwell() {
            self.state.told.letters.failed_runs = 0;
        }
    }

    /// Adds to a recovery what the trouble has left behind. `list` is the address of the waiting letters.
    pub fn with_losses(&mut self, recovery: Alert, waiting: i64, list: Option<&str>) -> Alert {
        let failed_runs = std::mem::take(&mut self.state.told.letters.failed_runs);
        let failed = (failed_runs > 0).then(|| format!("{} failed.", text::plural(failed_runs, "run")));
        let command = format!("To run them again: flowwatch dlq replay --workflow {}", self.slug);
        let command = (failed_runs > 0 && waiting > 0).then_some(command);
        recovery.section("", failed.into_iter().chain(command)).link("Waiting letters", list.filter(|_| waiting > 0))
    }
}

/// What is untold, with the id and a line for each of the first few.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    #[serde(skip_serializing_if = "is_default")]
    count: usize,
    #[serde(skip_serializing_if = "is_default")]
    lines: Vec<(i64, String)>,
    told_at: Time,
}

impl Tally {
    pub fn add(&mut self, id: i64, line: impl FnOnce() -> String) {
        self.count += 1;
        if self.lines.len() < NAMED {
            self.lines.push((id, line()));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Drops what is not about the letters with these ids.
    pub fn keep_to(&mut self, ids: &[i64]) {
        let gone = self.lines.extract_if(.., |(id, _)| !ids.contains(id)).count();
        self.count = (self.count - gone).min(ids.len());
    }

    fn into_lines(self) -> impl Iterator<Item = String> {
        self.lines.into_iter().map(|(_, line)| line)
    }

    fn tell_at(&self, quiet: Span) -> Option<Time> {
        (self.count > 0).then_some(self.told_at + quiet)
    }

    fn is_due(&self, quiet: Span, now: Time) -> bool {
        self.tell_at(quiet).is_some_and(|at| at <= now)
    }

    /// Empties it, and starts its quiet time if it held anything.
    fn take(&mut self, now: Time) -> Tally {
        let told_at = if self.count > 0 { now } else { self.told_at };
        std::mem::replace(self, Tally { told_at, ..Tally::default() })
    }
}

impl Topic {
    pub(super) fn tell_at(&self, settings: &Settings) -> Option<Time> {
        earliest([
            self.new.tell_at(settings.repeat_after),
            self.urgent.tell_at(PRESSING),
            self.stalled.tell_at(PRESSING),
        ])
    }

    pub(super) fn rewind(&mut self, now: Time) {
        for tally in [&mut self.new, &mut self.urgent, &mut self.stalled] {
            tally.told_at = tally.told_at.min(now);
        }
    }

    /// Names all the untold letters in `alert`, which starts their quiet time.
    pub(super) fn name_in(&mut self, mut alert: Alert, now: Time) -> Alert {
        let urgent = self.urgent.take(now);
        let new = self.new.take(now);
        let count = urgent.count + new.count;
        alert.urgent |= urgent.count > 0;
        let lines = text::first_of(urgent.into_lines().chain(new.into_lines()), NAMED, count);
        alert.section(&text::plural(count, "new dead letter"), lines)
    }

    pub(super) fn tell(&mut self, subject: &Subject, occasion: &Occasion) -> Vec<Alert> {
        let Occasion { settings, now, .. } = *occasion;
        let notice = |what: String| {
            subject.alert(Event::Notice, AlertKind::DeadLetters, format!("{}: {what}", subject.name), now)
        };
        let mut alerts = Vec::new();
        if self.new.is_due(settings.repeat_after, now) || self.urgent.is_due(PRESSING, now) {
            let alert = notice(text::plural(self.new.count + self.urgent.count, "new dead letter"));
            let mut alert = self.name_in(alert, now);
            alert.sections.iter_mut().for_each(|section| section.heading.clear());
            alerts.push(alert);
        }
        if self.stalled.is_due(PRESSING, now) {
            let stalled = self.stalled.take(now);
            let count = stalled.count;
            let lines = stalled.into_lines();
            let alert = notice(format!("replay has stopped for {}", text::plural(count, "dead letter")));
            alerts.push(alert.section("", text::first_of(lines, NAMED, count)));
        }
        alerts
    }
}
