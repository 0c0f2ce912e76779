//! Invitations, passwords, sessions, tokens and roles.

use std::sync::Arc;

use flowwatch::{
    config::Config,
    domain::{people::LoginFailures, time::Time},
    http,
    service::App,
    store::Store,
};
use reqwest::Method;
use serde_json::json;
use tokio::net::TcpListener;

use super::{CLIENTS, PASSWORD, Person, browser_with, call_with, cookies, invitation_page, token_of};
use crate::support::{
    client::{Client, Reply},
    database::{
        Backend::{Postgres, Sqlite},
        count,
    },
    span,
    visitor::Visitor,
    world::World,
};

async fn log_in(browser: &Visitor, name: &str, password: &str) -> Reply {
    browser.post("login", &[("name", name), ("password", password)]).await
}

async fn is_logged_in(browser: &Visitor) -> bool {
    browser.get("incidents").await.status == 200
}

on_both! {
    async fn an_invitation_works_once_and_only_hashes_are_kept(backend) {
        let world = World::start(backend, "").await;
        let stranger = Visitor::stranger(&world);
        assert!(!stranger.page("login").await.contains(r#"name="password""#), "one person meets nothing new");
        let user = world.post("users", json!({"name": "María", "role": "member"})).await;
        let invitation = invitation_page(&user);
        assert_eq!(user["invite_url"], format!("{}/{invitation}", world.url));
        for _ in 0..2 {
            assert_has!(stranger.page(&invitation).await, "María");
        }
        assert_eq!(log_in(&stranger, "María", "").await.status, 403, "there is no password yet");
        assert_has!(stranger.post(&invitation, &[("password", "short")]).await.text, "at least 15 characters");
        let taken = stranger.post(&invitation, &[("password", PASSWORD)]).await;
        assert_has!(browser_with(&world, &cookies(&taken)).page("").await, "Log out María");
        let again = stranger.post(&invitation, &[("password", "another long password")]).await;
        assert_eq!((again.status, again.header("set-cookie")), (404, ""));
        assert_eq!(log_in(&stranger, " maría ", PASSWORD).await.status, 303);

        let token = token_of(&world, "María").await;
        assert!(!world.get("tokens").await.to_string().contains(&token));
        let rows = async |sql: &str| count(&world.setup.database, &format!("SELECT count(*) FROM {sql}")).await;
        assert_eq!(rows("person WHERE password LIKE '$argon2id$%'").await, 1);
        assert_eq!(rows("credential").await, 5, "two sessions, two browsers and a token");
        assert_eq!(rows("credential WHERE hash LIKE 'fwk%'").await, 0);

        let late = invitation_page(&world.post("users", json!({"name": "Late", "role": "viewer"})).await);
        world.move_clock(world.clock.now() + span("7d")).await;
        assert_eq!(stranger.get(&late).await.status, 404);
    }

    async fn logging_out_removal_and_a_reset_end_what_they_should(backend) {
        let world = World::start(backend, "").await;
        let admin = Visitor::admin(&world).await;
        let other_admin = Visitor::admin(&world).await;
        admin.post("logout", &[]).await;
        assert!(!is_logged_in(&admin).await, "the cookie that was kept is worth nothing");
        assert!(is_logged_in(&other_admin).await);

        let jo = Person::new(&world, "Jo", "member", None).await;
        let printed = world.cli(&["user", "reset", "jo"]).await.ok();
        let stranger = Visitor::stranger(&world);
        assert!(!is_logged_in(&jo.browser).await);
        assert_eq!(log_in(&stranger, "jo", PASSWORD).await.status, 403);
        let reply = stranger.post(printed.trim().rsplit('/').next().unwrap(), &[("password", "a wholly new password")]).await;
        let browser = browser_with(&world, &cookies(&reply));
        assert!(is_logged_in(&browser).await);
        call_with(&world, &jo.token, Method::GET, "monitors", "").await.ok();

        world.cli(&["user", "remove", "Jo"]).await.ok();
        world.post("users", json!({"name": "Jo", "role": "admin"})).await;
        assert!(!is_logged_in(&browser).await, "a new user of that name inherits nothing");
        assert_eq!(call_with(&world, &jo.token, Method::GET, "monitors", "").await.status, 401);
    }

    async fn wrong_passwords_slow_a_stranger_down_and_not_the_owner(backend) {
        let world = World::start(backend, "").await;
        let jo = Person::new(&world, "Jo", "member", None).await;
        let stranger = Visitor::stranger(&world);
        for name in ["jo", "nobody"] {
            for _ in 0..5 {
                assert_has!(log_in(&stranger, name, "a guess").await.text, "The name or the password is wrong.");
            }
            let reply = log_in(&stranger, name, PASSWORD).await;
            assert_eq!((reply.status, reply.header("retry-after")), (429, "1"), "{name}");
        }
        assert_eq!(log_in(&jo.browser, "jo", PASSWORD).await.status, 303, "their own browser does not wait");
        assert_eq!(log_in(&jo.browser, "nobody", PASSWORD).await.status, 429, "it is known only for that name");
        world.move_clock(world.clock.now() + span("1s")).await;
        assert_eq!(log_in(&stranger, "jo", PASSWORD).await.status, 303);
    }

    async fn what_a_person_does_carries_their_name(backend) {
        let mut world = World::start(backend, "[[monitor]]\nname = 'Orders'\n[[replay]]\nworkflow = 'orders'\nurl = '${TARGET}'").await;
        let jo = Person::new(&world, "Jo", "member", None).await;
        world.ping("orders/fail").await;
        for item in 1..=2 {
            world.file(json!({"workflow": "Orders", "item_id": item, "payload": {}})).await;
        }
        jo.browser.submit("incidents/1/ack", &[]).await;
        assert_eq!(world.post("incidents/1/ack", "").await["acknowledged_by"], "Jo", "the first to see to it stays");
        assert_has!(jo.browser.page("incidents/1").await, "by Jo");
        assert_has!(world.cli(&["status"]).await.ok(), "acknowledged by Jo");

        world.patch("dead-letters/1", json!({"notes": "looked at"})).await;
        call_with(&world, &jo.token, Method::POST, "dead-letters/1/replay", "").await.ok();
        let history = world.get("dead-letters/1").await["history"].clone();
        let by: Vec<_> = history.as_array().unwrap().iter().map(|entry| entry["by"].clone()).collect();
        assert_eq!(json!(by), json!([null, "admin token", "Jo", "Jo"]), "{history}");
        let page = jo.browser.page("dead-letters/1").await;
        assert!(page.contains("by Jo") && !page.contains("admin token"), "{page}");

        jo.browser.submit("silences", &[("match", "orders"), ("for", "1h")]).await;
        world.call(Method::DELETE, "users/jo", "").await.ok();
        world.restart_after("1s").await;
        assert_eq!(world.list("silences").await[0]["by"], "Jo", "the name outlasts the user");
        world.ping("orders").await;
        assert_eq!(world.list("incidents").await[0]["acknowledged_by"], "Jo");
    }
}

#[test]
fn the_wait_doubles_up_to_half_a_minute_and_survives_no_clock_change() {
    let wait = |failures, now| LoginFailures { failures, failed_at: Time(1000) }.wait(Time(now)).map(|wait| wait.0);
    assert_eq!([4, 5, 6, 9, 10, 1000].map(|n| wait(n, 1000).unwrap_or(0)), [0, 1000, 2000, 16_000, 30_000, 30_000]);
    assert_eq!([wait(1000, 31_000), wait(1000, 999)], [None, None]);
}

#[tokio::test]
async fn only_an_admin_manages_people_and_bad_users_are_refused() {
    let world = World::start(Sqlite, CLIENTS).await;
    let member = Person::new(&world, "Mo", "member", None).await;
    let admin = Person::new(&world, "Al", "admin", None).await;
    let managing = [
        (Method::GET, "users", json!(null)),
        (Method::POST, "users", json!({"name": "New", "role": "admin"})),
        (Method::POST, "tokens", json!({"user": "New"})),
        (Method::GET, "tokens", json!(null)),
        (Method::POST, "users/new/reset", json!(null)),
        (Method::DELETE, "users/new", json!(null)),
    ];
    for (method, path, body) in managing {
        assert_eq!(call_with(&world, &member.token, method.clone(), path, &body).await.status, 403, "{path}");
        call_with(&world, &admin.token, method, path, &body).await.ok();
    }
    assert_eq!(member.browser.get("users").await.status, 403);
    assert_eq!(member.browser.post("users/al/tokens", &[]).await.status, 403);
    let invited = admin.browser.post("users", &[("name", "Vi"), ("role", "viewer acme")]).await;
    assert_has!(invited.text, "/invite?code=fwk_");
    assert_has!(world.cli(&["user", "list", "--client", "acme"]).await.ok(), "Vi    viewer  acme    invited");

    let id = world.list("tokens").await.iter().find(|token| token["user"] == "Mo").unwrap()["id"].to_string();
    world.cli(&["user", "revoke", &id]).await.ok();
    assert_eq!(call_with(&world, &member.token, Method::GET, "monitors", "").await.status, 401);
    let session = member.browser.cookie.split([';', '=']).nth(1).unwrap();
    assert_eq!(call_with(&world, session, Method::GET, "monitors", "").await.status, 401, "a session is no token");

    for (user, status, why) in [
        (json!({"name": "mo", "role": "viewer"}), 409, "already a user Mo"),
        (json!({"name": "x", "role": "boss"}), 400, "viewer, member, admin"),
        (json!({"name": "x", "role": "member", "client": "acme"}), 400, "only a viewer has one"),
        (json!({"name": "x", "role": "viewer", "client": "acne"}), 400, "no [[client]] named acne"),
        (json!({"name": "x", "role": "viewer", "client": ""}), 400, "cannot be empty"),
        (json!({"name": "Admin Token", "role": "viewer"}), 400, "signed with"),
    ] {
        let reply = world.call(Method::POST, "users", user).await;
        assert_eq!(reply.status, status);
        assert_has!(reply.text, why);
    }
}

#[tokio::test]
async fn two_installations_on_one_host_keep_their_sessions_apart() {
    // They even have the same admin token.
    let one = World::start(Sqlite, "").await;
    let other = World::start(Sqlite, "").await;
    let jar = [Visitor::admin(&one).await.cookie, Visitor::admin(&other).await.cookie];
    let name = |cookie: &str| cookie.split('=').next().unwrap().to_owned();
    assert_ne!(name(&jar[0]), name(&jar[1]), "a browser would keep only one");
    assert!(!is_logged_in(&browser_with(&other, &jar[..1])).await);
    let removed = cookies(&browser_with(&one, &jar).post("logout", &[]).await);
    assert_eq!(removed, [format!("{}=", name(&jar[0]))]);
    assert!(!is_logged_in(&browser_with(&one, &jar)).await);
    assert!(is_logged_in(&browser_with(&other, &jar)).await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_removed_user_is_shut_out_of_every_node_at_once() {
    let world = World::start(Postgres, "").await;
    let config = Config::load_to_run(&world.setup.place()).unwrap();
    let store = Store::open(&config.access.database).await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let node = Client::new(format!("http://{}", listener.local_addr().unwrap()));
    let router = http::router(App::new(Arc::new(config), store, world.clock.clone()));
    tokio::spawn(http::server::serve(listener, router, std::future::pending()));

    let jo = Person::new(&world, "Jo", "member", None).await;
    let browser = browser_with(&node, std::slice::from_ref(&jo.browser.cookie));
    assert!(is_logged_in(&browser).await);
    call_with(&node, &jo.token, Method::GET, "monitors", "").await.ok();
    world.call(Method::DELETE, "users/jo", "").await.ok();
    assert!(!is_logged_in(&browser).await);
    assert_eq!(call_with(&node, &jo.token, Method::GET, "monitors", "").await.status, 401);
}
