//! `/metrics`, in Prometheus' text format. The figures come from the database, so every node gives the same.

use axum::{extract::State, http::header, response::IntoResponse};

use super::{Agent, problem::Result};
use crate::{
    domain::{letter, subject::Subject, time::Time},
    store::subjects::Walk,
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

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// Each sample is its labels and its value.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP flowwatch_{name} {help}\n# TYPE flowwatch_{name} {kind}\n");
        self.0.extend(samples.into_iter().map(|(labels, value)| match labels.is_empty() {
            true => format!("flowwatch_{name} {value}\n"),
            false => format!("flowwatch_{name}{{{labels}}} {value}\n"),
        }));
    }

    fn gauge(&mut self, name: &str, help: &str, value: i64) {
        self.family(name, help, [(String::new(), value as f64)]);
    }
}

pub async fn show(State(app): Agent) -> Result<impl IntoResponse> {
    let (mut db, mut out, health) = (app.store.read().await?, Exposition::default(), app.health.status());
    out.family("build_info", "The version of flowwatch.", [(label("version", env!("CARGO_PKG_VERSION")), 1.0)]);
    out.gauge("healthy", "1 while the database takes writes and every worker is turning.", health.is_healthy().into());
    out.gauge("alerts_undelivered", "Alerts that nobody has after ten minutes.", db.count_undelivered().await?);
    out.gauge("errors_unresolved", "Errors that are not resolved.", db.open(i64::MAX).await?.errors);

    let letters = db.letters_by_status().await?;
    let count = |status: &letter::Status| (label("status", status.as_str()), *letters.get(status).unwrap_or(&0) as f64);
    out.family("dead_letters", "Dead letters, by status.", letter::Status::ALL.iter().map(count));

    let (mut subjects, mut walk) = (Vec::new(), Walk::default());
    while let Some(part) = db.more_subjects(&mut walk).await? {
        subjects.extend(part.into_iter().filter(Subject::is_watched).map(|subject| (labels_of(&subject), subject)));
    }
    let status =
        |(labels, subject): &(String, Subject)| (format!("{labels},{}", label("status", subject.status())), 1.0);
    out.family("subject_status", "1 for the status that the subject has now.", subjects.iter().map(status));
    for (name, help, read) in OF_SUBJECTS {
        out.family(name, help, subjects.iter().filter_map(|(labels, subject)| Some((labels.clone(), read(subject)?))));
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.0))
}
