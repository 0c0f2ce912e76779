//! n8n: against a fake that is built on captured replies, and against the real one.

mod audit;
mod causes;
mod discovery;
mod executions;
mod hidden;
mod items;
mod lab;
mod learning;
mod outages;
mod real;
mod real_causes;
mod recovery;
mod rules;
mod schedules;
mod shipped;

use serde_json::{Value, json};

use crate::support::{
    database::Backend,
    n8n::{KEY, N8n, at, sample},
    world::World,
};

fn node(name: &str, kind: &str, parameters: Value) -> Value {
    json!({"name": name, "type": format!("n8n-nodes-base.{kind}"), "typeVersion": 1.2, "position": [0, 0], "parameters": parameters})
}

fn schedule(rule: Value) -> Value {
    node("Schedule Trigger", "scheduleTrigger", json!({"rule": {"interval": [rule]}}))
}

pub fn cron(expression: &str) -> Value {
    schedule(json!({"field": "cronExpression", "expression": expression}))
}

pub fn webhook() -> Value {
    node("Webhook", "webhook", json!({}))
}

/// An agent that has made its first poll of `n8n`, and the summary of that. `more` follows the `[[n8n]]` table's keys.
async fn watch(backend: Backend, n8n: &N8n, more: &str) -> (World, String) {
    let mut world = World::start(backend, &n8n.config(more)).await;
    let alerts = world.alerts().await;
    assert_eq!(alerts.len(), 1, "{alerts:#?}");
    assert_has!(alerts[0]["title"], "prod is connected");
    (world, alerts[0]["detail"].as_str().unwrap().into())
}

impl World {
    /// Lets the next poll happen, and asserts what is told of it.
    async fn polls(&mut self, titles: &[&str]) -> String {
        self.pass("1m").await;
        self.told(titles).await
    }

    /// As `polls`, where that poll is one that reads the list of workflows.
    async fn rereads(&mut self, titles: &[&str]) -> String {
        for instance in &self.app.config().n8n {
            instance.cache.lock().await.catalog.read_at = None;
        }
        self.polls(titles).await
    }

    /// Moves to a time of the first day, where one poll happens in place of all those on the way.
    async fn polls_at(&mut self, time_of_day: &str, titles: &[&str]) -> String {
        self.move_clock(at(time_of_day)).await;
        self.told(titles).await
    }

    /// The execution ids of a monitor's runs, in the order that they were recorded.
    async fn rids(&self, slug: &str) -> Vec<String> {
        let runs = self.list(&format!("monitors/{slug}/runs")).await;
        runs.iter().rev().map(|run| run["rid"].as_str().unwrap().into()).collect()
    }
}
