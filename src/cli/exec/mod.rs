//! `flowwatch exec`. Whatever becomes of the reports, the command runs and its exit status is passed on.

mod child;
mod output;
mod report;
mod search;

use std::{ffi::OsString, io, process::ExitCode};

use anyhow::Result;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use self::{
    child::{Ending, Signals},
    report::Reporter,
    search::Words,
};
use super::{Context, agent::Agent};
use crate::clock::Clock;
use crate::domain::{
    cron::Cron,
    name::Name,
    run::MAX_LOG,
    time::{Span, Zone},
};

#[derive(clap::Args)]
pub struct Args {
    /// The monitor's name
    name: Name,
    /// Register the monitor with this interval
    #[arg(long, conflicts_with = "cron", value_name = "DURATION")]
    every: Option<Span>,
    /// Or with this cron line
    #[arg(long, value_name = "LINE")]
    cron: Option<Cron>,
    /// How late a run may be
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    /// The cron line's zone [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<Zone>,
    /// Tag the monitor. It can be given more than once
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// How long to keep trying to report, while the agent is away
    #[arg(long, default_value = "30s", value_name = "DURATION")]
    retry_for: Span,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let not_reported = |error: &anyhow::Error| warn!("flowwatch: this run is not reported: {error:#}");
    let reporter = Agent::with_token(context, |server| &server.ingest_token)
        .map(|agent| Reporter { agent: agent.within(Span::secs(5)), retry_for: args.retry_for })
        .inspect_err(not_reported);
    let timezone = args.timezone.or_else(|| args.cron.as_ref().and_then(|_| zone_of_cron(context)));
    let report = json!({
        "monitor": args.name, "rid": format!("{:016x}", fastrand::u64(..)), "outcome": "start",
        "every": args.every, "cron": args.cron, "grace": args.grace, "timezone": timezone, "tags": args.tags,
    });
    let mut signals = Signals::listen()?;
    let has_ended = Notify::new();
    let words = watch::Sender::new(Words::Awaited);
    let run = async {
        let ending = child::supervise(&args.command, &mut signals, &words).await;
        has_ended.notify_one();
        ending.unwrap_or_else(|error| not_started(&args.command[0], &error))
    };
    let report_start = async {
        let mut answer = Words::Unknown;
        if let Ok(reporter) = &reporter {
            answer = reporter.send_and_ask(&report, has_ended.notified()).await.unwrap_or(Words::Unknown);
        }
        words.send_replace(answer);
    };
    let (ending, ()) = tokio::join!(run, report_start);

    let status = ending.status;
    if let Ok(reporter) = &reporter {
        report_end(reporter, report, ending, &words, &mut signals).await.unwrap_or_else(|error| not_reported(&error));
    }
    Ok(ExitCode::from(status))
}

async fn report_end(
    reporter: &Reporter,
    mut report: Value,
    ending: Ending,
    words: &watch::Sender<Words>,
    signals: &mut Signals,
) -> Result<()> {
    let may_be_cut = ending.log.len() > MAX_LOG;
    if may_be_cut && matches!(*words.borrow(), Words::Unknown) {
        // The start did not get through. A report with an empty log asks again, and changes nothing.
        report["outcome"] = "log".into();
        words.send_replace(reporter.send_and_ask(&report, async { _ = signals.next().await }).await?);
    }
    report["outcome"] = Value::Null;
    report["exit_status"] = ending.status.into();
    report["log"] = ending.into_searched_log().into();
    reporter.send(&report, async { _ = signals.next().await }).await?;
    Ok(())
}

fn not_started(program: &OsString, error: &io::Error) -> Ending {
    let log = format!("flowwatch: cannot run {}: {error}", program.display());
    warn!("{log}");
    Ending { status: if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }, log, streams: Vec::new() }
}

/// The zone in which this machine's cron reads its lines. The agent may be in another, so it is sent by name.
fn zone_of_cron(context: &Context) -> Option<Zone> {
    if let Some(zone) = context.place.environment.get("CRON_TZ").and_then(|name| name.parse().ok()) {
        return Some(zone);
    }
    // A machine that has no zone set, as most containers have not, keeps UTC.
    let system = TimeZone::try_system().unwrap_or(TimeZone::UTC);
    // Where /etc/localtime is a copy and not a link, only /etc/timezone has the name.
    let name = system.iana_name().map(String::from).or_else(|| std::fs::read_to_string("/etc/timezone").ok());
    let now = Clock::system().now().into();
    let zone = name.and_then(|name| name.parse().ok()).unwrap_or(Zone::UTC);
    if zone.0.to_offset(now) != system.to_offset(now) {
        warn!("flowwatch: this machine's time zone has no name, so the agent's is used; add --timezone");
        return None;
    }
    Some(zone)
}
