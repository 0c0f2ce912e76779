//! What a poll's snapshot means for each monitor. Nothing here does I/O or reads a clock: a rule takes a monitor as
//! it is stored, changes that copy, and says what its incident should be.
//!
//! A poll calls them in this order: `Watch::declaration`, `triggers::note`, `runs::take` for each ended execution,
//! and `status::judge`.

pub mod runs;
pub mod sampling;
pub mod status;
pub mod stuck;
pub mod triggers;

use super::{api::Api, workflow::Workflow};
use crate::domain::{
    name::Name,
    polled::Link,
    rules::Rules,
    schedule::Schedule,
    secret::Masker,
    subject::{Declaration, Subject, Type},
    time::{Time, Zone},
};

const UNSAVED: &str = "its successes are not saved; save them in its settings, or add the heartbeat node";

/// One workflow, and all else that the rules may know in one poll.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    pub workflow: &'a Workflow,
    /// The `[[monitor]]` that tunes it.
    pub tuned: Option<&'a Declaration>,
    /// The zone of the workflows that set none, if it is known.
    pub instance_zone: Option<&'a Zone>,
    /// Whether the instance is known to save the successes of workflows that leave this to it.
    pub instance_saves_successes: bool,
    /// The zone of the times in alerts.
    pub alert_zone: &'a Zone,
    pub masker: &'a Masker,
    /// When the poll began. Whatever n8n had done by then is in the snapshot.
    pub now: Time,
}

impl Watch<'_> {
    fn tuned_schedule(&self) -> Option<&Schedule> {
        self.tuned.map(|tuned| &tuned.rules.schedule).filter(|schedule| **schedule != Schedule::None)
    }

    /// The schedule that its tuning sets, else its own, or why that cannot be known.
    fn schedule(&self) -> Result<Schedule, &'static str> {
        match self.tuned_schedule() {
            _ if !self.workflow.active => Ok(Schedule::None),
            Some(schedule) => Ok(schedule.clone()),
            None => self.workflow.triggers.schedule(self.workflow.settings.timezone.as_ref().or(self.instance_zone)),
        }
    }

    /// The monitor that it should have.
    pub fn declaration(&self, instance: &Name, api: &Api) -> Declaration {
        let workflow = self.workflow;
        let mut rules = self.tuned.map(|monitor| monitor.rules.clone()).unwrap_or_default();
        rules.tags.extend(workflow.tags.iter().cloned().chain([instance.to_string()]));
        rules.tags.sort();
        rules.tags.dedup();
        let schedule = self.schedule().unwrap_or_default();
        let grace = workflow.triggers.grace(&schedule, rules.grace);
        let link =
            Link { instance: instance.clone(), workflow_id: workflow.id.clone(), url: api.workflow_url(&workflow.id) };
        Declaration {
            of_type: Type::Monitor,
            name: self.tuned.map_or(&workflow.name, |monitor| &monitor.name).clone(),
            rules: Rules { grace, schedule, n8n: Some(link.into()), ..rules },
        }
    }

    /// Whether n8n may be keeping its successes out of the list.
    pub fn hides_successes(&self) -> bool {
        !self.workflow.settings.saves_successes.unwrap_or(self.instance_saves_successes)
    }

    /// Why it is not expected to run. A run of its trigger overrules that, and so does a tuning's schedule.
    pub fn flaw(&self, monitor: &Subject) -> Option<String> {
        let triggers = &self.workflow.triggers;
        let is_tuned = self.tuned_schedule().is_some() && triggers.none_enabled().is_none();
        let runs_despite = monitor.state.polled.as_ref().and_then(|polled| polled.runs_despite.as_ref());
        let flaw = triggers.flaw().map(|flaw| self.masker.mask(&flaw));
        flaw.filter(|flaw| !is_tuned && Some(flaw) != runs_despite)
    }

    /// Why it cannot be judged, as far as its settings show.
    pub fn blind_spot(&self, monitor: &Subject) -> Option<&'static str> {
        let reports = monitor.state.polled.as_ref().is_some_and(|polled| polled.reports);
        let unsaved = (self.workflow.settings.saves_successes == Some(false) && !reports).then_some(UNSAVED);
        let unknown_schedule = self.schedule().err().filter(|_| self.flaw(monitor).is_none());
        unsaved.or(unknown_schedule).filter(|_| self.workflow.active)
    }

    /// The zone in which the monitor's times are shown.
    fn zone<'m>(&'m self, monitor: &'m Subject) -> &'m Zone {
        monitor.rules.zone(self.alert_zone)
    }
}
