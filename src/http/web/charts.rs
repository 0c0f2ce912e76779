//! Runs as pictures. A bad run differs from a good one in shape as well as in colour.

use maud::{Markup, html};

use super::{parts::number, visit::Visit};
use crate::domain::{
    run::Run,
    text,
    time::{Span, Time},
};

pub const STRIP_RUNS: i64 = 20;
pub const CHART_RUNS: i64 = 60;
pub const CHART_DAYS: i64 = 30;

pub fn verdict(run: &Run) -> &'static str {
    run.problem.map_or("ok", |kind| kind.as_str())
}

/// A short bar for each good run and a tall one for each bad run, the newest at the right.
pub fn strip(runs: &[Run]) -> Markup {
    let bad = runs.iter().filter(|run| run.problem.is_some()).count();
    let label = format!("Last {}: {} good, {bad} bad", text::plural(runs.len(), "run"), runs.len() - bad);
    html! {
        span.strip role="img" aria-label=(label) title=(label) {
            @for _ in runs.len()..STRIP_RUNS as usize { i {} }
            @for run in runs { i.(if run.problem.is_some() { "bad" } else { "good" }) {} }
        }
    }
}

struct Bar {
    /// From 0 to 1.
    height: f64,
    bad: bool,
    hint: String,
}

/// `bars` end at the right, and a bad one has a mark beneath it. `scale` is what a full bar stands for.
fn chart(title: &str, headline: &str, scale: &str, ends: [Markup; 2], bars: &[Option<Bar>]) -> Markup {
    let places = bars.len().max(CHART_DAYS as usize);
    html! {
        figure.card.chart {
            figcaption { span { (title) } strong { (headline) } }
            small { (scale) }
            svg viewBox={ "0 0 " (places * 10) " 110" } preserveAspectRatio="none" role="img"
                aria-label={ (title) ": " (headline) } {
                path d={ "M0 .5H" (places * 10) "M0 100.5H" (places * 10) } {}
                @for (place, bar) in (places - bars.len()..).zip(bars) {
                    @if let Some(Bar { height, bad, hint }) = bar {
                        @let (x, height) = (place * 10 + 1, (height * 100.0).round().max(2.0));
                        g.bad[*bad] {
                            title { (hint) }
                            rect x=(x) y=(100.0 - height) width="8" height=(height) {}
                            @if *bad { rect x=(x) y="104" width="8" height="6" {} }
                        }
                    }
                }
            }
            small.ends { span { (ends[0]) } span { (ends[1]) } }
            details.values {
                summary { "Values" }
                ul tabindex="0" { @for bar in bars.iter().rev().flatten() { li { (bar.hint) } } }
            }
        }
    }
}

/// One figure of each run, or nothing if no run has it.
fn of_runs(visit: &Visit, title: &str, runs: &[Run], read: fn(&Run) -> Option<i64>, show: fn(i64) -> String) -> Markup {
    let mut values: Vec<_> = runs.iter().filter_map(read).collect();
    values.sort_unstable();
    let Some(&most) = values.last() else { return html! {} };
    let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
    let bar = |run: &Run| {
        let value = read(run)?;
        let hint = format!("{}: {}, {}", visit.config.zone().show(run.ended_at), show(value), verdict(run));
        Some(Bar { height: value as f64 / most.max(1) as f64, bad: run.problem.is_some(), hint })
    };
    let ends =
        [html! { "last " (text::plural(runs.len(), "run")) }, visit.relative(runs.last().map(|run| run.ended_at))];
    chart(title, &format!("median {}", show(median)), &show(most), ends, &runs.iter().map(bar).collect::<Vec<_>>())
}

/// Never 100% while one run was bad.
fn percent(runs: i64, bad: i64) -> String {
    format!("{}%", ((runs - bad) * 1000 / runs.max(1)) as f64 / 10.0)
}

fn success_rate(visit: &Visit, days: &[(Time, i64, i64)]) -> Markup {
    let bar = |ago| {
        let time = visit.now - Span::days(ago);
        let &(day, runs, bad) = days.iter().find(|(day, ..)| (*day..*day + Span::days(1)).contains(&time))?;
        let hint = format!("{:.10}: {} of {}", day.to_string(), percent(runs, bad), text::plural(runs, "run"));
        Some(Bar { height: 1.0 - bad as f64 / runs as f64, bad: bad > 0, hint })
    };
    let (runs, bad) = days.iter().fold((0, 0), |(runs, bad), day| (runs + day.1, bad + day.2));
    let ends = [html! { "last " (CHART_DAYS) " days (UTC)" }, html! { "today" }];
    let bars: Vec<_> = (0..CHART_DAYS).rev().map(bar).collect();
    html! { @if runs > 0 { (chart("Daily success rate", &percent(runs, bad), "100%", ends, &bars)) } }
}

/// Duration, items and daily success rate, as far as the runs report them.
pub fn all(visit: &Visit, runs: &[Run], days: &[(Time, i64, i64)]) -> Markup {
    html! {
        div.charts {
            (of_runs(visit, "Duration", runs, |run| run.duration_ms, |ms| Span(ms).rough()))
            (of_runs(visit, "Items", runs, |run| run.succeeded.or(run.total), number))
            (success_rate(visit, days))
        }
    }
}
