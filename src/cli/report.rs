//! `flowwatch report`.

use std::io::{self, Write};

use anyhow::Result;
use reqwest::Method;

use super::{
    Context,
    agent::{Agent, parse},
    output,
};
use crate::domain::{
    report::{MonitorRow, Month, Report, wording},
    text::number,
    time::Span,
};

#[derive(clap::Args)]
pub struct Args {
    /// Such as 2027-01 [default: last month]
    #[arg(long)]
    month: Option<Month>,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
    Html,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    // The agent knows the zone, and so which month was the last.
    let path = format!("reports/{}", args.month.map_or("last".into(), |month| month.to_string()));
    let format = match args.format {
        Format::Text | Format::Json => None,
        Format::Csv => Some("csv".to_owned()),
        Format::Html => Some("html".to_owned()),
    };
    let reply = Agent::find(context)?.call(Method::GET, &path, &[("format", format)], None).await?;
    match args.format {
        Format::Csv | Format::Html => Ok(io::stdout().write_all(reply.as_bytes())?),
        Format::Text if !context.json => print(&parse(&reply)?),
        Format::Text | Format::Json => Ok(output::json(&reply)?),
    }
}

fn print(report: &Report) -> Result<()> {
    say!("{}", report.summary());
    if report.monitors.is_empty() {
        return Ok(());
    }
    say!("");
    let row = |MonitorRow { name, figures, .. }: &MonitorRow| {
        [
            name.clone(),
            number(figures.runs),
            number(figures.failed),
            number(figures.missed),
            number(figures.incidents),
            wording::duration(Span(figures.down_ms)),
            number(figures.recovered),
            number(figures.outstanding),
        ]
    };
    let headings = ["WORKFLOW", "RUNS", "FAILED", "MISSED", "INCIDENTS", "DOWNTIME", "RECOVERED", "WAITING"];
    Ok(output::table(headings, report.busiest_first().into_iter().map(row))?)
}
