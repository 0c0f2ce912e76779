//! Discord's webhooks, whose content is always Markdown.

use serde::Deserialize;
use serde_json::json;

use super::{Message, post};
use crate::outbound::{Address, Fault, Reply};

const SUPPRESS_EMBEDS: u8 = 1 << 2;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Discord {
    pub webhook_url: Address,
}

fn escape(c: char, out: &mut String) {
    out.extend(r"\*_~`|#[]<>".contains(c).then_some('\\'));
    out.push(c);
}

impl Discord {
    pub(super) async fn send(&self, message: &Message) -> Result<Reply, Fault> {
        let content = message.plain(2000, escape, |link| format!("{}: <{}>", link.label, link.url));
        let body = json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
        // Without `wait`, Discord answers before it knows whether the message is saved.
        post(self.webhook_url.url(), |request| request.query(&[("wait", "true")]).json(&body)).await
    }
}
