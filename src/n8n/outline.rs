//! What learning takes from a green run: each node's count, time and field names, and the AI tokens. Never a value.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;

use super::{
    node::{Node, OnError},
    run_data::{Pass, RunData, error_of, read},
};
use crate::domain::{
    json::Json,
    learning::{
        fields::Shape,
        nodes::{Outline, Reader, Step},
    },
    text,
    time::Span,
};

const MAX_NODES: usize = 200;
const MAX_FIELDS: usize = 300;
/// How far into nested objects fields are followed: `body.customer.email` is three deep.
const MAX_DEPTH: usize = 3;
const MAX_FIELD_NAME: usize = 100;

/// One output of a node, and the nodes that it feeds.
struct Wire<'a> {
    index: usize,
    targets: Vec<&'a str>,
}

impl RunData<'_> {
    /// Nothing, if its items cannot be read or it was part of a test in the editor.
    pub fn outline(&self) -> Option<Outline> {
        if self.unreadable().is_some() || self.caller.as_ref().is_some_and(|by| by.source == "manual") {
            return None;
        }
        let nodes: HashMap<_, _> = self.nodes.iter().map(|node| (node.name.as_str(), node)).collect();
        let wires: HashMap<_, _> = nodes.iter().map(|(name, node)| (*name, self.wires_of(node))).collect();
        let starts = self.nodes.iter().filter(|node| node.is_trigger() || self.started_the_run(node));
        let flow = reachable(starts.map(|node| node.name.as_str()).collect(), &wires);
        let places: HashMap<_, usize> = flow.iter().zip(0..).map(|(name, place)| (*name, place)).collect();
        let forks = |name: &str| nodes[name].kind() != "splitInBatches" && nodes[name].regular_outputs() > 1;
        let after_forks = flow.iter().filter(|name| forks(name)).flat_map(|name| &wires[name]);
        let branches = reachable(after_forks.flat_map(|wire| wire.targets.clone()).collect(), &wires);
        let mut readers: Vec<_> = flow.iter().map(|name| reader(nodes[name])).collect();
        let mut steps = Vec::new();
        for node in flow.iter().map(|name| nodes[name]).filter(|node| !node.disabled && !node.reports()) {
            let name = node.name.as_str();
            let passes = self.passes.get(name);
            let took = passes.into_iter().flatten().filter_map(|pass| pass.execution_time).sum::<f64>();
            for (number, wire) in wires[name].iter().enumerate() {
                let later = reachable(wire.targets.clone(), &wires);
                for place in wire.targets.iter().filter_map(|target| places.get(target)) {
                    readers[*place].inputs.push(steps.len());
                }
                steps.push(Step {
                    node: places[name],
                    key: format!("{}/{}", node.id.as_deref().unwrap_or(name), wire.index),
                    name: label(node, wire.index, wires[name].len()),
                    is_branch: forks(name) || branches.contains(&name),
                    gave: passes.map(|passes| shape(node, passes, wire.index)),
                    // A node's time is counted once, however many outputs it has.
                    took: Span(if number == 0 { took as i64 } else { 0 }),
                    later: later.iter().filter_map(|name| places.get(name).copied()).collect(),
                });
            }
        }
        let tokens = self.passes.values().flatten().map(Pass::tokens).fold(0, i64::saturating_add);
        Some(Outline { steps, readers, tokens, worked: self.working_time() })
    }

    fn started_the_run(&self, node: &Node) -> bool {
        let first = self.passes.get(&node.name).and_then(|passes| passes.first());
        first.is_some_and(|pass| pass.source().is_none() && !pass.outputs().is_empty())
    }

    /// The first output and every other that is wired. An error output is left out: its silence is good news.
    fn wires_of(&self, node: &Node) -> Vec<Wire<'_>> {
        let regular = if node.on_error == OnError::ContinueErrorOutput { node.regular_outputs() } else { usize::MAX };
        let mut wires = Vec::new();
        for (index, targets) in self.connections.outputs(&node.name).take(regular).enumerate() {
            let targets: Vec<_> = targets.iter().filter_map(|target| target["node"].as_str()).collect();
            if !targets.is_empty() {
                wires.push(Wire { index, targets });
            }
        }
        if wires.is_empty() { vec![Wire { index: 0, targets: Vec::new() }] } else { wires }
    }
}

/// These nodes and all that follow them, nearest first.
fn reachable<'a>(starts: Vec<&'a str>, wires: &HashMap<&'a str, Vec<Wire<'a>>>) -> Vec<&'a str> {
    let mut ahead = VecDeque::from(starts);
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    while let Some(name) = ahead.pop_front().filter(|_| found.len() < MAX_NODES) {
        if let Some(own) = wires.get(name).filter(|_| seen.insert(name)) {
            found.push(name);
            ahead.extend(own.iter().flat_map(|wire| &wire.targets));
        }
    }
    found
}

fn label(node: &Node, index: usize, outputs: usize) -> String {
    let name = text::cut(&node.name, 100);
    match node.kind() {
        _ if outputs == 1 => name,
        "if" => format!("{name} ({})", index == 0),
        "splitInBatches" => format!("{name} ({})", if index == 0 { "done" } else { "loop" }),
        _ => format!("{name} (output {})", index + 1),
    }
}

/// Neither a failed item counts, nor the blank one that a node set to always give something makes up.
fn shape(node: &Node, passes: &[Pass], output: usize) -> Shape {
    let mut shape = Shape::default();
    for item in passes.iter().filter(|pass| pass.error.is_none()).flat_map(|pass| pass.output(output)) {
        let [json, binary] = item.members(["json", "binary"]);
        let members: BTreeMap<String, Json> = read(json);
        let has_failed = node.on_error == OnError::ContinueRegularOutput && error_of(*item).is_some();
        if !has_failed && (!members.is_empty() || binary.is_some()) {
            shape.items += 1;
            count_fields(members, "", 1, &mut shape.fields);
        }
    }
    shape
}

fn count_fields(members: BTreeMap<String, Json>, prefix: &str, depth: usize, counts: &mut BTreeMap<String, i64>) {
    for (name, value) in members {
        let path = format!("{prefix}{name}");
        let is_blank = matches!(value.raw(), "null" | "\"\"");
        if is_blank || path.len() > MAX_FIELD_NAME || (counts.len() >= MAX_FIELDS && !counts.contains_key(&path)) {
            continue;
        }
        if value.is_object() && depth < MAX_DEPTH {
            count_fields(read(Some(value)), &format!("{path}."), depth + 1, counts);
        }
        *counts.entry(path).or_default() += 1;
    }
}

fn reader(node: &Node) -> Reader {
    let mut words = BTreeSet::new();
    if !node.disabled {
        collect_words("", &serde_json::from_str(&node.parameters).unwrap_or_default(), &mut words);
    }
    Reader { name: text::cut(&node.name, 100), words, inputs: Vec::new() }
}

/// Finds the field names in expressions and code, and in parameters that name a field, such as `fieldToSplitOut`.
fn collect_words(key: &str, parameter: &Value, words: &mut BTreeSet<String>) {
    // `.status`, `["status"]`, `.get("status")`, `$("Get tasks")` and `{ id, status } =`.
    static ACCESS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?:\[|\.get\(|\$\()\s*["']([^"']+)["']|\.([\p{L}0-9_$]+)|\{([\w\s,:]+)\}\s*="#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let key = key.to_lowercase();
    let mut add = |list: &str| words.extend(list.split([',', '.', ':']).map(|word| word.trim().to_owned()));
    match parameter {
        Value::String(text) if text.starts_with('=') || key.ends_with("code") => {
            let found = ACCESS.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next());
            found.for_each(|name| add(name.as_str()));
        }
        Value::String(text) if key.contains("field") && !["fieldid", "fieldvalue"].contains(&key.as_str()) => add(text),
        Value::Array(all) => all.iter().for_each(|each| collect_words(&key, each, words)),
        Value::Object(members) => members.iter().for_each(|(key, each)| collect_words(key, each, words)),
        _ => {}
    }
}
