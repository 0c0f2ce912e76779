//! Notion's limit on a query, Discord's versions and slow mail servers.

use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::{check, write_check};
use crate::support::{
    database::Backend::Sqlite,
    fake::{Answer, Fake, Seen},
    process::{Ran, flowwatch},
    setup::{EMAIL, Setup},
};

/// How deep a filter's groups nest, and the creation time from which it selects.
fn depth_and_start(filter: &Value) -> (usize, &str) {
    let Some(group) = filter["and"].as_array().or(filter["or"].as_array()) else {
        return (0, filter["created_time"]["on_or_after"].as_str().unwrap_or_default());
    };
    let inner = || group.iter().map(depth_and_start);
    let starts = inner().map(|(_, start)| start);
    let start = if filter["or"].is_array() { starts.min() } else { starts.max() };
    (1 + inner().map(|(depth, _)| depth).max().unwrap(), start.unwrap())
}

/// A Notion with 1,234 pages, of which `per_minute` share a creation time. It ends a query at 500, to be quick.
fn notion(per_minute: usize) -> impl FnMut(&Seen) -> Answer {
    move |seen| {
        let query = seen.json();
        let (depth, start) = depth_and_start(&query["filter"]);
        if seen.method == "GET" {
            return Answer::new(200, json!({"data_sources": [{"id": "source"}]}));
        }
        if depth > 2 || query["sorts"] != json!([{"timestamp": "created_time", "direction": "ascending"}]) {
            return Answer::new(400, "validation_error");
        }
        let created = |n: &usize| format!("2027-01-01T00:{:02}:00.000Z", n / per_minute);
        let matching: Vec<_> = (0..1234).filter(|n| created(n).as_str() >= start).collect();
        let from: usize = query["start_cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let page = |n| json!({"id": format!("page-{n}"), "created_time": created(n)});
        Answer::new(
            200,
            json!({
                "results": matching.iter().skip(from).take(100).map(page).collect::<Vec<_>>(),
                "has_more": from + 100 < matching.len().min(500),
                "next_cursor": (from + 100).to_string(),
                "request_status": {"type": if matching.len() > 500 && from == 300 { "incomplete" } else { "complete" }},
            }),
        )
    }
}

#[tokio::test]
async fn a_notion_count_goes_on_past_the_end_of_a_query() {
    let folder = TempDir::new().unwrap();
    let nested = "notion.filter.or = [{ and = [{ property = 'A' }] }, { property = 'B' }]\nmin = 1";
    let cases = [
        (70, "min = 1", "value    1234\nverdict  ok"),
        (70, nested, "value    1234\nverdict  ok"),
        (70, "notion.filter.and = [{ or = [{ property = 'A' }] }]\nmax = 1233", "value    1234\nverdict  count"),
        // All in one minute, so only a least count is to be had.
        (2000, "min = 1", "value    500\nverdict  ok"),
        (2000, "max = 10", "verdict  count"),
        (2000, "max = 600", "incomplete after 500"),
        (2000, "min = 600", "incomplete after 500"),
    ];
    for (per_minute, keys, expected) in cases {
        let server = Fake::start(notion(per_minute)).await;
        let source = format!("notion.token = 't'\nnotion.database = '{:032}'\nnotion.api_url = '{}'", 1, server.url);
        write_check(folder.path(), "", &format!("{source}\n{keys}"));
        assert_has!(check(folder.path()).await, expected);
    }
}

#[tokio::test]
async fn discord_is_called_in_version_10() {
    let setup = Setup::new(Sqlite, "").await;
    let cases = [
        ("/api/webhooks/1/token", "/api/v10/webhooks/1/token?wait=true"),
        ("/api/v6/webhooks/1/token/?thread_id=2", "/api/v10/webhooks/1/token?thread_id=2&wait=true"),
        ("/relay/1/token", "/relay/1/token?wait=true"),
    ];
    for (configured, called) in cases {
        setup.configure(&format!("discord.webhook_url = '${{TARGET}}{configured}'"));
        Ran::of(&mut flowwatch(setup.folder.path(), &["test-alert"])).await.ok();
        assert_eq!(setup.target.seen().last().unwrap().path, called);
    }
}

#[tokio::test]
#[ignore = "takes 35 s"]
async fn a_mail_server_may_take_longer_after_the_body_than_for_any_other_step() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let email = EMAIL.replace("${SMTP}", &format!("smtp://{}", listener.local_addr().unwrap()));
    let setup = Setup::new(Sqlite, &email).await;
    tokio::spawn(async move {
        let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
        writer.write_all(b"220 ready\r\n").await.unwrap();
        let mut lines = BufReader::new(reader).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if line == "DATA" {
                writer.write_all(b"354 go on\r\n").await.unwrap();
                while lines.next_line().await.unwrap().unwrap() != "." {}
                tokio::time::sleep(Duration::from_secs(35)).await;
            }
            writer.write_all(b"250 ok\r\n").await.ok();
        }
    });
    assert_has!(Ran::of(&mut flowwatch(setup.folder.path(), &["test-alert"])).await.ok(), "ops@example.com: ok");
}
