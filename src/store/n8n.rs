//! What is kept of n8n instances: each one's memory, its workflows' subjects, and reports that wait for a poll.

use std::collections::HashMap;

use super::{Db, Result, Tx, subjects::SELECT};
use crate::{
    domain::{
        counts::Counts,
        polled::publishing::Versions,
        run::{Outcome, Report, Signal},
        subject::{Origin, Subject, Type},
        time::Time,
    },
    n8n::memory::Memory,
};

/// The end of a run, as the workflow itself reported it.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct HeldReport {
    pub subject_id: i64,
    pub rid: String,
    pub outcome: Outcome,
    pub counts: Counts,
    pub at: Time,
}

/// How the id starts that a report is given if it has none.
const MADE_UP: &str = "ping ";

impl HeldReport {
    pub fn lacks_rid(&self) -> bool {
        self.rid.starts_with(MADE_UP)
    }
}

#[derive(sqlx::FromRow)]
pub struct Linked {
    pub instance: String,
    pub workflow_id: String,
    pub own_slug: String,
    #[sqlx(flatten)]
    pub subject: Subject,
}

impl Db {
    /// How often it has been saved, and the memory.
    pub async fn memory_of(&mut self, instance: &str) -> Result<(i64, Memory)> {
        let sql = "SELECT serial, memory FROM n8n_instance WHERE instance = $1";
        Ok(self.first(sql, args![instance]).await?.unwrap_or_default())
    }

    pub async fn workflows_of(&mut self, instance: &str) -> Result<Vec<Linked>> {
        self.linked("instance", &[instance]).await
    }

    /// An imported workflow keeps its id, so several instances can have it.
    pub async fn workflows_with_ids(&mut self, workflow_ids: &[&str]) -> Result<Vec<Linked>> {
        self.linked("workflow_id", workflow_ids).await
    }

    /// The monitor that each slug names: the one with that slug or, unless that is watched, the one that watches a
    /// workflow of that name.
    pub async fn monitors_named(&mut self, slugs: &[&str]) -> Result<HashMap<String, Subject>> {
        let found = self.subjects_by_slug(Type::Monitor, slugs).await?.into_iter();
        let mut found: HashMap<_, _> = found.map(|subject| (subject.slug.clone(), subject)).collect();
        let rest: Vec<_> =
            slugs.iter().copied().filter(|slug| !found.get(*slug).is_some_and(Subject::is_watched)).collect();
        let workflows = self.linked("own_slug", &rest).await?.into_iter();
        found.extend(
            workflows.filter(|each| each.subject.origin == Origin::N8n).map(|each| (each.own_slug, each.subject)),
        );
        Ok(found)
    }

    async fn linked(&mut self, column: &str, values: &[&str]) -> Result<Vec<Linked>> {
        let sql = format!(
            "{SELECT}, instance, workflow_id, own_slug FROM batch(wanted) CROSS JOIN n8n_workflow
             JOIN subject ON subject.id = subject_id WHERE {column} = wanted ORDER BY subject.id"
        );
        self.over(&sql, args![], values.iter().map(|value| args![*value]).collect()).await
    }

    /// Nothing, if none are stored or they cannot be read. The next publishing then starts afresh.
    pub async fn versions_of(&mut self, subject_id: i64) -> Result<Option<Versions>> {
        let sql = "SELECT versions FROM n8n_version WHERE subject_id = $1";
        let json: Option<String> = self.value(sql, args![subject_id]).await?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    /// Oldest first.
    pub async fn held_reports(&mut self, instance: &str) -> Result<Vec<HeldReport>> {
        let sql =
            "SELECT n8n_report.* FROM n8n_workflow JOIN n8n_report USING (subject_id) WHERE instance = $1 ORDER BY at";
        self.all(sql, args![instance]).await
    }
}

impl Tx {
    /// Saves it, unless someone has since it was read with `serial`. Says whether it did.
    pub async fn save_memory(&mut self, instance: &str, serial: i64, memory: &Memory) -> Result<bool> {
        let sql = "INSERT INTO n8n_instance VALUES ($1, $2 + 1, $3) ON CONFLICT (instance)
            DO UPDATE SET serial = excluded.serial, memory = excluded.memory WHERE n8n_instance.serial = $2";
        Ok(self.execute(sql, args![instance, serial, memory]).await? > 0)
    }

    /// Forgets every other instance, so that one that returns starts with a first poll.
    pub async fn keep_instances(&mut self, kept: &[&str]) -> Result<()> {
        let stored: Vec<String> = self.values("SELECT instance FROM n8n_instance", args![]).await?;
        for instance in stored.iter().filter(|instance| !kept.contains(&instance.as_str())) {
            self.execute("DELETE FROM n8n_instance WHERE instance = $1", args![instance]).await?;
        }
        Ok(())
    }

    /// Lets go of the execution ids of an instance's failures from before `reset_at`, since n8n is giving those ids
    /// to other executions. `pages` is how the address of each of its workflows starts.
    pub async fn forget_execution_ids(&mut self, instance: &str, pages: &str, reset_at: Time) -> Result<()> {
        let sql = "UPDATE occurrence SET execution = NULL, passes_on = NULL WHERE at < $3
            AND (subject_id IN (SELECT subject_id FROM n8n_workflow WHERE instance = $1)
                OR substr(url, 1, length($2)) = $2)";
        self.execute(sql, args![instance, pages, reset_at]).await.map(drop)
    }

    pub async fn save_versions(&mut self, subject_id: i64, versions: &Versions) -> Result<()> {
        let sql = "INSERT INTO n8n_version VALUES ($1, $2)
            ON CONFLICT (subject_id) DO UPDATE SET versions = excluded.versions";
        let json = serde_json::json!(versions).to_string();
        self.execute(sql, args![subject_id, json]).await.map(drop)
    }

    /// Gives a workflow this subject, in place of any that either had.
    pub async fn link_workflow(&mut self, instance: &str, workflow_id: &str, subject_id: i64) -> Result<()> {
        let unlink = "DELETE FROM n8n_workflow WHERE subject_id = $1 OR (instance = $2 AND workflow_id = $3)";
        for sql in [unlink, "INSERT INTO n8n_workflow VALUES ($1, $2, $3, '')"] {
            self.execute(sql, args![subject_id, instance, workflow_id]).await?;
        }
        Ok(())
    }

    /// By the subject's id.
    pub async fn name_workflows(&mut self, slugs: &[(i64, &str)]) -> Result<()> {
        let sql = "UPDATE n8n_workflow SET own_slug = batch.slug FROM batch(id, slug) WHERE subject_id = batch.id";
        self.execute_over(sql, args![], slugs.iter().map(|(id, slug)| args![*id, *slug]).collect()).await
    }

    /// Keeps the end of a run for the next poll. n8n itself says when a run starts.
    pub async fn hold_report(&mut self, subject_id: i64, report: &Report) -> Result<()> {
        let Signal::End(outcome) = report.signal else { return Ok(()) };
        let rid = report.rid.clone().unwrap_or_else(|| format!("{MADE_UP}{:016x}", fastrand::u64(..)));
        let held = [HeldReport { subject_id, rid, outcome, counts: report.counts.clone(), at: report.at }];
        save!(self, "n8n_report", held.iter(), [subject_id, rid], [outcome, counts, at]).await
    }

    pub async fn drop_reports(&mut self, reports: &[HeldReport]) -> Result<()> {
        let sql =
            "DELETE FROM n8n_report WHERE (subject_id, rid) IN (SELECT subject_id, rid FROM batch(subject_id, rid))";
        self.execute_over(sql, args![], reports.iter().map(|held| args![held.subject_id, held.rid]).collect()).await
    }
}
