//! What an alert says of the cause: the publishing, the credential, the callers, and what failed inside a green run.

use serde_json::{Value, json};

use super::{N8n, at, node, sample, watch, webhook};
use crate::support::{
    database::{self, Backend::Sqlite},
    world::World,
};

const FAILED: &str = "Workflow Failed";

/// Workflows named `Flow 0` and so on, with the ids `w0` and so on.
async fn flows(count: usize) -> N8n {
    let n8n = N8n::start().await;
    (0..count).for_each(|index| n8n.publish(&format!("w{index}"), &format!("Flow {index}"), &[webhook()]));
    n8n.list(1, "w0", "webhook", "success", "08:00");
    n8n
}

fn edit_run(n8n: &N8n, id: u64, change: impl FnOnce(&mut Value)) {
    change(n8n.data().executions.get_mut(&id).unwrap());
}

fn fail(n8n: &N8n, id: u64, workflow: &str, time_of_day: &str, error: Value) {
    n8n.list(id, workflow, "webhook", "error", time_of_day);
    edit_run(n8n, id, |run| run["data"]["resultData"]["error"] = error);
}

fn refused(credential: &str, description: &str) -> Value {
    let node = json!({"credentials": {"httpHeaderAuth": {"id": format!("id of {credential}"), "name": credential}}});
    json!({"message": "Authorization failed - please check your credentials", "description": description, "httpCode": "401", "node": node})
}

fn publish(n8n: &N8n, version: &str, time_of_day: &str, nodes: &[Value]) {
    n8n.publish("w0", "Flow 0", nodes);
    n8n.edit("w0", |workflow| {
        let published = &mut workflow["activeVersion"];
        published["versionId"] = version.into();
        published["authors"] = "Ada Lovelace".into();
        published["workflowPublishHistory"] = json!([{"createdAt": at(time_of_day)}]);
    });
}

/// A green run in which an agent calls its tool once, with this error or with none.
fn agent_run(n8n: &N8n, id: u64, time_of_day: &str, error: Value) {
    n8n.list(id, "w0", "webhook", "success", time_of_day);
    let passes =
        json!({"Save lead": [{"source": [{"previousNode": "Agent"}], "error": error, "data": {"ai_tool": [[]]}}]});
    edit_run(n8n, id, |run| {
        run["data"] = json!({"resultData": {"runData": passes}});
        run["workflowData"] = json!({"nodes": [node("Save lead", "httpRequestTool", json!({}))]});
    });
}

async fn with_an_agent(more: &str) -> (N8n, World) {
    let n8n = flows(1).await;
    n8n.publish("w0", "Leads", &[webhook(), node("Save lead", "httpRequestTool", json!({}))]);
    let (world, _) = watch(Sqlite, &n8n, more).await;
    (n8n, world)
}

on_both! {
    async fn an_alert_says_what_was_published_since_the_last_good_run(backend) {
        let n8n = flows(1).await;
        let step = |name, code| node(name, "code", json!({"jsCode": code}));
        publish(&n8n, "v1", "07:00", &[webhook(), step("Map", "a"), step("Old", "a"), step("Moved", "a")]);
        let (mut world, _) = watch(backend, &n8n, "").await;
        let mut moved = step("Moved", "a");
        moved["position"] = json!([500, 500]);
        publish(&n8n, "v2", "09:00:10", &[webhook(), step("Map", "marker-secret"), step("Old", "a"), moved.clone()]);
        world.rereads(&[]).await;
        world.restart_after("1s").await;
        world.told(&[]).await;
        publish(&n8n, "v3", "09:01:10", &[webhook(), step("Map", "marker-secret"), step("New", "a"), moved]);
        n8n.list(2, "w0", "webhook", "success", "09:01:11");
        n8n.list(3, "w0", "webhook", "error", "09:01:20");
        edit_run(&n8n, 3, |run| run["workflowVersionId"] = "v3".into());
        let told = world.polls(&[FAILED]).await;
        assert_has!(told, "Published at 2027-01-04 09:01:10 UTC by Ada Lovelace");
        assert_has!(told, "Changed: Map\nAdded: New\nRemoved or disabled: Old");
        if backend == Sqlite {
            database::execute(&world.setup.database, "PRAGMA wal_checkpoint(TRUNCATE)").await;
            let stored = std::fs::read(world.setup.database.trim_start_matches("sqlite://")).unwrap();
            assert!(!String::from_utf8_lossy(&stored).contains("marker-secret"));
        }
        n8n.list(4, "w0", "webhook", "success", "09:02:10");
        n8n.list(5, "w0", "webhook", "error", "09:02:20");
        assert!(!world.polls(&["Flow 0 has recovered", FAILED]).await.contains("Published"));
    }

    async fn a_refused_credential_is_told_once_and_then_for_all_the_others_together(backend) {
        let n8n = flows(4).await;
        let (mut world, _) = watch(backend, &n8n, "").await;
        for (id, workflow, description) in [(2, "w0", "expired"), (3, "w1", "revoked"), (4, "w2", "no good")] {
            fail(&n8n, id, workflow, &format!("09:00:1{id}"), refused("CRM key", description));
        }
        fail(&n8n, 5, "w3", "09:00:20", refused("Mail key", "unknown user"));
        assert_has!(world.polls(&[FAILED, FAILED]).await, "Credential: CRM key", "Credential: Mail key");
        world.restart_after("1s").await;
        let told = world.told_after("44s", &["The credential CRM key was refused in 3 workflows"]).await;
        assert_has!(told, "Flow 1: Update contact", "Flow 2: Update contact", "Told already:\nFlow 0");
        n8n.list(6, "w1", "webhook", "success", "09:02");
        world.polls(&["Flow 1 has recovered"]).await;
    }
}

#[tokio::test]
async fn twenty_workflows_that_fail_with_one_message_are_two_slack_messages_and_so_are_their_reminders() {
    let n8n = flows(20).await;
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    let before = world.setup.slack.texts().len();
    (0..20).for_each(|index| n8n.list(2 + index, &format!("w{index}"), "webhook", "error", "09:00:30"));
    world.polls(&[FAILED]).await;
    assert_has!(world.polls(&["20 workflows failed with the same error"]).await, "Flow 0", "Flow 7", "Flow 19");
    assert_eq!(world.setup.slack.texts().len() - before, 2);
    (0..20).for_each(|index| n8n.list(22 + index, &format!("w{index}"), "webhook", "error", "09:02:30"));
    world.polls(&[]).await;
    world.polls_at("10:00:50", &[]).await;
    world.polls(&[FAILED, "Reminder: 20 workflows failed with the same error"]).await;
}

#[tokio::test]
async fn a_story_holds_back_nothing_urgent_nothing_for_another_route_and_nothing_past_a_recovery() {
    let n8n = flows(4).await;
    let more =
        "[[monitor]]\nname = 'Flow 1'\nn8n = {}\nurgent = true\n[[route]]\nmatch = 'flow-2'\nwebhook.url = '${TARGET}'";
    let (mut world, _) = watch(Sqlite, &n8n, more).await;
    (0..4).for_each(|index| n8n.list(2 + index, &format!("w{index}"), "webhook", "error", &format!("09:00:1{index}")));
    n8n.list(6, "w3", "webhook", "success", "09:00:30");
    let told = world.polls(&[FAILED, FAILED, FAILED, FAILED, "Flow 3 has recovered"]).await;
    assert_has!(told, "Same cause as: Flow 0, Flow 1\n");
    world.polls(&[]).await;
}

#[tokio::test]
async fn a_sub_workflows_failure_names_its_callers() {
    let n8n = flows(4).await;
    for (id, name, chosen) in [("w1", "Billing", json!("w0")), ("w2", "Shipping", json!({"__rl": true, "value": "w0"}))]
    {
        n8n.publish(id, name, &[webhook(), node("Call", "executeWorkflow", json!({"workflowId": chosen}))]);
    }
    let (mut world, _) = watch(Sqlite, &n8n, "").await;
    n8n.list(2, "w0", "integrated", "error", "09:00:10");
    assert_has!(world.polls(&[FAILED]).await, "It is called by Billing, Shipping.");
}

#[tokio::test]
async fn a_tool_whose_credential_is_refused_is_one_alert_that_hides_no_later_failure() {
    let (n8n, mut world) = with_an_agent("").await;
    agent_run(&n8n, 2, "09:00:10", refused("CRM key", "expired"));
    agent_run(&n8n, 3, "09:00:20", refused("CRM key", "expired"));
    assert_has!(world.polls(&["Leads: Save lead failed in a green run"]).await, "Credential: CRM key", "expired");
    let error = &world.list("errors").await[0];
    assert_eq!(json!([error["swallowed"], error["class"], error["count"]]), json!([true, "auth", 2]));
    assert_eq!(world.status("monitors/leads").await, "ok");
    n8n.list(4, "w0", "webhook", "error", "09:01:10");
    assert_has!(world.polls(&[FAILED]).await, "HTTP 422: Validation failed");
}

#[tokio::test]
async fn max_failed_counts_a_tools_calls_and_then_speaks_for_them() {
    let (n8n, mut world) = with_an_agent("[[monitor]]\nname = 'Leads'\nn8n = {}\nexpect.max_failed = 0").await;
    agent_run(&n8n, 2, "09:00:10", refused("CRM key", "expired"));
    assert_has!(world.polls(&["Leads has a wrong count"]).await, "Save lead: Authorization failed");
}

#[tokio::test]
async fn another_swallowed_failure_is_told_only_in_its_third_run_in_a_row() {
    let (n8n, mut world) = with_an_agent("").await;
    for (id, fails) in (2..).zip([true, true, false, true, true]) {
        agent_run(&n8n, id, "09:00:10", json!(fails.then(|| json!({"message": "no such lead"}))));
        world.polls(&[]).await;
    }
    assert_eq!(world.list("errors").await[0]["count"], 4);
    assert_has!(world.get("digest").await["swallowed_items"]["lines"][0], "Save lead: no such lead");
    agent_run(&n8n, 7, "09:05:10", json!({"message": "no such lead"}));
    assert_has!(world.polls(&["Leads: Save lead failed in a green run"]).await, "every time in the last 3 runs");
}

#[tokio::test]
async fn redacted_data_is_not_taken_for_clean() {
    for (tuning, titles) in [("", &[][..]), ("expect.max_failed = 0", &["Leads has a wrong count"])] {
        let (n8n, mut world) = with_an_agent(&format!("[[monitor]]\nname = 'Leads'\nn8n = {{}}\n{tuning}")).await;
        agent_run(&n8n, 2, "09:00:10", json!(null));
        edit_run(&n8n, 2, |run| run["data"]["redactionInfo"] = json!({"isRedacted": true}));
        world.polls(titles).await;
        assert_has!(world.get("digest").await["swallowed_items"]["lines"][0], "n8n redacts");
        fail(&n8n, 3, "w0", "09:01:10", json!(null));
        edit_run(&n8n, 3, |run| {
            run["data"]["redactionInfo"] = json!({"isRedacted": true});
            run["data"]["resultData"]["redactedError"] = json!({"type": "NodeApiError", "httpCode": "401"});
        });
        assert_has!(world.polls(&[FAILED]).await, "n8n redacts its error", "Renew the credential");
    }
}

#[tokio::test]
async fn a_failed_agent_behind_a_false_branch_files_the_item_that_it_was_given() {
    let (n8n, mut world) = with_an_agent("[[monitor]]\nname = 'Leads'\nn8n.dead_letters = true").await;
    let mut agent = node("Agent", "agent", json!({}));
    agent["onError"] = "continueRegularOutput".into();
    n8n.list(2, "w0", "webhook", "success", "09:00:10");
    edit_run(&n8n, 2, |run| {
        run["workflowData"] = json!({"nodes": [agent], "connections": {"If": {"main": [[], [{"node": "Agent"}]]}}});
        run["data"] = json!({"resultData": {"runData": {
            "If": [{"data": {"main": [[{"json": {"id": "good"}}], [{"json": {"id": "bad"}}]]}}],
            "Agent": [{
                "source": [{"previousNode": "If", "previousNodeOutput": 0}],
                "data": {"main": [[{"json": {"error": "no answer"}, "pairedItem": {"item": 0}}]]},
            }],
        }}});
    });
    world.polls(&["Leads: 1 new dead letter"]).await;
    assert_eq!(world.list("dead-letters").await[0]["item_id"], "bad");
}

#[tokio::test]
async fn an_empty_account_is_permanent_even_where_n8n_words_it_as_a_rate_limit() {
    let world = World::start(Sqlite, "").await;
    let mut body = sample("error-trigger/http-429");
    body["execution"]["error"]["context"]["data"] = json!({"error": {"code": "insufficient_quota"}});
    world.report("errors", body).await.ok();
    assert_eq!(world.list("errors").await[0]["class"], "permanent");
}
