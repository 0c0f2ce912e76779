//! The benchmark: `cargo bench`, or `cargo bench -- PART…` for some of its parts. It starts the release
//! binary, and prints the tables of docs/performance.md. Everything stays on loopback.
//!
//! It needs wrk and prometheus-pushgateway, and `.ci/n8n install`.
//! With `FLOWWATCH_TEST_POSTGRES` set, it measures PostgreSQL too.
#![allow(clippy::unwrap_used)]

#[macro_use]
#[path = "../tests/support/mod.rs"]
#[expect(dead_code, unused_macros, reason = "the tests use the rest")]
mod support;

#[path = "../tests/n8n/lab.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod lab;

mod late;
mod learning;
mod measure;
mod n8n;
mod n8n_load;
mod pings;
mod recovery;
mod report;
mod wide;

use support::database::Backend;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let parts: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|name| name == part);
    let postgres = std::env::var_os("FLOWWATCH_TEST_POSTGRES").map(|_| Backend::Postgres);
    let backends: Vec<_> = [Backend::Sqlite].into_iter().chain(postgres).collect();
    if wanted("pings") {
        pings::rates(&backends).await;
    }
    if wanted("idle") {
        pings::at_rest().await;
    }
    if wanted("late") {
        late::run(&backends).await;
    }
    if wanted("learning") {
        learning::run().await;
    }
    if wanted("n8n") {
        n8n::run(&backends).await;
    }
    if wanted("recovery") {
        recovery::run(&backends).await;
    }
    if wanted("n8n-load") {
        n8n_load::run().await;
    }
    if wanted("report") {
        report::run(&backends).await;
    }
    if wanted("wide") {
        wide::run(&backends).await;
    }
}
