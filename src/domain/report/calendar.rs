//! The days and months of the configured zone.

use std::{fmt, str::FromStr};

use jiff::civil::{Date, DateTime};

use crate::domain::time::{Span, Time, Zone};

/// A date as it is stored: 31 January 2027 is 20270131.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DayNumber(pub i64);

impl DayNumber {
    pub fn of(time: Time, zone: &Zone) -> DayNumber {
        zone.local(time).date().into()
    }

    pub fn date(self) -> Date {
        Date::new((self.0 / 10_000) as i16, (self.0 / 100 % 100) as i8, (self.0 % 100) as i8).unwrap_or_default()
    }

    pub fn month(self) -> Month {
        Month(self.0 / 100)
    }

    pub fn start(self, zone: &Zone) -> Time {
        zone.0.to_timestamp(DateTime::from_parts(self.date(), Default::default())).map_or(Time(i64::MAX), Time::from)
    }

    pub fn end(self, zone: &Zone) -> Time {
        self.date().tomorrow().map_or(Time(i64::MAX), |next| DayNumber::from(next).start(zone))
    }
}

impl From<Date> for DayNumber {
    fn from(date: Date) -> DayNumber {
        DayNumber(i64::from(date.year()) * 10_000 + i64::from(date.month()) * 100 + i64::from(date.day()))
    }
}

/// A month as it is stored: January 2027 is 202701. In text it is `2027-01`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month(pub i64);

impl Month {
    pub fn of(time: Time, zone: &Zone) -> Month {
        DayNumber::of(time, zone).month()
    }

    /// The latest month whose report is due. That is from 08:00 on the first of the next.
    pub fn to_report(now: Time, zone: &Zone) -> Month {
        Month::of(now - Span::hours(8), zone).previous()
    }

    pub fn next(self) -> Month {
        Month(if self.0 % 100 == 12 { self.0 + 100 - 11 } else { self.0 + 1 })
    }

    pub fn previous(self) -> Month {
        Month(if self.0 % 100 == 1 { self.0 - 100 + 11 } else { self.0 - 1 })
    }

    /// This month and the following ones, up to and including `last`.
    pub fn through(self, last: Month) -> impl Iterator<Item = Month> {
        std::iter::successors(Some(self), |month| Some(month.next())).take_while(move |month| *month <= last)
    }

    pub fn first_day(self) -> DayNumber {
        DayNumber(self.0 * 100 + 1)
    }

    pub fn last_day(self) -> DayNumber {
        self.first_day().date().last_of_month().into()
    }

    pub fn days(self) -> impl Iterator<Item = DayNumber> {
        (self.first_day().0..=self.last_day().0).map(DayNumber)
    }

    pub fn start(self, zone: &Zone) -> Time {
        self.first_day().start(zone)
    }

    pub fn end(self, zone: &Zone) -> Time {
        self.next().start(zone)
    }

    /// `January`.
    pub fn name(self) -> String {
        self.first_day().date().strftime("%B").to_string()
    }

    /// `January 2027`.
    pub fn title(self) -> String {
        format!("{} {}", self.name(), self.0 / 100)
    }
}

impl FromStr for Month {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Month, Self::Err> {
        let parts = text.trim().split_once('-');
        match parts.map(|(year, month)| (year.parse::<i64>(), month.parse::<i64>())) {
            Some((Ok(year @ 1970..=9000), Ok(month @ 1..=12))) => Ok(Month(year * 100 + month)),
            _ => Err("a month is written as 2027-01"),
        }
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{:02}", self.0 / 100, self.0 % 100)
    }
}

serde_as_text!(Month, "a month such as \"2027-01\"");
