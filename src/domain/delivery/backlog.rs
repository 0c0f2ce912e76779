//! What people are owed of the alerts that only the log has had, once there is a channel to reach them by.

use std::collections::HashSet;

use crate::domain::alert::{AlertKind, Event};

/// How many of a subject's alerts about errors are sent, at most.
const MOST_ERRORS: usize = 20;

/// One of a subject's alerts.
#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct PastAlert {
    pub id: i64,
    pub subject_id: Option<i64>,
    pub event: Event,
    pub kind: AlertKind,
    pub only_logged: bool,
    /// It was waiting for a channel that was then taken out of the configuration.
    pub was_queued: bool,
}

impl PastAlert {
    fn ends_trouble(&self) -> bool {
        self.event.ends_trouble(self.kind)
    }
}

/// What still needs a person, for one subject.
#[derive(Clone, Copy, Debug, Default, sqlx::FromRow)]
pub struct StillOpen {
    pub incident: bool,
    pub errors: bool,
    pub letters: bool,
}

/// The ids of the alerts to send, given all of one subject's, oldest first. They are those that were on their way to a
/// channel, the latest about each thing that is still open, and the recovery from trouble that people know of.
pub fn owed(alerts: &[PastAlert], open: StillOpen) -> Vec<i64> {
    let first_unheard = alerts.iter().rposition(|alert| !alert.only_logged).map_or(0, |heard| heard + 1);
    let mut owed = Vec::new();
    let mut kinds = HashSet::new();
    let mut is_before_recovery = false;
    for (index, alert) in alerts.iter().enumerate().skip(first_unheard).rev() {
        let is_needed = match alert.kind {
            _ if alert.ends_trouble() => {
                let is_last = !std::mem::replace(&mut is_before_recovery, true);
                is_last && people_know_of_trouble(&alerts[..index])
            }
            _ if alert.event == Event::Reminder => false,
            // With no recovery after it, it is still true, also of a job that is flapping and well just now.
            AlertKind::Incident(_) => !is_before_recovery && kinds.insert(alert.kind),
            AlertKind::Error => (open.errors || open.incident) && !is_before_recovery && owed.len() < MOST_ERRORS,
            AlertKind::DeadLetters => open.letters && kinds.insert(alert.kind),
            _ => false,
        };
        owed.extend((is_needed || alert.was_queued).then_some(alert.id));
    }
    owed
}

fn people_know_of_trouble(alerts: &[PastAlert]) -> bool {
    let reaches_people = |alert: &&PastAlert| !alert.only_logged || alert.was_queued;
    let last_word = alerts.iter().filter(reaches_people).rfind(|alert| alert.kind.is_about_status());
    last_word.is_some_and(|alert| !alert.ends_trouble())
}
