//! The error log.

use serde::Deserialize;

use super::{
    Counter, Db, Result, Tx,
    page::{Page, Select, Window},
};
use crate::domain::{
    class::Class,
    error::{Failure, LoggedError, Occurrence, Status},
    name::Name,
};

const SELECT: &str = "SELECT error.*, name AS workflow FROM error JOIN subject ON subject.id = subject_id";

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub workflow: Option<Name>,
    pub node: Option<String>,
    /// Part of it.
    pub message: Option<String>,
    pub class: Option<Class>,
    pub status: Option<Status>,
}

impl Db {
    pub async fn errors(&mut self, filter: &Filter, window: &Window) -> Result<Page<LoggedError>> {
        let select = Select::new(SELECT)
            .about(&filter.workflow)
            .and("node = ?", &filter.node)
            .containing("message", filter.message.as_deref())
            .and("class = ?", &filter.class)
            .and("error.status = ?", &filter.status);
        select.page(self, "error.id", window, |error: &LoggedError| error.id).await
    }

    pub async fn error(&mut self, id: i64) -> Result<Option<LoggedError>> {
        self.first(&format!("{SELECT} WHERE error.id = $1"), args![id]).await
    }

    pub async fn error_like(&mut self, subject_id: i64, fingerprint: &str) -> Result<Option<LoggedError>> {
        self.first(&format!("{SELECT} WHERE subject_id = $1 AND fingerprint = $2"), args![subject_id, fingerprint])
            .await
    }

    pub async fn untold_errors(&mut self, subject_id: i64) -> Result<Vec<LoggedError>> {
        self.all(
            &format!("{SELECT} WHERE subject_id = $1 AND untold > 0 ORDER BY untold DESC, error.id"),
            args![subject_id],
        )
        .await
    }

    /// The errors that hold this execution, each with the subject that it was reported for.
    pub async fn errors_of_execution(&mut self, execution: &str) -> Result<Vec<(i64, i64)>> {
        self.all("SELECT error_id, subject_id FROM occurrence WHERE execution = $1 ORDER BY id DESC", args![execution])
            .await
    }

    /// The error of a parent that passed this execution's failure on or, if it `is_child`, its own.
    pub async fn error_of_fault(&mut self, execution: &str, is_child: bool) -> Result<Option<i64>> {
        let sql = "SELECT error_id FROM occurrence WHERE passes_on = $1 UNION ALL SELECT error_id FROM occurrence WHERE execution = $1 AND $2";
        self.value(sql, args![execution, is_child]).await
    }

    /// The newest hundred.
    pub async fn occurrences(&mut self, error_id: i64) -> Result<Vec<Occurrence>> {
        self.all("SELECT * FROM occurrence WHERE error_id = $1 ORDER BY id DESC LIMIT 100", args![error_id]).await
    }
}

impl Tx {
    pub async fn save_errors(&mut self, errors: &[LoggedError]) -> Result<()> {
        save!(
            self,
            "error",
            errors.iter(),
            [id],
            [
                subject_id,
                fingerprint,
                node,
                message,
                detail,
                http_status,
                url,
                class,
                count,
                retry_count,
                status,
                notes,
                first_seen_at,
                last_seen_at,
                resolved_at,
                untold,
                told_at,
                quiet,
                returned,
            ]
        )
        .await
    }

    pub async fn add_occurrence(&mut self, error_id: i64, subject_id: i64, failure: &Failure) -> Result<()> {
        let id = self.next_id(Counter::Occurrence).await?;
        let row = args![
            id,
            error_id,
            subject_id,
            failure.execution,
            failure.passes_on,
            failure.at,
            failure.cause.message,
            failure.url
        ];
        self.execute("INSERT INTO occurrence VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", row).await.map(drop)
    }
}
