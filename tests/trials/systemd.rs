//! What the units in `systemd/` rely on: an inherited socket, and notifications.

use std::{
    net::TcpListener,
    os::fd::OwnedFd,
    sync::atomic::{AtomicBool, Ordering},
};

use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixDatagram},
    process::Command,
};

use super::free_address;
use crate::support::{
    client::Client,
    database::Backend::Sqlite,
    eventually,
    process::{Process, flowwatch},
    setup::{INGEST, Setup},
};

const JOB: &str = "[[monitor]]\nname = 'job'\n";
const PROGRAM: &str = env!("CARGO_BIN_EXE_flowwatch");

/// Starts the agent as systemd does for a socket unit: with the socket as descriptor 3.
async fn start_on(socket: &TcpListener, setup: &Setup) -> Process {
    let mut command = Command::new("sh");
    command.args(["-c", "LISTEN_FDS=1 LISTEN_PID=$$ exec \"$0\" run 3<&0 </dev/null", PROGRAM]);
    command.current_dir(setup.folder.path()).env_clear().stdin(OwnedFd::from(socket.try_clone().unwrap()));
    Process::spawn(&mut command).ready().await
}

/// On a connection of its own, as curl does.
async fn send_ping(socket: &TcpListener) -> TcpStream {
    let mut stream = TcpStream::connect(socket.local_addr().unwrap()).await.unwrap();
    tokio::task::yield_now().await;
    stream.write_all(format!("GET /ping/{INGEST}/job HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    stream
}

async fn is_answered(mut stream: TcpStream) {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert_has!(reply, "200 OK");
}

#[tokio::test]
async fn restarts_under_load_refuse_and_lose_nothing() {
    let setup = Setup::new(Sqlite, JOB).await;
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let done = AtomicBool::new(false);
    let job = async || {
        let mut pings = 0;
        while !done.load(Ordering::Relaxed) {
            is_answered(send_ping(&socket).await).await;
            pings += 1;
        }
        pings
    };
    let restarts = async {
        for _ in 0..4 {
            let mut agent = start_on(&socket, &setup).await;
            agent.get("monitors/job").await;
            assert!(agent.end(Signal::TERM).await.success());
        }
        done.store(true, Ordering::Relaxed);
        start_on(&socket, &setup).await
    };
    let (pings, agent) = tokio::join!(join_all([(); 8].map(|()| job())), restarts);
    assert_eq!(agent.list("monitors/job/runs").await.len(), pings.iter().sum::<usize>());
}

#[tokio::test]
#[ignore = "takes seconds"]
async fn a_ping_that_waited_out_a_restart_is_in_time() {
    let setup = Setup::new(Sqlite, &format!("{JOB}every = '2s'\ngrace = '1s'")).await;
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut agent = start_on(&socket, &setup).await;
    let deadline = crate::support::time(agent.get("monitors/job").await["deadline_at"].as_str().unwrap());
    agent.end(Signal::TERM).await;
    // It is last in a queue.
    let _ahead = [(); 100].map(|()| std::net::TcpStream::connect(socket.local_addr().unwrap()).unwrap());
    let ping = send_ping(&socket).await;
    eventually("the deadline", async || (flowwatch::clock::Clock::system().now() > deadline).then_some(())).await;
    let agent = start_on(&socket, &setup).await;
    is_answered(ping).await;
    assert!(agent.list("incidents?status=resolved").await.is_empty());
}

#[tokio::test]
#[ignore = "needs systemd"]
async fn the_first_ping_starts_it_under_systemd_socket_activate() {
    let setup = Setup::new(Sqlite, JOB).await;
    let address = free_address();
    let mut command = Command::new("systemd-socket-activate");
    command.args(["--listen", &address.to_string(), PROGRAM, "run"]).current_dir(setup.folder.path());
    let activator = Process::spawn(&mut command);
    activator.logs("Listening on").await;
    Client::new(format!("http://{address}")).ping("job").await;
    assert_eq!(activator.ready().await.status("monitors/job").await, "ok");
}

#[tokio::test]
async fn systemd_hears_of_each_stage() {
    let setup = Setup::new(Sqlite, JOB).await;
    let manager = UnixDatagram::bind(setup.path("notify")).unwrap();
    let hears = async |line: &str| {
        let mut message = [0; 256];
        let next = async || {
            let length = manager.try_recv(&mut message).ok()?;
            String::from_utf8_lossy(&message[..length]).contains(line).then_some(())
        };
        eventually(line, next).await;
    };
    let agent = Process::spawn(flowwatch(setup.folder.path(), &["run"]).env("NOTIFY_SOCKET", setup.path("notify")));
    for line in ["READY=1", "STATUS=watching", "WATCHDOG=1"] {
        hears(line).await;
    }
    agent.signal(Signal::HUP);
    hears("RELOADING=1").await;
    hears("READY=1").await;
    agent.signal(Signal::TERM);
    hears("STOPPING=1").await;
}
