//! An n8n execution as it bears on letters, and what it makes of the letter that it belongs to.

use super::{
    Entry, Filing, Letter, Payload, Status,
    execution::{Execution, Progress, Repeats, ReplayFrom, SCHEDULE_KEY, Webhook},
};
use crate::domain::{
    error::{self, Cause},
    time::Time,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub id: u64,
    pub workflow_id: String,
    pub started_at: Option<Time>,
    pub retry_of: Option<u64>,
    /// The letter that its request names in `X-Flowwatch-Letter`.
    pub resent_for: Option<i64>,
    /// The same for executions that do the same work. It is the merge key of their letter.
    pub work: Option<String>,
    pub end: End,
}

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Unfinished,
    Success,
    Failure(Box<Failed>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failed {
    pub cause: Cause,
    pub at: Time,
    pub progress: Progress,
    /// Absent if there is nothing to run again.
    pub start: Option<Start>,
    /// The workflow and the execution of the sub-workflow whose failure this passes on.
    pub passes_on: Option<(String, u64)>,
}

/// How an execution began.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub repeats: Repeats,
    pub payload: Option<Payload>,
    pub webhook: Option<Webhook>,
}

impl Sighting {
    /// A good run whose data has not been read.
    pub fn success(id: u64, workflow_id: &str, retry_of: Option<u64>) -> Sighting {
        let workflow_id = workflow_id.into();
        Sighting { id, workflow_id, started_at: None, retry_of, resent_for: None, work: None, end: End::Success }
    }

    /// For a run of a scheduled workflow whose data does not show its trigger.
    pub fn assume_schedule(&mut self) {
        self.work = Some(SCHEDULE_KEY.into());
        if let End::Failure(failed) = &mut self.end {
            failed.start.iter_mut().for_each(|start| start.repeats = Repeats::OnSchedule);
        }
    }

    /// The same, with no claim about when it started.
    pub fn without_start(mut self) -> Sighting {
        self.started_at = None;
        if let End::Failure(failed) = &mut self.end {
            failed.progress.started_at = None;
        }
        self
    }

    pub fn payload_size(&self) -> usize {
        let payload = self.failed().and_then(|failed| failed.start.as_ref()?.payload.as_ref());
        payload.map_or(0, |payload| payload.json.len())
    }

    pub fn failed(&self) -> Option<&Failed> {
        match &self.end {
            End::Failure(failed) => Some(failed),
            End::Unfinished | End::Success => None,
        }
    }

    /// What a new letter for it is made of, if it should have one. `url` is its page in n8n.
    pub fn filing(&self, instance: &str, url: String) -> Option<(Filing, Execution)> {
        let failed = self.failed().filter(|_| self.retry_of.is_none())?;
        let start = failed.start.clone()?;
        let filing =
            Filing { first_failed_at: Some(failed.at), ..Filing::new(None, start.payload, failed.cause.clone()) };
        let execution = Execution {
            instance: instance.into(),
            workflow_id: self.workflow_id.clone(),
            id: self.id,
            url,
            started_at: self.started_at,
            repeats: start.repeats,
            webhook: start.webhook,
            latest: failed.progress.clone(),
            resent_as: None,
            resent_with: None,
            has_new_correction: false,
            replays: 0,
            sent: None,
        };
        Some((filing, execution))
    }

    /// Whether it is the execution that the letter's last replay started.
    pub fn answers(&self, letter: &Letter) -> bool {
        let Some(execution) = &letter.execution else { return false };
        execution.sent.as_ref().is_some_and(|sent| match sent.from {
            ReplayFrom::Node => self.retry_of.is_some() && self.id > sent.after,
            ReplayFrom::Start => self.resent_for == Some(letter.id) && self.id > sent.after,
        })
    }

    /// Ids go up with time, unless n8n's database has been reset.
    fn started_before(&self, execution: &Execution) -> bool {
        self.id < execution.id && (self.started_at.is_none() || self.started_at <= execution.started_at)
    }

    fn is_next_scheduled_run(&self, execution: &Execution) -> bool {
        self.retry_of.is_none() && execution.is_scheduled()
    }

    /// Whether it is a new run, not a retry, that does the letter's work.
    pub fn repeats(&self, letter: &Letter) -> bool {
        // Until it has failed, a run's key names its trigger, which the key of a workflow's only schedule does not.
        let is_only_schedule =
            |work: &String| letter.merge_key.as_deref() == Some(SCHEDULE_KEY) && work.starts_with(SCHEDULE_KEY);
        let is_same_work =
            self.work.as_ref().is_some_and(|work| self.work == letter.merge_key || is_only_schedule(work));
        is_same_work || self.resent_for == Some(letter.id)
    }

    /// Whether this failure takes the place of the letter's own, as a schedule's next one does.
    pub fn replaces(&self, letter: &Letter) -> bool {
        letter.execution.as_ref().is_some_and(|execution| self.is_next_scheduled_run(execution))
    }
}

impl Letter {
    /// Takes a good execution that did this letter's work.
    pub fn take_success(&mut self, seen: &Sighting, now: Time) -> Option<Entry> {
        let execution = self.execution.as_mut().filter(|_| self.status.is_open())?;
        let how = match (seen.retry_of, seen.resent_for) {
            // n8n can call a job failed that its worker then completes.
            _ if seen.id == execution.latest.id => "went on after all",
            (Some(_), _) => "retried it",
            (None, Some(_)) => "ran it from the start",
            // An earlier run with the same body was another event.
            (None, None) if seen.started_before(execution) => return None,
            (None, None) if seen.is_next_scheduled_run(execution) => "was a later scheduled run",
            (None, None) => "was given the same data",
        };
        execution.sent = None;
        self.set_status(Status::Resolved, now);
        Some(self.entry("confirmed", format!("execution {} {how}, and succeeded", seen.id), now))
    }

    /// Takes another failed attempt at this letter's work.
    pub fn take_failure(&mut self, seen: &Sighting, failed: &Failed, now: Time) -> Option<Entry> {
        let is_answer = seen.answers(self);
        let execution = self.execution.as_mut()?;
        let is_resend = seen.retry_of.is_none() && seen.resent_for == Some(self.id);
        if is_resend {
            execution.resent_as = Some(seen.id);
            execution.resent_with =
                execution.sent.as_ref().map_or(self.replay_hash.clone(), |sent| sent.correction.clone());
        }
        // Someone may retry the first failure in the editor after a later attempt has got further. Going on from
        // theirs would run nodes a second time. An attempt that cannot be retried may have got anywhere.
        let is_current = execution.resent_as.is_none_or(|resent| seen.retry_of.is_some_and(|of| of >= resent));
        let is_as_far = failed.progress.steps >= execution.latest.steps || failed.progress.cannot_retry.is_some();
        if is_resend || (is_current && is_as_far) {
            execution.latest = failed.progress.clone();
        }
        if is_answer {
            execution.sent = None;
        }
        if self.status.is_open() {
            if is_answer {
                self.set_status(Status::Waiting, now);
            } else {
                self.retry_count += 1;
            }
            self.set_last_failure(Some(&failed.cause));
            self.last_attempted_at = Some(now);
        }
        let event = if seen.retry_of.is_none() && !is_resend { Entry::FILED_AGAIN } else { "failed" };
        let cause = error::summary(&failed.cause.node, &failed.cause.message);
        Some(self.entry(event, format!("execution {}: {cause}", seen.id), now))
    }

    /// Makes a schedule's latest failure the one that this letter stands for.
    pub fn replace_execution(&mut self, filing: &Filing, execution: Execution, now: Time) -> Entry {
        let entry =
            self.entry(Entry::FILED_AGAIN, format!("execution {}: {}", execution.id, filing.cause.message), now);
        if self.status != Status::Waiting {
            self.set_status(Status::Waiting, now);
        }
        self.blame(&filing.cause);
        self.execution = Some(execution);
        self.retry_count += 1;
        self.last_attempted_at = Some(now);
        entry
    }

    /// Works out again what follows from the rest of a letter that has an execution.
    pub fn update_execution(&mut self) {
        let Some(execution) = &mut self.execution else { return };
        execution.has_new_correction = self.replay_hash != execution.resent_with;
        self.watch_until = execution.watch_until(self.last_attempted_at.unwrap_or(self.first_failed_at));
    }

    /// Whether n8n's own list will show what came of its replay, so that nobody need be asked to look.
    pub fn awaits_execution(&self) -> bool {
        self.execution.as_ref().is_some_and(|execution| execution.sent.is_some())
    }
}
