//! Silences.

use super::{Db, Result, Tx};
use crate::domain::{telling::hold::Silence, time::Time};

impl Db {
    /// Those that are in force, newest first.
    pub async fn silences(&mut self, now: Time) -> Result<Vec<Silence>> {
        let silences = self.all("SELECT * FROM silence WHERE ends_at > $1 ORDER BY id DESC", args![now]).await?;
        self.visible_silences(silences).await
    }
}

impl Tx {
    pub async fn add_silence(&mut self, silence: &Silence) -> Result<()> {
        save!(self, "silence", [silence].into_iter(), [id], [patterns, reason, created_at, ends_at, actor]).await
    }

    /// Says whether there was one.
    pub async fn remove_silence(&mut self, id: i64) -> Result<bool> {
        Ok(self.execute("DELETE FROM silence WHERE id = $1", args![id]).await? > 0)
    }
}
