//! Masking takes secrets out of text and names, and leaves ordinary words.

use flowwatch::domain::{name::Name, secret::Masker};
use serde_json::json;

use crate::support::{
    database::{Backend::Sqlite, execute},
    setup::INGEST,
    world::World,
};

#[test]
fn words_after_a_label_are_left() {
    for text in [
        "Error validating access token: Session has expired on Monday",
        "Access denied for user 'app'@'db' (using password: YES)",
        "Expired token: rotated by me",
        "Ungültiges Token: Sitzung ist abgelaufen",
        "Wrong password: please try again",
        "could not refresh token: 401 Unauthorized",
        "authorization: failed for this account",
        "Bearer authentication is required",
        "secret: not found",
        "Unexpected token: }",
        "the --password option is required",
        "{\"token\": null, \"has_password\": true}",
        "see sk-orders-sync-2027",
    ] {
        assert_eq!(Masker::default().mask(text), text);
    }
}

#[test]
fn a_secret_among_words_is_still_masked() {
    for (text, secret) in [
        ("password: swordfish was refused", "swordfish"),
        ("token: swordfish", "swordfish"),
        ("token=swordfish was refused", "swordfish"),
        ("access token: EAAB7swordfish has expired", "swordfish"),
        ("token: sWordFish has expired", "sWordFish"),
        ("Token: Bearer swordfish", "swordfish"),
        ("authorization: failed with password=swordfish", "swordfish"),
        ("Authorization: Token swordfish", "swordfish"),
        ("Authorization: Basic swordfish", "swordfish"),
        ("postgres://app:none@db/x", "none"),
        ("curl -u bob:access http://db", "access"),
        ("sk-proj-abcdefghijklmnop", "abcdef"),
    ] {
        let masked = Masker::default().mask(text);
        assert!(masked.contains("[masked]") && !masked.contains(secret), "{masked}");
    }
}

#[test]
fn an_ordinary_name_is_left_and_a_masked_one_reads_back_the_same() {
    for text in
        ["Refresh token: HubSpot", "Reset password: customers", "sk-orders-sync-2027", "Sync https://example.com/v2"]
    {
        assert_eq!(text.parse::<Name>().unwrap().as_str(), text);
    }
    for length in [1, 165, 170, 175, 180] {
        for secret in ["token=s3cret", "pg://a:s3cret@db", "password: s3cret"] {
            let name: Name = format!("{} {secret}", "n".repeat(length)).parse().unwrap();
            assert!(!format!("{name:?}").contains("s3cret"), "{name:?}");
            assert_eq!(name.as_str().parse::<Name>().unwrap(), name);
        }
    }
}

#[tokio::test]
async fn a_secret_in_a_name_is_shown_nowhere_and_such_names_stay_apart() {
    let mut world = World::start(Sqlite, "[server]\npublic_url = 'http://watch.example'").await;
    let names = [
        "Sync postgres://app:s3cretone@db/shop".to_owned(),
        "Sync postgres://app:s3crettwo@db/shop".to_owned(),
        "Post xoxb-1234-5678-s3cretthree".to_owned(),
        format!("Ping {INGEST}"),
    ];
    for name in &names {
        world.report("errors", json!({"workflow": name, "message": "no", "execution": {"id": 1}})).await.ok();
        world.file(json!({"workflow": name, "payload": 1})).await;
        let claim =
            world.report("keys/claim", json!({"scope": name, "key": 1, "payload": 2, "lease": "1s"})).await.ok();
        assert_eq!(claim["state"], "claimed");
        world.report("runs", json!({"monitor": format!("{name} unknown")})).await;
        world.report("runs", json!({"monitor": name, "every": "1h", "outcome": "failure"})).await;
    }
    world.pass("10m").await;
    assert_eq!(world.list("errors").await.len(), names.len());
    assert_eq!(world.list("monitors").await.len(), 3);
    let mut shown = json!(world.alerts().await).to_string();
    for path in ["monitors", "errors", "errors/4", "dead-letters", "incidents", "digest"] {
        shown += &world.get(path).await.to_string();
    }
    shown.extend(world.setup.slack.seen().into_iter().map(|seen| seen.body));
    assert_has!(shown, "Sync postgres://app:[masked]@db/shop #", "Ping [masked] #");
    assert!(!shown.contains("s3cret") && !shown.contains(INGEST), "{shown}");
}

on_both! {
    async fn a_name_that_was_stored_with_its_secret_is_masked_and_keeps_its_runs_and_keys(backend) {
        let mut world = World::start(backend, "").await;
        world.ping("old?every=1h").await;
        world.report("keys/commit", json!({"scope": "old", "key": 1})).await.ok();
        let as_released = "UPDATE subject SET name = 'Sync token=s3cret', slug = 'sync-token-s3cret';
            UPDATE idempotency_key SET workflow = 'Sync token=s3cret', scope = 'sync-token-s3cret'";
        execute(&world.setup.database, as_released).await;
        world.restart_after("1s").await;
        let slug = world.report("runs", json!({"monitor": "Sync token=s3cret"})).await.ok()["monitor"].clone();
        assert_eq!(world.list(&format!("monitors/{}/runs", slug.as_str().unwrap())).await.len(), 2);
        assert!(!world.get("monitors").await.to_string().contains("s3cret"));
        let claim = world.report("keys/claim", json!({"scope": "Sync token=s3cret", "key": 1})).await.ok();
        assert_eq!(claim["state"], "done");
    }

    async fn old_unknown_names_do_not_hide_a_new_one(backend) {
        let world = World::start(backend, "").await;
        let ping_the_old = async || {
            for number in 0..25 {
                world.try_ping(&format!("old-{number}"), "").await;
            }
        };
        ping_the_old().await;
        world.pass("1h").await;
        world.try_ping("typo", "").await;
        world.pass("1h").await;
        ping_the_old().await;
        let unknown = &world.get("digest").await["unknown_monitors"];
        assert_eq!([&unknown["count"], &unknown["lines"][0]], [&json!(26), &json!("typo")]);
    }
}
