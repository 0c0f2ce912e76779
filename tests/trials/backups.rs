//! The database as a file: its copies, its modes, its lock and its format.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use flowwatch::store::Store;
use serde_json::json;

use crate::support::{
    database::{Backend::Sqlite, count, execute},
    process::{Process, Ran, flowwatch},
    setup::Setup,
};

const CONFIG: &str = "[database]\nurl = 'sqlite://flowwatch.db'\n[[monitor]]\nname = 'Job'\nevery = '1h'\n";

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
