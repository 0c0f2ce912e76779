//! Sending an incident that nobody has acknowledged to the steps of its escalation.

use super::{Ledger, Slot};
use crate::{service::Result, store::alerts::Stored};

impl Ledger<'_> {
    pub(super) async fn escalate(&mut self, slot: Slot) -> Result<()> {
        let config = self.config.clone();
        let now = self.now;
        let steps = config.routes.escalation();
        if self[slot].escalate_at(steps).is_none_or(|at| at > now) {
            return Ok(());
        }
        if let Some(hold) = self.hold_on(slot).await? {
            self.entries[slot.0].hold = Some(hold);
            return Ok(());
        }
        for (step, alert) in self[slot].escalate(steps, &config.alerts, now) {
            let document = self.about(slot, alert);
            self.alerts.push(Stored::new(Some(self[slot].id), &step.route, document));
        }
        Ok(())
    }
}
