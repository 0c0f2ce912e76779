//! A database that is full, locked, stopped or hung.

use std::time::Duration;

use flowwatch::{
    domain::time::Span,
    service::{deadlines, presence},
};
use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;
use sqlx::{Connection, SqliteConnection};
use tokio::task::JoinSet;

use super::{
    WEBHOOK, free_address, hears, received,
    relay::{Link, Relay},
    times_told,
};
use crate::support::{
    client::{Client, Reply},
    database::{Backend, execute},
    eventually,
    process::{Process, flowwatch},
    setup::Setup,
    world::World,
};

const GONE: &str = "flowwatch cannot use its database";
const BACK: &str = "flowwatch has its database again";

fn configuration(database: &str) -> String {
    format!("[database]\nurl = '{database}'\n{WEBHOOK}[[monitor]]\nname = 'Job'\nevery = '1s'\ngrace = '8s'\n")
}

async fn health(agent: &Client) -> Reply {
    Reply::of(agent.request(Method::GET, "/healthz")).await
}

async fn refuses_writes(agent: &Client) {
    let (ping, letter) =
        tokio::join!(agent.try_ping("job", ""), agent.report("dead-letters", json!({"workflow": "w"})));
    for reply in [ping, letter] {
        assert_eq!((reply.status, reply.headers.contains_key("retry-after")), (503, true), "{}", reply.text);
    }
    let health = health(agent).await;
    assert!(health.status == 503 && health.json()["database"] != "ok", "{health:?}");
}

/// A job keeps reporting while `trouble(true)` breaks the database and `trouble(false)` mends it.
async fn rides_out(setup: &Setup, mut trouble: impl AsyncFnMut(&Process, bool)) {
    let agent = Process::run(setup.folder.path()).await;
    let client = Client::clone(&agent);
    let mut job = JoinSet::new();
    job.spawn(async move {
        loop {
            client.try_ping("job", "a line of log").await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    });
    agent.ping("job?rid=before").await;
    trouble(&agent, true).await;
    hears(&setup.target, GONE).await;
    refuses_writes(&agent).await;
    trouble(&agent, false).await;
    hears(&setup.target, BACK).await;
    assert_eq!(health(&agent).await.status, 200);
    assert!(agent.list("monitors/job/runs").await.iter().any(|run| run["rid"] == "before"));
    assert_eq!(agent.list("incidents").await, Vec::<serde_json::Value>::new());
    // It is still watching.
    job.shutdown().await;
    hears(&setup.target, "Job is late").await;
    assert_eq!([GONE, BACK].map(|title| times_told(&setup.target, title)), [1, 1], "{:#?}", received(&setup.target));
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn a_full_disk() {
    let setup = Setup::new(Backend::Sqlite, &configuration("${DATABASE}")).await;
    rides_out(&setup, async |agent, full| {
        let log = std::fs::metadata(format!("{}-wal", setup.database.trim_start_matches("sqlite://"))).unwrap();
        let limit = Rlimit { current: full.then_some(log.len() + 50_000), maximum: None };
        prlimit(Pid::from_raw(agent.id() as i32), Resource::Fsize, limit).unwrap();
    })
    .await;
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn a_locked_file() {
    let setup = Setup::new(Backend::Sqlite, &configuration("${DATABASE}")).await;
    let mut holder = None;
    rides_out(&setup, async |_, locked| match locked {
        true => {
            let connection = holder.insert(SqliteConnection::connect(&setup.database).await.unwrap());
            sqlx::raw_sql("BEGIN EXCLUSIVE").execute(connection).await.unwrap();
        }
        false => holder.take().unwrap().close().await.unwrap(),
    })
    .await;
}

async fn postgres_is(link: Link) {
    let setup = Setup::new(Backend::Postgres, "").await;
    let relay = Relay::to(&setup.database).await;
    setup.configure(&configuration(&relay.url));
    rides_out(&setup, async |_, broken| relay.set(if broken { link } else { Link::Up })).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_restarts() {
    postgres_is(Link::Down).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_hangs() {
    postgres_is(Link::Hung).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_start_without_the_database_answers_tells_and_waits() {
    let setup = Setup::new(Backend::Postgres, "").await;
    let address = free_address();
    let relay = Relay::to(&setup.database).await;
    setup.configure(&format!("[server]\nlisten = '{address}'\n{}", configuration(&relay.url)));
    relay.set(Link::Down);
    let agent = Process::spawn(&mut flowwatch(setup.folder.path(), &["run"]));
    hears(&setup.target, GONE).await;
    let client = Client::new(format!("http://{address}"));
    tokio::time::timeout(Duration::from_secs(60), refuses_writes(&client)).await.unwrap();
    relay.set(Link::Up);
    let agent = agent.ready().await;
    hears(&setup.target, BACK).await;
    eventually("health", async || (health(&agent).await.status == 200).then_some(())).await;
}

on_both! {
    // A full disk can have room to change a row and none to add one.
    async fn no_job_is_blamed_while_only_runs_cannot_be_added(backend) {
        let mut world = World::start(backend, "[[monitor]]\nname = 'Job'\nevery = '4s'\ngrace = '4s'").await;
        let (fill, free) = match backend {
            Backend::Sqlite => ("CREATE TRIGGER no_room BEFORE INSERT ON run BEGIN SELECT RAISE(ABORT, 'no room'); END", "DROP TRIGGER no_room"),
            _ => ("ALTER TABLE run ADD CONSTRAINT no_room CHECK (FALSE)", "ALTER TABLE run DROP CONSTRAINT no_room"),
        };
        execute(&world.setup.database, fill).await;
        assert_eq!(world.try_ping("job", "").await.status, 503);
        for _ in 0..10 {
            world.clock.set(world.clock.now() + Span::secs(2));
            presence::mark(&world.app).await.ok();
            deadlines::turn(&world.app).await.ok();
            assert_eq!(health(&world).await.status, 503);
        }
        execute(&world.setup.database, free).await;
        presence::mark(&world.app).await.unwrap();
        assert_eq!(health(&world).await.status, 200);
        world.told(&["flowwatch was away, so 1 run is unconfirmed"]).await;
        assert!(world.list("monitors/job/runs").await.is_empty());
    }

    async fn large_leases_that_run_out_together_keep_no_job_from_being_judged(backend) {
        let world = World::start(backend, "[[monitor]]\nname = 'Job'\nevery = '1m'").await;
        for key in 0..3 {
            let claim = json!({"scope": "s", "key": key, "lease": "1m", "payload": "x".repeat(600_000)});
            world.report("keys/claim", claim).await.ok();
        }
        world.move_clock(world.clock.now() + Span::mins(2)).await;
        execute(&world.setup.database, "ALTER TABLE letter_body RENAME TO away").await;
        deadlines::turn(&world.app).await.unwrap_err();
        assert_eq!(world.status("monitors/job").await, "late");
        execute(&world.setup.database, "ALTER TABLE away RENAME TO letter_body").await;
        for filed in [2, 3] {
            deadlines::turn(&world.app).await.unwrap();
            assert_eq!(world.list("dead-letters").await.len(), filed);
        }
    }
}
