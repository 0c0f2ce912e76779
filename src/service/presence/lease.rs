//! The workers' lease, which one node holds at a time.

use crate::{
    domain::{
        alert::{Alert, AlertKind, Event},
        monitor::Gap,
        time::{Span, Time},
    },
    service::ledger::Ledger,
    store::agent::Agent,
};

/// As long as the shortest gap, so that a node whose lease is good cannot have slept through one.
pub(super) const LEASE: Span = Gap::SHORTEST;

/// A lease that reaches too far ahead was taken before the clock was set back.
pub(super) fn is_current(agent: &Agent, now: Time) -> bool {
    now <= agent.lease_until && agent.lease_until <= now + LEASE + Gap::SHORTEST
}

pub(super) fn renew(agent: &mut Agent, node: &str, now: Time) {
    agent.leader = node.into();
    agent.lease_until = now + LEASE;
}

/// Tells people what a node's own file has just undone as it took over. A node that has only now started may have
/// been given new rules on purpose, so changed rules are named only if it `was_following` with this same file.
pub(super) fn tell_of_differences(ledger: &mut Ledger<'_>, was_following: bool) {
    let dropped = ledger.retired.shown();
    let changed = if was_following { ledger.redeclared.shown() } else { Vec::new() };
    if dropped.is_empty() && changed.is_empty() {
        return;
    }
    let title = "A node with a different configuration has taken over";
    let notice = Alert::new(Event::Notice, AlertKind::Config, title, ledger.now)
        .section("No longer watched", dropped)
        .section("Watched by other rules", changed)
        .section("", ["If that is not meant, give every node the same file and reload."]);
    ledger.post(ledger.config.clone().routes.top(), notice);
}
