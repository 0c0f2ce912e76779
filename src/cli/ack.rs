//! `flowwatch ack`.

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
    let agent = Agent::find(context)?;
    let of_subject = [("subject", Some(incident.clone())), ("status", Some("open".into()))];
    let open: Vec<Value> = agent.list("incidents", &of_subject, 1).await?.parse()?;
    let id = open.first().and_then(|open| open["id"].as_i64()).or(incident.parse().ok());
    let id = id.with_context(|| format!("{incident} has no open incident"))?;
    let reply = agent.call(Method::POST, &format!("incidents/{id}/ack"), &[], None).await?;
    context
        .report(&reply, format!("Incident {id} is acknowledged. Its reminders stop, and its recovery is still told."))
}
