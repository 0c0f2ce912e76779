//! What failed inside a green run: items that a node let pass, and the calls of an AI agent.

use std::cmp::Reverse;

use super::{
    failure::{self, Given},
    node::{Node, OnError},
    run_data::{Pass, RunData, error_of, read},
};
use crate::domain::{
    class::Class,
    error::{Cause, Credential},
    json::{Json, word},
    letter::{Filing, Payload},
    secret::Masker,
    text,
};

/// How many of a node's failed items are looked at in one run, and how many different failures among them are logged.
const MAX_COMPARED: usize = 200;
const MAX_CAUSES: usize = 3;

/// One node that can fail without failing the run, over all its passes.
pub struct Attempts<'a> {
    pub node: &'a Node,
    /// How many items it was given, or how often it was called.
    pub total: usize,
    pub failed: Vec<FailedItem<'a>>,
}

pub struct FailedItem<'a> {
    error: Option<Json<'a>>,
    /// What the node was given. The error item itself can lack the data.
    input: Option<Json<'a>>,
}

impl<'a> FailedItem<'a> {
    fn new(error: Option<Json<'a>>, item: Option<&Json<'a>>) -> FailedItem<'a> {
        FailedItem { error, input: item.and_then(|item| item.get("json")) }
    }

    /// An item that came in with an error failed earlier, and is only passing through.
    fn failed_here(&self) -> bool {
        let earlier = self.input.and_then(|input| input.get("error"));
        self.error.is_some_and(|error| earlier.is_none_or(|earlier| earlier.raw() != error.raw()))
    }
}

impl Attempts<'_> {
    pub fn cause(&self, item: &FailedItem, masker: &Masker) -> Cause {
        failure::cause(item.error, Given { node: Some(self.node.name.clone()), ..Given::default() }, masker)
    }

    /// Its different failures: a refused credential first, and then the commonest.
    pub fn causes(&self, masker: &Masker) -> Vec<Cause> {
        let mut groups: Vec<(String, Cause, usize)> = Vec::new();
        // A credential can expire half way through a batch, so the look is spread over all of it.
        for item in self.failed.iter().rev().step_by(self.failed.len().div_ceil(MAX_COMPARED).max(1)) {
            let cause = self.cause(item, masker);
            let fingerprint = cause.fingerprint();
            match groups.iter_mut().find(|(known, ..)| *known == fingerprint) {
                Some((.., count)) => *count += 1,
                None => groups.push((fingerprint, cause, 1)),
            }
        }
        groups.sort_by_key(|(_, cause, count)| (cause.class != Class::Auth, Reverse(*count)));
        groups.into_iter().take(MAX_CAUSES).map(|(_, cause, _)| cause).collect()
    }

    pub fn credential(&self, masker: &Masker) -> Option<Credential> {
        failure::credential_in(self.failed.first()?.error, masker).or_else(|| self.node.credential(masker))
    }

    /// A dead letter for each failed item. An agent's call has no item that could be sent again.
    pub fn filings(&self, masker: &Masker) -> Vec<Filing> {
        let filing = |item: &FailedItem| {
            let item_id = word(item.input.and_then(|input| input.get("id"))).map(|id| text::cut(&id, 250));
            Filing::new(item_id, item.input.map(|input| Payload::new(input.raw())), self.cause(item, masker))
        };
        self.failed.iter().filter(|_| !self.node.is_called_by_ai()).map(filing).collect()
    }
}

impl RunData<'_> {
    /// Each node that ran and can fail without failing the run. A report to flowwatch is not the user's item.
    pub fn attempts(&self) -> Vec<Attempts<'_>> {
        let ran = || self.nodes.iter().filter_map(|node| Some((node, self.passes.get(&node.name)?)));
        let mut all = Vec::new();
        for (node, passes) in ran() {
            if node.on_error != OnError::StopWorkflow && !node.is_called_by_ai() && !node.reports() {
                let failed: Vec<_> = passes.iter().flat_map(|pass| self.failed_items(node, pass)).collect();
                let given: usize = passes.iter().map(|pass| self.input_of(node, pass).len()).sum();
                all.push(Attempts { node, total: given.max(failed.len()), failed });
            }
        }
        // A model that takes its agent down with it is one failure, and the agent's items stand for it.
        let failed_nodes: Vec<_> = all.iter().filter(|it| !it.failed.is_empty()).map(|it| &it.node.name).collect();
        let caller_failed = |pass: &Pass| pass.source().is_some_and(|by| failed_nodes.contains(&&by.previous_node));
        for (node, passes) in ran().filter(|(node, _)| node.is_called_by_ai()) {
            let failed = passes.iter().filter(|pass| pass.error.is_some() && !caller_failed(pass));
            let failed = failed.map(|pass| FailedItem::new(pass.error, None)).collect();
            all.push(Attempts { node, total: passes.len(), failed });
        }
        all
    }

    fn failed_items<'a>(&'a self, node: &Node, pass: &'a Pass) -> Vec<FailedItem<'a>> {
        let inputs = self.input_of(node, pass);
        if pass.error.is_some() {
            return inputs.iter().map(|input| FailedItem::new(pass.error, Some(input))).collect();
        }
        // A Code node that runs once fails with one item for them all, which is paired with none or with the first.
        let is_for_all = node.runs_once() && pass.outputs().iter().flatten().flatten().count() == 1;
        let paired = |output: &Json<'a>| {
            let mut sources: Vec<_> = match is_for_all {
                true => inputs.iter().map(Some).collect(),
                false => paired_indexes(*output).into_iter().map(|at| inputs.get(at)).collect(),
            };
            sources.resize(sources.len().max(1), None);
            let error = error_of(*output);
            sources.into_iter().map(move |input| FailedItem::new(error, input))
        };
        match (node.on_error, pass.outputs().len()) {
            (OnError::ContinueErrorOutput, outputs @ 2..) => pass.output(outputs - 1).iter().flat_map(paired).collect(),
            (OnError::ContinueRegularOutput, _) => {
                let with_error = pass.output(0).iter().filter(|output| error_of(**output).is_some());
                with_error.flat_map(paired).filter(FailedItem::failed_here).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The items that a pass was given.
    fn input_of(&self, node: &Node, pass: &Pass) -> &[Json<'_>] {
        let Some(source) = pass.source() else { return &[] };
        let passes_before = self.passes.get(&source.previous_node);
        let Some(before) = passes_before.and_then(|all| all.get(source.previous_node_run.unwrap_or(0))) else {
            return &[];
        };
        // After a tool call an Agent records output 0 as its source, whichever output fed it.
        let recorded = source.previous_node_output.unwrap_or(0);
        let wired = self.connections.outputs_between(&source.previous_node, &node.name);
        if wired.is_empty() || wired.contains(&recorded) {
            return before.output(recorded);
        }
        wired.into_iter().map(|output| before.output(output)).find(|items| !items.is_empty()).unwrap_or_default()
    }
}

/// Which input items an output came from. `pairedItem` is a number, an object or a list of them.
fn paired_indexes(item: Json) -> Vec<usize> {
    let index = |paired: Json| word(paired.get("item").or(Some(paired)))?.parse().ok();
    let paired = item.get("pairedItem").map(|paired| read::<Option<Vec<Json>>>(Some(paired)).unwrap_or(vec![paired]));
    paired.into_iter().flatten().filter_map(index).collect()
}
