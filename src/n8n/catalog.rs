//! The list of workflows. It is the costly request, so it is kept between polls and read again only when it is due.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::{
    client::{Client, Result, WorkflowPage, if_possible},
    workflow::Workflow,
};
use crate::domain::time::{Span, Time};

/// By id.
pub type Workflows = BTreeMap<String, Workflow>;

/// The list is read every this many polls, and at least this often.
const EVERY_POLLS: u32 = 12;
const AT_LEAST_EVERY: Span = Span::mins(5);
const WORKFLOWS_A_PAGE: usize = 100;
const MAX_WORKFLOWS: usize = 40_000;

#[derive(Debug, Default)]
pub struct Catalog {
    pub workflows: Arc<Workflows>,
    pub read_at: Option<Time>,
    polls_since_read: u32,
    /// The versions that executions have named and the list has not, since it was last due.
    strange_versions: HashSet<String>,
    pages: Vec<KnownPage>,
    /// Set once a page of the usual length has been too large.
    page_length: Option<usize>,
}

/// What is needed to ask n8n whether a page has changed, and to do without it if not.
#[derive(Clone, Debug)]
struct KnownPage {
    etag: Option<String>,
    ids: Vec<String>,
    next_cursor: Option<String>,
}

impl Catalog {
    /// Counts a poll that begins at `now`, and says whether it has to read the list.
    pub fn is_due(&mut self, now: Time) -> bool {
        self.polls_since_read += 1;
        let is_recent = self.read_at.is_some_and(|at| (at..at + AT_LEAST_EVERY).contains(&now));
        let is_due = !is_recent || self.polls_since_read >= EVERY_POLLS;
        if is_due {
            self.strange_versions.clear();
        }
        is_due
    }

    /// Notes a version that ran although it is not the listed one, and says whether that is news. Runs of an earlier
    /// version can go on ending for days, and must not have the list read at every poll.
    pub fn note_strange_version(&mut self, version_id: &str) -> bool {
        self.strange_versions.insert(version_id.into())
    }

    /// Reads the list. Those of the `watched` ids that it lacks are asked for one by one, since pages go by offset,
    /// and a change between two can hide a workflow that is still there.
    pub async fn read(&mut self, client: &Client<'_>, watched: &[String], now: Time) -> Result<()> {
        let (pages, mut workflows) = loop {
            let length = self.page_length.unwrap_or(WORKFLOWS_A_PAGE);
            match self.read_pages(client, length).await? {
                Some(whole) => break whole,
                None => {
                    self.page_length = Some((length / 4).max(1));
                    self.pages.clear();
                }
            }
        };
        for id in watched {
            if !workflows.contains_key(id) {
                workflows.extend(client.workflow(id).await?.map(|workflow| (id.clone(), workflow)));
            }
        }
        for workflow in workflows.values_mut() {
            self.fill_in_times(client, workflow, now).await?;
        }
        self.workflows = Arc::new(workflows);
        self.pages = pages;
        self.read_at = Some(now);
        self.polls_since_read = 0;
        Ok(())
    }

    /// Nothing, if a page of this length is too large.
    async fn read_pages(&self, client: &Client<'_>, length: usize) -> Result<Option<(Vec<KnownPage>, Workflows)>> {
        let mut pages: Vec<KnownPage> = Vec::new();
        let mut workflows = Workflows::new();
        while pages.last().is_none_or(|page| page.next_cursor.is_some()) && pages.len() * length < MAX_WORKFLOWS {
            let cursor = pages.last().and_then(|page| page.next_cursor.as_deref());
            let known = self.pages.get(pages.len());
            match client.workflow_page(length, cursor, known.and_then(|page| page.etag.as_deref())).await? {
                WorkflowPage::TooLarge => return Ok(None),
                WorkflowPage::Unchanged => {
                    let kept = known.iter().flat_map(|page| &page.ids).filter_map(|id| self.workflows.get(id));
                    workflows.extend(kept.map(|workflow| (workflow.id.clone(), workflow.clone())));
                    pages.extend(known.cloned());
                }
                WorkflowPage::Read { page, etag } => {
                    let ids = page.data.iter().map(|workflow| workflow.id.clone()).collect();
                    pages.push(KnownPage { etag, ids, next_cursor: page.next_cursor });
                    workflows.extend(page.data.into_iter().map(|workflow| (workflow.id.clone(), workflow)));
                }
            }
        }
        Ok(Some((pages, workflows)))
    }

    /// The list says neither when a workflow was switched off nor when it was published.
    async fn fill_in_times(&self, client: &Client<'_>, workflow: &mut Workflow, now: Time) -> Result<()> {
        let before = self.workflows.get(&workflow.id);
        if !workflow.active {
            workflow.seen_off_at = before.and_then(|before| before.seen_off_at).or(Some(now));
            return Ok(());
        }
        match before {
            Some(before) if before.active && before.version == workflow.version => {
                workflow.published_at = before.published_at;
            }
            None if workflow.triggers.flaw().is_none() => {}
            _ => {
                let whole = if_possible(client.workflow(&workflow.id).await)?;
                workflow.published_at = whole.and_then(|whole| whole.published_at).or(workflow.published_at);
            }
        }
        Ok(())
    }
}
