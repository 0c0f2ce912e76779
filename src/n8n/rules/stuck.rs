//! Executions that have been queued, running or waiting for too long.

use super::Watch;
use crate::{
    domain::{
        incident::{Kind, Trouble},
        polled::UnfinishedRuns,
        subject::Subject,
        time::{Span, Time},
    },
    n8n::execution::{Execution, Mode, Status},
};

/// n8n looks for runs that are to go on once a minute, so one that is this far past its time has been forgotten.
pub const PAST_WAIT_TILL: Span = Span::mins(10);

/// An execution that has not ended.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub execution: Execution,
    /// When it was first seen queued, or running again after a wait.
    pub seen_since: Option<Time>,
    /// Whether n8n has shown it in this poll. If not, it may have ended.
    pub is_fresh: bool,
}

/// Counts the workflow's unfinished executions, and notes whether one is stuck.
/// `is_partial` says that it may have others, of which nothing is known yet.
pub fn review(watch: &Watch, monitor: &mut Subject, unfinished: &[&Unfinished], is_partial: bool) {
    let runs = || unfinished.iter().filter(|each| each.execution.mode != Mode::Manual);
    let count = |status| runs().filter(|each| each.execution.status == status).count();
    let was_stuck = monitor.polled().stuck.is_some();
    let stuck = runs().filter(|each| each.is_fresh || was_stuck).find_map(|each| trouble(watch, monitor, each));
    let polled = monitor.polled();
    polled.unfinished = UnfinishedRuns {
        queued: count(Status::New),
        running: count(Status::Running),
        waiting: count(Status::Waiting),
        oldest_at: runs().filter_map(|each| each.execution.started_at.or(each.seen_since)).min(),
    };
    if stuck.is_some() || !is_partial {
        polled.stuck = stuck;
    }
}

fn trouble(watch: &Watch, monitor: &Subject, run: &Unfinished) -> Option<Trouble> {
    let execution = &run.execution;
    let name = format!("execution {}", execution.id);
    let zone = watch.zone(monitor);
    let limit = monitor.max_runtime();
    let is_over = |since: &Time, limit: Span| *since + limit <= watch.now;
    let trouble = match execution.status {
        Status::Running => {
            let since = run.seen_since.or(execution.started_at).filter(|since| is_over(since, limit))?;
            Trouble::stuck(&name, since, limit, zone)
        }
        Status::New => {
            let since = run.seen_since.filter(|since| is_over(since, limit))?;
            let seen = format!("{name} has been queued since {}", zone.show(since));
            Trouble::new(Kind::Stuck, format!("a queued run to start within {}", limit.rough()), seen)
                .note("Check n8n's workers, and its limit on concurrent runs.".to_owned())
        }
        Status::Waiting => {
            let since = execution.ended_at()?;
            let seen = format!("{name} has been waiting since {}", zone.show(since));
            let overdue = execution.wait_till.filter(|till| is_over(till, PAST_WAIT_TILL));
            let expected = overdue.map(|till| format!("the run to go on at {}", zone.show(till)));
            let max_wait = monitor.rules.max_wait.filter(|max_wait| is_over(&since, *max_wait));
            let expected = expected.or(max_wait.map(|max_wait| format!("a run to wait for at most {max_wait}")));
            Trouble::new(Kind::Stuck, expected?, seen)
        }
        _ => return None,
    };
    Some(trouble.note("If it will never end, stop or delete it in n8n.".to_owned()))
}

/// The trouble of a run that took too long, and ended before a poll could see that.
pub fn outlasted(watch: &Watch, monitor: &Subject, execution: &Execution, ran_for: Span) -> Option<Trouble> {
    let limit = monitor.max_runtime();
    let started_at = execution.started_at.filter(|_| ran_for > limit)?;
    let zone = watch.zone(monitor);
    let seen = format!("execution {} started at {} and took {}", execution.id, zone.show(started_at), ran_for.rough());
    Some(Trouble { seen, ..Trouble::stuck("", started_at, limit, zone) })
}
