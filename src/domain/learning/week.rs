//! The usual week: how many events to expect in each of its 168 hours.

use serde::{Deserialize, Serialize};

use super::{
    calendar::{Calendar, DAY, Day, Days, HOUR, Wall},
    stored::Bytes,
};
use crate::domain::{monitor::Gap, time::Span};

/// Events within one such slice of the day count as one, so that a burst does not pass for a steady flow.
const SLICE: i64 = Span::mins(5).0;
/// A plain number, since an optimised build cannot call `Span`'s functions to find the size of `Marks`.
const SLICES_A_DAY: usize = 288;
const _: () = assert!(SLICES_A_DAY as i64 * SLICE == DAY);
/// A weekday needs this many events before its own shape counts as much as the shape of all days.
const OWN_SHAPE_AFTER: f64 = 100.0;

/// The slices of one day that had an event, and the number of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marks(Bytes<{ SLICES_A_DAY / 8 }>, i64);

impl Marks {
    pub fn add(&mut self, at: Wall) {
        let slice = (at.since_midnight() / SLICE) as usize;
        self.0.0[slice / 8] |= 1 << (slice % 8);
        self.1 += 1;
    }

    pub fn events(&self) -> i64 {
        self.1
    }

    pub fn slices(&self) -> u32 {
        self.0.0.iter().map(|byte| byte.count_ones()).sum()
    }

    /// The middle of each slice that had an event, if these are the marks of `day`.
    pub fn times(&self, day: Day) -> impl Iterator<Item = Wall> {
        let bytes = self.0.0.iter().enumerate().filter(|(_, byte)| **byte != 0);
        let slices = bytes.flat_map(|(index, byte)| {
            (0..8).filter(move |bit| byte & (1 << bit) != 0).map(move |bit| (index * 8 + bit) as i64)
        });
        slices.map(move |slice| Wall(day.start().0 + slice * SLICE + SLICE / 2))
    }

    /// How many slices of each hour had an event.
    pub fn by_hour(&self) -> [f64; 24] {
        let mut hours = [0.0; 24];
        self.times(Day(0)).for_each(|at| hours[(at.0 / HOUR) as usize] += 1.0);
        hours
    }
}

/// The time that counts neither as silence nor as history: pauses and holidays.
pub struct Unseen<'a> {
    /// In order, and not overlapping.
    pauses: Vec<(Wall, Wall)>,
    calendar: Calendar<'a>,
}

impl<'a> Unseen<'a> {
    pub fn new(pauses: &[Gap], calendar: Calendar<'a>) -> Unseen<'a> {
        let pauses = pauses.iter().map(|pause| (calendar.wall(pause.from), calendar.wall(pause.to))).collect();
        Unseen { pauses, calendar }
    }

    /// The unseen parts of the time between `from` and `to`, which lie within one day.
    pub fn within(&self, from: Wall, to: Wall) -> impl Iterator<Item = (Wall, Wall)> {
        let holiday = self.calendar.is_holiday(from.day()).then_some((from, to));
        let first = self.pauses.partition_point(|(_, end)| *end <= from);
        let pauses = self.pauses[first..].iter().take_while(move |(start, _)| holiday.is_none() && *start < to);
        pauses.map(move |(start, end)| (from.max(*start), to.min(*end))).chain(holiday)
    }

    /// Whether a pause reaches the slice whose middle is `at`.
    pub fn reaches(&self, at: Wall) -> bool {
        let first = self.pauses.partition_point(|(_, end)| end.0 < at.0 - SLICE / 2);
        self.pauses.get(first).is_some_and(|(start, _)| start.0 <= at.0 + SLICE / 2)
    }

    /// The share of each hour of `day` that was seen.
    fn seen_by_hour(&self, day: Day) -> [f64; 24] {
        let mut seen = [1.0; 24];
        for (from, to) in self.within(day.start(), day.end()) {
            for (hour, seen) in seen.iter_mut().enumerate() {
                let start = day.start().0 + hour as i64 * HOUR;
                *seen -= (to.0.min(start + HOUR) - from.0.max(start)).max(0) as f64 / HOUR as f64;
            }
        }
        seen
    }
}

/// Each hour's expected events, from Monday at midnight on. A byte holds the square root, in 64ths.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Week(Bytes<168>);

impl Week {
    /// Learns from `days`, of which those that `past` lacks had no event. Each weekday gets its own level, and
    /// a shape over the hours that leans on the other days until it has enough events of its own.
    pub fn learn(past: &Days<Marks>, days: impl Iterator<Item = Day>, unseen: &Unseen) -> Week {
        let mut events = [[0.0; 24]; 7];
        let mut seen = [[0.0; 24]; 7];
        for day in days {
            let counts = past.get(&day).map(Marks::by_hour).unwrap_or_default();
            for (hour, share) in unseen.seen_by_hour(day).into_iter().enumerate() {
                events[day.weekday()][hour] += counts[hour] * share;
                seen[day.weekday()][hour] += share;
            }
        }
        let of_all_days = |table: &[[f64; 24]; 7], hour: usize| table.iter().map(|day| day[hour]).sum::<f64>();
        let rates: [f64; 24] = std::array::from_fn(|hour| ratio(of_all_days(&events, hour), of_all_days(&seen, hour)));
        let a_day: f64 = rates.iter().sum();
        let shape = rates.map(|rate| ratio(rate, a_day));
        let mut week = Bytes::<168>::default();
        for (weekday, hours) in week.0.chunks_mut(24).enumerate() {
            let days_seen = seen[weekday].iter().zip(shape).map(|(seen, share)| seen * share).sum();
            let level = ratio(events[weekday].iter().sum(), days_seen);
            for (hour, byte) in hours.iter_mut().enumerate() {
                let share = (events[weekday][hour] + OWN_SHAPE_AFTER * shape[hour])
                    / (seen[weekday][hour] * level + OWN_SHAPE_AFTER);
                *byte = ((level * share).sqrt() * 64.0).round() as u8;
            }
        }
        Week(week)
    }

    pub fn rate(&self, weekday: usize, hour: usize) -> f64 {
        (f64::from(self.0.0[weekday * 24 + hour]) / 64.0).powi(2)
    }

    /// Whether it has nights with next to nothing, and a closed day each week, as a shop or an office has.
    pub fn closes(&self) -> bool {
        let day = |weekday| (0..24).map(|hour| self.rate(weekday, hour)).sum::<f64>();
        let hour = |hour: usize| (0..7).map(|weekday| self.rate(weekday, hour % 24)).sum::<f64>();
        let whole: f64 = (0..7).map(day).sum();
        let has_night = (0..24).any(|from| (from..from + 5).map(hour).sum::<f64>() < whole * 0.005);
        has_night && (0..7).any(|weekday| day(weekday) < whole / 7.0 * 0.15)
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 1e-9 { part / whole } else { 0.0 }
}

/// A week as running totals for each day, so that the events expected between two times are one subtraction.
pub struct Expected([[f64; 25]; 7]);

impl Expected {
    /// Every hour of `week` is multiplied by `pace`.
    pub fn new(week: &Week, pace: f64) -> Expected {
        let mut totals = [[0.0; 25]; 7];
        for (weekday, day) in totals.iter_mut().enumerate() {
            for hour in 0..24 {
                day[hour + 1] = day[hour] + week.rate(weekday, hour) * pace;
            }
        }
        Expected(totals)
    }

    /// From the start of `day` up to `at`, which may be its end.
    pub fn up_to(&self, day: Day, at: Wall) -> f64 {
        let totals = &self.0[day.weekday()];
        let hours = (at.0 - day.start().0).clamp(0, DAY) as f64 / HOUR as f64;
        let hour = (hours as usize).min(23);
        totals[hour] + (totals[hour + 1] - totals[hour]) * (hours - hour as f64)
    }

    /// In the seen part of the time between `from` and `to`, which lie within one day.
    pub fn between(&self, from: Wall, to: Wall, unseen: &Unseen) -> f64 {
        let day = from.day();
        let all = |(from, to)| self.up_to(day, to) - self.up_to(day, from);
        (all((from, to)) - unseen.within(from, to).map(all).sum::<f64>()).max(0.0)
    }

    pub fn average_day(&self) -> f64 {
        self.0.iter().map(|day| day[24]).sum::<f64>() / 7.0
    }

    /// When `events` will have been expected since `from`. The rest of that day must hold as many.
    pub fn reached(&self, from: Wall, events: f64, unseen: &Unseen) -> Wall {
        let day = from.day();
        let mut total = self.up_to(day, from) + events;
        for (start, end) in unseen.within(from, day.end()) {
            if self.up_to(day, start) < total {
                total += self.up_to(day, end) - self.up_to(day, start);
            }
        }
        let totals = &self.0[day.weekday()];
        let hour = (0..23).find(|hour| totals[hour + 1] >= total - 1e-9).unwrap_or(23);
        let into_hour = ratio(total - totals[hour], totals[hour + 1] - totals[hour]).clamp(0.0, 1.0);
        Wall(day.start().0 + ((hour as f64 + into_hour) * HOUR as f64) as i64)
    }
}
