//! Three nodes on one PostgreSQL database, whose leader is frozen and then killed.

use std::time::Instant;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::json;

use super::{WEBHOOK, hears, received, times_told};
use crate::support::{database::Backend, eventually, fake::Answer, process::Process, setup::Setup};

/// The seconds between two slots of the check, the digest and the poll.
const SLOT: u64 = 3;

fn leads(node: &Process) -> bool {
    node.log().lines().rfind(|line| line.contains("node runs the workers")).is_some_and(|line| line.contains("this"))
}

/// Waits until one of the nodes says that it leads, and takes it from among them.
async fn take_leader(nodes: &mut Vec<Process>, after: &str) -> Process {
    let began = Instant::now();
    let leader = nodes.remove(eventually("a leader", async || nodes.iter().position(leads)).await);
    println!("a node led {:.1?} after {after}", began.elapsed());
    assert!(!nodes.iter().any(leads));
    leader
}

fn requests(setup: &Setup, path: &str) -> usize {
    setup.target.seen().iter().filter(|seen| seen.path.starts_with(path)).count()
}

/// Gives each node a failure and a letter, and waits for all that must follow, and for more checks.
async fn work(setup: &Setup, nodes: &[&Process], stage: &str) -> Vec<String> {
    let checks = requests(setup, "/check");
    let mut names = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let name = format!("{stage}-{index}");
        node.ping(&format!("{name}/fail?create=1")).await;
        let id = node.file(json!({"workflow": "orders", "payload": name, "http_status": 503})).await;
        hears(&setup.target, &format!("{name} failed")).await;
        eventually("a replay", async || (node.status(&format!("dead-letters/{id}")).await == "resolved").then_some(()))
            .await;
        names.push(name);
    }
    eventually("checks", async || (requests(setup, "/check") >= checks + 2).then_some(())).await;
    eventually("an empty outbox", async || nodes[0].list("alerts?status=pending").await.is_empty().then_some(())).await;
    names
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn everything_happens_once_whichever_node_leads() {
    let config = format!(
        "{WEBHOOK}[digest]\ncron = '*/{SLOT} * * * * *'
        [[check]]\nname = 'api'\ncron = '*/{SLOT} * * * * *'\nhttp.url = '${{TARGET}}/check'
        [[n8n]]\nname = 'n8n'\nurl = '${{TARGET}}'\napi_key = 'key'\nevery = '{SLOT}s'
        [[replay]]\nworkflow = 'orders'\nurl = '${{TARGET}}/replay'\nauto = ['transient']\nbackoff = '1s'"
    );
    let setup = Setup::new(Backend::Postgres, &config).await;
    let began = Instant::now();
    setup.target.always(Answer::new(200, json!({"data": []})));
    let polls = || requests(&setup, "/api/v1/workflows");
    let digests = || received(&setup.target).iter().filter(|alert| alert["kind"] == "digest").count();
    let mut nodes = join_all([(); 3].map(|()| Process::run(setup.folder.path()))).await;
    let first = take_leader(&mut nodes, "the start").await;
    let mut names = work(&setup, &[&first, &nodes[0], &nodes[1]], "together").await;
    let slots = (began.elapsed().as_secs() / SLOT + 1) as usize;
    assert!(requests(&setup, "/check") <= slots && (1..=slots).contains(&digests()) && (1..=slots).contains(&polls()));

    first.signal(Signal::STOP);
    let mut second = take_leader(&mut nodes, "a freeze").await;
    names.extend(work(&setup, &[&second, &nodes[0]], "frozen").await);
    first.signal(Signal::CONT);
    first.logs("another node runs the workers").await;
    names.extend(work(&setup, &[&first, &second], "woken").await);
    nodes.push(first);

    second.end(Signal::KILL).await;
    let mut third = take_leader(&mut nodes, "a kill").await;
    names.extend(work(&setup, &[&third, &nodes[0]], "killed").await);
    assert!(third.end(Signal::TERM).await.success());
    let last = take_leader(&mut nodes, "a clean stop").await;
    names.extend(work(&setup, &[&last], "alone").await);

    for name in names {
        assert_eq!(times_told(&setup.target, &format!("{name} failed")), 1, "{name}");
        assert_eq!(setup.target.seen().iter().filter(|seen| seen.json() == name).count(), 1, "{name}");
    }
    let slots = (began.elapsed().as_secs() / SLOT + 1) as usize;
    assert!(requests(&setup, "/check") <= slots && digests() <= slots);
    // A node polls as it takes over.
    assert!(polls() <= slots + 3);
    let titles: Vec<_> = received(&setup.target).into_iter().filter(|alert| alert["subject"] == "n8n").collect();
    assert_eq!(titles.len(), 1, "one summary of the first poll: {titles:?}");
    assert!(received(&setup.target).iter().all(|alert| alert["kind"] != "database"));
}
