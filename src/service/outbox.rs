//! Giving each alert a copy for every destination that should have it.

use std::collections::{HashMap, HashSet};

use super::{App, Result, ledger::Ledger};
use crate::{
    config::{Config, Route},
    domain::{
        alert::Event,
        delivery::{COPIES_EXPIRE, Delivery, LOG, Role, UNDELIVERED_AFTER, backlog},
        text,
        time::Time,
    },
    store::{Counter, Tx, alerts::Stored},
};

/// How many alerts are held in memory at once.
pub(super) const PART: usize = 2000;

fn route_named<'a>(name: &str, config: &'a Config) -> &'a Route {
    config.routes.named(name).or(config.routes.of_step(name)).unwrap_or(config.routes.top())
}

/// Whether the top level gets this route's undelivered alerts. Where a route continues, the next has them already.
fn passes_to_top(route: &str, config: &Config) -> bool {
    !route.is_empty() && !route_named(route, config).continues
}

/// The copies that a route wants of another route's alert. The log takes anything, and nobody would have the alert.
fn extra_copies(route: &Route, urgent: bool) -> impl Iterator<Item = (&str, Role)> {
    route.copies(urgent).filter(|(destination, _)| *destination != LOG)
}

pub(super) async fn enqueue(tx: &mut Tx, config: &Config, mut alerts: Vec<Stored>) -> Result<()> {
    let mut copies = Vec::new();
    for alert in &mut alerts {
        alert.id = tx.next_id(Counter::Alert).await?;
        let document = &alert.document;
        let alone = document.kind.stands_alone(document.urgent);
        let wanted = route_named(&alert.route, config).copies(document.urgent);
        copies.extend(wanted.map(|(destination, role)| Delivery::new(alert.id, destination, role, alone, document.at)));
        // No email to the subject's own people can stand in for these.
        let steps = alert.escalated_to.iter().filter_map(|name| config.routes.of_step(name));
        let own = steps.flat_map(|step| step.copies(true)).filter(|(_, role)| *role != Role::Fallback);
        copies
            .extend(own.map(|(destination, _)| Delivery::new(alert.id, destination, Role::Always, alone, document.at)));
    }
    tx.add_alerts(&alerts).await?;
    tx.save_copies(&copies.iter().collect::<Vec<_>>()).await?;
    send_recoveries_after_their_trouble(tx, config, &alerts).await
}

/// Gives a recovery to the others who heard of its trouble: the subject's earlier route, the top level, or a mailbox
/// that stood in for a chat.
async fn send_recoveries_after_their_trouble(tx: &mut Tx, config: &Config, alerts: &[Stored]) -> Result<()> {
    let recoveries = alerts.iter().filter(|alert| alert.document.event == Event::Resolved);
    let has_own: HashSet<_> =
        recoveries.clone().map(|alert| (alert.document.incident_id, alert.route.as_str())).collect();
    let recoveries: HashMap<_, _> = recoveries.filter_map(|alert| Some((alert.document.incident_id?, alert))).collect();
    if recoveries.is_empty() {
        return Ok(());
    }
    let incident_ids = Vec::from_iter(recoveries.keys().copied());
    let mut others = HashMap::<i64, Vec<(&str, Role)>>::new();
    let mailboxes = tx.mailboxes_told(&incident_ids).await?;
    for (incident_id, mailbox) in &mailboxes {
        if config.routes.destinations.contains_key(mailbox) {
            others.entry(recoveries[incident_id].id).or_default().push((mailbox, Role::Always));
        }
    }
    for (incident_id, route, undelivered) in tx.routes_told(&incident_ids).await? {
        let recovery = recoveries[&incident_id];
        let went_to_top = undelivered && passes_to_top(&route, config);
        let told = config.routes.named(&route).into_iter().chain(went_to_top.then(|| config.routes.top()));
        for route in told.filter(|route| !has_own.contains(&(Some(incident_id), route.name.as_str()))) {
            others.entry(recovery.id).or_default().extend(extra_copies(route, recovery.document.urgent));
        }
    }
    let ids = Vec::from_iter(others.keys().copied());
    let changed = tx.change_dispatches(&ids, |alerts| {
        for alert in alerts {
            alert.add_copies(others[&alert.id].iter().copied(), alert.created_at);
        }
    });
    Ok(changed.await?)
}

/// Fits the outbox to a new configuration: each alert that is on its way gets the copies that are its due now.
pub(super) async fn reroute(tx: &mut Tx, config: &Config, now: Time) -> Result<()> {
    for destination in config.routes.destinations.keys() {
        let mut pace = tx.pace(destination).await?;
        pace.start_afresh(now);
        tx.save_pace(destination, &pace).await?;
    }
    let mut ids = tx.alerts_under_way().await?;
    ids.extend(owed_from_the_log(tx, config).await?);
    ids.sort_unstable();
    ids.dedup();
    for ids in ids.chunks(PART) {
        let subject_ids: Vec<_> = tx.dispatches(ids).await?.iter().filter_map(|alert| alert.subject_id).collect();
        let subjects = tx.subjects_by_id(&subject_ids).await?;
        let routes: HashMap<_, _> =
            subjects.iter().map(|subject| (subject.id, config.routes.all_of(subject))).collect();
        let exists = |destination: &str| config.routes.destinations.contains_key(destination);
        tx.change_dispatches(ids, |alerts| {
            for alert in alerts {
                // It stays on its route while that is one of its subject's, and else goes to the last of those.
                let all = alert.subject_id.and_then(|id| routes.get(&id)).map_or(&[][..], Vec::as_slice);
                let of_subject = all.iter().find(|route| route.name == alert.route).or(all.last()).copied();
                let route =
                    config.routes.of_step(&alert.route).or(of_subject).unwrap_or(route_named(&alert.route, config));
                alert.take_back_from_log(now);
                alert.reroute(&route.name, route.copies(alert.urgent), exists, now);
            }
        })
        .await?;
    }
    Ok(())
}

/// The alerts that only the log has had, and that a channel should now get.
async fn owed_from_the_log(tx: &mut Tx, config: &Config) -> Result<Vec<i64>> {
    let mut owed = Vec::new();
    if config.routes.destinations.keys().all(|destination| destination == LOG) {
        return Ok(owed);
    }
    for subject_id in tx.subjects_with_logged_alerts().await? {
        let subject = tx.subjects_by_id(subject_id.as_slice()).await?.pop();
        let route = subject.as_ref().map_or(config.routes.top(), |subject| config.routes.of(subject));
        if extra_copies(route, false).next().is_some() {
            let (alerts, open) = tx.past_alerts(subject_id).await?;
            owed.extend(backlog::owed(&alerts, open));
        }
    }
    Ok(owed)
}

/// Marks the alerts that nobody has had in time. A route's go to the top level as well.
pub(super) async fn mark_undelivered(app: &App) -> Result<()> {
    let mut ledger = Ledger::lead(app).await?;
    let config = ledger.config.clone();
    let now = ledger.now;
    let ids = ledger.tx.newly_undelivered(now - UNDELIVERED_AFTER).await?;
    let marked = ledger.tx.change_dispatches(&ids, |alerts| {
        for alert in alerts {
            alert.undelivered = true;
            if passes_to_top(&alert.route, &config) {
                alert.add_copies(extra_copies(config.routes.top(), alert.urgent), now);
            }
        }
    });
    marked.await?;
    let first = ledger.tx.alerts_by_id(&ids[..ids.len().min(3)]).await?;
    app.health.set_undelivered(ledger.tx.count_undelivered().await?);
    ledger.commit().await?;
    let titles = text::first_of(first.iter().map(|alert| alert.document.headline()), 3, ids.len()).join("; ");
    tracing::error!("{} undelivered after {UNDELIVERED_AFTER}: {titles}", text::plural(ids.len(), "alert"));
    Ok(())
}

/// Gives up the remaining copies of the alerts that someone has long had.
pub(super) async fn expire_copies(tx: &mut Tx, now: Time) -> Result<()> {
    for ids in tx.lingering(now - COPIES_EXPIRE).await?.chunks(PART) {
        tx.change_dispatches(ids, |alerts| alerts.iter_mut().for_each(|alert| alert.expire(now))).await?;
    }
    Ok(())
}
