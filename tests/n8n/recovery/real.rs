//! Getting lost work back on the real n8n, from workflows that know nothing of flowwatch.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{FROM_START, replay};
use crate::{
    n8n::lab::{Lab, hook, is_version_1, versioned},
    support::{
        client::Reply,
        database::Backend::Sqlite,
        eventually,
        fake::Answer,
        process::{Process, Ran, flowwatch},
        setup::Setup,
    },
};

/// n8n, the shop that its workflows call, and the agent.
struct Stage {
    lab: Lab,
    setup: Setup,
    agent: Process,
    /// The shop's path that answers 503.
    down: Arc<Mutex<&'static str>>,
    /// The shop holds its answers to `/slow` until this is notified.
    gate: Arc<Notify>,
}

impl Stage {
    async fn start() -> Stage {
        let lab = Lab::start(25690).await;
        let setup = Setup::new(Sqlite, &Stage::config(&lab, &lab.key)).await;
        let down = Arc::new(Mutex::new("/ship"));
        let gate = Arc::new(Notify::new());
        let is_down = down.clone();
        let held = gate.clone();
        setup.target.behave(move |seen| match &*seen.path {
            path if path == *is_down.lock().unwrap() => Answer::new(503, "{}"),
            "/slow" => Answer::new(200, "{}").after(&held),
            _ => Answer::new(200, "{}"),
        });
        let agent = Process::run(setup.folder.path()).await;
        setup.slack.wait_for(1).await;
        Stage { lab, setup, agent, down, gate }
    }

    fn config(lab: &Lab, key: &str) -> String {
        format!("[[n8n]]\nurl = '{}'\napi_key = '{key}'\nevery = '1s'", lab.client.url)
    }

    fn set_down(&self, path: &'static str) {
        *self.down.lock().unwrap() = path;
    }

    fn step(&self, name: &str, path: &str, order: &str) -> Value {
        let url = format!("{}{path}", self.setup.target.url);
        let body = format!("={{{{ {order} }}}}");
        let parameters =
            json!({"method": "POST", "url": url, "sendBody": true, "specifyBody": "json", "jsonBody": body});
        versioned(name, "httpRequest", 4.2, parameters)
    }

    fn line(&self, webhook: Value, ship: &str) -> Vec<Value> {
        let steps = [("Charge", "/charge"), ("Ship", ship), ("Mail", "/mail")];
        let steps = steps.map(|(name, path)| self.step(name, path, "$('Webhook').first().json.body"));
        [webhook].into_iter().chain(steps).collect()
    }

    /// The paths at which the shop has accepted this order.
    fn done(&self, order: u64) -> Vec<String> {
        let seen = self.setup.target.seen().into_iter();
        seen.filter(|seen| seen.status == 200 && seen.json()["id"] == order).map(|seen| seen.path).collect()
    }

    async fn order(&self, path: &str, order: u64) {
        let request = || self.lab.client.request(Method::POST, &format!("/webhook/{path}")).bearer_auth("senders-own");
        let call = async || Reply::of(request().json(&json!({"id": order}))).await.status;
        eventually("the webhook", async || (call().await != 404).then_some(())).await;
    }

    async fn letter_of(&self, order: u64) -> Value {
        eventually("its letter", async || {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            self.agent.list("dead-letters/export").await.into_iter().find(|letter| letter["payload"]["id"] == order)
        })
        .await
    }

    /// Gives the id of the letter of an order that fails at `down`, which then heals.
    async fn fail(&self, path: &str, order: u64, down: &'static str) -> i64 {
        self.set_down(down);
        self.order(path, order).await;
        let letter = self.letter_of(order).await;
        self.set_down("");
        letter["id"].as_i64().unwrap()
    }

    async fn becomes(&self, order: u64, status: &str) {
        eventually(status, async || (self.letter_of(order).await["status"] == status).then_some(())).await;
    }

    async fn restart(&mut self) {
        self.agent.end(Signal::KILL).await;
        self.agent = Process::run(self.setup.folder.path()).await;
    }
}

const ONCE_EACH: [&str; 3] = ["/charge", "/ship", "/mail"];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs n8n"]
async fn lost_orders_are_recovered_with_no_workflow_edited() {
    let mut stage = Stage::start().await;
    let workflow = stage.lab.publish_line("Orders", &stage.line(hook("orders"), "/ship"), json!({})).await;
    an_outage_is_made_up(&stage, &workflow).await;
    a_retry_goes_on_from_the_last(&stage).await;
    a_correction_goes_from_the_start(&stage).await;
    a_sender_tries_again(&stage).await;
    a_caller_stands_for_its_sub_workflow(&stage).await;
    a_fix_runs_and_a_draft_does_not(&stage, &workflow).await;
    nothing_runs_twice(&mut stage).await;
    each_obstacle_says_what_to_do(&mut stage).await;
    let file = stage.setup.database.trim_start_matches("sqlite://");
    for path in [file.to_owned(), format!("{file}-wal")] {
        assert!(!String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("senders-own"));
    }
}

async fn an_outage_is_made_up(stage: &Stage, workflow: &str) {
    for order in 1..=10 {
        stage.order("orders", order).await;
    }
    stage.lab.ended(workflow, "error", 10).await;
    stage.set_down("");
    stage.order("orders", 11).await;
    let alerts = eventually("the recovery", async || {
        Some(stage.agent.list("alerts?subject=orders").await)
            .filter(|all| all.iter().any(|it| it["event"] == "resolved"))
    })
    .await;
    assert_eq!(alerts.iter().map(|alert| &alert["title"]).collect::<Vec<_>>(), [super::RECOVERED, super::FAILED]);
    assert_has!(alerts[0]["detail"], "10 runs failed", "10 dead letters still waiting");

    // The editor's button calls the same service of n8n's as this does.
    let execution = stage.letter_of(3).await["execution"]["id"].as_str().unwrap().to_owned();
    stage.lab.post(&format!("executions/{execution}/retry"), json!({})).await;
    stage.becomes(3, "resolved").await;
    let mut all = flowwatch(stage.setup.folder.path(), &["dlq", "replay", "--error-id", "1", "--yes"]);
    assert_has!(Ran::of(all.env("FLOWWATCH_URL", &stage.agent.url)).await.err, "Done: 9 resolved");
    (1..=11).for_each(|order| assert_eq!(stage.done(order), ONCE_EACH, "{order}"));
    eventually("the error's end", async || (stage.agent.status("errors/1").await == "resolved").then_some(())).await;
}

async fn a_retry_goes_on_from_the_last(stage: &Stage) {
    let letter = stage.fail("orders", 20, "/ship").await;
    stage.set_down("/mail");
    assert_eq!(replay(&stage.agent, letter, "").await.ok()["last_node"], "Mail");
    stage.set_down("");
    assert_eq!(replay(&stage.agent, letter, "").await.ok()["status"], "resolved");
    assert_eq!(stage.done(20), ONCE_EACH);
}

async fn a_correction_goes_from_the_start(stage: &Stage) {
    let letter = stage.fail("orders", 30, "/ship").await;
    stage.agent.patch(&format!("dead-letters/{letter}"), json!({"replay_payload": {"id": 31}})).await;
    replay(&stage.agent, letter, "").await.ok();
    stage.becomes(30, "resolved").await;
    assert_eq!(stage.done(31), ONCE_EACH);
}

async fn a_sender_tries_again(stage: &Stage) {
    let mut webhook = hook("payments");
    webhook["parameters"]["responseMode"] = "lastNode".into();
    stage.lab.publish_line("Payments", &stage.line(webhook, "/ship"), json!({})).await;
    for down in ["/ship", "/ship", ""] {
        stage.set_down(down);
        stage.order("payments", 40).await;
    }
    stage.becomes(40, "resolved").await;
    assert_eq!(stage.agent.list("dead-letters?workflow=payments").await.len(), 1);
}

async fn a_caller_stands_for_its_sub_workflow(stage: &Stage) {
    let called = versioned("Called", "executeWorkflowTrigger", 1.0, json!({}));
    let nodes = [called, stage.step("Ship", "/ship", "$json.body")];
    let connections = json!({"Called": {"main": [[{"node": "Ship", "type": "main", "index": 0}]]}});
    let sub = json!({"name": "Shipping", "nodes": nodes, "connections": connections, "settings": {}});
    let sub = if is_version_1() { stage.lab.post("workflows", sub).await } else { stage.lab.publish(sub).await };
    let call = versioned("Call", "executeWorkflow", 1.0, json!({"workflowId": sub}));
    stage.lab.publish_line("Caller", &[hook("caller"), call], json!({})).await;
    let letter = stage.fail("caller", 50, "/ship").await;
    assert!(stage.agent.list("dead-letters?workflow=shipping").await.is_empty());
    assert_eq!(replay(&stage.agent, letter, "").await.ok()["status"], "resolved");
    assert_eq!(stage.done(50), ["/ship"]);
}

async fn a_fix_runs_and_a_draft_does_not(stage: &Stage, workflow: &str) {
    let path = format!("workflows/{workflow}");
    let save = async |ship: &str, query: &str| {
        let connections = stage.lab.call(Method::GET, &path, None).await["connections"].take();
        let nodes = stage.line(hook("orders"), ship);
        let edited = json!({"name": "Orders", "nodes": nodes, "connections": connections, "settings": {}});
        stage.lab.call(Method::PUT, &format!("{path}{query}"), Some(&edited)).await;
    };
    let letters = [stage.fail("orders", 60, "/ship").await, stage.fail("orders", 61, "/ship").await];
    // The API of n8n 1 publishes whatever it saves.
    if !is_version_1() {
        save("/draft", "?publishIfActive=false").await;
        let under_a_draft = stage.fail("orders", 62, "/ship").await;
        for (letter, order) in [(letters[0], 60), (under_a_draft, 62)] {
            replay(&stage.agent, letter, "").await.ok();
            assert_eq!(stage.done(order), ONCE_EACH);
        }
        save("/fix", "").await;
        save("/draft", "?publishIfActive=false").await;
        assert_has!(replay(&stage.agent, letters[1], "").await.text, "409", "unpublished draft");
    }
    save("/fix", "").await;
    replay(&stage.agent, letters[1], "").await.ok();
    assert_eq!(stage.done(61), ["/charge", "/fix", "/mail"]);
}

async fn nothing_runs_twice(stage: &mut Stage) {
    let letter = stage.fail("orders", 70, "/fix").await;
    join_all((0..4).map(|_| replay(&stage.agent, letter, ""))).await;
    assert_eq!(stage.done(70), ["/charge", "/fix", "/mail"]);

    stage.lab.publish_line("Slow", &stage.line(hook("slow"), "/slow"), json!({})).await;
    let letter = stage.fail("slow", 71, "/slow").await;
    let is_held = eventually("the shop to hold it", async || (stage.done(71).len() == 2).then_some(()));
    tokio::select! { _ = replay(&stage.agent, letter, "") => panic!("it was answered"), () = is_held => {} }
    stage.restart().await;
    stage.becomes(71, "uncertain").await;
    stage.gate.notify_one();
    stage.becomes(71, "resolved").await;
    assert_eq!(stage.done(71), ["/charge", "/slow", "/mail"]);
}

async fn each_obstacle_says_what_to_do(stage: &mut Stage) {
    let pruned = stage.fail("orders", 80, "/fix").await;
    let execution = stage.letter_of(80).await["execution"]["id"].as_str().unwrap().to_owned();
    stage.lab.call(Method::DELETE, &format!("executions/{execution}"), None).await;
    assert_has!(replay(&stage.agent, pruned, "").await.text, "pruned", "--from-start");
    replay(&stage.agent, pruned, FROM_START).await.ok();
    stage.becomes(80, "resolved").await;

    stage.order("slow", 81).await;
    eventually("the shop to hold it", async || (stage.done(81).len() == 2).then_some(())).await;
    stage.lab.run("kill", true).await;
    stage.lab.run("start", true).await;
    let crashed = stage.letter_of(81).await["id"].as_i64().unwrap();
    assert_has!(replay(&stage.agent, crashed, "").await.text, "n8n stopped during the execution", "--from-start");

    let letter = stage.fail("orders", 82, "/fix").await;
    let key = stage.lab.run("reading-key", true).await;
    stage.setup.configure(&Stage::config(&stage.lab, key.trim()));
    stage.restart().await;
    let letter = replay(&stage.agent, letter, "").await.ok();
    // Without a licence, n8n 1 gives every key all the scopes.
    if !is_version_1() {
        assert_has!(letter["attempt"]["detail"], "lacks the scope execution:retry");
    }
}
