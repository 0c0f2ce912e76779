//! A database of each released format, on each engine, opens whole and carries on.
//!
//! The release of each format filled these with every kind of row, under the configuration beside them, and gave the
//! replies that are kept with them. None of these files is ever made again.

mod stored;

use flowwatch::store::Store;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{
    database::{Backend, execute},
    fake::Answer,
    n8n::N8n,
    setup::Setup,
    time,
    world::World,
};

/// A few seconds after the release stopped.
const UPGRADED_AT: &str = "2027-01-04T09:10:25Z";

/// The n8n that the database was watching, where execution 4 was still running.
async fn n8n_as_it_was() -> N8n {
    let n8n = N8n::start().await;
    let node = |kind: &str, parameters: Value| json!({"name": kind, "type": format!("n8n-nodes-base.{kind}"), "typeVersion": 1.2, "parameters": parameters});
    let hourly = json!({"rule": {"interval": [{"field": "cronExpression", "expression": "0 * * * *"}]}});
    n8n.publish("w1", "Sync", &[node("scheduleTrigger", hourly)]);
    n8n.publish("w2", "Hook", &[node("webhook", json!({}))]);
    n8n.list(1, "w1", "trigger", "success", "09:00");
    n8n.list(2, "w1", "webhook", "error", "09:00:30");
    n8n.replay(3, "w2", "continue-error-output", "09:00:40");
    n8n.list(4, "w2", "webhook", "running", "09:00:50");
    n8n
}

/// `change` is SQL that runs before the upgrade.
async fn upgraded(backend: Backend, n8n: &N8n, change: &str) -> World {
    let setup = Setup::new(backend, &format!("{}{}", include_str!("format-1.toml"), n8n.config(""))).await;
    match setup.database.strip_prefix("sqlite://") {
        Some(file) => std::fs::write(file, include_bytes!("format-1.sqlite")).unwrap(),
        None => execute(&setup.database, include_str!("format-1.postgres.sql")).await,
    }
    // The release stopped cleanly, which hands the workers' lease back.
    execute(&setup.database, &format!("UPDATE agent SET leader = '', lease_until = 0; {change}")).await;
    setup.target.always(Answer::new(200, json!({"rows": 3})));
    // A second start must find nothing left to migrate.
    Store::open(&setup.database.clone().try_into().unwrap()).await.unwrap().close().await;
    World::start_at(setup, time(UPGRADED_AT)).await
}

/// Asserts that a reply says all that it said before. It may have gained members.
fn assert_says_as_much(now: &Value, before: &Value, place: &str) {
    match (now, before) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().for_each(|(name, value)| assert_says_as_much(&now[name], value, &format!("{place}.{name}")))
        }
        (Value::Array(entries), Value::Array(earlier)) => {
            assert_eq!(entries.len(), earlier.len(), "{place}: {now}");
            for (index, value) in earlier.iter().enumerate() {
                assert_says_as_much(&entries[index], value, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(now, before, "{place}"),
    }
}

on_both! {
    async fn format_1_opens_whole(backend) {
        let n8n = n8n_as_it_was().await;
        let world = upgraded(backend, &n8n, "").await;
        let replies: Value = serde_json::from_str(include_str!("format-1.replies.json")).unwrap();
        for (path, before) in replies.as_object().unwrap() {
            let now = if before.is_array() { world.list(path).await.into() } else { world.get(path).await };
            assert_says_as_much(&now, before, path);
        }
        assert_eq!(world.list("alerts?incident_id=7&event=resolved&kind=failed&title=weekly+has+recovered").await.len(), 1);
    }

    async fn a_refused_failure_whose_recovery_the_release_has_sent_is_dropped(backend) {
        let failure_waits = "UPDATE alert SET delivered_at = NULL, via = NULL WHERE id = 3;
            UPDATE delivery SET state = 'pending', delivered_at = NULL WHERE alert_id = 3 AND role = 'chat'";
        let n8n = n8n_as_it_was().await;
        let world = upgraded(backend, &n8n, failure_waits).await;
        world.pass("1m").await;
        assert!(!world.setup.slack.texts().concat().contains("Flapper"));
        assert!(world.list("alerts?status=pending").await.is_empty());
    }

    async fn the_report_counts_what_format_1_holds(backend) {
        let n8n = n8n_as_it_was().await;
        // Days whose runs had been pruned: all of 30 December's, and two of 4 January's.
        let pruned = "INSERT INTO daily VALUES (1, 20817, 24, 1, 0, 0, 500); UPDATE daily SET runs = runs + 2 WHERE subject_id = 2";
        let world = upgraded(backend, &n8n, pruned).await;
        let report = world.get("reports/2027-01").await;
        let of = |part: &str| json!(["runs", "failed", "items", "incidents", "recovered", "outstanding"].map(|name| &report[part][name]));
        assert_eq!(of("totals"), json!([19, 7, 6000, 7, 1, 5]));
        assert_eq!(of("previous"), json!([24, 1, 500, 0, 0, 0]));
        assert_eq!(report["counted_from"], "2026-12-30");
    }

    async fn format_1_carries_on(backend) {
        let n8n = n8n_as_it_was().await;
        let mut world = upgraded(backend, &n8n, "").await;
        assert_eq!(world.alerts().await.len(), 16, "nothing is told again");
        world.pass("5s").await;
        assert_has!(world.setup.slack.texts().concat(), "nightly failed", "weekly has recovered");

        assert_eq!(world.report("keys/claim", json!({"scope": "orders", "key": "done"})).await.ok()["state"], "done");
        assert_eq!(world.report("keys/claim", json!({"scope": "orders", "key": "held"})).await.ok()["state"], "busy");
        world.report("keys/commit", json!({"scope": "orders", "key": "6"})).await.ok();
        assert_eq!(world.status("dead-letters/6").await, "resolved");
        world.post("dead-letters/2/replay", "").await;
        assert_eq!(world.setup.target.seen().last().unwrap().json(), json!({"total": 2}));
        let again = json!({"workflow": "orders", "item_id": 1, "payload": {"total": 1.5, "city": "Zürich", "n": 1}});
        assert_eq!(world.file(again).await, 1);

        // The stored errors take their like, and are not told anew.
        world.report("errors", json!({"workflow": "orders", "node": "Post", "message": "broke"})).await.ok();
        n8n.list(4, "w2", "webhook", "success", "09:10:30");
        n8n.list(5, "w1", "webhook", "error", "09:10:30");
        world.pass("2m").await;
        world.told(&[]).await;
        let counts: Vec<_> = (1..=3).map(|id| format!("errors/{id}")).collect();
        for (path, count) in counts.iter().zip([3, 1, 2]) {
            assert_eq!(world.get(path).await["count"], count, "{path}");
        }
        assert_eq!(world.list("monitors/contacts/runs").await[0]["total"], 9, "the report that waited for its run");

        n8n.list(6, "w1", "webhook", "success", "09:12:40");
        world.ping("nightly").await;
        world.ping("job?rid=seventh&total=3").await;
        world.pass("1m").await;
        let told = world.told(&["nightly has recovered", "Job has a wrong count", "Sync has recovered"]).await;
        assert_has!(told, "below the usual 1000");
    }
}

#[test]
fn released_migrations_are_as_they_were_released() {
    let digest = Sha256::digest(include_bytes!("../../migrations/0001_start.sql"));
    let hex: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, "9f2aa0af3da38cc47efb48efb658e4659d998a247a11845235c783e49d62c72f");
}
