//! flowwatch's own downtime is not the job's fault.

use serde_json::json;

use crate::support::{database::Backend::Sqlite, world::World};

const AWAY: &str = "flowwatch was away, so 1 run is unconfirmed";

async fn job(rules: &str) -> World {
    World::start(Sqlite, &format!("[[monitor]]\nname = 'Job'\n{rules}\n")).await
}

on_both! {
    async fn a_gap_excuses_the_runs_that_were_due_in_it_and_a_dead_job_is_still_found(backend) {
        let monitors = [("Healthy", "1h"), ("Dead", "1h"), ("Later", "1d")].map(|(name, every)| format!("[[monitor]]\nname = '{name}'\nevery = '{every}'\n"));
        let mut world = World::start(backend, &monitors.concat()).await;
        world.restart_after("5h").await;
        let notice = world.told(&["flowwatch was away, so 2 runs are unconfirmed"]).await;
        assert_has!(notice, "from 2027-01-04 09:00:00 UTC to 2027-01-04 14:00:00 UTC", "Healthy\nDead");
        world.pass("30m").await;
        world.ping("healthy").await;
        world.told_after("90m", &["Dead is late"]).await;
    }

    async fn a_gap_extends_key_leases(backend) {
        let mut world = World::start(backend, "").await;
        world.report("keys/claim", json!({"scope": "orders", "key": 1, "lease": "10m", "payload": {}})).await.ok();
        world.restart_after("1h").await;
        world.told_after("10m", &["orders: 1 new dead letter"]).await;
    }
}

#[tokio::test]
async fn a_run_is_excused_once_between_two_reports() {
    let mut world = job("every = '1h'").await;
    world.restart_after("3h").await;
    world.restart_after("3h").await;
    assert_has!(world.told(&[AWAY, "Job is late"]).await, "could not record from 2027-01-04 12:00:00");
    world.ping("job").await;
    world.restart_after("3h").await;
    world.told(&["Job has recovered", AWAY]).await;
}

#[tokio::test]
async fn a_cron_run_is_judged_on_its_next_slot_unless_that_is_over_25_hours_away() {
    let mut world = job("cron = '0 10 * * *'\n[[monitor]]\nname = 'Weekly'\ncron = '0 10 * * 1'").await;
    world.restart_after("90m").await;
    world.told(&[AWAY]).await;
    assert_has!(world.told_after("30m", &["Weekly is late"]).await, "could not record");
    world.ping("weekly").await;
    world.told(&["Weekly has recovered"]).await;
    world.told_after("24h", &["Job is late"]).await;
}

#[tokio::test]
async fn a_gap_outside_the_runs_window_excuses_nothing_and_says_nothing() {
    let mut world = job("every = '1h'").await;
    world.restart_after("30m").await;
    assert!(!world.told_after("90m", &["Job is late"]).await.contains("could not record"));
    world.restart_after("3h").await;
    world.told(&[]).await;
}

#[tokio::test]
async fn a_started_run_whose_end_may_be_lost_is_not_called_stuck_and_the_next_one_is_judged() {
    let mut world = job("every = '1d'\nmax_runtime = '10m'").await;
    world.ping("job/start").await;
    world.restart_after("1m").await;
    world.pass("1d").await;
    world.told(&[AWAY]).await;
    world.ping("job/start").await;
    world.told_after("10m", &["Job is stuck"]).await;
}

#[tokio::test]
async fn a_monitor_that_has_left_the_file_meanwhile_is_not_named() {
    let mut world = job("every = '1h'").await;
    world.setup.configure("");
    world.restart_after("3h").await;
    world.told(&[]).await;
}

#[tokio::test]
async fn gaps_close_together_are_one_for_up_to_ten_minutes() {
    let mut world = job("every = '5s'").await;
    for _ in 0..42 {
        world.restart_after("12s").await;
        world.pass("2s").await;
    }
    world.told(&[AWAY]).await;
    world.restart_after("13s").await;
    world.told(&["Job is late"]).await;
}
