//! Slack, through an incoming webhook or as an app.

mod app;
mod blocks;
mod manifest;
mod socket;

use serde::Deserialize;

pub use self::{
    app::SlackApp,
    manifest::{manifest, manifest_link},
    socket::Click,
};
use super::{Message, Sending, Transport, post, read};
use crate::{
    domain::{
        delivery::{Audience, SendOutcome},
        name,
        secret::Secret,
    },
    outbound::Address,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub enum Slack {
    Webhook { url: Address, mention: Option<Mention> },
    App(Box<SlackApp>),
}

/// `[slack]`, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    webhook_url: Option<Address>,
    mention: Option<Mention>,
    bot_token: Option<Secret>,
    channel: Option<String>,
    app_token: Option<Secret>,
    #[serde(default, deserialize_with = "name::one_or_many")]
    allow: Vec<String>,
    api_url: Option<Address>,
}

impl TryFrom<Table> for Slack {
    type Error = &'static str;
    fn try_from(table: Table) -> Result<Slack, Self::Error> {
        let has_app_keys =
            table.channel.is_some() || table.app_token.is_some() || !table.allow.is_empty() || table.api_url.is_some();
        match (&table.webhook_url, &table.bot_token) {
            (Some(_), Some(_)) => Err("has both webhook_url and bot_token; keep one"),
            (Some(_), None) if has_app_keys => {
                Err("channel, app_token, allow and api_url need bot_token in place of webhook_url")
            }
            (Some(url), None) => Ok(Slack::Webhook { url: url.clone(), mention: table.mention }),
            (None, _) => SlackApp::new(table).map(|app| Slack::App(Box::new(app))),
        }
    }
}

/// Whom urgent alerts notify, in Slack's syntax.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Mention(String);

impl TryFrom<String> for Mention {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let one = |word: &str| {
            let bare = word.trim_start_matches(['@', '!']);
            let id = bare.len() >= 6 && bare.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
            match bare {
                "channel" | "here" | "everyone" => Some(format!("<!{bare}>")),
                _ if word.starts_with('<') && word.ends_with('>') => Some(word.into()),
                _ if id && bare.starts_with('S') => Some(format!("<!subteam^{bare}>")),
                _ => id.then(|| format!("<@{bare}>")),
            }
        };
        let all: Option<Vec<_>> = text.split([' ', ',']).filter(|word| !word.is_empty()).map(one).collect();
        let all = all.filter(|all| !all.is_empty() && text.len() <= 200);
        let advice =
            "must be @channel, @here, or a member's or group's id such as U012AB3CD: Slack ignores a name here";
        all.map(|all| Mention(all.join(" "))).ok_or(advice)
    }
}

impl Slack {
    pub(super) fn app(&self) -> Option<&SlackApp> {
        if let Slack::App(app) = self { Some(app) } else { None }
    }
}

impl Transport for Slack {
    const AUDIENCE: Audience = Audience::Chat;

    fn secrets(&self) -> Vec<String> {
        match self {
            Slack::Webhook { url, .. } => url.credential_in_path(),
            Slack::App(app) => app.secrets(),
        }
    }

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        match self {
            Slack::Webhook { url, mention } => send_to_webhook(url, mention.as_ref(), message, sending).await,
            Slack::App(app) => app.send(message, sending).await,
        }
    }
}

async fn send_to_webhook(
    url: &Address,
    mention: Option<&Mention>,
    message: &Message,
    sending: &Sending<'_>,
) -> SendOutcome {
    let body = blocks::of_message(message, mention, blocks::Links::Buttons);
    let mut reply = post(url.url(), |request| request.json(&body)).await;
    if reply.as_ref().is_ok_and(|reply| matches!(reply.status.as_u16(), 400 | 413)) {
        reply = post(url.url(), |request| request.json(&blocks::without_blocks(&body))).await;
    }
    match reply {
        Ok(page) if page.status.is_success() && page.body.trim_ascii_start().starts_with(b"<") => {
            SendOutcome::Refused { why: "a web page came back, so webhook_url is not an incoming webhook".into() }
        }
        reply => read(reply, sending),
    }
}
