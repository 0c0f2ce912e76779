//! All that flowwatch can say. `messages.txt` has every kind of alert as each channel gets it.
//!
//! After a change to the wording, run this with `FLOWWATCH_TEST_REWRITE=1`, and read the file's difference.

mod channels;
mod stories;
mod wording;

use flowwatch::domain::{
    alert::{AlertKind, Event},
    incident::Kind,
};
use regex::Regex;

#[tokio::test]
async fn every_message_is_as_its_snapshot_has_it() {
    let alerts = stories::all().await;
    let shown = channels::render(&alerts).await;
    // The fakes' ports differ from run to run.
    let shown = Regex::new(r"127\.0\.0\.1(:[0-9]+)?").unwrap().replace_all(&shown, "n8n.example.com");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/messages/messages.txt");
    if std::env::var_os("FLOWWATCH_TEST_REWRITE").is_some() {
        std::fs::write(path, &*shown).unwrap();
    }
    let kept = std::fs::read_to_string(path).unwrap();
    for (number, (now, before)) in (1..).zip(shown.lines().zip(kept.lines())) {
        assert_eq!(now, before, "at line {number} of messages.txt; FLOWWATCH_TEST_REWRITE=1 accepts the change");
    }
    assert_eq!(shown.lines().count(), kept.lines().count());

    let incidents = Kind::ALL.iter().map(|kind| kind.as_str());
    let others = [
        "error",
        "dead_letters",
        "digest",
        "gap",
        "config",
        "database",
        "health",
        "n8n",
        "unwatched",
        "test",
        "report",
    ];
    for kind in incidents.chain(others) {
        assert!(alerts.iter().any(|alert| alert.kind == kind.parse::<AlertKind>().unwrap()), "no story has {kind}");
    }
    assert!(Event::ALL.iter().all(|event| alerts.iter().any(|alert| alert.event == *event)));
}
