//! Attempts to break the three promises. `docs/reliability.md` says what each shows, and how to run it for longer.

mod backups;
mod beliefs;
mod clock;
mod crashes;
mod damage;
mod fuzz;
mod limits;
mod model;
mod nodes;
mod relay;
mod restores;
mod retention;
mod secrets;
mod simulation;
mod storage;
mod systemd;
mod unwritten;

use serde_json::Value;

use crate::support::{eventually, fake::Fake};

/// A webhook at the set-up's target, as a configuration's table.
const WEBHOOK: &str = "[webhook]\nurl = '${TARGET}/alerts'\n";

/// How many times a trial is repeated: what `variable` says, or else `usually`.
fn rounds(variable: &str, usually: u64) -> u64 {
    std::env::var(variable).map_or(usually, |text| text.parse().unwrap())
}

/// The alerts that a webhook has accepted, in order.
fn received(webhook: &Fake) -> Vec<Value> {
    webhook.accepted().iter().filter_map(|body| body["alerts"].as_array()).flatten().cloned().collect()
}

fn times_told(webhook: &Fake, title: &str) -> usize {
    received(webhook).iter().filter(|alert| alert["title"] == title).count()
}

async fn hears(webhook: &Fake, title: &str) {
    eventually(title, async || (times_told(webhook, title) > 0).then_some(())).await;
}

/// For an agent whose address must be known before it says so.
fn free_address() -> std::net::SocketAddr {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}
