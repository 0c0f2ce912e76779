//! Which workflows become monitors, what they are called, and when their triggers are at fault.

use flowwatch::config::{Config, Place};
use serde_json::{Value, json};

use super::{N8n, at, cron, sample, schedule, watch, webhook};
use crate::support::{database::Backend::Sqlite, setup::Setup, visitor::Visitor, world::World};

/// An instance whose `Sync` runs on the hour, and last did at 09:00.
pub async fn hourly() -> N8n {
    let n8n = N8n::start().await;
    n8n.publish("w1", "Sync", &[cron("0 * * * *")]);
    n8n.list(1, "w1", "trigger", "success", "09:00");
    n8n
}

async fn slugs(world: &World) -> Vec<Value> {
    world.list("monitors").await.iter().map(|monitor| monitor["slug"].clone()).collect()
}

on_both! {
    async fn a_trigger_that_stops_is_late_whatever_else_runs(backend) {
        let n8n = hourly().await;
        n8n.publish("w2", "Hook", &[webhook()]);
        n8n.edit("w1", |workflow| workflow["tags"] = json!([{"name": "acme"}]));
        let (mut world, summary) = watch(backend, &n8n, "editor_url = 'https://n8n.example.com/'").await;
        assert_has!(summary, "Hook: event-driven", "Sync: ");
        let monitor = world.get("monitors/sync").await;
        assert_eq!([&monitor["status"], &monitor["n8n"]["instance"], &monitor["n8n"]["workflow_id"]], ["ok", "prod", "w1"]);
        assert_eq!(monitor["tags"], json!(["acme", "prod"]));
        n8n.list(2, "w1", "manual", "success", "10:00");
        n8n.list(3, "w1", "webhook", "success", "10:00");
        world.polls_at("10:59", &[]).await;
        assert_has!(world.polls(&["Sync is late"]).await, "a run by 2027-01-04 11:00:00 UTC", "no run since 2027-01-04 09:00:00");
        assert_has!(json!(world.setup.slack.accepted()), "https://n8n.example.com/workflow/w1");
        n8n.list(4, "w1", "webhook", "success", "11:00:30");
        world.polls(&[]).await;
        n8n.list(5, "w1", "trigger", "running", "12:00");
        world.polls_at("12:01", &["Sync has recovered"]).await;
        assert_eq!(world.rids("sync").await, ["3", "4"]);
    }

    async fn a_workflow_is_known_by_its_id(backend) {
        let n8n = hourly().await;
        n8n.publish("w2", "Sync", &[webhook()]);
        n8n.publish("w3", "Backup", &[webhook()]);
        let (mut world, _) = watch(backend, &n8n, "[[monitor]]\nname = 'Backup'").await;
        assert_eq!(slugs(&world).await, ["backup", "backup-w3", "sync", "sync-w2"]);
        n8n.list(2, "w1", "trigger", "success", "09:00:30");
        world.polls(&[]).await;
        n8n.edit("w1", |workflow| workflow["name"] = "CRM import".into());
        world.rereads(&[]).await;
        assert_eq!(world.rids("crm-import").await, ["2"]);
        let pushed = json!({"workflow": {"id": "w2", "name": "Sync"}, "execution": {"id": "3", "error": {"message": "no"}}});
        world.report("errors", pushed).await.ok();
        n8n.list(3, "w2", "webhook", "error", "09:02:30");
        world.polls(&["Workflow Failed"]).await;
        assert_eq!(world.list("errors?workflow=sync-w2").await[0]["count"], 1);
        n8n.data().workflows.remove("w1");
        n8n.publish("w4", "CRM import", &[webhook()]);
        assert_has!(world.rereads(&["CRM import is no longer watched"]).await, "deleted");
        assert_eq!(world.get("monitors/crm-import").await["n8n"]["workflow_id"], "w4");
        world.reload("").await;
        assert!(slugs(&world).await.is_empty() && world.list("checks").await.is_empty());
    }
}

#[tokio::test]
async fn switching_off_is_an_incident_and_archiving_or_ignoring_ends_the_watch() {
    let n8n = hourly().await;
    for (id, name) in [("w2", "Hook"), ("w3", "Scratch 1"), ("w4", "Draft")] {
        n8n.publish(id, name, &[webhook()]);
    }
    n8n.edit("w4", |workflow| workflow["active"] = false.into());
    let (mut world, _) = watch(Sqlite, &n8n, "ignore = ['Scratch *', 'tag:dev']").await;
    assert_eq!(slugs(&world).await, ["hook", "sync"]);
    n8n.list(2, "w3", "webhook", "error", "09:00:30");
    n8n.edit("w1", |workflow| workflow["active"] = false.into());
    world.rereads(&["Sync is inactive"]).await;
    n8n.edit("w1", |workflow| workflow["active"] = true.into());
    world.polls_at("14:30", &["Sync has recovered"]).await;
    assert_eq!(world.get("monitors/sync").await["due_at"], "2027-01-04T15:00:00Z");
    n8n.edit("w1", |workflow| (workflow["active"], workflow["isArchived"]) = (false.into(), true.into()));
    n8n.edit("w2", |workflow| workflow["tags"] = json!([{"name": "dev"}]));
    assert_has!(
        world.rereads(&["Sync is no longer watched", "Hook is no longer watched"]).await,
        "archived",
        "ignored"
    );
    world.polls(&[]).await;
}

#[tokio::test]
async fn a_workflow_that_paging_skips_is_not_taken_for_deleted() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    let empty = crate::support::fake::Answer::new(200, json!({"data": [], "nextCursor": null}));
    n8n.data().meddle = Some(Box::new(move |_, path| path.contains("/workflows?").then(|| empty.clone())));
    world.rereads(&[]).await;
    assert_eq!(slugs(&world).await, ["sync"]);
}

#[tokio::test]
async fn an_invalid_schedule_is_reported_until_it_is_corrected() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.data().workflows.insert("BmNCTIKt3e4FelfJ".into(), sample("n8n/api-workflow-trigger-never-started"));
    assert_has!(world.rereads(&["Bad cron has an invalid schedule"]).await, "\"61 * * * *\"", "Schedule Trigger");
    world.polls(&[]).await;
    n8n.publish("BmNCTIKt3e4FelfJ", "Bad cron", &[cron("1 * * * *")]);
    world.rereads(&["Bad cron has recovered"]).await;
}

#[tokio::test]
async fn the_first_poll_reports_what_is_dead_for_certain_and_no_old_failure() {
    let n8n = N8n::start().await;
    for (id, name, line) in
        [("a", "Dead", "0 5 * * *"), ("b", "Pruned", "0 0 3 * *"), ("c", "Republished", "0 5 * * *")]
    {
        n8n.publish(id, name, &[cron(line)]);
    }
    n8n.edit("c", |workflow| {
        let history = json!([{"event": "activated", "createdAt": at("06:00")}, {"createdAt": "2027-01-02T00:00:00Z"}]);
        workflow["activeVersion"]["workflowPublishHistory"] = history;
    });
    n8n.publish("d", "Hook", &[webhook()]);
    // An annotated execution, which outlived the pruning of those after it.
    n8n.list(1, "d", "webhook", "success", "00:00");
    n8n.data().executions.get_mut(&1).unwrap()["startedAt"] = "2027-01-02T16:00:00Z".into();
    n8n.list(5000, "d", "webhook", "success", "04:00");
    n8n.list(5001, "d", "webhook", "error", "08:00");
    let mut world = World::start(Sqlite, &n8n.config("")).await;
    let told = world.told(&["prod is connected: watching 4 workflows", "Dead is late"]).await;
    assert_has!(told, "Hook: its last run failed", "a run by 2027-01-04 06:00:00 UTC");
    assert_eq!(world.status("monitors/hook").await, "failed");
    assert!(world.list("errors").await.is_empty());
    n8n.list(5002, "d", "webhook", "success", "09:00:30");
    world.polls(&["Hook has recovered"]).await;
    assert_eq!(world.status("monitors/hook").await, "ok");
}

#[tokio::test]
async fn the_zone_is_learned_from_a_run_and_until_then_only_the_longest_gap_is_assumed() {
    let n8n = N8n::start().await;
    n8n.publish("w1", "Daily", &[schedule(json!({"triggerAtHour": 9}))]);
    n8n.edit("w1", |workflow| workflow["settings"] = json!({"timezone": "DEFAULT"}));
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    assert_eq!(world.get("monitors/daily").await["schedule"], "at least every 1d 1h");
    n8n.replay(1, "w1", "loop", "14:00:46");
    world.polls_at("14:01", &[]).await;
    let monitor = world.get("monitors/daily").await;
    assert_eq!(
        [&monitor["schedule"], &monitor["due_at"]],
        ["cron 0 9 * * * (America/New_York)", "2027-01-05T14:00:00Z"]
    );
    n8n.replay(2, "w1", "loop", "14:20");
    let moved = n8n.data().executions[&2].to_string().replace("America/New_York", "Europe/Berlin");
    n8n.data().executions.insert(2, moved.parse().unwrap());
    world.polls_at("14:21", &[]).await;
    assert_eq!(world.get("monitors/daily").await["schedule"], "cron 0 9 * * * (Europe/Berlin)");
}

#[tokio::test]
async fn what_cannot_be_judged_is_named_once_and_in_every_digest() {
    let n8n = hourly().await;
    n8n.data().workflows.insert("r6A8lUpzbry9aIWM".into(), sample("n8n/api-workflows-published")["data"][0].clone());
    let (mut world, summary) =
        watch(Sqlite, &n8n, "[[monitor]]\nname = 'Child'\nevery = '9d'\ndepends_on = 'Hourly sync'").await;
    assert_has!(summary, "Unwatched:\nHourly sync: its successes are not saved");
    n8n.publish("w1", "Sync", &[cron("={{ $vars.when }}")]);
    assert_has!(world.rereads(&["Sync is unwatched"]).await, "its schedule is an expression");
    n8n.list(2, "w1", "trigger", "error", "20:00");
    world.polls_at("23:00", &["Workflow Failed"]).await;
    let monitor = world.get("monitors/hourly-sync").await;
    assert_eq!(monitor["status"], "unwatched");
    assert_has!(monitor["reason"], "not saved");
    assert_eq!(world.get("digest").await["unwatched"]["count"], 2);
    assert_has!(
        world.cli(&["status"]).await.ok(),
        "unwatched  Hourly sync",
        "Hourly sync is unwatched: its successes",
        "prod"
    );
    let visitor = Visitor::admin(&world).await;
    assert_has!(visitor.page("").await, "1 unwatched", "its successes are not saved", "checks/prod");
    assert_has!(
        visitor.page("monitors/hourly-sync").await,
        "It cannot be judged: its successes",
        "/workflow/r6A8lUpzbry9aIWM"
    );
    assert_has!(visitor.page("checks/prod").await, "Active workflows");
    world.ping("child/fail").await;
    world.pass("2s").await;
    world.told(&["Child failed"]).await;
}

#[tokio::test]
async fn an_instance_that_saves_no_successes_is_said_once_and_nothing_is_late() {
    let n8n = N8n::start().await;
    n8n.publish("w1", "Sync", &[cron("0 * * * *")]);
    n8n.publish("w2", "Report", &[cron("30 * * * *")]);
    n8n.list(1, "w1", "manual", "success", "08:59");
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    assert_has!(
        world.polls_at("10:30", &["prod may not be saving successful runs"]).await,
        "EXECUTIONS_DATA_SAVE",
        "Report"
    );
    world.polls_at("12:00", &[]).await;
    assert_eq!(world.status("monitors/sync").await, "unwatched");
    n8n.list(9, "w1", "trigger", "success", "13:00");
    world.polls_at("13:01", &[]).await;
    world.polls_at("14:30", &["Report is late"]).await;
}

#[tokio::test]
async fn a_tuning_is_followed_by_id_and_one_that_matches_none_or_several_alerts_once() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.publish("w2", "Twin", &[webhook()]);
    n8n.publish("w3", "Twin", &[webhook()]);
    let tuning =
        |name, workflow| format!("[[monitor]]\nname = '{name}'\ngrace = '5m'\nn8n = {{ workflow = '{workflow}' }}\n");
    world.reload(&n8n.config(&[tuning("CRM", "sync"), tuning("A", "Twin"), tuning("B", "Nope")].concat())).await;
    let titles = ["prod has no workflow for the monitor A", "prod has no workflow for the monitor B"];
    assert_has!(world.told(&titles).await, "w2, w3", "\"Nope\" is the name or id of none");
    n8n.edit("w1", |workflow| workflow["name"] = "Renamed".into());
    world.polls_at("10:04", &[]).await;
    world.polls(&["CRM is late"]).await;
}

#[tokio::test]
async fn an_event_driven_workflow_can_be_given_a_longest_silence() {
    let n8n = N8n::start().await;
    let odd = json!({"name": 7, "typeVersion": [1], "onError": false, "disabled": "no"});
    n8n.publish("w1", "Hook", &[webhook(), odd]);
    n8n.list(1, "w1", "webhook", "success", "01:00");
    n8n.list(2, "w1", "webhook", "success", "08:00");
    let (mut world, _) = watch(Sqlite, &n8n, "[[monitor]]\nname = 'Hook'\nn8n = {}\nevery = '4h'\ngrace = '0s'").await;
    n8n.list(3, "w1", "webhook", "success", "12:00");
    world.polls_at("15:59", &[]).await;
    world.polls(&["Hook is late"]).await;
}

#[tokio::test]
async fn a_bad_setting_is_named_and_the_key_is_not() {
    let table = "[[n8n]]\nurl = 'http://127.0.0.1:1'\napi_key = 'secret-key-123'\n";
    let setup = Setup::new(Sqlite, "").await;
    for (config, fault) in [
        ("[[monitor]]\nname = 'A'\nexpect = { node = 'X' }".to_owned(), "line 3: monitor.expect.node = 'X': needs n8n"),
        ("[[monitor]]\nname = 'A'\nn8n = {}".into(), "needs an [[n8n]] table"),
        (format!("{table}[[monitor]]\nname = 'A'\nn8n = {{ instance = 'x' }}"), "instance = 'x': must be one of n8n"),
        (format!("{table}{table}"), "has the same slug"),
        (format!("{table}every = '0s'"), "n8n.every = '0s'"),
        (table.replace("'secret-key-123'", "\"secret-key-123\\n4\""), "n8n.api_key: must be a key"),
    ] {
        setup.configure(&config);
        let error = Config::load(&setup.place()).unwrap_err().to_string();
        assert_has!(error, fault);
        assert!(!error.contains("secret-key"));
    }
    let place = Place { file: None, environment: [("FLOWWATCH_N8N_URL".into(), "http://127.0.0.1:1".into())].into() };
    assert_has!(Config::load(&place).unwrap_err(), "FLOWWATCH_N8N_API_KEY");
}

#[tokio::test]
async fn a_tuning_follows_its_workflow_through_a_rename_and_the_archive() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "[[monitor]]\nname = 'Tuned'\nn8n.workflow = 'Sync'").await;
    n8n.edit("w1", |workflow| (workflow["name"], workflow["isArchived"]) = ("Renamed".into(), true.into()));
    world.rereads(&["Tuned is no longer watched"]).await;
    n8n.edit("w1", |workflow| workflow["isArchived"] = false.into());
    world.rereads(&[]).await;
    assert_eq!(world.list("monitors").await.iter().map(|monitor| &monitor["name"]).collect::<Vec<_>>(), ["Tuned"]);
}
