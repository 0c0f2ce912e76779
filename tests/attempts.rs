//! What a replay that does not simply succeed leaves of a letter.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::{database::Backend::Sqlite, fake::Answer, visitor::Visitor, world::World};

const ORDERS: &str = "[[replay]]\nworkflow = 'orders'\nurl = '${TARGET}/api'\n";

fn order(id: impl Into<Value>, quantity: i64) -> Value {
    json!({"workflow": "orders", "item_id": id.into(), "payload": quantity, "error": "shop down", "http_status": 503})
}

#[tokio::test]
async fn a_failed_replay_keeps_the_cause_so_the_same_filter_finds_the_letter_again() {
    let world = World::start(Sqlite, ORDERS).await;
    world.report("dead-letters", json!((1..=7).map(|id| order(id, 1)).collect::<Vec<_>>())).await.ok();
    let bulk = ["dlq", "replay", "--class", "transient", "--error", "shop down", "--yes", "--rate", "1000"];
    world.setup.target.always(Answer::new(401, "who are you"));
    world.cli(&bulk).await.failed();
    let letter = world.get("dead-letters/1").await;
    let causes = ["error", "class", "last_error", "last_class"].map(|name| &letter[name]);
    assert_eq!(causes, ["shop down", "transient", "HTTP 401 who are you", "auth"]);
    assert_has!(Visitor::admin(&world).await.page("dead-letters/1").await, "Last attempt met", "shop down");
    world.setup.target.always(Answer::new(200, ""));
    assert_has!(world.cli(&bulk).await.err, "7 resolved");
}

#[tokio::test]
async fn a_target_that_files_the_item_again_keeps_the_cause_too() {
    let world = World::start(Sqlite, &format!("{ORDERS}confirm = true")).await;
    world.file(order("A", 1)).await;
    world.post("dead-letters/1/replay", "").await;
    world.file(json!({"letter": 1, "error": "no stock", "http_status": 422})).await;
    let letter = world.get("dead-letters/1").await;
    assert_eq!(["status", "error", "last_error"].map(|name| &letter[name]), ["waiting", "shop down", "no stock"]);
}

on_both! {
    async fn a_new_payload_that_is_filed_during_a_replay_gets_a_letter_of_its_own(backend) {
        for (status, outcome) in [(200, "uncertain"), (503, "waiting")] {
            let world = World::start(backend, &format!("{ORDERS}auto = 'transient'")).await;
            let gate = Arc::new(Notify::new());
            world.file(order("A", 1)).await;
            world.setup.target.always(Answer::new(status, "").after(&gate));
            let newer = async {
                world.setup.target.wait_for(1).await;
                assert_eq!(world.file(order("A", 2)).await, 2);
                gate.notify_one();
            };
            assert_eq!(tokio::join!(world.post("dead-letters/1/replay", ""), newer).0["status"], outcome);
            world.setup.target.always(Answer::new(200, ""));
            world.pass("1h").await;
            assert_eq!(world.setup.target.seen().iter().map(|seen| seen.json()).collect::<Vec<_>>(), [1, 2]);
        }
    }

    async fn a_key_that_is_found_done_confirms_only_a_letter_that_failed_before_its_commit(backend) {
        let mut world = World::start(backend, &format!("{ORDERS}confirm = true")).await;
        let key = |key| json!({"scope": "orders", "key": key});
        world.report("keys/commit", key("early")).await.ok();
        world.report("dead-letters", json!([order("early", 1), order("late", 1)])).await.ok();
        world.report("keys/commit", key("late")).await.ok();
        world.alerts().await;
        for (id, item, outcome) in [(1, "early", "uncertain"), (2, "late", "resolved")] {
            world.post(&format!("dead-letters/{id}/replay"), "").await;
            // The second claim is a sender's own repeat.
            for _ in 0..2 {
                assert_eq!(world.report("keys/claim", key(item)).await.ok()["state"], "done");
                assert_eq!(world.status(&format!("dead-letters/{id}")).await, outcome);
            }
        }
        assert_has!(world.told(&["orders: replay has stopped for 1 dead letter"]).await, "committed before it failed");
    }

    async fn filing_the_same_letters_again_and_again_adds_no_rows_and_hides_no_decision(backend) {
        let world = World::start(backend, "").await;
        let events = async || {
            let history = world.get("dead-letters/1").await["history"].clone();
            history.as_array().unwrap().iter().map(|entry| entry["event"].clone()).collect::<Vec<_>>()
        };
        world.file(order("A", 1)).await;
        world.patch("dead-letters/1", json!({"status": "abandoned", "replay_payload": 2})).await;
        for round in 0..10 {
            world.report("dead-letters", json!([order("A", 1 + round % 2), order("B", 1)])).await.ok();
        }
        assert_eq!(events().await, ["filed", "status", "edited", "filed again", "filed again"]);
        assert_eq!(world.get("dead-letters/1").await["retry_count"], 10);
        let with_payloads: Vec<_> = (10..300).map(|n| json!({"letter": 1, "payload": n})).collect();
        world.report("dead-letters", json!(with_payloads)).await.ok();
        assert_eq!(events().await[..3], ["filed", "status", "edited"]);
    }
}

on_both! {
    async fn a_targets_retry_after_outlives_a_reload_but_not_a_new_address(backend) {
        let config = format!("{ORDERS}auto = 'transient'");
        let world = World::start(backend, &config).await;
        world.file(order("A", 1)).await;
        world.setup.target.always(Answer::new(429, "").header("retry-after", 86400));
        world.pass("1m").await;
        world.setup.target.always(Answer::new(200, ""));
        for (config, outcome) in [(config.clone(), "waiting"), (config.replace("/api", "/new"), "resolved")] {
            world.reload(&config).await;
            world.pass("2m").await;
            assert_eq!(world.status("dead-letters/1").await, outcome);
        }
    }
}
