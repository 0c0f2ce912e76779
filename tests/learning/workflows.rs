//! Learning on n8n workflows, against a fake whose executions have data.

use flowwatch::{
    domain::{
        learning::nodes::Step,
        time::{Span, Time},
    },
    n8n::run_data::RunData,
};
use serde_json::{Value, json};

use crate::support::{
    database::Backend,
    fake::Answer,
    n8n::{N8n, sample},
    span, time,
    visitor::Visitor,
    world::{START, World},
};

const MARKER: &str = "zebra-7c1f";

/// What a run of the workflow "Trigger, Get tasks, Filter, Build report" is like.
#[derive(Clone, Copy)]
pub struct Run {
    pub items: usize,
    pub passed: usize,
    pub status_field: &'static str,
    pub ms: i64,
    pub tokens: i64,
    /// The name of the second node, whose id stays the same.
    pub source: &'static str,
}

pub const HEALTHY: Run =
    Run { items: 25, passed: 22, status_field: "status", ms: 2000, tokens: 0, source: "Get tasks" };
pub const EMPTY: Run = Run { items: 0, passed: 0, ..HEALTHY };

fn nodes(trigger: &str, source: &str) -> Vec<Value> {
    let node = |id: &str, name: &str, kind: &str, parameters: Value| json!({"id": id, "name": name, "type": format!("n8n-nodes-base.{kind}"), "typeVersion": 1, "parameters": parameters});
    vec![
        node("1", "Trigger", trigger, json!({})),
        node("2", source, "httpRequest", json!({})),
        node("3", "Filter", "filter", json!({})),
        node("4", "Build report", "set", json!({"value": "={{ $json.status }}"})),
    ]
}

pub fn add_run(n8n: &N8n, workflow: &str, at: Time, run: Run) {
    let item = |number| json!({"json": {run.status_field: MARKER, format!("{MARKER}-{number}-{}", at.0): 1}});
    let pass = |items: usize, ms: i64, from: &str| {
        let source = [json!({"previousNode": from})];
        json!([{"executionTime": ms, "source": source, "data": {"main": [(0..items).map(item).collect::<Vec<_>>()]}}])
    };
    let answer = json!([[{"json": {"tokenUsage": {"totalTokens": run.tokens}}}]]);
    let mut passes = json!({
        "Trigger": [{"data": {"main": [[{"json": {"body": MARKER}}]]}}],
        run.source: pass(run.items, run.ms, "Trigger"),
        "Model": [{"data": {"ai_languageModel": answer}}],
    });
    if run.items > 0 {
        passes["Filter"] = pass(run.passed, 1, run.source);
    }
    if run.passed > 0 {
        passes["Build report"] = pass(run.passed, 1, "Filter");
    }
    let to = |name: &str| json!({"main": [[{"node": name}]]});
    let connections = json!({"Trigger": to(run.source), run.source: to("Filter"), "Filter": to("Build report")});
    let mut data = n8n.data();
    let id = data.executions.len() as u64 + 1;
    let execution = json!({
        "id": id.to_string(), "workflowId": workflow, "mode": "webhook", "status": "success",
        "startedAt": at - Span(run.ms), "stoppedAt": at,
        "data": {"resultData": {"runData": passes}},
        "workflowData": {"nodes": nodes("webhook", run.source), "connections": connections},
    });
    data.executions.insert(id, execution);
}

/// An n8n whose workflow "Tasks" has run every `interval` for nine days, up to `ago` before the test starts.
pub async fn with_history(trigger: &str, interval: &str, ago: &str, run: impl Fn(i64) -> Run) -> N8n {
    let n8n = N8n::start().await;
    n8n.publish("w", "Tasks", &nodes(trigger, "Get tasks"));
    for before in (0..Span::days(9).0 / span(interval).0).rev() {
        add_run(&n8n, "w", time(START) - span(ago) - span(interval) * before, run(before));
    }
    n8n
}

/// An agent that has connected and read the history.
async fn connected(backend: Backend, n8n: &N8n, more: &str) -> World {
    let mut world = World::start(backend, &n8n.config(more)).await;
    world.pass("6m").await;
    world.told(&["prod is connected: watching 1 workflow"]).await;
    world
}

impl World {
    /// The workflow runs an hour later, and the next poll must tell `titles`.
    async fn runs(&mut self, n8n: &N8n, run: Run, titles: &[&str]) -> String {
        self.move_clock(self.clock.now() + span("1h")).await;
        add_run(n8n, "w", self.clock.now(), run);
        self.told(titles).await
    }

    async fn polls_after(&mut self, length: &str, titles: &[&str]) -> String {
        self.move_clock(self.clock.now() + span(length)).await;
        self.told(titles).await
    }
}

fn reads(n8n: &N8n, skip: usize) -> usize {
    n8n.requests(skip).iter().filter(|path| path.contains("includeData")).count()
}

on_both! {
    async fn each_silent_failure_is_one_alert_that_names_the_node_and_one_recovery(backend) {
        let n8n = with_history("webhook", "2h", "0s", |_| HEALTHY).await;
        let mut world = connected(backend, &n8n, "").await;
        let recovered = &["Tasks has recovered"];

        let alert = world.runs(&n8n, EMPTY, &["Tasks is running empty"]).await;
        assert_has!(alert, "Get tasks gave no items in 1 run", "It usually gives about 25.");
        assert_has!(world.setup.slack.accepted().last().unwrap(), "/workflow/w/executions/109");
        assert_has!(world.setup.slack.titles().last().unwrap(), "Tasks is running empty: Get tasks gave no items");
        world.runs(&n8n, EMPTY, &[]).await;
        world.runs(&n8n, HEALTHY, recovered).await;

        let alert = world.runs(&n8n, Run { passed: 0, ..HEALTHY }, &["Tasks is running empty"]).await;
        assert_has!(alert, "Filter gave no items");
        world.runs(&n8n, HEALTHY, recovered).await;

        let renamed = Run { status_field: "task_status", ..HEALTHY };
        world.runs(&n8n, renamed, &[]).await;
        let alert = world.runs(&n8n, renamed, &["Tasks has lost a field"]).await;
        assert_has!(alert, "no longer gives `status`, which Build report uses", "New: `task_status`.");
        world.restart_after("1s").await;
        world.runs(&n8n, renamed, &[]).await;
        world.runs(&n8n, HEALTHY, recovered).await;

        let slow = Run { ms: 25_000, ..HEALTHY };
        world.runs(&n8n, slow, &[]).await;
        world.runs(&n8n, slow, &[]).await;
        let alert = world.runs(&n8n, slow, &["Tasks is slow"]).await;
        assert_has!(alert, "the last 3 runs took about 25s, against 2s", "Most of it is in Get tasks.");
        world.runs(&n8n, HEALTHY, recovered).await;

        world.polls_after("3h", &[]).await;
        assert_has!(world.polls_after("8h", &["Tasks is quiet"]).await, "no run since", "its sender is still sending");
        world.runs(&n8n, HEALTHY, recovered).await;
    }
}

#[tokio::test]
async fn the_first_message_says_how_each_is_judged_and_one_that_is_already_quiet_is_told() {
    let n8n = with_history("webhook", "2h", "2d", |_| HEALTHY).await;
    n8n.publish("young", "Young", &nodes("webhook", "Get tasks"));
    add_run(&n8n, "young", time("2027-01-03T09:00Z"), HEALTHY);
    n8n.publish("timed", "Timed", &nodes("scheduleTrigger", "Get tasks"));
    n8n.edit("timed", |workflow| {
        workflow["activeVersion"]["nodes"][0]["parameters"] = json!({"rule": {"interval": [{"field": "months"}]}});
    });
    let mut world = World::start(Backend::Sqlite, &n8n.config("")).await;
    let told = world.told(&["prod is connected: watching 3 workflows", "Tasks is quiet"]).await;
    assert_has!(told, "1 by schedule, 1 by rhythm, 1 not yet", "Young: event-driven, learning until 2027-01-10 09:00");
    assert_eq!(reads(&n8n, 0), 20);
    let page = Visitor::admin(&world).await.page("monitors/young").await;
    assert_has!(page, "still learning", "2027-01-10 09:00");
}

#[tokio::test]
async fn error_workflows_sub_workflows_and_those_that_do_not_learn_are_never_quiet() {
    for (trigger, more) in [("errorTrigger", ""), ("executeWorkflowTrigger", ""), ("webhook", "learn = false")] {
        let n8n = with_history(trigger, "6h", "3d", |_| HEALTHY).await;
        connected(Backend::Sqlite, &n8n, more).await.polls_after("3d", &[]).await;
        assert_eq!(reads(&n8n, 0) == 0, !more.is_empty());
    }
}

#[tokio::test]
async fn the_time_that_n8n_was_down_or_the_workflow_was_off_is_no_silence() {
    let n8n = with_history("webhook", "2h", "0s", |_| HEALTHY).await;
    let mut world = connected(Backend::Sqlite, &n8n, "").await;
    n8n.data().outage = Some(Answer::new(503, "down"));
    world.pass("3m").await;
    world.told(&["prod is unreachable"]).await;
    world.polls_after("20h", &[]).await;
    n8n.data().outage = None;
    world.polls_after("1m", &["prod has recovered"]).await;
    world.polls_after("1h", &[]).await;

    n8n.edit("w", |workflow| workflow["active"] = false.into());
    world.polls_after("8h", &["Tasks is inactive"]).await;
    n8n.edit("w", |workflow| workflow["active"] = true.into());
    world.polls_after("10h", &["Tasks has recovered"]).await;
    world.polls_after("1h", &[]).await;
    world.polls_after("10h", &["Tasks is quiet"]).await;
}

#[tokio::test]
async fn a_machine_that_was_off_with_both_on_it_leaves_no_silence() {
    let n8n = with_history("webhook", "2h", "0s", |_| HEALTHY).await;
    let mut world = connected(Backend::Sqlite, &n8n, "").await;
    for _ in 0..2 {
        // Its last run came after the last poll.
        add_run(&n8n, "w", world.clock.now() + span("10s"), HEALTHY);
        world.restart_after("2d").await;
        world.told(&[]).await;
        world.polls_after("1h", &[]).await;
    }
    world.polls_after("12h", &["Tasks is quiet"]).await;
}

#[tokio::test]
async fn a_silence_counts_while_flowwatch_is_away_if_n8n_ran_other_workflows() {
    let n8n = with_history("webhook", "2h", "0s", |_| HEALTHY).await;
    n8n.publish("another", "Another", &nodes("webhook", "Get tasks"));
    let mut world = World::start(Backend::Sqlite, &n8n.config("")).await;
    world.pass("6m").await;
    world.told(&["prod is connected: watching 2 workflows"]).await;
    for hour in 1..48 {
        add_run(&n8n, "another", world.clock.now() + Span::hours(hour), HEALTHY);
    }
    world.restart_after("2d").await;
    world.told(&["Tasks is quiet"]).await;
}

#[tokio::test]
async fn the_first_empty_run_after_an_outage_is_no_fault() {
    let n8n = with_history("webhook", "3h", "0s", |before| if before % 3 == 0 { HEALTHY } else { EMPTY }).await;
    let mut world = connected(Backend::Sqlite, &n8n, "").await;
    world.runs(&n8n, EMPTY, &[]).await;
    n8n.data().outage = Some(Answer::new(503, "down"));
    world.pass("3m").await;
    world.told(&["prod is unreachable"]).await;
    world.move_clock(world.clock.now() + span("3d")).await;
    n8n.data().outage = None;
    add_run(&n8n, "w", world.clock.now(), EMPTY);
    world.told(&["prod has recovered"]).await;
}

#[tokio::test]
async fn with_more_busy_workflows_than_reads_each_has_its_turn() {
    let n8n = N8n::start().await;
    let ids: Vec<_> = (10..32).map(|number| format!("w{number}")).collect();
    for id in &ids {
        n8n.publish(id, id, &nodes("webhook", "Get tasks"));
    }
    for days in (0..9).rev() {
        ids.iter().for_each(|id| add_run(&n8n, id, time(START) - Span::days(days), HEALTHY));
    }
    let mut world = World::start(Backend::Sqlite, &n8n.config("")).await;
    world.pass("11m").await;
    world.told(&["prod is connected: watching 22 workflows"]).await;
    for minute in 0..6 {
        world.move_clock(world.clock.now() + span("1m")).await;
        for id in &ids {
            add_run(&n8n, id, world.clock.now(), if id == "w31" && minute >= 2 { EMPTY } else { HEALTHY });
        }
        world.settle().await;
    }
    world.told(&["w31 is running empty"]).await;
}

#[tokio::test]
async fn a_renamed_node_keeps_what_was_learned_and_accept_ends_each_kind() {
    let n8n = with_history("webhook", "2h", "0s", |_| HEALTHY).await;
    let mut world = connected(Backend::Sqlite, &n8n, "").await;
    let renamed = Run { source: "Fetch", status_field: "state", ..HEALTHY };
    world.runs(&n8n, renamed, &[]).await;
    assert_has!(world.runs(&n8n, renamed, &["Tasks has lost a field"]).await, "Fetch no longer gives");
    world.accept_as_normal("Tasks").await;
    let empty = Run { items: 0, passed: 0, ..renamed };
    world.runs(&n8n, renamed, &[]).await;
    world.runs(&n8n, empty, &["Tasks is running empty"]).await;
    world.accept_as_normal("Tasks").await;
    for run in [[empty; 16], [renamed; 16]].concat().into_iter().chain([empty, empty, renamed]) {
        world.runs(&n8n, run, &[]).await;
    }
}

#[tokio::test]
async fn a_busy_workflow_is_sampled_and_the_other_runs_are_read_before_an_alert() {
    let n8n = with_history("webhook", "2h", "0s", |_| HEALTHY).await;
    let mut world = connected(Backend::Sqlite, &n8n, "").await;
    let busy_minute = async |world: &mut World, runs: &[Run], titles: &[&str]| {
        let requests = n8n.requests(0).len();
        for (second, run) in (1..).zip(runs) {
            add_run(&n8n, "w", world.clock.now() + Span::secs(second), *run);
        }
        world.polls_after("1m", titles).await;
        reads(&n8n, requests)
    };
    assert_eq!(busy_minute(&mut world, &[HEALTHY; 40], &[]).await, 20);
    assert_eq!(busy_minute(&mut world, &[HEALTHY; 10], &[]).await, 1);
    // Every run that is sampled is empty, but not every run is.
    busy_minute(&mut world, &[HEALTHY, EMPTY], &[]).await;
    busy_minute(&mut world, &[EMPTY, HEALTHY, EMPTY, EMPTY, EMPTY], &[]).await;
    assert_eq!(busy_minute(&mut world, &[], &[]).await, 3);
    busy_minute(&mut world, &[], &[]).await;
    assert_eq!(world.status("monitors/tasks").await, "ok");
}

#[tokio::test]
async fn a_workflow_that_is_often_empty_is_told_when_its_runs_with_items_stop() {
    let n8n = with_history("webhook", "3h", "0s", |before| if before % 3 == 0 { HEALTHY } else { EMPTY }).await;
    let mut world = connected(Backend::Sqlite, &n8n, "").await;
    for _ in 0..16 {
        world.runs(&n8n, EMPTY, &[]).await;
    }
    for _ in 0..2 {
        world.move_clock(world.clock.now() + span("11h")).await;
        add_run(&n8n, "w", world.clock.now(), EMPTY);
        world.settle().await;
    }
    assert_has!(world.told(&["Tasks is running empty"]).await, "Get tasks gave no items", "their usual rhythm");
}

#[tokio::test]
async fn five_times_the_usual_tokens_are_a_surge() {
    let n8n = with_history("webhook", "6h", "0s", |_| Run { tokens: 1000, ..HEALTHY }).await;
    let mut world = connected(Backend::Sqlite, &n8n, "").await;
    world.runs(&n8n, Run { tokens: 10_000, ..HEALTHY }, &[]).await;
    let alert = world.runs(&n8n, Run { tokens: 10_000, ..HEALTHY }, &["Tasks has a surge"]).await;
    assert_has!(alert, "about 22,000 AI tokens in a day, against 4,000");
    let mut beyond_the_usual = 0;
    for month in ["last", "2027-01"] {
        let totals = world.get(&format!("reports/{month}")).await["totals"].clone();
        beyond_the_usual += totals["tokens"].as_i64().unwrap() - 1000 * totals["runs"].as_i64().unwrap();
    }
    assert_eq!(beyond_the_usual, 2 * 9000, "the reports have each run's tokens once");
}

#[tokio::test]
async fn the_page_shows_what_is_usual_and_no_value_is_kept() {
    let n8n = with_history("webhook", "2h", "0s", |_| HEALTHY).await;
    let mut world = connected(Backend::Sqlite, &n8n, "").await;
    let renamed = Run { status_field: "task_status", items: 1, passed: 1, ..HEALTHY };
    world.runs(&n8n, renamed, &[]).await;
    world.runs(&n8n, renamed, &["Tasks has lost a field"]).await;
    let page = Visitor::admin(&world).await.page("monitors/tasks").await;
    assert_has!(page, "heat-map", "Monday 09:00: usually 1.0; it ran", "Build report", "in one run", "This is normal");
    assert!(world.setup.has_on_disk("task_status") && !world.setup.has_on_disk(MARKER));
}

#[test]
fn an_outline_follows_the_flow_and_leaves_out_blank_items_and_error_outputs() {
    let outline = |capture: &str| {
        let text = sample(&format!("n8n/execution-{capture}")).to_string();
        let steps = RunData::parse(&text).unwrap().outline().unwrap().steps;
        let describe = |step: &Step| format!("{} {:?}", step.name, step.gave.as_ref().map(|shape| shape.items));
        steps.iter().map(describe).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(
        outline("zero-items-always-output"),
        "Schedule Trigger Some(1), Fetch orders Some(0), Write rows Some(0)"
    );
    assert_has!(outline("zero-items"), "Fetch orders Some(0), Write rows None");
    assert_has!(outline("loop"), "Loop (done) Some(3), Loop (loop) Some(3), Done Some(3), Work Some(3)");
    assert_eq!(
        outline("continue-error-output"),
        "Schedule Trigger Some(1), Load items Some(3), Update contact Some(2), Done Some(2)"
    );
}
