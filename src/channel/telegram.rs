//! Telegram's Bot API. With no `parse_mode`, nothing in a message is markup.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};

use super::{
    Message, Sending, Transport,
    message::{bare_link, verbatim},
    post, read,
};
use crate::{
    domain::{
        delivery::{Audience, SendOutcome},
        secret::Secret,
    },
    outbound::Address,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Telegram {
    pub token: Secret,
    #[serde(deserialize_with = "number_or_text")]
    pub chat_id: Value,
    #[serde(default = "public_api")]
    pub api_url: Address,
}

fn public_api() -> Address {
    Address::fixed("https://api.telegram.org")
}

fn number_or_text<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    let id = Some(Value::deserialize(from)?).filter(|id| id.is_i64() || id.as_str().is_some_and(|id| !id.is_empty()));
    id.ok_or_else(|| D::Error::custom("must be the chat's number, or \"@name\" for a channel"))
}

impl Transport for Telegram {
    const AUDIENCE: Audience = Audience::Chat;

    fn secrets(&self) -> Vec<String> {
        vec![self.token.0.trim().into()]
    }

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        let text = message.plain(4096, verbatim, bare_link);
        let body = json!({"chat_id": self.chat_id, "text": text, "link_preview_options": {"is_disabled": true}});
        let url = self.api_url.join(&format!("bot{}/sendMessage", self.token.0.trim()));
        read(post(&url, |request| request.json(&body)).await, sending)
    }
}
