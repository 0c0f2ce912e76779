//! The places that alerts go. A channel has its settings, renders a message, sends it and reads the reply.

pub mod discord;
pub mod email;
mod message;
pub mod slack;
pub mod telegram;
pub mod webhook;

use reqwest::{Method, RequestBuilder};
use url::Url;

pub use self::message::Message;
use crate::{
    domain::{
        class::Class,
        delivery::SendOutcome,
        secret::Masker,
        time::{Span, Time},
    },
    outbound::{self, Fault, Reply},
};

const TIMEOUT: Span = Span::secs(10);

#[derive(Clone, Debug)]
pub enum Channel {
    Slack(slack::Slack),
    Telegram(telegram::Telegram),
    Discord(discord::Discord),
    Webhook(webhook::Webhook),
    Email(Box<email::Mailbox>),
    /// Where alerts go when nothing else is configured.
    Log,
}

impl Channel {
    pub fn kind(&self) -> &'static str {
        match self {
            Channel::Slack(_) => "slack",
            Channel::Telegram(_) => "telegram",
            Channel::Discord(_) => "discord",
            Channel::Webhook(_) => "webhook",
            Channel::Email(_) => "email",
            Channel::Log => "log",
        }
    }

    /// Tells it from the other channels of its route.
    pub fn name(&self) -> String {
        match self {
            Channel::Email(mailbox) => format!("email {}", mailbox.to.email),
            other => other.kind().into(),
        }
    }

    /// The kind of channel that a destination's name starts with.
    pub fn kind_in(name: &str) -> &str {
        name.split_once(' ').map_or(name, |(kind, _)| kind)
    }

    pub fn is_chat(&self) -> bool {
        matches!(self, Channel::Slack(_) | Channel::Telegram(_) | Channel::Discord(_))
    }

    /// Whether people read it, so that messages are spaced and folded.
    pub fn is_paced(&self) -> bool {
        !matches!(self, Channel::Webhook(_) | Channel::Log)
    }

    pub async fn send(&self, message: &Message, masker: &Masker, now: Time) -> SendOutcome {
        let read = |reply| read(reply, masker, now);
        match self {
            Channel::Slack(slack) => slack.send(message, read).await,
            Channel::Telegram(telegram) => read(telegram.send(message).await),
            Channel::Discord(discord) => read(discord.send(message).await),
            Channel::Webhook(webhook) => read(webhook.send(message, now).await),
            Channel::Email(mailbox) => mailbox.send(message, masker, now).await,
            Channel::Log => {
                for (_, alert) in &message.alerts {
                    tracing::warn!("ALERT {}\n{}", alert.headline(), alert.detail());
                }
                SendOutcome::Accepted
            }
        }
    }
}

async fn post(url: &Url, fill: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Result<Reply, Fault> {
    outbound::send(Method::POST, url, TIMEOUT, 64 * 1024, fill).await
}

fn read(reply: Result<Reply, Fault>, masker: &Masker, now: Time) -> SendOutcome {
    let reply = match reply {
        Ok(reply) => reply,
        Err(fault) => return SendOutcome::RetryLater { after: None, why: masker.mask(&fault.to_string()) },
    };
    // Slack's and Telegram's APIs can refuse inside a 200, and Telegram and Discord put the wait in the body.
    let json: serde_json::Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    if reply.status.is_success() && json["ok"] != false {
        return SendOutcome::Accepted;
    }
    let why = reply.quote(masker);
    if reply.class() != Class::Transient {
        return SendOutcome::Refused { why };
    }
    let in_body = json["parameters"]["retry_after"].as_f64().or(json["retry_after"].as_f64());
    let in_body = in_body.map(|seconds| Span((seconds * 1000.0) as i64).min(Span::days(1)));
    SendOutcome::RetryLater { after: reply.retry_after(now).max(in_body), why }
}
