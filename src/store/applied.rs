//! The configuration that was applied last, as far as other nodes need it.

use super::{Db, Result, Tx};
use crate::domain::layers::Defaults;

impl Db {
    /// Empty until a configuration has been applied.
    pub async fn applied_revision(&mut self) -> Result<String> {
        Ok(self.value("SELECT revision FROM applied", args![]).await?.unwrap_or_default())
    }

    /// Every node merges a monitor's layers with these, whatever its own file says.
    pub async fn applied_defaults(&mut self) -> Result<Defaults> {
        Ok(self.value("SELECT defaults FROM applied", args![]).await?.unwrap_or_default())
    }
}

impl Tx {
    pub async fn save_applied(&mut self, revision: &str, defaults: &Defaults) -> Result<()> {
        self.execute("UPDATE applied SET revision = $1, defaults = $2", args![revision, defaults]).await.map(drop)
    }
}
