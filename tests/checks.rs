//! Checks: their schedules, their sources and their verdicts.

use std::{
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, UNIX_EPOCH},
};

use flowwatch::{domain::time::Time, service::jobs};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    sync::Notify,
    task::JoinSet,
};

use crate::support::{
    database::{self, Backend},
    eventually,
    fake::{Answer, Fake, Seen},
    process::{Ran, flowwatch},
    setup::Setup,
    time,
    world::{START, World},
};

/// Runs one check for each case, and asserts its status, and a part of its value or incident.
async fn verdicts(setup: Setup, cases: &[(String, &str, &str)]) -> World {
    let checks =
        cases.iter().enumerate().map(|(n, (keys, ..))| format!("[[check]]\nname = 'c{n}'\nevery = '1h'\n{keys}\n"));
    setup.configure(&checks.collect::<String>());
    let world = World::start_at(setup, time(START)).await;
    world.settle().await;
    for (n, (keys, status, part)) in cases.iter().enumerate() {
        let check = world.get(&format!("checks/c{n}")).await;
        let incidents = world.list(&format!("incidents?subject=c{n}")).await;
        let said = incidents
            .first()
            .map_or(check["value"].to_string(), |incident| incident["detail"].as_str().unwrap().into());
        assert!(check["status"] == *status && said.contains(part), "{keys}\ngave {} {said}", check["status"]);
    }
    world
}

async fn sql_checks(backend: Backend) {
    let setup = Setup::new(Backend::Sqlite, "").await;
    let url = backend.create(setup.folder.path()).await;
    let tables = "CREATE TABLE contacts (updated_at TIMESTAMP NULL, price DECIMAL(9, 2)); CREATE TABLE nothing_yet (at TIMESTAMP NULL);
        INSERT INTO contacts VALUES ('2027-01-04 08:30:00', 2.25), ('2027-01-01 00:00:00', 1)";
    database::execute(
        &url,
        &if backend == Backend::MySql { tables.replace("TIMESTAMP", "DATETIME") } else { tables.into() },
    )
    .await;
    let slow = match backend {
        Backend::Sqlite => "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n",
        Backend::Postgres => "select pg_sleep(600)",
        Backend::MySql => "select count(*) from seq_1_to_100000000000 where seq % 7 = 9",
    };
    let sql = |query: &str, rules: &str| format!("sql = {{ url = '{url}', query = \"{query}\" }}\n{rules}");
    let newest = "select max(updated_at) from contacts";
    let copy = setup.path("copy.db");
    let cases = [
        (sql(newest, "max_age = '1h'"), "ok", "2027-01-04T08:30:00Z"),
        (sql(newest, "max_age = '20m'"), "stale", "30m old"),
        (sql(newest, "max_age = '1h'\ntimezone = 'America/New_York'"), "stale", "4h 30m in the future"),
        (sql("select max(at) from nothing_yet", "max_age = '1h'"), "stale", "nothing there"),
        (sql("select at from nothing_yet", "min = 0"), "count", "Seen: nothing"),
        (sql("select 1799053000, 'ignored'; -- Unix seconds", "max_age = '1h'"), "ok", "2027-01-04T08:56:40Z"),
        (sql("select count(*) from contacts", "min = 3"), "count", "at least 3. Seen: 2."),
        (sql("select sum(price) from contacts", "min = 1\nmax = 3.5"), "ok", "3.25"),
        (sql("select 'soon'", "max_age = '1h'"), "unreachable", "is not a time: \"soon\""),
        (sql("select count(*) from contacs", "min = 1"), "unreachable", "contacs"),
        (sql("delete from contacts", ""), "unreachable", ""),
        (sql("select 1; delete from contacts", ""), "unreachable", ""),
        (sql("drop table contacts", ""), "unreachable", ""),
        (sql("commit; set session transaction read write; delete from contacts", ""), "unreachable", ""),
        (sql(&format!("vacuum into '{}'", copy.display()), ""), "unreachable", ""),
        (sql(slow, "timeout = '200ms'"), "unreachable", ""),
        (
            sql(
                "select 101",
                &format!("matches = {{ sql = {{ url = '{url}', query = 'select 100' }}, within = '1%' }}"),
            ),
            "ok",
            "101",
        ),
        (
            sql(
                "select 102",
                &format!("matches = {{ sql = {{ url = '{url}', query = 'select 100' }}, within = '1%' }}"),
            ),
            "count",
            "second source's, 100",
        ),
    ];
    let world = verdicts(setup, &cases).await;
    assert!(!copy.exists());
    assert_has!(
        Ran::of(&mut flowwatch(world.setup.folder.path(), &["check", "c6"])).await.failed(),
        "value    2\nverdict  count. Expected at least 3"
    );
    if backend == Backend::Postgres {
        let running = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'select pg_sleep%'";
        eventually("the server to stop the query", async || (database::count(&url, running).await == 0).then_some(()))
            .await;
    }
}

#[tokio::test]
async fn sqlite_checks() {
    sql_checks(Backend::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_checks() {
    sql_checks(Backend::Postgres).await;
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn mysql_checks() {
    sql_checks(Backend::MySql).await;
}

#[tokio::test]
async fn http_checks() {
    let setup = Setup::new(Backend::Sqlite, "").await;
    let mut flaky = [Answer::new(503, ""), Answer::new(429, "")].into_iter();
    setup.target.behave(move |seen| match seen.path.as_str() {
        "/data" => Answer::new(200, json!({"count": "12", "none": [], "items": [{"at": "2027-01-04T08:45:00Z"}, {"at": 1_799_000_000_000_i64}, {"at": null}, {"at": ""}]})),
        "/echo" => Answer::new(200, json!(format!("{} {} {} {}", seen.method, seen.header("x-key"), seen.header("content-type"), seen.json()["q"]))),
        "/flaky" => flaky.next().unwrap_or(Answer::new(200, 7)),
        "/login" => Answer::new(200, "\n<!doctype html><form>"),
        path => Answer::new(path[1..].parse().unwrap(), "").header("location", "/data"),
    });
    let http = |path: &str, keys: &str, rules: &str| format!("http = {{ url = '${{TARGET}}/{path}'{keys} }}\n{rules}");
    let cases = [
        (http("data", ", select = '$.count'", "min = 12"), "ok", "12"),
        (http("data", ", select = '$.items[*].at'", "max_age = '1h'"), "ok", "2027-01-04T08:45:00Z"),
        (http("data", ", select = '$.items'", "min = 4"), "ok", "4"),
        (http("data", ", select = '$.items[0:1].at'", "min = 1"), "ok", "1"),
        (http("data", ", select = '$.none[*]'", "max = 0"), "ok", "0"),
        (http("data", ", select = '$.none'", "max_age = '1h'"), "stale", "nothing there"),
        (http("data", ", select = '$.missing'", "max = 5"), "count", "Seen: nothing"),
        (http("data", "", "min = 1"), "unreachable", "set select"),
        (http("echo", ", select = '$', headers.X-Key = 'k', body.q = 1", ""), "ok", "POST k application/json 1"),
        (
            http("data", ", select = '$.items[0].at', headers.X-Version = '2027-01-04'", "max_age = '1h'"),
            "ok",
            "08:45:00Z",
        ),
        (http("flaky", "", "min = 7"), "ok", "7"),
        (http("login", ", select = '$.count'", ""), "unreachable", "HTML page"),
        (http("login", "", "min = 0"), "unreachable", "HTML page"),
        (http("204", "", ""), "ok", "204"),
        (http("401", "", ""), "unreachable", "the credential has expired"),
        (http("302", "", ""), "unreachable", "redirect"),
        (http("500", "", ""), "unreachable", "HTTP 500"),
    ];
    let seen = verdicts(setup, &cases).await.setup.target.seen();
    assert_eq!(["/500", "/401"].map(|path| seen.iter().filter(|seen| seen.path == path).count()), [3, 1]);
}

const DATABASE: &str = "0b9f1c1e58c942269f67552a8922c6ba";

/// A Notion with one database of 250 pages, which is rate limited once in the middle of a count.
fn notion() -> impl FnMut(&Seen) -> Answer {
    let mut limited = false;
    move |seen| {
        let query = seen.json();
        let refuse = |status, code| Answer::new(status, json!({"object": "error", "status": status, "code": code}));
        let from: usize = query["start_cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let size = query["page_size"].as_u64().unwrap_or(100) as usize;
        let total = if query["filter"].is_object() { 3 } else { 250 };
        let page = json!({"last_edited_time": "2027-01-04T08:00:00.000Z", "properties": {"Synced": {"type": "date", "date": {"start": "2027-01-02"}}}});
        match (seen.method.as_str(), seen.path.replace('-', "")) {
            _ if seen.header("authorization") != "Bearer good-token" => refuse(401, "unauthorized"),
            _ if seen.header("notion-version") < "2025-09-03" => refuse(400, "missing_version"),
            ("GET", path) if path == format!("/v1/databases/{DATABASE}") => {
                Answer::new(200, json!({"data_sources": [{"id": "source", "name": "Main"}]}))
            }
            ("POST", path) if path != "/v1/data_sources/source/query" || size > 100 => refuse(400, "validation_error"),
            ("POST", _) if from == 200 && !std::mem::replace(&mut limited, true) => {
                refuse(429, "rate_limited").header("retry-after", 1)
            }
            ("POST", _) => {
                let next = Some((from + size).to_string()).filter(|_| from + size < total);
                Answer::new(
                    200,
                    json!({"results": vec![page; size.min(total - from)], "has_more": next.is_some(), "next_cursor": next}),
                )
            }
            _ => refuse(404, "object_not_found"),
        }
    }
}

#[tokio::test]
async fn notion_checks() {
    let setup = Setup::new(Backend::Sqlite, "").await;
    setup.target.behave(notion());
    let check = |token: &str, database: &str, keys: &str| {
        format!("notion.token = '{token}'\nnotion.api_url = '${{TARGET}}'\nnotion.database = '{database}'\n{keys}")
    };
    let address = format!("https://www.notion.so/team/Leads-{DATABASE}?v=ffffffffffffffffffffffffffffffff");
    let cases = [
        (check("good-token", &address, "min = 1"), "ok", "250"),
        (
            check(
                "good-token",
                "0b9f1c1e-58c9-4226-9f67-552a8922c6ba",
                "notion.filter = '{\"property\": \"Done\"}'\nmin = 5",
            ),
            "count",
            "Seen: 3",
        ),
        (check("good-token", DATABASE, "max_age = '59m 30s'"), "ok", "2027-01-04T08:00:00Z"),
        (check("good-token", DATABASE, "notion.property = 'Synced'\nmax_age = '1d'"), "stale", "2027-01-02 00:00:00"),
        (check("good-token", DATABASE, "notion.data_source = 'Other'"), "unreachable", "data sources: Main"),
        (check("good-token", &DATABASE.replace('0', "1"), ""), "unreachable", "shared with the integration"),
        (check("stale-token", DATABASE, "min = 1"), "unreachable", "the credential has expired"),
    ];
    let seen = verdicts(setup, &cases).await.setup.target.seen();
    assert_eq!(
        seen.iter().filter_map(|seen| seen.json()["start_cursor"].as_str().map(String::from)).collect::<Vec<_>>(),
        ["100", "200", "200"]
    );
}

#[tokio::test]
async fn file_checks() {
    let setup = Setup::new(Backend::Sqlite, "").await;
    for (name, size, at) in [("b.gz", 9000, "2027-01-03 03:00"), ("a.gz", 12, "2027-01-04 03:00")] {
        let modified = UNIX_EPOCH + Duration::from_millis(time(at).0 as u64);
        File::open(setup.write(name, vec![0; size])).unwrap().set_modified(modified).unwrap();
    }
    std::fs::create_dir(setup.path("new.gz")).unwrap();
    File::open(setup.path("new.gz")).unwrap().set_modified(UNIX_EPOCH + (time(START) - Time(0)).duration()).unwrap();
    let cases = [
        ("file.glob = 'n*'\nmax_age = '7h'\nmin = 1".into(), "count", "Seen: nothing"),
        ("file.glob = '*.gz'\nmax_age = '7h'".into(), "ok", "2027-01-04T03:00:00Z"),
        ("file.glob = 'b*'\nmax_age = '7h'\nmin = 100".into(), "stale", "1d 6h old"),
        ("file.glob = '*.gz'\nmax_age = '7h'\nmin = 100".into(), "count", "Seen: 12"),
        ("file.glob = '*.tar'\nmax_age = '7h'".into(), "stale", "nothing there"),
        ("file.glob = 'a.gz'\nmatches.file.glob = 'b.gz'".into(), "count", "9000"),
    ];
    verdicts(setup, &cases).await;
}

on_both! {
    async fn an_every_check_runs_at_start_up_and_a_cron_check_only_for_its_slots(backend) {
        let check = |name: &str, keys: &str| format!("[[check]]\nname = '{name}'\nhttp.url = '${{TARGET}}/{name}'\n{keys}\n");
        let mut world = World::start(backend, &(check("every", "every = '1h'\ntolerate = 1") + &check("cron", "cron = '30 * * * *'"))).await;
        let runs = |target: &Fake| ["/every", "/cron"].map(|path| target.seen().iter().filter(|seen| seen.path == path).count());
        world.pass("29m").await;
        assert_eq!((runs(&world.setup.target), world.get("checks/cron").await["checked_at"].clone()), ([1, 0], Value::Null));
        world.setup.target.always(Answer::new(404, ""));
        world.restart_after("5h").await;
        world.told(&["cron is unreachable"]).await;
        assert_eq!(runs(&world.setup.target), [2, 1]);
        world.told_after("1h", &["every is unreachable"]).await;
        world.setup.target.always(Answer::new(200, ""));
        world.told_after("1m", &["cron has recovered"]).await;
    }
}

#[tokio::test]
async fn a_thousand_checks_of_which_a_tenth_hang_finish_the_rest_over_few_connections() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut tasks = JoinSet::new();
    let address = listener.local_addr().unwrap();
    let hanging = Arc::new(AtomicUsize::new(0));
    let held = hanging.clone();
    tasks.spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let held = held.clone();
            let mut request = [0; 1024];
            tokio::spawn(async move {
                if stream.read(&mut request).await.is_ok() && request.starts_with(b"GET /hang") {
                    held.fetch_add(1, SeqCst);
                    drop(stream.read(&mut request).await);
                    held.fetch_sub(1, SeqCst);
                }
                stream.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").await.ok();
            });
        }
    });
    let check = |n| {
        format!(
            "[[check]]\nname = 'c{n}'\nevery = '1m'\ntimeout = '1h'\nhttp.url = 'http://{address}/{}'\n",
            if n % 10 == 0 { "hang" } else { "" }
        )
    };
    let world = World::start(Backend::Sqlite, &(0..1000).map(check).collect::<String>()).await;
    for job in jobs::due(&world.app).await.unwrap() {
        let app = world.app.clone();
        tasks.spawn(async move { jobs::run(&app, &job).await.unwrap() });
    }
    eventually("the checks that answer", async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        (world.list("checks?status=ok").await.len() == 900).then_some(())
    })
    .await;
    assert!((1..=32).contains(&hanging.load(SeqCst)), "{hanging:?}");
}

#[tokio::test]
async fn a_check_that_is_under_way_at_a_reload_is_judged_by_the_new_rule() {
    let check = |min| format!("[[check]]\nname = 'Rows'\ncron = '1 9 * * *'\nhttp.url = '${{TARGET}}'\nmin = {min}");
    let mut world = World::start(Backend::Sqlite, &check(10)).await;
    let gate = Arc::new(Notify::new());
    world.setup.target.always(Answer::new(200, 5).after(&gate));
    let reload = async {
        world.setup.target.wait_for(1).await;
        world.reload(&check(1)).await;
        world.setup.target.always(Answer::new(200, 5));
        gate.notify_one();
    };
    tokio::join!(world.pass("1m"), reload);
    world.told(&[]).await;
    assert_eq!(world.status("checks/rows").await, "ok");
}
