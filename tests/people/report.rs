//! The monthly report's figures and formats.

use flowwatch::domain::report::{Tally, wording::verdict};
use reqwest::Method;
use serde_json::{Value, json};

use super::CLIENTS;
use crate::support::{
    database::{Backend::Sqlite, count},
    n8n::{N8n, at},
    setup::Setup,
    time,
    visitor::Visitor,
    world::World,
};

const FIGURES: [&str; 8] = ["runs", "failed", "missed", "items", "incidents", "down_ms", "recovered", "outstanding"];
const HOUR: i64 = 3_600_000;

/// A monitor's `FIGURES`, or the totals.
fn figures(of: &Value) -> Value {
    FIGURES.iter().map(|name| of[name].clone()).collect()
}

/// Berlin's clocks go from 02:00 to 03:00 on 28 March 2027, so that day has 23 hours. The times here are UTC.
async fn live_through_march(world: &World) {
    let at = async |moment: &str| world.pass_until(time(&format!("2027-{moment}"))).await;
    let letter = async |item: i64| {
        world.file(json!({"workflow": "Acme orders", "item_id": item, "error": "secret cause"})).await
    };
    // 23:30 on 28 February, and then 00:30 on 1 March.
    at("02-28 22:30").await;
    world.ping("acme-orders/fail").await;
    letter(1).await;
    at("02-28 23:30").await;
    world.ping("acme-orders?total=10").await;
    world.patch("dead-letters/1", json!({"status": "resolved"})).await;

    // The nightly job is due at 05:00 local time. It runs on the 26th, and then not until the 29th.
    at("03-26 04:00").await;
    world.ping("acme-nightly?cron=0+5+*+*+*&grace=1h&total=100").await;
    at("03-29 03:00").await;
    for address in ["acme-nightly?total=200", "globex-job/fail?every=1y"] {
        world.ping(address).await;
    }
    for item in 2..=4 {
        letter(item).await;
    }
    world.patch("dead-letters/2", json!({"status": "resolved"})).await;
    world.patch("dead-letters/3", json!({"status": "abandoned"})).await;
    for day in ["03-30", "03-31"] {
        at(&format!("{day} 03:00")).await;
        world.ping("acme-nightly?total=300").await;
    }

    // 23:00 on 31 March, and then 00:30 on 1 April.
    at("03-31 21:00").await;
    world.ping("acme-orders/fail").await;
    at("03-31 22:30").await;
    world.ping("acme-orders?total=5").await;
    world.patch("dead-letters/4", json!({"status": "resolved"})).await;
}

on_both! {
    async fn a_month_with_a_clock_change_has_the_figures_worked_out_by_hand_also_after_pruning(backend) {
        let config = format!("timezone = 'Europe/Berlin'\ndigest.cron = '0 0 1 1 *'\n[[monitor]]\nname = 'Acme orders'\nlearn = false\n{CLIENTS}");
        let mut world = World::start_at(Setup::new(backend, &config).await, time("2027-02-28 12:00")).await;
        live_through_march(&world).await;
        let march = world.get("reports/2027-03?client=acme").await;
        let rows: Vec<_> = march["monitors"].as_array().unwrap().iter().map(|row| json!([row["name"], figures(row)])).collect();
        // The nightly job is late from 06:00 on the 27th until 05:00 on the 29th, which is 47 hours less the lost one.
        // Orders is down for March's first half hour and for its last hour.
        assert_eq!(json!(rows), json!([
            ["acme-nightly", [4, 0, 2, 900, 1, 46 * HOUR, 0, 0]],
            ["Acme orders", [2, 1, 0, 10, 1, HOUR * 3 / 2, 2, 1]],
        ]));
        assert_eq!(figures(&march["previous"]), json!([1, 1, 0, 0, 1, HOUR / 2, 0, 1]));
        assert_eq!(march["days"][27], json!({"day": "2027-03-28", "runs": 0, "failed": 0, "missed": 1}));
        assert_eq!(march["counted_from"], "2027-02-28");
        assert_eq!(
            march["verdict"],
            "83.3% of 6 runs succeeded, 2 scheduled runs were missed, and 1 incident and 1 failed item were still open at the month's end."
        );
        assert_eq!(figures(&world.get("reports/2027-04?client=acme").await["totals"]), json!([1, 0, 0, 5, 0, HOUR / 2, 1, 0]));
        assert_eq!(world.get("reports/last").await["totals"]["runs"], 7, "with no client it has everything");

        world.setup.configure(&format!("retention = {{ runs = '1h', closed = '1h' }}\n{config}"));
        world.restart_after("2h").await;
        world.pass("1m").await;
        let left = "SELECT (SELECT count(*) FROM letter) + (SELECT count(*) FROM incident) + (SELECT count(*) FROM run)";
        assert_eq!(count(&world.setup.database, left).await, 3, "two last good runs, and the other client's open incident");
        assert_eq!(world.get("reports/2027-03?client=acme").await, march);
    }

    async fn it_has_what_n8n_knew_at_the_first_poll_and_the_time_that_it_saves(backend) {
        let n8n = N8n::start().await;
        n8n.publish("w1", "Sync", &[json!({"name": "Hook", "type": "n8n-nodes-base.webhook", "parameters": {}})]);
        n8n.edit("w1", |workflow| workflow["settings"]["timeSavedPerExecution"] = json!(2.5));
        for (id, mode, status) in [(1, "webhook", "success"), (2, "webhook", "error"), (3, "manual", "success"), (4, "webhook", "success")] {
            n8n.list(id, "w1", mode, status, &format!("08:0{id}"));
        }
        let world = World::start(backend, &n8n.config("")).await;
        world.pass("1m").await;
        n8n.list(5, "w1", "webhook", "success", "09:01");
        n8n.list(6, "w1", "webhook", "success", "09:01:05");
        world.pass("1m").await;
        let seen = async || {
            let row = world.get("reports/2027-01").await["monitors"][0].clone();
            json!([row["name"], row["runs"], row["failed"], row["minutes_saved"]])
        };
        assert_eq!(seen().await, json!(["Sync", 5, 1, 10]));

        for config in [String::new(), n8n.config("")] {
            world.reload(&config).await;
            world.pass("1m").await;
            assert_eq!(seen().await, json!(["Sync", 5, 1, 10]), "connecting it again counts nothing twice");
        }
    }

    async fn a_workflows_dead_schedule_counts_as_missed_slots(backend) {
        let n8n = N8n::start().await;
        let hourly = json!({"rule": {"interval": [{"field": "cronExpression", "expression": "0 * * * *"}]}});
        let trigger = json!({"name": "Hourly", "type": "n8n-nodes-base.scheduleTrigger", "typeVersion": 1.2, "parameters": hourly});
        n8n.publish("w1", "Sync", &[trigger]);
        n8n.list(1, "w1", "trigger", "success", "09:00");
        let world = World::start(backend, &n8n.config("")).await;
        world.pass("1m").await;
        for time_of_day in ["11:30", "13:30"] {
            world.move_clock(at(time_of_day)).await;
            world.pass("1m").await;
        }
        assert_eq!(world.get("reports/2027-01").await["totals"]["missed"], 3, "13:00 is still within its grace");
    }

    async fn a_monitor_that_stays_late_goes_on_missing_slots(backend) {
        let world = World::start(backend, "[[monitor]]\nname = 'Job'\nevery = '1h'").await;
        let missed = async || world.get("reports/2027-01").await["totals"]["missed"].clone();
        world.pass("119m").await;
        assert_eq!(missed().await, 0);
        world.pass("1m").await;
        assert_eq!(missed().await, 1);
        world.pass("90m").await;
        world.ping("job/fail").await;
        assert_eq!(missed().await, 2, "10:00 and 11:00; the run at 12:30 meets 12:00");
        world.pass("4h").await;
        assert_eq!(missed().await, 5, "the same incident, late again: 13:30, 14:30 and 15:30");
    }
}

#[tokio::test]
async fn each_format_keeps_names_as_text_and_has_no_error_and_no_link() {
    let names = ["=cmd|' /C calc'!A0", "+1, \"Zürich\"", "@<script>alert(1)</script>"];
    let monitors: String = names.iter().map(|name| format!("[[monitor]]\nname = '''{name}'''\n")).collect();
    let world = World::start(Sqlite, &format!("{monitors}[server]\npublic_url = 'https://watch.example.com'")).await;
    for name in names {
        world.report("runs", json!({"monitor": name, "outcome": "failure", "log": "secret log"})).await.ok();
        world.file(json!({"workflow": name, "error": "secret cause"})).await;
    }
    let csv = world.cli(&["report", "--month", "2027-01", "--format", "csv"]).await.ok();
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    assert_eq!(reader.headers().unwrap().iter().take(3).collect::<Vec<_>>(), ["name", "runs", "failed"]);
    let cells: Vec<_> = reader.records().map(|record| record.unwrap()[0].to_owned()).collect();
    assert_eq!(cells, [names[1], names[0], names[2]].map(|name| format!("'{name}")));

    let page = Visitor::admin(&world).await.get("reports/2027-01").await;
    assert_has!(page.header("content-security-policy"), "default-src 'none'; style-src 'unsafe-inline'");
    assert_has!(page.text, "0% of 3 runs succeeded", "&lt;script&gt;", "so far for 4 January 2027, UTC time");
    for unwanted in ["secret", "href", "src=", "http", "<script"] {
        assert!(!page.text.contains(unwanted), "{unwanted}");
    }
    assert_eq!(world.call(Method::GET, "reports/2027-01?format=html", "").await.text, page.text);
    assert_has!(world.cli(&["report"]).await.ok(), "December 2026", "Nothing is on record");
    for (month, status) in [("2027-02", 404), ("2027-13", 400), ("january", 400), ("99999999999999999999-1", 400)] {
        assert_eq!(world.call(Method::GET, &format!("reports/{month}"), "").await.status, status, "{month}");
    }
}

#[test]
fn the_verdict_is_one_true_sentence() {
    let runs = |runs, failed| Tally { runs, failed, ..Tally::default() };
    for (totals, sentence) in [
        (runs(0, 0), "Nothing ran."),
        (runs(12_480, 0), "All 12,480 runs succeeded, and there were no incidents."),
        (
            Tally { incidents: 1, ..runs(100_000, 1) },
            "99.9% of 100,000 runs succeeded, and the one incident was resolved.",
        ),
        (Tally { outstanding: 2, ..runs(1, 0) }, "The only run succeeded, and 2 failed items are still open."),
        (
            Tally { missed: 1, unresolved: 1, ..runs(0, 0) },
            "Nothing ran, 1 scheduled run was missed, and 1 incident is still open.",
        ),
    ] {
        assert_eq!(verdict(&totals, false), sentence);
    }
}
