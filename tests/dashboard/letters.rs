//! Correcting and replaying dead letters.

use serde_json::json;

use super::{ORDERS, logged_in};
use crate::support::{database::Backend::Sqlite, eventually, fake::Answer, visitor::Visitor, world::World};

async fn with_payload(world: &World, payload: &str) -> String {
    format!("dead-letters/{}", world.file(format!(r#"{{"workflow": "orders", "payload": {payload}}}"#)).await)
}

async fn file_many(world: &World, count: usize) {
    let letter =
        |n| json!({"workflow": "orders", "item_id": n, "payload": n, "error": if n % 2 == 0 { "even" } else { "odd" }});
    world.report("dead-letters", json!((1..=count).map(letter).collect::<Vec<_>>())).await.ok();
}

fn sent(world: &World) -> Vec<String> {
    world.setup.target.seen().into_iter().map(|seen| seen.body).collect()
}

/// The letters that a review offers to replay, of all that match `filter`.
async fn all_waiting(visitor: &Visitor, filter: &str) -> String {
    let review = visitor.post(&format!("dead-letters/review?{filter}"), &[("action", "replay"), ("every", "on")]).await;
    review.text.split_once(r#"name="id" value=""#).unwrap().1.split_once('"').unwrap().0.into()
}

async fn replay_all(visitor: &Visitor, filter: &str) -> String {
    visitor.post("dead-letters", &[("action", "replay"), ("id", &all_waiting(visitor, filter).await)]).await.text
}

on_both! {
    async fn a_payload_goes_through_the_form_byte_for_byte(backend) {
        let (world, visitor) = logged_in(backend, ORDERS).await;
        // The original, what a browser posts, and what the target must get.
        let cases = [
            ("{\"a\": 1.10,\n \"n\": 12345678901234567890}", "{\"a\": 1.10,\r\n \"n\": 12345678901234567890}", None),
            ("[1,\r\n2,\n3,\r4]", "[1,\r\n2,\r\n3,\r\n4]\r\n", None),
            ("[\n5]", " [\r\n\t6.0, \"\\u00e9 é\\r\\n\"]\r\n", Some("[\n\t6.0, \"\\u00e9 é\\r\\n\"]")),
            ("[\r\n7]", "[\r\n8]", Some("[\r\n8]")),
        ];
        for (original, posted, corrected) in cases {
            let page = with_payload(&world, original).await;
            visitor.submit(&page, &[("payload", posted), ("then", "replay")]).await;
            assert_eq!(sent(&world).last().unwrap(), corrected.unwrap_or(original));
            assert_eq!(world.get(&page).await["replay_payload"].is_null(), corrected.is_none());
            assert_eq!(visitor.page(&format!("{page}/payload")).await, original);
            assert_has!(visitor.page(&page).await, "the target accepted it", ">resolved<");
        }
    }

    async fn letters_are_filtered_and_closed_or_replayed_together(backend) {
        let (world, visitor) = logged_in(backend, ORDERS).await;
        file_many(&world, 7).await;
        let page = visitor.page("dead-letters?status=waiting&error=even&workflow=Orders&class=").await;
        assert!(page.contains("Letter 6,") && !page.contains("Letter 7,"));
        assert_has!(page, "dead-letters/review?status=waiting&amp;error=even&amp;workflow=Orders");

        visitor.submit("dead-letters", &[("action", "abandoned"), ("id", "1"), ("id", "2")]).await;
        let replay = visitor.post("dead-letters", &[("action", "replay"), ("id", "3"), ("id", "1"), ("id", "3")]).await;
        assert_has!(replay.text, "Replaying 2 letters", "it is abandoned", "1 not sent, 1 resolved", "</html>");
        assert_has!(replay_all(&visitor, "error=odd").await, "Done: 2 resolved.");
        assert_eq!(sent(&world), ["3", "5", "7"]);
        assert_has!(visitor.page("dead-letters").await, r#"waiting <span class="count">2<"#);
        assert_has!(visitor.post("dead-letters", &[("action", "resolved")]).await.text, "no letter is selected");
        let late = visitor.post("dead-letters", &[("action", "abandoned"), ("id", "3,6")]).await;
        assert_has!(late.text, "1 letter had changed meanwhile");
        assert_eq!([world.status("dead-letters/3").await, world.status("dead-letters/6").await], ["resolved", "abandoned"]);

        visitor.submit("dead-letters/4", &[("owner", "ops"), ("notes", ""), ("status", "resolved")]).await;
        let letter = world.get("dead-letters/4").await;
        assert_eq!([&letter["status"], &letter["owner"]], ["resolved", "ops"]);
        assert!(!letter["history"].to_string().contains("noted"));
    }
}

#[tokio::test]
async fn a_correction_that_is_not_json_comes_back_and_nothing_is_sent() {
    let (world, visitor) = logged_in(Sqlite, ORDERS).await;
    let page = with_payload(&world, "[1]").await;
    let reply = visitor.post(&page, &[("payload", "[\"größe\", oops"), ("notes", "kept"), ("then", "replay")]).await;
    assert_eq!((reply.status, sent(&world).len()), (400, 0));
    assert_has!(reply.text, "not JSON", "line 1 column 11", "größe&quot;, ▸oops", "oops</textarea>", "kept</textarea>");

    for undo in [&[("payload", "[1]")], &[("then", "discard")]] {
        visitor.submit(&page, &[("payload", "[2]")]).await;
        assert_has!(visitor.page(&page).await, "[1]</pre>", "[2]</textarea>", ">corrected<");
        visitor.submit(&page, undo).await;
        assert!(world.get(&page).await["replay_payload"].is_null());
    }
    world.file(json!({"workflow": "other", "payload": 1})).await;
    assert_has!(visitor.page("dead-letters/2").await, "It cannot be replayed: no [[replay]] has workflow");
}

#[tokio::test]
async fn a_large_payload_stays_off_the_page_and_is_still_replayed() {
    let (world, visitor) = logged_in(Sqlite, ORDERS).await;
    let payload = json!("x".repeat(300_000)).to_string();
    let page = with_payload(&world, &payload).await;
    let html = visitor.page(&page).await;
    assert!(html.len() < 20_000 && html.contains("too large to edit"));
    visitor.submit(&page, &[("then", "replay")]).await;
    assert_eq!(sent(&world), [payload]);
}

#[tokio::test]
async fn a_bulk_replay_rests_when_asked_and_stops_when_the_target_is_down() {
    let (world, visitor) = logged_in(Sqlite, ORDERS).await;
    file_many(&world, 8).await;
    let mut answers = [Answer::new(429, "").header("retry-after", 1), Answer::new(200, "")].into_iter();
    world.setup.target.behave(move |_| answers.next().unwrap_or(Answer::new(503, "")));
    assert_has!(replay_all(&visitor, "").await, "asks for 1s of rest", "the target is down", "2 not tried");
    assert_eq!(sent(&world), ["1", "1", "2", "3", "4", "5", "6"]);
}

#[tokio::test]
async fn leaving_the_page_stops_a_bulk_replay() {
    let (world, visitor) = logged_in(Sqlite, ORDERS).await;
    file_many(&world, 200).await;
    let form = [("action", "replay"), ("id", &all_waiting(&visitor, "").await)];
    let page = visitor.form("dead-letters", &form).header("origin", &world.url).send().await.unwrap();
    world.setup.target.wait_for(1).await;
    drop(page);
    // A replay that went on would send five more in each second, until it had sent them all.
    let at_rest = async || {
        let before = sent(&world).len();
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        (sent(&world).len() == before).then_some(before)
    };
    assert!(eventually("the replay to stop", at_rest).await < 200);
}

#[tokio::test]
async fn one_workflows_dead_target_does_not_stop_the_others() {
    let config = format!("{ORDERS}[[replay]]\nworkflow = 'other'\nurl = '${{TARGET}}/other'");
    let (world, visitor) = logged_in(Sqlite, &config).await;
    file_many(&world, 6).await;
    world.file(json!({"workflow": "other", "payload": "theirs"})).await;
    world.setup.target.behave(|seen| Answer::new(if seen.body.contains("theirs") { 200 } else { 503 }, ""));
    assert_has!(replay_all(&visitor, "").await, "stopped for Orders, with 1 not tried", "1 resolved, 5 waiting");
}
