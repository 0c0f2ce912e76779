//! Going on from the failed node, with n8n's own retry.

use futures_util::future::join_all;
use serde_json::json;

use super::{FAILED, RECOVERED, STOPPED, orders::Orders, replay, statuses};
use crate::support::{database::Backend::Sqlite, fake::Answer, n8n::at, visitor::Visitor};

on_both! {
    async fn retry_all_ships_each_order_once_and_charges_nobody_again(backend) {
        let (orders, mut world) = Orders::failed(backend, 4, "[server]\npublic_url = 'https://watch.example.com'").await;
        orders.shop().down = "";
        orders.order(5);
        assert_has!(world.polls(&[RECOVERED]).await, "4 runs failed", "4 dead letters still waiting");
        assert_has!(world.setup.slack.accepted().last().unwrap(), "dead-letters?workflow=orders");
        let letter = world.get("dead-letters/1").await;
        assert_eq!([&letter["payload"], &letter["execution"]["id"]], [&json!({"id": 1}), &json!("1")]);
        assert_has!(letter["execution"]["url"], "/workflow/w1/executions/1");

        // One is found by a poll, and one by the look just before its retry.
        orders.retry_in_editor(1);
        world.polls(&[]).await;
        orders.retry_in_editor(2);
        let visitor = Visitor::admin(&world).await;
        assert_has!(visitor.page("errors/1").await, "4 failed, 1 recovered, 3 waiting", "Retry all");
        let review = visitor.form("dead-letters/review?error_id=1&status=waiting", &[("action", "replay"), ("every", "on")]);
        assert_has!(review.header("origin", "https://watch.example.com").send().await.unwrap().text().await.unwrap(), "Replay 3 letters");
        let ran = world.cli(&["dlq", "replay", "--error-id", "1", "--yes", "--rate", "1000"]).await;
        assert_has!(ran.ok(), "Letter 2 is resolved: its work has succeeded in n8n since", "Letter 3 is resolved: execution 8");
        assert_eq!([orders.writes().len(), orders.times("Charge"), orders.times("Ship")], [2, 5, 5]);
        world.polls(&[]).await;
        assert_eq!(world.status("errors/1").await, "resolved");
    }

    async fn of_four_people_who_retry_at_once_one_sends(backend) {
        let (orders, world) = Orders::failed(backend, 1, "").await;
        orders.shop().down = "";
        join_all((0..4).map(|_| replay(&world, 1, ""))).await;
        assert_eq!((orders.writes().len(), statuses(&world).await), (1, vec!["resolved".into()]));
    }

    async fn a_retry_with_no_answer_is_uncertain_until_a_poll_shows_what_happened(backend) {
        let (orders, mut world) = Orders::failed(backend, 3, "").await;
        orders.shop().down = "";
        orders.order(4);
        world.polls(&[RECOVERED]).await;
        orders.shop().answer = Some((Answer::new(504, ""), false));
        for id in 1..=3 {
            assert_eq!(replay(&world, id, "").await.ok()["status"], "uncertain");
        }
        // The first arrives late, the second waits where n8n 1 does not list it, and the third never arrives.
        orders.retry_in_editor(1);
        let waiting = orders.retry_in_editor(2);
        orders.change(2, |execution| execution["retrySuccessId"] = json!(null));
        orders.change(waiting, |execution| execution["status"] = "waiting".into());
        orders.n8n.data().unlisted = vec!["waiting"];
        world.polls(&[]).await;
        assert_eq!(statuses(&world).await, ["resolved", "uncertain", "uncertain"]);
        world.polls(&[]).await;
        assert_eq!(statuses(&world).await, ["resolved", "replaying", "waiting"]);
        orders.change(waiting, |execution| execution["status"] = "success".into());
        world.polls(&[]).await;
        assert_eq!(statuses(&world).await, ["resolved", "resolved", "waiting"]);
    }
}

#[tokio::test]
async fn the_next_retry_goes_on_from_the_attempt_that_got_furthest() {
    let (orders, mut world) = Orders::failed(Sqlite, 1, "").await;
    orders.shop().down = "Mail";
    let letter = replay(&world, 1, "").await.ok();
    assert_eq!(["status", "node", "last_node"].map(|name| &letter[name]), ["waiting", "Ship", "Mail"]);
    assert_has!(letter["attempt"]["detail"], "execution 2 failed: Mail");
    orders.shop().down = "Ship";
    orders.retry_in_editor(1);
    world.polls(&[FAILED]).await;
    orders.shop().down = "";
    assert_eq!(replay(&world, 1, "").await.ok()["status"], "resolved");
    assert_eq!(orders.shop().done, ["Charge 1", "Ship 1", "Mail 1"]);
    assert_eq!(statuses(&world).await.len(), 1);
}

#[tokio::test]
async fn a_published_fix_runs_and_a_draft_never_does() {
    let (orders, world) = Orders::failed(Sqlite, 1, "").await;
    let loaded = || orders.writes().iter().map(|seen| seen.json()["loadWorkflow"] == true).collect::<Vec<_>>();
    orders.n8n.edit("w1", |workflow| workflow["versionId"] = "draft".into());
    replay(&world, 1, "").await.ok();
    orders.n8n.edit("w1", |workflow| {
        workflow["activeVersionId"] = "fix".into();
        workflow["activeVersion"]["workflowPublishHistory"] = json!([{"createdAt": at("09:01")}]);
    });
    assert_has!(replay(&world, 1, "").await.text, "409", "unpublished draft");
    orders.n8n.edit("w1", |workflow| {
        workflow["versionId"] = "fix".into();
        workflow["activeVersion"]["nodes"][2]["name"] = "Renamed".into();
    });
    assert_has!(replay(&world, 1, "").await.text, "409", "node named Ship", "--from-start");
    orders.n8n.edit("w1", |workflow| workflow["activeVersion"]["nodes"][2]["name"] = "Ship".into());
    replay(&world, 1, "").await.ok();
    assert_eq!(loaded(), [false, true]);
}

#[tokio::test]
async fn what_n8n_cannot_retry_says_what_to_do() {
    let (orders, mut world) = Orders::failed(Sqlite, 4, "").await;
    orders.shop().answer = Some((Answer::new(403, json!({"message": "Forbidden"})), false));
    assert_has!(replay(&world, 1, "").await.ok()["attempt"]["detail"], "lacks the scope execution:retry");
    orders.n8n.data().executions.remove(&2);
    assert_has!(replay(&world, 2, "").await.text, "pruned", "--from-start");
    assert_has!(Visitor::admin(&world).await.page("dead-letters/2").await, "pruned", "send from the start", "Charge");
    // n8n's database was replaced, and another execution has its id.
    orders.change(3, |execution| execution["startedAt"] = json!(at("09:00:30")));
    assert_has!(replay(&world, 3, "").await.text, "pruned or deleted");
    orders.change(3, |execution| execution["startedAt"] = json!(at("09:00:00.003")));
    let running = orders.retry_in_editor(4);
    orders.change(running, |execution| execution["status"] = "running".into());
    assert_has!(replay(&world, 4, "").await.text, "409", "execution 5 is at the same work");
    orders.n8n.replay(6, "w1", "crashed", "09:01:10");
    world.polls(&[FAILED]).await;
    assert_has!(replay(&world, 5, "").await.text, "409", "n8n stopped during the execution", "--from-start");
    let crashed = world.get("dead-letters/5").await;
    assert_eq!(crashed["payload"], json!({}));
    assert_eq!(crashed["execution"]["done_nodes"], json!(["Before", "the node that was running"]));
    world.reload(&orders.n8n.config("read_only = true")).await;
    assert_has!(replay(&world, 1, "").await.text, "409", "read_only");
    assert_eq!(orders.writes().len(), 1);
}

#[tokio::test]
async fn where_n8n_saves_no_successes_nothing_runs_twice() {
    let (orders, mut world) = Orders::failed(Sqlite, 2, "").await;
    orders.n8n.edit("w1", |workflow| workflow["settings"]["saveDataSuccessExecution"] = "none".into());
    orders.shop().down = "";
    let unsaved = orders.retry_in_editor(1);
    orders.n8n.data().executions.remove(&unsaved);
    assert_eq!(replay(&world, 1, "").await.ok()["status"], "resolved");
    assert!(orders.writes().is_empty());
    orders.shop().answer = Some((Answer::new(504, ""), false));
    replay(&world, 2, "").await.ok();
    world.pass("2m").await;
    assert!(world.alerts().await.iter().any(|alert| alert["title"] == STOPPED));
    assert_eq!(statuses(&world).await, ["resolved", "uncertain"]);
}

#[tokio::test]
async fn automatic_retries_are_off_by_default_and_back_off_to_an_end() {
    let (orders, mut world) = Orders::failed(Sqlite, 1, "").await;
    world.pass("10m").await;
    assert!(orders.writes().is_empty());
    world.reload(&orders.n8n.config("auto = 'transient'\nmax_attempts = 2")).await;
    world.pass("10m").await;
    assert_has!(world.told(&[STOPPED]).await, "gave up after 2 automatic replays");
    orders.order(2);
    orders.shop().down = "";
    world.pass("3m").await;
    assert_eq!((orders.writes().len(), statuses(&world).await), (3, vec!["waiting".into(), "resolved".into()]));
}

#[tokio::test]
async fn an_automatic_retry_that_cannot_be_sent_ends_with_an_alert() {
    let (orders, mut world) = Orders::failed(Sqlite, 1, "[[monitor]]\nname = 'Orders'\nn8n.auto = ['transient']").await;
    orders.n8n.data().executions.remove(&1);
    world.pass("5m").await;
    assert_has!(world.told(&[STOPPED]).await, "pruned");
}

on_both! {
    async fn where_n8n_saves_no_successes_good_retries_end_the_letters_the_incident_and_the_error(backend) {
        let (orders, mut world) = Orders::failed(backend, 2, "").await;
        orders.n8n.edit("w1", |workflow| workflow["settings"]["saveDataSuccessExecution"] = "none".into());
        orders.shop().down = "";
        let retry_unsaved = |id| {
            let retry = orders.retry_in_editor(id);
            orders.n8n.data().executions.remove(&retry);
        };
        retry_unsaved(1);
        world.rereads(&["Orders is unwatched"]).await;
        assert_eq!(statuses(&world).await.iter().filter(|status| *status == "resolved").count(), 1);
        assert_eq!(world.status("errors/1").await, "failed");
        retry_unsaved(2);
        assert_has!(world.rereads(&[RECOVERED]).await, "a retry of its failed work has succeeded");
        assert_eq!(statuses(&world).await, ["resolved", "resolved"]);
        assert_eq!(world.status("errors/1").await, "resolved");

        // The fault returns, and a letter that is closed by hand does not show that it is mended.
        orders.shop().down = "Ship";
        orders.order(3);
        world.polls(&[FAILED]).await;
        world.patch("dead-letters/3", json!({"status": "resolved"})).await;
        world.rereads(&[]).await;
    }
}
