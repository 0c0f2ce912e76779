//! The days that the events of an iCalendar file touch.

use std::{collections::BTreeSet, io::Read, path::Path};

use icalendar::parser::{Component, read_calendar, unfold};

use super::holidays::MAX_DAYS;
use crate::domain::{
    learning::calendar::{DAY, Day},
    text,
};

const MAX_FILE: u64 = 4 << 20;
/// An event that repeats for ever is followed through these years.
const YEARS: std::ops::RangeInclusive<i64> = 2026..=2050;

pub(super) fn read_file(path: &Path) -> Result<BTreeSet<Day>, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > MAX_FILE {
        return Err("is over 4 MiB".into());
    }
    let unfolded = unfold(&text::decode(&bytes));
    let lines: Vec<_> = unfolded.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let tidy = lines.join("\r\n") + "\r\n";
    let calendar = read_calendar(&tidy).map_err(|_| "is not an iCalendar file")?;
    let mut days = BTreeSet::new();
    for event in calendar.components.iter().filter(|each| each.name.as_str().eq_ignore_ascii_case("VEVENT")) {
        let name = text::cut(property(event, "SUMMARY").unwrap_or_default(), 60);
        days.extend(days_of(event).map_err(|why| format!("the event \"{name}\" {why}"))?);
        if days.len() > MAX_DAYS {
            break;
        }
    }
    if days.is_empty() { Err("has no events".into()) } else { Ok(days) }
}

fn property<'a>(event: &'a Component, name: &str) -> Option<&'a str> {
    let found = event.properties.iter().find(|each| each.name.as_str().eq_ignore_ascii_case(name));
    found.map(|each| each.val.as_str().trim())
}

/// The date of a value such as `20271224` or `20271224T090000Z`.
fn date(value: &str) -> Option<Day> {
    Day::read(&format!("{}-{}-{}", value.get(..4)?, value.get(4..6)?, value.get(6..8)?))
}

/// Every day that the event touches.
fn days_of(event: &Component) -> Result<Vec<Day>, &'static str> {
    if property(event, "STATUS") == Some("CANCELLED") {
        return Ok(Vec::new());
    }
    let start = property(event, "DTSTART").and_then(date).ok_or("has no start date")?;
    let length = match (property(event, "DTEND"), property(event, "DURATION")) {
        (Some(end), _) => {
            let ends_at_midnight = end.get(8..).is_none_or(|time| time.is_empty() || time.starts_with("T000000"));
            date(end).ok_or("has an end that is not a date")?.0 - start.0 + i64::from(!ends_at_midnight)
        }
        (None, Some(duration)) => whole_days(duration).ok_or("has a duration that cannot be read")?,
        (None, None) => 1,
    };
    if length > 366 {
        return Err("is over a year long");
    }
    let listed = |name: &'static str| {
        let all = event.properties.iter().filter(move |each| each.name.as_str().eq_ignore_ascii_case(name));
        all.flat_map(|each| each.val.as_str().split(',').filter_map(date))
    };
    let mut starts = property(event, "RRULE").map_or(Ok(vec![start]), |rule| yearly(start, rule))?;
    starts.extend(listed("RDATE"));
    starts.retain(|start| listed("EXDATE").all(|except| except != *start));
    Ok(starts.into_iter().flat_map(|start| start.until(start.plus(length.max(1)))).collect())
}

/// The days of a duration such as `P1D`, `P2W` or `PT8H`.
fn whole_days(duration: &str) -> Option<i64> {
    let length = humantime::parse_duration(&duration.to_lowercase().replace(['p', 't', '+'], "")).ok()?;
    i64::try_from(length.as_millis().div_ceil(DAY as u128)).ok()
}

/// The dates of a rule that repeats each year: on the same date, or on one such as the fourth Thursday of November.
fn yearly(start: Day, rule: &str) -> Result<Vec<Day>, &'static str> {
    const TOO_INTRICATE: &str = "repeats in a way that is not read; only a yearly date or nth weekday is";
    let parts: Vec<_> = rule.split(';').filter_map(|part| part.split_once('=')).collect();
    let part = |name: &str| parts.iter().find(|(key, _)| *key == name).map(|(_, value)| *value);
    let known = ["FREQ", "INTERVAL", "COUNT", "UNTIL", "BYMONTH", "BYMONTHDAY", "BYDAY", "BYSETPOS", "WKST"];
    let is_plain = |(key, value): &(&str, &str)| known.contains(key) && !value.contains(',');
    if part("FREQ") != Some("YEARLY") || !parts.iter().all(is_plain) {
        return Err(TOO_INTRICATE);
    }
    let number = |name: &str, default: &str| part(name).unwrap_or(default).parse::<i64>().map_err(|_| TOO_INTRICATE);
    let month = number("BYMONTH", &start.format("%m"))?;
    let day_of_month = number("BYMONTHDAY", &start.format("%d"))?;
    let nth_weekday = part("BYDAY").map(|day| nth_weekday(day, part("BYSETPOS")).ok_or(TOO_INTRICATE)).transpose()?;
    let in_year = |year: i64| {
        let on = |day: i64| Day::read(&format!("{year:04}-{month:02}-{day:02}"));
        let Some((nth, weekday)) = nth_weekday else { return on(day_of_month) };
        let mut candidates = (1..=31).filter_map(on).filter(|day| day.weekday() == weekday);
        if nth > 0 { candidates.nth(nth as usize - 1) } else { candidates.nth_back(nth.unsigned_abs() as usize - 1) }
    };
    let first_year = start.format("%Y").parse().unwrap_or(0);
    let dates = (first_year..=*YEARS.end()).step_by(number("INTERVAL", "1")?.max(1) as usize).filter_map(in_year);
    let until = part("UNTIL").and_then(date).unwrap_or(Day(i64::MAX));
    let dates = dates.filter(|day| (start..=until).contains(day)).take(number("COUNT", "10000")?.max(0) as usize);
    Ok(dates.filter(|day| day.format("%Y").parse().is_ok_and(|year| YEARS.contains(&year))).collect())
}

/// `4TH` as (4, Thursday). The number may instead come as a `position` of its own, and counts back if it is negative.
fn nth_weekday(text: &str, position: Option<&str>) -> Option<(i64, usize)> {
    let (nth, name) = text.split_at_checked(text.len().checked_sub(2)?)?;
    let weekday = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"].iter().position(|each| *each == name)?;
    Some((position.unwrap_or(nth).parse().ok().filter(|nth| *nth != 0)?, weekday))
}
