//! `flowwatch test-alert`. It needs no running agent, and sends through the code that real alerts use.

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use serde_json::json;

use super::{Context, output};
use crate::{
    channel::{Channel, Message},
    clock::Clock,
    config::Config,
    domain::{
        alert::{Alert, AlertKind, Event},
        delivery::SendOutcome,
    },
};

pub async fn run(context: &Context) -> Result<()> {
    let (config, now) = (&Config::load(&context.place)?, Clock::system().now());
    let channels: Vec<_> =
        config.routes.destinations.iter().filter(|(_, channel)| !matches!(channel, Channel::Log)).collect();
    ensure!(
        !channels.is_empty(),
        "no channel is configured; add [slack] or [email], or set FLOWWATCH_SLACK_WEBHOOK_URL"
    );
    let alert = Alert::new(Event::Notice, AlertKind::Test, "Test alert from flowwatch", now)
        .field("Time", config.zone().show(now))
        .section("", ["This channel works. Nothing is wrong."])
        .link("Open in flowwatch", config.page_url("").as_deref());
    let message = Message::of(0, alert);
    let outcomes = join_all(channels.iter().map(|(_, channel)| channel.send(&message, &config.masker, now))).await;
    let failure = |outcome| match outcome {
        SendOutcome::Accepted => None,
        SendOutcome::RetryLater { why, .. } | SendOutcome::Refused { why } => Some(why),
    };
    let results: Vec<_> = channels.iter().map(|(name, _)| name).zip(outcomes.into_iter().map(failure)).collect();
    if context.json {
        let items: Vec<_> = results
            .iter()
            .map(|(name, why)| json!({"destination": name, "ok": why.is_none(), "failure": why}))
            .collect();
        output::json(&json!({"items": items}).to_string())?;
    }
    for (name, why) in results.iter().filter(|_| !context.json) {
        say!("{name}: {}", why.as_ref().map_or("ok".into(), |why| format!("failed: {why}")));
    }
    let failed = results.iter().filter(|(_, why)| why.is_some()).count();
    ensure!(failed == 0, "{failed} of {} failed", results.len());
    Ok(())
}
