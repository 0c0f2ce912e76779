//! Local days and holidays. A rhythm follows the clock on the wall, whatever the zone's offset does.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::time::{Span, Time, Zone};

pub const HOUR: i64 = Span::hours(1).0;
pub const DAY: i64 = Span::days(1).0;
/// Nothing is judged with less history than this.
pub const NEEDED: Span = Span::days(7);
/// How many days of history are used.
pub const DAYS_KEPT: i64 = 56;

pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A local date, as the number of days since 1 January 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Day(pub i64);

impl Day {
    /// Reads a date such as `2027-12-24`.
    pub fn read(text: &str) -> Option<Day> {
        let text = text.trim();
        let is_date = text.len() == "2027-12-24".len() && text.contains('-');
        Time::read(text, &Zone::UTC).filter(|_| is_date).map(|midnight| Wall(midnight.0).day())
    }

    /// 0 for Monday, up to 6 for Sunday.
    pub fn weekday(self) -> usize {
        (self.0 + 3).rem_euclid(7) as usize
    }

    pub fn plus(self, days: i64) -> Day {
        Day(self.0 + days)
    }

    pub fn start(self) -> Wall {
        Wall(self.0 * DAY)
    }

    pub fn end(self) -> Wall {
        self.plus(1).start()
    }

    /// This day and those that follow it, up to but not including `end`.
    pub fn until(self, end: Day) -> impl Iterator<Item = Day> {
        (self.0..end.0).map(Day)
    }

    /// The date in a `strftime` format.
    pub fn format(self, format: &str) -> String {
        Zone::UTC.local(Time(self.start().0)).strftime(format).to_string()
    }
}

/// What the clock on the wall shows, as milliseconds since it showed 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wall(pub i64);

impl Wall {
    pub fn day(self) -> Day {
        Day(self.0.div_euclid(DAY))
    }

    pub fn since_midnight(self) -> i64 {
        self.0.rem_euclid(DAY)
    }
}

/// Days on which a learned rule expects nothing. In JSON they are a list of dates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Holidays(pub BTreeSet<Day>);

impl TryFrom<Vec<String>> for Holidays {
    type Error = &'static str;
    fn try_from(dates: Vec<String>) -> Result<Holidays, &'static str> {
        let days: Option<_> = dates.iter().map(|date| Day::read(date)).collect();
        days.map(Holidays).ok_or("must be a list of dates such as 2027-12-24")
    }
}

impl From<Holidays> for Vec<String> {
    fn from(holidays: Holidays) -> Vec<String> {
        holidays.0.iter().map(|day| day.format("%F")).collect()
    }
}

/// Something that is counted for each day.
pub type Days<T> = BTreeMap<Day, T>;

/// Moves the days that are over from `open` to `past`, and drops those that have become too old.
pub fn file_days<T>(open: &mut Days<T>, past: &mut Days<T>, today: Day) {
    past.extend(open.extract_if(..today, |_, _| true));
    past.retain(|day, _| (today.plus(-DAYS_KEPT)..today).contains(day));
}

/// One monitor's zone and holidays.
#[derive(Clone, Copy)]
pub struct Calendar<'a> {
    pub zone: &'a Zone,
    /// The holidays of the whole configuration.
    pub shared: &'a Holidays,
    pub own: &'a Holidays,
}

impl<'a> Calendar<'a> {
    pub fn without_holidays(zone: &'a Zone) -> Calendar<'a> {
        static NONE: Holidays = Holidays(BTreeSet::new());
        Calendar { zone, shared: &NONE, own: &NONE }
    }

    pub fn wall(&self, at: Time) -> Wall {
        let offset = self.zone.0.to_offset(Timestamp::from(at));
        Wall(at.0 + i64::from(offset.seconds()) * 1000)
    }

    pub fn day(&self, at: Time) -> Day {
        self.wall(at).day()
    }

    /// When the clock on the wall shows this.
    pub fn instant(&self, wall: Wall) -> Time {
        let shown = Zone::UTC.0.to_datetime(Timestamp::from(Time(wall.0)));
        self.zone.0.to_timestamp(shown).map_or(Time(wall.0), Time::from)
    }

    pub fn is_holiday(&self, day: Day) -> bool {
        self.shared.0.contains(&day) || self.own.0.contains(&day)
    }
}
