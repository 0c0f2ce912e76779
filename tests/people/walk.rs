//! Every route and page, as a viewer. The routes are read from the routers, so a new one is walked by itself.

use std::collections::{BTreeMap, BTreeSet};

use flowwatch::http;
use regex::Regex;
use reqwest::Method;
use serde_json::json;

use super::Person;
use crate::support::{
    client::Reply,
    database::Backend::Sqlite,
    fake::Answer,
    setup::{ADMIN, EMAIL, INGEST},
    visitor::Visitor,
    world::World,
};

/// It is in everything that is the other client's.
const MARKER: &str = "zebra";
/// It is in every payload and log.
const PRIVATE: &str = "quince";
/// What answers with no login.
const PUBLIC: [&str; 6] = ["/healthz", "/login", "/logout", "/invite", "/assets/", "/ping/"];
/// What stands for a parameter of a path. The ids reach into both clients' things.
const PARAMETERS: [&str; 12] =
    ["1", "2", "3", "4", "5", "6", "acme-sync", "acme-rows", "zebra-sync", "zebra-rows", "2027-01", "last"];
const QUERIES: [&str; 7] =
    ["", "format=csv", "format=html", "search=zebra", "client=zebra", "subject=zebra-sync", "workflow=zebra-sync"];

/// A client with a check, a route, a maintenance window and a report, and what `plant` needs.
fn config_of(client: &str) -> String {
    format!(
        "[[client]]\nname = '{client}'\nmatch = '{client}*'\nreport_to = 'it@{client}.example'
        [[route]]\nname = '{client}'\nmatch = '{client}*'\ncontinue = true\nslack.webhook_url = '${{TARGET}}'
        [[monitor]]\nname = '{client} sync'\nevery = '1h'\ntags = ['{client}-tag']\nfail_on = 'ERROR'
        [[check]]\nname = '{client} rows'\nevery = '1h'\nmin = 10\nhttp = {{ url = '${{TARGET}}', select = '$.rows' }}
        [[maintenance]]\nmatch = '{client}-rows'\ncron = '0 2 * * 0'\nduration = '1h'
        [[replay]]\nworkflow = '{client} sync'\nurl = '${{TARGET}}'\n"
    )
}

/// Gives a client some of everything, with its name in each piece.
async fn plant(world: &World, client: &str) {
    let workflow = format!("{client} sync");
    let private = format!("{PRIVATE} of {client}");
    for log in [format!("fine {private}"), format!("ERROR {private}")] {
        world.report("runs", json!({"monitor": workflow, "outcome": "success", "total": 7, "log": log})).await.ok();
    }
    world.settle().await;
    for (item, status) in [(1, "waiting"), (2, "resolved")] {
        let error = json!({"workflow": workflow, "node": client, "message": format!("{client} broke as {status}")});
        world.report("errors", json!([error, error])).await.ok();
        let letter =
            json!({"workflow": workflow, "item_id": format!("{client}{item}"), "error": client, "payload": [private]});
        let path = format!("dead-letters/{}", world.file(letter).await);
        let owner = format!("{client} owner");
        world
            .patch(&path, json!({"owner": owner, "notes": client, "replay_payload": [private, 2], "status": status}))
            .await;
    }
    let claim = json!({"scope": workflow, "key": client, "lease": "1h", "payload": [private]});
    world.report("keys/claim", claim).await.ok();
    world.try_ping(&format!("{client}-unknown"), "").await;
    world.post("digest", "").await;
    world
        .post("silences", json!({"match": format!("{client}-rows"), "for": "1h", "reason": format!("{client} moves")}))
        .await;
    world.settle().await;
}

/// The path of every route, with each value in place of its parameters.
fn paths(world: &World) -> BTreeSet<String> {
    let (reloads, _) = tokio::sync::mpsc::channel(1);
    let routers =
        [http::router(world.app.clone()), http::web::pages(&world.app), http::api::agent::router(&world.app, reloads)];
    // A router shows its paths only in its debug output.
    let described = format!("{routers:?}");
    let parameter = Regex::new(r"\{[^}]*\}").unwrap();
    let routes = Regex::new(r#"RouteId\(\d+\): "(/[^"]*)""#).unwrap();
    let routes: BTreeSet<_> = routes.captures_iter(&described).map(|found| found[1].to_owned()).collect();
    for known in ["/metrics", "/api/v1/dead-letters/{id}/replay", "/dead-letters/{id}/payload", "/checks/{slug}"] {
        assert!(routes.contains(known), "{known} is not among {routes:?}");
    }
    let routes = routes.iter().filter(|route| !route.contains("__private__"));
    routes.flat_map(|route| PARAMETERS.map(|value| parameter.replace_all(route, value).into_owned())).collect()
}

async fn send(person: &Person, method: Method, world: &World, address: &str, body: &str) -> Reply {
    let request = person.browser.request(method, &address[1..]).header("origin", &world.url);
    Reply::of(request.bearer_auth(&person.token).body(body.to_owned())).await
}

/// The answer to each address that can be read.
async fn read_everything(world: &World, person: &Person) -> BTreeMap<String, (u16, String)> {
    let mut answers = BTreeMap::new();
    // `/healthz` is the same for everyone, and names nothing.
    for path in paths(world).into_iter().filter(|path| path != "/healthz") {
        for query in QUERIES {
            let address = format!("{path}?{query}");
            let reply = send(person, Method::GET, world, &address, "").await;
            assert!(reply.status < 500, "{address}: {reply:?}");
            // Queries are for the lists and the reports.
            let is_one_thing = path.split('/').any(|step| step.parse::<i64>().is_ok());
            let takes_queries = reply.status == 200 && !is_one_thing;
            answers.insert(address, (reply.status, format!("{} {}", reply.header("location"), reply.text)));
            if query.is_empty() && !takes_queries {
                break;
            }
        }
    }
    answers
}

fn all_text(answers: &BTreeMap<String, (u16, String)>) -> String {
    answers.values().map(|(_, text)| text.as_str()).collect()
}

on_both! {
    async fn nothing_that_another_client_has_or_does_changes_what_a_clients_viewer_gets(backend) {
        let own = format!("{EMAIL}{}", config_of("acme"));
        let world = World::start(backend, &own).await;
        world.setup.target.always(Answer::new(200, json!({"rows": 3})));
        plant(&world, "acme").await;
        world.post("silences", json!({"match": "acme-sync", "for": "1h"})).await;
        let viewer = Person::new(&world, "Vi", "viewer", Some("acme")).await;
        let before = read_everything(&world, &viewer).await;
        assert_has!(all_text(&before), "acme sync failed", "acme broke as waiting", "acme moves", "acme owner", "acme-tag");

        world.reload(&format!("{own}{}", config_of(MARKER))).await;
        plant(&world, MARKER).await;
        let member = Person::new(&world, "zebra keeper", "member", None).await;
        // The clock stands still, so every answer must be the same to the byte, and with that every count.
        let after = read_everything(&world, &viewer).await;
        for (address, answer) in &before {
            assert_eq!(Some(answer), after.get(address), "{address}");
        }

        // These span both clients.
        world.post("silences", json!({"match": ["acme-sync", "zebra-sync"], "for": "2h", "reason": "for zebra"})).await;
        for workflow in ["zebra one", "zebra two", "acme one", "zebra three", "acme two"] {
            world.report("errors", json!({"workflow": workflow, "node": "Fetch", "message": "one cause"})).await.ok();
        }
        world.setup.slack.always(Answer::new(404, "zebra's channel is gone"));
        world.pass("15m").await;
        for (address, (_, text)) in read_everything(&world, &viewer).await {
            let is_echo = address.contains(MARKER);
            assert!(is_echo || !text.to_lowercase().contains(MARKER), "{address}: {text}");
        }
        let seen_by_a_member = all_text(&read_everything(&world, &member).await);
        assert_has!(seen_by_a_member, "zebra sync failed", "zebra broke", "for zebra", "zebra-unknown", "quince of zebra");
    }

    async fn a_viewer_sees_no_payload_log_or_token(backend) {
        let world = World::start(backend, &format!("{EMAIL}{}", config_of("acme"))).await;
        plant(&world, "acme").await;
        // A target may quote the payload that it refuses.
        for status in [422, 502] {
            world.setup.target.behave(move |seen| match seen.headers.contains_key("x-flowwatch-letter") {
                true => Answer::new(status, format!("cannot take {}", seen.body)),
                false => Answer::new(200, "ok"),
            });
            world.post("dead-letters/1/replay", "").await;
        }
        world.pass("5m").await;
        assert_has!(world.get("alerts").await, "HTTP 502 cannot take");
        for (name, client) in [("All", None), ("One", Some("acme"))] {
            let answers = read_everything(&world, &Person::new(&world, name, "viewer", client).await).await;
            assert_has!(all_text(&answers), "acme sync failed", "its log has a word of fail_on", "acme broke");
            assert_has!(all_text(&answers), "HTTP 422", "it may have arrived: HTTP 502");
            for (address, (_, text)) in answers {
                assert!(![PRIVATE, INGEST, ADMIN, "fwk_"].iter().any(|secret| text.contains(secret)), "{address}: {text}");
            }
        }
    }
}

/// SQLite's log of what has been written.
fn changes(world: &World) -> Vec<u8> {
    let file = world.setup.database.strip_prefix("sqlite://").unwrap();
    std::fs::read(format!("{file}-wal")).unwrap()
}

#[tokio::test]
async fn a_viewer_changes_nothing_and_a_stranger_gets_nothing() {
    let world = World::start(Sqlite, &format!("{EMAIL}{}", config_of("acme"))).await;
    plant(&world, "acme").await;
    let viewer = Person::new(&world, "Vi", "viewer", None).await;
    let stranger = Person { browser: Visitor::stranger(&world), token: "fwk_unknown".into() };
    let before = changes(&world);
    let is_public = |path: &String| PUBLIC.iter().any(|public| path.starts_with(public));
    // The daemon adds the routes under `config`, behind the same layer as the rest of the API.
    for path in paths(&world).into_iter().filter(|path| !is_public(path) && !path.starts_with("/api/v1/config/")) {
        for method in [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            let reply = send(&stranger, method.clone(), &world, &path, "").await;
            assert!(
                matches!(reply.status, 401 | 405) || reply.header("location").contains("login"),
                "{path}: {reply:?}"
            );
            if method != Method::GET {
                let reply = send(&viewer, method.clone(), &world, &path, "{}").await;
                assert!(matches!(reply.status, 403 | 405), "{method} {path}: {reply:?}");
                assert!(!reply.text.contains(INGEST) && !reply.text.contains(PRIVATE), "{method} {path}");
            }
        }
    }
    assert_eq!(
        Reply::of(world.request(Method::GET, &format!("/ping/{}/acme-sync", viewer.token))).await.status / 100,
        4
    );
    assert!(before == changes(&world), "the database was written to");
    assert_eq!(viewer.browser.get("").await.status, 200, "its session was good all along");
}
