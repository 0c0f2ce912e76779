//! What a green run hides: no items, and items that failed.

use serde_json::{Value, json};

use super::{discovery::hourly, sample, watch};
use crate::support::{database::Backend::Sqlite, world::World};

fn tuning(n8n: &str, expect: &str) -> String {
    format!("[[monitor]]\nname = 'Sync'\nn8n = {{ {n8n} }}\nexpect = {{ {expect} }}")
}

async fn last_run(world: &World) -> Value {
    world.list("monitors/sync/runs").await.remove(0)
}

on_both! {
    async fn a_reported_run_adds_its_counts_to_the_polled_one(backend) {
        let n8n = hourly().await;
        let (mut world, _) = watch(backend, &n8n, &tuning("", "min = 1")).await;
        n8n.list(2, "w1", "trigger", "running", "09:00");
        world.report("runs", json!({"monitor": "Sync", "rid": 2, "total": 0})).await.ok();
        world.report("runs", json!({"monitor": "Sync", "rid": 3, "total": 0})).await.ok();
        n8n.list(3, "w1", "manual", "success", "09:00");
        world.polls(&[]).await;
        n8n.list(2, "w1", "trigger", "success", "09:01:30");
        assert_has!(world.polls(&["Sync has a wrong count"]).await, "total 0");
        world.report("runs", json!({"monitor": "Sync", "rid": 4, "total": 5, "succeeded": 3, "failed": 2})).await.ok();
        n8n.list(4, "w1", "trigger", "success", "09:02:30");
        world.polls(&["Sync has recovered"]).await;
        world.polls(&[]).await;
        assert_eq!(world.rids("sync").await, ["2", "4"]);
        assert_eq!(world.get("digest").await["swallowed_items"]["lines"], json!(["Sync: 2 items failed in one run"]));
    }

    async fn failed_items_become_dead_letters_with_what_the_node_was_given(backend) {
        let n8n = hourly().await;
        let (mut world, _) = watch(backend, &n8n, &tuning("dead_letters = true", "")).await;
        n8n.replay(2, "w1", "continue-regular-output", "09:00:10");
        n8n.replay(3, "w1", "continue-error-output", "09:00:20");
        world.polls(&["Sync: 1 new dead letter"]).await;
        let letter = world.get("dead-letters/1").await;
        assert_eq!([&letter["item_id"], &letter["node"], &letter["class"]], ["2", "Update contact", "permanent"]);
        assert_eq!([&letter["payload"], &letter["retry_count"]], [&json!({"id": 2, "status": 422}), &json!(1)]);
        n8n.replay(4, "w1", "whole-node-error-swallowed", "09:01:20");
        world.polls(&[]).await;
        assert_eq!(world.list("dead-letters").await.len(), 3);
        assert_eq!(world.status("monitors/sync").await, "ok");
    }
}

#[tokio::test]
async fn a_node_is_counted_by_its_good_items() {
    let n8n = hourly().await;
    let (world, _) = watch(Sqlite, &n8n, "").await;
    let cases = [
        ("zero-items", "Fetch orders", json!([0, 0, "count"])),
        ("zero-items", "Write rows", json!([0, 0, "count"])),
        ("zero-items-always-output", "Fetch orders", json!([0, 0, "count"])),
        ("loop", "Work", json!([3, 0, null])),
        ("loop", "Loop", json!([3, 0, null])),
        ("loop", "Misspelt", json!([null, 0, "count"])),
        ("continue-regular-output", "Update contact", json!([2, 1, null])),
        ("continue-error-output", "Update contact", json!([2, 1, null])),
        ("whole-node-error-swallowed", "Stop and Error", json!([0, 3, "count"])),
    ];
    for (id, (capture, node, expected)) in (2..).zip(cases) {
        n8n.replay(id, "w1", capture, "09:00");
        world.reload(&n8n.config(&tuning("", &format!("node = '{node}', min = 1")))).await;
        world.settle().await;
        let run = last_run(&world).await;
        assert_eq!(json!([run["succeeded"], run["failed"], run["problem"]]), expected, "{node} in {capture}");
    }
}

#[tokio::test]
async fn max_failed_applies_where_it_is_set() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, &tuning("", "max_failed = 0")).await;
    n8n.replay(2, "w1", "continue-error-output", "09:00:10");
    assert_has!(world.polls(&["Sync has a wrong count"]).await, "failed 1");
}

#[tokio::test]
async fn a_bounded_sample_finds_swallowed_items_for_the_digest() {
    let n8n = hourly().await;
    let nodes =
        sample("n8n/execution-continue-error-output")["workflowData"]["nodes"].as_array().unwrap()[1..].to_vec();
    (0..7).for_each(|index| n8n.publish(&format!("s{index}"), &format!("Leaky {index}"), &nodes));
    let (mut world, _) = watch(Sqlite, &n8n, "learn = false").await;
    for (ids, reads) in [(10..24, 10), (24..94, 20), (94..96, 22)] {
        ids.for_each(|id| n8n.replay(id, &format!("s{}", id % 7), "continue-error-output", "09:00:10"));
        world.polls(&[]).await;
        assert_eq!(n8n.requests(0).iter().filter(|request| request.contains("includeData")).count(), reads);
    }
    let swallowed = &world.get("digest").await["swallowed_items"];
    assert_eq!(swallowed["count"], 7);
    assert_has!(swallowed["lines"][0], "Leaky 0: 1 item failed in one run (Update contact: 422");
    assert_has!(world.cli(&["digest"]).await.ok(), "Items failed in green runs");
}

#[tokio::test]
async fn a_heartbeat_stands_in_for_successes_that_are_not_saved() {
    let n8n = hourly().await;
    n8n.edit("w1", |workflow| workflow["settings"]["saveDataSuccessExecution"] = "none".into());
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    assert_eq!(world.status("monitors/sync").await, "unwatched");
    for (rid, time_of_day) in [(2, "10:00"), (3, "11:00")] {
        world.polls_at(time_of_day, &[]).await;
        world.report("runs", json!({"monitor": "Sync", "rid": rid, "total": 7})).await.ok();
        world.polls(&[]).await;
    }
    assert_eq!((world.status("monitors/sync").await.as_str(), &last_run(&world).await["total"]), ("ok", &json!(7)));
    world.polls_at("12:59", &[]).await;
    world.polls(&["Sync is late"]).await;
}

#[tokio::test]
async fn a_report_finds_its_execution_with_no_rid_or_under_a_namesake() {
    let n8n = hourly().await;
    n8n.publish("w2", "Sync", &[super::webhook()]);
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.list(2, "w1", "trigger", "running", "09:00");
    world.ping("sync?total=5").await;
    world.polls(&[]).await;
    n8n.list(2, "w1", "trigger", "success", "09:00");
    n8n.list(3, "w2", "webhook", "success", "09:01");
    world.report("runs", json!({"monitor": "Sync", "rid": 3, "total": 7})).await.ok();
    world.polls(&[]).await;
    assert_eq!([world.rids("sync").await, world.rids("sync-w2").await], [["2"], ["3"]]);
    assert_eq!([&last_run(&world).await["total"], &world.list("monitors/sync-w2/runs").await[0]["total"]], [5, 7]);
}

#[tokio::test]
async fn a_heartbeat_that_failed_while_flowwatch_was_away_is_no_wrong_count_and_no_letter() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, &tuning("dead_letters = true", "min = 1")).await;
    n8n.replay(2, "w1", "continue-regular-output", "09:05");
    for node in n8n.data().executions.get_mut(&2).unwrap()["workflowData"]["nodes"].as_array_mut().unwrap() {
        node["parameters"]["url"] = json!("http://127.0.0.1:8470/api/v1/runs");
    }
    world.restart_after("10m").await;
    world.told(&[]).await;
    assert_eq!(world.rids("sync").await, ["2"]);
    n8n.list(3, "w1", "trigger", "success", "09:10:30");
    world.polls(&["Sync has a wrong count"]).await;
}

#[tokio::test]
async fn a_run_whose_failed_items_cannot_be_read_is_told_where_they_were_asked_for() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, &tuning("dead_letters = true", "")).await;
    n8n.list(2, "w1", "trigger", "success", "09:00:10");
    world.polls(&[]).await;
    n8n.edit("w1", |workflow| workflow["activeVersion"]["nodes"][0]["onError"] = "continueRegularOutput".into());
    n8n.list(3, "w1", "trigger", "success", "09:01:10");
    assert_has!(world.rereads(&["Sync has a wrong count"]).await, "a count of the items that failed", "over 16 MiB");
}

#[tokio::test]
async fn a_node_that_fails_for_its_whole_batch_files_every_item() {
    let cases = [
        ("executeWorkflow", json!([{"item": 0}, {"item": 1}, {"item": 2}])),
        ("code", json!({"item": 0})),
        ("code", json!(null)),
    ];
    for (kind, paired) in cases {
        let n8n = hourly().await;
        let (mut world, _) = watch(Sqlite, &n8n, &tuning("dead_letters = true", "")).await;
        n8n.replay(2, "w1", "continue-regular-output", "09:00:10");
        {
            let mut data = n8n.data();
            let execution = data.executions.get_mut(&2).unwrap();
            execution["data"]["resultData"]["runData"]["Update contact"][0]["data"]["main"] =
                json!([[{"json": {"error": "bad batch"}, "pairedItem": paired}]]);
            let nodes = execution["workflowData"]["nodes"].as_array_mut().unwrap();
            nodes.iter_mut().find(|node| node["name"] == "Update contact").unwrap()["type"] =
                format!("n8n-nodes-base.{kind}").into();
        }
        assert_has!(world.polls(&["Sync: 3 new dead letters"]).await, "item 1", "item 2", "item 3", "bad batch");
    }
}

on_both! {
    async fn a_workflow_that_reports_under_its_own_name_reaches_the_monitor_that_tunes_it(backend) {
        let n8n = hourly().await;
        let tuning = "[[monitor]]\nname = 'Nightly'\nn8n.workflow = 'w1'\nexpect.min = 1\n\
            [[replay]]\nworkflow = 'Nightly'\nurl = '${TARGET}'\nconfirm = true";
        let (mut world, _) = watch(backend, &n8n, tuning).await;
        for (id, name) in [(2, "Sync"), (3, "Renamed")] {
            n8n.edit("w1", |workflow| workflow["name"] = name.into());
            world.rereads(&[]).await;
            world.report("runs", json!({"monitor": name, "rid": id, "total": 2})).await.ok();
            n8n.list(id, "w1", "trigger", "success", "09:01");
            world.polls(&[]).await;
        }
        let letter = format!("dead-letters/{}", world.file(json!({"workflow": "Renamed", "item_id": 1, "payload": 1})).await);
        world.post(&format!("{letter}/replay"), "").await;
        world.report("keys/commit", json!({"scope": "Renamed", "key": 1})).await.ok();
        assert_eq!(world.status(&letter).await, "resolved");
        n8n.list(4, "w1", "trigger", "success", "09:05");
        world.alerts().await;
        assert_has!(world.polls(&["Nightly has a wrong count"]).await, "no count");
    }
}

#[tokio::test]
async fn a_gap_excuses_a_workflow_that_only_its_heartbeat_shows() {
    let n8n = hourly().await;
    n8n.edit("w1", |workflow| workflow["settings"]["saveDataSuccessExecution"] = "none".into());
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    world.report("runs", json!({"monitor": "Sync", "rid": 2})).await.ok();
    world.polls(&[]).await;
    world.restart_after("150m").await;
    world.told(&["flowwatch was away, so 1 run is unconfirmed"]).await;
    world.polls_at("13:00", &["Sync is late"]).await;
}
