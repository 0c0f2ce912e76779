//! An incident that nobody acknowledges goes to further people.

use serde_json::json;

use super::JOB;
use crate::support::{
    chats,
    database::Backend::{self, Sqlite},
    fake::Answer,
    setup::EMAIL,
    smtp::Mood,
    world::World,
};

const STEPS: &str = "
[[escalation]]
match = ['tag:critical']
after = '15m'
email = { to = ['partner@example.com'] }
[[escalation]]
match = ['tag:critical']
after = '1h'
webhook = { url = '${TARGET}' }
";

fn config() -> String {
    format!("{EMAIL}{JOB}[[monitor]]\nname = 'Other'\n{STEPS}")
}

async fn failing(backend: Backend) -> World {
    let mut world = World::start(backend, &config()).await;
    world.try_ping("orders/fail", "").await.ok();
    world.told(&["Orders failed"]).await;
    world
}

/// The first line of each mail that the first step got.
fn to_partner(world: &World) -> Vec<String> {
    let mails = world.setup.smtp.mails().into_iter().filter(|mail| mail.raw.contains("To: partner@"));
    mails.map(|mail| mail.text.lines().next().unwrap().into()).collect()
}

on_both! {
    async fn each_step_is_sent_once_across_restarts_and_hears_of_the_recovery(backend) {
        let mut world = failing(backend).await;
        world.restart_after("0s").await;
        let detail = world.told_after("15m", &["Escalated: Orders failed"]).await;
        assert_has!(detail, "Nobody has acknowledged it in 15m.", "Expected: a successful run");
        world.restart_after("0s").await;
        world.reload(&config().replace("'15m'", "'20m'")).await;
        world.pass("30m").await;
        world.run_ends("").await;
        world.told(&["Orders has recovered"]).await;
        assert_eq!(to_partner(&world), ["Escalated: Orders failed", "Orders has recovered"]);
        assert_eq!(world.setup.slack.titles(), ["Orders failed", "Orders has recovered"]);
        assert!(world.setup.target.seen().is_empty(), "the second step was never reached");

        world.run_ends("/fail").await;
        world.pass("3h").await;
        world.told(&["Orders failed", "Escalated: Orders failed", "Escalated: Orders failed"]).await;
        assert_eq!(to_partner(&world).len(), 3);
        assert_eq!(world.setup.target.seen().len(), 1);
    }
}

#[tokio::test]
async fn an_acknowledged_or_unmatched_incident_is_not_escalated() {
    let mut world = failing(Sqlite).await;
    world.acknowledge_latest().await;
    world.try_ping("other/fail", "").await.ok();
    world.pass("3h").await;
    world.run_ends("").await;
    world.told(&["Other failed", "Orders has recovered"]).await;
    assert!(world.setup.smtp.mails().is_empty());
}

#[tokio::test]
async fn a_silence_holds_an_escalation_and_one_that_hid_the_incident_puts_off_the_wait() {
    let mut world = failing(Sqlite).await;
    world.post("silences", json!({"match": ["orders"], "for": "30m"})).await;
    world.told_after("30m", &["Escalated: Orders failed"]).await;

    let mut world = World::start(Sqlite, &config()).await;
    world.post("silences", json!({"match": ["orders"], "for": "30m"})).await;
    world.try_ping("orders/fail", "").await.ok();
    world.told_after("30m", &["Orders failed"]).await;
    world.told_after("15m", &["Escalated: Orders failed"]).await;
}

#[tokio::test]
async fn an_escalation_that_waits_outlasts_a_reminder_and_a_reload_but_never_follows_the_recovery() {
    for recovers in [false, true] {
        let config = format!("[alerts]\nremind_every = '16m'\n{}", config());
        let world = World::start(Sqlite, &config).await;
        world.setup.smtp.set_mood(Mood::Refusing("partner", "451 later"));
        world.run_ends("/fail").await;
        world.pass("17m").await;
        world.reload(&config).await;
        if recovers {
            world.run_ends("").await;
        }
        world.setup.smtp.set_mood(Mood::Accepting);
        world.pass("3m").await;
        let last_word = if recovers { "Orders has recovered" } else { "Escalated: Orders failed" };
        assert_eq!(to_partner(&world).last().unwrap(), last_word);
    }
}

#[tokio::test]
async fn an_escalation_does_not_take_the_place_of_the_first_alert() {
    let world =
        World::start(Sqlite, &format!("{JOB}[[escalation]]\nafter = '5m'\nwebhook = {{ url = '${{TARGET}}' }}")).await;
    world.setup.slack.always(Answer::new(500, ""));
    world.run_ends("/fail").await;
    world.pass("6m").await;
    assert_eq!(world.setup.target.accepted().len(), 1);
    world.setup.slack.behave(chats::slack);
    world.pass("2m").await;
    assert_eq!(world.setup.slack.titles(), ["Orders failed"]);
}

#[tokio::test]
async fn those_who_got_it_hear_that_the_subject_is_no_longer_watched() {
    let world = failing(Sqlite).await;
    world.pass("16m").await;
    world.reload(&format!("{EMAIL}{STEPS}")).await;
    world.pass("5s").await;
    assert_eq!(to_partner(&world), ["Escalated: Orders failed", "Orders is no longer watched"]);
}

#[tokio::test]
async fn a_recovery_that_waits_for_those_who_got_it_outlasts_a_later_error() {
    let world = failing(Sqlite).await;
    world.pass("16m").await;
    world.setup.smtp.set_mood(Mood::Refusing("partner", "451 later"));
    world.run_ends("").await;
    world.report("errors", json!({"workflow": "Orders", "message": "declined"})).await.ok();
    world.pass("5s").await;
    world.setup.smtp.set_mood(Mood::Accepting);
    world.pass("2m").await;
    assert_eq!(to_partner(&world), ["Escalated: Orders failed", "Orders has recovered"]);
}
