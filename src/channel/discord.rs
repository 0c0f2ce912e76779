//! Discord's webhooks, whose content is always Markdown.

use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{Message, Sending, Transport, post, read};
use crate::{
    domain::delivery::{Audience, SendOutcome},
    outbound::Address,
};

const SUPPRESS_EMBEDS: u8 = 1 << 2;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Discord {
    pub webhook_url: Address,
}

/// The webhook's address in version 10 of the API, whose waits are in seconds. The address that Discord hands out
/// names no version, and so gets an old one, whose waits may be in milliseconds.
fn versioned(address: &Url) -> Url {
    let mut url = address.clone();
    let segments: Vec<_> = address.path().trim_matches('/').split('/').collect();
    if let ["api", "webhooks", id, token] | ["api", "v6" | "v7", "webhooks", id, token] = segments[..] {
        url.set_path(&format!("/api/v10/webhooks/{id}/{token}"));
    }
    url
}

fn escape(c: char, out: &mut String) {
    out.extend(r"\*_~`|#[]<>".contains(c).then_some('\\'));
    out.push(c);
}

impl Transport for Discord {
    const AUDIENCE: Audience = Audience::Chat;

    fn secrets(&self) -> Vec<String> {
        self.webhook_url.credential_in_path()
    }

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        let content = message.plain(2000, escape, |link| format!("{}: <{}>", link.label, link.url));
        let body = json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
        // Without `wait`, Discord answers before it knows whether the message is saved.
        let reply =
            post(&versioned(self.webhook_url.url()), |request| request.query(&[("wait", "true")]).json(&body)).await;
        read(reply, sending)
    }
}
