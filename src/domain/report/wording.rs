//! A report's figures in words that a client understands.

use super::{DayNumber, MonitorRow, Report, Tally};
use crate::domain::{
    text::{self, number},
    time::Span,
};

/// `1 run`, `1,200 runs`.
pub fn count(n: i64, noun: &str) -> String {
    text::plural(number(n), noun)
}

/// The share of runs that succeeded. It is rounded down, so it is never 100% while one has failed.
pub fn success_rate(tally: &Tally) -> String {
    match (tally.succeeded() * 1000).checked_div(tally.runs) {
        Some(per_mille) => format!("{}%", per_mille as f64 / 10.0),
        None => "–".into(),
    }
}

/// `45 min`, `3 h 20 min`, `1,250 h`.
pub fn duration(span: Span) -> String {
    let minutes = span.0.saturating_add(30_000) / 60_000;
    match (minutes / 60, minutes % 60) {
        (0, 0) if span > Span::ZERO => "< 1 min".into(),
        (0, minutes) => format!("{minutes} min"),
        (hours, 0) | (hours @ 24.., _) => format!("{} h", number(hours)),
        (hours, minutes) => format!("{hours} h {minutes} min"),
    }
}

pub fn time_saved(tally: &Tally) -> String {
    duration(Span::mins(1) * tally.minutes_saved)
}

/// `a`, `a and b`, `a, b and c`.
pub fn list(parts: &[String]) -> String {
    match parts {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => parts.concat(),
    }
}

/// How some runs went, as the start of a sentence.
pub fn how_runs_went(tally: &Tally) -> String {
    match (tally.runs, tally.failed) {
        (0, _) => "Nothing ran".into(),
        (1, 0) => "The only run succeeded".into(),
        (1, _) => "The only run failed".into(),
        (runs, 0) => format!("All {} runs succeeded", number(runs)),
        (runs, _) => format!("{} of {} runs succeeded", success_rate(tally), number(runs)),
    }
}

/// The month in one sentence: how the runs went, what was missed, and what is left to do.
pub fn verdict(totals: &Tally, is_complete: bool) -> String {
    let was = |n: i64| if n == 1 { "was" } else { "were" };
    let mut clauses = vec![how_runs_went(totals)];
    if totals.missed > 0 {
        clauses.push(format!("{} {} missed", count(totals.missed, "scheduled run"), was(totals.missed)));
    }
    let open = [(totals.unresolved, "incident"), (totals.outstanding, "failed item")];
    let open: Vec<_> = open.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    let open_count = totals.unresolved + totals.outstanding;
    clauses.extend(match (open_count, totals.incidents) {
        (1.., _) if is_complete => Some(format!("{} {} still open at the month's end", list(&open), was(open_count))),
        (1.., _) => Some(format!("{} {} still open", list(&open), if open_count == 1 { "is" } else { "are" })),
        (_, 1) => Some("the one incident was resolved".into()),
        (_, 2) => Some("both incidents were resolved".into()),
        (_, 3..) => Some(format!("all {} incidents were resolved", number(totals.incidents))),
        _ if totals.runs > 0 && totals.missed == 0 => Some("there were no incidents".into()),
        _ => None,
    });
    let last = clauses.pop().unwrap_or_default();
    if clauses.is_empty() { format!("{last}.") } else { format!("{}, and {last}.", clauses.join(", ")) }
}

/// One of the month's totals.
pub struct Total {
    pub label: &'static str,
    pub value: String,
    /// What it was in the month before, as `1,200 in December`.
    pub before: Option<String>,
}

/// A figure that a report can show: its label, the number behind it, and that in words.
pub struct Measure {
    pub label: &'static str,
    pub amount: fn(&Tally) -> i64,
    pub show: fn(&Tally) -> String,
}

const fn measure(label: &'static str, amount: fn(&Tally) -> i64, show: fn(&Tally) -> String) -> Measure {
    Measure { label, amount, show }
}

const RUNS: Measure = measure("Runs", |it| it.runs, |it| number(it.runs));
const FAILED: Measure = measure("Failed", |it| it.failed, |it| number(it.failed));
const MISSED: Measure = measure("Missed", |it| it.missed, |it| number(it.missed));
const INCIDENTS: Measure = measure("Incidents", |it| it.incidents, |it| number(it.incidents));
const DOWNTIME: Measure = measure("Downtime", |it| it.down_ms, |it| duration(Span(it.down_ms)));
const ITEMS: Measure = measure("Items", |it| it.items, |it| number(it.items));
const RECOVERED: Measure = measure("Recovered", |it| it.recovered, |it| number(it.recovered));
const OUTSTANDING: Measure = measure("Waiting", |it| it.outstanding, |it| number(it.outstanding));
const TIME_SAVED: Measure = measure("Time saved", |it| it.minutes_saved, time_saved);
const TOKENS: Measure = measure("AI tokens", |it| it.tokens, |it| number(it.tokens));

/// The columns of the table, in their order.
pub const COLUMNS: [Measure; 10] =
    [RUNS, FAILED, MISSED, INCIDENTS, DOWNTIME, ITEMS, RECOVERED, OUTSTANDING, TIME_SAVED, TOKENS];

impl Report {
    /// The totals that are always shown, and then those that are not zero in both months.
    pub fn headline_totals(&self) -> Vec<Total> {
        let always = [RUNS, measure("Success rate", |it| it.runs, success_rate), INCIDENTS, DOWNTIME];
        let others = [
            TIME_SAVED,
            Measure { label: "Items processed", ..ITEMS },
            Measure { label: "Items recovered", ..RECOVERED },
            TOKENS,
        ];
        let is_used = |it: &Measure| self.previous.iter().chain([&self.totals]).any(|tally| (it.amount)(tally) > 0);
        let total = |it: Measure| Total {
            label: it.label,
            value: (it.show)(&self.totals),
            before: self
                .previous
                .map(|previous| format!("{} in {}", (it.show)(&previous), self.month.previous().name())),
        };
        always.into_iter().chain(others.into_iter().filter(is_used)).map(total).collect()
    }

    /// Which days the figures are of.
    pub fn coverage(&self) -> String {
        let Some(known_from) = self.counted_from.filter(|day| *day <= self.counted_until) else {
            return format!("Nothing is on record for {}.", self.month.title());
        };
        let from = known_from.max(self.month.first_day().date());
        let until = self.counted_until.strftime("%-d %B %Y");
        let so_far = if self.complete { "" } else { " so far" };
        let days = match from == self.counted_until {
            true => format!("for {until}"),
            false => format!("from {} to {until}", from.strftime("%-d %B")),
        };
        let mut coverage = format!("Figures{so_far} {days}, {} time.", self.timezone);
        if DayNumber::from(known_from).month() == self.month.previous() && known_from.day() > 1 {
            coverage += &format!(" Those of the month before count from {}.", known_from.strftime("%-d %B"));
        }
        coverage
    }

    /// The busiest first, since they matter most to a reader who stops early.
    pub fn busiest_first(&self) -> Vec<&MonitorRow> {
        let mut monitors: Vec<_> = self.monitors.iter().collect();
        monitors.sort_by_key(|monitor| -monitor.figures.runs);
        monitors
    }

    /// The opening as plain lines: the verdict, the totals, and which days they are of.
    pub fn summary(&self) -> String {
        let line = |total: Total| {
            let before = total.before.map(|before| format!(" ({before})")).unwrap_or_default();
            format!("{}: {}{before}\n", total.label, total.value)
        };
        let totals: String = self.headline_totals().into_iter().map(line).collect();
        format!("{}\n\n{}\n\n{totals}\n{}", text::one_line(&self.title()), self.verdict, self.coverage())
    }

    /// The whole of it as plain text, with at most `most_rows` workflows.
    pub fn plain(&self, most_rows: usize) -> String {
        let line = |monitor: &MonitorRow| {
            let used =
                COLUMNS.iter().filter(|column| column.label == RUNS.label || (column.amount)(&monitor.figures) > 0);
            let figures: Vec<_> = used.map(|it| format!("{} {}", it.label, (it.show)(&monitor.figures))).collect();
            format!("{}: {}", text::one_line(&monitor.name), figures.join(", "))
        };
        let lines = text::first_of(self.busiest_first().into_iter().map(line), most_rows, self.monitors.len());
        format!("{}\n\n{}\n", self.summary(), lines.join("\n"))
    }
}
