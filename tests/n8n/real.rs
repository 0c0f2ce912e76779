//! The real binary, watching the real n8n.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    audit::{audit, problems},
    cron,
    lab::{Lab, has_durable_scheduler, hook, is_version_1, versioned},
    schedule,
};
use crate::support::{
    client::Reply,
    database::Backend::Sqlite,
    eventually,
    fake::Answer,
    process::{Process, flowwatch},
    setup::{INGEST, Setup},
};

/// Waits for `count` more alerts than were `seen`, and gives all that are new.
pub async fn next(agent: &Process, seen: &mut usize, count: usize) -> Vec<Value> {
    let mut alerts = eventually("alerts", async || {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        let mut all = agent.list("alerts").await;
        all.retain(|alert| alert["kind"] != "digest");
        Some(all).filter(|all| all.len() >= *seen + count)
    })
    .await;
    alerts.reverse();
    alerts.split_off(std::mem::replace(seen, alerts.len()))
}

pub async fn told(agent: &Process, seen: &mut usize, title: &str) -> String {
    let alerts = next(agent, seen, 1).await;
    assert_eq!(alerts.iter().map(|alert| &alert["title"]).collect::<Vec<_>>(), [title], "{alerts:#?}");
    alerts[0]["detail"].as_str().unwrap().into()
}

pub async fn runs(agent: &Process, slug: &str, count: usize) {
    let path = format!("monitors/{slug}/runs");
    eventually(&path, async || agent.call(Method::GET, &path, "").await.json()["items"].get(count - 1).map(drop)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs n8n"]
async fn every_workflow_is_watched_without_editing_one() {
    let lab = Lab::start(25678).await;
    let url = &lab.client.url;
    let done = || versioned("Done", "noOp", 1.0, json!({}));
    let often = schedule(json!({"field": "seconds", "secondsInterval": 2}));
    let healthy = lab.publish_line("Healthy", &[often, done()], json!({})).await;
    let quiet = lab.publish_line("Quiet", &[hook("quiet"), done()], json!({})).await;
    lab.ended(&healthy, "success", 1).await;

    // Three values, and a port of its own.
    let setup = Setup::new(Sqlite, "").await;
    let folder = tempfile::tempdir().unwrap();
    let mut command = flowwatch(folder.path(), &["run"]);
    command.env("FLOWWATCH_N8N_URL", url).env("FLOWWATCH_N8N_API_KEY", &lab.key).env("FLOWWATCH_LISTEN", "127.0.0.1:0");
    let mut agent = Process::spawn(command.env("FLOWWATCH_SLACK_WEBHOOK_URL", &setup.slack.url)).ready().await;
    setup.slack.wait_for(1).await;
    assert_has!(
        setup.slack.texts()[0],
        "n8n is connected: watching 2 workflows",
        "Healthy: every 2 seconds",
        "Quiet: event-driven"
    );
    agent.end(Signal::TERM).await;

    // The same again, but polling each second.
    let tuning = "[[monitor]]\nname = 'Empty'\nn8n = {}\nexpect = { node = 'Fetch', min = 1 }";
    let fetch = versioned("Fetch", "code", 2.0, json!({"jsCode": "return [];"}));
    lab.publish_line("Empty", &[hook("empty"), fetch], json!({})).await;
    setup.configure(&format!("[[n8n]]\nurl = '{url}'\napi_key = '{}'\nevery = '1s'\n{tuning}", lab.key));
    let agent = Process::run(setup.folder.path()).await;
    let seen = &mut 0;
    told(&agent, seen, "n8n is connected: watching 3 workflows").await;
    runs(&agent, "healthy", 2).await;
    assert_has!(agent.call(Method::GET, "monitors/healthy", "").await.text, "America/New_York");

    // n8n 1 refuses to activate it.
    if !is_version_1() {
        lab.publish_line("Bad cron", &[cron("61 * * * *"), done()], json!({})).await;
        assert_has!(told(&agent, seen, "Bad cron has an invalid schedule").await, "61 * * * *");
        let audited = audit(url, &lab.key, &["--json"]).await;
        assert_eq!(audited.code, Some(1));
        assert_eq!(problems(&audited)["Bad cron"], json!(["dead_trigger"]));
    }
    assert_eq!(problems(&audit(url, &lab.key, &["--json"]).await)["Healthy"], json!([]));

    let changes = [("http://127.0.0.1:8470", agent.url.as_str())];
    let handler = lab.import("error-handler", &lab.credential(INGEST).await, &changes).await;
    let call = versioned("Call shop", "httpRequest", 4.2, json!({"url": setup.target.url}));
    setup.target.always(Answer::new(422, json!({"message": "no such order"})));
    let failing =
        lab.publish_line("Failing", &[hook("failing"), call.clone()], json!({"errorWorkflow": handler})).await;
    lab.hook("failing", &json!({})).await;
    assert_has!(told(&agent, seen, "Workflow Failed").await, "Call shop", "Your request is invalid", "no such order");
    lab.ended(&handler, "success", 1).await;
    assert_eq!(problems(&audit(url, &lab.key, &["--json"]).await)["Failing"], json!(["failing", "no_retry"]));
    runs(&agent, "failing", 1).await;
    let errors = agent.list("errors").await;
    let execution = &lab.ended(&failing, "error", 1).await[0]["id"];
    let page = format!("/workflow/{failing}/executions/{}", execution.as_str().unwrap());
    assert_eq!(json!([errors.len(), errors[0]["count"], errors[0]["url"]]), json!([1, 1, format!("{url}{page}")]));
    assert_eq!(Reply::of(lab.client.request(Method::GET, &page).header("accept", "text/html")).await.status, 200);

    let wait = versioned("Wait", "wait", 1.1, json!({"amount": 20, "unit": "seconds"}));
    lab.publish_line("Slow", &[hook("slow"), wait, done()], json!({"executionTimeout": 2})).await;
    lab.hook("slow", &json!({})).await;
    assert_has!(told(&agent, seen, "Workflow Failed").await, "Workflow: Slow", "timed out");

    lab.post(&format!("workflows/{quiet}/deactivate"), json!({})).await;
    told(&agent, seen, "Quiet is inactive").await;

    lab.hook("empty", &json!({})).await;
    assert_has!(told(&agent, seen, "Empty has a wrong count").await, "at least 1 item", "Fetch gave no items");

    lab.run("stop", true).await;
    told(&agent, seen, "n8n is unreachable").await;
    lab.run("start", true).await;
    let recovery = told(&agent, seen, "n8n has recovered").await;
    // The durable scheduler makes up for the slots of a short outage.
    assert!(recovery.contains("Healthy (due") || has_durable_scheduler(), "{recovery}");
    runs(&agent, "healthy", agent.list("monitors/healthy/runs").await.len() + 2).await;
    assert_eq!(next(&agent, seen, 0).await, [] as [Value; 0]);
    assert_eq!(agent.status("monitors/healthy").await, "ok");
}
