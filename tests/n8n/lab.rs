//! The real n8n, which `.ci/n8n` runs on loopback.

use std::{path::PathBuf, process::Command};

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    client::{Client, Reply},
    eventually,
};

/// A new, empty n8n. Dropping it stops it.
pub struct Lab {
    pub client: Client,
    pub key: String,
    port: u16,
}

pub fn is_version_1() -> bool {
    std::env::var("N8N_LAB_VERSION").is_ok_and(|version| version.starts_with("1."))
}

/// With `N8N_LAB_DURABLE=1`, n8n runs with the scheduler that is its default from 2.45 on.
pub fn has_durable_scheduler() -> bool {
    std::env::var("N8N_LAB_DURABLE").is_ok_and(|set| set == "1")
}

fn script(port: u16, action: &str, keep: bool) -> String {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/n8n"));
    let ran = command.arg(action).env("N8N_LAB_PORT", port.to_string()).env("N8N_LAB_KEEP", u8::from(keep).to_string());
    let output = ran.args(has_durable_scheduler().then_some("N8N_SCHEDULER_ENABLED=true")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Lab {
    /// On `port` and the one after it, which are below those that the system gives out.
    pub async fn start(port: u16) -> Lab {
        let mut lab = Lab { client: Client::new(format!("http://127.0.0.1:{port}")), key: String::new(), port };
        lab.key = lab.run("start", false).await.split_once("N8N_API_KEY=").unwrap().1.trim().into();
        lab
    }

    pub async fn run(&self, action: &'static str, keep: bool) -> String {
        let port = self.port;
        tokio::task::spawn_blocking(move || script(port, action, keep)).await.unwrap()
    }

    /// The folder that holds its process id and, under `home`, its data.
    pub fn folder(&self) -> PathBuf {
        let in_home = || PathBuf::from(std::env::var("HOME").unwrap()).join(".cache/n8n-lab");
        std::env::var("N8N_LAB_CACHE").map_or_else(|_| in_home(), PathBuf::from).join(format!("run-{}", self.port))
    }

    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        let request = self.client.request(method, &format!("/api/v1/{path}")).header("X-N8N-API-KEY", &self.key);
        Reply::of(if let Some(body) = body { request.json(body) } else { request }).await.ok()
    }

    pub async fn post(&self, path: &str, body: Value) -> String {
        self.call(Method::POST, path, Some(&body)).await["id"].as_str().unwrap().into()
    }

    /// Gives its id.
    pub async fn publish(&self, workflow: Value) -> String {
        let id = self.post("workflows", workflow).await;
        self.post(&format!("workflows/{id}/activate"), json!({})).await
    }

    /// Publishes nodes that are wired in a line.
    pub async fn publish_line(&self, name: &str, nodes: &[Value], settings: Value) -> String {
        self.publish(line(name, nodes, settings)).await
    }

    /// Publishes a workflow from `config/n8n`, with the changes that its user would make.
    pub async fn import(&self, file: &str, credential: &str, changes: &[(&str, &str)]) -> String {
        let text = std::fs::read_to_string(format!("{}/config/n8n/{file}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let text = text.replace("\"id\": \"flowwatch\"", &format!("\"id\": \"{credential}\""));
        let text = changes.iter().fold(text, |text, (from, to)| text.replace(from, to));
        assert!(
            !text.contains("example.com/") && !text.contains(":8470/"),
            "{file} would call what the test did not start"
        );
        let workflow = serde_json::from_str(&text).unwrap();
        // n8n 1 runs an error workflow without that, and refuses to activate one.
        if file == "error-handler" && is_version_1() {
            self.post("workflows", workflow).await
        } else {
            self.publish(workflow).await
        }
    }

    pub async fn credential(&self, token: &str) -> String {
        let data = json!({"name": "Authorization", "value": format!("Bearer {token}")});
        self.post("credentials", json!({"name": "flowwatch", "type": "httpHeaderAuth", "data": data})).await
    }

    /// Calls a webhook, which answers 404 for a moment after it is published.
    pub async fn hook(&self, path: &str, body: &Value) {
        let call = async || Reply::of(self.client.request(Method::POST, &format!("/webhook/{path}")).json(body)).await;
        eventually("the webhook", async || (call().await.status != 404).then_some(())).await;
    }

    /// Waits until this many of a workflow's executions have ended with `status`, and gives them.
    pub async fn ended(&self, workflow: &str, status: &str, count: usize) -> Vec<Value> {
        let path = format!("executions?workflowId={workflow}&status={status}");
        eventually(&path, async || {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            self.call(Method::GET, &path, None).await["data"].as_array().filter(|all| all.len() >= count).cloned()
        })
        .await
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        script(self.port, "stop", true);
    }
}

/// A workflow whose nodes are wired in a line.
pub fn line(name: &str, nodes: &[Value], settings: Value) -> Value {
    let link = |pair: &[Value]| {
        let next = json!({"main": [[{"node": pair[1]["name"], "type": "main", "index": 0}]]});
        (pair[0]["name"].as_str().unwrap().to_owned(), next)
    };
    let connections: Value = nodes.windows(2).map(link).collect();
    json!({"name": name, "nodes": nodes, "connections": connections, "settings": settings})
}

pub fn hook(path: &str) -> Value {
    let mut node = versioned("Webhook", "webhook", 2.0, json!({"httpMethod": "POST", "path": path}));
    node["webhookId"] = path.into();
    node
}

pub fn versioned(name: &str, kind: &str, version: f64, parameters: Value) -> Value {
    let of_type = if kind.contains('.') { kind.into() } else { format!("n8n-nodes-base.{kind}") };
    json!({"name": name, "type": of_type, "typeVersion": version, "position": [0, 0], "parameters": parameters})
}
