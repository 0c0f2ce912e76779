//! Starting from a backup, in each way that people make one.

use std::process::Command;

use serde_json::json;

use crate::support::{
    database::{
        Backend::{self, Postgres, Sqlite},
        execute,
    },
    process::{Ran, flowwatch},
    world::World,
};

const CONFIG: &str = "[[replay]]\nworkflow = 'orders'\nurl = '${TARGET}'\nauto = 'transient'";

fn shell(world: &World, script: &str) {
    let file = world.setup.database.trim_start_matches("sqlite://");
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("DB", file).current_dir(world.setup.folder.path());
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

async fn with_planned_replay(backend: Backend) -> World {
    let mut world = World::start(backend, CONFIG).await;
    world.file(json!({"workflow": "orders", "payload": 1, "http_status": 503})).await;
    world.alerts().await;
    world
}

/// Lets the replay and an alert go out, restores with `script`, and checks that neither is repeated.
async fn restore(mut world: World, script: &str) {
    world.pass("1m").await;
    world.ping("job/fail?every=1d").await;
    let seen_letter = world.file(json!({"workflow": "other"})).await;
    assert_eq!(world.status("dead-letters/1").await, "resolved");
    world.alerts().await;
    world.restart_with("1m", |world| shell(world, script)).await;
    world.pass("10m").await;
    assert_eq!(world.setup.target.seen().len(), 1, "{script}");
    assert_eq!(world.status("dead-letters/1").await, "uncertain");
    // Only an alert with an id above those of the lost ones counts as told here.
    assert_has!(world.told(&["orders: replay has stopped for 1 dead letter"]).await, "restored");
    assert!(world.file(json!({"workflow": "other"})).await > seen_letter);
}

#[tokio::test]
async fn a_copy_of_a_sqlite_file_repeats_no_replay_and_no_id() {
    let world = with_planned_replay(Sqlite).await;
    Ran::of(&mut flowwatch(world.setup.folder.path(), &["backup", "copy"])).await.ok();
    restore(world, r#"rm -f "$DB-wal" "$DB-shm"; cp copy "$DB""#).await;
    for (save, put_back) in [
        (r#"cp "$DB" copy"#, r#"cp copy "$DB""#),
        (r#"mkdir copy; cp -a "$DB"* copy"#, r#"cp -a copy/* ."#),
        (r#"cp "$DB" copy"#, r#"rm "$DB"*; mv copy "$DB""#),
    ] {
        let mut world = with_planned_replay(Sqlite).await;
        world.restart_with("1s", |world| shell(world, save)).await;
        restore(world, put_back).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_dump_of_postgres_repeats_no_replay_and_no_id() {
    let world = with_planned_replay(Postgres).await;
    shell(&world, r#"pg_dump --clean --file copy "$DB""#);
    restore(world, r#"psql --quiet --set ON_ERROR_STOP=1 --file copy "$DB""#).await;
}

on_both! {
    async fn a_restart_is_not_taken_for_a_restore(backend) {
        let mut world = with_planned_replay(backend).await;
        world.restart_after("3h").await;
        world.settle().await;
        assert_eq!(world.status("dead-letters/1").await, "resolved");
    }
}

#[tokio::test]
async fn a_snapshot_of_a_running_machine_repeats_no_replay() {
    let mut world = with_planned_replay(Sqlite).await;
    world.clock.set(world.clock.now() + crate::support::span("3h"));
    // The agent of the snapshot never handed its lease back.
    execute(&world.setup.database, "UPDATE agent SET leader = 'the node in the snapshot'").await;
    flowwatch::service::presence::mark(&world.app).await.unwrap();
    assert_has!(world.told(&["orders: replay has stopped for 1 dead letter"]).await, "restored");
    assert!(world.setup.target.seen().is_empty());
}
