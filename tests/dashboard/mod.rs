//! The dashboard: through the router on both databases, and in a real browser.

mod access;
mod browser;
mod finding;
mod forms;
mod letters;
mod pages;
mod tuning;

use serde_json::json;

use crate::support::{database::Backend, visitor::Visitor, world::World};

const HOSTILE: &str = r#"<img src=x onerror=alert(1)>"'</textarea></title><script>alert(2)</script>"#;
const ORDERS: &str = "[[monitor]]\nname = 'Orders'\nevery = '1h'\n[[replay]]\nworkflow = 'orders'\nurl = '${TARGET}'\n";

async fn logged_in(backend: Backend, config: &str) -> (World, Visitor) {
    let world = World::start(backend, config).await;
    let visitor = Visitor::admin(&world).await;
    (world, visitor)
}

/// Puts `HOSTILE` wherever users' text goes, in an agent that has no data yet. Gives the pages that show it.
async fn plant_hostile_text(world: &World) -> Vec<String> {
    let h = HOSTILE;
    let name = format!("{HOSTILE}{}", "w".repeat(100));
    let slug = flowwatch::domain::name::slug(&name);
    world.reload(&format!("[[monitor]]\nname = '''{name}'''\ntags = ['''{h}''']")).await;
    world.report("runs", json!({"monitor": name, "outcome": "failure", "rid": h, "log": h})).await.ok();
    world.report("errors", json!({"workflow": name, "node": h, "message": h, "url": "javascript:alert(3)"})).await.ok();
    world.patch("errors/1", json!({"notes": h})).await;
    let id = world.file(json!({"workflow": name, "item_id": h, "node": h, "error": h, "path": h, "payload": h})).await;
    world.patch(&format!("dead-letters/{id}"), json!({"owner": h, "notes": h, "replay_payload": [h]})).await;
    world.post("silences", json!({"match": [h, "*"], "for": "1h", "reason": h})).await;
    world.settle().await;
    let search = serde_urlencoded::to_string([("search", h)]).unwrap();
    let pages = ["", "incidents", "incidents/1", "errors", "errors/1", "dead-letters", "alerts", "silences"];
    let others = [format!("monitors/{slug}"), format!("dead-letters/{id}"), format!("?{search}")];
    pages.map(String::from).into_iter().chain(others).collect()
}
