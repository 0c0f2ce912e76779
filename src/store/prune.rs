//! Deleting what retention has passed, a small batch at a time. Nothing that is open is ever deleted.

use super::{Counter, Result, Tx};
use crate::domain::time::Time;

const BATCH: usize = 1000;

/// What is finished, where it lives, and the tables that hang on it.
#[derive(Clone, Copy)]
pub struct Finished {
    table: &'static str,
    key: &'static str,
    /// True of what may go, given the cut-off as `$1`.
    condition: &'static str,
    dependants: &'static [(&'static str, &'static str)],
}

const fn finished(table: &'static str, key: &'static str, condition: &'static str) -> Finished {
    Finished { table, key, condition, dependants: &[] }
}

pub const LETTERS: Finished = Finished {
    dependants: &[("letter_body", "letter_id"), ("letter_event", "letter_id"), ("letter_execution", "letter_id")],
    ..finished("letter", "id", "closed_at <= $1")
};
pub const ERRORS: Finished =
    Finished { dependants: &[("occurrence", "error_id")], ..finished("error", "id", "resolved_at <= $1") };
pub const ALERTS: Finished = Finished {
    dependants: &[("delivery", "alert_id"), ("posted", "alert_id"), ("press", "alert_id")],
    ..finished(
        "alert",
        "id",
        "delivered_at <= $1 AND NOT EXISTS (SELECT 1 FROM delivery WHERE alert_id = id AND state = 'pending')
            AND (incident_id IS NULL OR NOT EXISTS (
                SELECT 1 FROM posted JOIN incident ON incident.id = incident_id
                WHERE alert_id = alert.id AND resolved_at IS NULL))",
    )
};
pub const INCIDENTS: Finished = finished("incident", "id", "resolved_at <= $1");
pub const OCCURRENCES: Finished = finished("occurrence", "id", "at <= $1");
pub const KEYS: Finished = finished("idempotency_key", "scope, key", "lease_until IS NULL AND changed_at <= $1");
pub const SILENCES: Finished = finished("silence", "id", "ends_at <= $1");
pub const CREDENTIALS: Finished = finished("credential", "id", "ends_at <= $1");
pub const LOGIN_FAILURES: Finished = finished("login_failure", "counter", "failed_at <= $1");
pub const STRANGERS: Finished = finished("stranger", "slug", "seen_at <= $1");

impl Tx {
    /// Deletes one batch of what was finished by `cutoff`. Says whether more may be left.
    pub async fn prune(&mut self, what: Finished, cutoff: Time) -> Result<bool> {
        let Finished { table, key, condition, dependants } = what;
        let select = format!("SELECT {key} FROM {table} WHERE {condition} LIMIT {BATCH}");
        if dependants.is_empty() {
            let delete = format!("DELETE FROM {table} WHERE ({key}) IN ({select})");
            return Ok(self.execute(&delete, args![cutoff]).await? == BATCH as u64);
        }
        let ids: Vec<i64> = self.values(&select, args![cutoff]).await?;
        self.delete(what, &ids).await?;
        Ok(ids.len() == BATCH)
    }

    /// Deletes the rows with these ids, and those that hang on them.
    pub async fn delete(&mut self, what: Finished, ids: &[i64]) -> Result<()> {
        for (table, column) in what.dependants.iter().chain([&(what.table, what.key)]) {
            let sql = format!("DELETE FROM {table} WHERE {column} IN (SELECT id FROM batch(id))");
            self.execute_over(&sql, args![], ids.iter().map(|id| args![*id]).collect()).await?;
        }
        Ok(())
    }

    /// The oldest runs after the id `after` that the daily figures include: their ids, monitors and ends.
    pub async fn oldest_runs(&mut self, after: i64) -> Result<Vec<(i64, i64, Time)>> {
        let reported = *self.counter(Counter::Reported).await?;
        let rolled_up = reported.min(*self.counter(Counter::RolledUp).await?);
        let sql = "SELECT id, subject_id, ended_at FROM run WHERE id > $1 AND id <= $2 ORDER BY id LIMIT 2000";
        self.all(sql, args![after, rolled_up]).await
    }

    pub async fn delete_runs(&mut self, ids: &[i64]) -> Result<()> {
        let logs = "DELETE FROM run_log WHERE (subject_id, number) IN (
            SELECT subject_id, number FROM batch(id) CROSS JOIN run WHERE run.id = batch.id)";
        for sql in [logs, "DELETE FROM run WHERE id IN (SELECT id FROM batch(id))"] {
            self.execute_over(sql, args![], ids.iter().map(|id| args![*id]).collect()).await?;
        }
        Ok(())
    }
}
