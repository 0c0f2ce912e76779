//! With a bot token, an incident is one Slack message that stays true.

use serde_json::json;

use super::JOB;
use crate::support::{database::Backend::Sqlite, setup::EMAIL, slack_app::FakeSlack, world::World};

async fn start(more: &str) -> (World, FakeSlack) {
    let slack = FakeSlack::start().await;
    (World::start(Sqlite, &format!("{}{JOB}{more}", slack.table())).await, slack)
}

on_both! {
    async fn an_incident_is_one_message_that_is_edited_to_the_end_across_a_restart(backend) {
        let slack = FakeSlack::start().await;
        let config = format!("[alerts]\nremind_every = '90m'\nrepeat_after = '1m'\n{}{JOB}every = '1h'", slack.table());
        let mut world = World::start(backend, &config).await;
        world.run_ends("/fail").await;
        assert_eq!(slack.outline(), ["Orders failed"]);
        assert_eq!(slack.labels(0), ["Acknowledge", "Snooze"]);
        assert_eq!(slack.message(0)["edits"], 0);

        world.restart_after("2s").await;
        world.pass("2h 1m").await;
        assert_eq!(slack.outline(), ["Orders is late", "> Reminder: Orders failed", "> Orders is late"]);
        world.acknowledge_latest().await;
        assert_eq!(slack.outline()[0], "Acknowledged: Orders is late");
        assert!(slack.labels(0).is_empty());

        world.restart_after("2s").await;
        world.run_ends("").await;
        world.run_ends("/fail").await;
        let outline = slack.outline();
        assert_eq!(outline[0], "Over: Orders is late");
        assert_eq!(outline[3..], [">> Orders has recovered", "Orders failed"]);
        assert_eq!(slack.message(3)["thread_ts"], slack.message(0)["ts"]);
        assert_eq!(slack.message(0)["edits"], 3);
    }
}

#[tokio::test]
async fn a_refusal_inside_a_200_sends_the_email_and_the_message_is_mended_later() {
    let (world, slack) = start(EMAIL).await;
    world.run_ends("/fail").await;
    slack.workspace().error = Some("not_in_channel");
    world.run_ends("").await;
    assert_has!(world.setup.smtp.mails()[0].text, "Orders has recovered", "not_in_channel", "invite the bot");

    // Slack never got the recovery, and yet new trouble must not hide in the old thread.
    slack.workspace().error = None;
    world.run_ends("/fail").await;
    world.pass("1h").await;
    assert_eq!(slack.outline(), ["Over: Orders failed", "Orders failed"]);
}

#[tokio::test]
async fn an_error_that_passes_is_retried_with_no_email() {
    let (world, slack) = start(EMAIL).await;
    slack.workspace().error = Some("service_unavailable");
    world.run_ends("/fail").await;
    slack.workspace().error = None;
    world.pass("1m").await;
    assert_eq!(slack.outline(), ["Orders failed"]);
    assert!(world.setup.smtp.mails().is_empty());
}

#[tokio::test]
async fn the_recovery_of_a_deleted_message_stands_by_itself() {
    let (world, slack) = start("").await;
    world.run_ends("/fail").await;
    slack.workspace().messages.clear();
    world.run_ends("").await;
    let calls = slack.api.seen().len();
    world.pass("3h").await;
    assert_eq!(slack.outline(), ["Orders has recovered"]);
    assert_eq!(slack.api.seen().len(), calls);
}

#[tokio::test]
async fn the_message_follows_the_truth_during_a_silence() {
    let (world, slack) = start("").await;
    world.run_ends("/fail").await;
    world.post("silences", json!({"match": ["orders"], "for": "1h"})).await;
    world.run_ends("").await;
    assert_eq!(slack.outline(), ["Over: Orders failed"]);
    world.run_ends("/fail").await;
    assert_eq!(slack.outline(), ["Orders failed"]);
    world.run_ends("").await;
    world.pass("1h").await;
    assert_eq!(slack.outline(), ["Over: Orders failed", ">> Orders has recovered"]);
}

#[tokio::test]
async fn an_error_that_came_before_its_failed_run_is_that_incidents_message() {
    let (world, slack) = start("").await;
    world.report("errors", json!({"workflow": "Orders", "message": "declined"})).await.ok();
    world.pass("5s").await;
    assert_eq!(slack.labels(0), ["Snooze"]);
    world.run_ends("/fail").await;
    assert_eq!(slack.labels(0), ["Acknowledge", "Snooze"]);
    world.run_ends("").await;
    assert_eq!(slack.outline()[1..], [">> Orders has recovered"]);
}

#[tokio::test]
async fn a_few_incidents_at_once_get_a_message_each_and_a_storm_gets_one() {
    for (count, messages) in [(4, 4), (40, 1)] {
        let monitors: String = (0..count).map(|n| format!("[[monitor]]\nname = 'job {n}'\nevery = '1h'\n")).collect();
        let (world, slack) = start(&monitors).await;
        world.pass("2h 1m").await;
        assert_eq!(slack.outline().len(), messages);
    }
}

#[tokio::test]
async fn each_route_that_an_alert_continues_through_has_its_own_thread() {
    let other = FakeSlack::start().await;
    let route = other.table().replace("[slack]", "[[route]]\nmatch = ['orders']\ncontinue = true\n[route.slack]");
    let (world, slack) = start(&route).await;
    world.run_ends("/fail").await;
    world.run_ends("").await;
    for each in [slack, other] {
        assert_eq!(each.outline(), ["Over: Orders failed", ">> Orders has recovered"]);
    }
}
