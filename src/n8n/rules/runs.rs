//! What the end of a run shows of its monitor.

mod swallowed;

use super::{Watch, stuck};
use crate::{
    domain::{
        counts::{Count, Counts},
        error::{self, Failure, Swallowing},
        incident::{Kind, Trouble, Verdict},
        monitor::Gap,
        polled::Swallowed,
        run::{Outcome, Report, Run, Signal},
        subject::Subject,
        time::{Span, Time},
    },
    n8n::{execution::Execution, reading::Reading},
};

/// For a moment after a publishing, n8n still runs the old nodes, and labels those runs with the new version.
const TAKES_OVER_IN: Span = Span::secs(3);

/// The end of a run, as the workflow itself reported it.
#[derive(Clone, Debug)]
pub struct Reported {
    pub rid: String,
    pub outcome: Outcome,
    pub counts: Counts,
    pub at: Time,
}

/// The run to store, and what it shows.
#[derive(Debug)]
pub struct Taken {
    pub run: Run,
    /// The id of the monitor's run before it.
    pub previous: i64,
    pub verdict: Verdict,
    /// The failures inside it, if it is green.
    pub swallowed: Vec<Failure>,
}

/// An execution that has ended, with all that is known of it.
pub struct Ended<'a> {
    pub execution: &'a Execution,
    pub reading: &'a Reading,
    pub reported: Option<Reported>,
    /// The last time that flowwatch was away, in which a report may have been lost.
    pub last_gap: Option<Gap>,
}

/// Takes an execution as the run with the id `run_id`. Its reading must have an outcome.
pub fn take(watch: &Watch, monitor: &mut Subject, run_id: i64, ended: Ended, now: Time) -> Taken {
    let Ended { execution, reading, reported, last_gap } = ended;
    let outcome = reading.outcome.max(reported.as_ref().map(|it| it.outcome)).unwrap_or(Outcome::Success);
    let rid = execution.id.to_string();
    if let Some(started_at) = execution.started_at {
        monitor.state.monitor.start(Some(&rid), started_at);
    }
    // The limit grows with each long run, so it has to be applied before this one is taken.
    let outlasted = reading.ran_for.and_then(|ran_for| stuck::outlasted(watch, monitor, execution, ran_for));
    let counts = joined(reported.map(|reported| reported.counts).unwrap_or_default(), reading);
    let at = execution.ended_at().unwrap_or(now);
    let report = Report { rid: Some(rid), counts, ..Report::new(Signal::End(outcome), at) };
    let mut taken = end_run(monitor, run_id, &report, outcome, now);

    let was_away = last_gap.is_some_and(|gap| execution.began_at() <= Some(gap.to) && at >= gap.from);
    if was_away && taken.run.problem == Some(Kind::Count) && has_no_counts(&report.counts) {
        taken.run.problem = None;
        taken.verdict = Verdict::Unchanged;
    }
    note_green_run(monitor, &taken.run, reading, now);
    let broke_max_failed = taken.run.problem == Some(Kind::Count) && monitor.rules.expect.max_failed.is_some();
    let is_told_anyway = broke_max_failed && matches!(taken.verdict, Verdict::Unwell(_));
    taken.swallowed = swallowed::judge(monitor, &reading.node_results, is_told_anyway);
    let is_quiet = |failure: &Failure| failure.context.swallowed == Some(Swallowing::Quiet);
    if taken.run.problem.is_none() && taken.swallowed.iter().all(is_quiet) {
        monitor.note_good_run(execution.began_at().unwrap_or(at) - TAKES_OVER_IN);
    }
    let has_other_trouble = monitor.open_kind().is_some() && monitor.polled().poll_failed_at.is_none();
    monitor.polled().poll_failed_at = (execution.is_failed_poll() && !has_other_trouble).then_some(at);
    taken.verdict = match (taken.verdict, &reading.failure, outlasted) {
        (Verdict::Unwell(_), Some(failure), _) => {
            let seen = error::summary(&failure.cause.node, &failure.cause.message);
            Verdict::Unwell(Trouble { logged: true, ..Trouble::failed(seen) })
        }
        (Verdict::Unwell(trouble), None, _) => {
            let trouble = naming_the_node(trouble, &report.counts, reading);
            Verdict::Unwell(trouble.note(reading.first_failed.as_ref().map(|it| format!("The first to fail: {it}"))))
        }
        (Verdict::Well(_), _, Some(outlasted)) => Verdict::Unwell(outlasted),
        (verdict, ..) => verdict,
    };
    taken
}

/// Takes a report whose execution n8n does not list as a run by itself. Where n8n saves no successes, it is also the
/// only sign that the trigger fired.
pub fn take_report(watch: Option<&Watch>, monitor: &mut Subject, run_id: i64, reported: Reported, now: Time) -> Taken {
    let Reported { rid, outcome, counts, at } = reported;
    let is_unlisted = watch.is_some_and(Watch::hides_successes);
    if is_unlisted {
        monitor.polled().reports = true;
        monitor.triggered(at);
    }
    // n8n would list it if it were this workflow's, so it may be a namesake's.
    let is_doubtful = !is_unlisted && rid.parse::<u64>().is_ok();
    let report = Report { rid: Some(rid), counts, ..Report::new(Signal::End(outcome), at) };
    let mut taken = end_run(monitor, run_id, &report, outcome, now);
    note_green_run(monitor, &taken.run, &Reading::default(), now);
    if taken.run.problem.is_none() && !is_doubtful {
        monitor.note_good_run(at);
    }
    if is_doubtful && matches!(taken.verdict, Verdict::Well(_)) {
        taken.verdict = Verdict::Unchanged;
    }
    taken
}

fn end_run(monitor: &mut Subject, run_id: i64, report: &Report, outcome: Outcome, now: Time) -> Taken {
    let last_run_at = monitor.state.monitor.last_run_at.filter(|at| *at <= now);
    let open = monitor.open_kind();
    let ended = monitor.state.monitor.end(&monitor.rules, report, outcome, open);
    monitor.state.monitor.last_run_at = last_run_at.max(Some(report.at));
    let previous = monitor.state.runs.add(run_id, ended.problem.is_none());
    let stuck = monitor.state.polled.as_ref().and_then(|polled| polled.stuck.clone());
    let verdict = match ended.verdict {
        _ if monitor.trigger_is_at_fault() => Verdict::Unchanged,
        // A run that ended before the last one shows no recovery.
        Verdict::Well(_) if last_run_at > Some(report.at) => Verdict::Unchanged,
        // Nor does a good run free another that is stuck. The end of the poll shows whether that still is.
        well @ Verdict::Well(_) => stuck.map_or(well, Verdict::Unwell),
        verdict => verdict,
    };
    Taken {
        run: Run::new(run_id, report, outcome, ended.duration, ended.problem),
        previous,
        verdict,
        swallowed: Vec::new(),
    }
}

/// Links a wrong count to its execution, and names the node if that is where the count came from.
fn naming_the_node(mut trouble: Trouble, counts: &Counts, reading: &Reading) -> Trouble {
    if trouble.kind != Kind::Count {
        return trouble;
    }
    trouble.execution_url = reading.url.clone();
    let is_about_the_node = trouble.seen == counts.describe() && counts.succeeded == reading.items;
    if let Some(words) = reading.items_in_words.as_ref().filter(|_| is_about_the_node) {
        let failed = counts.failed.number().filter(|failed| *failed > 0).map(|failed| format!(", and {failed} failed"));
        trouble.seen = format!("{words}{}", failed.unwrap_or_default());
    }
    trouble
}

/// Keeps what the digest says of a green run.
fn note_green_run(monitor: &mut Subject, run: &Run, reading: &Reading, now: Time) {
    if reading.was_read {
        monitor.polled().sampled_at = Some(now);
        monitor.polled().is_redacted = reading.is_redacted;
    }
    if let Some(items) = run.failed.filter(|items| *items > 0 && run.outcome == Outcome::Success) {
        monitor.polled().swallowed = Some(Swallowed { at: now, items, first: reading.first_failed.clone() });
    }
}

fn has_no_counts(counts: &Counts) -> bool {
    *counts.items() == Count::Absent && matches!(counts.failed, Count::Absent | Count::Read(0))
}

/// A report that says how many succeeded stands as it is, so that its sums still add up.
fn joined(mut counts: Counts, reading: &Reading) -> Counts {
    if counts.succeeded == Count::Absent {
        if reading.items != Count::Absent {
            counts.total = Count::Absent;
            counts.succeeded = reading.items.clone();
        }
        if counts.failed == Count::Absent {
            counts.failed = reading.failed_items.clone();
        }
    }
    counts
}
