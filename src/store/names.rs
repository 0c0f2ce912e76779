//! Names that were pinged and that no monitor has, and names that had to change.

use super::{Db, Result, Tx};
use crate::domain::{name::Name, time::Time};

/// How many unknown names are remembered.
const MAX_STRANGERS: i64 = 1000;

impl Db {
    /// Names that were pinged since `since`, and that no monitor has. The newest come first, so that old ones which
    /// are still being pinged cannot fill a list.
    pub async fn strangers(&mut self, since: Time) -> Result<Vec<String>> {
        let sql = "SELECT slug FROM stranger WHERE seen_at >= $1 AND NOT EXISTS (
            SELECT 1 FROM subject WHERE subject.slug = stranger.slug AND type = 'monitor' AND origin <> 'implied'
        ) ORDER BY first_seen_at DESC, slug";
        self.values(sql, args![since]).await
    }
}

impl Tx {
    /// When there is no room for a new name, the one that has gone longest without a ping gives way.
    pub async fn note_stranger(&mut self, slug: &str, now: Time) -> Result<()> {
        if self.execute("UPDATE stranger SET seen_at = $2 WHERE slug = $1", args![slug, now]).await? > 0 {
            return Ok(());
        }
        let make_room = "DELETE FROM stranger WHERE slug = (SELECT slug FROM stranger ORDER BY seen_at LIMIT 1)
            AND (SELECT count(*) FROM stranger) >= $1";
        self.execute(make_room, args![MAX_STRANGERS]).await?;
        let add = "INSERT INTO stranger (slug, seen_at, first_seen_at) VALUES ($1, $2, $2)";
        self.execute(add, args![slug, now]).await.map(drop)
    }

    /// Moves a scope's keys to its new name, but for those that are there already.
    pub async fn rename_scope(&mut self, old_slug: &str, new: &Name) -> Result<()> {
        let sql = "UPDATE idempotency_key SET scope = $2, workflow = $3
            WHERE scope = $1 AND key NOT IN (SELECT key FROM idempotency_key WHERE scope = $2)";
        self.execute(sql, args![old_slug, new.slug(), new.as_str()]).await.map(drop)
    }
}

/// Format 1 kept secrets in names. Keys follow their scope's masked name, or what was done would be done again.
pub(super) async fn mask_scopes(tx: &mut Tx) -> Result<()> {
    let scopes: Vec<(String, String)> = tx.all("SELECT DISTINCT scope, workflow FROM idempotency_key", args![]).await?;
    for (slug, written) in scopes {
        if let Some(name) = written.parse::<Name>().ok().filter(|name| name.slug() != slug) {
            tx.rename_scope(&slug, &name).await?;
        }
    }
    Ok(())
}
