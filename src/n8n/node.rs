//! One node of a workflow, and the connections between nodes.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::failure;
use crate::domain::{
    error::Credential,
    fingerprint,
    json::{Json, word},
    secret::Masker,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnError {
    ContinueRegularOutput,
    ContinueErrorOutput,
    StopWorkflow,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// It stays the same when the node is renamed. Very old workflows have none.
    pub id: Option<String>,
    pub name: String,
    pub of_type: String,
    pub type_version: Option<f64>,
    pub(super) disabled: bool,
    pub on_error: OnError,
    pub retry_on_fail: bool,
    pub always_output_data: bool,
    /// As JSON. A listed workflow drops them once its triggers are read, since they can hold secrets.
    pub(super) parameters: String,
    /// Of all that bears on what it does, and so not of its place on the canvas.
    pub hash: String,
    has_webhook_id: bool,
    /// As JSON: the id and name of each, and no secret.
    credentials: String,
    /// The id of the sub-workflow that it runs. Only a node of a listed workflow can tell.
    pub calls: Option<String>,
    /// Whether it can put a run aside. Only a node of a listed workflow can tell, as with the next.
    pub can_wait: bool,
    /// Whether it sends failed items to an output that is wired to nothing.
    pub has_loose_error_output: bool,
}

/// The editor imports whatever it is given, and one odd node must not hide every workflow.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Node, D::Error> {
        let members = Json::deserialize(from)?.members([
            "id",
            "name",
            "webhookId",
            "type",
            "typeVersion",
            "onError",
            "parameters",
            "credentials",
            "executeOnce",
            "disabled",
            "continueOnFail",
            "retryOnFail",
            "alwaysOutputData",
        ]);
        let [id, name, webhook_id, behaviour @ ..] = members;
        let [of_type, version, on_error, parameters, credentials, _, flags @ ..] = behaviour;
        let [disabled, continues, retry_on_fail, always_output_data] =
            flags.map(|flag| flag.is_some_and(|flag| flag.raw() == "true"));
        let behaviour = behaviour.map(|member| member.map(Json::raw).filter(|raw| *raw != "false").unwrap_or_default());
        Ok(Node {
            id: word(id),
            name: name.map(|name| name.text().into()).unwrap_or_default(),
            of_type: word(of_type).unwrap_or_default(),
            type_version: word(version).and_then(|version| version.parse().ok()),
            disabled,
            on_error: match word(on_error).as_deref() {
                Some("continueErrorOutput") => OnError::ContinueErrorOutput,
                Some("continueRegularOutput") => OnError::ContinueRegularOutput,
                _ if continues => OnError::ContinueRegularOutput,
                _ => OnError::StopWorkflow,
            },
            retry_on_fail,
            always_output_data,
            parameters: parameters.map(|json| json.raw().into()).unwrap_or_default(),
            hash: fingerprint::digest(behaviour.join("\n")),
            has_webhook_id: webhook_id.is_some(),
            credentials: credentials.map(|json| json.raw().into()).unwrap_or_default(),
            calls: None,
            can_wait: false,
            has_loose_error_output: false,
        })
    }
}

impl Node {
    /// The name of a built-in node's type.
    pub fn kind(&self) -> &str {
        self.of_type.strip_prefix("n8n-nodes-base.").unwrap_or_default()
    }

    /// The name of its type, in whatever package that is.
    fn short_type(&self) -> &str {
        self.of_type.rsplit('.').next().unwrap_or_default()
    }

    /// Whether it starts runs on a schedule.
    pub fn is_timer(&self) -> bool {
        matches!(self.kind(), "scheduleTrigger" | "cron" | "interval")
    }

    /// Whether it can start a run outside the editor.
    pub fn is_trigger(&self) -> bool {
        let by_name = self.short_type().ends_with("Trigger") || self.short_type().ends_with("Webhook");
        let is_for_tests = matches!(self.kind(), "manualTrigger" | "evaluationTrigger" | "respondToWebhook");
        (by_name && !is_for_tests) || self.is_timer() || matches!(self.kind(), "webhook" | "emailReadImap")
    }

    /// Whether n8n lists the runs that this trigger starts with the mode `trigger`, as it does a schedule's.
    pub(super) fn has_no_webhook(&self) -> bool {
        !self.has_webhook_id && !matches!(self.kind(), "webhook" | "errorTrigger" | "executeWorkflowTrigger")
    }

    /// Whether it is an AI agent's tool or model, whose failure need not fail the run.
    pub fn is_called_by_ai(&self) -> bool {
        let name = self.short_type();
        let is_langchain = self.of_type.contains("langchain");
        name.ends_with("Tool") || (is_langchain && ["tool", "lm", "vectorStore"].iter().any(|it| name.starts_with(it)))
    }

    /// Whether it sends a ping, a run or a key's commit. Only a node in an execution's data can tell.
    pub fn reports(&self) -> bool {
        let parameters: Value = serde_json::from_str(&self.parameters).unwrap_or_default();
        let url = parameters["url"].as_str().unwrap_or_default();
        url.contains("/ping/") || ["/api/v1/runs", "/api/v1/keys/commit"].iter().any(|path| url.ends_with(path))
    }

    /// Whether it is a Code node that is given all its items at once. Only a node in an execution's data can tell.
    pub fn runs_once(&self) -> bool {
        self.kind() == "code" && !self.parameters.contains("\"runOnceForEachItem\"")
    }

    pub fn credential(&self, masker: &Masker) -> Option<Credential> {
        failure::credential(Json::parse(&self.credentials).ok(), &self.parameters, masker)
    }

    /// Works out what depends on its parameters, and then drops them.
    pub(super) fn cut_down(&mut self, connections: &Connections) {
        // A workflow is also put aside while a sub-workflow of it waits.
        self.can_wait = matches!(self.short_type(), "wait" | "form" | "chat" | "executeWorkflow" | "toolWorkflow")
            || self.parameters.contains("\"sendAndWait\"");
        if self.on_error == OnError::ContinueErrorOutput {
            self.has_loose_error_output = !connections.is_wired_from(&self.name, self.regular_outputs());
        }
        if matches!(self.short_type(), "executeWorkflow" | "toolWorkflow") {
            let chosen = Json::parse(&self.parameters).ok().and_then(|parameters| parameters.get("workflowId"));
            self.calls = word(chosen.and_then(|chosen| chosen.get("value")).or(chosen));
        }
        self.parameters = String::new();
        self.credentials = String::new();
    }

    /// How many outputs come before the one for errors.
    pub(super) fn regular_outputs(&self) -> usize {
        let parameters: Value = serde_json::from_str(&self.parameters).unwrap_or_default();
        let length = |list: &Value| list.as_array().map(Vec::len);
        let version = self.type_version.unwrap_or(1.0);
        match self.short_type() {
            "if" => 2,
            "splitInBatches" if version >= 2.0 => 2,
            "compareDatasets" => 4,
            "switch" if version < 2.0 => 4,
            "switch" if parameters["mode"] == "expression" => {
                let set = parameters["numberOutputs"].as_u64().or(parameters["outputsAmount"].as_u64());
                set.map_or(4, |count| count as usize)
            }
            "switch" => {
                let rules = length(&parameters["rules"]["values"]).or(length(&parameters["rules"]["rules"]));
                rules.unwrap_or(1) + usize::from(parameters["options"]["fallbackOutput"] == "extra")
            }
            "textClassifier" => {
                let categories = length(&parameters["categories"]["categories"]).unwrap_or(1);
                categories + usize::from(parameters["options"]["fallback"] == "other")
            }
            "sentimentAnalysis" => parameters["options"]["categories"].as_str().map_or(3, |all| all.split(',').count()),
            _ => 1,
        }
    }
}

/// A workflow's `connections`: for each node and each of its outputs, the nodes that come next.
#[derive(Debug, Default)]
pub struct Connections(pub(super) Value);

impl Connections {
    pub(super) fn outputs(&self, node: &str) -> impl Iterator<Item = &[Value]> {
        let outputs = self.0[node]["main"].as_array().into_iter().flatten();
        outputs.map(|targets| targets.as_array().map_or(&[][..], Vec::as_slice))
    }

    /// Whether anything follows the node's output number `first`, counting from 0, or a later one.
    fn is_wired_from(&self, node: &str, first: usize) -> bool {
        self.outputs(node).skip(first).any(|targets| !targets.is_empty())
    }

    /// The outputs of `from` that lead to `to`.
    pub fn outputs_between(&self, from: &str, to: &str) -> Vec<usize> {
        let leads_there = |targets: &[Value]| targets.iter().any(|target| target["node"] == to);
        self.outputs(from).enumerate().filter(|(_, targets)| leads_there(targets)).map(|(index, _)| index).collect()
    }
}
