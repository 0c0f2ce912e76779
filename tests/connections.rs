//! Clients that hold connections and do nothing with them keep nobody else out.

use std::time::Duration;

use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream, process::Command};

use crate::support::{
    client::Client,
    database::Backend::Sqlite,
    eventually,
    process::Process,
    setup::{ADMIN, INGEST, Setup},
    world::World,
};

async fn open(agent: &Client, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(agent.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(sent.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn idle_connections_leave_files_for_pings_and_alerts() {
    let setup = Setup::new(Sqlite, "[[monitor]]\nname = 'Job'").await;
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -n 128 && exec \"$0\" run", env!("CARGO_BIN_EXE_flowwatch")]);
    let agent = Process::spawn(command.current_dir(setup.folder.path())).ready().await;
    let ways_to_idle = [
        String::new(),
        "GET /healthz HTTP/1.1\r\n\r\n".into(),
        "GET /healthz HTTP/1.1\r\nCookie: ".into(),
        format!("POST /ping/{INGEST}/job HTTP/1.1\r\nContent-Length: 100\r\n\r\nhalf"),
    ];
    let mut held = Vec::new();
    for sent in ways_to_idle {
        for _ in 0..140 {
            held.push(open(&agent, &sent).await);
        }
        // Left to themselves, the others would be closed after 30 s.
        let newcomer = Client::new(agent.url.clone());
        tokio::time::timeout(Duration::from_secs(20), newcomer.ping("job/fail")).await.unwrap();
    }
    eventually("the alert", async || (setup.slack.titles() == ["Job failed"]).then_some(())).await;
    assert!(!agent.log().contains("cannot accept"), "{}", agent.log());
}

#[tokio::test]
async fn clients_that_stop_reading_large_replies_are_dropped() {
    let world = World::start(Sqlite, "").await;
    let id = world.file(json!({"workflow": "w", "payload": "x".repeat(15 << 20)})).await;
    let request = format!("GET /api/v1/dead-letters/{id} HTTP/1.1\r\nAuthorization: Bearer {ADMIN}\r\n\r\n");
    let mut held = Vec::new();
    for _ in 0..5 {
        held.push(open(&world, &request).await);
    }
    let reset = async || held.iter().find_map(|stream| stream.take_error().unwrap());
    tokio::time::timeout(Duration::from_secs(25), eventually("a reset", reset)).await.unwrap();
    assert_eq!(world.get(&format!("dead-letters/{id}")).await["payload"].as_str().unwrap().len(), 15 << 20);
}
