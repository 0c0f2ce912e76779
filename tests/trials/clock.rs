//! A clock that jumps, and nodes whose clocks disagree.

use flowwatch::{
    clock::Steadier,
    domain::time::Span,
    service::{outage::Outage, presence},
};
use serde_json::json;

use crate::support::{
    database::Backend::{Postgres, Sqlite},
    setup::Setup,
    span, time,
    world::{START, World},
};

const HOURLY: &str = "[[monitor]]\nname = 'Job'\nevery = '1h'\n";

async fn jump(world: &World, by: Span) {
    world.clock.set(world.clock.now() + by);
    presence::mark(&world.app).await.unwrap();
}

on_both! {
    async fn a_jump_ahead_is_one_notice_and_the_watch_goes_on(backend) {
        let others: String = (0..50).map(|n| format!("[[monitor]]\nname = 'other {n}'\ncron = '0 3 * * *'\n")).collect();
        let mut world = World::start(backend, &format!("{HOURLY}{others}")).await;
        jump(&world, span("400d")).await;
        world.told(&["flowwatch was away, so 51 runs are unconfirmed"]).await;
        world.told_after("2h", &["Job is late"]).await;
    }

    async fn a_jump_back_delays_no_deadline_reminder_lease_or_silence(backend) {
        let mut world = World::start(backend, &format!("{HOURLY}[[monitor]]\nname = 'Broken'\n[[monitor]]\nname = 'Hushed'")).await;
        world.post("silences", json!({"match": ["hushed"], "for": "30m"})).await;
        for address in ["job", "broken/fail", "hushed/fail"] {
            world.ping(address).await;
        }
        world.report("keys/claim", json!({"scope": "orders", "key": "1", "payload": 1})).await.ok();
        world.told(&["Broken failed"]).await;
        jump(&world, span("400d") * -1).await;
        world.pass("15m").await;
        assert_eq!(world.alerts().await.len(), 1);
        assert_eq!(world.list("dead-letters").await.len(), 1);
        world.told_after("15m", &["Hushed failed"]).await;
        world.told_after("90m", &["Job is late"]).await;
        world.told_after("22h", &["Reminder: Broken failed"]).await;
        assert_has!(world.setup.slack.titles().join("\n"), "Job is late");
    }

    // The first request can come before the first alive mark.
    async fn a_key_keeps_its_lease_across_a_gap(backend) {
        let world = World::start(backend, "").await;
        let claim = async |key| world.report("keys/claim", json!({"scope": "s", "key": key, "payload": 1})).await.ok()["state"].clone();
        assert_eq!(claim("old").await, "claimed");
        world.clock.set(world.clock.now() + span("1d"));
        assert_eq!([claim("old").await, claim("new").await], ["busy", "claimed"]);
        presence::mark(&world.app).await.unwrap();
        world.pass("15m").await;
        assert_eq!(world.list("dead-letters").await.len(), 2);
    }
}

#[tokio::test]
async fn a_slot_that_comes_round_twice_is_owed_once() {
    let config = "[digest]\ncron = '5 9 * * *'\n[[monitor]]\nname = 'Job'\ncron = '5 9 * * *'";
    let mut world = World::start(Sqlite, config).await;
    world.pass("5m").await;
    world.ping("job").await;
    world.pass("5m").await;
    jump(&world, span("10m") * -1).await;
    world.pass("23h").await;
    assert_eq!(world.list("alerts").await.len(), 1, "only the first digest");
    world.told_after("2h 5m", &["Job is late"]).await;
}

#[tokio::test]
async fn a_jump_neither_makes_an_outage_of_one_failure_nor_hides_a_long_one() {
    let world = World::start(Sqlite, "").await;
    let config = world.app.config();
    let clock = &world.clock;
    let is_told = |steps: &[Span]| {
        let mut outage = Outage::begun(clock.now());
        for step in steps {
            clock.set(clock.now() + *step);
            outage.goes_on("no answer", config.clone(), clock);
        }
        outage.ended(&config, clock.now()).is_some()
    };
    assert!(!is_told(&[span("1h")]));
    assert!(is_told(&[&[span("1h") * -1][..], &[span("1s"); 15]].concat()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_whose_clock_is_behind_steps_aside_until_it_is_alone() {
    let config = "[[monitor]]\nname = 'Job'\nevery = '30s'";
    let mut ahead = World::start(Postgres, config).await;
    let setup = Setup::new(Sqlite, &format!("{config}\n[database]\nurl = '{}'", ahead.setup.database)).await;
    let behind = World::start_at(setup, time(START) - span("5m")).await;
    let step = async |world: &World| {
        world.clock.set(world.clock.now() + span("2s"));
        presence::mark(&world.app).await
    };
    for round in 0..20 {
        step(&ahead).await.unwrap();
        ahead.ping("job").await;
        if round == 0 {
            ahead.alerts().await;
        }
        assert_has!(step(&behind).await.unwrap_err(), "clock", "behind");
    }
    ahead.told(&[]).await;
    for _ in 0..7 {
        step(&behind).await.ok();
    }
    assert!(presence::is_leading(&behind.app));
}

#[test]
fn a_jump_is_believed_only_once_it_has_lasted() {
    let start = time(START);
    for jump in [span("365d"), span("30d") * -1, span("11s")] {
        let mut steadier = Steadier::default();
        let mut read = |wrong_by, elapsed| steadier.read(start + span(elapsed) + wrong_by, span(elapsed)) - start;
        assert_eq!(read(Span::ZERO, "0s"), Span::ZERO);
        assert_eq!([read(jump, "1s"), read(jump, "30s"), read(Span::ZERO, "31s")], ["1s", "30s", "31s"].map(span));
        assert_eq!([read(jump, "40s"), read(jump, "69s")], ["40s", "69s"].map(span));
        assert_eq!(read(jump, "70s"), Span(jump.0 + 70_000));
    }
}

on_both! {
    async fn a_clock_that_goes_back_and_returns_blames_no_job(backend) {
        let weekly = |name, rule| format!("[[monitor]]\nname = '{name}'\n{rule}\n");
        let config = [("A", "every = '7d'"), ("B", "every = '7d'"), ("C", "cron = '0 3 * * 3'"), ("D", "cron = '0 3 * * 3'")];
        let mut world = World::start(backend, &config.map(|(name, rule)| weekly(name, rule)).concat()).await;
        jump(&world, span("30d") * -1).await;
        world.pass("2m").await;
        world.ping("b").await;
        world.ping("d").await;
        jump(&world, span("30d")).await;
        world.told(&[]).await;
        let due: Vec<_> = world.list("monitors").await.iter().map(|monitor| monitor["due_at"].clone()).collect();
        assert_eq!(due, ["2027-01-11T09:00:00Z", "2027-01-11T09:02:00Z", "2027-01-06T03:00:00Z", "2027-01-06T03:00:00Z"]);
    }

    async fn a_clock_that_runs_ahead_prunes_nothing_and_its_false_alarm_is_taken_back(backend) {
        let mut world = World::start(backend, "[[monitor]]\nname = 'Job'\nevery = '7d'").await;
        for _ in 0..3 {
            world.ping("job").await;
        }
        world.report("keys/commit", json!({"scope": "orders", "key": "1"})).await.ok();
        jump(&world, span("365d")).await;
        world.pass("5m").await;
        jump(&world, span("365d") * -1).await;
        world.pass("5m").await;
        world.told(&["Job is late", "Job has recovered"]).await;
        assert_eq!(world.list("monitors/job/runs").await.len(), 3);
        assert_eq!(world.report("keys/claim", json!({"scope": "orders", "key": "1"})).await.ok()["state"], "done");
    }
}

#[tokio::test]
async fn a_clock_that_goes_back_twice_and_returns_after_a_night_blames_and_ages_nothing() {
    let mut world = World::start(Sqlite, "[[monitor]]\nname = 'Job'\nevery = '7d'").await;
    world.ping("job").await;
    for _ in 0..2 {
        jump(&world, span("30d") * -1).await;
        world.pass("1m").await;
    }
    world.report("keys/commit", json!({"scope": "orders", "key": "1"})).await.ok();
    world.restart_after("60d 10h").await;
    world.pass("2d").await;
    world.told(&[]).await;
    assert_eq!(world.get("monitors/job").await["due_at"], "2027-01-11T09:00:00Z");
    assert_eq!(world.report("keys/claim", json!({"scope": "orders", "key": "1"})).await.ok()["state"], "done");
}

#[tokio::test]
async fn a_start_with_the_clock_a_year_ahead_tells_nothing_if_it_is_soon_put_right() {
    let config = "[[monitor]]\nname = 'Job'\nevery = '7d'\n[[credential]]\nname = 'Key'\nexpires = 2027-06-01";
    let mut world = World::start(Sqlite, config).await;
    world.post("silences", json!({"match": "other", "for": "2h"})).await;
    world.restart_after("365d").await;
    world.pass("1m").await;
    jump(&world, span("365d") * -1).await;
    world.pass("5m").await;
    assert_eq!((world.list("alerts").await.len(), world.list("silences").await.len()), (0, 1));
}

/// A second node on `first`'s database, whose clock is ahead by this much.
async fn second_node(first: &World, config: &str, ahead: Span) -> World {
    let setup = Setup::new(Sqlite, &format!("{config}\n[database]\nurl = '{}'", first.setup.database)).await;
    World::start_at(setup, first.clock.now() + ahead).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_whose_clocks_differ_a_little_see_no_gap() {
    for ahead in [Span(9500), Span(-9500)] {
        let first = World::start(Postgres, "").await;
        let second = second_node(&first, "", ahead).await;
        first.report("keys/claim", json!({"scope": "orders", "key": "1", "lease": "15s", "payload": 1})).await.ok();
        for _ in 0..15 {
            for node in [&first, &second] {
                jump(node, span("2s")).await;
            }
        }
        let claim = first.report("keys/claim", json!({"scope": "orders", "key": "1"})).await.ok();
        assert_eq!(claim["state"], "claimed", "no gap has extended the lease");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_node_with_an_older_file_says_what_it_drops_and_changes() {
    let first = World::start(Postgres, &format!("{HOURLY}[[monitor]]\nname = 'New'\nevery = '1h'")).await;
    let mut older = second_node(&first, &HOURLY.replace("1h", "1d"), Span::ZERO).await;
    presence::leave(&first.app).await.unwrap();
    jump(&older, span("2s")).await;
    let told = older.told(&["A node with a different configuration has taken over"]).await;
    assert_has!(told, "No longer watched:\nNew", "Watched by other rules:\nJob");
}
