//! Years of running: what is pruned, what never is, and the size of the file.

use flowwatch::service::chores;
use serde_json::{Value, json};

use crate::support::{
    database::{Backend::Sqlite, count},
    eventually,
    process::Process,
    setup::Setup,
    span, time,
    world::World,
};

const CONFIG: &str = "[retention]\nruns = '2d'\nclosed = '3d'\nkeys = '2d'\n[[monitor]]\nname = 'Job'\n";

/// Leaves one finished thing of each kind, and `many` runs, letters and keys.
async fn live_a_day(world: &World, day: usize, many: usize) {
    let name = |n| format!("{day:04}-{n}");
    world.try_ping("job/fail", "a line of log\n".repeat(50)).await.ok();
    let pings: Vec<_> = (0..many).map(|n| format!("job?rid={}&total=2", name(n))).collect();
    for part in pings.chunks(100) {
        futures_util::future::join_all(part.iter().map(|address| world.ping(address))).await;
    }
    let batch = |entry: &dyn Fn(String) -> Value| Value::from_iter((0..many).map(name).map(entry));
    let letters =
        batch(&|item| json!({"workflow": "job", "item_id": item, "payload": "x".repeat(500), "status": "resolved"}));
    world.post("dead-letters/import", letters).await;
    world.report("keys/commit", batch(&|key| json!({"scope": "job", "key": key}))).await.ok();
    world.report("errors", json!({"workflow": "job", "node": name(0), "message": "broke"})).await.ok();
    let error = world.list("errors").await[0]["id"].clone();
    world.patch(&format!("errors/{error}"), json!({"status": "resolved"})).await;
    world.post("silences", json!({"match": ["other"], "for": "1h"})).await;
    world.pass("1d").await;
}

on_both! {
    async fn what_is_finished_goes_and_what_is_open_stays(backend) {
        let world = World::start(backend, &format!("{CONFIG}[[monitor]]\nname = 'Broken'")).await;
        world.ping("broken?rid=last-good").await;
        world.ping("broken/fail").await;
        let letter = world.file(json!({"workflow": "broken", "payload": {"kept": true}})).await;
        world.report("errors", json!({"workflow": "broken", "message": "still open"})).await.ok();
        world.report("keys/claim", json!({"scope": "broken", "key": "held", "lease": "1y"})).await.ok();
        // More than one batch.
        live_a_day(&world, 0, 1100).await;
        let rows = async |table: &str| count(&world.setup.database, &format!("SELECT count(*) FROM {table}")).await;
        assert_eq!([rows("run").await, rows("letter").await, rows("idempotency_key").await], [1103, 1101, 1101]);
        world.setup.slack.always(crate::support::fake::Answer::new(404, "no_service"));
        world.ping("unheard/fail?create=1").await;
        world.move_clock(world.clock.now() + span("10d")).await;
        chores::run(&world.app).await.unwrap();

        let left = [("run", 2), ("run_log", 0), ("letter", 1), ("letter_body", 1), ("error", 1), ("occurrence", 0)];
        let more = [("incident", 2), ("alert", 1), ("delivery", 1), ("idempotency_key", 1), ("silence", 0)];
        for (table, expected) in left.into_iter().chain(more) {
            assert_eq!(rows(table).await, expected, "{table}");
        }
        assert_eq!(world.list("monitors/broken/runs").await[0]["rid"], "last-good");
        assert_eq!(world.get(&format!("dead-letters/{letter}")).await["payload"], json!({"kept": true}));
        assert_eq!(world.list("alerts?status=pending").await[0]["title"], "unheard failed");
        let day = &world.list("monitors/job/days").await[0];
        assert_eq!([&day["runs"], &day["failures"], &day["items"]], [1101, 1, 2200]);
    }
}

#[tokio::test]
#[ignore = "takes seconds"]
async fn the_file_levels_off_under_steady_load() {
    let world = World::start(Sqlite, CONFIG).await;
    let mut pages = Vec::new();
    for day in 0..super::rounds("FLOWWATCH_TEST_DAYS", 30) as usize {
        live_a_day(&world, day, 300).await;
        pages.push(count(&world.setup.database, "PRAGMA page_count").await);
    }
    let settled = pages[9];
    let last = pages[pages.len() - 1];
    println!("pages: {} on day 1, {settled} on day 10, {last} on day {}", pages[0], pages.len());
    assert!(last * 100 <= settled * 110, "{pages:?}");
}

#[tokio::test]
#[ignore = "takes a minute"]
async fn pruning_starts_within_a_minute_of_a_long_stop() {
    let world = World::start_at(Setup::new(Sqlite, CONFIG).await, time("2020-01-01")).await;
    world.ping("job/fail").await;
    world.app.store.close().await;
    let agent = Process::run(world.setup.folder.path()).await;
    eventually("the run to go", async || agent.list("monitors/job/runs").await.is_empty().then_some(())).await;
    assert_eq!(agent.status("monitors/job").await, "failed");
}
