//! Dead letters as CSV, the way Notion and spreadsheets save it.

use crate::domain::spreadsheet::{needs_guard, record};

use csv::StringRecord;
use serde_json::json;

use super::dates::Dates;
use crate::domain::{json::Json, text};

/// Each column's heading, and its member in the API. Either is accepted as a heading.
const COLUMNS: [(&str, &str); 17] = [
    ("Item ID", "item_id"),
    ("Payload", "payload"),
    ("Workflow", "workflow"),
    ("Node", "node"),
    ("Error", "error"),
    ("Retry Count", "retry_count"),
    ("First Failed", "first_failed_at"),
    ("Last Attempted", "last_attempted_at"),
    ("Status", "status"),
    ("Class", "class"),
    ("HTTP Status", "http_status"),
    ("Path", "path"),
    ("Urgent", "urgent"),
    ("Owner", "owner"),
    ("Notes", "notes"),
    ("Replay Payload", "replay_payload"),
    ("Last Replay Error", "last_error"),
];

/// Other headings for some members, which count where the sheet lacks the usual one.
const ALIASES: [(&str, &str); 6] = [
    ("ID", "item_id"),
    ("Original Data", "payload"),
    ("Workflow Name", "workflow"),
    ("Failed Node", "node"),
    ("Error Message", "error"),
    ("Created", "first_failed_at"),
];

/// Each status, and the words that people's own tables use for it.
const STATUSES: [(&str, &str); 4] = [
    (
        "waiting",
        "waiting pending new open failed error queued todo notstarted retry retrying inprogress investigating escalated",
    ),
    ("uncertain", "uncertain replaying"),
    (
        "resolved",
        "resolved done fixed closed complete completed success succeeded replayed reprocessed processed recovered",
    ),
    ("abandoned", "abandoned ignored discarded dropped skipped cancelled canceled wontfix"),
];

pub fn heading() -> anyhow::Result<Vec<u8>> {
    Ok(record(COLUMNS.map(|(heading, _)| heading))?)
}

pub fn row(letter: Json) -> anyhow::Result<Vec<u8>> {
    let cells = COLUMNS.iter().zip(letter.members(COLUMNS.map(|(_, member)| member)));
    let cell = |name: &str, value| if name.ends_with("payload") { Json::raw(value).into() } else { Json::text(value) };
    Ok(record(cells.map(|((_, name), value)| value.map(|value| cell(name, value)).unwrap_or_default()))?)
}

fn letters_of(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

/// The member that each cell of a heading row names.
fn members_of(headings: &StringRecord) -> Vec<Option<&'static str>> {
    let among = |names: &[(&str, &'static str)], heading: &str| {
        let heading = letters_of(heading);
        names.iter().find(|(own, member)| [letters_of(own), letters_of(member)].contains(&heading)).map(|found| found.1)
    };
    let usual: Vec<_> = headings.iter().map(|heading| among(&COLUMNS, heading)).collect();
    let alias = |heading| among(&ALIASES, heading).filter(|member| !usual.contains(&Some(member)));
    headings.iter().zip(&usual).map(|(heading, member)| member.or_else(|| alias(heading))).collect()
}

/// The line of `text` on which a record begins. The reader's own count is from before any line breaks that it skips,
/// such as the second half of a Windows one.
pub fn line_of(record: &StringRecord, text: &str) -> u64 {
    let Some(position) = record.position() else { return 0 };
    let rest = text.get(position.byte() as usize..).unwrap_or_default();
    let skipped = rest.bytes().take_while(|byte| matches!(byte, b'\r' | b'\n'));
    position.line() + skipped.filter(|byte| *byte == b'\n').count() as u64
}

/// A row's place in the file, and the row as JSON or why it cannot be read.
type Row = (String, Result<String, String>);

/// Reads the rows below the heading, which is the first row that names two known columns.
pub fn read(text: &str, dates: &Dates) -> Result<Vec<Row>, String> {
    let records = |delimiter| {
        csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes())
            .into_records()
    };
    let heading_with = |delimiter| {
        let mut rows = records(delimiter).map_while(Result::ok).take(20).enumerate();
        rows.find(|(_, row)| members_of(row).iter().flatten().count() >= 2).map(|found| (delimiter, found))
    };
    let found = b",;\t|".iter().copied().find_map(heading_with);
    let (delimiter, (above, headings)) =
        found.ok_or("this is neither JSON Lines nor CSV with a heading row such as Item ID, Payload, Workflow")?;
    let members = checked_members(&headings)?;
    let records = records(delimiter).collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    let start = |index: usize| Some(records.get(index)?.position()?.byte() as usize);
    let mut rows = Vec::new();
    for (index, record) in records.iter().enumerate().skip(above + 1) {
        if *record != headings && record.iter().any(|cell| !cell.trim().is_empty()) {
            let line = line_of(record, text);
            let place = if line == index as u64 + 1 {
                format!("row {line}")
            } else {
                format!("row {} (line {line})", index + 1)
            };
            let written = text.get(start(index).unwrap_or(0)..start(index + 1).unwrap_or(text.len())).unwrap_or(text);
            rows.push((place, closes_its_quotes(record, written).and_then(|()| object(record, &members, dates))));
        }
    }
    Ok(rows)
}

fn checked_members(headings: &StringRecord) -> Result<Vec<Option<&'static str>>, String> {
    let members = members_of(headings);
    let count = |member: &str| members.iter().filter(|other| **other == Some(member)).count();
    if let Some(twice) = members.iter().flatten().find(|member| count(member) > 1) {
        return Err(format!("two columns are {twice}"));
    }
    let unknown =
        headings.iter().zip(&members).filter(|(heading, member)| member.is_none() && !heading.trim().is_empty());
    let unknown: Vec<_> = unknown.map(|(heading, _)| text::cut(&text::one_line(heading), 60)).collect();
    match unknown.join(", ") {
        none if none.is_empty() => {}
        unknown if count("item_id") + count("payload") == 0 => {
            return Err(format!("no column is headed Item ID or Payload; rename or remove these: {unknown}"));
        }
        unknown => warn!("warning: these columns are not imported: {unknown}"),
    }
    Ok(members)
}

/// After a stray quote, the reader takes the following rows for part of one cell.
fn closes_its_quotes(record: &StringRecord, written: &str) -> Result<(), String> {
    let is_whole = |cell: &str| written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
    match record.iter().filter(|cell| cell.contains(['\n', '\r'])).all(is_whole) {
        true => Ok(()),
        false => Err("a quote is not closed; inside quotes, write a quote twice".into()),
    }
}

fn object(record: &StringRecord, members: &[Option<&str>], dates: &Dates) -> Result<String, String> {
    if record.iter().skip(members.len()).any(|cell| !cell.trim().is_empty()) {
        return Err("it has more cells than the heading; put quotes around a cell that holds the separator".into());
    }
    let mut pairs = Vec::new();
    for (name, cell) in members.iter().zip(record).filter_map(|(member, cell)| member.zip(Some(cell))) {
        let cell = cell.strip_prefix('\'').filter(|_| needs_guard(cell)).unwrap_or(cell).trim();
        if !cell.is_empty() {
            let value = value(name, cell, dates)
                .map_err(|why| format!("{name} \"{}\" {why}", text::cut(&text::one_line(cell), 60)))?;
            pairs.push(format!("\"{name}\":{value}"));
        }
    }
    Ok(format!("{{{}}}", pairs.join(",")))
}

/// A cell as JSON.
fn value(name: &str, cell: &str, dates: &Dates) -> Result<String, String> {
    let value = match name {
        "payload" | "replay_payload" => {
            return Json::parse(cell).map(|_| cell.into()).map_err(|why| format!("is not JSON: {why}"));
        }
        "first_failed_at" | "last_attempted_at" => json!(dates.read(cell)?),
        "status" => {
            let status = STATUSES.iter().find(|(_, words)| words.split(' ').any(|word| word == letters_of(cell)));
            json!(status.ok_or("is not one of waiting, uncertain, resolved, abandoned")?.0)
        }
        "urgent" => match cell.to_lowercase().as_str() {
            "true" | "yes" | "y" | "1" | "x" => json!(true),
            "false" | "no" | "n" | "0" | "-" => json!(false),
            _ => return Err("is not yes or no".into()),
        },
        "retry_count" | "http_status" => {
            let whole = cell
                .split_once(['.', ','])
                .filter(|(_, zeros)| matches!(*zeros, "0" | "00"))
                .map_or(cell, |(whole, _)| whole);
            json!(whole.parse::<u32>().map_err(|_| "is not a whole number")?)
        }
        "class" => json!(cell.to_lowercase()),
        _ => json!(cell),
    };
    Ok(value.to_string())
}
