//! The one HTTP client: time-outs, a cap on replies, no redirects, and no URLs in errors.

mod client;
mod trust;
mod websocket;

use std::{collections::BTreeMap, error::Error};

use reqwest::{
    Method, RequestBuilder, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use serde::Deserialize;
use url::{Host, Url};

pub use self::{
    client::{Network, authorities, configure},
    trust::{Authorities, with_certificate_advice},
    websocket::{WebSocket, open_websocket},
};
use crate::domain::{
    class::Class,
    secret::{Masker, Secret},
    text,
    time::{Span, Time},
};

/// An http(s) address from the configuration. Its path or query is often the credential.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(Secret<Url>);

impl Address {
    /// One that is written in the program.
    pub fn fixed(url: &'static str) -> Address {
        Address(Secret(Url::parse(url).expect("the address is valid")))
    }

    pub fn url(&self) -> &Url {
        &self.0.0
    }

    /// What to mask of an address whose path is its credential, as a webhook's is. A short path is no secret.
    pub fn credential_in_path(&self) -> Vec<String> {
        let path = self.url().path();
        let last = path.rsplit('/').find(|segment| !segment.is_empty()).unwrap_or_default();
        let parts = [path, last].into_iter().filter(|part| part.len() >= 12);
        parts
            .flat_map(|part| [part.into(), percent_encoding::percent_decode_str(part).decode_utf8_lossy().into()])
            .collect()
    }

    /// This address with `path` added to its own path.
    pub fn join(&self, path: &str) -> Url {
        let mut url = self.url().clone();
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), path.trim_start_matches('/')));
        url
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Url::parse(text.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Address(Secret(url))),
            _ => Err("must be an address that starts with https:// or http://"),
        }
    }
}

/// Request headers from the configuration.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Headers(pub Secret<HeaderMap>);

impl TryFrom<BTreeMap<String, String>> for Headers {
    type Error = String;
    fn try_from(table: BTreeMap<String, String>) -> Result<Self, String> {
        let header = |(name, value): (String, String)| {
            let key = HeaderName::try_from(&name).map_err(|_| "a header's name has a character that HTTP forbids")?;
            let value = HeaderValue::try_from(value.trim())
                .map_err(|_| format!("the value of {name} has a line break or control character"))?;
            Ok((key, value))
        };
        table.into_iter().map(header).collect::<Result<_, String>>().map(|map| Headers(Secret(map)))
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        // Under a scheme such as smtp, an IPv4 address is left as text.
        Some(Host::Domain(name)) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        None => false,
    }
}

/// Why a request got no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The request did not leave.
    #[error("no connection: {0}")]
    NotSent(String),
    /// The request may have arrived.
    #[error("no answer within {0}")]
    TimedOut(Span),
    /// The request may have arrived.
    #[error("the connection broke: {0}")]
    Broken(String),
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The body went on past the cap, and `body` is its start.
    pub cut: bool,
}

impl Reply {
    pub fn class(&self) -> Class {
        Class::of_status(self.status.as_u16())
    }

    /// What `Retry-After` asks for, in seconds or as a date, up to a day.
    pub fn retry_after(&self, now: Time) -> Option<Span> {
        let value = self.headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        let wait = match value.parse::<f64>() {
            Ok(seconds) => Span((seconds * 1000.0) as i64),
            Err(_) => Time::from(jiff::Timestamp::try_from(httpdate::parse_http_date(value).ok()?).ok()?) - now,
        };
        Some(wait.clamp(Span::ZERO, Span::days(1)))
    }

    /// The status and the start of the body, masked, for a message.
    pub fn quote(&self, masker: &Masker) -> String {
        let body = text::one_line(&masker.head(&text::decode(&self.body), 300));
        format!("HTTP {} {body}", self.status.as_u16()).trim_end().into()
    }
}

/// The innermost cause of an error, which is the one that says what happened.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    with_certificate_advice(innermost.to_string())
}

/// Sends the request that `fill` completes, and reads at most `cap` bytes of the reply.
pub async fn send(
    method: Method,
    url: &Url,
    timeout: Span,
    cap: usize,
    fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
) -> Result<Reply, Fault> {
    send_trusting(&Authorities::default(), method, url, timeout, cap, fill).await
}

/// As `send`, to a server whose certificate may also come from one of the `extra` authorities.
pub async fn send_trusting(
    extra: &Authorities,
    method: Method,
    url: &Url,
    timeout: Span,
    cap: usize,
    fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
) -> Result<Reply, Fault> {
    let fault = |error: reqwest::Error| match error.without_url() {
        error if error.is_connect() || error.is_builder() => Fault::NotSent(cause(&error)),
        error if error.is_timeout() => Fault::TimedOut(timeout),
        error => Fault::Broken(cause(&error)),
    };
    let client = client::for_request(url, extra).map_err(fault)?;
    let request = client.request(method, url.clone()).timeout(timeout.duration());
    let mut response = fill(request).send().await.map_err(fault)?;
    let status = response.status();
    let headers = std::mem::take(response.headers_mut());
    let mut body = Vec::new();
    while body.len() <= cap {
        let Some(chunk) = response.chunk().await.map_err(fault)? else { break };
        body.extend_from_slice(&chunk);
    }
    let cut = body.len() > cap;
    body.truncate(cap);
    Ok(Reply { status, headers, body, cut })
}
