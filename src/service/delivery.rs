//! Getting alerts to people: sending each destination's copies, and falling back to email.

use std::collections::BTreeSet;

use super::{App, Error, Result, ledger::Ledger, outbox, persistently, threads};
use crate::{
    channel::{Channel, Message, Post, Threaded},
    domain::{
        delivery::{self, Attempt, Audience, Dispatch, Pace, Queued, SendOutcome, UNDELIVERED_AFTER},
        time::{Time, earliest},
    },
    store::{Db, Tx, scope},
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
    let config = app.config();
    let now = app.clock.now();
    let mut db = app.store.read().await?;
    let mut ready = Ready { destinations: Vec::new(), again_at: None };
    if !db.newly_undelivered(now - UNDELIVERED_AFTER).await?.is_empty() {
        outbox::mark_undelivered(app).await?;
    }
    for queue in db.queues().await?.into_iter().filter(|queue| queue.not_before <= now) {
        let destination = queue.destination;
        let channel = config.routes.destinations.get(&destination);
        let pace = db.pace(&destination).await?;
        let fallback_at = pace
            .trying_since
            .map(|since| since + config.alerts.fallback_after)
            .filter(|_| channel.is_some_and(|channel| channel.audience() == Audience::Chat));
        if fallback_at.is_some_and(|at| at <= now) {
            fall_back(app, &mut db, &destination, &pace).await?;
        }
        let after_limit = fallback_at.map(|_| pace.limit_ends_at() + config.alerts.fallback_after);
        let times = [fallback_at, after_limit, Some(pace.ready_at(false)), Some(pace.ready_at(true))];
        ready.again_at = earliest(times.into_iter().chain([ready.again_at]).map(|at| at.filter(|at| *at > now)));
        if let Some(limit) = channel.and_then(Channel::shared_limit) {
            let ready_at = limit.ready_at(&db.pace(limit.name).await?);
            if ready_at > now {
                ready.again_at = earliest([ready.again_at, Some(ready_at)]);
                continue;
            }
        }
        if channel.is_none() || !next_batch(&mut db, &destination, true, &pace, 1, now).await?.is_empty() {
            ready.destinations.push(destination);
        }
    }
    for (destination, channel) in &config.routes.destinations {
        let Some(threaded) = channel.threaded().filter(|_| !ready.destinations.contains(destination)) else { continue };
        match threads::edit_at(&mut db, threaded, destination, now).await? {
            Some(at) if at <= now => ready.destinations.push(destination.clone()),
            later => ready.again_at = earliest([ready.again_at, later]),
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
    let what_happened = format!("has not taken it in {after}: {}", pace.recent_failure().unwrap_or("no answer"));
    for ids in ledger.tx.without_stand_in(chat, since, only_alone).await?.chunks(outbox::PART) {
        let fall_back =
            |alerts: &mut [Dispatch]| alerts.iter_mut().for_each(|alert| alert.fall_back(chat, &what_happened));
        ledger.tx.change_dispatches(ids, fall_back).await?;
    }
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
) -> Result<Vec<Queued>> {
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

/// The copies of one message.
#[derive(Default)]
struct Batch {
    copies: Vec<Queued>,
    /// It counts toward the one-a-minute limit.
    is_limited: bool,
}

/// Chooses what goes in the next message, within the channel's limits.
async fn take_batch(tx: &mut Tx, destination: &str, channel: &Channel, pace: &Pace, now: Time) -> Result<Batch> {
    if channel.audience() == Audience::Pager {
        return Ok(Batch { copies: next_batch(tx, destination, false, pace, 1, now).await?, is_limited: false });
    }
    let mut keeps_urgent_apart = channel.is_paced();
    if let Some(limit) = channel.shared_limit() {
        let mut shared = tx.pace(limit.name).await?;
        if limit.ready_at(&shared) > now {
            return Ok(Batch::default());
        }
        keeps_urgent_apart = !limit.is_nearly_spent(&shared, now);
        limit.spend(&mut shared, now);
        tx.save_pace(limit.name, &shared).await?;
    }
    let most = if channel.is_paced() { FOLDED } else { HELD as i64 };
    let mut copies = next_batch(tx, destination, keeps_urgent_apart, pace, most, now).await?;
    if channel.threaded().is_some() && pace.has_room_for(copies.len(), now) {
        // Only a message of its own can have a thread and buttons.
        copies.truncate(1);
    }
    let Some(last) = copies.last() else { return Ok(Batch::default()) };
    let is_limited = channel.is_paced() && !last.alone;
    let skipped = tx.skipped(destination, pace.ready_at(true) > now, last.alert_id, now).await?;
    delivery::take_along(&mut copies, skipped);
    if !channel.is_paced() {
        copies.truncate(HELD);
    }
    Ok(Batch { copies, is_limited })
}

/// Sends one message with what is waiting for `destination`, or else makes one edit, and records what came of it.
pub async fn send_next(app: &App, destination: &str) -> Result<()> {
    let _in_flight = app.in_flight.read().await;
    let mut ledger = Ledger::lead(app).await?;
    let config = ledger.config.clone();
    let now = ledger.now;
    let tx = &mut ledger.tx;
    let Some(channel) = config.routes.destinations.get(destination) else {
        // Another node, with another configuration, has queued for it.
        outbox::reroute(tx, &config, now).await?;
        return ledger.commit().await;
    };
    let mut pace = tx.pace(destination).await?;
    let Batch { copies: batch, is_limited } = take_batch(tx, destination, channel, &pace, now).await?;
    let post = match (channel.threaded(), &batch[..]) {
        (None, []) => return Ok(()),
        (Some(threaded), []) => return threads::edit_next(app, ledger, threaded, destination).await,
        (Some(threaded), [only]) => {
            Some((threaded, threads::compose(tx, &config, destination, only.alert_id, now).await?))
        }
        _ => None,
    };
    if let Some((_, post)) = post.as_ref().filter(|(threaded, post)| !threaded.wants(post)) {
        decline(tx, post, now).await?;
        return ledger.commit().await;
    }
    let ids: Vec<_> = batch.iter().map(|copy| copy.alert_id).collect();
    let standing_in = batch.iter().find_map(|copy| copy.because.clone());
    let held = tx.alerts_by_id(&ids[..ids.len().min(HELD)]).await?.into_iter();
    let message =
        Message { alerts: held.map(|alert| (alert.id, alert.document)).collect(), total: ids.len(), standing_in };
    let message = if channel.is_paced() { message.in_one_zone(config.zone()) } else { message };
    if channel.is_paced() {
        pace.begin(now);
        tx.save_pace(destination, &pace).await?;
    }
    ledger.commit().await?;

    let mut accepted = None;
    let outcome = match &post {
        None => channel.send(&message, &config.masker, now).await,
        Some((channel, post)) => match channel.post(post, &config.masker, now).await {
            Ok(message_id) => {
                accepted = Some(AcceptedPost { channel: *channel, post, message_id });
                SendOutcome::Accepted
            }
            Err(failure) => failure,
        },
    };
    match &outcome {
        SendOutcome::Accepted => tracing::info!("sent to {destination}: {}", message.title()),
        SendOutcome::RetryLater { why, .. } => tracing::warn!("{destination} failed, and will be tried again: {why}"),
        SendOutcome::Refused { why } => tracing::error!("{destination} refused: {why}"),
    }
    app.vitals.count_send(channel.kind(), matches!(outcome, SendOutcome::Accepted));
    pace.record(&outcome, is_limited, channel.spacing(), fastrand::f64(), app.clock.now());
    persistently(|| record(app, destination, &batch, &outcome, &pace, accepted.as_ref())).await
}

/// Drops a copy that its destination has no use for. If that is a recovery, the trouble must not follow it there.
async fn decline(tx: &mut Tx, post: &Post, now: Time) -> Result<()> {
    let alert = &post.view.alert;
    let mut ids = vec![post.alert_id];
    if alert.ends_trouble() {
        ids.extend(tx.under_way_about(post.subject_id.as_slice()).await?.into_iter().filter(|id| *id < post.alert_id));
    }
    let mut is_only_logged = false;
    let declined = tx.change_dispatches(&ids, |alerts| {
        alerts.iter_mut().for_each(|alert| alert.declined_by(&post.destination, now));
        is_only_logged = alerts.last().is_some_and(|last| last.via.as_deref() == Some(delivery::LOG));
    });
    declined.await?;
    if is_only_logged {
        tracing::warn!("ALERT {}\n{}", alert.headline(), alert.detail());
    }
    Ok(())
}

/// A message that a channel has taken, and that it knows as `message_id`.
struct AcceptedPost<'a> {
    channel: Threaded<'a>,
    post: &'a Post,
    message_id: String,
}

async fn record(
    app: &App,
    destination: &str,
    batch: &[Queued],
    outcome: &SendOutcome,
    pace: &Pace,
    accepted: Option<&AcceptedPost<'_>>,
) -> Result<()> {
    let mut tx = app.store.write().await?;
    let at = app.clock.now();
    tx.save_pace(destination, pace).await?;
    if let Some(AcceptedPost { channel, post, message_id }) = accepted {
        threads::record(&mut tx, *channel, post, message_id, at).await?;
    }
    for part in batch.chunks(outbox::PART) {
        let alert_ids: Vec<_> = part.iter().map(|copy| copy.alert_id).collect();
        let subject_ids: BTreeSet<_> = part.iter().filter_map(|copy| copy.subject_id).collect();
        let mut affected = BTreeSet::from_iter(alert_ids.iter().copied());
        if *outcome == SendOutcome::Accepted {
            affected.extend(tx.under_way_about(&Vec::from_iter(subject_ids)).await?);
        }
        let attempt = Attempt { destination, alert_ids: &alert_ids, outcome, at };
        tx.change_dispatches(&Vec::from_iter(affected), |alerts| attempt.apply(alerts)).await?;
    }
    Ok(tx.commit().await?)
}

/// How a destination has been answering, and what waits for it.
#[derive(Clone, Debug)]
pub struct DestinationHealth {
    pub destination: String,
    pub accepted_at: Option<Time>,
    /// These two are set from a failure until the next acceptance.
    pub failing_since: Option<Time>,
    pub last_failure: Option<String>,
    pub waiting: i64,
    /// Absent if nothing waits.
    pub next_try_at: Option<Time>,
}

/// One for each configured destination.
pub async fn health(app: &App, db: &mut Db) -> Result<Vec<DestinationHealth>> {
    let queues = db.queues().await?;
    let mut all = Vec::new();
    // Their names would tell a client's viewer of the other clients.
    for destination in app.config().routes.destinations.keys().filter(|_| !scope::is_confined()) {
        let pace = db.pace(destination).await?;
        let queue = queues.iter().find(|queue| queue.destination == *destination);
        all.push(DestinationHealth {
            destination: destination.clone(),
            accepted_at: pace.accepted_at,
            failing_since: pace.failing_since,
            waiting: queue.map_or(0, |queue| queue.waiting),
            next_try_at: queue.map(|queue| queue.not_before.max(pace.ready_at(true)).max(app.clock.now())),
            last_failure: pace.last_failure,
        });
    }
    Ok(all)
}

/// Has what waits for a destination tried at once, whatever it last answered.
pub async fn try_now(app: &App, destination: &str) -> Result<()> {
    if !app.config().routes.destinations.contains_key(destination) {
        return Err(Error::no_such("channel", destination));
    }
    let mut tx = app.store.write().await?;
    let mut pace = tx.pace(destination).await?;
    pace.retry_now(app.clock.now());
    tx.save_pace(destination, &pace).await?;
    for ids in tx.alerts_under_way().await?.chunks(outbox::PART) {
        tx.change_dispatches(ids, |alerts| alerts.iter_mut().for_each(|alert| alert.retry(destination))).await?;
    }
    tx.commit().await?;
    app.nudges.delivery.notify_one();
    Ok(())
}
