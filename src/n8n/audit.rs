//! What is wrong with each workflow as it is set up, and the fix.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    catalog::Catalog,
    client::{Client, Result},
    history::{self, History},
    node::{Node, OnError},
    workflow::Workflow,
};
use crate::domain::time::{Time, Zone};

words! {
    pub enum Problem {
        DeadTrigger = "dead_trigger",
        UnknownSchedule = "unknown_schedule",
        NoErrorWorkflow = "no_error_workflow",
        BrokenErrorWorkflow = "broken_error_workflow",
        SuccessesNotSaved = "successes_not_saved",
        FailuresNotSaved = "failures_not_saved",
        NoRetry = "no_retry",
        LooseErrorOutput = "loose_error_output",
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub problem: Problem,
    pub detail: String,
    pub fix: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Audited {
    pub id: String,
    pub name: String,
    pub url: String,
    pub schedule: String,
    pub last_scheduled_run_at: Option<Time>,
    pub findings: Vec<Finding>,
}

fn finding(problem: Problem, detail: impl Into<String>, fix: &'static str) -> Finding {
    Finding { problem, detail: detail.into(), fix }
}

/// Audits the active workflows that are `wanted`, by name. `zone` is the instance's, if it is known.
pub async fn audit(
    client: &Client<'_>,
    zone: Option<&Zone>,
    wanted: impl Fn(&Workflow) -> bool,
    now: Time,
) -> Result<Vec<Audited>> {
    let mut catalog = Catalog::default();
    catalog.read(client, &[], now).await?;
    let workflows = catalog.workflows;
    if let Some(id) = workflows.keys().next() {
        client.may_read_workflow(id).await?;
    }
    let history = History::fetch(client, &workflows, now).await?;
    let zone = match zone {
        Some(zone) => Some(zone.clone()),
        None => history::learn_zone(client, &history.listed, &workflows).await?,
    };
    let runs_unpublished = client.is_version_1().await?;
    let (saves_by_default, mut audited) = (history::shows_successes(&history.listed, &workflows), Vec::new());
    for workflow in workflows.values().filter(|workflow| workflow.active && wanted(workflow)) {
        let (triggers, zone) = (&workflow.triggers, workflow.settings.timezone.as_ref().or(zone.as_ref()));
        let (schedule, mut findings) = (triggers.schedule(zone), Vec::new());
        match (&triggers.invalid, &schedule) {
            (Some(why), _) => findings.push(finding(Problem::DeadTrigger, why, "Correct the rule, and publish again.")),
            (_, Err(why)) => {
                findings.push(finding(Problem::UnknownSchedule, *why, "Until then it is never called late."))
            }
            (_, Ok(schedule)) if workflow.settings.saves_successes != Some(false) => {
                let timing = (schedule, triggers.grace(schedule, None).unwrap_or_default());
                let missed = history.missed_slot(client, workflow, timing, now).await?;
                let is_saved = workflow.settings.saves_successes.unwrap_or(saves_by_default);
                findings.extend(missed.map(|due| silence(&zone.unwrap_or(&Zone::UTC).show(due), is_saved)));
            }
            _ => {}
        }
        findings.extend(
            error_workflow(workflow, &workflows, runs_unpublished).into_iter().chain(settings_and_nodes(workflow)),
        );
        let schedule = schedule.map_or("unknown".into(), |schedule| schedule.describe());
        audited.push(Audited {
            id: workflow.id.clone(),
            name: workflow.name.to_string(),
            url: client.api.workflow_url(&workflow.id),
            schedule: if triggers.invalid.is_some() { "invalid".into() } else { schedule },
            last_scheduled_run_at: history.of(workflow).triggered_at.filter(|_| !triggers.is_event_driven()),
            findings,
        });
    }
    audited.sort_by_key(|each| each.name.to_lowercase());
    Ok(audited)
}

fn silence(due: &str, is_saved: bool) -> Finding {
    if is_saved {
        let detail = format!("it is active, but its trigger started no run for {due}, or since");
        return finding(Problem::DeadTrigger, detail, "Unpublish it and publish it again.");
    }
    let detail = format!("no run is listed for {due}, but n8n lists no success of any workflow, so it may save none");
    finding(
        Problem::SuccessesNotSaved,
        detail,
        "Set EXECUTIONS_DATA_SAVE_ON_SUCCESS=all. If it is, publish the workflow again.",
    )
}

fn error_workflow(workflow: &Workflow, all: &BTreeMap<String, Workflow>, runs_unpublished: bool) -> Option<Finding> {
    let Some(id) = &workflow.settings.error_workflow else {
        let fix = "Import error-handler.json, and choose it under Settings, Error Workflow.";
        return (!workflow.has("errorTrigger"))
            .then(|| finding(Problem::NoErrorWorkflow, "it has no error workflow", fix));
    };
    let choose = "Choose another under Settings, Error Workflow.";
    let Some(handler) = all.get(id).filter(|handler| !handler.archived) else {
        let detail = format!("its error workflow, {id}, is missing or archived");
        return Some(finding(Problem::BrokenErrorWorkflow, detail, choose));
    };
    let (what, fix) = match () {
        _ if !handler.has("errorTrigger") => ("has no Error Trigger", choose),
        _ if !handler.active && !runs_unpublished => ("is not published, so n8n does not run it", "Publish it."),
        _ if handler.settings.callers.as_ref().is_some_and(|callers| !callers.contains(&workflow.id)) => {
            ("may not be called by it", "Allow that in the error workflow's settings.")
        }
        _ => return None,
    };
    Some(finding(Problem::BrokenErrorWorkflow, format!("its error workflow, \"{}\", {what}", handler.name), fix))
}

fn settings_and_nodes(workflow: &Workflow) -> impl Iterator<Item = Finding> {
    let named = |is: fn(&Node) -> bool| {
        let names = workflow.nodes.iter().filter(|node| is(node)).map(|node| format!("\"{}\"", node.name));
        names.reduce(|first, second| format!("{first}, {second}"))
    };
    // With an error output, Retry On Fail looks only at the first item, and sends the good ones again.
    let no_retry = named(|node| {
        node.kind() == "httpRequest" && !node.retry_on_fail && node.on_error != OnError::ContinueErrorOutput
    });
    let loose = named(|node| node.has_loose_error_output);
    [
        (workflow.settings.saves_successes == Some(false)).then(|| {
            let fix = "Save successful production executions in its settings, or add the heartbeat node.";
            finding(Problem::SuccessesNotSaved, "its successes are not saved, so a dead trigger would not show", fix)
        }),
        (workflow.settings.saves_failures == Some(false)).then(|| {
            let fix = "Save failed production executions in its settings.";
            finding(
                Problem::FailuresNotSaved,
                "its failures are not saved, so only an error workflow hears of them",
                fix,
            )
        }),
        no_retry.map(|nodes| {
            let fix = "Switch on Retry On Fail where a request is safe to repeat, or wire up the error output.";
            finding(Problem::NoRetry, format!("no retry in {nodes}"), fix)
        }),
        loose.map(|nodes| {
            let fix = "Wire it to a node that files dead letters, or set dead_letters = true in its [[monitor]].";
            finding(Problem::LooseErrorOutput, format!("the error output of {nodes} is wired to nothing"), fix)
        }),
    ]
    .into_iter()
    .flatten()
}
