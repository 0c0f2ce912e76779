//! Starting, changing, pausing and ending the watch over a subject.

use super::{Ledger, Slot};
use crate::domain::{
    alert::Event,
    layers::Defaults,
    rules::Rules,
    subject::{Declaration, Origin, Type},
};

impl Ledger<'_> {
    /// Takes what the file or n8n says of a subject. Only the node that applies its configuration does this.
    pub fn declare(&mut self, slot: Slot, declared: &Declaration, origin: Origin) {
        let config = self.config.clone();
        if self[slot].is_watched() {
            self.redeclared.add(|| declared.name.to_string());
        }
        self[slot].declare(declared, origin);
        match declared.of_type {
            Type::Monitor => self.merge_layers(slot, &config.defaults),
            Type::Check => self.set_rules(slot, declared.rules.clone()),
        }
    }

    /// Gives a monitor the rules that its layers now make.
    pub fn merge_layers(&mut self, slot: Slot, defaults: &Defaults) {
        self.set_rules(slot, self[slot].merge_layers(defaults).rules);
    }

    fn set_rules(&mut self, slot: Slot, rules: Rules) {
        let now = self.now;
        let config = self.config.clone();
        let was_paused = self[slot].rules.paused;
        let change = self.entry_to_rewrite(slot).take_rules(rules, now);
        self.note(slot, change);
        match (was_paused, self[slot].rules.paused) {
            (false, true) => self.close_incident(slot, "is paused", "It was paused"),
            (true, false) => self[slot].resume(now, config.calendar()),
            _ => {}
        }
    }

    /// Ends a watch. Trouble that people know of closes with a notice that says `why`.
    pub fn retire(&mut self, slot: Slot, why: &str) {
        self.retired.add(|| self.entries[slot.0].subject.name.clone());
        self.close_incident(slot, "is no longer watched", why);
        self.entry_to_rewrite(slot).retire();
    }

    /// `predicate` follows the subject's name in the notice's title.
    fn close_incident(&mut self, slot: Slot, predicate: &str, why: &str) {
        let now = self.now;
        let subject = &self[slot];
        if let Some(known) = subject.state.told.status.last_known() {
            // Its recovery may have been held back, and would now never be told.
            let (kind, end) = match subject.open_kind() {
                Some(kind) => (kind, format!("{why}, so its open incident ({kind}) is closed.")),
                None => (known, format!("{why}. It had recovered.")),
            };
            let notice = subject.alert(Event::Notice, kind, format!("{} {predicate}", subject.name), now);
            self.post_about(slot, notice.section("", [end]));
        }
        let change = self[slot].drop_incident(now);
        self.note(slot, change);
    }
}
