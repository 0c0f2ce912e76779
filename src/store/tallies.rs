//! The counts behind the digest. Each is by subject, so that a route can be given only its own.

use super::{Db, Result};
use crate::domain::time::{Span, Time};

#[derive(Debug, sqlx::FromRow)]
pub struct Waiting {
    pub subject_id: i64,
    pub waiting: i64,
    pub older_than_3d: i64,
    pub older_than_7d: i64,
}

/// Like failures, with the words of one.
#[derive(Debug, sqlx::FromRow)]
pub struct Group {
    pub subject_id: i64,
    pub node: String,
    pub message: String,
    pub count: i64,
}

impl Db {
    pub async fn waiting_letters(&mut self, now: Time) -> Result<Vec<Waiting>> {
        let sql = "SELECT subject_id, count(*) AS waiting,
                count(*) FILTER (WHERE first_failed_at <= $1) AS older_than_3d,
                count(*) FILTER (WHERE first_failed_at <= $2) AS older_than_7d
            FROM letter WHERE status IN ('waiting', 'uncertain') GROUP BY subject_id";
        self.all(sql, args![now - Span::days(3), now - Span::days(7)]).await
    }

    /// Subjects, and how many of their letters first failed after `since`.
    pub async fn letters_added(&mut self, since: Time) -> Result<Vec<(i64, i64)>> {
        let sql = "SELECT subject_id, count(*) FROM letter WHERE first_failed_at > $1 GROUP BY subject_id";
        self.all(sql, args![since]).await
    }

    /// The commonest failures among the waiting letters.
    pub async fn letter_patterns(&mut self) -> Result<Vec<Group>> {
        let sql = "SELECT subject_id, node, error AS message, count FROM (
                SELECT max(id) AS id, count(*) AS count FROM letter WHERE status IN ('waiting', 'uncertain')
                GROUP BY subject_id, pattern ORDER BY 2 DESC LIMIT 1000
            ) AS patterns JOIN letter USING (id) ORDER BY count DESC, id";
        self.all(sql, args![]).await
    }

    /// The unresolved errors that have repeated and were seen after `since`, the most frequent since then first.
    pub async fn repeating_errors(&mut self, since: Time) -> Result<Vec<Group>> {
        let sql = "SELECT subject_id, node, message, recent.count FROM (
                SELECT error_id AS id, subject_id, count(*) AS count FROM occurrence WHERE at > $1
                GROUP BY error_id + 0, error_id, subject_id
            ) AS recent JOIN error USING (id, subject_id) WHERE status <> 'resolved' AND error.count > 1
            ORDER BY recent.count DESC, id LIMIT 1000";
        self.all(sql, args![since]).await
    }
}
