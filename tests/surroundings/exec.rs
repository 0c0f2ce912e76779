//! Jobs that report through `exec` or curl.

use std::{fs, path::Path, process::Stdio};

use flowwatch::config::Server;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{io::AsyncReadExt, net::TcpListener, process::Command};

use super::free_port;
use crate::support::{
    database::Backend::Sqlite,
    fake::Fake,
    process::{Process, Ran, flowwatch},
    setup::{INGEST, Setup},
    world::World,
};

#[tokio::test]
async fn a_job_ends_under_exec_as_it_does_alone() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'").await;
    // Each line has the job's status on descriptor 3. A file of no blocks stands for a full disk.
    let cases = [
        ("job seq 1 5000 >/dev/full", 1),
        ("job sh -c 'echo lost; exit 0' >/dev/full", 0),
        ("job sh -c 'echo lost >&2 || exit 7' 2>/dev/full", 7),
        ("ulimit -f 0; job seq 1 5000 >out", 153),
        ("job seq 1 5000 >/dev/null", 0),
        ("job seq 1 1000000 | head -1", 141),
        ("job echo read | cat", 0),
        ("echo 'exit $1' >plain; chmod +x plain; job ./plain 5", 5),
        ("echo 'exit $1' >plain; chmod +x plain; PATH=$PWD:$PATH; job plain 6", 6),
        ("mkfifo go; job sh -c 'cat go; sleep 0.2; echo late' | { exec <&-; echo -n >go; }", 141),
    ];
    for (line, status) in cases {
        for wrapper in ["", "\"$FLOWWATCH\" exec job --"] {
            let folder = TempDir::new().unwrap();
            let script = format!("exec 3>&1 >/dev/null; job() {{ {wrapper} \"$@\"; echo $? >&3; }}; {line}");
            let mut shell = Command::new("sh");
            shell.args(["-c", &script]).current_dir(folder.path()).env("FLOWWATCH", env!("CARGO_BIN_EXE_flowwatch"));
            let ran = Ran::of(shell.env("FLOWWATCH_URL", &world.url).env("FLOWWATCH_TOKEN", INGEST)).await;
            assert_eq!(ran.out, format!("{status}\n"), "{wrapper} {line}");
        }
        assert_eq!(world.list("monitors/job/runs").await[0]["exit_status"], status, "{line}");
    }
}

/// Runs a shell line in which `job` stands for `exec` and its arguments.
fn shell(url: &str, folder: &TempDir, line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("job() {{ \"$FLOWWATCH\" exec job -- \"$@\"; }}; {line}")]).current_dir(folder.path());
    shell.env("FLOWWATCH", env!("CARGO_BIN_EXE_flowwatch")).env("FLOWWATCH_URL", url).env("FLOWWATCH_TOKEN", INGEST);
    shell
}

#[tokio::test]
async fn fail_on_is_found_anywhere_in_a_jobs_output() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'\nfail_on = 'ERROR'").await;
    let folder = TempDir::new().unwrap();
    for (line, outcome) in [
        ("job sh -c 'echo ERROR; seq 100000' >/dev/null", "failure"),
        ("job sh -c 'seq 100000; echo ERROR >&2; seq 100000' | tail -1", "failure"),
        ("job sh -c 'seq 100000; echo ERROR; seq 100000' >log", "failure"),
        ("job seq 100000 >>log", "success"),
        ("job sh -c 'head -c 20000000 /dev/zero; echo ERROR; seq 100000' >/dev/null", "failure"),
    ] {
        Ran::of(&mut shell(&world.url, &folder, line)).await.ok();
        assert_eq!(world.list("monitors/job/runs").await[0]["outcome"], outcome, "{line}");
    }
}

#[tokio::test]
async fn fail_on_is_found_when_the_agent_was_away_at_the_start() {
    let folder = TempDir::new().unwrap();
    let job = |url: &str| shell(url, &folder, "job sh -c 'echo ERROR; seq 100000'");
    reports_a_failure_across_a_restart(job, 2).await;
}

#[tokio::test]
async fn two_streams_into_one_pipe_keep_their_order() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'").await;
    let line = "job sh -c 'for n in 1 2 3; do echo o$n; echo e$n >&2; done' 2>&1 | cat";
    assert_eq!(Ran::of(&mut shell(&world.url, &TempDir::new().unwrap(), line)).await.ok(), "o1\ne1\no2\ne2\no3\ne3\n");
}

#[tokio::test]
async fn what_a_job_adds_to_a_file_is_its_log() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'").await;
    let path = world.setup.write("job.log", "yesterday\n");
    let file = fs::File::options().append(true).open(&path).unwrap();
    let mut exec = world.command(&["exec", "job", "--", "sh", "-c", "echo one; echo two >&2"]);
    assert!(exec.stdout(file.try_clone().unwrap()).stderr(file).status().await.unwrap().success());
    assert_eq!(fs::read_to_string(path).unwrap(), "yesterday\none\ntwo\n");
    assert_eq!(world.list("monitors/job/runs").await[0]["log"].as_str().unwrap().trim(), "one\ntwo");
}

#[tokio::test]
async fn a_cron_line_is_in_the_machines_zone_unless_another_is_named() {
    let world = World::start(Sqlite, "timezone = 'Europe/Berlin'").await;
    let cases = [
        (&[("TZ", "Asia/Tokyo")][..], &[][..], "Asia/Tokyo"),
        (&[("TZ", "UTC")], &[], "UTC"),
        (&[("TZ", "Asia/Tokyo"), ("CRON_TZ", "America/Lima")], &[], "America/Lima"),
        (&[("TZ", "Asia/Tokyo")], &["--timezone", "Africa/Cairo"], "Africa/Cairo"),
    ];
    for (variables, options, zone) in cases {
        let mut exec = world.command(&["exec", "job", "--cron", "0 3 * * *"]);
        Ran::of(exec.args(options).args(["--", "true"]).envs(variables.iter().copied())).await.ok();
        assert_has!(world.get("monitors/job").await["schedule"], zone);
    }
}

/// The job's first tries are accepted and dropped, and later ones refused, until the agent is back.
async fn reports_a_failure_across_a_restart(job: impl Fn(&str) -> Command, dropped: usize) {
    let away = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = away.local_addr().unwrap();
    let setup =
        Setup::new(Sqlite, &format!("[[monitor]]\nname = 'Job'\nfail_on = 'ERROR'\n[server]\nlisten = '{address}'"))
            .await;
    let mut job = job(&format!("http://{address}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    for _ in 0..dropped {
        drop(away.accept().await.unwrap());
    }
    drop(away);
    let _agent = Process::run(setup.folder.path()).await;
    job.wait().await.unwrap();
    setup.slack.wait_for(1).await;
    assert_eq!(setup.slack.titles(), ["Job failed"]);
}

fn failing_job(url: &str) -> Command {
    let mut exec = flowwatch(Path::new("/"), &["exec", "job", "--", "sh", "-c", "echo; exit 3"]);
    exec.env("FLOWWATCH_URL", url).env("FLOWWATCH_TOKEN", INGEST);
    exec
}

#[tokio::test]
async fn exec_outlasts_a_restart() {
    reports_a_failure_across_a_restart(failing_job, 5).await;
}

#[tokio::test]
#[ignore = "needs curl"]
async fn the_curl_line_outlasts_a_restart() {
    let curl = |url: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{} --noproxy '*' {url}/ping/{INGEST}/job/3", Server::CURL)]);
        shell
    };
    reports_a_failure_across_a_restart(curl, 1).await;
}

#[test]
fn every_curl_line_that_people_see_is_that_one() {
    let root = env!("CARGO_MANIFEST_DIR");
    for pattern in ["README.md", "docs/*.md", "src/**/*.rs"] {
        for path in glob::glob(&format!("{root}/{pattern}")).unwrap().map(Result::unwrap) {
            let text = fs::read_to_string(&path).unwrap().replace(Server::CURL, "");
            let other = text.lines().find(|line| line.contains("curl -f") || line.contains("curl \\\""));
            assert_eq!(other, None, "in {}, start it with: {}", path.display(), Server::CURL);
        }
    }
}

#[tokio::test]
async fn exec_stops_trying_at_a_refusal_a_signal_or_its_limit_and_keeps_the_jobs_status() {
    let refusing = Fake::answering(401, "{}").await;
    assert_eq!(Ran::of(&mut failing_job(&refusing.url)).await.code, Some(3));
    assert_eq!(refusing.seen().len(), 2, "one try for the start, and one for the end");

    let busy = Fake::answering(503, "{}").await;
    let mut exec = failing_job(&busy.url).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    busy.wait_for(3).await;
    kill_process(Pid::from_raw(exec.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
    let mut said = String::new();
    exec.stderr.take().unwrap().read_to_string(&mut said).await.unwrap();
    assert_has!(said, "this run is not reported");
    assert_eq!(exec.wait().await.unwrap().code(), Some(3));
    assert!(busy.seen().len() < 30);

    let mut exec = flowwatch(Path::new("/"), &["exec", "job", "--retry-for", "0s", "--", "false"]);
    exec.env("FLOWWATCH_URL", format!("http://127.0.0.1:{}", free_port())).env("FLOWWATCH_TOKEN", INGEST);
    assert_has!(Ran::of(&mut exec).await.failed(), "this run is not reported");
}
