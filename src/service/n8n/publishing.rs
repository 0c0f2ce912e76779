//! Noting what each newly published version of a workflow has changed.

use super::Poll;
use crate::{
    domain::polled::publishing::{Publishing, Versions},
    service::{Result, ledger::Ledger},
};

impl Poll<'_> {
    pub(super) async fn note_publishings(&self, ledger: &mut Ledger<'_>) -> Result<()> {
        for (workflow, monitor) in self.watched().filter(|(workflow, _)| workflow.active) {
            let known = monitor.state.polled.as_ref().and_then(|polled| polled.version.as_ref());
            if known == Some(&workflow.version.hash) {
                continue;
            }
            let slot = ledger.admit(monitor.clone());
            let outline = workflow.outline();
            let stored = if known.is_some() { ledger.tx.versions_of(monitor.id).await? } else { None };
            let polled = ledger[slot].polled();
            polled.version = Some(workflow.version.hash.clone());
            let versions = match stored {
                None => Versions { last_good: outline.clone(), published: outline },
                Some(mut versions) => {
                    let had_good_run = polled.publishing.as_ref().is_none_or(|last| last.good_runs > 0);
                    let changes = versions.publish(outline, had_good_run);
                    let masker = &self.config.masker;
                    polled.publishing = (!changes.is_empty()).then(|| Publishing {
                        at: workflow.published_at.unwrap_or(self.began).min(self.began),
                        by: workflow.version.authors.as_ref().map(|authors| masker.mask(authors)),
                        changes: changes.iter().map(|line| masker.mask(line)).collect(),
                        good_runs: 0,
                    });
                    versions
                }
            };
            ledger.tx.save_versions(monitor.id, &versions).await?;
        }
        Ok(())
    }
}
