//! `/metrics`.

use reqwest::Method;
use serde_json::json;
use tokio::process::Command;

use crate::support::{
    client::Reply,
    database::Backend,
    fake::Answer,
    process::Ran,
    setup::{ADMIN, INGEST},
    world::World,
};

const METRICS: &str = "metrics-token-0123456789";

async fn busy_world(backend: Backend) -> World {
    let config = format!(
        "[server]\nmetrics_token = '{METRICS}'\n[[monitor]]\nname = 'Büro \"sync\"'\nevery = '1h'
        [[monitor]]\nname = 'Job'\n[[credential]]\nname = 'Job key'\nexpires = 2030-01-01"
    );
    let world = World::start(backend, &config).await;
    world.ping("job").await;
    world.pass("90s").await;
    world.ping("job/fail").await;
    world.file(json!({"workflow": "unwatched", "payload": 1})).await;
    world.report("errors", json!({"workflow": "unwatched", "message": "no"})).await.ok();
    world
}

async fn scrape(world: &World, token: &str) -> Reply {
    Reply::of(world.request(Method::GET, "/metrics").bearer_auth(token)).await
}

on_both! {
    async fn metrics_say_what_is_true_to_the_right_tokens(backend) {
        let world = busy_world(backend).await;
        for (token, status) in [("wrong", 401), (INGEST, 403), (ADMIN, 200), (METRICS, 200)] {
            assert_eq!(scrape(&world, token).await.status, status, "{token}");
        }
        assert_eq!(Reply::of(world.request(Method::GET, "/api/v1/monitors").bearer_auth(METRICS)).await.status, 403);
        let text = scrape(&world, METRICS).await.text;
        let samples = [
            "healthy 1",
            "errors_unresolved 1",
            r#"dead_letters{status="waiting"} 1"#,
            r#"dead_letters{status="resolved"} 0"#,
            r#"subject_up{type="monitor",subject="job"} 0"#,
            r#"subject_up{type="check",subject="job-key"} 1"#,
            r#"subject_status{type="monitor",subject="job",status="failed"} 1"#,
            r#"runs_total{type="monitor",subject="job"} 2"#,
            r#"last_run_timestamp_seconds{type="monitor",subject="job"} 1799053290"#,
            r#"last_success_timestamp_seconds{type="monitor",subject="job"} 1799053200"#,
            r#"deadline_timestamp_seconds{type="monitor",subject="büro-sync"} 1799060400"#,
        ];
        for sample in samples {
            assert_has!(text, format!("\nflowwatch_{sample}\n"));
        }
        assert!(!text.contains("subject=\"unwatched\""));
    }
}

#[tokio::test]
async fn a_node_counts_its_commits_and_the_sends_that_a_channel_refuses() {
    let world = World::start(Backend::Sqlite, "[[monitor]]\nname = 'Job'").await;
    world.setup.slack.always(Answer::new(404, "no_service"));
    world.ping("job/fail").await;
    world.settle().await;
    assert_has!(
        scrape(&world, ADMIN).await.text,
        "\nflowwatch_channel_failures_total{channel=\"slack\"} 1\n",
        "\nflowwatch_ping_commits_total 1\n",
        "\nflowwatch_worker_errors_total{worker=\"pings\"} 0\n",
        "\nflowwatch_worker_last_success_timestamp_seconds{worker=\"pings\"} 1799053200\n",
    );
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_finds_no_fault() {
    let text = scrape(&busy_world(Backend::Sqlite).await, METRICS).await.text;
    assert_has!(text, "flowwatch_subject_up{");
    Ran::with_input(Command::new("promtool").args(["check", "metrics"]), &text).await.ok();
}
