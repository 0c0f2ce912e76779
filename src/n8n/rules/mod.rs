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
    layers::{self, Defaults, Layers},
    name::Name,
    polled::Link,
    schedule::Schedule,
    secret::Masker,
    subject::{Declaration, Subject},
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
    /// The schedule of its triggers, or why that cannot be known.
    fn own_schedule(&self) -> Result<Schedule, &'static str> {
        self.workflow.triggers.schedule(self.workflow.settings.timezone.as_ref().or(self.instance_zone))
    }

    /// The monitor that it should have.
    pub fn declaration(&self, instance: &Name, api: &Api) -> Declaration {
        let workflow = self.workflow;
        let link =
            Link { instance: instance.clone(), workflow_id: workflow.id.clone(), url: api.workflow_url(&workflow.id) };
        let nodes = workflow.nodes.iter().filter(|node| node.kind() != "stickyNote");
        let found = layers::Workflow {
            link,
            is_active: workflow.active,
            schedule: self
                .own_schedule()
                .ok()
                .filter(|own| *own != Schedule::None || workflow.triggers.flaw().is_none()),
            picks_second: workflow.triggers.picks_second,
            tags: workflow.tags.iter().cloned().chain([instance.to_string()]).collect(),
            nodes: nodes.map(|node| self.masker.mask(&node.name)).collect(),
            learn: None,
            zone: None,
            may_be_silent: false,
        };
        let file = self.tuned.map(|monitor| monitor.layers.file.clone()).unwrap_or_default();
        let name = self.tuned.map_or(&workflow.name, |monitor| &monitor.name).clone();
        let defaults = Defaults { zone: self.alert_zone.clone(), ..Defaults::default() };
        Declaration::of_monitor(name, Layers { file, workflow: Some(found.into()), ..Layers::default() }, &defaults)
    }

    /// Whether n8n may be keeping its successes out of the list.
    pub fn hides_successes(&self) -> bool {
        !self.workflow.settings.saves_successes.unwrap_or(self.instance_saves_successes)
    }

    /// Why it is not expected to run. A run of its trigger overrules that, and so does a tuning's schedule.
    pub fn flaw(&self, monitor: &Subject) -> Option<String> {
        let triggers = &self.workflow.triggers;
        let is_tuned = monitor.layers.has_written_schedule() && triggers.none_enabled().is_none();
        let runs_despite = monitor.state.polled.as_ref().and_then(|polled| polled.runs_despite.as_ref());
        let flaw = triggers.flaw().map(|flaw| self.masker.mask(&flaw));
        flaw.filter(|flaw| !is_tuned && Some(flaw) != runs_despite)
    }

    /// Why it cannot be judged, as far as its settings show.
    pub fn blind_spot(&self, monitor: &Subject) -> Option<&'static str> {
        let reports = monitor.state.polled.as_ref().is_some_and(|polled| polled.reports);
        let unsaved = (self.workflow.settings.saves_successes == Some(false) && !reports).then_some(UNSAVED);
        let unknown_schedule = self
            .own_schedule()
            .err()
            .filter(|_| !monitor.layers.has_written_schedule() && self.flaw(monitor).is_none());
        unsaved.or(unknown_schedule).filter(|_| self.workflow.active)
    }

    /// The zone in which the monitor's times are shown.
    fn zone<'m>(&'m self, monitor: &'m Subject) -> &'m Zone {
        monitor.rules.zone(self.alert_zone)
    }
}
