//! The real process: its first start, its workers, signals and systemd.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::{net::UnixDatagram, process::Command};

use crate::support::{
    chats,
    database::Backend::Sqlite,
    eventually,
    fake::Answer,
    process::{Process, Ran, flowwatch},
    setup::{EMAIL, Setup},
    smtp::Mood,
};

#[tokio::test]
#[ignore = "needs curl"]
async fn with_no_file_it_makes_its_tokens_and_prints_a_curl_line_that_works() {
    let folder = TempDir::with_prefix("it's here").unwrap();
    let agent = Process::spawn(flowwatch(folder.path(), &["run"]).env("FLOWWATCH_LISTEN", "127.0.0.1:0")).ready().await;
    agent.logs("curl").await;
    let log = agent.log();
    assert_has!(log, "alerts go only to the log");
    let line = log.lines().find(|line| line.trim_start().starts_with("curl")).unwrap();
    assert_eq!(Ran::of(Command::new("sh").args(["-c", line]).current_dir("/")).await.ok(), "Created");
    Ran::of(Command::new("sh").args(["-c", &line.replace("?every=1h", "/fail")])).await.ok();
    agent.logs("my-job failed").await;
    assert_has!(Ran::of(flowwatch(folder.path(), &["status"]).env("FLOWWATCH_URL", &agent.url)).await.ok(), "my-job");
    for which in ["ingest", "admin"] {
        let token = Ran::of(&mut flowwatch(folder.path(), &["token", which])).await.ok();
        assert!(token.len() > 16 && !agent.log().contains(token.trim()));
    }
    for file in fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}

#[tokio::test]
async fn the_workers_tell_of_a_late_job_and_its_recovery_and_run_checks() {
    let setup = Setup::new(Sqlite, "[[check]]\nname = 'Up'\nevery = '1s'\nhttp.url = '${TARGET}'").await;
    let mut agent = Process::run(setup.folder.path()).await;
    agent.ping("job?every=1s&grace=0s").await;
    setup.slack.wait_for(1).await;
    agent.ping("job?every=1h").await;
    setup.slack.wait_for(2).await;
    setup.target.wait_for(2).await;
    assert_eq!(setup.slack.titles(), ["job is late", "job has recovered"]);
    assert_has!(Ran::of(&mut flowwatch(setup.folder.path(), &["run"])).await.failed(), "another flowwatch is using");
    assert_eq!(agent.end(Signal::TERM).await.code(), Some(0));
}

#[tokio::test]
async fn sighup_reloads_and_a_bad_file_leaves_the_old_one_in_force_with_an_alert() {
    let setup = Setup::new(Sqlite, "").await;
    let agent = Process::run(setup.folder.path()).await;
    setup.configure("[[monitor]]\nname = 'Job'");
    agent.signal(Signal::HUP);
    agent.logs("reloaded the configuration").await;
    setup.configure("[[monitor]]\nname = 'Other'\nevery = 'often'");
    agent.signal(Signal::HUP);
    assert_has!(setup.slack.wait_for(1).await[0].body, "was not reloaded", "line 3: monitor.every = 'often'");
    agent.ping("job").await;
}

#[tokio::test]
async fn an_alert_that_was_being_sent_at_a_kill_still_arrives() {
    let setup = Setup::new(Sqlite, &format!("alerts.fallback_after = '0s'\n{EMAIL}[[monitor]]\nname = 'Job'")).await;
    setup.slack.always(Answer::never());
    setup.smtp.set_mood(Mood::Silent);
    let mut agent = Process::run(setup.folder.path()).await;
    agent.ping("job/fail").await;
    eventually("both sends", async || (setup.smtp.connections() > 0 && !setup.slack.seen().is_empty()).then_some(()))
        .await;
    agent.end(Signal::KILL).await;
    setup.slack.behave(chats::slack);
    let _agent = Process::run(setup.folder.path()).await;
    setup.slack.wait_for(2).await;
    assert_eq!(setup.slack.titles(), ["Job failed"]);
}

#[tokio::test]
async fn a_channel_that_hangs_delays_no_other() {
    let setup = Setup::new(Sqlite, "[webhook]\nurl = '${TARGET}'\n[[monitor]]\nname = 'Job'").await;
    setup.slack.always(Answer::never());
    let agent = Process::run(setup.folder.path()).await;
    agent.ping("job/fail").await;
    setup.slack.wait_for(1).await;
    agent.ping("job").await;
    eventually("the recovery", async || {
        setup.target.seen().iter().any(|seen| seen.body.contains("recovered")).then_some(())
    })
    .await;
    assert!(!agent.log().contains("slack failed"), "Slack's request has ended:\n{}", agent.log());
}

#[tokio::test]
async fn systemd_hears_of_readiness_the_watchdog_reloads_and_the_stop() {
    let setup = Setup::new(Sqlite, "").await;
    let socket = UnixDatagram::bind(setup.path("notify")).unwrap();
    let mut command = flowwatch(setup.folder.path(), &["run"]);
    let agent =
        Process::spawn(command.env("NOTIFY_SOCKET", setup.path("notify")).env("JOURNAL_STREAM", "8:1")).ready().await;
    let hear = async |wanted: &str| {
        let mut buffer = [0; 512];
        eventually(wanted, async || {
            let length = socket.try_recv(&mut buffer).ok()?;
            buffer[..length].starts_with(wanted.as_bytes()).then_some(())
        })
        .await;
    };
    for state in ["READY=1", "STATUS=watching", "WATCHDOG=1"] {
        hear(state).await;
    }
    agent.signal(Signal::HUP);
    hear("RELOADING=1\nMONOTONIC_USEC=").await;
    hear("READY=1").await;
    agent.signal(Signal::TERM);
    hear("STOPPING=1").await;
    assert_has!(agent.log(), "<6>listening on", "<6>  curl -fsS");
}

#[tokio::test]
#[ignore = "needs systemd-analyze"]
async fn the_units_are_valid_and_the_service_is_confined() {
    let folder = TempDir::new().unwrap();
    let service = include_str!("../systemd/flowwatch.service")
        .replace("=flowwatch run", concat!("=", env!("CARGO_BIN_EXE_flowwatch"), " run"));
    fs::write(folder.path().join("flowwatch.service"), service).unwrap();
    fs::write(folder.path().join("flowwatch.socket"), include_str!("../systemd/flowwatch.socket")).unwrap();
    let analyze = async |args: &str| {
        Ran::of(Command::new("systemd-analyze").args(args.split(' ')).current_dir(folder.path())).await.ok()
    };
    analyze("verify --recursive-errors=no ./flowwatch.service ./flowwatch.socket").await;
    assert_has!(analyze("security --offline=true --threshold=20 ./flowwatch.service").await, "Overall exposure level");
}
