//! A dead letter, and what each filing makes of it.

mod execution;
mod filing;
mod sighting;

use serde::Serialize;

pub use self::{
    execution::{Execution, Progress, Repeats, ReplayFrom, SCHEDULE_KEY, Sent, Webhook},
    filing::{Filing, Likeness, Past, Payload, Source, item_key},
    sighting::{End, Failed, Sighting, Start},
};
use super::{
    class::Class,
    error::{self, Cause},
    redaction::BEFORE_LAST_ATTEMPT,
    secret::Masker,
    time::{Span, Time},
};

words! {
    pub enum Status {
        Waiting = "waiting",
        Replaying = "replaying",
        Uncertain = "uncertain",
        Resolved = "resolved",
        Abandoned = "abandoned",
    }
}

impl Status {
    pub fn is_open(self) -> bool {
        !matches!(self, Status::Resolved | Status::Abandoned)
    }
}

/// A letter without its payloads.
#[derive(Clone, Debug, PartialEq, Serialize, sqlx::FromRow)]
pub struct Letter {
    pub id: i64,
    #[serde(skip)]
    pub subject_id: i64,
    pub workflow: String,
    pub item_id: Option<String>,
    pub status: Status,
    pub node: String,
    pub error: String,
    pub class: Class,
    pub http_status: Option<i64>,
    /// What its last failed replay met. The cause above stays, so that the letter stays in the lists that showed it.
    pub last_node: Option<String>,
    pub last_error: Option<String>,
    pub last_class: Option<Class>,
    pub last_http_status: Option<i64>,
    pub path: Option<String>,
    pub urgent: bool,
    pub retry_count: i64,
    pub first_failed_at: Time,
    pub last_attempted_at: Option<Time>,
    pub owner: Option<String>,
    pub notes: String,
    /// The failed n8n execution that it stands for.
    #[serde(serialize_with = "Execution::show")]
    pub execution: Option<Execution>,
    /// Until then, the data of its workflow's good runs is read to see whether one did its work.
    #[serde(skip)]
    pub watch_until: Option<Time>,
    #[serde(skip)]
    pub merge_key: Option<String>,
    #[serde(skip)]
    pub payload_hash: Option<String>,
    #[serde(skip)]
    pub replay_hash: Option<String>,
    /// The fingerprint of its error, for the digest's commonest patterns.
    #[serde(skip)]
    pub pattern: String,
    /// The fingerprint of the row that it was imported from.
    #[serde(skip)]
    pub imported_row: Option<String>,
    #[serde(skip)]
    pub from_lease: bool,
    /// Its item's key was committed after it last failed, so a key that is done shows that the work is.
    #[serde(skip)]
    pub committed_since: bool,
    /// Its item was filed with another payload during its replay. Automatic replays go on with that letter.
    #[serde(skip)]
    pub overtaken: bool,
    /// Automatic replays so far. One more than `max_attempts` once they have been given up.
    #[serde(skip)]
    pub auto_attempts: i64,
    /// A replay's request is out, and its answer is not recorded.
    #[serde(skip)]
    pub in_flight: bool,
    /// When it is next replayed or, while it is replaying, when it becomes uncertain.
    #[serde(skip)]
    pub wake_at: Option<Time>,
    #[serde(skip)]
    pub closed_at: Option<Time>,
}

/// One line of a letter's history.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Entry {
    pub letter_id: i64,
    pub at: Time,
    pub event: String,
    pub detail: String,
    pub payload: Option<String>,
    /// Who did it. The store fills this in from the request's principal.
    pub actor: Option<String>,
}

impl Entry {
    pub const FILED_AGAIN: &str = "filed again";
}

impl Letter {
    /// A target that files an item again this soon after its replay is reporting on that replay.
    pub const SAME_ROUND: Span = Span::hours(1);

    pub fn new(id: i64, subject_id: i64, workflow: &str, filing: &Filing, now: Time) -> Letter {
        let mut letter = Letter {
            id,
            subject_id,
            workflow: workflow.into(),
            item_id: filing.item_id.clone(),
            status: Status::Waiting,
            node: String::new(),
            error: String::new(),
            class: Class::Unknown,
            http_status: None,
            last_node: None,
            last_error: None,
            last_class: None,
            last_http_status: None,
            path: filing.path.clone(),
            urgent: filing.urgent,
            retry_count: 0,
            first_failed_at: filing.first_failed_at.unwrap_or(now),
            last_attempted_at: None,
            owner: None,
            notes: String::new(),
            execution: None,
            watch_until: None,
            merge_key: filing.merge_key(),
            payload_hash: filing.hash().map(String::from),
            replay_hash: None,
            pattern: String::new(),
            imported_row: None,
            from_lease: filing.source == Source::Lease,
            committed_since: false,
            overtaken: false,
            auto_attempts: 0,
            in_flight: false,
            wake_at: None,
            closed_at: None,
        };
        letter.blame(&filing.cause);
        if let Source::Import(past) = &filing.source {
            // Nobody here will hear how a replay that was under way elsewhere ends.
            letter.set_status(if past.status == Status::Replaying { Status::Uncertain } else { past.status }, now);
            letter.retry_count = past.retry_count;
            letter.last_attempted_at = past.last_attempted_at;
            letter.set_last_failure(past.last_failure.as_ref());
            letter.imported_row = filing.place.clone();
            letter.owner = past.owner.clone();
            letter.notes = past.notes.clone();
            letter.replay_hash = past.replay_payload.as_ref().map(|payload| payload.hash.clone());
        }
        letter
    }

    /// Its payload's hash, if only a filing with that payload or with none has anything to do with it.
    pub fn only_like(&self, now: Time) -> Option<&str> {
        let is_plain =
            self.replay_hash.is_none() && self.status != Status::Replaying && self.attempts_this_round(now) == 0;
        self.payload_hash.as_deref().filter(|_| is_plain)
    }

    /// The automatic replays that a new letter of its item takes over. Else a target that changes the payload each time
    /// that it files the item would be replayed to for ever.
    pub fn attempts_this_round(&self, now: Time) -> i64 {
        if self.last_attempted_at >= Some(now - Letter::SAME_ROUND) { self.auto_attempts } else { 0 }
    }

    /// Takes a filing that joins it. Says whether that is news to people.
    pub fn refile(&mut self, filing: &Filing, now: Time) -> bool {
        let returned = self.status == Status::Resolved;
        let newly_urgent = filing.urgent && !self.urgent && self.status.is_open();
        let follows_replay = matches!(self.status, Status::Replaying | Status::Uncertain);
        // A replay was counted when it was sent.
        self.retry_count += i64::from(self.status != Status::Replaying);
        if returned || self.status == Status::Replaying {
            self.set_status(Status::Waiting, now);
        }
        // A lease runs out because of a failure that has been filed, and says less than that.
        let adds_nothing = filing.source == Source::Lease && !returned && !self.error.is_empty();
        if !adds_nothing && (!filing.cause.message.is_empty() || filing.cause.http_status.is_some()) {
            if follows_replay && !self.error.is_empty() {
                self.set_last_failure(Some(&filing.cause));
            } else {
                self.blame(&filing.cause);
            }
        }
        self.committed_since = false;
        self.urgent |= filing.urgent;
        self.from_lease |= filing.source == Source::Lease;
        self.path = self.path.take().or_else(|| filing.path.clone());
        self.payload_hash = self.payload_hash.take().or_else(|| filing.hash().map(String::from));
        self.last_attempted_at = Some(now);
        returned || newly_urgent
    }

    /// Makes `cause` the reason that it waits.
    fn blame(&mut self, cause: &Cause) {
        self.set_last_failure(None);
        if !cause.node.is_empty() {
            self.node = cause.node.clone();
        }
        self.error = cause.message.clone();
        self.class = cause.class;
        self.http_status = cause.http_status.map(i64::from);
        self.pattern = cause.fingerprint();
    }

    /// What its last failed replay met or, if none has failed, what it was filed with.
    pub fn last_failure(&self) -> Cause {
        let (node, message, http_status) = match &self.last_error {
            Some(message) => (self.last_node.clone().unwrap_or_default(), message.clone(), self.last_http_status),
            None => (self.node.clone(), self.error.clone(), self.http_status),
        };
        let http_status = http_status.and_then(|status| status.try_into().ok());
        Cause { node, message, detail: String::new(), http_status, class: self.last_class.unwrap_or(self.class) }
    }

    pub fn set_last_failure(&mut self, cause: Option<&Cause>) {
        self.last_node = cause.map(|cause| cause.node.clone()).filter(|node| !node.is_empty());
        self.last_error = cause.map(|cause| cause.message.clone());
        self.last_class = cause.map(|cause| cause.class);
        self.last_http_status = cause.and_then(|cause| cause.http_status).map(i64::from);
    }

    /// Ends its replay because its item has been filed with another payload.
    pub fn overtake(&mut self, now: Time) {
        self.set_status(Status::Waiting, now);
        self.overtaken = true;
    }

    pub fn set_status(&mut self, status: Status, now: Time) {
        self.status = status;
        self.in_flight = false;
        self.wake_at = None;
        self.overtaken = false;
        self.closed_at = (!status.is_open()).then_some(now);
    }

    /// Whether the commit of its item's key shows that the work is done.
    pub fn is_confirmed_by_commit(&self) -> bool {
        matches!(self.status, Status::Replaying | Status::Uncertain)
            || (self.from_lease && self.status == Status::Waiting)
    }

    pub fn entry(&self, event: &str, detail: impl Into<String>, at: Time) -> Entry {
        Entry { letter_id: self.id, at, event: event.into(), detail: detail.into(), payload: None, actor: None }
    }

    /// How alerts and pages name it. An item's id may be an address with a token in it.
    pub fn label(&self, masker: &Masker) -> String {
        let item = self.item_id.as_ref().map(|item| format!(", item {}", masker.head(item, 80)));
        let execution = self.execution.as_ref().map(|execution| format!(", execution {}", execution.id));
        format!("Letter {}{}", self.id, item.or(execution).unwrap_or_default())
    }

    pub fn summary(&self, masker: &Masker) -> String {
        let cause = format!("{}: {}", self.label(masker), error::summary(&self.node, &self.error));
        match &self.last_error {
            Some(last) if *last != self.error => {
                format!("{cause}{BEFORE_LAST_ATTEMPT}{}", error::summary(self.last_node.as_deref().unwrap_or(""), last))
            }
            _ => cause,
        }
    }
}
