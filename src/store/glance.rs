//! What the dashboard and the metrics read beyond the lists: counts, tags, and many monitors' runs at once.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::{Counter, Db, Result};
use crate::domain::{
    letter,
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

    pub async fn letters_by_status(&mut self) -> Result<HashMap<letter::Status, i64>> {
        Ok(self.all("SELECT status, count(*) FROM letter GROUP BY status", args![]).await?.into_iter().collect())
    }

    /// The tags of the watched subjects.
    pub async fn tags(&mut self) -> Result<BTreeSet<String>> {
        /// Reading the whole of the rules would parse every cron line.
        #[derive(Deserialize)]
        struct Tagged {
            tags: Vec<String>,
        }
        let sql = r#"SELECT DISTINCT rules FROM subject WHERE origin <> 'implied' AND rules LIKE '%"tags":%'"#;
        let rules: Vec<String> = self.values(sql, args![]).await?;
        Ok(rules.iter().flat_map(|rules| serde_json::from_str(rules)).flat_map(|rules: Tagged| rules.tags).collect())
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
