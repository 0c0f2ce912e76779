//! Cron expressions as n8n reads them, and the longest time between their slots.

use crate::domain::{
    cron::Cron,
    time::{Span, Time, Zone},
};

const PRESETS: [(&str, &str); 9] = [
    ("@yearly", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
    ("@minutely", "* * * * *"),
    ("@secondly", "* * * * * *"),
    ("@weekdays", "0 0 * * 1-5"),
    ("@weekends", "0 0 * * 0,6"),
];
const NAMES: [&str; 2] = ["sun mon tue wed thu fri sat", "- jan feb mar apr may jun jul aug sep oct nov dec"];
/// How many slots the search for the longest gap looks at.
const MAX_SLOTS: usize = 50_000;

/// The expression, unless n8n would refuse it.
pub fn read(expression: &str) -> Option<Cron> {
    let lower = expression.trim().to_lowercase();
    let line = PRESETS.iter().find(|(preset, _)| *preset == lower).map_or(lower.as_str(), |(_, line)| line);
    let mut fields: Vec<_> = line.split_whitespace().map(String::from).collect();
    if !fields.iter().flat_map(|field| field.split(',')).all(is_plain_range) {
        return None;
    }
    // n8n takes either day field if both leave days out. Debian's cron goes by whether they start with `*`.
    let [.., day, _, weekday] = &mut fields[..] else { return None };
    if matches!(day.trim_end_matches("/1"), "*" | "1-31") {
        *day = "*".into();
    }
    if matches!(weekday.trim_end_matches("/1"), "*" | "0-6" | "0-7" | "1-7" | "sun-sat") {
        *weekday = "*".into();
    }
    if day != "*" && weekday != "*" {
        *day = day.replace('*', "1-31");
        *weekday = weekday.replace('*', "0-6");
    }
    fields.join(" ").parse().ok()
}

/// `*`, a value or a rising range, with an optional step. n8n has no `L`, `W`, `#` or `?`.
fn is_plain_range(part: &str) -> bool {
    let by_name = |word: &str| NAMES.iter().find_map(|names| names.split(' ').position(|name| name == word));
    let value = |word: &str| word.parse().ok().or_else(|| by_name(word));
    let (range, step) = part.split_once('/').unwrap_or((part, "1"));
    let (low, high) = range.split_once('-').unwrap_or((range, range));
    let rises = value(low).zip(value(high)).is_some_and(|(low, high)| low <= high);
    (range == "*" || rises) && step.parse::<u32>().is_ok_and(|step| step > 0)
}

/// How long it takes for the line to show every gap that it has.
fn cycle(cron: &Cron) -> Span {
    let line = cron.to_string();
    let any: Vec<_> = line.split(' ').rev().map(|field| matches!(field, "*" | "*/1")).collect();
    match any[..] {
        [true, true, true, true, true, ..] => Span::mins(3),
        [true, true, true, true, ..] => Span::hours(3),
        [true, true, true, ..] => Span::days(2),
        [_, true, true, ..] => Span::days(15),
        _ => Span::days(9 * 366),
    }
}

/// The longest time without a slot of any of them, in any zone. Nothing if there are too many slots to tell.
pub fn longest_gap(crons: &[Cron]) -> Option<Span> {
    let next = |after: Time| crons.iter().filter_map(|cron| cron.next(after, &Zone::UTC)).min();
    let mut slot = next(Time(0))?;
    let mut longest = Span::ZERO;
    let end = slot + crons.iter().map(cycle).max()?;
    for _ in 0..MAX_SLOTS {
        let following = next(slot)?;
        (slot, longest) = (following, longest.max(following - slot));
        if slot >= end {
            let clock_change = if longest > Span::hours(1) { Span::hours(1) } else { Span::ZERO };
            return Some(Span(longest.0 + clock_change.0));
        }
    }
    None
}
