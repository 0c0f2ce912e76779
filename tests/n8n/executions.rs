//! Each execution becomes a run, and each failure an error, exactly once.

use serde_json::json;

use super::{N8n, at, discovery::hourly, sample, watch, webhook};
use crate::support::{database::Backend::Sqlite, fake::Answer, world::World};

on_both! {
    async fn executions_count_once_in_whatever_order_they_end(backend) {
        let n8n = hourly().await;
        let (mut world, _) = watch(backend, &n8n, "").await;
        for (id, status) in [(2, "running"), (3, "waiting"), (4, "new"), (5, "running"), (7, "success")] {
            n8n.list(id, "w1", "webhook", status, "09:00:30");
        }
        world.polls(&[]).await;
        // It was in neither list: it started after the running were listed, and was hidden from the others.
        n8n.list(6, "w1", "webhook", "success", "09:01:10");
        world.polls(&[]).await;
        for id in 10..310 {
            n8n.list(id, "w1", "manual", "success", "09:02:10");
        }
        world.pass("4m").await;
        world.restart_after("10m").await;
        n8n.data().executions.remove(&5);
        for (id, ended) in [(4, "09:10"), (2, "09:11"), (3, "09:12")] {
            n8n.list(id, "w1", "webhook", "success", ended);
        }
        world.pass("4m").await;
        assert_eq!(world.rids("sync").await, ["7", "6", "4", "2", "3"]);
        let before = n8n.requests(0).len();
        world.polls(&[]).await;
        let by_id: Vec<_> = n8n.requests(before).into_iter().filter(|path| path.contains("/executions/")).collect();
        assert!(matches!(&by_id[..], [next] if next.contains("/310")), "nothing is still looked for: {by_id:?}");
    }

    async fn a_failure_is_one_alert_by_push_and_by_poll_and_then_a_recovery(backend) {
        let n8n = hourly().await;
        let pushed = sample("error-trigger/http-422");
        let (id, execution) = (pushed["workflow"]["id"].as_str().unwrap(), pushed["execution"]["id"].as_str().unwrap());
        n8n.publish(id, "Contacts", &[webhook()]);
        let (mut world, _) = watch(backend, &n8n, "").await;
        world.report("errors", &pushed).await.ok();
        world.told(&["Workflow Failed"]).await;
        n8n.list(execution.parse().unwrap(), id, "webhook", "error", "09:00");
        world.polls_at("09:05", &[]).await;
        assert_eq!(world.status("monitors/contacts").await, "failed");
        assert_eq!(world.list("errors").await.iter().map(|error| &error["count"]).collect::<Vec<_>>(), [1]);
        n8n.list(900, id, "retry", "success", "09:05:30");
        world.polls(&["Contacts has recovered"]).await;
        // People believe that all is well, so the error's return is news although it is in its quiet time.
        n8n.list(901, id, "retry", "error", "09:06:10");
        n8n.list(902, id, "webhook", "success", "09:06:20");
        world.polls(&["Workflow Failed", "Contacts has recovered"]).await;
        assert_eq!(world.list("errors").await[0]["retry_count"], 1);
    }
}

#[tokio::test]
async fn a_polled_failure_names_its_node_and_resolving_its_error_ends_the_incident() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "[alerts]\nremind_every = '5m'").await;
    n8n.list(2, "w1", "trigger", "error", "09:00:30");
    assert_has!(
        world.polls(&["Workflow Failed"]).await,
        "Update contact",
        "Your request is invalid",
        "Validation failed"
    );
    world.polls_at("09:30", &["Reminder: Sync failed"]).await;
    let error = &world.list("errors").await[0];
    assert_eq!(error["url"], format!("{}/workflow/w1/executions/2", n8n.server.url));
    assert!(!json!(world.setup.slack.accepted()).to_string().contains("ada@example.com"));
    world.patch(&format!("errors/{}", error["id"]), json!({"status": "resolved"})).await;
    assert_has!(world.told(&["Sync has recovered"]).await, "its error was marked resolved");
}

#[tokio::test]
async fn time_outs_crashes_and_failed_polls_are_errors_and_a_stop_by_hand_is_nothing() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    for (id, error, timeout) in [(2, json!({"reason": "manual"}), -1), (3, json!(null), -1), (7, json!(null), 60)] {
        n8n.replay(id, "w1", "zero-items", "09:00:30");
        let mut data = n8n.data();
        let execution = data.executions.get_mut(&id).unwrap();
        execution["status"] = "canceled".into();
        execution["data"]["resultData"]["error"] = error;
        execution["workflowData"]["settings"]["executionTimeout"] = timeout.into();
    }
    n8n.list(4, "w1", "manual", "error", "09:00:40");
    assert_has!(world.polls(&["Workflow Failed"]).await, "timed out", "Fetch orders");
    n8n.replay(5, "w1", "crashed", "09:00:10");
    assert_has!(world.polls(&["Workflow Failed"]).await, "Workflow did not finish", "Failed Node: Call");
    n8n.replay(6, "w1", "poll-failure", "09:02:30");
    assert_has!(world.polls(&["Workflow Failed"]).await, "status code 503");
    let error = &sample("n8n/execution-poll-failure")["data"]["resultData"]["error"];
    let pushed =
        json!({"workflow": {"id": "w1", "name": "Sync"}, "trigger": {"error": {"timestamp": error["timestamp"]}}});
    world.report("errors", pushed).await.ok();
    assert_eq!(world.list("errors").await.iter().map(|error| &error["count"]).collect::<Vec<_>>(), [1, 1, 1]);
    assert_eq!(world.rids("sync").await, ["3", "5", "6"]);
}

#[tokio::test]
async fn a_parent_joins_the_error_of_its_sub_workflow_which_need_not_be_active() {
    let n8n = hourly().await;
    n8n.publish("w2", "Child", &[]);
    n8n.edit("w2", |workflow| workflow["active"] = false.into());
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.list(2, "w1", "trigger", "error", "09:00:30");
    n8n.list(3, "w2", "integrated", "error", "09:00:30");
    n8n.data().executions.get_mut(&2).unwrap()["data"]["resultData"]["error"] =
        json!({"message": "passed on", "workflowId": "w2", "executionId": "3"});
    assert_has!(world.polls(&["Workflow Failed"]).await, "Workflow: Child");
    assert_eq!(world.status("monitors/sync").await, "failed");
}

#[tokio::test]
async fn a_queued_or_running_run_meets_its_slot_and_time_spent_waiting_is_not_held_against_it() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.list(2, "w1", "trigger", "waiting", "10:00");
    world.polls_at("10:01", &[]).await;
    n8n.list(2, "w1", "trigger", "running", "10:00");
    n8n.list(3, "w1", "trigger", "running", "11:00");
    world.polls_at("11:59", &[]).await;
    n8n.data().executions.remove(&2);
    assert_has!(world.polls(&["Sync is stuck"]).await, "execution 3 started at 2027-01-04 11:00:00");
    n8n.list(3, "w1", "trigger", "success", "11:00");
    n8n.data().executions.get_mut(&3).unwrap()["stoppedAt"] = json!(at("12:00:30"));
    n8n.list(4, "w1", "trigger", "new", "12:00");
    world.polls(&["Sync has recovered"]).await;
    assert_eq!(world.list("monitors/sync/runs").await[0]["duration_ms"], 3_630_000);
    world.polls_at("13:59", &[]).await;
    world.polls(&["Sync is late"]).await;
}

#[tokio::test]
async fn data_that_cannot_be_had_holds_nothing_up() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.data().meddle = Some(Box::new(|_, path| match path.split(['/', '?']).nth(4)? {
        "2" if path.contains("includeData") => Some(Answer::new(502, "<h1>Bad Gateway</h1>")),
        "3" => Some(Answer::new(200, format!("{{\"data\":\"{}\"}}", "x".repeat(17 << 20)))),
        _ => None,
    }));
    n8n.list(2, "w1", "webhook", "error", "09:00:10");
    n8n.list(3, "w1", "webhook", "error", "09:00:20");
    assert_has!(world.polls(&["Workflow Failed"]).await, "its error could not be read");
    assert_eq!(world.list("errors").await[0]["count"], 2);
}

#[tokio::test]
async fn ids_that_start_again_are_followed() {
    let n8n = hourly().await;
    n8n.list(700, "w1", "webhook", "success", "09:00");
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    world.pass("3m").await;
    n8n.data().executions.remove(&700);
    world.polls(&[]).await;
    n8n.list(2, "w1", "webhook", "error", "09:04:30");
    world.polls(&["Workflow Failed"]).await;
    world.pass("3m").await;
    assert_eq!(world.rids("sync").await, ["2"]);
}

#[tokio::test]
async fn an_idle_watch_reads_little() {
    let n8n = N8n::start().await;
    for index in 0..500 {
        n8n.publish(&format!("w{index}"), &format!("Flow {index}"), &[webhook()]);
    }
    for id in 1..=600 {
        n8n.list(id, "w0", "webhook", "success", "08:00");
    }
    let mut world = World::start(Sqlite, &n8n.config("").replace("every = '1m'", "")).await;
    assert_has!(world.told(&["prod is connected: watching 500 workflows"]).await, "and 480 more");
    // By then learning has read its sample of the history.
    world.pass("270s").await;
    let before = n8n.requests(0).len();
    world.pass("2m").await;
    let seen = n8n.server.seen().split_off(before);
    let count = |path: &str, status| seen.iter().filter(|it| it.path.contains(path) && it.status == status).count();
    assert_eq!(count("/workflows?", 304), 5, "one reading of the list, of which no page has changed");
    assert_eq!(count("/executions?limit=10", 200), 12);
    assert_eq!(count("status=running", 200), 2);
    assert_eq!(count("/executions/601", 404), 2);
    assert_eq!(seen.len(), 21, "{:#?}", n8n.requests(before));
}

#[tokio::test]
async fn a_stuck_run_that_is_stopped_by_hand_no_longer_hides_a_dead_trigger() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.list(2, "w1", "trigger", "running", "10:00");
    world.polls_at("11:01", &["Sync is stuck"]).await;
    n8n.list(2, "w1", "trigger", "canceled", "10:00");
    n8n.data().executions.get_mut(&2).unwrap()["data"] = json!({"resultData": {"error": {"reason": "manual"}}});
    world.polls(&["Sync has recovered"]).await;
    world.polls_at("12:01", &["Sync is late"]).await;
}

/// Lists a failure of each workflow in turn, of which each has called the next and passes its failure on.
fn chain(n8n: &N8n, first_id: u64, source: &str, workflows: &[&str]) {
    for (index, (id, workflow)) in (first_id..).zip(workflows).enumerate() {
        n8n.list(id, workflow, if index == 0 { source } else { "integrated" }, "error", "09:00:30");
        let mut all = n8n.data();
        let data = &mut all.executions.get_mut(&id).unwrap()["data"];
        if let Some(child) = workflows.get(index + 1) {
            data["resultData"]["error"] = json!({"message": "passed on", "workflowId": child, "executionId": id + 1});
        }
        if index > 0 {
            let context = json!({"source": if index == 1 { source } else { "integrated" }});
            data["parentExecution"] =
                json!({"workflowId": workflows[index - 1], "executionId": id - 1, "executionContext": context});
        }
    }
}

async fn with_sub_workflows() -> N8n {
    let n8n = hourly().await;
    n8n.publish("w2", "Mid", &[]);
    n8n.publish("w3", "Leaf", &[]);
    n8n
}

#[tokio::test]
async fn a_chain_of_sub_workflows_is_one_failure_and_none_if_the_editor_started_it() {
    let n8n = with_sub_workflows().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    chain(&n8n, 2, "manual", &["w1", "w2", "w3"]);
    world.polls(&[]).await;
    for id in [5, 8] {
        chain(&n8n, id, "trigger", &["w1", "w2", "w3"]);
        let error = n8n.data().executions[&id]["data"]["resultData"]["error"].clone();
        world
            .report(
                "errors",
                json!({"workflow": {"id": "w1", "name": "Sync"}, "execution": {"id": id, "error": error}}),
            )
            .await
            .ok();
    }
    world.polls(&["Workflow Failed"]).await;
    assert_eq!(world.get("digest").await["repeating_errors"]["lines"], json!(["2 × Sync: passed on"]));
}

#[tokio::test]
async fn a_parent_is_told_of_by_itself_where_its_sub_workflows_alert_does_not_reach() {
    let route = "[[route]]\nmatch = 'leaf'\nwebhook.url = '${TARGET}'";
    let window = "[[maintenance]]\nmatch = 'leaf'\ncron = '0 9 * * *'\nduration = '1h'";
    for (config, titles) in [(route, &["Workflow Failed"; 2][..]), (window, &["Workflow Failed"])] {
        let n8n = with_sub_workflows().await;
        let (mut world, _) = watch(Sqlite, &n8n, config).await;
        chain(&n8n, 2, "trigger", &["w1", "w3"]);
        world.polls(titles).await;
        assert_has!(world.setup.slack.texts().last().unwrap(), "Workflow: Sync");
    }
}
