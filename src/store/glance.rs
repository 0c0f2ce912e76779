//! What the dashboard and the metrics read beyond the lists: counts, tags, and many monitors' runs at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::{Counter, Db, Result, page::Select, subjects};
use crate::domain::{
    letter,
    name::Pattern,
    run::Run,
    subject::Subject,
    time::{Span, Time},
};

/// What waits for a person.
#[derive(Clone, Copy, Debug, Default, sqlx::FromRow)]
pub struct Open {
    pub incidents: i64,
    pub errors: i64,
    pub letters: i64,
}

/// As much of a subject as a pattern looks at.
#[derive(Debug)]
pub struct Label {
    pub name: String,
    slug: String,
    tags: Vec<String>,
}

impl Label {
    pub fn matches(&self, pattern: &Pattern) -> bool {
        pattern.matches(&self.name, &self.slug, &self.tags)
    }
}

/// The tags in stored rules. Reading the whole of them would parse every cron line.
fn tags_in(rules: &str) -> Vec<String> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Tagged {
        tags: Vec<String>,
    }
    serde_json::from_str::<Tagged>(rules).unwrap_or_default().tags
}

#[derive(sqlx::FromRow)]
struct RunOf {
    subject_id: i64,
    #[sqlx(flatten)]
    run: Run,
}

impl Db {
    /// Each count stops at `most`.
    pub async fn open(&mut self, most: i64) -> Result<Open> {
        let count = |table, condition| {
            format!("(SELECT count(*) FROM (SELECT 1 FROM {table} WHERE {condition} LIMIT $1) AS found) AS {table}s")
        };
        let counts = [
            count("incident", "resolved_at IS NULL"),
            count("error", "resolved_at IS NULL"),
            count("letter", "status IN ('waiting', 'uncertain')"),
        ];
        Ok(self.first(&format!("SELECT {}", counts.join(", ")), args![most]).await?.unwrap_or_default())
    }

    /// How many watched subjects have each status.
    pub async fn subjects_by_status(&mut self) -> Result<Vec<(String, i64)>> {
        let sql = "SELECT status, count(*) FROM subject WHERE origin <> 'implied' GROUP BY status ORDER BY status";
        self.all(sql, args![]).await
    }

    /// As `subjects_by_status`, for those that the filter's search and tag leave.
    pub async fn subjects_by_status_among(&mut self, filter: &subjects::Filter) -> Result<Vec<(String, i64)>> {
        let select = Select::new("SELECT status, rules FROM subject").when(Some("origin <> 'implied'")).found_by(
            filter.search.as_deref(),
            "subject.id",
            None,
        );
        let found: Vec<(String, String)> = select.fetch(self, "id", i64::MAX).await?;
        let mut counts = BTreeMap::new();
        for (status, rules) in found {
            if filter.tag.as_ref().is_none_or(|tag| tags_in(&rules).iter().any(|own| own.eq_ignore_ascii_case(tag))) {
                *counts.entry(status).or_default() += 1;
            }
        }
        Ok(counts.into_iter().collect())
    }

    /// Every subject that a silence could hold back, by slug.
    pub async fn labels(&mut self) -> Result<Vec<Label>> {
        let rows: Vec<(String, String, String)> =
            self.all("SELECT name, slug, rules FROM subject ORDER BY slug", args![]).await?;
        Ok(rows.into_iter().map(|(name, slug, rules)| Label { name, slug, tags: tags_in(&rules) }).collect())
    }

    pub async fn letter_owners(&mut self) -> Result<Vec<String>> {
        self.values("SELECT DISTINCT owner FROM letter WHERE owner IS NOT NULL ORDER BY owner LIMIT 200", args![]).await
    }

    pub async fn letters_by_status(&mut self) -> Result<HashMap<letter::Status, i64>> {
        Ok(self.all("SELECT status, count(*) FROM letter GROUP BY status", args![]).await?.into_iter().collect())
    }

    /// The tags of the watched subjects.
    pub async fn tags(&mut self) -> Result<BTreeSet<String>> {
        let sql = r#"SELECT DISTINCT rules FROM subject WHERE origin <> 'implied' AND rules LIKE '%"tags":%'"#;
        let rules: Vec<String> = self.values(sql, args![]).await?;
        Ok(rules.iter().flat_map(|rules| tags_in(rules)).collect())
    }

    /// Each monitor's last `most` runs, oldest first and without their logs.
    pub async fn recent_runs(&mut self, monitors: &[&Subject], most: i64) -> Result<HashMap<i64, Vec<Run>>> {
        let sql = "WITH RECURSIVE chain AS (
                SELECT run.*, 1 AS depth FROM batch(id) CROSS JOIN run WHERE run.id = batch.id
                UNION ALL
                SELECT run.*, depth + 1 FROM chain JOIN run ON run.id = chain.previous WHERE depth < $1
            )
            SELECT *, CAST(NULL AS TEXT) AS log FROM chain ORDER BY id";
        let starts = monitors.iter().map(|monitor| args![monitor.state.runs.last]).collect();
        let mut runs = HashMap::<_, Vec<_>>::new();
        for RunOf { subject_id, run } in self.over(sql, args![most], starts).await? {
            runs.entry(subject_id).or_default().push(run);
        }
        Ok(runs)
    }

    /// For each UTC day from that of `since` on: its midnight, its runs, and how many of them were bad.
    /// Runs that are not rolled up yet are counted too, so that reading needs no write.
    pub async fn daily_outcomes(&mut self, monitor: &Subject, since: Time) -> Result<Vec<(Time, i64, i64)>> {
        let fresh = "run.id > (SELECT coalesce(max(last), 0) FROM counter WHERE name = $5)";
        let sql = format!(
            "WITH RECURSIVE chain AS (
                SELECT previous, ended_at, problem FROM run WHERE id = $1 AND {fresh}
                UNION ALL
                SELECT run.previous, run.ended_at, run.problem FROM chain JOIN run ON run.id = chain.previous
                WHERE {fresh}
            )
            SELECT day * $4, CAST(sum(runs) AS BIGINT), CAST(sum(failures) AS BIGINT) FROM (
                SELECT day, runs, failures FROM daily WHERE subject_id = $2 AND day >= $3 / $4
                UNION ALL
                SELECT ended_at / $4, count(*), count(problem) FROM chain GROUP BY 1
            ) AS days WHERE day >= $3 / $4 GROUP BY day ORDER BY day"
        );
        self.all(&sql, args![monitor.state.runs.last, monitor.id, since, Span::days(1), Counter::RolledUp.as_str()])
            .await
    }
}
