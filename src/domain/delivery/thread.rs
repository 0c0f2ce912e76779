//! A message that stays true: what it shows as its incident goes on, and which buttons it offers.

use crate::domain::{
    alert::{Alert, Event},
    fingerprint,
    subject::Subject,
    time::{Span, Time},
};

/// How long Snooze holds a subject's alerts back.
pub const SNOOZE: Span = Span::hours(1);

words! {
    pub enum Button {
        Acknowledge = "acknowledge",
        Snooze = "snooze",
        Accept = "accept",
        Retry = "retry",
    }
}

impl Button {
    pub fn label(self) -> &'static str {
        match self {
            Button::Acknowledge => "Acknowledge",
            Button::Snooze => "Snooze",
            Button::Accept => "This is normal",
            Button::Retry => "Retry all",
        }
    }
}

impl TryFrom<String> for Button {
    type Error = String;
    fn try_from(word: String) -> Result<Button, String> {
        word.parse()
    }
}

/// Someone has pressed one of an alert's buttons.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Press {
    pub alert_id: i64,
    #[sqlx(try_from = "String")]
    pub button: Button,
    pub user_id: String,
    pub user_name: String,
    pub pressed_at: Time,
    /// What came of a retry, once it has ended.
    pub outcome: String,
}

/// The name under which the rest of flowwatch records what someone did in Slack.
pub fn recorded_name(user_name: &str) -> String {
    format!("{user_name} (Slack)")
}

impl Press {
    pub fn by(&self) -> String {
        recorded_name(&self.user_name)
    }
}

/// A message that its channel lets flowwatch answer and change.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Posted {
    pub alert_id: i64,
    pub destination: String,
    pub subject_id: i64,
    /// What the channel knows it by.
    pub message_id: String,
    /// The later alerts about its incident go under it.
    pub starts_thread: bool,
    /// It changes with its incident, whose end it does not show yet.
    pub is_following: bool,
    /// A hash of what it shows.
    pub shown: String,
    /// When to compare that with the truth.
    pub edit_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Also the phase of an alert that has no incident.
    Open,
    Acknowledged,
    /// It has recovered, but a silence holds that news back. The trouble may yet return untold.
    WellForNow,
    /// Its end has been told.
    Over,
}

/// A line under a message about what has happened since: "Acknowledged by Dana, 09:12".
#[derive(Clone, Debug)]
pub struct Note {
    pub what: String,
    pub user_id: Option<String>,
    pub user_name: Option<String>,
    pub at: Time,
    pub outcome: String,
}

impl Note {
    fn anonymous(what: &str, at: Time) -> Note {
        Note { what: what.into(), user_id: None, user_name: None, at, outcome: String::new() }
    }

    fn of(what: &str, press: &Press) -> Note {
        Note {
            user_id: Some(press.user_id.clone()),
            user_name: Some(press.user_name.clone()),
            outcome: press.outcome.clone(),
            ..Note::anonymous(what, press.pressed_at)
        }
    }
}

/// What a message's present state rests on.
pub struct Facts<'a> {
    /// The alert that it was posted for.
    pub alert: Alert,
    /// The latest alert that told of another kind of trouble, and the alert that told of the end.
    pub change: Option<Alert>,
    pub end: Option<Alert>,
    pub subject: &'a Subject,
    pub presses: &'a [Press],
    /// Some of the subject's letters wait, and could be replayed.
    pub can_retry: bool,
    /// The dashboard's list of those letters.
    pub letters_url: Option<String>,
    pub now: Time,
}

/// What a message shows now.
#[derive(Clone, Debug)]
pub struct View {
    pub alert: Alert,
    /// The time of the alert that the message was posted for, which a later one may have replaced in it.
    pub posted_at: Time,
    pub phase: Phase,
    pub notes: Vec<Note>,
    pub buttons: Vec<Button>,
    pub letters_url: Option<String>,
    /// When it will change with nothing happening, because a snooze ends.
    pub changes_at: Option<Time>,
}

impl View {
    /// The alert and nothing else.
    pub fn bare(alert: Alert) -> View {
        View {
            posted_at: alert.at,
            alert,
            phase: Phase::Open,
            notes: Vec::new(),
            buttons: Vec::new(),
            letters_url: None,
            changes_at: None,
        }
    }

    pub fn of(facts: Facts) -> View {
        let phase = facts.phase();
        let snoozed_until = facts.press(Button::Snooze).map(|press| press.pressed_at + SNOOZE);
        let snoozed_until = snoozed_until.filter(|end| *end > facts.now);
        let is_unwell = facts.has_incident() && matches!(phase, Phase::Open | Phase::Acknowledged);
        let applies = |button: &Button| match button {
            Button::Acknowledge => is_unwell && phase == Phase::Open,
            Button::Snooze => phase == Phase::Open && !facts.alert.ends_trouble() && snoozed_until.is_none(),
            Button::Accept => is_unwell && facts.subject.can_accept(),
            // Once it is over, the recovery's own message has this button.
            Button::Retry => phase != Phase::Over && facts.can_retry && facts.press(Button::Retry).is_none(),
        };
        View {
            posted_at: facts.alert.at,
            phase,
            notes: facts.notes(phase),
            buttons: Button::ALL.iter().copied().filter(applies).collect(),
            changes_at: snoozed_until.filter(|_| phase == Phase::Open),
            letters_url: facts.letters_url,
            alert: facts.change.unwrap_or(facts.alert),
        }
    }

    pub fn headline(&self) -> String {
        match self.phase {
            Phase::Open => self.alert.headline(),
            Phase::Acknowledged => format!("Acknowledged: {}", self.alert.headline()),
            Phase::WellForNow | Phase::Over => format!("Over: {}", self.alert.headline()),
        }
    }

    /// Differs between two views of one message if they look different.
    pub fn fingerprint(&self) -> String {
        fingerprint::digest(format!("{:?} {} {:?} {:?}", self.phase, self.alert.at, self.notes, self.buttons))
    }
}

impl Facts<'_> {
    fn has_incident(&self) -> bool {
        self.alert.incident_id.is_some() && self.alert.tells_of_trouble()
    }

    fn press(&self, button: Button) -> Option<&Press> {
        self.presses.iter().find(|press| press.button == button)
    }

    fn phase(&self) -> Phase {
        let status = &self.subject.state.told.status;
        match () {
            _ if !self.has_incident() => Phase::Open,
            _ if self.end.is_some() => Phase::Over,
            _ if self.subject.state.incident.is_none() && !status.is_flapping() => Phase::WellForNow,
            _ if status.is_acknowledged(self.subject) => Phase::Acknowledged,
            _ => Phase::Open,
        }
    }

    fn notes(&self, phase: Phase) -> Vec<Note> {
        let note = |press: &Press| match press.button {
            Button::Acknowledge => Note::of("Acknowledged", press),
            Button::Snooze => Note::of(&format!("Snoozed for {SNOOZE}"), press),
            Button::Accept => Note::of("Accepted as normal", press),
            Button::Retry => Note::of("Retry all pressed", press),
        };
        let mut notes: Vec<_> = self.presses.iter().map(note).collect();
        // It was acknowledged somewhere else, such as in the dashboard.
        if phase == Phase::Acknowledged
            && self.press(Button::Acknowledge).is_none()
            && let Some(incident) = &self.subject.state.incident
        {
            let user_name = incident.acknowledged_by.clone();
            notes.extend(incident.acknowledged_at.map(|at| Note { user_name, ..Note::anonymous("Acknowledged", at) }));
        }
        notes.extend(self.end.as_ref().map(|end| Note::anonymous(&end.title, end.at)));
        notes.sort_by_key(|note| note.at);
        notes
    }
}

/// Whether a reply in a thread is also shown in the channel: it is the end, or a new error.
pub fn is_shown_in_channel(reply: &Alert) -> bool {
    reply.ends_trouble() || reply.event == Event::Opened
}
