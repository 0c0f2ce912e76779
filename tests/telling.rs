//! What people are told: reminders, flapping, silences and dependencies.

use reqwest::Method;
use serde_json::json;

use crate::support::{database::Backend::Sqlite, world::World};

fn monitors(names: &[&str]) -> String {
    names.iter().map(|name| format!("[[monitor]]\nname = '{name}'\n")).collect()
}

on_both! {
    async fn an_incident_is_told_once_for_each_kind_and_daily_until_it_is_acknowledged(backend) {
        let mut world = World::start(backend, "[[monitor]]\nname = 'Job'\nevery = '1h'").await;
        for address in ["job/fail", "job/fail", "job?failed=1", "job/fail"] {
            world.ping(address).await;
        }
        let alerts = world.alerts().await;
        assert_eq!(alerts.iter().map(|alert| [&alert["event"], &alert["kind"]]).collect::<Vec<_>>(), [["opened", "failed"], ["changed", "count"]]);
        world.told_after("2h", &["Job is late"]).await;
        assert_has!(world.told_after("24h", &["Reminder: Job is late"]).await, "Since: 2027-01-04 09:00:00");
        assert!(world.post("incidents/1/ack", "").await["acknowledged_at"].is_string());
        world.pass("3d").await;
        world.ping("job").await;
        world.told(&["Job has recovered"]).await;
        assert_eq!(world.call(Method::POST, "incidents/1/ack", "").await.status, 409);
    }

    async fn after_a_silence_only_the_difference_is_told(backend) {
        let mut world = World::start(backend, &monitors(&["A", "B", "C", "D"])).await;
        world.ping("a/fail").await;
        world.ping("b/fail").await;
        world.told(&["A failed", "B failed"]).await;
        world.post("silences", json!({"match": ["?"], "for": "2h", "reason": "moving"})).await;
        for address in ["a/fail", "b", "c/fail", "d/fail", "d"] {
            world.ping(address).await;
        }
        assert_eq!(world.status("monitors/c").await, "failed");
        world.told_after("2h", &["B has recovered", "C failed"]).await;
        assert!(world.list("silences").await.is_empty());
    }

    async fn a_parent_and_its_dependant_failing_together_make_one_message(backend) {
        let mut world = World::start(backend, &(monitors(&["Parent", "Child"]) + "depends_on = ['Parent']")).await;
        world.ping("child/fail").await;
        world.ping("parent/fail").await;
        world.pass("1h").await;
        assert_eq!(world.setup.slack.titles(), ["Parent failed"]);
        world.ping("parent").await;
        world.told(&["Parent failed", "Parent has recovered", "Child failed"]).await;
    }
}

#[tokio::test]
async fn a_job_that_fails_every_other_run_makes_five_alerts_and_one_more_when_it_settles() {
    for (last, verdict) in [("job", "Job has recovered"), ("job/fail", "Job failed, and has stayed that way")] {
        let mut world = World::start(Sqlite, &monitors(&["Job"])).await;
        for address in ["job/fail", "job"].repeat(20) {
            world.ping(address).await;
            world.pass("5m").await;
        }
        world.told(&["Job failed", "Job has recovered", "Job failed", "Job has recovered", "Job is flapping"]).await;
        world.ping("job/fail").await;
        world.ping(last).await;
        world.told_after("1h", &[verdict]).await;
    }
}

#[tokio::test]
async fn a_job_that_never_stops_flapping_is_reminded_of() {
    let mut world = World::start(Sqlite, &format!("alerts.remind_every = '3h'\n{}", monitors(&["Job"]))).await;
    for address in ["job/fail", "job"].repeat(12) {
        world.ping(address).await;
        world.pass("10m").await;
    }
    assert_eq!(
        world.alerts().await.iter().skip(4).map(|alert| &alert["title"]).collect::<Vec<_>>(),
        ["Job is flapping", "Reminder: Job is flapping"]
    );
}

#[tokio::test]
async fn ending_a_silence_tells_at_once_how_many_errors_and_letters_came() {
    let mut world = World::start(Sqlite, &(monitors(&["Other", "Orders"]) + "tags = ['Acme']")).await;
    let silence = world.post("silences", json!({"match": "tag:acme", "for": "1d"})).await;
    for (n, message) in ["no stock", "no stock", "no price"].iter().enumerate() {
        world.report("errors", json!({"workflow": "orders", "message": message})).await.ok();
        world.file(json!({"workflow": "orders", "item_id": n, "urgent": n == 0})).await;
    }
    world.ping("other/fail").await;
    world.pass("3h").await;
    world.told(&["Other failed"]).await;
    world.call(Method::DELETE, &format!("silences/{}", silence["id"]), "").await.ok();
    assert_has!(
        world.told(&["Workflow Failed", "Orders: 3 new dead letters"]).await,
        "2 errors, 3 failures",
        "2 × no stock"
    );
}

#[tokio::test]
async fn a_maintenance_window_is_a_silence_that_recurs() {
    let mut world = World::start(
        Sqlite,
        &(monitors(&["Job"]) + "[[maintenance]]\nmatch = ['j*']\ncron = '0 10 * * *'\nduration = '2h'"),
    )
    .await;
    for _ in 0..2 {
        world.pass("90m").await;
        world.ping("job/fail").await;
        world.told_after("90m", &["Job failed"]).await;
        world.ping("job").await;
        world.told(&["Job has recovered"]).await;
        world.pass("21h").await;
    }
}

#[tokio::test]
async fn a_dependant_of_a_healthy_parent_is_told_and_one_that_recovers_with_its_parent_is_not() {
    let mut world = World::start(Sqlite, &(monitors(&["Parent", "Child"]) + "depends_on = 'parent'")).await;
    world.ping("child/fail").await;
    world.told_after("2s", &["Child failed"]).await;
    for address in ["child", "parent/fail", "child/fail"] {
        world.ping(address).await;
    }
    world.pass("10m").await;
    world.ping("child").await;
    world.ping("parent").await;
    world.told(&["Child has recovered", "Parent failed", "Parent has recovered"]).await;
    world.pass("2h").await;
    world.ping("child/fail").await;
    world.ping("child").await;
    world.told(&["Child failed", "Child has recovered"]).await;
}

#[tokio::test]
async fn a_failed_run_is_not_told_within_a_minute_of_its_workflows_error() {
    for (between, titles) in [("59s", &["Workflow Failed"][..]), ("61s", &["Workflow Failed", "Job failed"])] {
        let mut world = World::start(Sqlite, &monitors(&["Job"])).await;
        world.report("errors", json!({"workflow": "job", "message": "boom"})).await.ok();
        world.pass(between).await;
        world.ping("job/fail").await;
        world.told(titles).await;
        world.ping("job").await;
        world.told(&["Job has recovered"]).await;
    }
}

#[tokio::test]
async fn a_credential_is_expiring_from_its_warning_until_it_is_renewed() {
    let credential = |date: &str| format!("[[credential]]\nname = 'Key'\nexpires = {date}");
    let mut world = World::start(Sqlite, &credential("2027-01-19")).await;
    world.settle().await;
    assert_eq!(
        [&world.get("checks/key").await["status"], &world.get("checks/key").await["value"]],
        ["ok", "2027-01-19T00:00:00Z"]
    );
    assert_has!(world.told_after("15h", &["Key is expiring"]).await, "2027-01-19 00:00:00 UTC", "Renew");
    world.reload(&credential("'2028-01-19'")).await;
    world.told(&["Key has recovered"]).await;
}

#[tokio::test]
async fn an_error_stands_in_for_one_failed_run_and_hides_no_flapping() {
    let mut world = World::start(Sqlite, &monitors(&["Job"])).await;
    world.report("errors", json!({"workflow": "job", "message": "boom"})).await.ok();
    for address in ["job/fail", "job"].repeat(6) {
        world.ping(address).await;
    }
    world.told(&["Workflow Failed", "Job has recovered", "Job failed", "Job has recovered", "Job is flapping"]).await;
}

#[tokio::test]
async fn a_dependants_letters_wait_with_its_incident() {
    let mut world = World::start(Sqlite, &(monitors(&["Parent", "Child"]) + "depends_on = 'parent'")).await;
    world.try_ping("child", r#"{"errors": ["a", "b", "c"]}"#).await.ok();
    assert_has!(world.told_after("2s", &["Child has a wrong count"]).await, "3 new dead letters");
}

#[tokio::test]
async fn acknowledging_a_flapping_job_holds_for_all_its_incidents() {
    for last in ["job/fail", "job"] {
        let mut world = World::start(Sqlite, &format!("alerts.remind_every = '3h'\n{}", monitors(&["Job"]))).await;
        for address in ["job/fail", "job"].repeat(3).into_iter().chain(["job/fail", last]) {
            world.ping(address).await;
        }
        world.alerts().await;
        world.cli(&["ack", "job"]).await.ok();
        for address in ["job", "job/fail"].repeat(24) {
            world.pass("10m").await;
            world.ping(address).await;
        }
        world.told_after("1h", &["Job failed, and has stayed that way"]).await;
        world.pass("2d").await;
        world.ping("job").await;
        world.ping("job/fail").await;
        world.told(&["Job has recovered", "Job failed"]).await;
        world.told_after("3h", &["Reminder: Job failed"]).await;
    }
}

#[tokio::test]
async fn ack_only_stops_reminders_and_accept_makes_a_drop_the_new_level() {
    let mut world = World::start(Sqlite, &(monitors(&["Job"]) + "expect.max_drop = '80%'")).await;
    for total in [1000, 1000, 1000, 1000, 1000, 1000, 3] {
        world.ping(&format!("job?total={total}")).await;
    }
    world.post("incidents/1/ack", "").await;
    world.ping("job?total=0").await;
    world.ping("job?total=3").await;
    world.told(&["Job has a wrong count"]).await;
    assert_eq!(world.post("incidents/1/accept", "").await["status"], "resolved");
    assert_eq!(world.call(Method::POST, "incidents/1/accept", "").await.status, 409);
    world.ping("job?total=3").await;
    world.told(&["Job is accepted as normal"]).await;
    world.ping("job?total=0").await;
    assert_has!(world.told(&["Job has a wrong count"]).await, "below the usual 3");
    world.ping("job/fail").await;
    assert_has!(world.call(Method::POST, "incidents/2/accept", "").await.text, "ack stops its reminders");
}

#[tokio::test]
async fn an_incident_keeps_its_first_cause_and_its_log() {
    let mut world = World::start(Sqlite, "[[monitor]]\nname = 'Job'\nevery = '1h'").await;
    world.try_ping("job/3", "disk full").await.ok();
    world.told(&["Job failed"]).await;
    assert_has!(world.told_after("2h", &["Job is late"]).await, "Earlier (failed): exit status 3.", "disk full");
    world.ping("job").await;
    let incident = &world.list("incidents").await[0];
    assert_has!(incident["detail"], "no run since", "exit status 3");
    assert_eq!((&incident["kind"], &incident["log"]), (&json!("late"), &json!("disk full\n")));
}

#[tokio::test]
async fn repeats_of_an_error_are_named_in_the_recovery_and_never_follow_it() {
    let mut world = World::start(Sqlite, &monitors(&["Job"])).await;
    for _ in 0..3 {
        world.report("errors", json!({"workflow": "job", "message": "boom"})).await.ok();
        world.ping("job/fail").await;
    }
    world.ping("job").await;
    assert_has!(world.told(&["Workflow Failed", "Job has recovered"]).await, "2 × boom");
    world.pass("2d").await;
    world.told(&[]).await;
    assert_eq!(world.list("alerts?incident_id=1").await.len(), 2);
}
