//! The last step of a poll: storing each monitor's status, and saying which cannot be judged.

use super::{Poll, by_workflow, keep};
use crate::{
    domain::{
        alert::{AlertKind, Event},
        incident::{Trouble, Verdict},
        text,
    },
    n8n::{
        fetch::Snapshot,
        rules::status::{self, NONE_SAVED},
    },
    service::{Result, ledger::Ledger},
};

impl Poll<'_> {
    pub(super) async fn judge(&mut self, ledger: &mut Ledger<'_>, snapshot: &Snapshot) -> Result<()> {
        self.read_monitors(ledger).await?;
        let mut unfinished = by_workflow(&snapshot.unfinished, |each| &each.execution.workflow_id);
        let mut silent = Vec::new();
        for (workflow, before) in self.watched() {
            let mut monitor = before.clone();
            let own = unfinished.remove(workflow.id.as_str()).unwrap_or_default();
            let judgement = status::judge(&self.watch(workflow), &mut monitor, &own, snapshot.is_partial);
            keep(ledger, before, monitor);
            let is_known =
                |trouble: &Trouble| before.state.incident.as_ref().is_some_and(|open| open.trouble == *trouble);
            match &judgement.verdict {
                Verdict::Unchanged => {}
                Verdict::Unwell(trouble) if is_known(trouble) => {}
                verdict => {
                    let slot = ledger.admit(before.clone());
                    ledger.judge(slot, verdict.clone()).await?;
                }
            }
            match judgement.newly_unwatched {
                Some(NONE_SAVED) => silent.push(before.name.clone()),
                Some(why) => {
                    let title = format!("{} is unwatched", before.name);
                    let notice =
                        before.alert(Event::Notice, AlertKind::Unwatched, title, ledger.now).field("Reason", why);
                    let slot = ledger.admit(before.clone());
                    ledger.post_about(slot, notice.section("", ["Its failures are still reported."]));
                }
                None => {}
            }
        }
        self.recover_by_retries(ledger).await?;
        if !silent.is_empty() && !std::mem::replace(&mut self.memory.told_unsaved, true) {
            let count = silent.len();
            let heading = "No run is listed for these, whose triggers may also be dead";
            let notice = self.notice("may not be saving successful runs").field("Seen", NONE_SAVED);
            self.announce(ledger, notice.section(heading, text::first_of(silent, 20, count)));
        }
        Ok(())
    }
}
