//! Cron lines, read as Debian's cron reads them, in any time zone.

mod words;

use std::{
    collections::HashMap,
    fmt,
    str::FromStr,
    sync::{Arc, LazyLock, Mutex},
};

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;

use super::time::{Span, Time, Zone};

/// A line that fires at least once. Five fields, six with seconds first, or a word such as `@daily`.
#[derive(Clone, Debug)]
pub struct Cron(Arc<Line>);

#[derive(Debug)]
struct Line {
    text: String,
    pattern: croner::Cron,
    /// Neither the minute nor the hour starts with `*`, so a clock change moves the run.
    fixed_time: bool,
    spacing: Span,
}

/// A line is read again with every ping of its monitor, and finding its spacing takes a search.
static PARSED: LazyLock<Mutex<HashMap<String, Cron>>> = LazyLock::new(Mutex::default);
const MAX_PARSED: usize = 10_000;

impl Cron {
    /// The first slot strictly after `after`.
    pub fn next(&self, after: Time, zone: &Zone) -> Option<Time> {
        next(&self.0.pattern, after, zone)
    }

    /// The shortest time between two slots, clock changes aside.
    pub fn spacing(&self) -> Span {
        self.0.spacing
    }

    /// The line in English.
    pub fn describe(&self) -> String {
        words::describe(&self.0.text).unwrap_or_else(|| {
            let literal = self.0.pattern.describe();
            literal.trim_end_matches('.').replacen("At every", "every", 1).replacen("At ", "at ", 1)
        })
    }

    /// Whether it names hours or days, which mean nothing without their zone.
    pub fn needs_zone(&self) -> bool {
        !self.0.text.ends_with(" * * * *") && self.0.text != "@hourly"
    }

    /// The size of the clock change, if `slot` is in a skipped or repeated hour.
    pub fn clock_change_at(&self, slot: Time, zone: &Zone) -> Span {
        let offset = |time: Time| zone.0.to_offset(time.into());
        let before = offset(slot - Span::hours(3));
        let after = offset(slot + Span::hours(3));
        let change = Span::secs((after.seconds() - before.seconds()).abs().into());
        let affected = if after < before {
            zone.0.to_ambiguous_timestamp(zone.local(slot).datetime()).is_ambiguous()
        } else {
            let just_before = slot - Span(1);
            let on_old_clock = || self.next(just_before, &Zone(TimeZone::fixed(before)));
            self.0.fixed_time
                && offset(just_before) != offset(slot)
                && on_old_clock().is_some_and(|skipped| skipped < slot + change)
        };
        if affected { change } else { Span::ZERO }
    }
}

fn next(pattern: &croner::Cron, after: Time, zone: &Zone) -> Option<Time> {
    let whole_second = Time(after.0.div_euclid(1000) * 1000);
    let slot = pattern.find_next_occurrence(&zone.local(whole_second), false);
    slot.ok().map(|slot| slot.timestamp().into())
}

fn parse(text: &str) -> Result<Line, String> {
    let fields: Vec<_> = text.split_whitespace().collect();
    let text = fields.join(" ");
    let (fixed_time, both_days) = match fields[..] {
        [word] if word.starts_with('@') => (!word.eq_ignore_ascii_case("@hourly"), false),
        [minute, hour, day, _, weekday] | [_, minute, hour, day, _, weekday] => {
            (!minute.starts_with('*') && !hour.starts_with('*'), day.starts_with('*') || weekday.starts_with('*'))
        }
        _ => return Err("a cron line has 5 fields (minute hour day month weekday), or 6 with seconds first".into()),
    };
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .dom_and_dow(both_days)
        .fixed_time_rule(if fixed_time { FixedTimeRule::All } else { FixedTimeRule::default() })
        .build();
    let pattern = parser.parse(&text).map_err(|why| format!("not a cron line: {why}"))?;
    // Two rounds of the fastest field, and the step into the next, show every spacing under a day.
    let after = |slot: &Time| next(&pattern, *slot, &Zone::UTC);
    let slots: Vec<_> = std::iter::successors(after(&Time(0)), after).take(130).collect();
    let spacing = slots.windows(2).map(|pair| pair[1] - pair[0]).min();
    let spacing = spacing.ok_or("this schedule never fires")?;
    Ok(Line { text, pattern, fixed_time, spacing })
}

impl FromStr for Cron {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > 500 {
            return Err("a cron line is at most 500 characters".into());
        }
        let parsed = || PARSED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(cron) = parsed().get(text) {
            return Ok(cron.clone());
        }
        let cron = Cron(Arc::new(parse(text)?));
        let mut parsed = parsed();
        if parsed.len() >= MAX_PARSED {
            parsed.clear();
        }
        parsed.insert(text.into(), cron.clone());
        Ok(cron)
    }
}

impl PartialEq for Cron {
    fn eq(&self, other: &Self) -> bool {
        self.0.text == other.0.text
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

serde_as_text!(Cron, "a cron line in quotes");
