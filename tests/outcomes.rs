//! A failure is never taken for a success, however a job reports it.

use flowwatch::config::Config;
use serde_json::{Value, json};

use crate::support::{database::Backend::Sqlite, setup::Setup, world::World};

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
