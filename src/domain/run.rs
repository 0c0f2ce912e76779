//! What a job reports, and the run that is kept.

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use super::{
    counts::{Count, Counts},
    incident::Kind,
    name::one_or_many,
    text,
    time::{Span, Time},
};

/// How much of the end of a run's log is kept, in bytes.
pub const MAX_LOG: usize = 100_000;
/// How many of a monitor's runs keep their logs.
pub const LOGGED_RUNS: i64 = 100;
/// How long an entry of `fail_on` may be, in bytes.
pub const MAX_FAILURE_WORD: usize = 200;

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
    /// How the job said in words that it failed, such as `status=down`. No `ok_exit` overrules that.
    pub stated_failure: Option<String>,
    pub counts: Counts,
    /// The end of the log.
    pub log: String,
    /// The first line with a word of `fail_on`, where the log was too long to keep whole.
    pub failing_line: Option<String>,
}

impl Report {
    pub fn new(signal: Signal, at: Time) -> Report {
        Report {
            signal,
            at,
            rid: None,
            exit_status: None,
            stated_failure: None,
            counts: Counts::default(),
            log: String::new(),
            failing_line: None,
        }
    }

    /// Whether it is the end of a run that went wrong, as far as that shows without the monitor's rules.
    pub fn shows_failure(&self) -> bool {
        let Signal::End(outcome) = self.signal else { return false };
        let failed = &self.counts.failed;
        outcome == Outcome::Failure
            || self.stated_failure.is_some()
            || self.failing_line.is_some()
            || failed.number() > Some(0)
            || failed.may_hide_failures()
    }

    /// Whether this end only says again what `earlier` has on record. One that leaves counts out does, so a
    /// wrapper's bare success cannot undo the failed items that its job has reported.
    pub fn repeats(&self, outcome: Outcome, earlier: &Run) -> bool {
        let is_known = |count: &Count, recorded: Option<i64>| *count == Count::Absent || count.number() == recorded;
        let Counts { total, succeeded, failed, skipped } = &self.counts;
        outcome == earlier.outcome
            && self.exit_status.is_none_or(|status| i64::from(status) == earlier.exit_status.unwrap_or(0))
            && is_known(total, earlier.total)
            && is_known(succeeded, earlier.succeeded)
            && is_known(failed, earlier.failed)
            && is_known(skipped, earlier.skipped)
            && (earlier.problem.is_some() || !failed.may_hide_failures())
    }
}

/// The line of `log` in which one of `words` first stands. Of a long line, it gives the part around the word.
pub fn line_with<'a>(words: &[String], log: &'a str) -> Option<&'a str> {
    const AROUND: usize = 4096;
    let found = words.iter().filter_map(|word| log.find(word.as_str())).min()?;
    let before = text::tail(&log[..found], AROUND);
    let start = found - before.rsplit('\n').next().unwrap_or_default().len();
    let end = log.floor_char_boundary(found + AROUND);
    log[start..end].lines().next()
}

/// Reads `ok_exit`: a list of exit statuses, or a single one.
pub fn exit_statuses<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    let list = match Value::deserialize(from)? {
        list @ Value::Array(_) => list,
        one => Value::Array(vec![one]),
    };
    serde_json::from_value(list).map_err(|_| D::Error::custom("must be exit statuses from 0 to 255, such as [24]"))
}

/// Reads `fail_on`: a list of words, or a single one. A blank one would fail every run.
pub fn failure_words<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let words: Vec<String> = one_or_many(from)?;
    let fits = |word: &String| !word.trim().is_empty() && word.len() <= MAX_FAILURE_WORD && !word.contains('\n');
    if words.len() > 100 || !words.iter().all(fits) {
        let why = format!("must be at most 100 words or phrases, each on one line of 1 to {MAX_FAILURE_WORD} bytes");
        return Err(D::Error::custom(why));
    }
    Ok(words)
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
