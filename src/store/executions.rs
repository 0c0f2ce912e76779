//! Which n8n executions belong to which letters, and the good runs that may have done a letter's work.

use super::{
    Db, Result, Tx,
    letters::{COLUMNS, SUBJECT},
};
use crate::domain::{letter::Letter, time::Time};

const OPEN: &str = "letter.execution IS NOT NULL AND letter.closed_at IS NULL";

/// A failed execution's place in a letter.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Link {
    pub instance: String,
    pub execution_id: i64,
    pub workflow_id: String,
    pub started_at: Option<Time>,
    pub letter_id: i64,
    pub error_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct GoodRun {
    pub execution_id: i64,
    pub subject_id: i64,
    pub is_read: bool,
}

/// What has become of an error's letters.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, sqlx::FromRow)]
pub struct Outcomes {
    pub failed: i64,
    pub recovered: i64,
    pub waiting: i64,
}

impl Db {
    pub async fn link_of(&mut self, instance: &str, execution_id: u64) -> Result<Option<Link>> {
        let sql = "SELECT * FROM letter_execution WHERE instance = $1 AND execution_id = $2";
        self.first(sql, args![instance, execution_id as i64]).await
    }

    pub async fn executions_of(&mut self, letter_id: i64, workflow_id: &str) -> Result<Vec<u64>> {
        let sql = "SELECT execution_id FROM letter_execution WHERE letter_id = $1 AND workflow_id = $2";
        Ok(self.values::<i64>(sql, args![letter_id, workflow_id]).await?.into_iter().map(|id| id as u64).collect())
    }

    /// The workflow's open letter for the executions that do this `work`.
    pub async fn letter_for_work(&mut self, subject_id: i64, work: &str) -> Result<Option<Letter>> {
        let sql = format!(
            "{COLUMNS} FROM letter {SUBJECT} WHERE merge_key = $2 AND letter.subject_id + 0 = $1 AND closed_at IS NULL"
        );
        self.first(&sql, args![subject_id, work]).await
    }

    /// Nothing if the workflow has no open letter of an execution. Else until when its good runs must be read.
    pub async fn watch_of(&mut self, subject_id: i64) -> Result<Option<Time>> {
        let sql = format!(
            "SELECT coalesce((SELECT max(watch_until) FROM letter WHERE subject_id = $1 AND {OPEN}), 0)
             FROM letter WHERE subject_id = $1 AND {OPEN} LIMIT 1"
        );
        self.value(&sql, args![subject_id]).await
    }

    /// The letters of executions whose replays have no known outcome.
    pub async fn unsettled_letters(&mut self) -> Result<Vec<Letter>> {
        let sql = format!(
            "{COLUMNS} FROM letter {SUBJECT}
             WHERE letter.status IN ('replaying', 'uncertain') AND execution NOT LIKE '%\"sent\":null%' AND NOT in_flight"
        );
        self.all(&sql, args![]).await
    }

    /// The next few waiting letters of executions, after the id `after`, that have no automatic replay ahead.
    pub async fn unplanned_letters(&mut self, after: i64) -> Result<Vec<Letter>> {
        let sql = format!(
            "{COLUMNS} FROM letter {SUBJECT} WHERE letter.id > $1 AND letter.status = 'waiting'
             AND execution IS NOT NULL AND letter.wake_at IS NULL ORDER BY letter.id LIMIT 1000"
        );
        self.all(&sql, args![after]).await
    }

    /// Oldest first.
    pub async fn good_runs(&mut self, instance: &str) -> Result<Vec<GoodRun>> {
        self.all("SELECT * FROM good_run WHERE instance = $1 ORDER BY execution_id", args![instance]).await
    }

    /// The errors of an instance's workflows that are over: people have heard of them, no letter of theirs is open,
    /// and the workflow has recovered since or a letter has been resolved. A good run does not end a swallowed one.
    pub async fn errors_that_are_over(&mut self, instance: &str) -> Result<Vec<i64>> {
        let letters = "SELECT 1 FROM letter_execution AS link JOIN letter ON letter.id = link.letter_id
            WHERE link.error_id = error.id";
        let incidents = "SELECT 1 FROM incident WHERE incident.subject_id = error.subject_id";
        let sql = format!(
            "SELECT id FROM error WHERE resolved_at IS NULL AND untold = 0 AND NOT swallowed
             AND EXISTS (SELECT 1 FROM occurrence WHERE error_id = error.id AND execution IS NOT NULL)
             AND NOT EXISTS ({incidents} AND resolved_at IS NULL AND kind = 'failed')
             AND NOT EXISTS ({letters} AND letter.closed_at IS NULL)
             AND (EXISTS ({letters} AND letter.status = 'resolved' AND letter.closed_at >= error.last_seen_at) OR (
                subject_id IN (SELECT subject_id FROM n8n_workflow WHERE instance = $1)
                AND EXISTS ({incidents} AND kind = 'failed' AND resolved_at >= error.last_seen_at)))
             LIMIT 1000"
        );
        self.values(&sql, args![instance]).await
    }

    /// Whether none of an error's letters is open, and n8n has done the work of one since the error was last seen.
    pub async fn is_made_good(&mut self, error_id: i64) -> Result<bool> {
        let letters = "SELECT 1 FROM letter_execution AS link JOIN letter ON letter.id = link.letter_id
            WHERE link.error_id = error.id";
        let sql = format!(
            "SELECT id FROM error WHERE id = $1 AND NOT EXISTS ({letters} AND letter.closed_at IS NULL)
             AND EXISTS ({letters} AND letter.closed_at >= error.last_seen_at
                AND EXISTS (SELECT 1 FROM letter_event WHERE letter_id = letter.id AND event = 'confirmed'))"
        );
        Ok(self.value::<i64>(&sql, args![error_id]).await?.is_some())
    }

    pub async fn outcomes_of(&mut self, error_id: i64) -> Result<Outcomes> {
        let sql = "SELECT count(*) AS failed, count(*) FILTER (WHERE status = 'resolved') AS recovered,
                count(*) FILTER (WHERE closed_at IS NULL) AS waiting
            FROM letter WHERE id IN (SELECT letter_id FROM letter_execution WHERE error_id = $1)";
        Ok(self.first(sql, args![error_id]).await?.unwrap_or_default())
    }
}

impl Tx {
    pub async fn save_link(&mut self, link: &Link) -> Result<()> {
        save!(
            self,
            "letter_execution",
            [link].iter(),
            [instance, execution_id],
            [workflow_id, started_at, letter_id, error_id]
        )
        .await
    }

    pub async fn unlink_letter(&mut self, letter_id: i64) -> Result<()> {
        self.execute("DELETE FROM letter_execution WHERE letter_id = $1", args![letter_id]).await.map(drop)
    }

    /// Gives one letter's executions to another.
    pub async fn move_links(&mut self, from: i64, to: i64) -> Result<()> {
        self.execute("UPDATE letter_execution SET letter_id = $2 WHERE letter_id = $1", args![from, to]).await.map(drop)
    }

    /// Only for a letter that nobody has touched, and that another stands for.
    pub async fn delete_letter(&mut self, id: i64) -> Result<()> {
        for table in ["letter_execution", "letter_event", "letter_body"] {
            self.execute(&format!("DELETE FROM {table} WHERE letter_id = $1"), args![id]).await?;
        }
        self.execute("DELETE FROM letter WHERE id = $1", args![id]).await.map(drop)
    }

    /// As `LoggedError::count` has it, the next failure of such an error is a repeat and not a return.
    pub async fn resolve_by_themselves(&mut self, error_ids: &[i64], now: Time) -> Result<()> {
        let sql = "UPDATE error SET status = 'resolved', resolved_at = $1, resolved_itself = TRUE
            WHERE id IN (SELECT id FROM batch(id))";
        self.execute_over(sql, args![now], error_ids.iter().map(|id| args![*id]).collect()).await
    }

    /// One that has been read stays so.
    pub async fn note_good_run(&mut self, instance: &str, run: &GoodRun) -> Result<()> {
        let sql = "INSERT INTO good_run VALUES ($1, $2, $3, $4)
            ON CONFLICT (instance, execution_id) DO UPDATE SET is_read = good_run.is_read OR excluded.is_read";
        self.execute(sql, args![instance, run.execution_id, run.subject_id, run.is_read]).await.map(drop)
    }

    /// Forgets the good runs that have been read, up to the id `settled`, and those that no letter waits for.
    pub async fn forget_good_runs(&mut self, instance: &str, settled: u64) -> Result<()> {
        let sql = format!(
            "DELETE FROM good_run WHERE instance = $1 AND ((is_read AND execution_id <= $2) OR NOT EXISTS (
                SELECT 1 FROM letter WHERE letter.subject_id = good_run.subject_id AND {OPEN} AND watch_until IS NOT NULL))"
        );
        self.execute(&sql, args![instance, settled as i64]).await.map(drop)
    }
}
