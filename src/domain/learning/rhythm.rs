//! A rhythm: the usual week, and the longest silence that it allows.
//!
//! A silence is measured in the events that were expected during it, not in hours, so nights and closed days
//! cost nothing. Its size may reach twice that of the long silences of the last weeks, and two more.

use serde::{Deserialize, Serialize};

use super::{
    calendar::{DAYS_KEPT, Day, Days, Wall},
    week::{Expected, Marks, Unseen, Week},
};

/// Events on fewer days than this make no rhythm.
const FEWEST_DAYS: usize = 4;
/// How many of the longest past silences are averaged. One outage then hardly moves the limit.
const LONG_SILENCES: usize = 20;
/// Events that come at random leave silences of this size by chance, even if the history shows none yet.
const BY_CHANCE: f64 = 8.0;
/// Events that come like clockwork need less: this many times their longest silence.
const CLOCKWORK: f64 = 3.0;
/// A silence that people had no alert for, or accepted, may always come again, and be this much larger.
const MAY_RECUR: f64 = 1.2;
/// Some days are slow as a whole. Only after about this many events does a day's own count weigh as much as the
/// usual one, and so a second silent hour on the same day is less surprising than the first.
const DAYS_VARY: f64 = 20.0;
/// If this many last days were slower than usual, the slower pace is expected to go on.
const RECENT_DAYS: i64 = 5;
/// No deadline is looked for further ahead than this many days.
const HORIZON: i64 = 3 * DAYS_KEPT;

/// The numbers are whole hundredths, so that they are stored and read back exactly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rhythm {
    #[serde(rename = "w")]
    pub week: Week,
    /// The size at which a silence is too long.
    #[serde(rename = "a")]
    allowed: i64,
    /// The last days' share of the usual events, at most 100.
    #[serde(rename = "p")]
    pace: i64,
    /// How many events a slice with any has on average.
    #[serde(rename = "b")]
    burst: i64,
    #[serde(rename = "c")]
    closes: bool,
}

/// The start of a silence.
#[derive(Clone, Copy)]
pub struct Start {
    pub at: Wall,
    /// How many slices of that day have had an event so far.
    pub slices: u32,
}

/// The part of a silence that lies within one day.
struct Part {
    from: Wall,
    /// The events that were expected in it.
    expected: f64,
    /// The day's events before it, as they came and as they were expected.
    came_before: f64,
    expected_before: f64,
}

impl Part {
    fn size(&self) -> f64 {
        (DAYS_VARY + self.came_before) * (self.expected / (DAYS_VARY + self.expected_before)).ln_1p()
    }

    /// The inverse of `size`: how many expected events make a silence of that size.
    fn events_for(&self, size: f64) -> f64 {
        (DAYS_VARY + self.expected_before) * (size / (DAYS_VARY + self.came_before)).exp_m1()
    }
}

fn parts(start: Start, end: Wall, expected: &Expected, unseen: &Unseen) -> impl Iterator<Item = Part> {
    start.at.day().until(end.day().plus(1)).map(move |day| {
        let from = start.at.max(day.start());
        Part {
            from,
            expected: expected.between(from, end.min(day.end()), unseen),
            came_before: if day == start.at.day() { f64::from(start.slices) } else { 0.0 },
            expected_before: expected.up_to(day, from),
        }
    })
}

fn hundredths(number: f64) -> i64 {
    (number * 100.0).round() as i64
}

impl Rhythm {
    /// Learns from the days from `first` up to the one before `today`. `past` may reach further back, to the
    /// event that began the oldest silence.
    pub fn learn(past: &Days<Marks>, first: Day, today: Day, unseen: &Unseen) -> Option<Rhythm> {
        let first = first.max(today.plus(-DAYS_KEPT)).min(today);
        let marks = || past.range(first..today).map(|(_, marks)| marks);
        if marks().count() < FEWEST_DAYS {
            return None;
        }
        let week = Week::learn(past, first.until(today), unseen);
        let expected = Expected::new(&week, 1.0);
        if expected.average_day() == 0.0 {
            return None;
        }
        let closes = week.closes();
        let slices: u32 = marks().map(Marks::slices).sum();
        Some(Rhythm {
            week,
            allowed: hundredths(allowed_size(past, today, closes, &expected, unseen)),
            pace: hundredths(recent_pace(past, first, today, &expected, unseen)).max(1),
            burst: hundredths(marks().map(Marks::events).sum::<i64>() as f64 / f64::from(slices)),
            closes,
        })
    }

    fn expected(&self) -> Expected {
        Expected::new(&self.week, self.pace as f64 / 100.0)
    }

    /// When a silence that begins at `start` becomes too long.
    pub fn deadline(&self, start: Start, unseen: &Unseen) -> Option<Wall> {
        let expected = self.expected();
        let allowed = self.allowed as f64 / 100.0;
        let mut left = allowed;
        let mut may_take_day_off = false;
        for part in parts(start, start.at.day().plus(HORIZON).start(), &expected, unseen) {
            if part.from == start.at {
                // Where a business closes, a silence that begins as the day winds down may be a day off.
                may_take_day_off = self.closes && part.expected < allowed / 3.0;
            } else if may_take_day_off && part.expected > expected.average_day() * 0.3 {
                may_take_day_off = false;
                continue;
            }
            if part.size() >= left {
                return Some(expected.reached(part.from, part.events_for(left), unseen));
            }
            left -= part.size();
        }
        None
    }

    /// How many events would be usual between `start` and `end`.
    pub fn usual_between(&self, start: Start, end: Wall, unseen: &Unseen) -> i64 {
        let slices: f64 = parts(start, end, &self.expected(), unseen).map(|part| part.expected).sum();
        (slices * self.events_a_slice()).round() as i64
    }

    pub fn events_a_slice(&self) -> f64 {
        self.burst as f64 / 100.0
    }

    /// Allows silences such as the one from `start` to `end`, without waiting for the day to be learned.
    pub fn allow(&mut self, start: Start, end: Wall, unseen: &Unseen) {
        let size: f64 = parts(start, end, &self.expected(), unseen).map(|part| part.size()).sum();
        self.allowed = self.allowed.max(hundredths(size * MAY_RECUR));
    }
}

fn allowed_size(past: &Days<Marks>, today: Day, closes: bool, expected: &Expected, unseen: &Unseen) -> f64 {
    let mut sizes = Vec::new();
    let mut longest_harmless: f64 = 0.0;
    let mut previous: Option<Start> = None;
    for (day, marks) in past.range(..today) {
        for (at, slices) in marks.times(*day).zip(1..) {
            let Some(start) = previous.replace(Start { at, slices }) else { continue };
            let is_day_off = |part: &Part| closes && ![start.at.day(), *day].contains(&part.from.day());
            let mut whole = 0.0;
            let mut without_days_off = 0.0;
            let mut days_off = 0;
            for part in parts(start, at, expected, unseen) {
                let size = part.size();
                whole += size;
                if is_day_off(&part) {
                    days_off += i32::from(part.expected > expected.average_day() * 0.3);
                } else {
                    without_days_off += size;
                }
            }
            sizes.push(without_days_off);
            // A silence that passed its deadline ends in a pause. One day off is allowed for anyway.
            if !unseen.reaches(at) {
                longest_harmless = longest_harmless.max(if days_off > 1 { whole } else { without_days_off });
            }
        }
    }
    if sizes.len() > LONG_SILENCES {
        sizes.select_nth_unstable_by(LONG_SILENCES, |a, b| b.total_cmp(a));
        sizes.truncate(LONG_SILENCES);
    }
    let long = sizes.iter().sum::<f64>() / sizes.len().max(1) as f64;
    let longest = sizes.iter().copied().fold(1.0, f64::max);
    let at_random = (2.0 * long + 2.0).max(BY_CHANCE);
    at_random.min(longest * CLOCKWORK).max(longest_harmless * MAY_RECUR)
}

fn recent_pace(past: &Days<Marks>, first: Day, today: Day, expected: &Expected, unseen: &Unseen) -> f64 {
    let days = || first.max(today.plus(-RECENT_DAYS)).until(today);
    let came: u32 = days().filter_map(|day| past.get(&day)).map(Marks::slices).sum();
    let usual: f64 = days().map(|day| expected.between(day.start(), day.end(), unseen)).sum();
    ((f64::from(came) + 1.0) / (usual + 1.0)).min(1.0)
}
