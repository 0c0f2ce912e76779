//! Idempotency keys.

use super::{Db, Result, Tx};
use crate::domain::{key::Key, time::Time};

/// One workflow's claims that had no payload and ran out.
#[derive(Debug, sqlx::FromRow)]
pub struct Lapsed {
    pub subject_id: i64,
    pub count: i64,
    /// The latest few, one a line.
    pub keys: String,
}

impl Db {
    /// The claims with no payload that ran out after `since`, and whose keys are still not committed.
    pub async fn lapsed_claims(&mut self, since: Time) -> Result<Vec<Lapsed>> {
        let sql = "SELECT subject_id, count(*) AS count, string_agg(key, $2) FILTER (WHERE place <= 5) AS keys FROM (
                SELECT subject_id, key, row_number() OVER (PARTITION BY subject_id ORDER BY lapsed_at DESC, key) AS place
                FROM idempotency_key WHERE lapsed_at > $1
            ) AS lapsed GROUP BY subject_id ORDER BY subject_id";
        self.all(sql, args![since, "\n"]).await
    }

    /// By scope and key.
    pub async fn keys(&mut self, wanted: &[(&str, &str)]) -> Result<Vec<Key>> {
        let sql = "SELECT stored.* FROM batch(scope, key) CROSS JOIN idempotency_key AS stored
            WHERE stored.scope = batch.scope AND stored.key = batch.key";
        self.over(sql, args![], wanted.iter().map(|(scope, key)| args![*scope, *key]).collect()).await
    }

    /// The first few: as many as one transaction can turn into letters, by number and by bytes.
    pub async fn expired_keys(&mut self, now: Time) -> Result<Vec<Key>> {
        let sql = "WITH expired AS (
                SELECT scope, key, lease_until, coalesce(octet_length(payload), 0) AS bytes FROM idempotency_key
                WHERE lease_until <= $1 ORDER BY lease_until LIMIT 500
            ), counted AS (
                SELECT scope, key, sum(bytes) OVER (ORDER BY lease_until, scope, key) - bytes AS ahead FROM expired
            )
            SELECT stored.* FROM counted CROSS JOIN idempotency_key AS stored
            WHERE ahead < 1000000 AND stored.scope = counted.scope AND stored.key = counted.key ORDER BY ahead, stored.key";
        self.all(sql, args![now]).await
    }
}

impl Tx {
    pub async fn save_keys(&mut self, keys: &[&Key]) -> Result<()> {
        save!(
            self,
            "idempotency_key",
            keys.iter(),
            [scope, key],
            [workflow, state, claim, lease_until, payload, changed_at, lapsed_at, subject_id]
        )
        .await
    }
}
