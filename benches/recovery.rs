//! One poll of a fake n8n that finds very many failed executions, while a job pings.

use std::time::{Duration, Instant};

use flowwatch::clock::Clock;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    measure::{heading, memory, ms},
    support::{database::Backend, n8n::N8n, process::Process, setup::Setup},
};

/// Lists failed runs of the workflow, each with an order of 1 kB.
fn fail(n8n: &N8n, count: u64, trigger: &str, mode: &str) {
    for id in 1..=count {
        n8n.list(id, "w1", mode, "error", "09:00");
        let mut data = n8n.data();
        let execution = data.executions.get_mut(&id).unwrap();
        execution["startedAt"] = json!(Clock::system().now());
        execution["stoppedAt"] = execution["startedAt"].clone();
        execution["workflowData"]["nodes"][0]["type"] = format!("n8n-nodes-base.{trigger}").into();
        // The fake holds them all in memory, so they are cut down to what is read.
        execution["data"]["executionData"] = json!({"nodeExecutionStack": [{"node": {"name": "Ship"}, "source": {}}]});
        execution["data"]["resultData"]["runData"]["Update contact"] = json!([{"executionIndex": 1, "error": {}}]);
        execution["data"]["resultData"]["error"] = json!({"message": "Service unavailable", "httpCode": "503"});
        let item = &mut execution["data"]["resultData"]["runData"]["Webhook"][0]["data"]["main"][0][0];
        item["json"]["body"] = json!({"id": id, "lines": "x".repeat(1000)});
    }
}

pub async fn run(backends: &[Backend]) {
    heading(&["Failed executions", "Letters", "Time, with the fake's", "Slowest ping", "Peak memory"]);
    for backend in backends {
        for (what, count, trigger, mode) in [
            ("1,000 of a schedule", 1000, "scheduleTrigger", "trigger"),
            ("10,000 of a webhook", 10_000, "webhook", "webhook"),
        ] {
            let n8n = N8n::start().await;
            n8n.publish("w1", "Orders", &[json!({"name": "Webhook", "type": "n8n-nodes-base.webhook"})]);
            let setup = Setup::new(*backend, &n8n.config("").replace("'1m'", "'1s'")).await;
            let mut agent = Process::run(setup.folder.path()).await;
            setup.slack.wait_for(1).await;
            fail(&n8n, count, trigger, mode);
            let began = Instant::now();
            let mut slowest = Duration::ZERO;
            while agent.get("errors").await["items"][0]["count"] != count {
                let sent = Instant::now();
                agent.ping("job?every=1h").await;
                slowest = slowest.max(sent.elapsed());
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            let took = began.elapsed();
            let peak = memory(agent.id(), "VmHWM");
            let letters = agent.list("dead-letters").await.len();
            println!("| {what} ({backend:?}) | {letters} | {} | {} | {peak:.0} MB |", ms(took), ms(slowest));
            agent.end(Signal::TERM).await;
        }
    }
}
