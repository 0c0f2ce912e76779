//! Instants, lengths of time and time zones, as people type and read them.

use std::{fmt, ops, str::FromStr, time::Duration};

use jiff::{Timestamp, ZonedDateTime, civil::DateTime, fmt::temporal::Pieces, tz::TimeZone};
use serde::{Deserialize, Serialize};

/// An instant, in milliseconds since 1970. In JSON it is RFC 3339.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time(pub i64);

impl Time {
    /// Reads ISO 8601 (with `T` or a space), a date, or Unix seconds or milliseconds.
    /// A time that names no offset is in `zone`.
    pub fn read(text: &str, zone: &Zone) -> Option<Time> {
        // Databases put a space before the offset.
        let text = text.trim().replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
        let Ok(pieces) = Pieces::parse(&text) else { return Time::from_unix(text.parse().ok()?) };
        let civil = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default());
        let instant = match pieces.to_numeric_offset() {
            Some(offset) => offset.to_timestamp(civil),
            None => zone.0.to_timestamp(civil),
        };
        instant.ok().map(Time::from)
    }

    /// Unix seconds or milliseconds: as seconds, 10^11 would be the year 5138.
    pub fn from_unix(number: f64) -> Option<Time> {
        let ms = if number.abs() < 1e11 { number * 1000.0 } else { number };
        let valid = ms.is_finite() && Timestamp::from_millisecond(ms as i64).is_ok();
        valid.then_some(Time(ms as i64))
    }
}

impl From<Timestamp> for Time {
    fn from(instant: Timestamp) -> Self {
        Time(instant.as_millisecond())
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        let limit = if time.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_millisecond(time.0).unwrap_or(limit)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Timestamp::from(*self).fmt(f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl ops::Add<Span> for Time {
    type Output = Time;
    fn add(self, span: Span) -> Time {
        Time(self.0.saturating_add(span.0))
    }
}

impl ops::Sub<Span> for Time {
    type Output = Time;
    fn sub(self, span: Span) -> Time {
        Time(self.0.saturating_sub(span.0))
    }
}

impl ops::Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

/// The earliest of several times, any of which may be absent.
pub fn earliest(times: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    times.into_iter().flatten().min()
}

/// A length of time, in milliseconds. In TOML and JSON it is text such as `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub i64);

impl Span {
    pub const ZERO: Span = Span(0);

    pub const fn secs(n: i64) -> Span {
        Span(n * 1000)
    }

    pub const fn mins(n: i64) -> Span {
        Span::secs(n * 60)
    }

    pub const fn hours(n: i64) -> Span {
        Span::mins(n * 60)
    }

    pub const fn days(n: i64) -> Span {
        Span::hours(n * 24)
    }

    /// For sleeping and time-outs. A negative span is zero.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.max(0).unsigned_abs())
    }

    /// Its two largest units, for a sentence: `2h 5m`.
    pub fn rough(self) -> String {
        let ms = self.0.max(0);
        let whole = if ms < 1000 { ms } else { (ms + 500) / 1000 * 1000 };
        let parts: Vec<_> = Span(whole).parts().take(2).collect();
        if parts.is_empty() { "0s".into() } else { parts.join(" ") }
    }

    fn parts(self) -> impl Iterator<Item = String> {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        let mut rest = self.0.max(0);
        units.into_iter().filter_map(move |(size, unit)| {
            let n = rest / size;
            rest %= size;
            (n > 0).then(|| format!("{n}{unit}"))
        })
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Span(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX))
    }
}

impl ops::Mul<i64> for Span {
    type Output = Span;
    fn mul(self, times: i64) -> Span {
        Span(self.0.saturating_mul(times))
    }
}

impl Span {
    fn parse_any_length(text: &str) -> Result<Span, String> {
        let span = humantime::parse_duration(&text.trim().to_lowercase()).map(Span::from);
        span.map_err(|_| "not a duration; write a number and a unit, such as 90s, 1h30m or 2 days".into())
    }

    /// Reads a stored span. One that flowwatch worked out itself can be longer than any that people may type.
    pub fn stored<'de, D: serde::Deserializer<'de>, T: From<Span>>(from: D) -> Result<T, D::Error> {
        Span::parse_any_length(&String::deserialize(from)?).map(T::from).map_err(serde::de::Error::custom)
    }
}

impl FromStr for Span {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        // In lower case a capital M would silently turn from months into minutes.
        let ambiguous = text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M");
        if ambiguous {
            return Err("M could be minutes or months; write m or months".into());
        }
        let span = Span::parse_any_length(text)?;
        if span <= Span::days(36_525) { Ok(span) } else { Err("longer than 100 years".into()) }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<_> = self.parts().collect();
        f.write_str(&if parts.is_empty() { "0s".into() } else { parts.join(" ") })
    }
}

serde_as_text!(Span, "a duration in quotes, such as \"90s\"");

/// A named time zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone(pub TimeZone);

impl Zone {
    pub const UTC: Zone = Zone(TimeZone::UTC);

    pub fn local(&self, time: Time) -> ZonedDateTime {
        Timestamp::from(time).to_zoned_datetime(self.0.clone())
    }

    /// A time as alerts write it: `2027-01-02 08:00:00 CET`.
    pub fn show(&self, time: Time) -> String {
        self.local(time).strftime("%F %T %Z").to_string()
    }
}

impl Default for Zone {
    fn default() -> Self {
        Zone::UTC
    }
}

impl FromStr for Zone {
    type Err = String;
    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = |_| "not a time zone; use a name such as Europe/Berlin or UTC".into();
        TimeZone::get(name.trim()).map(Zone).map_err(unknown)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

serde_as_text!(Zone, "a time zone's name");
