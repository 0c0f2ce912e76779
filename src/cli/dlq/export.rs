//! `flowwatch dlq export`.

use std::io::{self, Write};

use anyhow::Result;

use super::{Filter, sheet};
use crate::{
    cli::agent::Agent,
    domain::{json::Json, letter::Status},
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, default_value = "jsonl")]
    format: Format,
    #[command(flatten)]
    filter: Filter,
    #[arg(long, value_parser = Status::WORDS)]
    status: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

pub async fn run(agent: &Agent, Args { format, filter, status }: Args) -> Result<()> {
    let query = filter.query(status);
    let mut cursor = None;
    let mut out = io::BufWriter::new(io::stdout());
    if format == Format::Csv {
        out.write_all(&sheet::heading()?)?;
    }
    loop {
        let page = agent.page("dead-letters/export", &query, 1000, cursor).await?;
        for letter in &page.items {
            match format {
                // In JSON a line break can only be space between tokens.
                Format::Jsonl => writeln!(out, "{}", letter.get().replace(['\n', '\r'], " "))?,
                Format::Csv => out.write_all(&sheet::row(Json::parse(letter.get())?)?)?,
            }
        }
        cursor = page.next;
        if cursor.is_none() {
            return Ok(out.flush()?);
        }
    }
}
