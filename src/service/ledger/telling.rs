//! Asking each subject's topics what there is to say, unless something holds it back.

use std::collections::{HashMap, HashSet};

use super::{Entry, Ledger, Slot};
use crate::{
    config::Route,
    domain::{
        alert::{Alert, Event},
        error::LoggedError,
        subject::Subject,
        telling::{
            Occasion,
            errors::Untold,
            hold::{Hold, Holds},
        },
        time::Time,
    },
    service::{Result, errors::shared},
    store::alerts::Stored,
};

impl Ledger<'_> {
    /// Has whatever is held back looked at again, since a hold may have ended.
    pub fn lift_holds(&mut self) {
        self.wake_held = true;
        self.holds = None;
    }

    pub async fn hold_on(&mut self, slot: Slot) -> Result<Option<Hold>> {
        if self[slot].rules.paused {
            return Ok(Some(Hold::WhilePaused));
        }
        if self.holds.is_none() {
            self.holds = Some(Holds::new(self.tx.silences(self.now).await?, &self.config.maintenance, self.now));
        }
        match self.holds.as_ref().and_then(|holds| holds.on(&self[slot])) {
            None => Ok(self.has_unwell_parent(slot).await?.then_some(Hold::UntilParentRecovers)),
            silenced => Ok(silenced),
        }
    }

    /// Puts what there is to say of a subject in the outbox. The commit does this for every subject;
    /// call it between two events that must each be heard of.
    pub async fn tell(&mut self, slot: Slot) -> Result<()> {
        let config = self.config.clone();
        let now = self.now;
        let due = |at: Option<Time>| at.is_some_and(|at| at <= now);
        let has_news = due(self[slot].tell_at(&config.alerts));
        self.entries[slot.0].hold = if has_news { self.hold_on(slot).await? } else { None };
        if !has_news || self.entries[slot.0].hold.is_some() {
            return Ok(());
        }
        let has_untold = self[slot].state.told.errors.has_untold();
        let mut errors = if has_untold { self.untold_errors(slot).await? } else { Vec::new() };
        let error_texts = self.error_texts(slot, &errors).await?;
        // People must not be sent to a letter that has been dealt with since.
        let subject = &mut self.entries[slot.0].subject;
        if !subject.state.told.letters.stalled.is_empty() {
            subject.state.told.letters.stalled.keep_to(&self.tx.stalled_letters(subject.id).await?);
        }
        let Subject { id, state, .. } = &self.entries[slot.0].subject;
        let recovering = state.incident.is_none() && (state.told.status.believed_unwell() || has_untold);
        let letters_waiting = if recovering { self.tx.count_waiting(*id).await? } else { 0 };
        let was_known = self[slot].state.told.status.believed_unwell();
        let settings = &config.alerts;
        let mut occasion = Occasion { settings, now, errors: &mut errors, error_texts: &error_texts, letters_waiting };
        let alerts = self[slot].tell(&mut occasion);
        let Subject { id, state, .. } = &self.entries[slot.0].subject;
        let earlier_error_stands_in = alerts.is_empty() && !was_known && state.told.status.believed_unwell();
        if let Some(incident) = state.incident.as_ref().filter(|_| earlier_error_stands_in) {
            self.tx.link_error_alert(*id, incident.id).await?;
        }
        errors.retain(|error| error.untold == 0);
        let only_error = if let [only] = errors[..] { error_texts.get(&only.id) } else { None };
        for mut alert in shared::gather(self, slot, alerts, only_error).await? {
            if alert.event == Event::Resolved {
                let list = config.page_url(&format!("dead-letters?workflow={}&status=waiting", self[slot].slug));
                alert = self[slot].with_losses(alert, letters_waiting, list.as_deref());
            }
            self.post_about(slot, alert);
        }
        self.mark_told(slot, errors).await
    }

    /// Puts an alert about one subject in the outbox, for that subject's route, whatever holds there are.
    pub fn post_about(&mut self, slot: Slot, alert: Alert) {
        let mut escalated_to = if alert.ends_trouble() { self[slot].state.told.escalation.end() } else { Vec::new() };
        let alert = self.about(slot, alert);
        // Each route gets an alert of its own, so that what fails on one has no effect on another.
        for route in self.config.routes.all_of(&self.entries[slot.0].subject) {
            let stored = Stored::new(Some(self[slot].id), &route.name, alert.clone());
            self.alerts.push(Stored { escalated_to: std::mem::take(&mut escalated_to), ..stored });
        }
    }

    /// Gives an alert its subject's links and zone.
    pub(super) fn about(&self, slot: Slot, alert: Alert) -> Alert {
        let subject = &self[slot];
        let page = alert.incident_id.map_or_else(|| subject.page(), |incident| format!("incidents/{incident}"));
        let workflow = subject.rules.n8n.as_ref().filter(|_| alert.links.is_empty());
        let alert = alert
            .link("Open in n8n", workflow.map(|link| link.url.as_str()))
            .link("Open in flowwatch", self.config.page_url(&page).as_deref());
        // Some of its times may have been written in the configured zone, and others in the subject's own.
        Alert { zone: self.config.zone().clone(), ..alert }.in_zone(subject.rules.zone(self.config.zone()))
    }

    /// Puts an alert that is not about one subject in the outbox.
    pub fn post(&mut self, route: &Route, alert: Alert) {
        let alert = alert.link("Open in flowwatch", self.config.page_url("").as_deref());
        self.alerts.push(Stored::new(None, &route.name, Alert { zone: self.config.zone().clone(), ..alert }));
    }

    /// The commonest first.
    async fn untold_errors(&mut self, slot: Slot) -> Result<Vec<Untold>> {
        let Entry { subject, errors: changed, .. } = &self.entries[slot.0];
        let changed_ids: HashSet<_> = changed.values().map(|error| error.id).collect();
        let mut errors = self.tx.untold_errors(subject.id).await?;
        errors.retain(|stored| !changed_ids.contains(&stored.id));
        errors.extend(changed.values().filter(|error| error.untold > 0).map(Untold::of));
        errors.sort_unstable_by_key(|error| (-error.untold, error.id));
        Ok(errors)
    }

    /// The few among `untold` that an alert may quote.
    async fn error_texts(&mut self, slot: Slot, untold: &[Untold]) -> Result<HashMap<i64, LoggedError>> {
        let Entry { subject, errors: changed, .. } = &self.entries[slot.0];
        let ids = subject.state.told.errors.may_list(untold, &self.config.alerts, self.now);
        let stored = self.tx.errors_by_id(&ids).await?;
        let changed = changed.values().filter(|error| ids.contains(&error.id)).cloned();
        Ok(stored.into_iter().chain(changed).map(|error| (error.id, error)).collect())
    }

    /// Saves what was told, also in the errors that this transaction has yet to write.
    async fn mark_told(&mut self, slot: Slot, mut told: Vec<Untold>) -> Result<()> {
        if told.is_empty() {
            return Ok(());
        }
        told.sort_unstable_by_key(|error| error.id);
        for error in self.entries[slot.0].errors.values_mut() {
            if let Ok(index) = told.binary_search_by_key(&error.id, |told| told.id) {
                told[index].apply_to(error);
            }
        }
        Ok(self.tx.mark_errors_told(&told).await?)
    }
}
