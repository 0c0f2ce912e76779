//! Email, as plain text and HTML. Each mailbox is its own destination, so one that is refused stops no other.

mod report;
mod smtp;

use lettre::message::{
    self, MultiPart,
    header::{HeaderName, HeaderValue},
};
use maud::{Markup, html};

pub use self::smtp::Server;
use super::{
    Message, Sending, Transport,
    message::{bare_link, verbatim},
};
use crate::domain::{
    alert::Alert,
    delivery::{Audience, SendOutcome},
    fingerprint, text,
    time::Time,
};

#[derive(Clone, Debug)]
pub struct Mailbox {
    pub server: Server,
    pub from: message::Mailbox,
    pub to: message::Mailbox,
}

impl Transport for Mailbox {
    const AUDIENCE: Audience = Audience::Mailbox;

    fn secrets(&self) -> Vec<String> {
        // The server's password is in an address, and those of all addresses are masked.
        Vec::new()
    }

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        match self.compose(message, sending.now) {
            Ok(mail) => self.server.send(&mail, sending.masker).await,
            Err(error) => SendOutcome::Refused { why: error.to_string() },
        }
    }
}

impl Mailbox {
    fn compose(&self, message: &Message, now: Time) -> Result<lettre::Message, lettre::error::Error> {
        let subject = message.title();
        let why = message.standing_in.as_ref().map(|reply| format!("This comes by email because {reply}"));
        let plain = message.plain(200_000, verbatim, bare_link);
        let plain = why.iter().fold(plain, |plain, why| format!("{plain}\n\n{why}"));
        // A retry repeats the id, so that mail programs can drop the duplicate.
        let alerts: Vec<_> = message.alerts.iter().map(|(id, alert)| (id, alert.at)).collect();
        let id = fingerprint::digest(format!("{alerts:?} {} {}", message.total, self.to));
        let mail = lettre::Message::builder()
            .from(self.from.clone())
            .to(self.to.clone())
            .date(std::time::UNIX_EPOCH + (now - Time(0)).duration())
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()));
        match message.single().and_then(|alert| alert.report.as_deref()) {
            Some(report) => mail.subject(text::one_line(&report.title())).multipart(report::body(report)?),
            None => mail
                .subject(format!("[flowwatch] {}", text::cut(&subject, 200)))
                .multipart(MultiPart::alternative_plain_html(plain, page(message, why.as_deref()).into_string())),
        }
    }
}

fn page(message: &Message, why: Option<&str>) -> Markup {
    html! {
        div style="font: 15px/1.5 system-ui, sans-serif; max-width: 44em" {
            @for alert in message.in_full() { (article(alert)) }
            @if let Some(rest) = message.rest(50_000, verbatim) { p style="white-space: pre-line" { (rest) } }
            @if let Some(why) = why { p style="color: #666" { (why) } }
        }
    }
}

fn article(alert: &Alert) -> Markup {
    html! {
        h2 style="font-size: 18px" { (alert.headline()) }
        table {
            @for field in &alert.fields {
                tr { th align="left" valign="top" style="padding-right: 1em" { (field.label) } td { (field.value) } }
            }
        }
        @for section in &alert.sections {
            p {
                @if !section.heading.is_empty() { b { (section.heading) } br; }
                @for line in &section.lines { (line) br; }
            }
        }
        @for link in &alert.links {
            p { a href=(link.url) { (link.label) } " (" (link.url.host_str().unwrap_or_default()) ")" }
        }
    }
}
