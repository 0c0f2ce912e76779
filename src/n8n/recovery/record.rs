//! One execution with its data, read for what it means to dead letters.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use crate::{
    domain::{
        error::Cause,
        json::{Json, word},
        letter::{End, Failed, Progress, SCHEDULE_KEY, Sighting},
        secret::Masker,
        text,
        time::{Time, Zone},
    },
    n8n::{
        execution::{Execution, Mode, Status},
        failure::{self, Given},
    },
};

/// How many of the nodes that have run a letter names.
const NAMED_NODES: usize = 20;

/// What n8n sent, with or without the run's data. Items stay as its text.
pub struct Record<'a> {
    whole: Json<'a>,
    pub id: u64,
    /// Each pass of each node that ran.
    pub(super) passes: BTreeMap<String, Vec<Json<'a>>>,
}

/// The member at the end of a path of names.
pub(super) fn at<'a>(json: Json<'a>, path: &[&str]) -> Option<Json<'a>> {
    path.iter().try_fold(json, |json, name| json.get(name))
}

/// A value of another shape than expected reads as empty.
pub(super) fn read<'a, T: Deserialize<'a> + Default>(json: Option<Json<'a>>) -> T {
    json.and_then(|json| serde_json::from_str(json.raw()).ok()).unwrap_or_default()
}

pub(super) fn list(json: Option<Json>) -> Vec<Json> {
    read(json)
}

pub(super) fn time(json: Option<Json>) -> Option<Time> {
    Time::read(&word(json)?, &Zone::UTC)
}

impl<'a> Record<'a> {
    pub fn parse(text: &'a str) -> Option<Record<'a>> {
        let whole = Json::parse(text).ok()?;
        let id = word(whole.get("id"))?.parse().ok()?;
        Some(Record { whole, id, passes: read(at(whole, &["data", "resultData", "runData"])) })
    }

    pub(super) fn at(&self, path: &[&str]) -> Option<Json<'a>> {
        at(self.whole, path)
    }

    pub(super) fn word(&self, name: &str) -> String {
        word(self.whole.get(name)).unwrap_or_default()
    }

    pub fn workflow_id(&self) -> String {
        self.word("workflowId")
    }

    pub fn started_at(&self) -> Option<Time> {
        time(self.whole.get("startedAt"))
    }

    pub fn ended_at(&self) -> Option<Time> {
        time(self.whole.get("stoppedAt"))
    }

    pub fn retry_of(&self) -> Option<u64> {
        self.word("retryOf").parse().ok()
    }

    /// The retry of it that succeeded, which n8n notes even where it saves no successes.
    pub fn retry_success(&self) -> Option<u64> {
        self.word("retrySuccessId").parse().ok()
    }

    pub fn has_succeeded(&self) -> bool {
        self.word("status") == "success"
    }

    pub fn has_failed(&self) -> bool {
        matches!(&*self.word("status"), "error" | "crashed" | "canceled")
    }

    pub fn is_test(&self) -> bool {
        matches!(&*self.word("mode"), "manual" | "evaluation")
    }

    /// What it still had to do when it stopped: nodes, with their input.
    pub(super) fn stack(&self) -> Vec<Json<'a>> {
        list(self.at(&["data", "executionData", "nodeExecutionStack"]))
    }

    pub(super) fn has_finished(&self, node: &str) -> bool {
        self.passes.get(node).into_iter().flatten().any(|pass| pass.get("error").is_none())
    }

    /// The names of the nodes that ran, in the order in which each first did.
    pub(super) fn nodes_in_order(&self) -> Vec<&str> {
        let number = |pass: &Json, name| word(pass.get(name)).and_then(|number| number.parse::<i64>().ok());
        let mut nodes: Vec<_> = self.passes.iter().filter_map(|(name, passes)| Some((name, passes.first()?))).collect();
        // The passes that n8n makes up after a crash all have one index, and times in whole seconds.
        let trigger = word(self.at(&["data", "executionData", "runtimeData", "triggerNode", "name"]));
        nodes.sort_by_cached_key(|(name, pass)| {
            (number(pass, "executionIndex"), number(pass, "startTime"), Some(*name) != trigger.as_ref())
        });
        nodes.into_iter().map(|(name, _)| name.as_str()).collect()
    }

    /// `cause` is the failure as the error log has it, if it is there.
    pub fn sighting(&self, cause: Option<Cause>, masker: &Masker, now: Time) -> Sighting {
        let trigger = self.trigger();
        let is_first_run = self.retry_of().is_none();
        let start = trigger.as_ref().filter(|_| is_first_run);
        let end = if self.has_succeeded() {
            End::Success
        } else if self.has_failed() || cause.is_some() {
            let error = self.at(&["data", "resultData", "error"]);
            let [workflow, execution] =
                error.map(|error| error.members(["workflowId", "executionId"])).unwrap_or_default();
            End::Failure(Box::new(Failed {
                cause: cause.unwrap_or_else(|| self.cause(error, masker)),
                at: self.ended_at().map_or(now, |at| at.min(now)),
                progress: self.progress(trigger.as_ref().map(|trigger| trigger.name.as_str()), masker),
                start: self.start(start),
                passes_on: word(workflow).zip(word(execution).and_then(|id| id.parse().ok())),
            }))
        } else {
            End::Unfinished
        };
        Sighting {
            id: self.id,
            workflow_id: self.workflow_id(),
            started_at: self.started_at(),
            retry_of: self.retry_of(),
            resent_for: start.and_then(|trigger| trigger.letter()),
            work: start.and_then(|trigger| self.work(trigger)),
            end,
        }
    }

    fn cause(&self, error: Option<Json>, masker: &Masker) -> Cause {
        let node = word(self.at(&["data", "resultData", "lastNodeExecuted"]));
        let message = error.is_none().then(|| "The execution did not run to its end".to_owned());
        failure::cause(error, Given { node, message, ..Given::default() }, masker)
    }

    fn progress(&self, trigger: Option<&str>, masker: &Masker) -> Progress {
        let stack = self.stack();
        let has_data = self.at(&["data", "resultData"]).is_some();
        // n8n would take these, but go on from a stale or empty list of nodes: it would repeat them, or skip them.
        let cannot_retry = match &*self.word("status") {
            "crashed" => Some("n8n stopped during the execution, and kept no record of where it was"),
            "canceled" => Some("the execution timed out or was stopped, so n8n has no failed node to go on from"),
            _ if has_data && stack.is_empty() => Some("n8n kept no node to go on from"),
            _ => None,
        };
        let done = self.nodes_in_order().into_iter().filter(|node| Some(*node) != trigger && self.has_finished(node));
        let done: Vec<_> = done.map(|node| masker.head(node, 100)).collect();
        let count = done.len();
        let mut done_nodes = text::first_of(done, NAMED_NODES, count);
        if self.word("status") != "error" {
            done_nodes.push("the node that was running".into());
        }
        Progress {
            id: self.id,
            started_at: self.started_at(),
            steps: self.passes.values().flatten().filter(|pass| pass.get("error").is_none()).count(),
            done_nodes,
            next_node: stack.first().and_then(|next| at(*next, &["node", "name"])).map(|name| name.text().into()),
            cannot_retry: cannot_retry.map(String::from),
        }
    }
}

/// What a listed execution means to letters. `text` is the execution with its data, if that was read.
pub fn sighting_of(
    listed: &Execution,
    text: Option<&str>,
    cause: Option<Cause>,
    masker: &Masker,
    now: Time,
) -> Sighting {
    let mut seen = Sighting::success(listed.id, &listed.workflow_id, listed.retry_of);
    if listed.status == Status::Success {
        // A trigger's good run does the work of the schedule's letter, if there is one.
        seen.work = (listed.mode == Mode::Trigger).then(|| SCHEDULE_KEY.into());
        return Sighting { started_at: listed.started_at, ..seen };
    }
    let row = json!({
        "id": listed.id, "workflowId": listed.workflow_id, "status": listed.status, "mode": listed.mode,
        "retryOf": listed.retry_of, "startedAt": listed.started_at, "stoppedAt": listed.stopped_at,
    });
    let row = row.to_string();
    match text.and_then(Record::parse).or_else(|| Record::parse(&row)) {
        Some(record) => record.sighting(cause, masker, now),
        None => Sighting { end: End::Unfinished, ..seen },
    }
}
