//! The chart of a report's days. It is a table, because mail programs drop SVG, and its bars are borders, because
//! printers drop backgrounds.

use maud::{Markup, html};

use super::{
    DayRow, Report,
    page::{AMBER, BLUE, LINE, QUIET, RED},
    wording::count,
};
use crate::domain::text::number;

/// In pixels.
const HEIGHT: i64 = 120;
/// One failure among thousands of runs must still be seen.
const LOWEST_PART: i64 = 3;

/// The parts of a day's bar, from the top: their names, their colours and their sizes.
fn parts(day: &DayRow) -> [(&'static str, &'static str, i64); 3] {
    [("Missed", AMBER, day.missed), ("Failed", RED, day.failed), ("Succeeded", BLUE, day.runs - day.failed)]
}

fn bar(day: &DayRow, most: i64) -> Markup {
    let hint = format!(
        "{}: {}, {} failed, {} missed",
        day.day.strftime("%-d %B"),
        count(day.runs, "run"),
        day.failed,
        day.missed
    );
    html! {
        td valign="bottom" title=(hint) style={ "height:" (HEIGHT + 8) "px;padding:0 .35%;border-bottom:1px solid " (LINE) } {
            @for (_, colour, size) in parts(day).into_iter().filter(|(.., size)| *size > 0) {
                @let height = (size * HEIGHT / most).max(LOWEST_PART);
                // The gap keeps the parts apart on paper without colour.
                div style={ "margin-top:1px;border-top:" (height) "px solid " (colour) } {}
            }
        }
    }
}

pub fn of(report: &Report) -> Markup {
    let most = report.days.iter().map(|day| day.runs + day.missed).max().unwrap_or(0);
    let Some(any_day) = report.days.first().filter(|_| most > 0) else { return html! {} };
    let is_used = |index: usize| report.days.iter().any(|day| parts(day)[index].2 > 0);
    let small = format!("font-size:11px;color:{QUIET}");
    html! {
        table role="presentation" width="100%" cellspacing="0" cellpadding="0" style="margin-top:28px" { tr {
            td { h2 style="margin:0;font-size:15px" { "Runs each day" } }
            td align="right" style=(small) {
                @for (index, (name, colour, _)) in parts(any_day).into_iter().enumerate().rev() {
                    @if is_used(index) {
                        " " span style={ "margin-left:10px;padding-left:5px;border-left:10px solid " (colour) } { (name) }
                    }
                }
            }
        } }
        div style={ "margin-top:8px;border-bottom:1px dotted " (LINE) ";" (small) } { (number(most)) }
        table role="img" aria-label={ "Runs on each day of " (report.month.title()) } width="100%" cellspacing="0"
            style="table-layout:fixed;margin-top:-8px" {
            tr { @for day in &report.days { (bar(day, most)) } }
            tr {
                @for week in report.days.chunks(7) {
                    td colspan=(week.len()) style={ "padding:4px 0 0;white-space:nowrap;" (small) } {
                        (week[0].day.strftime(if week.len() > 2 { "%-d %b" } else { "%-d" }))
                    }
                }
            }
        }
    }
}
