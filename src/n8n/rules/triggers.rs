//! What the start of a run says of a workflow's trigger.

use super::Watch;
use crate::{
    domain::{
        incident::Trouble,
        polled::RepeatedSlot,
        schedule::Schedule,
        subject::Subject,
        time::{Span, Time},
    },
    n8n::{
        execution::{CLOCK_MAY_LEAD, Execution, Mode},
        history::Past,
        workflow::Workflow,
    },
};

/// n8n takes a moment to stop the triggers of a workflow that is switched off.
const TIME_TO_STOP: Span = Span::secs(15);

/// Starts a monitor from what n8n lists at the first poll. `missed` is a slot that it has missed for certain.
/// Gives its trouble, if its last run failed.
pub fn start_from(watch: &Watch, monitor: &mut Subject, past: Past, missed: Option<Time>) -> Option<Trouble> {
    let state = &mut monitor.state.monitor;
    state.last_run_at = past.succeeded_at.max(past.failed_at);
    state.last_success_at = past.succeeded_at;
    state.due_at = missed.or(state.due_at);
    monitor.polled().triggered_at = past.triggered_at;
    if let Some(at) = past.triggered_at.filter(|_| !watch.workflow.triggers.is_event_driven()) {
        overrule_flaw(watch, monitor, at);
    }
    monitor.polled().unwatched = watch.blind_spot(monitor).map(String::from);
    let failed_at = past.failed_at.filter(|at| Some(*at) > past.succeeded_at && !watch.hides_successes())?;
    monitor.polled().poll_failed_at = past.poll_failed_at.filter(|at| *at == failed_at);
    let seen = format!("its last run failed at {}", watch.alert_zone.show(failed_at));
    Some(Trouble { logged: true, ..Trouble::failed(seen) })
}

/// Lets each of the workflow's executions that its trigger started meet the schedule.
/// Gives the first slot that has passed with no run, if there is one.
pub fn note(watch: &Watch, monitor: &mut Subject, executions: &[&Execution]) -> Option<Time> {
    if monitor.polled().triggered_at > Some(watch.now + CLOCK_MAY_LEAD) {
        // It was stored from a wrong clock, and no slot would be due until then.
        monitor.polled().triggered_at = Some(watch.now);
        monitor.state.monitor.reschedule(&monitor.rules, watch.now);
    }
    let triggers = &watch.workflow.triggers;
    let fired = executions.iter().filter_map(|each| Some((each.triggered_at(triggers, watch.now)?, *each)));
    let mut fired: Vec<_> = fired.collect();
    fired.sort_unstable_by_key(|(at, _)| *at);
    let mut skipped = None;
    for (at, execution) in fired {
        let slot_ends = |due: Time| monitor.rules.schedule.next(due).min(Some(due + monitor.rules.grace()));
        let passed_slot = monitor.state.monitor.due_at.filter(|due| Some(at) >= slot_ends(*due));
        skipped = skipped.or(passed_slot);
        if execution.mode == Mode::Trigger {
            overrule_flaw(watch, monitor, at);
            if triggers.sources == 1 && execution.started_at.is_some() {
                count_in_slot(watch, monitor, at, passed_slot.is_some());
            }
        }
        monitor.triggered(at);
    }
    let second = if triggers.picks_second { Span::mins(1) } else { Span::ZERO };
    skipped.or(monitor.state.monitor.due_at.filter(|due| *due + second <= watch.now))
}

/// A run of the published version shows that n8n can run it, whatever was predicted.
fn overrule_flaw(watch: &Watch, monitor: &mut Subject, triggered_at: Time) {
    if let Some(flaw) = watch.flaw(monitor).filter(|_| Some(triggered_at) > watch.workflow.published_at) {
        monitor.polled().runs_despite = Some(flaw);
    }
}

/// Notes a slot that fires several times, as it does when n8n has registered a trigger twice.
fn count_in_slot(watch: &Watch, monitor: &mut Subject, at: Time, is_late: bool) {
    let same_slot_within = match watch.workflow.triggers.schedule(Some(watch.alert_zone)) {
        Ok(Schedule::Cron(cron, _)) => Span(cron.spacing().0 / 2),
        Ok(Schedule::Within(longest)) => Span(longest.0 / 4),
        _ => return,
    };
    let polled = monitor.polled();
    // Each registration picks its own second.
    let is_same_slot = |last: Time| (at - last).0.abs() < same_slot_within.min(Span::mins(1)).0;
    if !polled.triggered_at.is_some_and(is_same_slot) {
        polled.slot_runs = u32::from(!is_late);
    } else if polled.slot_runs > 0 {
        polled.slot_runs += 1;
        polled.repeated_slot = Some(RepeatedSlot { at, runs: polled.slot_runs });
    }
}

/// Judges a monitor on its next slot, since the one that was `due` passed while n8n was unreachable.
/// Gives its line in the instance's recovery.
pub fn excuse_after_outage(watch: &Watch, monitor: &mut Subject, due: Time) -> Option<String> {
    if monitor.unwatched_because().is_some() {
        return None;
    }
    monitor.state.monitor.reschedule(&monitor.rules, watch.now);
    (!watch.hides_successes()).then(|| format!("{} (due {})", monitor.name, watch.alert_zone.show(due)))
}

/// Whether a trigger started this execution well after its workflow was seen to be switched off.
pub fn ran_while_off(workflow: &Workflow, execution: &Execution) -> bool {
    let stopped_by = workflow.seen_off_at.map(|at| at + TIME_TO_STOP);
    let began_at = execution.created_at.or(execution.began_at());
    matches!(execution.mode, Mode::Trigger | Mode::Webhook) && stopped_by.is_some() && began_at > stopped_by
}
