//! What a whole poll shows of each workflow: that it is switched off, invalid, late, stuck or cannot be judged.

use super::{Poll, keep};
use crate::{
    domain::{
        alert::Event,
        incident::{Kind, Trouble, Verdict},
        schedule::Schedule,
        subject::Subject,
        text,
    },
    n8n::{
        execution::{Execution, Mode, Status},
        workflow::Workflow,
    },
    service::{Result, ledger::Ledger},
};

const UNSAVED: &str = "its successes are not saved; save them in its settings, or add the heartbeat node";
const NONE_SAVED: &str =
    "n8n lists no success of any workflow, so it may save none; check EXECUTIONS_DATA_SAVE_ON_SUCCESS";

impl Poll<'_> {
    /// Why the workflow cannot be judged, as far as its settings show.
    pub(super) fn blind_spot(&self, workflow: &Workflow, monitor: &Subject) -> Option<&'static str> {
        let reports = monitor.state.polled.as_ref().is_some_and(|polled| polled.reports);
        let unsaved = (workflow.settings.saves_successes == Some(false) && !reports).then_some(UNSAVED);
        unsaved.or(self.schedule_of(workflow).err()).filter(|_| workflow.active)
    }

    pub(super) async fn judge(&mut self, ledger: &mut Ledger<'_>, unfinished: &[Execution]) -> Result<()> {
        self.read_monitors(ledger).await?;
        let mut silent = Vec::new();
        for (workflow, before) in self.watched() {
            let mut monitor = before.clone();
            let newly_unwatched = self.review(workflow, &mut monitor);
            let is_running =
                unfinished.iter().any(|each| each.workflow_id == workflow.id && each.status == Status::Running);
            let verdict = self.trigger_verdict(workflow, &mut monitor, is_running);
            keep(ledger, before, monitor);
            if verdict != Verdict::Unchanged {
                let slot = ledger.admit(before.clone());
                ledger.judge(slot, verdict).await?;
            }
            match newly_unwatched {
                Some(NONE_SAVED) => silent.push(before.name.clone()),
                Some(why) => {
                    let notice =
                        before.alert(Event::Notice, "unwatched", format!("{} is unwatched", before.name), ledger.now);
                    let slot = ledger.admit(before.clone());
                    ledger.post_about(
                        slot,
                        notice.field("Reason", why).section("", ["Its failures are still reported."]),
                    );
                }
                None => {}
            }
        }
        if !silent.is_empty() && !std::mem::replace(&mut self.memory.told_unsaved, true) {
            let (count, heading) = (silent.len(), "No run is listed for these, whose triggers may also be dead");
            let notice = self.notice("may not be saving successful runs").field("Seen", NONE_SAVED);
            self.announce(ledger, notice.section(heading, text::first_of(silent, 20, count)));
        }
        self.find_stuck(ledger, unfinished).await
    }

    /// Works out whether it can be judged. Gives the reason, if it newly cannot.
    fn review(&self, workflow: &Workflow, monitor: &mut Subject) -> Option<&'static str> {
        let may_be_unsaved = self.hides_successes(workflow) && !monitor.polled().reports;
        let is_silent = may_be_unsaved && monitor.missed(self.began, self.config.zone()).is_some();
        let why = self.blind_spot(workflow, monitor).or(is_silent.then_some(NONE_SAVED));
        let before = std::mem::replace(&mut monitor.polled().unwatched, why.map(String::from));
        if before.is_some() && why.is_none() {
            // What it did while it could not be seen is not held against it.
            monitor.state.monitor.reschedule(&monitor.rules, self.began);
        }
        if self.blind_spot(workflow, monitor).is_some() {
            monitor.state.monitor.due_at = None;
        }
        why.filter(|_| before.is_none())
    }

    fn trigger_verdict(&self, workflow: &Workflow, monitor: &mut Subject, is_running: bool) -> Verdict {
        let is_judged = monitor.unwatched_because().is_none() && monitor.rules.schedule != Schedule::None;
        monitor.polled().overdue &= is_judged;
        if !workflow.active {
            let trouble = Trouble::new(Kind::Inactive, "it to stay published", "it is switched off in n8n");
            return Verdict::Unwell(trouble.note("If that is meant, archive it, or add it to ignore.".to_owned()));
        }
        if let Some(why) = &workflow.triggers.invalid {
            let trouble = Trouble::new(Kind::Invalid, "a schedule that n8n can run", self.config.masker.mask(why));
            return Verdict::Unwell(
                trouble.note("n8n shows it as active all the same. Correct the rule, and publish again.".to_owned()),
            );
        }
        let (open, was_overdue) = (monitor.open_kind(), monitor.polled().overdue);
        if let Some(late) = monitor
            .missed(self.began, self.config.zone())
            .filter(|_| is_judged && !(open == Some(Kind::Stuck) && is_running))
        {
            monitor.polled().overdue = true;
            let may_fail_unseen = workflow.settings.saves_failures == Some(false);
            let note =
                may_fail_unseen.then(|| "Its failed runs are not saved, so it may be running and failing.".into());
            return if was_overdue && open == Some(Kind::Late) {
                Verdict::Unchanged
            } else {
                Verdict::Unwell(late.note(note))
            };
        }
        match open {
            Some(Kind::Inactive) => Verdict::Well("it is published again".into()),
            Some(Kind::Stuck) if !is_running => Verdict::Well("its run is no longer going".into()),
            Some(Kind::Invalid) => Verdict::Well("its schedule is valid".into()),
            Some(Kind::Late) if !is_judged => Verdict::Well("it no longer has a schedule that can be judged".into()),
            Some(Kind::Late) if !was_overdue => Verdict::Well("its trigger has started a run".into()),
            _ => Verdict::Unchanged,
        }
    }

    async fn find_stuck(&mut self, ledger: &mut Ledger<'_>, unfinished: &[Execution]) -> Result<()> {
        let running = unfinished.iter().filter(|each| each.status == Status::Running && each.mode != Mode::Manual);
        for execution in running {
            let Some((monitor, started)) = self.monitors.get(&execution.workflow_id).zip(execution.started_at) else {
                continue;
            };
            let Some(stuck) = monitor.outlasted(execution.id, started, self.began, self.config.zone()) else {
                continue;
            };
            if !matches!(monitor.open_kind(), Some(Kind::Inactive | Kind::Invalid))
                && self.cursor.call_stuck(execution.id)
            {
                let slot = ledger.admit(monitor.clone());
                ledger.judge(slot, Verdict::Unwell(stuck)).await?;
            }
        }
        Ok(())
    }
}
