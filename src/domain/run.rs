//! What a job reports, and the run that is kept.

use serde::Serialize;

use super::{
    counts::Counts,
    incident::Kind,
    time::{Span, Time},
};

/// How much of the end of a run's log is kept, in bytes.
pub const MAX_LOG: usize = 100_000;
/// How many of a monitor's runs keep their logs.
pub const LOGGED_RUNS: i64 = 100;

words! {
    pub enum Outcome {
        Success = "success",
        Failure = "failure",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Start,
    /// Only adds to the log of the run that ends next.
    Log,
    End(Outcome),
}

/// One ping.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub signal: Signal,
    pub at: Time,
    pub rid: Option<String>,
    pub exit_status: Option<u8>,
    pub counts: Counts,
    pub log: String,
}

impl Report {
    pub fn new(signal: Signal, at: Time) -> Report {
        Report { signal, at, rid: None, exit_status: None, counts: Counts::default(), log: String::new() }
    }
}

/// A run that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, sqlx::FromRow)]
pub struct Run {
    pub id: i64,
    pub rid: Option<String>,
    pub outcome: Outcome,
    /// Why it was not a good run.
    pub problem: Option<Kind>,
    pub exit_status: Option<i64>,
    pub ended_at: Time,
    pub duration_ms: Option<i64>,
    pub total: Option<i64>,
    pub succeeded: Option<i64>,
    pub failed: Option<i64>,
    pub skipped: Option<i64>,
    pub log: Option<String>,
}

impl Run {
    pub fn new(id: i64, report: &Report, outcome: Outcome, duration: Option<Span>, problem: Option<Kind>) -> Run {
        Run {
            id,
            rid: report.rid.clone(),
            outcome,
            problem,
            exit_status: report.exit_status.map(i64::from),
            ended_at: report.at,
            duration_ms: duration.map(|span| span.0),
            total: report.counts.total.number(),
            succeeded: report.counts.succeeded.number(),
            failed: report.counts.failed.number(),
            skipped: report.counts.skipped.number(),
            log: None,
        }
    }
}

/// A monitor's runs over one UTC day, or the sum of several days.
#[derive(Clone, Debug, Default, PartialEq, Serialize, sqlx::FromRow)]
pub struct Figures {
    pub runs: i64,
    /// Runs that failed or broke a count rule.
    pub failures: i64,
    /// Runs whose duration is known.
    pub timed: i64,
    /// The sum over those.
    pub duration_ms: i64,
    pub items: i64,
}

impl Figures {
    /// From 0 to 1.
    pub fn success_rate(&self) -> Option<f64> {
        (self.runs > 0).then(|| 1.0 - self.failures as f64 / self.runs as f64)
    }

    pub fn mean_duration(&self) -> Option<Span> {
        self.duration_ms.checked_div(self.timed).map(Span)
    }
}
