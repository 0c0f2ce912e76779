//! `empty`: whether the work has stopped at one node's output, or in the count that a job reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    calendar::{Calendar, DAYS_KEPT, Day, NEEDED},
    figures::{Typical, about},
    stored::as_ms,
    stream::{Past, Stream},
};
use crate::domain::{
    incident::{Kind, Trouble},
    is_default, text,
    time::Time,
};

/// An output that has had items in fewer runs than this is not judged.
const FEWEST_RUNS: i64 = 5;
/// From this many usual items on, none at all is no accident, and the first empty run is told.
const MANY_ITEMS: i64 = 20;
/// The pairs of weekdays that can be a weekend. A job that reads yesterday's rows has it on Sunday and Monday.
const WEEKENDS: [[usize; 2]; 3] = [[5, 6], [6, 0], [4, 5]];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    /// When it was first seen.
    #[serde(rename = "s", with = "as_ms")]
    since: Time,
    /// Its items, in the runs that had any.
    #[serde(rename = "i")]
    items: Typical,
    /// For each weekday, the last date on which it was empty with nothing wrong.
    #[serde(skip_serializing_if = "is_default")]
    empty_on: BTreeMap<usize, Day>,
    /// Whether it has run on a Saturday or Sunday. Until then nothing is known of those.
    #[serde(rename = "w", skip_serializing_if = "is_default")]
    knows_weekends: bool,
    /// Its runs with items.
    #[serde(rename = "f")]
    pub(super) filled: Stream,
    #[serde(skip_serializing_if = "is_default")]
    streak: Option<Streak>,
}

/// Empty runs in a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Streak {
    since: Time,
    runs: i64,
    /// The day of the first that came when items were certain. It is learned only if no alert follows.
    unusual_on: Option<Day>,
    /// It has gone on for long enough to be told.
    stopped: bool,
}

/// What else is known about a run.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub at: Time,
    pub calendar: Calendar<'a>,
    /// False while an incident is open, so that a fault does not become the norm.
    pub learns: bool,
    /// Runs before it went unread, so this one alone proves nothing.
    pub is_sample: bool,
}

impl Output {
    pub fn new(since: Time) -> Output {
        Output { since, ..Output::default() }
    }

    pub fn usual_items(&self) -> Option<i64> {
        self.items.value()
    }

    fn empty_weekdays(&self, today: Day) -> impl Iterator<Item = usize> {
        self.empty_on.iter().filter(move |(_, day)| **day >= today.plus(-DAYS_KEPT)).map(|(weekday, _)| *weekday)
    }

    /// Whether it has had items in every run on the kind of day that `day` is.
    pub fn is_steady_on(&self, day: Day) -> bool {
        let weekday = day.weekday();
        if self.empty_weekdays(day).next().is_none() {
            return self.knows_weekends || !WEEKENDS[0].contains(&weekday);
        }
        let explains_all = |weekend: &&[usize; 2]| self.empty_weekdays(day).all(|empty| weekend.contains(&empty));
        WEEKENDS.iter().find(explains_all).is_some_and(|weekend| !weekend.contains(&weekday))
    }

    /// Whether it usually has so many items that one empty run is told.
    pub fn is_empty_at_once(&self) -> bool {
        self.usual_items() >= Some(MANY_ITEMS)
    }

    pub fn is_stopped(&self) -> bool {
        self.streak.is_some_and(|streak| streak.stopped)
    }

    /// While its latest runs are empty against its habit: the time after which a run with items would disprove that.
    pub fn suspect_since(&self) -> Option<Time> {
        let streak = self.streak?;
        if streak.unusual_on.is_some() { Some(streak.since) } else { self.filled.last_at.filter(|_| streak.stopped) }
    }

    /// Takes a good run in which it gave this many items.
    pub fn take(&mut self, items: i64, run: Circumstances) {
        let day = run.calendar.day(run.at);
        if items > 0 {
            self.take_filled(items, run);
        } else if !run.calendar.is_holiday(day) {
            self.take_empty(day, run);
        }
        self.knows_weekends |= WEEKENDS[0].contains(&day.weekday());
    }

    fn take_filled(&mut self, items: i64, run: Circumstances) {
        let harmless = self.streak.take().filter(|streak| !streak.stopped);
        if let Some(day) = harmless.and_then(|streak| streak.unusual_on) {
            self.empty_on.insert(day.weekday(), day);
        }
        if run.learns {
            self.items.follow(items);
        }
        self.filled.add(run.at, run.calendar);
    }

    fn take_empty(&mut self, day: Day, run: Circumstances) {
        let is_judged = run.at - self.since >= NEEDED && self.items.count() >= FEWEST_RUNS;
        let is_unusual = is_judged && self.is_steady_on(day);
        let is_enough_alone = self.is_empty_at_once() && !run.is_sample;
        let streak = self.streak.get_or_insert(Streak { since: run.at, runs: 0, unusual_on: None, stopped: false });
        streak.runs += 1;
        if is_unusual {
            streak.stopped |= is_enough_alone || streak.unusual_on.is_some();
            streak.unusual_on.get_or_insert(day);
            return;
        }
        self.filled.set_deadline(run.calendar);
        streak.stopped |= streak.runs > 1 && self.filled.deadline_at().is_some_and(|deadline| deadline <= run.at);
        if run.learns && !streak.stopped {
            self.empty_on.insert(day.weekday(), day);
        }
    }

    /// Takes an earlier run that had gone unread, and that had items after all. The empty runs were then no fault.
    pub fn disprove(&mut self, items: i64, run: Circumstances) {
        if let Some(streak) = &mut self.streak {
            streak.stopped = false;
        }
        self.take_filled(items, run);
    }

    /// The trouble, if the work has stopped here. `what` is the subject of its sentence: `Get contacts`, or `it`.
    pub fn trouble(&self, what: &str, now: Time, calendar: Calendar) -> Option<Trouble> {
        let streak = self.streak.filter(|streak| streak.stopped)?;
        let usual = about(self.usual_items()?);
        let seen = format!("{what} gave no items in {}", text::plural(streak.runs, "run"));
        if streak.unusual_on.is_some() {
            let trouble = Trouble::new(Kind::Empty, "items, as in every comparable run", seen);
            return Some(trouble.note(format!("It usually gives about {usual}.")));
        }
        let seen = format!("{seen}, and none since {}", calendar.zone.show(self.filled.last_at?));
        let trouble = Trouble::new(Kind::Empty, "a run with items, going by their usual rhythm", seen);
        Some(trouble.note(self.filled.usual_by(now, calendar)))
    }

    /// Learns that it can be empty on any day, and for as long as it now is.
    pub fn accept(&mut self, today: Day) {
        if self.streak.take_if(|streak| streak.stopped).is_some() {
            self.empty_on = (0..7).map(|weekday| (weekday, today)).collect();
            self.filled.accept();
        }
    }

    /// Files the finished days. Only an output that is sometimes empty needs a rhythm.
    pub fn relearn(&mut self, past: &mut Past, today: Day, calendar: Calendar) {
        self.filled.file(past, calendar);
        let is_ever_empty = self.empty_weekdays(today).next().is_some();
        let rhythm = is_ever_empty.then(|| self.filled.rhythm_of(past, self.since, calendar));
        self.filled.follow(rhythm.flatten(), calendar);
    }
}
