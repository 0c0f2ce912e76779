//! What was published between a workflow's last good run and its trouble.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::{
    text,
    time::{Time, Zone},
};

/// How many nodes each line names.
const NAMED: usize = 8;

/// A version of a workflow, as hashes. Its parameters can hold secrets, and are never kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outline {
    /// By the node's name.
    pub nodes: BTreeMap<String, String>,
    pub connections: String,
}

/// The version that is published, and the one that last had a good run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Versions {
    pub published: Outline,
    pub last_good: Outline,
}

/// The latest publishing of a workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Publishing {
    pub at: Time,
    pub by: Option<String>,
    /// How it differs from the version that last had a good run, as lines for an alert.
    pub changes: Vec<String>,
    /// How many good runs it has had, as far as that matters.
    #[serde(default)]
    pub good_runs: u32,
}

impl Publishing {
    /// Trouble inside green runs takes up to three runs to show, and until then those pass for good ones.
    pub const RUNS_TO_SHOW: u32 = 3;

    pub fn lines(&self, zone: &Zone) -> Vec<String> {
        let by = self.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
        let published = format!("Published at {}{by}, after its last good run.", zone.show(self.at));
        [published].into_iter().chain(self.changes.iter().cloned()).collect()
    }
}

impl Versions {
    /// Takes a newly published version, and gives what has changed. `had_good_run` is of the one that it replaces.
    pub fn publish(&mut self, new: Outline, had_good_run: bool) -> Vec<String> {
        let replaced = std::mem::replace(&mut self.published, new);
        if had_good_run {
            self.last_good = replaced;
        }
        let before = &self.last_good.nodes;
        let after = &self.published.nodes;
        let added = after.keys().filter(|name| !before.contains_key(*name));
        let removed = before.keys().filter(|name| !after.contains_key(*name));
        let changed = after.keys().filter(|name| before.get(*name).is_some_and(|hash| *hash != after[*name]));
        let lines = [line("Changed", changed), line("Added", added), line("Removed or disabled", removed)];
        let mut lines: Vec<_> = lines.into_iter().flatten().collect();
        if lines.is_empty() && self.last_good.connections != self.published.connections {
            lines.push("Only its connections changed.".into());
        }
        lines
    }
}

fn line<'a>(label: &str, names: impl Iterator<Item = &'a String>) -> Option<String> {
    let names: Vec<_> = names.map(|name| text::cut(name, 100)).collect();
    let count = names.len();
    (count > 0).then(|| format!("{label}: {}", text::first_of(names, NAMED, count).join(", ")))
}
