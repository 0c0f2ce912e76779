//! Making a monitor of each active workflow, and ending the watch of those that have gone.

use std::collections::{HashMap, HashSet};

use super::{Poll, Stop, keep};
use crate::{
    domain::{
        alert::Event,
        incident::{Trouble, Verdict},
        name::{self, Name},
        polled::Link,
        rules::Rules,
        schedule::Schedule,
        subject::{Declaration, Origin, Subject, Type},
        text,
        time::{Span, Time},
    },
    n8n::{history::History, memory::News, workflow::Workflow},
    service::{
        Result,
        ledger::{Ledger, Slot},
    },
};

impl Poll<'_> {
    /// Brings the monitors in line with the workflows, and notes which triggers have fired. A first poll has a `history`.
    pub(super) async fn discover(&mut self, history: Option<History>, news: &News) -> std::result::Result<(), Stop> {
        let unmatched = self.match_tunings();
        let mut missed_slots = HashMap::new();
        if let Some(history) = &history {
            for workflow in self.workflows.values().filter(|workflow| workflow.active && self.may_watch(workflow)) {
                let rules = self.declaration(workflow).rules;
                let due =
                    history.missed_slot(&self.client, workflow, (&rules.schedule, rules.grace()), self.began).await?;
                missed_slots.extend(due.map(|due| (workflow.id.clone(), due)));
            }
        }
        let mut ledger = Ledger::lead(self.app).await?;
        self.declare_all(&mut ledger).await?;
        self.read_monitors(&mut ledger).await?;
        if let Some(history) = &history {
            self.take_history(&mut ledger, history, &missed_slots).await?;
            self.read_monitors(&mut ledger).await?;
        }
        self.note_triggers(&mut ledger, news).await?;
        unmatched.into_iter().for_each(|alert| self.announce(&mut ledger, alert));
        Ok(self.commit(ledger).await?)
    }

    pub(super) fn may_watch(&self, workflow: &Workflow) -> bool {
        !workflow.archived && (self.tunings.contains_key(&workflow.id) || !self.instance.ignores(workflow))
    }

    /// The schedule that its tuning sets, else its own, or why that cannot be known.
    pub(super) fn schedule_of(&self, workflow: &Workflow) -> std::result::Result<Schedule, &'static str> {
        let tuned = self.tunings.get(&workflow.id).map(|tuning| &tuning.monitor.rules.schedule);
        match tuned.filter(|schedule| **schedule != Schedule::None) {
            _ if !workflow.active || workflow.triggers.invalid.is_some() => Ok(Schedule::None),
            Some(schedule) => Ok(schedule.clone()),
            None => workflow.triggers.schedule(workflow.settings.timezone.as_ref().or(self.zone())),
        }
    }

    fn declaration(&self, workflow: &Workflow) -> Declaration {
        let tuned = self.tunings.get(&workflow.id).map(|tuning| &tuning.monitor);
        let mut rules = tuned.map(|monitor| monitor.rules.clone()).unwrap_or_default();
        let (instance, workflow_id) = (self.instance.name.clone(), workflow.id.clone());
        rules.tags.extend(workflow.tags.iter().cloned().chain([instance.to_string()]));
        rules.tags.sort();
        rules.tags.dedup();
        let schedule = self.schedule_of(workflow).unwrap_or_default();
        let link = Link { url: self.instance.api.workflow_url(&workflow_id), instance, workflow_id };
        Declaration {
            of_type: Type::Monitor,
            name: tuned.map_or(&workflow.name, |monitor| &monitor.name).clone(),
            rules: Rules {
                grace: workflow.triggers.grace(&schedule, rules.grace),
                schedule,
                n8n: Some(link.into()),
                ..rules
            },
        }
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
        let (instance, mut slug) = (self.instance.name.slug(), name.slug().to_owned());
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
        ledger.tx.link_workflow(instance, &workflow.id, subject_id).await?;
        Ok(slot)
    }

    /// Starts each monitor from its past, and sends one summary in place of alerts about that.
    async fn take_history(
        &self,
        ledger: &mut Ledger<'_>,
        history: &History,
        missed: &HashMap<String, Time>,
    ) -> Result<()> {
        let (mut lines, mut failing, mut unwatched) = (Vec::new(), Vec::new(), Vec::new());
        for (workflow, monitor) in self.watched() {
            let (past, slot) = (history.of(workflow), ledger.admit(monitor.clone()));
            let subject = &mut ledger[slot];
            let state = &mut subject.state.monitor;
            (state.last_run_at, state.last_success_at) = (past.succeeded_at.max(past.failed_at), past.succeeded_at);
            state.due_at = missed.get(&workflow.id).copied().or(state.due_at);
            subject.polled().triggered_at = past.triggered_at;
            subject.polled().unwatched = self.blind_spot(workflow, monitor).map(String::from);
            match subject.unwatched_because() {
                Some(why) => unwatched.push(format!("{}: {why}", monitor.name)),
                None if workflow.triggers.invalid.is_some() => {
                    lines.push(format!("{}: invalid schedule", monitor.name))
                }
                None => lines.push(format!("{}: {}", monitor.name, monitor.rules.schedule.describe())),
            }
            if let Some(at) =
                past.failed_at.filter(|at| Some(*at) > past.succeeded_at && !self.hides_successes(workflow))
            {
                let seen = format!("its last run failed at {}", self.config.zone().show(at));
                failing.push(format!("{}: {seen}", monitor.name));
                let trouble = Trouble { logged: true, ..Trouble::failed(seen) };
                ledger.judge(slot, Verdict::Unwell(trouble)).await?;
            }
        }
        let mut summary =
            self.notice(&format!("is connected: watching {}", text::plural(self.monitors.len(), "workflow")));
        for (heading, mut lines) in [("", lines), ("Already failing", failing), ("Unwatched", unwatched)] {
            let count = lines.len();
            lines.sort();
            summary = summary.section(heading, text::first_of(lines, 20, count));
        }
        self.announce(ledger, summary);
        Ok(())
    }

    /// Lets each run that a trigger started meet its schedule. After an outage, what was missed is named and passed.
    async fn note_triggers(&mut self, ledger: &mut Ledger<'_>, news: &News) -> Result<()> {
        let instance = ledger.tx.subject(Type::Check, self.instance.name.slug()).await?;
        let was_unreachable =
            self.memory.cursor.is_some() && instance.is_some_and(|instance| instance.open_kind().is_some());
        let mut fired = HashMap::<&str, Vec<Time>>::new();
        for each in news.ended.iter().chain(&news.unfinished) {
            let at = self.workflows.get(&each.workflow_id).and_then(|its| each.triggered_at(&its.triggers, self.began));
            fired.entry(&each.workflow_id).or_default().extend(at);
        }
        let mut missed = Vec::new();
        for (workflow, before) in self.watched() {
            let (mut monitor, mut fired) = (before.clone(), fired.remove(workflow.id.as_str()).unwrap_or_default());
            let is_judged = monitor.unwatched_because().is_none() && !monitor.trigger_is_at_fault();
            let second = if workflow.triggers.picks_second { Span::mins(1) } else { Span::ZERO };
            let mut skipped = None;
            fired.sort_unstable();
            for at in fired {
                let slot_ends = |due: Time| before.rules.schedule.next(due).min(Some(due + before.rules.grace()));
                skipped = skipped.or(monitor.state.monitor.due_at.filter(|due| Some(at) >= slot_ends(*due)));
                monitor.triggered(at);
            }
            let skipped = skipped.or(monitor.state.monitor.due_at.filter(|due| *due + second <= self.began));
            if let Some(due) = skipped.filter(|_| was_unreachable && is_judged) {
                let line = format!("{} (due {})", monitor.name, before.rules.zone(self.config.zone()).show(due));
                missed.extend((!self.hides_successes(workflow)).then_some(line));
                monitor.state.monitor.reschedule(&before.rules, self.began);
            }
            keep(ledger, before, monitor);
        }
        self.memory.missed.append(&mut missed);
        Ok(())
    }

    pub(super) fn watched(&self) -> impl Iterator<Item = (&Workflow, &Subject)> {
        self.workflows.values().filter_map(|workflow| Some((workflow, self.monitors.get(&workflow.id)?)))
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
    let notice = subject.alert(Event::Notice, "n8n", format!("{} is no longer watched", subject.name), ledger.now);
    let slot = ledger.admit(subject);
    if is_quiet {
        ledger.post_about(slot, notice.section("", [format!("{why}.")]));
    }
    ledger.retire(slot, why);
}
