//! Slack, Telegram and Discord as behaviours of a `Fake`. Each refuses what the real one would.

use serde_json::{Value, json};

use super::fake::{Answer, Fake, Seen};

fn fits(text: &Value, max: usize) -> bool {
    text.as_str().is_some_and(|text| (1..=max).contains(&text.encode_utf16().count()))
}

fn text_object(object: &Value, max: usize) -> bool {
    (object["type"] == "plain_text" || object["type"] == "mrkdwn") && fits(&object["text"], max)
}

fn list(value: &Value, max: usize, each: impl Fn(&Value) -> bool) -> bool {
    value.as_array().is_some_and(|items| (1..=max).contains(&items.len()) && items.iter().all(each))
}

fn block(block: &Value) -> bool {
    let plain = |object: &Value, max| object["type"] == "plain_text" && text_object(object, max);
    match block["type"].as_str() {
        Some("divider") => true,
        Some("header") => plain(&block["text"], 150),
        Some("section") if block["fields"].is_null() => text_object(&block["text"], 3000),
        Some("section") => list(&block["fields"], 10, |field| text_object(field, 2000)),
        Some("context") => list(&block["elements"], 10, |element| text_object(element, 3000)),
        Some("actions") => list(&block["elements"], 25, |button| {
            plain(&button["text"], 75)
                && (fits(&button["url"], 3000) || (fits(&button["action_id"], 255) && fits(&button["value"], 2000)))
        }),
        _ => false,
    }
}

pub fn are_blocks(blocks: &Value) -> bool {
    list(blocks, 50, block)
}

pub fn slack(seen: &Seen) -> Answer {
    let message = seen.json();
    match () {
        _ if seen.method != "POST" || !message.is_object() => Answer::new(400, "invalid_payload"),
        _ if !fits(&message["text"], 4000) => Answer::new(400, "no_text"),
        _ if !message["blocks"].is_null() && !are_blocks(&message["blocks"]) => Answer::new(400, "invalid_blocks"),
        _ => Answer::new(200, "ok"),
    }
}

pub fn telegram(seen: &Seen) -> Answer {
    let message = seen.json();
    let refuse = |status, why| Answer::new(status, json!({"ok": false, "error_code": status, "description": why}));
    match () {
        _ if !seen.path.starts_with("/bot") || !seen.path.ends_with("/sendMessage") => refuse(404, "Not Found"),
        _ if message["chat_id"].is_null() => refuse(400, "Bad Request: chat_id is empty"),
        _ if !fits(&message["text"], 4096) => refuse(400, "Bad Request: message is too long"),
        _ => Answer::new(200, json!({"ok": true, "result": {}})),
    }
}

pub fn discord(seen: &Seen) -> Answer {
    match fits(&seen.json()["content"], 2000) {
        true => Answer::new(if seen.path.contains("wait=true") { 200 } else { 204 }, ""),
        false => Answer::new(400, json!({"code": 50035, "message": "Invalid Form Body"})),
    }
}

/// ntfy's server, for JSON.
pub fn ntfy(seen: &Seen) -> Answer {
    let message = seen.json();
    let refuse = |status, why| Answer::new(status, json!({"http": status, "error": why}));
    match () {
        _ if seen.body.len() > 8192 => refuse(413, "JSON body too large"),
        _ if !seen.path.ends_with('/') || !fits(&message["topic"], 64) => refuse(400, "topic invalid"),
        _ if message["message"].as_str().is_none_or(|text| text.len() > 4095) => refuse(400, "attachments not allowed"),
        _ if !matches!(message["priority"].as_i64(), Some(1..=5)) => refuse(400, "invalid priority parameter"),
        _ if message["actions"].as_array().is_some_and(|all| all.len() > 3) => refuse(400, "only 3 actions allowed"),
        _ => Answer::new(200, json!({"id": "a"})),
    }
}

/// A Teams workflow. The real one answers 202 to some of what this refuses, and then drops it.
pub fn teams(seen: &Seen) -> Answer {
    let attachment = &seen.json()["attachments"][0];
    let is_card = attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
        && attachment["content"]["type"] == "AdaptiveCard"
        && list(&attachment["content"]["body"], 1000, |part| part["type"].is_string());
    let is_taken = is_card && seen.body.len() <= 28_000 && seen.header("authorization").is_empty();
    Answer::new(if is_taken { 202 } else { 400 }, "")
}

pub fn pagerduty(seen: &Seen) -> Answer {
    let event = seen.json();
    let payload = &event["payload"];
    let is_whole = match event["event_action"].as_str() {
        Some("trigger") => {
            let has_severity = ["critical", "error", "warning", "info"].iter().any(|word| payload["severity"] == *word);
            has_severity && fits(&payload["summary"], 1024) && fits(&payload["source"], 1024)
        }
        Some("acknowledge" | "resolve") => true,
        _ => false,
    };
    let has_keys = event["routing_key"].as_str().is_some_and(|key| key.len() == 32) && fits(&event["dedup_key"], 255);
    match seen.path == "/v2/enqueue" && is_whole && has_keys {
        true => Answer::new(202, json!({"status": "success", "dedup_key": event["dedup_key"]})),
        false => Answer::new(400, json!({"status": "invalid event"})),
    }
}

impl Fake {
    /// The plain text of each message that a chat accepted.
    pub fn texts(&self) -> Vec<String> {
        let text = |message: &Value| message["text"].as_str().or(message["content"].as_str()).unwrap().to_owned();
        self.accepted().iter().map(text).collect()
    }

    /// The first line of each.
    pub fn titles(&self) -> Vec<String> {
        self.texts().iter().map(|text| text.lines().next().unwrap().into()).collect()
    }
}
