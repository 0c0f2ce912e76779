//! PagerDuty's Events API, version 2. An incident is triggered, acknowledged and resolved under one key.

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Message, Post, Sending, Transport, post, read};
use crate::{
    domain::{
        alert::{Alert, AlertKind, Event},
        delivery::{
            Audience, SendOutcome,
            thread::{Phase, Posted, View},
        },
        fingerprint,
        secret::Secret,
        text,
        time::Span,
    },
    outbound::Address,
};

/// PagerDuty asks for at least this after a 429, and sends no `Retry-After`.
const AFTER_THROTTLING: Span = Span::secs(30);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PagerDuty {
    routing_key: RoutingKey,
    #[serde(default = "public_api")]
    api_url: Address,
}

fn public_api() -> Address {
    Address::fixed("https://events.pagerduty.com")
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct RoutingKey(Secret);

impl TryFrom<String> for RoutingKey {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = text.trim();
        if key.is_empty() || key.contains(|c: char| c.is_whitespace() || c == '/') {
            return Err("must be the integration key of an Events API v2 integration, which has 32 characters");
        }
        Ok(RoutingKey(Secret(key.into())))
    }
}

/// Whether an alert is a reason to wake someone, or ends one. The digest and most notices are not.
pub(super) fn is_worth_sending(post: &Post) -> bool {
    let alert = &post.view.alert;
    match alert.event {
        _ if is_about_flowwatch(alert) => alert.event != Event::Notice,
        _ if alert.ends_trouble() => post.thread.is_some(),
        // The repeats of an error that has no incident could not be resolved along with its first page.
        Event::Reminder => alert.incident_id.is_some(),
        Event::Notice => alert.urgent || alert.kind == AlertKind::Error,
        _ => true,
    }
}

fn is_about_flowwatch(alert: &Alert) -> bool {
    matches!(alert.kind, AlertKind::Database | AlertKind::Health)
}

/// The key of an alert that starts a page. Its time keeps it apart from another installation's alert with that id.
fn new_key(id: i64, alert: &Alert) -> String {
    if is_about_flowwatch(alert) {
        // Without the database nothing can be remembered, so the end must come to the same key by itself.
        return format!("flowwatch-{}", alert.kind);
    }
    format!("flowwatch-{}", fingerprint::digest(format!("{id} {} {}", alert.at, alert.title)))
}

fn trigger(alert: &Alert) -> Value {
    let severity = match alert.kind {
        AlertKind::Test => "info",
        _ if alert.urgent => "critical",
        _ => "error",
    };
    let links: Vec<_> =
        alert.links.iter().map(|link| json!({"href": link.url, "text": link.label_with_host()})).collect();
    json!({
        "event_action": "trigger",
        "client": "flowwatch",
        "links": links,
        "payload": {
            "summary": text::cut(&alert.headline(), 250),
            "source": alert.subject.as_deref().map_or("flowwatch".into(), text::one_line),
            "severity": severity,
            "class": alert.kind,
            "timestamp": alert.at,
            "custom_details": {"detail": text::cut(&alert.detail(), 20_000)},
        },
    })
}

fn resolve() -> Value {
    json!({"event_action": "resolve"})
}

impl PagerDuty {
    /// `api_url` may be the server, or the whole address as PagerDuty's pages give it.
    fn endpoint(&self) -> Url {
        let is_whole = self.api_url.url().path().trim_end_matches('/').ends_with("/enqueue");
        if is_whole { self.api_url.url().clone() } else { self.api_url.join("v2/enqueue") }
    }

    async fn enqueue(&self, key: &str, mut event: Value, sending: &Sending<'_>) -> SendOutcome {
        event["routing_key"] = self.routing_key.0.0.as_str().into();
        event["dedup_key"] = key.into();
        let reply = post(&self.endpoint(), |request| request.json(&event)).await;
        let is_throttled = reply.as_ref().is_ok_and(|reply| reply.status == 429);
        match read(reply, sending) {
            SendOutcome::RetryLater { after: None, why } if is_throttled => {
                SendOutcome::RetryLater { after: Some(AFTER_THROTTLING), why }
            }
            outcome => outcome,
        }
    }

    pub(super) async fn post(&self, post: &Post, sending: &Sending<'_>) -> Result<String, SendOutcome> {
        let alert = &post.view.alert;
        let key = post.thread.as_ref().map_or_else(|| new_key(post.alert_id, alert), |first| first.message_id.clone());
        let event = if alert.ends_trouble() { resolve() } else { trigger(alert) };
        match self.enqueue(&key, event, sending).await {
            SendOutcome::Accepted => Ok(key),
            failure => Err(failure),
        }
    }

    pub(super) async fn edit(&self, posted: &Posted, view: &View, sending: &Sending<'_>) -> SendOutcome {
        match view.phase {
            Phase::Acknowledged => {
                self.enqueue(&posted.message_id, json!({"event_action": "acknowledge"}), sending).await
            }
            Phase::Over => self.enqueue(&posted.message_id, resolve(), sending).await,
            Phase::Open | Phase::WellForNow => SendOutcome::Accepted,
        }
    }
}

impl Transport for PagerDuty {
    const AUDIENCE: Audience = Audience::Pager;

    fn secrets(&self) -> Vec<String> {
        vec![self.routing_key.0.0.clone()]
    }

    /// This is for what does not go through the outbox: a test, and the loss of the database.
    async fn send(&self, message: &Message, sending: &Sending<'_>) -> SendOutcome {
        let Some((id, alert)) = message.alerts.first() else { return SendOutcome::Accepted };
        let key = new_key(*id, alert);
        match self.enqueue(&key, trigger(alert), sending).await {
            SendOutcome::Accepted if alert.kind == AlertKind::Test => self.enqueue(&key, resolve(), sending).await,
            outcome => outcome,
        }
    }
}
