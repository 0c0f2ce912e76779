//! Making a monitor of each active workflow, and ending the watch of those that have gone.

use std::collections::{HashMap, HashSet};

use super::{Poll, Step, by_workflow, keep};
use crate::{
    domain::{
        alert::{Alert, AlertKind, Event},
        incident::{Kind, Verdict},
        name::{self, Name},
        subject::{Declaration, Origin, Subject, Type},
        text,
        time::Time,
    },
    n8n::{fetch::Snapshot, history::History, rules::triggers, workflow::Workflow},
    service::{
        Result,
        ledger::{Ledger, Slot},
    },
};

impl Poll<'_> {
    /// Brings the monitors in line with the workflows, and notes which triggers have fired. A first poll has a `history`.
    pub(super) async fn discover(&mut self, history: Option<&History>, snapshot: &Snapshot) -> Step<()> {
        let unmatched = self.match_tunings();
        let missed_slots = match history {
            Some(history) => self.missed_slots(history).await?,
            None => HashMap::new(),
        };
        let mut ledger = Ledger::lead(self.app).await?;
        self.declare_all(&mut ledger).await?;
        self.read_monitors(&mut ledger).await?;
        self.note_time_saved(&mut ledger).await?;
        if let Some(history) = history {
            self.count_history(&mut ledger, history).await?;
            self.take_history(&mut ledger, history, &missed_slots).await?;
            self.read_monitors(&mut ledger).await?;
        }
        if let Some(reset_at) = snapshot.reset_at {
            let pages = self.instance.api.workflow_url("");
            ledger.tx.forget_execution_ids(self.instance.name.slug(), &pages, reset_at).await?;
        }
        self.note_triggers(&mut ledger, snapshot).await?;
        self.note_publishings(&mut ledger).await?;
        self.note_runs_while_off(&mut ledger, snapshot);
        unmatched.into_iter().for_each(|alert| self.announce(&mut ledger, alert));
        Ok(self.commit(ledger).await?)
    }

    /// For a list of workflows that was read again in the middle of a poll.
    pub(super) async fn discover_again(&mut self) -> Step<()> {
        self.tunings.clear();
        self.discover(None, &Snapshot::default()).await
    }

    fn may_watch(&self, workflow: &Workflow) -> bool {
        !workflow.archived && !self.is_ignored(workflow)
    }

    fn declaration(&self, workflow: &Workflow) -> Declaration {
        self.with_learning(workflow, self.watch(workflow).declaration(&self.instance.name, &self.instance.api))
    }

    /// The first slot that each workflow has missed for certain, by the workflow's id.
    async fn missed_slots(&self, history: &History) -> Step<HashMap<String, Time>> {
        let mut missed = HashMap::new();
        for workflow in self.workflows.values().filter(|workflow| workflow.active && self.may_watch(workflow)) {
            let rules = self.declaration(workflow).rules;
            let due = history.missed_slot(&self.client, workflow, (&rules.schedule, rules.grace()), self.began).await?;
            missed.extend(due.map(|due| (workflow.id.clone(), due)));
        }
        Ok(missed)
    }

    async fn declare_all(&self, ledger: &mut Ledger<'_>) -> Result<()> {
        let mut known = HashMap::new();
        for each in ledger.tx.workflows_of(self.instance.name.slug()).await? {
            let workflow = self.workflows.get(&each.workflow_id);
            if workflow.is_some_and(|workflow| self.may_watch(workflow)) {
                // A ping or the file may have taken over the subject of one that was not watched.
                if matches!(each.subject.origin, Origin::N8n | Origin::Implied) {
                    known.insert(each.workflow_id, each.subject);
                }
            } else if each.subject.origin == Origin::N8n {
                end_watch(ledger, each.subject, workflow);
            }
        }
        ledger.flush().await?;
        let spoken_for: HashSet<_> = known.values().map(|subject| subject.id).collect();
        // A tuned workflow has first call on its monitor's name.
        let mut workflows: Vec<_> = self.workflows.values().filter(|workflow| self.may_watch(workflow)).collect();
        workflows.sort_by_key(|workflow| !self.tunings.contains_key(&workflow.id));
        let mut claimed = HashSet::new();
        for workflow in workflows {
            let subject = known.remove(&workflow.id);
            if !workflow.active
                && !self.tunings.contains_key(&workflow.id)
                && !subject.as_ref().is_some_and(Subject::is_watched)
            {
                continue;
            }
            let declared = self.declaration(workflow);
            let slot = match subject {
                Some(subject) if subject.is_declared_as(&declared, Origin::N8n) => continue,
                Some(subject) if name::slug(&subject.name) == declared.name.slug() => ledger.admit(subject),
                subject => self.place(ledger, (workflow, &declared.name), subject, &spoken_for, &mut claimed).await?,
            };
            ledger.declare(slot, &declared, Origin::N8n);
        }
        Ok(())
    }

    /// Finds a slug for a new or renamed workflow. A new one takes over an unwatched subject of its name, which
    /// holds the errors that came before it was found, or the history of a workflow that it replaces.
    async fn place(
        &self,
        ledger: &mut Ledger<'_>,
        (workflow, name): (&Workflow, &Name),
        renamed: Option<Subject>,
        spoken_for: &HashSet<i64>,
        claimed: &mut HashSet<String>,
    ) -> Result<Slot> {
        let mut slug = name.slug().to_owned();
        let holder = loop {
            let holder = ledger.tx.subject(Type::Monitor, &slug).await?;
            let gives_way = |holder: &Subject| match &renamed {
                Some(own) => holder.id == own.id,
                None => !holder.is_watched() && !spoken_for.contains(&holder.id),
            };
            if holder.as_ref().is_none_or(gives_way) && claimed.insert(slug.clone()) {
                break holder;
            }
            slug = name::slug(&format!("{slug}-{}", workflow.id));
        };
        let slot = match renamed.or(holder) {
            Some(subject) => ledger.admit(subject),
            None => ledger.create(Type::Monitor, name).await?,
        };
        ledger[slot].slug = slug;
        let subject_id = ledger[slot].id;
        ledger.tx.link_workflow(self.instance.name.slug(), &workflow.id, subject_id).await?;
        Ok(slot)
    }

    /// Starts each monitor from its past, and sends one summary in place of alerts about that.
    async fn take_history(
        &self,
        ledger: &mut Ledger<'_>,
        history: &History,
        missed: &HashMap<String, Time>,
    ) -> Result<()> {
        self.learn_from_history(ledger, history).await?;
        let mut lines = Vec::new();
        let mut failing = Vec::new();
        let mut unwatched = Vec::new();
        for (workflow, monitor) in self.watched() {
            let watch = self.watch(workflow);
            let name = &monitor.name;
            let slot = ledger.admit(monitor.clone());
            let monitor = &mut ledger[slot];
            let failed = triggers::start_from(&watch, monitor, history.of(workflow), missed.get(&workflow.id).copied());
            match (monitor.unwatched_because(), watch.flaw(monitor)) {
                (Some(why), _) => unwatched.push(format!("{name}: {why}")),
                (None, Some(_)) if workflow.triggers.invalid.is_some() => {
                    lines.push(format!("{name}: invalid schedule"))
                }
                (None, Some(_)) => lines.push(format!("{name}: no enabled trigger")),
                (None, None) => {
                    lines.push(format!("{name}: {}{}", monitor.rules.schedule.describe(), self.how_judged(monitor)))
                }
            }
            if let Some(trouble) = failed {
                failing.push(format!("{name}: {}", trouble.seen));
                ledger.judge(slot, Verdict::Unwell(trouble)).await?;
                // The summary tells of it, so its recovery is owed.
                ledger[slot].state.told.status.heard_of(Kind::Failed, self.began);
            }
        }
        let mut summary =
            self.notice(&format!("is connected: watching {}", text::plural(self.monitors.len(), "workflow")));
        summary = summary.field("Judged", self.tally_of_judged(ledger));
        for (heading, mut lines) in [("", lines), ("Already failing", failing), ("Unwatched", unwatched)] {
            let count = lines.len();
            lines.sort();
            summary = summary.section(heading, text::first_of(lines, 20, count));
        }
        self.announce(ledger, summary);
        Ok(())
    }

    /// Lets each run that a trigger started meet its schedule. After an outage, what was missed is named and passed.
    async fn note_triggers(&mut self, ledger: &mut Ledger<'_>, snapshot: &Snapshot) -> Result<()> {
        let instance = ledger.tx.subject(Type::Check, self.instance.name.slug()).await?;
        let was_unreachable =
            self.memory.cursor.is_some() && instance.is_some_and(|instance| instance.open_kind().is_some());
        let mut first_seen = by_workflow(&snapshot.first_seen, |each| &each.workflow_id);
        let mut missed = Vec::new();
        for (workflow, before) in self.watched() {
            let watch = self.watch(workflow);
            let mut monitor = before.clone();
            let passed = snapshot.passed.iter().filter(|each| each.workflow_id == workflow.id);
            if let Some(at) = passed.filter_map(|each| each.triggered_at(&workflow.triggers, self.began)).max() {
                monitor.triggered(at);
            }
            let own = first_seen.remove(workflow.id.as_str()).unwrap_or_default();
            let skipped = triggers::note(&watch, &mut monitor, &own);
            if let Some(due) = skipped.filter(|_| was_unreachable && !before.trigger_is_at_fault()) {
                missed.extend(triggers::excuse_after_outage(&watch, &mut monitor, due));
            }
            keep(ledger, before, monitor);
        }
        self.memory.missed.append(&mut missed);
        Ok(())
    }

    /// Says once that a switched-off workflow keeps running.
    fn note_runs_while_off(&mut self, ledger: &mut Ledger<'_>, snapshot: &Snapshot) {
        self.memory.told_running.retain(|id| self.workflows.get(id).is_some_and(|workflow| !workflow.active));
        for execution in &snapshot.first_seen {
            let Some(workflow) = self.workflows.get(&execution.workflow_id) else { continue };
            if !triggers::ran_while_off(workflow, execution)
                || self.is_ignored(workflow)
                || !self.memory.told_running.insert(workflow.id.clone())
            {
                continue;
            }
            let monitor = self.monitors.get(&workflow.id);
            let name = monitor.map_or(workflow.name.as_str(), |monitor| &monitor.name);
            let notice = Alert::new(
                Event::Notice,
                AlertKind::N8n,
                format!("{name} is switched off, but still runs"),
                ledger.now,
            )
            .field("Seen", format!("its trigger started execution {}", execution.id))
            .section("", ["n8n has kept its trigger. Publish it and unpublish it again, or restart n8n."])
            .link("View Execution", Some(&self.instance.api.execution_url(execution)));
            let notice = Alert { subject: Some(name.into()), ..notice };
            match monitor.map(|monitor| ledger.admit(monitor.clone())) {
                Some(slot) => ledger.post_about(slot, notice),
                None => self.announce(ledger, notice),
            }
        }
    }
}

fn end_watch(ledger: &mut Ledger<'_>, subject: Subject, workflow: Option<&Workflow>) {
    let why = match workflow {
        Some(workflow) if workflow.archived => "It was archived in n8n",
        Some(_) => "It is ignored",
        None => "It was deleted in n8n, or the API key can no longer see it",
    };
    // Retiring has a notice of its own for trouble that people know of.
    let is_quiet = !subject.state.told.status.believed_unwell();
    let notice =
        subject.alert(Event::Notice, AlertKind::N8n, format!("{} is no longer watched", subject.name), ledger.now);
    let slot = ledger.admit(subject);
    if is_quiet {
        ledger.post_about(slot, notice.section("", [format!("{why}.")]));
    }
    ledger.retire(slot, why);
}
