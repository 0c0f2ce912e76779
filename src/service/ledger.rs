//! One transaction's changes to subjects. Whatever changes what is true goes through here, so the
//! incidents and alerts that follow from it are committed with it, in one statement a table.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::{Index, IndexMut},
    sync::Arc,
};

use super::{App, Error, Result, delivery};
use crate::{
    config::{Config, Route},
    domain::{
        alert::{Alert, Event},
        error::LoggedError,
        incident::Verdict,
        name::Name,
        subject::{Declaration, IncidentChange, Origin, Subject, Type},
        telling::{
            Occasion,
            hold::{Hold, Holds},
        },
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
    app: &'a App,
    entries: Vec<Entry>,
    slots: HashMap<i64, Slot>,
    /// The workflows that have been asked for, by slug.
    workflows: HashMap<String, Slot>,
    incidents: BTreeMap<i64, IncidentChange>,
    alerts: Vec<Stored>,
    /// Read when there is first something to tell.
    holds: Option<Holds>,
    wake_held: bool,
    nudge_deadlines: bool,
    nudge_delivery: bool,
}

impl<'a> Ledger<'a> {
    pub async fn begin(app: &'a App) -> Result<Ledger<'a>> {
        Ok(Ledger {
            tx: app.store.write().await?,
            config: app.config(),
            now: app.clock.now(),
            app,
            entries: Vec::new(),
            slots: HashMap::new(),
            workflows: HashMap::new(),
            incidents: BTreeMap::new(),
            alerts: Vec::new(),
            holds: None,
            wake_held: false,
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
        let slot = match self.tx.subject(Type::Monitor, name.slug()).await? {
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

    /// A subject's errors that are saved at the commit, and that stand in for the stored ones until then.
    pub fn errors(&mut self, slot: Slot) -> &mut BTreeMap<String, LoggedError> {
        &mut self.entries[slot.0].errors
    }

    /// The commonest first.
    async fn untold_errors(&mut self, slot: Slot) -> Result<Vec<LoggedError>> {
        let Entry { subject, errors: changed, .. } = &self.entries[slot.0];
        let mut errors = self.tx.untold_errors(subject.id).await?;
        errors.retain(|stored| !changed.contains_key(&stored.fingerprint));
        errors.extend(changed.values().filter(|error| error.untold > 0).cloned());
        errors.sort_by_key(|error| (-error.untold, error.id));
        Ok(errors)
    }

    pub fn declare(&mut self, slot: Slot, declared: &Declaration, origin: Origin) {
        let entry = &mut self.entries[slot.0];
        entry.subject.declare(declared, origin, self.now);
        entry.stored = None;
    }

    /// Ends a watch. Trouble that people know of closes with a notice that says `why`.
    pub fn retire(&mut self, slot: Slot, why: &str) {
        let subject = &self[slot];
        if let Some(known) = subject.state.told.status.last_known() {
            // Its recovery may have been held back, and would now never be told.
            let (kind, end) = match subject.open_kind() {
                Some(kind) => (kind, format!("{why}, so its open incident ({kind}) is closed.")),
                None => (known, format!("{why}. It had recovered.")),
            };
            let notice =
                subject.alert(Event::Notice, kind.as_str(), format!("{} is no longer watched", subject.name), self.now);
            self.post_about(slot, notice.section("", [end]));
        }
        let entry = &mut self.entries[slot.0];
        entry.stored = None;
        let change = entry.subject.retire(self.now);
        self.note(slot, change);
    }

    /// Opens, updates or resolves the subject's incident.
    pub async fn judge(&mut self, slot: Slot, verdict: Verdict) -> Result<()> {
        let (now, subject) = (self.now, &mut self.entries[slot.0].subject);
        if matches!(verdict, Verdict::Well(_))
            && subject.state.incident.is_some()
            && !subject.rules.depends_on.is_empty()
        {
            subject.state.told.status.stop_waiting();
            self.tell(slot).await?;
        }
        let change = match verdict {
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
        if self.config.parents.contains(&self[slot].slug) {
            self.wake_held |= change.resolved_at.is_some();
            self.holds = None;
        }
        self.incidents.insert(change.incident.id, change);
    }

    /// Has whatever is held back looked at again, since a hold may have ended.
    pub fn lift_holds(&mut self) {
        (self.wake_held, self.holds) = (true, None);
    }

    async fn hold_on(&mut self, slot: Slot) -> Result<Option<Hold>> {
        if self.holds.is_none() {
            let parents: Vec<_> = self.config.parents.iter().map(String::as_str).collect();
            let mut unwell: HashSet<_> = self.tx.unwell_among(&parents).await?.into_iter().collect();
            for Entry { subject, .. } in
                self.entries.iter().filter(|entry| self.config.parents.contains(&entry.subject.slug))
            {
                match subject.open_kind() {
                    Some(_) => unwell.insert(subject.slug.clone()),
                    None => subject.is_watched() && unwell.remove(&subject.slug),
                };
            }
            self.holds =
                Some(Holds::new(self.tx.silences(self.now).await?, &self.config.maintenance, unwell, self.now));
        }
        Ok(self.holds.as_ref().and_then(|holds| holds.on(&self[slot])))
    }

    /// Puts what there is to say of a subject in the outbox. The commit does this for every subject;
    /// call it between two events that must each be heard of.
    pub async fn tell(&mut self, slot: Slot) -> Result<()> {
        let (config, now) = (self.config.clone(), self.now);
        let due = |at: Option<Time>| at.is_some_and(|at| at <= now);
        let has_news = due(self[slot].tell_at(&config.alerts));
        self.entries[slot.0].hold = if has_news { self.hold_on(slot).await? } else { None };
        if !has_news || self.entries[slot.0].hold.is_some() {
            return Ok(());
        }
        let mut errors =
            if due(self[slot].state.told.errors.tell_at) { self.untold_errors(slot).await? } else { Vec::new() };
        // People must not be sent to a letter that has been dealt with since.
        let stalled = self[slot].state.told.letters.stalled.named();
        for letter in self.tx.letters_by_id(&stalled).await? {
            if !letter.status.is_open() {
                self[slot].state.told.letters.stalled.withdraw(letter.id);
            }
        }
        let Subject { id, state, .. } = &self.entries[slot.0].subject;
        let recovering = state.incident.is_none() && state.told.status.believed_unwell();
        let letters_waiting = if recovering { self.tx.count_waiting(*id).await? } else { 0 };
        for alert in
            self[slot].tell(&mut Occasion { settings: &config.alerts, now, errors: &mut errors, letters_waiting })
        {
            self.post_about(slot, alert);
        }
        let told = errors.into_iter().filter(|error| error.untold == 0);
        self.errors(slot).extend(told.map(|error| (error.fingerprint.clone(), error)));
        Ok(())
    }

    /// Puts an alert about one subject in the outbox, for that subject's route, whatever holds there are.
    pub fn post_about(&mut self, slot: Slot, alert: Alert) {
        let (config, subject) = (self.config.clone(), &self[slot]);
        let (id, page) = (subject.id, subject.page());
        let workflow = subject.rules.n8n.as_ref().filter(|_| alert.links.is_empty());
        let alert = alert.link("Open in n8n", workflow.map(|link| link.url.as_str()));
        self.queue(config.routes.of(subject), alert, Some(id), &page);
    }

    /// Puts an alert that is not about one subject in the outbox.
    pub fn post(&mut self, route: &Route, alert: Alert) {
        self.queue(route, alert, None, "");
    }

    fn queue(&mut self, route: &Route, alert: Alert, subject_id: Option<i64>, page: &str) {
        let document = alert.link("Open in flowwatch", self.config.page_url(page).as_deref());
        self.alerts.push(Stored::new(subject_id, &route.name, document));
    }

    /// Tells what there is to tell and writes everything, so that a long transaction stays small in memory.
    /// No `Slot` from before is good afterwards.
    pub async fn flush(&mut self) -> Result<()> {
        for slot in (0..self.entries.len()).map(Slot) {
            self.tell(slot).await?;
            self.set_wake(slot);
        }
        let (mut states, mut rows) = (Vec::new(), Vec::new());
        for Entry { subject, stored, .. } in &self.entries {
            if *stored == Some(indexed(subject)) { states.push(subject) } else { rows.push(subject) }
        }
        self.tx.save_states(&states).await?;
        self.tx.save_subjects(&rows).await?;
        self.tx.save_errors(&self.entries.iter().flat_map(|entry| entry.errors.values()).collect::<Vec<_>>()).await?;
        self.tx.save_incidents(&self.incidents.values().collect::<Vec<_>>()).await?;
        if std::mem::take(&mut self.wake_held) {
            self.tx.wake_held(self.now).await?;
            self.nudge_deadlines = true;
        }
        self.nudge_delivery |= !self.alerts.is_empty();
        delivery::enqueue(&mut self.tx, &self.config, std::mem::take(&mut self.alerts)).await?;
        self.entries.clear();
        self.slots.clear();
        self.workflows.clear();
        self.incidents.clear();
        Ok(())
    }

    /// A look that comes too early is harmless, so a time that is still ahead is only ever brought
    /// forward. A healthy monitor's pings then leave the index alone.
    fn set_wake(&mut self, slot: Slot) {
        let Entry { subject, hold, .. } = &mut self.entries[slot.0];
        let tell_at = match *hold {
            None => subject.tell_at(&self.config.alerts),
            Some(Hold::Until(end)) => Some(end),
            Some(Hold::UntilParentRecovers) => None,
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
