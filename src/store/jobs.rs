//! When each scheduled job next runs.

use super::{Db, Result, Tx};
use crate::domain::time::Time;

#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Row {
    pub name: String,
    pub schedule: String,
    pub next_at: Option<Time>,
}

impl Db {
    pub async fn jobs(&mut self) -> Result<Vec<Row>> {
        self.all("SELECT * FROM job", args![]).await
    }

    pub async fn due_jobs(&mut self, now: Time) -> Result<Vec<Row>> {
        self.all("SELECT * FROM job WHERE next_at <= $1 ORDER BY next_at", args![now]).await
    }
}

impl Tx {
    pub async fn replace_jobs(&mut self, jobs: &[Row]) -> Result<()> {
        self.execute("DELETE FROM job", args![]).await?;
        save!(self, "job", jobs.iter(), [name], [schedule, next_at]).await
    }

    /// Moves a job on, unless someone has done so since it was read. Says whether it moved.
    pub async fn advance_job(&mut self, job: &Row, next_at: Option<Time>) -> Result<bool> {
        let sql = "UPDATE job SET next_at = $1 WHERE name = $2 AND next_at = $3";
        Ok(self.execute(sql, args![next_at, job.name, job.next_at]).await? > 0)
    }
}
