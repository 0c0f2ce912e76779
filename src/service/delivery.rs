//! Getting alerts to people: sending each destination's copies, and falling back to email.

use super::{App, Result, ledger::Ledger, outbox, persistently};
use crate::{
    channel::{Channel, Message},
    domain::{
        delivery::{Pace, REFUSED_RETRY, SendOutcome, UNDELIVERED_AFTER},
        time::{Span, Time, earliest},
    },
    store::{Db, deliveries::Waiting},
};

/// How many alerts a message holds, to give in full or to name.
const HELD: usize = 1000;
/// How many alerts a message to people can stand for.
const FOLDED: i64 = 50_000;

/// The destinations that can be written to now, and when to ask again.
pub struct Ready {
    pub destinations: Vec<String>,
    pub again_at: Option<Time>,
}

/// Sets fallbacks going, marks what is undelivered, and finds the destinations that have a message to send.
pub async fn ready(app: &App) -> Result<Ready> {
    let (config, now, mut db) = (app.config(), app.clock.now(), app.store.read().await?);
    let mut ready = Ready { destinations: Vec::new(), again_at: None };
    if !db.newly_undelivered(now - UNDELIVERED_AFTER).await?.is_empty() {
        outbox::mark_undelivered(app).await?;
    }
    for destination in db.busy_destinations(now).await? {
        let (channel, pace) = (config.routes.destinations.get(&destination), db.pace(&destination).await?);
        let fallback_at = pace
            .trying_since
            .map(|since| since + config.alerts.fallback_after)
            .filter(|_| channel.is_some_and(Channel::is_chat));
        if fallback_at.is_some_and(|at| at <= now) {
            fall_back(app, &mut db, &destination, &pace).await?;
        }
        let after_limit = fallback_at.map(|_| pace.limit_ends_at() + config.alerts.fallback_after);
        let times = [fallback_at, after_limit, Some(pace.ready_at(false)), Some(pace.ready_at(true))];
        ready.again_at = earliest(times.into_iter().chain([ready.again_at]).map(|at| at.filter(|at| *at > now)));
        if channel.is_none() || !next_batch(&mut db, &destination, true, &pace, 1, now).await?.is_empty() {
            ready.destinations.push(destination);
        }
    }
    Ok(ready)
}

async fn fall_back(app: &App, db: &mut Db, chat: &str, pace: &Pace) -> Result<()> {
    let after = app.config().alerts.fallback_after;
    let since = app.clock.now() - after;
    // Waiting for the one-a-minute limit does not count.
    let only_alone = pace.limit_ends_at() > since;
    if db.without_stand_in(chat, since, only_alone).await?.is_empty() {
        return Ok(());
    }
    let mut ledger = Ledger::lead(app).await?;
    let reply = pace.last_failure.as_deref().unwrap_or("no answer");
    let overdue = ledger.tx.without_stand_in(chat, since, only_alone).await?;
    ledger.tx.stand_in(chat, &overdue, &format!("{} has not taken it in {after}: {reply}", capitalised(chat))).await?;
    ledger.commit().await?;
    app.nudges.delivery.notify_one();
    Ok(())
}

/// The copies that go in a destination's next message, if one may go now.
async fn next_batch(
    db: &mut Db,
    destination: &str,
    paced: bool,
    pace: &Pace,
    most: i64,
    now: Time,
) -> Result<Vec<Waiting>> {
    if pace.ready_at(false) > now {
        return Ok(Vec::new());
    }
    let mut waiting = db.waiting(destination, pace.ready_at(true) > now, most, now).await?;
    match waiting.first() {
        Some(first) if paced && first.alone => waiting.truncate(1),
        _ => waiting.truncate(waiting.iter().take_while(|copy| !paced || !copy.alone).count()),
    }
    Ok(waiting)
}

/// Sends one message with what is waiting for `destination`, and records what came of it.
pub async fn send_next(app: &App, destination: &str) -> Result<()> {
    let _in_flight = app.in_flight.read().await;
    let mut ledger = Ledger::lead(app).await?;
    let (config, now, tx) = (ledger.config.clone(), ledger.now, &mut ledger.tx);
    let Some(channel) = config.routes.destinations.get(destination) else {
        // Another node, with another configuration, has queued for it.
        outbox::reroute(tx, &config, now).await?;
        return ledger.commit().await;
    };
    let (mut pace, most) = (tx.pace(destination).await?, if channel.is_paced() { FOLDED } else { HELD as i64 });
    let batch = next_batch(tx, destination, channel.is_paced(), &pace, most, now).await?;
    let Some(first) = batch.first() else { return Ok(()) };
    let ids: Vec<_> = batch.iter().map(|copy| copy.alert_id).collect();
    let standing_in = batch.iter().find_map(|copy| copy.because.clone());
    let held = tx.alerts_by_id(&ids[..ids.len().min(HELD)]).await?.into_iter();
    let message =
        Message { alerts: held.map(|alert| (alert.id, alert.document)).collect(), total: ids.len(), standing_in };
    if channel.is_paced() {
        pace.begin(now);
        tx.save_pace(destination, &pace).await?;
    }
    if matches!(channel, Channel::Email(_)) {
        tx.mark_tried(destination, &ids).await?;
    }
    ledger.commit().await?;

    let outcome = channel.send(&message, &config.masker, now).await;
    match &outcome {
        SendOutcome::Accepted => tracing::info!("sent to {destination}: {}", message.title()),
        SendOutcome::RetryLater { why, .. } => tracing::warn!("{destination} failed, and will be tried again: {why}"),
        SendOutcome::Refused { why } => tracing::error!("{destination} refused: {why}"),
    }
    let spacing = if channel.is_paced() { Span::secs(1) } else { Span::ZERO };
    pace.record(&outcome, channel.is_paced() && !first.alone, spacing, fastrand::f64(), app.clock.now());
    persistently(|| record(app, destination, channel, &ids, &outcome, &pace)).await
}

async fn record(
    app: &App,
    destination: &str,
    channel: &Channel,
    ids: &[i64],
    outcome: &SendOutcome,
    pace: &Pace,
) -> Result<()> {
    let (mut tx, now) = (app.store.write().await?, app.clock.now());
    tx.save_pace(destination, pace).await?;
    match outcome {
        SendOutcome::Accepted => {
            tx.mark_delivered(destination, channel.kind(), ids, now).await?;
            match channel {
                Channel::Email(_) => tx.cancel_replaced(ids).await?,
                _ if channel.is_chat() => tx.cancel_fallbacks(ids).await?,
                _ => {}
            }
        }
        SendOutcome::RetryLater { why, .. } => tx.mark_failed(destination, ids, why, Time(0)).await?,
        SendOutcome::Refused { why } => {
            tx.mark_failed(destination, ids, why, now + REFUSED_RETRY).await?;
            if channel.is_chat() {
                tx.stand_in(destination, ids, &format!("{} refused it: {why}", capitalised(destination))).await?;
            }
        }
    }
    Ok(tx.commit().await?)
}

fn capitalised(name: &str) -> String {
    name.chars().take(1).flat_map(char::to_uppercase).chain(name.chars().skip(1)).collect()
}
