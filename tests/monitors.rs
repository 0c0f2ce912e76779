//! When a monitor is in trouble: late, stuck, failed and count incidents.

use serde_json::json;

use crate::support::{database::Backend::Sqlite, setup::Setup, time, world::World};

async fn job(rules: &str) -> World {
    World::start(Sqlite, &format!("[[monitor]]\nname = 'Job'\n{rules}\n")).await
}

on_both! {
    async fn late_is_told_once_and_so_is_its_recovery(backend) {
        let mut world = World::start(backend, "[[monitor]]\nname = 'Job'\nevery = '1h'").await;
        assert_eq!(world.status("monitors/job").await, "new");
        world.ping("job").await;
        let monitor = world.get("monitors/job").await;
        assert_eq!([&monitor["status"], &monitor["due_at"], &monitor["deadline_at"]], ["ok", "2027-01-04T10:00:00Z", "2027-01-04T11:00:00Z"]);
        let detail = world.told_after("2h", &["Job is late"]).await;
        assert_has!(detail, "a run by 2027-01-04 11:00:00 UTC", "no run since 2027-01-04 09:00:00 UTC", "Since: 2027-01-04 11:00:00");
        world.pass("5h").await;
        world.ping("job").await;
        assert_has!(world.told(&["Job has recovered"]).await, "late for 5h");
        assert_eq!(world.setup.slack.titles(), ["Job is late", "Job has recovered"]);
        let incident = &world.list("incidents?status=resolved&subject=Job&kind=late").await[0];
        assert_eq!([&incident["opened_at"], &incident["resolved_at"]], ["2027-01-04T11:00:00Z", "2027-01-04T16:00:00Z"]);
    }

    async fn a_failure_quotes_the_end_of_its_log(backend) {
        let mut world = World::start(backend, "[[monitor]]\nname = 'Job'").await;
        world.try_ping("job/log", "first step\0 done").await.ok();
        world.try_ping("job/3", "disk full, password=hunter22").await.ok();
        let detail = world.told(&["Job failed"]).await;
        assert_has!(detail, "exit status 3", "first step", "disk full, password=[masked]");
        let run = &world.list("monitors/job/runs").await[0];
        assert_eq!([&run["outcome"], &run["log"]], ["failure", "first step\u{fffd} done\ndisk full, password=[masked]"]);
    }

    async fn a_retired_monitor_closes_with_a_notice_and_its_history_returns(backend) {
        let config = "[[monitor]]\nname = 'Job'\nevery = '1h'";
        let mut world = World::start(backend, config).await;
        world.ping("job/fail").await;
        world.reload("").await;
        world.told(&["Job failed", "Job is no longer watched"]).await;
        assert_eq!(world.try_ping("job", "").await.status, 404);
        assert!(world.list("monitors").await.is_empty() && world.list("incidents?status=open").await.is_empty());
        world.pass("10h").await;
        world.reload(config).await;
        assert_eq!(world.list("monitors/job/runs").await.len(), 1);
        world.told_after("2h", &["Job is late"]).await;
    }
}

#[tokio::test]
async fn a_job_that_never_runs_is_reported_however_often_flowwatch_restarts() {
    let mut world = job("every = '1m'").await;
    for _ in 0..3 {
        world.pass("30s").await;
        world.restart_after("5s").await;
    }
    assert_has!(world.told_after("15s", &["Job is late"]).await, "it has never reported");
}

#[tokio::test]
async fn an_event_driven_monitor_is_never_late_unless_it_has_a_longest_silence() {
    let mut world = job("[[monitor]]\nname = 'Quiet'\nevery = '4h'\ngrace = '0s'").await;
    world.told_after("4h", &["Quiet is late"]).await;
    world.pass("20h").await;
    world.told(&[]).await;
}

#[tokio::test]
async fn a_changed_schedule_counts_from_the_change() {
    let mut world = job("every = '1d'").await;
    world.pass("10h").await;
    world.reload("[[monitor]]\nname = 'Job'\nevery = '1h'").await;
    world.told_after("2h", &["Job is late"]).await;
}

#[tokio::test]
async fn a_cron_run_meets_one_slot() {
    // The slot at 10:00 is met by a run at each of these times; what is due next?
    for (at, due) in [
        ("09:30:00", "10:00"),
        ("09:58:59", "10:00"),
        ("09:59:10", "11:00"),
        ("10:09:59", "11:00"),
        ("10:59:45", "12:00"),
    ] {
        let world = job("cron = '0 * * * *'\ngrace = '10m'").await;
        world.pass_until(time(&format!("2027-01-04 {at}"))).await;
        world.ping("job").await;
        assert_eq!(world.get("monitors/job").await["due_at"], format!("2027-01-04T{due}:00Z"), "a run at {at}");
    }
    let world = job("cron = '0 * * * *'").await;
    world.pass("1h 59m 45s").await;
    world.ping("job").await;
    assert_eq!(
        world.get("monitors/job").await["due_at"],
        "2027-01-04T11:00:00Z",
        "the slot that is still in its grace comes first"
    );
}

#[tokio::test]
async fn crons_grace_is_its_shortest_spacing_between_two_seconds_and_an_hour() {
    for (cron, deadline) in
        [("0 3 * * *", "05T04:00:00"), ("*/7 * * * *", "04T09:11:00"), ("* * * * * *", "04T09:00:03")]
    {
        let world = job(&format!("cron = '{cron}'")).await;
        assert_eq!(world.get("monitors/job").await["deadline_at"], format!("2027-01-{deadline}Z"));
    }
}

#[tokio::test]
async fn a_slot_in_a_skipped_or_repeated_hour_gets_that_hour_as_extra_grace() {
    let cases = [
        ("2027-03-27", "30 2", "03-28T02:10"),
        ("2027-03-27", "0 3", "03-28T01:10"),
        ("2027-10-30", "30 2", "10-31T01:40"),
    ];
    for (eve, slot, deadline) in cases {
        let config =
            format!("timezone = 'Europe/Berlin'\n[[monitor]]\nname = 'Job'\ncron = '{slot} * * *'\ngrace = '10m'");
        let world = World::start_at(Setup::new(Sqlite, &config).await, time(&format!("{eve} 12:00"))).await;
        assert_eq!(
            world.get("monitors/job").await["deadline_at"],
            format!("2027-{deadline}:00Z"),
            "{slot} after {eve}"
        );
    }
}

#[tokio::test]
async fn runs_that_keep_coming_whole_hours_off_suggest_the_time_zone() {
    let mut world = job("cron = '0 3 * * *'").await;
    for day in [5, 6] {
        world.pass_until(time(&format!("2027-01-0{day} 08:02"))).await;
        world.ping("job").await;
    }
    assert!(
        !world
            .told(&["Job is late", "Job has recovered", "Job is late", "Job has recovered"])
            .await
            .contains("timezone")
    );
    assert_has!(world.told_after("19h 58m", &["Job is late"]).await, "5 hours after their slots", "Check timezone");
}

#[tokio::test]
async fn a_start_gives_max_runtime_in_place_of_the_deadline_and_later_starts_do_not_extend_it() {
    let mut world = job("every = '1h'\ngrace = '5m'\nmax_runtime = '2h'").await;
    world.pass("1h").await;
    world.ping("job/start").await;
    world.pass("1h").await;
    world.ping("job/start").await;
    assert_has!(world.told_after("1h", &["Job is stuck"]).await, "within 2h", "started at 2027-01-04 10:00:00");
    world.pass("3h").await;
    world.ping("job").await;
    world.told(&["Job has recovered"]).await;
    assert_eq!(world.list("monitors/job/runs").await[0]["duration_ms"], 4 * 3_600_000);
}

#[tokio::test]
async fn max_runtime_grows_to_twice_the_last_good_duration() {
    let mut world = job("").await;
    world.ping("job/start").await;
    world.pass("50m").await;
    world.ping("job").await;
    world.ping("job/start").await;
    world.told_after("100m", &["Job is stuck"]).await;
}

#[tokio::test]
async fn a_run_that_hangs_is_found_among_overlapping_ones_once() {
    let mut world = job("max_runtime = '30m'").await;
    world.ping("job/start?rid=a").await;
    world.pass("10m").await;
    world.ping("job/start?rid=b").await;
    world.pass("5m").await;
    world.ping("job?rid=b").await;
    world.told_after("15m", &["Job is stuck"]).await;
    world.ping("job?rid=c").await;
    world.pass("5h").await;
    world.told(&["Job has recovered"]).await;
}

#[tokio::test]
async fn tolerate_lets_bad_runs_pass_and_never_delays_late() {
    let mut world = job("every = '1h'\ntolerate = 2").await;
    for address in ["job/fail", "job/fail", "job", "job/fail", "job?failed=1"] {
        world.ping(address).await;
    }
    world.told(&[]).await;
    world.ping("job/fail").await;
    world.ping("job").await;
    world.told(&["Job failed", "Job has recovered"]).await;
    world.told_after("2h", &["Job is late"]).await;
}

#[tokio::test]
async fn each_count_rule_holds() {
    let cases = [
        ("min = 1", json!({"total": 0}), Some("total 0")),
        ("min = 1", json!({"total": "0"}), Some("total 0")),
        ("min = 1", json!({"total": "undefined"}), Some("\"undefined\" (not a count)")),
        ("min = 1", json!({"total": -3}), Some("\"-3\" (not a count)")),
        ("min = 1", json!({"total": 1.5}), Some("\"1.5\" (not a count)")),
        ("min = 1", json!({}), Some("no count")),
        ("min = 1", json!({"total": "42 "}), None),
        ("min = 1", json!({"total": 9, "succeeded": 0, "skipped": 9}), Some("at least 1 item")),
        ("max = 10", json!({"succeeded": 11}), Some("at most 10 items")),
        ("", json!({"total": 50, "succeeded": 46}), Some("total 50, succeeded 46")),
        ("", json!({"total": 50, "succeeded": 46, "skipped": 4}), None),
        ("", json!({"failed": 1}), Some("at most 0")),
        ("", json!({"failed": ["a", "b"]}), Some("(not a count)")),
        ("", json!({"failed": false}), None),
        ("max_failed = 2", json!({"errors": ["a", "b"]}), None),
        ("max_failed = '5%'", json!({"total": 100, "succeeded": 95, "failed": 5}), None),
        ("max_failed = '5%'", json!({"succeeded": 94, "failed": 6}), Some("at most 5%")),
    ];
    let monitors =
        cases.iter().enumerate().map(|(n, (rule, ..))| format!("[[monitor]]\nname = 'm{n}'\nexpect = {{ {rule} }}\n"));
    let world = World::start(Sqlite, &monitors.collect::<String>()).await;
    for (n, (rule, summary, broken)) in cases.iter().enumerate() {
        world.try_ping(&format!("m{n}"), summary.to_string()).await.ok();
        let incidents = world.list(&format!("incidents?subject=m{n}&kind=count")).await;
        assert_eq!(incidents.len(), usize::from(broken.is_some()), "{rule} with {summary}");
        broken.inspect(|seen| assert_has!(incidents[0]["detail"].as_str().unwrap(), seen));
    }
}

#[tokio::test]
async fn max_drop_compares_with_good_runs_only_until_it_is_accepted() {
    let mut world = job("expect = { max_drop = '80%' }").await;
    for count in [200, 190, 900, 210, 205, 120] {
        world.ping(&format!("job?total={count}")).await;
    }
    world.told(&[]).await;
    world.ping("job?failed=1").await;
    world.post("incidents/1/ack", "").await;
    assert_has!(world.told(&["Job has a wrong count"]).await, "failed 1");
    for _ in 0..31 {
        world.ping("job?total=3").await;
    }
    assert_has!(world.list("incidents").await[0]["detail"], "80% below the usual 202.5", "total 3");
    assert_eq!(world.status("monitors/job").await, "count");
    world.post("incidents/1/accept", "").await;
    world.ping("job?total=3").await;
    world.told(&["Job is accepted as normal"]).await;
}

#[tokio::test]
async fn min_runtime_catches_a_run_that_ends_too_soon() {
    let mut world = job("expect = { min_runtime = '1m' }").await;
    world.ping("job").await;
    world.ping("job/start").await;
    world.pass("2s").await;
    world.ping("job").await;
    assert_has!(world.told(&["Job has a wrong count"]).await, "a run of at least 1m", "it ended after 2s");
}

#[tokio::test]
async fn a_run_that_starts_while_another_is_stuck_is_followed_too() {
    let mut world = job("max_runtime = '30m'").await;
    world.ping("job/start?rid=a").await;
    world.told_after("30m", &["Job is stuck"]).await;
    for address in ["job/start?rid=b", "job/start?rid=c", "job?rid=b"] {
        world.ping(address).await;
    }
    world.told(&["Job has recovered"]).await;
    world.told_after("30m", &["Job is stuck"]).await;
}

#[tokio::test]
async fn new_rules_apply_to_what_has_been() {
    let mut world = job("every = '1h'").await;
    for _ in 0..5 {
        world.ping("job?total=200").await;
    }
    world.told_after("2h", &["Job is late"]).await;
    world.reload("[[monitor]]\nname = 'Job'\nexpect.max_drop = '80%'").await;
    assert_has!(world.told(&["Job has recovered"]).await, "no longer has a schedule");
    world.ping("job?total=3").await;
    assert_has!(world.told(&["Job has a wrong count"]).await, "the usual 200");
}

#[tokio::test]
async fn new_timing_ends_a_lateness_that_only_the_old_one_caused() {
    let cases = [
        ("every = '1d'", &["Job has recovered"][..]),
        ("cron = '0 3 * * *'", &["Job has recovered"]),
        ("every = '1h'\ngrace = '1d'", &["Job has recovered"]),
        ("", &["Job has recovered"]),
        ("every = '2h'", &[]),
        ("cron = '0 10 * * *'", &[]),
    ];
    for (rules, told) in cases {
        let mut world = job("every = '1h'").await;
        world.ping("job").await;
        world.pass("5h").await;
        world.told(&["Job is late"]).await;
        world.reload(&format!("[[monitor]]\nname = 'Job'\n{rules}")).await;
        world.told(told).await;
    }
}
