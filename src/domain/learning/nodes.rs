//! What is usual inside a workflow: each node's items, fields and time, and the AI tokens of a day.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    calendar::{Calendar, Day, Days, NEEDED},
    fields::{Fields, Shape},
    figures::Typical,
    output::{Circumstances, Output},
    stream::Past,
    surge::{Spent, Tokens},
};
use crate::domain::{
    incident::{Kind, Trouble},
    is_default,
    monitor::Gap,
    time::{Span, Time},
};

/// What one good run shows. It holds no item's value.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// Every output that is judged, in the order of the flow.
    pub steps: Vec<Step>,
    pub readers: Vec<Reader>,
    pub tokens: i64,
    /// The time that its nodes spent working, without any for which it was put aside.
    pub worked: Span,
}

/// One output of one node.
#[derive(Clone, Debug, Default)]
pub struct Step {
    /// Stays the same when the node is renamed.
    pub key: String,
    /// The node's name, and which of its outputs this is if it has several.
    pub name: String,
    /// The node, as a place in `readers`.
    pub node: usize,
    /// It lies on one of several ways that items can take.
    pub is_branch: bool,
    /// Absent if the node did not run.
    pub gave: Option<Shape>,
    pub took: Span,
    /// The nodes that come after it, nearest first, as places in `readers`.
    pub later: Vec<usize>,
}

/// A node, and the field names that its parameters spell.
#[derive(Clone, Debug, Default)]
pub struct Reader {
    pub name: String,
    /// The names of the nodes that it refers to are among them.
    pub words: BTreeSet<String>,
    /// The outputs that feed it, as places in `steps`.
    pub inputs: Vec<usize>,
}

impl Outline {
    /// The nearest later node that uses this field of `step`, and not another node's field of the same name.
    fn user_of(&self, step: &Step, field: &str) -> Option<&str> {
        let has_field = |shape: &Shape| shape.fields.contains_key(field);
        let is_given = step.gave.as_ref().is_some_and(has_field);
        // A field that is passed on from here arrives exactly when it is given.
        let is_passed_on = |reader: &Reader| {
            let inputs = reader.inputs.iter().filter_map(|place| self.steps[*place].gave.as_ref());
            let mut inputs = inputs.filter(|shape| shape.items > 0).peekable();
            inputs.peek().is_none() || inputs.any(|shape| has_field(shape) == is_given)
        };
        let uses = |reader: &&Reader| {
            field.split('.').all(|word| reader.words.contains(word))
                && (reader.words.contains(&self.readers[step.node].name) || is_passed_on(reader))
        };
        step.later.iter().map(|place| &self.readers[*place]).find(uses).map(|reader| reader.name.as_str())
    }

    /// The most items that any node gave, as a measure of how much work the run had.
    pub fn items(&self) -> Option<i64> {
        self.steps.iter().filter_map(|step| step.gave.as_ref()).map(|shape| shape.items).max()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nodes {
    since: Option<Time>,
    /// The day of the last run that was read, and the day on which the finished days were last filed.
    today: Day,
    filed_on: Day,
    /// In the order of the flow.
    nodes: Vec<Node>,
    pub tokens: Tokens,
}

/// What is known of one `Step`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    key: String,
    pub name: String,
    is_branch: bool,
    pub output: Output,
    #[serde(skip_serializing_if = "is_default")]
    fields: Fields,
    /// How many of the workflow's recent runs it had items in, out of how many.
    filled_runs: i64,
    runs: i64,
    ms: Typical,
    latest_ms: i64,
}

/// The finished days, which only `relearn` needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodesPast {
    /// By the node's key.
    filled: BTreeMap<String, Past>,
    tokens: Days<Spent>,
}

impl Node {
    pub fn usual_time(&self) -> Option<Span> {
        self.ms.value().map(Span)
    }

    /// The share of the workflow's runs in which it has items, in percent.
    pub fn filled_percent(&self) -> Option<i64> {
        (self.filled_runs * 100).checked_div(self.runs)
    }

    pub fn is_rare_branch(&self) -> bool {
        self.is_branch && self.filled_percent() < Some(50)
    }

    fn take(&mut self, step: &Step, outline: &Outline, run: Circumstances) {
        self.name.clone_from(&step.name);
        self.is_branch = step.is_branch;
        self.latest_ms = step.took.0;
        let has_items = step.gave.as_ref().is_some_and(|shape| shape.items > 0);
        if let Some(shape) = &step.gave {
            if has_items || !self.is_rare_branch() {
                self.output.take(shape.items, run);
            }
            if has_items {
                self.fields.take(shape, |field| outline.user_of(step, field), run);
            }
        }
        if !run.learns || self.output.suspect_since().is_some() {
            return;
        }
        // Older runs fade, so that the share follows the last thousand or so.
        if self.runs >= 2000 {
            self.runs /= 2;
            self.filled_runs /= 2;
        }
        self.runs += 1;
        self.filled_runs += i64::from(has_items);
        if step.gave.is_some() {
            self.ms.follow(step.took.0);
        }
    }
}

impl Nodes {
    pub fn list(&self) -> &[Node] {
        &self.nodes
    }

    /// Takes a good run. It stands for the `unread` runs since the last one that was read, too.
    pub fn take(&mut self, outline: &Outline, unread: i64, run: Circumstances) {
        self.since.get_or_insert(run.at);
        self.today = run.calendar.day(run.at);
        let stopped_since = self.stopped_since();
        let run = Circumstances { learns: run.learns && stopped_since.is_none(), ..run };
        let mut known: BTreeMap<_, _> = self.nodes.drain(..).map(|node| (node.key.clone(), node)).collect();
        for step in &outline.steps {
            let new = || Node { key: step.key.clone(), output: Output::new(run.at), ..Node::default() };
            let mut node = known.remove(&step.key).unwrap_or_else(new);
            // A node that got nothing because the flow had stopped before it has not been silent by itself.
            if let Some(from) = stopped_since.filter(|_| !node.output.is_stopped()) {
                node.output.filled.pause(Gap { from, to: run.at });
            }
            node.take(step, outline, run);
            self.nodes.push(node);
        }
        self.tokens.take(outline.tokens, unread, run.at, run.calendar);
    }

    fn stopped_since(&self) -> Option<Time> {
        let stopped = self.nodes.iter().filter(|node| node.output.is_stopped());
        stopped.filter_map(|node| node.output.suspect_since()).min()
    }

    /// While something looks wrong: the time after which a run that went unread could disprove it.
    pub fn suspect_since(&self) -> Option<Time> {
        self.nodes.iter().flat_map(|node| [node.output.suspect_since(), node.fields.suspect_since()]).flatten().min()
    }

    /// Takes an earlier run that had gone unread, and drops the suspicions that it disproves.
    pub fn disprove(&mut self, outline: &Outline, run: Circumstances) {
        for step in &outline.steps {
            let shape = step.gave.as_ref().filter(|shape| shape.items > 0);
            let Some((shape, node)) = shape.zip(self.nodes.iter_mut().find(|node| node.key == step.key)) else {
                continue;
            };
            if node.output.suspect_since().is_some_and(|since| since < run.at) {
                node.output.disprove(shape.items, run);
            }
            node.fields.disprove(shape, run.at);
        }
    }

    pub fn pause(&mut self, pause: Gap) {
        self.nodes.iter_mut().for_each(|node| node.output.filled.pause(pause));
    }

    /// The first trouble in the order of the flow, of the kind that people were `told` of if there still is one.
    /// A written rule on the count makes `judges_items` false.
    pub fn trouble(&self, told: Option<Kind>, judges_items: bool, now: Time, calendar: Calendar) -> Option<Trouble> {
        let of_node = |node: &Node| {
            let empty = node.output.trouble(&node.name, now, calendar).filter(|_| judges_items);
            empty.into_iter().chain(node.fields.trouble(&node.name))
        };
        let first = self.nodes.iter().flat_map(of_node).min_by_key(|trouble| Some(trouble.kind) != told);
        first.or_else(|| self.tokens.trouble())
    }

    /// The node that accounts for most of the extra time in the last run that was read.
    pub fn slowed_most(&self) -> Option<&str> {
        let extra = |node: &Node| (node.latest_ms - node.ms.value().unwrap_or(0)).max(0);
        let all: i64 = self.nodes.iter().map(extra).sum();
        let most = self.nodes.iter().max_by_key(|node| extra(node))?;
        (extra(most) >= Span::secs(1).0 && extra(most) * 2 > all).then_some(&most.name)
    }

    /// Learns that the trouble of this kind is normal.
    pub fn accept(&mut self, kind: Kind, past: &mut NodesPast, now: Time, calendar: Calendar) {
        for node in &mut self.nodes {
            match kind {
                Kind::Empty => node.output.accept(calendar.day(now)),
                Kind::Fields => node.fields.accept(now),
                Kind::Slow => node.ms = Typical::default(),
                _ => {}
            }
        }
        if kind == Kind::Surge {
            self.tokens.accept(&mut past.tokens);
        }
    }

    /// Whether a day has ended since the last `relearn`.
    pub fn needs_relearning(&self) -> bool {
        self.today != self.filed_on
    }

    pub fn relearn(&mut self, past: &mut NodesPast, calendar: Calendar) {
        self.filed_on = self.today;
        past.filled.retain(|key, _| self.nodes.iter().any(|node| node.key == *key));
        for node in &mut self.nodes {
            node.output.relearn(past.filled.entry(node.key.clone()).or_default(), self.today, calendar);
        }
        let is_ready = self.since.is_some_and(|since| calendar.day(since + NEEDED) <= self.today);
        self.tokens.relearn(&mut past.tokens, self.today, is_ready);
    }
}
