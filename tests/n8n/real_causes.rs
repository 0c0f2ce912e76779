//! On the real n8n: alerts that say what caused the trouble, and executions that are hard to see.

use std::{path::Path, time::Duration};

use axum::{Json, Router};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{
    cron,
    lab::{Lab, has_durable_scheduler, hook, is_version_1, line, versioned},
    real::{next, runs, told},
};
use crate::support::{database::Backend::Sqlite, eventually, fake::Answer, process::Process, setup::Setup};

const FAILED: &str = "Workflow Failed";

/// An agent that has told of its first poll, and how many alerts that makes.
async fn watch(lab: &Lab, setup: &Setup) -> (Process, usize) {
    setup.configure(&format!("[[n8n]]\nurl = '{}'\napi_key = '{}'\nevery = '1s'", lab.client.url, lab.key));
    let agent = Process::run(setup.folder.path()).await;
    let mut seen = 0;
    assert_has!(next(&agent, &mut seen, 1).await[0]["title"], "n8n is connected");
    (agent, seen)
}

fn fails_with(message: &str) -> Value {
    versioned("Check", "stopAndError", 1.0, json!({"errorMessage": message}))
}

/// A model that calls its first tool, and then says that all is done.
async fn model(Json(request): Json<Value>) -> Json<Value> {
    let has_called = request["messages"].as_array().into_iter().flatten().any(|message| message["role"] == "tool");
    let function = json!({"name": request["tools"][0]["function"]["name"], "arguments": "{}"});
    let choice = match has_called {
        true => json!({"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "All done!"}}),
        false => json!({"index": 0, "finish_reason": "tool_calls", "message": {
            "role": "assistant", "content": null, "tool_calls": [{"id": "c1", "type": "function", "function": function}],
        }}),
    };
    let usage = json!({"prompt_tokens": 120, "completion_tokens": 30, "total_tokens": 150});
    Json(json!({"id": "r", "object": "chat.completion", "model": "mock", "choices": [choice], "usage": usage}))
}

async fn publish_agent(lab: &Lab, model_url: &str, tool_url: &str) {
    let data = json!({"apiKey": "mock", "url": model_url, "header": false});
    let credential = lab.post("credentials", json!({"name": "Mock model", "type": "openAiApi", "data": data})).await;
    let langchain = |kind: &str| format!("@n8n/n8n-nodes-langchain.{kind}");
    let prompt = json!({"promptType": "define", "text": "save the lead", "options": {}});
    let agent = versioned("Agent", &langchain("agent"), if is_version_1() { 2.2 } else { 3.0 }, prompt);
    let chosen = json!({"model": {"__rl": true, "mode": "id", "value": "gpt-4o-mini"}, "options": {}});
    let mut model = versioned("Model", &langchain("lmChatOpenAi"), 1.2, chosen);
    model["credentials"] = json!({"openAiApi": {"id": credential, "name": "Mock model"}});
    let tool = versioned("Save lead", "httpRequestTool", 4.2, json!({"url": tool_url, "toolDescription": "Saves it"}));
    let mut workflow = line("Leads", &[hook("leads"), agent], json!({"executionOrder": "v1"}));
    for (node, kind) in [(model, "ai_languageModel"), (tool, "ai_tool")] {
        workflow["connections"][node["name"].as_str().unwrap()] =
            json!({kind: [[{"node": "Agent", "type": kind, "index": 0}]]});
        workflow["nodes"].as_array_mut().unwrap().push(node);
    }
    lab.publish(workflow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs n8n"]
async fn an_alert_names_the_publishing_the_tool_or_the_credential() {
    let lab = Lab::start(25790).await;
    let setup = Setup::new(Sqlite, "").await;
    let step = |name, code: &str| versioned(name, "set", 3.4, json!({"mode": "raw", "jsonOutput": code}));
    let edited = lab.publish_line("Edited", &[hook("edited"), step("Map", "{}"), step("Send", "{}")], json!({})).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let model_url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(model)).into_future());
    publish_agent(&lab, &model_url, &setup.target.url).await;
    let data = json!({"name": "Authorization", "value": "Bearer old"});
    let shared = lab.post("credentials", json!({"name": "CRM key", "type": "httpHeaderAuth", "data": data})).await;
    let login = json!({"url": setup.target.url, "authentication": "genericCredentialType", "genericAuthType": "httpHeaderAuth"});
    let mut call = versioned("Call CRM", "httpRequest", 4.2, login);
    call["credentials"] = json!({"httpHeaderAuth": {"id": shared, "name": "CRM key"}});
    let sharers = ["Contacts", "Deals", "Notes"];
    for name in sharers {
        lab.publish_line(name, &[hook(name), call.clone()], json!({})).await;
    }
    let (agent, mut seen) = watch(&lab, &setup).await;

    lab.hook("edited", &json!({})).await;
    runs(&agent, "edited", 1).await;
    let broken = line("Edited", &[hook("edited"), step("Map", "={{ 'not JSON' }}"), step("Send", "{}")], json!({}));
    lab.call(Method::PUT, &format!("workflows/{edited}"), Some(&broken)).await;
    // The new version takes over a moment after it is published.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let failures = format!("executions?workflowId={edited}&status=error");
    eventually("the new version", async || {
        lab.hook("edited", &json!({})).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        lab.call(Method::GET, &failures, None).await["data"].get(0).map(drop)
    })
    .await;
    assert_has!(told(&agent, &mut seen, FAILED).await, "What changed:\nPublished at", "by Lab Owner", "Changed: Map");

    setup.target.always(Answer::new(401, json!({"message": "tool key expired"})));
    lab.hook("leads", &json!({})).await;
    assert_has!(told(&agent, &mut seen, "Leads: Save lead failed in a green run").await, "tool key expired");
    assert_eq!(agent.list("monitors/leads/runs").await[0]["outcome"], "success");

    setup.target.always(Answer::new(401, json!({"message": "the key was revoked"})));
    for name in sharers {
        lab.hook(name, &json!({})).await;
    }
    let alerts = next(&agent, &mut seen, 2).await;
    assert_eq!(alerts.len(), 2, "{alerts:#?}");
    assert_has!(alerts[0]["detail"], "CRM key");
    assert_has!(alerts[1]["title"], "CRM key", "3 workflows");
    assert_has!(alerts[1]["detail"], "Contacts", "Deals", "Notes");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs n8n"]
async fn a_run_that_waits_or_follows_a_restore_is_not_missed() {
    let lab = Lab::start(25792).await;
    let setup = Setup::new(Sqlite, "").await;
    let done = || versioned("Done", "noOp", 1.0, json!({}));
    // A wait of over 65 s is put aside, and n8n 1 then lists it nowhere.
    let wait = versioned("Wait", "wait", 1.1, json!({"amount": 66, "unit": "seconds"}));
    lab.publish_line("Approval", &[hook("approval"), wait, fails_with("too late")], json!({})).await;
    lab.publish_line("Busy", &[hook("busy"), done()], json!({})).await;
    lab.publish_line("Orders", &[hook("orders"), fails_with("={{ $json.body.why }}")], json!({})).await;
    let (agent, mut seen) = watch(&lab, &setup).await;
    lab.hook("approval", &json!({})).await;
    for _ in 0..15 {
        lab.hook("busy", &json!({})).await;
    }
    let is_waiting = async || (agent.get("monitors/approval").await["unfinished"]["waiting"] == 1).then_some(());
    eventually("the waiting run", is_waiting).await;
    assert_has!(told(&agent, &mut seen, FAILED).await, "too late");

    // Only the durable scheduler can read this line.
    if has_durable_scheduler() {
        let odd = lab.publish_line("Odd cron", &[cron("*/5 * * ? * *"), done()], json!({})).await;
        runs(&agent, "odd-cron", 1).await;
        eventually("ok", async || (agent.status("monitors/odd-cron").await == "ok").then_some(())).await;
        lab.post(&format!("workflows/{odd}/deactivate"), json!({})).await;
        eventually("off", async || (agent.status("monitors/odd-cron").await == "inactive").then_some(())).await;
    }

    let data = lab.folder().join("home/.n8n");
    let backup = tempfile::tempdir().unwrap();
    let copy = |from: &Path, to: &Path| {
        for file in ["database.sqlite", "database.sqlite-wal", "database.sqlite-shm"] {
            std::fs::remove_file(to.join(file)).ok();
            std::fs::copy(from.join(file), to.join(file)).ok();
        }
    };
    let mut links = Vec::new();
    for (why, from, to) in [("before", &*data, backup.path()), ("after", backup.path(), &*data)] {
        lab.run("stop", true).await;
        copy(from, to);
        lab.run("start", true).await;
        lab.hook("orders", &json!({"why": why})).await;
        let logged = async || agent.list("errors").await.into_iter().find(|error| error["message"] == why);
        links.push(eventually(why, logged).await["url"].clone());
    }
    assert_eq!(links[0], links[1], "the two failures had one id");
}
