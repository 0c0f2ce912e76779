//! The dashboard in Chromium, under a path prefix as a reverse proxy would put it.

use axum::Router;
use flowwatch::http;
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};

use super::{HOSTILE, ORDERS, plant_hostile_text};
use crate::support::{
    browser::{Browser, ENTER, TAB},
    database::Backend::Sqlite,
    setup::ADMIN,
    world::World,
};

/// A browser that has logged in by keyboard on its way to `page`, the dashboard's address, and its server.
pub async fn arrive(world: &World, page: &str) -> (Browser, String, JoinSet<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut server = JoinSet::new();
    let root = format!("http://{}/ops/watch/", listener.local_addr().unwrap());
    let prefixed = Router::new().nest_service("/ops/watch/", http::router(world.app.clone()));
    server.spawn(http::server::serve(listener, prefixed, std::future::pending()));
    let browser = Browser::start().await;
    browser.open(&format!("{root}{page}")).await;
    browser.fill("token", &format!("{ADMIN}{ENTER}")).await;
    browser.shows("Log out").await;
    assert_eq!(browser.eval("[location.href, document.cookie]").await, json!([format!("{root}{page}"), ""]));
    (browser, root, server)
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_person_corrects_and_replays_letters_and_silences_a_monitor() {
    let mut world = World::start(Sqlite, ORDERS).await;
    let originals = ["{\n  \"email\": \"nobody\"\n}", "[1.0,\r\n\"</textarea>&amp;\",\n2]", "3"];
    for payload in originals {
        world.file(format!(r#"{{"workflow": "orders", "payload": {payload}}}"#)).await;
    }
    let (browser, root, _server) = arrive(&world, "monitors/orders").await;

    let corrected = "{\n  \"email\": \"a@example.com\", \"total\": 1.10\n}";
    browser.click("Letter 1").await;
    browser.fill("payload", corrected).await;
    browser.click("Save and replay").await;
    assert_has!(browser.shows("the target accepted it").await, "resolved", "nobody");

    browser.open(&format!("{root}dead-letters/2")).await;
    assert_eq!(browser.eval("document.getElementById('original').textContent").await, originals[1]);
    browser.click("Save and replay").await;
    browser.shows("the target accepted it").await;

    browser.click("Dead letters 1").await;
    browser.click("Select all").await;
    browser.click("Replay").await;
    browser.click("Replay 1 letter").await;
    browser.shows("Done: 1 resolved.").await;
    let sent: Vec<_> = world.setup.target.seen().into_iter().map(|seen| seen.body).collect();
    assert_eq!(sent, [corrected, originals[1], originals[2]]);

    browser.open(&format!("{root}monitors/orders")).await;
    browser.fill("reason", "moving the shop").await;
    browser.press(&format!("{TAB}{ENTER}")).await;
    browser.shows("Silenced until").await;
    assert_eq!(world.list("silences").await[0]["reason"], "moving the shop");
    world.alerts().await;
    world.ping("orders/fail").await;
    world.told(&[]).await;
    assert_eq!(browser.errors().await, json!([]));

    browser.click("Log out").await;
    browser.shows("Admin token").await;
    browser.open(&root).await;
    browser.shows("Admin token").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn hostile_names_stay_text_and_every_page_fits_a_phone() {
    let world = World::start(Sqlite, "").await;
    let pages = plant_hostile_text(&world).await;
    let (browser, root, _server) = arrive(&world, "").await;
    browser.resize(380).await;
    for page in pages {
        browser.open(&format!("{root}{page}")).await;
        browser.shows(HOSTILE).await;
        let seen =
            "[document.scripts.length, document.images.length, document.documentElement.scrollWidth <= innerWidth]";
        assert_eq!(browser.eval(seen).await, json!([1, 1, true]), "{page}");
    }
    assert_eq!(browser.errors().await, json!([]));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_search_finds_a_name_and_a_silence_says_what_it_covers() {
    let monitors = "[[monitor]]\nname = 'Überweisungen'\ntags = ['acme']\n[[monitor]]\nname = 'Payroll'";
    let world = World::start(Sqlite, monitors).await;
    let (browser, _, _server) = arrive(&world, "").await;
    browser.fill("search", &format!("über {ENTER}")).await;
    let found = browser.shows("Clear").await;
    assert!(found.contains("Überweisungen") && !found.contains("Payroll"), "{found}");

    browser.click("Silences").await;
    browser.fill("match", &format!("tag:acem{ENTER}")).await;
    assert_has!(browser.shows("no name or tag matches").await, "Nothing is silenced.");
    browser.fill("match", &format!("Tag:acme, payroll{ENTER}")).await;
    assert_has!(browser.shows("Covers 2").await, "Überweisungen", "Payroll");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_long_replays_progress_stays_in_view_and_the_report_fits_a_phone() {
    let world = World::start(Sqlite, ORDERS).await;
    for item in 0..20 {
        world.file(json!({"workflow": "orders", "item_id": item, "payload": item})).await;
    }
    world.ping("orders?total=5").await;
    let (browser, root, _server) = arrive(&world, "dead-letters").await;
    browser.resize(380).await;
    browser.click("Select all").await;
    browser.click("Replay").await;
    browser.click("Replay 20 letters").await;
    browser.shows("Done: 20 resolved.").await;
    let is_long = "document.documentElement.scrollHeight > innerHeight";
    let is_in_view = "document.querySelector('.meter .good').getBoundingClientRect().bottom <= innerHeight";
    assert_eq!(browser.eval(&format!("[{is_long}, scrollY, {is_in_view}]")).await, json!([true, 0, true]));

    browser.open(&format!("{root}reports/2027-01")).await;
    browser.shows("Figures so far for 4 January 2027").await;
    let tops = "[...document.querySelectorAll('.total')].map((total) => total.getBoundingClientRect().top)";
    let totals_and_lines = browser.eval(&format!("[{tops}.length, new Set({tops}).size]")).await;
    assert_eq!(totals_and_lines, json!([6, 3]));
}
