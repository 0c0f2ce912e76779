//! Routes that let their alerts go on.

use serde_json::json;

use super::CLIENTS;
use crate::support::{fake::Answer, setup::EMAIL, world::World};

/// Acme's chat is `${TARGET}`, and the agency's is `${SLACK}`.
fn config(email: &str) -> String {
    let route = "[[route]]\nname = 'acme'\nmatch = 'acme*'\ncontinue = true\nslack.webhook_url = '${TARGET}'";
    format!("{EMAIL}{CLIENTS}{route}\n{email}")
}

fn to_acme(world: &World) -> String {
    world.setup.target.seen().iter().map(|seen| seen.json().to_string()).collect()
}

fn mailed(world: &World) -> Vec<String> {
    world.setup.smtp.mails().into_iter().map(|mail| format!("{}: {}", mail.to, mail.subject)).collect()
}

on_both! {
    async fn the_agency_hears_of_everything_and_a_client_only_of_its_own(backend) {
        let world = World::start(backend, &config("")).await;
        world.setup.target.always(Answer::new(200, "ok"));
        for name in ["globex-a", "acme-a", "globex-b", "acme-b", "globex-c", "acme-c"] {
            world.report("errors", json!({"workflow": name, "node": "Fetch", "message": "the same cause"})).await.ok();
            world.file(json!({"workflow": name, "item_id": 1, "first_failed_at": "2026-12-01T00:00:00Z"})).await;
            world.pass("1s").await;
        }
        world.try_ping("globex-unknown", "").await;
        world.pass("1d").await;
        let client = to_acme(&world);
        assert_has!(client, "acme-a", "acme-b", "acme-c", "Dead letters waiting: 3", "Escalation: 3 dead letters");
        assert!(!client.contains("globex"), "{client}");
        let agency = world.setup.slack.texts().concat();
        assert_has!(agency, "acme-a", "acme-c", "globex-c", "Dead letters waiting: 6", "Escalation: 6 dead letters");
    }

    async fn a_failed_chat_mails_only_its_own_routes_people(backend) {
        let world = World::start(backend, &config("email.to = 'it@acme.example'")).await;
        world.setup.target.always(Answer::new(404, "no_service"));
        world.ping("acme-a/fail?every=1d").await;
        world.pass("2m").await;
        assert_eq!(mailed(&world), ["it@acme.example: [flowwatch] acme-a failed"]);

        world.setup.target.always(Answer::new(200, "ok"));
        world.setup.slack.always(Answer::new(404, "no_service"));
        world.ping("acme-b/fail?every=1d").await;
        world.pass("20m").await;
        assert_eq!(mailed(&world)[1..], ["ops@example.com: [flowwatch] acme-b failed"]);
        assert_has!(to_acme(&world), "acme-b failed");
    }

    async fn a_clients_chat_that_is_away_gets_its_alerts_later_and_the_agency_gets_none_twice(backend) {
        let mut world = World::start(backend, &config("")).await;
        world.setup.target.always(Answer::new(503, ""));
        world.ping("acme-a/fail?every=1d").await;
        world.pass("15m").await;
        world.restart_after("1s").await;
        world.ping("acme-a").await;
        world.pass("15m").await;
        world.setup.target.always(Answer::new(200, "ok"));
        world.pass("1h").await;
        assert_eq!(world.setup.slack.titles(), ["acme-a failed", "acme-a has recovered"]);
        assert_eq!(mailed(&world), [""; 0]);
        let last = world.setup.target.seen().last().unwrap().json().to_string();
        assert!(last.find("acme-a failed").unwrap() < last.rfind("acme-a has recovered").unwrap(), "{last}");
        assert!(world.list("alerts?status=pending").await.is_empty());
    }
}
