//! What every route shares: tokens, problem documents and lists.

use reqwest::Method;
use serde_json::json;

use crate::support::{
    client::Reply,
    database::Backend::Sqlite,
    setup::{ADMIN, INGEST},
    world::World,
};

#[tokio::test]
async fn no_token_gets_401_and_the_ingest_token_only_its_own_routes() {
    let world = World::start(Sqlite, "").await;
    let ingest =
        ["POST runs", "POST errors", "POST dead-letters", "POST keys/claim", "POST keys/commit", "POST keys/release"];
    let admin = "GET monitors,GET monitors/a,DELETE monitors/a,GET monitors/a/runs,GET monitors/a/days,GET checks,GET checks/a,GET incidents,\
        POST incidents/1/ack,GET alerts,GET silences,POST silences,DELETE silences/1,GET digest,POST digest,GET errors,GET errors/1,\
        PATCH errors/1,GET dead-letters,GET dead-letters/1,PATCH dead-letters/1,POST dead-letters/1/replay,POST dead-letters/import,\
        GET dead-letters/export";
    for route in admin.split(',').chain(ingest) {
        let (method, path) = route.split_once(' ').unwrap();
        let with = async |header: String| {
            let request = world.request(method.parse().unwrap(), &format!("/api/v1/{path}"));
            Reply::of(request.header("authorization", header)).await.status
        };
        assert_eq!(
            [with(String::new()).await, with(format!("Bearer {ADMIN}x")).await, with(ADMIN.into()).await],
            [401; 3],
            "{route}"
        );
        assert_eq!(with(format!("bearer {INGEST}")).await, if ingest.contains(&route) { 400 } else { 403 }, "{route}");
        assert!([200, 400, 404].contains(&with(format!("Bearer {ADMIN}")).await), "{route}");
    }
    assert_eq!(
        Reply::of(world.request(Method::GET, "/healthz")).await.ok(),
        json!({"database": "ok", "failing": [], "stalled_workers": [], "undelivered": 0})
    );
}

#[tokio::test]
async fn a_failure_is_a_problem_document_that_names_the_cause() {
    let world = World::start(Sqlite, "[server]\nmax_body = '1KiB'").await;
    let cases = [
        ("GET nothing", "", 404, "nothing at this address"),
        ("PUT monitors", "", 405, "another method"),
        ("GET errors/x", "", 404, "nothing has this id"),
        ("GET dead-letters/5", "", 404, "no letter 5"),
        ("GET incidents?state=open", "", 400, "unknown field `state`"),
        ("GET incidents?status=closed", "", 400, "status: must be one of open, resolved"),
        ("GET alerts?limit=1001", "", 400, "limit: must be from 1 to 1000"),
        ("GET alerts?cursor=x", "", 400, "cursor"),
        ("POST silences", r#"{"match": ["a"], "for": "soon"}"#, 400, "for: not a duration"),
        ("POST silences", r#"{"match": [], "for": "1h"}"#, 400, "match: must have"),
        ("POST runs", "{", 400, "not JSON"),
        ("POST runs", r#"{"monitor": "a", "outcome": "fine"}"#, 400, "outcome: must be one of"),
        ("POST runs", r#"{"monitor": "a"}"#, 404, "no monitor has this name"),
        ("POST errors", r#"{"workflow": "a"}"#, 400, "message is missing"),
        ("POST errors", &" ".repeat(1025), 413, "server.max_body"),
    ];
    for (route, body, status, detail) in cases {
        let (method, path) = route.split_once(' ').unwrap();
        let reply = world.call(method.parse().unwrap(), path, body).await;
        assert_eq!(
            (reply.status, reply.headers["content-type"].to_str().unwrap()),
            (status, "application/problem+json"),
            "{route}"
        );
        assert_has!(reply.json()["detail"], detail);
    }
}

on_both! {
    async fn lists_come_in_pages_and_take_filters(backend) {
        let monitor = |n| format!("[[monitor]]\nname = 'Job {n}'\ntags = ['{}']\n", if n % 2 == 0 { "even" } else { "odd" });
        let world = World::start(backend, &(0..5).map(monitor).collect::<String>()).await;
        for n in 0..3 {
            world.ping(&format!("job-{n}/fail")).await;
        }
        let pages = async |path: &str, member: &str| {
            let mut pages = Vec::new();
            let mut cursor = json!("");
            while let Some(from) = cursor.as_str() {
                let page = world.get(&format!("{path}&limit=2&cursor={from}")).await;
                pages.push(page["items"].as_array().unwrap().iter().map(|item| item[member].clone()).collect::<Vec<_>>());
                cursor = page["next"].clone();
            }
            json!(pages)
        };
        assert_eq!(pages("monitors?tag=even", "slug").await, json!([["job-0", "job-2"], ["job-4"]]));
        assert_eq!(pages("monitors?status=new&search=JOB", "name").await, json!([["Job 3", "Job 4"]]));
        assert_eq!(pages("incidents?status=open", "subject").await, json!([["Job 2", "Job 1"], ["Job 0"]]));
        assert_eq!(pages("alerts?subject=job-1&status=pending", "title").await, json!([["Job 1 failed"]]));
    }
}
