//! Failed executions as dead letters, and running them again.

mod filing;
mod orders;
mod real;
mod resending;
mod retrying;

use reqwest::Method;

use crate::support::client::{Client, Reply};

const FAILED: &str = "Workflow Failed";
const RECOVERED: &str = "Orders has recovered";
const STOPPED: &str = "Orders: replay has stopped for 1 dead letter";
const FROM_START: &str = r#"{"from": "start"}"#;

async fn replay(client: &Client, id: i64, body: &str) -> Reply {
    client.call(Method::POST, &format!("dead-letters/{id}/replay"), body).await
}

/// Every letter's status, oldest first.
async fn statuses(client: &Client) -> Vec<String> {
    let letters = client.list("dead-letters").await;
    letters.iter().rev().map(|letter| letter["status"].as_str().unwrap().into()).collect()
}
