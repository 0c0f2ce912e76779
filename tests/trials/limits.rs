//! Past each limit the refusal names it, and no crowd of clients keeps an honest ping out.

use std::net::SocketAddr;

use axum::body::Bytes;
use flowwatch::{http::server::MAX_CONNECTIONS, service::pings::MAX_SELF_REGISTERED};
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{
    client::Client,
    database::{Backend::Sqlite, execute},
    process::Process,
    setup::{INGEST, Setup},
    world::World,
};

const JOB: &str = "[[monitor]]\nname = 'job'\n";
const MIB: usize = 1 << 20;

/// A connection on which `start` has been sent.
async fn open(agent: &Client, start: &str) -> TcpStream {
    let address: SocketAddr = agent.url.trim_start_matches("http://").parse().unwrap();
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(start.as_bytes()).await.ok();
    stream
}

/// All that comes until the agent closes the connection.
async fn rest_of(mut stream: TcpStream) -> String {
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).await.ok();
    String::from_utf8(reply).unwrap()
}

fn head(path: &str, token: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n")
}

fn ping_head(length: usize) -> String {
    head(&format!("/ping/{INGEST}/job"), "", length)
}

async fn agent() -> (Setup, Process) {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let setup = Setup::new(Sqlite, JOB).await;
    let agent = Process::run(setup.folder.path()).await;
    (setup, agent)
}

/// With no body, and with a log as long as is kept.
async fn honest_pings(agent: &Client) {
    agent.ping("job").await;
    agent.try_ping("job", "a line of log\n".repeat(7000)).await.ok();
}

fn stayed_under(megabytes: usize, agent: &Process, load: &str) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", agent.id())).unwrap();
    let figure = |name: &str| -> usize {
        status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    // The program's own code is left out, since a debug build has several times as much as a release.
    let kib = figure("VmHWM:") - figure("RssFile:");
    println!("{load}: at most {} MB", kib * 1024 / 1_000_000);
    assert!(kib * 1024 < megabytes * 1_000_000, "{load}: {kib} KiB");
}

#[tokio::test]
async fn a_refusal_names_its_limit() {
    let world = World::start(Sqlite, JOB).await;
    let keys = |count| Value::from_iter((0..count).map(|key| json!({"scope": "s", "key": key})));
    let refusals = [
        (world.report("keys/claim", keys(10_001)).await, 413, "at most 10000 entries"),
        (world.try_ping(&format!("{}?create=1", "n".repeat(201)), "").await, 400, "200 characters"),
        (world.report("keys/claim", json!({"scope": "s", "key": "k".repeat(1025)})).await, 400, "at most 1024 bytes"),
        (world.call(reqwest::Method::GET, "alerts?limit=1001", "").await, 400, "1 to 1000"),
    ];
    for (reply, status, limit) in refusals {
        assert_eq!(reply.status, status, "{}", reply.text);
        assert_has!(reply.text, limit);
    }
    world.ping(&format!("{}?create=1", "n".repeat(200))).await;
    let long_head = format!("GET /healthz HTTP/1.1\r\nCookie: {}\r\n\r\n", "c".repeat(40_000));
    assert_has!(rest_of(open(&world, &long_head).await).await, "431");
}

#[tokio::test]
async fn a_wrong_token_or_length_is_refused_with_no_body_sent() {
    let world = World::start(Sqlite, JOB).await;
    for (head, refusal) in [
        (head("/ping/wrong-token-0123456789/job", "", MIB), "404 Not Found"),
        (head("/api/v1/dead-letters", "wrong-token-0123456789", MIB), "401 Unauthorized"),
        (head("/api/v1/dead-letters/import", INGEST, MIB), "403 Forbidden"),
        (head("/api/v1/dead-letters", INGEST, 16 * MIB + 1), "server.max_body, which is 16.0 MiB"),
    ] {
        assert_has!(rest_of(open(&world, &head).await).await, refusal);
    }
}

#[tokio::test]
async fn a_body_of_no_stated_length_has_the_same_limit() {
    let world = World::start(Sqlite, &format!("{JOB}[server]\nmax_body = '1KiB'")).await;
    let start = format!(
        "POST /api/v1/errors HTTP/1.1\r\nAuthorization: Bearer {INGEST}\r\nTransfer-Encoding: chunked\r\n\r\n401\r\n{:1025}\r\n",
        ""
    );
    assert_has!(rest_of(open(&world, &start).await).await, "413", "server.max_body");
}

#[tokio::test]
#[ignore = "takes seconds"]
async fn monitors_stop_registering_themselves_at_the_limit() {
    let world = World::start(Sqlite, "").await;
    world.ping("first?create=1").await;
    let copies = format!(
        "CREATE TEMP TABLE copy AS WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {MAX_SELF_REGISTERED})
         SELECT subject.* FROM subject, n;
         UPDATE copy SET id = rowid + 1000, slug = rowid; INSERT INTO subject SELECT * FROM copy"
    );
    execute(&world.setup.database, &copies).await;
    let reply = world.try_ping("another?create=1", "").await;
    assert_eq!((reply.status, &*reply.text), (409, "at most 200000 monitors may register themselves"));
    world.ping("first?create=1").await;
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn a_hundred_clients_each_send_16_mib() {
    let text = |length| "0123456789abcde ".repeat(length / 16);
    let entry = |length| json!({"workflow": "w", "scope": "w", "key": "k", "payload": text(length)});
    let many = Value::from_iter(std::iter::repeat_n(entry(1600), 10_000));
    for (load, path, body) in [
        ("claims", "/api/v1/keys/claim", entry(16 * MIB - 96).to_string().into()),
        ("logs", "job", text(16 * MIB).into_bytes()),
        ("logs that are not text", "job", vec![0xfd; 16 * MIB]),
        ("summaries", "job", json!({"errors": many}).to_string().into()),
        ("one letter each", "/api/v1/dead-letters", entry(16 * MIB - 96).to_string().into()),
        ("batches of letters", "/api/v1/dead-letters", many.to_string().into()),
    ] {
        let (_setup, agent) = agent().await;
        let body = Bytes::from(body);
        let start = if path == "job" { ping_head(body.len()) } else { head(path, INGEST, body.len()) };
        let send = async || {
            let mut stream = open(&agent, &start.replace("HTTP/1.1", "HTTP/1.0")).await;
            stream.write_all(&body).await.ok();
            rest_of(stream).await.get(9..12).unwrap_or("cut").to_owned()
        };
        let (statuses, ()) = tokio::join!(join_all([(); 100].map(|()| send())), honest_pings(&agent));
        assert!(statuses.iter().all(|status| ["200", "201", "503"].contains(&&**status)), "{load}: {statuses:?}");
        assert!(statuses.iter().any(|status| status.starts_with('2')), "{load}: {statuses:?}");
        stayed_under(256, &agent, load);
    }
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn a_thousand_clients_never_finish_their_request() {
    let (_setup, agent) = agent().await;
    let starts = [
        String::new(),
        format!("GET /healthz HTTP/1.1\r\nCookie: {}", "c".repeat(15_000)),
        ping_head(100_000),
        ping_head(16_000) + &"x".repeat(15_000),
        ping_head(16 * MIB) + &"x".repeat(40_000),
    ];
    let streams = join_all(starts.iter().cycle().take(1000).map(|start| open(&agent, start))).await;
    honest_pings(&agent).await;
    let replies = join_all(streams.into_iter().map(rest_of)).await;
    assert_has!(replies[3], "408", "within 30s");
    assert_has!(replies.concat(), "503", "MiB of");
    stayed_under(256, &agent, "unfinished requests");
}

#[tokio::test]
#[ignore = "takes seconds"]
async fn the_idlest_connection_gives_way_to_a_new_one() {
    let (_setup, agent) = agent().await;
    let mut held = Vec::new();
    let start = ping_head(16_000) + &"x".repeat(15_000);
    for _ in 0..MAX_CONNECTIONS {
        held.push(open(&agent, &start).await);
    }
    honest_pings(&agent).await;
    stayed_under(256, &agent, "every connection taken");
    let mut last = held.pop().unwrap();
    last.write_all(&[b'x'; 1000]).await.unwrap();
    last.shutdown().await.unwrap();
    assert_has!(rest_of(last).await, "200 OK");
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn many_large_summaries_at_once_are_all_taken_and_keep_no_ping_out() {
    let (_setup, agent) = agent().await;
    let summaries = (0..24).map(async |run| {
        let error = |item| json!({"id": format!("{run}-{item}"), "error": "no email", "payload": {"item": item}});
        let summary = json!({"errors": Value::from_iter((0..10_000).map(error))});
        agent.try_ping("job", summary.to_string()).await.status
    });
    let pings = async {
        for _ in 0..10 {
            agent.ping("other?create=1").await;
        }
    };
    let (statuses, ()) = tokio::join!(join_all(summaries), pings);
    assert_eq!(statuses, [200; 24]);
    agent.get("dead-letters/240000").await;
    stayed_under(256, &agent, "24 summaries of 10,000 errors");
}
