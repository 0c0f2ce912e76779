//! What n8n's list of past executions shows at a first look, and from when it can show a dead schedule.

use std::collections::HashMap;

use super::{
    catalog::Workflows,
    client::{Client, Result},
    execution::{Execution, Mode, Status},
    run_data::RunData,
    workflow::Workflow,
};
use crate::domain::{
    schedule::Schedule,
    time::{Span, Time, Zone},
};

/// n8n keeps this many by default, for this long.
const KEPT: usize = 10_000;
const KEPT_FOR: Span = Span::days(14);
/// A longer jump in the ids of recent executions is taken for pruning.
const UNSAVED_IN_A_ROW: u64 = 100;

pub struct History {
    /// Newest first.
    pub listed: Vec<Execution>,
    /// By workflow.
    pub past: HashMap<String, Past>,
    /// Nothing later than this has been pruned.
    reaches_back_to: Time,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Past {
    pub triggered_at: Option<Time>,
    pub succeeded_at: Option<Time>,
    pub failed_at: Option<Time>,
    /// When a polling trigger last failed to read its source.
    pub poll_failed_at: Option<Time>,
}

impl History {
    pub async fn fetch(client: &Client<'_>, workflows: &Workflows, now: Time) -> Result<History> {
        let as_of_now = |all: Vec<Execution>| all.into_iter().map(|each| each.as_of(now)).collect::<Vec<_>>();
        let running = as_of_now(client.executions(&[("status", "running")], 0, KEPT).await?);
        let listed = as_of_now(client.executions(&[], 0, KEPT).await?);
        let mut past = HashMap::<String, Past>::new();
        for each in running.iter().chain(&listed).filter(|each| each.mode != Mode::Manual && !each.is_stamped_ahead()) {
            let Some(workflow) = workflows.get(&each.workflow_id) else { continue };
            let past = past.entry(each.workflow_id.clone()).or_default();
            past.triggered_at = past.triggered_at.max(each.triggered_at(&workflow.triggers, now));
            past.poll_failed_at = past.poll_failed_at.max(each.ended_at().filter(|_| each.is_failed_poll()));
            match each.status {
                Status::Success => past.succeeded_at = past.succeeded_at.max(each.ended_at()),
                Status::Error | Status::Crashed => past.failed_at = past.failed_at.max(each.ended_at()),
                _ => {}
            }
        }
        Ok(History { reaches_back_to: unbroken_since(&listed, now), listed, past })
    }

    /// The executions of the time for which the list is whole. Older ones were spared by chance, as they waited.
    pub fn unpruned(&self, now: Time) -> impl Iterator<Item = &Execution> {
        let from = self.reaches_back_to.min(now - KEPT_FOR);
        self.listed.iter().filter(move |each| each.began_at() >= Some(from))
    }

    pub fn of(&self, workflow: &Workflow) -> Past {
        self.past.get(&workflow.id).copied().unwrap_or_default()
    }

    /// The first slot that the workflow has missed for certain, if its deadline has passed.
    pub async fn missed_slot(
        &self,
        client: &Client<'_>,
        workflow: &Workflow,
        (schedule, grace): (&Schedule, Span),
        now: Time,
    ) -> Result<Option<Time>> {
        // Pruning goes from the oldest, so it has taken nothing later than a recent run that is still listed.
        let last_run = self.of(workflow).triggered_at;
        let is_kept = |at: &Time| now - *at < KEPT_FOR && self.listed.len() < KEPT;
        let known_from = last_run.filter(is_kept).unwrap_or(self.reaches_back_to.max(last_run.unwrap_or_default()));
        let missed = |published_at: Option<Time>| {
            let from = published_at?.max(known_from);
            schedule.next(from).filter(|due| schedule.deadline(*due, grace) <= now)
        };
        if missed(workflow.published_at).is_none() {
            return Ok(None);
        }
        // Only the single workflow says when it was last published.
        Ok(missed(client.workflow(&workflow.id).await?.and_then(|whole| whole.published_at)))
    }
}

/// Waiting and annotated executions outlive pruning, so the oldest that is listed proves nothing.
/// They show by the jump in ids that pruning leaves after them.
fn unbroken_since(listed: &[Execution], now: Time) -> Time {
    let mut since = now;
    let mut newer = None::<u64>;
    for (each, at) in listed.iter().filter_map(|each| Some((each, each.began_at()?))) {
        let allowed = if now - at > KEPT_FOR { 1 } else { UNSAVED_IN_A_ROW };
        if newer.replace(each.id).is_some_and(|newer| newer.saturating_sub(each.id) > allowed) {
            break;
        }
        if each.has_ended() {
            since = since.min(at);
        }
    }
    since
}

/// Whether these show that the instance saves successes, which the API does not say.
pub fn shows_successes(executions: &[Execution], workflows: &Workflows) -> bool {
    let by_default =
        |id| workflows.get(id).is_some_and(|workflow: &Workflow| workflow.settings.saves_successes.is_none());
    executions
        .iter()
        .any(|each| each.status == Status::Success && each.mode != Mode::Manual && by_default(&each.workflow_id))
}

/// The instance's zone, from the latest of these that a Schedule Trigger started in it.
pub async fn learn_zone(client: &Client<'_>, executions: &[Execution], workflows: &Workflows) -> Result<Option<Zone>> {
    let tells = |workflow: &Workflow| workflow.settings.timezone.is_none() && workflow.has("scheduleTrigger");
    let scheduled =
        |each: &&Execution| each.mode == Mode::Trigger && matches!(each.status, Status::Success | Status::Error);
    let runs = executions.iter().filter(scheduled).filter(|each| workflows.get(&each.workflow_id).is_some_and(tells));
    let Some(run) = runs.max_by_key(|each| each.id) else { return Ok(None) };
    Ok(client.run_data(run.id).await?.and_then(|text| RunData::parse(&text)?.instance_zone()))
}
