//! What each channel is sent: its limits, and users' text staying text.

use serde_json::{Value, json};

use crate::support::{
    chats,
    database::Backend::Sqlite,
    fake::{Answer, Fake},
    setup::EMAIL,
    world::World,
};

const HOSTILE: &str = "<!channel> @everyone <https://evil.example|click> [x](https://evil.example) <script>&amp; *_`";

/// The text of every object in a Slack message where markup works.
fn markup(value: &Value) -> String {
    match value {
        Value::Object(object) if value["type"] == "mrkdwn" => object["text"].to_string(),
        Value::Object(object) => object.values().map(markup).collect(),
        Value::Array(items) => items.iter().map(markup).collect(),
        _ => String::new(),
    }
}

async fn with_every_channel() -> (World, Fake, Fake) {
    let telegram = Fake::start(chats::telegram).await;
    let discord = Fake::start(chats::discord).await;
    let chats = format!(
        "[telegram]\ntoken = '12:abc'\nchat_id = -100\napi_url = '{}'\n[discord]\nwebhook_url = '{}'",
        telegram.url, discord.url
    );
    let config = format!(
        "{EMAIL}{chats}\n[webhook]\nurl = '${{TARGET}}'\n[server]\npublic_url = 'https://watch.example.com/fw/'"
    );
    (World::start(Sqlite, &config).await, telegram, discord)
}

#[tokio::test]
async fn users_text_cannot_mention_link_or_break_a_message() {
    let (world, telegram, discord) = with_every_channel().await;
    let name = format!("{HOSTILE}\r\nBcc: other@example.com");
    world.file(json!({"workflow": name, "error": format!("{HOSTILE}{}", "😀<".repeat(9000)), "urgent": true})).await;
    world.settle().await;

    let slack = &world.setup.slack.accepted()[0];
    assert!(slack["blocks"].is_array() && !markup(slack).contains("channel"), "{slack}");
    assert_has!(
        slack["text"].as_str().unwrap(),
        "&lt;!channel&gt; @\u{200b}everyone &lt;https://evil.example|click&gt;",
        "&amp;amp;"
    );
    assert_has!(
        telegram.texts()[0],
        "<!channel> @\u{200b}everyone",
        "Open in flowwatch: https://watch.example.com/fw/monitors/channel-"
    );
    assert_eq!(
        (&*telegram.seen()[0].path, &telegram.accepted()[0]["parse_mode"]),
        ("/bot12:abc/sendMessage", &Value::Null)
    );
    assert_has!(discord.texts()[0], r"\[x\](https://evil.example)", r"\*\_\`");
    assert_eq!(discord.accepted()[0]["allowed_mentions"], json!({"parse": []}));

    let mail = &world.setup.smtp.mails()[0];
    assert_has!(mail.html, "&lt;script&gt;&amp;amp;", "href=\"https://watch.example.com/fw/monitors/");
    assert_has!(
        mail.raw,
        "\r\nDate: Mon, 04 Jan 2027 09:00:00",
        "\r\nMessage-ID: <",
        "\r\nAuto-Submitted: auto-generated",
        "multipart/alternative"
    );
    assert!(!mail.raw.split("\r\n\r\n").next().unwrap().contains("\r\nBcc:"));
}

/// Errors that differ only in a number have one cause, and would be told as one story.
pub fn own_word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).chain([' ']).collect()
}

#[tokio::test]
async fn long_alerts_fit_every_chat_singly_and_together_and_keep_their_links() {
    for count in [1, 10, 300] {
        let (world, telegram, discord) = with_every_channel().await;
        let failure = |n| json!({"workflow": format!("{n} {}", "<😀".repeat(90)), "message": own_word(n) + &"&😀*".repeat(3000), "url": format!("https://n8n.example/e/{n}")});
        world.report("errors", json!((0..count).map(failure).collect::<Vec<_>>())).await.ok();
        world.settle().await;
        for chat in [&world.setup.slack, &telegram, &discord] {
            assert_eq!(chat.seen().iter().map(|seen| seen.status).collect::<Vec<_>>(), [200], "{count} alerts");
            assert_has!(chat.seen()[0].body, format!("https://n8n.example/e/{}", count.min(10) - 1));
        }
        assert_eq!(world.setup.target.accepted()[0]["alerts"].as_array().unwrap().len(), count);
    }
}

#[tokio::test]
async fn if_slack_refuses_the_blocks_the_plain_text_stands_by_itself() {
    let world = World::start(Sqlite, "").await;
    world.setup.slack.behave(|seen| {
        if seen.json()["blocks"].is_null() { chats::slack(seen) } else { Answer::new(400, "invalid_blocks") }
    });
    world
        .report(
            "errors",
            json!({"workflow": "Orders", "node": "Charge", "message": "declined", "url": "https://n8n.example/1"}),
        )
        .await
        .ok();
    world.settle().await;
    assert_has!(
        world.setup.slack.texts()[0],
        "Workflow Failed",
        "Failed Node: Charge",
        "<https://n8n.example/1|View Execution (n8n.example)>"
    );
}

#[tokio::test]
async fn telegram_and_discord_say_how_long_to_wait_in_their_bodies() {
    let (world, telegram, discord) = with_every_channel().await;
    telegram.always(Answer::new(429, json!({"ok": false, "parameters": {"retry_after": 20}})));
    discord.always(Answer::new(429, json!({"retry_after": 19.5})));
    world.file(json!({"workflow": "orders"})).await;
    for (wait, tries) in [("19s", 1), ("1s", 2)] {
        world.pass(wait).await;
        assert_eq!([telegram.seen().len(), discord.seen().len()], [tries, tries]);
    }
}

#[tokio::test]
async fn the_webhook_gets_every_alert_whole_a_thousand_at_a_time() {
    let monitors: String = (0..1001).map(|n| format!("[[monitor]]\nname = 'job {n}'\nevery = '1h'\n")).collect();
    let world = World::start(Sqlite, &format!("[webhook]\nurl = '${{TARGET}}'\n{monitors}")).await;
    world.pass("2h").await;
    let requests = world.setup.target.accepted();
    assert_eq!(
        requests.iter().map(|request| request["alerts"].as_array().unwrap().len()).collect::<Vec<_>>(),
        [1000, 1]
    );
    let mut alert = requests[0]["alerts"][0].clone();
    assert_has!(alert["detail"].take(), "Expected: a run by");
    let expected = json!({"id": 1, "event": "opened", "kind": "late", "subject": "job 0", "title": "job 0 is late", "detail": null, "at": "2027-01-04T11:00:00Z", "url": null});
    assert_eq!(alert, expected);
}
