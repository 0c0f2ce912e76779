//! `flowwatch backtest`. It needs no agent and no configuration.

use std::{io::Read, path::PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use csv::StringRecord;

use super::{
    Context,
    dlq::{dates::Dates, sheet::line_of},
    output,
};
use crate::domain::{
    learning::{backtest::Backtest, calendar::Calendar},
    text,
    time::{Time, Zone},
};

const MAX_FILE: u64 = 1 << 30;
/// How far down the heading row may be, below a title.
const TITLE_ROWS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A CSV file with an `at` column and one row for each run, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    dates: Dates,
}

pub fn run(context: &Context, Args { file, dates }: Args) -> Result<()> {
    let times = read(&file).and_then(|bytes| times_in(&text::decode(&bytes), &dates));
    let times = times.with_context(|| file.display().to_string())?;
    let backtest = Backtest::of(times, Calendar::without_holidays(&dates.timezone));
    if context.json {
        Ok(output::json(&serde_json::to_string(&backtest)?)?)
    } else {
        describe(&backtest, &dates.timezone)
    }
}

fn read(file: &PathBuf) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if file.as_os_str() == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE, "it is over 1 GiB; keep only the at column");
    Ok(bytes)
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes()).into_records()
}

fn is_heading(cell: &str) -> bool {
    cell.trim().trim_matches('"').eq_ignore_ascii_case("at")
}

/// The times below the heading `at`.
fn times_in(text: &str, dates: &Dates) -> Result<Vec<Time>> {
    let heading_with = |delimiter| {
        let mut top = rows(text, delimiter).map_while(Result::ok).take(TITLE_ROWS).enumerate();
        top.find_map(|(row, cells)| Some((delimiter, row, cells.iter().position(is_heading)?, cells.len())))
    };
    let Some((delimiter, heading_row, column, columns)) = b",;\t|".iter().copied().find_map(heading_with) else {
        bail!("no column is headed at; the file needs that heading, and below it the time of each run");
    };
    let mut times = Vec::new();
    for row in rows(text, delimiter).skip(heading_row + 1) {
        let row = row?;
        // In a file of one column, a separator is part of the date.
        let whole_row = (columns == 1 && row.len() > 1).then(|| row.iter().collect::<Vec<_>>().join(","));
        let cell = whole_row.as_deref().or(row.get(column)).unwrap_or_default().trim_matches([',', ';', ' ', '"']);
        if is_heading(cell) || row.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        let line = line_of(&row, text);
        let time = dates.read(cell);
        times.push(time.map_err(|why| anyhow!("line {line}: \"{}\" {why}", text::cut(&text::one_line(cell), 60)))?);
    }
    Ok(times)
}

fn describe(backtest: &Backtest, zone: &Zone) -> Result<()> {
    let Some((first, last)) = backtest.runs.first().zip(backtest.runs.last()) else { bail!("the file has no runs") };
    say!("{}, from {} to {}.", text::plural(backtest.runs.len(), "run"), zone.show(first.at), zone.show(last.at));
    let Some(ready) = backtest.runs.iter().find(|run| run.deadline_at.is_some()) else {
        say!("It would still be learning: a rhythm needs 7 days of history, with runs on at least 4 days.");
        return Ok(());
    };
    say!("It would have been judged from {}.\n", zone.show(ready.at));
    if backtest.incidents.is_empty() {
        say!("No silence would have been told.");
    } else {
        say!("{} would have been told:", text::plural(backtest.incidents.len(), "silence"));
        let rows = backtest.incidents.iter().map(|silence| {
            let [began, told, ended] = [silence.last_run_at, silence.opened_at, silence.resolved_at];
            [zone.show(began), zone.show(told), zone.show(ended), (ended - began).rough()]
        });
        output::table(["LAST RUN", "TOLD", "NEXT RUN", "SILENT FOR"], rows)?;
    }
    if let Some((typical, most)) = backtest.noticed_within(0.5).zip(backtest.noticed_within(0.9)) {
        say!(
            "\nA stop would typically be noticed {} after the first lost run, and 9 times in 10 within {}.",
            typical.rough(),
            most.rough()
        );
    }
    Ok(())
}
