//! Whose a subject is, and the `client` filter.

use flowwatch::config::Config;
use reqwest::Method;
use serde_json::json;

use super::{CLIENTS, call_with, token_of};
use crate::support::{database::Backend::Sqlite, n8n::N8n, setup::Setup, visitor::Visitor, world::World};

async fn names(world: &World, list: &str, member: &str) -> Vec<String> {
    world.list(list).await.iter().map(|item| item[member].as_str().unwrap().into()).collect()
}

on_both! {
    async fn a_subject_belongs_to_the_first_client_that_matches_it_now(backend) {
        let monitors = "[[monitor]]\nname = 'Globex shared'\ntags = ['acme']\n[[monitor]]\nname = 'Globex own'\n";
        let world = World::start(backend, monitors).await;
        world.reload(&format!("{monitors}{CLIENTS}")).await;
        world.ping("acme-backup?every=1h").await;
        world.ping("internal?every=1h").await;
        world.file(json!({"workflow": "Acme orders", "item_id": 1})).await;
        assert_eq!(names(&world, "monitors?client=Acme", "slug").await, ["acme-backup", "globex-shared"]);
        assert_eq!(names(&world, "dead-letters?client=acme", "workflow").await, ["Acme orders"]);
        assert_eq!(names(&world, "monitors?client=globex", "slug").await, ["globex-own"]);
        assert_eq!(world.call(Method::GET, "monitors?client=acne", "").await.status, 404);

        world.post("users", json!({"name": "Vi", "role": "viewer", "client": "acme"})).await;
        let token = token_of(&world, "Vi").await;
        let status = async |path| call_with(&world, &token, Method::GET, path, "").await.status;
        assert_eq!([status("monitors/globex-shared").await, status("monitors?client=globex").await], [200, 404]);
        world.reload(&format!("{}{CLIENTS}", monitors.replace("tags = ['acme']", ""))).await;
        assert_eq!(status("monitors/globex-shared").await, 404, "its tag has gone");
        world.reload(monitors).await;
        let left = call_with(&world, &token, Method::GET, "monitors", "").await.ok();
        assert_eq!(left["items"], json!([]), "a viewer whose client has gone sees nothing, and not everything");
    }
}

#[tokio::test]
async fn commands_and_pages_keep_to_the_client_that_they_are_given() {
    let world = World::start(Sqlite, CLIENTS).await;
    for name in ["acme-sync", "globex-sync"] {
        world.ping(&format!("{name}/fail?every=1h")).await;
        world.report("errors", json!({"workflow": name, "message": "broke"})).await.ok();
        world.file(json!({"workflow": name, "item_id": 1})).await;
        world.post("silences", json!({"match": name, "for": "1h"})).await;
    }
    for command in ["status", "errors list", "dlq list", "dlq export", "digest", "silence", "report --month 2027-01"] {
        let line: Vec<_> = command.split(' ').chain(["--client", "acme"]).collect();
        let printed = world.cli(&line).await.ok();
        assert!(printed.contains("acme-sync") && !printed.contains("globex"), "{command}: {printed}");
    }
    assert_has!(world.cli(&["silence", "*", "--for", "1h", "--client", "acme"]).await.failed(), "nothing was done");
    assert_has!(world.cli(&["ack", "2", "--client", "acme"]).await.failed(), "acme has nothing at");
    world.cli(&["ack", "acme-sync", "--client", "acme"]).await.ok();
    assert_eq!(world.call(Method::POST, "silences?client=acme", json!({"match": "*", "for": "1h"})).await.status, 400);

    let admin = Visitor::admin(&world).await;
    for page in ["", "incidents", "errors", "dead-letters", "silences"] {
        let shown = admin.page(&format!("{page}?client=acme")).await;
        assert!(shown.contains("acme-sync") && !shown.contains("globex-sync"), "{page}: {shown}");
        assert_has!(shown, r#"href="errors?client=acme""#);
    }
}

#[tokio::test]
async fn no_alert_shows_a_client_the_names_of_anothers_workflows() {
    let n8n = N8n::start().await;
    let node = |kind: &str, parameters| json!({"name": kind, "type": format!("n8n-nodes-base.{kind}"), "parameters": parameters});
    for (id, name) in [("w1", "Acme early"), ("w2", "Acme later")] {
        n8n.publish(id, name, &[node("webhook", json!({}))]);
        for caller in ["Acme", "Globex"] {
            let nodes = [node("webhook", json!({})), node("executeWorkflow", json!({"workflowId": id}))];
            n8n.publish(&format!("{caller}{id}"), &format!("{caller} calls {id}"), &nodes);
        }
    }
    n8n.list(1, "w1", "webhook", "success", "08:59");
    let world = World::start(Sqlite, &n8n.config("")).await;
    world.pass("1m").await;
    n8n.list(2, "w1", "integrated", "error", "09:01:05");
    world.pass("2m").await;
    world.reload(&format!("{CLIENTS}{}", n8n.config(""))).await;
    n8n.list(3, "w2", "integrated", "error", "09:03:05");
    world.pass("2m").await;
    assert_has!(
        world.setup.slack.texts().concat(),
        "called by Acme calls w1, Globex calls w1.",
        "called by Acme calls w2."
    );

    // The first of those alerts is older than the clients.
    world.post("users", json!({"name": "Vi", "role": "viewer", "client": "acme"})).await;
    let token = token_of(&world, "Vi").await;
    for path in ["alerts", "errors", "errors/1", "incidents", "dead-letters"] {
        let seen = call_with(&world, &token, Method::GET, path, "").await.text;
        assert!(!seen.contains("Globex") && (path == "dead-letters" || seen.contains("Acme early")), "{path}: {seen}");
    }
}

#[tokio::test]
async fn a_bad_client_is_named() {
    for (config, why) in [
        ("[[client]]\nname = 'a'", "match"),
        ("[[client]]\nname = 'a'\nmatch = 'a'\n[[client]]\nname = 'A'\nmatch = 'b'", "an earlier client has this name"),
        ("[[client]]\nname = 'a'\nmatch = 'a'\nreport_to = 'it@a.example'", "it needs [email]"),
        ("[[client]]\nname = 'a'\nmatch = 'a'\nreport_to = ['nobody']", "must be email addresses"),
    ] {
        assert_has!(Config::load(&Setup::new(Sqlite, config).await.place()).unwrap_err(), why);
    }
}
