//! The requests that flowwatch makes of n8n: GETs, one at a time, each with a bounded reply.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use reqwest::{Method, header::HeaderValue};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use super::{execution::Execution, run_data::RunData, workflow::Workflow};
use crate::{
    domain::{
        alert::web_url,
        json::{Json, word},
        secret::{Masker, Secret},
        text,
        time::{Span, Time},
    },
    outbound::{self, Address, Fault, Reply},
};

const TIMEOUT: Span = Span::secs(30);
const MAX_PAGE: usize = 64 << 20;
pub const MAX_RUN_DATA: usize = 16 << 20;
/// A workflow comes with its nodes twice over, so its pages are shorter.
const WORKFLOWS_A_PAGE: usize = 100;
pub(super) const EXECUTIONS_A_PAGE: usize = 250;
const MAX_PAGES: usize = 400;

/// Why n8n could not be read, in words for an alert.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

pub type Result<T> = std::result::Result<T, Unreachable>;

/// Where an instance is, and its key.
#[derive(Debug)]
pub struct Api {
    root: Secret<Url>,
    /// With no slash at the end.
    editor: String,
    key: Secret<HeaderValue>,
}

impl Api {
    pub fn new(url: &Address, editor_url: Option<&Address>, key: &Secret) -> std::result::Result<Api, &'static str> {
        let key = HeaderValue::try_from(key.0.trim()).ok().filter(|key| !key.is_empty());
        // n8n's own pages give the address with the API's path on it.
        let base = |url: &Url| url.path().trim_end_matches('/').trim_end_matches("/api/v1").to_owned();
        let (mut root, shown) = (url.url().clone(), editor_url.unwrap_or(url).url());
        root.set_path(&format!("{}/api/v1", base(url.url())));
        let origin = web_url(shown.as_str()).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let key = key.ok_or("must be a key from n8n's Settings, n8n API")?;
        Ok(Api { root: Secret(root), editor: origin + &base(shown), key: Secret(key) })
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

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub api: &'a Api,
    pub masker: &'a Masker,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    data: Vec<T>,
    next_cursor: Option<String>,
}

impl Client<'_> {
    async fn get(&self, path: &[&str], query: &[(&str, &str)], cap: usize) -> std::result::Result<Reply, Fault> {
        let mut url = self.api.root.0.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(path);
        }
        outbound::send(Method::GET, &url, TIMEOUT, cap, |request| {
            request.query(query).header("X-N8N-API-KEY", &self.api.key.0).header("Accept", "application/json")
        })
        .await
    }

    /// The body of a reply that is what the API sends, or else what is wrong. `scope` is the one that it needs.
    fn body(&self, reply: std::result::Result<Reply, Fault>, scope: &str) -> Result<Vec<u8>> {
        let reply = reply.map_err(|fault| Unreachable(self.masker.mask(&fault.to_string())))?;
        let (status, first) = (reply.status.as_u16(), reply.body.trim_ascii_start().first().copied());
        Err(Unreachable(match (status, first) {
            (200, Some(b'{')) if reply.cut => format!("a reply of over {} MiB", MAX_PAGE >> 20),
            (200, Some(b'{')) => return Ok(reply.body),
            (401, Some(b'{')) => "HTTP 401: n8n refused the API key, which is wrong, deleted or expired".into(),
            (403, Some(b'{')) => format!("HTTP 403: the API key lacks the scope {scope}"),
            (300..=399, _) => format!("HTTP {status}, a redirect, such as to a login page or to https; check url"),
            (..500, Some(b'<')) => format!(
                "HTTP {status} with a web page in place of n8n's API, such as a login page; \
                 check url, and that a proxy lets /api/v1 through"
            ),
            _ => reply.quote(self.masker),
        }))
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        let unreadable = |error: serde_json::Error| self.masker.head(&error.to_string(), 200);
        serde_json::from_slice(body)
            .map_err(|error| Unreachable(format!("a reply that is not n8n's: {}", unreadable(error))))
    }

    /// Gives each page to `take`, for as long as it says to go on. A cursor forgets its filters, so each page repeats them.
    async fn pages<T: DeserializeOwned>(
        &self,
        (noun, limit): (&str, usize),
        filter: Option<(&str, &str)>,
        mut take: impl FnMut(Vec<T>) -> bool,
    ) -> Result<()> {
        let (path, limit, mut cursor) = (format!("{noun}s"), limit.to_string(), None::<String>);
        for _ in 0..MAX_PAGES {
            let query = [Some(("limit", limit.as_str())), filter, cursor.as_deref().map(|cursor| ("cursor", cursor))];
            let reply = self.get(&[&path], &query.into_iter().flatten().collect::<Vec<_>>(), MAX_PAGE).await;
            let page: Page<T> = self.parse(&self.body(reply, &format!("{noun}:list"))?)?;
            cursor = page.next_cursor;
            if !take(page.data) || cursor.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// By id, archived ones too.
    pub async fn workflows(&self) -> Result<BTreeMap<String, Workflow>> {
        let mut all = BTreeMap::new();
        self.pages(("workflow", WORKFLOWS_A_PAGE), Some(("excludePinnedData", "true")), |page: Vec<Workflow>| {
            all.extend(page.into_iter().map(|workflow| (workflow.id.clone(), workflow)));
            true
        })
        .await?;
        Ok(all)
    }

    /// Nothing, if it is deleted or the key may not read it.
    pub async fn workflow(&self, id: &str) -> Result<Option<Workflow>> {
        match self.get(&["workflows", id], &[("excludePinnedData", "true")], MAX_PAGE).await {
            Ok(reply) if is_refusal(&reply, &[403, 404]) => Ok(None),
            reply => self.parse(&self.body(reply, "workflow:read")?),
        }
    }

    /// Fails if the key may not read single workflows, which alone say when they were published.
    pub async fn may_read_workflow(&self, id: &str) -> Result<()> {
        let reply = self.get(&["workflows", id], &[("excludePinnedData", "true")], MAX_PAGE).await;
        self.body(reply, "workflow:read").map(drop)
    }

    /// The API names no version, but n8n 1 has no filter for crashes.
    pub async fn is_version_1(&self) -> bool {
        let reply = self.get(&["executions"], &[("limit", "1"), ("status", "crashed")], MAX_PAGE).await;
        reply.is_ok_and(|reply| is_refusal(&reply, &[400]))
    }

    /// Newest id first, in whole pages, until one reaches `down_to` or there are `most`.
    pub async fn executions(&self, status: Option<&str>, down_to: u64, most: usize) -> Result<Vec<Execution>> {
        let mut all: Vec<Execution> = Vec::new();
        self.pages(("execution", EXECUTIONS_A_PAGE), status.map(|status| ("status", status)), |page| {
            all.extend(page);
            all.len() < most && all.last().is_some_and(|oldest| oldest.id > down_to)
        })
        .await?;
        Ok(all)
    }

    /// Nothing, if it is deleted or was not saved.
    pub async fn execution(&self, id: u64) -> Result<Option<Execution>> {
        match self.get(&["executions", &id.to_string()], &[], MAX_PAGE).await {
            Ok(reply) if is_refusal(&reply, &[404]) => Ok(None),
            reply => self.parse(&self.body(reply, "execution:read")?),
        }
    }

    /// An execution with its data. Nothing if that is gone, too large or more than n8n can load, since one
    /// such execution must not hold up all the others.
    pub async fn run_data(&self, id: u64) -> Result<Option<String>> {
        for _ in 0..2 {
            match self.get(&["executions", &id.to_string()], &[("includeData", "true")], MAX_RUN_DATA).await {
                Ok(reply) if reply.cut || is_refusal(&reply, &[404]) => break,
                Ok(reply) if !reply.status.is_server_error() => {
                    return Ok(String::from_utf8(self.body(Ok(reply), "execution:read")?).ok());
                }
                // The fault is this execution's only if n8n still answers without the data.
                _ => drop(self.execution(id).await?),
            }
        }
        Ok(None)
    }

    /// Whether a test in the editor started this sub-workflow's execution, directly or through a few others.
    pub async fn is_part_of_a_test(&self, data: &RunData<'_>) -> Result<bool> {
        let mut caller = data.caller.clone();
        for _ in 0..5 {
            let Some(id) = caller.as_ref().filter(|by| by.source == "integrated").map(|by| by.execution_id) else {
                break;
            };
            caller = self.run_data(id).await?.and_then(|text| RunData::parse(&text)?.caller);
        }
        Ok(caller.is_some_and(|by| by.source == "manual"))
    }
}

/// While n8n starts it answers 404 in HTML, which says nothing of the thing that was asked for.
fn is_refusal(reply: &Reply, statuses: &[u16]) -> bool {
    statuses.contains(&reply.status.as_u16()) && reply.body.starts_with(b"{")
}
