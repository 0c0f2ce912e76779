//! Acting from an alert: Slack's app, escalation, and the channels that reach a phone.

mod buttons;
mod escalation;
mod pagerduty;
mod peers;
mod phones;
mod threads;

use serde_json::json;

use crate::support::world::World;

const JOB: &str = "[[monitor]]\nname = 'Orders'\ntags = ['critical']\n";

impl World {
    /// Reports a run of Orders, and lets its messages and their edits go out.
    async fn run_ends(&self, action: &str) {
        self.try_ping(&format!("orders{action}"), "").await.ok();
        self.pass("5s").await;
    }

    async fn acknowledge_latest(&self) {
        let id = &self.list("incidents").await[0]["id"];
        self.post(&format!("incidents/{id}/ack"), json!({})).await;
        self.pass("5s").await;
    }
}
