//! Starting and ending silences.

use super::{App, Error, Result, ledger::Ledger};
use crate::{
    domain::{name::Patterns, telling::hold::Silence, time::Span},
    store::Counter,
};

pub async fn add(app: &App, patterns: Patterns, length: Span, reason: &str) -> Result<Silence> {
    if length < Span::secs(1) {
        return Err(Error::Invalid("for: must be at least 1s".into()));
    }
    let mut ledger = Ledger::begin(app).await?;
    let (id, reason) = (ledger.tx.next_id(Counter::Silence).await?, ledger.config.masker.head(reason, 1000));
    let silence = Silence { id, patterns, reason, created_at: ledger.now, ends_at: ledger.now + length };
    ledger.tx.add_silence(&silence).await?;
    ledger.commit().await?;
    Ok(silence)
}

pub async fn remove(app: &App, id: i64) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    if !ledger.tx.remove_silence(id).await? {
        return Err(Error::no_such("silence", id));
    }
    ledger.lift_holds();
    ledger.commit().await
}
