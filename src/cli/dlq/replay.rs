//! `flowwatch dlq replay`.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Filter, LETTERS};
use crate::{
    cli::{
        Context,
        agent::{Agent, Refusal, parse},
        output,
    },
    domain::{letter::Status, replay::Attempt, text},
};

/// This many attempts in a row that find the target down end a bulk replay.
const PLAINLY_DOWN: u32 = 5;

#[derive(clap::Args)]
pub struct Args {
    /// These letters, with no question asked. With none, the waiting letters that the options select
    #[arg(conflicts_with_all = ["filter", "all"], required_unless_present_any = ["filter", "all"])]
    ids: Vec<i64>,
    #[command(flatten)]
    filter: Filter,
    /// Every waiting letter
    #[arg(long)]
    all: bool,
    /// Show what would be sent, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// The most requests in a second
    #[arg(long, default_value = "5", value_parser = spacing, value_name = "NUMBER")]
    rate: Duration,
}

fn spacing(rate: &str) -> Result<Duration, &'static str> {
    let rate = rate.trim_end_matches("/s").parse().ok().filter(|rate| (0.001..=100_000.0).contains(rate));
    rate.map(|rate: f64| Duration::from_secs_f64(1.0 / rate)).ok_or("must be from 0.001 to 100000")
}

#[derive(Deserialize)]
struct Letter {
    id: i64,
    status: Status,
    attempt: Option<Attempt>,
}

pub async fn run(context: &Context, agent: &Agent, args: Args) -> Result<()> {
    let mut ids = args.ids.clone();
    if ids.is_empty() {
        let waiting = agent.list(LETTERS.0, &args.filter.query(Some("waiting".into())), usize::MAX).await?;
        ids = waiting.parse::<Letter>()?.iter().rev().map(|letter| letter.id).collect();
        if args.dry_run && !context.json {
            super::print(context, &waiting)?;
        }
    }
    let count = text::plural(ids.len(), "letter");
    if args.dry_run || ids.is_empty() {
        return context.report(&json!({"ids": ids}).to_string(), format!("Would replay {count}. Nothing was sent."));
    }
    if args.ids.is_empty() && !args.yes {
        eprint!("Replay {count}? [y/N] ");
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(
            matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
            "nothing was sent; --yes skips the question"
        );
    }
    replay_all(context, agent, &ids, args.rate).await
}

async fn replay_all(context: &Context, agent: &Agent, ids: &[i64], spacing: Duration) -> Result<()> {
    let (mut outcomes, mut down, mut next_at, mut index) = (BTreeMap::<_, usize>::new(), 0, Instant::now(), 0);
    while let Some(id) = ids.get(index) {
        // The timer's step is a millisecond, which even a time that has passed would wait for.
        if next_at > Instant::now() {
            sleep_until(next_at).await;
        }
        next_at = Instant::now() + spacing;
        let progress = if ids.len() > 1 { format!("[{}/{}] ", index + 1, ids.len()) } else { String::new() };
        let reply = match agent.call(Method::POST, &format!("dead-letters/{id}/replay"), &[], None).await {
            Err(error)
                if ids.len() > 1
                    && error.downcast_ref().is_some_and(|refusal: &Refusal| matches!(refusal.status, 404 | 409)) =>
            {
                warn!("{progress}{error}");
                *outcomes.entry("not sent").or_default() += 1;
                (index, next_at) = (index + 1, Instant::now());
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
        down = if attempt.target_down { down + 1 } else { 0 };
        ensure!(
            down < PLAINLY_DOWN,
            "the target is down, so the replay has stopped with {} not tried",
            ids.len() - index - 1
        );
        if let Some(wait) = attempt.retry_after.filter(|_| ids.len() > 1) {
            warn!("The target asks for {} of rest.", wait.rough());
            sleep(wait.duration()).await;
            if status == Status::Waiting && attempt.target_down {
                continue;
            }
        }
        *outcomes.entry(status.as_str()).or_default() += 1;
        index += 1;
    }
    let summary = outcomes.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect::<Vec<_>>().join(", ");
    ensure!(
        outcomes.keys().all(|outcome| matches!(*outcome, "resolved" | "replaying")),
        "not every letter went through: {summary}"
    );
    if ids.len() > 1 {
        warn!("Done: {summary}.");
    }
    Ok(())
}
