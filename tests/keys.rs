//! Idempotency keys.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{database::Backend::Sqlite, world::World};

async fn state(world: &World, action: &str, body: Value) -> Value {
    world.report(&format!("keys/{action}"), body).await.ok()["state"].clone()
}

on_both! {
    async fn of_32_claims_of_one_key_at_once_one_wins(backend) {
        let world = World::start(backend, "").await;
        let states = join_all((0..32).map(|_| state(&world, "claim", json!({"scope": "orders", "key": "A"})))).await;
        assert_eq!(["claimed", "busy"].map(|wanted| states.iter().filter(|state| **state == wanted).count()), [1, 31]);
    }

    async fn a_release_frees_only_its_own_claim_and_a_commit_is_for_good(backend) {
        let world = World::start(backend, "").await;
        let key = |claim: &Value| json!({"scope": "orders", "key": 7, "claim": claim["claim"]});
        let first = world.report("keys/claim", key(&json!({}))).await.ok();
        assert_eq!(state(&world, "release", key(&first)).await, "free");
        let second = world.report("keys/claim", key(&first)).await.ok();
        assert_eq!([&second["state"], &state(&world, "release", key(&first)).await], ["claimed", "busy"]);
        for action in ["commit", "release", "claim"] {
            assert_eq!(state(&world, action, key(&second)).await, "done");
        }
    }

    async fn a_lease_that_runs_out_files_its_payload_and_a_later_commit_resolves_that(backend) {
        let mut world = World::start(backend, "").await;
        world.report("keys/claim", json!([{"scope": "Orders", "key": "A", "payload": {"n": 1}}, {"scope": "Orders", "key": "B"}])).await.ok();
        assert_has!(world.told_after("15m", &["Orders: 1 new dead letter"]).await, "item A", "lease ran out");
        assert_eq!(world.get("dead-letters/1").await["payload"], json!({"n": 1}));
        assert_eq!(state(&world, "claim", json!({"scope": "Orders", "key": "B"})).await, "claimed");
        state(&world, "commit", json!({"scope": "Orders", "key": "A"})).await;
        assert_eq!(world.status("dead-letters/1").await, "resolved");
    }
}

#[tokio::test]
async fn a_claim_that_finds_an_expired_lease_first_does_not_lose_its_payload() {
    let world = World::start(Sqlite, "").await;
    let claim = |n| json!({"scope": "orders", "key": "A", "lease": "1m", "payload": n});
    state(&world, "claim", claim(1)).await;
    world.move_clock(world.clock.now() + crate::support::span("1m")).await;
    assert_eq!(state(&world, "claim", claim(2)).await, "claimed");
    assert_eq!(world.get("dead-letters/1").await["payload"], 1);
}

#[tokio::test]
async fn a_batch_is_answered_in_kind_and_a_bad_entry_refuses_it_all() {
    let world = World::start(Sqlite, "").await;
    let good = r#"{"scope": "orders", "key": 7, "payload": {"b": 1.10, "a": 2}}"#;
    for (bad, why) in [
        (json!({"scope": "", "key": 1}), "scope is missing"),
        (json!({"scope": "s", "key": " "}), "key is missing"),
        (json!({"scope": "s", "key": 1, "lease": 5}), "lease: not a duration"),
    ] {
        assert_has!(
            world.report("keys/claim", format!("[{good}, {bad}]")).await.text,
            "\"status\":400",
            "entry 2 of 2",
            why
        );
    }
    let reply = world.report("keys/claim", format!(r#"[{good}, {{"scope": "orders", "key": "7"}}]"#)).await.text;
    assert_eq!(
        reply,
        r#"[{"scope":"orders","key":"7","state":"claimed","claim":"1","payload":{"b": 1.10, "a": 2}},{"scope":"orders","key":"7","state":"busy"}]"#
    );
}

#[tokio::test]
async fn a_lease_that_runs_out_leaves_a_filed_reason_as_it_is() {
    let world = World::start(Sqlite, "").await;
    state(&world, "claim", json!({"scope": "orders", "key": "A", "payload": 1})).await;
    world
        .file(json!({"workflow": "orders", "item_id": "A", "payload": 1, "error": "no stock", "http_status": 422}))
        .await;
    world.pass("20m").await;
    let letters = world.list("dead-letters").await;
    assert_eq!(json!([letters.len(), letters[0]["error"], letters[0]["class"]]), json!([1, "no stock", "permanent"]));
}

on_both! {
    async fn a_claim_with_no_payload_that_runs_out_is_in_the_digest_until_it_is_committed(backend) {
        let world = World::start(backend, "").await;
        let key = |key| json!({"scope": "Orders", "key": key});
        world.report("keys/claim", json!([key("A"), key("B")])).await.ok();
        world.pass("15m").await;
        state(&world, "commit", key("A")).await;
        assert_eq!(world.get("digest").await["lapsed_claims"]["lines"], json!(["Orders: B"]));
        assert_has!(world.cli(&["digest"]).await.ok(), "Claimed and never committed", "Orders: B");
    }
}
