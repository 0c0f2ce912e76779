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
    let (n8n, http) = (N8n::start().await, node("Call", "httpRequest", json!({})));
    let mut loose = http.clone();
    loose["onError"] = "continueErrorOutput".into();
    for (name, only_node, settings) in [
        ("Handler", node("On error", "errorTrigger", json!({})), json!({})),
        ("Off", node("On error", "errorTrigger", json!({})), json!({})),
        ("Good", webhook(), json!({"errorWorkflow": "Handler"})),
        ("Bare", http, json!({})),
        ("Orphan", loose, json!({"errorWorkflow": "gone"})),
        ("Unsaved", cron("* * * * *"), json!({"errorWorkflow": "Off", "saveDataSuccessExecution": "none"})),
    ] {
        n8n.publish(name, name, &[only_node]);
        n8n.edit(name, |workflow| workflow["settings"] = settings);
    }
    n8n.edit("Off", |workflow| workflow["active"] = false.into());
    let url = format!("{}/api/v1/", n8n.server.url);
    let ran = audit(&url, KEY, &["--json"]).await;
    let expected = json!({
        "Handler": [], "Good": [], "Bare": ["no_error_workflow", "no_retry"],
        "Orphan": ["broken_error_workflow", "loose_error_output"], "Unsaved": ["broken_error_workflow", "successes_not_saved"],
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
    assert_has!(said, "\"Off\", is not published", "no retry in \"Call\"");
    assert_has!(audit(&url, "wrong-key", &[]).await.failed(), "n8n is unreachable: HTTP 401");
}
