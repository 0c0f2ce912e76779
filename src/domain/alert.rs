//! An alert: one thing to tell people, as a document that every channel can render.

use serde::{Deserialize, Serialize};
use url::Url;

use super::{text, time::Time};

words! {
    pub enum Event {
        Opened = "opened",
        Changed = "changed",
        Reminder = "reminder",
        Resolved = "resolved",
        Notice = "notice",
    }
}

/// Every string in it may be users' text. Secrets are masked before they get here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub event: Event,
    /// An incident's kind, or what else this is about: `error`, `dead_letters`, `digest`.
    pub kind: String,
    /// The name of the monitor, check or workflow.
    pub subject: Option<String>,
    pub incident_id: Option<i64>,
    pub title: String,
    pub fields: Vec<Field>,
    pub sections: Vec<Section>,
    pub links: Vec<Link>,
    /// When it was raised, however late it is delivered.
    pub at: Time,
    pub urgent: bool,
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

/// The address, if it is http(s), without any user name or password.
pub fn web_url(address: &str) -> Option<Url> {
    let mut url = Url::parse(address.trim()).ok()?;
    let web = matches!(url.scheme(), "http" | "https") && url.as_str().len() <= 2000;
    (web && url.set_username("").is_ok() && url.set_password(None).is_ok()).then_some(url)
}

impl Alert {
    pub const DIGEST: &str = "digest";

    pub fn new(event: Event, kind: &str, title: impl AsRef<str>, at: Time) -> Alert {
        Alert {
            event,
            kind: kind.into(),
            subject: None,
            incident_id: None,
            title: text::one_line(title.as_ref()),
            fields: Vec::new(),
            sections: Vec::new(),
            links: Vec::new(),
            at,
            urgent: false,
        }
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

    /// Whether it gets a message to itself and skips the one-a-minute limit.
    pub fn stands_alone(&self) -> bool {
        self.urgent || self.kind == Alert::DIGEST
    }

    /// The title, with the subject's name if the title lacks it.
    pub fn headline(&self) -> String {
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
