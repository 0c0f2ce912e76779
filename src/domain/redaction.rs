//! Taking out of stored documents what a viewer may not see: a job's log, a replay target's answer and, for a
//! client's viewer, other workflows.

use super::{alert::Alert, incident::Trouble, subject::State};

/// The heading under which an alert quotes a log.
pub const LOG_HEADING: &str = "End of the log";
/// What stands before the line of a log that failed a run.
pub const BEFORE_FAILING_LINE: &str = "its log has a word of fail_on";
/// The label of the field that names the workflows which failed for the same cause.
pub const SAME_CAUSE_LABEL: &str = "Same cause as";
/// What stands before the names of a sub-workflow's callers.
pub const BEFORE_CALLERS: &str = "It is called by";
/// What stands before a replay target's answer, where that leaves the outcome unknown.
pub const BEFORE_UNSURE_ANSWER: &str = "it may have arrived: ";
/// What stands before the error that a letter's last replay met.
pub const BEFORE_LAST_ATTEMPT: &str = "; last attempt: ";
/// How a quoted answer begins. Each `_` is a digit of its status, as in SQL's `LIKE`.
pub const ANSWER_STATUS: &str = "HTTP ___";

pub trait Redact {
    fn remove_logs(&mut self);

    /// An alert names only workflows of its subject's client. But it may be older than the clients, or than a move
    /// from one to another.
    fn remove_other_workflows(&mut self) {}
}

fn remove_failing_line(text: &mut String) {
    if let Some(start) = text.find(BEFORE_FAILING_LINE) {
        text.truncate(start + BEFORE_FAILING_LINE.len());
    }
}

/// Ends `line` after the status of a target's answer. A target that refuses a payload often quotes it.
fn remove_answer(line: &mut String) {
    for before in [BEFORE_UNSURE_ANSWER, BEFORE_LAST_ATTEMPT] {
        let Some(found) = line.find(&format!("{before}HTTP ")) else { continue };
        let end = found + before.len() + ANSWER_STATUS.len();
        if line.as_bytes().get(end) == Some(&b' ') {
            line.truncate(end);
        }
    }
}

impl Redact for Trouble {
    fn remove_logs(&mut self) {
        self.log.clear();
        remove_failing_line(&mut self.seen);
    }
}

impl Redact for State {
    fn remove_logs(&mut self) {
        if let Some(incident) = &mut self.incident {
            incident.trouble.remove_logs();
            incident.earlier.iter_mut().for_each(Trouble::remove_logs);
        }
    }
}

impl Redact for Alert {
    fn remove_logs(&mut self) {
        self.sections.retain(|section| section.heading != LOG_HEADING);
        for line in self.sections.iter_mut().flat_map(|section| &mut section.lines) {
            remove_failing_line(line);
            remove_answer(line);
        }
        self.fields.iter_mut().for_each(|field| remove_failing_line(&mut field.value));
    }

    fn remove_other_workflows(&mut self) {
        self.fields.retain(|field| field.label != SAME_CAUSE_LABEL);
        for section in &mut self.sections {
            section.lines.retain(|line| !line.contains(BEFORE_CALLERS));
        }
    }
}
