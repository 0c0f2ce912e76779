//! What one message does to the alerts that are on their way. Each destination gets a subject's alerts in order.

use std::collections::{HashMap, HashSet};

use super::{Dispatch, SendOutcome};
use crate::domain::time::Time;

/// A copy in a destination's queue.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Queued {
    pub alert_id: i64,
    pub subject_id: Option<i64>,
    pub alone: bool,
    pub retry_apart: bool,
    pub because: Option<String>,
}

/// Adds to a message the older copies about its subjects that it would otherwise overtake. Those are among the
/// `skipped`, which wait after a refusal or for the one-a-minute limit.
pub fn take_along(message: &mut Vec<Queued>, skipped: Vec<Queued>) {
    let leaders = message.iter().filter(|copy| !copy.retry_apart);
    let newest: HashMap<_, _> = leaders.filter_map(|copy| Some((copy.subject_id?, copy.alert_id))).collect();
    let is_overtaken = |copy: &Queued| copy.subject_id.and_then(|id| newest.get(&id)) > Some(&copy.alert_id);
    message.extend(skipped.into_iter().filter(is_overtaken));
    message.sort_by_key(|copy| copy.alert_id);
}

/// A message that was sent, and what came of it.
pub struct Attempt<'a> {
    pub destination: &'a str,
    pub alert_ids: &'a [i64],
    pub outcome: &'a SendOutcome,
    pub at: Time,
}

impl Attempt<'_> {
    /// `alerts` has those of the message and all others about their subjects that are on their way, oldest first.
    pub fn apply(&self, alerts: &mut [Dispatch]) {
        let Attempt { destination, at, .. } = *self;
        let ids: HashSet<_> = self.alert_ids.iter().collect();
        let sent: Vec<_> = (0..alerts.len()).filter(|index| ids.contains(&alerts[*index].id)).collect();
        let was_refused = |index: &usize| alerts[*index].copy_for(destination).is_some_and(|copy| copy.was_refused());
        let had_refused_copies = sent.iter().any(was_refused);
        for alert in alerts.iter_mut().filter(|alert| ids.contains(&alert.id)) {
            match self.outcome {
                SendOutcome::Accepted => alert.accepted_by(destination, at),
                SendOutcome::RetryLater { why, .. } => alert.failed_at(destination, why),
                SendOutcome::Refused { why } => alert.refused_by(destination, why, had_refused_copies, at),
            }
        }
        if *self.outcome == SendOutcome::Accepted {
            self.keep_order(alerts, &sent);
        }
    }

    /// Drops what a subject's accepted alerts have outdated, and hurries what follows them.
    fn keep_order(&self, alerts: &mut [Dispatch], sent: &[usize]) {
        let mut newest = HashMap::new();
        for alert in sent.iter().map(|index| &alerts[*index]).filter(|alert| alert.kind.is_about_status()) {
            newest.extend(alert.subject_id.map(|subject_id| (subject_id, alert.clone())));
        }
        for alert in alerts {
            match alert.subject_id.and_then(|subject_id| newest.get(&subject_id)) {
                Some(accepted) if alert.id < accepted.id => alert.overtaken_by(accepted, self.destination, self.at),
                Some(accepted) if alert.id > accepted.id => alert.retry(self.destination),
                _ => {}
            }
        }
    }
}
