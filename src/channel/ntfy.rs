//! ntfy, which pushes to phones. A message is plain text unless it asks for Markdown, and these never do.

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{
    Message, Sending, Transport,
    message::{bare_link, verbatim},
    post, read,
};
use crate::{
    domain::{
        alert::{Alert, AlertKind, Link},
        delivery::{Audience, SendOutcome},
        secret::Secret,
        text,
    },
    outbound::Address,
};

/// The server refuses a text of 4,096 bytes, and a request of twice that.
const TEXT_BYTES: usize = 3900;
const REQUEST_BYTES: usize = 7900;
const MOST_ACTIONS: usize = 3;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ntfy {
    url: Topic,
    token: Option<Secret>,
}

/// A topic's address. JSON is posted to the server's root, and names the topic itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Address")]
struct Topic {
    address: Address,
    server: Secret<Url>,
    name: Secret,
}

impl TryFrom<Address> for Topic {
    type Error = &'static str;
    fn try_from(address: Address) -> Result<Self, Self::Error> {
        let (folder, name) = address.url().path().trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return Err("must end in the topic, as https://ntfy.sh/my-topic does: up to 64 letters, digits, - and _");
        }
        let mut server = address.url().clone();
        server.set_path(&format!("{folder}/"));
        Ok(Topic { server: Secret(server), name: Secret(name.into()), address })
    }
}

/// From 1 to 5. A phone shows 2 without a sound, and rings longest for 5.
fn priority(alert: &Alert) -> u8 {
    match alert.kind {
        _ if alert.ends_trouble() => 3,
        _ if alert.urgent => 5,
        _ if alert.is_bad_news() => 4,
        AlertKind::Digest => 2,
        _ => 3,
    }
}

impl Ntfy {
    /// The request, with a text of at most `length` characters.
    fn request(&self, message: &Message, length: usize) -> Value {
        let whole = message.plain(length, verbatim, bare_link);
        // The first line is the title.
        let text = whole.split_once('\n').map_or(&*whole, |(_, rest)| rest.trim_start());
        let links = message.single().into_iter().flat_map(|alert| &alert.links);
        let links: Vec<_> = links.filter(|link| link.url.as_str().len() <= 1000).take(MOST_ACTIONS).collect();
        let action = |link: &&Link| json!({"action": "view", "label": link.label_with_host(), "url": link.url});
        json!({
            "topic": self.url.name.0,
            "title": text::cut(&message.title(), 200),
            "message": text,
            "priority": message.alerts.iter().map(|(_, alert)| priority(alert)).max(),
            "actions": links.iter().map(action).collect::<Vec<_>>(),
        })
    }
}

fn fits(request: &Value) -> bool {
    request["message"].as_str().is_some_and(|text| text.len() <= TEXT_BYTES)
        && request.to_string().len() <= REQUEST_BYTES
}

impl Transport for Ntfy {
    const AUDIENCE: Audience = Audience::Chat;

    fn secrets(&self) -> Vec<String> {
        // On a public server, whoever knows the topic can read it.
        let token = self.token.iter().map(|token| token.0.trim().into());
        self.url.address.credential_in_path().into_iter().chain(token).collect()
    }

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        // The limits are in bytes, of which a character takes up to three.
        let mut requests = [TEXT_BYTES, 2600, 1800].into_iter().map(|length| self.request(message, length));
        let body = requests.find(fits).unwrap_or_else(|| self.request(message, 1000));
        let reply = post(&self.url.server.0, |request| match &self.token {
            Some(Secret(token)) => request.bearer_auth(token.trim()).json(&body),
            None => request.json(&body),
        });
        read(reply.await, sending)
    }
}
