//! Runs, their logs, and the daily figures that outlast them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Counter, Db, Result, Tx,
    page::{Page, Window},
};
use crate::domain::{
    run::{Figures, LOGGED_RUNS, MAX_LOG, Outcome, Run},
    subject::Subject,
    time::{Span, Time},
};

const DAY: Span = Span::days(1);
/// How many runs one step of the roll-up reads.
const ROLL_UP_STEP: i64 = 20_000;

/// A run with its place in its monitor's chain.
pub struct NewRun {
    pub subject_id: i64,
    pub previous: i64,
    pub number: i64,
    pub run: Run,
}

#[derive(sqlx::FromRow)]
pub struct MonitorRun {
    pub subject_id: i64,
    #[sqlx(flatten)]
    pub run: Run,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub outcome: Option<Outcome>,
    pub rid: Option<String>,
    /// A run that succeeded and broke a count rule is not good.
    pub good: Option<bool>,
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow)]
pub struct Day {
    /// Midnight, UTC.
    pub day: Time,
    #[sqlx(flatten)]
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(sqlx::FromRow)]
pub struct Total {
    pub subject_id: i64,
    #[sqlx(flatten)]
    pub figures: Figures,
}

impl Db {
    /// Newest first. The last good run is never pruned, so it follows wherever the chain ends.
    pub async fn runs(&mut self, monitor: &Subject, filter: &Filter, window: &Window) -> Result<Page<Run>> {
        let wanted = "($4 IS NULL OR run.outcome = $4) AND ($7 IS NULL OR run.rid = $7)
            AND ($8 IS NULL OR (run.problem IS NULL) = $8)";
        let sql = format!(
            "WITH RECURSIVE chain (id, previous, found) AS (
                SELECT id, previous, CASE WHEN {wanted} THEN 1 ELSE 0 END FROM run WHERE id = $1 AND subject_id = $2
                UNION ALL
                SELECT run.id, run.previous, found + CASE WHEN {wanted} THEN 1 ELSE 0 END
                FROM chain JOIN run ON run.id = chain.previous WHERE found <= $3
            )
            SELECT run.*, log FROM (SELECT id FROM chain UNION SELECT $5 WHERE $5 <= $1) AS listed
            JOIN run ON run.id = listed.id
            LEFT JOIN run_log ON run_log.subject_id = $2 AND run_log.number = run.number AND run.number > $6
            WHERE {wanted} ORDER BY run.id DESC LIMIT $3 + 1"
        );
        let runs = monitor.state.runs;
        let start = window.cursor.unwrap_or(runs.last);
        let oldest_logged = runs.count - LOGGED_RUNS;
        let items = self
            .all(
                &sql,
                args![
                    start,
                    monitor.id,
                    window.limit,
                    filter.outcome,
                    runs.last_good,
                    oldest_logged,
                    filter.rid,
                    filter.good
                ],
            )
            .await?;
        Ok(Page::new(items, window.limit, |run: &Run| run.id.to_string()))
    }

    /// The runs that are on record for these monitors and run ids, oldest first and without their logs.
    pub async fn runs_by_rid(&mut self, rids: &[(i64, &str)]) -> Result<Vec<MonitorRun>> {
        let sql = "SELECT run.*, CAST(NULL AS TEXT) AS log FROM batch(subject_id, rid) CROSS JOIN run
            WHERE run.subject_id = batch.subject_id AND run.rid = batch.rid ORDER BY run.id";
        self.over(sql, args![], rids.iter().map(|(id, rid)| args![*id, *rid]).collect()).await
    }

    /// Newest first.
    pub async fn days(&mut self, subject_id: i64, window: &Window) -> Result<Page<Day>> {
        let sql = "SELECT day * $1 AS day, runs, failures, timed, duration_ms, items FROM daily
            WHERE subject_id = $2 AND daily.day <= $3 ORDER BY daily.day DESC LIMIT $4 + 1";
        let items = self.all(sql, args![DAY, subject_id, window.cursor.unwrap_or(i64::MAX), window.limit]).await?;
        Ok(Page::new(items, window.limit, |day: &Day| (day.day.0 / DAY.0).to_string()))
    }

    /// Each monitor's figures over the seven UTC days that end with the day of `last`.
    pub async fn week_ending(&mut self, last: Time) -> Result<Vec<Total>> {
        let sum = |column| format!("CAST(sum({column}) AS BIGINT) AS {column}");
        let sums = ["runs", "failures", "timed", "duration_ms", "items"].map(sum).join(", ");
        let sql = format!("SELECT subject_id, {sums} FROM daily WHERE day > $1 - 7 AND day <= $1 GROUP BY subject_id");
        self.all(&sql, args![last.0 / DAY.0]).await
    }
}

impl Tx {
    pub async fn add_runs(&mut self, runs: &[NewRun]) -> Result<()> {
        let columns = "id, subject_id, previous, number, rid, outcome, problem, exit_status, ended_at, duration_ms,
            total, succeeded, failed, skipped";
        let rows = runs.iter().map(|NewRun { subject_id, previous, number, run: r }| {
            let mut row = args![r.id, *subject_id, *previous, *number, r.rid, r.outcome, r.problem, r.exit_status];
            row.extend(args![r.ended_at, r.duration_ms, r.total, r.succeeded, r.failed, r.skipped]);
            row
        });
        self.insert("run", columns, rows.collect()).await
    }

    /// Adds to the logs of runs, by monitor and run number, and drops the logs that have become too old.
    pub async fn add_logs(&mut self, logs: &BTreeMap<(i64, i64), String>) -> Result<()> {
        let rows = || logs.iter().map(|((subject_id, number), log)| args![*subject_id, *number, *log]).collect();
        let over = format!("length(run_log.log) + length(excluded.log) + 1 - {MAX_LOG}");
        let add = format!(
            "INSERT INTO run_log SELECT * FROM batch(subject_id, number, log) WHERE TRUE
             ON CONFLICT (subject_id, number) DO UPDATE
             SET log = substr(run_log.log || $1 || excluded.log, CASE WHEN {over} > 0 THEN {over} + 1 ELSE 1 END)"
        );
        self.execute_over(&add, args!["\n"], rows()).await?;
        let drop_old = "DELETE FROM run_log WHERE (subject_id, number) IN (
            SELECT old.subject_id, old.number FROM batch(subject_id, number) CROSS JOIN run_log AS old
            WHERE old.subject_id = batch.subject_id AND old.number <= batch.number - $1)";
        let rows = logs.keys().map(|(subject_id, number)| args![*subject_id, *number]).collect();
        self.execute_over(drop_old, args![LOGGED_RUNS], rows).await
    }

    /// Forgets a monitor's logs, daily figures and what was learned. Its runs are left to be pruned, without the ids by which a later
    /// monitor of that name would take its own runs for repeats.
    pub async fn forget_history(&mut self, subject_id: i64) -> Result<()> {
        self.execute("UPDATE run SET rid = NULL WHERE subject_id = $1 AND rid IS NOT NULL", args![subject_id]).await?;
        for table in ["run_log", "report_day", "late_spell", "daily", "learned"] {
            self.execute(&format!("DELETE FROM {table} WHERE subject_id = $1"), args![subject_id]).await?;
        }
        Ok(())
    }

    /// Adds the next runs to the daily figures. Says whether more are left.
    pub async fn roll_up(&mut self) -> Result<bool> {
        let newest = *self.counter(Counter::Run).await?;
        let from = *self.counter(Counter::RolledUp).await?;
        let to = newest.min(from + ROLL_UP_STEP);
        let add = |column| format!("{column} = daily.{column} + excluded.{column}");
        let sql = format!(
            "INSERT INTO daily SELECT subject_id, ended_at / {}, count(*), count(problem), count(duration_ms),
                coalesce(sum(duration_ms), 0), coalesce(sum(coalesce(succeeded, total)), 0)
             FROM run WHERE id > $1 AND id <= $2 GROUP BY 1, 2
             ON CONFLICT (subject_id, day) DO UPDATE SET {}",
            DAY.0,
            ["runs", "failures", "timed", "duration_ms", "items"].map(add).join(", ")
        );
        self.execute(&sql, args![from, to]).await?;
        *self.counter(Counter::RolledUp).await? = to;
        Ok(to < newest)
    }
}
