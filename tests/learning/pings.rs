//! Learning on pinged monitors and on checks, through the agent.

use flowwatch::{domain::time::Span, service::deadlines};
use reqwest::Method;
use serde_json::json;

use crate::support::{database::Backend, fake::Answer, span, time, world::World};

const JOB: &str = "[[monitor]]\nname = 'job'\n";

impl World {
    /// Pings `address` this often, after each `interval`.
    pub(super) async fn keep_pinging(&self, address: &str, interval: &str, times: i64) {
        for _ in 0..times {
            // Only the deadline worker takes its turns, which makes weeks pass quickly.
            self.move_clock(self.clock.now() + span(interval)).await;
            deadlines::turn(&self.app).await.unwrap();
            self.ping(address).await;
            deadlines::turn(&self.app).await.unwrap();
        }
    }

    async fn run_for(&self, length: &str) {
        self.keep_pinging("job/start", "12h", 1).await;
        self.keep_pinging("job", length, 1).await;
    }

    /// Says that the open incident is normal.
    pub(super) async fn accept_as_normal(&mut self, name: &str) {
        let id = self.list("incidents?status=open").await[0]["id"].clone();
        self.post(&format!("incidents/{id}/accept"), "").await;
        self.told(&[&format!("{name} is accepted as normal")]).await;
    }

    /// Lets time pass, in which nothing but reminders may be told.
    async fn only_reminders(&mut self) {
        let alerts = self.alerts().await;
        assert!(alerts.iter().all(|alert| alert["event"] == "reminder"), "{alerts:#?}");
    }
}

/// An agent whose monitor `job` has run every 6 hours for 8 days, up to Tuesday at 09:00.
pub(super) async fn after_a_week(backend: Backend, config: &str, address: &str) -> World {
    let mut world = World::start(backend, config).await;
    world.keep_pinging(address, "6h", 32).await;
    world.told(&[]).await;
    world
}

pub(super) async fn deadline(world: &World) -> flowwatch::domain::time::Time {
    time(world.get("monitors/job").await["deadline_at"].as_str().unwrap())
}

on_both! {
    async fn a_monitor_learns_for_a_week_and_is_then_told_when_it_goes_quiet(backend) {
        let mut world = World::start(backend, JOB).await;
        world.keep_pinging("job", "6h", 28).await;
        let monitor = world.get("monitors/job").await;
        assert_eq!((&monitor["learning"], &monitor["deadline_at"]), (&json!(true), &json!(null)));
        world.keep_pinging("job", "6h", 4).await;
        world.restart_after("1s").await;
        assert_eq!(world.get("monitors/job").await["learning"], false);

        let wait = deadline(&world).await - world.clock.now();
        assert!((span("12h")..span("24h")).contains(&wait), "{wait}");
        let alert = world.told_after(&wait.to_string(), &["job is quiet"]).await;
        assert_has!(alert, "no run since 2027-01-12 09:00:00 UTC", "About 3 would be usual by now on a Wednesday.");
        world.move_clock(world.clock.now() + span("10w")).await;
        world.only_reminders().await;
        assert_eq!(world.status("monitors/job").await, "quiet");
        world.ping("job").await;
        assert_has!(world.told(&["job has recovered"]).await, "it has run again");
    }

    async fn an_empty_count_stays_open_for_weeks_until_it_is_accepted(backend) {
        let mut world = after_a_week(backend, JOB, "job?total=200").await;
        world.keep_pinging("job?total=0", "6h", 1).await;
        assert_has!(world.told(&["job is running empty"]).await, "no items in 1 run", "usually gives about 200");
        world.keep_pinging("job?total=180", "6h", 1).await;
        world.told(&["job has recovered"]).await;

        world.keep_pinging("job?total=0", "6h", 1).await;
        world.told(&["job is running empty"]).await;
        world.keep_pinging("job?total=0", "12h", 130).await;
        world.only_reminders().await;
        assert_eq!(world.status("monitors/job").await, "empty");
        world.accept_as_normal("job").await;
        world.keep_pinging("job?total=0", "12h", 20).await;
        world.keep_pinging("job?total=200", "12h", 2).await;
        world.keep_pinging("job?total=0", "12h", 3).await;
        world.told(&[]).await;
    }
}

#[tokio::test]
async fn the_agent_and_the_backtest_give_the_same_deadlines() {
    use flowwatch::domain::{
        learning::{backtest::Backtest, calendar::Calendar},
        time::Zone,
    };
    let mut times = super::streams::at_random(7, 24, |_, hour| if hour > 8 { 0.4 } else { 0.0 });
    times.retain(|at| *at > time("2027-01-05") && !(time("2027-01-16")..time("2027-01-21")).contains(at));
    let backtest = Backtest::of(times, Calendar::without_holidays(&Zone::UTC));
    assert_eq!(backtest.incidents.len(), 1);
    let world = World::start(Backend::Sqlite, JOB).await;
    for run in backtest.runs {
        world.keep_pinging("job", &(run.at - world.clock.now()).to_string(), 1).await;
        assert_eq!(world.get("monitors/job").await["deadline_at"], json!(run.deadline_at), "after {}", run.at);
    }
}

#[tokio::test]
async fn an_accepted_silence_is_not_told_again() {
    let mut world = after_a_week(Backend::Sqlite, JOB, "job").await;
    world.pass("23h").await;
    world.told(&["job is quiet"]).await;
    world.accept_as_normal("job").await;
    world.keep_pinging("job", "4d", 1).await;
    world.keep_pinging("job", "4d", 3).await;
    world.told(&[]).await;
}

#[tokio::test]
async fn the_time_that_flowwatch_was_away_is_no_silence() {
    let mut world = after_a_week(Backend::Sqlite, JOB, "job").await;
    let before = deadline(&world).await;
    world.restart_after("3d").await;
    world.told(&[]).await;
    let after = deadline(&world).await;
    assert!((span("2d 23h")..span("3d 7h")).contains(&(after - before)), "{before}, then {after}");
    world.told_after(&(after - world.clock.now()).to_string(), &["job is quiet"]).await;
}

#[tokio::test]
async fn a_failing_monitor_is_not_also_quiet_and_one_good_run_does_not_hide_that_it_is_empty() {
    let mut world = after_a_week(Backend::Sqlite, JOB, "job?total=200").await;
    world.ping("job/fail").await;
    world.told(&["job failed"]).await;
    world.pass("3d").await;
    world.only_reminders().await;
    world.ping("job?total=0").await;
    world.told(&["job is running empty"]).await;
    // A run with no count says nothing about the items.
    world.ping("job").await;
    world.told(&[]).await;
    world.ping("job?total=1").await;
    world.told(&["job has recovered"]).await;
}

#[tokio::test]
async fn with_few_items_it_takes_two_empty_runs_in_a_row() {
    let mut world = after_a_week(Backend::Sqlite, JOB, "job?total=5").await;
    world.keep_pinging("job?total=0", "6h", 1).await;
    world.told(&[]).await;
    world.keep_pinging("job?total=0", "6h", 1).await;
    assert_has!(world.told(&["job is running empty"]).await, "no items in 2 runs");
}

#[tokio::test]
async fn a_written_rule_takes_the_place_of_the_learned_one() {
    let config = format!("{JOB}every = '1w'\nexpect = {{ min = 0 }}");
    let mut world = after_a_week(Backend::Sqlite, &config, "job?total=200").await;
    world.keep_pinging("job?total=0", "3d", 3).await;
    world.told(&[]).await;
}

#[tokio::test]
async fn switching_learning_off_closes_its_incident_and_tells_nothing_more() {
    let mut world = after_a_week(Backend::Sqlite, JOB, "job?total=200").await;
    world.ping("job?total=0").await;
    world.told(&["job is running empty"]).await;
    world.reload(&format!("{JOB}learn = false")).await;
    assert_has!(world.told(&["job has recovered"]).await, "learning is switched off");
    world.keep_pinging("job?total=0", "5d", 3).await;
    world.told(&[]).await;
    assert_eq!(world.get("monitors/job").await["learning"], false);
}

#[tokio::test]
async fn learning_can_be_tuned_without_a_file_and_a_pause_is_no_silence() {
    let mut world = after_a_week(Backend::Sqlite, JOB, "job").await;
    let usual = deadline(&world).await;
    world.patch("monitors/job", json!({"holidays": ["2027-01-13"]})).await;
    world.settle().await;
    assert_eq!(deadline(&world).await - usual, span("1d"));
    world.patch("monitors/job", json!({"paused": true})).await;
    world.pass("3d").await;
    assert_eq!(world.get("monitors/job").await["deadline_at"], json!(null));
    world.patch("monitors/job", json!({"paused": false})).await;
    world.pass("6h").await;
    world.told(&[]).await;
    world.pass("18h").await;
    world.told(&["job is quiet"]).await;
    world.reload(&format!("{JOB}[[defaults]]\nmatch = ['*']\nlearn = false")).await;
    world.told(&["job has recovered"]).await;
}

#[tokio::test]
async fn three_slow_runs_in_a_row_are_told_and_can_become_the_usual_ones() {
    let mut world = World::start(Backend::Sqlite, &format!("{JOB}every = '1d'")).await;
    for length in ["2s"; 16].into_iter().chain(["25s", "25s", "2s", "9s", "9s", "9s", "2s"]) {
        world.run_for(length).await;
    }
    world.run_for("2m").await;
    world.run_for("2m").await;
    world.told(&[]).await;
    world.run_for("2m").await;
    assert_has!(world.told(&["job is slow"]).await, "the last 3 runs took about 2m, against 2s");
    world.accept_as_normal("job").await;
    for _ in 0..10 {
        world.run_for("2m").await;
    }
    world.told(&[]).await;
}

#[tokio::test]
async fn a_surge_is_told_once_and_ends_by_itself() {
    let mut world = after_a_week(Backend::Sqlite, JOB, "job").await;
    for _ in 0..2 {
        world.pass("2h").await;
        world.keep_pinging("job", "1s", 99).await;
        world.told(&[]).await;
        world.keep_pinging("job", "1s", 30).await;
        assert_has!(world.told(&["job has a surge"]).await, "100 runs in the last hour, against at most 1");
        world.pass("2h").await;
        world.told(&["job has recovered"]).await;
        world.keep_pinging("job", "6h", 4).await;
    }
}

#[tokio::test]
async fn only_a_learned_incident_can_be_accepted() {
    let world = after_a_week(Backend::Sqlite, JOB, "job").await;
    world.ping("job/fail").await;
    assert_eq!(world.call(Method::POST, "incidents/1/accept", "").await.status, 409);
}

#[tokio::test]
async fn a_check_learns_the_rhythm_in_which_its_value_moves() {
    let config =
        "[[check]]\nname = 'rows'\nevery = '6h'\nhttp = { url = '${TARGET}', select = '$.at' }\nmax_age = 'usual'";
    let mut world = World::start(Backend::Sqlite, config).await;
    let write_row = |world: &World| world.setup.target.always(Answer::new(200, json!({"at": world.clock.now()})));
    for _ in 0..18 {
        write_row(&world);
        world.pass_until(world.clock.now() + Span::hours(12)).await;
    }
    assert_eq!(world.get("checks/rows").await["learning"], false);
    world.told(&[]).await;
    world.pass("30h").await;
    assert_has!(world.told(&["rows is stale"]).await, "going by its usual rhythm", "would be usual by now");
    write_row(&world);
    world.pass("6h").await;
    world.told(&["rows has recovered"]).await;
    world.pass("54h").await;
    world.told(&["rows is stale"]).await;
    world.accept_as_normal("rows").await;
    world.pass("3d").await;
    world.told(&[]).await;
}
