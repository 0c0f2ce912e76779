//! `flowwatch dlq replay`.

use std::{
    collections::BTreeMap,
    io::{IsTerminal, Write},
};

use anyhow::{Result, bail, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Filter, LETTERS};
use crate::{
    cli::{
        Context,
        agent::{Agent, Refusal, parse},
        output,
    },
    domain::{
        letter::{ReplayFrom, Status},
        replay::Attempt,
        text,
    },
    service::bulk::{self, Bulk, Queued},
};

#[derive(clap::Args)]
pub struct Args {
    /// These letters. With none, the waiting letters that the options select
    #[arg(conflicts_with_all = ["filter", "all"], required_unless_present_any = ["filter", "all"])]
    ids: Vec<i64>,
    #[command(flatten)]
    filter: Filter,
    /// Every waiting letter
    #[arg(long)]
    all: bool,
    /// Send an n8n execution's request to its webhook again, in place of retrying from the failed node
    #[arg(long)]
    from_start: bool,
    /// Show what would be sent, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// The most requests in a second
    #[arg(long, default_value_t = bulk::RATE, value_parser = rate, value_name = "NUMBER")]
    rate: f64,
}

fn rate(rate: &str) -> Result<f64, &'static str> {
    let rate = rate.trim_end_matches("/s").parse().ok().filter(|rate| (0.001..=100_000.0).contains(rate));
    rate.ok_or("must be from 0.001 to 100000")
}

#[derive(Deserialize)]
struct Letter {
    status: Status,
    attempt: Option<Attempt>,
}

/// A letter that is to be replayed.
#[derive(Default, Deserialize)]
struct Chosen {
    #[serde(flatten)]
    queued: Queued,
    execution: Option<Execution>,
}

#[derive(Deserialize)]
struct Execution {
    from: ReplayFrom,
    done_nodes: Vec<String>,
    cannot_resend: Option<String>,
}

/// Says which nodes will run a second time, and whether any will.
fn warn_of_second_runs(letters: &[Chosen], from_start: bool) -> bool {
    let executions = letters.iter().filter_map(|letter| Some((letter.queued.id, letter.execution.as_ref()?)));
    let is_resent = |it: &Execution| (from_start || it.from == ReplayFrom::Start) && it.cannot_resend.is_none();
    let mut by_nodes = BTreeMap::<_, Vec<_>>::new();
    for (id, execution) in executions.filter(|(_, execution)| is_resent(execution) && !execution.done_nodes.is_empty())
    {
        by_nodes.entry(execution.done_nodes.join(", ")).or_default().push(id.to_string());
    }
    for (nodes, ids) in &by_nodes {
        let letters = format!(
            "{} {}",
            if ids.len() == 1 { "letter" } else { "letters" },
            text::first_of(ids.clone(), 10, ids.len()).join(", ")
        );
        warn!("From the start, these nodes will run a second time for {letters}: {}.", text::one_line(nodes));
    }
    !by_nodes.is_empty()
}

pub async fn run(context: &Context, agent: &Agent, args: Args) -> Result<()> {
    let mut letters = Vec::new();
    for &id in &args.ids {
        // Its workflow says whose target it goes to. A letter that cannot be read is reported when its turn comes.
        let found = agent.get(&format!("dead-letters/{id}")).await.and_then(|letter| parse(&letter));
        letters.push(found.unwrap_or(Chosen { queued: Queued { id, ..Queued::default() }, execution: None }));
    }
    if letters.is_empty() {
        let waiting = agent.list(LETTERS.0, &args.filter.query(Some("waiting".into())), usize::MAX).await?;
        letters = waiting.parse()?;
        if args.dry_run && !context.json {
            super::print(context, &waiting)?;
        }
    }
    let runs_nodes_again = warn_of_second_runs(&letters, args.from_start);
    let letters = letters.into_iter().map(|letter| letter.queued);
    let letters = if args.ids.is_empty() { Queued::oldest_first(letters) } else { letters.collect() };
    let ids: Vec<_> = letters.iter().map(|letter| letter.id).collect();
    let count = text::plural(ids.len(), "letter");
    if args.dry_run || ids.is_empty() {
        return context.report(
            &json!({"ids": ids}).to_string(),
            if ids.is_empty() {
                "No waiting letter matches.".into()
            } else {
                format!("Would replay {count}. Nothing was sent.")
            },
        );
    }
    if (args.ids.is_empty() || (runs_nodes_again && std::io::stdin().is_terminal())) && !args.yes {
        write!(std::io::stderr(), "Replay {count}? [y/N] ")?;
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(
            matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
            "nothing was sent; --yes skips the question"
        );
    }
    replay_all(context, agent, letters, args.rate, args.from_start).await
}

async fn replay_all(context: &Context, agent: &Agent, letters: Vec<Queued>, rate: f64, from_start: bool) -> Result<()> {
    let body = from_start.then(|| json!({"from": "start"}).to_string());
    let several = letters.len() > 1;
    let mut bulk = Bulk::new(letters, rate);
    while let Some(id) = bulk.next().await {
        let progress = if several { format!("[{}] ", bulk.progress()) } else { String::new() };
        let reply = match agent.call(Method::POST, &format!("dead-letters/{id}/replay"), &[], body.clone()).await {
            Err(error)
                if several
                    && error.downcast_ref().is_some_and(|refusal: &Refusal| matches!(refusal.status, 404 | 409)) =>
            {
                warn!("{progress}{error}");
                bulk.not_sent();
                continue;
            }
            reply => reply?,
        };
        let Letter { status, attempt: Some(attempt), .. } = parse(&reply)? else {
            bail!("the answer is not flowwatch's")
        };
        match context.json {
            true => output::json(&reply)?,
            false => say!("{progress}Letter {id} is {status}: {}", attempt.detail),
        }
        if let Some(rest) = bulk.attempted(status, &attempt) {
            warn!("{rest}");
        }
    }
    let summary = bulk.end().map_err(anyhow::Error::msg)?;
    if several {
        warn!("Done: {summary}.");
    }
    Ok(())
}
