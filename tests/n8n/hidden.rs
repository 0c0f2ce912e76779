//! Executions that n8n makes hard to see: hidden from its lists, under ids that it has used before, or behind a proxy.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use super::{N8n, at, cron, discovery::hourly, node, sample, watch, webhook};
use crate::support::{database::Backend::Sqlite, eventually, fake::Answer, span, visitor::Visitor, world::World};

const FAILED: &str = "Workflow Failed";

fn set(n8n: &N8n, id: u64, member: &str, value: serde_json::Value) {
    n8n.data().executions.get_mut(&id).unwrap()[member] = value;
}

async fn with_a_webhook(more: &str) -> (N8n, World) {
    let n8n = N8n::start().await;
    n8n.publish("w1", "Orders", &[webhook()]);
    n8n.publish("w2", "Busy", &[webhook()]);
    n8n.list(1, "w1", "webhook", "success", "08:00");
    let (world, _) = watch(Sqlite, &n8n, more).await;
    (n8n, world)
}

#[tokio::test]
async fn a_run_that_no_list_shows_is_told_when_it_fails_long_after_later_ones() {
    // The gap after it is of runs that were not saved, and may be too long to ask for one by one.
    for (status, next_id) in [("new", 3), ("waiting", 3), ("new", 50_000), ("waiting", 50_000)] {
        let (n8n, mut world) = with_a_webhook("[[monitor]]\nname = 'Orders'\nn8n = {}\nmax_runtime = '1d'").await;
        n8n.data().unlisted = vec![status];
        let hidden = next_id / 2 + 1;
        n8n.list(hidden, "w1", "webhook", status, "09:00:10");
        (next_id..next_id + 300).for_each(|id| n8n.list(id, "w2", "webhook", "success", "09:00:20"));
        world.pass("4m").await;
        world.restart_after("1m").await;
        for time in ["10:00", "11:30", "12:00"] {
            let before = n8n.requests(0).len();
            world.polls_at(time, &[]).await;
            assert!(n8n.requests(before).len() < 30, "{:#?}", n8n.requests(before));
        }
        n8n.list(hidden, "w1", "webhook", "error", "12:00:30");
        assert_has!(world.polls(&[FAILED]).await, "Workflow: Orders");
        world.pass("5m").await;
        assert_eq!(world.rids("orders").await, [hidden.to_string()]);
    }
}

#[tokio::test]
async fn a_scheduled_job_that_waits_for_a_worker_is_stuck_and_not_late() {
    for (queued, later) in [(2, None), (2, Some(3)), (7, None), (40, Some(120))] {
        let n8n = hourly().await;
        n8n.publish("w2", "Busy", &[webhook()]);
        n8n.data().unlisted = vec!["new"];
        let (mut world, _) = watch(Sqlite, &n8n, "[[monitor]]\nname = 'Sync'\nn8n = {}\ngrace = '2m'").await;
        n8n.list(queued, "w1", "trigger", "new", "10:00");
        later.inspect(|id| n8n.list(*id, "w2", "webhook", "success", "10:01"));
        world.polls_at("10:02", &[]).await;
        assert_eq!(world.get("monitors/sync").await["unfinished"]["queued"], 1);
        assert_has!(Visitor::admin(&world).await.page("monitors/sync").await, "1 queued, 0 running, 0 waiting");
        n8n.list(later.unwrap_or(queued) + 1, "w1", "trigger", "new", "11:00");
        assert_has!(world.polls_at("11:02", &["Sync is stuck"]).await, "has been queued since", "workers");
    }
}

#[tokio::test]
async fn a_waiting_run_stays_stuck_while_others_succeed() {
    for (tuning, till, stuck_at, expected) in [
        ("", json!(at("09:30")), "09:40", "to go on at 2027-01-04 09:30:00"),
        ("max_wait = '2h'", json!("3000-01-01T00:00:00Z"), "11:00", "to wait for at most 2h"),
    ] {
        let (n8n, mut world) = with_a_webhook(&format!("[[monitor]]\nname = 'Orders'\nn8n = {{}}\n{tuning}")).await;
        n8n.list(2, "w1", "webhook", "waiting", "09:00");
        set(&n8n, 2, "waitTill", till);
        world.move_clock(at(stuck_at) - span("1m")).await;
        world.told(&[]).await;
        assert_has!(world.polls(&["Orders is stuck"]).await, expected);
        n8n.list(3, "w1", "webhook", "success", stuck_at);
        world.polls(&[]).await;
        world.restart_after("1m").await;
        world.polls(&[]).await;
        n8n.list(2, "w1", "webhook", "success", stuck_at);
        world.polls(&["Orders has recovered"]).await;
    }
}

#[tokio::test]
async fn a_run_that_outlasts_its_limit_between_two_polls_is_told_unless_it_was_only_waiting() {
    for (kind, titles) in [("noOp", &["Orders is stuck", "Orders has recovered"][..]), ("wait", &[])] {
        let (n8n, mut world) = with_a_webhook("[[monitor]]\nname = 'Orders'\nn8n = {}\nmax_runtime = '10s'").await;
        n8n.publish("w1", "Orders", &[webhook(), node("Step", kind, json!({}))]);
        n8n.replay(2, "w1", "loop", "09:00:40");
        set(&n8n, 2, "startedAt", json!(at("09:00:10")));
        assert_eq!(world.rereads(titles).await.contains("took 30s"), !titles.is_empty());
    }
}

on_both! {
    async fn a_failure_under_an_id_that_was_used_before_a_restore_is_told(backend) {
        // After the restore, n8n has not come as far as the old ids, has just reached them, or has passed them.
        for last_id in [3, 5, 400] {
            let n8n = hourly().await;
            let (mut world, _) = watch(backend, &n8n, "").await;
            n8n.list(2, "w1", "webhook", "error", "09:00:10");
            (3..=5).for_each(|id| n8n.list(id, "w1", "webhook", "success", "09:00:20"));
            world.polls(&[FAILED, "Sync has recovered"]).await;
            world.pass("4m").await;
            n8n.data().executions.retain(|id, _| *id == 1);
            n8n.list(2, "w1", "webhook", "error", "09:05:10");
            (3..=last_id).for_each(|id| n8n.list(id, "w1", "webhook", "success", "09:05:20"));
            world.polls(&[FAILED, "Sync has recovered"]).await;
            world.pass("4m").await;
            assert_eq!(world.list("errors").await[0]["count"], 2);
            assert_eq!(world.rids("sync").await.len() as u64, 4 + last_id - 1);
        }
    }
}

#[tokio::test]
async fn a_heartbeat_under_an_id_that_was_used_before_a_restore_meets_its_slot() {
    let n8n = hourly().await;
    n8n.edit("w1", |workflow| workflow["settings"]["saveDataSuccessExecution"] = "none".into());
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    for (time_of_day, runs) in [("10:00", 1), ("11:00", 2)] {
        world.move_clock(at(time_of_day)).await;
        // The second of each two is the node's own retry of its request.
        for _ in 0..2 {
            world.report("runs", json!({"monitor": "Sync", "rid": 2, "total": 7})).await.ok();
            world.polls(&[]).await;
        }
        assert_eq!(world.rids("sync").await.len(), runs);
    }
    world.polls_at("12:30", &[]).await;
}

#[tokio::test]
async fn a_run_that_is_stamped_far_ahead_blinds_nothing() {
    for (status, is_before_the_first_poll) in [("success", false), ("success", true), ("running", false)] {
        let n8n = hourly().await;
        let stamp = || {
            n8n.list(2, "w1", "trigger", status, "09:00");
            set(&n8n, 2, "startedAt", json!(at("09:00") + span("30d")));
            set(&n8n, 2, "stoppedAt", json!((status == "success").then(|| at("09:00") + span("30d"))));
        };
        is_before_the_first_poll.then(stamp);
        let (mut world, _) = watch(Sqlite, &n8n, "[[monitor]]\nname = 'Sync'\nn8n = {}\nmax_runtime = '1d'").await;
        stamp();
        world.pass("5m").await;
        world.polls_at("11:00", &["Sync is late"]).await;
        n8n.list(3, "w1", "trigger", "success", "11:00:30");
        world.polls(&["Sync has recovered"]).await;
        assert_eq!(world.rids("sync").await.len(), 1 + usize::from(status == "success" && !is_before_the_first_poll));
    }
}

#[tokio::test]
async fn one_execution_that_a_proxy_refuses_holds_up_nothing_but_a_missing_scope_is_named() {
    let forbidden = || Answer::new(403, json!({"message": "Forbidden"}));
    for refusal in [Answer::new(403, "<html>Blocked"), forbidden(), Answer::new(302, ""), Answer::new(200, "no")] {
        let (n8n, mut world) = with_a_webhook("").await;
        n8n.data().meddle = Some(Box::new(move |_, path| path.contains("/executions/2?").then(|| refusal.clone())));
        n8n.list(2, "w1", "webhook", "error", "09:00:10");
        n8n.list(3, "w2", "webhook", "error", "09:00:20");
        assert_has!(world.polls(&[FAILED, FAILED]).await, "could not be read", "Your request is invalid");
        n8n.data().meddle = Some(Box::new(move |_, path| path.contains("/executions/").then(forbidden)));
        n8n.list(4, "w2", "webhook", "error", "09:01:20");
        assert_has!(world.told_after("3m", &["prod is unreachable"]).await, "lacks the scope execution:read");
    }
}

#[tokio::test]
async fn each_workflows_first_failure_is_told_while_a_flood_of_others_is_still_being_read() {
    let (n8n, mut world) = with_a_webhook("").await;
    (2..152).for_each(|id| n8n.list(id, "w2", "webhook", "error", "09:00:10"));
    n8n.replay(152, "w1", "crashed", "09:00:20");
    let gate = Arc::new(Notify::new());
    let slow = Answer::new(200, sample("n8n/execution-failed")).after(&gate);
    n8n.data().meddle = Some(Box::new(move |_, path| path.contains("/executions/150?").then(|| slow.clone())));
    let watcher = async {
        let titles = async || world.list("alerts").await.iter().filter(|alert| alert["title"] == FAILED).count();
        eventually("both alerts", async || (titles().await == 2).then_some(())).await;
        assert!(world.rids("busy").await.len() < 150);
        gate.notify_one();
    };
    tokio::join!(world.pass("1m"), watcher);
    world.polls(&[FAILED, FAILED]).await;
    assert_eq!(world.rids("busy").await.len(), 150);
}

#[tokio::test]
async fn a_rate_limit_is_obeyed_and_the_poll_gets_further() {
    let (n8n, mut world) = with_a_webhook("").await;
    (2..22).for_each(|id| n8n.list(id, "w1", "webhook", "error", "09:00:10"));
    let limit = |allowed: usize, wait: &'static str| {
        let mut requests = 0;
        n8n.data().meddle = Some(Box::new(move |_, _| {
            requests += 1;
            (requests % (allowed + 1) == 0).then(|| Answer::new(429, "{}").header("retry-after", wait))
        }));
    };
    limit(12, "150");
    world.polls(&[FAILED]).await;
    let before = n8n.requests(0).len();
    world.pass("2m").await;
    assert_eq!(n8n.requests(before), [""; 0]);
    // A short wait is sat out within the poll.
    limit(1, "0.01");
    world.polls(&[]).await;
    assert_eq!(world.rids("orders").await.len(), 20);
}

#[tokio::test]
async fn a_page_of_workflows_that_is_too_large_is_read_in_smaller_ones() {
    let n8n = N8n::start().await;
    (0..30).for_each(|index| n8n.publish(&format!("w{index}"), &format!("Flow {index}"), &[webhook()]));
    let huge = Answer::new(200, format!("{{\"data\":\"{}\"}}", "x".repeat(17 << 20)));
    n8n.data().meddle = Some(Box::new(move |_, path| path.contains("/workflows?limit=100").then(|| huge.clone())));
    let (mut world, summary) = watch(Sqlite, &n8n, "headers = { CF-Access-Client-Id = 'an-id.access' }").await;
    assert_has!(summary, "and 10 more");
    world.rereads(&[]).await;
    assert_eq!(n8n.requests(0).iter().filter(|path| path.contains("/workflows?limit=100")).count(), 1);
    assert!(n8n.server.seen().iter().all(|seen| seen.header("cf-access-client-id") == "an-id.access"));
}

#[tokio::test]
async fn the_workflows_are_read_at_once_for_an_unknown_one_and_before_one_is_called_late() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.publish("w2", "New", &[webhook()]);
    n8n.list(2, "w2", "webhook", "error", "09:00:30");
    assert_has!(world.polls(&[FAILED]).await, "Workflow: New");
    world.polls_at("10:59", &[]).await;
    n8n.publish("w1", "Sync", &[cron("0 3 * * *")]);
    world.polls(&[]).await;
}

#[tokio::test]
async fn a_run_or_a_tuning_overrules_a_schedule_that_seems_invalid() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.publish("w1", "Sync", &[cron("0 10 * * 1#1")]);
    n8n.publish("w2", "Monthly", &[cron("0 9 L * *")]);
    world.rereads(&["Sync has an invalid schedule", "Monthly has an invalid schedule"]).await;
    n8n.list(2, "w1", "trigger", "success", "10:00");
    assert_has!(world.polls_at("10:01", &["Sync has recovered"]).await, "its trigger has started a run");
    world.reload(&n8n.config("[[monitor]]\nname = 'Monthly'\nn8n = {}\ncron = '0 9 L * *'")).await;
    world.told(&["Monthly has recovered"]).await;
    assert_eq!(world.get("monitors/sync").await["due_at"], "2027-02-01T10:00:00Z");
    assert_eq!(world.get("monitors/monthly").await["due_at"], "2027-01-31T09:00:00Z");
}

#[tokio::test]
async fn an_unknown_status_is_a_failure_only_once_it_has_ended_with_an_error() {
    let (n8n, mut world) = with_a_webhook("").await;
    for id in [2, 3] {
        n8n.list(id, "w1", "webhook", "paused", "09:00:10");
    }
    set(&n8n, 3, "stoppedAt", json!(null));
    world.pass("5m").await;
    world.told(&[]).await;
    n8n.list(3, "w1", "webhook", "error", "09:05:10");
    set(&n8n, 3, "status", json!("aborted"));
    world.polls(&[FAILED]).await;
}

#[tokio::test]
async fn a_run_that_was_reported_as_failed_and_then_succeeds_has_recovered() {
    for is_pushed in [true, false] {
        let (n8n, mut world) = with_a_webhook("").await;
        if is_pushed {
            let execution = json!({"id": "2", "error": {"message": "The job has stalled"}});
            world
                .report("errors", json!({"workflow": {"id": "w1", "name": "Orders"}, "execution": execution}))
                .await
                .ok();
        }
        n8n.list(2, "w1", "webhook", if is_pushed { "running" } else { "crashed" }, "09:00");
        world.polls(&[FAILED]).await;
        n8n.list(2, "w1", "webhook", "success", "09:00");
        set(&n8n, 2, "stoppedAt", json!(at("09:01:30")));
        world.polls(&["Orders has recovered"]).await;
        assert_eq!(world.list("errors").await[0]["status"], "resolved");
    }
}

#[tokio::test]
async fn a_failed_poll_is_over_once_two_more_have_passed_without_one() {
    let (n8n, mut world) = with_a_webhook("").await;
    let times = json!({"pollTimes": {"item": [{"mode": "everyX", "value": 10, "unit": "minutes"}]}});
    n8n.publish("w1", "Orders", &[node("Feed", "rssFeedReadTrigger", times)]);
    n8n.replay(2, "w1", "poll-failure", "09:00");
    world.rereads(&[FAILED]).await;
    assert_has!(world.told_after("20m", &["Orders has recovered"]).await, "has polled again with no error");
    // A poll that works says nothing of a run that failed.
    n8n.list(3, "w1", "trigger", "error", "09:21:10");
    world.polls(&[FAILED]).await;
    n8n.replay(4, "w1", "poll-failure", "09:22:10");
    world.pass("30m").await;
    assert_eq!(world.status("monitors/orders").await, "failed");
}

#[tokio::test]
async fn a_switched_off_workflow_that_keeps_running_is_told_once_and_a_doubled_slot_is_in_the_digest() {
    let n8n = hourly().await;
    n8n.publish("w2", "Ghost", &[cron("* * * * *")]);
    n8n.edit("w2", |workflow| workflow["active"] = false.into());
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.list(2, "w2", "trigger", "success", "09:00:05");
    n8n.list(3, "w2", "manual", "success", "09:00:50");
    world.polls(&[]).await;
    n8n.list(4, "w2", "trigger", "success", "09:01:30");
    assert_has!(world.polls(&["Ghost is switched off, but still runs"]).await, "execution 4");
    for (id, workflow) in [(5, "w2"), (6, "w1"), (7, "w1")] {
        n8n.list(id, workflow, "trigger", "success", "10:00");
    }
    world.polls_at("10:01", &[]).await;
    assert_has!(world.get("digest").await["repeated_slots"]["lines"][0], "Sync: 2 runs for one slot");
}

#[tokio::test]
async fn runs_of_an_earlier_version_have_the_workflows_read_only_once() {
    let (n8n, world) = with_a_webhook("").await;
    let before = n8n.requests(0).len();
    for id in 2..6 {
        n8n.list(id, "w1", "webhook", "error", "09:00:10");
        set(&n8n, id, "workflowVersionId", json!("earlier"));
        world.pass("1m").await;
    }
    assert_eq!(n8n.requests(before).iter().filter(|path| path.contains("/workflows?")).count(), 1);
}

#[tokio::test]
async fn a_poll_that_has_read_for_long_leaves_the_rest_to_the_next_even_across_a_restart() {
    let (n8n, mut world) = with_a_webhook("").await;
    (2..22).for_each(|id| n8n.list(id, "w1", "webhook", "error", &format!("09:00:{id:02}")));
    n8n.list(22, "w1", "webhook", "success", "09:00:30");
    let clock = world.clock.clone();
    n8n.data().meddle = Some(Box::new(move |_, path| {
        if path.contains("includeData") {
            clock.set(clock.now() + span("1s"));
        }
        None
    }));
    world.polls(&[FAILED]).await;
    assert_eq!(world.rids("orders").await.len(), 9);
    n8n.data().meddle = None;
    world.restart_after("1s").await;
    world.told(&["Orders has recovered"]).await;
    assert_eq!(world.rids("orders").await, (2..=22).map(|id| id.to_string()).collect::<Vec<_>>());
}
