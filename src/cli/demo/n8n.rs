//! A stand-in for n8n, with one webhook workflow that charges, ships and mails. Its carrier is down for a while.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};

use crate::clock::Clock;

const WORKFLOW: &str = "fulfilment";
const STEPS: [&str; 3] = ["Charge", "Ship", "Mail"];

#[derive(Clone, Default)]
pub struct N8n(Arc<Mutex<Instance>>);

#[derive(Default)]
pub struct Instance {
    /// Each has its place in this, from 1, as its id.
    executions: Vec<Value>,
    pub carrier_is_down: bool,
}

fn nodes() -> Vec<Value> {
    let parameters = json!({"httpMethod": "POST", "path": "orders"});
    let webhook = json!({"name": "Webhook", "type": "n8n-nodes-base.webhook", "parameters": parameters});
    let step = |name| json!({"name": name, "type": "n8n-nodes-base.httpRequest"});
    [webhook].into_iter().chain(STEPS.map(step)).collect()
}

fn workflow() -> Value {
    json!({"id": WORKFLOW, "name": "Fulfilment", "active": true, "versionId": "1", "nodes": nodes()})
}

impl Instance {
    pub fn take_order(&mut self, headers: Value, order: Value) {
        let request = json!({"json": {"headers": headers, "body": order}});
        self.run(json!({"Webhook": [{"executionIndex": 0, "data": {"main": [[request]]}}]}), None);
    }

    /// Runs the steps that have no output among `passes` yet, and gives the new execution.
    fn run(&mut self, mut passes: Value, retry_of: Option<String>) -> Value {
        let mut data = json!({"resultData": {}});
        for (index, step) in (1..).zip(STEPS) {
            if passes[step][0].get("data").is_some() {
                continue;
            }
            if step == "Ship" && self.carrier_is_down {
                let error = json!({"message": "The carrier's service is unavailable", "httpCode": "503"});
                passes[step] = json!([{"executionIndex": index, "error": error}]);
                data["resultData"] = json!({"error": error, "lastNodeExecuted": step});
                data["executionData"] = json!({"nodeExecutionStack": [{"node": {"name": step}, "source": {}}]});
                break;
            }
            passes[step] = json!([{"executionIndex": index, "data": {"main": [[{"json": {}}]]}}]);
        }
        data["resultData"]["runData"] = passes;
        let now = Clock::system().now();
        let execution = json!({
            "id": (self.executions.len() + 1).to_string(),
            "status": if data.get("executionData").is_some() { "error" } else { "success" },
            "mode": if retry_of.is_some() { "retry" } else { "webhook" },
            "retryOf": retry_of, "startedAt": now, "stoppedAt": now, "data": data,
            "workflowId": WORKFLOW, "workflowVersionId": "1", "workflowData": {"nodes": nodes()},
        });
        self.executions.push(execution.clone());
        execution
    }

    fn execution(&self, id: &str) -> Option<Value> {
        self.executions.iter().find(|execution| execution["id"] == id).cloned()
    }
}

fn found(value: Option<Value>) -> Response {
    let missing = || (StatusCode::NOT_FOUND, Json(json!({"message": "Not Found"}))).into_response();
    value.map_or_else(missing, |value| Json(value).into_response())
}

impl N8n {
    pub fn lock(&self) -> MutexGuard<'_, Instance> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn router(&self) -> Router {
        let list = async |State(n8n): State<N8n>, Query(query): Query<HashMap<String, String>>| {
            let is_wanted =
                |execution: &&Value| query.get("status").is_none_or(|status| execution["status"] == **status);
            Json(json!({"data": n8n.lock().executions.iter().rev().filter(is_wanted).collect::<Vec<_>>()}))
        };
        let show = async |State(n8n): State<N8n>, Path(id): Path<String>| found(n8n.lock().execution(&id));
        let retry = async |State(n8n): State<N8n>, Path(id): Path<String>| {
            let mut instance = n8n.lock();
            let passes = instance.execution(&id).map(|mut failed| failed["data"]["resultData"]["runData"].take());
            found(passes.map(|passes| instance.run(passes, Some(id))))
        };
        let webhook = async |State(n8n): State<N8n>, headers: HeaderMap, Json(order): Json<Value>| {
            let headers = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()));
            n8n.lock().take_order(headers.collect(), order);
            Json(json!({"message": "Workflow was started"}))
        };
        Router::new()
            .route("/api/v1/workflows", get(async || Json(json!({"data": [workflow()]}))))
            .route("/api/v1/workflows/{id}", get(async || Json(workflow())))
            .route("/api/v1/executions", get(list))
            .route("/api/v1/executions/{id}", get(show))
            .route("/api/v1/executions/{id}/retry", post(retry))
            .route("/webhook/orders", post(webhook))
            .route("/workflow/{*page}", get(async || "In real use, this link opens n8n's editor."))
            .with_state(self.clone())
    }
}
