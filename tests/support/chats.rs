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
        Some("actions") => {
            list(&block["elements"], 25, |button| plain(&button["text"], 75) && fits(&button["url"], 3000))
        }
        _ => false,
    }
}

pub fn slack(seen: &Seen) -> Answer {
    let message = seen.json();
    match () {
        _ if seen.method != "POST" || !message.is_object() => Answer::new(400, "invalid_payload"),
        _ if !fits(&message["text"], 4000) => Answer::new(400, "no_text"),
        _ if !message["blocks"].is_null() && !list(&message["blocks"], 50, block) => Answer::new(400, "invalid_blocks"),
        _ => Answer::new(200, "ok"),
    }
}

pub fn telegram(seen: &Seen) -> Answer {
    let (message, refuse) = (seen.json(), |status, why| {
        Answer::new(status, json!({"ok": false, "error_code": status, "description": why}))
    });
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
