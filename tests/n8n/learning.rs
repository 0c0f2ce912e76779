//! The silent failures, on the real n8n and with no tuning.

use std::time::Duration;

use flowwatch::{clock::Clock, domain::time::Span};
use serde_json::{Value, json};

use super::lab::{Lab, hook, versioned};
use crate::support::{
    database::{self, Backend::Sqlite},
    eventually,
    fake::{Answer, Fake, Seen},
    setup::Setup,
    world::World,
};

const PORT: u16 = 25700;
const MARKER: &str = "zebra-7c1f";

/// n8n's own SQLite database, where `.ci/n8n` keeps it.
fn its_database() -> String {
    let default = format!("{}/.cache/n8n-lab", std::env::var("HOME").unwrap());
    let cache = std::env::var("N8N_LAB_CACHE").unwrap_or(default);
    format!("sqlite://{cache}/run-{PORT}/home/.n8n/database.sqlite")
}

/// A list of as many contacts as the path asks for, or a feed whose one entry is always new.
fn source(seen: &Seen) -> Answer {
    let Some(count) = seen.path.strip_prefix("/contacts/") else {
        let date = httpdate::fmt_http_date(std::time::SystemTime::now());
        let entry = format!("<item><title>{MARKER}</title><pubDate>{date}</pubDate></item>");
        return Answer::new(200, format!("<rss version=\"2.0\"><channel><title>News</title>{entry}</channel></rss>"));
    };
    let contacts = vec![json!({"email": MARKER}); count.parse().unwrap()];
    Answer::new(200, json!(contacts))
}

fn contacts(path: &str, source: &Fake) -> Vec<Value> {
    let url = format!("={}/contacts/{{{{ $json.body.count }}}}", source.url);
    let as_json = json!({"response": {"response": {"responseFormat": "json"}}});
    let condition = json!({"value1": "={{ $('Webhook').first().json.body.pass }}", "value2": true});
    vec![
        hook(path),
        versioned("Get contacts", "httpRequest", 4.2, json!({"url": url, "options": as_json})),
        versioned("Only active", "filter", 1.0, json!({"conditions": {"boolean": [condition]}})),
        versioned("Done", "noOp", 1.0, json!({})),
    ]
}

/// Replaces each workflow's runs with copies of its first: one every 4 hours for 9 days, up to a day ago.
const HISTORY: &str = "
    CREATE TEMP TABLE model AS SELECT min(id) AS id, workflowId, mode, startedAt, stoppedAt
        FROM execution_entity WHERE status = 'success' GROUP BY workflowId;
    WITH RECURSIVE ago (hours) AS (SELECT 24 UNION ALL SELECT hours + 4 FROM ago WHERE hours < 240),
        run AS (SELECT model.*, julianday('now') - hours / 24.0 AS at FROM ago, model)
    INSERT INTO execution_entity (workflowId, mode, finished, status, createdAt, startedAt, stoppedAt)
        SELECT workflowId, mode, 1, 'success', strftime('%Y-%m-%d %H:%M:%f', at), strftime('%Y-%m-%d %H:%M:%f', at),
            strftime('%Y-%m-%d %H:%M:%f', at + 1.0 / 86400) FROM run ORDER BY at;
    INSERT INTO execution_data (executionId, workflowData, data)
        SELECT copy.id, workflowData, data FROM execution_entity AS copy JOIN model USING (workflowId)
        JOIN execution_data ON executionId = model.id WHERE copy.startedAt < datetime('now', '-1 hour');
    DELETE FROM execution_entity WHERE coalesce(startedAt, createdAt) > datetime('now', '-1 hour');";

impl World {
    /// Polls in real time until as many alerts have come as there are `titles`, which they must have in any order.
    async fn soon_told(&mut self, titles: &[&str]) -> String {
        let mut alerts = Vec::new();
        eventually(&titles.join(", "), async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.move_clock(Clock::system().now()).await;
            alerts.extend(self.alerts().await);
            (alerts.len() >= titles.len()).then_some(())
        })
        .await;
        let mut told: Vec<_> = alerts.iter().map(|alert| alert["title"].as_str().unwrap()).collect();
        told.sort_unstable();
        assert_eq!(told, titles, "{alerts:#?}");
        alerts.iter().map(|alert| alert["detail"].as_str().unwrap()).collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs n8n"]
async fn five_silent_failures_are_each_one_alert_and_one_recovery() {
    let lab = Lab::start(PORT).await;
    let source = Fake::start(source).await;
    let done = || versioned("Done", "noOp", 1.0, json!({}));
    let feed = json!({"feedUrl": format!("{}/feed", source.url), "pollTimes": {"item": [{"mode": "everyMinute"}]}});
    let enrich = versioned("Enrich", "wait", 1.1, json!({"amount": "={{ $json.body.seconds }}", "unit": "seconds"}));
    let news = lab.publish_line("News", &[versioned("Feed", "rssFeedReadTrigger", 1.0, feed), done()], json!({})).await;
    let busy = [
        lab.publish_line("Contacts", &contacts("contacts", &source), json!({})).await,
        lab.publish_line("Filtered", &contacts("filtered", &source), json!({})).await,
        lab.publish_line("Report", &[hook("report"), enrich, done()], json!({})).await,
    ];
    let leads = lab.publish_line("Leads", &[hook("leads"), done()], json!({})).await;
    let healthy = json!({"count": 30, "pass": true, "seconds": 1});
    let run_well = async |paths: &[&str]| {
        for path in paths {
            lab.hook(path, &healthy).await;
        }
    };
    run_well(&["contacts", "filtered", "report", "leads"]).await;
    for workflow in busy.iter().chain([&leads, &news]) {
        lab.ended(workflow, "success", 1).await;
    }

    // n8n restarts while the feed is down, so its trigger does not come back.
    lab.run("stop", true).await;
    database::execute(&its_database(), HISTORY).await;
    source.behave(|seen| if seen.path == "/feed" { Answer::new(503, "down") } else { self::source(seen) });
    lab.run("start", true).await;

    // The agent connects a day ago, when all was well.
    let config = format!("[[n8n]]\nurl = '{}'\napi_key = '{}'\nevery = '1s'", lab.client.url, lab.key);
    let setup = Setup::new(Sqlite, &config).await;
    let mut world = World::start_at(setup, Clock::system().now() - Span::hours(24)).await;
    world.pass("20s").await;
    assert_has!(world.told(&["n8n is connected: watching 5 workflows"]).await, "0 by schedule, 5 by rhythm, 0 not yet");
    run_well(&["contacts", "filtered", "report"]).await;
    for workflow in &busy {
        lab.ended(workflow, "success", 56).await;
    }
    assert_has!(world.soon_told(&["Leads is quiet", "News is quiet"]).await, "no run since", "would be usual by now");

    lab.hook("contacts", &json!({"count": 0})).await;
    assert_has!(world.soon_told(&["Contacts is running empty"]).await, "Get contacts gave no items", "about 30");
    lab.hook("filtered", &json!({"count": 30, "pass": false})).await;
    assert_has!(world.soon_told(&["Filtered is running empty"]).await, "Only active gave no items");
    for _ in 0..3 {
        lab.hook("report", &json!({"seconds": 12})).await;
    }
    assert_has!(world.soon_told(&["Report is slow"]).await, "against 1s", "Most of it is in Enrich.");

    source.behave(self::source);
    lab.post(&format!("workflows/{news}/deactivate"), json!({})).await;
    lab.post(&format!("workflows/{news}/activate"), json!({})).await;
    run_well(&["contacts", "filtered", "report", "leads"]).await;
    let recoveries = ["Contacts", "Filtered", "Leads", "News", "Report"].map(|name| format!("{name} has recovered"));
    world.soon_told(&recoveries.each_ref().map(String::as_str)).await;
    assert!(!world.setup.has_on_disk(MARKER));
}
