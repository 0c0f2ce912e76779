//! flowwatch's own faults are loud and contained: rows that cannot be read, a deleted file, and work that keeps failing.

use flowwatch::service::{outage::Outage, presence};
use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::{WEBHOOK, hears};
use crate::support::{
    client::{Client, Reply},
    database::{Backend, count, execute},
    eventually,
    process::Process,
    setup::Setup,
    span,
    world::World,
};

const JOBS: &str = "[[monitor]]\nname = 'Bad'\nevery = '1h'\n[[monitor]]\nname = 'Good'\nevery = '1h'\n";
const SET_ASIDE: &str = "flowwatch could not read 1 stored value";
const FAILING: &str = "flowwatch cannot do all its work";
const WORKING: &str = "flowwatch does all its work again";

async fn health(agent: &Client) -> Reply {
    Reply::of(agent.request(Method::GET, "/healthz")).await
}

on_both! {
    async fn a_row_that_cannot_be_read_is_named_and_stops_no_deadline(backend) {
        for damage in ["state = '{\"monitor\": '", "rules = '[]x'", "origin = 'elsewhere'", "type = ''"] {
            let mut world = World::start(backend, JOBS).await;
            execute(&world.setup.database, &format!("UPDATE subject SET {damage} WHERE slug = 'bad'")).await;
            world.pass("2h").await;
            let alerts = world.alerts().await;
            assert_eq!(alerts[0]["title"], SET_ASIDE);
            assert_has!(alerts[0]["detail"], "Bad, column");
            assert_eq!(world.status("monitors/good").await, "late");
            presence::mark(&world.app).await.unwrap();
            world.pass("2h").await;
            assert_eq!(world.status("monitors/bad").await, "late", "it is watched again after {damage}");
            assert_eq!(count(&world.setup.database, "SELECT count(*) FROM set_aside").await, 1);
        }
    }

    async fn a_zone_that_is_no_longer_known_costs_only_its_schedule(backend) {
        let mut world = World::start(backend, "").await;
        world.ping("job/fail?cron=0+3+*+*+*&timezone=Europe/Berlin&grace=5m").await;
        world.alerts().await;
        execute(&world.setup.database, "UPDATE subject SET rules = replace(rules, 'Berlin', 'Atlantis')").await;
        world.restart_after("1s").await;
        assert_has!(world.told(&[SET_ASIDE]).await, "job, column rules", "not a time zone");
        world.ping("job?cron=0+3+*+*+*").await;
        world.told(&["job has recovered"]).await;
        assert_eq!(world.get("monitors/job").await["due_at"], "2027-01-05T03:00:00Z");
    }

    async fn whatever_a_request_cannot_read_is_mended_by_the_next_mark(backend) {
        let mut world = World::start(backend, JOBS).await;
        world.ping("bad/fail").await;
        world.file(json!({"workflow": "orders", "payload": 1})).await;
        world.post("silences", json!({"match": "other", "for": "1h"})).await;
        world.alerts().await;
        let damage = [
            ("UPDATE letter SET status = 'lost'", "dead-letters"),
            ("UPDATE silence SET patterns = '{}'", "silences"),
            ("UPDATE alert SET document = '' WHERE id = 1", "alerts"),
            ("UPDATE subject SET state = 'null' WHERE slug = 'bad'", "monitors"),
        ];
        for (sql, path) in damage {
            execute(&world.setup.database, sql).await;
            assert_eq!(world.call(Method::GET, path, "").await.status, 503);
            presence::mark(&world.app).await.unwrap();
            assert!(!world.list(path).await.is_empty());
            world.told(&[SET_ASIDE]).await;
        }
        assert_eq!(world.status("dead-letters/1").await, "uncertain");
        execute(&world.setup.database, "UPDATE subject SET rules = '' WHERE slug = 'bad'").await;
        world.ping("bad").await;
        world.told(&[SET_ASIDE, "Bad has recovered"]).await;
    }
}

#[tokio::test]
async fn a_value_of_the_wrong_type_in_sqlite_is_mended_too() {
    for damage in ["held = 'x'", "wake_at = 'soon'", "name = CAST(x'fffe' AS TEXT)", "name = x'41'"] {
        let mut world = World::start(Backend::Sqlite, JOBS).await;
        execute(&world.setup.database, &format!("UPDATE subject SET {damage} WHERE slug = 'bad'")).await;
        world.restart_after("1s").await;
        world.told(&[SET_ASIDE]).await;
        world.told_after("1h 59m 59s", &["Bad is late", "Good is late"]).await;
    }
}

#[tokio::test]
async fn an_emptied_file_is_put_back() {
    let mut world = World::start(Backend::Sqlite, "").await;
    world.file(json!({"workflow": "orders", "item_id": 1})).await;
    let emptied =
        tokio::process::Command::new("truncate").args(["-s", "0", &world.setup.database["sqlite://".len()..]]).status();
    assert!(emptied.await.unwrap().success());
    presence::mark(&world.app).await.unwrap();
    world.restart_after("1s").await;
    assert_eq!(world.list("dead-letters").await.len(), 1);
}

#[tokio::test]
async fn the_end_of_an_outage_is_told_after_a_restart() {
    let world = World::start(Backend::Sqlite, WEBHOOK).await;
    let mut outage = Outage::begun(world.clock.now());
    for _ in 0..4 {
        world.clock.set(world.clock.now() + span("5s"));
        outage.goes_on("the disk is full", world.app.config(), &world.clock);
    }
    hears(&world.setup.target, "flowwatch cannot use its database").await;
    world.app.store.close().await;
    let _agent = Process::run(world.setup.folder.path()).await;
    hears(&world.setup.target, "flowwatch has its database again").await;
}

#[tokio::test]
async fn a_deleted_file_is_put_back_with_all_that_was_acknowledged() {
    for suffixes in [&["", "-wal", "-shm", ".lock"][..], &[""], &["-wal"]] {
        let mut world = World::start(Backend::Sqlite, "").await;
        let letter = |item| json!({"workflow": "orders", "item_id": item});
        world.file(letter(1)).await;
        world.alerts().await;
        let file = world.setup.database.trim_start_matches("sqlite://").to_owned();
        suffixes.iter().for_each(|suffix| std::fs::remove_file(format!("{file}{suffix}")).unwrap());
        assert_eq!(world.report("dead-letters", letter(2)).await.status, 503);
        presence::mark(&world.app).await.unwrap();
        world.file(letter(2)).await;
        world.told(&["flowwatch's database file was deleted, and has been put back"]).await;
        world.restart_after("1s").await;
        assert_eq!(world.list("dead-letters").await.len(), 2);
    }
}

#[tokio::test]
async fn a_file_that_someone_has_put_in_its_place_is_left_alone() {
    let world = World::start(Backend::Sqlite, "").await;
    let file = world.setup.database.trim_start_matches("sqlite://");
    std::fs::rename(world.setup.write("other", "another database"), file).unwrap();
    assert_has!(presence::mark(&world.app).await.unwrap_err(), "Restart flowwatch", ".rescued-");
    assert_eq!(health(&world).await.status, 503);
    assert_eq!(std::fs::read(file).unwrap(), b"another database");
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn a_worker_that_keeps_failing_is_told_of_and_stops_the_heartbeat() {
    let config = format!(
        "{WEBHOOK}[heartbeat]\nurl = '${{TARGET}}/beat'\nevery = '1s'\n[[monitor]]\nname = 'Job'\nevery = '2s'"
    );
    let setup = Setup::new(Backend::Sqlite, &config).await;
    let agent = Process::run(setup.folder.path()).await;
    execute(&setup.database, "CREATE TRIGGER broken BEFORE INSERT ON incident BEGIN SELECT RAISE(ABORT, 'no'); END")
        .await;
    eventually("ill health", async || (health(&agent).await.status == 503).then_some(())).await;
    let beats = || setup.target.seen().iter().filter(|seen| seen.path == "/beat").count();
    let before = beats();
    hears(&setup.target, FAILING).await;
    assert!(beats() <= before + 1);
    assert_has!(health(&agent).await.json()["failing"], "deadlines");
    execute(&setup.database, "DROP TRIGGER broken").await;
    hears(&setup.target, "Job is late").await;
    hears(&setup.target, WORKING).await;
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn a_disk_that_takes_only_small_writes_is_told_of() {
    let setup = Setup::new(Backend::Sqlite, &format!("{WEBHOOK}[[monitor]]\nname = 'Job'")).await;
    let agent = Process::run(setup.folder.path()).await;
    let limit = |bytes| {
        prlimit(Pid::from_raw(agent.id() as i32), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap()
    };
    let letter = json!({"workflow": "orders", "payload": "x".repeat(4_000_000)});
    limit(Some(3_000_000));
    assert_eq!(agent.report("dead-letters", &letter).await.status, 503);
    hears(&setup.target, FAILING).await;
    assert_eq!(health(&agent).await.status, 503);
    agent.ping("job/fail").await;
    hears(&setup.target, "Job failed").await;
    limit(None);
    hears(&setup.target, WORKING).await;
    agent.file(&letter).await;
}
