//! Who may see and change what.

use reqwest::Method;

use super::{ORDERS, logged_in};
use crate::support::{
    client::Reply,
    database::Backend::Sqlite,
    setup::{ADMIN, INGEST},
    span,
    visitor::Visitor,
    world::World,
};

const SILENCE: &[(&str, &str)] = &[("match", "orders"), ("for", "1 hour")];
const ACTIONS: [&str; 4] = ["incidents/1/ack", "silences/1/end", "dead-letters/review", "logout"];

#[tokio::test]
async fn a_link_followed_while_logged_out_ends_on_its_page() {
    let world = World::start(Sqlite, ORDERS).await;
    let stranger = Visitor::stranger(&world);
    let login = stranger.get("monitors/orders?outcome=failure").await;
    assert_eq!(login.header("location"), "./../login?back=monitors%2Forders%3Foutcome%3Dfailure");
    assert_has!(stranger.page(&login.header("location")[5..]).await, r#"value="monitors/orders?outcome=failure""#);
    let reply = stranger.post("login", &[("token", ADMIN), ("back", "monitors/orders?outcome=failure")]).await;
    assert_eq!(reply.header("location"), "./monitors/orders?outcome=failure");
    let cookie = reply.header("set-cookie");
    assert_has!(cookie, "HttpOnly", "SameSite=Lax");
    assert!(!cookie.contains(ADMIN) && !cookie.contains("Secure"), "{cookie}");

    let page = url::Url::parse(&format!("{}/login", world.url)).unwrap();
    for back in ["//other.example", "https://other.example", "\\\\other.example", ".//other.example", "a\r\nb: c", "é"]
    {
        let to = stranger.submit("login", &[("token", ADMIN), ("back", back)]).await;
        assert_eq!(page.join(&to).unwrap().origin(), page.origin(), "{back}");
    }
}

#[tokio::test]
async fn only_the_admin_token_gives_a_session_and_it_ends() {
    let (world, visitor) = logged_in(Sqlite, ORDERS).await;
    for token in ["", "wrong", INGEST] {
        let reply = Visitor::stranger(&world).post("login", &[("token", token)]).await;
        assert_eq!((reply.status, reply.header("set-cookie")), (403, ""));
    }
    let api = Reply::of(visitor.request(Method::GET, "api/v1/monitors")).await;
    assert_eq!(api.status, 401, "the API takes no cookie");
    assert_has!(Visitor::admin(&world).await.post("logout", &[]).await.header("set-cookie"), "=; Max-Age=0");

    world.move_clock(world.clock.now() + span("29d")).await;
    assert_eq!(visitor.get("").await.status, 200);
    world.move_clock(world.clock.now() + span("1d")).await;
    assert_eq!(visitor.get("").await.header("location"), "./login");

    let visitor = Visitor::admin(&world).await;
    let file = std::fs::read_to_string(world.setup.path("flowwatch.toml")).unwrap();
    world.setup.write("flowwatch.toml", file.replace(ADMIN, "another-token-0123456789"));
    world.app.set_config(flowwatch::config::Config::load_to_run(&world.setup.place()).unwrap());
    assert_eq!(visitor.get("").await.header("location"), "./login");
}

#[tokio::test]
async fn a_stranger_sees_and_changes_nothing() {
    let world = World::start(Sqlite, ORDERS).await;
    let stranger = Visitor::stranger(&world);
    let pages = ["", "monitors/orders", "incidents", "incidents/1", "alerts", "silences", "errors", "errors/1"];
    for page in pages.iter().chain(&["dead-letters", "dead-letters/1", "dead-letters/1/payload"]).chain(&ACTIONS[..3]) {
        for reply in [stranger.get(page).await, stranger.post(page, SILENCE).await] {
            assert!(reply.header("location").contains("/login") || reply.status == 405, "{page}: {reply:?}");
        }
    }
    assert!(world.list("silences").await.is_empty());
}

#[tokio::test]
async fn nothing_changes_on_a_get_or_from_another_origin() {
    let (world, visitor) = logged_in(Sqlite, "[server]\npublic_url = 'https://watch.example.com/fw'").await;
    for action in ACTIONS {
        assert_eq!(visitor.get(action).await.status, 405, "{action}");
    }
    let foreign: [&[(&str, &str)]; 5] = [
        &[],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "https://watch.example.com.other.example")],
        &[("origin", &world.url), ("sec-fetch-site", "same-site")],
    ];
    for headers in foreign {
        for (page, fields) in [("silences", SILENCE), ("login", &[("token", ADMIN)])] {
            let form =
                headers.iter().fold(visitor.form(page, fields), |form, (name, value)| form.header(*name, *value));
            let reply = Reply::of(form).await;
            assert_eq!((reply.status, reply.header("set-cookie")), (403, ""), "{headers:?}");
        }
    }
    assert!(world.list("silences").await.is_empty());

    let proxied = visitor.form("login", &[("token", ADMIN)]).header("origin", "https://watch.example.com");
    assert_has!(Reply::of(proxied).await.header("set-cookie"), "; Secure");
}

#[tokio::test]
async fn every_answer_has_the_policy_and_a_failure_is_a_page() {
    let (_world, visitor) = logged_in(Sqlite, ORDERS).await;
    let answers = [
        (visitor.get("").await, 200, "Orders"),
        (visitor.get("login").await, 200, "Admin token"),
        (visitor.get("monitors/nobody").await, 404, "there is no monitor nobody"),
        (visitor.get("errors/x").await, 404, "nothing has this id"),
        (visitor.get("errors?class=odd").await, 400, "class: must be one of"),
        (visitor.post("silences", &[("match", "a"), ("for", "soon")]).await, 400, "for: not a duration"),
    ];
    for (reply, status, text) in answers {
        assert_eq!((reply.status, reply.header("cache-control")), (status, "no-store"));
        assert_has!(reply.text, "<!DOCTYPE html>", text);
        let policy = reply.header("content-security-policy");
        assert_has!(policy, "default-src 'none'", "frame-ancestors 'none'");
        assert!(!policy.contains("unsafe"));
    }
}

#[tokio::test]
async fn the_ingest_token_is_shown_only_on_request() {
    let (world, visitor) = logged_in(Sqlite, "").await;
    let empty = visitor.page("").await;
    assert_has!(empty, "Nothing is watched yet", format!("{}/ping/$INGEST_TOKEN/my-job?every=1h", world.url));
    assert_has!(visitor.post("", &[]).await.text, format!("/ping/{INGEST}/my-job"));
    world.reload(&format!("{ORDERS}[server]\npublic_url = 'https://example.com/fw'")).await;
    assert!(!empty.contains(INGEST) && !visitor.page("monitors/orders").await.contains(INGEST));
    let asked = visitor.post("monitors/orders", &[]).await.text;
    assert_has!(asked, format!("https://example.com/fw/ping/{INGEST}/orders/start"));
    assert!(!asked.contains(ADMIN));
}
