//! Giving each alert a copy for every destination that should have it.

use std::collections::HashMap;

use super::{App, Result, ledger::Ledger};
use crate::{
    channel::Channel,
    config::{Config, Route},
    domain::{
        delivery::{Role, State, UNDELIVERED_AFTER},
        text,
        time::Time,
    },
    store::{
        Counter, Tx,
        alerts::{Copy, Stored},
    },
};

fn copies<'a>(alert: &'a Stored, route: &'a Route, now: Time) -> impl Iterator<Item = Copy> + 'a {
    route.copies(alert.document.urgent).map(move |(destination, role)| Copy {
        alert_id: alert.id,
        destination: destination.into(),
        role,
        state: if role == Role::Fallback { State::Standby } else { State::Pending },
        alone: alert.document.stands_alone(),
        queued_at: now,
        failure: None,
        delivered_at: None,
    })
}

fn route_of<'a>(alert: &Stored, config: &'a Config) -> &'a Route {
    config.routes.named(&alert.route).unwrap_or(config.routes.top())
}

pub(super) async fn enqueue(tx: &mut Tx, config: &Config, mut alerts: Vec<Stored>) -> Result<()> {
    for alert in &mut alerts {
        alert.id = tx.next_id(Counter::Alert).await?;
    }
    tx.add_alerts(&alerts).await?;
    let copies: Vec<_> =
        alerts.iter().flat_map(|alert| copies(alert, route_of(alert, config), alert.document.at)).collect();
    Ok(tx.add_copies(&copies).await?)
}

/// Once someone has an alert, only the kinds of channel that were still to get it do, and what stands in for them.
fn is_owed(alert: &Stored, copy: &Copy, has_moved: bool, old: &[Copy]) -> bool {
    let kind = Channel::kind_in(&copy.destination);
    let was_waiting = |other: &Copy| other.state == State::Pending && Channel::kind_in(&other.destination) == kind;
    alert.delivered_at.is_none() || copy.role == Role::Fallback || (has_moved && old.iter().any(was_waiting))
}

/// Gives the alerts that are still on their way a copy for each destination that is theirs now, and for no other.
pub(super) async fn reroute(tx: &mut Tx, config: &Config, now: Time) -> Result<()> {
    tx.start_copies_afresh().await?;
    for ids in tx.alerts_under_way().await?.chunks(1000) {
        let (alerts, mut new, mut moved) = (tx.alerts_by_id(ids).await?, Vec::new(), Vec::new());
        let subjects =
            tx.subjects_by_id(&alerts.iter().filter_map(|alert| alert.subject_id).collect::<Vec<_>>()).await?;
        let routes: HashMap<_, _> = subjects.iter().map(|subject| (subject.id, config.routes.of(subject))).collect();
        let old = tx.copies_of(ids).await?;
        for alert in &alerts {
            let route = alert.subject_id.and_then(|id| routes.get(&id).copied()).unwrap_or(route_of(alert, config));
            let has_moved = alert.route != route.name;
            moved.extend(has_moved.then_some((alert.id, route.name.as_str())));
            let old = old.get(&alert.id).map_or(&[][..], Vec::as_slice);
            new.extend(copies(alert, route, now).filter(|copy| is_owed(alert, copy, has_moved, old)));
        }
        tx.move_alerts(&moved).await?;
        tx.add_copies(&new).await?;
    }
    for gone in tx.busy_destinations(now).await?.iter().filter(|name| !config.routes.destinations.contains_key(*name)) {
        tx.cancel_destination(gone).await?;
    }
    Ok(())
}

/// A route's undelivered alerts go to the top level as well.
pub(super) async fn mark_undelivered(app: &App) -> Result<()> {
    let mut ledger = Ledger::lead(app).await?;
    let (config, now) = (ledger.config.clone(), ledger.now);
    let alerts = ledger.tx.newly_undelivered(now - UNDELIVERED_AFTER).await?;
    let routed = alerts.iter().filter(|alert| !alert.route.is_empty());
    // The log takes anything, and nobody would have the alert.
    let more = routed.flat_map(|alert| copies(alert, config.routes.top(), now));
    ledger.tx.add_copies(&more.filter(|copy| copy.destination != Channel::Log.name()).collect::<Vec<_>>()).await?;
    ledger.tx.mark_undelivered(&alerts.iter().map(|alert| alert.id).collect::<Vec<_>>()).await?;
    app.health.set_undelivered(ledger.tx.count_undelivered().await?);
    ledger.commit().await?;
    let titles = text::first_of(alerts.iter().map(|alert| alert.document.headline()), 3, alerts.len());
    tracing::error!(
        "{} undelivered after {UNDELIVERED_AFTER}: {}",
        text::plural(alerts.len(), "alert"),
        titles.join("; ")
    );
    Ok(())
}
