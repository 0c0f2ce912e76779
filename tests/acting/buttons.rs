//! The buttons of a Slack message, over Socket Mode.

use flowwatch::worker;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::Message as Frame;

use super::JOB;
use crate::support::{
    database::Backend::{self, Sqlite},
    eventually,
    slack_app::FakeSlack,
    world::World,
};

struct Scene {
    world: World,
    slack: FakeSlack,
    _listener: JoinSet<()>,
}

impl Scene {
    /// `config` begins inside the `[slack]` table.
    async fn start(backend: Backend, config: &str) -> Scene {
        let slack = FakeSlack::start().await;
        let world = World::start(backend, &format!("{}{config}", slack.table())).await;
        let listener = JoinSet::from_iter([worker::listen_for_clicks(world.app.clone())]);
        Scene { world, slack, _listener: listener }
    }

    /// Waits until the message says this.
    async fn shows(&self, index: usize, text: &str) {
        eventually(text, async || {
            self.world.pass("1s").await;
            self.slack.message(index)["text"].as_str().unwrap().contains(text).then_some(())
        })
        .await;
    }

    async fn private_note(&self) -> Value {
        eventually("a private note", async || self.slack.workspace().private_notes.pop()).await
    }
}

on_both! {
    async fn acknowledge_stops_reminders_and_names_who_pressed_first(backend) {
        let scene = Scene::start(backend, &format!("[alerts]\nremind_every = '1h'\n{JOB}")).await;
        let Scene { world, slack, .. } = &scene;
        world.run_ends("/fail").await;
        let button = slack.button(0, "Acknowledge");
        slack.click(0, &button, "dana").await;
        scene.shows(0, "Acknowledged by dana").await;
        assert_has!(slack.message(0)["blocks"], "by <@U0DANA>");
        assert_eq!(world.list("incidents").await[0]["acknowledged_by"], "dana (Slack)");

        slack.click(0, &button, "omar").await;
        world.pass("5h").await;
        assert_eq!(slack.outline(), ["Acknowledged: Orders failed"]);
        world.run_ends("").await;
        assert_has!(slack.message(0)["text"], "Over: Orders failed", "Acknowledged by dana", "Orders has recovered");
    }
}

#[tokio::test]
async fn snooze_is_a_silence_of_an_hour_after_which_the_button_returns() {
    let scene = Scene::start(Sqlite, JOB).await;
    let Scene { world, slack, .. } = &scene;
    world.run_ends("/fail").await;
    let button = slack.button(0, "Snooze");
    slack.click(0, &button, "dana").await;
    scene.shows(0, "Snoozed for 1h by dana").await;
    assert_eq!(slack.labels(0), ["Acknowledge"]);
    slack.click(0, &button, "omar").await;
    world.pass("1m").await;
    let silences = world.list("silences").await;
    assert_eq!(silences.iter().map(|each| &each["reason"]).collect::<Vec<_>>(), ["Snoozed by dana (Slack)"]);
    world.pass("1h").await;
    assert_eq!(slack.labels(0), ["Acknowledge", "Snooze"]);
}

#[tokio::test]
async fn this_is_normal_closes_an_incident_that_compares_with_the_usual() {
    let scene = Scene::start(Sqlite, &format!("{JOB}expect = {{ max_drop = '50%' }}")).await;
    let Scene { world, slack, .. } = &scene;
    for count in [100, 100, 100, 100, 100, 100, 10] {
        world.run_ends(&format!("?succeeded={count}")).await;
    }
    slack.click(0, &slack.button(0, "This is normal"), "dana").await;
    scene.shows(0, "Orders is accepted as normal").await;
    assert_has!(slack.message(0)["text"], "Over: ", "Accepted as normal by dana");
    assert_eq!(world.list("incidents").await[0]["status"], "resolved");
}

const REPLAY: &str =
    "[[replay]]\nworkflow = 'Orders'\nurl = '${TARGET}'\n[server]\npublic_url = 'https://watch.example.com'\n";

#[tokio::test]
async fn retry_all_is_only_for_those_allowed_and_works_once() {
    let scene = Scene::start(Sqlite, &format!("allow = ['U0DANA']\n{REPLAY}")).await;
    let Scene { world, slack, .. } = &scene;
    for item in ["a", "b"] {
        world.file(json!({"workflow": "Orders", "item_id": item, "payload": {"id": item}})).await;
    }
    world.pass("5s").await;
    let button = slack.button(0, "Retry all");
    slack.click(0, &button, "omar").await;
    let note = scene.private_note().await;
    assert_has!(note, "Nothing was done", "slack.allow");
    assert_eq!(note["user"], "U0OMAR");
    assert!(world.setup.target.seen().is_empty());

    slack.click(0, &button, "dana").await;
    slack.click(0, &button, "dana").await;
    scene.shows(0, "Retry all pressed by dana: 2 resolved").await;
    assert_eq!(world.setup.target.accepted(), [json!({"id": "a"}), json!({"id": "b"})]);
}

#[tokio::test]
async fn with_nobody_allowed_retry_all_is_a_link_whose_click_is_only_acknowledged() {
    let Scene { world, slack, _listener } = Scene::start(Sqlite, REPLAY).await;
    world.file(json!({"workflow": "Orders", "payload": {}})).await;
    world.pass("5s").await;
    let button = slack.button(0, "Retry all");
    assert_eq!(button["url"], "https://watch.example.com/dead-letters?workflow=orders&status=waiting");
    slack.click(0, &button, "dana").await;
    world.pass("5s").await;
    assert!(world.setup.target.seen().is_empty());
}

#[tokio::test]
async fn a_refresh_of_the_socket_loses_no_click_and_a_closed_one_is_replaced() {
    let scene = Scene::start(Sqlite, JOB).await;
    let Scene { world, slack, .. } = &scene;
    world.run_ends("/fail").await;
    slack.send(0, Frame::text(json!({"type": "disconnect", "reason": "refresh_requested"}).to_string())).await;
    slack.send(1, Frame::text("not JSON")).await;
    // The old socket still delivers after the new one has opened.
    slack.click(0, &slack.button(0, "Snooze"), "omar").await;
    scene.shows(0, "Snoozed for 1h by omar").await;
    slack.send(1, Frame::Close(None)).await;
    slack.click(2, &slack.button(0, "Acknowledge"), "dana").await;
    scene.shows(0, "Acknowledged by dana").await;
}

#[tokio::test]
async fn another_installations_button_does_nothing() {
    let scene = Scene::start(Sqlite, JOB).await;
    scene.world.run_ends("/fail").await;
    let mut button = scene.slack.button(0, "Acknowledge");
    button["value"] = button["value"].as_str().unwrap().replace("2027", "2026").into();
    scene.slack.click(0, &button, "dana").await;
    assert_has!(scene.private_note().await, "another installation");
    assert!(scene.world.list("incidents").await[0]["acknowledged_at"].is_null());
}
