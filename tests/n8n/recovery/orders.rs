//! A workflow that charges, ships and mails, on the fake n8n. It runs and is retried as on the real one.

use std::sync::{Arc, Mutex, MutexGuard};

use flowwatch::{clock::Clock, domain::time::Span};
use serde_json::{Value, json};

use crate::{
    n8n::{node, watch},
    support::{
        database::Backend,
        fake::{Answer, Seen},
        n8n::{Data, N8n},
        world::World,
    },
};

const STEPS: [&str; 3] = ["Charge", "Ship", "Mail"];

pub struct Shop {
    clock: Clock,
    /// The step that answers 503.
    pub down: &'static str,
    /// Each step that has been done, with its order's `id`: `Ship 7`.
    pub done: Vec<String>,
    /// What a write is answered with, and whether it runs all the same.
    pub answer: Option<(Answer, bool)>,
}

pub struct Orders {
    pub n8n: N8n,
    shop: Arc<Mutex<Shop>>,
}

pub fn hook(parameters: Value) -> Value {
    let mut node = node("Webhook", "webhook", json!({"httpMethod": "POST", "path": "orders"}));
    node["parameters"].as_object_mut().unwrap().extend(parameters.as_object().unwrap().clone());
    node["webhookId"] = "hook-id".into();
    node
}

pub fn request(body: Value) -> Value {
    json!({"headers": {"authorization": "Bearer senders-own", "x-topic": "paid"}, "params": {}, "query": {}, "body": body})
}

impl Orders {
    /// Shipping is down.
    pub async fn start(backend: Backend, trigger: Value, config: &str) -> (Orders, World) {
        let n8n = N8n::start().await;
        let nodes: Vec<_> =
            [trigger].into_iter().chain(STEPS.map(|step| node(step, "httpRequest", json!({})))).collect();
        n8n.publish("w1", "Orders", &nodes);
        let (world, _) = watch(backend, &n8n, config).await;
        let shop =
            Arc::new(Mutex::new(Shop { clock: world.clock.clone(), down: "Ship", done: Vec::new(), answer: None }));
        let shared = shop.clone();
        n8n.data().on_write = Some(Box::new(move |data, seen| shared.lock().unwrap().write(data, seen)));
        (Orders { n8n, shop }, world)
    }

    /// With this many webhook orders, numbered from 1, that have failed and been told of.
    pub async fn failed(backend: Backend, count: u64, config: &str) -> (Orders, World) {
        let (orders, mut world) = Orders::start(backend, hook(json!({})), config).await;
        (1..=count).for_each(|id| _ = orders.order(id));
        world.polls(&[super::FAILED]).await;
        (orders, world)
    }

    pub fn shop(&self) -> MutexGuard<'_, Shop> {
        self.shop.lock().unwrap()
    }

    /// Gives the execution's id.
    pub fn order(&self, id: u64) -> u64 {
        self.run("webhook", request(json!({"id": id})))
    }

    pub fn run(&self, mode: &str, item: Value) -> u64 {
        let mut data = self.n8n.data();
        self.shop().start(&mut data, mode, item)
    }

    pub fn retry_in_editor(&self, id: u64) -> u64 {
        let mut data = self.n8n.data();
        self.shop().retry(&mut data, id, false)
    }

    pub fn change(&self, id: u64, change: impl FnOnce(&mut Value)) {
        change(self.n8n.data().executions.get_mut(&id).unwrap());
    }

    pub fn writes(&self) -> Vec<Seen> {
        self.n8n.server.seen().into_iter().filter(|seen| seen.method != "GET").collect()
    }

    pub fn times(&self, step: &str) -> usize {
        self.shop().done.iter().filter(|done| done.starts_with(step)).count()
    }
}

impl Shop {
    fn write(&mut self, data: &mut Data, seen: &Seen) -> Answer {
        if let Some((answer, false)) = &self.answer {
            return answer.clone();
        }
        let answer = match seen.path.strip_prefix("/api/v1/executions/").and_then(|rest| rest.strip_suffix("/retry")) {
            Some(id) => {
                let id = self.retry(data, id.parse().unwrap(), seen.json()["loadWorkflow"] == true);
                Answer::new(200, &data.executions[&id])
            }
            None => {
                let headers: Value =
                    seen.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
                self.start(
                    data,
                    "webhook",
                    json!({"headers": headers, "params": {}, "query": {}, "body": seen.json()}),
                );
                Answer::new(200, json!({"message": "Workflow was started"}))
            }
        };
        self.answer.clone().map_or(answer, |(answer, _)| answer)
    }

    fn start(&mut self, data: &mut Data, mode: &str, item: Value) -> u64 {
        let workflow = &data.workflows["w1"];
        let nodes = &workflow["activeVersion"]["nodes"];
        let pass = json!([{"executionIndex": 0, "source": [], "data": {"main": [[{"json": item}]]}}]);
        let execution = json!({
            "mode": mode, "workflowId": "w1", "workflowVersionId": workflow["activeVersionId"],
            "workflowData": {"nodes": nodes},
            "data": {"resultData": {"runData": {nodes[0]["name"].as_str().unwrap(): pass}}},
        });
        self.go_on(data, execution)
    }

    fn retry(&mut self, data: &mut Data, of: u64, loads_draft: bool) -> u64 {
        let mut execution = data.executions[&of].clone();
        execution["mode"] = "retry".into();
        execution["retryOf"] = of.to_string().into();
        execution["retrySuccessId"] = Value::Null;
        if loads_draft {
            execution["workflowVersionId"] = data.workflows["w1"]["versionId"].clone();
        }
        let id = self.go_on(data, execution);
        if data.executions[&id]["status"] == "success" {
            data.executions.get_mut(&of).unwrap()["retrySuccessId"] = id.to_string().into();
        }
        id
    }

    /// Runs the steps that the execution has not done.
    fn go_on(&mut self, data: &mut Data, mut execution: Value) -> u64 {
        let id = data.executions.keys().next_back().map_or(1, |last| last + 1);
        let trigger = execution["workflowData"]["nodes"][0]["name"].as_str().unwrap().to_owned();
        let mut passes = execution["data"]["resultData"]["runData"].take();
        let order = passes[&trigger][0]["data"]["main"][0][0]["json"]["body"]["id"].clone();
        execution["status"] = "success".into();
        execution["data"] = json!({"resultData": {}});
        for (index, step) in STEPS.into_iter().enumerate() {
            if passes[step][0].get("data").is_some() {
                continue;
            }
            if step == self.down {
                let error = json!({"message": "Service unavailable", "httpCode": "503"});
                passes[step] = json!([{"executionIndex": index + 1, "error": error}]);
                execution["status"] = "error".into();
                execution["data"] = json!({
                    "resultData": {"error": error, "lastNodeExecuted": step},
                    "executionData": {"nodeExecutionStack": [{"node": {"name": step}, "source": {}}]},
                });
                break;
            }
            passes[step] = json!([{"executionIndex": index + 1, "data": {"main": [[{"json": {}}]]}}]);
            self.done.push(format!("{step} {order}"));
        }
        execution["data"]["resultData"]["runData"] = passes;
        execution["id"] = id.to_string().into();
        execution["startedAt"] = json!(self.clock.now() + Span(id as i64));
        execution["stoppedAt"] = execution["startedAt"].clone();
        data.executions.insert(id, execution);
        id
    }
}
