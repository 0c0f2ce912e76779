//! `flowwatch demo`.

use std::process::Stdio;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{
    client::Client,
    eventually,
    process::{Process, flowwatch},
    visitor::Visitor,
};

/// The demo, with `folder` as its home in every way, and a visitor who has used what it printed.
async fn demo(folder: &TempDir) -> (Process, Visitor) {
    let out = tempfile::NamedTempFile::new().unwrap();
    let mut command = flowwatch(folder.path(), &["demo"]);
    command.env("TMPDIR", folder.path()).env("STATE_DIRECTORY", folder.path());
    let demo = Process::spawn(command.stdout(Stdio::from(out.reopen().unwrap())));
    let printed = async || std::fs::read_to_string(&out).ok().filter(|text| text.contains("Ctrl-C"));
    let printed = eventually("the demo's greeting", printed).await;
    let after = |label| printed.lines().find_map(|line| line.strip_prefix(label)).unwrap();
    let client = Client::new(after("Dashboard: ").trim_end_matches('/').into());
    (demo, Visitor::with_token(&client, after("Admin token: ")).await)
}

#[tokio::test]
async fn the_demo_leaves_nothing_behind() {
    for signal in [Signal::INT, Signal::HUP] {
        let folder = TempDir::new().unwrap();
        let (mut demo, visitor) = demo(&folder).await;
        assert_has!(visitor.page("").await, "CRM sync");
        assert_has!(visitor.page("monitors/new-leads-webhook").await, "heat-map");
        assert!(demo.end(signal).await.success(), "{}", demo.log());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn the_demo_shows_its_troubles_and_its_letters_can_be_mended() {
    let folder = TempDir::new().unwrap();
    let (demo, visitor) = demo(&folder).await;
    for incident in [
        "New leads webhook is quiet",
        "Contact import is running empty",
        "CRM sync has a wrong count",
        "Price feed is stale",
        "Database backup is late",
    ] {
        demo.logs(&format!("ALERT {incident}")).await;
        assert_has!(visitor.page("").await, incident);
    }
    assert_has!(demo.log(), "API key has been revoked", "Letter 1, item 1042");
    assert_has!(visitor.page("errors").await, "Newsletter");
    demo.logs("3 dead letters still waiting").await;
    assert_has!(visitor.page("errors/2").await, "3 failed, 0 recovered, 3 waiting", "Retry all");
    assert_has!(visitor.post("dead-letters", &[("action", "replay"), ("id", "2,3")]).await.text, "Done: 2 resolved");
    visitor.submit("dead-letters/4", &[("then", "start")]).await;
    assert_has!(visitor.page("errors/2").await, "3 failed, 3 recovered, 0 waiting");
    for (email, outcome) in [("customer.example.com", ">waiting<"), ("customer@example.com", ">resolved<")] {
        visitor
            .submit("dead-letters/1", &[("payload", &format!(r#"{{"email": "{email}"}}"#)), ("then", "replay")])
            .await;
        assert_has!(visitor.page("dead-letters/1").await, outcome);
    }
}
