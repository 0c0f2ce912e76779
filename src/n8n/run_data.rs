//! An execution's data: why it failed, how many items a node gave, and which items failed in a green run.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{
    execution::{Execution, Mode, Status},
    failure::{self, Given},
    workflow::{Node, OnError, Settings},
};
use crate::domain::{
    error::Failure,
    json::{Json, word},
    letter::{Filing, Payload},
    name::Name,
    secret::Masker,
    text,
    time::{Time, Zone},
};

pub const UNREAD: &str = "the run's data is missing or over 16 MiB";

/// Items stay as the text that n8n sent.
#[derive(Default)]
pub struct RunData<'a> {
    error: Option<Json<'a>>,
    last_node: Option<String>,
    /// Each pass of each node that ran.
    passes: BTreeMap<String, Vec<Pass<'a>>>,
    nodes: Vec<Node>,
    settings: Settings,
    pub caller: Option<Caller>,
}

/// The execution that started a sub-workflow's.
#[derive(Clone)]
pub struct Caller {
    workflow_id: String,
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

#[derive(Deserialize)]
struct Pass<'a> {
    #[serde(borrow)]
    error: Option<Json<'a>>,
    source: Option<Vec<Option<Source>>>,
    #[serde(borrow)]
    data: Option<Outputs<'a>>,
}

#[derive(Deserialize)]
struct Outputs<'a> {
    #[serde(borrow, default)]
    main: Vec<Option<Vec<Json<'a>>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    previous_node: String,
    previous_node_output: Option<usize>,
    previous_node_run: Option<usize>,
}

impl<'a> Pass<'a> {
    fn outputs(&self) -> &[Option<Vec<Json<'a>>>] {
        self.data.as_ref().map_or(&[], |data| &data.main)
    }

    fn output(&self, index: usize) -> &[Json<'a>] {
        self.outputs().get(index).and_then(Option::as_deref).unwrap_or_default()
    }
}

pub struct FailedItem<'a> {
    node: &'a str,
    error: Option<Json<'a>>,
    /// What the node was given. The error item itself can lack the data.
    input: Option<Json<'a>>,
}

impl FailedItem<'_> {
    pub fn filing(&self, masker: &Masker) -> Filing {
        let cause = failure::cause(self.error, Given { node: Some(self.node.into()), ..Given::default() }, masker);
        let item_id = word(self.input.and_then(|input| input.get("id"))).map(|id| text::cut(&id, 250));
        Filing::new(item_id, self.input.map(|input| Payload::new(input.raw())), cause)
    }
}

fn read<'a, T: Deserialize<'a> + Default>(json: Option<Json<'a>>) -> T {
    json.and_then(|json| serde_json::from_str(json.raw()).ok()).unwrap_or_default()
}

fn error_of(item: Json) -> Option<Json> {
    let [json, error] = item.members(["json", "error"]);
    json.and_then(|json| json.get("error"))
        .filter(|error| !matches!(error.raw(), "false" | "\"\"" | "0" | "[]" | "{}"))
        .or(error)
}

impl<'a> RunData<'a> {
    /// Nothing, if n8n has left the data out.
    pub fn parse(text: &'a str) -> Option<RunData<'a>> {
        let [data, workflow] = Json::parse(text).ok()?.members(["data", "workflowData"]);
        let [error, last_node, passes] = data?.get("resultData")?.members(["error", "lastNodeExecuted", "runData"]);
        let [nodes, settings] = workflow.map(|workflow| workflow.members(["nodes", "settings"])).unwrap_or_default();
        let settings = Settings::read(&read::<Value>(settings));
        let caller = data?.get("parentExecution").and_then(Caller::read);
        Some(RunData { caller, error, last_node: word(last_node), passes: read(passes), nodes: read(nodes), settings })
    }

    /// Whether it shows no node at all, not even the trigger.
    pub fn is_blank(&self) -> bool {
        self.passes.is_empty()
    }

    /// The zone that a Schedule Trigger names, where the workflow sets none.
    pub fn instance_zone(&self) -> Option<Zone> {
        let mut triggers = self.nodes.iter().filter(|node| node.kind() == "scheduleTrigger");
        let item = triggers.find_map(|node| self.passes.get(&node.name)?.first()?.output(0).first())?;
        let named = word(item.get("json")?.get("Timezone")).filter(|_| self.settings.timezone.is_none())?;
        named.split(' ').next()?.parse().ok()
    }

    /// The good items of the node's first output over all its passes: none if it never ran. An error says why
    /// they cannot be counted.
    pub fn count(&self, name: &str) -> Result<usize, &'static str> {
        if self.is_blank() {
            return Err(UNREAD);
        }
        let node = self.nodes.iter().find(|node| node.name == name).ok_or("the workflow has no node of this name")?;
        let is_filler = |items: &[Json]| {
            node.always_output_data
                && matches!(items, [only] if only.get("json").is_none_or(|json| read::<Value>(Some(json)) == serde_json::json!({})))
        };
        let is_good = |item: &&Json| node.on_error != OnError::ContinueRegularOutput || error_of(**item).is_none();
        // A node that fails as a whole passes its input on as if it were its output.
        let outputs = self.passes.get(name).into_iter().flatten().filter(|pass| pass.error.is_none());
        Ok(outputs.map(|pass| pass.output(0)).filter(|items| !is_filler(items)).flatten().filter(is_good).count())
    }

    /// The items that failed in nodes which are set to carry on. A report to flowwatch that failed is not the user's item.
    pub fn failed_items(&self) -> Vec<FailedItem<'_>> {
        let mut failed = Vec::new();
        for node in self.nodes.iter().filter(|node| node.on_error != OnError::StopWorkflow && !node.reports()) {
            for pass in self.passes.get(&node.name).into_iter().flatten() {
                let (inputs, outputs) = (self.input_of(pass), pass.outputs().len());
                let item = |error, input: Option<&Json<'a>>| FailedItem {
                    node: &node.name,
                    error,
                    input: input.and_then(|input| input.get("json")),
                };
                // A Code node that runs once fails with one item for them all, which is paired with none or with the first.
                let is_for_all = node.runs_once() && pass.outputs().iter().flatten().flatten().count() == 1;
                let paired = |output: &Json<'a>| {
                    let mut of: Vec<_> = match is_for_all {
                        true => inputs.iter().map(Some).collect(),
                        false => paired_indexes(*output).into_iter().map(|at| inputs.get(at)).collect(),
                    };
                    of.resize(of.len().max(1), None);
                    let error = error_of(*output);
                    of.into_iter().map(move |input| item(error, input))
                };
                match node.on_error {
                    _ if pass.error.is_some() => {
                        failed.extend(inputs.iter().map(|input| item(pass.error, Some(input))))
                    }
                    OnError::ContinueErrorOutput if outputs > 1 => {
                        failed.extend(pass.output(outputs - 1).iter().flat_map(paired))
                    }
                    OnError::ContinueRegularOutput => {
                        // An item that came in with an error failed earlier, and is only passing through.
                        let is_new = |each: &FailedItem| {
                            let earlier = each.input.and_then(|input| input.get("error"));
                            each.error.is_some_and(|error| earlier.is_none_or(|earlier| earlier.raw() != error.raw()))
                        };
                        failed.extend(
                            pass.output(0)
                                .iter()
                                .filter(|output| error_of(**output).is_some())
                                .flat_map(paired)
                                .filter(is_new),
                        );
                    }
                    _ => {}
                }
            }
        }
        failed
    }

    fn input_of(&self, pass: &Pass) -> &[Json<'a>] {
        let before = |source: &Source| {
            let pass = self.passes.get(&source.previous_node)?.get(source.previous_node_run.unwrap_or(0))?;
            Some(pass.output(source.previous_node_output.unwrap_or(0)))
        };
        pass.source.iter().flatten().flatten().next().and_then(before).unwrap_or_default()
    }

    /// The failure of an execution that did not succeed, unless it was stopped by hand.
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
        let took = execution.stopped_at.zip(execution.started_at).map(|(stopped, started)| stopped - started);
        let in_time = self.settings.timeout.zip(took).is_some_and(|(limit, took)| took.0 + 500 < limit.0);
        let message = match (execution.status, self.error) {
            (Status::Canceled, _) if by_hand => return None,
            (Status::Canceled, None) if in_time => return None,
            (Status::Canceled, None) if self.settings.timeout.is_none() => {
                Some("The execution timed out or was stopped")
            }
            (Status::Canceled, None) => Some("The execution timed out, in this node or the one after it"),
            (Status::Crashed, None) => Some("n8n stopped while the workflow was running"),
            (_, None) => Some("The execution failed, and its error could not be read"),
            (_, Some(_)) => None,
        };
        let given = Given { node: self.last_node.clone(), message: message.map(String::from), http_status: None };
        let id = self.error.filter(|_| execution.is_failed_poll()).and_then(failure::failed_poll_id);
        Some(Failure {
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

/// Which input items an output came from. `pairedItem` is a number, an object or a list of them.
fn paired_indexes(item: Json) -> Vec<usize> {
    let index = |paired: Json| word(paired.get("item").or(Some(paired)))?.parse().ok();
    let paired = item.get("pairedItem").map(|paired| read::<Option<Vec<Json>>>(Some(paired)).unwrap_or(vec![paired]));
    paired.into_iter().flatten().filter_map(index).collect()
}
