//! The daily digest: when it is sent, and what it says.

use serde_json::json;

use crate::support::{
    database::Backend::Sqlite,
    setup::{EMAIL, Setup},
    span, time,
    world::World,
};

#[tokio::test]
async fn it_comes_once_a_day_at_local_time_across_a_clock_change_a_restart_and_missed_slots() {
    let mut world =
        World::start_at(Setup::new(Sqlite, "timezone = 'Europe/Berlin'").await, time("2027-03-26 12:00")).await;
    world.pass("2d").await;
    world.restart_after("1s").await;
    world.pass("1d").await;
    world.restart_after("3d").await;
    world.pass("1d").await;
    let sent: Vec<_> = world.list("alerts").await.iter().rev().map(|alert| alert["at"].clone()).collect();
    assert_eq!(
        sent,
        ["03-27T07:00:00", "03-28T06:00:00", "03-29T06:00:00", "04-01T12:00:01", "04-02T06:00:00"]
            .map(|at| format!("2027-{at}Z"))
    );
    assert_has!(world.setup.slack.texts()[0], "Daily digest, 2027-03-27", "All is well", "waiting: 0, and none added");
}

on_both! {
    async fn it_leads_with_a_verdict_counts_the_dead_letters_and_escalates_each_once(backend) {
        let mut world = World::start(backend, &format!("{EMAIL}[[monitor]]\nname = 'Job'")).await;
        for (id, age) in ["1h", "2h", "2d", "4d", "8d", "9d"].iter().enumerate() {
            let error = if id < 4 { format!("order {id} has no price") } else { "no stock".into() };
            world.file(json!({"workflow": "Orders", "item_id": id, "error": error, "first_failed_at": world.clock.now() - span(age)})).await;
        }
        world.patch("dead-letters/6", json!({"status": "resolved"})).await;
        world.ping("job/fail").await;
        for message in ["often", "often", "once"] {
            world.report("errors", json!({"workflow": "Sync", "node": "Fetch", "message": message})).await.ok();
        }
        let digest = world.get("digest").await;
        let patterns = json!({"count": 2, "lines": ["4 × Orders: order 3 has no price", "1 × Orders: no stock"]});
        assert_eq!(digest["dead_letters"], json!({"waiting": 5, "added_24h": 2, "older_than_3d": 2, "older_than_7d": 1, "patterns": patterns}));
        assert_eq!(digest["repeating_errors"]["lines"], json!(["2 × Sync: Fetch: often"]));
        let printed = world.cli(&["digest"]).await.ok();
        let opening = "Needs attention: 1 open incident and 5 waiting dead letters.\nRuns yesterday: 0\n\
            Runs so far today: 1, of which 1 failed\nDead letters waiting: 5\nAdded in the last 24 hours: 2";
        assert!(printed.starts_with(opening) && printed.contains("Open incidents:\nJob: failing since"), "{printed}");

        world.alerts().await;
        for titles in [&["Escalation: 2 dead letters waiting for over 3 days"][..], &[]] {
            world.cli(&["digest", "--send"]).await.ok();
            world.told(titles).await;
        }
        world.pass("5s").await;
        assert_eq!(world.setup.slack.titles().iter().filter(|title| title.starts_with("Daily digest")).count(), 2);
        assert_has!(world.setup.smtp.mails()[0].text, "Escalation", "Orders: 2");
    }

    async fn it_names_what_is_worse_than_the_week_before_and_the_figures_outlast_the_runs(backend) {
        let names = ["Slower", "Flakier", "Steady", "Better"].map(|name| format!("[[monitor]]\nname = '{name}'\n"));
        let world = World::start(backend, &format!("retention.runs = '1d'\ndigest.cron = '0 0 1 1 *'\n{}", names.concat())).await;
        for week in [[("slower", "10s", 0), ("flakier", "1s", 0), ("steady", "10s", 1), ("better", "9s", 2)], [("slower", "20s", 0), ("flakier", "1s", 1), ("steady", "11s", 1), ("better", "1s", 0)]] {
            world.pass("7d").await;
            for ((slug, takes, failures), run) in week.into_iter().flat_map(|monitor| [0, 1, 2, 3].map(|run| (monitor, run))) {
                world.ping(&format!("{slug}/start")).await;
                world.move_clock(world.clock.now() + span(takes)).await;
                world.ping(&format!("{slug}/{}?total=5", u8::from(run < failures))).await;
            }
        }
        let worse = ["Slower: duration 20s, up from 10s", "Flakier: success rate 75%, down from 100%"];
        assert_eq!(world.get("digest").await["worse_than_last_week"]["lines"], json!(worse));
        world.pass("1m").await;
        assert_eq!(world.list("monitors/flakier/runs").await.len(), 4);
        let day = |day: &str, failures| json!({"day": format!("2027-01-{day}T00:00:00Z"), "runs": 4, "failures": failures, "timed": 4, "duration_ms": 4000, "items": 20});
        assert_eq!(world.list("monitors/flakier/days").await, [day("18", 1), day("11", 0)]);
    }
}
