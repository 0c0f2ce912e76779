//! The alive mark, the workers' lease, and what a gap or a clock change moves.

use super::{Db, Result, Tx};
use crate::domain::{
    downtime::Downtime,
    monitor::Gap,
    run::MAX_LOG,
    time::{Span, Time},
};

/// The tables and columns that say when a wait ends.
const WAITS: &[(&str, &str)] = &[("idempotency_key", "lease_until"), ("letter", "wake_at"), ("delivery", "not_before")];
/// Those that say when one began.
const WAITS_BEGUN: &[(&str, &str)] = &[("error", "told_at"), ("alert", "created_at"), ("delivery", "queued_at")];

#[derive(Debug, Default, sqlx::FromRow)]
pub struct Agent {
    pub alive_at: Option<Time>,
    pub leader: String,
    pub lease_until: Time,
    pub downtime: Downtime,
}

/// The earliest time that each kind of timed work is due.
#[derive(Debug, Default, sqlx::FromRow)]
pub struct Agenda {
    pub subjects: Option<Time>,
    pub keys: Option<Time>,
    pub letters: Option<Time>,
    pub deliveries_pending: bool,
}

impl Db {
    pub async fn agent(&mut self) -> Result<Agent> {
        Ok(self.first("SELECT * FROM agent", args![]).await?.unwrap_or_default())
    }

    pub async fn agenda(&mut self) -> Result<Agenda> {
        let sql = "SELECT (SELECT min(wake_at) FROM subject WHERE wake_at IS NOT NULL) AS subjects,
            (SELECT min(lease_until) FROM idempotency_key WHERE lease_until IS NOT NULL) AS keys,
            (SELECT min(wake_at) FROM letter WHERE wake_at IS NOT NULL) AS letters,
            EXISTS (SELECT 1 FROM delivery WHERE state = 'pending') AS deliveries_pending";
        Ok(self.first(sql, args![]).await?.unwrap_or_default())
    }
}

impl Tx {
    pub async fn save_agent(&mut self, agent: &Agent) -> Result<()> {
        let sql = "UPDATE agent SET alive_at = $1, leader = $2, lease_until = $3, downtime = $4";
        self.execute(sql, args![agent.alive_at, agent.leader, agent.lease_until, agent.downtime]).await.map(drop)
    }

    /// Adds a run with a long log and takes it away again. A full disk can have room for a mark and none for a ping.
    pub async fn try_room(&mut self) -> Result<()> {
        let run = "INSERT INTO run (id, subject_id, previous, number, outcome, ended_at) VALUES (0, 0, 0, 0, '', 0)";
        let incompressible: String = std::iter::repeat_with(fastrand::alphanumeric).take(MAX_LOG).collect();
        self.execute(run, args![]).await?;
        self.execute("INSERT INTO run_log VALUES (0, 0, $1)", args![incompressible]).await?;
        self.delete_runs(&[0]).await
    }

    /// Gives key leases and awaited commits back the time that `gap` took from them.
    pub async fn extend_waits(&mut self, gap: Gap) -> Result<()> {
        let length = gap.to - gap.from;
        let keys = "UPDATE idempotency_key SET lease_until = lease_until + $1 WHERE lease_until > $2";
        let letters =
            "UPDATE letter SET wake_at = wake_at + $1 WHERE wake_at > $2 AND status = 'replaying' AND NOT in_flight";
        for sql in [keys, letters] {
            self.execute(sql, args![length, gap.from]).await?;
        }
        Ok(())
    }

    /// Moves the waits that end after `from` forward, since the clock has come forward and no time has passed.
    pub async fn put_off_waits(&mut self, from: Time, by: Span) -> Result<()> {
        self.shift(&[WAITS, &[("silence", "ends_at")]].concat(), from, by).await
    }

    /// Moves forward the stamps that were made `during` a time in which the clock was behind, or they would look old.
    pub async fn restamp(&mut self, during: Gap, by: Span) -> Result<()> {
        // No index has a run's time, so only the newest runs are looked at.
        let newest_runs = "id > (SELECT max(id) - 1000000 FROM run)";
        let stamps = [
            ("idempotency_key", "changed_at", "TRUE"),
            ("letter", "first_failed_at", "TRUE"),
            ("letter", "closed_at", "TRUE"),
            ("run", "ended_at", newest_runs),
        ];
        // The last mark came up to a gap's length before the clock's return.
        let until = during.to + Gap::SHORTEST;
        for (table, column, rows) in stamps {
            let sql =
                format!("UPDATE {table} SET {column} = {column} + $1 WHERE {column} BETWEEN $2 AND $3 AND {rows}");
            self.execute(&sql, args![by, during.from, until]).await?;
        }
        Ok(())
    }

    async fn shift(&mut self, columns: &[(&str, &str)], after: Time, by: Span) -> Result<()> {
        for (table, column) in columns {
            let sql = format!("UPDATE {table} SET {column} = {column} + $1 WHERE {column} > $2");
            self.execute(&sql, args![by, after]).await?;
        }
        Ok(())
    }

    /// Moves every wait by as much as the clock was set back, from `was` to `now`.
    pub async fn rewind_waits(&mut self, was: Time, now: Time) -> Result<()> {
        self.shift(&[WAITS, WAITS_BEGUN].concat(), now, now - was).await?;
        // An older silence was set by the clock as it is now.
        let silences = "UPDATE silence SET created_at = created_at - $1, ends_at = ends_at - $1 WHERE created_at > $2";
        self.execute(silences, args![was - now, now]).await?;
        self.execute("DELETE FROM destination", args![]).await.map(drop)
    }
}
