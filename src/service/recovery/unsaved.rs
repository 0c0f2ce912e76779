//! Good retries that n8n has not saved. Each shows only as a note on the failed execution that it retried.

use super::{Intake, look::Source};
use crate::{
    config::{Config, Instance},
    domain::letter::Sighting,
    service::{App, Result, ledger::Ledger},
    store::executions::Link,
};

/// How many of a workflow's latest failures are listed. An older one is still asked for before it is replayed.
const LISTED_FAILURES: usize = 250;

/// Resolves those of a workflow's letters that someone has retried in n8n's editor.
pub async fn find_unsaved_retries(
    app: &App,
    config: &Config,
    instance: &Instance,
    workflow_id: &str,
    subject_id: i64,
) -> Result<()> {
    let has_open_letters = app.store.read().await?.watch_of(subject_id).await?.is_some();
    if !has_open_letters {
        return Ok(());
    }
    let source = Source::new(app, config, instance);
    let filter = [("workflowId", workflow_id), ("status", "error")];
    // The next poll says so if n8n cannot be reached.
    let failures = source.client.executions(&filter, 0, LISTED_FAILURES).await.unwrap_or_default();
    let mut ledger = Ledger::lead(app).await?;
    let slot = ledger.by_id(subject_id).await?;
    for failure in failures {
        let Some(retry_id) = failure.retry_success_id else { continue };
        // After a restore of n8n's database, its id may be one that another execution's letter has.
        let is_same_run = |link: Link| link.started_at.is_none_or(|at| Some(at) == failure.started_at);
        if ledger.tx.link_of(source.slug(), failure.id).await?.is_some_and(is_same_run) {
            let seen = Sighting::success(retry_id, workflow_id, Some(failure.id));
            Intake::new(source.slug()).take(&mut ledger, slot, &seen).await?;
        }
    }
    ledger.commit().await
}
