//! Taking a job's log out of the stored values that quote it, for a viewer.

use super::{alert::Alert, incident::Trouble, subject::State};

/// The heading under which an alert quotes a log.
pub const LOG_HEADING: &str = "End of the log";
/// What stands before the line of a log that failed a run.
pub const BEFORE_FAILING_LINE: &str = "its log has a word of fail_on";

pub trait WithoutLogs {
    fn remove_logs(&mut self);
}

impl WithoutLogs for String {
    fn remove_logs(&mut self) {
        if let Some(start) = self.find(BEFORE_FAILING_LINE) {
            self.truncate(start + BEFORE_FAILING_LINE.len());
        }
    }
}

impl WithoutLogs for Trouble {
    fn remove_logs(&mut self) {
        self.log.clear();
        self.seen.remove_logs();
    }
}

impl WithoutLogs for State {
    fn remove_logs(&mut self) {
        if let Some(incident) = &mut self.incident {
            incident.trouble.remove_logs();
            incident.earlier.iter_mut().for_each(Trouble::remove_logs);
        }
    }
}

impl WithoutLogs for Alert {
    fn remove_logs(&mut self) {
        self.sections.retain(|section| section.heading != LOG_HEADING);
        self.sections.iter_mut().flat_map(|section| &mut section.lines).for_each(String::remove_logs);
        self.fields.iter_mut().for_each(|field| field.value.remove_logs());
    }
}
