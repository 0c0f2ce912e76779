//! `flowwatch exec`. Whatever becomes of the reports, the command runs and its exit status is passed on.

mod child;

use std::{
    ffi::OsString,
    io,
    process::ExitCode,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Context,
    agent::{Agent, Refusal},
};
use crate::domain::{
    cron::Cron,
    name::Name,
    time::{Span, Zone},
};

#[derive(clap::Args)]
pub struct Args {
    /// The monitor's name
    name: Name,
    /// Register the monitor, if no file defines it, with this interval
    #[arg(long, conflicts_with = "cron", value_name = "DURATION")]
    every: Option<Span>,
    /// Or with this cron line
    #[arg(long, value_name = "LINE")]
    cron: Option<Cron>,
    /// How late a run may be
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    /// The cron line's zone
    #[arg(long, value_name = "ZONE")]
    timezone: Option<Zone>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let agent = Agent::with_token(context, |server| &server.ingest_token);
    let agent = agent
        .map(|agent| agent.within(Span::secs(5)))
        .inspect_err(|error| warn!("flowwatch: this run is not reported: {error:#}"));
    let mut report = json!({
        "monitor": args.name, "rid": format!("{:016x}", fastrand::u64(..)), "outcome": "start",
        "every": args.every, "cron": args.cron, "grace": args.grace, "timezone": args.timezone,
    });
    let tail = Mutex::new(Vec::new());
    let start = async {
        if let Ok(agent) = &agent {
            drop(send(agent, &report, 1).await)
        }
    };
    let (status, ()) = tokio::join!(child::supervise(&args.command, &tail), start);
    let mut log = String::from_utf8_lossy(&tail.into_inner().unwrap_or_else(PoisonError::into_inner)).into_owned();
    let status = status.unwrap_or_else(|error| {
        log = format!("flowwatch: cannot run {}: {error}", args.command[0].display());
        warn!("{log}");
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    });
    (report["outcome"], report["exit_status"], report["log"]) = (Value::Null, status.into(), log.into());
    if let Ok(agent) = &agent {
        send(agent, &report, 3).await.unwrap_or_else(|error| warn!("flowwatch: this run is not reported: {error:#}"));
    }
    Ok(ExitCode::from(status))
}

async fn send(agent: &Agent, report: &Value, mut tries: u32) -> Result<()> {
    loop {
        tries -= 1;
        match agent.call(Method::POST, "runs", &[], Some(report.to_string())).await {
            Err(error) if tries > 0 && error.downcast_ref().is_none_or(|refusal: &Refusal| refusal.status >= 500) => {
                sleep(Duration::from_secs(1)).await;
            }
            outcome => return outcome.map(drop),
        }
    }
}
