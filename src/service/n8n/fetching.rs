//! The first step of a poll: asking n8n. Nothing is stored here.

use std::sync::Arc;

use super::{Poll, Step, by_workflow};
use crate::{
    domain::time::{Span, Time},
    n8n::{
        cursor::Cursor,
        execution::{Execution, Mode},
        fetch::{Cache, Fetch, Snapshot},
        history::{self, History},
        rules::{status, triggers},
    },
    service::names,
};

/// How long until the instance's zone, which a restart of n8n can change, is read from a run again.
const ZONE_KEEPS: Span = Span::mins(10);

impl Poll<'_> {
    /// Only the first poll of an instance has a history.
    pub(super) async fn fetch(&mut self, cache: &mut Cache) -> Step<(Option<History>, Snapshot)> {
        let slug = self.instance.name.slug();
        let mut db = self.app.store.read().await?;
        self.set_monitors(db.workflows_of(slug).await?);
        // A report waits for its execution, which may still be running.
        let holds_reports = !db.held_reports(slug).await?.is_empty();
        drop(db);
        if cache.catalog.is_due(self.began) {
            self.read_workflows(cache).await?;
        }
        let mut history = None;
        let mut cursor = std::mem::take(&mut self.cursor);
        if self.memory.cursor.is_none() {
            let past = history.insert(History::fetch(&self.client, &self.workflows, self.began).await?);
            cursor = Cursor::after(&past.listed, self.began);
            self.learn_settings(&past.listed).await?;
        }
        let mut fetch = Fetch::new(self.client, &mut cursor, cache, self.began);
        fetch.news(holds_reports).await?;
        let late = self.about_to_be_late(&fetch.snapshot.first_seen);
        if let Some(due) = late.iter().map(|(_, due)| *due).min() {
            let ids: Vec<_> = late.iter().map(|(id, _)| id.as_str()).collect();
            fetch.search_before_late(&ids, due).await?;
        }
        if !late.is_empty() || fetch.snapshot.first_seen.iter().any(|each| self.is_a_surprise(each)) {
            self.read_workflows(fetch.cache).await?;
        }
        let snapshot = fetch.finish();
        self.cursor = cursor;
        self.learn_settings(&snapshot.ended).await?;
        Ok((history, snapshot))
    }

    /// Reads the list of workflows, unless this poll has. Says whether it did.
    pub(super) async fn read_workflows(&mut self, cache: &mut Cache) -> Step<bool> {
        if cache.catalog.read_at == Some(self.began) {
            return Ok(false);
        }
        let watched: Vec<_> = self.monitors.keys().cloned().collect();
        cache.catalog.read(&self.client, &watched, self.began).await?;
        for workflow in Arc::make_mut(&mut cache.catalog.workflows).values_mut() {
            workflow.name = names::without_secrets(self.config, &workflow.name);
        }
        self.workflows = cache.catalog.workflows.clone();
        Ok(true)
    }

    /// The ids of the workflows that these executions do not save from being late, and since when each is due.
    fn about_to_be_late(&self, first_seen: &[Execution]) -> Vec<(String, Time)> {
        let mut executions = by_workflow(first_seen, |each| &each.workflow_id);
        let mut late = Vec::new();
        for (workflow, monitor) in self.watched() {
            let watch = self.watch(workflow);
            if status::about_to_be_late(&watch, monitor).is_some() {
                let mut monitor = monitor.clone();
                triggers::note(&watch, &mut monitor, &executions.remove(workflow.id.as_str()).unwrap_or_default());
                late.extend(status::about_to_be_late(&watch, &monitor).map(|due| (workflow.id.clone(), due)));
            }
        }
        late
    }

    /// Whether an execution shows that the list of workflows may be out of date.
    fn is_a_surprise(&self, execution: &Execution) -> bool {
        let Some(workflow) = self.workflows.get(&execution.workflow_id) else { return execution.mode != Mode::Manual };
        let is_live = matches!(execution.mode, Mode::Trigger | Mode::Webhook);
        let was_thought_off = !workflow.active && !self.memory.told_running.contains(&workflow.id);
        let monitor = self.monitors.get(&workflow.id);
        let was_thought_flawed = execution.mode == Mode::Trigger && monitor.is_some_and(|it| it.cannot_run());
        is_live && !self.instance.ignores(workflow) && (was_thought_off || (workflow.active && was_thought_flawed))
    }

    /// Learns from executions what the API does not say: whether successes are saved, and the instance's zone.
    async fn learn_settings(&mut self, executions: &[Execution]) -> Step<()> {
        self.memory.saves_successes |= history::shows_successes(executions, &self.workflows);
        let is_recent = self.memory.zone_read_at.is_some_and(|at| (at..at + ZONE_KEEPS).contains(&self.began));
        if self.instance.timezone.is_none()
            && !is_recent
            && let Some(zone) = history::learn_zone(&self.client, executions, &self.workflows).await?
        {
            self.memory.zone = Some(zone);
            self.memory.zone_read_at = Some(self.began);
        }
        Ok(())
    }
}
