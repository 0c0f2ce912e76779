//! Replaying a dead letter: whether it may be sent, where to, and what each answer makes of it.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    class::{Class, backoff},
    error::Cause,
    fingerprint,
    json::Json,
    letter::{Letter, ReplayFrom, Status},
    pattern,
    redaction::BEFORE_UNSURE_ANSWER,
    secret::Secret,
    time::{Span, Time},
};

/// A whole HTML page, as a proxy or a web site serves it.
static WEB_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?is-u)^(?:\s|<!--[\x00-\x7f]*?-->|<\?xml[ -=?-~]*>)*<(?:!doctype html|html|head|body|meta|title|form|script)\b",
    )
});
/// A tag that marks a part of a page.
static HTML_TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)<(?:a|br|button|center|div|form|h[1-6]|iframe|input|main|p|script|section|span|table)[\s/>]")
});
static SIGN_IN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)password|\b(?:log|sign)[ _-]?(?:in|on)\b|\bsso\b|saml"));

/// One workflow's `[[replay]]` table, less its headers.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub url: Secret<Url>,
    pub paths: Vec<glob::Pattern>,
    pub pacing: Pacing,
    pub confirm: Option<bool>,
    pub confirm_within: Span,
}

/// When replays are made with nobody asking, and how long an answer is waited for.
#[derive(Clone, Debug, PartialEq)]
pub struct Pacing {
    pub auto: Vec<Class>,
    pub max_attempts: i64,
    pub backoff: Span,
    pub timeout: Span,
}

impl Pacing {
    /// What is not given gets its default.
    pub fn new(auto: Vec<Class>, max_attempts: Option<u32>, backoff: Option<Span>, timeout: Option<Span>) -> Pacing {
        Pacing {
            auto,
            max_attempts: max_attempts.unwrap_or(5).into(),
            backoff: backoff.unwrap_or(Span::mins(1)),
            timeout: timeout.unwrap_or(Span::secs(30)),
        }
    }
}

/// What came of a replay's request.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Accepted,
    /// A 2xx that only acknowledges receipt.
    Received,
    /// It may have arrived.
    Unknown(String),
    Refused(Cause),
    NotSent(Cause),
}

/// An attempt, as whoever asked for it is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub detail: String,
    /// Nothing suggests that the next letter would fare better.
    pub target_down: bool,
    pub retry_after: Option<Span>,
}

impl Policy {
    /// The address for a letter with this `path`, or why it has none.
    pub fn address(&self, path: Option<&str>) -> Result<Url, String> {
        let mut url = self.url.0.clone();
        let Some(path) = path.filter(|path| !path.is_empty()) else { return Ok(url) };
        let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
        // Targets differ in what they decode and fold, so anything that one might read as structure is refused.
        let plain = |segment: &str| {
            let segment = percent_decode_str(segment).decode_utf8_lossy();
            let only_dots = !segment.is_empty() && segment.chars().all(|c| c == '.' || c.is_whitespace());
            !only_dots && !segment.chars().any(|c| c.is_control() || "/\\?#%;".contains(c))
        };
        if path.contains("//") || !path.split('/').all(plain) {
            return Err("its path could lead out of the replay url".into());
        }
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        if !self.paths.iter().any(|allowed| allowed.matches_with(&path, options)) {
            return Err("its path matches none of the replay's paths".into());
        }
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        Ok(url)
    }

    /// Reads the reply from `address`. `cause` is that reply as a reason to wait.
    pub fn read(&self, address: &Url, status: u16, body: &str, cause: Cause) -> Answer {
        let needs_commit = self.confirm.unwrap_or_else(|| address.path().contains("/webhook/"));
        // Where a commit decides, or someone has said that a 2xx is proof, the target may well answer with a page.
        let pages_are_usual = needs_commit || self.confirm == Some(false);
        if (200..300).contains(&status)
            && let Some(doubt) = doubt_about(body, pages_are_usual)
        {
            return Answer::Unknown(format!("HTTP {status}, but {doubt}"));
        }
        match status {
            200..=299 if needs_commit || status == 202 || body.contains("Workflow was started") => Answer::Received,
            200..=299 => Answer::Accepted,
            502 | 504 => Answer::Unknown(cause.message),
            _ => Answer::Refused(cause),
        }
    }
}

/// Why a 2xx with this body does not show that the work was done.
fn doubt_about(body: &str, pages_are_usual: bool) -> Option<&'static str> {
    let json = Json::parse(body).ok();
    let is_page = WEB_PAGE.is_match(body);
    let is_html = is_page || (json.is_none() && HTML_TAG.is_match(body));
    if is_html && SIGN_IN.is_match(body) {
        Some("the answer looks like a login page; check the replay's url and headers")
    } else if is_page && !pages_are_usual {
        Some("the answer is a web page; if the target answers so, set confirm = false")
    } else if body.starts_with("n8n is starting up") {
        Some("n8n was starting up")
    } else {
        json.is_some_and(says_it_failed).then_some("the answer says that it failed")
    }
}

/// n8n answers with a list of items, any of which may say so.
fn says_it_failed(reply: Json) -> bool {
    let items = reply.entries().map_or_else(|| vec![reply], |(items, _)| items);
    let mut verdicts = items.into_iter().flat_map(|item| item.members(["ok", "success"])).flatten();
    verdicts.any(|verdict| verdict.text() == "false")
}

impl Letter {
    fn body_hash(&self) -> Option<&str> {
        self.replay_hash.as_deref().or(self.payload_hash.as_deref())
    }

    /// The same for every attempt with one body.
    pub fn idempotency_key(&self) -> String {
        let body = self.body_hash().unwrap_or_default();
        fingerprint::digest(format!("{} {} {body}", self.id, self.first_failed_at))
    }

    pub fn must_be_waiting(&self) -> Result<(), String> {
        match self.status {
            Status::Waiting => Ok(()),
            other => Err(format!("it is {other}, and only a waiting letter is replayed")),
        }
    }

    /// Where it would be sent, or why it cannot be replayed.
    pub fn replay_address(&self, policy: &Policy) -> Result<Url, String> {
        self.must_be_waiting()?;
        self.body_hash().ok_or("it has no payload; give it one with dlq edit")?;
        policy.address(self.path.as_deref())
    }

    pub fn begin_replay(&mut self, pacing: &Pacing, automatic: bool, now: Time) {
        self.set_status(Status::Replaying, now);
        self.in_flight = true;
        self.last_attempted_at = Some(now);
        self.wake_at = Some(now + pacing.timeout + Span::secs(5));
        self.retry_count += 1;
        self.auto_attempts += i64::from(automatic);
    }

    /// Whether no other replay has begun since it was `sent`.
    pub fn is_same_replay(&self, sent: &Letter) -> bool {
        match self.execution.as_ref().zip(sent.execution.as_ref()) {
            // Other people's retries in n8n raise its retry_count too.
            Some((own, sent)) => own.replays == sent.replays,
            None => self.retry_count == sent.retry_count,
        }
    }

    /// A replay that was only received becomes uncertain after `confirm_within`, if that is given.
    pub fn end_replay(&mut self, answer: &Answer, confirm_within: Option<Span>, now: Time) {
        if let Some(execution) = &mut self.execution {
            match answer {
                Answer::Received => execution.sent.iter_mut().for_each(|sent| sent.arrived = true),
                Answer::Unknown(_) => {}
                Answer::Accepted | Answer::Refused(_) | Answer::NotSent(_) => execution.sent = None,
            }
        }
        match answer {
            Answer::Accepted => self.set_status(Status::Resolved, now),
            Answer::Received => {
                self.in_flight = false;
                self.wake_at = confirm_within.map(|wait| now + wait);
            }
            Answer::Unknown(_) => self.set_status(Status::Uncertain, now),
            Answer::Refused(cause) | Answer::NotSent(cause) => {
                self.set_status(Status::Waiting, now);
                self.set_last_failure(Some(cause));
            }
        }
    }

    /// Counts an automatic replay that could not be sent as this many attempts.
    pub fn skip_automatic_replay(&mut self, attempts: i64, why: &str) {
        let cause = Cause { node: String::new(), message: why.into(), ..self.last_failure() };
        self.set_last_failure(Some(&cause));
        self.auto_attempts = (self.auto_attempts + 1).max(attempts);
        self.wake_at = None;
    }

    pub fn is_due_automatically(&self, pacing: &Pacing) -> bool {
        pacing.auto.contains(&self.last_class.unwrap_or(self.class))
            && !self.overtaken
            // Only a person can accept that nodes run a second time.
            && self.execution.as_ref().is_none_or(|execution| execution.hindrance(ReplayFrom::Node).is_none())
            && self.auto_attempts < pacing.max_attempts
    }

    /// Sets a waiting letter's next automatic replay, no sooner than `wait`. Says whether they have just run out.
    pub fn plan(&mut self, pacing: Option<&Pacing>, wait: Span, now: Time) -> bool {
        if self.status != Status::Waiting {
            return false;
        }
        let planned = self.wake_at.take();
        let Some(pacing) = pacing.filter(|pacing| !pacing.auto.is_empty() && !self.overtaken) else { return false };
        if self.is_due_automatically(pacing) {
            let wait = backoff(pacing.backoff, self.auto_attempts + 1, Span::days(1)).max(wait);
            self.wake_at = planned.or(Some(now + wait));
            return false;
        }
        // An answer of another class ends them too.
        let ran_out = (1..=pacing.max_attempts).contains(&self.auto_attempts);
        if ran_out {
            self.auto_attempts = pacing.max_attempts + 1;
        }
        ran_out
    }
}

impl Answer {
    /// For the letter as it was `sent`.
    pub fn attempt(&self, sent: &Letter, retry_after: Option<Span>) -> Attempt {
        // Else five letters that each crash the target would end every bulk replay before it reached the rest.
        let is_its_own = |cause: &Cause| {
            let shape = |message: &str| fingerprint::of_message("", None, message);
            let last_error = sent.last_error.as_ref().unwrap_or(&sent.error);
            cause.http_status == Some(500) && sent.retry_count > 1 && shape(last_error) == shape(&cause.message)
        };
        let (detail, target_down) = match self {
            Answer::Accepted => ("the target accepted it".into(), false),
            Answer::Received => ("the target received it; waiting for the commit of its key".into(), false),
            Answer::Unknown(why) => (format!("{BEFORE_UNSURE_ANSWER}{why}"), true),
            Answer::Refused(cause) => (cause.message.clone(), cause.class != Class::Permanent && !is_its_own(cause)),
            Answer::NotSent(cause) => (cause.message.clone(), true),
        };
        Attempt { detail, target_down, retry_after }
    }
}
