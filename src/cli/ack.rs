//! `flowwatch ack` and `flowwatch accept`.

use anyhow::{Context as _, Result};
use reqwest::Method;
use serde_json::Value;

use super::{Context, agent::Agent};

#[derive(clap::Args)]
pub struct Args {
    /// The name of the monitor or check, or the incident's id
    incident: String,
}

pub async fn run(context: &Context, Args { incident }: Args) -> Result<()> {
    act(context, &incident, "ack", "is acknowledged. Its reminders stop, and its recovery is still told.").await
}

pub async fn accept(context: &Context, Args { incident }: Args) -> Result<()> {
    act(context, &incident, "accept", "is closed. What it saw now counts as usual.").await
}

async fn act(context: &Context, incident: &str, action: &str, outcome: &str) -> Result<()> {
    let agent = Agent::find(context)?;
    // Only a subject's latest incident can be open. That of a flapping job may have resolved a moment ago.
    let latest: Vec<Value> = agent.list("incidents", &[("subject", Some(incident.into()))], 1).await?.parse()?;
    let id = latest.first().and_then(|latest| latest["id"].as_i64()).or(incident.parse().ok());
    let id = id.with_context(|| format!("{incident} has no open incident"))?;
    let reply = agent.call(Method::POST, &format!("incidents/{id}/{action}"), &[], None).await?;
    context.report(&reply, format!("Incident {id} {outcome}"))
}
