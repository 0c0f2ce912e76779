//! Dates as Notion and spreadsheets write them.

use jiff::{fmt::strtime, tz::TimeZone};

use crate::domain::{
    text,
    time::{Time, Zone},
};

#[derive(clap::Args)]
pub struct Dates {
    /// The zone of a CSV file's times that name none
    #[arg(long, default_value = "UTC", value_name = "ZONE")]
    pub timezone: Zone,
    /// Read 01/02/2027 as 1 February
    #[arg(long, conflicts_with = "month_first")]
    day_first: bool,
    /// Read 01/02/2027 as 2 January
    #[arg(long)]
    month_first: bool,
}

impl Dates {
    /// ISO 8601, Notion's `January 2, 2027 3:04 PM (GMT+1)`, or a spreadsheet's `02/01/2027 15:04`.
    pub fn read(&self, cell: &str) -> Result<Time, &'static str> {
        const UNREADABLE: &str = "is not a date; write it as 2027-01-02 15:04";
        let cell = text::one_line(cell);
        let (local, zone) = match cell.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")) {
            Some((local, name)) => {
                (local, named_zone(name).ok_or("has a zone that is not UTC or GMT+N; remove it, and set --timezone")?)
            }
            None => (cell.as_str(), self.timezone.clone()),
        };
        // A spreadsheet's count of days would pass for Unix seconds in 1970.
        if let Some(time) = Time::read(local, &zone) {
            return Some(time).filter(|time| time.0 > 100_000_000_000).ok_or(UNREADABLE);
        }
        let local = local.replace(',', "");
        let time = time_format(&local);
        let with = |dates: &[&str]| {
            // A format's separator comes after its first field, and one that the cell lacks rules the format out.
            let possible = dates.iter().filter(|date| local.contains(&date[2..3]));
            let parsed = possible.map(|date| strtime::parse([date, time].concat(), &local));
            let civil =
                parsed.flatten().filter_map(|parsed| parsed.to_datetime().ok()).find(|civil| civil.year() >= 1970)?;
            zone.0.to_timestamp(civil).ok().map(Time::from)
        };
        let plain = with(&[
            "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y",
            "%d.%m.%y",
        ]);
        let day_first = || with(&["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"]).filter(|_| !self.month_first);
        let month_first = || with(&["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"]).filter(|_| !self.day_first);
        match plain.map_or_else(|| (day_first(), month_first()), |time| (Some(time), None)) {
            (Some(one), Some(other)) if one != other => {
                Err("could be either of two days; add --day-first or --month-first")
            }
            (one, other) => one.or(other).ok_or(UNREADABLE),
        }
    }
}

/// The one format that the time of day in `text` can have. Trying them all would be slow on a large file.
fn time_format(text: &str) -> &'static str {
    let has_am_or_pm = text.ends_with(['m', 'M']);
    match text.matches(':').count() {
        0 => "",
        1 if has_am_or_pm => " %I:%M %p",
        1 => " %H:%M",
        _ if has_am_or_pm => " %I:%M:%S %p",
        _ => " %H:%M:%S",
    }
}

/// `UTC`, `GMT+5:30` or `Europe/Berlin`.
fn named_zone(name: &str) -> Option<Zone> {
    let offset = name.strip_prefix("GMT").or(name.strip_prefix("UTC")).filter(|offset| !offset.is_empty());
    // POSIX counts its offsets westwards.
    let posix = |offset: &str| {
        format!("GMT{}{}", if offset.starts_with('-') { '+' } else { '-' }, offset.trim_start_matches(['+', '-']))
    };
    offset.map_or_else(|| name.parse().ok(), |offset| TimeZone::posix(&posix(offset)).ok().map(Zone))
}
