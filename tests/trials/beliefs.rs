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
}

impl Belief {
    /// Takes an alert that was raised `at` a time, and asserts that it was true and was news.
    pub fn hear(&mut self, alert: &Value, job: &Job, at: i64) {
        let text = |name: &str| alert[name].as_str().unwrap();
        let is_error = text("kind") == "error";
        if is_error && alert["incident_id"].is_null() {
            // An error that no failed run goes with says nothing of the job's status.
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
            assert!(!self.kinds.is_empty(), "the end of what was never told: {alert}");
            *self = Belief::default();
            return;
        }
        let flaps = text("title").ends_with("is flapping");
        assert!(job.was_unwell_at(at) || (flaps && self.flapping), "a healthy job is blamed: {alert}");
        let is_news = match text("event") {
            "opened" => self.kinds.is_empty(),
            "changed" => !self.kinds.contains(text("kind")) || text("kind") == "failed",
            _ => !self.kinds.is_empty(),
        };
        assert!(is_news || (self.flapping && !flaps), "told twice: {alert}");
        self.kinds.insert(text("kind").into());
        self.flapping = flaps;
    }

    pub fn is_true_of(&self, job: &Job) -> bool {
        job.open().map_or(self.kinds.is_empty(), |kind| self.kinds.contains(kind))
    }
}

/// Asserts that of each subject's alerts about its status, the newest is the one that reached people last.
pub fn assert_the_newest_arrived_last(outbox: &[Value]) {
    let mut newest = HashMap::new();
    let mut arrived_last = HashMap::new();
    for alert in outbox.iter().filter(|alert| !alert["incident_id"].is_null()) {
        let (subject, id) = (alert["subject"].as_str().unwrap(), alert["id"].as_i64());
        newest.insert(subject, id);
        let to_people = alert["copies"].as_array().unwrap().iter().filter(|copy| copy["destination"] != "webhook");
        for at in to_people.filter_map(|copy| copy["delivered_at"].as_str().map(crate::support::time)) {
            let last = arrived_last.entry(subject).or_insert((at, id));
            *last = (at, id).max(*last);
        }
    }
    let arrived_last: HashMap<_, _> = arrived_last.into_iter().map(|(subject, (_, id))| (subject, id)).collect();
    assert_eq!(arrived_last, newest, "{outbox:#?}");
}
