//! A failure is never taken for a success, however a job reports it.

use flowwatch::config::Config;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{
    database::Backend::Sqlite,
    setup::{INGEST, Setup},
    world::World,
};

async fn job(rules: &str) -> World {
    World::start(Sqlite, &format!("[[monitor]]\nname = 'Job'\n{rules}\n")).await
}

async fn last_run(world: &World) -> Value {
    world.list("monitors/job/runs").await.remove(0)
}

#[tokio::test]
async fn ok_exit_forgives_only_its_statuses_and_never_a_stated_failure() {
    let world = job("ok_exit = [24]").await;
    let cases = [("24", "success"), ("23", "failure"), ("0", "success"), ("24?status=down", "failure")];
    for (ending, outcome) in cases {
        world.ping(&format!("job/{ending}")).await;
        assert_eq!(last_run(&world).await["outcome"], outcome, "{ending}");
    }
    world.report("runs", json!({"monitor": "job", "exit_status": 24})).await.ok();
    let run = last_run(&world).await;
    assert_eq!([&run["outcome"], &run["exit_status"]], [&json!("success"), &json!(24)]);
    world.report("runs", json!({"monitor": "job", "exit_status": 24, "outcome": "failure"})).await.ok();
    assert_eq!(last_run(&world).await["outcome"], "failure");
}

#[tokio::test]
async fn a_word_of_fail_on_fails_its_own_run_and_not_the_next() {
    let mut world = job("fail_on = ['ERROR', 'No space']\nok_exit = 24").await;
    world.try_ping("job", "done with 0 errors").await.ok();
    world.told(&[]).await;
    world.try_ping("job/log", "step 1\nERROR: login with password=hunter22\nstep 2").await.ok();
    world.restart_after("1s").await;
    for _ in 0..2 {
        world.try_ping("job/0?rid=a", "more\n".repeat(1000)).await.ok();
    }
    assert_has!(world.told(&["Job failed"]).await, "fail_on: ERROR: login with password=[masked]");
    world.try_ping("job", "all good").await.ok();
    world.told(&["Job has recovered"]).await;
    world.report("runs", json!({"monitor": "job", "exit_status": 24, "log": "No space left"})).await.ok();
    assert_has!(world.told(&["Job failed"]).await, "No space left");
}

#[tokio::test]
async fn keys_that_cannot_work_are_refused() {
    for (key, why) in [("ok_exit = [256]", "0 to 255"), ("ok_exit = 'x'", "0 to 255"), ("fail_on = ['']", "1 to 200")] {
        let setup = Setup::new(Sqlite, &format!("[[monitor]]\nname = 'Job'\n{key}\n")).await;
        assert_has!(Config::load_to_run(&setup.place()).err().unwrap(), why);
    }
}

#[tokio::test]
async fn uptime_kumas_status_and_message_are_understood() {
    let mut world = job("").await;
    world.ping("job?status=up&msg=OK&ping=").await;
    world.ping("job?status=").await;
    world.told(&[]).await;
    world.ping("job?status=down&msg=disk+full&ping=12").await;
    assert_has!(world.told(&["Job failed"]).await, "status=down", "disk full");
    for query in ["status=DOWN", "status=error", "status=1", "outcome=failure"] {
        world.ping(&format!("job?{query}")).await;
        assert_eq!(last_run(&world).await["outcome"], "failure", "{query}");
    }
}

#[tokio::test]
async fn a_start_that_is_read_after_the_end_with_its_rid_is_not_stuck() {
    let mut world = job("max_runtime = '10m'").await;
    world.ping("job?rid=a").await;
    world.ping("job/start?rid=a").await;
    world.pass("1h").await;
    world.told(&[]).await;
    world.ping("job/start?rid=a").await;
    world.told_after("10m", &["Job is stuck"]).await;
}

on_both! {
    async fn a_second_end_counts_if_it_brings_news(backend) {
        let mut world = World::start(backend, "[[monitor]]\nname = 'Job'").await;
        for query in ["total=50", "total=50", "total=50&failed=50", "total=50&failed=50", ""] {
            world.ping(&format!("job?rid=a&{query}")).await;
        }
        assert_has!(world.told(&["Job has a wrong count"]).await, "failed 50");
        assert_eq!(world.list("monitors/job/runs").await.len(), 2);
        for address in ["job/1?rid=b", "job/2?rid=b", "job/2?rid=b", "job?rid=c", "job?rid=c&failed=many"] {
            world.ping(address).await;
        }
        assert_eq!(world.list("monitors/job/runs").await.len(), 6);
    }

    async fn the_rids_of_a_deleted_monitor_are_free_again(backend) {
        let world = World::start(backend, "").await;
        for _ in 0..2 {
            world.ping("job?every=1h&rid=1").await;
            world.ping("job/fail?rid=2").await;
            assert_eq!(world.list("monitors/job/runs").await.len(), 2);
            world.call(reqwest::Method::DELETE, "monitors/job", "").await.ok();
        }
    }
}

#[tokio::test]
async fn a_summary_as_scripts_really_write_it_keeps_its_letters() {
    let cases = [
        (r#"{"errors": [{"id": 1, "payload": {"n": NaN, "m": 1.50}}, "x"]}"#, json!({"n": "NaN", "m": 1.5})),
        (r#"{"errors": [{"id": 1, "payload": [-Infinity]}, "x",],}"#, json!(["-Infinity"])),
        (
            r#"{'errors': [{'id': 1, 'payload': {'a': None, 'b': "it's", 'c': 'a "b"'}}, 'x']}"#,
            json!({"a": null, "b": "it's", "c": "a \"b\""}),
        ),
        ("{\"total\": , \"errors\": [{\"id\": 1, \"payload\": \"C:\\dir\nnext\"}, \"x\"]}", json!("C:\\dir\nnext")),
        ("{\"errors\": [{\"id\": 1, \"payload\": 7}, \"x\"]}\nDone.", json!(7)),
        (r#"[{"errors": [{"id": 1, "payload": 7}, "x"]}]"#, json!(7)),
    ];
    for (summary, payload) in cases {
        let mut world = job("").await;
        world.try_ping("job", summary).await.ok();
        assert_has!(world.told(&["Job has a wrong count"]).await, "failed 2", "2 new dead letters");
        assert_eq!(world.get("dead-letters/1").await["payload"], payload, "{summary}");
    }
}

#[tokio::test]
async fn a_summary_past_repair_is_a_bad_run_and_its_payloads_reach_no_alert() {
    for (address, title) in [("job", "Job has a wrong count"), ("job/fail", "Job failed")] {
        for summary in [
            r#"{"total": 2, "errors": [{"id": 1, "payload": {"card": "4111-private"}}, {"id": 2, "pay"#,
            r#"{"total": 2, "errors": [{"error": "a 5" nail", "payload": {"card": "4111-private"}}]}"#,
        ] {
            let mut world = job("").await;
            world.try_ping(address, summary).await.ok();
            assert!(!world.told(&[title]).await.contains("private"));
            assert_has!(last_run(&world).await["log"], "The summary is not JSON");
            assert_eq!(world.get("dead-letters/1").await["payload"], summary);
        }
    }
}

#[tokio::test]
async fn a_status_in_a_body_counts_and_a_log_of_json_lines_is_only_a_log() {
    let world = job("").await;
    for (body, outcome) in [
        (r#"{"status": "down"}"#, "failure"),
        (r#"{"status": "running"}"#, "success"),
        ("{\"status\": \"error\", \"errors\": [1]}\n{\"status\": \"ok\"}", "success"),
    ] {
        world.try_ping("job", body).await.ok();
        let run = last_run(&world).await;
        assert_eq!([&run["outcome"], &run["failed"], &run["log"]], [&json!(outcome), &json!(null), &json!(body)]);
    }
}

#[tokio::test]
async fn a_log_of_any_size_keeps_its_signal_and_is_searched_whole() {
    for max_body in ["1KiB", "16MiB"] {
        let mut world = job(&format!("fail_on = 'ERROR'\n[server]\nmax_body = '{max_body}'")).await;
        let filler = "a line of log\n".repeat(40_000);
        world.try_ping("job/1", format!("{filler}the last words")).await.ok();
        assert_has!(world.told(&["Job failed"]).await, "exit status 1", "the last words");
        assert_eq!(last_run(&world).await["log"].as_str().unwrap().len(), 100_000);
        world.try_ping("job", filler.clone()).await.ok();
        world.told(&["Job has recovered"]).await;
        world.try_ping("job", format!("{filler}ERROR in the middle\n{filler}")).await.ok();
        assert_has!(world.told(&["Job failed"]).await, "ERROR in the middle");
    }
}

#[tokio::test]
async fn a_summary_over_the_limit_is_refused_and_is_still_a_bad_run() {
    let mut world = job("[server]\nmax_body = '1KiB'").await;
    let summary = json!({"errors": [{"payload": "private ".repeat(50_000)}]});
    let reply = world.try_ping("job", summary.to_string()).await;
    assert_eq!(reply.status, 413);
    assert_has!(reply.text, "server.max_body", "The run is recorded");
    assert!(!world.told(&["Job has a wrong count"]).await.contains("private"));
}

#[tokio::test]
async fn a_failure_whose_body_breaks_off_is_recorded_and_a_success_is_not() {
    let world = job("").await;
    for (ending, answer) in [("0", "400 Bad Request"), ("3", "200 OK")] {
        let mut stream = TcpStream::connect(world.url.trim_start_matches("http://")).await.unwrap();
        let request = format!("POST /ping/{INGEST}/job/{ending} HTTP/1.1\r\nContent-Length: 100\r\n\r\nhalf");
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.shutdown().await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        assert_has!(reply, answer);
    }
    let runs = world.list("monitors/job/runs").await;
    assert_eq!((runs.len(), &runs[0]["log"]), (1, &json!("half")));
}

#[tokio::test]
async fn errors_count_wherever_their_summary_stands() {
    for body in [
        "{'errors': ({'id': 1, 'payload': 'private'}, {'id': 2},)}",
        "Starting\n{\"total\": 3, \"errors\": [{\"id\": 1, \"payload\": \"private\"}, \"b\"]}\nDone",
        "Starting\n{'errors': [{'id': 1, 'payload': 'private'}, 'b']}\nDone",
        "Starting\n{\n  \"errors\": [\n    {\"id\": 1, \"payload\": \"private\"},\n    \"b\"\n  ]\n}\n",
        "{\"errors\": [{\"id\": 1, \"payload\": \"private\"}, \"b\"]}\n{\"x\": 1}",
        "{\"errors\": [{\"id\": 1, \"payload\": \"private\"}]}\n{\"errors\": [\"b\"]}",
        r#"[{"errors": [{"id": 1, "payload": "private"}]}, {"errors": []}, {"errors": ["b"]}]"#,
        r#"{"total": 3, "failed": 0, "errors": [{"id": 1, "payload": "private"}, "b"]}"#,
    ] {
        let mut world = job("").await;
        world.try_ping("job", body).await.ok();
        assert_has!(world.told(&["Job has a wrong count"]).await, "failed 2", "2 new dead letters");
        assert_eq!(world.get("dead-letters/1").await["payload"], "private", "{body}");
        assert!(!last_run(&world).await.to_string().contains("private"), "{body}");
    }
    let mut world = job("").await;
    let log = "Starting\n{\"level\": \"warn\", \"errors\": [\"will retry\"]}\n{\"errors\": []}";
    world.try_ping("job?total=4", log).await.ok();
    world.told(&[]).await;
    let run = last_run(&world).await;
    assert_eq!([&run["log"], &run["total"]], [&json!(log), &json!(4)]);
}

#[tokio::test]
async fn fail_on_is_found_in_any_text_of_a_summary() {
    let world = job("fail_on = 'ERROR'").await;
    for (members, outcome) in [
        (r#""log": ["fine", "ERROR x"]"#, "failure"),
        (r#""log": "fine", "error": "ERROR x""#, "failure"),
        (r#""error": {"message": "ERROR x"}"#, "failure"),
        (r#""stderr": "ERROR x""#, "failure"),
        (r#""log": ["fine"], "ERRORS": 0"#, "success"),
    ] {
        world.try_ping("job", format!(r#"{{"total": 1, {members}}}"#)).await.ok();
        assert_eq!(last_run(&world).await["outcome"], outcome, "{members}");
    }
}

#[tokio::test]
async fn a_failure_that_is_posted_to_runs_outlives_a_broken_or_oversized_body() {
    let world = job("[server]\nmax_body = '1KiB'").await;
    let post = async |body: &str| world.call(reqwest::Method::POST, "runs", body).await.status;
    assert_eq!(post(r#"{"monitor": "job", "errors": [{"id": 1, "payload": NaN}]}"#).await, 200);
    assert_eq!(world.get("dead-letters/1").await["payload"], "NaN");

    let log = format!("{}the last words", "a \"line\", {é}\\\n".repeat(20_000));
    assert_eq!(post(&json!({"exit_status": 3, "log": log, "monitor": "job"}).to_string()).await, 200);
    let run = last_run(&world).await;
    assert_eq!(run["exit_status"], 3);
    let kept = run["log"].as_str().unwrap();
    assert!(kept.len() > 50_000 && log.ends_with(&kept[kept.ceil_char_boundary(10)..]));

    assert_eq!(post(r#"{"monitor": "job", "exit_status": 4, "log": "a 5" nail"}"#).await, 200);
    assert_eq!(post(&json!({"log": log, "monitor": "job"}).to_string()).await, 413);
    assert_eq!(last_run(&world).await["exit_status"], 4);
    assert_eq!(post(&json!({"errors": [{"payload": log}], "monitor": "job"}).to_string()).await, 413);
    assert_eq!(last_run(&world).await["problem"], "count");
}
