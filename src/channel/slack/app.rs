//! Slack's Web API, with a bot's token: posting, answering in a thread, and editing.

use reqwest::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Click, Mention, Table,
    blocks::{self, Links, plain_text},
};
use crate::{
    channel::{Message, Post, Sending, post, read},
    domain::{
        alert::AlertKind,
        delivery::{
            SendOutcome,
            thread::{self, Button, Posted, View},
        },
        secret::{Masker, Secret},
        time::Time,
    },
    outbound::Address,
};

/// Slack's errors that pass by themselves. Any other is a refusal.
const PASSING: &[&str] = &[
    "ratelimited",
    "rate_limited",
    "service_unavailable",
    "fatal_error",
    "internal_error",
    "request_timeout",
    "team_added_to_org",
    "org_login_required",
];
const BAD_BLOCKS: &[&str] = &["invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long"];
/// The message can never be edited or answered again.
const GONE: &[&str] = &[
    "message_not_found",
    "thread_not_found",
    "cannot_reply_to_message",
    "cant_update_message",
    "edit_window_closed",
    "is_inactive",
    "is_archived",
    "channel_not_found",
];

#[derive(Clone, Debug)]
pub struct SlackApp {
    bot_token: Secret,
    channel: String,
    pub(super) app_token: Option<Secret>,
    allow: Vec<String>,
    mention: Option<Mention>,
    pub(super) api_url: Address,
}

/// Which message a button belongs to. It is the button's value, and comes back with a click.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub destination: String,
    pub alert_id: i64,
    /// The alert's time, which tells it from the alert with that id in another installation.
    pub at: Time,
}

/// Why a call failed. `code` is Slack's word for it, if it gave one.
pub(super) struct Failure {
    code: String,
    pub outcome: SendOutcome,
}

pub(super) fn is_member_id(text: &str) -> bool {
    text.starts_with(['U', 'W'])
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}

impl SlackApp {
    pub(super) fn new(table: Table) -> Result<SlackApp, &'static str> {
        let trimmed = |token: Secret| Some(Secret(token.0.trim().to_owned())).filter(|token| !token.0.is_empty());
        let bot_token = table.bot_token.and_then(trimmed).ok_or("needs webhook_url, or else bot_token and channel")?;
        let app_token = table.app_token.and_then(trimmed);
        if bot_token.0.starts_with("xapp-") || app_token.as_ref().is_some_and(|token| token.0.starts_with("xoxb-")) {
            return Err("bot_token is the token that starts with xoxb-, and app_token the one that starts with xapp-");
        }
        let channel = table.channel.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let channel = channel.ok_or("bot_token needs a channel, such as \"#alerts\"")?;
        let allow: Vec<_> = table.allow.iter().map(|id| id.trim().trim_start_matches('@').to_owned()).collect();
        if !allow.iter().all(|id| is_member_id(id)) {
            return Err("allow takes members' ids, such as U012AB3CD: in a profile, choose Copy member ID");
        }
        let api_url = table.api_url.unwrap_or_else(|| Address::fixed("https://slack.com"));
        Ok(SlackApp { bot_token, channel, app_token, allow, mention: table.mention, api_url })
    }

    pub(super) fn secrets(&self) -> Vec<String> {
        self.app_token.iter().chain([&self.bot_token]).map(|token| token.0.clone()).collect()
    }

    /// Whether this member may press Retry all.
    pub fn allows(&self, user_id: &str) -> bool {
        self.allow.iter().any(|allowed| allowed == user_id)
    }

    /// Calls one of the API's methods. Most failures are a 200 whose body says so.
    pub(super) async fn call(
        &self,
        method: &str,
        token: &Secret,
        body: &Value,
        sending: &Sending<'_>,
    ) -> Result<Value, Failure> {
        // `api_url` may be the server, or end in /api as the address in Slack's own clients does.
        let folder = if self.api_url.url().path() == "/" { "api/" } else { "" };
        let url = self.api_url.join(&format!("{folder}{method}"));
        let reply = post(&url, |request| {
            request.bearer_auth(&token.0).header(CONTENT_TYPE, "application/json; charset=utf-8").body(body.to_string())
        });
        let reply = reply.await;
        let Some(answered) = reply.as_ref().ok().filter(|reply| reply.status.is_success()) else {
            return Err(Failure { code: String::new(), outcome: read(reply, sending) });
        };
        let answer: Value = serde_json::from_slice(&answered.body).unwrap_or_default();
        if answer["ok"] == true {
            return Ok(answer);
        }
        let code = answer["error"].as_str().unwrap_or_default().to_owned();
        let why = format!("{}{}", answered.quote(sending.masker), self.advice(&code));
        let outcome = if PASSING.contains(&code.as_str()) {
            SendOutcome::RetryLater { after: answered.retry_after(sending.now), why }
        } else {
            SendOutcome::Refused { why }
        };
        Err(Failure { code, outcome })
    }

    fn advice(&self, code: &str) -> String {
        match code {
            "not_in_channel" | "channel_not_found" => {
                format!(". Check the name {}, and invite the bot there with /invite @flowwatch", self.channel)
            }
            "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "not_allowed_token_type" => {
                ". Check the token: bot_token starts with xoxb-, and app_token with xapp-".into()
            }
            _ => String::new(),
        }
    }

    /// Posts or edits. If Slack refuses the blocks, the plain text stands by itself.
    async fn write(&self, method: &str, mut body: Value, sending: &Sending<'_>) -> Result<Value, Failure> {
        body["parse"] = "none".into();
        match self.call(method, &self.bot_token, &body, sending).await {
            Err(failure) if BAD_BLOCKS.contains(&failure.code.as_str()) => {
                self.call(method, &self.bot_token, &blocks::without_blocks(&body), sending).await
            }
            result => result,
        }
    }

    /// Gives the new message's id: its channel's id and its `ts`.
    async fn post_message(&self, channel: &str, mut body: Value, sending: &Sending<'_>) -> Result<String, Failure> {
        body["channel"] = channel.into();
        let answer = self.write("chat.postMessage", body, sending).await?;
        Ok(format!("{} {}", answer["channel"].as_str().unwrap_or(channel), answer["ts"].as_str().unwrap_or_default()))
    }

    fn links(&self) -> Links {
        if self.app_token.is_some() { Links::Buttons } else { Links::Text }
    }

    /// Sends a message that will not be answered or changed, such as a storm's.
    pub(super) async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        let body = blocks::of_message(message, self.mention.as_ref(), self.links());
        if let Err(failure) = self.post_message(&self.channel, body, sending).await {
            return failure.outcome;
        }
        let is_test = message.single().is_some_and(|alert| alert.kind == AlertKind::Test);
        if is_test
            && self.app_token.is_some()
            && let Err(why) = self.socket_address(sending).await
        {
            return SendOutcome::Refused { why: format!("the message was posted, but buttons will not work: {why}") };
        }
        SendOutcome::Accepted
    }

    pub(in crate::channel) async fn post(&self, post: &Post, sending: &Sending<'_>) -> Result<String, SendOutcome> {
        let alert = &post.view.alert;
        let origin = Origin { destination: post.destination.clone(), alert_id: post.alert_id, at: post.view.posted_at };
        let body = blocks::of_view(&post.view, self.mention.as_ref(), self.buttons(&post.view, &origin), self.links());
        if let Some((channel, ts)) = post.thread.as_ref().and_then(|thread| thread.message_id.split_once(' ')) {
            let mut reply = body.clone();
            reply["thread_ts"] = ts.into();
            reply["reply_broadcast"] = thread::is_shown_in_channel(alert).into();
            match self.post_message(channel, reply, sending).await {
                Err(failure) if GONE.contains(&failure.code.as_str()) || failure.code == "not_in_channel" => {}
                result => return result.map_err(|failure| failure.outcome),
            }
        }
        self.post_message(&self.channel, body, sending).await.map_err(|failure| failure.outcome)
    }

    pub(in crate::channel) async fn edit(&self, posted: &Posted, view: &View, sending: &Sending<'_>) -> SendOutcome {
        let (channel, ts) = posted.message_id.split_once(' ').unwrap_or_default();
        let origin = Origin { destination: posted.destination.clone(), alert_id: posted.alert_id, at: view.posted_at };
        let message = blocks::of_view(view, None, self.buttons(view, &origin), self.links());
        let body = json!({"channel": channel, "ts": ts, "text": message["text"], "blocks": message["blocks"]});
        match self.write("chat.update", body, sending).await {
            Err(failure) if !GONE.contains(&failure.code.as_str()) => failure.outcome,
            _ => SendOutcome::Accepted,
        }
    }

    /// Tells whoever clicked something that only they see. It is a courtesy, so a failure is ignored.
    pub async fn tell_in_private(&self, click: &Click, text: &str) {
        let body = json!({"channel": click.channel_id, "user": click.user_id, "text": blocks::escaped(text)});
        let sending = &Sending { masker: &Masker::default(), now: Time(0) };
        self.call("chat.postEphemeral", &self.bot_token, &body, sending).await.ok();
    }

    fn buttons(&self, view: &View, origin: &Origin) -> Vec<Value> {
        let render = |button: &Button| {
            if *button == Button::Retry && self.allow.is_empty() {
                return view.letters_url.as_ref().map(|url| blocks::link_button(button.label(), url));
            }
            let label = plain_text(button.label(), 75);
            let mut element =
                json!({"type": "button", "text": label, "action_id": button, "value": json!(origin).to_string()});
            if *button == Button::Retry {
                element["confirm"] = json!({
                    "title": plain_text("Retry all?", 100),
                    "text": plain_text("Every waiting dead letter of this workflow is run again, oldest first.", 300),
                    "confirm": plain_text("Retry all", 30),
                    "deny": plain_text("Cancel", 30),
                });
            }
            Some(element)
        };
        view.buttons.iter().filter(|_| self.app_token.is_some()).filter_map(render).collect()
    }
}
