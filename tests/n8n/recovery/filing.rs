//! Which failed executions get a letter, what it holds, and which later ones resolve it.

use serde_json::{Value, json};

use super::{
    FAILED, RECOVERED,
    orders::{Orders, hook, request},
    replay, statuses,
};
use crate::{
    n8n::{cron, node},
    support::{database::Backend::Sqlite, process::Ran, world::World},
};

/// Whether the text is anywhere in the SQLite database's files.
fn is_stored(world: &World, text: &str) -> bool {
    let file = world.setup.database.trim_start_matches("sqlite://");
    let contents = [file.to_owned(), format!("{file}-wal")].map(|path| std::fs::read(path).unwrap());
    contents.iter().any(|content| String::from_utf8_lossy(content).contains(text))
}

#[tokio::test]
async fn a_requests_headers_are_never_stored_and_its_body_only_in_a_letter() {
    let off_for_one = "dead_letters = true\n[[monitor]]\nname = 'Orders'\nn8n.dead_letters = false";
    for (config, keeps_body) in [("", true), ("dead_letters = false", false), (off_for_one, false)] {
        let (orders, mut world) = Orders::start(Sqlite, hook(json!({})), config).await;
        orders.run("webhook", request(json!({"customer": "Ada Example"})));
        world.polls(&[FAILED]).await;
        assert_eq!(
            [is_stored(&world, "Ada Example"), is_stored(&world, "senders-own")],
            [keeps_body, false],
            "{config}"
        );
    }
}

#[tokio::test]
async fn each_kind_of_trigger_leaves_what_the_manual_says() {
    let event = json!({"headers": {"subject": "Hello"}, "text": "Hi"});
    let cases = [
        ("githubTrigger", "webhook", json!([[{"text": "Hi"}]])),
        ("formTrigger", "webhook", json!([[{"text": "Hi"}]])),
        ("gmailTrigger", "trigger", json!([[event]])),
        ("executeWorkflowTrigger", "integrated", json!([[{"text": "Hi"}]])),
        ("errorTrigger", "error", json!([null])),
        ("chatTrigger", "webhook", json!([])),
        ("mcpTrigger", "webhook", json!([])),
    ];
    for (kind, mode, payloads) in cases {
        let (orders, world) = Orders::start(Sqlite, node("Trigger", kind, json!({})), "").await;
        orders.run(mode, event.clone());
        orders.n8n.replay(2, "w1", "poll-failure", "09:00:30");
        world.pass("1m").await;
        let letters = world.list("dead-letters/export").await;
        assert_eq!(letters.iter().map(|letter| letter["payload"].clone()).collect::<Value>(), payloads, "{kind}");
    }
}

#[tokio::test]
async fn failures_from_before_the_first_poll_get_no_letter_and_an_export_adds_none() {
    let (orders, world) = Orders::failed(Sqlite, 2, "").await;
    let exported = world.cli(&["dlq", "export"]).await.ok();
    assert_has!(Ran::with_input(&mut world.command(&["dlq", "import", "-"]), &exported).await.ok(), "Added 0");
    let later = World::start(Sqlite, &orders.n8n.config("")).await;
    later.settle().await;
    orders.retry_in_editor(1);
    later.pass("1m").await;
    assert!(statuses(&later).await.is_empty());
}

on_both! {
    async fn a_schedule_has_one_letter_for_its_latest_failure_until_a_later_run_is_good(backend) {
        let (orders, mut world) = Orders::start(backend, cron("0 0 1 1 *"), "").await;
        (0..30).for_each(|_| _ = orders.run("trigger", json!({})));
        world.polls(&[FAILED]).await;
        let letter = world.get("dead-letters/1").await;
        assert_eq!(json!([letter["execution"]["id"], letter["history"].as_array().unwrap().len()]), json!(["30", 3]));
        orders.shop().down = "";
        orders.retry_in_editor(3);
        world.pass("1m").await;
        assert_eq!(statuses(&world).await, ["waiting"]);
        orders.run("trigger", json!({}));
        assert_eq!(replay(&world, 1, "").await.ok()["status"], "resolved");
        assert!(orders.writes().is_empty());
    }

    async fn a_sender_that_saw_the_failure_has_one_letter_which_its_own_success_resolves(backend) {
        let (orders, mut world) = Orders::start(backend, hook(json!({"responseMode": "lastNode"})), "auto = 'transient'").await;
        for id in [1, 2, 1, 3] {
            orders.order(id);
        }
        world.polls(&[FAILED]).await;
        orders.shop().down = "";
        world.pass("10m").await;
        orders.order(1);
        orders.order(4);
        world.polls(&[RECOVERED]).await;
        assert_eq!(statuses(&world).await, ["resolved", "waiting", "waiting"]);
        // No poll has seen these two yet.
        orders.order(2);
        let running = orders.order(3);
        orders.change(running, |execution| execution["status"] = "running".into());
        assert_eq!(replay(&world, 2, "").await.ok()["status"], "resolved");
        assert_has!(replay(&world, 3, "").await.text, "409", "at the same work");
        assert!(orders.writes().is_empty());
    }

    async fn a_callers_letter_stands_for_the_sub_workflow_that_it_failed_with(backend) {
        let (orders, world) = Orders::start(backend, hook(json!({})), "").await;
        let call = |caller: u64| {
            let id = orders.run("integrated", json!({"id": caller}));
            orders.change(id, |execution| {
                execution["workflowId"] = "sub".into();
                execution["workflowData"]["nodes"][0]["type"] = "n8n-nodes-base.executeWorkflowTrigger".into();
                execution["data"]["parentExecution"] = json!({"workflowId": "w1", "executionId": caller.to_string()});
            });
            id
        };
        let fail_with = |child: u64| {
            orders.change(orders.order(child), |execution| {
                execution["data"]["resultData"]["error"]["workflowId"] = "sub".into();
                execution["data"]["resultData"]["error"]["executionId"] = child.to_string().into();
            });
        };
        // The first caller's node tries twice, the second caller is seen first, and the third carries on.
        call(3);
        let second_try = call(3);
        world.pass("1m").await;
        fail_with(second_try);
        fail_with(5);
        world.pass("1m").await;
        call(4);
        call(99);
        world.pass("1m").await;
        let letters = world.list("dead-letters").await;
        assert_eq!(letters.iter().map(|letter| &letter["execution"]["id"]).collect::<Vec<_>>(), ["6", "4", "3"]);
    }
}

#[tokio::test]
async fn with_several_triggers_only_the_same_schedule_resolves_its_letter() {
    let (orders, world) = Orders::start(Sqlite, cron("0 0 1 1 *"), "").await;
    let poller = node("Inbox", "gmailTrigger", json!({}));
    orders.n8n.edit("w1", |workflow| workflow["activeVersion"]["nodes"].as_array_mut().unwrap().push(poller));
    orders.run("trigger", json!({}));
    orders.shop().down = "";
    for status in ["waiting", "resolved"] {
        orders.n8n.edit("w1", |workflow| workflow["activeVersion"]["nodes"].as_array_mut().unwrap().swap(0, 4));
        orders.run("trigger", json!({}));
        world.pass("1m").await;
        assert_eq!(statuses(&world).await, [status]);
    }
}

#[tokio::test]
async fn an_error_that_resolved_itself_does_not_make_a_flapping_workflow_loud() {
    let (orders, mut world) = Orders::start(Sqlite, cron("0 0 1 1 *"), "").await;
    for down in ["Ship", ""].repeat(8) {
        orders.shop().down = down;
        orders.run("trigger", json!({}));
        world.pass("1m").await;
    }
    world.told(&[FAILED, RECOVERED, FAILED, RECOVERED, "Orders is flapping"]).await;
}
