//! `flowwatch dlq import`.

use std::{
    collections::HashMap,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, bail};
use reqwest::Method;
use serde_json::json;

use super::{dates::Dates, sheet};
use crate::{
    cli::{
        Context,
        agent::{Agent, Page, parse},
    },
    domain::{json::Json, letter::Likeness, name::Name, secret::Masker, text},
    http::filing,
    service::filing::Filed,
};

const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines or CSV; - for standard input
    file: PathBuf,
    /// The workflow of rows that name none
    #[arg(long)]
    workflow: Option<Name>,
    #[command(flatten)]
    dates: Dates,
}

/// A file, or with `-` standard input, as text.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = if path == "-" {
        std::io::stdin().read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
    };
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text::decode_exactly(&bytes)
        .with_context(|| format!("{} is not UTF-8; save it as UTF-8", path.display()))?
        .into())
}

/// Every row is checked before any is sent.
pub async fn run(context: &Context, agent: &Agent, Args { file, workflow, dates }: Args) -> Result<()> {
    let text = read_text(&file)?;
    let rows: Vec<(String, Result<String, String>)> = if text.trim_start().starts_with(['{', '[']) {
        let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        lines.map(|(index, line)| (format!("line {}", index + 1), Ok(line.into()))).collect()
    } else {
        sheet::read(&text, &dates).map_err(|why| anyhow!("{}: {why}", file.display()))?
    };
    let mut seen = HashMap::<_, usize>::new();
    let mut check = |row: String| {
        let entry = Json::parse(&row).ok().filter(|entry| entry.is_object()).ok_or("not a JSON object on one line")?;
        let (owner, filing) = filing::imported(entry, workflow.as_ref(), &Masker::default())?;
        if filing.item_id.is_some() || filing.payload.is_some() {
            return Ok(row);
        }
        // With neither, a row is known only by its date and error, or with no date by its text. So each of several
        // like ones needs a number.
        let likeness =
            Likeness::of_row(&filing).map_or_else(|| row.clone(), |likeness| format!("{owner:?} {likeness:?}"));
        let number = seen.entry(likeness).and_modify(|number| *number += 1).or_default();
        let members = row.trim().trim_start_matches('{');
        Ok(format!("{{\"number\":{number}{}{members}", if members.trim() == "}" { "" } else { "," }))
    };
    let mut letters = Vec::new();
    let mut faults = Vec::new();
    for (place, row) in rows {
        row.and_then(&mut check)
            .map_or_else(|why| faults.push(format!("{}, {place}: {why}", file.display())), |row| letters.push(row));
    }
    if !faults.is_empty() {
        let count = faults.len();
        bail!("nothing was imported\n{}", text::first_of(faults, 10, count).join("\n"));
    }
    let mut rest = &letters[..];
    let mut added = 0;
    while !rest.is_empty() {
        let sizes =
            rest.iter().take(BATCH_ROWS).scan(0, |total, row| Some(std::mem::replace(total, *total + row.len())));
        let batch;
        (batch, rest) = rest.split_at(sizes.take_while(|before| *before < BATCH_BYTES).count());
        let query = [("workflow", workflow.as_ref().map(Name::to_string))];
        let body = format!("[{}]", batch.join(","));
        let reply = agent.call(Method::POST, "dead-letters/import", &query, Some(body)).await;
        let reply =
            reply.with_context(|| format!("stopped after adding {added}; running it again adds only the rest"))?;
        added += parse::<Page>(&reply)?.parse::<Filed>()?.iter().filter(|filed| filed.created).count();
    }
    let already_there = letters.len() - added;
    let sentence = format!("Added {}; {already_there} already there.", text::plural(added, "letter"));
    context.report(&json!({"added": added, "already_there": already_there}).to_string(), sentence)
}
