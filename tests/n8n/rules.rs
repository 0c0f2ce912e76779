//! The rules that judge a poll, as tables. They need no n8n, no database and no clock.

use flowwatch::{
    domain::{
        incident::Verdict,
        name::Name,
        secret::{Masker, Secret},
        subject::{Origin, Subject, Type},
        time::Zone,
    },
    n8n::{
        api::Api,
        execution::Execution,
        rules::{Watch, sampling, status, stuck::Unfinished, triggers},
        workflow::Workflow,
    },
    outbound::Address,
};
use serde_json::{Value, json};

use super::{at, cron, schedule, webhook};

fn execution(id: u64, mode: &str, status: &str, time_of_day: &str, more: Value) -> Execution {
    let mut row = json!({"id": id, "workflowId": "w", "mode": mode, "status": status, "startedAt": at(time_of_day)});
    row.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    serde_json::from_str(&row.to_string()).unwrap()
}

fn fired(time_of_day: &str) -> Execution {
    execution(1, "trigger", "success", time_of_day, json!({}))
}

/// A monitor that was declared at 09:00, and the verdict of one poll at `now` that finds these executions.
fn poll(trigger: Value, executions: &[Execution], now: &str) -> (Subject, String) {
    let listed = json!({"id": "w", "name": "W", "active": true, "nodes": [trigger], "updatedAt": at("09:00")});
    let workflow: Workflow = serde_json::from_str(&listed.to_string()).unwrap();
    let watch = Watch {
        workflow: &workflow,
        tuned: None,
        instance_zone: Some(&Zone::UTC),
        instance_saves_successes: true,
        alert_zone: &Zone::UTC,
        masker: &Masker::default(),
        now: at(now),
    };
    let name: Name = "W".parse().unwrap();
    let api = Api::new(&Address::fixed("http://127.0.0.1:1"), None, &Secret("key".into())).unwrap();
    let mut monitor = Subject::new(1, Type::Monitor, &name);
    let declared = watch.declaration(&name, &api);
    monitor.declare(&declared, Origin::N8n);
    monitor.take_rules(declared.rules, at("09:00"));
    let executions: Vec<_> = executions.iter().map(|each| each.clone().as_of(watch.now)).collect();
    triggers::note(&watch, &mut monitor, &executions.iter().collect::<Vec<_>>());
    let open = |execution: Execution| Unfinished { seen_since: execution.created_at, execution, is_fresh: true };
    let unfinished: Vec<_> = executions.into_iter().filter(|each| !each.has_ended()).map(open).collect();
    let said = match status::judge(&watch, &mut monitor, &unfinished.iter().collect::<Vec<_>>(), false).verdict {
        Verdict::Unwell(trouble) => trouble.kind.to_string(),
        _ => monitor.unwatched_because().map_or("ok", |_| "unwatched").into(),
    };
    (monitor, said)
}

#[test]
fn what_a_poll_says_of_a_trigger() {
    let hourly = || cron("0 * * * *");
    let daily_by_hours = || schedule(json!({"field": "hours", "hoursInterval": 24}));
    let mut disabled = hourly();
    disabled["disabled"] = true.into();
    let other = |mode| vec![execution(1, mode, "success", "10:00", json!({}))];
    let cases = [
        (hourly(), vec![], "10:59", "ok"),
        (hourly(), vec![], "11:00", "late"),
        (hourly(), vec![fired("10:00")], "11:00", "ok"),
        (hourly(), other("webhook"), "11:00", "late"),
        (hourly(), other("manual"), "11:00", "late"),
        (hourly(), other("retry"), "11:00", "late"),
        (webhook(), vec![], "23:00", "ok"),
        (disabled, vec![], "09:01", "inactive"),
        (cron("={{ $vars.when }}"), vec![], "23:00", "unwatched"),
        (cron("61 * * * *"), vec![], "09:01", "invalid"),
        (cron("0 9 L * *"), vec![], "09:01", "invalid"),
        (cron("0 9 L * *"), other("webhook"), "10:01", "invalid"),
        (cron("0 9 L * *"), vec![fired("08:59")], "09:01", "invalid"),
        (cron("0 9 L * *"), vec![fired("10:00")], "23:00", "ok"),
        (cron("0 * ? * *"), vec![fired("10:00")], "12:00", "late"),
        (cron("H 9 * * *"), vec![fired("09:17")], "23:00", "unwatched"),
        (daily_by_hours(), vec![], "09:01", "invalid"),
        (daily_by_hours(), vec![fired("10:00")], "23:00", "ok"),
    ];
    for (trigger, executions, now, expected) in cases {
        assert_eq!(poll(trigger.clone(), &executions, now).1, expected, "{trigger} with {executions:?} at {now}");
    }
}

#[test]
fn when_an_unfinished_run_is_stuck() {
    let queued = json!({"startedAt": null, "createdAt": at("09:00")});
    let till = |time: Value| json!({"stoppedAt": at("09:00"), "waitTill": time});
    let cases = [
        ("webhook", "running", json!({}), "09:59", "ok"),
        ("webhook", "running", json!({}), "10:00", "stuck"),
        ("manual", "running", json!({}), "23:00", "ok"),
        ("webhook", "new", queued.clone(), "09:59", "ok"),
        ("webhook", "new", queued, "10:00", "stuck"),
        ("webhook", "waiting", till(json!(at("15:00"))), "15:09", "ok"),
        ("webhook", "waiting", till(json!(at("15:00"))), "15:10", "stuck"),
        ("webhook", "waiting", till(json!("3000-01-01T00:00:00Z")), "23:00", "ok"),
        ("webhook", "paused", json!({}), "23:00", "ok"),
    ];
    for (mode, status, more, now, expected) in cases {
        let said = poll(webhook(), &[execution(1, mode, status, "09:00", more)], now).1;
        assert_eq!(said, expected, "{mode} {status} at {now}");
    }
}

#[test]
fn when_a_slot_has_fired_several_times() {
    let cases = [
        ("0 * * * *", &["10:00:00", "11:00:00"][..], None),
        ("0 * * * *", &["10:00:00", "10:00:01", "10:00:41"], Some(3)),
        ("* * * * *", &["09:01:00", "09:02:00"], None),
        ("*/2 * * * * *", &["09:00:02", "09:00:04"], None),
        // A queue that is served again starts the runs of several slots together.
        ("0 * * * *", &["12:30:00", "12:30:01", "12:30:02"], None),
    ];
    for (line, times, expected) in cases {
        let runs: Vec<_> = times.iter().map(|time| fired(time)).collect();
        let (mut monitor, _) = poll(cron(line), &runs, times[times.len() - 1]);
        assert_eq!(monitor.polled().repeated_slot.map(|slot| slot.runs), expected, "{line} at {times:?}");
    }
}

#[test]
fn workflows_take_turns_at_having_a_failure_read() {
    let runs = [("a", "error"), ("a", "error"), ("a", "success"), ("a", "error"), ("b", "success"), ("b", "error")];
    let listed = |(id, (workflow, status))| execution(id, "webhook", status, "09:00", json!({"workflowId": workflow}));
    let ended: Vec<_> = (1..).zip(runs).map(listed).collect();
    let order = sampling::in_turns(&ended, Execution::has_failed);
    assert_eq!(order.iter().map(|each| each.id).collect::<Vec<_>>(), [1, 5, 6, 2, 3, 4]);
}
