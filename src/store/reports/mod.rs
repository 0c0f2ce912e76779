//! What reports read.

mod keeping;

use std::collections::HashMap;

pub(super) use self::keeping::date_the_old_days;
use super::{Db, Result};
use crate::domain::{
    report::{DayNumber, Episode, Month, Tally},
    time::{Span, Time},
};

/// The columns of `report_day` that hold figures.
const FIGURES: [&str; 10] =
    ["runs", "failed", "items", "missed", "tokens", "incidents", "unresolved", "down_ms", "recovered", "outstanding"];
const INCIDENTS: &str =
    "SELECT id, subject_id, opened_at AS began_at, resolved_at AS ended_at, TRUE AS is_resolved FROM incident";
const OF_MONITORS: &str = "subject_id + 0 NOT IN (SELECT id FROM subject WHERE type <> 'monitor')";

#[derive(sqlx::FromRow)]
pub struct SubjectTally {
    pub subject_id: i64,
    #[sqlx(flatten)]
    pub tally: Tally,
}

#[derive(sqlx::FromRow)]
pub struct DayTotals {
    pub day: DayNumber,
    pub runs: i64,
    pub failed: i64,
    pub missed: i64,
}

#[derive(sqlx::FromRow)]
pub struct LetterCounts {
    pub subject_id: i64,
    pub recovered: i64,
    pub outstanding: i64,
}

#[derive(sqlx::FromRow)]
pub struct MonitorName {
    pub id: i64,
    pub name: String,
    pub slug: String,
    pub is_watched: bool,
}

#[derive(sqlx::FromRow)]
pub struct RunTotals {
    pub subject_id: i64,
    pub runs: i64,
    pub failed: i64,
}

fn sums(columns: &[&str]) -> String {
    columns.iter().map(|column| format!("CAST(sum({column}) AS BIGINT) AS {column}")).collect::<Vec<_>>().join(", ")
}

impl Db {
    pub async fn monitor_names(&mut self) -> Result<Vec<MonitorName>> {
        let sql = "SELECT id, name, slug, origin <> 'implied' AS is_watched FROM subject WHERE type = 'monitor'";
        self.all(sql, args![]).await
    }

    /// What has been kept of each subject's month.
    pub async fn month_by_subject(&mut self, month: Month) -> Result<Vec<SubjectTally>> {
        let sums = sums(&FIGURES);
        let sql = format!("SELECT subject_id, {sums} FROM report_day WHERE day BETWEEN $1 AND $2 GROUP BY subject_id");
        self.all(&sql, args![month.first_day(), month.last_day()]).await
    }

    pub async fn month_by_day(&mut self, month: Month) -> Result<Vec<DayTotals>> {
        let sums = sums(&["runs", "failed", "missed"]);
        let sql = format!("SELECT day, {sums} FROM report_day WHERE day BETWEEN $1 AND $2 GROUP BY day");
        self.all(&sql, args![month.first_day(), month.last_day()]).await
    }

    /// The incidents that have not been pruned, and were open at some time from `from` until `until`.
    pub async fn incidents_during(&mut self, from: Time, until: Time) -> Result<Vec<Episode>> {
        let sql = format!("{INCIDENTS} WHERE opened_at < $2 AND (resolved_at IS NULL OR resolved_at >= $1)");
        self.all(&sql, args![from, until]).await
    }

    /// Counts the letters that have not been pruned, as `Days::add_closed_letter` does those that have.
    pub async fn letters_during(&mut self, from: Time, until: Time) -> Result<Vec<LetterCounts>> {
        let sql = "SELECT subject_id,
                count(*) FILTER (WHERE status = 'resolved' AND closed_at < $2) AS recovered,
                count(*) FILTER (WHERE first_failed_at < $2 AND (closed_at IS NULL OR closed_at >= $2)) AS outstanding
            FROM letter WHERE closed_at IS NULL OR closed_at >= $1 GROUP BY subject_id";
        self.all(sql, args![from, until]).await
    }

    /// What one run of each workflow saved in `month`. Its first known setting also holds for the months before.
    pub async fn time_saved(&mut self, month: Month) -> Result<HashMap<i64, Span>> {
        let sql = "SELECT subject_id, month, ms_per_run FROM time_saved ORDER BY month";
        let mut saved = HashMap::new();
        for (subject_id, since, per_run) in self.all::<(i64, Month, Span)>(sql, args![]).await? {
            if since <= month || !saved.contains_key(&subject_id) {
                saved.insert(subject_id, per_run);
            }
        }
        Ok(saved)
    }

    /// The first day that has figures.
    pub async fn first_report_day(&mut self) -> Result<Option<DayNumber>> {
        self.value(&format!("SELECT day FROM report_day WHERE {OF_MONITORS} ORDER BY day LIMIT 1"), args![]).await
    }

    /// When the oldest incident or letter began that has not been pruned.
    pub async fn first_trouble(&mut self) -> Result<Option<Time>> {
        let sql = format!(
            "SELECT min(at) FROM (SELECT min(opened_at) AS at FROM incident WHERE {OF_MONITORS}
                UNION ALL SELECT min(first_failed_at) FROM letter) AS firsts"
        );
        self.value(&sql, args![]).await
    }

    /// Each monitor's runs on one day.
    pub async fn runs_on(&mut self, day: DayNumber) -> Result<Vec<RunTotals>> {
        self.all("SELECT subject_id, runs, failed FROM report_day WHERE day = $1", args![day]).await
    }
}
