//! An alert: one thing to tell people, as a document that every channel can render.

mod times;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use url::Url;

pub use self::times::replace_times;
use super::{
    incident::Kind,
    report::Report,
    text,
    time::{Time, Zone},
};

words! {
    pub enum Event {
        Opened = "opened",
        Changed = "changed",
        Reminder = "reminder",
        Resolved = "resolved",
        Notice = "notice",
    }
}

impl Event {
    /// A notice of an incident's kind says that its subject is no longer watched.
    pub fn ends_trouble(self, kind: AlertKind) -> bool {
        self == Event::Resolved || (self == Event::Notice && matches!(kind, AlertKind::Incident(_)))
    }
}

/// What an alert is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AlertKind {
    Incident(Kind),
    Error,
    DeadLetters,
    Digest,
    Report,
    /// flowwatch's own downtime.
    Gap,
    Config,
    Database,
    /// Some of flowwatch's own work keeps failing.
    Health,
    N8n,
    Unwatched,
    Test,
}

impl AlertKind {
    const OTHERS: &[(AlertKind, &str)] = &[
        (AlertKind::Error, "error"),
        (AlertKind::DeadLetters, "dead_letters"),
        (AlertKind::Digest, "digest"),
        (AlertKind::Report, "report"),
        (AlertKind::Gap, "gap"),
        (AlertKind::Config, "config"),
        (AlertKind::Database, "database"),
        (AlertKind::Health, "health"),
        (AlertKind::N8n, "n8n"),
        (AlertKind::Unwatched, "unwatched"),
        (AlertKind::Test, "test"),
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            AlertKind::Incident(kind) => kind.as_str(),
            other => AlertKind::OTHERS.iter().find(|(kind, _)| *kind == other).map_or("", |(_, word)| word),
        }
    }

    /// Whether such an alert says that its subject is well or unwell, which a later one can make untrue.
    pub fn is_about_status(self) -> bool {
        matches!(self, AlertKind::Incident(_) | AlertKind::Error)
    }

    /// Whether such an alert gets a message to itself and skips the one-a-minute limit.
    pub fn stands_alone(self, urgent: bool) -> bool {
        urgent || matches!(self, AlertKind::Digest | AlertKind::Report)
    }
}

impl From<Kind> for AlertKind {
    fn from(kind: Kind) -> AlertKind {
        AlertKind::Incident(kind)
    }
}

impl FromStr for AlertKind {
    type Err = String;
    fn from_str(text: &str) -> Result<AlertKind, String> {
        let other = AlertKind::OTHERS.iter().find(|(_, word)| *word == text).map(|(kind, _)| *kind);
        other.or(text.parse().ok().map(AlertKind::Incident)).ok_or_else(|| "not a kind of alert".into())
    }
}

impl fmt::Display for AlertKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

serde_as_text!(AlertKind, "a kind of alert");

/// Every string in it may be users' text. Secrets are masked before they get here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub event: Event,
    pub kind: AlertKind,
    /// The name of the monitor, check or workflow.
    pub subject: Option<String>,
    pub incident_id: Option<i64>,
    pub title: String,
    /// What people read in place of the title, where that says too little for a lock screen. Programs get the title.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_headline: Option<String>,
    pub fields: Vec<Field>,
    pub sections: Vec<Section>,
    pub links: Vec<Link>,
    /// When it was raised, however late it is delivered.
    pub at: Time,
    pub urgent: bool,
    /// The zone of the times in its text.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub zone: Zone,
    /// The monthly report that it carries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Box<Report>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub label: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// May be empty.
    pub heading: String,
    pub lines: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub label: String,
    /// Always http or https. Channels show its host.
    pub url: Url,
}

impl Link {
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn label_with_host(&self) -> String {
        format!("{} ({})", self.label, self.host())
    }
}

/// The address, if it is http(s), without any user name or password.
pub fn web_url(address: &str) -> Option<Url> {
    let mut url = Url::parse(address.trim()).ok()?;
    let web = matches!(url.scheme(), "http" | "https") && url.as_str().len() <= 2000;
    (web && url.set_username("").is_ok() && url.set_password(None).is_ok()).then_some(url)
}

impl Alert {
    pub fn new(event: Event, kind: impl Into<AlertKind>, title: impl AsRef<str>, at: Time) -> Alert {
        Alert {
            event,
            kind: kind.into(),
            subject: None,
            incident_id: None,
            title: text::one_line(title.as_ref()),
            own_headline: None,
            fields: Vec::new(),
            sections: Vec::new(),
            links: Vec::new(),
            at,
            urgent: false,
            zone: Zone::UTC,
            report: None,
        }
    }

    pub fn with_headline(self, headline: impl AsRef<str>) -> Alert {
        Alert { own_headline: Some(text::one_line(headline.as_ref())), ..self }
    }

    /// Adds a field, on one line, unless its value is empty.
    pub fn field(mut self, label: &str, value: impl AsRef<str>) -> Alert {
        let value = text::one_line(value.as_ref());
        if !value.is_empty() {
            self.fields.push(Field { label: label.into(), value });
        }
        self
    }

    /// Adds a section, unless all its lines are empty.
    pub fn section(mut self, heading: &str, lines: impl IntoIterator<Item: AsRef<str>>) -> Alert {
        let lines = lines.into_iter().map(|line| text::one_line(line.as_ref()));
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        if !lines.is_empty() {
            self.sections.push(Section { heading: text::one_line(heading), lines });
        }
        self
    }

    /// Adds a link, if the address is http(s).
    pub fn link(mut self, label: &str, address: Option<&str>) -> Alert {
        self.links.extend(address.and_then(web_url).map(|url| Link { label: label.into(), url }));
        self
    }

    pub fn ends_trouble(&self) -> bool {
        self.event.ends_trouble(self.kind)
    }

    /// Whether it says that its subject is unwell.
    pub fn tells_of_trouble(&self) -> bool {
        self.kind.is_about_status() && !self.ends_trouble()
    }

    /// Whether it says that anything at all is wrong.
    pub fn is_bad_news(&self) -> bool {
        let is_trouble = self.event != Event::Notice || matches!(self.kind, AlertKind::Error | AlertKind::DeadLetters);
        !self.ends_trouble() && (is_trouble || self.urgent)
    }

    /// The first line that people read, which says what is wrong and where.
    pub fn headline(&self) -> String {
        if let Some(own) = &self.own_headline {
            return own.clone();
        }
        match self.subject.as_deref().map(text::one_line) {
            Some(subject) if !self.title.contains(&subject) => format!("{}: {subject}", self.title),
            _ => self.title.clone(),
        }
    }

    /// The fields and sections as plain lines.
    pub fn detail(&self) -> String {
        let mut lines: Vec<_> = self.fields.iter().map(|field| format!("{}: {}", field.label, field.value)).collect();
        for section in &self.sections {
            lines.extend((!section.heading.is_empty()).then(|| format!("{}:", section.heading)));
            lines.extend(section.lines.iter().cloned());
        }
        lines.join("\n")
    }
}
