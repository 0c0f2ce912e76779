//! Slack's incoming webhooks, in Block Kit. Users' text goes only in `plain_text`, where nothing is markup.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Message, Sending, Transport,
    message::{fit, verbatim},
    post, read,
};
use crate::{
    domain::{
        alert::{Alert, Link},
        delivery::{Audience, SendOutcome},
    },
    outbound::Address,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    pub webhook_url: Address,
    pub mention: Option<Mention>,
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

impl Transport for Slack {
    const AUDIENCE: Audience = Audience::Chat;

    fn secrets(&self) -> Vec<String> {
        self.webhook_url.credential_in_path()
    }

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        let mention = self.mention.as_ref().filter(|_| message.in_full().any(|alert| alert.urgent));
        let text = message.plain(3700, escape, link);
        let text = mention.map_or_else(|| text.clone(), |Mention(who)| format!("{who} {text}"));
        let plain = json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false});
        let mut rich = plain.clone();
        rich["blocks"] = blocks(message, mention).into();
        let mut reply = post(self.webhook_url.url(), |request| request.json(&rich)).await;
        if reply.as_ref().is_ok_and(|reply| matches!(reply.status.as_u16(), 400 | 413)) {
            reply = post(self.webhook_url.url(), |request| request.json(&plain)).await;
        }
        match reply {
            Ok(page) if page.status.is_success() && page.body.trim_ascii_start().starts_with(b"<") => {
                SendOutcome::Refused { why: "a web page came back, so webhook_url is not an incoming webhook".into() }
            }
            reply => read(reply, sending),
        }
    }
}

fn escape(c: char, out: &mut String) {
    match c {
        '&' => out.push_str("&amp;"),
        '<' => out.push_str("&lt;"),
        '>' => out.push_str("&gt;"),
        c => out.push(c),
    }
}

fn host(link: &Link) -> &str {
    link.url.host_str().unwrap_or_default()
}

fn link(link: &Link) -> String {
    let escaped = |text: &str| fit(text, usize::MAX, escape);
    format!("<{}|{} ({})>", escaped(&link.url.as_str().replace('|', "%7C")), link.label, escaped(host(link)))
}

fn plain_text(text: &str, max: usize) -> Value {
    json!({"type": "plain_text", "text": fit(text, max, verbatim), "emoji": false})
}

fn markup(text: &str) -> Value {
    json!({"type": "mrkdwn", "text": text, "verbatim": true})
}

fn section(text: &str, max: usize) -> Value {
    json!({"type": "section", "text": plain_text(text, max)})
}

fn blocks(message: &Message, mention: Option<&Mention>) -> Vec<Value> {
    let title = message.single().map_or_else(|| message.title(), |alert| alert.title.clone());
    let mut blocks = vec![json!({"type": "header", "text": plain_text(&title, 150)})];
    blocks.extend(mention.map(|Mention(who)| json!({"type": "section", "text": markup(who)})));
    if let Some(alert) = message.single() {
        blocks.extend(in_detail(alert));
        return blocks;
    }
    for alert in message.in_full() {
        blocks.extend([
            json!({"type": "divider"}),
            section(format!("{}\n{}", alert.headline(), alert.detail()).trim_end(), 900),
        ]);
        let links: Vec<_> =
            alert.links.iter().map(link).filter(|link| link.len() <= 3000).map(|link| markup(&link)).collect();
        blocks.extend((!links.is_empty()).then(|| json!({"type": "context", "elements": links})));
    }
    blocks.extend(message.rest(2900, verbatim).map(|rest| section(&rest, 3000)));
    blocks
}

fn in_detail(alert: &Alert) -> Vec<Value> {
    let mut blocks = Vec::new();
    for fields in alert.fields.chunks(10) {
        let fields: Vec<_> =
            fields.iter().map(|field| plain_text(&format!("{}: {}", field.label, field.value), 1900)).collect();
        blocks.push(json!({"type": "section", "fields": fields}));
    }
    for each in alert.sections.iter().take(20) {
        let heading = if each.heading.is_empty() { String::new() } else { format!("{}:\n", each.heading) };
        blocks.push(section(&(heading + &each.lines.join("\n")), 2900));
    }
    if !alert.links.is_empty() {
        let button = |link: &Link| json!({"type": "button", "text": plain_text(&link.label, 75), "url": link.url});
        let opens = |link: &Link| plain_text(&format!("{} opens {}", link.label, host(link)), 400);
        blocks.push(json!({"type": "actions", "elements": alert.links.iter().map(button).collect::<Vec<_>>()}));
        blocks.push(json!({"type": "context", "elements": alert.links.iter().map(opens).collect::<Vec<_>>()}));
    }
    blocks
}
