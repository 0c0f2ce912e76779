//! Replaying dead letters: by hand, in bulk and automatically.

use std::sync::Arc;

use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::{
    client::{Client, Reply},
    database::Backend::{self, Sqlite},
    eventually,
    fake::Answer,
    process::{Process, Ran},
    setup::Setup,
    world::World,
};

const ORDERS: &str = "[[replay]]\nworkflow = 'orders'\nurl = '${TARGET}/api'\n";
const STOPPED: &str = "orders: replay has stopped for 1 dead letter";

fn order(id: impl Into<Value>) -> Value {
    json!({"workflow": "orders", "item_id": id.into(), "payload": {"quantity": 1}, "http_status": 503})
}

/// A world with one waiting letter that people have heard of.
async fn with_letter(backend: Backend, settings: &str) -> World {
    let mut world = World::start(backend, &format!("{ORDERS}{settings}\n")).await;
    world.file(order("A")).await;
    world.alerts().await;
    world
}

async fn replay(client: &Client, id: i64) -> Reply {
    client.call(Method::POST, &format!("dead-letters/{id}/replay"), "").await
}

on_both! {
    async fn a_corrected_order_is_sent_once_and_nothing_else_is_touched(backend) {
        let world = World::start(backend, &format!("{ORDERS}headers.Authorization = 'Bearer shop'")).await;
        let errors = json!([
            {"id": "B", "error": "quantity must be positive", "http_status": 422, "payload": {"quantity": -1}},
            {"id": "C", "error": "Service Unavailable", "http_status": 503, "payload": {"quantity": 5}},
        ]);
        world.try_ping("orders?every=1h", json!({"total": 3, "succeeded": 1, "errors": errors}).to_string()).await.ok();
        let untouched = world.get("dead-letters/2").await;
        Ran::with_input(&mut world.command(&["dlq", "edit", "1", "--file", "-"]), "{\"quantity\": 2}\n").await.ok();
        assert_eq!(world.cli(&["dlq", "replay", "1"]).await.ok(), "Letter 1 is resolved: the target accepted it\n");
        assert_has!(world.cli(&["dlq", "replay", "1"]).await.failed(), "it is resolved");

        let [seen] = &world.setup.target.seen()[..] else { panic!("not one request") };
        assert_eq!([&seen.path, &seen.body], ["/api", "{\"quantity\": 2}"]);
        assert_eq!(["x-correlation-id", "x-flowwatch-letter", "authorization"].map(|name| seen.header(name)), ["B", "1", "Bearer shop"]);
        let letter = world.get("dead-letters/1").await;
        assert_eq!([&letter["payload"], &letter["retry_count"]], [&json!({"quantity": -1}), &json!(1)]);
        assert_eq!(world.get("dead-letters/2").await, untouched);
    }

    async fn a_payload_reaches_the_target_byte_for_byte(backend) {
        let payload = "{\"z\": 12345678901234567890123, \"a\": 1.10,\n\t\"nul\": \"\\u0000\\ud83d\", \"é\": [ ], \"z\": 1e999}";
        let world = World::start(backend, ORDERS).await;
        world.file(format!(r#"{{"workflow": "orders", "item_id": "né\n1", "payload": {payload}}}"#)).await;
        assert_has!(replay(&world, 1).await.text, payload);
        let seen = &world.setup.target.seen()[0];
        assert_eq!((&*seen.body, seen.header("x-correlation-id")), (payload, "n%C3%A9%0A1"));
    }

    async fn of_many_people_replaying_one_letter_one_sends(backend) {
        let world = with_letter(backend, "").await;
        let statuses = join_all((0..8).map(async |_| replay(&world, 1).await.status)).await;
        assert_eq!((statuses.iter().filter(|status| **status == 409).count(), world.setup.target.seen().len()), (7, 1));
    }

    async fn a_target_that_files_the_item_again_leaves_it_waiting_whatever_it_answers(backend) {
        let world = with_letter(backend, "").await;
        let gate = Arc::new(Notify::new());
        world.setup.target.always(Answer::new(200, "").after(&gate));
        let refile = async {
            world.setup.target.wait_for(1).await;
            world.file(json!({"letter": 1, "payload": {"changed": true}, "error": "still wrong"})).await;
            gate.notify_one();
        };
        let letter = tokio::join!(replay(&world, 1), refile).0.ok();
        assert_eq!([&letter["status"], &letter["error"], &letter["payload"]], [&json!("waiting"), &json!("still wrong"), &json!({"quantity": 1})]);
        assert_eq!(letter["history"][2]["payload"], json!({"changed": true}));
    }

    async fn automatic_replay_backs_off_and_stops_at_max_attempts_with_an_alert(backend) {
        let mut world = with_letter(backend, "auto = ['transient']\nmax_attempts = 3").await;
        world.file(json!({"workflow": "orders", "payload": 1, "http_status": 422})).await;
        world.setup.target.always(Answer::new(503, "busy"));
        for (wait, sent) in [("59s", 0), ("1s", 1), ("119s", 1), ("1s", 2), ("239s", 2)] {
            world.pass(wait).await;
            assert_eq!(world.setup.target.seen().len(), sent);
        }
        assert_has!(world.told_after("1s", &[STOPPED]).await, "item A", "HTTP 503 busy", "3 automatic replays");
        world.restart_after("1s").await;
        world.pass("20h").await;
        let keys: Vec<_> = world.setup.target.seen().iter().map(|seen| seen.header("idempotency-key").to_owned()).collect();
        assert!(keys.len() == 3 && !keys[0].is_empty() && keys.iter().all(|key| *key == keys[0]), "{keys:?}");
    }
}

#[tokio::test]
async fn each_answer_makes_the_letter_what_the_manual_says() {
    let cases = [
        ("", Answer::new(204, ""), "resolved"),
        ("", Answer::new(202, ""), "replaying"),
        ("", Answer::new(200, r#"{"message":"Workflow was started"}"#), "replaying"),
        ("confirm = true", Answer::new(200, ""), "replaying"),
        ("", Answer::new(502, ""), "uncertain"),
        ("", Answer::new(504, ""), "uncertain"),
        ("timeout = '1s'", Answer::never(), "uncertain"),
        ("", Answer::new(200, "<!DOCTYPE html><title>Sign in</title>"), "uncertain"),
        ("confirm = false", Answer::new(200, "\n<html><input type=password>"), "uncertain"),
        ("confirm = true", Answer::new(200, "<html>Login"), "uncertain"),
        ("", Answer::new(200, "<!-- proxy --><html>Back soon"), "uncertain"),
        ("confirm = false", Answer::new(200, "<html>Thank you"), "resolved"),
        ("", Answer::new(200, "<order>login fee</order>"), "resolved"),
        ("", Answer::new(200, r#"{"ok": false, "error": "not_authed"}"#), "uncertain"),
        ("", Answer::new(200, r#"[{"success": true}, {"success": false}]"#), "uncertain"),
        ("", Answer::new(200, r#"[{"success": true, "sent": "<p>Your login</p>"}]"#), "resolved"),
        ("", Answer::new(200, r#"<div id=app>Please log in<input type="password"></div>"#), "uncertain"),
        ("", Answer::new(200, "<p>Thank you</p>"), "resolved"),
        ("", Answer::new(200, "n8n is starting up. Please wait"), "uncertain"),
        ("", Answer::new(500, ""), "waiting"),
        ("", Answer::new(302, "").header("location", "/elsewhere"), "waiting"),
    ];
    for (settings, answer, status) in cases {
        let mut world = with_letter(Sqlite, settings).await;
        world.setup.target.always(answer);
        assert_eq!(
            (replay(&world, 1).await.ok()["status"].as_str(), world.setup.target.seen().len()),
            (Some(status), 1)
        );
        world.told(if status == "uncertain" { &[STOPPED] } else { &[] }).await;
        assert_eq!(replay(&world, 1).await.status, if status == "waiting" { 200 } else { 409 });
    }
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let world = World::start(Sqlite, &ORDERS.replace("${TARGET}", &format!("http://{closed}"))).await;
    let letter = replay(&world, world.file(order("A")).await).await.ok();
    assert_has!(
        json!([letter["status"], letter["last_class"], letter["last_error"]]),
        r#"["waiting","transient","no connection"#
    );
}

#[tokio::test]
async fn an_n8n_webhook_confirms_by_its_key_or_the_letter_becomes_uncertain() {
    let mut world = World::start(Sqlite, &ORDERS.replace("/api", "/webhook/retry")).await;
    for id in ["A", "B", "C", "D"] {
        assert_eq!(replay(&world, world.file(order(id)).await).await.ok()["status"], "replaying");
    }
    world.alerts().await;
    world.report("keys/commit", json!([{"scope": "Orders", "key": "A"}, {"letter": "2"}])).await.ok();
    world.report("keys/commit", json!({"scope": "orders", "key": "C"})).await.ok();
    assert_eq!(world.report("keys/claim", json!({"scope": "orders", "key": "B"})).await.ok()["state"], "done");
    assert_has!(world.told_after("15m", &[STOPPED]).await, "item D is uncertain");
    world.report("keys/commit", json!({"scope": "orders", "key": "D"})).await.ok();
    assert_eq!(world.list("dead-letters?status=resolved").await.len(), 4);
}

#[tokio::test]
async fn no_path_leads_out_of_the_target() {
    let world = World::start(Sqlite, &format!("{ORDERS}paths = ['/orders/*']")).await;
    let refused = [
        "/admin",
        "/orders/1/cancel",
        "/orders/..",
        "/orders/%2e%2E",
        "/orders/..%2fadmin",
        "/orders/%252e%252e",
        "/orders/..;",
        "/orders/..\\admin",
        "/orders/1?admin=1",
        "/orders/1#x",
        "//127.0.0.1/orders/1",
        "http://127.0.0.1/orders/1",
        "@127.0.0.1/orders/1",
        "/orders/.\t.",
    ];
    for (n, path) in refused.iter().chain(&["/orders/1", "orders/a b"]).enumerate() {
        let id = world.file(json!({"workflow": "orders", "payload": n, "path": path})).await;
        assert_eq!(replay(&world, id).await.status, if n < refused.len() { 409 } else { 200 }, "{path}");
    }
    assert_eq!(
        world.setup.target.seen().iter().map(|seen| &*seen.path).collect::<Vec<_>>(),
        ["/api/orders/1", "/api/orders/a%20b"]
    );
}

#[tokio::test]
async fn a_letter_with_no_payload_or_no_target_is_not_sent_and_nothing_is_automatic_by_default() {
    let world = with_letter(Sqlite, "").await;
    for (letter, why) in [
        (json!({"workflow": "orders", "item_id": 1}), "no payload"),
        (json!({"workflow": "mail", "payload": 1}), "no [[replay]]"),
    ] {
        assert_has!(replay(&world, world.file(letter).await).await.text, "\"status\":409", why);
    }
    world.pass("20h").await;
    assert!(world.setup.target.seen().is_empty());
    world.reload(&format!("{ORDERS}auto = 'transient'")).await;
    world.pass("1m").await;
    assert_eq!(world.status("dead-letters/1").await, "resolved");
}

#[tokio::test]
async fn automatic_replay_stops_even_when_the_target_accepts_and_then_files_the_item_again() {
    for changes_payload in [false, true] {
        let mut world = with_letter(Sqlite, "auto = ['transient']\nmax_attempts = 3").await;
        for round in 0..10 {
            let sent = world.setup.target.seen().len();
            world.pass("5m").await;
            if world.setup.target.seen().len() > sent {
                let quantity = if changes_payload { round + 2 } else { 1 };
                world.file(json!({"workflow": "orders", "item_id": "A", "payload": {"quantity": quantity}, "http_status": 503})).await;
            }
        }
        assert_eq!(world.setup.target.seen().len(), 3);
        world.told(&[STOPPED]).await;
    }
}

#[tokio::test]
async fn an_answer_of_a_class_outside_auto_ends_automatic_replay_with_an_alert() {
    let mut world = with_letter(Sqlite, "auto = ['transient']").await;
    world.setup.target.always(Answer::new(404, ""));
    assert_has!(world.told_after("1m", &[STOPPED]).await, "HTTP 404", "gave up after 1 automatic replay");
}

#[tokio::test]
async fn retry_after_pauses_all_of_a_workflows_automatic_replays() {
    let world = with_letter(Sqlite, "auto = ['transient']").await;
    world.file(order("B")).await;
    world.setup.target.always(Answer::new(429, "").header("retry-after", 600));
    world.pass("10m 59s").await;
    assert_eq!(world.setup.target.seen().len(), 1);
    world.setup.target.always(Answer::new(200, ""));
    world.pass("1s").await;
    assert_eq!(world.list("dead-letters?status=resolved").await.len(), 2);
}

#[tokio::test]
async fn a_bulk_replay_asks_first_waits_when_told_to_and_stops_when_the_target_is_down() {
    let world = World::start(Sqlite, ORDERS).await;
    world.report("dead-letters", json!((1..=12).map(order).collect::<Vec<_>>())).await.ok();
    world.file(json!({"workflow": "orders", "payload": 1, "http_status": 422})).await;
    let bulk =
        |more: &[&str]| world.command(&[&["dlq", "replay", "--class", "transient", "--rate", "1000"], more].concat());
    assert_has!(Ran::of(&mut bulk(&["--dry-run"])).await.ok(), "Would replay 12 letters");
    assert_has!(Ran::with_input(&mut bulk(&[]), "n\n").await.failed(), "Replay 12 letters?", "nothing was sent");
    assert!(world.setup.target.seen().is_empty());

    world.setup.target.always(Answer::new(503, ""));
    assert_has!(Ran::with_input(&mut bulk(&[]), "y\n").await.failed(), "[5/12]", "the target is down", "7 not tried");
    let mut answers = [Answer::new(429, "").header("retry-after", 1)].into_iter();
    world.setup.target.behave(move |_| answers.next().unwrap_or(Answer::new(200, "")));
    let ran = Ran::of(&mut bulk(&["--yes"])).await;
    assert_has!(ran.err, "asks for 1s", "Done: 12 resolved");
    assert_eq!((world.setup.target.seen().len(), world.list("dead-letters?status=waiting").await.len()), (5 + 13, 1));
}

#[tokio::test]
async fn a_kill_while_the_target_holds_the_request_leaves_the_letter_uncertain() {
    let setup = Setup::new(Sqlite, &format!("{ORDERS}auto = ['transient']\nbackoff = '1ms'\ntimeout = '1h'")).await;
    setup.target.always(Answer::never());
    let mut agent = Process::run(setup.folder.path()).await;
    agent.file(order("A")).await;
    setup.target.wait_for(1).await;
    agent.end(Signal::KILL).await;
    let agent = Process::run(setup.folder.path()).await;
    eventually("its alert", async || {
        setup.slack.texts().iter().any(|text| text.contains("is uncertain")).then_some(())
    })
    .await;
    assert_eq!((agent.status("dead-letters/1").await, setup.target.seen().len()), ("uncertain".into(), 1));
}

#[tokio::test]
async fn automatic_replay_stops_when_the_target_files_a_changed_payload_with_no_item() {
    let mut world = World::start(
        Sqlite,
        &format!("{ORDERS}auto = 'transient'\nmax_attempts = 3\nconfirm = true\nconfirm_within = '1h'"),
    )
    .await;
    for round in 0..4 {
        world.file(json!({"workflow": "orders", "payload": round, "http_status": 503})).await;
        world.pass("4m").await;
    }
    assert_eq!(world.setup.target.seen().len(), 3);
    world.told(&["orders: 1 new dead letter", STOPPED]).await;
}

on_both! {
    async fn a_commit_confirms_the_letter_that_it_names_and_withdraws_its_alert(backend) {
        let mut world = with_letter(backend, "").await;
        world.file(json!({"workflow": "orders", "item_id": "A", "payload": 2})).await;
        world.setup.target.always(Answer::new(504, ""));
        for id in [1, 2] {
            replay(&world, id).await.ok();
        }
        world.report("keys/commit", json!({"letter": 2})).await.ok();
        world.pass("5m").await;
        assert_has!(world.told(&[STOPPED]).await, "Letter 1");
        assert_eq!([world.status("dead-letters/1").await, world.status("dead-letters/2").await], ["uncertain", "resolved"]);
    }
}

#[tokio::test]
async fn a_second_bulk_replay_gets_past_letters_that_crash_the_target() {
    let world = World::start(Sqlite, ORDERS).await;
    world.report("dead-letters", json!((1..=7).map(order).collect::<Vec<_>>())).await.ok();
    world.setup.target.behave(|seen| Answer::new(if seen.header("x-correlation-id") < "6" { 500 } else { 200 }, ""));
    for end in ["2 not tried", "2 resolved, 5 waiting"] {
        assert_has!(world.cli(&["dlq", "replay", "--all", "--yes", "--rate", "1000"]).await.failed(), end);
    }
}

#[tokio::test]
async fn letters_that_are_dealt_with_during_a_silence_are_not_said_to_be_uncertain() {
    let mut world = World::start(Sqlite, ORDERS).await;
    world.report("dead-letters", json!((1..=8).map(order).collect::<Vec<_>>())).await.ok();
    world.alerts().await;
    world.post("silences", json!({"match": "orders", "for": "1h"})).await;
    world.setup.target.always(Answer::new(504, ""));
    for id in 1..=8 {
        replay(&world, id).await.ok();
        world.patch(&format!("dead-letters/{id}"), json!({"status": "resolved"})).await;
    }
    world.told_after("2h", &[]).await;
}
