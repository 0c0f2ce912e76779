//! The webhook for programs: every alert whole, signed as Standard Webhooks describes.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;
use sha2::Sha256;

use super::{Message, Sending, Transport, post, read};
use crate::{
    domain::{
        alert::Alert,
        delivery::{Audience, SendOutcome},
        fingerprint,
        secret::Secret,
    },
    outbound::Address,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: Address,
    pub secret: Option<SigningKey>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct SigningKey(Secret<Hmac<Sha256>>);

impl TryFrom<String> for SigningKey {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = STANDARD_NO_PAD.decode(text.trim().trim_start_matches("whsec_").trim_end_matches('=')).ok();
        let key = key.filter(|key| !key.is_empty()).and_then(|key| Hmac::new_from_slice(&key).ok());
        let advice = "must be whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 24)";
        key.map(|key| SigningKey(Secret(key))).ok_or(advice)
    }
}

impl Transport for Webhook {
    const AUDIENCE: Audience = Audience::Program;

    fn secrets(&self) -> Vec<String> {
        self.url.credential_in_path()
    }

    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        let entry = |(id, alert): &(i64, Alert)| {
            json!({
                "id": id, "event": alert.event, "kind": alert.kind, "subject": alert.subject, "title": alert.title,
                "detail": alert.detail(), "at": alert.at, "url": alert.links.first().map(|link| &link.url),
            })
        };
        let body = json!({"alerts": message.alerts.iter().map(entry).collect::<Vec<_>>()}).to_string();
        let id = format!("msg_{}", fingerprint::digest(&body));
        let timestamp = sending.now.0 / 1000;
        let reply = post(self.url.url(), |mut request| {
            if let Some(SigningKey(Secret(key))) = &self.secret {
                let signature = key.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(&body).finalize();
                request =
                    request.header("webhook-signature", format!("v1,{}", STANDARD.encode(signature.into_bytes())));
            }
            let request = request.header("webhook-id", &id).header("webhook-timestamp", timestamp);
            request.header(CONTENT_TYPE, "application/json").body(body)
        });
        read(reply.await, sending)
    }
}
