//! Every rule that n8n's trigger nodes have, against the runs that n8n's own scheduler gave it.

use flowwatch::{
    domain::{
        schedule::Schedule,
        time::{Span, Zone},
    },
    n8n::{timing::Triggers, workflow::Workflow},
};
use serde_json::{Value, json};

use super::{cron, node, sample, schedule};
use crate::support::{span, time};

fn read(workflow: &Value) -> Triggers {
    serde_json::from_str::<Workflow>(&workflow.to_string()).unwrap().triggers
}

fn triggers(nodes: &[Value]) -> Triggers {
    read(&json!({"id": "w", "name": "W", "active": true, "nodes": nodes}))
}

fn in_utc(node: Value) -> String {
    triggers(&[node]).schedule(Some(&Zone::UTC)).map_or_else(String::from, |schedule| schedule.to_string())
}

fn cases(of: &str) -> Vec<Value> {
    sample("n8n/schedules")[of]["cases"].as_array().unwrap().clone()
}

fn longest_of(case: &Value) -> Option<Span> {
    case["longestGapSeconds"].as_i64().map(Span::secs)
}

#[test]
fn each_schedule_trigger_rule_is_due_when_n8n_runs_it() {
    for case in cases("scheduleTrigger") {
        let name = &case["name"];
        let zone = case["timezone"].as_str().unwrap().parse::<Zone>().unwrap();
        let triggers = triggers(&[node("Trigger", "scheduleTrigger", case["parameters"].clone())]);
        assert_eq!(triggers.invalid.is_some(), longest_of(&case).is_none(), "{name}");
        let Some(longest) = longest_of(&case) else { continue };
        let known = triggers.schedule(Some(&zone)).unwrap();
        let unknown = triggers.schedule(None).unwrap();
        let Schedule::Within(assumed) = unknown else { panic!("{name}: {unknown}") };
        let clock_change = if longest > span("1h") { span("1h").0 } else { 0 };
        let slack = clock_change + if case["skipsTicks"] == true { longest.0 / 6 } else { 0 };
        assert!(longest <= assumed && assumed.0 <= longest.0 + slack, "{name}: {assumed} for {longest}");
        if case["skipsTicks"] == true {
            assert_eq!(known, unknown, "{name}");
            continue;
        }
        let mut last = time("2027-01-04T00:00:00Z") - Span(triggers.picks_second.into());
        for run in case["firstRuns"].as_array().unwrap().iter().map(|run| time(run.as_str().unwrap())) {
            assert_eq!(known.next(last), Some(run - Span::secs(if triggers.picks_second { 46 } else { 0 })), "{name}");
            last = run;
        }
    }
}

#[test]
fn cron_expressions_are_refused_as_n8n_refuses_them() {
    let syntax = &sample("n8n/schedules")["scheduleTrigger"]["cronSyntax"];
    for (list, is_refused) in [("accepted", false), ("rejected", true)] {
        for expression in syntax[list].as_array().unwrap() {
            assert_eq!(triggers(&[cron(expression.as_str().unwrap())]).invalid.is_some(), is_refused, "{expression}");
        }
    }
    assert_eq!(in_utc(cron("0 0 1-31 * 1")), "cron 0 0 * * 1 (UTC)");
    assert_eq!(in_utc(cron("0 0 1-31/1 * 1")), "cron 0 0 * * 1 (UTC)");
    assert_eq!(in_utc(cron("0 0 */2 * 1")), "cron 0 0 1-31/2 * 1 (UTC)");
    assert_eq!(in_utc(cron("@weekdays")), "cron 0 0 * * 1-5 (UTC)");
}

#[test]
fn newer_nodes_do_not_start_with_an_interval_out_of_range() {
    for (field, most) in [("seconds", 59), ("minutes", 59), ("hours", 23), ("days", 31)] {
        for interval in [0, most, most + 1] {
            let mut node = schedule(json!({"field": field, format!("{field}Interval"): interval}));
            node["typeVersion"] = 1.3.into();
            assert_eq!(triggers(&[node]).invalid.is_some(), interval != most, "{interval} {field}");
        }
    }
}

#[test]
fn the_older_nodes_allow_for_a_restart() {
    for (of, kind) in [("legacyCron", "cron"), ("legacyInterval", "interval")] {
        for case in cases(of) {
            let Ok(Schedule::Within(assumed)) =
                triggers(&[node("Old", kind, case["parameters"].clone())]).schedule(None)
            else {
                panic!("{case}")
            };
            let longest = longest_of(&case).unwrap();
            assert!(longest <= assumed && assumed <= longest * 2, "{case}: {assumed}");
        }
    }
    assert_has!(triggers(&[node("Old", "cron", json!({}))]).invalid.unwrap(), "never runs");
    assert!(triggers(&[node("Old", "interval", json!({"interval": 600, "unit": "hours"}))]).invalid.is_some());
}

#[test]
fn polling_times_schedule_the_cron_node_and_say_nothing_of_a_polling_trigger() {
    for case in cases("pollTimes") {
        let items = json!({"item": [case["item"]]});
        let polling = triggers(&[node("Feed", "rssFeedReadTrigger", json!({"pollTimes": items}))]);
        assert_eq!((polling.schedule(None), polling.invalid), (Ok(Schedule::None), None));
        let Ok(Schedule::Within(assumed)) =
            triggers(&[node("Old", "cron", json!({"triggerTimes": items}))]).schedule(None)
        else {
            panic!("{case}")
        };
        assert!((0..=span("2h").0).contains(&(assumed.0 - longest_of(&case).unwrap().0)), "{case}: {assumed}");
    }
    let too_often = json!({"pollTimes": {"item": [{"mode": "custom"}]}});
    assert_has!(triggers(&[node("Feed", "gmailTrigger", too_often)]).invalid.unwrap(), "more often than once a minute");
}

#[test]
fn values_may_be_text_and_an_expression_cannot_be_known() {
    assert_eq!(in_utc(schedule(json!({"field": "minutes", "minutesInterval": "2"}))), "cron */2 * * * * (UTC)");
    assert_eq!(in_utc(cron("=*/2 * * * *")), "cron */2 * * * * (UTC)");
    assert_has!(in_utc(schedule(json!({"field": "minutes", "minutesInterval": "={{ 1 + 1 }}"}))), "is an expression");
}

#[test]
fn only_the_enabled_nodes_of_the_published_version_count() {
    let mut off = cron("61 * * * *");
    off["disabled"] = true.into();
    let both = triggers(&[off, cron("0 3 * * *"), schedule(json!({"field": "minutes", "minutesInterval": 7}))]);
    assert_eq!(both.invalid, None);
    assert_eq!(both.schedule(Some(&Zone::UTC)).unwrap().to_string(), "cron 0 3 * * * (UTC); at least every 7m");
    let workflow = sample("n8n/api-workflow-draft-differs");
    let of = |nodes: &Value| triggers(nodes.as_array().unwrap()).schedule(None);
    assert_ne!(of(&workflow["nodes"]), of(&workflow["activeVersion"]["nodes"]));
    assert_eq!(read(&workflow).schedule(None), of(&workflow["activeVersion"]["nodes"]));
}
