//! The subjects that others depend on. Any layer of rules may name one, so they are looked up as they are needed.

use std::collections::HashSet;

use super::{Ledger, Slot};
use crate::{
    domain::subject::{Subject, Type},
    service::Result,
};

/// What is known of a slug. A monitor and a check may share one.
#[derive(Clone, Default)]
pub(super) struct Parent {
    is_watched: bool,
    is_unwell: bool,
    depends_on: Vec<String>,
}

impl Ledger<'_> {
    async fn parent(&mut self, slug: &str) -> Result<Parent> {
        if let Some(known) = self.parents.get(slug) {
            return Ok(known.clone());
        }
        let mut parent = Parent::default();
        for of_type in Type::ALL {
            // This transaction's copy is newer than the stored one.
            let mut in_hand = self.entries.iter().map(|entry| &entry.subject);
            let subject = match in_hand.find(|subject| subject.slug == slug && subject.of_type == *of_type) {
                Some(subject) => Some(subject.clone()),
                None => self.tx.subject(*of_type, slug).await?,
            };
            if let Some(subject) = subject.filter(Subject::is_watched) {
                parent.is_watched = true;
                parent.is_unwell |= subject.open_kind().is_some();
                parent.depends_on.extend(subject.rules.depends_on);
            }
        }
        self.parents.insert(slug.into(), parent.clone());
        Ok(parent)
    }

    pub async fn is_watched(&mut self, slug: &str) -> Result<bool> {
        Ok(self.parent(slug).await?.is_watched)
    }

    /// Whether `child` depends on `ancestor`, through however many others.
    pub async fn depends_on(&mut self, child: &str, ancestor: &str) -> Result<bool> {
        let mut seen = HashSet::new();
        let mut ahead = vec![child.to_owned()];
        while let Some(slug) = ahead.pop() {
            if slug == ancestor {
                return Ok(true);
            }
            let parents = self.parent(&slug).await?.depends_on;
            ahead.extend(parents.into_iter().filter(|parent| seen.insert(parent.clone())));
        }
        Ok(false)
    }

    /// Whether a parent's incident holds a subject's alerts back. Layers can make a circle between them, in which
    /// each would wait for the other for ever, so a parent that depends on its child holds nothing.
    pub(super) async fn has_unwell_parent(&mut self, slot: Slot) -> Result<bool> {
        for parent in self[slot].rules.depends_on.clone() {
            let slug = self[slot].slug.clone();
            if self.parent(&parent).await?.is_unwell && !self.depends_on(&parent, &slug).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
