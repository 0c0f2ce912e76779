//! A report as one HTML document, for a browser, a mail program and a printer alike.
//!
//! It is laid out with tables and inline styles, which are all that survives when an email is forwarded. The style
//! sheet only improves on that for phones and paper.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    MonitorRow, Report, Tally, chart,
    wording::{COLUMNS, Measure, Total, count},
};
use crate::domain::text;

const INK: &str = "#1c222b";
pub(super) const QUIET: &str = "#5d6775";
pub(super) const LINE: &str = "#dde1e7";
pub(super) const BLUE: &str = "#6c9be0";
pub(super) const RED: &str = "#c2302a";
pub(super) const AMBER: &str = "#e9a922";
const GREEN: &str = "#22925a";
const FONT: &str = "font-family:-apple-system,'Segoe UI',Roboto,Helvetica,Arial,sans-serif";

const STYLE_SHEET: &str = "\
    @page{margin:16mm 14mm}\
    @media print{body{background:#fff!important;padding:0!important}\
    .sheet{max-width:none!important;padding:0!important;border:0!important;zoom:.88}div{overflow:visible!important}\
    tr{break-inside:avoid}h2{break-after:avoid}}\
    @media screen and (max-width:640px){body{padding:0!important}.sheet{padding:20px 16px!important;border:0!important}\
    .totals,.totals tbody{display:block}.totals tr{display:inline}\
    .total{display:inline-block;width:50%!important;box-sizing:border-box}}";

/// What the columns that need it mean, by their labels.
const EXPLANATIONS: [(&str, &str); 6] = [
    ("Missed", "scheduled runs that did not happen in time"),
    ("Downtime", "time with an open incident, added up over the workflows"),
    ("Recovered", "failed items that were dealt with afterwards"),
    ("Waiting", "failed items that were still open on the last day"),
    ("Time saved", "successful runs times the estimate set for each workflow"),
    ("AI tokens", "estimated from a sample of the runs"),
];

impl Report {
    /// With at most `most_rows` workflows.
    pub fn page(&self, most_rows: usize) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (text::one_line(&self.title())) }
                    style { (PreEscaped(STYLE_SHEET)) }
                }
                body style="margin:0;padding:24px 12px;background:#f3f4f7" {
                    div.sheet style={
                        "max-width:760px;margin:0 auto;padding:36px 40px;background:#fff;border:1px solid " (LINE)
                        ";border-radius:10px;font-size:14px;line-height:1.45;color:" (INK) ";" (FONT)
                    } {
                        (self.opening())
                        (totals(&self.headline_totals()))
                        (chart::of(self))
                        (self.workflows(most_rows))
                    }
                }
            }
        };
        page.into_string()
    }

    fn opening(&self) -> Markup {
        let totals = &self.totals;
        let is_settled = totals.unresolved + totals.outstanding == 0;
        let went_well = totals.runs > 0 && (totals.failed + totals.missed) * 20 <= totals.runs;
        html! {
            p style={ "margin:0;font-size:12px;letter-spacing:.08em;text-transform:uppercase;color:" (QUIET) } {
                "Monthly report" @if self.client.is_some() { " · " (self.month.title()) }
            }
            h1 style="margin:2px 0 0;font-size:28px;line-height:1.2;overflow-wrap:anywhere" {
                (self.client.as_deref().map_or_else(|| self.month.title(), text::one_line))
            }
            p style={
                "margin:20px 0 0;padding:2px 0 2px 14px;font-size:18px;line-height:1.4;border-left:4px solid "
                (if is_settled && went_well { GREEN } else { AMBER })
            } { (self.verdict) }
            p style={ "margin:10px 0 0;font-size:12px;color:" (QUIET) } { (self.coverage()) }
        }
    }

    fn workflows(&self, most_rows: usize) -> Markup {
        // A column of nothing but zeros is left out, apart from the first two.
        let is_used = |(index, column): &(usize, &Measure)| *index < 2 || (column.amount)(&self.totals) > 0;
        let columns: Vec<_> = COLUMNS.iter().enumerate().filter(is_used).map(|(_, column)| column).collect();
        let explained = EXPLANATIONS.iter().filter(|(label, _)| columns.iter().any(|column| column.label == *label));
        let left_out = self.monitors.len().saturating_sub(most_rows) as i64;
        let heading = format!("padding:0 0 6px;font-size:11px;font-weight:400;vertical-align:bottom;color:{QUIET}");
        html! {
            @if !self.monitors.is_empty() {
                h2 style="margin:28px 0 8px;font-size:15px" { (count(self.monitors.len() as i64, "workflow")) }
                div style="overflow-x:auto" {
                    table width="100%" cellspacing="0" style={
                        "border-collapse:collapse;font-size:12px;text-align:right;white-space:nowrap;color:" (INK)
                    } {
                        thead { tr {
                            th scope="col" align="left" style={ (heading) ";min-width:9em" } { "Workflow" }
                            @for column in &columns {
                                th scope="col" align="right" style={ (heading) ";padding-left:8px" } { (column.label) }
                            }
                        } }
                        tbody {
                            @for MonitorRow { name, figures, .. } in self.busiest_first().into_iter().take(most_rows) {
                                (row(name, figures, &columns, 400))
                            }
                            @if self.monitors.len() > 1 { (row("Total", &self.totals, &columns, 700)) }
                        }
                    }
                }
                @if left_out > 0 { p { "The attached files also have the other " (count(left_out, "workflow")) "." } }
                p style={ "margin:16px 0 0;font-size:11px;color:" (QUIET) } {
                    @for (label, meaning) in explained { b { (label) } ": " (meaning) ". " }
                }
            }
        }
    }
}

fn totals(totals: &[Total]) -> Markup {
    let per_row = if matches!(totals.len(), 5 | 6) { 3 } else { 4 };
    html! {
        table.totals role="presentation" width="100%" cellspacing="0" style="margin-top:22px" {
            @for totals in totals.chunks(per_row) {
                tr {
                    @for total in totals {
                        td.total valign="top" style={
                            "width:" (100 / per_row) "%;padding:12px 10px 12px 0;border-top:1px solid " (LINE)
                        } {
                            div style={ "font-size:12px;color:" (QUIET) } { (total.label) }
                            div style={ "font-size:22px;font-weight:700;color:" (INK) } { (total.value) }
                            @if let Some(before) = &total.before { div style={ "font-size:12px;color:" (QUIET) } { (before) } }
                        }
                    }
                }
            }
        }
    }
}

fn row(name: &str, figures: &Tally, columns: &[&Measure], weight: u32) -> Markup {
    html! {
        tr style={ "border-top:1px solid " (LINE) ";font-weight:" (weight) } {
            th scope="row" align="left" style={ "padding:6px 0;white-space:normal;overflow-wrap:anywhere;font-weight:" (weight) } {
                (text::one_line(name))
            }
            @for column in columns {
                @if (column.amount)(figures) > 0 { td style="padding-left:8px" { ((column.show)(figures)) } }
                @else { td style="color:#8a93a0" { "–" } }
            }
        }
    }
}
