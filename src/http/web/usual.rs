//! What has been learned of a monitor or a check: its usual week as a heat map, and its nodes.

use maud::{Markup, html};

use super::{
    parts::{fact, heading, line, number, table},
    visit::Visit,
};
use crate::{
    domain::{
        learning::{
            calendar::{Calendar, Day, HOUR, WEEKDAYS, Wall},
            figures::about,
            nodes::Node,
            rhythm::Rhythm,
            runs::RunsPast,
            sampling::Sampled,
            week::Marks,
        },
        subject::{Origin, Subject, Type},
        text,
    },
    http::problem::Result,
    store::Db,
};

/// An hour with no run is marked if at least this many were expected, since fewer are often missed by chance.
const MISSED_FROM: f64 = 0.9;

pub async fn section(visit: &Visit, db: &mut Db, subject: &Subject) -> Result<Markup> {
    if !subject.learns() {
        return Ok(html! {});
    }
    let calendar = subject.rules.calendar(visit.config.calendar());
    let runs = &subject.state.learning.runs;
    let past: RunsPast = db.learned(subject.id).await?;
    let sampled: Sampled =
        if subject.origin == Origin::N8n { db.learned(subject.id).await? } else { Sampled::default() };
    let rhythm = runs.since().and_then(|since| runs.stream.rhythm_of(&past.stream, since, calendar));
    let figures = html! {
        (fact("Usual time", runs.timing.usual().map(|took| took.rough()).unwrap_or_default()))
        (fact("Usual items", runs.count.as_ref().and_then(|count| count.usual_items()).map(about).unwrap_or_default()))
        (fact("Busiest hour", runs.volume.busiest().map(|most| text::plural(number(most), "run")).unwrap_or_default()))
        (fact("AI tokens a day", sampled.nodes.tokens.usual().map(about).unwrap_or_default()))
    };
    Ok(html! {
        (heading("What is usual", None))
        @if subject.is_learning() { p.notice { (still_learning(visit, subject)) } }
        @if let Some(rhythm) = &rhythm {
            (heat_map(rhythm, |day| runs.stream.marks_on(&past.stream, day).copied(), calendar.wall(visit.now), calendar))
        }
        @if subject.of_type == Type::Monitor && runs.is_ready() { dl.card.facts { (figures) } }
        @if !sampled.nodes.list().is_empty() { (nodes(sampled.nodes.list(), calendar.day(visit.now))) }
    })
}

fn still_learning(visit: &Visit, subject: &Subject) -> Markup {
    html! {
        "It is still learning what is usual, which takes 7 days. "
        @match subject.state.learning.runs.ready_at() {
            None => "They begin with its first run.",
            Some(at) if at > visit.now => { "It will be ready from " (visit.exact(at)) "." }
            Some(_) => "It has no rhythm yet: that needs runs on at least 4 days, and one after the first week.",
        }
    }
}

/// One row for each of the last seven days. A cell's shade is what is usual for that hour, and its dot is what came.
fn heat_map(rhythm: &Rhythm, marks_on: impl Fn(Day) -> Option<Marks>, now: Wall, calendar: Calendar) -> Markup {
    let busiest = (0..7 * 24).map(|hour| rhythm.week.rate(hour / 24, hour % 24)).fold(0.0, f64::max);
    let cell = |day: Day, hour: usize, slices: f64| {
        let rate = rhythm.week.rate(day.weekday(), hour);
        let is_over = Wall(day.start().0 + (hour as i64 + 1) * HOUR) <= now;
        let is_missed = is_over && slices == 0.0 && rate >= MISSED_FROM && !calendar.is_holiday(day);
        let came = match () {
            _ if slices > 0.0 => "; it ran",
            _ if is_over => "; none came",
            _ => "",
        };
        let usual = rate * rhythm.events_a_slice();
        let hint = format!("{} {hour:02}:00: usually {usual:.1}{came}", WEEKDAYS[day.weekday()]);
        html! { i.{ "shade" ((rate / busiest * 4.0).ceil() as u8) }.came[slices > 0.0].missed[is_missed] title=(hint) {} }
    };
    let days = || now.day().plus(-6).until(now.day().plus(1));
    let count_on = |day: Day| marks_on(day).map_or(0, |marks| marks.events());
    let usual_on = |day: Day| (0..24).map(|hour| rhythm.week.rate(day.weekday(), hour)).sum::<f64>();
    html! {
        figure.card.chart {
            figcaption { span { "The usual week, and the last seven days" } span.quiet { (calendar.zone) } }
            div.heat-map role="img" aria-label="Heat map of the usual week. Its figures are under Values." {
                span {}
                @for hour in (0..24).step_by(3) { span.hour { (format!("{hour:02}")) } }
                @for day in days() {
                    span { @if day == now.day() { "Today" } @else { (day.format("%a %-d")) } }
                    @let came = marks_on(day).unwrap_or_default().by_hour();
                    @for (hour, slices) in came.into_iter().enumerate() { (cell(day, hour, slices)) }
                }
            }
            small.heat-key {
                span { i.shade1 {} i.shade2 {} i.shade3 {} i.shade4 {} " usually busier" }
                span { i.shade0.came {} " it ran" }
                span { i.shade0.missed {} " expected, and none came" }
            }
            details.values {
                summary { "Values" }
                ul tabindex="0" { @for day in days() { li {
                    (day.format("%A %-d %B")) ": " (number(count_on(day))) ", against a usual "
                    (about((usual_on(day) * rhythm.events_a_slice()).round() as i64))
                } } }
            }
        }
    }
}

fn nodes(nodes: &[Node], today: Day) -> Markup {
    let rule = |node: &Node| match () {
        _ if node.output.usual_items().is_none() => "never: it has had none",
        _ if node.is_rare_branch() => "never: a rare branch",
        _ if node.output.is_steady_on(today) && node.output.is_empty_at_once() => "in one run",
        _ if node.output.is_steady_on(today) => "in two runs in a row",
        _ => "for longer than its rhythm allows",
    };
    let rows = html! {
        @for node in nodes {
            tr {
                td.main.name { (line(&node.name)) @if node.output.is_stopped() { " " span.badge.bad { "empty" } } }
                td data-label="Usual items" { (node.output.usual_items().map_or("–".into(), about)) }
                td data-label="Runs with items" { @if let Some(percent) = node.filled_percent() { (percent) "%" } }
                td data-label="Usual time" { @if let Some(took) = node.usual_time() { (took.rough()) } }
                td.quiet data-label="Told if empty" { (rule(node)) }
            }
        }
    };
    table(&["Node", "Usual items", "Runs with items", "Usual time", "Told if empty"], rows)
}
