//! `kill -9` at random moments under load.

use std::{collections::HashSet, time::Duration};

use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::json;
use tokio::sync::Notify;

use super::{WEBHOOK, received, rounds};
use crate::support::{
    client::Client,
    database::{count, execute},
    eventually,
    process::Process,
    setup::{INGEST, Setup},
};

/// What is written, and the table and column in which its name must then be found.
const KINDS: [(&str, &str, &str); 5] = [
    ("ping", "run", "rid"),
    ("failure", "subject", "name"),
    ("error", "occurrence", "message"),
    ("letter", "letter", "item_id"),
    ("key", "idempotency_key", "key"),
];

/// Writes one kind of thing until the agent is gone. Gives the names of those that it acknowledged.
async fn write(agent: &Client, kind: &str, round: u64, busy: &Notify) -> Vec<String> {
    let mut acknowledged = Vec::new();
    loop {
        let name = format!("{kind}-{round}-{}", acknowledged.len());
        let (path, body) = match kind {
            "ping" => ("runs", json!({"monitor": "job", "rid": name, "log": "done"})),
            "failure" => ("runs", json!({"monitor": name, "create": 1, "outcome": "failure"})),
            "error" => ("errors", json!({"workflow": "flow", "message": name})),
            "letter" => ("dead-letters", json!({"workflow": "flow", "item_id": name, "payload": {"name": name}})),
            _ => ("keys/commit", json!({"scope": "flow", "key": name})),
        };
        let request = agent.request(Method::POST, &format!("/api/v1/{path}")).bearer_auth(INGEST).json(&body);
        let Ok(reply) = request.send().await else { return acknowledged };
        assert!(reply.status().is_success() || reply.status() == 503, "{reply:?}");
        acknowledged.extend(reply.status().is_success().then_some(name));
        busy.notify_one();
    }
}

on_both! {
    async fn nothing_acknowledged_is_lost(backend) {
        let setup = Setup::new(backend, &format!("{WEBHOOK}[[monitor]]\nname = 'job'")).await;
        let kills = rounds("FLOWWATCH_TEST_KILLS", 5);
        let mut acknowledged = [const { Vec::new() }; KINDS.len()];
        for round in 0..kills {
            let mut agent = Process::run(setup.folder.path()).await;
            let client = Client::clone(&agent);
            let busy = Notify::new();
            let kill = async {
                for _ in 0..fastrand::u8(10..60) {
                    busy.notified().await;
                }
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..20))).await;
                agent.end(Signal::KILL).await;
            };
            let (written, ()) = tokio::join!(join_all(KINDS.map(|(kind, ..)| write(&client, kind, round, &busy))), kill);
            acknowledged.iter_mut().zip(written).for_each(|(all, more)| all.extend(more));
            if backend == Backend::Postgres {
                // So that the next node runs the workers at once, and is killed while it delivers.
                execute(&setup.database, "UPDATE agent SET lease_until = 0").await;
            }
        }
        let agent = Process::run(setup.folder.path()).await;
        for ((kind, table, column), names) in KINDS.iter().zip(&acknowledged) {
            let sql = format!("SELECT count(*) FROM {table} WHERE {column} IN ('{}')", names.join("','"));
            assert_eq!(count(&setup.database, &sql).await, names.len() as i64, "{kind}");
        }
        let halves = "SELECT count(*) FROM letter WHERE id NOT IN (SELECT letter_id FROM letter_body)";
        assert_eq!(count(&setup.database, halves).await, 0);
        let outbox = agent.list("alerts").await;
        let alerts = eventually("every alert", async || {
            let alerts = received(&setup.target);
            let ids: HashSet<_> = alerts.iter().map(|alert| &alert["id"]).collect();
            outbox.iter().all(|alert| ids.contains(&alert["id"])).then(|| alerts.clone())
        });
        let alerts = alerts.await;
        let distinct: HashSet<_> = alerts.iter().map(|alert| (alert["id"].as_i64(), alert["subject"].as_str())).collect();
        let mut failed: Vec<_> = distinct.iter().filter_map(|(_, subject)| *subject).filter(|name| name.starts_with("failure")).collect();
        failed.sort_unstable();
        assert!(failed.windows(2).all(|pair| pair[0] != pair[1]), "a failure has two alerts");
        assert!(!acknowledged[1].is_empty() && acknowledged[1].iter().all(|name| failed.binary_search(&name.as_str()).is_ok()));
        let writes: usize = acknowledged.iter().map(Vec::len).sum();
        println!("{backend:?}: {kills} kills, {writes} writes, {} alerts, {} sent again", distinct.len(), alerts.len() - distinct.len());
    }
}
