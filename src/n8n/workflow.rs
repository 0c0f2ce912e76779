//! A workflow, cut down to what flowwatch needs of the version that runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{execution::text_id, timing::Triggers};
use crate::domain::{
    json::{Json, word},
    name::{MAX_NAME, Name},
    text,
    time::{Span, Time, Zone},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Listed")]
pub struct Workflow {
    pub id: String,
    pub name: Name,
    pub active: bool,
    pub archived: bool,
    pub tags: Vec<String>,
    pub settings: Settings,
    pub triggers: Triggers,
    /// Those that are not disabled.
    pub nodes: Vec<Node>,
    /// Exact only where the workflow was fetched by its id.
    pub published_at: Option<Time>,
}

/// An absent setting, or `DEFAULT`, is the instance's own, which the API does not show.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub timezone: Option<Zone>,
    pub saves_successes: Option<bool>,
    pub saves_failures: Option<bool>,
    pub error_workflow: Option<String>,
    pub timeout: Option<Span>,
    /// The ids of the only workflows that may call it, if it names them.
    pub callers: Option<Vec<String>>,
}

impl Settings {
    pub(super) fn read(settings: &Value) -> Settings {
        let set = |key: &str| settings[key].as_str().filter(|value| !matches!(*value, "" | "DEFAULT"));
        let ids = || set("callerIds").unwrap_or_default().split(',').map(|id| id.trim().to_owned()).collect();
        Settings {
            timezone: set("timezone").and_then(|name| name.parse().ok()),
            saves_successes: set("saveDataSuccessExecution").map(|value| value != "none"),
            saves_failures: set("saveDataErrorExecution").map(|value| value != "none"),
            timeout: settings["executionTimeout"]
                .as_i64()
                .filter(|seconds| (1..1 << 40).contains(seconds))
                .map(Span::secs),
            error_workflow: set("errorWorkflow").map(String::from),
            callers: match set("callerPolicy") {
                Some("none") => Some(Vec::new()),
                Some("workflowsFromAList") => Some(ids()),
                _ => None,
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnError {
    ContinueRegularOutput,
    ContinueErrorOutput,
    StopWorkflow,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    of_type: String,
    pub type_version: Option<f64>,
    disabled: bool,
    pub on_error: OnError,
    pub retry_on_fail: bool,
    pub always_output_data: bool,
    /// As JSON. Dropped once the triggers are read, since they can hold credentials.
    pub(super) parameters: String,
    /// Whether anything follows one of its outputs but the first.
    pub has_second_branch: bool,
}

/// The editor imports whatever it is given, and one odd node must not hide every workflow.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Node, D::Error> {
        let node = Json::deserialize(from)?;
        let [name, of_type, version, on_error, parameters] =
            node.members(["name", "type", "typeVersion", "onError", "parameters"]);
        let flags = node.members(["disabled", "continueOnFail", "retryOnFail", "alwaysOutputData"]);
        let [disabled, continues, retry_on_fail, always_output_data] =
            flags.map(|flag| flag.is_some_and(|flag| flag.raw() == "true"));
        Ok(Node {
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
            has_second_branch: false,
        })
    }
}

impl Node {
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

    /// The name of a built-in node's type.
    pub fn kind(&self) -> &str {
        self.of_type.strip_prefix("n8n-nodes-base.").unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    #[serde(deserialize_with = "text_id")]
    id: String,
    name: String,
    active: bool,
    is_archived: Option<bool>,
    updated_at: Option<Time>,
    tags: Option<Vec<Tag>>,
    #[serde(default)]
    settings: Value,
    /// The draft's, where there is an `active_version`.
    nodes: Option<Vec<Node>>,
    #[serde(default)]
    connections: Value,
    active_version: Option<Version>,
}

#[derive(Deserialize)]
struct Tag {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    nodes: Vec<Node>,
    #[serde(default)]
    connections: Value,
    created_at: Option<Time>,
    workflow_publish_history: Option<Vec<BTreeMap<String, Value>>>,
}

impl TryFrom<Listed> for Workflow {
    type Error = String;
    fn try_from(listed: Listed) -> Result<Workflow, String> {
        let (mut nodes, connections, published_at) = match listed.active_version {
            Some(version) => {
                let events = version.workflow_publish_history.iter().flatten();
                let times = events.filter_map(|event| Time::read(event.get("createdAt")?.as_str()?, &Zone::UTC));
                (version.nodes, version.connections, times.max().or(version.created_at))
            }
            None => (listed.nodes.unwrap_or_default(), listed.connections, listed.updated_at),
        };
        nodes.retain(|node| !node.disabled);
        let triggers = Triggers::of(&nodes);
        for node in &mut nodes {
            let mut later_outputs = connections[&node.name]["main"].as_array().into_iter().flatten().skip(1);
            node.has_second_branch = later_outputs.any(|targets| targets.get(0).is_some());
            node.parameters = String::new();
        }
        Ok(Workflow {
            name: text::cut(listed.name.trim(), MAX_NAME).parse().or_else(|_| listed.id.parse())?,
            id: listed.id,
            active: listed.active,
            archived: listed.is_archived == Some(true),
            tags: listed.tags.into_iter().flatten().map(|tag| tag.name).collect(),
            settings: Settings::read(&listed.settings),
            triggers,
            nodes,
            published_at,
        })
    }
}

impl Workflow {
    pub fn has(&self, kind: &str) -> bool {
        self.nodes.iter().any(|node| node.kind() == kind)
    }

    /// Whether an item can fail in a run that stays green.
    pub fn can_swallow(&self) -> bool {
        self.nodes.iter().any(|node| node.on_error != OnError::StopWorkflow)
    }
}
