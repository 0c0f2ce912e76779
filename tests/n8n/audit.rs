//! `flowwatch n8n audit`, with no agent and no file.

use serde_json::{Value, json};

use super::{KEY, N8n, cron, node, webhook};
use crate::support::process::{Ran, flowwatch};

pub async fn audit(url: &str, key: &str, more: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let mut command = flowwatch(folder.path(), &[&["n8n", "audit"], more].concat());
    let ran = Ran::of(command.env("FLOWWATCH_N8N_URL", url).env("FLOWWATCH_N8N_API_KEY", key)).await;
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "it writes nothing");
    ran
}

/// The problems of each workflow, by its name.
pub fn problems(ran: &Ran) -> Value {
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    let of =
        |each: &Value| each["findings"].as_array().unwrap().iter().map(|it| it["problem"].clone()).collect::<Value>();
    report["instances"][0]["workflows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|each| (each["name"].as_str().unwrap(), of(each)))
        .collect()
}

#[tokio::test]
async fn each_fault_is_named_with_its_fix_and_a_dead_trigger_fails_it() {
    let n8n = N8n::start().await;
    let http = node("Call", "httpRequest", json!({}));
    let mut loose = http.clone();
    loose["onError"] = "continueErrorOutput".into();
    let mut branching = node("If", "if", json!({}));
    branching["onError"] = "continueErrorOutput".into();
    for (name, only_node, settings) in [
        ("Handler", node("On error", "errorTrigger", json!({})), json!({})),
        ("Off", node("On error", "errorTrigger", json!({})), json!({})),
        ("Good", webhook(), json!({"errorWorkflow": "Handler"})),
        ("Bare", http, json!({})),
        ("Unheard", webhook(), json!({"saveDataErrorExecution": "none"})),
        ("Branching", branching.clone(), json!({})),
        ("Wired", branching, json!({})),
        ("Orphan", loose, json!({"errorWorkflow": "gone"})),
        ("Unsaved", cron("* * * * *"), json!({"errorWorkflow": "Off", "saveDataSuccessExecution": "none"})),
    ] {
        n8n.publish(name, name, &[only_node]);
        n8n.edit(name, |workflow| workflow["settings"] = settings);
    }
    let next = json!([{"node": "Next"}]);
    for (name, outputs) in [("Branching", json!([next, next])), ("Wired", json!([next, [], next]))] {
        n8n.edit(name, |workflow| workflow["activeVersion"]["connections"] = json!({"If": {"main": outputs}}));
    }
    n8n.edit("Off", |workflow| workflow["active"] = false.into());
    let url = format!("{}/api/v1/", n8n.server.url);
    let ran = audit(&url, KEY, &["--json"]).await;
    let expected = json!({
        "Handler": [], "Good": [], "Bare": ["no_retry"], "Unheard": ["failures_not_saved", "no_error_workflow"],
        "Branching": ["loose_error_output"], "Wired": [],
        "Orphan": ["broken_error_workflow", "loose_error_output"], "Unsaved": ["successes_not_saved", "broken_error_workflow"],
    });
    assert_eq!((ran.code, problems(&ran)), (Some(0), expected));

    n8n.publish("dead", "Dead", &[cron("0 3 * * *")]);
    n8n.edit("dead", |workflow| {
        workflow["activeVersion"] = json!({"nodes": workflow["nodes"], "createdAt": "2020-01-01T00:00:00Z"})
    });
    n8n.list(1, "dead", "trigger", "success", "03:00");
    n8n.data().executions.get_mut(&1).unwrap()["startedAt"] = "2020-01-02T03:00:00Z".into();
    let said = audit(&url, KEY, &[]).await.failed();
    assert_has!(
        said,
        "dead     Dead",
        "03:00",
        "no run for 2020-01-03 03:00:00 UTC",
        "Fix: Unpublish it",
        "1 dead trigger"
    );
    assert_has!(said, "is not published. Publish it.\n  Unsaved", "safe to repeat.\n  Bare (Call)");
    assert_has!(audit(&url, "wrong-key", &[]).await.failed(), "n8n is unreachable: HTTP 401");
}

#[tokio::test]
async fn a_jump_in_ids_does_not_hide_a_dead_trigger_and_a_missing_scope_is_named() {
    let n8n = N8n::start().await;
    let now = flowwatch::clock::Clock::system().now();
    let ago = |length: &str| json!(now - crate::support::span(length));
    n8n.publish("w1", "Dead", &[cron("0 * * * *")]);
    n8n.publish("w2", "Busy", &[webhook()]);
    n8n.edit("w1", |workflow| {
        let version = &mut workflow["activeVersion"];
        version["createdAt"] = ago("9d");
        version["workflowPublishHistory"] = json!([{"event": "activated", "createdAt": ago("9d")}]);
    });
    for (id, workflow, at) in [(1, "w1", ago("3d")), (5000, "w2", ago("1m"))] {
        n8n.list(id, workflow, "trigger", "success", "09:00");
        let mut data = n8n.data();
        let execution = data.executions.get_mut(&id).unwrap();
        execution["startedAt"] = at.clone();
        execution["stoppedAt"] = at;
    }
    assert_eq!(problems(&audit(&n8n.server.url, KEY, &["--json"]).await)["Dead"][0], "dead_trigger");
    let forbidden = crate::support::fake::Answer::new(403, json!({"message": "Forbidden"}));
    n8n.data().meddle = Some(Box::new(move |_, path| path.contains("/workflows/").then(|| forbidden.clone())));
    assert_has!(audit(&n8n.server.url, KEY, &[]).await.failed(), "lacks the scope workflow:read");
}

#[tokio::test]
async fn what_is_broken_comes_first_and_advice_is_given_once_within_100_columns() {
    let n8n = N8n::start().await;
    let now = json!(flowwatch::clock::Clock::system().now());
    for index in 0..33 {
        let name = format!("Flow {index:02} {}", "同期 with a very long name ".repeat(index % 5));
        n8n.publish(&format!("w{index}"), &name, &[webhook(), node("Call", "httpRequest", json!({}))]);
        for run in 0..10 {
            let id = (index * 10 + run + 1) as u64;
            let failed = index == 30 || (index == 20 && run % 2 == 0) || (index == 10 && run == 0);
            n8n.list(id, &format!("w{index}"), "webhook", if failed { "error" } else { "success" }, "09:00");
            for time in ["startedAt", "stoppedAt"] {
                n8n.data().executions.get_mut(&id).unwrap()[time] = now.clone();
            }
        }
    }
    let said = audit(&n8n.server.url, KEY, &[]).await.ok();
    let lines: Vec<_> = said.lines().collect();
    assert_eq!(lines[0], "n8n: 33 active workflows, 2 broken now, 0 dead triggers.");
    assert!(lines[2].starts_with("Flow 30 http"), "{said}");
    assert_has!(lines[3], "its last 10 runs failed. Update contact: Your request is invalid");
    let row = |name| *lines.iter().find(|line| line.contains(name) && line.contains("% of")).unwrap();
    assert_has!(row("Flow 30"), "failing", " 0% of 10");
    assert_has!(row("Flow 20"), "flaky", "50% of 10");
    assert_has!(row("Flow 10"), "ok  ", "90% of 10");
    assert_eq!(said.matches("Retry On Fail").count(), 1);
    assert!(!said.contains("at risk") && !said.contains("error-handler") && lines.len() < 65, "{said}");
    assert!(lines.iter().all(|line| unicode_width::UnicodeWidthStr::width(*line) <= 100), "{said}");
}
