//! The places that alerts go. A channel has its settings, renders a message, sends it and reads the reply.

pub mod discord;
pub mod email;
mod log;
mod message;
pub mod ntfy;
pub mod pagerduty;
pub mod slack;
pub mod teams;
pub mod telegram;
mod threaded;
pub mod webhook;

use reqwest::{Method, RequestBuilder};
use url::Url;

pub use self::{
    message::Message,
    threaded::{Post, Threaded},
};
use crate::{
    domain::{
        class::Class,
        delivery::{self, Audience, SendOutcome, SharedLimit},
        secret::Masker,
        time::{Span, Time},
    },
    outbound::{self, Fault, Reply},
};

const TIMEOUT: Span = Span::secs(10);
/// Slack's reply repeats the whole message, with every character outside ASCII escaped.
const LARGEST_REPLY: usize = 1 << 20;

/// The table of channels: each one's key in the configuration, and its type. A new channel is a file that implements
/// `Transport`, and a line here. Email is apart, since one table of it makes a channel for each mailbox.
///
/// It calls the macro `$then` with the table in brackets, and then `$more`.
macro_rules! with_channels {
    ($then:ident! { $($more:tt)* }) => {
        $then! {
            [
                slack: Slack,
                telegram: Telegram,
                discord: Discord,
                ntfy: Ntfy,
                teams: Teams,
                pagerduty: PagerDuty,
                webhook: Webhook,
            ]
            $($more)*
        }
    };
}
pub(crate) use with_channels;

/// What each kind of channel provides.
trait Transport {
    const AUDIENCE: Audience;

    /// The strings in its settings that must be masked wherever they turn up.
    fn secrets(&self) -> Vec<String>;

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome;
}

/// What a channel needs beside the message.
struct Sending<'a> {
    masker: &'a Masker,
    now: Time,
}

macro_rules! declare_channel {
    ([$($key:ident: $type:ident,)+]) => {
        #[derive(Clone, Debug)]
        pub enum Channel {
            $($type($key::$type),)+
            Email(Box<email::Mailbox>),
            /// Where alerts go when nothing else is configured.
            Log,
        }

        impl Channel {
            /// The keys that the configuration can name.
            pub const KEYS: &[&str] = &[$(stringify!($key),)+ "email"];

            pub fn kind(&self) -> &'static str {
                match self {
                    $(Channel::$type(_) => stringify!($key),)+
                    Channel::Email(_) => "email",
                    Channel::Log => delivery::LOG,
                }
            }

            pub fn audience(&self) -> Audience {
                match self {
                    $(Channel::$type(_) => $key::$type::AUDIENCE,)+
                    Channel::Email(_) => email::Mailbox::AUDIENCE,
                    Channel::Log => log::Log::AUDIENCE,
                }
            }

            pub fn secrets(&self) -> Vec<String> {
                match self {
                    $(Channel::$type(channel) => channel.secrets(),)+
                    Channel::Email(mailbox) => mailbox.secrets(),
                    Channel::Log => log::Log.secrets(),
                }
            }

            pub async fn send(&self, message: &Message, masker: &Masker, now: Time) -> SendOutcome {
                let sending = &Sending { masker, now };
                match self {
                    $(Channel::$type(channel) => channel.send(message, sending).await,)+
                    Channel::Email(mailbox) => mailbox.send(message, sending).await,
                    Channel::Log => log::Log.send(message, sending).await,
                }
            }
        }
    };
}

with_channels!(declare_channel! {});

impl Channel {
    /// Tells it from the other channels of its route.
    pub fn name(&self) -> String {
        match self {
            Channel::Email(mailbox) => format!("email {}", mailbox.to.email),
            other => other.kind().into(),
        }
    }

    /// Whether people read it, so that messages are spaced and folded.
    pub fn is_paced(&self) -> bool {
        matches!(self.audience(), Audience::Chat | Audience::Mailbox)
    }

    /// The least time between two of its messages.
    pub fn spacing(&self) -> Span {
        match self.audience() {
            Audience::Chat | Audience::Mailbox => Span::secs(1),
            // PagerDuty takes about 120 events a minute.
            Audience::Pager => Span(500),
            Audience::Program => Span::ZERO,
        }
    }

    /// A limit that all channels of its kind share, and that even urgent alerts keep.
    pub fn shared_limit(&self) -> Option<SharedLimit> {
        matches!(self, Channel::Teams(_)).then_some(teams::LIMIT)
    }
}

async fn post(url: &Url, fill: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Result<Reply, Fault> {
    outbound::send(Method::POST, url, TIMEOUT, LARGEST_REPLY, fill).await
}

fn read(reply: Result<Reply, Fault>, &Sending { masker, now }: &Sending) -> SendOutcome {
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
