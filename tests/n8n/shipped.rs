//! The workflows in `config/n8n`, in the real n8n. The error handler is tried in `real`.

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::lab::Lab;
use crate::support::{
    database::Backend::Sqlite,
    eventually,
    fake::Answer,
    process::Process,
    setup::{INGEST, Setup},
};

async fn becomes(agent: &Process, path: &str, is: impl Fn(&Value) -> bool) -> Value {
    eventually(path, async || Some(agent.call(Method::GET, path, "").await.json()).filter(&is)).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs n8n"]
async fn each_imports_and_does_its_job() {
    let lab = Lab::start(25680).await;
    let url = &lab.client.url;
    let replay = format!("[[replay]]\nworkflow = 'Orders'\nurl = '{url}/webhook/replay-orders'");
    let setup =
        Setup::new(Sqlite, &format!("[[n8n]]\nurl = '{url}'\napi_key = '{}'\nevery = '1s'\n{replay}", lab.key)).await;
    setup.target.behave(|seen| Answer::new(if seen.json()["email"] == "" { 422 } else { 200 }, "{}"));
    let mut agent = Process::run(setup.folder.path()).await;
    let credential = lab.credential(INGEST).await;
    let agent_url = agent.url.clone();
    let import = async |file, more: &[(&str, &str)]| {
        let own = [("http://127.0.0.1:8470", agent_url.as_str()), ("https://shop.example.com", &setup.target.url)];
        let often = ("\"field\": \"hours\"", "\"field\": \"seconds\", \"secondsInterval\": 4");
        lab.import(file, &credential, &[&own, more, &[often]].concat()).await
    };
    let switch = async |id: &str, how: &str| lab.post(&format!("workflows/{id}/{how}"), json!({})).await;

    let mut heartbeat = String::new();
    for (slug, count) in [("none", 0), ("many", 500)] {
        let items = format!("Array.from({{ length: {count} }}, (_, id) => ({{ id }}))");
        heartbeat = import("heartbeat", &[("Contact sync", slug), ("[{ id: 1 }, { id: 2 }]", &items)]).await;
        let runs = becomes(&agent, &format!("monitors/{slug}/runs"), |runs| runs["items"][0]["total"] == count).await;
        let path = format!("executions/{}?includeData=true", runs["items"][0]["rid"].as_str().unwrap());
        let pings = &lab.call(Method::GET, &path, None).await["data"]["resultData"]["runData"]["Heartbeat"];
        assert_eq!(pings[0]["data"]["main"][0].as_array().unwrap().len(), 1);
        assert!(runs["items"][0]["duration_ms"].is_number(), "it joined the polled run");
        switch(&heartbeat, "deactivate").await;
    }

    import("replay", &[]).await;
    let batch = import("batch", &[]).await;
    let letter = becomes(&agent, "dead-letters/1", |letter| letter["status"] == "waiting").await;
    switch(&batch, "deactivate").await;
    assert_eq!([&letter["workflow"], &letter["node"], &letter["item_id"]], ["Orders", "Send order", "2"]);
    assert_eq!([&letter["payload"], &letter["http_status"]], [&json!({"id": 2, "email": ""}), &json!(422)]);
    assert!(setup.target.accepted().contains(&json!({"id": 1, "email": "ada@example.com"})));
    agent.post("dead-letters/1/replay", "").await;
    becomes(&agent, "dead-letters/1", |letter| letter["status"] == "waiting").await;
    let corrected = json!({"id": 2, "email": "grace@example.com"});
    agent.patch("dead-letters/1", json!({"replay_payload": corrected})).await;
    agent.post("dead-letters/1/replay", "").await;
    becomes(&agent, "dead-letters/1", |letter| letter["status"] == "resolved").await;
    assert!(setup.target.accepted().contains(&corrected));

    let payments = import("idempotent-webhook", &[]).await;
    let event = json!({"id": "evt_1"});
    futures_util::future::join_all((0..5).map(|_| lab.hook("payments", &event))).await;
    lab.ended(&payments, "success", 5).await;
    assert_eq!(agent.report("keys/claim", json!({"scope": "Payments", "key": "evt_1"})).await.ok()["state"], "done");

    // With flowwatch down, a heartbeat fails no run. A letter or a claim does.
    agent.end(Signal::TERM).await;
    let green = lab.ended(&heartbeat, "success", 1).await.len();
    switch(&heartbeat, "activate").await;
    switch(&batch, "activate").await;
    lab.hook("payments", &json!({"id": "evt_2"})).await;
    lab.ended(&heartbeat, "success", green + 1).await;
    lab.ended(&batch, "error", 1).await;
    lab.ended(&payments, "error", 1).await;
    assert_eq!(setup.target.seen().iter().filter(|seen| seen.path == "/payments").count(), 1);
}
