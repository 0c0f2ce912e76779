//! `/metrics`, in Prometheus' text format. Apart from the node's own figures, every node gives the same.

use axum::{extract::State, http::header, response::IntoResponse};

use super::{Agent, problem::Result};
use crate::{
    domain::{letter, subject::Subject, time::Time},
    service::vitals::{Figures, Timing},
    store::{scope, subjects::Walk},
};

type Reading = fn(&Subject) -> Option<f64>;

const OF_SUBJECTS: [(&str, &str, Reading); 5] = [
    ("subject_up", "0 while the subject has an open incident, else 1.", |s| Some(s.open_kind().is_none().into())),
    ("runs_total", "Runs that have ended.", |s| s.state.monitor.last_run_at.map(|_| s.state.runs.count as f64)),
    ("last_run_timestamp_seconds", "When it last ran, or was last checked.", |s| seconds(s.last_seen_at())),
    ("last_success_timestamp_seconds", "When its last good run ended.", |s| seconds(s.state.monitor.last_success_at)),
    ("deadline_timestamp_seconds", "When it will be late or quiet.", |s| seconds(s.deadline_at())),
];

fn seconds(time: Option<Time>) -> Option<f64> {
    time.map(|time| time.0 as f64 / 1000.0)
}

fn label(name: &str, value: &str) -> String {
    format!(r#"{name}="{}""#, value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n"))
}

fn labels_of(subject: &Subject) -> String {
    format!("{},{}", label("type", subject.of_type.as_str()), label("subject", &subject.slug))
}

/// The text of one metric. Its samples must stand together, so each metric is written by itself.
struct Metric {
    name: &'static str,
    text: String,
}

impl Metric {
    fn new(name: &'static str, help: &str) -> Metric {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        Metric { name, text: format!("# HELP flowwatch_{name} {help}\n# TYPE flowwatch_{name} {kind}\n") }
    }

    fn single(name: &'static str, help: &str, value: f64) -> Metric {
        let mut metric = Metric::new(name, help);
        metric.text += &format!("flowwatch_{name} {value}\n");
        metric
    }

    fn add(&mut self, labels: &str, value: f64) {
        self.text += &format!("flowwatch_{}{{{labels}}} {value}\n", self.name);
    }
}

/// How this node's workers and channels have fared since it started.
fn of_node(figures: &Figures) -> Vec<Metric> {
    let mut errors = Metric::new("worker_errors_total", "Turns of a worker that have failed.");
    let mut successes = Metric::new("worker_last_success_timestamp_seconds", "When a worker last did its work.");
    for (name, worker) in &figures.workers {
        let labels = label("worker", name);
        errors.add(&labels, worker.errors as f64);
        if let Some(at) = seconds(worker.last_success_at) {
            successes.add(&labels, at);
        }
    }
    let mut failures = Metric::new("channel_failures_total", "Sends that a channel has not accepted.");
    for (channel, count) in &figures.failed_sends {
        failures.add(&label("channel", channel), *count as f64);
    }
    let count = |timing: &Timing| timing.count as f64;
    let time = |timing: &Timing| timing.total.as_secs_f64();
    vec![
        errors,
        successes,
        failures,
        Metric::single("n8n_polls_total", "Polls of n8n.", count(&figures.polls)),
        Metric::single("n8n_poll_seconds_total", "The time that they took.", time(&figures.polls)),
        Metric::single("ping_commits_total", "Groups of pings written.", count(&figures.ping_commits)),
        Metric::single("ping_commit_seconds_total", "The time that they took.", time(&figures.ping_commits)),
    ]
}

pub async fn show(State(app): Agent) -> Result<impl IntoResponse> {
    let mut db = app.store.read().await?;
    let mut build = Metric::new("build_info", "The version of flowwatch.");
    build.add(&label("version", env!("CARGO_PKG_VERSION")), 1.0);
    let is_healthy = app.health.status().is_healthy();
    let undelivered = db.count_undelivered().await?;
    let unresolved = db.open(i64::MAX).await?.errors;
    let mut metrics = vec![
        build,
        Metric::single("healthy", "1 while the database takes writes and every worker is turning.", is_healthy.into()),
        Metric::single("alerts_undelivered", "Alerts that nobody has after ten minutes.", undelivered as f64),
        Metric::single("errors_unresolved", "Errors that are not resolved.", unresolved as f64),
    ];
    // The node's figures count every client's work.
    if scope::principal().is_none_or(|principal| principal.client.is_none()) {
        metrics.extend(of_node(&app.vitals.figures()));
    }

    let counts = db.letters_by_status().await?;
    let mut letters = Metric::new("dead_letters", "Dead letters, by status.");
    for status in letter::Status::ALL.iter() {
        letters.add(&label("status", status.as_str()), *counts.get(status).unwrap_or(&0) as f64);
    }

    let mut statuses = Metric::new("subject_status", "1 for the status that the subject has now.");
    let mut readings = OF_SUBJECTS.map(|(name, help, read)| (Metric::new(name, help), read));
    let mut walk = Walk::default();
    while let Some(part) = db.more_subjects(&mut walk).await? {
        for subject in part.iter().filter(|subject| subject.is_watched()) {
            let labels = labels_of(subject);
            statuses.add(&format!("{labels},{}", label("status", subject.status())), 1.0);
            for (metric, read) in &mut readings {
                if let Some(value) = read(subject) {
                    metric.add(&labels, value);
                }
            }
        }
    }
    metrics.extend([letters, statuses]);
    metrics.extend(readings.map(|(metric, _)| metric));
    let text: String = metrics.into_iter().map(|metric| metric.text).collect();
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
