//! An execution, as n8n lists it.

use serde::{Deserialize, Deserializer, de::Error};

use super::timing::Triggers;
use crate::domain::{
    json::{Json, word},
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Queued.
    New,
    Running,
    Waiting,
    Success,
    Error,
    Crashed,
    /// Timed out, or stopped by hand.
    Canceled,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// A schedule or a poll started it.
    Trigger,
    /// A test in the editor.
    #[serde(alias = "evaluation")]
    Manual,
    Retry,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Execution {
    #[serde(deserialize_with = "id")]
    pub id: u64,
    #[serde(default, deserialize_with = "text_id")]
    pub workflow_id: String,
    pub status: Status,
    pub mode: Mode,
    /// Absent while it is queued, and for a failed poll.
    pub started_at: Option<Time>,
    pub stopped_at: Option<Time>,
}

/// Ids are text in some versions, and numbers in others.
pub(super) fn text_id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(word(Option::<Json>::deserialize(from)?).unwrap_or_default())
}

fn id<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    text_id(from)?.parse().map_err(|_| D::Error::custom("an execution's id is not a number"))
}

impl Execution {
    /// A waiting run has a `stopped_at` too, so only the status tells.
    pub fn has_ended(&self) -> bool {
        !matches!(self.status, Status::New | Status::Running | Status::Waiting)
    }

    pub fn began_at(&self) -> Option<Time> {
        self.started_at.or(self.stopped_at)
    }

    pub fn ended_at(&self) -> Option<Time> {
        self.stopped_at.or(self.started_at)
    }

    /// A polling trigger could not read its source, so nothing ran.
    pub fn is_failed_poll(&self) -> bool {
        self.mode == Mode::Trigger && self.status == Status::Error && self.started_at.is_none()
    }

    /// When the workflow's trigger fired, if that is what started it. Where there is a schedule, a webhook's
    /// run says nothing of that. One that is still queued counts as of `now`.
    pub fn triggered_at(&self, triggers: &Triggers, now: Time) -> Option<Time> {
        let by_trigger = self.mode == Mode::Trigger || (self.mode == Mode::Other && triggers.is_event_driven());
        (by_trigger && !self.is_failed_poll()).then(|| self.began_at().unwrap_or(now))
    }
}
