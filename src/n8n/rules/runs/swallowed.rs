//! Which of the failures inside a green run are told, and which only enter the error log and the digest.

use crate::{
    domain::{
        class::Class,
        error::{Failure, Swallowing},
        subject::Subject,
    },
    n8n::reading::NodeResult,
};

/// How many nodes of one workflow have their record kept. Those of renamed nodes must not pile up.
const MAX_NODES: usize = 50;

/// Adds a run to each node's record, and gives its failures for the error log.
/// `is_told_anyway` says that they have broken a rule of the monitor's, whose incident speaks for them.
pub fn judge(monitor: &mut Subject, nodes: &[NodeResult], is_told_anyway: bool) -> Vec<Failure> {
    let mut failures = Vec::new();
    for result in nodes.iter().filter(|result| result.tally.total > 0) {
        let records = &mut monitor.polled().nodes;
        if records.len() >= MAX_NODES {
            records.retain(|name, _| nodes.iter().any(|ran| ran.node == *name));
        }
        let reason = records.entry(result.node.clone()).or_default().add(result.tally);
        // One alert is enough for a node, so the reason goes with its commonest failure.
        let reasons = [reason].into_iter().chain(std::iter::repeat(None));
        for (mut failure, reason) in result.failures.iter().cloned().zip(reasons) {
            let is_told = (reason.is_some() || failure.cause.class == Class::Auth) && !is_told_anyway;
            failure.context.swallowed = Some(if is_told { Swallowing::Told } else { Swallowing::Quiet });
            failure.context.note = reason.unwrap_or_default();
            failures.push(failure);
        }
    }
    failures
}
