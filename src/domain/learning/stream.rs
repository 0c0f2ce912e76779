//! A stream of events that has a rhythm: a monitor's runs, a node's runs with items, or the moves of a check's value.

use serde::{Deserialize, Serialize};

use super::{
    calendar::{Calendar, DAYS_KEPT, Day, Days, NEEDED, WEEKDAYS},
    figures::about,
    rhythm::{Rhythm, Start},
    stored::as_optional_ms,
    week::{Marks, Unseen},
};
use crate::domain::{
    is_default,
    monitor::Gap,
    time::{Span, Time},
};

/// However busy a stream is, its sender may be away this long for a restart.
const SHORTEST_SILENCE: Span = Span::mins(30);
const MAX_OPEN_PAUSES: usize = 20;
const MAX_PAST_PAUSES: usize = 200;

/// What is needed at each event. It stays small, since `file` moves each finished day to the `Past`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stream {
    #[serde(rename = "l", with = "as_optional_ms", skip_serializing_if = "is_default")]
    pub last_at: Option<Time>,
    #[serde(rename = "d", skip_serializing_if = "is_default")]
    days: Days<Marks>,
    /// Times that do not count as silence, in order.
    #[serde(skip_serializing_if = "is_default")]
    pauses: Vec<Gap>,
    #[serde(rename = "r", skip_serializing_if = "is_default")]
    rhythm: Option<Box<Rhythm>>,
    /// When the present silence becomes too long.
    #[serde(rename = "q", with = "as_optional_ms", skip_serializing_if = "is_default")]
    deadline_at: Option<Time>,
    /// Someone has said that the present silence is normal.
    #[serde(skip_serializing_if = "is_default")]
    accepted: bool,
}

/// The finished days of a stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Past {
    days: Days<Marks>,
    #[serde(skip_serializing_if = "is_default")]
    pauses: Vec<Gap>,
}

/// Adds a pause, and keeps the list in order and free of overlaps. Past `most`, the two closest become one.
pub(super) fn add_pause(pauses: &mut Vec<Gap>, pause: Gap, most: usize) {
    if pause.from >= pause.to {
        return;
    }
    pauses.push(pause);
    pauses.sort_by_key(|pause| pause.from);
    while let Some(later) = (1..pauses.len()).min_by_key(|later| pauses[*later].from - pauses[later - 1].to) {
        if pauses.len() <= most && pauses[later].from > pauses[later - 1].to {
            break;
        }
        let end = pauses.remove(later).to;
        pauses[later - 1].to = pauses[later - 1].to.max(end);
    }
}

impl Stream {
    pub fn deadline_at(&self) -> Option<Time> {
        self.deadline_at
    }

    pub fn has_rhythm(&self) -> bool {
        self.rhythm.is_some()
    }

    fn start(&self, calendar: Calendar) -> Option<Start> {
        let at = calendar.wall(self.last_at?);
        Some(Start { at, slices: self.days.get(&at.day()).map_or(1, Marks::slices) })
    }

    /// Takes an event. The part of a silence that lay past its deadline is never learned.
    pub fn add(&mut self, at: Time, calendar: Calendar) {
        let wall = calendar.wall(at);
        if self.last_at > Some(at) {
            self.days.entry(wall.day()).and_modify(|marks| marks.add(wall));
            return;
        }
        if std::mem::take(&mut self.accepted)
            && let Some((start, rhythm)) = self.start(calendar).zip(self.rhythm.as_mut())
        {
            rhythm.allow(start, wall, &Unseen::new(&self.pauses, calendar));
        } else {
            self.drop_needless_pauses(at, calendar);
            if let Some(deadline) = self.deadline_at {
                self.pause(Gap { from: deadline, to: at });
            }
        }
        self.days.entry(wall.day()).or_default().add(wall);
        self.last_at = Some(at);
        self.set_deadline(calendar);
    }

    /// A silence of an ordinary length is learned as it was, with any pauses in it. Otherwise an agent that is
    /// often away, as on a laptop, would have seen too little to learn from.
    fn drop_needless_pauses(&mut self, ends_at: Time, calendar: Calendar) {
        let Some(last_at) = self.last_at.filter(|_| !self.pauses.is_empty()) else { return };
        let deadline = self.deadline_with(&[], calendar);
        let is_needed = |pause: &Gap| deadline.map_or(pause.to - pause.from > Span::hours(25), |at| at < ends_at);
        // Runs that are fetched late can be older than a pause, which then belongs to a later silence.
        let is_in_another_silence = |pause: &Gap| pause.to < last_at + Span::mins(1) || pause.to > ends_at;
        self.pauses.retain(|pause| is_in_another_silence(pause) || is_needed(pause));
    }

    /// Takes a time out of the count. The deadline moves at the next `set_deadline`.
    pub fn pause(&mut self, pause: Gap) {
        if self.last_at.is_some() {
            add_pause(&mut self.pauses, pause, MAX_OPEN_PAUSES);
        }
    }

    pub fn set_deadline(&mut self, calendar: Calendar) {
        self.deadline_at = self.deadline_with(&self.pauses, calendar);
    }

    fn deadline_with(&self, pauses: &[Gap], calendar: Calendar) -> Option<Time> {
        let rhythm = self.rhythm.as_ref().filter(|_| !self.accepted)?;
        let last_at = self.last_at?;
        let start = self.start(calendar)?;
        let wall = rhythm.deadline(start, &Unseen::new(pauses, calendar))?;
        // Across a clock change, the later of the two readings holds.
        let deadline = calendar.instant(wall).max(last_at + Span(wall.0 - start.at.0));
        let mut earliest = last_at + SHORTEST_SILENCE;
        for pause in pauses.iter().filter(|pause| pause.to > last_at) {
            if pause.from < earliest {
                earliest = earliest + (pause.to - pause.from.max(last_at));
            }
        }
        Some(deadline.max(earliest))
    }

    /// Ends the watch on the present silence, which will be learned whole.
    pub fn accept(&mut self) {
        self.accepted = true;
        self.deadline_at = None;
    }

    /// Moves the finished days to `past`. The day of the last event stays, since its silence is not over.
    pub fn file(&mut self, past: &mut Past, calendar: Calendar) {
        let Some(last_at) = self.last_at else { return };
        let today = calendar.day(last_at);
        past.days.extend(self.days.extract_if(..today, |_, _| true));
        // One older day is kept, as the start of the oldest silence.
        let first = today.plus(-DAYS_KEPT);
        let oldest = past.days.range(..first).next_back().map_or(first, |(day, _)| *day);
        past.days.retain(|day, _| (oldest..today).contains(day));
        for pause in &self.pauses {
            add_pause(&mut past.pauses, *pause, MAX_PAST_PAUSES);
        }
        past.pauses.retain(|pause| calendar.day(pause.to) >= oldest);
        self.pauses.retain(|pause| pause.to > last_at);
    }

    /// The rhythm as of the last event, for a stream that has been watched `since` then.
    pub fn rhythm_of(&self, past: &Past, since: Time, calendar: Calendar) -> Option<Rhythm> {
        let last_at = self.last_at.filter(|at| *at - since >= NEEDED)?;
        let first = calendar.day(since);
        let mut pauses = past.pauses.clone();
        add_pause(&mut pauses, Gap { from: calendar.instant(first.start()), to: since }, usize::MAX);
        Rhythm::learn(&past.days, first, calendar.day(last_at), &Unseen::new(&pauses, calendar))
    }

    pub fn follow(&mut self, rhythm: Option<Rhythm>, calendar: Calendar) {
        self.rhythm = rhythm.map(Box::new);
        self.set_deadline(calendar);
    }

    pub fn marks_on<'a>(&'a self, past: &'a Past, day: Day) -> Option<&'a Marks> {
        self.days.get(&day).or(past.days.get(&day))
    }

    /// The evidence for an alert: `About 23 would be usual by now on a Tuesday.`
    pub fn usual_by(&self, now: Time, calendar: Calendar) -> Option<String> {
        let start = self.start(calendar)?;
        let end = calendar.wall(now);
        let usual = self.rhythm.as_ref()?.usual_between(start, end, &Unseen::new(&self.pauses, calendar));
        Some(format!("About {} would be usual by now on a {}.", about(usual), WEEKDAYS[end.day().weekday()]))
    }

    /// Pulls in whatever lies ahead only because the clock was set back to `now`.
    pub fn rewind(&mut self, now: Time) {
        if let Some(last_at) = self.last_at.filter(|at| *at > now) {
            self.last_at = Some(now);
            self.deadline_at = self.deadline_at.map(|deadline| deadline - (last_at - now));
        }
        self.pauses.retain(|pause| pause.to <= now);
    }
}
