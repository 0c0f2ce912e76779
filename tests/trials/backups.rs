//! The database as a file: its copies, its modes, its lock and its format.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use flowwatch::store::Store;
use serde_json::json;

use crate::support::{
    database::{Backend::Sqlite, count, execute},
    fake::Answer,
    process::{Process, Ran, flowwatch},
    setup::Setup,
    span, time,
    world::{START, World},
};

const CONFIG: &str = "[database]\nurl = 'sqlite://flowwatch.db'\n[[monitor]]\nname = 'Job'\nevery = '1h'\n";
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/trials/format-1.sqlite");

async fn command(setup: &Setup, args: &[&str]) -> Ran {
    Ran::of(&mut flowwatch(setup.folder.path(), args)).await
}

fn url(path: &Path) -> String {
    format!("sqlite://{}", path.display())
}

#[tokio::test]
async fn a_backup_under_load_is_whole_and_can_be_restored() {
    let setup = Setup::new(Sqlite, CONFIG).await;
    let agent = Process::run(setup.folder.path()).await;
    agent.ping("job?rid=before").await;
    let load = async {
        for item in 0.. {
            agent.try_ping("job", json!({"errors": [{"payload": item}]}).to_string()).await.ok();
        }
    };
    let backups = async {
        for name in ["0.db", "1.db", "2.db"] {
            command(&setup, &["backup", name]).await.ok();
        }
    };
    tokio::select! { () = backups => {}, () = load => {} }
    let copy = fs::read(setup.path("2.db")).unwrap();
    assert_has!(command(&setup, &["backup", "2.db"]).await.failed(), "2.db", "exists");
    assert_eq!(fs::read(setup.path("2.db")).unwrap(), copy);

    let restored = Setup::new(Sqlite, CONFIG).await;
    let file = url(&restored.write("flowwatch.db", copy));
    assert_eq!(count(&file, "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check = 'ok'").await, 1);
    let agent = Process::run(restored.folder.path()).await;
    let runs = agent.list("monitors/job/runs").await;
    assert_eq!(runs.last().unwrap()["rid"], "before");
    // Each later run was committed together with one letter.
    assert_eq!(agent.list("dead-letters").await.len(), runs.len() - 1);
}

#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    let folder = tempfile::TempDir::new().unwrap();
    // As a copy that someone has put back.
    fs::write(folder.path().join("flowwatch.db"), "").unwrap();
    fs::set_permissions(folder.path().join("flowwatch.db"), fs::Permissions::from_mode(0o644)).unwrap();
    let _agent =
        Process::spawn(flowwatch(folder.path(), &["run"]).env("FLOWWATCH_LISTEN", "127.0.0.1:0")).ready().await;
    fs::write(folder.path().join("empty.toml"), "").unwrap();
    Ran::of(&mut flowwatch(folder.path(), &["--config", "empty.toml", "backup", "copy.db"])).await.ok();
    for name in ["flowwatch.db", "flowwatch.db-wal", "flowwatch.db-shm", "flowwatch.tokens", "copy.db"] {
        assert_eq!(fs::metadata(folder.path().join(name)).unwrap().permissions().mode() & 0o777, 0o600, "{name}");
    }
}

#[tokio::test]
async fn a_second_agent_is_refused_by_whatever_name_it_knows_the_file() {
    let setup = Setup::new(Sqlite, CONFIG).await;
    let _agent = Process::run(setup.folder.path()).await;
    std::os::unix::fs::symlink("flowwatch.db", setup.path("link.db")).unwrap();
    for name in ["flowwatch.db", "link.db"] {
        let refusal = Store::open(&url(&setup.path(name)).try_into().unwrap()).await.err().unwrap();
        assert_has!(refusal, "another flowwatch is using");
    }
}

on_both! {
    async fn a_newer_format_is_refused_untouched(backend) {
        let setup = Setup::new(backend, "").await;
        execute(&setup.database, "CREATE TABLE flowwatch_format (version BIGINT); INSERT INTO flowwatch_format VALUES (99)").await;
        let content = async || match backend {
            Backend::Sqlite => fs::read(setup.database.trim_start_matches("sqlite://")).unwrap(),
            _ => count(&setup.database, "SELECT count(*) FROM pg_class").await.to_be_bytes().into(),
        };
        let before = content().await;
        assert_has!(command(&setup, &["run"]).await.failed(), "format 99", "newer flowwatch", "upgrade");
        assert!(content().await == before);
    }
}

/// One of everything, with something left for each worker to do.
async fn make_fixture() {
    let world = World::start(Sqlite, CONFIG).await;
    world.try_ping("job?total=5", "a log").await.ok();
    world.file(json!({"workflow": "orders", "item_id": 7, "payload": {"total": 1.5}, "error": "HTTP 503"})).await;
    world.report("errors", json!({"workflow": "orders", "node": "Post", "message": "broke"})).await.ok();
    world.report("keys/commit", json!({"scope": "orders", "key": "done"})).await.ok();
    world.post("silences", json!({"match": ["tag:dev"], "for": "1d"})).await;
    world.pass("1m").await;
    world.setup.slack.always(Answer::new(500, ""));
    world.ping("nightly/fail?cron=0+3+*+*+*&timezone=Europe/Berlin").await;
    world.ping("job/start").await;
    world.settle().await;
    fs::remove_file(FIXTURE).ok();
    execute(&url(&world.setup.path("flowwatch.db")), &format!("PRAGMA page_size = 512; VACUUM INTO '{FIXTURE}'")).await;
}

/// Before the first release, `FLOWWATCH_TEST_REMAKE_FIXTURE=1` makes the file again. After it, add a migration.
#[tokio::test]
async fn a_database_of_the_first_format_carries_on() {
    if std::env::var_os("FLOWWATCH_TEST_REMAKE_FIXTURE").is_some() {
        make_fixture().await;
    }
    let setup = Setup::new(Sqlite, CONFIG).await;
    let file = setup.write("flowwatch.db", fs::read(FIXTURE).unwrap());
    let first = include_str!("../../migrations/0001_start.sql").replace("BIGINT", "INTEGER");
    let schema = |name| format!("SELECT sql FROM {name}.sqlite_schema WHERE tbl_name <> 'flowwatch_format'");
    let only_in = |one, other| format!("SELECT * FROM ({} EXCEPT {})", schema(one), schema(other));
    let (new, old) = (only_in("main", "old"), only_in("old", "main"));
    let compare = format!("{first}; ATTACH '{}' AS old; CREATE TABLE differences AS {new} UNION {old}", file.display());
    execute(&setup.database, &compare).await;
    let differences = count(&setup.database, "SELECT count(*) FROM differences").await;
    assert_eq!(differences, 0, "the first migration no longer matches the fixture; see this test's comment");

    let mut world = World::start_at(setup, time(START) + span("65s")).await;
    let run = &world.list("monitors/job/runs").await[0];
    assert_eq!((&run["total"], &run["log"]), (&json!(5), &json!("a log")));
    assert_eq!(world.get("dead-letters/1").await["payload"], json!({"total": 1.5}));
    assert_eq!(world.list("errors").await[0]["node"], "Post");
    assert_eq!(world.report("keys/claim", json!({"scope": "orders", "key": "done"})).await.ok()["state"], "done");
    assert_eq!(world.list("silences").await.len(), 1);
    assert_eq!(world.get("monitors/nightly").await["due_at"], "2027-01-05T02:00:00Z");
    world.alerts().await;
    assert_eq!(world.setup.slack.titles(), ["nightly failed"]);
    world.ping("nightly").await;
    world.pass("1h").await;
    world.told(&["nightly has recovered", "Job is stuck"]).await;
}
