//! The words of the alerts about a subject's status.

use super::{
    Occasion,
    status::{Recovery, Say, Topic},
};
use crate::domain::{
    alert::{Alert, Event},
    incident::{Incident, Kind},
    redaction,
    subject::Subject,
    text,
    time::Zone,
};

/// How many of a log's last lines an alert quotes.
const LOG_LINES: usize = 15;

impl Topic {
    pub(super) fn word(&self, say: Say, subject: &Subject, occasion: &Occasion) -> Alert {
        let Occasion { settings, now, letters_waiting, .. } = *occasion;
        let zone = subject.rules.zone(&settings.zone);
        let incident = subject.state.incident.as_deref();
        let recovery = self.recovery.as_ref();
        let kind = subject.open_kind().or(recovery.map(|recovery| recovery.from)).unwrap_or(Kind::Failed);
        let (event, title) = self.title(say, &subject.name, kind);
        let mut alert = subject.alert(event, kind, title, now);
        alert.incident_id = incident.map(|open| open.id).or(recovery.map(|recovery| recovery.incident_id));
        if let Some(incident) = incident {
            alert = with_trouble(alert, incident, zone);
        } else if let Some(Recovery { from, since, seen, .. }) = recovery {
            let lasted = (self.changed_at - *since).rough();
            let mut seen = seen.lines();
            alert = (alert.field("Seen", seen.next().unwrap_or_default()).field("Since", zone.show(self.changed_at)))
                .field("Was", format!("{} for {lasted}, from {}", from.state(), zone.show(*since)))
                .section("", seen);
        }
        let flapping = format!(
            "It keeps failing and recovering. The next alert comes once it has stayed well, or unwell, for {}.",
            settings.repeat_after
        );
        let waiting = format!("{} still waiting.", text::plural(letters_waiting, "dead letter"));
        alert
            .section("", (say == Say::Flapping).then_some(flapping))
            .section("", (letters_waiting > 0).then_some(waiting))
    }

    fn title(&self, say: Say, name: &str, kind: Kind) -> (Event, String) {
        let state = format!("{name} {}", kind.predicate());
        let is_accepted = self.recovery.as_ref().is_some_and(|recovery| recovery.accepted);
        match say {
            Say::Opened => (Event::Opened, state),
            Say::Changed if self.flapping => (Event::Changed, format!("{state}, and has stayed that way")),
            Say::Changed => (Event::Changed, state),
            Say::Reminder => (Event::Reminder, format!("Reminder: {state}")),
            Say::Flapping if self.flapping => (Event::Reminder, format!("Reminder: {name} is flapping")),
            Say::Flapping => (Event::Opened, format!("{name} is flapping")),
            Say::Recovered if is_accepted => (Event::Resolved, format!("{name} is accepted as normal")),
            Say::Recovered => (Event::Resolved, format!("{name} has recovered")),
        }
    }
}

pub(super) fn with_trouble(alert: Alert, incident: &Incident, zone: &Zone) -> Alert {
    let trouble = &incident.trouble;
    // "Has a wrong count" says little without the count, and "is running empty" little without the node.
    let headline = format!("{}: {}", alert.title, text::cut(&trouble.seen, 150));
    let needs_evidence = matches!(trouble.kind, Kind::Count | Kind::Empty | Kind::Fields);
    let alert = if needs_evidence { alert.with_headline(headline) } else { alert };
    let log: Vec<_> = incident.log().lines().collect();
    (alert.field("Expected", &trouble.expected).field("Seen", &trouble.seen))
        .field("Since", zone.show(trouble.answered_at.unwrap_or(incident.opened_at)))
        .section("", &trouble.notes)
        .section("", incident.earlier_causes())
        .section(redaction::LOG_HEADING, &log[log.len().saturating_sub(LOG_LINES)..])
        .link("View Execution", trouble.execution_url.as_deref())
}
