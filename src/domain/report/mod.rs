//! The monthly report. It holds names and figures only, so that it can go to a client as it is.

mod calendar;
mod chart;
mod page;
mod tally;
pub mod wording;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::{
    calendar::{DayNumber, Month},
    tally::{Days, Episode, LateSpell, Tally},
};
use super::{
    alert::{Alert, AlertKind, Event},
    spreadsheet,
    time::{Time, Zone},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub month: Month,
    /// The client's name. There is none in a report on everything.
    pub client: Option<String>,
    pub timezone: Zone,
    /// The first day of which anything is known. It may lie in an earlier month.
    pub counted_from: Option<Date>,
    /// The month's last day, or today while the month lasts.
    pub counted_until: Date,
    /// Whether the month is over.
    pub complete: bool,
    pub verdict: String,
    pub totals: Tally,
    /// The totals of the month before, if anything is known of it.
    pub previous: Option<Tally>,
    pub days: Vec<DayRow>,
    /// By name.
    pub monitors: Vec<MonitorRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DayRow {
    pub day: Date,
    pub runs: i64,
    pub failed: i64,
    pub missed: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MonitorRow {
    pub name: String,
    pub slug: String,
    #[serde(flatten)]
    pub figures: Tally,
}

type Figure = fn(&Tally) -> i64;

const CSV_COLUMNS: [(&str, Figure); 10] = [
    ("runs", |tally| tally.runs),
    ("failed", |tally| tally.failed),
    ("missed", |tally| tally.missed),
    ("recovered", |tally| tally.recovered),
    ("outstanding", |tally| tally.outstanding),
    ("items", |tally| tally.items),
    ("incidents", |tally| tally.incidents),
    ("down_ms", |tally| tally.down_ms),
    ("minutes_saved", |tally| tally.minutes_saved),
    ("tokens", |tally| tally.tokens),
];

impl Report {
    /// `Monthly report for Acme, January 2027`.
    pub fn title(&self) -> String {
        let whose = self.client.as_ref().map(|client| format!(" for {client}")).unwrap_or_default();
        format!("Monthly report{whose}, {}", self.month.title())
    }

    /// `report-acme-2027-01.csv`. It is plain ASCII, so that it can stand in any header.
    pub fn file_name(&self, extension: &str) -> String {
        let client = self.client.as_deref().unwrap_or_default().to_lowercase();
        let words = client.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        format!("report-{}{}.{extension}", words.map(|word| format!("{word}-")).collect::<String>(), self.month)
    }

    pub fn csv(&self) -> std::io::Result<Vec<u8>> {
        let mut csv = spreadsheet::record(["name"].into_iter().chain(CSV_COLUMNS.map(|(heading, _)| heading)))?;
        if self.monitors.iter().any(|monitor| !monitor.name.is_ascii()) {
            // Without this mark, Excel reads the file in the system's old encoding.
            csv.splice(..0, "\u{feff}".bytes());
        }
        for monitor in &self.monitors {
            let figures = CSV_COLUMNS.map(|(_, figure)| figure(&monitor.figures).to_string());
            csv.extend(spreadsheet::record([&monitor.name].into_iter().chain(&figures))?);
        }
        Ok(csv)
    }

    /// The alert that carries it to `recipients`. A mailbox shows the report itself, and any other channel this text.
    pub fn into_alert(self, recipients: &str, now: Time) -> Alert {
        let why = "It goes to other channels only if it could not be mailed within ten minutes.";
        let alert = Alert::new(Event::Notice, AlertKind::Report, self.title(), now)
            .field("For", recipients)
            .section("", [self.verdict.as_str(), why]);
        Alert { report: Some(Box::new(self)), ..alert }
    }
}
