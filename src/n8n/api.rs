//! Where an instance is, and what lets flowwatch in.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reqwest::{Method, RequestBuilder, header::HeaderValue};
use url::Url;

use super::execution::Execution;
use crate::{
    domain::{
        alert::web_url,
        json::{Json, word},
        secret::Secret,
        text,
        time::{Span, Time},
    },
    outbound::{self, Address, Authorities, Fault, Headers, Reply},
};

#[derive(Debug)]
pub struct Api {
    root: Secret<Url>,
    /// With no slash at the end.
    editor: String,
    key: Secret<HeaderValue>,
    /// For a proxy in front of n8n.
    pub headers: Headers,
    pub authorities: Authorities,
    /// Where n8n takes webhooks, if not at its own address.
    pub webhook_url: Option<Address>,
}

impl Api {
    pub fn new(url: &Address, editor_url: Option<&Address>, key: &Secret) -> Result<Api, &'static str> {
        let key = HeaderValue::try_from(key.0.trim()).ok().filter(|key| !key.is_empty());
        let key = key.ok_or("must be a key from n8n's Settings, n8n API")?;
        // n8n's own pages give the address with the API's path on it.
        let base = |url: &Url| url.path().trim_end_matches('/').trim_end_matches("/api/v1").to_owned();
        let mut root = url.url().clone();
        root.set_path(&format!("{}/api/v1", base(url.url())));
        let shown = editor_url.unwrap_or(url).url();
        let origin = web_url(shown.as_str()).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        Ok(Api {
            root: Secret(root),
            editor: origin + &base(shown),
            key: Secret(key),
            headers: Headers::default(),
            authorities: Authorities::default(),
            webhook_url: None,
        })
    }

    /// Sends one request to a path under `/api/v1`, and reads at most `cap` bytes of the reply.
    pub async fn send(
        &self,
        method: Method,
        path: &[&str],
        timeout: Span,
        cap: usize,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, Fault> {
        let mut url = self.root.0.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path);
        }
        outbound::send_trusting(&self.authorities, method, &url, timeout, cap, |request| {
            let request = request.header("X-N8N-API-KEY", &self.key.0).header("Accept", "application/json");
            fill(request.headers(self.headers.0.0.clone()))
        })
        .await
    }

    /// The address that `/webhook/…` is added to. People also copy it with that on it.
    pub fn webhook_base(&self) -> Url {
        let mut base = self.webhook_url.as_ref().map_or(&self.root.0, Address::url).clone();
        let path =
            base.path().trim_end_matches('/').trim_end_matches("/api/v1").trim_end_matches("/webhook").to_owned();
        base.set_path(&path);
        base
    }

    /// Calls a workflow's webhook. n8n stores the request's headers, so the API key is not among them. Those for a
    /// proxy go only to the host that they are meant for.
    pub async fn send_to_webhook(
        &self,
        method: Method,
        url: &Url,
        timeout: Span,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, Fault> {
        let headers = if url.origin() == self.root.0.origin() { self.headers.clone() } else { Headers::default() };
        let fill = |request: RequestBuilder| fill(request.headers(headers.0.0));
        outbound::send_trusting(&self.authorities, method, url, timeout, 64 * 1024, fill).await
    }

    /// A key is a JWT, which says when it expires.
    pub fn key_expires_at(&self) -> Option<Time> {
        let claims = URL_SAFE_NO_PAD.decode(self.key.0.to_str().ok()?.split('.').nth(1)?).ok()?;
        Time::from_unix(word(Json::parse(&text::decode(&claims)).ok()?.get("exp"))?.parse().ok()?)
    }

    pub fn workflow_url(&self, id: &str) -> String {
        format!("{}/workflow/{id}", self.editor)
    }

    pub fn execution_url(&self, execution: &Execution) -> String {
        format!("{}/executions/{}", self.workflow_url(&execution.workflow_id), execution.id)
    }
}
