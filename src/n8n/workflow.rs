//! A workflow, cut down to what flowwatch needs of the version that runs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{
    execution::text_id,
    node::{Connections, Node, OnError},
    timing::Triggers,
};
use crate::domain::{
    fingerprint,
    name::{MAX_NAME, Name},
    polled::publishing::Outline,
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
    pub version: Version,
    /// When it was first listed as switched off, while it is.
    pub seen_off_at: Option<Time>,
}

/// What tells one published version from another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Version {
    /// Older versions of n8n give neither this nor the authors.
    pub id: Option<String>,
    pub authors: Option<String>,
    /// A hash of all the nodes and connections.
    pub hash: String,
    connections_hash: String,
}

/// An absent setting, or `DEFAULT`, is the instance's own, which the API does not show.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub timezone: Option<Zone>,
    pub saves_successes: Option<bool>,
    pub saves_failures: Option<bool>,
    pub error_workflow: Option<String>,
    pub timeout: Option<Span>,
    /// What its owner says that one run saves.
    pub time_saved: Span,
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
            time_saved: settings["timeSavedPerExecution"]
                .as_f64()
                .filter(|minutes| {
                    (0.0..1e6).contains(minutes) && set("timeSavedMode").is_none_or(|mode| mode == "fixed")
                })
                .map_or(Span::ZERO, |minutes| Span((minutes * 60_000.0) as i64)),
            error_workflow: set("errorWorkflow").map(String::from),
            callers: match set("callerPolicy") {
                Some("none") => Some(Vec::new()),
                Some("workflowsFromAList") => Some(ids()),
                _ => None,
            },
        }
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
    version_id: Option<String>,
    active_version: Option<Published>,
}

#[derive(Deserialize)]
struct Tag {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Published {
    version_id: Option<String>,
    #[serde(default)]
    authors: Value,
    nodes: Vec<Node>,
    #[serde(default)]
    connections: Value,
    created_at: Option<Time>,
    workflow_publish_history: Option<Vec<BTreeMap<String, Value>>>,
}

impl TryFrom<Listed> for Workflow {
    type Error = String;
    fn try_from(listed: Listed) -> Result<Workflow, String> {
        let published = listed.active_version.unwrap_or(Published {
            version_id: listed.version_id,
            authors: Value::Null,
            nodes: listed.nodes.unwrap_or_default(),
            connections: listed.connections,
            created_at: listed.updated_at,
            workflow_publish_history: None,
        });
        let events = published.workflow_publish_history.iter().flatten();
        let times = events.filter_map(|event| Time::read(event.get("createdAt")?.as_str()?, &Zone::UTC));
        let published_at = times.max().or(published.created_at);
        let mut nodes = published.nodes;
        let triggers = Triggers::of(&nodes);
        nodes.retain(|node| !node.disabled);
        let connections = Connections(published.connections);
        let connections_hash = fingerprint::digest(connections.0.to_string());
        let mut contents = connections_hash.clone();
        for node in &mut nodes {
            node.cut_down(&connections);
            contents += &node.name;
            contents += &node.hash;
        }
        let version = Version {
            id: published.version_id,
            authors: published.authors.as_str().map(|authors| text::cut(authors, 100)),
            hash: fingerprint::digest(contents),
            connections_hash,
        };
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
            version,
            seen_off_at: None,
        })
    }
}

impl Workflow {
    pub fn has(&self, kind: &str) -> bool {
        self.nodes.iter().any(|node| node.kind() == kind)
    }

    pub fn outline(&self) -> Outline {
        let nodes = self.nodes.iter().map(|node| (node.name.clone(), node.hash.clone())).collect();
        Outline { nodes, connections: self.version.connections_hash.clone() }
    }

    /// Whether it runs the workflow with this id as a sub-workflow.
    pub fn calls(&self, id: &str) -> bool {
        self.nodes.iter().any(|node| node.calls.as_deref() == Some(id))
    }

    /// Whether a run can be put aside, to go on later.
    pub fn can_wait(&self) -> bool {
        self.nodes.iter().any(|node| node.can_wait)
    }

    /// Whether an item or an AI agent's call can fail in a run that stays green.
    pub fn can_swallow(&self) -> bool {
        self.nodes.iter().any(|node| node.on_error != OnError::StopWorkflow || node.is_called_by_ai())
    }
}
