//! The error log: reading failures, grouping them, and telling of them.

use serde_json::{Value, json};

use crate::support::{
    database::{self, Backend::Sqlite},
    world::World,
};

const FAILED: &str = "Workflow Failed";

/// What a real n8n's Error Trigger sent.
fn sample(name: &str) -> Value {
    let path = format!("{}/tests/samples/error-trigger/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

async fn fail(world: &World, message: &str) {
    world.report("errors", json!({"workflow": "Sync", "node": "Fetch", "message": message})).await.ok();
}

on_both! {
    async fn n8ns_bodies_are_taken_as_they_are_and_each_counts_once(backend) {
        let world = World::start(backend, "").await;
        let cases = [
            ("http-401", "auth", "Update contact", "Authorization failed"),
            ("http-422", "permanent", "Update contact", "Your request is invalid"),
            ("http-429", "transient", "Update contact", "too many requests"),
            ("http-503", "transient", "Update contact", "Service unavailable"),
            ("http-timeout", "transient", "Call API", "connection was aborted"),
            ("code-throw", "unknown", "Validate", "Invoice 4711 has no total"),
            ("crash", "unknown", "Call", "n8n stopped while the workflow was running"),
            ("poll-failure", "unknown", "RSS Feed Trigger", "NodeOperationError"),
            ("activation-failure", "transient", "RSS Feed Trigger", "status code 503"),
            ("failed-retry", "transient", "Call", "Service unavailable"),
        ];
        for (name, class, node, message) in cases {
            world.report("errors", sample(name)).await.ok();
            let id = world.report("errors", sample(name)).await.ok()["id"].clone();
            let error = world.get(&format!("errors/{id}")).await;
            assert_eq!([&error["workflow"], &error["class"], &error["node"]], [&sample(name)["workflow"]["name"], &json!(class), &json!(node)]);
            assert_eq!([&error["count"], &error["retry_count"]], [1, i32::from(name == "failed-retry")], "{name}");
            assert_has!(error["occurrences"][0]["message"], message);
        }
    }

    async fn a_thousand_failures_that_differ_in_ids_are_one_alert_and_another_among_them_gets_its_own(backend) {
        let mut world = World::start(backend, "").await;
        let mut random = fastrand::Rng::with_seed(1);
        let mut message = |n| if n == 500 { "quota exhausted".into() } else { format!("order {n} ({:08x}) not found", random.u32(..)) };
        let failures: Vec<_> = (0..1001).map(|n| json!({"workflow": "Sync", "message": message(n)})).collect();
        world.report("errors", json!(failures)).await.ok();
        assert_has!(world.told(&[FAILED, FAILED]).await, "order 0", "quota exhausted");
        assert_eq!(world.list("errors?workflow=sync").await.iter().map(|error| &error["count"]).collect::<Vec<_>>(), [1, 1000]);
        assert_has!(world.told_after("1h", &[FAILED]).await, "999 more times");
    }

    async fn a_batch_is_logged_as_its_entries_would_be_one_by_one(backend) {
        let mut failures = vec![sample("http-401"), sample("http-401"), sample("http-429"), sample("failed-retry")];
        failures.extend(["parent", "child", "parent"].map(|part| sample("subworkflow")[part][0].clone()));
        failures.extend("a b a c d e f g a g".split(' ').map(|word| json!({"workflow": "Sync", "message": format!("no {word}")})));
        let mut logged = Vec::new();
        for size in [1, 5, failures.len()] {
            let mut world = World::start(backend, "").await;
            let mut ids = Vec::new();
            for batch in failures.chunks(size) {
                ids.extend(world.report("errors", json!(batch)).await.ok()["items"].as_array().unwrap().clone());
            }
            world.pass("2h").await;
            let alerts: Vec<_> = world.alerts().await.iter().map(|alert| alert["detail"].clone()).collect();
            logged.push((ids, world.list("errors").await, alerts));
        }
        assert_eq!((logged[0].1.len(), logged[0].2.len()), (11, 10));
        assert_eq!([&logged[1], &logged[2]], [&logged[0]; 2]);
    }

    async fn a_resolved_error_that_returns_alerts_at_once_with_its_notes(backend) {
        let mut world = World::start(backend, "").await;
        fail(&world, "boom").await;
        fail(&world, "boom").await;
        world.cli(&["errors", "note", "1", "raised", "the limit"]).await.ok();
        world.cli(&["errors", "resolve", "1"]).await.ok();
        world.pass("2h").await;
        world.told(&[FAILED]).await;
        assert_has!(world.cli(&["errors", "list", "--status", "resolved"]).await.ok(), "resolved  Sync      Fetch  unknown  2");
        fail(&world, "boom").await;
        assert_has!(world.told(&[FAILED]).await, "has returned", "Notes:\nraised the limit");
        assert_has!(world.cli(&["errors", "show", "1"]).await.ok(), "status         failed", "count          3");
    }
}

#[tokio::test]
async fn the_alert_has_the_workflow_node_error_time_and_a_button_and_no_secret_is_stored() {
    let world = World::start(Sqlite, "").await;
    world.report("errors", sample("http-inline-secrets")).await.ok();
    world.settle().await;
    let blocks = &world.setup.slack.accepted()[0]["blocks"];
    assert_eq!(blocks[0]["text"]["text"], "Workflow Failed: Inline secrets at Call API: HTTP 401: invalid_token");
    assert_has!(
        blocks[1],
        "Workflow: Inline secrets",
        "Failed Node: ",
        "Error: Authorization failed",
        "Time: <!date^1798902062^"
    );
    assert_has!(blocks, "Renew the credential", "View Execution opens 127.0.0.1");
    assert_eq!(blocks[3]["elements"][0]["url"], sample("http-inline-secrets")["execution"]["url"]);
    database::execute(&world.setup.database, "PRAGMA wal_checkpoint(TRUNCATE)").await;
    let stored = std::fs::read(world.setup.database.trim_start_matches("sqlite://")).unwrap();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("Authorization failed") && !stored.contains("example-"));
}

#[tokio::test]
async fn no_kind_of_id_splits_an_error() {
    let world = World::start(Sqlite, "").await;
    let mut random = fastrand::Rng::with_seed(2);
    let mut text = |length| String::from_iter(std::iter::repeat_with(|| random.alphanumeric()).take(length));
    let mut failures = Vec::new();
    for n in 0..1000 {
        // The first has a digit, which shows where the id stands.
        let code = if n == 0 { "7ZKQWX".into() } else { text(6).to_uppercase() };
        let long = text(14);
        let messages = [
            format!("Order {n} not found"),
            format!("Query returned {n} rows"),
            format!("HTTPError: no such customer: cus_{long}"),
            format!("no record rec{long}"),
            format!("no booking {code}"),
            format!("cannot open /tmp/tmp{}", code.to_lowercase()),
        ];
        failures.extend(messages.map(|message| json!({"workflow": "Sync", "message": message})));
    }
    world.report("errors", json!(failures)).await.ok();
    let errors = world.list("errors").await;
    assert!(errors.len() == 6 && errors.iter().all(|error| error["class"] == "unknown"), "{errors:#?}");
}

#[tokio::test]
async fn a_link_is_kept_only_if_it_is_http() {
    let world = World::start(Sqlite, "").await;
    for (n, url) in ["javascript:alert(1)", "https://user:pw@n8n.example/1"].iter().enumerate() {
        world.report("errors", json!({"workflow": n, "message": "boom", "url": url})).await.ok();
    }
    assert_eq!(
        world.list("errors").await.iter().map(|error| error["url"].as_str()).collect::<Vec<_>>(),
        [Some("https://n8n.example/1"), None]
    );
}

#[tokio::test]
async fn a_429_and_a_401_from_one_node_are_two_errors_and_a_top_level_message_wins() {
    let world = World::start(Sqlite, "").await;
    for name in ["http-429", "http-401"] {
        let mut body = sample(name);
        body["workflow"] = json!({"id": "w", "name": "Sync"});
        body["message"] = json!("the request failed");
        world.report("errors", body).await.ok();
    }
    let errors = world.list("errors").await;
    assert_eq!(
        errors.iter().map(|error| [&error["class"], &error["message"]]).collect::<Vec<_>>(),
        [["auth", "the request failed"], ["transient", "the request failed"]]
    );
}

#[tokio::test]
async fn a_parents_failure_and_its_sub_workflows_are_one_error_in_either_order() {
    for (order, named) in
        [(["child", "parent", "parent"], "Workflow: Child"), (["parent", "child", "child"], "Workflow: Parent")]
    {
        let mut world = World::start(Sqlite, "").await;
        for part in order {
            world.report("errors", &sample("subworkflow")[part][0]).await.ok();
        }
        world.pass("3h").await;
        assert_has!(world.told(&[FAILED]).await, named);
        assert_eq!(
            (world.list("errors").await.len(), world.get("errors/1").await["occurrences"].as_array().unwrap().len()),
            (1, 2)
        );
    }
}

#[tokio::test]
async fn the_quiet_time_doubles_while_repeats_keep_coming_and_starts_again_when_they_stop() {
    let mut world = World::start(Sqlite, "alerts.remind_every = '5h'").await;
    fail(&world, "boom").await;
    world.told(&[FAILED]).await;
    for quiet in ["1h", "2h", "4h", "5h", "5h"] {
        fail(&world, "boom").await;
        world.told_after(quiet, &[FAILED]).await;
    }
    world.pass("6h").await;
    fail(&world, "boom").await;
    world.told(&[FAILED]).await;
    fail(&world, "boom").await;
    world.told_after("1h", &[FAILED]).await;
}

#[tokio::test]
async fn after_five_new_errors_of_one_workflow_the_rest_are_told_together() {
    let mut world = World::start(Sqlite, "").await;
    for _night in 0..2 {
        for word in ["one", "two", "three", "four", "five", "six", "seven", "eight"] {
            fail(&world, word).await;
        }
        world.told(&[FAILED; 5]).await;
        assert_has!(world.told_after("1h", &[FAILED]).await, "3 errors", "Fetch: six", "Fetch: eight");
        world.pass("23h").await;
    }
}
