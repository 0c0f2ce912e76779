//! A value picked out of an HTTP reply.

use reqwest::{Method, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json_path::JsonPath;

use super::{Ask, Unread};
use crate::{
    domain::{
        check::{Value, Want},
        secret::Secret,
        text,
    },
    outbound::{self, Address, Headers, Reply},
};

pub(super) const MAX_REPLY: usize = 8 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http {
    pub url: Address,
    pub method: Option<Verb>,
    #[serde(default)]
    pub headers: Headers,
    /// Text, or a table that is sent as JSON.
    pub body: Option<Secret<Json>>,
    pub select: Option<Select>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Verb(Method);

impl TryFrom<String> for Verb {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim().to_uppercase().parse().map(Verb).map_err(|_| "not an HTTP method")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Select {
    path: JsonPath,
    can_match_several: bool,
}

impl TryFrom<String> for Select {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let path = JsonPath::parse(text.trim())
            .map_err(|why| format!("not a JSONPath such as $.items[*].updated_at: {why}"))?;
        let unquoted: String = text.split(['\'', '"']).step_by(2).collect();
        Ok(Select { path, can_match_several: unquoted.contains("..") || unquoted.contains(['*', '?', ':', ',']) })
    }
}

impl Http {
    pub(super) async fn fetch(&self, ask: Ask<'_>) -> Result<Value, Unread> {
        let body = self.body.as_ref().map(|Secret(body)| body.as_str().map_or_else(|| body.to_string(), String::from));
        let method = self.method.clone().map_or(if body.is_some() { Method::POST } else { Method::GET }, |verb| verb.0);
        let reply = outbound::send(method, self.url.url(), ask.timeout, MAX_REPLY, |mut request| {
            if let Some(body) = body {
                let kind = if serde_json::from_str::<Json>(&body).is_ok() { "application/json" } else { "text/plain" };
                request = request.header(CONTENT_TYPE, kind).body(body);
            }
            request.headers(self.headers.0.0.clone())
        });
        let reply = ask.success(reply.await)?;
        let Some(select) = &self.select else {
            return match json(&reply) {
                _ if ask.want == Want::Anything => Ok(Value::Whole(reply.status.as_u16().into())),
                Ok(whole) => pick(&whole, ask),
                // A bare date is a value too.
                Err(_) if reply.body.trim_ascii_start().first().is_some_and(u8::is_ascii_digit) => {
                    Ok(Value::Text(text::decode(&reply.body).into()))
                }
                Err(unread) => Err(unread),
            };
        };
        let document = json(&reply)?;
        let matches = select.path.query(&document).all();
        match matches[..] {
            _ if select.can_match_several => summarise(matches, ask),
            [only] => pick(only, ask),
            _ => Ok(Value::Nothing),
        }
    }
}

pub(super) fn json(reply: &Reply) -> Result<Json, Unread> {
    let body = text::decode(&reply.body);
    serde_json::from_str(&body).map_err(|why| {
        Unread::lasting(match () {
            _ if reply.cut => format!("the reply is over {} MiB", MAX_REPLY >> 20),
            _ if body.trim_start().starts_with('<') => {
                "an HTML page came in place of JSON; it may be a login page".into()
            }
            _ => format!("the reply is not JSON: {why}"),
        })
    })
}

fn pick(json: &Json, ask: Ask) -> Result<Value, Unread> {
    json.as_array().map_or_else(|| scalar(json, ask), |entries| summarise(entries.iter().collect(), ask))
}

pub(super) fn scalar(json: &Json, ask: Ask) -> Result<Value, Unread> {
    match json {
        Json::Null => Ok(Value::Nothing),
        Json::Bool(flag) => Ok(Value::Whole((*flag).into())),
        Json::Number(number) => Ok(Value::Text(number.to_string())),
        Json::String(text) => Ok(Value::Text(text.clone())),
        _ if ask.want == Want::Anything => Ok(Value::Nothing),
        _ => Err(Unread::lasting("the value is an object; set select to the path of a number or a time in it")),
    }
}

/// The newest of several values, or their number.
fn summarise(values: Vec<&Json>, ask: Ask) -> Result<Value, Unread> {
    if ask.want != Want::Time {
        return Ok(Value::Whole(values.len() as i64));
    }
    let mut newest = None;
    for value in values {
        if let Value::Time(time) = pick(value, ask)?.read_as(Want::Time, ask.zone).map_err(Unread::lasting)? {
            newest = newest.max(Some(time));
        }
    }
    Ok(newest.map_or(Value::Nothing, Value::Time))
}
