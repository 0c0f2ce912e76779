//! A monitor whose runs are fetched from n8n: what meets its schedule, and what a poll shows of it.

use serde::{Deserialize, Serialize};

use super::{
    incident::{Kind, Trouble, Verdict},
    is_default,
    name::Name,
    subject::Subject,
    text,
    time::{Time, Zone},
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
        let Swallowed { items, first, .. } =
            self.state.polled.as_ref()?.swallowed.as_ref().filter(|s| s.at >= since)?;
        let first = first.as_ref().map(|first| format!(" ({first})")).unwrap_or_default();
        Some(format!("{} failed in one run{first}", text::plural(items, "item")))
    }

    /// Its trigger started a run at `at`. That meets every slot up to then.
    pub fn triggered(&mut self, at: Time) {
        let polled = self.polled();
        if polled.triggered_at < Some(at) {
            (polled.triggered_at, polled.overdue) = (Some(at), false);
            let schedule = &self.rules.schedule;
            self.state.monitor.due_at = self.state.monitor.due_at.max(schedule.next(at + schedule.early()));
        }
    }

    /// The trouble, if a poll begun at `began` has found no run for the slot that is due.
    pub fn missed(&self, began: Time, zone: &Zone) -> Option<Trouble> {
        let (rules, zone) = (&self.rules, self.rules.zone(zone));
        let deadline = rules.schedule.deadline(self.state.monitor.due_at?, rules.grace());
        (deadline <= began).then(|| {
            let seen = match self.state.polled.as_ref().and_then(|polled| polled.triggered_at) {
                Some(at) => format!("its trigger has started no run since {}", zone.show(at)),
                None => "n8n lists no run that its trigger started".into(),
            };
            let advice = "n8n shows it as active. Unpublish it and publish it again to restart the trigger.";
            Trouble::late(rules, deadline, seen, zone).note(advice.to_owned())
        })
    }

    /// The trouble, if an execution that began at `started` should not still be running at `now`.
    pub fn outlasted(&self, execution: u64, started: Time, now: Time, zone: &Zone) -> Option<Trouble> {
        let (limit, zone) = (self.state.monitor.max_runtime(&self.rules), self.rules.zone(zone));
        (started + limit <= now).then(|| Trouble::stuck(&format!("execution {execution}"), started, limit, zone))
    }

    /// Whether its open incident is about its trigger, of which the end of a run says nothing.
    pub fn trigger_is_at_fault(&self) -> bool {
        match self.open_kind() {
            Some(Kind::Late) => self.state.polled.as_ref().is_some_and(|polled| polled.overdue),
            kind => matches!(kind, Some(Kind::Invalid | Kind::Inactive)),
        }
    }

    pub fn on_error_resolved(&self, error_id: i64) -> Verdict {
        let logged = self.state.incident.as_ref().is_some_and(|incident| incident.trouble.logged);
        let its_own =
            self.state.polled.as_ref().is_some_and(|polled| polled.failed_with.is_none_or(|id| id == error_id));
        if logged && its_own { Verdict::Well("its error was marked resolved".into()) } else { Verdict::Unchanged }
    }
}
