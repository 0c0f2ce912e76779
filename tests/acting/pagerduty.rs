//! PagerDuty: one key for each incident, in order, and no page for what is not trouble.

use serde_json::json;

use super::JOB;
use crate::support::{
    chats,
    database::Backend::{self, Sqlite},
    fake::Answer,
    world::World,
};

const KEYS: &str = "routing_key = '0123456789abcdef0123456789abcdef'\napi_url = '${TARGET}'\n";

async fn start(backend: Backend, more: &str) -> World {
    let world = World::start(backend, &format!("[pagerduty]\n{KEYS}{JOB}{more}")).await;
    world.setup.target.behave(chats::pagerduty);
    world
}

/// Each event, with its key as a number: `trigger 1`.
fn events(world: &World) -> Vec<String> {
    let mut keys = Vec::new();
    let mut events = Vec::new();
    for event in world.setup.target.accepted() {
        if !keys.contains(&event["dedup_key"]) {
            keys.push(event["dedup_key"].clone());
        }
        let number = keys.iter().position(|key| *key == event["dedup_key"]).unwrap() + 1;
        events.push(format!("{} {number}", event["event_action"].as_str().unwrap()));
    }
    events
}

on_both! {
    async fn an_incident_is_triggered_acknowledged_and_resolved_under_one_key(backend) {
        let mut world = start(backend, "").await;
        world.run_ends("/fail").await;
        world.restart_after("1m").await;
        world.acknowledge_latest().await;
        world.pass("1d").await;
        world.run_ends("").await;
        world.run_ends("/fail").await;
        assert_eq!(events(&world), ["trigger 1", "acknowledge 1", "resolve 1", "trigger 2"]);
        assert_eq!(world.setup.target.accepted()[0]["payload"]["summary"], "Orders failed");
        assert!(world.list("alerts?status=pending").await.is_empty());
    }
}

#[tokio::test]
async fn what_waited_through_an_outage_arrives_in_order() {
    let world = start(Sqlite, "").await;
    world.setup.target.always(Answer::new(429, ""));
    for action in ["/fail", "", "/fail"] {
        world.run_ends(action).await;
    }
    world.acknowledge_latest().await;
    assert_eq!(world.setup.target.seen().len(), 1, "a 429 is left alone for 30 s");
    world.setup.target.behave(chats::pagerduty);
    world.pass("1m").await;
    assert_eq!(events(&world), ["trigger 1", "resolve 1", "trigger 2", "acknowledge 2"]);
}

#[tokio::test]
async fn a_refused_trigger_does_not_page_after_the_recovery() {
    let world = start(Sqlite, "").await;
    world.setup.target.always(Answer::new(400, ""));
    world.run_ends("/fail").await;
    world.setup.target.behave(chats::pagerduty);
    world.run_ends("").await;
    world.pass("2h").await;
    assert_eq!(events(&world), [""; 0]);
}

#[tokio::test]
async fn the_page_is_resolved_where_it_was_raised_though_the_subject_has_moved() {
    let world = start(Sqlite, "").await;
    world.run_ends("/fail").await;
    let route = "[[route]]\nmatch = ['orders']\nslack = { webhook_url = '${SLACK}' }";
    world.reload(&format!("[pagerduty]\n{KEYS}{JOB}{route}")).await;
    world.run_ends("").await;
    assert_eq!(events(&world), ["trigger 1", "resolve 1"]);
}

#[tokio::test]
async fn as_a_step_of_escalation_it_is_resolved_too() {
    let world =
        World::start(Sqlite, &format!("{JOB}[[escalation]]\nafter = '5m'\n[escalation.pagerduty]\n{KEYS}")).await;
    world.setup.target.behave(chats::pagerduty);
    world.run_ends("/fail").await;
    world.pass("5m").await;
    world.acknowledge_latest().await;
    world.run_ends("").await;
    assert_eq!(events(&world), ["trigger 1", "acknowledge 1", "resolve 1"]);
}

#[tokio::test]
async fn by_itself_it_leaves_notices_to_the_log() {
    let world = start(Sqlite, "# no [slack]").await;
    assert_has!(world.app.config().warnings.join(""), "only to the log");
    world.file(json!({"workflow": "Orders"})).await;
    world.pass("1d").await;
    assert!(world.setup.target.seen().is_empty());
    let alerts = world.list("alerts").await;
    assert_eq!(alerts.iter().map(|alert| &alert["via"]).collect::<Vec<_>>(), ["log", "log"]);
}
