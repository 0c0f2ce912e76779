//! The topic of a workflow's errors.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Occasion, Settings};
use crate::domain::{
    alert::{Alert, AlertKind, Event},
    class::Class,
    error::{LoggedError, without_advice},
    is_default,
    subject::Subject,
    text,
    time::{Span, Time},
};

/// How many new errors of one workflow get their own alert within `repeat_after`.
const ONE_BY_ONE: u32 = 5;
/// How many errors an alert lists.
const LISTED: usize = 10;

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
    /// Some repeats have no time to be told, and wait for the next alert about the subject's status.
    #[serde(skip_serializing_if = "is_default")]
    has_hushed: bool,
    /// When its alert that waits for other workflows with the same cause is to go out.
    #[serde(skip_serializing_if = "is_default")]
    pub shared_at: Option<Time>,
}

/// What decides when an error is told. A workflow can have very many, so this leaves out all their text.
#[derive(Clone, Copy, Debug, PartialEq, sqlx::FromRow)]
pub struct Untold {
    pub id: i64,
    /// The failures that people have not heard of.
    pub untold: i64,
    pub told_at: Option<Time>,
    pub quiet: Span,
    pub last_seen_at: Time,
    pub swallowed: bool,
}

impl Untold {
    pub fn of(error: &LoggedError) -> Untold {
        let LoggedError { id, untold, told_at, quiet, last_seen_at, swallowed, .. } = *error;
        Untold { id, untold, told_at, quiet, last_seen_at, swallowed }
    }

    /// Marks the whole error as told, as this is.
    pub fn apply_to(&self, error: &mut LoggedError) {
        error.untold = self.untold;
        error.told_at = self.told_at;
        error.quiet = self.quiet;
        error.returned = false;
    }

    /// Whether it has no quiet time to wait for: it is new, or has come back.
    fn is_news(&self) -> bool {
        self.quiet == Span::ZERO
    }

    /// Starts its next quiet time, which is twice as long as the last.
    fn mark_told(&mut self, settings: &Settings, now: Time) {
        self.quiet = (self.quiet * 2).min(settings.remind_every).max(settings.repeat_after);
        self.untold = 0;
        self.told_at = Some(now);
    }
}

/// Which of the untold errors an alert is to tell.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    /// Those whose quiet time is over.
    Due,
    /// Of those, only the ones that people have never heard of or that have returned.
    DueAndUnknown,
    /// All of them, since the workflow has failed again and people believe that it is well.
    All,
}

impl Topic {
    pub fn told_at(&self) -> Option<Time> {
        self.told_at
    }

    pub fn has_untold(&self) -> bool {
        self.tell_at.is_some() || self.has_hushed
    }

    pub(super) fn rewind(&mut self, now: Time) {
        self.tell_at = self.tell_at.min(Some(now));
        self.shared_at = self.shared_at.min(Some(now));
        self.told_at = self.told_at.filter(|at| *at <= now);
        self.window_from = self.window_from.min(now);
    }

    /// Notes that `error` has something untold.
    pub fn expect(&mut self, error: &LoggedError, settings: &Settings) {
        let at = self.due_at(&Untold::of(error), settings);
        self.tell_at = Some(self.tell_at.map_or(at, |earlier| earlier.min(at)));
    }

    fn due_at(&self, error: &Untold, settings: &Settings) -> Time {
        match error.told_at {
            _ if error.is_news() && self.told_new >= ONE_BY_ONE => self.window_from + settings.repeat_after,
            Some(told_at) => told_at + error.quiet,
            None => Time(0),
        }
    }

    /// When the error is told under `choice`, if it ever is.
    fn chosen_at(&self, error: &Untold, choice: Choice, settings: &Settings) -> Option<Time> {
        match choice {
            Choice::All => Some(Time(0)),
            Choice::DueAndUnknown if error.told_at.is_some() => None,
            Choice::Due | Choice::DueAndUnknown => Some(self.due_at(error, settings)),
        }
    }

    /// The ids of the errors whose text an alert at `now` may need. `errors` has the commonest first.
    pub fn may_list(&self, errors: &[Untold], settings: &Settings, now: Time) -> Vec<i64> {
        let first_few = |choice| {
            let is_chosen = move |error: &&Untold| self.chosen_at(error, choice, settings).is_some_and(|at| at <= now);
            errors.iter().filter(is_chosen).take(LISTED).map(|error| error.id)
        };
        let mut ids: Vec<_> =
            [Choice::Due, Choice::DueAndUnknown, Choice::All].into_iter().flat_map(first_few).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Gives an alert about the chosen errors, and when the latest of those that failed a run was seen.
    pub(super) fn tell(
        &mut self,
        subject: &Subject,
        choice: Choice,
        occasion: &mut Occasion,
    ) -> Option<(Alert, Option<Time>)> {
        let Occasion { settings, now, error_texts, .. } = *occasion;
        if choice != Choice::All && self.tell_at.is_none_or(|at| at > now) {
            return None;
        }
        let is_chosen = |error: &&mut Untold| self.chosen_at(error, choice, settings).is_some_and(|at| at <= now);
        let (mut due, later): (Vec<_>, Vec<_>) = occasion.errors.iter_mut().partition(is_chosen);
        let alert = match &due[..] {
            [] => None,
            [error] => error_texts.get(&error.id).map(|error| one(subject, error, choice, settings, now)),
            _ => {
                let event = if choice == Choice::All { Event::Opened } else { Event::Notice };
                let is_swallowed = due.iter().all(|error| error.swallowed);
                let title = match is_swallowed {
                    true => format!("{}: failures in green runs", subject.name),
                    false => "Workflow Failed".into(),
                };
                let alert = subject.alert(event, AlertKind::Error, title, now).field("Workflow", &subject.name);
                let commonest = due.first().and_then(|error| error_texts.get(&error.id)).map(LoggedError::summary);
                let headline = format!("{}, {} errors: {}", alert.headline(), due.len(), commonest.unwrap_or_default());
                let alert = alert.with_headline(text::cut(&headline, 200));
                Some(subject.with_what_changed(with_list(alert, &due, error_texts), now, is_swallowed, &settings.zone))
            }
        };
        if due.iter().any(|error| error.is_news()) {
            if now >= self.window_from + settings.repeat_after {
                self.window_from = now;
                self.told_new = 0;
            }
            self.told_new += 1;
        }
        for error in &mut due {
            error.mark_told(settings, now);
        }
        // An alert about green runs says nothing of a failed one, so it must not stand in for that.
        let last_failed_at = due.iter().filter(|error| !error.swallowed).map(|error| error.last_seen_at).max();
        if last_failed_at.is_some() {
            self.told_at = Some(now);
        }
        let times: Vec<_> = later.iter().map(|error| self.chosen_at(error, choice, settings)).collect();
        self.has_hushed = times.contains(&None);
        self.tell_at = times.into_iter().flatten().min();
        alert.map(|alert| (alert, last_failed_at))
    }

    /// Names all the untold failures in an alert about the subject's status. Told later by themselves, they could
    /// follow a recovery as if the workflow had failed again.
    pub(super) fn name_in(&mut self, alert: Alert, occasion: &mut Occasion) -> Alert {
        let mut untold: Vec<_> = occasion.errors.iter_mut().filter(|error| error.untold > 0).collect();
        let alert = with_list(alert, &untold, occasion.error_texts);
        untold.iter_mut().for_each(|error| error.mark_told(occasion.settings, occasion.now));
        self.tell_at = None;
        self.has_hushed = false;
        alert
    }
}

fn one(subject: &Subject, error: &LoggedError, choice: Choice, settings: &Settings, now: Time) -> Alert {
    let (event, history) = match error.told_at {
        _ if error.returned => (Event::Opened, "This error was resolved, and has returned.".into()),
        None if error.untold > 1 => (Event::Opened, format!("It has happened {} times.", error.untold)),
        None => (Event::Opened, String::new()),
        Some(_) if choice == Choice::All => {
            (Event::Opened, format!("It is failing again. This error has happened {} times in all.", error.count))
        }
        Some(_) => {
            let more = text::plural(error.untold, "more time");
            (Event::Reminder, format!("It has happened {more} since the last alert, {} in all.", error.count))
        }
    };
    let is_refused = error.class == Class::Auth;
    let advice = if is_refused { "The credential was refused. Renew the credential." } else { "" };
    let title = match error.swallowed {
        true => format!("{}: {} failed in a green run", subject.name, error.node),
        false => "Workflow Failed".into(),
    };
    let unnoticed = if error.swallowed { "The workflow carried on, so n8n shows the run as a success." } else { "" };
    let at_node = if error.node.is_empty() { String::new() } else { format!(" at {}", text::cut(&error.node, 40)) };
    let place =
        if error.swallowed { title.clone() } else { format!("{title}: {}{at_node}", text::cut(&subject.name, 60)) };
    let headline = format!("{place}: {}", text::cut(&error.in_brief(), 120));
    let reply = error.reply();
    let detail = if reply.is_some() { "" } else { &error.detail };
    let alert =
        (subject.alert(event, AlertKind::Error, title, now).with_headline(headline).field("Workflow", &subject.name))
            .field("Failed Node", &error.node)
            .field("Error", without_advice(&error.message))
            .field("Reply", reply.as_deref().unwrap_or_default())
            .field("Credential", error.credential.as_deref().filter(|_| is_refused).unwrap_or_default())
            .field("Time", settings.zone.show(error.last_seen_at))
            .section("", [detail, &history, &error.circumstances, unnoticed, advice])
            .section("Notes", error.notes.lines().filter(|_| error.returned))
            .link("View Execution", error.url.as_deref());
    subject.with_what_changed(alert, error.last_seen_at, error.swallowed, &settings.zone)
}

fn with_list(alert: Alert, errors: &[&mut Untold], texts: &HashMap<i64, LoggedError>) -> Alert {
    let failures: i64 = errors.iter().map(|error| error.untold).sum();
    let line = |error: &&mut Untold| Some(format!("{} × {}", error.untold, texts.get(&error.id)?.summary()));
    let heading =
        format!("{}, {} since the last alert", text::plural(errors.len(), "error"), text::plural(failures, "failure"));
    alert.section(&heading, text::first_of(errors.iter().map_while(line), LISTED, errors.len()))
}
