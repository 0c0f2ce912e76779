//! ntfy and Teams, and what holds for every channel that can be acted on: limits, users' text, and tokens.

use flowwatch::{config::Config, domain::time::Span};
use serde_json::{Value, json};

use super::JOB;
use crate::channels::own_word;
use crate::support::{
    chats,
    database::Backend::Sqlite,
    fake::{Answer, Fake},
    process::{Ran, flowwatch},
    setup::{EMAIL, Setup},
    slack_app::{APP_TOKEN, BOT_TOKEN, FakeSlack},
    world::World,
};

const HOSTILE: &str =
    "<!channel> <at>everyone</at> @everyone <https://evil.example|click> [x](https://evil.example) *_`";
const SECRETS: [&str; 6] =
    [BOT_TOKEN, APP_TOKEN, "tk_ntfy-token", "topic-of-our-own", "teams-signature", "0123456789abcdef0123456789abcdef"];

struct Channels {
    slack: FakeSlack,
    ntfy: Fake,
    teams: Fake,
    pagerduty: Fake,
}

impl Channels {
    async fn start() -> Channels {
        Channels {
            slack: FakeSlack::start().await,
            ntfy: Fake::start(chats::ntfy).await,
            teams: Fake::start(chats::teams).await,
            pagerduty: Fake::start(chats::pagerduty).await,
        }
    }

    fn tables(&self) -> String {
        let [_, _, token, topic, signature, key] = SECRETS;
        format!(
            "{}[ntfy]\nurl = '{}/push/{topic}'\ntoken = '{token}'\n[teams]\nwebhook_url = '{}/invoke?sig={signature}'\n\
             [pagerduty]\nrouting_key = '{key}'\napi_url = '{}/v2/enqueue'\n",
            self.slack.table(),
            self.ntfy.url,
            self.teams.url,
            self.pagerduty.url
        )
    }
}

/// The `text` of every object whose `type` is `kind`.
fn texts_of(kind: &str, value: &Value) -> String {
    match value {
        Value::Object(object) if value["type"] == kind => object["text"].to_string(),
        Value::Object(object) => object.values().map(|member| texts_of(kind, member)).collect(),
        Value::Array(items) => items.iter().map(|item| texts_of(kind, item)).collect(),
        _ => String::new(),
    }
}

#[tokio::test]
async fn users_text_stays_text_in_new_messages_and_in_edits() {
    let channels = Channels::start().await;
    let world = World::start(Sqlite, &format!("{}[[monitor]]\nname = 'Orders {HOSTILE}'", channels.tables())).await;
    let slug = world.list("monitors").await[0]["slug"].as_str().unwrap().to_owned();
    for action in ["/fail", ""] {
        world.try_ping(&format!("{slug}{action}"), HOSTILE).await.ok();
        world.pass("5s").await;
    }
    let calls = channels.slack.api.accepted();
    assert_eq!(calls.len(), 3);
    for call in calls {
        assert!(!texts_of("mrkdwn", &call).contains("evil"), "{call}");
        assert_has!(call["text"].as_str().unwrap(), "&lt;!channel&gt;", "@\u{200b}everyone");
        assert_eq!(call["parse"], "none");
    }
    let card = &channels.teams.accepted()[0];
    assert_has!(texts_of("TextRun", card), "[x](https://evil.example)");
    assert_eq!(texts_of("TextBlock", card), "");
    let push = &channels.ntfy.seen()[0];
    assert_eq!((push.path.as_str(), push.header("authorization")), ("/push/", "Bearer tk_ntfy-token"));
    assert!(push.json()["markdown"].is_null() && push.json()["actions"] == json!([]));
    assert_eq!(channels.ntfy.accepted().iter().map(|push| &push["priority"]).collect::<Vec<_>>(), [4, 3]);
}

#[tokio::test]
async fn long_alerts_fit_singly_and_together() {
    for count in [1, 10, 40] {
        let channels = Channels::start().await;
        let world = World::start(Sqlite, &channels.tables()).await;
        let failure = |n| {
            let url = format!("https://n8n.example/{}", "e".repeat(900));
            json!({"workflow": format!("{n} {}", "\"語".repeat(90)), "message": own_word(n) + &"語\"😀&".repeat(3000), "url": url})
        };
        world.report("errors", json!((0..count).map(failure).collect::<Vec<_>>())).await.ok();
        world.pass("30s").await;
        for fake in [&channels.ntfy, &channels.teams, &channels.pagerduty] {
            assert!(!fake.seen().is_empty() && fake.seen().len() == fake.accepted().len(), "{count} alerts");
        }
        let messages = channels.slack.workspace().messages.clone();
        assert!(!messages.is_empty() && messages.iter().all(|message| message["blocks"].is_array()));
        assert_eq!(messages.len(), channels.slack.api.seen().len());
    }
}

#[tokio::test]
async fn teams_is_paced_within_its_limit_though_alerts_are_urgent_and_routes_share_it() {
    let teams = "teams = { webhook_url = '${TARGET}' }";
    let monitors: String = (0..60).map(|n| format!("[[monitor]]\nname = 'job {n}.'\nurgent = true\n")).collect();
    let config = format!("# no [slack]\n{teams}\n{monitors}[[route]]\nmatch = ['*0.', '*1.', '*2.']\n{teams}");
    let world = World::start(Sqlite, &config).await;
    let clock = world.clock.clone();
    let (sent_at, times) = std::sync::mpsc::channel();
    world.setup.target.behave(move |seen| {
        sent_at.send(clock.now()).unwrap();
        chats::teams(seen)
    });
    for n in 0..60 {
        world.try_ping(&format!("job-{n}/fail"), "").await.ok();
        world.pass("6s").await;
    }
    world.pass("1m").await;
    let times: Vec<_> = times.try_iter().collect();
    assert!(times.len() > 25 && times.windows(26).all(|run| run[25] - run[0] > Span::mins(5)), "{times:?}");
    let read = json!(world.setup.target.accepted()).to_string();
    (0..60).for_each(|n| assert_has!(read, format!("job {n}. failed")));
}

#[tokio::test]
async fn email_stands_in_for_each_chat_and_no_token_is_repeated() {
    let channels = Channels::start().await;
    let world = World::start(Sqlite, &format!("{}{EMAIL}{JOB}", channels.tables())).await;
    let echo = Answer::new(403, format!("refused {}", SECRETS.join(" ")));
    for fake in [&channels.slack.api, &channels.ntfy, &channels.teams, &channels.pagerduty] {
        fake.always(echo.clone());
    }
    world.try_ping("orders/fail", SECRETS.join("\n")).await.ok();
    world.pass("5s").await;
    let mail = world.setup.smtp.mails().remove(0).text;
    assert_has!(mail, "Orders failed", "refused it: HTTP 403");
    let tested = Ran::of(&mut flowwatch(world.setup.folder.path(), &["test-alert"])).await;
    let shown = format!("{mail} {} {tested:?} {:?}", json!(world.list("alerts").await), world.app.config().routes);
    for secret in SECRETS {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
}

#[tokio::test]
async fn test_alert_tries_each_channel_and_the_socket() {
    let channels = Channels::start().await;
    let setup = Setup::new(Sqlite, &channels.tables()).await;
    let test = async || Ran::of(&mut flowwatch(setup.folder.path(), &["test-alert"])).await;
    assert_has!(test().await.ok(), "slack: ok", "ntfy: ok", "teams: ok", "pagerduty: ok");
    let events = channels.pagerduty.accepted();
    assert_eq!(events.iter().map(|event| &event["event_action"]).collect::<Vec<_>>(), ["trigger", "resolve"]);

    // Another name for this machine is still not the configured host.
    let elsewhere = channels.slack.workspace().socket_url.replace("127.0.0.1", "localhost");
    channels.slack.workspace().socket_url = elsewhere;
    assert_has!(format!("{:?}", test().await), "buttons will not work", "own host");
}

#[tokio::test]
async fn mistakes_in_the_new_tables_are_named_without_their_values() {
    let setup = Setup::new(Sqlite, "").await;
    for (table, advice) in [
        ("[slack]\nbot_token = 'xoxb-hidden'", "needs a channel"),
        ("[slack]\nchannel = '#a'", "needs webhook_url, or else bot_token"),
        ("[slack]\nbot_token = 'xapp-hidden'\nchannel = '#a'", "starts with xoxb-"),
        ("[slack]\nbot_token = 'xoxb-hidden'\nwebhook_url = '${SLACK}'", "keep one"),
        ("[slack]\napp_token = 'xapp-hidden'\nwebhook_url = '${SLACK}'", "need bot_token"),
        ("[slack]\nbot_token = 'xoxb-hidden'\nchannel = '#a'\nallow = ['dana']", "Copy member ID"),
        ("[ntfy]\nurl = 'https://ntfy.example'\ntoken = 'hidden'", "must end in the topic"),
        ("[pagerduty]\nrouting_key = 'https://hidden.example/'", "integration key"),
        ("[[escalation]]\nafter = '5m'", "needs a channel"),
        ("[[escalation]]\nafter = '0s'\nteams = { webhook_url = '${TARGET}' }", "at least 1s"),
        ("[[escalation]]\nteams = { webhook_url = 'https://hidden.example/' }", "after"),
    ] {
        setup.configure(table);
        let error = Config::load(&setup.place()).unwrap_err().to_string();
        assert_has!(error, advice);
        assert!(!error.contains("hidden"), "{error}");
    }
}

#[tokio::test]
async fn the_manifest_link_asks_for_socket_mode_and_needs_no_configuration() {
    let folder = tempfile::TempDir::new().unwrap();
    let printed = Ran::of(&mut flowwatch(folder.path(), &["slack", "manifest"])).await.ok().to_string();
    let link = url::Url::parse(printed.lines().next().unwrap()).unwrap();
    let manifest = link.query_pairs().find(|(name, _)| name == "manifest_json").unwrap().1;
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    assert_eq!(link.host_str(), Some("api.slack.com"));
    assert_eq!(manifest["settings"]["socket_mode_enabled"], true);
    assert_eq!(manifest["oauth_config"]["scopes"]["bot"][0], "chat:write");
}
