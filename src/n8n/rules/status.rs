//! What a whole poll shows of a workflow: that it is switched off, invalid, late, stuck or cannot be judged.

use super::{
    Watch,
    stuck::{self, Unfinished},
};
use crate::domain::{
    incident::{Kind, Trouble, Verdict},
    schedule::Schedule,
    subject::Subject,
    time::{Span, Time},
};

pub const NONE_SAVED: &str =
    "n8n lists no success of any workflow, so it may save none; check EXECUTIONS_DATA_SAVE_ON_SUCCESS";

#[derive(Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Why it cannot be judged, if until now it could.
    pub newly_unwatched: Option<&'static str>,
}

/// Since when a run has been expected, if the monitor is called late or quiet in this poll unless one is found.
/// The poll then reads the workflows again, and searches for a run that no list shows.
pub fn about_to_be_late(watch: &Watch, monitor: &Subject) -> Option<Time> {
    if let Some(last_run_at) = monitor.about_to_be_quiet(watch.now) {
        return Some(last_run_at);
    }
    let is_known = monitor.unwatched_because().is_some() || monitor.trigger_is_at_fault();
    let due =
        monitor.state.monitor.due_at.filter(|_| !is_known && monitor.missed(watch.now, watch.alert_zone).is_some())?;
    Some(match monitor.rules.schedule {
        Schedule::Cron(..) => due - monitor.rules.schedule.early(),
        _ => monitor.state.polled.as_ref().and_then(|polled| polled.triggered_at).unwrap_or_default(),
    })
}

/// Ends a poll, after the workflow's triggers and runs have been noted.
/// `is_partial` says that it may have more executions than are known to be `unfinished`.
pub fn judge(watch: &Watch, monitor: &mut Subject, unfinished: &[&Unfinished], is_partial: bool) -> Judgement {
    let was_stuck = monitor.polled().stuck.is_some();
    stuck::review(watch, monitor, unfinished, is_partial);
    let newly_unwatched = review_watch(watch, monitor);
    let is_judged = monitor.unwatched_because().is_none() && monitor.rules.schedule != Schedule::None;
    monitor.polled().overdue &= is_judged;
    let verdict = match cannot_run(watch, monitor) {
        Some(trouble) => Verdict::Unwell(trouble),
        None => verdict_on_runs(watch, monitor, is_judged, was_stuck),
    };
    Judgement { verdict, newly_unwatched }
}

/// Works out whether it can be judged. Gives the reason, if it newly cannot.
fn review_watch(watch: &Watch, monitor: &mut Subject) -> Option<&'static str> {
    let may_be_unsaved = watch.hides_successes() && !monitor.polled().reports && watch.flaw(monitor).is_none();
    let is_silent = may_be_unsaved && monitor.missed(watch.now, watch.alert_zone).is_some();
    let blind_spot = watch.blind_spot(monitor);
    let why = blind_spot.or(is_silent.then_some(NONE_SAVED));
    let before = std::mem::replace(&mut monitor.polled().unwatched, why.map(String::from));
    if blind_spot.is_some() || watch.flaw(monitor).is_some() {
        monitor.state.monitor.due_at = None;
    } else if (before.is_some() && why.is_none()) || (monitor.cannot_run() && monitor.state.monitor.due_at.is_none()) {
        // What it did while it could not be seen, or could not run, is not held against it.
        monitor.state.monitor.reschedule(&monitor.rules, watch.now);
    }
    why.filter(|_| before.is_none())
}

fn cannot_run(watch: &Watch, monitor: &Subject) -> Option<Trouble> {
    let (trouble, advice) = if !watch.workflow.active {
        let trouble = Trouble::new(Kind::Inactive, "it to stay published", "it is switched off in n8n");
        (trouble, "If that is meant, archive it, or add it to ignore.")
    } else if watch.workflow.triggers.none_enabled().is_some() {
        let trouble = Trouble::new(Kind::Inactive, "a trigger that can start it", watch.flaw(monitor)?);
        (trouble, "n8n shows it as active all the same. Enable a trigger, and publish again.")
    } else {
        let trouble = Trouble::new(Kind::Invalid, "a schedule that n8n can run", watch.flaw(monitor)?);
        let advice = "n8n shows it as active all the same. Correct the rule, and publish again. \
            If your n8n does run it, its next run ends this, as does every or cron in its [[monitor]].";
        (trouble, advice)
    };
    Some(trouble.note(advice.to_owned()))
}

fn verdict_on_runs(watch: &Watch, monitor: &mut Subject, is_judged: bool, was_stuck: bool) -> Verdict {
    let open = monitor.open_kind();
    let was_overdue = monitor.polled().overdue;
    if let Some(late) = monitor.missed(watch.now, watch.alert_zone).filter(|_| is_judged) {
        monitor.polled().overdue = true;
        let is_told = was_overdue && open == Some(Kind::Late);
        return if is_told { Verdict::Unchanged } else { Verdict::Unwell(with_likely_causes(watch, late)) };
    }
    // Once it has been told, a later failure or wrong count stays the incident until a good run ends that.
    let may_be_stuck = matches!(open, None | Some(Kind::Stuck | Kind::Late | Kind::Invalid | Kind::Inactive));
    if let Some(stuck) = monitor.polled().stuck.clone().filter(|_| may_be_stuck || !was_stuck) {
        return Verdict::Unwell(stuck);
    }
    let seen = match open {
        Some(Kind::Inactive) => "it is published again",
        Some(Kind::Stuck) => "its run is no longer going",
        Some(Kind::Invalid) if watch.workflow.triggers.invalid.is_none() => "its schedule is valid",
        Some(Kind::Invalid) if monitor.layers.has_written_schedule() => {
            "it is judged by the schedule that it was given"
        }
        Some(Kind::Late) if !is_judged => "it no longer has a schedule that can be judged",
        Some(Kind::Invalid | Kind::Late) if !was_overdue => "its trigger has started a run",
        Some(Kind::Failed) if polls_again(watch, monitor) => "its trigger has polled again with no error",
        _ => return Verdict::Unchanged,
    };
    monitor.polled().poll_failed_at = None;
    Verdict::Well(seen.into())
}

/// Adds advice that fits the trigger to the trouble of a workflow that is late or quiet.
pub fn with_likely_causes(watch: &Watch, late: Trouble) -> Trouble {
    let may_fail_unseen = watch.workflow.settings.saves_failures == Some(false);
    let flaw = watch.workflow.triggers.invalid.as_ref();
    let triggers = &watch.workflow.triggers;
    let advice = match triggers.poll_gap {
        _ if !triggers.is_event_driven() => {
            "n8n shows it as active. Unpublish it and publish it again to restart the trigger."
        }
        Some(_) => {
            "Its trigger polls, and runs it only when there is something new. Check that its source has new data. \
            If it has, unpublish the workflow and publish it again to restart the trigger."
        }
        None => "It runs only when it is called. Check that its sender is still sending, and to the right address.",
    };
    late.note(advice.to_owned())
        .note(may_fail_unseen.then(|| "Its failed runs are not saved, so it may be running and failing.".into()))
        .note(flaw.map(|flaw| format!("The cause may be that {}.", watch.masker.mask(flaw))))
}

/// A poll that finds nothing leaves no execution, but each one that fails does. So two polls with no failure have worked.
fn polls_again(watch: &Watch, monitor: &mut Subject) -> bool {
    let gap = watch.workflow.triggers.poll_gap.unwrap_or(Span::mins(1));
    monitor.polled().poll_failed_at.is_some_and(|at| at + gap * 2 + Span::mins(1) <= watch.now)
}
