//! Microsoft Teams, through a Workflows webhook that posts an Adaptive Card. All text is in `TextRun`s, which are
//! never read as Markdown.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Message, Sending, Transport,
    message::{fit, verbatim, without_mentions},
    post, read,
};
use crate::{
    domain::{
        alert::{Alert, Link},
        delivery::{Audience, SendOutcome, SharedLimit},
        time::Span,
    },
    outbound::Address,
};

/// A connection posts 25 messages in five minutes, and routes may share one. It drops the rest, after answering 202.
/// Ten at once and then one every 21 s never comes to more.
pub(super) const LIMIT: SharedLimit = SharedLimit { name: "all of teams", earns_one: Span::secs(21) };
/// Over about 28 KB the flow fails, after it has answered 202.
const CARD_BYTES: usize = 20_000;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Teams {
    webhook_url: Address,
}

impl Transport for Teams {
    const AUDIENCE: Audience = Audience::Chat;

    fn secrets(&self) -> Vec<String> {
        let signature = self.webhook_url.url().query_pairs().filter(|(name, _)| name == "sig");
        signature.map(|(_, value)| value.into()).chain(self.webhook_url.credential_in_path()).collect()
    }

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        let mut requests = [4000, 1000, 300].into_iter().map(|length| request(message, length));
        let body = requests.find(|body| body.to_string().len() <= CARD_BYTES).unwrap_or_else(|| request(message, 80));
        read(post(self.webhook_url.url(), |request| request.json(&body)).await, sending)
    }
}

/// The request, with about `length` characters for each alert.
fn request(message: &Message, length: usize) -> Value {
    let mut body = Vec::new();
    if message.single().is_none() {
        body.push(heading(&message.title(), "Default"));
    }
    for alert in message.in_full() {
        body.extend(article(alert, length));
    }
    body.extend(message.rest(length, verbatim).iter().flat_map(|rest| rest.lines().map(line)));
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": {"width": "Full"},
        "body": body,
    });
    let attachment =
        json!({"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card});
    json!({"type": "message", "attachments": [attachment]})
}

fn article(alert: &Alert, length: usize) -> Vec<Value> {
    let colour = match () {
        _ if alert.ends_trouble() => "Good",
        _ if alert.is_bad_news() => "Attention",
        _ => "Default",
    };
    let mut parts = vec![heading(&fit(&alert.headline(), length.min(300), verbatim), colour)];
    parts.extend(fit(&alert.detail(), length, verbatim).lines().map(line));
    let action = |link: &Link| json!({"type": "Action.OpenUrl", "title": link.label_with_host(), "url": link.url});
    let actions: Vec<_> = alert.links.iter().filter(|link| link.url.as_str().len() <= length).map(action).collect();
    parts.extend((!actions.is_empty()).then(|| json!({"type": "ActionSet", "actions": actions})));
    parts
}

fn heading(text: &str, colour: &str) -> Value {
    let run = json!({"type": "TextRun", "text": without_mentions(text), "weight": "Bolder", "color": colour});
    json!({"type": "RichTextBlock", "spacing": "Medium", "inlines": [run]})
}

fn line(text: &str) -> Value {
    json!({"type": "RichTextBlock", "spacing": "None", "inlines": [{"type": "TextRun", "text": without_mentions(text)}]})
}
