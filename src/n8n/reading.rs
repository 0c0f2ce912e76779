//! What is kept of an ended execution. Its data is dropped as soon as this has been taken from it.

use super::{
    execution::{Execution, Status},
    items::Attempts,
    run_data::{NO_SUCH_NODE, REDACTED, RunData},
    workflow::Workflow,
};
use crate::domain::{
    counts::Count,
    error::{self, Context, Failure},
    letter::{Filing, Sighting},
    name::Name,
    polled::swallowed::Tally,
    run::Outcome,
    secret::Masker,
    text,
    time::{Span, Time},
};

/// What the workflow's tuning asks of each green run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// The node whose items are counted.
    pub node: Option<&'a str>,
    /// Whether failed items are counted against a limit.
    pub failed_count: bool,
    /// Whether failed items become dead letters.
    pub letters: bool,
}

impl Wanted<'_> {
    pub fn needs_data(self) -> bool {
        self.node.is_some() || self.failed_count || self.letters
    }
}

/// An ended execution, with all that is needed to read its data.
pub struct Source<'a> {
    pub execution: &'a Execution,
    /// Absent if it is deleted.
    pub workflow: Option<&'a Workflow>,
    /// The execution's page in n8n's editor.
    pub url: String,
    pub wanted: Wanted<'a>,
    pub masker: &'a Masker,
    pub now: Time,
}

/// How a node that can fail without failing the run fared in one green run.
#[derive(Debug)]
pub struct NodeResult {
    pub node: String,
    pub tally: Tally,
    /// One of each kind, the gravest first.
    pub failures: Vec<Failure>,
}

impl NodeResult {
    fn of(attempts: &Attempts, source: &Source, workflow: &Workflow) -> NodeResult {
        let failure = |cause| Failure {
            workflow: workflow.name.clone(),
            workflow_id: Some(workflow.id.clone()),
            cause,
            // The execution itself has not failed, and several of these can be in it.
            execution: None,
            passes_on: None,
            called_by: None,
            is_retry: false,
            url: Some(source.url.clone()),
            at: source.execution.ended_at().map_or(source.now, |at| at.min(source.now)),
            context: Context { credential: attempts.credential(source.masker), ..Context::default() },
        };
        NodeResult {
            node: source.masker.head(&attempts.node.name, 200),
            tally: Tally { failed: attempts.failed.len() as u64, total: attempts.total as u64 },
            failures: attempts.causes(source.masker).into_iter().map(failure).collect(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Reading {
    /// Absent if it counts for nothing.
    pub outcome: Option<Outcome>,
    pub failure: Option<Failure>,
    /// It is green, and its data was read.
    pub was_read: bool,
    pub is_redacted: bool,
    /// Of `expect.node`.
    pub items: Count,
    pub failed_items: Count,
    /// What `items` says, as a sentence that names its node.
    pub items_in_words: Option<String>,
    /// The page of a green run whose data was read.
    pub url: Option<String>,
    /// The first failed item's node and error.
    pub first_failed: Option<String>,
    pub node_results: Vec<NodeResult>,
    pub letters: Vec<Filing>,
    /// What the execution as a whole means to letters, if its data was read for a failure.
    pub sighting: Option<Sighting>,
    /// How long it was running, without any time that it spent waiting. Known only if its data was read.
    pub ran_for: Option<Span>,
}

impl Reading {
    /// Of a green run whose data nobody needs.
    pub fn unread_success() -> Reading {
        Reading { outcome: Some(Outcome::Success), ..Reading::default() }
    }

    pub fn of(source: &Source, data: &RunData) -> Reading {
        match source.execution.status {
            Status::Success => Reading::of_success(source, data),
            _ => Reading::of_failure(source, data),
        }
    }

    fn of_failure(source: &Source, data: &RunData) -> Reading {
        let Source { execution, workflow, masker, now, .. } = *source;
        let by_id = || execution.workflow_id.parse::<Name>().ok();
        let name = workflow.map(|workflow| workflow.name.clone()).or_else(by_id);
        let failure = name.and_then(|name| data.failure(execution, &name, source.url.clone(), masker, now));
        Reading { outcome: failure.as_ref().map(|_| Outcome::Failure), failure, ..Reading::default() }
    }

    fn of_success(source: &Source, data: &RunData) -> Reading {
        let Source { execution, workflow, wanted, masker, .. } = *source;
        let count = |node| data.count(node).map_or_else(|why| Count::Unreadable(why.into()), |n| Count::Read(n as i64));
        let can_wait = workflow.is_some_and(Workflow::can_wait);
        let mut reading = Reading {
            was_read: true,
            items: wanted.node.map(count).unwrap_or_default(),
            items_in_words: wanted.node.map(|node| masker.mask(&count_in_words(node, data))),
            url: Some(source.url.clone()),
            ran_for: if can_wait { Some(data.working_time()) } else { execution.duration() },
            ..Reading::unread_success()
        };
        if let Some(why) = data.unreadable() {
            // Items may have failed that nobody would hear of.
            let can_swallow = workflow.is_some_and(Workflow::can_swallow);
            if can_swallow && (wanted.failed_count || wanted.letters) {
                reading.failed_items = Count::Unreadable(why.into());
            }
            reading.is_redacted = can_swallow && why == REDACTED;
            return reading;
        }
        let attempts = data.attempts();
        reading.failed_items = Count::Read(attempts.iter().map(|node| node.failed.len() as i64).sum());
        let first = attempts.iter().find_map(|node| Some(node.cause(node.failed.first()?, masker)));
        reading.first_failed = first.map(|cause| error::summary(&cause.node, &cause.message));
        if let Some(workflow) = workflow {
            reading.node_results = attempts.iter().map(|node| NodeResult::of(node, source, workflow)).collect();
        }
        if wanted.letters {
            reading.letters = attempts.iter().flat_map(|node| node.filings(masker)).collect();
        }
        reading
    }
}

fn count_in_words(node: &str, data: &RunData) -> String {
    match (data.count(node), data.nearest_node(node)) {
        (Ok(0), _) => format!("{node} gave no items"),
        (Ok(count), _) => format!("{node} gave {}", text::plural(count, "item")),
        (Err(NO_SUCH_NODE), Some(nearest)) => {
            let nearest = text::cut(nearest, 200);
            format!("the workflow has no node named \"{node}\". The nearest is \"{nearest}\"; correct expect.node")
        }
        (Err(why), _) => format!("the items of {node} could not be counted, since {why}"),
    }
}
