//! Going from variables to a file, with nothing switched off on the way.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use flowwatch::config::{Config, Place};
use reqwest::Method;
use rustix::process::Signal;
use tempfile::TempDir;

use super::free_port;
use crate::support::{
    chats,
    fake::Fake,
    process::{Process, Ran, flowwatch},
};

const VARIABLES: [(&str, &str); 7] = [
    ("FLOWWATCH_LISTEN", "127.0.0.1:9000"),
    ("FLOWWATCH_SLACK_WEBHOOK_URL", "https://hooks.example/services/s3cret"),
    ("FLOWWATCH_SMTP_URL", "smtps://me:s3cret'$@mail.example"),
    ("FLOWWATCH_EMAIL_FROM", "\"Watch, dog\" <w@example.com>"),
    ("FLOWWATCH_EMAIL_TO", "a@example.com, b@example.com"),
    ("FLOWWATCH_N8N_URL", "https://n8n.example"),
    ("FLOWWATCH_N8N_API_KEY", "s3cret-key"),
];

fn load(file: Option<&Path>, variables: &[(&str, &str)]) -> Result<Config, flowwatch::config::Error> {
    let environment = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Config::load(&Place { file: file.map(Path::to_owned), environment })
}

#[tokio::test]
async fn init_carries_the_variables_over_and_keeps_secrets_out_of_the_file() {
    let before = load(None, &VARIABLES).unwrap();
    for already_there in [None, Some("SLACK_WEBHOOK_URL=https://hooks.example/another")] {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("flowwatch.toml");
        let secrets = folder.path().join("flowwatch.env");
        if let Some(line) = already_there {
            fs::write(&secrets, line).unwrap();
        }
        let said = Ran::of(flowwatch(folder.path(), &["init"]).envs(VARIABLES)).await.ok();
        assert_has!(said, "FLOWWATCH_N8N_URL", "FLOWWATCH_SLACK_WEBHOOK_URL");
        assert!(!(said + &fs::read_to_string(&file).unwrap()).contains("s3cret"));
        match already_there {
            Some(line) => assert_has!(fs::read_to_string(&secrets).unwrap(), format!("{line}\n")),
            None => assert_eq!(secrets.metadata().unwrap().mode() & 0o007, 0),
        }
        // In the same shell, and in a new one.
        for variables in [&VARIABLES[..], &[]] {
            let after = load(Some(&file), variables).unwrap();
            assert_eq!(after.channels_fingerprint, before.channels_fingerprint);
            assert_eq!(after.n8n.iter().map(|instance| instance.name.as_str()).collect::<Vec<_>>(), ["n8n"]);
            assert_eq!(after.access.server.listen.port(), 9000);
            assert_eq!(after.warnings, before.warnings);
        }
    }
}

#[test]
fn variables_fill_in_what_a_file_leaves_out_and_those_that_it_overrules_are_named() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("flowwatch.toml");
    let with_file = |text: &str, variables: &[(&str, &str)]| {
        fs::write(&file, text).unwrap();
        load(Some(&file), variables)
    };
    let config = with_file("[server]\nmax_body = '1MiB'\n[[monitor]]\nname = 'Job'", &VARIABLES).unwrap();
    assert_eq!(config.routes.destinations.len(), 3);
    assert_eq!(config.n8n.len(), 1);
    assert_eq!(config.access.server.listen.port(), 9000);

    let config =
        with_file("server.listen = '127.0.0.1:1'\nslack.webhook_url = 'https://hooks.example/new'", &VARIABLES);
    assert_eq!(
        config.unwrap().warnings,
        [
            "FLOWWATCH_LISTEN is ignored: the file's [server] overrules it",
            "FLOWWATCH_SLACK_WEBHOOK_URL is ignored: the file's [slack] overrules it"
        ]
    );
    assert_has!(
        with_file("", &VARIABLES[6..]).unwrap().warnings.concat(),
        "FLOWWATCH_N8N_API_KEY is ignored: set both"
    );
    let route = "[[route]]\nname = 'a'\nmatch = 'a*'\nslack.webhook_url = '${FLOWWATCH_SLACK_WEBHOOK_URL}'";
    assert!(!with_file(route, &VARIABLES).unwrap().routes.destinations.contains_key("slack"));
    assert_has!(with_file("", &[("FLOWWATCH_SLACK_WEBHOOK_URL", "x")]).unwrap_err(), "the FLOWWATCH_ variables: slack");

    fs::write(folder.path().join("flowwatch.env"), "FLOWWATCH_SLACK_WEBHOOK_URL=https://hooks.example/a").unwrap();
    assert!(with_file("", &[]).unwrap().routes.destinations.contains_key("slack"));
    fs::write(folder.path().join("flowwatch.env"), "FLOWWATCH_SLACK_WEBHOOK_URL https://hooks.example/a").unwrap();
    assert_has!(with_file("", &[]).unwrap_err(), "flowwatch.env, line 1");
}

#[tokio::test]
async fn a_file_that_is_created_later_is_found_by_a_reload_and_test_alert_says_what_the_agent_has() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("flowwatch.toml");
    let slack = Fake::start(chats::slack).await;
    let listen = format!("127.0.0.1:{}", free_port());
    let command = |args: &[&str]| {
        let mut command = flowwatch(folder.path(), args);
        command.env("FLOWWATCH_LISTEN", &listen);
        command
    };
    let test_alert = async || {
        let ran = Ran::of(&mut command(&["test-alert"])).await;
        assert_eq!((ran.code, ran.out.as_str()), (Some(0), "slack: ok\n"));
        ran.err
    };
    let mut agent = Process::spawn(&mut command(&["run"])).ready().await;
    fs::write(&file, format!("[slack]\nwebhook_url = '{}/first'", slack.url)).unwrap();
    assert_has!(test_alert().await, "the running agent has other channels", "flowwatch reload");
    agent.signal(Signal::HUP);
    agent.logs("reloaded the configuration from flowwatch.toml").await;
    assert_eq!(test_alert().await, "");

    fs::write(&file, format!("[slack]\nwebhook_url = '{}/second'", slack.url)).unwrap();
    assert_has!(test_alert().await, "the running agent has other channels");
    assert_has!(Ran::of(&mut command(&["reload"])).await.ok(), "Reloaded");
    assert_eq!(test_alert().await, "");
    assert_eq!(agent.call(Method::POST, "config/reload", "").await.status, 401);

    // A file that goes missing is a fault, and not a return to no channel.
    fs::rename(&file, folder.path().join("moved")).unwrap();
    assert_has!(Ran::of(&mut command(&["reload"])).await.failed(), "was not reloaded", "flowwatch.toml");
    assert_eq!(slack.wait_for(5).await[4].path, "/second");
    fs::rename(folder.path().join("moved"), &file).unwrap();
    agent.end(Signal::TERM).await;
    assert_has!(test_alert().await, "no agent is running");
}
