//! A marker in every secret setting, servers that fail in every way and echo what they are sent, and a search.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::free_address;
use crate::support::{
    client::{Client, Reply},
    database::Backend::Sqlite,
    eventually,
    fake::{Answer, Fake, Seen},
    process::{Process, Ran, flowwatch},
    setup::{ADMIN, INGEST, Setup},
    smtp::Mood,
    visitor::Visitor,
};

const MARKER: &str = "zq7marker";
const UUID: &str = "5a1d7e0c-0000-4000-8000-5ec4e75ec4e7";
/// How the server fails, as the first part of the path. Nothing listens for `closed`.
const WAYS: [&str; 7] = ["401", "500", "302", "200", "429", "hangs", "closed"];

/// Repeats all that it was sent, with no labels that would give a secret away, in its body and its headers.
fn echo(seen: &Seen) -> Answer {
    let headers = seen.headers.values().map(|value| value.to_str().unwrap()).filter(|value| value.len() > 20);
    let path = percent_encoding::percent_decode_str(&seen.path).decode_utf8_lossy();
    let said = format!("{} {path} {}", headers.collect::<Vec<_>>().join(" "), seen.path.replace('/', "\\/"));
    let body = if seen.path.contains("source") { &seen.body } else { "" };
    match seen.path[1..4].parse() {
        Ok(status) => Answer::new(status, json!({"ok": false, "message": format!("{body} {said}")}))
            .header("location", &seen.path),
        Err(_) => Answer::never(),
    }
}

/// Every channel, source and target, each failing in one `way`.
fn failing(way: &str, host: &str, closed: &str) -> String {
    let m = MARKER;
    let url = format!("http://{host}/{way}");
    let check = |name, source: String| {
        format!("[[check]]\nname = '{way}-{name}'\nevery = '1h'\ntimeout = '1s'\nmin = 1\n{source}\n")
    };
    let checks = [
        check(
            "query",
            format!(
                "http.url = '{url}/source?k={m}%2Bquery'\nhttp.body = {{ k = '${{BODY}}' }}\nhttp.select = '$.message'"
            ),
        ),
        check("header", format!("http = {{ url = '{url}/source', headers = {{ X-Key = 'Key {m}-header-value' }} }}")),
        check("login", format!("http.url = 'http://user:{m}-password@{host}/{way}/source'")),
        check("user", format!("http.url = 'http://{m}-as-the-user@{host}/{way}/source'")),
        check(
            "notion",
            format!("notion = {{ token = '{m}-notion-token', database = '{:032}', api_url = '{url}' }}", 0),
        ),
        check("postgres", format!("sql = {{ url = 'postgres://user:{m}-pg@{closed}/db', query = 'select 1' }}")),
        check("mysql", format!("sql = {{ url = 'mysql://user:{m}-my@{closed}/db', query = 'select 1' }}")),
    ];
    format!(
        "{}[[route]]\nname = '{way}'\nmatch = ['{way}-*']
        slack.webhook_url = '{url}/services/T0/B0/{m}-slack'
        discord.webhook_url = '{url}/hooks/1/{m}-discord'
        telegram = {{ token = '123:{m}-telegram', chat_id = 1, api_url = '{url}' }}
        webhook = {{ url = '{url}/{m}-webhook', secret = 'whsec_{m}AAA' }}
        [[n8n]]\nname = '{way}-n8n'\nurl = 'http://user:{m}-proxy@{host}/{way}'\napi_key = '{m}-n8n-key-0123456789'\nevery = '1s'
        [[replay]]\nworkflow = '{way}-letters'\nurl = '{url}/in?k={m}-replay'\ntimeout = '1s'
        headers.Authorization = 'Bearer {m}-replay-token'\n",
        checks.concat()
    )
}

/// Every page that links lead to from the first, without their filters.
async fn dashboard(agent: &Client) -> Vec<String> {
    let visitor = Visitor::admin(agent).await;
    let link = regex::Regex::new(r#"href="(?:\.+/)*([a-z][a-z0-9/-]*)[?"]"#).unwrap();
    let mut paths = vec![String::new()];
    let mut pages = Vec::new();
    while let Some(path) = paths.get(pages.len()) {
        let page = visitor.get(path).await;
        // A link to a workflow by its id leads on to a page that has a link of its own.
        assert_eq!(page.status, if path.starts_with("workflows/") { 303 } else { 200 }, "{path}");
        for found in link.captures_iter(&page.text).map(|found| found[1].to_owned()) {
            paths.extend((!paths.contains(&found)).then_some(found));
        }
        pages.push(page.text);
    }
    assert_has!(paths.join(" "), "monitors/job", "checks/401-login", "errors/1", "dead-letters/1", "alerts");
    pages
}

#[tokio::test]
#[ignore = "takes seconds"]
async fn no_secret_is_shown_or_stored_however_things_fail() {
    let setup = Setup::new(Sqlite, "").await;
    let server = Fake::start(echo).await;
    let closed = free_address().to_string();
    let host = server.url.trim_start_matches("http://");
    let address = free_address();
    let config = format!(
        "[server]\nlisten = '{address}'\nmetrics_token = '{MARKER}-metrics-token'\npublic_url = 'http://{address}'
        [alerts]\nfallback_after = '1s'\n[heartbeat]\nurl = '{}/500/{MARKER}-heartbeat'\nevery = '1h'
        [email]\nsmtp_url = 'smtp://user:{MARKER}-smtp@127.0.0.1:{}'\nfrom = 'a@example.com'\nto = ['ops@example.com', 'gone@example.com']
        [[monitor]]\nname = 'job'\nuuid = '{UUID}'\n{}",
        server.url,
        setup.smtp.port,
        WAYS.map(|way| failing(way, if way == "closed" { &closed } else { host }, &closed)).concat()
    );
    setup.configure(&config);
    setup.smtp.set_mood(Mood::Refusing("gone", "550 not with zq7marker-smtp"));
    let command = |args: &[&str]| {
        let mut command = flowwatch(setup.folder.path(), args);
        command.env("RUST_LOG", "trace").env("BODY", format!("{MARKER}-body"));
        command
    };
    let mut agent = Process::spawn(&mut command(&["run"])).ready().await;
    let mut shown = Vec::new();

    // Jobs that print their own ping address, or put a secret where a name belongs.
    let careless = format!("curl {}/ping/{INGEST}/job {UUID} {ADMIN} {MARKER}-metrics-token", agent.url);
    shown.push(agent.try_ping(&format!("job/fail?total={INGEST}&rid={INGEST}"), careless.clone()).await.text);
    for address in [INGEST.to_owned(), UUID.to_owned(), format!("{INGEST}?create=1"), format!("job?every={INGEST}")] {
        shown.push(agent.try_ping(&address, "").await.text);
    }
    let url = format!("{}/ping/{INGEST}/job", agent.url);
    shown.push(
        agent
            .report("errors", json!({"workflow": "job", "node": careless, "message": careless, "url": url}))
            .await
            .text,
    );
    for way in WAYS {
        let id = agent.file(json!({"workflow": format!("{way}-letters"), "payload": 1, "error": careless})).await;
        shown.push(agent.call(Method::POST, &format!("dead-letters/{id}/replay"), "").await.text);
        shown.push(agent.get(&format!("dead-letters/{id}")).await.to_string());
    }
    // Three polls that hang take a minute and a half.
    let has_failed = |check: &Value| check["status"] == "unreachable" || check["name"] == "hangs-n8n";
    let failed = async || agent.list("checks").await.iter().all(has_failed).then_some(());
    eventually("every check to fail", failed).await;
    agent.post("digest", "").await;
    for way in WAYS {
        for channel in ["slack", "discord", "telegram", "webhook"] {
            let tried = |line: &str| {
                line.contains(way) && line.contains(channel) && (line.contains("failed") || line.contains("refused"))
            };
            eventually(way, async || agent.log().lines().any(tried).then_some(())).await;
        }
    }
    setup.smtp.wait_for(1).await;

    let lists = [
        "monitors",
        "monitors/job/runs",
        "checks",
        "incidents",
        "alerts?limit=1000",
        "errors",
        "errors/1",
        "dead-letters",
        "digest",
    ];
    let pages = ["healthz", "metrics"];
    for path in lists.map(|list| format!("/api/v1/{list}")).into_iter().chain(pages.map(|page| format!("/{page}"))) {
        shown.push(Reply::of(agent.request(Method::GET, &path).bearer_auth(ADMIN)).await.text);
    }
    shown.extend(dashboard(&agent).await);
    let commands = [
        "validate",
        "status",
        "errors list",
        "digest",
        "test-alert",
        "check 401-login",
        "check 200-query",
        "dlq export",
        "n8n audit --instance 500-n8n",
    ];
    let ran = commands.map(async |line| Ran::of(&mut command(&line.split(' ').collect::<Vec<_>>())).await);
    for ran in futures_util::future::join_all(ran).await {
        assert_ne!(ran.code, Some(2), "{ran:?}");
        shown.push(ran.out + &ran.err);
    }
    // A quote that is left open, on a line with a secret.
    setup.configure(&config.replace("-slack'", "-slack"));
    agent.signal(Signal::HUP);
    agent.logs("was not reloaded").await;
    agent.end(Signal::TERM).await;

    shown.push(agent.log());
    shown.extend(server.seen().into_iter().filter(|seen| !seen.path.contains("source")).map(|seen| seen.body));
    shown.extend(setup.slack.seen().into_iter().map(|seen| seen.body));
    shown.extend(setup.smtp.mails().into_iter().map(|mail| mail.text + &mail.html + &mail.subject));
    shown.push(String::from_utf8_lossy(&std::fs::read(setup.database.trim_start_matches("sqlite://")).unwrap()).into());
    let shown = shown.join("\n");
    assert_has!(shown, "HTTP 401", "HTTP 500", "no answer within", "no connection", "550", "[masked]");
    let encoded = [format!("user:{MARKER}"), MARKER.into()].map(|login| STANDARD_NO_PAD.encode(&login[..9]));
    for secret in [MARKER, INGEST, ADMIN, UUID, &encoded[0], &encoded[1]] {
        let around = |(at, _): (usize, _)| {
            &shown[shown.floor_char_boundary(at.saturating_sub(90))..shown.ceil_char_boundary(at + 40)]
        };
        assert_eq!(shown.match_indices(secret).map(around).take(5).collect::<Vec<_>>(), [""; 0]);
    }
}
