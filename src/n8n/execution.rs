//! An execution, as n8n lists it.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::timing::Triggers;
use crate::domain::{
    json::{Json, word},
    time::{Span, Time},
};

/// How far n8n's clock may be ahead of flowwatch's. A time that is further ahead is not believed.
pub const CLOCK_MAY_LEAD: Span = Span::mins(15);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
    /// n8n's own `unknown`, or a status that is newer than flowwatch.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// A schedule or a poll started it.
    Trigger,
    /// A test in the editor.
    #[serde(alias = "evaluation")]
    Manual,
    Retry,
    Webhook,
    /// Another workflow called it.
    Integrated,
    /// It ran as another's error workflow.
    Error,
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
    /// The execution that it retries, and its own retry that succeeded.
    #[serde(default, deserialize_with = "optional_id")]
    pub retry_of: Option<u64>,
    #[serde(default, deserialize_with = "optional_id")]
    pub retry_success_id: Option<u64>,
    /// When a waiting run is to go on.
    pub wait_till: Option<Time>,
    /// When it was queued. Only an execution that was asked for by its id has it.
    pub created_at: Option<Time>,
    /// When n8n says that it began, even if that cannot be true.
    #[serde(skip)]
    pub stamp: Option<Time>,
}

/// Ids are text in some versions, and numbers in others.
pub(super) fn text_id<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(word(Option::<Json>::deserialize(from)?).unwrap_or_default())
}

fn id<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    text_id(from)?.parse().map_err(|_| D::Error::custom("an execution's id is not a number"))
}

fn optional_id<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    Ok(text_id(from)?.parse().ok())
}

impl Execution {
    /// The execution with its times put right, if a wrong clock has set them far ahead of `now`.
    pub fn as_of(mut self, now: Time) -> Execution {
        let is_ahead = |at: &Time| *at > now + CLOCK_MAY_LEAD;
        self.stamp = self.began_at();
        self.created_at.take_if(|at| is_ahead(at));
        if let Some(stopped_at) = self.stopped_at.take_if(|at| is_ahead(at)) {
            self.stopped_at = Some(now);
            self.started_at = self.started_at.map(|at| if is_ahead(&at) { now - (stopped_at - at) } else { at });
        }
        if self.started_at.as_ref().is_some_and(is_ahead) {
            self.started_at = self.stopped_at;
        }
        self
    }

    /// Whether `as_of` had to change when it began.
    pub fn is_stamped_ahead(&self) -> bool {
        self.stamp != self.began_at()
    }

    /// A waiting run has a `stopped_at` too, so that tells only where the status does not.
    pub fn has_ended(&self) -> bool {
        match self.status {
            Status::New | Status::Running | Status::Waiting => false,
            Status::Unknown => self.stopped_at.is_some() && self.wait_till.is_none(),
            Status::Success | Status::Error | Status::Crashed | Status::Canceled => true,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Error | Status::Crashed | Status::Canceled)
    }

    /// From its start to its end, with any time that it spent waiting.
    pub fn duration(&self) -> Option<Span> {
        Some(self.stopped_at? - self.started_at?)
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
        let by_trigger = match self.mode {
            Mode::Trigger => !self.is_failed_poll(),
            Mode::Manual | Mode::Retry => false,
            Mode::Webhook | Mode::Integrated | Mode::Error | Mode::Other => triggers.is_event_driven(),
        };
        by_trigger.then(|| self.began_at().or(self.created_at).unwrap_or(now))
    }
}
