//! The topic of a workflow's errors.

use serde::{Deserialize, Serialize};

use super::{Occasion, Settings};
use crate::domain::{
    alert::{Alert, Event},
    class::Class,
    error::LoggedError,
    is_default,
    subject::Subject,
    text,
    time::Time,
};

/// How many new errors of one workflow get their own alert within `repeat_after`.
const ONE_BY_ONE: u32 = 5;
pub const KIND: &str = "error";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topic {
    /// When one of its errors next has something to tell.
    #[serde(skip_serializing_if = "is_default")]
    pub tell_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) told_at: Option<Time>,
    /// How many new errors have been told since `window_from`.
    told_new: u32,
    window_from: Time,
}

impl Topic {
    pub(super) fn rewind(&mut self, now: Time) {
        (self.tell_at, self.told_at) = (self.tell_at.min(Some(now)), self.told_at.filter(|at| *at <= now));
        self.window_from = self.window_from.min(now);
    }

    /// Notes that `error` has something untold.
    pub fn expect(&mut self, error: &LoggedError, settings: &Settings) {
        let at = self.due_at(error, settings);
        self.tell_at = Some(self.tell_at.map_or(at, |earlier| earlier.min(at)));
    }

    fn due_at(&self, error: &LoggedError, settings: &Settings) -> Time {
        match error.told_at {
            _ if error.is_news() && self.told_new >= ONE_BY_ONE => self.window_from + settings.repeat_after,
            Some(told_at) => told_at + error.quiet,
            None => Time(0),
        }
    }

    pub(super) fn tell(&mut self, subject: &Subject, occasion: &mut Occasion) -> Vec<Alert> {
        let Occasion { settings, now, .. } = *occasion;
        if self.tell_at.is_none_or(|at| at > now) {
            return Vec::new();
        }
        let (mut due, later): (Vec<_>, Vec<_>) =
            occasion.errors.iter_mut().partition(|error| self.due_at(error, settings) <= now);
        let alert = match &due[..] {
            [] => None,
            [error] => Some(one(subject, error, settings, now)),
            _ => Some(several(subject, &due, now)),
        };
        if due.iter().any(|error| error.is_news()) {
            if now >= self.window_from + settings.repeat_after {
                (self.window_from, self.told_new) = (now, 0);
            }
            self.told_new += 1;
        }
        for error in &mut due {
            let quiet = (error.quiet * 2).min(settings.remind_every).max(settings.repeat_after);
            (error.untold, error.told_at, error.quiet, error.returned) = (0, Some(now), quiet, false);
            self.told_at = Some(now);
        }
        self.tell_at = later.iter().map(|error| self.due_at(error, settings)).min();
        alert.into_iter().collect()
    }
}

fn one(subject: &Subject, error: &LoggedError, settings: &Settings, now: Time) -> Alert {
    let (event, history) = match error.told_at {
        _ if error.returned => (Event::Opened, "This error was resolved, and has returned.".into()),
        None if error.untold > 1 => (Event::Opened, format!("It has happened {} times.", error.untold)),
        None => (Event::Opened, String::new()),
        Some(_) => {
            let more = text::plural(error.untold, "more time");
            (Event::Reminder, format!("It has happened {more} since the last alert, {} in all.", error.count))
        }
    };
    let advice = (error.class == Class::Auth).then_some("The credential was refused. Renew the credential.");
    (subject.alert(event, KIND, "Workflow Failed", now).field("Workflow", &subject.name))
        .field("Failed Node", &error.node)
        .field("Error", &error.message)
        .field("Time", settings.zone.show(error.last_seen_at))
        .section("", [error.detail.as_str(), &history, advice.unwrap_or_default()])
        .section("Notes", error.notes.lines().filter(|_| error.returned))
        .link("View Execution", error.url.as_deref())
}

fn several(subject: &Subject, errors: &[&mut LoggedError], now: Time) -> Alert {
    let failures: i64 = errors.iter().map(|error| error.untold).sum();
    let lines = errors.iter().map(|error| format!("{} × {}", error.untold, error.summary()));
    let heading = format!("{}, {}", text::plural(errors.len(), "error"), text::plural(failures, "failure"));
    let alert = subject.alert(Event::Notice, KIND, "Workflow Failed", now).field("Workflow", &subject.name);
    alert.section(&heading, text::first_of(lines, 10, errors.len()))
}
