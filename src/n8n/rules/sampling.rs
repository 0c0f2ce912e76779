//! Which executions' data a poll reads, and in what order.

use std::collections::{HashMap, HashSet};

use crate::{
    domain::{subject::Subject, time::Time},
    n8n::{
        execution::{Execution, Mode, Status},
        workflow::Workflow,
    },
};

/// How many green runs a poll reads that no tuning asks for, and how many of those may be of one workflow.
const SAMPLES: usize = 10;
const SAMPLES_OF_ONE: usize = 3;

/// Whether a look at the workflow's green runs could show anything.
fn is_worth_a_look(workflow: &Workflow, _monitor: &Subject) -> bool {
    workflow.can_swallow()
}

/// The ids of the green runs to look into. Each workflow's latest goes first, starting with the workflow that has
/// gone longest without a look.
pub fn sample<'a>(watched: impl Iterator<Item = (&'a Workflow, &'a Subject)>, ended: &[Execution]) -> HashSet<u64> {
    let mut green = HashMap::<&str, Vec<u64>>::new();
    for execution in ended.iter().rev().filter(|each| each.status == Status::Success && each.mode != Mode::Manual) {
        green.entry(&execution.workflow_id).or_default().push(execution.id);
    }
    let mut candidates: Vec<(usize, Option<Time>, u64)> = Vec::new();
    for (workflow, monitor) in watched.filter(|(workflow, monitor)| is_worth_a_look(workflow, monitor)) {
        let sampled_at = monitor.state.polled.as_ref().and_then(|polled| polled.sampled_at);
        let latest = green.get(workflow.id.as_str()).into_iter().flatten().take(SAMPLES_OF_ONE);
        candidates.extend(latest.enumerate().map(|(turn, id)| (turn, sampled_at, *id)));
    }
    candidates.sort_unstable();
    candidates.into_iter().take(SAMPLES).map(|(_, _, id)| id).collect()
}

/// The order in which to take `ended`. Workflows take turns at having a run read, so that a flood of failures in one
/// delays no other's alert. Each workflow's own runs keep their order.
pub fn in_turns(ended: &[Execution], needs_data: impl Fn(&Execution) -> bool) -> Vec<&Execution> {
    let mut reads = HashMap::<&str, usize>::new();
    let mut turns = Vec::new();
    for execution in ended {
        let reads = reads.entry(&execution.workflow_id).or_default();
        turns.push((*reads, execution));
        *reads += usize::from(needs_data(execution));
    }
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, execution)| execution).collect()
}
