//! The audit's rules. Each finding has its fix, and findings with the same fix are shown together.

use serde::Serialize;

use crate::{
    domain::{
        text,
        time::{Span, Time},
    },
    n8n::{
        catalog::Workflows,
        execution::{Execution, Status},
        node::{Node, OnError},
        rules::stuck::PAST_WAIT_TILL,
        workflow::Workflow,
    },
};

words! {
    /// The gravest first.
    pub enum Problem {
        DeadTrigger = "dead_trigger",
        Failing = "failing",
        Stuck = "stuck",
        OftenFails = "often_fails",
        UnknownSchedule = "unknown_schedule",
        SuccessesNotSaved = "successes_not_saved",
        FailuresNotSaved = "failures_not_saved",
        NoErrorWorkflow = "no_error_workflow",
        BrokenErrorWorkflow = "broken_error_workflow",
        LooseErrorOutput = "loose_error_output",
        NoRetry = "no_retry",
    }
}

impl Problem {
    /// Whether work is being lost now, and not only at risk.
    pub fn is_broken(self) -> bool {
        self <= Problem::OftenFails
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub problem: Problem,
    pub detail: String,
    pub fix: &'static str,
    /// The nodes that it is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
}

impl Finding {
    fn new(problem: Problem, detail: impl Into<String>, fix: &'static str) -> Finding {
        Finding { problem, detail: detail.into(), fix, nodes: Vec::new() }
    }

    /// With the latest error, if that could be read.
    pub(super) fn because(mut self, error: Option<String>) -> Finding {
        self.detail.extend(error.map(|error| format!(". {error}")));
        self
    }
}

pub fn cannot_start(workflow: &Workflow, flaw: String) -> Finding {
    let fix = match workflow.triggers.none_enabled() {
        Some(_) => "Enable a trigger, and publish again.",
        None => "Correct the rule, and publish again.",
    };
    Finding::new(Problem::DeadTrigger, flaw, fix)
}

pub fn unknown_schedule(why: &str) -> Finding {
    let fix = "These schedules cannot be read, so a dead trigger would not show. \
        Give each a [[monitor]] with every or cron, or set timezone in [[n8n]] if only the zone is unknown.";
    Finding::new(Problem::UnknownSchedule, why, fix)
}

pub fn silence(due: &str, is_saved: bool) -> Finding {
    if is_saved {
        let detail = format!("it is active, but its trigger started no run for {due}, or since");
        return Finding::new(Problem::DeadTrigger, detail, "Unpublish it and publish it again.");
    }
    let detail = format!("no run is listed for {due}, but n8n lists no success of any workflow, so it may save none");
    let fix = "These have missed a run, unless n8n saves no successes. \
        Set EXECUTIONS_DATA_SAVE_ON_SUCCESS=all. If it is, publish each again.";
    Finding::new(Problem::SuccessesNotSaved, detail, fix)
}

/// What its recent `runs`, newest first, show. Without its successes, failures alone say little.
pub fn of_runs(runs: &[&Execution], may_see_successes: bool, sees_successes: bool) -> Option<Finding> {
    let fix = "Open its latest failed execution, and mend the cause.";
    let in_a_row = runs.iter().take_while(|run| run.has_failed()).count();
    let failures = runs.iter().filter(|run| run.has_failed()).count();
    let saved = if sees_successes { "" } else { " saved" };
    let (problem, detail) = match in_a_row {
        _ if !may_see_successes => return None,
        0 if failures < 3 || failures * 10 < runs.len() => return None,
        0 => (Problem::OftenFails, format!("{failures} of its last {} runs failed", runs.len())),
        1 => (Problem::Failing, format!("its last{saved} run failed")),
        _ => (Problem::Failing, format!("its last {in_a_row}{saved} runs failed")),
    };
    Some(Finding::new(problem, detail, fix))
}

/// A queued run has no time of its own, but it was queued before any later execution began.
pub fn stuck(executions: &[&Execution], now: Time) -> Option<Finding> {
    let mut later_began = None;
    let mut count = 0;
    for execution in executions {
        let is_stuck = match execution.status {
            Status::Waiting => execution.wait_till.is_some_and(|till| till + PAST_WAIT_TILL <= now),
            Status::New => later_began.is_some_and(|at| at + Span::hours(1) <= now),
            _ => false,
        };
        count += usize::from(is_stuck);
        later_began = execution.started_at.or(later_began);
    }
    let detail = format!("it has {} that should have gone on long ago", text::plural(count, "queued or waiting run"));
    let fix = "Check n8n's workers. Stop the runs that will never end.";
    (count > 0).then(|| Finding::new(Problem::Stuck, detail, fix))
}

/// A poll finds every saved failure, so only a workflow that saves none needs an error workflow.
pub fn error_workflow(workflow: &Workflow, all: &Workflows, runs_unpublished: bool) -> Option<Finding> {
    let Some(id) = &workflow.settings.error_workflow else {
        let is_unheard = workflow.settings.saves_failures == Some(false) && !workflow.has("errorTrigger");
        let fix = "Nobody hears of these workflows' failures. If they must stay unsaved, import error-handler.json \
            and choose it under Settings, Error Workflow.";
        return is_unheard.then(|| Finding::new(Problem::NoErrorWorkflow, "it has no error workflow", fix));
    };
    let choose = "The error workflow of these cannot run. Choose another, or none, under Settings, Error Workflow.";
    let Some(handler) = all.get(id).filter(|handler| !handler.archived) else {
        let detail = format!("its error workflow, {id}, is missing or archived");
        return Some(Finding::new(Problem::BrokenErrorWorkflow, detail, choose));
    };
    let is_excluded = handler.settings.callers.as_ref().is_some_and(|callers| !callers.contains(&workflow.id));
    let (what, fix) = if !handler.has("errorTrigger") {
        ("has no Error Trigger", choose)
    } else if !handler.active && !runs_unpublished {
        ("is not published, so n8n does not run it", "The error workflow of these is not published. Publish it.")
    } else if is_excluded {
        ("may not be called by it", "These may not call their error workflow. Allow that in its settings.")
    } else {
        return None;
    };
    Some(Finding::new(Problem::BrokenErrorWorkflow, format!("its error workflow, \"{}\", {what}", handler.name), fix))
}

pub fn settings_and_nodes(workflow: &Workflow) -> Vec<Finding> {
    let mut found = Vec::new();
    if workflow.settings.saves_successes == Some(false) {
        let detail = "its successes are not saved, so a dead trigger would not show";
        let fix = "A dead trigger would not show in these. \
            Save successful production executions in their settings, or add the heartbeat node.";
        found.push(Finding::new(Problem::SuccessesNotSaved, detail, fix));
    }
    if workflow.settings.saves_failures == Some(false) {
        let detail = "its failures are not saved, so only an error workflow hears of them";
        let fix = "A poll cannot see the failures of these. Save failed production executions in their settings.";
        found.push(Finding::new(Problem::FailuresNotSaved, detail, fix));
    }
    let mut about_nodes = |problem, is_at_fault: fn(&Node) -> bool, detail: &str, fix| {
        let nodes: Vec<_> = workflow.nodes.iter().filter(|it| is_at_fault(it)).map(|it| it.name.clone()).collect();
        if !nodes.is_empty() {
            let detail = format!("{detail} \"{}\"", nodes.join("\", \""));
            found.push(Finding { nodes, ..Finding::new(problem, detail, fix) });
        }
    };
    about_nodes(
        Problem::LooseErrorOutput,
        |node| node.has_loose_error_output,
        "nothing is wired to the error output of",
        "These drop their failed items. Wire up the error output, or set dead_letters = true in a [[monitor]].",
    );
    // With an error output, Retry On Fail looks only at the first item, and sends the good ones again.
    about_nodes(
        Problem::NoRetry,
        |node| node.kind() == "httpRequest" && !node.retry_on_fail && node.on_error != OnError::ContinueErrorOutput,
        "no retry in",
        "One blip fails these. Switch on Retry On Fail where a request is safe to repeat.",
    );
    found
}
