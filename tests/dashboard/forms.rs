//! In Chromium: nothing that someone typed or decided is lost, and a page stays true while it is open.

use serde_json::json;

use super::{ORDERS, browser::arrive};
use crate::support::{
    browser::{Browser, ENTER},
    database::Backend::Sqlite,
    fake::Answer,
    setup::ADMIN,
    span,
    world::World,
};

async fn with_a_letter() -> World {
    let world = World::start(Sqlite, ORDERS).await;
    world.file(json!({"workflow": "orders", "payload": "broken"})).await;
    world
}

fn sent(world: &World) -> Vec<String> {
    world.setup.target.seen().into_iter().map(|seen| seen.body).collect()
}

async fn value_of(browser: &Browser, name: &str) -> serde_json::Value {
    browser.eval(&format!("document.querySelector('[name={name}]').value")).await
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn every_button_on_a_letter_saves_all_that_was_typed() {
    let world = with_a_letter().await;
    let (browser, _, _server) = arrive(&world, "dead-letters/1").await;
    browser.fill("payload", "[1]").await;
    browser.fill("owner", &format!("Ada{ENTER}")).await;
    browser.shows("to Ada").await;
    assert_eq!(world.get("dead-letters/1").await["replay_payload"], json!([1]));
    assert!(sent(&world).is_empty(), "Enter saves, and sends nothing");

    browser.fill("notes", "asked the shop").await;
    browser.click("Save and replay").await;
    browser.shows("the target accepted it").await;
    let letter = world.get("dead-letters/1").await;
    assert_eq!([&letter["owner"], &letter["notes"]], ["Ada", "asked the shop"]);
    assert_eq!(sent(&world), ["[1]"]);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_older_page_never_undoes_a_colleagues_work() {
    let world = with_a_letter().await;
    world.report("errors", json!({"workflow": "orders", "message": "no luck"})).await.ok();
    let (browser, root, _server) = arrive(&world, "dead-letters/1").await;
    browser.fill("owner", "Ben").await;
    world.patch("dead-letters/1", json!({"replay_payload": "mended", "notes": "Ada's notes"})).await;
    browser.click("Save and replay").await;
    browser.shows("a change was made to the payload").await;
    assert!(sent(&world).is_empty());
    assert_eq!(value_of(&browser, "payload").await, "\"mended\"");
    browser.click("Save and replay").await;
    browser.shows("the target accepted it").await;
    let letter = world.get("dead-letters/1").await;
    assert_eq!([&letter["owner"], &letter["notes"]], ["Ben", "Ada's notes"]);
    assert_eq!(sent(&world), ["\"mended\""]);

    browser.open(&format!("{root}errors/1")).await;
    browser.fill("notes", "mine").await;
    world.patch("errors/1", json!({"notes": "theirs"})).await;
    browser.click("Mark resolved").await;
    assert_has!(browser.shows("Someone else has changed this to").await, "theirs");
    assert_eq!(value_of(&browser, "notes").await, "mine");
    assert_eq!(world.status("errors/1").await, "failed");
    assert_eq!(browser.eval("getComputedStyle(document.querySelector('.top')).display").await, "flex");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_form_outlives_the_end_of_its_session() {
    let world = with_a_letter().await;
    let (browser, _, _server) = arrive(&world, "dead-letters/1").await;
    browser.fill("payload", "[2]").await;
    world.move_clock(world.clock.now() + span("31d")).await;
    browser.click("Save and replay").await;
    browser.shows("Your session had ended").await;
    browser.fill("token", &format!("{ADMIN}{ENTER}")).await;
    browser.shows("press it again").await;
    assert!(sent(&world).is_empty());
    browser.click("Save and replay").await;
    browser.shows("the target accepted it").await;
    assert_eq!(sent(&world), ["[2]"]);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_double_click_does_a_thing_once() {
    let world = with_a_letter().await;
    world.setup.target.always(Answer::new(503, "busy"));
    let (browser, root, _server) = arrive(&world, "dead-letters/1").await;
    // Past the script, as with a browser that has it switched off.
    let post_twice = "(form => Promise.all([1, 2].map(() => fetch(form.getAttribute('action'), \
        {method: 'POST', body: new URLSearchParams(new FormData(form, form.querySelector('button')))}) \
        .then(reply => reply.status))))(document.querySelector('main form[method=post]'))";
    assert_eq!(browser.eval(post_twice).await, json!([200, 200]));
    assert_eq!(browser.eval(post_twice).await, json!([200, 200]));
    assert_eq!(sent(&world).len(), 1);

    browser.open(&format!("{root}monitors/orders")).await;
    assert_eq!(browser.eval(post_twice).await, json!([200, 200]));
    assert_eq!(world.list("silences").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn many_letters_are_closed_with_a_reason_and_reopened() {
    let world = World::start(Sqlite, ORDERS).await;
    let letters: Vec<_> = (0..5).map(|n| json!({"workflow": "orders", "payload": n})).collect();
    world.report("dead-letters", json!(letters)).await.ok();
    world.post("dead-letters/5/replay", "").await;
    let (browser, _, _server) = arrive(&world, "dead-letters?limit=2").await;
    browser.click("Replay").await;
    assert_has!(browser.shows("o letter is selected").await, "Letter 4", "Select these 2");

    browser.click("Select all that match, on every page").await;
    browser.click("Abandon").await;
    assert_has!(browser.shows("Abandon 4 letters?").await, "1 is resolved");
    browser.fill("reason", "a test shop").await;
    browser.click("Abandon 4 letters").await;
    browser.shows("Saved").await;
    assert_eq!(world.status("dead-letters/5").await, "resolved");
    assert_has!(world.get("dead-letters/1").await["history"], "to abandoned: a test shop");

    browser.click("abandoned 4").await;
    browser.click("Select these 2").await;
    browser.click("Reopen").await;
    browser.click("Reopen 2 letters").await;
    browser.shows("Saved").await;
    assert_eq!(world.list("dead-letters?status=waiting").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_open_page_stays_true_and_says_in_view_when_it_cannot() {
    let world = World::start(Sqlite, ORDERS).await;
    world.ping("orders").await;
    let (browser, root, _server) = arrive(&world, "").await;
    browser.fill("search", "half a wo").await;
    browser.eval("getSelection().selectAllChildren(document.querySelector('h1'))").await;
    world.ping("orders/fail").await;
    // With no help: the page's own timer does this one.
    browser.shows("1 open incident").await;
    assert_eq!(value_of(&browser, "search").await, "half a wo");

    let look_again = "document.dispatchEvent(new Event('visibilitychange'))";
    world.ping("orders").await;
    browser.resize(380).await;
    browser.open(&format!("{root}monitors/orders")).await;
    browser.fill("reason", "half a re").await;
    world.pass("2h").await;
    browser.eval(look_again).await;
    browser.shows("no run since").await;
    assert_eq!(browser.eval("document.activeElement.value").await, "half a re");
    world.ping("orders/start").await;
    browser.eval(look_again).await;
    browser.shows("Running since").await;

    world.app.store.close().await;
    browser.eval(&format!("[scrollTo(0, 9999), {look_again}]")).await;
    browser.shows("out of date").await;
    let place = "[scrollY > 0, Math.round(document.getElementById('offline').getBoundingClientRect().top)]";
    assert_eq!(browser.eval(place).await, json!([true, 0]));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_channel_that_refuses_is_tried_at_the_press_of_a_button() {
    let world = World::start(Sqlite, ORDERS).await;
    world.setup.slack.always(Answer::new(404, "channel_not_found"));
    world.ping("orders/fail").await;
    world.settle().await;
    let (browser, _, _server) = arrive(&world, "").await;
    browser.click("See the channels").await;
    assert_has!(browser.shows("Try now").await, "failing", "channel_not_found", "will be tried again in");
    world.setup.slack.always(Answer::new(200, "ok"));
    browser.click("Try now").await;
    browser.shows("Trying it now").await;
    // Messages to one chat are spaced out, but it no longer waits the hour that follows a refusal.
    world.pass("5s").await;
    assert!(!browser.shows("slack accepted it").await.contains("failing"));
}
