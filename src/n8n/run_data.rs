//! An execution's data: why it failed, and what each node gave.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{
    execution::{Execution, Mode, Status},
    failure::{self, Given},
    node::{Connections, Node, OnError},
    workflow::Settings,
};
use crate::domain::{
    error::{Context, Failure},
    json::{Json, word},
    name::Name,
    secret::Masker,
    time::{Span, Time, Zone},
};

const UNREAD: &str = "the run's data is missing or over 16 MiB";
pub const NO_SUCH_NODE: &str = "the workflow has no node of this name";
pub const REDACTED: &str = "n8n redacts the run's data";

/// Items stay as the text that n8n sent.
#[derive(Default)]
pub struct RunData<'a> {
    error: Option<Json<'a>>,
    last_node: Option<String>,
    /// Each pass of each node that ran.
    pub(super) passes: BTreeMap<String, Vec<Pass<'a>>>,
    pub(super) nodes: Vec<Node>,
    pub(super) connections: Connections,
    /// The published version that ran, where n8n names it.
    pub version_id: Option<String>,
    /// A policy has emptied its items, and left only the type of each error.
    is_redacted: bool,
    settings: Settings,
    pub caller: Option<Caller>,
}

/// The execution that started a sub-workflow's.
#[derive(Clone)]
pub struct Caller {
    pub workflow_id: String,
    pub execution_id: u64,
    /// What started that in turn: `manual` for the editor, `integrated` for another workflow.
    pub source: String,
}

impl Caller {
    fn read(parent: Json) -> Option<Caller> {
        let [workflow, execution, context] = parent.members(["workflowId", "executionId", "executionContext"]);
        let source = word(context.and_then(|context| context.get("source"))).unwrap_or_default();
        Some(Caller { workflow_id: word(workflow)?, execution_id: word(execution)?.parse().ok()?, source })
    }
}

/// One time that a node ran. In a loop it has several.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pass<'a> {
    #[serde(borrow, alias = "redactedError")]
    pub error: Option<Json<'a>>,
    source: Option<Vec<Option<Source>>>,
    #[serde(borrow)]
    data: Option<Outputs<'a>>,
    /// In milliseconds.
    pub execution_time: Option<f64>,
}

#[derive(Deserialize)]
struct Outputs<'a> {
    #[serde(borrow, default)]
    main: Vec<Option<Vec<Json<'a>>>>,
    /// A language model's answers.
    #[serde(borrow, default, rename = "ai_languageModel")]
    answers: Vec<Option<Vec<Json<'a>>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Source {
    pub previous_node: String,
    pub previous_node_output: Option<usize>,
    pub previous_node_run: Option<usize>,
}

impl<'a> Pass<'a> {
    /// What fed its first input or, for a tool or a model, what called it.
    pub fn source(&self) -> Option<&Source> {
        self.source.iter().flatten().flatten().next()
    }

    pub fn outputs(&self) -> &[Option<Vec<Json<'a>>>] {
        self.data.as_ref().map_or(&[], |data| &data.main)
    }

    /// The AI tokens that it used, as the provider counted them or else as n8n estimated.
    pub fn tokens(&self) -> i64 {
        let of_answer = |answer: &Json| {
            let [counted, estimated] = answer.get("json")?.members(["tokenUsage", "tokenUsageEstimate"]);
            word(counted.or(estimated)?.get("totalTokens"))?.parse::<u32>().ok()
        };
        let answers = self.data.iter().flat_map(|data| data.answers.iter().flatten().flatten());
        answers.filter_map(of_answer).map(i64::from).sum()
    }

    pub fn output(&self, index: usize) -> &[Json<'a>] {
        self.outputs().get(index).and_then(Option::as_deref).unwrap_or_default()
    }
}

pub(super) fn read<'a, T: Deserialize<'a> + Default>(json: Option<Json<'a>>) -> T {
    json.and_then(|json| serde_json::from_str(json.raw()).ok()).unwrap_or_default()
}

pub(super) fn error_of(item: Json) -> Option<Json> {
    let [json, error] = item.members(["json", "error"]);
    json.and_then(|json| json.get("error"))
        .filter(|error| !matches!(error.raw(), "false" | "\"\"" | "0" | "[]" | "{}"))
        .or(error)
}

impl<'a> RunData<'a> {
    /// Nothing, if n8n has left the data out.
    pub fn parse(text: &'a str) -> Option<RunData<'a>> {
        let [data, workflow, version_id] =
            Json::parse(text).ok()?.members(["data", "workflowData", "workflowVersionId"]);
        let [result, caller, redaction] = data?.members(["resultData", "parentExecution", "redactionInfo"]);
        let [error, redacted_error, last_node, passes] =
            result?.members(["error", "redactedError", "lastNodeExecuted", "runData"]);
        let [nodes, connections, settings] =
            workflow.map(|workflow| workflow.members(["nodes", "connections", "settings"])).unwrap_or_default();
        Some(RunData {
            error: error.or(redacted_error),
            last_node: word(last_node),
            passes: read(passes),
            nodes: read(nodes),
            connections: Connections(read(connections)),
            version_id: word(version_id),
            is_redacted: read(redaction.and_then(|redaction| redaction.get("isRedacted"))),
            settings: Settings::read(&read::<Value>(settings)),
            caller: caller.and_then(Caller::read),
        })
    }

    /// Why its items cannot be read, if they cannot.
    pub fn unreadable(&self) -> Option<&'static str> {
        if self.is_redacted { Some(REDACTED) } else { self.passes.is_empty().then_some(UNREAD) }
    }

    /// The time that its nodes spent working, which leaves out any time for which the run was put aside.
    pub fn working_time(&self) -> Span {
        Span(self.passes.values().flatten().filter_map(|pass| pass.execution_time).sum::<f64>() as i64)
    }

    /// The zone that a Schedule Trigger names, where the workflow sets none.
    pub fn instance_zone(&self) -> Option<Zone> {
        let mut triggers = self.nodes.iter().filter(|node| node.kind() == "scheduleTrigger");
        let item = triggers.find_map(|node| self.passes.get(&node.name)?.first()?.output(0).first())?;
        let named = word(item.get("json")?.get("Timezone")).filter(|_| self.settings.timezone.is_none())?;
        named.split(' ').next()?.parse().ok()
    }

    /// The name of the node that is most like `name`.
    pub fn nearest_node(&self, name: &str) -> Option<&str> {
        let likeness = |other: &&str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
        self.nodes.iter().map(|node| node.name.as_str()).max_by(|one, other| likeness(one).total_cmp(&likeness(other)))
    }

    /// The good items of the node's first output over all its passes: none if it never ran. An error says why
    /// they cannot be counted.
    pub fn count(&self, name: &str) -> Result<usize, &'static str> {
        if let Some(why) = self.unreadable() {
            return Err(why);
        }
        let node = self.nodes.iter().find(|node| node.name == name).ok_or(NO_SUCH_NODE)?;
        let is_filler = |items: &[Json]| {
            node.always_output_data
                && matches!(items, [only] if only.get("json").is_none_or(|json| read::<Value>(Some(json)) == serde_json::json!({})))
        };
        let is_good = |item: &&Json| node.on_error != OnError::ContinueRegularOutput || error_of(**item).is_none();
        // A node that fails as a whole passes its input on as if it were its output.
        let outputs = self.passes.get(name).into_iter().flatten().filter(|pass| pass.error.is_none());
        Ok(outputs.map(|pass| pass.output(0)).filter(|items| !is_filler(items)).flatten().filter(is_good).count())
    }

    /// The failure of an execution that did not succeed, unless it was stopped by hand or nothing shows a failure.
    pub fn failure(
        &self,
        execution: &Execution,
        workflow: &Name,
        url: String,
        masker: &Masker,
        now: Time,
    ) -> Option<Failure> {
        let [reason, name] = self.error.map(|error| error.members(["reason", "name"]).map(word)).unwrap_or_default();
        let by_hand = reason.as_deref() == Some("manual") || name.as_deref() == Some("ManualExecutionCancelledError");
        // n8n 1 leaves no error for either, so only the time can tell a stop by hand from a time-out.
        let in_time =
            self.settings.timeout.zip(execution.duration()).is_some_and(|(limit, took)| took.0 + 500 < limit.0);
        let message = match (execution.status, self.error) {
            (Status::Canceled, _) if by_hand => return None,
            (Status::Canceled, None) if in_time => return None,
            (Status::Canceled, None) if self.settings.timeout.is_none() => {
                Some("The execution timed out or was stopped")
            }
            (Status::Canceled, None) => Some("The execution timed out, in this node or the one after it"),
            (Status::Unknown, None) => return None,
            (Status::Crashed, None) => Some("n8n stopped while the workflow was running"),
            (_, None) => Some("The execution failed, and its error could not be read"),
            (_, Some(error)) if self.is_redacted && !error.has("message") => {
                Some("The execution failed, and n8n redacts its error")
            }
            (_, Some(_)) => None,
        };
        let given = Given { node: self.last_node.clone(), message: message.map(String::from), http_status: None };
        let id = self.error.filter(|_| execution.is_failed_poll()).and_then(failure::failed_poll_id);
        let last_node = self.nodes.iter().find(|node| Some(&node.name) == self.last_node.as_ref());
        let credential = failure::credential_in(self.error, masker).or_else(|| last_node?.credential(masker));
        Some(Failure {
            context: Context { credential, ..Context::default() },
            workflow: workflow.clone(),
            workflow_id: Some(execution.workflow_id.clone()),
            cause: failure::cause(self.error, given, masker),
            execution: Some(failure::execution_key(&execution.workflow_id, &id.unwrap_or(execution.id.to_string()))),
            passes_on: self.error.and_then(failure::passed_on),
            called_by: self
                .caller
                .as_ref()
                .map(|by| failure::execution_key(&by.workflow_id, &by.execution_id.to_string())),
            is_retry: execution.mode == Mode::Retry,
            url: Some(url),
            at: execution.ended_at().map_or(now, |at| at.min(now)),
        })
    }
}
