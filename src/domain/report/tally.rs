//! What a report counts, and what incidents, letters and lateness add to each day.

use std::{collections::BTreeMap, ops::AddAssign};

use serde::{Deserialize, Serialize};

use super::{DayNumber, Month};
use crate::domain::{
    rules::Rules,
    time::{Time, Zone},
};

/// The figures of one monitor or of many, over a day or a month.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, sqlx::FromRow)]
#[serde(default)]
pub struct Tally {
    pub runs: i64,
    /// Runs that failed or broke a count rule.
    pub failed: i64,
    /// Slots of its schedule whose grace passed with no run.
    pub missed: i64,
    /// Dead letters that were resolved.
    pub recovered: i64,
    /// Dead letters that were open at the month's end.
    pub outstanding: i64,
    pub items: i64,
    /// Incidents that opened.
    pub incidents: i64,
    /// Incidents that were open at the month's end.
    pub unresolved: i64,
    /// The time for which an incident was open.
    pub down_ms: i64,
    /// This is worked out from the good runs, and is not stored.
    #[sqlx(skip)]
    pub minutes_saved: i64,
    pub tokens: i64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.runs += other.runs;
        self.failed += other.failed;
        self.missed += other.missed;
        self.recovered += other.recovered;
        self.outstanding += other.outstanding;
        self.incidents += other.incidents;
        self.unresolved += other.unresolved;
        self.down_ms += other.down_ms;
        // These three come from outside, and may be of any size.
        self.items = self.items.saturating_add(other.items);
        self.minutes_saved = self.minutes_saved.saturating_add(other.minutes_saved);
        self.tokens = self.tokens.saturating_add(other.tokens);
    }
}

impl Tally {
    pub fn succeeded(&self) -> i64 {
        self.runs - self.failed
    }
}

/// The time for which an incident or a dead letter was open.
#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct Episode {
    pub id: i64,
    pub subject_id: i64,
    pub began_at: Time,
    pub ended_at: Option<Time>,
    /// A letter that was given up is closed, but not resolved.
    pub is_resolved: bool,
}

impl Episode {
    /// The months that it touches, up to `now`.
    fn months(&self, now: Time, zone: &Zone) -> impl Iterator<Item = Month> + use<> {
        Month::of(self.began_at.max(Time(0)), zone).through(Month::of(self.ended_at.unwrap_or(now), zone))
    }

    fn outlasts(&self, month: Month, zone: &Zone) -> bool {
        self.ended_at.is_none_or(|at| at >= month.end(zone))
    }
}

/// Figures by day and subject id.
#[derive(Debug, Default)]
pub struct Days(pub BTreeMap<(DayNumber, i64), Tally>);

impl Days {
    pub fn on(&mut self, day: DayNumber, subject_id: i64) -> &mut Tally {
        self.0.entry((day, subject_id)).or_default()
    }

    /// An incident counts in the month in which it opened, and its time in each month that it touches.
    pub fn add_incident(&mut self, incident: &Episode, now: Time, zone: &Zone) {
        self.on(DayNumber::of(incident.began_at, zone), incident.subject_id).incidents += 1;
        for month in incident.months(now, zone) {
            let from = incident.began_at.max(month.start(zone));
            let until = incident.ended_at.unwrap_or(now).min(month.end(zone));
            let tally = self.on(DayNumber::of(from, zone), incident.subject_id);
            tally.down_ms += (until - from).0.max(0);
            tally.unresolved += i64::from(incident.outlasts(month, zone));
        }
    }

    /// A letter is outstanding in each month at whose end it was open, and recovered in the one that resolved it.
    pub fn add_closed_letter(&mut self, letter: &Episode, zone: &Zone) {
        let Some(closed_at) = letter.ended_at else { return };
        for month in letter.months(closed_at, zone).filter(|month| letter.outlasts(*month, zone)) {
            self.on(month.last_day(), letter.subject_id).outstanding += 1;
        }
        if letter.is_resolved {
            self.on(DayNumber::of(closed_at, zone), letter.subject_id).recovered += 1;
        }
    }
}

/// A time for which a monitor is or was late.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct LateSpell {
    pub incident_id: i64,
    pub subject_id: i64,
    pub began_at: Time,
    pub ended_at: Option<Time>,
    /// The monitor's, as they were when it became late.
    pub rules: Rules,
    /// The first slot that has not been counted. If none is known, it is the one whose grace ended at `began_at`.
    pub next_slot: Option<Time>,
    /// When that slot is missed.
    pub count_at: Time,
}

impl LateSpell {
    /// Counts the slots that have been missed by `now`, as far as `budget` lasts. Says whether the spell is finished.
    ///
    /// An hourly job with an hour's grace that runs at 09:00 and next at 12:30 has missed 10:00 and 11:00.
    pub fn count(&mut self, days: &mut Days, budget: &mut usize, now: Time, zone: &Zone) -> bool {
        let schedule = &self.rules.schedule;
        let grace = self.rules.grace();
        let mut slot = self.next_slot.unwrap_or(self.began_at - grace);
        loop {
            self.next_slot = Some(slot);
            // The first slot is missed for certain, since that is what made the monitor late.
            self.count_at = if slot + grace <= self.began_at { self.began_at } else { schedule.deadline(slot, grace) };
            if self.count_at > self.ended_at.unwrap_or(now) {
                return self.ended_at.is_some();
            }
            if *budget == 0 {
                return false;
            }
            *budget -= 1;
            days.on(DayNumber::of(slot, zone), self.subject_id).missed += 1;
            match schedule.next(slot) {
                Some(next) => slot = next,
                None => {
                    self.next_slot = Some(Time(i64::MAX));
                    self.count_at = Time(i64::MAX);
                    return self.ended_at.is_some();
                }
            }
        }
    }
}
