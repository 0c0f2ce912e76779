//! What the pages show, and what their forms do.

use flowwatch::service::chores;
use serde_json::json;

use super::{ORDERS, logged_in, plant_hostile_text};
use crate::support::{
    client::Reply,
    database::Backend::Sqlite,
    fake::Answer,
    setup::{EMAIL, INGEST},
    visitor::Visitor,
};

const WATCHED: &str = "
    [[monitor]]\nname = 'Backup'\ncron = '0 3 * * *'\ntags = ['infra']
    [[monitor]]\nname = 'CRM sync'\nevery = '1h'\nexpect = { min = 1 }\ntags = ['acme']
    [[check]]\nname = 'Feed'\nevery = '15m'\nfile = { glob = 'flowwatch.env' }\nmin = 1
    [[credential]]\nname = 'API key'\nexpires = 2030-01-01";

on_both! {
    async fn the_overview_leads_with_what_is_wrong(backend) {
        let (world, visitor) = logged_in(backend, WATCHED).await;
        world.settle().await;
        assert_has!(visitor.page("").await, "No open incidents");
        for total in (0..25).rev() {
            world.ping(&format!("crm-sync?total={total}")).await;
        }
        world.ping("backup").await;
        world.pass("5m").await;
        let page = visitor.page("").await;
        assert_has!(page, "<h1>1 open incident<", "every day at 03:00, UTC", "5m ago", "in 55m", "checks/feed", "API key");
        assert_has!(page, "Last 20 runs: 19 good, 1 bad", "Last 1 run: 1 good, 0 bad", r#"<option value="infra">"#);
        assert!(page.find("CRM sync has a wrong count").unwrap() < page.find("monitors/backup").unwrap());
        for filter in ["?tag=INFRA", "?search=ack", "?status=ok&type=monitor", "?limit=1"] {
            let page = visitor.page(filter).await;
            assert!(page.contains("monitors/backup") && !page.contains("monitors/crm-sync"), "{filter}");
        }
        assert_has!(visitor.page("?limit=1").await, "./?limit=1&amp;type=monitor&amp;cursor=crm-sync");
        assert_has!(visitor.page("?type=monitor&cursor=crm-sync").await, "monitors/crm-sync", "First page");
        assert_has!(visitor.page("?search=%25").await, "Nothing matches");
        assert_has!(visitor.page("checks/feed").await, "every 15m", "Value", "in 10m");
    }

    async fn a_monitors_page_has_charts_runs_and_logs(backend) {
        let (world, visitor) = logged_in(backend, "[[monitor]]\nname = 'Job'").await;
        for (took, total) in [("2s", 10), ("4s", 30), ("9s", 20)] {
            world.ping("job/start").await;
            world.pass(took).await;
            world.ping(&format!("job?total={total}")).await;
        }
        chores::roll_up(&world.app).await.unwrap();
        world.try_ping("job/2", format!("first line\n{}last line", "filler\n".repeat(1000))).await.ok();
        let page = visitor.page("monitors/job").await;
        assert_has!(page, "Duration: median 4s", "Items: median 20", "2027-01-04: 75% of 4 runs");
        assert_has!(page, "Who was told", "exit status 2", "last line", "cursor=4&amp;limit=1");
        assert!(!page.contains("first line"));
        assert_has!(visitor.page("monitors/job?cursor=4&limit=1").await, "first line");
        chores::roll_up(&world.app).await.unwrap();
        assert_has!(visitor.page("monitors/job").await, "75% of 4 runs");
    }

    async fn an_incident_shows_who_was_told_and_is_acknowledged_and_silenced(backend) {
        let (mut world, visitor) = logged_in(backend, &format!("{ORDERS}{EMAIL}")).await;
        world.setup.slack.always(Answer::new(404, "channel_not_found"));
        for ping in ["orders/fail", "orders", "orders?failed=1"] {
            world.ping(ping).await;
            world.pass("5s").await;
        }
        world.told(&["Orders failed", "Orders has recovered", "Orders has a wrong count"]).await;
        let first = visitor.page("incidents/1").await;
        assert_has!(first, "Orders has recovered", "channel_not_found", "email ops@example.com</strong> accepted it at");
        assert!(!first.contains("wrong count") && !visitor.page("incidents/2").await.contains("recovered"));
        assert!(!visitor.page("incidents?status=open").await.contains("incidents/1\""));
        assert_has!(visitor.page("alerts?status=delivered").await, "Orders failed");

        assert_eq!(visitor.submit("incidents/2/ack", &[("back", "./incidents")]).await, "./../../incidents#saved");
        assert!(world.list("incidents?id=2").await[0]["acknowledged_at"].is_string());
        assert_eq!(visitor.post("incidents/1/ack", &[]).await.status, 409);

        visitor.submit("silences", &[("match", "orders"), ("for", "2 hours"), ("reason", "moving house")]).await;
        assert_has!(visitor.page("incidents/2").await, "Silenced until", "2027-01-04 11:00:15 UTC", "moving house");
        assert_has!(visitor.page("").await, ">silenced<");
        world.ping("orders").await;
        world.told(&[]).await;
        visitor.submit("silences/1/end", &[]).await;
        world.told(&["Orders has recovered"]).await;
    }

    async fn the_alert_of_an_unwatched_workflow_leads_to_its_errors_and_letters(backend) {
        let (world, visitor) = logged_in(backend, "[server]\npublic_url = 'https://example.com/fw'").await;
        let url = "https://n8n.example.com/execution/7";
        world.report("errors", json!({"workflow": "Büro sync", "node": "Send", "message": "no luck", "url": url})).await.ok();
        world.file(json!({"workflow": "Büro sync", "item_id": 7})).await;
        world.settle().await;
        assert_has!(world.setup.slack.seen()[0].body, "https://example.com/fw/monitors/b%C3%BCro-sync");
        let page = visitor.page("monitors/b%C3%BCro-sync?utm_source=mail").await;
        assert_eq!(visitor.get("workflows/1").await.header("location"), "./../monitors/b%C3%BCro-sync");
        assert_has!(page, "not watched", "href=\"errors/1\"", "href=\"dead-letters/1\"", "errors?workflow=b%C3%BCro-sync");
        assert!(!page.contains("How to ping"));

        assert_has!(visitor.page("errors/1").await, "no luck", format!("href=\"{url}\""), "at n8n.example.com");
        visitor.submit("errors/1", &[("notes", "new key\r\nin the vault"), ("status", "resolved")]).await;
        let error = world.get("errors/1").await;
        assert_eq!([&error["status"], &error["notes"]], ["resolved", "new key\nin the vault"]);
        assert_has!(visitor.page("errors?status=resolved&workflow=b%C3%BCro-sync").await, "Send: no luck", "new key");
        assert_has!(visitor.page("errors?status=failed").await, "No errors here");
    }

    async fn hostile_text_stays_text(backend) {
        let (world, visitor) = logged_in(backend, "").await;
        for path in plant_hostile_text(&world).await {
            let page = visitor.page(&path).await;
            assert_has!(page, "&lt;img src=x");
            assert!(["<img src=x", "<script>", "href=\"javascript"].iter().all(|bad| !page.contains(bad)), "{page}");
            assert!(!page.contains("href=\"/") && !page.contains("action=\"/"), "{path} would leave a path prefix");
        }
    }
}

#[tokio::test]
async fn an_undelivered_alert_shows_on_every_page() {
    let (world, visitor) = logged_in(Sqlite, ORDERS).await;
    world.setup.slack.always(Answer::new(404, "no_service"));
    world.ping("orders/fail").await;
    world.pass("11m").await;
    flowwatch::service::presence::mark(&world.app).await.unwrap();
    assert_has!(visitor.page("errors").await, "1 alert undelivered");
    assert_has!(visitor.page("alerts?status=pending").await, ">undelivered<", "no_service");
}

#[tokio::test]
async fn the_silences_page_says_what_is_held_back() {
    let window = "[[maintenance]]\nmatch = 'tag:infra'\ncron = '0 8 * * 1'\nduration = '2h'";
    let (world, visitor) = logged_in(Sqlite, &format!("{WATCHED}\n{window}")).await;
    let page = visitor.page("silences").await;
    assert_has!(page, "2027-01-04 10:00:00 UTC", "11 Jan 08:00", "Covers 1: Backup");
    assert!(!page.contains("Nothing is silenced"));

    let silence =
        async |pattern| visitor.post("silences", &[("match", pattern), ("for", "1 day"), ("reason", "why")]).await;
    assert_has!(silence("tag:acem").await.text, "no name or tag matches &quot;tag:acem", r#"value="why""#);
    assert!(world.list("silences").await.is_empty());
    assert_eq!([silence("Tag:acme").await.status, silence("backup, Feed").await.status], [303, 303]);
    assert_has!(visitor.page("silences").await, "Covers 1: CRM sync", "Covers 2: Backup, Feed");

    let early = world.post("silences", json!({"match": ["feed", "not-yet"], "for": "1h"})).await;
    assert_eq!([&early["covers"]["names"], &early["unmatched"]], [&json!(["Feed"]), &json!(["not-yet"])]);
}

#[tokio::test]
async fn a_wrong_count_is_a_failure_and_a_median_lies_between_two() {
    let (world, visitor) = logged_in(Sqlite, "[[monitor]]\nname = 'Job'\nexpect.min = 100").await;
    world.ping("job?total=10").await;
    world.ping("job?total=1000").await;
    let page = visitor.page("monitors/job?outcome=failure").await;
    assert_has!(page, "total 10<", "median 505", "<li>2027-01-04 09:00:00 UTC: 1,000, ok</li>");
    assert!(!page.contains("total 1,000"));
}

#[tokio::test]
async fn the_first_ping_line_works_as_it_is_pasted() {
    let (world, _) = logged_in(Sqlite, "[[monitor]]\nname = 'Job'\ncron = '0 3 * * *'\nexpect.min = 70").await;
    let file = std::fs::read_to_string(world.setup.path("flowwatch.toml")).unwrap();
    world.setup.write("flowwatch.toml", file.replace(INGEST, "a$HOME`b`\"{c}\"!0123456789"));
    world.app.set_config(flowwatch::config::Config::load_to_run(&world.setup.place()).unwrap());
    let page = Visitor::admin(&world).await.post("monitors/job", &[]).await.text;
    let address = page.split("&quot;").find(|part| part.contains("/ping/")).unwrap().replace("&amp;", "&");
    assert!(!address.contains(['$', '`', '"', '{', '!', ' ']), "{address}");
    Reply::of(world.request(reqwest::Method::GET, address.strip_prefix(&world.url).unwrap())).await.ok();
    assert_eq!(world.status("monitors/job").await, "ok");
    assert_has!(page, "0 3 * * * your-command &amp;&amp; curl", r"a\%24HOME");
}

#[tokio::test]
async fn a_chat_that_is_down_is_shown_as_failing_although_email_stands_in() {
    let config = format!("{ORDERS}{EMAIL}[server]\npublic_url = 'https://example.com/fw'");
    let (world, visitor) = logged_in(Sqlite, &config).await;
    world.setup.slack.always(Answer::new(503, "down"));
    world.try_ping("orders/fail", "disk full").await.ok();
    world.pass("10m").await;
    world.ping("orders").await;
    world.pass("10m").await;
    assert_has!(world.setup.slack.seen()[0].body, "https://example.com/fw/incidents/1");
    let alerts = visitor.page("alerts?search=ord").await;
    assert_has!(alerts, ">failing<", "Since <time", "partly delivered", "email went in its place");
    assert!(!alerts.contains("not needed") && !alerts.contains(">delivered</span>"), "{alerts}");
    assert_has!(visitor.page("incidents/1").await, "not getting through to slack", "disk full", "<dd>10m</dd>");
}
