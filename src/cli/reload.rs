//! `flowwatch reload`.

use anyhow::Result;
use reqwest::Method;

use super::{
    Context,
    agent::{Agent, parse},
};
use crate::http::api::agent::Reloaded;

pub async fn run(context: &Context) -> Result<()> {
    let reply = Agent::find(context)?.call(Method::POST, "config/reload", &[], None).await?;
    for warning in parse::<Reloaded>(&reply)?.warnings {
        warn!("warning: {warning}");
    }
    context.report(&reply, "Reloaded.".into())
}
