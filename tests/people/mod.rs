//! Clients, named people, and the monthly report.

mod accounts;
mod clients;
mod mailing;
mod report;
mod routes;
mod walk;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    client::{Client, Reply},
    visitor::Visitor,
};

const PASSWORD: &str = "correct horse battery staple";
const CLIENTS: &str = "[[client]]\nname = 'Acme'\nmatch = ['acme*', 'tag:acme']\n\
    [[client]]\nname = 'Globex'\nmatch = 'globex*'\n";

/// A user who has taken their invitation, and has a token.
struct Person {
    browser: Visitor,
    token: String,
}

/// The page of an `invite_url`, relative to the agent.
fn invitation_page(user: &Value) -> String {
    user["invite_url"].as_str().unwrap().rsplit('/').next().unwrap().into()
}

/// The cookies that a reply sets, as a browser sends them back.
fn cookies(reply: &Reply) -> Vec<String> {
    let lines = reply.headers.get_all("set-cookie").iter();
    lines.map(|line| line.to_str().unwrap().split(';').next().unwrap().into()).collect()
}

fn browser_with(agent: &Client, cookies: &[String]) -> Visitor {
    let mut browser = Visitor::stranger(agent);
    browser.cookie = cookies.join("; ");
    browser
}

async fn token_of(agent: &Client, name: &str) -> String {
    agent.post("tokens", json!({"user": name})).await["token"].as_str().unwrap().into()
}

async fn call_with(agent: &Client, token: &str, method: Method, path: &str, body: impl ToString) -> Reply {
    Reply::of(agent.request(method, &format!("/api/v1/{path}")).bearer_auth(token).body(body.to_string())).await
}

impl Person {
    async fn new(agent: &Client, name: &str, role: &str, client: Option<&str>) -> Person {
        let user = agent.post("users", json!({"name": name, "role": role, "client": client})).await;
        let reply = Visitor::stranger(agent).post(&invitation_page(&user), &[("password", PASSWORD)]).await;
        assert_eq!(reply.status, 303, "{}", reply.text);
        Person { browser: browser_with(agent, &cookies(&reply)), token: token_of(agent, name).await }
    }
}
