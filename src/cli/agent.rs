//! Calling the running agent's API.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use reqwest::{Method, header::CONTENT_TYPE};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{Context, output};
use crate::{
    config::{Access, Server, Token},
    domain::{secret::Secret, time::Span},
    outbound::{self, Address, Reply},
};

pub type Query<'a> = [(&'a str, Option<String>)];

pub struct Agent {
    address: Address,
    token: Secret,
    timeout: Span,
    /// Narrows everything that is read.
    client: Option<String>,
}

/// The agent's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub status: u16,
    detail: String,
}

#[derive(Deserialize)]
pub struct Page {
    pub items: Vec<Box<RawValue>>,
    pub next: Option<String>,
}

impl Agent {
    pub fn find(context: &Context) -> Result<Agent> {
        Agent::with_token(context, |server| &server.admin_token)
    }

    /// `FLOWWATCH_URL` and `FLOWWATCH_TOKEN` win over the configuration, which is read only if one is missing.
    pub fn with_token(context: &Context, token: fn(&Server) -> &Option<Token>) -> Result<Agent> {
        let variable = |name| {
            context.place.environment.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let (url, token) = match (variable("FLOWWATCH_URL"), variable("FLOWWATCH_TOKEN")) {
            (Some(url), Some(token)) => (url, token),
            (url, given) => {
                let server = Access::load(&context.place)?.server;
                let token = given.or_else(|| token(&server).as_ref().map(|token| token.reveal().into()));
                let advice = "found no token; start the agent once, run this where it runs, or set FLOWWATCH_URL and FLOWWATCH_TOKEN";
                (url.unwrap_or_else(|| server.local_url()), token.context(advice)?)
            }
        };
        let address = Address::try_from(url).map_err(|why| anyhow!("FLOWWATCH_URL {why}"))?;
        // A replay takes as long as its target does.
        Ok(Agent { address, token: Secret(token), timeout: Span::mins(10), client: context.client.clone() })
    }

    pub fn within(self, timeout: Span) -> Agent {
        Agent { timeout, ..self }
    }

    /// Any answer, from a path outside the API as well.
    pub async fn send(&self, method: Method, path: &str, query: &Query<'_>, body: Option<String>) -> Result<Reply> {
        let client = ("client", self.client.clone().filter(|_| method == Method::GET));
        let query: Vec<_> =
            query.iter().chain([&client]).filter_map(|(name, value)| Some((name, value.as_ref()?))).collect();
        // The API passes over an empty filter, so an unset shell variable would select everything.
        if let Some((name, _)) = query.iter().find(|(_, value)| value.trim().is_empty()) {
            bail!("the {name} to look for is empty");
        }
        let url = self.address.join(path);
        let reply = outbound::send(method, &url, self.timeout, usize::MAX, |request| {
            let request = request.bearer_auth(&self.token.0).query(&query);
            body.into_iter().fold(request, |request, body| request.header(CONTENT_TYPE, "application/json").body(body))
        });
        reply.await.with_context(|| {
            format!("cannot reach flowwatch at {}; is it running?", url.origin().ascii_serialization())
        })
    }

    /// The JSON of a 2xx answer. Any other is a `Refusal`.
    pub async fn call(&self, method: Method, path: &str, query: &Query<'_>, body: Option<String>) -> Result<String> {
        if let Some(client) = self.client.as_ref().filter(|_| method != Method::GET) {
            self.check_client(client, path).await?;
        }
        let reply = self.send(method, &format!("api/v1/{path}"), query, body).await?;
        if !reply.status.is_success() {
            let problem: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
            let detail =
                problem["detail"].as_str().map_or_else(|| format!("the agent answered {}", reply.status), String::from);
            bail!(Refusal { status: reply.status.as_u16(), detail });
        }
        Ok(String::from_utf8(reply.body)?)
    }

    /// With `--client`, a change must be to one thing, and that must be the client's.
    async fn check_client(&self, client: &str, path: &str) -> Result<()> {
        let reply = match path.split('/').collect::<Vec<_>>()[..] {
            ["users"] => return Ok(()),
            ["incidents", id, ..] => {
                self.send(Method::GET, "api/v1/incidents", &[("id", Some(id.into()))], None).await?
            }
            [list @ ("monitors" | "errors" | "dead-letters"), id, ..] if (list, id) != ("dead-letters", "import") => {
                self.send(Method::GET, &format!("api/v1/{list}/{id}"), &[], None).await?
            }
            _ => bail!("--client cannot narrow this change, so nothing was done"),
        };
        let found: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let is_empty_list = found["items"].as_array().is_some_and(Vec::is_empty);
        ensure!(reply.status.is_success() && !is_empty_list, "the client {client} has nothing at {path}");
        Ok(())
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        self.call(Method::GET, path, &[], None).await
    }

    pub async fn page(&self, path: &str, filters: &Query<'_>, limit: usize, cursor: Option<String>) -> Result<Page> {
        let query = [filters, &[("limit", Some(limit.min(1000).to_string())), ("cursor", cursor)]].concat();
        parse(&self.call(Method::GET, path, &query, None).await?)
    }

    /// The first `most` items of a list, however many pages they fill.
    pub async fn list(&self, path: &str, filters: &Query<'_>, most: usize) -> Result<Page> {
        let mut all = self.page(path, filters, most, None).await?;
        while all.next.is_some() && all.items.len() < most {
            let mut page = self.page(path, filters, most - all.items.len(), all.next).await?;
            all.items.append(&mut page.items);
            all.next = page.next;
        }
        Ok(all)
    }

    /// PATCHes each of `ids` under `path` with `change`, and says `done` of each.
    pub async fn patch_each(
        &self,
        context: &Context,
        (path, noun): (&str, &str),
        ids: &[i64],
        change: String,
        done: &str,
    ) -> Result<()> {
        for id in ids {
            let reply = self.call(Method::PATCH, &format!("{path}/{id}"), &[], Some(change.clone())).await?;
            context.report(&reply, format!("{noun} {id} {done}."))?;
        }
        Ok(())
    }
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).context("the answer is not flowwatch's")
}

impl Page {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.items.iter().map(|item| parse(item.get())).collect()
    }

    /// Prints it as JSON, or as a table with a `row` for each item.
    pub fn print<const N: usize>(
        &self,
        context: &Context,
        nouns: &str,
        headings: [&str; N],
        row: fn(&Value) -> [String; N],
    ) -> Result<()> {
        if context.json {
            let items = serde_json::to_string(&self.items)?;
            let next = Value::from(self.next.clone());
            return Ok(output::json(&format!(r#"{{"items":{items},"next":{next}}}"#))?);
        }
        if self.items.is_empty() {
            say!("No {nouns}.");
            return Ok(());
        }
        output::table(headings, self.parse()?.iter().map(row))?;
        if self.next.is_some() {
            warn!("There are more; raise --limit to see them.");
        }
        Ok(())
    }
}

impl Context {
    /// Prints the agent's `reply` with `--json`, and otherwise the `sentence`.
    pub fn report(&self, reply: &str, sentence: String) -> Result<()> {
        if self.json {
            return Ok(output::json(reply)?);
        }
        say!("{sentence}");
        Ok(())
    }
}
