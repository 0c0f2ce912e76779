//! A monitor whose runs are fetched from n8n: what meets its schedule, and what a poll shows of it.

pub mod publishing;
pub mod swallowed;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::{publishing::Publishing, swallowed::NodeRecord};
use super::{
    alert::{Alert, Event},
    incident::{Kind, Trouble, Verdict},
    is_default,
    name::Name,
    subject::Subject,
    text,
    time::{Span, Time, Zone},
};

/// The workflow that a monitor watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub instance: Name,
    pub workflow_id: String,
    /// Its page in n8n's editor.
    pub url: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Polled {
    /// When its trigger last started a run.
    pub triggered_at: Option<Time>,
    /// It has missed a deadline, and its trigger has not fired since.
    #[serde(skip_serializing_if = "is_default")]
    pub overdue: bool,
    /// Why it cannot be judged.
    #[serde(skip_serializing_if = "is_default")]
    pub unwatched: Option<String>,
    /// It reports the successes that n8n does not save.
    #[serde(skip_serializing_if = "is_default")]
    pub reports: bool,
    /// The id of its last failure's error.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_with: Option<i64>,
    /// When a green run's data was last read.
    #[serde(skip_serializing_if = "is_default")]
    pub sampled_at: Option<Time>,
    /// The last green run that was found to have failed items.
    #[serde(skip_serializing_if = "is_default")]
    pub swallowed: Option<Swallowed>,
    /// How each node that can fail in a green run has fared, by its name.
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: BTreeMap<String, NodeRecord>,
    /// The hash of its published version.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// How that came to be published, until it has shown itself to be good.
    #[serde(skip_serializing_if = "is_default")]
    pub publishing: Option<Publishing>,
    /// n8n redacted the data of the last green run that was read, so items may fail unseen.
    #[serde(skip_serializing_if = "is_default")]
    pub is_redacted: bool,
    /// The flaw that was found in its triggers, once n8n has run it all the same.
    #[serde(skip_serializing_if = "is_default")]
    pub runs_despite: Option<String>,
    /// When its polling trigger last failed to read its source, if nothing else is wrong.
    #[serde(skip_serializing_if = "is_default")]
    pub poll_failed_at: Option<Time>,
    /// How many runs its last slot has had. It is 0 after a run that came late, which others may be catching up with.
    #[serde(skip_serializing_if = "is_default")]
    pub slot_runs: u32,
    /// The last slot that fired several times.
    #[serde(skip_serializing_if = "is_default")]
    pub repeated_slot: Option<RepeatedSlot>,
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: UnfinishedRuns,
    /// Set while one of those has taken too long.
    #[serde(skip_serializing_if = "is_default")]
    pub stuck: Option<Trouble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepeatedSlot {
    pub at: Time,
    pub runs: u32,
}

/// A workflow's executions that have not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnfinishedRuns {
    pub queued: usize,
    pub running: usize,
    pub waiting: usize,
    /// When the oldest was queued or started.
    pub oldest_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swallowed {
    pub at: Time,
    pub items: i64,
    /// The first one's node and error, where they are known.
    pub first: Option<String>,
}

impl Subject {
    pub fn polled(&mut self) -> &mut Polled {
        self.state.polled.get_or_insert_default()
    }

    pub fn unwatched_because(&self) -> Option<&str> {
        self.state.polled.as_ref()?.unwatched.as_deref()
    }

    /// The digest's line, if items have failed in a green run since `since`.
    pub fn swallowed_since(&self, since: Time) -> Option<String> {
        let polled = self.state.polled.as_ref()?;
        if polled.is_redacted && polled.sampled_at >= Some(since) {
            return Some("n8n redacts its runs' data, so failed items cannot be seen".into());
        }
        let Swallowed { items, first, .. } = polled.swallowed.as_ref().filter(|swallowed| swallowed.at >= since)?;
        let first = first.as_ref().map(|first| format!(" ({first})")).unwrap_or_default();
        Some(format!("{} failed in one run{first}", text::plural(items, "item")))
    }

    /// The digest's line, if a slot has fired several times since `since`.
    pub fn repeated_slot_since(&self, since: Time, zone: &Zone) -> Option<String> {
        let RepeatedSlot { at, runs } = self.state.polled.as_ref()?.repeated_slot.filter(|slot| slot.at >= since)?;
        Some(format!("{runs} runs for one slot at {}; unpublish it and publish it again", zone.show(at)))
    }

    /// Adds what was published between its last good run and trouble that was `seen_at`, if anything was.
    pub fn with_what_changed(&self, alert: Alert, seen_at: Time, is_in_green_runs: bool, zone: &Zone) -> Alert {
        let publishing = self.state.polled.as_ref().and_then(|polled| polled.publishing.as_ref());
        let is_suspect = |publishing: &&Publishing| {
            alert.event != Event::Reminder
                && publishing.at <= seen_at
                && (publishing.good_runs == 0 || is_in_green_runs)
        };
        let lines = publishing.filter(is_suspect).map(|publishing| publishing.lines(zone)).unwrap_or_default();
        alert.section("What changed", lines)
    }

    /// Counts a good run that began at `began_at` for the version that is published.
    pub fn note_good_run(&mut self, began_at: Time) {
        let publishing = &mut self.polled().publishing;
        if let Some(publishing) = publishing.as_mut().filter(|publishing| publishing.at <= began_at) {
            publishing.good_runs += 1;
        }
        publishing.take_if(|publishing| publishing.good_runs > Publishing::RUNS_TO_SHOW);
    }

    /// Its executions that have not ended, if it has any.
    pub fn unfinished_runs(&self) -> Option<UnfinishedRuns> {
        Some(self.state.polled.as_ref()?.unfinished).filter(|runs| !is_default(runs))
    }

    /// Its trigger started a run at `at`. That meets every slot up to then.
    pub fn triggered(&mut self, at: Time) {
        let polled = self.polled();
        if polled.triggered_at < Some(at) {
            polled.triggered_at = Some(at);
            polled.overdue = false;
            let schedule = &self.rules.schedule;
            self.state.monitor.due_at = self.state.monitor.due_at.max(schedule.next(at + schedule.early()));
        }
    }

    /// The trouble, if a poll begun at `began` has found no run for the slot that is due.
    pub fn missed(&self, began: Time, zone: &Zone) -> Option<Trouble> {
        let rules = &self.rules;
        let zone = self.rules.zone(zone);
        let deadline = rules.schedule.deadline(self.due_at()?, rules.grace());
        (deadline <= began).then(|| {
            let seen = match self.state.polled.as_ref().and_then(|polled| polled.triggered_at) {
                Some(at) => format!("its trigger has started no run since {}", zone.show(at)),
                None => "n8n lists no run that its trigger started".into(),
            };
            Trouble::late(rules, deadline, seen, zone)
        })
    }

    /// How long one of its runs may take.
    pub fn max_runtime(&self) -> Span {
        self.state.monitor.max_runtime(&self.rules)
    }

    /// Whether its open incident is about its trigger, of which the end of a run says nothing.
    pub fn trigger_is_at_fault(&self) -> bool {
        match self.open_kind() {
            Some(Kind::Late) => self.state.polled.as_ref().is_some_and(|polled| polled.overdue),
            _ => self.cannot_run(),
        }
    }

    /// Whether its open incident says that nothing can start it.
    pub fn cannot_run(&self) -> bool {
        matches!(self.open_kind(), Some(Kind::Invalid | Kind::Inactive))
    }

    pub fn on_error_resolved(&self, error_id: i64) -> Verdict {
        let logged = self.state.incident.as_ref().is_some_and(|incident| incident.trouble.logged);
        let its_own =
            self.state.polled.as_ref().is_some_and(|polled| polled.failed_with.is_none_or(|id| id == error_id));
        if logged && its_own { Verdict::Well("its error was marked resolved".into()) } else { Verdict::Unchanged }
    }
}
