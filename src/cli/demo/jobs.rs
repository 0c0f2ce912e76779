//! The demo's jobs, which report over HTTP as real ones do, and the shop that its orders are replayed to.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use axum::{Json, Router, http::StatusCode, routing::post};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::n8n::N8n;
use crate::cli::agent::Agent;

// The second at which each thing goes wrong.
const EMPTY_IMPORT: u64 = 3;
const ERROR: u64 = 5;
const DEAD_LETTER: u64 = 10;
const CARRIER_IS_DOWN: std::ops::Range<u64> = 12..21;
const FEED_STOPS: u64 = 10;
const NO_ITEMS: std::ops::Range<u64> = 16..70;
const BACKUP_STOPS: u64 = 15;

pub struct Jobs {
    pub agent: Agent,
    pub feed: PathBuf,
    pub n8n: N8n,
}

pub fn write_feed(path: &Path) -> std::io::Result<()> {
    std::fs::write(path, format!("sku,price\nA-1,{}\n", fastrand::u32(10..99)))
}

/// It takes an order only if its email address could be one.
pub fn shop() -> Router {
    let order = async |Json(order): Json<Value>| match order["email"].as_str().is_some_and(|email| email.contains('@'))
    {
        true => (StatusCode::CREATED, "accepted"),
        false => (StatusCode::UNPROCESSABLE_ENTITY, "email is not a valid address"),
    };
    Router::new().route("/orders", post(order))
}

impl Jobs {
    pub async fn run(&self) -> Result<()> {
        let mut ticks = interval(Duration::from_secs(1));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for second in 0.. {
            ticks.tick().await;
            // As for any job, a report that does not get through is no reason to stop.
            self.work(second).await.unwrap_or_else(|error| tracing::debug!("{error:#}"));
        }
        Ok(())
    }

    async fn work(&self, second: u64) -> Result<()> {
        if second < FEED_STOPS {
            write_feed(&self.feed)?;
        }
        if second.is_multiple_of(2) {
            let contacts = if NO_ITEMS.contains(&second) { 0 } else { fastrand::u32(38..64) };
            self.job("CRM sync", contacts, "contacts").await?;
        } else {
            self.job("Invoice export", fastrand::u32(110..140), "invoices").await?;
            self.job("Orders", fastrand::u32(1..6), "orders").await?;
        }
        if second.is_multiple_of(3) && second <= BACKUP_STOPS {
            self.job("Database backup", 42, "tables").await?;
        }
        // The stand-in keeps every execution, so the orders stop after a while.
        if second.is_multiple_of(3) && second < 300 {
            let mut n8n = self.n8n.lock();
            n8n.carrier_is_down = CARRIER_IS_DOWN.contains(&second);
            n8n.take_order(json!({}), json!({"id": 2000 + second, "sku": "A-1", "quantity": 1}));
        }
        match second {
            EMPTY_IMPORT => self.job("Contact import", 0, "contacts").await,
            ERROR => {
                let message = "401 Unauthorized: the mail service's API key has been revoked";
                self.report("errors", json!({"workflow": "Newsletter", "node": "Send campaign", "message": message}))
                    .await
            }
            DEAD_LETTER => {
                let order = "{\n  \"id\": 1042,\n  \"email\": \"customer.example.com\",\n  \"total\": 59.90\n}";
                let why = r#""node": "Create order", "http_status": 422, "error": "email is not a valid address""#;
                let letter = format!(r#"{{"workflow": "Orders", "item_id": 1042, {why}, "payload": {order}}}"#);
                self.report("dead-letters", letter).await
            }
            _ => Ok(()),
        }
    }

    async fn job(&self, monitor: &str, items: u32, noun: &str) -> Result<()> {
        self.report("runs", json!({"monitor": monitor, "outcome": "start"})).await?;
        sleep(Duration::from_millis(u64::from(items) + fastrand::u64(40..120))).await;
        let log = format!("connected\nfound {items} {noun}\ndone");
        self.report("runs", json!({"monitor": monitor, "total": items, "succeeded": items, "log": log})).await
    }

    async fn report(&self, path: &str, body: impl ToString) -> Result<()> {
        self.agent.call(Method::POST, path, &[], Some(body.to_string())).await.map(drop)
    }
}
