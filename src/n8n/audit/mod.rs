//! What is broken in an instance now, what in its set-up invites trouble, and the fix for each.

mod findings;

use std::collections::HashMap;

use serde::Serialize;

pub use self::findings::{Finding, Problem};
use super::{
    catalog::{Catalog, Workflows},
    client::{Client, Result},
    execution::{Execution, Mode, Status},
    history::{self, History},
    run_data::RunData,
    workflow::Workflow,
};
use crate::domain::layers;
use crate::domain::{
    error,
    time::{Span, Time, Zone},
};

/// A success rate is over at most this many runs, none older than this unless it is the last.
const RECENT_RUNS: usize = 100;
const RECENT: Span = Span::days(7);

#[derive(Debug, Serialize)]
pub struct Audited {
    pub id: String,
    pub name: String,
    pub url: String,
    pub schedule: String,
    pub last_run_at: Option<Time>,
    pub last_scheduled_run_at: Option<Time>,
    pub recent_runs: usize,
    pub recent_failures: usize,
    /// From 0 to 1. Absent if it has no runs, or n8n does not save them all.
    pub success_rate: Option<f64>,
    /// The gravest first.
    pub findings: Vec<Finding>,
}

impl Audited {
    pub fn has(&self, problem: Problem) -> bool {
        self.findings.iter().any(|finding| finding.problem == problem)
    }
}

/// What is known of the whole instance.
struct Instance<'a> {
    client: &'a Client<'a>,
    workflows: &'a Workflows,
    history: &'a History,
    zone: Option<Zone>,
    saves_successes: bool,
    is_version_1: bool,
    now: Time,
}

/// Audits the active workflows that are `wanted`, the worst off first. `zone` is the instance's, if it is known.
pub async fn audit(
    client: &Client<'_>,
    zone: Option<&Zone>,
    wanted: impl Fn(&Workflow) -> bool,
    now: Time,
) -> Result<Vec<Audited>> {
    let mut catalog = Catalog::default();
    catalog.read(client, &[], now).await?;
    let workflows = &*catalog.workflows;
    if let Some(id) = workflows.keys().next() {
        client.may_read_workflow(id).await?;
    }
    let history = &History::fetch(client, workflows, now).await?;
    let instance = Instance {
        client,
        workflows,
        history,
        zone: match zone {
            Some(zone) => Some(zone.clone()),
            None => history::learn_zone(client, &history.listed, workflows).await?,
        },
        saves_successes: history::shows_successes(&history.listed, workflows),
        is_version_1: client.is_version_1().await?,
        now,
    };
    let mut executions = HashMap::<&str, Vec<&Execution>>::new();
    for execution in history.listed.iter().filter(|each| each.mode != Mode::Manual) {
        executions.entry(&execution.workflow_id).or_default().push(execution);
    }
    let mut audited = Vec::new();
    for workflow in workflows.values().filter(|workflow| workflow.active && wanted(workflow)) {
        audited.push(instance.audit(workflow, &executions.remove(workflow.id.as_str()).unwrap_or_default()).await?);
    }
    let gravest = |each: &Audited| each.findings.first().map(|it| it.problem).filter(|it| *it != Problem::NoRetry);
    audited.sort_by_key(|each| (gravest(each).unwrap_or(Problem::NoRetry), each.name.to_lowercase()));
    Ok(audited)
}

impl Instance<'_> {
    /// `executions` are its own, newest first.
    async fn audit(&self, workflow: &Workflow, executions: &[&Execution]) -> Result<Audited> {
        let triggers = &workflow.triggers;
        let past = self.history.of(workflow);
        // A run of the published version overrules what its triggers seem to say.
        let flaw = triggers.flaw().filter(|_| triggers.is_event_driven() || past.triggered_at <= workflow.published_at);
        let runs = self.recent_runs(executions);
        let failures = runs.iter().filter(|run| run.has_failed()).count();
        let sees_successes = workflow.settings.saves_successes.unwrap_or(self.saves_successes);

        let mut found = Vec::from_iter(match &flaw {
            Some(flaw) => Some(findings::cannot_start(workflow, self.client.masker.mask(flaw))),
            None => self.silent_schedule(workflow, sees_successes).await?,
        });
        // Where successes may be unsaved, only a workflow that says so is given the benefit of the doubt.
        if let Some(latest) = runs.iter().find(|run| run.has_failed()) {
            let finding = findings::of_runs(&runs, workflow.settings.saves_successes != Some(false), sees_successes);
            if let Some(finding) = finding {
                found.push(finding.because(self.error_of(workflow, latest).await?));
            }
        }
        found.extend(findings::stuck(executions, self.now));
        found.extend(findings::error_workflow(workflow, self.workflows, self.is_version_1));
        found.extend(findings::settings_and_nodes(workflow));
        found.sort_by_key(|finding| finding.problem);

        let sees_all = sees_successes && workflow.settings.saves_failures != Some(false);
        let schedule = triggers.schedule(self.zone_of(workflow)).map_or("unknown".into(), |it| it.describe());
        Ok(Audited {
            id: workflow.id.clone(),
            name: workflow.name.to_string(),
            url: self.client.api.workflow_url(&workflow.id),
            schedule: if flaw.is_some() && triggers.invalid.is_some() { "invalid".into() } else { schedule },
            last_run_at: runs.first().and_then(|run| run.ended_at()),
            last_scheduled_run_at: past.triggered_at.filter(|_| !triggers.is_event_driven()),
            recent_runs: runs.len(),
            recent_failures: failures,
            success_rate: (sees_all && !runs.is_empty()).then(|| 1.0 - failures as f64 / runs.len() as f64),
            findings: found,
        })
    }

    fn zone_of<'w>(&'w self, workflow: &'w Workflow) -> Option<&'w Zone> {
        workflow.settings.timezone.as_ref().or(self.zone.as_ref())
    }

    /// The list does not say whether a canceled run timed out or was stopped by hand, so those are left out.
    fn recent_runs<'e>(&self, executions: &[&'e Execution]) -> Vec<&'e Execution> {
        let runs =
            executions.iter().filter(|it| matches!(it.status, Status::Success | Status::Error | Status::Crashed));
        let is_recent = |run: &Execution| run.ended_at() >= Some(self.now - RECENT);
        let recent = runs.take(RECENT_RUNS).enumerate().filter(|(index, run)| *index == 0 || is_recent(run));
        recent.map(|(_, run)| *run).collect()
    }

    async fn silent_schedule(&self, workflow: &Workflow, sees_successes: bool) -> Result<Option<Finding>> {
        let zone = self.zone_of(workflow);
        let schedule = match workflow.triggers.schedule(zone) {
            Err(why) => return Ok(Some(findings::unknown_schedule(why))),
            Ok(_) if workflow.settings.saves_successes == Some(false) => return Ok(None),
            Ok(schedule) => schedule,
        };
        let grace = layers::Workflow::grace(&schedule, None, workflow.triggers.picks_second).unwrap_or_default();
        let missed = self.history.missed_slot(self.client, workflow, (&schedule, grace), self.now).await?;
        Ok(missed.map(|due| findings::silence(&zone.unwrap_or(&Zone::UTC).show(due), sees_successes)))
    }

    async fn error_of(&self, workflow: &Workflow, failed: &Execution) -> Result<Option<String>> {
        let text = self.client.run_data(failed.id).await?;
        let failure = text.as_deref().and_then(RunData::parse).and_then(|data| {
            data.failure(failed, &workflow.name, String::new(), self.client.masker, self.now).map(|it| it.cause)
        });
        Ok(failure.map(|cause| {
            let message =
                if cause.detail.is_empty() { cause.message } else { format!("{} ({})", cause.message, cause.detail) };
            error::summary(&cause.node, &message)
        }))
    }
}
