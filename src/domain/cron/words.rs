//! The usual shapes of a cron line, as a person would say them.

const DAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Gives nothing for a line of another shape.
pub(super) fn describe(line: &str) -> Option<String> {
    let line = match line.to_lowercase().as_str() {
        "@hourly" => "0 * * * *".into(),
        "@daily" | "@midnight" => "0 0 * * *".into(),
        "@weekly" => "0 0 * * 0".into(),
        "@monthly" => "0 0 1 * *".into(),
        other => other.to_owned(),
    };
    let fields: Vec<_> = line.split(' ').map(|field| if field == "*/1" { "*" } else { field }).collect();
    let [ref second @ .., minute, hour, day, "*", weekday] = fields[..] else { return None };
    let days = days(day, weekday)?;
    // Nobody mentions at which second of its minute a run starts.
    if let Some(second) = second.first().filter(|second| number(second).is_none()) {
        let often = every(second, "second").filter(|_| minute == "*" && hour == "*")?;
        return Some(format!("{often} {days}").trim_end().into());
    }
    let phrase = match (every(minute, "minute"), every(hour, "hour"), hours_between(hour)) {
        (Some(often), ..) if hour == "*" => often,
        (Some(often), _, Some((first, last))) => format!("{often} from {first:02}:00 to {last:02}:59"),
        (None, Some(often), _) => match number(minute)? {
            0 => often,
            past => format!("{often} at {past} past"),
        },
        (None, _, Some((first, last))) => {
            format!("every hour from {first:02}:{0:02} to {last:02}:{0:02}", number(minute)?)
        }
        _ => {
            let minute = number(minute)?;
            let times = listed(hour, |hour| Some(format!("{:02}:{minute:02}", number(hour)?)))?;
            return Some(format!("{} at {times}", if days.is_empty() { "every day" } else { &days }));
        }
    };
    Some(format!("{phrase} {days}").trim_end().into())
}

fn number(field: &str) -> Option<usize> {
    field.parse().ok()
}

/// `*` and `*/5`.
fn every(field: &str, unit: &str) -> Option<String> {
    match field {
        "*" => Some(format!("every {unit}")),
        _ => Some(format!("every {} {unit}s", number(field.strip_prefix("*/")?)?)),
    }
}

fn hours_between(field: &str) -> Option<(usize, usize)> {
    let (first, last) = field.split_once('-')?;
    number(first).zip(number(last))
}

/// `a, b and c`, from a field's comma-separated parts.
fn listed(field: &str, say: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut parts = field.split(',').map(say).collect::<Option<Vec<_>>>()?;
    let last = parts.pop()?;
    Some(if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) })
}

/// Empty for every day.
fn days(day: &str, weekday: &str) -> Option<String> {
    let name = |part: &str| {
        let by_name = || DAYS.iter().position(|name| name[..3].eq_ignore_ascii_case(part));
        Some(format!("{}s", DAYS[number(part).or_else(by_name)? % 7]))
    };
    let names = |part: &str| match part.split_once('-') {
        Some((first, last)) => Some(format!("{} to {}", name(first)?, name(last)?)),
        None => name(part),
    };
    match (day, weekday) {
        ("*", "*") => Some(String::new()),
        ("*", "1-5" | "mon-fri" | "1,2,3,4,5") => Some("on weekdays".into()),
        ("*", _) => Some(format!("on {}", listed(weekday, names)?)),
        (_, "*") => Some(format!("on day {} of each month", listed(day, |part| Some(number(part)?.to_string()))?)),
        _ => None,
    }
}
