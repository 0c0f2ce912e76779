//! Things that go wrong and come right again, until an agent has raised every kind of alert.

use flowwatch::{
    cli, daemon,
    domain::{alert::Alert, time::Span},
    service::outage::Outage,
};
use serde_json::json;

use crate::{
    learning::workflows::{EMPTY, HEALTHY, Run, add_run, with_history},
    n8n::{cron, webhook},
    support::{
        database::Backend::Sqlite,
        fake::Answer,
        n8n::{N8n, sample},
        setup::EMAIL,
        span, time,
        world::World,
    },
};

const SERVER: &str = "[server]\npublic_url = 'https://watch.example.com'\n";

pub async fn all() -> Vec<Alert> {
    let (jobs, checks, workflows, learned) = tokio::join!(jobs(), checks(), workflows(), learned());
    [jobs, checks, workflows, learned, own_trouble().await, report().await].concat()
}

/// Oldest first.
async fn raised(world: &World) -> Vec<Alert> {
    world.settle().await;
    let ids: Vec<_> = world.list("alerts").await.iter().map(|alert| alert["id"].as_i64().unwrap()).collect();
    let stored = world.app.store.read().await.unwrap().alerts_by_id(&ids).await.unwrap();
    stored.into_iter().map(|alert| alert.document).collect()
}

async fn jobs() -> Vec<Alert> {
    let kept = "[[monitor]]\nname = 'Import'\nmax_runtime = '10m'\nexpect = { min = 1, max_drop = '50%' }\n";
    let backup = "[[monitor]]\nname = 'Backup'\ncron = '30 4 * * *'\ntimezone = 'America/New_York'\ngrace = '10m'\n";
    let step = "[[escalation]]\nmatch = ['Backup']\nafter = '15m'\nwebhook = { url = '${TARGET}' }\n";
    let world = World::start(Sqlite, &format!("{SERVER}{kept}{backup}{step}")).await;
    world.try_ping("import/start", "").await.ok();
    world.pass("11m").await;
    world.try_ping("import/2", "reading orders.csv\nline 7: no such customer").await.ok();
    world.pass("1m").await;
    world.try_ping("import?succeeded=120", "").await.ok();
    world.pass("1h").await;
    for query in ["0", "120", "120", "120", "120", "120", "30"] {
        world.try_ping(&format!("import?succeeded={query}"), "").await.ok();
        world.pass("30m").await;
    }
    let id = &world.list("incidents").await[0]["id"];
    world.post(&format!("incidents/{id}/accept"), "").await;
    for action in ["/fail", "?succeeded=30", "/fail", "?succeeded=30", "/fail", "?succeeded=30"] {
        world.try_ping(&format!("import{action}"), "").await.ok();
        world.pass("1m").await;
    }
    world.report("errors", sample("error-trigger/http-429")).await.ok();
    world.file(json!({"workflow": "Orders", "item_id": "1042", "node": "Charge", "error": "card declined"})).await;
    world.pass("21h").await;
    world.reload(&format!("{SERVER}{kept}")).await;
    raised(&world).await
}

async fn checks() -> Vec<Alert> {
    let check =
        "[[check]]\nname = 'Feed'\nevery = '1m'\nhttp = { url = '${TARGET}', select = '$.at' }\nmax_age = '1h'\n";
    let credential = "[[credential]]\nname = 'CRM API key'\nexpires = 2027-01-10\n";
    let world = World::start(Sqlite, &format!("{SERVER}{check}{credential}")).await;
    let answers = [(200, "2027-01-04T08:30Z"), (503, ""), (200, "2027-01-04T07:00Z"), (200, "2027-01-04T09:10Z")];
    for (status, at) in answers {
        world.setup.target.always(Answer::new(status, json!({"at": at})));
        world.pass("5m").await;
    }
    raised(&world).await
}

async fn workflows() -> Vec<Alert> {
    let n8n = N8n::start().await;
    n8n.publish("w1", "CRM sync", &[cron("5 */5 * * * *")]);
    n8n.publish("w2", "Signups", &[webhook()]);
    for (id, name) in [("w3", "Contacts"), ("w4", "Invoices"), ("w5", "Leads"), ("w6", "Newsletter")] {
        n8n.publish(id, name, &[webhook()]);
    }
    n8n.list(1, "w1", "trigger", "success", "08:55:05");
    let tuning = |name: &str, keys: &str| format!("[[monitor]]\nname = '{name}'\nn8n = {{}}\n{keys}\n");
    let tunings = [
        tuning("Signups", "every = '10m'"),
        tuning("Contacts", "expect = { node = 'Fetch orders', min = 1 }"),
        tuning("Invoices", "expect = { node = 'Fetch order', min = 1 }"),
    ];
    let world = World::start(Sqlite, &format!("{}{}{SERVER}", n8n.config(""), tunings.concat())).await;
    world.settle().await;
    n8n.data().outage = Some(Answer::new(502, "Bad Gateway"));
    world.pass("6m").await;
    n8n.data().outage = None;
    n8n.replay(2, "w3", "zero-items", "09:06:10");
    n8n.replay(3, "w4", "zero-items", "09:06:20");
    world.pass("1m").await;
    for (id, workflow) in [(4, "w5"), (5, "w6"), (6, "w3")] {
        n8n.list(id, workflow, "webhook", "error", "09:07:10");
    }
    world.pass("3m").await;
    n8n.list(7, "w5", "webhook", "success", "09:10:10");
    world.pass("15m").await;
    n8n.edit("w4", |workflow| workflow["active"] = false.into());
    n8n.edit("w5", |workflow| workflow["settings"]["saveDataSuccessExecution"] = "none".into());
    n8n.publish("w7", "Month end", &[cron("0 9 L * *")]);
    world.pass("6m").await;
    raised(&world).await
}

async fn learned() -> Vec<Alert> {
    let usual = Run { tokens: 1000, ..HEALTHY };
    let n8n = with_history("webhook", "2h", "0s", |_| usual).await;
    let world = World::start(Sqlite, &format!("{}{SERVER}", n8n.config(""))).await;
    world.pass("6m").await;
    let renamed = Run { status_field: "task_status", ..usual };
    let slow = Run { ms: 25_000, ..usual };
    let costly = Run { tokens: 900_000, ..usual };
    for run in [EMPTY, usual, renamed, renamed, usual, slow, slow, slow, usual, costly] {
        world.move_clock(world.clock.now() + span("1h")).await;
        add_run(&n8n, "w", world.clock.now(), run);
        world.settle().await;
    }
    for _ in 0..3 {
        world.move_clock(world.clock.now() + span("20h")).await;
        world.settle().await;
    }
    let mut alerts = raised(&world).await;
    // The first digest will do.
    let mut digests = 0;
    alerts.retain(|alert| {
        digests += usize::from(alert.kind.as_str() == "digest");
        alert.kind.as_str() != "digest" || digests == 1
    });
    alerts
}

async fn report() -> Vec<Alert> {
    let client = "[[client]]\nname = 'Acme'\nmatch = ['Backup']\nreport_to = ['it@acme.example']\n";
    let world = World::start(Sqlite, &format!("{EMAIL}{client}[[monitor]]\nname = 'Backup'")).await;
    world.try_ping("backup?succeeded=12", "").await.ok();
    world.move_clock(time("2027-02-01T12:00Z")).await;
    world.pass("2h").await;
    raised(&world).await.into_iter().filter(|alert| alert.report.is_some()).collect()
}

async fn own_trouble() -> Vec<Alert> {
    let mut world = World::start(Sqlite, "[[monitor]]\nname = 'Backup'\nevery = '1h'").await;
    world.try_ping("backup", "").await.ok();
    world.restart_after("3h").await;
    let mut alerts = raised(&world).await;
    let config = world.app.config();
    let now = world.clock.now();
    for mut outage in [Outage::begun(now), Outage::of_work(now)] {
        for seconds in [5, 10, 15] {
            world.clock.set(now + Span::secs(seconds));
            outage.goes_on("the database failed: disk I/O error", config.clone(), &world.clock);
        }
        alerts.push(outage.opening("the database failed: disk I/O error", &config, world.clock.now()));
        alerts.extend(outage.ended(&config, now + span("2m")));
    }
    alerts.push(daemon::refusal_notice("flowwatch.toml, line 7: unknown key evry", now));
    alerts.push(cli::test_notice(&config, now));
    alerts
}
