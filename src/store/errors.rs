//! The error log.

mod regroup;
mod shared;

use std::{num::ParseIntError, str::FromStr};

use serde::Deserialize;

pub(super) use self::regroup::regroup;
use super::{
    Db, Result, Tx,
    page::{Page, Select, Window},
};
use crate::domain::{
    class::Class,
    error::{LoggedError, Occurrence, Status},
    name::Name,
    telling::errors::Untold,
};

const COLUMNS: &str = "SELECT error.*, name AS workflow";
const SUBJECT: &str = "JOIN subject ON subject.id = error.subject_id";

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub workflow: Option<Name>,
    pub node: Option<String>,
    /// Part of it.
    pub message: Option<String>,
    pub class: Option<Class>,
    pub status: Option<Status>,
    /// Words in its workflow's name, its node, its message or its notes.
    pub search: Option<String>,
}

impl Filter {
    fn select(&self) -> Select<'_> {
        Select::new(&format!("{COLUMNS} FROM error {SUBJECT}"))
            .about(&self.workflow)
            .and("node = ?", &self.node)
            .containing("message", self.message.as_deref())
            .and("class = ?", &self.class)
            .and("error.status = ?", &self.status)
            .found_by(self.search.as_deref(), "error.subject_id", Some("node || ' ' || message || ' ' || notes"))
    }
}

/// An error's place in the order of when they were last seen. In a cursor it is the two numbers, with a `_` between.
#[derive(Clone, Copy, Debug)]
pub struct Recency {
    last_seen_at: i64,
    id: i64,
}

impl FromStr for Recency {
    type Err = ParseIntError;
    fn from_str(cursor: &str) -> std::result::Result<Recency, ParseIntError> {
        let (last_seen_at, id) = cursor.split_once('_').unwrap_or_default();
        Ok(Recency { last_seen_at: last_seen_at.parse()?, id: id.parse()? })
    }
}

impl Db {
    pub async fn errors(&mut self, filter: &Filter, window: &Window) -> Result<Page<LoggedError>> {
        filter.select().page(self, "error.id", window, |error: &LoggedError| error.id).await
    }

    /// The one that was seen last comes first. An error moves when it recurs, so a script should walk `errors`.
    pub async fn errors_by_last_seen(
        &mut self,
        filter: &Filter,
        window: &Window<Recency>,
    ) -> Result<Page<LoggedError>> {
        let from =
            window.cursor.map(|from| format!("(last_seen_at, error.id) <= ({}, {})", from.last_seen_at, from.id));
        let select = filter.select().when(from.as_deref());
        let errors = select.fetch(self, "last_seen_at DESC, error.id DESC", window.limit + 1).await?;
        Ok(Page::new(errors, window.limit, |error: &LoggedError| format!("{}_{}", error.last_seen_at.0, error.id)))
    }

    pub async fn error(&mut self, id: i64) -> Result<Option<LoggedError>> {
        self.first(&format!("{COLUMNS} FROM error {SUBJECT} WHERE error.id = $1"), args![id]).await
    }

    /// By subject and fingerprint.
    pub async fn errors_like(&mut self, wanted: &[(i64, &str)]) -> Result<Vec<LoggedError>> {
        let sql = format!(
            "{COLUMNS} FROM batch(subject_id, fingerprint) CROSS JOIN error {SUBJECT}
             WHERE error.subject_id = batch.subject_id AND error.fingerprint = batch.fingerprint"
        );
        self.over(&sql, args![], wanted.iter().map(|(id, fingerprint)| args![*id, *fingerprint]).collect()).await
    }

    pub async fn errors_by_id(&mut self, ids: &[i64]) -> Result<Vec<LoggedError>> {
        let sql = format!("{COLUMNS} FROM batch(id) CROSS JOIN error {SUBJECT} WHERE error.id = batch.id");
        self.over(&sql, args![], ids.iter().map(|id| args![*id]).collect()).await
    }

    /// It reads a part at a time, since the driver's rows take far more memory than what is kept of them.
    pub async fn untold_errors(&mut self, subject_id: i64) -> Result<Vec<Untold>> {
        const PART: usize = 5000;
        let sql = format!(
            "SELECT id, untold, told_at, quiet, last_seen_at, swallowed FROM error
             WHERE subject_id = $1 AND untold > 0 AND id > $2 ORDER BY id LIMIT {PART}"
        );
        let mut errors: Vec<Untold> = Vec::new();
        loop {
            let after = errors.last().map_or(0, |last| last.id);
            let part: Vec<Untold> = self.all(&sql, args![subject_id, after]).await?;
            let is_last = part.len() < PART;
            errors.extend(part);
            if is_last {
                return Ok(errors);
            }
        }
    }

    /// The occurrences that are of these executions, or that pass one's failure on.
    pub async fn occurrences_of(&mut self, executions: &[&str]) -> Result<Vec<Occurrence>> {
        let matching =
            |column| format!("SELECT occurrence.* FROM wanted CROSS JOIN occurrence WHERE {column} = wanted.key");
        let own = matching("execution");
        let parents = matching("passes_on");
        let sql = format!("WITH wanted AS (SELECT key FROM batch(key)) {own} UNION ALL {parents}");
        self.over(&sql, args![], executions.iter().map(|execution| args![*execution]).collect()).await
    }

    /// The newest hundred.
    pub async fn occurrences(&mut self, error_id: i64) -> Result<Vec<Occurrence>> {
        self.all("SELECT * FROM occurrence WHERE error_id = $1 ORDER BY id DESC LIMIT 100", args![error_id]).await
    }
}

impl Tx {
    pub async fn save_errors(&mut self, errors: &[&LoggedError]) -> Result<()> {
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
                swallowed,
                credential,
                credential_id,
                circumstances,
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
                resolved_itself,
            ]
        )
        .await
    }

    /// Saves that these errors have been told.
    pub async fn mark_errors_told(&mut self, errors: &[Untold]) -> Result<()> {
        let sql = "UPDATE error SET untold = 0, returned = FALSE, told_at = batch.told_at, quiet = batch.quiet
            FROM batch(id, told_at, quiet) WHERE error.id = batch.id";
        for part in errors.chunks(2000) {
            let rows = part.iter().map(|error| args![error.id, error.told_at, error.quiet]);
            self.execute_over(sql, args![], rows.collect()).await?;
        }
        Ok(())
    }

    pub async fn add_occurrences(&mut self, occurrences: &[Occurrence]) -> Result<()> {
        save!(
            self,
            "occurrence",
            occurrences.iter(),
            [id],
            [error_id, subject_id, execution, passes_on, at, message, url]
        )
        .await
    }
}
