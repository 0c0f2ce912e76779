//! The request that starts a workflow again, through its own Webhook node.

use reqwest::{
    Method,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::Value;
use url::Url;

use super::{
    record::{Record, read},
    retry::Definition,
};
use crate::{
    domain::{
        error::Cause,
        json::{Json, word},
        letter::Webhook,
        replay::Answer,
        secret::Masker,
    },
    outbound::Reply,
};

/// Parts of the names of headers that may be a credential, or that a proxy or flowwatch added.
const NOT_SENT_AGAIN: &str =
    "auth key token secret sign pass jwt session cookie csrf forwarded real-ip original rewrite method flowwatch";

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: String,
}

/// What a request is made from.
pub struct Parts<'a> {
    /// Where n8n takes webhooks, as in its `WEBHOOK_URL`.
    pub base: &'a Url,
    pub webhook: &'a Webhook,
    pub workflow: Definition<'a>,
    /// The failed execution, while n8n has it.
    pub original: Option<&'a Record<'a>>,
    pub replay_headers: &'a HeaderMap,
    pub payload: &'a str,
}

impl Parts<'_> {
    /// The request, or why there can be none.
    pub fn request(&self) -> Result<Request, String> {
        if !self.workflow.is_published() {
            return Err("the workflow is not published, so its webhook is not listening; publish it".into());
        }
        let name = &self.webhook.node;
        let node =
            self.workflow.node(name).ok_or(format!("the published workflow no longer has the Webhook node {name}"))?;
        let parameter = |name: &str| node.get("parameters")?.get(name);
        if word(parameter("authentication")).is_some_and(|kind| kind != "none") && self.replay_headers.is_empty() {
            return Err("its webhook needs a credential; give that as replay_headers in the n8n table of the \
                workflow's [[monitor]]"
                .into());
        }
        let method = self.webhook.method.clone().or(word(parameter("httpMethod"))).unwrap_or("GET".into());
        let mut url = self.address(&word(parameter("path")).unwrap_or_default(), word(node.get("webhookId")))?;
        let trigger = self.original.and_then(Record::trigger);
        if self.webhook.had_query {
            let query = trigger.as_ref().and_then(|trigger| trigger.request("query"));
            query.ok_or("its address had a query, which n8n no longer has and flowwatch does not keep")?;
            add_query(&mut url, "", &read(query));
        }
        // The workflow may branch on a header of its sender's, such as X-Shopify-Topic.
        let senders = trigger.iter().flat_map(|trigger| trigger.headers());
        let senders = senders
            .filter(|(name, _)| name.starts_with("x-") && !NOT_SENT_AGAIN.split(' ').any(|part| name.contains(part)));
        let mut headers: HeaderMap = senders
            .filter_map(|(name, value)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()))
            .collect();
        // n8n makes the same object of JSON as of a form or XML, and a string of plain text.
        let text = Json::parse(self.payload).ok().filter(|payload| payload.raw().starts_with('"')).map(Json::text);
        headers.insert(
            CONTENT_TYPE,
            HeaderValue::from_static(if text.is_some() { "text/plain" } else { "application/json" }),
        );
        headers.extend(self.replay_headers.clone());
        Ok(Request {
            method: method.parse().map_err(|_| "its webhook's method is not a fixed one")?,
            url,
            headers,
            body: text.map_or_else(|| self.payload.into(), String::from),
        })
    }

    /// The path comes from the published node, so it leads to this workflow and to no other.
    fn address(&self, path: &str, webhook_id: Option<String>) -> Result<Url, String> {
        if path.starts_with('=') {
            return Err("its webhook's path is an expression".into());
        }
        let written: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let needs_id = written.is_empty() || written.iter().any(|segment| segment.starts_with(':'));
        let mut segments = Vec::from_iter(webhook_id.filter(|_| needs_id));
        for segment in written {
            let value = |name| self.webhook.params.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
            let filled = segment.strip_prefix(':').map_or(Some(segment.into()), value);
            segments.push(filled.ok_or(format!("its request had no value for {segment} in the webhook's path"))?);
        }
        if segments.iter().any(|segment| segment.chars().all(|c| c == '.') || segment.contains(['/', '\\'])) {
            return Err("its path could lead out of the webhook".into());
        }
        let mut url = self.base.clone();
        url.path_segments_mut()
            .map_err(|()| "webhook_url has no path")?
            .pop_if_empty()
            .push("webhook")
            .extend(segments);
        Ok(url)
    }
}

/// n8n reads `a=1&a=2` as a list, and `a[b]=1` as an object.
fn add_query(url: &mut Url, name: &str, value: &Value) {
    match value {
        Value::Object(members) => members.iter().for_each(|(member, value)| {
            add_query(url, &if name.is_empty() { member.clone() } else { format!("{name}[{member}]") }, value);
        }),
        Value::Array(values) => values.iter().for_each(|value| add_query(url, name, value)),
        Value::String(text) => drop(url.query_pairs_mut().append_pair(name, text)),
        other => drop(url.query_pairs_mut().append_pair(name, &other.to_string())),
    }
}

/// A workflow can answer with any status, so only the refusals that n8n itself words show that nothing ran.
pub fn read_answer(reply: &Reply, masker: &Masker) -> Answer {
    let said = reply.quote(masker);
    let refused = |message: &str| Answer::Refused(Cause::new("", message, "", reply.status.as_str(), masker));
    match reply.status.as_u16() {
        200..=299 => Answer::Received,
        401 | 403 if said.contains("Authorization") => refused(&format!("{said}; check replay_headers")),
        404 if said.contains("not registered") => refused(&format!("{said}; check webhook_url")),
        _ => Answer::Unknown(said),
    }
}
