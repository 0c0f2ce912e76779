//! Sending a request to its webhook again.

use serde_json::{Value, json};

use super::{
    FAILED, FROM_START, RECOVERED,
    orders::{Orders, hook, request},
    replay, statuses,
};
use crate::support::{database::Backend::Sqlite, fake::Answer, visitor::Visitor};

on_both! {
    async fn a_corrected_order_goes_from_the_start_once_and_its_execution_decides(backend) {
        let (orders, mut world) = Orders::failed(backend, 1, "headers.X-Proxy = 'let-me-in'").await;
        world.patch("dead-letters/1", json!({"replay_payload": {"id": 11}})).await;
        assert_has!(replay(&world, 1, r#"{"from": "node"}"#).await.text, "409", "would not use the corrected payload");
        orders.shop().down = "Mail";
        assert_has!(world.cli(&["dlq", "replay", "1"]).await.failed(), "will run a second time for letter 1: Charge.");
        let sent = &orders.writes()[0];
        assert_eq!([&sent.path, &sent.body], ["/webhook/orders", r#"{"id":11}"#]);
        let headers = ["x-flowwatch-letter", "x-topic", "x-proxy", "authorization", "x-n8n-api-key"];
        assert_eq!(headers.map(|name| sent.header(name)), ["1", "paid", "let-me-in", "", ""]);
        world.polls(&[FAILED]).await;
        // That execution has the correction, so the next replay goes on from it.
        orders.shop().down = "";
        assert_eq!(replay(&world, 1, "").await.ok()["status"], "resolved");
        assert_eq!(orders.shop().done, ["Charge 1", "Charge 11", "Ship 11", "Mail 11"]);
        assert_eq!(statuses(&world).await.len(), 1);
    }

    async fn a_poll_finds_the_execution_that_carries_the_letter(backend) {
        let (orders, mut world) = Orders::failed(backend, 1, "").await;
        orders.shop().down = "";
        orders.shop().answer = Some((Answer::new(200, "started"), false));
        Visitor::admin(&world).await.submit("dead-letters/1", &[("then", "start")]).await;
        orders.order(1);
        world.polls(&[RECOVERED]).await;
        assert_eq!(statuses(&world).await, ["replaying"]);
        orders.run("webhook", json!({"headers": {"x-flowwatch-letter": "1"}, "body": {"id": 1}}));
        world.polls(&[]).await;
        assert_eq!(statuses(&world).await, ["resolved"]);
    }
}

fn with(part: &str, value: Value) -> Value {
    let mut item = request(json!({"id": 1}));
    item[part] = value;
    item
}

#[tokio::test]
async fn the_request_goes_to_the_same_path_and_query_at_webhook_url() {
    let config = "webhook_url = '${TARGET}/hooks/'\nheaders.X-Proxy = 'let-me-in'";
    let (orders, mut world) =
        Orders::start(Sqlite, hook(json!({"path": "shops/:shop", "httpMethod": "PUT"})), config).await;
    let mut item = with("params", json!({"shop": "a b?"}));
    item["query"] = json!({"tag": ["x", "y"], "token": "in-the-query"});
    item["body"] = "plain text".into();
    orders.run("webhook", item);
    orders.run("webhook", with("params", json!({"shop": ".."})));
    world.polls(&[FAILED]).await;
    replay(&world, 1, FROM_START).await.ok();
    assert_has!(replay(&world, 2, FROM_START).await.text, "409", "could lead out");
    let [sent] = &world.setup.target.seen()[..] else { panic!("not one request") };
    assert_eq!(sent.path, "/hooks/webhook/hook-id/shops/a%20b%3F?tag=x&tag=y&token=in-the-query");
    assert_eq!(
        [sent.method.as_str(), &sent.body, sent.header("content-type"), sent.header("x-proxy")],
        ["PUT", "plain text", "text/plain", ""]
    );
}

#[tokio::test]
async fn what_cannot_be_sent_again_is_refused_with_the_reason() {
    let (orders, mut world) = Orders::start(Sqlite, hook(json!({"authentication": "headerAuth"})), "").await;
    orders.run("webhook", with("headers", json!({"stripe-signature": "t=1,v1=2"})));
    let upload = orders.order(2);
    orders.change(upload, |execution| {
        execution["data"]["resultData"]["runData"]["Webhook"][0]["data"]["main"][0][0]["binary"] = json!({"file": {}});
    });
    orders.order(3);
    world.polls(&[FAILED]).await;
    for (id, why) in [(1, "was signed"), (2, "held a file"), (3, "replay_headers")] {
        assert_has!(replay(&world, id, FROM_START).await.text, "409", why);
    }
    let tuning = "[[monitor]]\nname = 'Orders'\nn8n.replay_headers.X-Key = 'the-webhooks-key'";
    world.reload(&orders.n8n.config(tuning)).await;
    orders.n8n.edit("w1", |workflow| workflow["active"] = false.into());
    assert_has!(replay(&world, 3, FROM_START).await.text, "409", "not published");
    assert!(orders.writes().is_empty());
    orders.n8n.edit("w1", |workflow| workflow["active"] = true.into());
    orders.shop().answer = Some((Answer::new(403, "Authorization data is wrong! the-webhooks-key"), false));
    let letter = replay(&world, 3, FROM_START).await.ok();
    assert_eq!([&letter["status"], &json!(orders.writes()[0].header("x-key"))], ["waiting", "the-webhooks-key"]);
    assert!(!letter.to_string().contains("the-webhooks-key"), "{letter}");
}

#[tokio::test]
async fn a_recovery_does_not_count_the_letter_that_a_senders_own_try_has_resolved() {
    for is_told_first in [true, false] {
        let (orders, mut world) = Orders::start(Sqlite, hook(json!({"responseMode": "lastNode"})), "").await;
        orders.order(1);
        if is_told_first {
            world.polls(&[FAILED]).await;
        }
        orders.order(1);
        orders.shop().down = "";
        orders.order(1);
        let told = world.polls(if is_told_first { &[RECOVERED] } else { &[FAILED, RECOVERED] }).await;
        assert_has!(told, "2 runs failed");
        assert!(!told.contains("waiting") && !told.contains("dlq replay"), "{told}");
        assert_eq!(statuses(&world).await, ["resolved"]);
    }
}
