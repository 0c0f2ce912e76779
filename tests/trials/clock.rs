//! A clock that jumps, and nodes whose clocks disagree.

use flowwatch::{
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
    let (config, clock) = (world.app.config(), &world.clock);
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
