//! `flowwatch test-alert`. It needs no running agent, and sends through the code that real alerts use.

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use super::{
    Context,
    agent::{Agent, Refusal, parse},
    output,
};
use crate::{
    channel::{Channel, Message},
    clock::Clock,
    config::Config,
    domain::{
        alert::{Alert, AlertKind, Event},
        delivery::SendOutcome,
        time::{Span, Time},
    },
    http::api::agent::{Candidate, Comparison},
};

pub fn test_notice(config: &Config, now: Time) -> Alert {
    let alert = Alert::new(Event::Notice, AlertKind::Test, "Test alert from flowwatch", now)
        .field("Time", config.zone().show(now))
        .section("", ["This channel works. Nothing is wrong."])
        .link("Open in flowwatch", config.page_url("").as_deref());
    Alert { zone: config.zone().clone(), ..alert }
}

pub async fn run(context: &Context) -> Result<()> {
    let config = &Config::load(&context.place)?;
    let now = Clock::system().now();
    let channels: Vec<_> = config
        .routes
        .destinations
        .iter()
        .filter(|(name, channel)| !matches!(channel, Channel::Log) && !config.routes.is_for_reports(name))
        .collect();
    ensure!(
        !channels.is_empty(),
        "no channel is configured; add [slack] or [email], or set FLOWWATCH_SLACK_WEBHOOK_URL"
    );
    let message = Message::of(0, test_notice(config, now));
    let outcomes = join_all(channels.iter().map(|(_, channel)| channel.send(&message, &config.masker, now))).await;
    let failure = |outcome| match outcome {
        SendOutcome::Accepted => None,
        SendOutcome::RetryLater { why, .. } | SendOutcome::Refused { why } => Some(why),
    };
    let results: Vec<_> = channels.iter().map(|(name, _)| name).zip(outcomes.into_iter().map(failure)).collect();
    let agent_warning = check_agent(context, config).await.err();
    if context.json {
        let items: Vec<_> = results
            .iter()
            .map(|(name, why)| json!({"destination": name, "ok": why.is_none(), "failure": why}))
            .collect();
        output::json(&json!({"items": items, "agent_warning": agent_warning}).to_string())?;
    }
    for (name, why) in results.iter().filter(|_| !context.json) {
        say!("{name}: {}", why.as_ref().map_or("ok".into(), |why| format!("failed: {why}")));
    }
    if let Some(warning) = agent_warning {
        warn!("warning: {warning}");
    }
    let failed = results.iter().filter(|(_, why)| why.is_some()).count();
    ensure!(failed == 0, "{failed} of {} failed", results.len());
    Ok(())
}

/// A channel that works is of no use unless a running agent has it. This says why that may not be so.
async fn check_agent(context: &Context, config: &Config) -> Result<(), String> {
    let compare = async {
        let candidate =
            serde_json::to_string(&Candidate { channels_fingerprint: config.channels_fingerprint.clone() })?;
        let agent = Agent::find(context)?.within(Span::secs(3));
        parse::<Comparison>(&agent.call(Method::POST, "config/compare", &[], Some(candidate)).await?)
    };
    match compare.await {
        Ok(Comparison { same_channels: true, .. }) => Ok(()),
        Ok(Comparison { channels, .. }) => Err(format!(
            "the running agent has other channels or settings ({}), so real alerts do not go where this test went. \
             Run flowwatch reload, or restart it if its environment has changed",
            channels.join(", ")
        )),
        Err(error) if error.is::<Refusal>() => {
            Err(format!("the running agent may have other channels; it would not say: {error}"))
        }
        Err(error) => {
            Err(format!("no agent is running, so nothing is watched until you start flowwatch run ({error})"))
        }
    }
}
