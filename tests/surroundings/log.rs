//! A log that nobody reads.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr},
};

use crate::support::{client::Client, database::Backend::Sqlite, process::flowwatch, setup::Setup};

/// An agent that has logged over 2 MB since its log was last read, and has answered all the while.
async fn flooded(setup: &Setup) -> (Child, Lines<BufReader<ChildStderr>>) {
    let mut agent = flowwatch(setup.folder.path(), &["run"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(agent.stderr.take().unwrap()).lines();
    let url = loop {
        if let Some((_, rest)) = log.next_line().await.unwrap().unwrap().split_once("listening on ") {
            break rest.split_once(',').unwrap().0.to_owned();
        }
    };
    let client = Client::new(url);
    // Each reload logs a warning about each name that nothing in the file has.
    let names: Vec<_> = (0..1000).map(|n| format!("{n:0190}")).collect();
    setup.configure(&format!("[[monitor]]\nname = 'Job'\ndepends_on = {names:?}"));
    for _ in 0..10 {
        client.post("config/reload", "").await;
    }
    client.ping("job/fail").await;
    setup.slack.wait_for(1).await;
    (agent, log)
}

#[tokio::test]
async fn it_stops_neither_alerts_nor_the_agents_end() {
    let setup = Setup::new(Sqlite, "").await;
    let (mut agent, _unread) = flooded(&setup).await;
    assert_eq!(setup.slack.titles(), ["Job failed"]);
    kill_process(Pid::from_raw(agent.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    assert_eq!(agent.wait().await.unwrap().code(), Some(0));
}

#[tokio::test]
async fn a_reader_that_returns_is_told_of_the_lines_that_it_missed() {
    let setup = Setup::new(Sqlite, "").await;
    let (_agent, mut log) = flooded(&setup).await;
    let notice = async { while !log.next_line().await.unwrap().unwrap().contains("lines were dropped") {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), notice).await.unwrap();
}
