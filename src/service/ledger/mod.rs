//! One transaction's changes to subjects. Whatever changes what is true goes through here, so the
//! incidents and alerts that follow from it are committed with it, in one statement a table.

mod escalation;
mod parents;
mod telling;
mod watch;

use std::{
    collections::{BTreeMap, HashMap},
    ops::{Index, IndexMut},
    sync::Arc,
};

use super::{App, Error, Result, outbox, reports};
use crate::{
    config::Config,
    domain::{
        digest::Listing,
        error::LoggedError,
        incident::Verdict,
        name::Name,
        subject::{IncidentChange, Subject, Type},
        telling::hold::{Hold, Holds},
        time::{Span, Time, earliest},
    },
    store::{Counter, Tx, alerts::Stored},
};

const MAX_WORKFLOWS: usize = 1000;

/// A subject that the ledger holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot(usize);

struct Entry {
    subject: Subject,
    /// Its indexed columns as they are stored. Absent once the whole row needs writing.
    stored: Option<(&'static str, Option<Time>, bool)>,
    hold: Option<Hold>,
    /// Its errors that this transaction has changed, by fingerprint.
    errors: BTreeMap<String, LoggedError>,
}

fn indexed(subject: &Subject) -> (&'static str, Option<Time>, bool) {
    (subject.status(), subject.wake_at, subject.held)
}

pub struct Ledger<'a> {
    pub tx: Tx,
    pub config: Arc<Config>,
    pub now: Time,
    /// The names of the subjects whose watch this transaction has ended.
    pub retired: Listing,
    /// The names of the watched subjects that it has given other rules.
    pub redeclared: Listing,
    app: &'a App,
    entries: Vec<Entry>,
    slots: HashMap<i64, Slot>,
    /// The workflows that have been asked for, by slug.
    workflows: HashMap<String, Slot>,
    incidents: BTreeMap<i64, IncidentChange>,
    alerts: Vec<Stored>,
    /// Read when there is first something to tell.
    holds: Option<Holds>,
    /// By slug, as they are asked for.
    parents: HashMap<String, parents::Parent>,
    wake_held: bool,
    wake_held_children: bool,
    nudge_deadlines: bool,
    nudge_delivery: bool,
}

impl<'a> Ledger<'a> {
    pub async fn begin(app: &'a App) -> Result<Ledger<'a>> {
        Ok(Ledger {
            tx: app.store.write().await?,
            config: app.config(),
            now: app.clock.now(),
            retired: Listing::default(),
            redeclared: Listing::default(),
            app,
            entries: Vec::new(),
            slots: HashMap::new(),
            workflows: HashMap::new(),
            incidents: BTreeMap::new(),
            alerts: Vec::new(),
            holds: None,
            parents: HashMap::new(),
            wake_held: false,
            wake_held_children: false,
            nudge_deadlines: false,
            nudge_delivery: false,
        })
    }

    /// For the workers: fails unless this node's lease is good, which also means that no gap is unaccounted for.
    pub async fn lead(app: &'a App) -> Result<Ledger<'a>> {
        let mut ledger = Ledger::begin(app).await?;
        let agent = ledger.tx.agent().await?;
        if app.presence.leads(&agent, ledger.now) { Ok(ledger) } else { Err(Error::NotLeading) }
    }

    /// Takes a subject that was read in this transaction. If it is already here, that copy stands.
    pub fn admit(&mut self, subject: Subject) -> Slot {
        *self.slots.entry(subject.id).or_insert_with(|| {
            self.entries.push(Entry { stored: Some(indexed(&subject)), subject, hold: None, errors: BTreeMap::new() });
            Slot(self.entries.len() - 1)
        })
    }

    pub async fn by_id(&mut self, id: i64) -> Result<Slot> {
        if let Some(slot) = self.slots.get(&id) {
            return Ok(*slot);
        }
        let subject = self.tx.subjects_by_id(&[id]).await?.pop().ok_or_else(|| Error::no_such("subject", id))?;
        Ok(self.admit(subject))
    }

    /// A subject that is not stored yet, and not watched until it is declared.
    pub async fn create(&mut self, of_type: Type, name: &Name) -> Result<Slot> {
        let id = self.tx.next_id(Counter::Subject).await?;
        let slot = self.admit(Subject::new(id, of_type, name));
        self.entries[slot.0].stored = None;
        Ok(slot)
    }

    /// The monitor that an error's or letter's `workflow` names, or else a subject that only they imply.
    pub async fn workflow(&mut self, name: &Name) -> Result<Slot> {
        if let Some(slot) = self.workflows.get(name.slug()) {
            return Ok(*slot);
        }
        let slot = match self.tx.monitors_named(&[name.slug()]).await?.remove(name.slug()) {
            Some(subject) => self.admit(subject),
            None => {
                let slot = self.create(Type::Monitor, name).await?;
                // Errors and letters are read together with their subject's name.
                self.tx.save_subjects(&[&self.entries[slot.0].subject]).await?;
                slot
            }
        };
        self.workflows.insert(name.slug().into(), slot);
        Ok(slot)
    }

    /// As `workflow`, for an entry of a batch. Each workflow takes statements of its own, during which pings wait.
    pub async fn workflow_in_batch(&mut self, name: &Name) -> Result<Slot> {
        let slot = self.workflow(name).await?;
        let too_many = || Error::Invalid(format!("a batch names at most {MAX_WORKFLOWS} workflows"));
        (self.workflows.len() <= MAX_WORKFLOWS).then_some(slot).ok_or_else(too_many)
    }

    /// Has an error saved at the commit. Until then it stands in for the stored one.
    pub fn keep_error(&mut self, slot: Slot, error: LoggedError) {
        self.entries[slot.0].errors.insert(error.fingerprint.clone(), error);
    }

    /// Takes back an error that was kept, to be changed and kept again.
    pub fn take_error(&mut self, slot: Slot, fingerprint: &str) -> Option<LoggedError> {
        self.entries[slot.0].errors.remove(fingerprint)
    }

    /// The subject that an error belongs to, be it stored or only kept.
    pub async fn owner_of_error(&mut self, error_id: i64) -> Result<Slot> {
        let has_it = |entry: &Entry| entry.errors.values().any(|error| error.id == error_id);
        if let Some(index) = self.entries.iter().position(has_it) {
            return Ok(Slot(index));
        }
        let error = self.tx.error(error_id).await?.ok_or_else(|| Error::no_such("error", error_id))?;
        self.by_id(error.subject_id).await
    }

    /// A subject whose whole row is to be written, since more than its state is changing.
    fn entry_to_rewrite(&mut self, slot: Slot) -> &mut Subject {
        let entry = &mut self.entries[slot.0];
        entry.stored = None;
        self.parents.remove(&entry.subject.slug);
        &mut entry.subject
    }

    /// Opens, updates or resolves the subject's incident.
    pub async fn judge(&mut self, slot: Slot, verdict: Verdict) -> Result<()> {
        let now = self.now;
        let subject = &mut self.entries[slot.0].subject;
        let verdict = subject.weigh(verdict, now, self.config.calendar());
        if matches!(verdict, Verdict::Well(_))
            && subject.state.incident.is_some()
            && !subject.rules.depends_on.is_empty()
        {
            subject.state.told.status.stop_waiting();
            self.tell(slot).await?;
        }
        let change = match verdict {
            Verdict::Unwell(_) if self[slot].rules.paused => None,
            Verdict::Unwell(trouble) if self[slot].state.incident.is_none() => {
                let id = self.tx.next_id(Counter::Incident).await?;
                Some(self[slot].open(id, trouble, now))
            }
            verdict => self[slot].revise(verdict, now),
        };
        self.note(slot, change);
        Ok(())
    }

    pub fn note(&mut self, slot: Slot, change: Option<IncidentChange>) {
        let Some(change) = change else { return };
        self.wake_held_children |= change.resolved_at.is_some();
        self.parents.remove(&self.entries[slot.0].subject.slug);
        self.incidents.insert(change.incident.id, change);
    }

    /// Tells what there is to tell and writes everything, so that a long transaction stays small in memory.
    /// No `Slot` from before is good afterwards.
    pub async fn flush(&mut self) -> Result<()> {
        for slot in (0..self.entries.len()).map(Slot) {
            self.tell(slot).await?;
            self.escalate(slot).await?;
            self.set_wake(slot);
        }
        let mut states = Vec::new();
        let mut rows = Vec::new();
        for Entry { subject, stored, .. } in &self.entries {
            if *stored == Some(indexed(subject)) { states.push(subject) } else { rows.push(subject) }
        }
        self.tx.save_states(&states).await?;
        self.tx.save_subjects(&rows).await?;
        self.tx.save_errors(&self.entries.iter().flat_map(|entry| entry.errors.values()).collect::<Vec<_>>()).await?;
        self.tx.save_incidents(&self.incidents.values().collect::<Vec<_>>()).await?;
        let subject = |id| &self.entries[self.slots[&id].0].subject;
        let changes: Vec<_> = self.incidents.values().map(|change| (change, subject(change.subject_id))).collect();
        reports::keeping::follow_lateness(&mut self.tx, &changes, self.now).await?;
        if std::mem::take(&mut self.wake_held) {
            self.tx.wake_held(self.now).await?;
            self.nudge_deadlines = true;
        }
        if std::mem::take(&mut self.wake_held_children) {
            self.nudge_deadlines |= self.tx.wake_held_children(self.now).await?;
        }
        self.outdate_threads().await?;
        self.nudge_delivery |= !self.alerts.is_empty();
        outbox::enqueue(&mut self.tx, &self.config, std::mem::take(&mut self.alerts)).await?;
        self.entries.clear();
        self.slots.clear();
        self.workflows.clear();
        self.incidents.clear();
        Ok(())
    }

    /// Has the messages that stay true looked at again, for each subject whose incident or story has moved on.
    async fn outdate_threads(&mut self) -> Result<()> {
        let of_incidents = self.incidents.values().map(|change| change.subject_id);
        let subject_ids: Vec<_> = of_incidents.chain(self.alerts.iter().filter_map(|alert| alert.subject_id)).collect();
        let mut channels = self.config.routes.destinations.values();
        if !subject_ids.is_empty() && channels.any(|channel| channel.threaded().is_some()) {
            self.tx.outdate_threads(&subject_ids, self.now).await?;
            self.nudge_delivery = true;
        }
        Ok(())
    }

    /// A look that comes too early is harmless, so a time that is still ahead is only ever brought
    /// forward. A healthy monitor's pings then leave the index alone.
    fn set_wake(&mut self, slot: Slot) {
        let Entry { subject, hold, .. } = &mut self.entries[slot.0];
        let tell_at = match *hold {
            None => {
                earliest([subject.tell_at(&self.config.alerts), subject.escalate_at(self.config.routes.escalation())])
            }
            Some(Hold::Until(end)) => Some(end),
            Some(Hold::UntilParentRecovers | Hold::WhilePaused) => None,
        };
        let needed = earliest([subject.look_at(), tell_at]);
        subject.wake_at = earliest([needed, subject.wake_at.filter(|at| *at > self.now)]);
        subject.held = hold.is_some();
        self.nudge_deadlines |= needed.is_some_and(|at| at < self.now + Span::secs(1));
    }

    pub async fn commit(mut self) -> Result<()> {
        self.flush().await?;
        self.tx.commit().await?;
        if self.nudge_deadlines {
            self.app.nudges.deadlines.notify_one();
        }
        if self.nudge_delivery {
            self.app.nudges.delivery.notify_one();
        }
        Ok(())
    }
}

impl Index<Slot> for Ledger<'_> {
    type Output = Subject;
    fn index(&self, slot: Slot) -> &Subject {
        &self.entries[slot.0].subject
    }
}

impl IndexMut<Slot> for Ledger<'_> {
    fn index_mut(&mut self, slot: Slot) -> &mut Subject {
        &mut self.entries[slot.0].subject
    }
}
