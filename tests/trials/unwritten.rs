//! No job is blamed for a ping that flowwatch refused, kept waiting or read out of order.

use std::time::Instant;

use flowwatch::{
    domain::run::{Outcome, Report, Signal},
    service::{
        pings::{self, Ping},
        presence,
    },
};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{
    database::{Backend, count, execute},
    eventually,
    setup::INGEST,
    world::World,
};

async fn job(backend: Backend, rules: &str) -> World {
    World::start(backend, &format!("[[monitor]]\nname = 'Job'\n{rules}\n")).await
}

/// Sends a ping while the database cannot take it, for too short a time to be a gap.
async fn refused(world: &World, address: &str) {
    execute(&world.setup.database, "ALTER TABLE subject RENAME TO away").await;
    assert_eq!(world.try_ping(address, "the log").await.status, 503);
    execute(&world.setup.database, "ALTER TABLE away RENAME TO subject").await;
    presence::mark(&world.app).await.unwrap();
    pings::catch_up(&world.app).await.unwrap();
}

on_both! {
    async fn a_refused_ping_moves_the_deadline_as_a_run_would(backend) {
        for (rules, late_after) in [("every = '1h'", "2h"), ("cron = '0 10 * * 1'\ngrace = '1h'", "7d 1h")] {
            let mut world = job(backend, rules).await;
            world.pass("1h").await;
            refused(&world, "job").await;
            assert!(world.list("monitors/job/runs").await.is_empty());
            world.told_after(late_after, &["Job is late"]).await;
        }
    }
}

#[tokio::test]
async fn a_refused_end_is_not_stuck_and_a_refused_start_still_counts() {
    let mut world = job(Backend::Sqlite, "max_runtime = '10m'").await;
    world.ping("job/start").await;
    refused(&world, "job").await;
    world.pass("1h").await;
    refused(&world, "job/start").await;
    world.told_after("10m", &["Job is stuck"]).await;
}

#[tokio::test]
async fn a_refused_failure_is_recorded_once_whether_or_not_it_is_sent_again() {
    for is_sent_again in [false, true] {
        let mut world = job(Backend::Sqlite, "every = '1h'").await;
        refused(&world, "job/3").await;
        world.pass("2s").await;
        if is_sent_again {
            world.try_ping("job/3", "the log").await.ok();
        }
        world.pass("15s").await;
        pings::catch_up(&world.app).await.unwrap();
        assert_has!(world.told(&["Job failed"]).await, "exit status 3", "the log");
        assert_eq!(world.list("monitors/job/runs").await.len(), 1);
    }
}

#[tokio::test]
async fn a_ping_that_is_still_being_read_is_waited_for_but_not_for_ever() {
    let mut world = job(Backend::Sqlite, "every = '1h'").await;
    world.pass("1h 59m 59s").await;
    let mut stream = TcpStream::connect(world.url.trim_start_matches("http://")).await.unwrap();
    let unfinished = format!("POST /ping/{INGEST}/job HTTP/1.1\r\nContent-Length: 100\r\n\r\nhalf");
    stream.write_all(unfinished.as_bytes()).await.unwrap();
    let awaited = "SELECT count(*) FROM subject WHERE state LIKE '%awaited_until%'";
    eventually("the note", async || (count(&world.setup.database, awaited).await == 1).then_some(())).await;
    world.told_after("1m", &["Job is late"]).await;
}

#[tokio::test]
async fn a_start_that_arrived_before_its_end_was_answered_is_not_stuck_and_a_later_one_is() {
    let mut world = job(Backend::Sqlite, "max_runtime = '10m'").await;
    let arrived = Instant::now();
    for signal in [Signal::End(Outcome::Success), Signal::Start] {
        let report = Report::new(signal, world.clock.now());
        let ping = Ping { monitor: "job".parse().unwrap(), report, letters: Vec::new(), registration: None, arrived };
        pings::record(&world.app, ping).await.unwrap();
    }
    world.pass("1h").await;
    world.ping("job").await;
    world.ping("job/start").await;
    world.told_after("10m", &["Job is stuck"]).await;
}
