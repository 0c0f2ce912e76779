//! What people believe from the alerts alone. The last word that they heard must be the truth.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::model::Job;

#[derive(Debug, Default)]
pub struct Belief {
    kinds: HashSet<String>,
    pub flapping: bool,
    /// The incident that someone has asked to hear no more of.
    pub acknowledged: Option<i64>,
    error_heard_at: Option<i64>,
    /// A run has failed so soon after an error that the error's alert may stand for it.
    error_may_stand_in: bool,
}

impl Belief {
    pub fn note_failed_run(&mut self, now: i64) {
        self.error_may_stand_in |= self.error_heard_at.is_some_and(|at| now - at <= 60);
    }

    fn knows_of_trouble(&self) -> bool {
        !self.kinds.is_empty() || self.error_may_stand_in
    }

    /// Takes an alert that was raised `at` a time, and asserts that it was true and was news.
    pub fn hear(&mut self, alert: &Value, job: &Job, at: i64) {
        let text = |name: &str| alert[name].as_str().unwrap();
        let is_error = text("kind") == "error";
        if is_error && alert["incident_id"].is_null() {
            // An error that no failed run goes with says nothing of the job's status.
            self.error_heard_at = Some(at);
            return;
        }
        if text("event") == "reminder" {
            assert_ne!(self.acknowledged, alert["incident_id"].as_i64(), "a reminder after ack: {alert}");
        }
        if is_error {
            self.kinds.insert("failed".into());
            return;
        }
        if matches!(text("event"), "resolved" | "notice") {
            assert!(self.knows_of_trouble(), "the end of what was never told: {alert}");
            *self = Belief { error_heard_at: self.error_heard_at, ..Belief::default() };
            return;
        }
        let flaps = text("title").ends_with("is flapping");
        assert!(job.was_unwell_at(at) || (flaps && self.flapping), "a healthy job is blamed: {alert}");
        let is_news = match text("event") {
            "opened" => self.kinds.is_empty(),
            "changed" => !self.kinds.contains(text("kind")) || text("kind") == "failed",
            _ => self.knows_of_trouble(),
        };
        assert!(is_news || (self.flapping && !flaps), "told twice: {alert}");
        self.kinds.insert(text("kind").into());
        self.flapping = flaps;
    }

    pub fn is_true_of(&self, job: &Job) -> bool {
        job.open().map_or(self.kinds.is_empty(), |kind| {
            self.kinds.contains(kind) || (kind == "failed" && self.error_may_stand_in)
        })
    }
}

/// Asserts that of each subject's alerts about its status, the newest is the one that reached people last.
pub fn assert_the_newest_arrived_last(outbox: &[Value]) {
    let mut newest = HashMap::new();
    let mut arrived_last = HashMap::new();
    for alert in outbox.iter().filter(|alert| !alert["incident_id"].is_null()) {
        let subject = alert["subject"].as_str().unwrap();
        let id = alert["id"].as_i64();
        // Any error says the same of a workflow's status, so those may come in either order.
        let word = if alert["kind"] == "error" { None } else { id };
        newest.insert(subject, word);
        let to_people = alert["copies"].as_array().unwrap().iter().filter(|copy| copy["destination"] != "webhook");
        for at in to_people.filter_map(|copy| copy["delivered_at"].as_str().map(crate::support::time)) {
            let last = arrived_last.entry(subject).or_insert((at, id, word));
            *last = (at, id, word).max(*last);
        }
    }
    let arrived_last: HashMap<_, _> = arrived_last.into_iter().map(|(subject, (.., word))| (subject, word)).collect();
    assert_eq!(arrived_last, newest, "{outbox:#?}");
}
