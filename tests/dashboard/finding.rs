//! People find what they look for, and a slip leads to a page with a message.

use reqwest::Method;
use serde_json::json;

use super::{ORDERS, logged_in};
use crate::support::{client::Reply, database::Backend::Sqlite, span};

const BANK: &str = "timezone = 'Europe/Berlin'
    [[monitor]]\nname = 'Überweisungen (Bank)'\ntags = ['acme']
    [[monitor]]\nname = 'Other'";

on_both! {
    async fn a_search_finds_any_part_of_a_name_in_any_case(backend) {
        let (world, visitor) = logged_in(backend, BANK).await;
        for (name, node) in [("Überweisungen (Bank)", "Счёт holen"), ("Other", "Send")] {
            world.report("runs", json!({"monitor": name, "outcome": "failure"})).await.ok();
            world.report("errors", json!({"workflow": name, "node": node, "message": "no luck"})).await.ok();
            world.file(json!({"workflow": name, "node": node, "payload": 1})).await;
        }
        world.patch("dead-letters/1", json!({"owner": "Åsa"})).await;
        let finds = async |list: &str, search: &str| {
            let page = visitor.page(&format!("{list}?search={search}")).await;
            assert!(page.contains(">Überweisungen") && !page.contains(">Other"), "{list} {search}");
        };
        for list in ["", "incidents", "errors", "dead-letters"] {
            for search in ["über", "ÜBERW", "Bank)+", "weisungen-bank", "bank+über"] {
                finds(list, search).await;
            }
        }
        finds("errors", "счёт").await;
        finds("dead-letters", "СЧЁТ").await;
        finds("dead-letters", "åsa").await;
        assert_has!(visitor.page("dead-letters?owner=Åsa").await, r#"<option value="Åsa" selected>"#, "Letter 1");
        assert_has!(visitor.page("errors?node=Send").await, "node: Send ×", r#"name="node" value="Send""#);
        assert_has!(visitor.page("?tag=acme").await, "./?tag=acme&amp;status=failed\">1 failed", "2 open incidents");
    }

    async fn incidents_are_found_by_day_and_errors_come_by_when_they_were_last_seen(backend) {
        let (world, visitor) = logged_in(backend, BANK).await;
        let fail = async |message: &str| world.report("errors", json!({"workflow": "other", "message": message})).await.ok();
        fail("first").await;
        fail("second").await;
        fail("third").await;
        // It is half past midnight on the 5th in Berlin.
        world.move_clock(world.clock.now() + span("14h 30m")).await;
        fail("first").await;
        world.ping("other/fail").await;
        assert_has!(visitor.page("incidents?from=2027-01-05&until=2027-01-05").await, "Other failed", "5 Jan 00:30");
        assert_has!(visitor.page("incidents?until=2027-01-04").await, "No incidents here");

        let mut address = "errors?limit=1".to_owned();
        for message in [">first<", ">third<", ">second<"] {
            let page = visitor.page(&address).await;
            assert_has!(page, message);
            let next = page.split_once("rel=\"next\" href=\"./").and_then(|(_, rest)| rest.split_once('"'));
            address = next.unwrap_or_default().0.replace("&amp;", "&");
        }
        assert_eq!(address, "");
    }
}

#[tokio::test]
async fn a_slip_shows_the_nearest_page_with_a_message() {
    let (world, visitor) = logged_in(Sqlite, ORDERS).await;
    for page in ["", "incidents", "errors", "dead-letters", "alerts", "silences", "monitors/Orders"] {
        assert!(!visitor.page(&format!("{page}?utm_source=slack&fbclid=1")).await.contains("id=\"refusal\""));
    }
    let slips = [
        ("incidnets", 404, "nothing at this address", "./", "<h1>No open incidents"),
        ("errors/7", 404, "there is no error 7", "./../", "<h1>Errors"),
        ("monitors/orders/x/y", 404, "nothing at this address", "./../../../", "<h1>Orders"),
        ("incidents?from=tuesday", 400, "from: must be a day", "./", "<h1>Incidents"),
        ("dead-letters/review", 405, "another method", "./../", "<h1>Dead letters"),
    ];
    for (address, status, message, root, heading) in slips {
        let reply = Reply::of(visitor.request(Method::GET, address).header("accept", "text/html,*/*")).await;
        assert_eq!(reply.status, status, "{address}");
        assert_has!(reply.text, message, format!("<base href=\"{root}\">"), heading);
    }
    for address in ["/pnig/x", "/api/v1/monitor"] {
        let reply = Reply::of(world.request(Method::POST, address)).await;
        assert_eq!((reply.status, &reply.json()["status"]), (404, &json!(404)), "a program gets no page");
    }
}
