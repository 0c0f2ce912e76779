//! The command line.

use std::{path::Path, process::Stdio};

use clap::CommandFactory;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;

use crate::support::{
    database::Backend::Sqlite,
    fake::Answer,
    process::{Ran, flowwatch},
    setup::{ADMIN, EMAIL, Setup},
    smtp::Mood,
    world::World,
};

async fn run(folder: &Path, args: &[&str]) -> Ran {
    Ran::of(&mut flowwatch(folder, args)).await
}

#[test]
fn every_help_has_an_example() {
    let mut commands = vec![flowwatch::cli::Cli::command()];
    commands[0].clone().debug_assert();
    while let Some(command) = commands.pop() {
        assert_has!(
            command.get_after_help().map(ToString::to_string).unwrap_or(command.get_name().into()),
            "Example",
            "flowwatch"
        );
        commands.extend(command.get_subcommands().cloned());
    }
}

#[tokio::test]
async fn init_writes_a_valid_file_once_and_the_exit_status_says_what_went_wrong() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    run(folder, &["init"]).await.ok();
    assert_has!(run(folder, &["validate"]).await.ok(), "flowwatch.toml is valid");
    assert_has!(run(folder, &["init"]).await.failed(), "flowwatch.toml", "exists");
    assert_has!(run(folder, &["token", "ingest"]).await.failed(), "flowwatch run makes them");
    assert_has!(run(folder, &["completions", "bash"]).await.ok(), "test-alert");
    assert_has!(run(folder, &["run", "--config", "missing.toml"]).await.failed(), "missing.toml");
    std::fs::write(folder.join("flowwatch.toml"), "[slack]\nwebhook_url = 'hooks.example/SECRET'").unwrap();
    for command in ["run", "validate"] {
        assert_eq!(
            run(folder, &[command]).await.failed(),
            "error: flowwatch.toml, line 2: slack.webhook_url: must be an address that starts with https:// or http://\n"
        );
    }
    for usage in [&["nonsense"][..], &["dlq", "replay"], &["silence", "a*"], &["exec", "job"]] {
        assert_eq!(run(folder, usage).await.code, Some(2), "{usage:?}");
    }
}

#[tokio::test]
async fn validate_prints_the_next_three_runs_with_their_zone() {
    let setup = Setup::new(Sqlite, "[[monitor]]\nname = 'Backup'\ncron = '0 3 * * *'\ntimezone = 'Asia/Tokyo'").await;
    let ran = run(setup.folder.path(), &["validate"]).await;
    assert_has!(ran.err, "warning: if Slack or another chat fails");
    assert_has!(ran.out, "monitor Backup: cron 0 3 * * * (Asia/Tokyo)");
    assert_eq!(ran.ok().matches(" 03:00:00 JST\n").count(), 3);
}

#[tokio::test]
async fn test_alert_tries_every_channel_and_route_and_says_which_worked() {
    let email = EMAIL.replace("'ops@", "'gone@example.com', 'ops@");
    let setup = Setup::new(
        Sqlite,
        &format!("{email}[[route]]\nname = 'acme'\nmatch = 'a*'\ndiscord.webhook_url = '${{TARGET}}'"),
    )
    .await;
    assert_eq!(
        run(setup.folder.path(), &["test-alert"]).await.ok(),
        "discord (acme): ok\nemail gone@example.com: ok\nemail ops@example.com: ok\nslack: ok\n"
    );
    setup.slack.always(Answer::new(404, "no_service"));
    setup.smtp.set_mood(Mood::Refusing("gone", "550 unknown"));
    let said = run(setup.folder.path(), &["test-alert"]).await.failed();
    assert_has!(
        said,
        "slack: failed: HTTP 404 no_service",
        "gone@example.com: failed: SMTP",
        "ops@example.com: ok",
        "2 of 4 failed"
    );
}

#[tokio::test]
async fn status_is_an_aligned_table_with_what_is_wrong_first_and_no_control_characters() {
    let config = "[[monitor]]\nname = 'A 支付'\nevery = '1h'\n[[monitor]]\nname = \"B\\u001b[2J\"\n[[check]]\nname = 'Rows'\nevery = '1h'\nhttp.url = '${TARGET}'";
    let world = World::start(Sqlite, config).await;
    world.try_ping("b-2j/fail", "").await.ok();
    world.settle().await;
    let table = world.cli(&["status"]).await.ok();
    assert_has!(
        table,
        "STATUS  MONITOR  SCHEDULE      LAST RUN",
        "DUE\nfailed  B [2J    event-driven  ",
        "\nnew     A 支付   every 1h      -"
    );
    assert_has!(table, "ok      Rows   every 1h  200", "Incident 1: B [2J");
    let json: Value = serde_json::from_str(&world.cli(&["status", "--json"]).await.ok()).unwrap();
    assert_eq!(
        [&json["monitors"][1]["status"], &json["checks"][0]["name"], &json["incidents"][0]["kind"]],
        ["failed", "Rows", "failed"]
    );
}

#[tokio::test]
async fn commands_need_only_the_server_table() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'").await;
    let server = format!("[server]\nlisten = '{}'\nadmin_token = '{ADMIN}'\n", world.url.trim_start_matches("http://"));
    let file = world.setup.write("other.toml", server + "[slack]\nwebhook_url = '${UNSET}'\n[[monitor]]\nevry = 1");
    assert_has!(Ran::of(flowwatch(Path::new("/"), &["status"]).env("FLOWWATCH_CONFIG", file)).await.ok(), "Job");
    assert_has!(
        Ran::of(world.command(&["status"]).env("FLOWWATCH_TOKEN", "wrong")).await.failed(),
        "not one of this agent's"
    );
}

#[tokio::test]
async fn silence_and_ack_work_by_name() {
    let mut world = World::start(Sqlite, "[[monitor]]\nname = 'My Job'").await;
    world.cli(&["silence", "my-*", "tag:x", "--for", "2h", "--reason", "moving"]).await.ok();
    assert_has!(world.cli(&["silence"]).await.ok(), "1   my-*, tag:x", "moving");
    assert_has!(world.cli(&["ack", "My Job"]).await.failed(), "no open incident");
    world.ping("my-job/fail").await;
    world.told(&[]).await;
    world.cli(&["silence", "--end", "1"]).await.ok();
    world.told(&["My Job failed"]).await;
    world.cli(&["ack", "My Job"]).await.ok();
    world.pass("25h").await;
    world.told(&[]).await;
}

#[tokio::test]
async fn exec_passes_output_and_status_through_and_reports_them() {
    let world = World::start(Sqlite, "").await;
    let script =
        "cat; seq 100000; echo oops >&2; (while kill -0 $PPID 2>&-; do sleep 0.1; done; echo later >&2) & exit 3";
    let ran =
        Ran::with_input(&mut world.command(&["exec", "My Job", "--every", "1h", "--", "sh", "-c", script]), "typed\n")
            .await;
    assert!(ran.out.starts_with("typed\n1\n") && ran.out.ends_with("100000\n") && ran.out.lines().count() == 100_001);
    assert_eq!((ran.code, &*ran.err), (Some(3), "oops\nlater\n"));
    let run = &world.list("monitors/my-job/runs").await[0];
    assert_eq!([&run["outcome"], &run["exit_status"], &run["duration_ms"]], [&json!("failure"), &json!(3), &json!(0)]);
    assert_has!(run["log"], "100000");

    assert_eq!(world.cli(&["exec", "my-job", "--", "no-such-program"]).await.code, Some(127));
    assert_has!(world.list("monitors/my-job/runs").await[0]["log"], "cannot run no-such-program");
}

#[tokio::test]
async fn exec_passes_signals_on() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'").await;
    let mut child = world
        .command(&["exec", "job", "--", "sh", "-c", "echo; exec sleep 600"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_u8().await.unwrap();
    kill_process(Pid::from_raw(child.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    assert_eq!(child.wait().await.unwrap().code(), Some(143));
    assert_eq!(world.list("monitors/job/runs").await[0]["exit_status"], 143);
}

#[tokio::test]
async fn exec_runs_the_command_when_flowwatch_is_down_or_not_set_up() {
    let folder = TempDir::new().unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    std::fs::write(folder.path().join("flowwatch.toml"), "not toml").unwrap();
    let exec = || flowwatch(folder.path(), &["exec", "job", "--retry-for", "0s", "--", "echo", "it ran"]);
    for command in [&mut exec(), exec().env("FLOWWATCH_URL", format!("http://{closed}")).env("FLOWWATCH_TOKEN", "x")] {
        let ran = Ran::of(command).await;
        assert_has!(ran.err, "this run is not reported");
        assert_eq!(ran.ok(), "it ran\n");
    }
}

#[tokio::test]
async fn an_empty_name_or_filter_selects_nothing() {
    let world =
        World::start(Sqlite, "[[monitor]]\nname = 'Job'\n[[replay]]\nworkflow = 'Job'\nurl = '${TARGET}'").await;
    world.try_ping("job", r#"{"errors": [{"id": "A", "payload": 1}, {"id": "B", "payload": 2}]}"#).await.ok();
    assert_has!(world.cli(&["ack", ""]).await.failed(), "is empty");
    for filter in ["--workflow", "--item", "--error", "--owner"] {
        assert_has!(world.cli(&["dlq", "replay", filter, "", "--yes"]).await.failed(), "is empty");
    }
    assert_eq!(world.list("incidents").await[0]["acknowledged_at"], Value::Null);
    world.cli(&["dlq", "replay", "--item", "B", "--yes"]).await.ok();
    assert_eq!([world.status("dead-letters/1").await, world.status("dead-letters/2").await], ["waiting", "resolved"]);
}

#[tokio::test]
async fn a_reader_that_has_gone_is_no_failure() {
    let world =
        World::start(Sqlite, "[[monitor]]\nname = 'Job'\n[[credential]]\nname = 'Key'\nexpires = 2030-01-01").await;
    for args in [&["status"][..], &["digest"], &["dlq", "export", "--format", "csv"], &["completions", "zsh"]] {
        let (_, pipe) = std::io::pipe().unwrap();
        let output =
            world.command(args).stdout(pipe).stderr(Stdio::piped()).spawn().unwrap().wait_with_output().await.unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{args:?}");
    }
}

#[tokio::test]
async fn exec_leaves_an_ignored_signal_ignored() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'").await;
    let mut nohup = tokio::process::Command::new("nohup");
    nohup.args([env!("CARGO_BIN_EXE_flowwatch"), "exec", "job", "--", "sh", "-c", "kill -HUP $PPID $$; echo survived"]);
    assert_eq!(Ran::of(nohup.env("FLOWWATCH_URL", &world.url).env("FLOWWATCH_TOKEN", ADMIN)).await.ok(), "survived\n");
    assert_eq!(world.status("monitors/job").await, "ok");
}
