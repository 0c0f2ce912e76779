//! `flowwatch status`.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Context,
    agent::{Agent, parse},
    output::{self, cell, relative},
};
use crate::{
    domain::{check, people::ADMIN_TOKEN, text, time::Zone},
    http::api::subjects::{Check, Monitor},
    service::health::Status,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only those with this tag
    #[arg(long)]
    tag: Option<String>,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let agent = Agent::find(context)?;
    let tag = [("tag", args.tag)];
    let health: Status = parse(&text::decode(&agent.send(Method::GET, "healthz", &[], None).await?.body))?;
    let mut monitors: Vec<Monitor> = agent.list("monitors", &tag, usize::MAX).await?.parse()?;
    let mut checks: Vec<Check> = agent.list("checks", &tag, usize::MAX).await?.parse()?;
    let mut incidents: Vec<Value> =
        agent.list("incidents", &[("status", Some("open".into()))], usize::MAX).await?.parse()?;
    let shown: std::collections::HashSet<_> =
        monitors.iter().map(|m| m.slug.clone()).chain(checks.iter().map(|c| c.slug.clone())).collect();
    incidents.retain(|incident| shown.contains(&cell(&incident["slug"])));
    if context.json {
        output::json(
            &json!({"monitors": monitors, "checks": checks, "incidents": incidents, "health": health}).to_string(),
        )?;
    } else {
        let is_well = |status: &str| matches!(status, "ok" | "new");
        monitors.sort_by_key(|monitor| is_well(&monitor.status));
        checks.sort_by_key(|check| is_well(&check.status));
        print(monitors, checks, &incidents)?;
    }
    ensure!(health.is_healthy(), "the agent is unwell: {}", health.trouble());
    ensure!(
        health.undelivered == 0,
        "{} undelivered; flowwatch test-alert shows why",
        text::plural(health.undelivered, "alert")
    );
    Ok(())
}

fn print(monitors: Vec<Monitor>, checks: Vec<Check>, incidents: &[Value]) -> Result<()> {
    if monitors.is_empty() && checks.is_empty() {
        say!(
            "Nothing is watched yet. Add a [[monitor]], or run a job through: flowwatch exec NAME --every 1h -- COMMAND"
        );
    }
    let reason = |m: &Monitor| Some(text::one_line(&format!("{} is unwatched: {}.", m.name, m.reason.as_ref()?)));
    let reasons: Vec<_> = monitors.iter().filter_map(reason).collect();
    if !monitors.is_empty() {
        let row = |m: Monitor| [m.status, m.name, m.schedule, relative(m.last_run_at), relative(m.due_at)];
        output::table(["STATUS", "MONITOR", "SCHEDULE", "LAST RUN", "DUE"], monitors.into_iter().map(row))?;
        if !checks.is_empty() {
            say!("");
        }
    }
    if !checks.is_empty() {
        let value = |value: check::Value| match value {
            check::Value::Time(time) => relative(Some(time)),
            other => other.show(&Zone::UTC),
        };
        let row = |c: Check| [c.status, c.name, c.schedule, value(c.value), relative(c.checked_at)];
        output::table(["STATUS", "CHECK", "SCHEDULE", "VALUE", "CHECKED"], checks.into_iter().map(row))?;
    }
    for reason in reasons {
        say!("\n{reason}");
    }
    for incident in incidents {
        let acknowledged = match incident["acknowledged_by"].as_str() {
            _ if incident["acknowledged_at"].is_null() => String::new(),
            Some(name) if name != ADMIN_TOKEN => format!(", acknowledged by {name}"),
            _ => ", acknowledged".into(),
        };
        let subject = text::one_line(&cell(&incident["subject"]));
        let since = output::when(&incident["opened_at"]);
        say!("\nIncident {}: {subject}, opened {since}{acknowledged}", incident["id"]);
        say!("  {}", text::one_line(&cell(&incident["detail"])));
    }
    Ok(())
}
