//! One cause is one story. When several workflows fail for one reason, the first is told at once, and the others
//! wait a moment to be told together.

use std::collections::BTreeSet;

use crate::domain::{
    alert::{Alert, AlertKind, Event},
    class::Class,
    error::{LoggedError, without_advice},
    text,
    time::{Span, Time},
};

/// How long a story waits for more workflows. With the time between two polls, that is under a minute.
pub const GATHERS_FOR: Span = Span::secs(45);
/// For how long after its alert an error is joined by others with its cause.
pub const JOINED_FOR: Span = Span::hours(1);
const LISTED: usize = 30;

/// One workflow's error in a story.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Member {
    pub error_id: i64,
    pub subject_id: i64,
    pub route: String,
    /// The id of the error that began the story.
    pub story: i64,
    /// Errors on one route share a cause if they have either of these two in common.
    pub refused_credential_id: Option<String>,
    pub wording: String,
    pub workflow: String,
    pub node: String,
    pub message: String,
    pub detail: String,
    /// The name of the credential that was refused.
    pub credential: Option<String>,
    pub joined_at: Time,
    /// The alert that it would have had by itself, until the story is told.
    pub alert: Option<Alert>,
}

impl Member {
    /// As the first of a story, which has been told.
    pub fn first(error: &LoggedError, workflow: &str, route: &str, now: Time) -> Member {
        let is_refused = error.class == Class::Auth;
        Member {
            error_id: error.id,
            subject_id: error.subject_id,
            route: route.into(),
            story: error.id,
            refused_credential_id: error.credential_id.clone().filter(|_| is_refused),
            wording: error.cause().wording(),
            workflow: workflow.into(),
            node: error.node.clone(),
            message: error.message.clone(),
            detail: error.detail.clone(),
            credential: error.credential.clone().filter(|_| is_refused),
            joined_at: now,
            alert: None,
        }
    }

    /// Its line in the story's alert, with whatever sets it apart from `first`.
    fn line(&self, first: &Member) -> String {
        let mut parts = vec![self.node.clone()];
        if self.wording != first.wording {
            parts.push(text::cut(&self.message, 100));
        }
        if self.credential != first.credential {
            parts.extend(self.credential.as_ref().map(|name| format!("credential {name}")));
        }
        let sections = self.alert.iter().flat_map(|alert| &alert.sections).filter(|it| !it.heading.is_empty());
        parts.extend(sections.map(|section| text::cut(&section.lines.join(" "), 200)));
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() { self.workflow.clone() } else { format!("{}: {}", self.workflow, parts.join("; ")) }
    }
}

/// The alert for the members of one story that are still untold. If that is only one, it is that one's own.
pub fn tell(members: &[Member], now: Time) -> Option<Alert> {
    let untold: Vec<_> = members.iter().filter_map(|member| Some((member, member.alert.as_ref()?))).collect();
    let (first, own_alert) = *untold.first()?;
    let told = members.iter().filter(|member| untold.iter().all(|(it, _)| it.subject_id != member.subject_id));
    let told: BTreeSet<_> = told.map(|member| (member.workflow.clone(), member.subject_id)).collect();
    let told_names = text::first_of(told.iter().map(|(name, _)| name.clone()), LISTED, told.len());
    if untold.len() == 1 {
        return Some(
            Alert { at: now, ..own_alert.clone() }
                .field(crate::domain::redaction::SAME_CAUSE_LABEL, told_names.join(", ")),
        );
    }
    let workflows = text::plural(members.iter().map(|it| it.subject_id).collect::<BTreeSet<_>>().len(), "workflow");
    let credential = first.credential.as_ref();
    let title = match credential.filter(|_| members.iter().all(|member| member.credential == first.credential)) {
        Some(name) => format!("The credential {name} was refused in {workflows}"),
        None => format!("{workflows} failed with the same error"),
    };
    let mut alert = match untold.iter().all(|(_, alert)| alert.event == Event::Reminder) {
        true => Alert::new(Event::Reminder, AlertKind::Error, format!("Reminder: {title}"), now),
        false => Alert::new(Event::Opened, AlertKind::Error, title, now),
    };
    let names = text::first_of(untold.iter().map(|(member, _)| text::cut(&member.workflow, 40)), 3, untold.len());
    let headline = format!("{}: {}", alert.title, names.join(", "));
    alert = alert.with_headline(headline);
    alert.links = own_alert.links.clone();
    let lines = text::first_of(untold.iter().map(|(member, _)| member.line(first)), LISTED, untold.len());
    let alert = (alert
        .field("Credential", credential.map_or("", String::as_str))
        .field("Error", without_advice(&first.message)))
    .section("", [&first.detail])
    .section("Workflows", lines)
    .section("Told already", told_names);
    Some(alert)
}
