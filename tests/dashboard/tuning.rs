//! In Chromium, at a phone's width: tuning a workflow, and adding a job.

use serde_json::json;

use super::browser::arrive;
use crate::support::{
    client::Reply,
    database::Backend::Sqlite,
    n8n::{N8n, sample},
    visitor::Visitor,
    world::World,
};

/// An n8n with the workflow of a captured run in which the node `Empty` gave no items.
async fn with_a_workflow() -> (N8n, World, String) {
    let n8n = N8n::start().await;
    let capture = sample("n8n/execution-zero-items");
    let nodes = capture["workflowData"]["nodes"].as_array().unwrap();
    n8n.publish("w1", "Sync", nodes);
    n8n.list(1, "w1", "webhook", "success", "08:59");
    let mut world = World::start(Sqlite, &n8n.config("")).await;
    world.alerts().await;
    (n8n, world, nodes.last().unwrap()["name"].as_str().unwrap().into())
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_workflow_gets_a_least_count_from_one_of_its_nodes() {
    let (n8n, mut world, node) = with_a_workflow().await;
    let (browser, root, server) = arrive(&world, "").await;
    browser.resize(380).await;
    browser.click("Sync").await;
    browser.click("Change the rules").await;
    browser.click(&node).await;
    browser.fill("expect.min", "1").await;
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth").await, true);
    browser.click("Save the rules").await;
    browser.shows("the dashboard").await;
    browser.open(&format!("{root}export")).await;
    let export = browser.shows("expect.min = 1").await;
    assert_has!(export, format!("expect.node = \"{node}\""), r#"n8n = { instance = "prod", workflow = "w1" }"#);
    assert_eq!(browser.errors().await, json!([]));

    drop((browser, server));
    world.restart_after("1s").await;
    n8n.replay(2, "w1", "zero-items", "09:00:10");
    world.pass("1m").await;
    assert_has!(world.told(&["Sync has a wrong count"]).await, "at least 1 item");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_cron_job_is_added_and_gets_its_line_to_paste() {
    let world = World::start(Sqlite, "timezone = 'Europe/Berlin'").await;
    let (browser, root, _server) = arrive(&world, "").await;
    browser.resize(380).await;
    browser.click("add a monitor").await;
    browser.fill("name", "Nightly backup").await;
    browser.fill("cron", "0 3 * *").await;
    browser.shows("cron: ").await;
    browser.press(" 2-5").await;
    assert_has!(browser.shows("Tue 2027-01-05 03:00:00 CET").await, "Thu 2027-01-07 03:00:00 CET");
    browser.click("Add it, and show its ping line").await;
    browser.click("Show the token").await;
    let page = browser.shows("Hide the token").await;
    let line = page.lines().find(|line| line.starts_with("0 3 * * 2-5 ")).unwrap();
    let (_, address) = line.split('"').nth(1).unwrap().split_once("/ping/").unwrap();
    Reply::of(world.request(reqwest::Method::GET, &format!("/ping/{address}"))).await.ok();
    assert_eq!(world.status("monitors/nightly-backup").await, "ok");

    browser.open(&format!("{root}monitors/nightly-backup")).await;
    browser.click("Pause").await;
    browser.click("Resume").await;
    browser.shows("Deadline").await;
    browser.click("Delete…").await;
    browser.click("Delete it").await;
    browser.shows("Nothing is watched yet").await;
}

#[tokio::test]
async fn a_workflows_rules_change_at_once_and_its_own_schedule_outranks_the_defaults() {
    let (n8n, world, _) = with_a_workflow().await;
    let daily = json!({"rule": {"interval": [{"field": "cronExpression", "expression": "0 3 * * *"}]}});
    n8n.publish(
        "w2",
        "Daily",
        &[json!({"name": "At 3", "type": "n8n-nodes-base.scheduleTrigger", "typeVersion": 1.2, "parameters": daily})],
    );
    world.reload(&n8n.config("[[defaults]]\nmatch = 'tag:prod'\nevery = '1h'\ntags = 'all'")).await;
    world.settle().await;
    let own = world.get("monitors/daily").await;
    assert_has!(own["schedule"], "0 3 * * *");
    assert_eq!(own["tags"], json!(["all", "prod"]));
    assert_eq!(world.patch("monitors/daily", json!({"every": "2d"})).await["schedule"], "every 2d");
    world.pass("1m").await;
    assert_eq!(world.get("monitors/daily").await["schedule"], "every 2d");
    assert_eq!(world.patch("monitors/daily", json!({"every": null})).await["schedule"], own["schedule"]);
    let unknown = world.call(reqwest::Method::PATCH, "monitors/daily", json!({"expect.node": "At 4"})).await;
    assert_has!(unknown.text, "must be one of the workflow's nodes: At 3");
}

#[tokio::test]
async fn the_rules_form_changes_only_what_its_user_changed() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'\nevery = '1h'").await;
    let visitor = Visitor::admin(&world).await;
    let page = visitor.page("monitors/job").await;
    assert_has!(page, r#"name="every" value="" placeholder="1h" disabled"#, "is set in the file");
    let blank = page.split_once(r#"name="seen.grace" value=""#).unwrap().1.split_once('"').unwrap().0;
    let form = |grace, tolerate| {
        [("grace", grace), ("seen.grace", blank), ("tolerate", tolerate), ("seen.tolerate", blank), ("rules", "save")]
    };
    for _click in 0..2 {
        visitor.submit("monitors/job/rules", &form("90m", "")).await;
    }
    visitor.submit("monitors/job/rules", &form("", "2")).await;
    let clash = visitor.post("monitors/job/rules", &form("5m", "")).await;
    assert_eq!(clash.status, 409);
    assert_has!(
        clash.text,
        "<details open>",
        r#"name="grace" value="5m""#,
        "changed this to:<pre tabindex=\"0\">1h 30m"
    );
    assert_has!(
        visitor.page("export").await,
        "grace = &quot;1h 30m&quot;\ntolerate = 2",
        "has a table for this monitor"
    );
}

#[tokio::test]
async fn an_interval_from_an_older_page_does_not_remove_a_colleagues_cron() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'").await;
    let visitor = Visitor::admin(&world).await;
    let page = visitor.page("monitors/job").await;
    let blank = page.split_once(r#"name="seen.cron" value=""#).unwrap().1.split_once('"').unwrap().0;
    let form = |every, cron| [("every", every), ("seen.every", blank), ("cron", cron), ("seen.cron", blank)];
    for _click in 0..2 {
        visitor.submit("monitors/job/rules", &form("", "0 3 * * *")).await;
    }
    let clash = visitor.post("monitors/job/rules", &form("1h", "")).await;
    assert_has!(clash.text, "a change was made to the schedule", r#"name="every" value="1h""#);
    assert_has!(world.get("monitors/job").await["schedule"], "0 3 * * *");
}

#[tokio::test]
async fn a_workflows_failure_shows_who_was_told() {
    let (n8n, world, _) = with_a_workflow().await;
    n8n.replay(2, "w1", "failed", "09:00:10");
    world.pass("1m").await;
    assert_has!(Visitor::admin(&world).await.page("incidents/1").await, "slack</strong> accepted it at");
}

#[tokio::test]
async fn a_lower_count_is_accepted_as_normal_from_its_page() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'Job'\nexpect.max_drop = '50%'").await;
    let visitor = Visitor::admin(&world).await;
    for total in [100, 100, 100, 100, 100, 10] {
        world.ping(&format!("job?total={total}")).await;
    }
    for page in ["monitors/job", "incidents/1"] {
        assert_has!(visitor.page(page).await, "incidents/1/accept", "This is normal");
    }
    for _click in 0..2 {
        visitor.submit("incidents/1/accept", &[]).await;
    }
    world.ping("job?total=10").await;
    assert_eq!(world.status("monitors/job").await, "ok");

    world.ping("job/fail").await;
    world.ping("job?total=10").await;
    assert_has!(visitor.post("incidents/2/accept", &[]).await.text, "incident 2 is already resolved");
}
