//! Sends alerts through each channel, and writes down what its server got, as near as text can to what people see.

use flowwatch::{
    channel::{Channel, Message, Post},
    config::Config,
    domain::{
        alert::Alert,
        delivery::{
            SendOutcome,
            thread::{Posted, View},
        },
    },
};
use serde_json::Value;

use crate::support::{
    chats,
    database::Backend::Sqlite,
    fake::{Answer, Fake},
    setup::{EMAIL, Setup},
    slack_app::FakeSlack,
    world::World,
};

const RULE: &str = "----------------------------------------\n";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn joined<'a>(parts: impl Iterator<Item = &'a Value>, show: impl Fn(&Value) -> String, between: &str) -> String {
    parts.map(show).collect::<Vec<_>>().join(between)
}

fn slack(message: &Value) -> String {
    let inner = |object: &Value| text(&object["text"]).to_owned();
    let button =
        |button: &Value| format!("[{}]", format!("{} {}", inner(&button["text"]), text(&button["url"])).trim());
    let block = |block: &Value| match text(&block["type"]) {
        "header" => format!("# {}", inner(&block["text"])),
        "divider" => "---".into(),
        "context" => format!("({})", joined(items(&block["elements"]), inner, " | ")),
        "actions" => joined(items(&block["elements"]), button, " "),
        _ if block["fields"].is_array() => joined(items(&block["fields"]), inner, "\n"),
        _ => inner(&block["text"]),
    };
    let preview: String = text(&message["text"]).replace('\n', " ").chars().take(80).collect();
    format!("lock screen: {}\n{}", preview.trim_end(), joined(items(&message["blocks"]), block, "\n"))
}

fn ntfy(push: &Value) -> String {
    let actions = joined(items(&push["actions"]), |action| format!("[{}]", text(&action["label"])), " ");
    format!("# {} (priority {})\n{}\n{actions}", text(&push["title"]), push["priority"], text(&push["message"]))
}

fn teams(request: &Value) -> String {
    let part = |part: &Value| match &part["inlines"][0] {
        Value::Null => joined(items(&part["actions"]), |action| format!("[{}]", text(&action["title"])), " "),
        run if run["color"].is_string() => format!("# {} ({})", text(&run["text"]), text(&run["color"])),
        run => text(&run["text"]).into(),
    };
    joined(items(&request["attachments"][0]["content"]["body"]), part, "\n")
}

fn pagerduty(event: &Value) -> String {
    let payload = &event["payload"];
    let detail = text(&payload["custom_details"]["detail"]);
    format!("{} {} {}\n{detail}", text(&event["event_action"]), text(&payload["severity"]), text(&payload["summary"]))
}

fn webhook(request: &Value) -> String {
    let mut alerts = request["alerts"].clone();
    alerts.as_array_mut().unwrap().iter_mut().for_each(|alert| alert.sort_all_objects());
    joined(items(&alerts), Value::to_string, "\n")
}

fn part(name: &str, messages: impl IntoIterator<Item = String>) -> String {
    let messages: Vec<_> = messages.into_iter().map(|message| format!("{}\n", message.trim_end())).collect();
    format!("======================================== {name}\n{}\n", messages.join(RULE))
}

/// Sends each alert by itself, and then a few as a storm would.
async fn send_all(channel: &Channel, alerts: &[Alert], config: &Config) {
    let storm: Vec<_> = (1..).zip(alerts.iter().take(6).cloned()).collect();
    let storm = Message { total: storm.len(), alerts: storm, standing_in: None }.in_one_zone(config.zone());
    for message in alerts.iter().map(|alert| Message::of(1, alert.clone())).chain([storm]) {
        assert_eq!(channel.send(&message, &config.masker, alerts[0].at).await, SendOutcome::Accepted);
    }
}

async fn page_all(channel: &Channel, alerts: &[Alert], config: &Config) {
    let pager = channel.threaded().unwrap();
    for alert in alerts {
        let first = Posted {
            alert_id: 1,
            destination: String::new(),
            subject_id: 1,
            message_id: "key".into(),
            starts_thread: true,
            is_following: true,
            shown: String::new(),
            edit_at: None,
        };
        let view = View::bare(alert.clone());
        let post = Post { destination: String::new(), alert_id: 2, subject_id: None, thread: Some(first), view };
        if pager.wants(&post) {
            pager.post(&post, &config.masker, alert.at).await.unwrap();
        }
    }
}

/// Each call that one incident makes to Slack's app.
async fn life_of_a_message() -> Vec<String> {
    let app = FakeSlack::start().await;
    let more = "[alerts]\nremind_every = '1h'\n[[monitor]]\nname = 'Backup'\n[[replay]]\nworkflow = 'Backup'\nurl = '${TARGET}'";
    let world = World::start(Sqlite, &format!("{}allow = ['U0DANA']\n{more}", app.table())).await;
    world.try_ping("backup/fail", "disk full").await.ok();
    world.file(serde_json::json!({"workflow": "Backup", "item_id": "photos", "payload": {}})).await;
    world.pass("61m").await;
    world.post("incidents/1/ack", "").await;
    world.pass("5m").await;
    world.try_ping("backup", "").await.ok();
    world.pass("1m").await;
    let call = |call: &Value| match () {
        _ if call["ts"].is_string() => format!("the first message is edited\n{}", slack(call)),
        _ if call["reply_broadcast"] == true => format!("in its thread and in the channel\n{}", slack(call)),
        _ if call["thread_ts"].is_string() => format!("in its thread\n{}", slack(call)),
        _ => slack(call),
    };
    app.api.accepted().iter().map(call).collect()
}

pub async fn render(alerts: &[Alert]) -> String {
    type Kind = (&'static str, &'static str, fn(&crate::support::fake::Seen) -> Answer, fn(&Value) -> String);
    let kinds: [Kind; 7] = [
        ("slack", "webhook_url = 'URL'", chats::slack, slack),
        ("telegram", "token = '1:a'\nchat_id = 1\napi_url = 'URL'", chats::telegram, |body| text(&body["text"]).into()),
        ("discord", "webhook_url = 'URL'", chats::discord, |body| text(&body["content"]).into()),
        ("ntfy", "url = 'URL/topic'", chats::ntfy, ntfy),
        ("teams", "webhook_url = 'URL'", chats::teams, teams),
        ("pagerduty", "routing_key = '0123456789abcdef0123456789abcdef'\napi_url = 'URL'", chats::pagerduty, pagerduty),
        ("webhook", "url = 'URL'", |_| Answer::new(200, ""), webhook),
    ];
    let setup = Setup::new(Sqlite, "").await;
    let mut parts = vec![part("slack, with a bot token: one incident", life_of_a_message().await)];
    // A report goes only by email.
    let for_all: Vec<_> = alerts.iter().filter(|alert| alert.report.is_none()).cloned().collect();
    for (name, keys, behaviour, show) in kinds {
        let server = Fake::start(behaviour).await;
        setup.configure(&format!("[{name}]\n{}", keys.replace("URL", &server.url)));
        let config = Config::load(&setup.place()).unwrap();
        match &config.routes.destinations[name] {
            pager @ Channel::PagerDuty(_) => page_all(pager, &for_all, &config).await,
            channel => send_all(channel, &for_all, &config).await,
        }
        parts.push(part(name, server.accepted().iter().map(show)));
    }
    setup.configure(EMAIL);
    let config = Config::load(&setup.place()).unwrap();
    send_all(&config.routes.destinations["email ops@example.com"], alerts, &config).await;
    let mails = setup.smtp.mails().into_iter().map(|mail| format!("Subject: {}\n{}", mail.subject, mail.text));
    parts.push(part("email", mails.map(|mail| mail.replace("\r\n", "\n"))));
    parts.concat()
}
