//! Healthchecks' protocol, self-registration, and what a ping's body can hold.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::{
    client::Reply,
    database::Backend::Sqlite,
    setup::{ADMIN, INGEST},
    world::World,
};

const JOB: &str = "[[monitor]]\nname = 'My Job'\nevery = '1h'\nuuid = '0B9F1C1E-58c9-4226-9f67-552a8922c6ba'\n";

#[tokio::test]
async fn each_address_gets_healthchecks_answer() {
    let world = World::start(Sqlite, JOB).await;
    let uuid = "0b9f1c1e-58c9-4226-9f67-552a8922c6ba";
    let cases = [
        (Method::GET, format!("{INGEST}/my-job"), 200, Some("success")),
        (Method::HEAD, format!("{INGEST}/My%20Job/"), 200, Some("success")),
        (Method::POST, format!("{INGEST}/my-job/0?unknown=1"), 200, Some("success")),
        (Method::GET, format!("{INGEST}/my-job/255"), 200, Some("failure")),
        (Method::GET, format!("{uuid}/fail"), 200, Some("failure")),
        (Method::GET, uuid.into(), 200, Some("success")),
        (Method::GET, format!("{INGEST}/my-job/start"), 200, None),
        (Method::GET, format!("{INGEST}/my-job/256"), 400, None),
        (Method::GET, format!("{INGEST}/my-job/finish"), 404, None),
        (Method::GET, format!("{INGEST}/{INGEST}my-job"), 400, None),
        (Method::GET, format!("{INGEST}/my-jbo"), 404, None),
        (Method::GET, format!("{ADMIN}/my-job"), 404, None),
        (Method::GET, "wrong-token/stranger?every=1h".into(), 404, None),
        (Method::GET, uuid.replace('a', "b"), 404, None),
    ];
    for (method, address, status, outcome) in cases {
        let before = world.list("monitors/my-job/runs").await.len();
        let reply = Reply::of(world.request(method.clone(), &format!("/ping/{address}"))).await;
        let runs = world.list("monitors/my-job/runs").await;
        assert_eq!(
            (reply.status, runs[0]["outcome"].as_str().filter(|_| runs.len() > before)),
            (status, outcome),
            "{address}"
        );
        if method != Method::HEAD && status != 400 {
            assert_eq!(reply.text, if status == 200 { "OK" } else { "not found" });
        }
    }
    assert_eq!(world.get("digest").await["unknown_monitors"]["lines"], json!(["my-jbo"]));
}

#[tokio::test]
async fn a_crawler_or_link_previewer_records_nothing_and_a_job_called_bot_does() {
    let world = World::start(Sqlite, JOB).await;
    let cases = [
        ("Slackbot-LinkExpanding 1.0", false),
        ("Mozilla/5.0 (compatible; Discordbot/2.0)", false),
        ("TelegramBot (like TwitterBot)", false),
        ("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", false),
        ("Mozilla/5.0 (compatible; NewCrawler/1.0; +https://example.com/about)", false),
        ("facebookexternalhit/1.1", false),
        ("Mozilla/5.0 (compatible; YandexImages/3.0; +http://yandex.com/bots)", false),
        ("Mozilla/5.0 (compatible; Yeti/1.1; +https://naver.me/spd)", false),
        ("Mozilla/5.0 (compatible; Qwantify/2.4w; +https://www.qwant.com/)", false),
        ("Mozilla/5.0 (compatible; Finder/1.0; https://example.com/crawler.html)", false),
        ("Mozilla/5.0 (compatible; Backup/1.0; +https://robotics.example.com/)", true),
        ("certbot/2.9", true),
        ("backup-bot/1.0 (+https://example.com)", true),
        ("Mozilla/5.0 (compatible; Google-Apps-Script; beanserver; +https://script.google.com; id: abot)", true),
    ];
    for (agent, is_recorded) in cases {
        let before = world.list("monitors/my-job/runs").await.len();
        let request = world.request(Method::GET, &format!("/ping/{INGEST}/my-job/fail"));
        Reply::of(request.header("user-agent", agent)).await.ok();
        assert_eq!(world.list("monitors/my-job/runs").await.len() > before, is_recorded, "{agent}");
    }
}

#[tokio::test]
async fn counts_come_from_the_query_a_form_or_json_of_any_content_type() {
    let world = World::start(Sqlite, JOB).await;
    let (form, multipart) = ("application/x-www-form-urlencoded", "multipart/form-data; boundary=b");
    let utf16 =
        |text: &str| [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases: [(_, _, Vec<u8>, _, _); 11] = [
        ("?total=42+", "", vec![], json!(42), json!(null)),
        ("", form, "total=42&skipped=0".into(), json!(42), json!(null)),
        ("", form, "{\"total\": 42}".into(), json!(42), json!(null)),
        ("?total=1", "text/plain", utf16("{\"total\": 42.0, \"log\": \"née\"}"), json!(42), json!("née")),
        (
            "",
            multipart,
            "--b\r\nContent-Disposition: form-data; name=\"total\"\r\n\r\n42\r\n--b--\r\n".into(),
            json!(42),
            json!(null),
        ),
        ("", form, "total=42&log=Smith & Sons\nrefused".into(), json!(42), json!("total=42&log=Smith & Sons\nrefused")),
        ("", form, "total=42\ndone".into(), json!(null), json!("total=42\ndone")),
        ("", form, "at=1\nurl=/a?b=1&total=42".into(), json!(null), json!("at=1\nurl=/a?b=1&total=42")),
        ("", form, "copied files, total=42".into(), json!(null), json!("copied files, total=42")),
        ("", "application/json", "{\"total\": 42".into(), json!(null), json!("{\"total\": 42")),
        ("", "application/json", "{\"level\": \"info\"}".into(), json!(null), json!("{\"level\": \"info\"}")),
    ];
    for (query, content_type, body, total, log) in cases {
        let request = world.request(Method::POST, &format!("/ping/{INGEST}/my-job{query}"));
        Reply::of(request.header("content-type", content_type).body(body.clone())).await.ok();
        let run = &world.list("monitors/my-job/runs").await[0];
        assert_eq!((&run["total"], &run["log"]), (&total, &log), "{}", String::from_utf8_lossy(&body));
    }
}

on_both! {
    async fn any_body_is_a_heartbeat_and_its_last_100_kb_are_kept(backend) {
        let world = World::start(backend, JOB).await;
        let nested = format!("{{\"errors\": {}{}}}", "[".repeat(5000), "]".repeat(5000));
        for body in [vec![0xff, 0, 0xc3, 0x28, 0], nested.into(), b"{\"errors\": [{\"id\": {}, \"error\": \"\\ud83d\\u0000\"}]}".into()] {
            world.try_ping("my-job?rid=%00", body).await.ok();
        }
        world.try_ping("my-job", "é".repeat(1_500_000) + "the end").await.ok();
        let log = world.list("monitors/my-job/runs").await[0]["log"].as_str().unwrap().to_owned();
        assert!(log.ends_with("éthe end") && (99_999..=100_000).contains(&log.len()), "{}", log.len());
        assert_eq!(world.list("dead-letters").await.len(), 2);
    }

    async fn only_the_last_100_runs_keep_their_logs_and_runs_come_in_pages(backend) {
        let world = World::start(backend, JOB).await;
        for n in 0..103 {
            world.try_ping(if n % 50 == 1 { "my-job/fail" } else { "my-job" }, format!("run {n}")).await.ok();
        }
        let runs = world.list("monitors/my-job/runs").await;
        assert_eq!([&runs[0]["log"], &runs[99]["log"], &runs[100]["log"]], [&json!("run 102"), &json!("run 3"), &json!(null)]);
        let first = world.get("monitors/my-job/runs?outcome=failure&limit=2").await;
        let second = world.get(&format!("monitors/my-job/runs?outcome=failure&limit=2&cursor={}", first["next"].as_str().unwrap())).await;
        assert_eq!([&first["items"], &second["items"], &second["next"]], [&json!([runs[1], runs[51]]), &json!([runs[101]]), &json!(null)]);
    }

    async fn a_ping_registers_a_monitor_and_only_such_a_monitor_is_changed_by_one(backend) {
        let world = World::start(backend, JOB).await;
        let schedule = async |slug: &str| world.get(&format!("monitors/{slug}")).await["schedule"].clone();
        let racing = join_all((0..8).map(|_| world.try_ping("New%20One?every=5m&grace=1m", ""))).await;
        assert_eq!(racing.iter().filter(|reply| (reply.status, &*reply.text) == (201, "Created")).count(), 1);
        world.ping("new-one?every=5m").await;
        assert_eq!(world.get("monitors/new-one").await["deadline_at"], "2027-01-04T09:06:00Z");
        world.ping("new-one?cron=0+3+*+*+*&timezone=Asia/Tokyo").await;
        world.ping("new-one?create=1").await;
        world.ping("daily?create=1").await;
        world.ping("my-job?every=5m").await;
        assert_eq!([schedule("new-one").await, schedule("daily").await, schedule("my-job").await], ["cron 0 3 * * * (Asia/Tokyo)", "every 1d", "every 1h"]);

        assert_has!(world.try_ping("other?every=soon", "").await.text, "every=soon: not a duration");
        assert_has!(world.try_ping("daily?cron=nonsense", "").await.text, "The ping is recorded");
        assert_eq!(world.list("monitors/daily/runs").await.len(), 2);

        let delete = async |slug: &str| world.call(Method::DELETE, &format!("monitors/{slug}"), "").await.status;
        assert_eq!([delete("my-job").await, delete("daily").await, delete("daily").await], [409, 204, 404]);
        assert_eq!(world.try_ping("daily", "").await.status, 404);
        world.ping("daily?create=1").await;
        assert_eq!(world.list("monitors/daily/runs").await.len(), 1);
    }

    async fn a_batch_with_failed_items_is_one_alert_and_one_run_however_often_it_is_sent(backend) {
        let mut world = World::start(backend, JOB).await;
        let errors = json!([{"id": 7, "error": "no email", "payload": {"card": "private"}}, {"id": "8"}, "out of stock"]);
        let summary = json!({"monitor": "My Job", "rid": "r1", "total": 50, "succeeded": 47, "errors": errors});
        for _ in 0..2 {
            world.report("runs", &summary).await.ok();
        }
        world.pass("90m").await;
        let detail = world.told(&["My Job has a wrong count"]).await;
        assert_has!(detail, "failed 3", "3 new dead letters", "item 7: no email", "out of stock");
        assert!(!detail.contains("private"));
        assert_eq!(world.list("monitors/my-job/runs").await.len(), 1);
        assert_eq!(world.list("dead-letters").await.iter().map(|letter| &letter["retry_count"]).collect::<Vec<_>>(), [0, 0, 0]);
        world.ping("my-job?rid=r2").await;
        assert_has!(world.told(&["My Job has recovered"]).await, "3 dead letters still waiting");
    }
}

#[tokio::test]
async fn a_rid_that_is_started_again_or_ends_otherwise_is_a_new_run() {
    let world = World::start(Sqlite, JOB).await;
    for address in ["?rid=a", "?rid=a", "/fail?rid=a", "/fail?rid=a", "/start?rid=a", "/fail?rid=a"] {
        world.ping(&format!("my-job{address}")).await;
    }
    let runs = world.list("monitors/my-job/runs").await;
    assert_eq!(runs.iter().map(|run| &run["outcome"]).collect::<Vec<_>>(), ["failure", "failure", "success"]);
    world.ping("my-job?rid=b").await;
    assert_eq!(world.list("monitors/my-job/runs?rid=a").await, runs);
    assert_eq!(world.list("alerts?event=opened&kind=failed&title=My+Job+failed").await.len(), 1);
}

#[tokio::test]
async fn errors_past_the_batch_limit_are_kept_in_one_more_letter() {
    let world = World::start(Sqlite, JOB).await;
    let errors: Vec<_> = (0..10_002).map(|id| json!({"id": id})).collect();
    world.try_ping("my-job", json!({"errors": errors}).to_string()).await.ok();
    assert_eq!(world.list("monitors/my-job/runs").await[0]["failed"], 10_002);
    assert_eq!(world.get("dead-letters/10001").await["payload"], json!(errors));
}
