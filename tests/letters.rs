//! Dead letters: filing, merging, their alerts, and what people do to them.

use reqwest::Method;
use serde_json::json;

use crate::support::{database::Backend::Sqlite, process::Ran, setup::EMAIL, world::World};

on_both! {
    async fn the_same_workflow_item_and_payload_is_the_same_letter(backend) {
        let world = World::start(backend, "").await;
        let filings = [
            (r#""item_id": 7, "payload": {"a": [1, "x y"]}"#, 1),
            (r#""item_id": "7", "original_data": {"a":[1,"x y"]}"#, 1),
            (r#""item_id": 7, "error": "with no payload""#, 1),
            (r#""item_id": 7, "payload": {"a": [1, "xy"]}"#, 2),
            (r#""item_id": 8"#, 3),
            (r#""item_id": 8, "payload": 80"#, 3),
            (r#""payload": 80"#, 4),
            (r#""payload": 80"#, 4),
            (r#""error": "with neither""#, 5),
            (r#""error": "with neither""#, 6),
            (r#""payload": 90, "path": "/orders/1""#, 7),
            (r#""payload": 90, "path": "/orders/2""#, 8),
        ];
        // Once one at a time, and once as a batch.
        for (members, id) in filings {
            assert_eq!(world.file(format!(r#"{{"workflow": "Orders", {members}}}"#)).await, id, "{members}");
        }
        let batch = filings.map(|(members, _)| format!("{{{members}}}")).join(",");
        let reply = world.report("dead-letters?workflow=other", format!("[{batch}]")).await;
        assert_eq!(reply.status, 201);
        assert_eq!(reply.json()["items"].as_array().unwrap().iter().map(|item| item["id"].clone()).collect::<Vec<_>>(), filings.map(|(_, id)| id + 8));
        for first in [1, 9] {
            assert_eq!(world.get(&format!("dead-letters/{first}")).await["retry_count"], 2);
            assert_eq!(world.get(&format!("dead-letters/{}", first + 2)).await["payload"], 80);
        }
    }

    async fn a_resolved_letter_that_is_filed_again_waits_and_an_abandoned_one_does_not(backend) {
        let world = World::start(backend, "").await;
        for (id, status, after) in [(1, "resolved", "waiting"), (2, "abandoned", "abandoned")] {
            world.file(json!({"workflow": "orders", "item_id": id, "payload": 1})).await;
            world.patch(&format!("dead-letters/{id}"), json!({"status": status, "replay_payload": 2})).await;
            assert_eq!(world.file(json!({"workflow": "orders", "item_id": id, "payload": 2})).await, id);
            assert_eq!(world.status(&format!("dead-letters/{id}")).await, after);
        }
    }

    async fn a_batch_is_all_or_nothing_and_lists_filter_and_leave_payloads_out(backend) {
        let world = World::start(backend, "").await;
        let good = json!({"workflow": "orders", "item_id": "A", "payload": {}, "node": "Ship", "error": "100% Wrong", "http_status": "422"});
        for (bad, why) in [(json!({"item_id": 1}), "workflow is missing"), (json!({"workflow": "w", "first_failed_at": "soon"}), "first_failed_at"), (json!({"letter": 99}), "no letter 99")] {
            assert_has!(world.report("dead-letters", json!([good, bad])).await.json()["detail"], why);
        }
        assert!(world.list("dead-letters").await.is_empty());
        let error = json!({"message": "Service down", "status": 503, "config": {"headers": {"X-Key": "private"}}});
        world.report("dead-letters", json!([good, {"workflow": {"id": "x", "name": "Mail"}, "error": error}])).await.ok();
        let queries = ["workflow=Orders", "class=permanent", "error=0%25+wrong", "item_id=A", "node=Ship", "http_status=422", "status=waiting&urgent=false&error=%25"];
        for query in queries {
            let found = world.list(&format!("dead-letters?{query}")).await;
            assert!(found.len() == 1 && found[0]["item_id"] == "A" && found[0].get("payload").is_none(), "{query}: {found:?}");
        }
        let letter = world.get("dead-letters/2").await;
        assert_eq!([&letter["workflow"], &letter["error"], &letter["class"]], ["Mail", "Service down", "transient"]);
        assert!(!letter.to_string().contains("private"));
    }
}

#[tokio::test]
async fn new_letters_alert_once_in_a_quiet_time_and_urgent_ones_once_a_minute() {
    let mut world = World::start(Sqlite, EMAIL).await;
    for id in 0..4 {
        world.file(json!({"workflow": "Orders", "item_id": id, "error": "no stock", "payload": "private"})).await;
    }
    assert_eq!(world.told(&["Orders: 1 new dead letter"]).await, "Letter 1, item 0: no stock");
    world.told_after("1h", &["Orders: 3 new dead letters"]).await;
    assert!(world.setup.smtp.mails().is_empty());
    for id in 4..7 {
        world.file(json!({"workflow": "Orders", "item_id": id, "urgent": true})).await;
    }
    world.told(&["Orders: 1 new dead letter"]).await;
    world.told_after("1m", &["Orders: 2 new dead letters"]).await;
    assert_eq!(world.setup.smtp.mails().len(), 2);
}

#[tokio::test]
async fn the_commands_correct_assign_and_close_a_letter_and_its_history_says_so() {
    let world = World::start(Sqlite, "").await;
    world.file(r#"{"workflow": "orders", "item_id": "B\u001b[31m", "payload": {"quantity": -1.0}}"#).await;
    let edit = async |editor: &str| {
        Ran::of(world.command(&["dlq", "edit", "1"]).env("EDITOR", editor).env("TMPDIR", world.setup.folder.path()))
            .await
    };
    assert_has!(edit("true").await.ok(), "unchanged");
    assert_has!(edit("sed -i s/}//").await.failed(), "is not JSON");
    edit("sed -i s/-1/2/").await.ok();
    world.cli(&["dlq", "assign", "1", "support"]).await.ok();
    assert_has!(world.cli(&["dlq", "list", "--owner", "support"]).await.ok(), "1   waiting  orders    B [31m");
    world.cli(&["dlq", "abandon", "1", "--note", "a test order"]).await.ok();
    world.cli(&["dlq", "reopen", "1"]).await.ok();
    world.cli(&["dlq", "resolve", "1"]).await.ok();
    let shown = world.cli(&["dlq", "show", "1"]).await.ok();
    assert_has!(
        shown,
        r#"payload            {"quantity": -1.0}"#,
        r#"replay_payload     {"quantity": 2.0}"#,
        "a test order"
    );
    assert!(!shown.contains('\x1b'));
    let history = world.get("dead-letters/1").await["history"].clone();
    let events: Vec<_> = history.as_array().unwrap().iter().map(|entry| &entry["event"]).collect();
    assert_eq!(events, ["filed", "edited", "assigned", "status", "noted", "status", "status"]);
    for change in [json!({"payload": 1}), json!({"status": "replaying"}), json!({"status": "done"})] {
        assert_eq!(world.call(Method::PATCH, "dead-letters/1", change).await.status, 400);
    }
}

#[tokio::test]
async fn a_secret_in_an_items_id_is_kept_out_of_alerts() {
    let mut world = World::start(Sqlite, "").await;
    world.file(json!({"workflow": "orders", "item_id": "https://u:hunter2@example.com/1"})).await;
    assert_has!(world.told(&["orders: 1 new dead letter"]).await, "item https://u:[masked]@example.com/1");
}

#[tokio::test]
async fn a_batch_names_at_most_a_thousand_workflows() {
    let world = World::start(Sqlite, "").await;
    let batch = json!((0..=1000).map(|n| json!({"workflow": n, "message": "no"})).collect::<Vec<_>>());
    for path in ["errors", "dead-letters"] {
        assert_has!(world.report(path, &batch).await.text, "at most 1000 workflows");
        assert!(world.list(path).await.is_empty());
    }
}
