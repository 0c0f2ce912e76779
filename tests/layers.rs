//! Tuning without a file: the order of the layers, the API and commands that change them, and the export.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{database::Backend::Sqlite, setup::INGEST, world::World};

/// Each key in force, as `key=value (source)`.
async fn settings(world: &World, slug: &str) -> Vec<String> {
    let monitor = world.get(&format!("monitors/{slug}")).await;
    let line = |(key, setting): (&String, &Value)| {
        format!("{key}={} ({})", setting["value"], setting["source"]).replace('"', "")
    };
    monitor["settings"].as_object().unwrap().iter().map(line).collect()
}

async fn refused(world: &World, slug: &str, patch: Value) -> String {
    let reply = world.call(Method::PATCH, &format!("monitors/{slug}"), patch).await;
    format!("{} {}", reply.status, reply.json()["detail"].as_str().unwrap())
}

const DEFAULTS: &str = "
    [[defaults]]\nmatch = 'tag:critical'\nurgent = true\ntolerate = 1
    [[defaults]]\nmatch = 'acme*'\ntags = ['critical']
    [[defaults]]\nmatch = '*'\ngrace = '5m'\ntolerate = 2\nmax_runtime = '9m'\nexpect.node = 'Send'\n";

on_both! {
    async fn each_key_comes_from_the_strongest_layer_that_has_it(backend) {
        let mut world = World::start(backend, DEFAULTS).await;
        world.ping("acme-sync?every=1h&grace=10m").await;
        let registered = [
            "every=1h (ping)", "grace=10m (ping)", "max_runtime=9m (defaults)", "tags=[critical] (defaults)",
            "tolerate=1 (defaults)", "urgent=true (defaults)",
        ];
        assert_eq!(settings(&world, "acme-sync").await, registered);

        let changed = world.patch("monitors/acme-sync", json!({"cron": "0 12 * * *", "tags": "small"})).await;
        assert_eq!(changed["deadline_at"], "2027-01-04T12:10:00Z");
        world.ping("acme-sync?every=2h&tags=other").await;
        world.restart_after("1s").await;
        let tuned = [
            "cron=0 12 * * * (dashboard)", "grace=5m (defaults)", "max_runtime=9m (defaults)", "tags=[small] (dashboard)",
            "tolerate=2 (defaults)",
        ];
        assert_eq!(settings(&world, "acme-sync").await, tuned);

        world.reload("[[monitor]]\nname = 'Acme sync'\nevery = '3h'").await;
        assert_eq!(settings(&world, "acme-sync").await, ["every=3h (file)", "tags=[small] (dashboard)"]);
        for patch in [json!({"every": "1m"}), json!({"cron": "@daily"}), json!({"every": null, "urgent": true})] {
            assert_has!(refused(&world, "acme-sync", patch).await, "409 ", "flowwatch.toml");
        }
        world.patch("monitors/acme-sync", json!({"cron": null, "tags": null})).await;
        world.reload("[[monitor]]\nname = 'Acme sync'").await;
        assert_eq!(settings(&world, "acme-sync").await, ["every=2h (ping)", "tags=[other] (ping)"]);
        world.told(&[]).await;
        world.told_after("4h", &["Acme sync is late"]).await;
    }

    async fn a_monitor_is_added_paused_and_deleted(backend) {
        let mut world = World::start(backend, "[[monitor]]\nname = 'Kept'").await;
        let new = json!({"name": "Backup", "every": "1h", "expect": {"min": 1}});
        assert_eq!(world.post("monitors", &new).await["origin"], "dashboard");
        assert_eq!(world.call(Method::POST, "monitors", &new).await.status, 409);
        world.reload("[[monitor]]\nname = 'Kept'").await;
        world.told_after("2h", &["Backup is late"]).await;

        let paused = world.patch("monitors/backup", json!({"paused": true})).await;
        assert_eq!([&paused["status"], &paused["due_at"], &paused["deadline_at"]], [&json!("paused"), &Value::Null, &Value::Null]);
        world.told(&["Backup is paused"]).await;
        world.ping("backup/fail").await;
        world.ping("backup/start").await;
        world.report("errors", json!({"workflow": "backup", "message": "no luck"})).await.ok();
        world.restart_after("3h").await;
        world.pass("5h").await;
        world.told(&[]).await;
        assert_eq!(world.list("monitors/backup/runs").await.len(), 1);
        assert_eq!(world.get("digest").await["unwatched"]["lines"], json!(["Backup: it is paused"]));

        world.patch("monitors/backup", json!({"paused": false})).await;
        assert_eq!(settings(&world, "backup").await, ["every=1h (dashboard)", "expect.min=1 (dashboard)"]);
        assert_has!(world.alerts().await[0]["detail"], "no luck");
        world.told_after("2h", &["Backup is late"]).await;

        let kept = world.call(Method::DELETE, "monitors/kept", "").await;
        assert_has!(format!("{} {}", kept.status, kept.text), "409 ", "flowwatch.toml");
        world.call(Method::DELETE, "monitors/backup", "").await.ok();
        world.ping("backup?create=1").await;
        assert_eq!(settings(&world, "backup").await, ["every=1d (ping)"]);
    }

    async fn a_parent_from_any_layer_holds_alerts_back_and_a_circle_holds_none(backend) {
        let mut world = World::start(backend, "").await;
        for name in ["db", "job"] {
            world.post("monitors", json!({"name": name})).await;
        }
        world.patch("monitors/job", json!({"depends_on": "DB"})).await;
        assert_has!(refused(&world, "db", json!({"depends_on": ["job"]})).await, "400 depends_on: leads back");
        assert_has!(refused(&world, "db", json!({"depends_on": ["jbo"]})).await, "there is no monitor or check jbo");
        world.ping("db/fail").await;
        world.ping("job/fail").await;
        world.pass("5m").await;
        world.told(&["db failed"]).await;
        world.ping("db").await;
        world.pass("5m").await;
        world.told(&["db has recovered", "job failed"]).await;

        world.reload("[[defaults]]\nmatch = '*'\ndepends_on = 'job'").await;
        world.ping("db/fail").await;
        world.pass("5m").await;
        world.told(&["db failed"]).await;
    }
}

#[tokio::test]
async fn a_bad_change_names_its_key_and_changes_nothing() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'\nexpect.max = 5").await;
    let cases = [
        (json!({"urgent": true, "evry": "1h"}), "evry: unknown key; expected one of every"),
        (json!({"expect": {"mni": 1}}), "expect.mni: unknown key; expected one of expect.node"),
        (json!({"every": 60}), "every: must be a duration in quotes"),
        (json!({"every": "1h", "cron": "@daily"}), "cron: set either every or cron"),
        (json!({"expect": 1}), "expect: must be a table"),
        (json!({"expect.min": 6}), "expect.min: contradicts"),
        (json!({"expect": {"node": "Send"}}), "expect.node: is only for a workflow"),
        (json!({"uuid": "x"}), "uuid: can only be set in the file"),
        (json!({"fail_on": INGEST}), "fail_on: looks like a secret"),
        (json!({"tags": vec!["a"; 101]}), "tags: must be at most 100"),
    ];
    for (patch, why) in cases {
        assert_has!(refused(&world, "job", patch).await, format!("400 {why}"));
    }
    assert_eq!(settings(&world, "job").await, ["expect.max=5 (file)"]);
    assert_has!(refused(&world, "nobody", json!({})).await, "404 ");
}

#[tokio::test]
async fn defaults_give_way_to_a_monitors_own_limits_and_fill_in_a_schedule() {
    let defaults = "[[defaults]]\nmatch = '*'\nevery = '2h'\nexpect.min = 10\n";
    let world =
        World::start(Sqlite, &format!("{defaults}[[monitor]]\nname = 'Few'\ncron = '@daily'\nexpect.max = 5")).await;
    assert_eq!(settings(&world, "few").await, ["cron=@daily (file)", "expect.max=5 (file)"]);
    world.ping("few?every=1m&grace=1s&total=1").await;
    assert_eq!(world.get("monitors/few").await["deadline_at"], "2027-01-05T01:00:00Z");
    world.ping("new?create=1&total=10").await;
    assert_eq!(settings(&world, "new").await, ["every=2h (defaults)", "expect.min=10 (defaults)"]);
}

/// It gives every key a value, so a key that is added must work here too.
#[tokio::test]
async fn every_key_is_set_by_the_command_and_comes_back_from_the_export_as_a_file() {
    use flowwatch::domain::layers::{Input, KEYS};
    let world = World::start(Sqlite, "").await;
    let name = "Say \"${HI}\" \\ ü";
    world.cli(&["monitor", "add", name]).await.ok();
    world.cli(&["exec", "database", "--every", "1d", "--tag", "a", "--tag", "b", "--", "true"]).await.ok();
    assert_eq!(world.get("monitors/database").await["tags"], json!(["a", "b"]));
    let rules = async || {
        let mut db = world.app.store.read().await.unwrap();
        db.subject(flowwatch::domain::subject::Type::Monitor, "say-hi-ü").await.unwrap().unwrap().rules
    };
    for key in KEYS.iter().filter(|key| !key.needs_n8n) {
        let before = rules().await;
        let example = if key.input == Input::Flag { "true" } else { key.example };
        let said = world.cli(&["monitor", "set", name, &format!("{}={example}", key.name)]).await.ok();
        assert_has!(said, key.name, "dashboard");
        assert_ne!(rules().await, before, "{}", key.name);
    }
    let tuned = rules().await;
    let export = world.cli(&["monitor", "export"]).await.ok();
    assert!(!export.contains("name = \"database\""), "{export}");
    world.cli(&["monitor", "delete", name]).await.ok();
    world.reload(&export).await;
    assert_eq!(rules().await, tuned);
    assert_has!(world.cli(&["monitor", "set", name, "grace=1h"]).await.failed(), "grace is set by", "flowwatch.toml");
}
