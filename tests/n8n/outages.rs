//! n8n's outages, flowwatch's own, and the expiry of the key.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::json;

use super::{KEY, N8n, at, cron, discovery::hourly, watch, webhook};
use crate::support::{database::Backend::Sqlite, fake::Answer, span, world::World};

on_both! {
    async fn an_outage_is_one_alert_and_one_recovery_that_names_what_was_missed(backend) {
        let n8n = hourly().await;
        n8n.publish("w2", "Kept going", &[cron("0 * * * *")]);
        n8n.publish("w3", "Paused", &[cron("30 * * * *")]);
        let (mut world, _) = watch(backend, &n8n, "").await;
        n8n.data().outage = Some(Answer::new(503, "Service Unavailable"));
        world.polls(&[]).await;
        world.polls(&[]).await;
        assert_has!(world.polls(&["prod is unreachable"]).await, "HTTP 503 Service Unavailable");
        world.polls_at("11:30", &[]).await;
        n8n.list(2, "w2", "trigger", "success", "10:00");
        n8n.list(3, "w2", "trigger", "success", "11:00");
        n8n.list(5, "w3", "trigger", "success", "09:30");
        n8n.list(6, "w3", "trigger", "success", "11:30");
        n8n.data().outage = None;
        let recovery = world.polls(&["prod has recovered"]).await;
        assert_has!(recovery, "Sync (due 2027-01-04 10:00:00 UTC)", "Paused (due 2027-01-04 10:30:00 UTC)");
        assert!(!recovery.contains("Kept going"));
        n8n.list(7, "w2", "trigger", "success", "12:00");
        world.polls_at("12:59", &[]).await;
        world.polls(&["Sync is late"]).await;
    }
}

#[tokio::test]
async fn whatever_answers_in_place_of_the_api_is_named() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.data().outage = Some(Answer::new(502, ""));
    world.pass("2m").await;
    for (answer, cause) in [
        (Answer::new(401, json!({"message": "Unauthorized"})), "refused the API key"),
        (Answer::new(403, json!({"message": "Forbidden"})), "lacks the scope"),
        (Answer::new(200, "<!DOCTYPE html><title>Sign in</title>"), "such as a login page"),
        (Answer::new(302, "").header("location", "/login"), "a redirect"),
        (Answer::new(200, "n8n is starting up. Please wait"), "n8n is starting up"),
        (Answer::new(200, json!({"ok": true})), "a reply that is not n8n's"),
        (Answer::new(500, format!("bad key {KEY}")), "bad key [masked]"),
    ] {
        n8n.data().outage = Some(answer);
        world.pass("1m").await;
        assert_has!(world.list("incidents").await[0]["detail"], cause);
    }
    world.told(&["prod is unreachable"]).await;
}

#[tokio::test]
async fn a_poll_that_is_cut_short_is_carried_on_by_the_next() {
    let n8n = hourly().await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    (2..150).for_each(|id| n8n.list(id, "w1", "webhook", "success", "09:00:10"));
    n8n.list(150, "w1", "webhook", "error", "09:00:20");
    n8n.data().meddle = Some(Box::new(|_, path| path.contains("/executions/").then(|| Answer::new(404, "<html>"))));
    world.polls(&[]).await;
    assert_eq!(world.rids("sync").await.len(), 148);
    n8n.data().meddle = None;
    assert_has!(world.polls(&["Workflow Failed"]).await, "Update contact");
    assert_eq!(world.rids("sync").await.len(), 149);
}

#[tokio::test]
async fn flowwatchs_own_downtime_excuses_nothing_and_blames_nothing() {
    let n8n = hourly().await;
    n8n.publish("w2", "Dead", &[cron("0 * * * *")]);
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.list(2, "w1", "trigger", "success", "10:00");
    n8n.list(3, "w1", "trigger", "success", "11:00");
    world.restart_after("2h 30m").await;
    world.told(&["Dead is late"]).await;
}

#[tokio::test]
async fn two_instances_with_one_workflow_stay_apart() {
    let prod = hourly().await;
    let staging = N8n::start().await;
    staging.publish("w1", "Sync", &[webhook()]);
    let (mut world, _) = watch(Sqlite, &prod, "").await;
    world.reload(&prod.config(&staging.config("").replace("'prod'", "'staging'"))).await;
    world.told(&["staging is connected: watching 1 workflow"]).await;
    for (n8n, slug) in [(&prod, "sync"), (&staging, "sync-w1")] {
        let execution = json!({"id": "2", "url": format!("{}/workflow/w1/executions/2", n8n.server.url)});
        world.report("errors", json!({"workflow": {"id": "w1", "name": "Sync"}, "execution": execution})).await.ok();
        n8n.list(2, "w1", "webhook", "error", "09:00");
        world.polls(&["Workflow Failed"]).await;
        assert_eq!(world.list(&format!("errors?workflow={slug}")).await[0]["count"], 1);
    }
}

#[tokio::test]
async fn a_key_that_expires_is_a_credential() {
    let claims = URL_SAFE_NO_PAD.encode(json!({"exp": (at("09:01") + span("14d")).0 / 1000}).to_string());
    let config = N8n::start().await.config("").replace(KEY, &format!("eyJhbGciOiJIUzI1NiJ9.{claims}.signature"));
    let mut world = World::start(Sqlite, &config).await;
    assert_has!(world.told_after("1m", &["prod API key is expiring"]).await, "2027-01-18 09:01:00");
}
