//! Whatever an n8n workflow does, the last thing that people heard of it is true.

use serde_json::json;

use crate::support::{database::Backend, n8n::N8n, world::World};

struct Watch {
    n8n: N8n,
    world: World,
    executions: u64,
}

impl Watch {
    async fn start(backend: Backend, more: &str) -> Watch {
        let n8n = N8n::start().await;
        n8n.publish("w1", "Orders", &[json!({"name": "Hook", "type": "n8n-nodes-base.webhook", "parameters": {}})]);
        let mut world = World::start(backend, &n8n.config(more).replace("'1m'", "'10m'")).await;
        world.alerts().await;
        Watch { n8n, world, executions: 0 }
    }

    /// Lists runs that have just ended, and lets the next poll find them.
    async fn runs(&mut self, statuses: &[&str]) {
        for status in statuses {
            self.executions += 1;
            self.n8n.list(self.executions, "w1", "webhook", status, "09:00");
            let at = json!(self.world.clock.now() + flowwatch::domain::time::Span(self.executions as i64));
            let mut data = self.n8n.data();
            let execution = data.executions.get_mut(&self.executions).unwrap();
            execution["startedAt"] = at.clone();
            execution["stoppedAt"] = at;
        }
        self.world.pass("10m").await;
    }

    /// Asserts the titles since the last call, but for the notices of dead letters.
    async fn told(&mut self, titles: &[&str]) {
        let mut alerts = self.world.alerts().await;
        alerts.retain(|alert| alert["kind"] != "dead_letters");
        assert_eq!(alerts.iter().map(|alert| &alert["title"]).collect::<Vec<_>>(), titles, "{alerts:#?}");
    }
}

on_both! {
    async fn a_failure_that_returns_after_a_recovery_is_told_again_and_reminded_of(backend) {
        let mut watch = Watch::start(backend, "[alerts]\nremind_every = '3h'").await;
        watch.runs(&["error"]).await;
        watch.runs(&["success", "error"]).await;
        watch.told(&["Workflow Failed", "Orders has recovered", "Workflow Failed"]).await;
        assert_eq!(watch.world.list("alerts?incident_id=2&event=opened").await.len(), 1);
        watch.world.pass("3h").await;
        watch.told(&["Reminder: Orders failed"]).await;
    }
}

#[tokio::test]
async fn an_acknowledged_workflow_that_goes_on_failing_is_quiet_until_it_recovers() {
    let mut watch = Watch::start(Backend::Sqlite, "[alerts]\nremind_every = '2h'").await;
    watch.runs(&["error"]).await;
    watch.world.post("incidents/1/ack", "").await;
    for _ in 0..20 {
        watch.runs(&["error"]).await;
    }
    watch.told(&["Workflow Failed"]).await;
    watch.runs(&["success"]).await;
    watch.world.pass("5h").await;
    watch.told(&["Orders has recovered"]).await;
}

#[tokio::test]
async fn a_workflow_that_fails_now_and_then_is_flapping_and_then_quiet() {
    let mut watch = Watch::start(Backend::Sqlite, "").await;
    for _ in 0..20 {
        watch.runs(&["error", "success"]).await;
    }
    let once = ["Workflow Failed", "Orders has recovered"];
    watch.told(&[&once[..], &once, &["Orders is flapping"]].concat()).await;
    watch.world.pass("5h").await;
    watch.told(&["Orders has recovered"]).await;
}

#[tokio::test]
async fn an_error_that_a_silence_held_back_is_followed_by_the_recovery() {
    let mut watch = Watch::start(Backend::Sqlite, "").await;
    watch.world.post("silences", json!({"match": "orders", "for": "1h"})).await;
    watch.runs(&["error", "success"]).await;
    watch.world.pass("1h").await;
    watch.told(&["Workflow Failed", "Orders has recovered"]).await;
}
