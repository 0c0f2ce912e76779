//! Good input, damaged at random, for each parser that is flowwatch's own. None may panic or answer with a 5xx.

use fastrand::Rng;
use flowwatch::{
    config::Config,
    domain::{
        cron::Cron,
        name::{Name, slug},
        secret::Masker,
        time::{Span, Time, Zone},
    },
};
use reqwest::Method;
use serde_json::{Value, json};

use super::rounds;
use crate::support::{
    client::Reply,
    database::Backend::Sqlite,
    fake::Answer,
    setup::{ADMIN, INGEST, Setup},
    time,
    world::{START, World},
};

/// What parsers trip over, between bars.
const SPLINTERS: &str = "\0|\"|'|\\|\\u0000|\\ud83d|{|}|[|]|{}|[]|null|true|,|:|=|&|%|%00|%ff|${|$${|\n|\r\n| |-|+|.|*|/|0|-1|\
    1e999|NaN|inf|9223372036854775807|-9223372036854775808|99999999999999999999|9999-12-31T23:59:59Z|-009999-01-02|99y|\
    é|İ|ß|😀|\u{feff}|\u{202e}|L|#|W|?";

/// The same `usually` inputs on every run, each one of `samples` with a few pieces changed.
fn damaged<'a>(samples: &'a [&str], usually: u64) -> impl Iterator<Item = Vec<u8>> + 'a {
    let splinters: Vec<_> = SPLINTERS.split('|').map(str::as_bytes).collect();
    (0..usually * rounds("FLOWWATCH_TEST_FUZZ", 1)).map(move |seed| {
        let mut random = Rng::with_seed(seed);
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        let mut pieces: Vec<_> =
            random.choice(samples).unwrap().as_bytes().chunk_by(|a, b| is_word(a) && is_word(b)).collect();
        for _ in 0..random.u8(1..4) {
            // Changing a word mostly leaves the syntax whole, and so reaches further.
            let words: Vec<_> = (0..pieces.len()).filter(|at| pieces[*at].iter().all(is_word)).collect();
            let at = random.usize(..pieces.len());
            let splinter = *random.choice(&splinters).unwrap();
            match random.u8(..12) {
                0 => pieces.truncate(at + 1),
                1 => pieces[at] = b"\xff\xfe",
                2 => pieces[at] = b"",
                3 => pieces.insert(at, pieces[random.usize(..pieces.len())]),
                4 | 5 => pieces.insert(at, splinter),
                _ => pieces[random.choice(words).unwrap_or(at)] = splinter,
            }
        }
        pieces.concat()
    })
}

fn damaged_text<'a>(samples: &'a [&str], usually: u64) -> impl Iterator<Item = String> + 'a {
    damaged(samples, usually).map(|bytes| String::from_utf8_lossy(&bytes).into())
}

const SUMMARIES: [&str; 4] = [
    r#"{"total": 5, "succeeded": "3 ", "failed": 1, "skipped": 1, "log": "done", "errors": [{"id": 7, "error": "HTTP 503", "payload": {"a": [1]}}]}"#,
    r#"{"errors": ["broke", {"id": "b", "error": {"message": "no", "httpCode": "429"}, "first_failed_at": 1799000000, "path": "/a"}]}"#,
    "total=5&succeeded=5&failed=0",
    "--b\r\nContent-Disposition: form-data; name=\"total\"\r\n\r\n5\r\n--b\r\nContent-Disposition: form-data; name=\"log\"\r\n\r\npassword=x y\r\n--b--\r\n",
];

const REPORTS: [(&str, &str); 8] = [
    (
        "errors",
        r#"{"workflow": {"id": "w1", "name": "Flow"}, "execution": {"id": "12", "url": "https://n8n.example.com/e/12", "retryOf": 11, "lastNodeExecuted": "Get", "error": {"message": "no 17", "description": "why", "httpCode": "500", "timestamp": 1799000000000}}}"#,
    ),
    (
        "errors",
        r#"{"workflow": "Flow", "trigger": {"error": {"name": "NodeError", "timestamp": 1799000000, "node": {"name": "Poll"}}}}"#,
    ),
    (
        "runs",
        r#"{"monitor": "new", "cron": "0 3 * * 1", "timezone": "UTC", "grace": "1h", "rid": "r", "outcome": "start", "exit_status": 0, "total": 1}"#,
    ),
    (
        "dead-letters",
        r#"[{"workflow": "Flow", "item_id": 7, "payload": {"a": "b"}, "node": "n", "error": "e", "http_status": 503, "urgent": true, "first_failed_at": "2027-01-02 08:00"}]"#,
    ),
    (
        "dead-letters/import",
        r#"{"workflow": "Flow", "payload": 1, "status": "resolved", "retry_count": 2, "last_attempted_at": 1799000000, "owner": "o", "notes": "n"}"#,
    ),
    ("keys/claim", r#"[{"scope": "Flow", "key": "k", "lease": "1s", "payload": {"a": "b"}}]"#),
    ("keys/release", r#"{"scope": "Flow", "key": "k", "claim": 1}"#),
    ("silences", r#"{"match": ["a*", "tag:b"], "for": "2h", "reason": "why"}"#),
];

/// What was stored can be judged, told and read back.
async fn still_works(world: &World) {
    world.pass("1d").await;
    for list in ["monitors", "incidents", "alerts", "errors", "dead-letters", "silences"] {
        world.list(list).await;
    }
    assert!(world.list("alerts?status=pending").await.is_empty());
}

on_both! {
    async fn any_body_leaves_its_ping_recorded(backend) {
        let world = World::start(backend, "[[monitor]]\nname = 'job'\nexpect.max_drop = '50%'").await;
        let mut sent = 0;
        let types = ["application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"];
        for (body, content_type) in damaged(&SUMMARIES, 150).zip(types.iter().cycle()) {
            let request = world.request(Method::POST, &format!("/ping/{INGEST}/job")).header("content-type", *content_type);
            let reply = Reply::of(request.body(body.clone())).await;
            assert_eq!(reply.status, 200, "{}: {}", body.escape_ascii(), reply.text);
            sent += 1;
        }
        assert_eq!(world.list("monitors/job/runs").await.len(), sent);
        still_works(&world).await;
    }

    async fn a_report_is_stored_or_refused_with_a_reason(backend) {
        let world = World::start(backend, "").await;
        for (path, sample) in REPORTS {
            let mut stored = 0;
            for body in damaged(&[sample], 40) {
                let request = world.request(Method::POST, &format!("/api/v1/{path}")).bearer_auth(ADMIN);
                let reply = Reply::of(request.body(body.clone())).await;
                let refused = matches!(reply.status, 400 | 404) && reply.json()["detail"].is_string();
                assert!(reply.status / 100 == 2 || refused, "{}: {reply:?}", body.escape_ascii());
                stored += usize::from(!refused);
            }
            assert!(stored > 0, "{sample}");
        }
        still_works(&world).await;
    }
}

#[tokio::test]
async fn failures_count_in_a_summary_that_is_not_quite_json() {
    let world = World::start(Sqlite, "[[monitor]]\nname = 'job'").await;
    for (body, status) in [
        (r#"{"errors": [{"payload": NaN}], "failed": 2}"#, "count"),
        ("{\"failed\": 2}\n{\"level\": \"info\"}", "ok"),
        (r#"{"total": 5, "failed":1,}"#, "count"),
        (r#"{"total": 5, "failed": 0,}"#, "ok"),
        (r#"{"log": "a 5" nail", "failed": 1}"#, "count"),
    ] {
        world.try_ping("job", body).await.ok();
        assert_eq!(world.status("monitors/job").await, status, "{body}");
    }
}

#[tokio::test]
async fn a_cell_that_may_mean_urgent_is_not_read_as_no() {
    let world = World::start(Sqlite, "").await;
    let sheet = world.setup.write("letters.csv", "Workflow;Urgent\norders;WAHR\n");
    assert_has!(world.cli(&["dlq", "import", sheet.to_str().unwrap()]).await.failed(), "row 2", "WAHR", "yes or no");
}

#[tokio::test]
async fn a_workflow_with_any_schedule_becomes_a_monitor() {
    let rule = |rule| {
        format!(r#""type": "n8n-nodes-base.scheduleTrigger", "parameters": {{"rule": {{"interval": [{{{rule}}}]}}}}"#)
    };
    let triggers = [
        rule(r#""field": "cronExpression", "expression": "0 */5 1-3,7 * JAN MON""#),
        rule(r#""field": "seconds", "secondsInterval": 45}, {"field": "minutes", "minutesInterval": 7"#),
        rule(r#""field": "hours", "hoursInterval": 5, "triggerAtMinute": 30}, {"daysInterval": 3, "triggerAtHour": 2"#),
        rule(r#""field": "weeks", "weeksInterval": 2, "triggerAtDay": [1, 5], "triggerAtHour": 9"#),
        rule(r#""field": "months", "monthsInterval": 3, "triggerAtDayOfMonth": 31"#),
        r#""type": "n8n-nodes-base.interval", "parameters": {"interval": 5, "unit": "hours"}"#.into(),
        r#""type": "n8n-nodes-base.cron", "parameters": {"triggerTimes": {"item": [{"mode": "everyX", "value": 2, "unit": "hours"},
            {"mode": "everyMonth", "dayOfMonth": 30, "hour": 1, "minute": 5}]}}"#.into(),
    ];
    let triggers = triggers.each_ref().map(String::as_str);
    let workflow = |(id, node): (usize, String)| {
        let nodes: Value = serde_json::from_str(&format!(r#"[{{"name": "T", {node}}}]"#)).ok()?;
        Some(json!({"id": id.to_string(), "name": format!("flow {id}"), "active": true, "nodes": nodes}))
    };
    let workflows: Vec<_> = damaged_text(&triggers, 1000).enumerate().filter_map(workflow).collect();
    let setup =
        Setup::new(Sqlite, "[[n8n]]\nname = 'n8n'\nurl = '${TARGET}'\napi_key = 'key'\ntimezone = 'Asia/Kolkata'")
            .await;
    let count = workflows.len();
    setup.target.behave(move |seen| {
        Answer::new(200, json!({"data": if seen.path.contains("/workflows?") { &workflows[..] } else { &[] }}))
    });
    let world = World::start_at(setup, time(START)).await;
    world.pass("1m").await;
    assert_eq!(world.list("monitors").await.len(), count, "{:#?}", world.list("incidents").await.first());
}

#[test]
fn a_time_or_duration_that_is_read_is_written_so_that_it_reads_the_same() {
    let samples =
        ["2027-01-02T08:00:00.123+01:00", "2027-03-28 02:30 UTC", "2027-01-02", "1799000000.5", "1h 30m", "2 days"];
    let zone: Zone = "Pacific/Apia".parse().unwrap();
    for text in damaged_text(&samples, 5000) {
        if let Some(time) = Time::read(&text, &zone) {
            assert_eq!(serde_json::from_value::<Time>(json!(time)).ok(), Some(time), "{text:?}");
            assert!(!zone.show(time).is_empty());
        }
        if let Ok(span) = text.parse::<Span>() {
            assert_eq!(span.to_string().parse(), Ok(span), "{text:?}");
        }
    }
}

#[test]
fn a_cron_line_that_is_accepted_fires_and_moves_forward() {
    let zone: Zone = "Australia/Lord_Howe".parse().unwrap();
    for text in damaged_text(&["0 3 * * 1-5", "*/15 2,3 1 JAN-OCT SUN", "30 0 2 29 2 *", "@daily"], 400) {
        let Ok(cron) = text.parse::<Cron>() else { continue };
        let first = cron.next(time(START), &zone).unwrap_or_else(|| panic!("{text:?} never fires"));
        assert!(first > time(START) && cron.next(first, &zone) > Some(first), "{text:?}");
        assert!(!cron.describe().is_empty() && cron.to_string().parse() == Ok(cron), "{text:?}");
    }
}

#[test]
fn a_slug_names_itself_and_masking_survives_any_cut() {
    let masker = Masker::new(["own-secret-1".to_owned()]);
    for text in damaged_text(&["CRM sync 2 (EU)", "https://u:p@h/ token=\"a b\" own-secret-1 Bearer abcdefghi"], 2000) {
        if let Ok(name) = text.parse::<Name>() {
            assert_eq!(slug(name.slug()), name.slug(), "{text:?}");
        }
        let cut = text.len() / 2;
        assert!(
            !format!("{} {}", masker.head(&text, cut), masker.tail(&text, cut)).contains("own-secret-1"),
            "{text:?}"
        );
    }
}

#[tokio::test]
async fn a_configuration_loads_or_is_refused_by_name_with_no_secret_shown() {
    let example = include_str!("../../config/flowwatch.toml").lines().filter(|line| !line.starts_with("# "));
    let example: String =
        example.map(|line| line.trim_start_matches('#').split("  #").next().unwrap().to_owned() + "\n").collect();
    let example = ["SLACK_WEBHOOK_URL", "HEARTBEAT_URL"]
        .iter()
        .fold(example, |text, name| text.replace(&format!("${{{name}}}"), "https://example.com/zq7marker0123456789"));
    let setup = Setup::new(Sqlite, "").await;
    let mut loaded = 0;
    let variables = regex::Regex::new(r"\$\{(\w+)\}").unwrap();
    let value = |name: &str| match name {
        "SMTP_URL" => "smtps://user:zq7marker@example.com".into(),
        "WAREHOUSE_URL" => "postgres://user:zq7marker@example.com/db".into(),
        _ => format!("https:zq7marker.{name}"),
    };
    let lines = variables.captures_iter(&example).map(|found| format!("{}={}\n", &found[1], value(&found[1])));
    setup.write("flowwatch.env", lines.collect::<String>());
    setup.write("flowwatch.toml", &example);
    Config::load(&setup.place()).unwrap();
    for text in damaged(&[&example], 200) {
        setup.write("flowwatch.toml", &text);
        match Config::load(&setup.place()).map_err(|error| error.to_string()) {
            Ok(_) => loaded += 1,
            Err(why) => assert!(why.contains("flowwatch.toml") && !why.contains("zq7marker"), "{why}"),
        }
    }
    assert!(loaded > 0);
}
