//! When runs are due.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    cron::Cron,
    time::{Span, Time, Zone},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    /// Event-driven: never due, so never late.
    #[default]
    None,
    /// Due one interval after the last run ended.
    Every(#[serde(deserialize_with = "Span::stored")] Span),
    Cron(Cron, Zone),
    /// No calendar is known, only the longest time between two runs.
    Within(#[serde(deserialize_with = "Span::stored")] Span),
    /// Due whenever one of these is.
    Any(Vec<Schedule>),
}

impl Schedule {
    /// The schedule that the keys `every` and `cron` describe. An error names the key at fault.
    pub fn new(every: Option<Span>, cron: Option<Cron>, zone: &Zone) -> Result<Schedule, (&'static str, &'static str)> {
        match (every, cron) {
            (Some(_), Some(_)) => Err(("cron", "set either every or cron, not both")),
            (Some(every), None) if every < Span::secs(1) => Err(("every", "must be at least 1s")),
            (Some(every), None) => Ok(Schedule::Every(every)),
            (None, Some(cron)) => Ok(Schedule::Cron(cron, zone.clone())),
            (None, None) => Ok(Schedule::None),
        }
    }

    /// When a run is next due, counting from `after`.
    pub fn next(&self, after: Time) -> Option<Time> {
        match self {
            Schedule::None => None,
            Schedule::Every(interval) | Schedule::Within(interval) => Some(after + *interval),
            Schedule::Any(parts) => parts.iter().filter_map(|part| part.next(after)).min(),
            Schedule::Cron(cron, zone) => cron.next(after, zone),
        }
    }

    pub fn upcoming(&self, after: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(self.next(after), |due| self.next(*due))
    }

    /// When a run is next due once the clock has been set back to `now`. A slot that comes round
    /// again may have been met already, and cron does not repeat it, so the first is let pass.
    pub fn rewound(&self, due: Option<Time>, now: Time) -> Option<Time> {
        due.min(self.upcoming(now).nth(matches!(self, Schedule::Cron(..)).into()))
    }

    pub fn default_grace(&self) -> Option<Span> {
        match self {
            Schedule::None => None,
            Schedule::Every(interval) => Some(*interval),
            Schedule::Within(longest) => Some((*longest).min(Span::hours(1))),
            Schedule::Any(parts) => parts.iter().filter_map(Schedule::default_grace).min(),
            Schedule::Cron(cron, _) => Some(cron.spacing().clamp(Span::secs(2), Span::hours(1))),
        }
    }

    /// Schedulers disagree about slots in a skipped or repeated hour, so those get that hour more.
    pub fn deadline(&self, due: Time, grace: Span) -> Time {
        match self {
            Schedule::Cron(cron, zone) => due + grace + cron.clock_change_at(due, zone),
            Schedule::Any(parts) => parts.iter().map(|part| part.deadline(due, grace)).max().unwrap_or(due),
            _ => due + grace,
        }
    }

    /// How long before its slot a run may come and still meet it.
    pub fn early(&self) -> Span {
        match self {
            Schedule::Cron(cron, _) => Span(cron.spacing().0 / 5).min(Span::mins(1)),
            _ => Span::ZERO,
        }
    }

    /// When the next run is due, once one has come at `at` while one was due at `due`.
    pub fn after_run(&self, due: Option<Time>, grace: Span, at: Time) -> Option<Time> {
        let (Schedule::Cron(..), Some(due)) = (self, due) else {
            return self.next(at);
        };
        let upcoming = if at < due { due } else { self.next(at)? };
        let slot_in_grace = || at <= self.deadline(due, grace) || self.next(at - grace).is_some_and(|slot| slot <= at);
        let meets_upcoming = upcoming - at <= self.early() && !(at >= due && slot_in_grace());
        if meets_upcoming { self.next(upcoming) } else { Some(upcoming) }
    }

    /// The whole number of hours by which all of `runs` miss the slots, as a wrong zone makes them.
    pub fn hours_off(&self, runs: &[Time]) -> Option<i64> {
        let on_slot = |at: Time| self.next(at - Span::mins(20)).is_some_and(|slot| slot <= at + self.early());
        if !matches!(self, Schedule::Cron(..)) || runs.len() < 2 || runs.iter().any(|at| on_slot(*at)) {
            return None;
        }
        (1..=14)
            .flat_map(|hours| [hours, -hours])
            .find(|hours| runs.iter().all(|at| on_slot(*at - Span::hours(*hours))))
    }

    /// The schedule in English.
    pub fn describe(&self) -> String {
        match self {
            Schedule::Cron(cron, zone) if cron.needs_zone() => format!("{}, {zone}", cron.describe()),
            Schedule::Cron(cron, _) => cron.describe(),
            Schedule::Any(parts) => parts.iter().map(Schedule::describe).collect::<Vec<_>>().join("; "),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Schedule::None => f.write_str("event-driven"),
            Schedule::Every(interval) => write!(f, "every {interval}"),
            Schedule::Cron(cron, zone) => write!(f, "cron {cron} ({zone})"),
            Schedule::Within(longest) => write!(f, "at least every {longest}"),
            Schedule::Any(parts) => f.write_str(&parts.iter().map(Schedule::to_string).collect::<Vec<_>>().join("; ")),
        }
    }
}
