//! The error log: failures, and the errors that group like ones.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{
    class::{self, Class},
    fingerprint,
    name::Name,
    secret::Masker,
    text,
    time::{Span, Time},
};

words! {
    pub enum Status {
        Failed = "failed",
        Retrying = "retrying",
        Resolved = "resolved",
    }
}

/// What is kept of something going wrong: masked, cut to size and classed.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub node: String,
    pub message: String,
    /// What the other side said, where the message is a stock sentence.
    pub detail: String,
    pub http_status: Option<u16>,
    pub class: Class,
}

impl Cause {
    /// `code` is an HTTP status, or a word such as `ECONNRESET`.
    pub fn new(node: &str, message: &str, detail: &str, code: &str, masker: &Masker) -> Cause {
        let message = masker.head(message, 2000);
        let detail = masker.head(detail, 1000);
        // Spreadsheets and pandas write 503 as 503.0.
        let number = code.trim().parse::<f64>().ok().filter(|number| number.fract() == 0.0);
        let given = number.map(|number| number as u16).filter(|status| (100..600).contains(status));
        let http_status = given.or_else(|| class::status_in(&message)).or_else(|| class::status_in(&detail));
        let class = Class::of(http_status, &format!("{message}\n{detail}\n{}", text::cut(code, 100)));
        let detail = if message.contains(&detail) { String::new() } else { detail };
        Cause { node: masker.head(node, 200), message, detail, http_status, class }
    }

    /// What tells it from other failures of its node. Beside a stock sentence, only the description does.
    fn telling_text(&self) -> String {
        match fingerprint::is_stock_sentence(&self.message) && !self.detail.is_empty() {
            true => format!("{}\n{}", self.message, text::cut(&self.detail, 300)),
            false => self.message.clone(),
        }
    }

    /// The same for failures with one message and description, in whatever workflow and node.
    pub fn wording(&self) -> String {
        fingerprint::of_message("", self.http_status, &format!("{}\n{}", self.message, self.detail))
    }

    fn fingerprint_with(&self, message: &str) -> String {
        fingerprint::of_message(&format!("{}\n{}", self.class, self.node), self.http_status, message)
    }

    pub fn fingerprint(&self) -> String {
        self.fingerprint_with(&self.telling_text())
    }

    /// Those of the errors that it may join, its own first.
    pub fn fingerprints(&self) -> Vec<String> {
        let text = self.telling_text();
        let others = fingerprint::doubts(&text).map(|message| self.fingerprint_with(&message));
        [self.fingerprint()].into_iter().chain(others).collect()
    }
}

/// One failed execution, as it is reported.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub workflow: Name,
    /// n8n's id for it.
    pub workflow_id: Option<String>,
    pub cause: Cause,
    /// Tells this execution from every other of its workflow, by whatever road it arrives.
    pub execution: Option<String>,
    /// The `execution` of the sub-workflow whose failure this only passes on.
    pub passes_on: Option<String>,
    /// The `execution` of the workflow that started this one.
    pub called_by: Option<String>,
    pub is_retry: bool,
    pub url: Option<String>,
    pub at: Time,
    pub context: Context,
}

/// What n8n shows around a failure, beyond its cause.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    /// The one that the failed node used.
    pub credential: Option<Credential>,
    /// Set if it happened inside a green run.
    pub swallowed: Option<Swallowing>,
    /// A sentence for its alert.
    pub note: String,
}

/// A credential in n8n. Its secret is never seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Credential {
    pub id: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Swallowing {
    Told,
    /// It is counted, and raises no alert.
    Quiet,
}

/// A group of like failures.
#[derive(Clone, Debug, PartialEq, Serialize, sqlx::FromRow)]
pub struct LoggedError {
    pub id: i64,
    #[serde(skip)]
    pub subject_id: i64,
    pub workflow: String,
    #[serde(skip)]
    pub fingerprint: String,
    pub node: String,
    /// The message, detail, status and address are the latest failure's.
    pub message: String,
    pub detail: String,
    pub http_status: Option<i64>,
    pub url: Option<String>,
    pub class: Class,
    /// It happens inside runs that n8n counts as successes.
    pub swallowed: bool,
    /// The name of the credential that the failed node used.
    pub credential: Option<String>,
    #[serde(skip)]
    pub credential_id: Option<String>,
    /// A sentence for its alert.
    #[serde(skip)]
    pub circumstances: String,
    pub count: i64,
    pub retry_count: i64,
    pub status: Status,
    pub notes: String,
    pub first_seen_at: Time,
    pub last_seen_at: Time,
    #[serde(skip)]
    pub resolved_at: Option<Time>,
    /// Failures that people have not heard of.
    #[serde(skip)]
    pub untold: i64,
    /// Absent while the error is news.
    #[serde(skip)]
    pub told_at: Option<Time>,
    #[serde(skip)]
    pub quiet: Span,
    /// It was resolved, and its return is untold.
    #[serde(skip)]
    pub returned: bool,
    /// Nobody said that it was mended, so it is no news if it happens again.
    #[serde(skip)]
    pub resolved_itself: bool,
}

/// One failure, as it is kept.
#[derive(Clone, Debug, PartialEq, Serialize, sqlx::FromRow)]
pub struct Occurrence {
    #[serde(skip)]
    pub id: i64,
    #[serde(skip)]
    pub error_id: i64,
    /// Whose failure it is. A parent's is listed in its sub-workflow's error.
    #[serde(skip)]
    pub subject_id: i64,
    pub at: Time,
    pub execution: Option<String>,
    #[serde(skip)]
    pub passes_on: Option<String>,
    pub message: String,
    pub url: Option<String>,
}

impl Failure {
    /// Those of the errors that it may join, its own first. A swallowed failure never joins one that failed its run.
    pub fn fingerprints(&self) -> Vec<String> {
        let mark = if self.context.swallowed.is_some() { "swallowed " } else { "" };
        self.cause.fingerprints().into_iter().map(|fingerprint| format!("{mark}{fingerprint}")).collect()
    }

    /// Its own, and those that it is linked with.
    pub fn executions(&self) -> impl Iterator<Item = &str> {
        [&self.execution, &self.passes_on, &self.called_by].into_iter().flatten().map(String::as_str)
    }

    pub fn occurrence(&self, id: i64, error_id: i64, subject_id: i64) -> Occurrence {
        let Failure { at, execution, passes_on, cause, url, .. } = self.clone();
        Occurrence { id, error_id, subject_id, at, execution, passes_on, message: cause.message, url }
    }
}

/// Where some executions are logged: the subjects that each was reported for, with their errors' ids.
#[derive(Default)]
pub struct Executions {
    own: HashMap<String, BTreeMap<i64, i64>>,
    /// By the execution whose failure they pass on.
    passed_on: HashMap<String, BTreeMap<i64, i64>>,
}

impl Executions {
    pub fn add(&mut self, Occurrence { error_id, subject_id, execution, passes_on, .. }: &Occurrence) {
        for (known, key) in [(&mut self.own, execution), (&mut self.passed_on, passes_on)] {
            key.iter().for_each(|key| _ = known.entry(key.clone()).or_default().insert(*subject_id, *error_id));
        }
    }

    /// The error that has this very failure already.
    pub fn holding(&self, failure: &Failure, subject_id: i64) -> Option<i64> {
        self.own.get(failure.execution.as_ref()?)?.get(&subject_id).copied()
    }

    /// A parent and its sub-workflow are one fault, whichever is heard of first. Gives subjects and errors.
    pub fn same_fault(&self, failure: &Failure) -> Vec<(i64, i64)> {
        let child = failure.passes_on.as_ref().and_then(|child| self.own.get(child));
        let parents = failure.executions().filter_map(|origin| self.passed_on.get(origin));
        parents.chain(child).flatten().map(|(subject_id, error_id)| (*subject_id, *error_id)).collect()
    }
}

impl LoggedError {
    /// An error like `failure`, which has not been counted yet.
    pub fn like(failure: &Failure, id: i64, subject_id: i64) -> LoggedError {
        LoggedError {
            id,
            subject_id,
            workflow: failure.workflow.to_string(),
            fingerprint: failure.fingerprints().swap_remove(0),
            node: failure.cause.node.clone(),
            message: String::new(),
            detail: String::new(),
            http_status: None,
            url: None,
            class: failure.cause.class,
            swallowed: failure.context.swallowed.is_some(),
            credential: None,
            credential_id: None,
            circumstances: String::new(),
            count: 0,
            retry_count: 0,
            status: Status::Failed,
            notes: String::new(),
            first_seen_at: failure.at,
            last_seen_at: failure.at,
            resolved_at: None,
            untold: 0,
            told_at: None,
            quiet: Span::ZERO,
            returned: false,
            resolved_itself: false,
        }
    }

    pub fn count(&mut self, failure: &Failure, now: Time) {
        let quiet_time_passed = |told_at: Time| now >= told_at + self.quiet || now < told_at;
        let is_told = failure.context.swallowed != Some(Swallowing::Quiet);
        if self.status == Status::Resolved && !self.resolved_itself {
            self.told_at = None;
            self.quiet = Span::ZERO;
            self.returned = true;
        } else if is_told && self.untold == 0 && self.told_at.is_some_and(quiet_time_passed) {
            // They had stopped coming, so the doubling starts again.
            self.told_at = Some(now);
            self.quiet = Span::ZERO;
        }
        self.set_status(Status::Failed, now);
        self.count += 1;
        self.untold += i64::from(is_told);
        self.retry_count += i64::from(failure.is_retry);
        self.first_seen_at = self.first_seen_at.min(failure.at);
        if failure.at >= self.last_seen_at {
            let Cause { message, detail, http_status, .. } = failure.cause.clone();
            self.message = message;
            self.detail = detail;
            self.http_status = http_status.map(i64::from);
            self.last_seen_at = failure.at;
            self.url = failure.url.clone();
            let Context { credential, note, .. } = &failure.context;
            self.credential = credential.as_ref().map(|credential| credential.name.clone());
            self.credential_id = credential.as_ref().map(|credential| credential.id.clone());
            if !note.is_empty() {
                self.circumstances = note.clone();
            }
        }
    }

    /// Of its latest failure.
    pub fn cause(&self) -> Cause {
        Cause {
            node: self.node.clone(),
            message: self.message.clone(),
            detail: self.detail.clone(),
            http_status: self.http_status.and_then(|status| u16::try_from(status).ok()),
            class: self.class,
        }
    }

    /// Whether it has no quiet time to wait for: it is new, or has come back.
    pub fn is_news(&self) -> bool {
        self.quiet == Span::ZERO
    }

    pub fn set_status(&mut self, status: Status, now: Time) {
        self.status = status;
        self.resolved_itself = false;
        self.resolved_at = (status == Status::Resolved).then_some(now);
        if status == Status::Resolved {
            self.untold = 0;
        }
    }

    /// The node and the start of the message.
    pub fn summary(&self) -> String {
        summary(&self.node, &self.in_brief())
    }

    /// The status that the service answered with, and its own words.
    pub fn reply(&self) -> Option<String> {
        let status = self.http_status.or(self.message.starts_with(THROTTLING_ADVICE).then_some(429))?;
        let has_words = !self.detail.is_empty() && !self.detail.starts_with(THROTTLING_ADVICE);
        Some(if has_words { format!("HTTP {status}: {}", self.detail) } else { format!("HTTP {status}") })
    }

    /// Its message, or the service's reply where the message is only n8n's stock sentence for a status.
    pub fn in_brief(&self) -> String {
        let is_stock = fingerprint::is_stock_sentence(&self.message) || self.message.starts_with(THROTTLING_ADVICE);
        let reply = self.reply().filter(|reply| is_stock && reply.contains(':'));
        reply.unwrap_or_else(|| without_advice(&self.message).into())
    }
}

/// How the advice begins that n8n's HTTP node puts in the place of a 429's message.
const THROTTLING_ADVICE: &str = "Try spacing your requests out";

/// The message, or what happened if the message is only that advice.
pub fn without_advice(message: &str) -> &str {
    if message.starts_with(THROTTLING_ADVICE) { "Too many requests (HTTP 429)" } else { message }
}

pub fn summary(node: &str, message: &str) -> String {
    let message = if message.is_empty() { "no error given".into() } else { text::cut(without_advice(message), 200) };
    if node.is_empty() { message } else { format!("{node}: {message}") }
}
