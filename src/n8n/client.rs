//! The reads that flowwatch makes of n8n: one at a time, each with a bounded reply.

use std::io::Read;

use flate2::read::GzDecoder;
use reqwest::{Method, StatusCode, header};
use serde::{Deserialize, de::DeserializeOwned};

use super::{api::Api, execution::Execution, run_data::RunData, workflow::Workflow};
use crate::{
    clock::Clock,
    domain::{class::backoff, secret::Masker, time::Span},
    outbound::{Fault, Reply},
};

const TIMEOUT: Span = Span::secs(30);
/// Other executions' alerts wait while one is being read, so it gets less time than a list.
const EXECUTION_TIMEOUT: Span = Span::secs(15);
pub const MAX_REPLY: usize = 16 << 20;
/// A single workflow cannot be asked for in smaller parts.
const MAX_WORKFLOW: usize = 64 << 20;
pub(super) const EXECUTIONS_A_PAGE: usize = 250;
/// A rate limit that asks for no longer than this is waited out, so that the poll goes on from where it is.
const LONGEST_PAUSE: Span = Span::mins(1);
/// How often one request waits for a rate limit.
const MAX_PAUSES: i64 = 3;

/// Why n8n could not be read, in words for an alert.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Unreachable {
    pub why: String,
    /// How long a rate limit has asked flowwatch to stay away.
    pub retry_after: Option<Span>,
}

impl From<String> for Unreachable {
    fn from(why: String) -> Unreachable {
        Unreachable { why, retry_after: None }
    }
}

pub type Result<T> = std::result::Result<T, Unreachable>;
type Answer = std::result::Result<Reply, Fault>;

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub api: &'a Api,
    pub masker: &'a Masker,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub data: Vec<T>,
    pub next_cursor: Option<String>,
}

pub enum WorkflowPage {
    Read {
        page: Page<Workflow>,
        etag: Option<String>,
    },
    /// It is still what the `etag` stood for.
    Unchanged,
    /// It has to be asked for with a smaller limit.
    TooLarge,
}

/// What asking for one execution by its id shows.
pub enum LookUp {
    Found(Execution),
    /// It is deleted, was not saved, or is of a workflow that the key may not read.
    Gone,
    /// This one request failed, which says nothing either way.
    Refused,
}

struct Request<'a> {
    path: &'a [&'a str],
    query: &'a [(&'a str, &'a str)],
    timeout: Span,
    cap: usize,
    etag: Option<&'a str>,
    /// Whether the reply is large enough to be worth n8n's time to compress it.
    compressed: bool,
}

impl<'a> Request<'a> {
    fn new(path: &'a [&'a str], query: &'a [(&'a str, &'a str)]) -> Request<'a> {
        Request { path, query, timeout: TIMEOUT, cap: MAX_REPLY, etag: None, compressed: false }
    }
}

impl Client<'_> {
    /// Fails only for a rate limit that outlasts the pauses.
    async fn get(&self, request: Request<'_>) -> Result<Answer> {
        let mut pauses = 0;
        loop {
            let sent = self.api.send(Method::GET, request.path, request.timeout, request.cap, |builder| {
                let mut builder = builder.query(request.query);
                if request.compressed {
                    builder = builder.header(header::ACCEPT_ENCODING, "gzip");
                }
                match request.etag {
                    Some(etag) => builder.header(header::IF_NONE_MATCH, etag),
                    None => builder,
                }
            });
            let limited = match sent.await {
                Ok(reply) if reply.status == StatusCode::TOO_MANY_REQUESTS => reply,
                answer => return Ok(answer.and_then(|reply| unzip(reply, request.cap))),
            };
            pauses += 1;
            let asked_for = limited.retry_after(Clock::system().now());
            let wait = asked_for.unwrap_or_else(|| backoff(Span::secs(1), pauses, LONGEST_PAUSE));
            if wait > LONGEST_PAUSE || pauses > MAX_PAUSES {
                let why = "HTTP 429: n8n or a proxy limits the rate of requests; raise that limit, or every".into();
                return Err(Unreachable { why, retry_after: Some(wait) });
            }
            tokio::time::sleep(wait.duration()).await;
        }
    }

    /// The body of a reply that is what the API sends, or else what is wrong. `scope` is the one that it needs.
    fn body(&self, answer: Answer, scope: &str) -> Result<Vec<u8>> {
        let reply = answer.map_err(|fault| self.masker.mask(&fault.to_string()))?;
        let status = reply.status.as_u16();
        let why: String = match (status, reply.body.trim_ascii_start().first()) {
            (200, Some(b'{')) if reply.cut => format!("a reply of over {} MiB", reply.body.len() >> 20),
            (200, Some(b'{')) => return Ok(reply.body),
            (401, Some(b'{')) => "HTTP 401: n8n refused the API key, which is wrong, deleted or expired".into(),
            (403, Some(b'{')) => format!("HTTP 403: the API key lacks the scope {scope}"),
            (300..=399, _) => {
                format!("HTTP {status}, a redirect, such as to a login page or to https; check url and headers")
            }
            (..500, Some(b'<')) => format!(
                "HTTP {status} with a web page in place of n8n's API, such as a login page; \
                 check url, and that a proxy lets /api/v1 through"
            ),
            _ => reply.quote(self.masker),
        };
        Err(why.into())
    }

    fn parse<T: DeserializeOwned>(&self, answer: Answer, scope: &str) -> Result<T> {
        serde_json::from_slice(&self.body(answer, scope)?)
            .map_err(|error| format!("a reply that is not n8n's: {}", self.masker.head(&error.to_string(), 200)).into())
    }

    /// One page of the list of workflows, which has the archived ones too.
    pub async fn workflow_page(&self, limit: usize, cursor: Option<&str>, etag: Option<&str>) -> Result<WorkflowPage> {
        let cap = if limit == 1 { MAX_WORKFLOW } else { MAX_REPLY };
        let limit_text = limit.to_string();
        let mut query = vec![("limit", limit_text.as_str()), ("excludePinnedData", "true")];
        query.extend(cursor.map(|cursor| ("cursor", cursor)));
        match self.get(Request { cap, etag, compressed: true, ..Request::new(&["workflows"], &query) }).await? {
            Ok(reply) if reply.status == StatusCode::NOT_MODIFIED && etag.is_some() => Ok(WorkflowPage::Unchanged),
            Ok(reply) if reply.cut && limit > 1 => Ok(WorkflowPage::TooLarge),
            answer => {
                let etag = answer.as_ref().ok().and_then(|reply| reply.headers.get(header::ETAG)?.to_str().ok());
                let etag = etag.map(String::from);
                Ok(WorkflowPage::Read { page: self.parse(answer, "workflow:list")?, etag })
            }
        }
    }

    async fn get_workflow(&self, id: &str) -> Result<Answer> {
        let path = ["workflows", id];
        self.get(Request { cap: MAX_WORKFLOW, ..Request::new(&path, &[("excludePinnedData", "true")]) }).await
    }

    /// Nothing, if it is deleted or the key may not read it.
    pub async fn workflow(&self, id: &str) -> Result<Option<Workflow>> {
        match self.get_workflow(id).await? {
            Ok(reply) if is_refusal(&reply, &[403, 404]) => Ok(None),
            answer => self.parse(answer, "workflow:read"),
        }
    }

    /// As `workflow`, but as the JSON that n8n sent.
    pub async fn workflow_text(&self, id: &str) -> Result<Option<String>> {
        match self.get_workflow(id).await? {
            Ok(reply) if is_refusal(&reply, &[403, 404]) => Ok(None),
            answer => Ok(Some(String::from_utf8_lossy(&self.body(answer, "workflow:read")?).into())),
        }
    }

    /// Fails if the key may not read single workflows, which alone say when they were published.
    pub async fn may_read_workflow(&self, id: &str) -> Result<()> {
        self.body(self.get_workflow(id).await?, "workflow:read").map(drop)
    }

    /// The API names no version, but n8n 1 has no filter for crashes.
    pub async fn is_version_1(&self) -> Result<bool> {
        let answer = self.get(Request::new(&["executions"], &[("limit", "1"), ("status", "crashed")])).await?;
        Ok(answer.is_ok_and(|reply| is_refusal(&reply, &[400])))
    }

    /// Newest id first, in whole pages, until one reaches the id `down_to` or there are `most`.
    pub async fn executions(&self, filter: &[(&str, &str)], down_to: u64, most: usize) -> Result<Vec<Execution>> {
        let limit = most.min(EXECUTIONS_A_PAGE).to_string();
        let mut all: Vec<Execution> = Vec::new();
        let mut cursor: Option<String> = None;
        loop {
            // A cursor forgets its filters, so each page repeats them.
            let mut query = vec![("limit", limit.as_str())];
            query.extend(filter);
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let answer = self.get(Request::new(&["executions"], &query)).await?;
            let page: Page<Execution> = self.parse(answer, "execution:list")?;
            let goes_on = page.data.last().is_some_and(|oldest| oldest.id > down_to);
            all.extend(page.data);
            cursor = page.next_cursor;
            if !goes_on || cursor.is_none() || all.len() >= most {
                return Ok(all);
            }
        }
    }

    async fn get_execution(&self, id: u64, query: &[(&str, &str)]) -> Result<Answer> {
        let id = id.to_string();
        self.get(Request { timeout: EXECUTION_TIMEOUT, ..Request::new(&["executions", &id], query) }).await
    }

    /// One execution, without its data.
    pub async fn look_up(&self, id: u64) -> Result<LookUp> {
        Ok(match self.get_execution(id, &[]).await? {
            Ok(reply) if is_refusal(&reply, &[404]) => LookUp::Gone,
            answer => self.parse(answer, "execution:read").map_or(LookUp::Refused, LookUp::Found),
        })
    }

    /// An execution with its data. Nothing if that is gone, too large, or refused by n8n or a proxy, since one
    /// such execution must not hold up all the others.
    pub async fn run_data(&self, id: u64) -> Result<Option<String>> {
        for _ in 0..2 {
            let answer = self.get_execution(id, &[("includeData", "true")]).await?;
            if answer.as_ref().is_ok_and(|reply| reply.cut || is_refusal(reply, &[404])) {
                break;
            }
            let timed_out = matches!(answer, Err(Fault::TimedOut(_)));
            if let Ok(body) = self.body(answer, "execution:read") {
                return Ok(String::from_utf8(body).ok());
            }
            self.check_that_others_can_be_read().await?;
            if timed_out {
                break;
            }
        }
        Ok(None)
    }

    /// An execution as the JSON that n8n sent, without its data if that is too large. Nothing only if n8n says that
    /// it has no such execution.
    pub async fn execution_text(&self, id: u64, with_data: bool) -> Result<Option<String>> {
        let mut answer = self.get_execution(id, if with_data { &[("includeData", "true")] } else { &[] }).await?;
        if answer.as_ref().is_ok_and(|reply| reply.cut) {
            answer = self.get_execution(id, &[]).await?;
        }
        match answer {
            Ok(reply) if is_refusal(&reply, &[404]) => Ok(None),
            answer => Ok(Some(String::from_utf8_lossy(&self.body(answer, "execution:read")?).into())),
        }
    }

    /// Asks for an execution that cannot exist. If n8n itself says so, it is up and the key has the scope.
    async fn check_that_others_can_be_read(&self) -> Result<()> {
        match self.get_execution(i32::MAX as u64, &[]).await? {
            Ok(reply) if is_refusal(&reply, &[404]) => Ok(()),
            answer => self.body(answer, "execution:read").map(drop),
        }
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

/// The reply with its body unpacked, if that came compressed, up to the same `cap`.
fn unzip(reply: Reply, cap: usize) -> Answer {
    let is_gzip = reply.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
    if !is_gzip || reply.cut || reply.body.is_empty() {
        return Ok(reply);
    }
    let mut body = Vec::new();
    let unpacked = GzDecoder::new(&reply.body[..]).take(cap as u64 + 1).read_to_end(&mut body);
    unpacked.map_err(|why| Fault::Broken(why.to_string()))?;
    Ok(Reply { cut: body.len() > cap, body, ..reply })
}

/// For a request that the poll can do without: only a rate limit stops it.
pub(super) fn if_possible<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|fault| if fault.retry_after.is_some() { Err(fault) } else { Ok(T::default()) })
}

/// While n8n starts it answers 404 in HTML, which says nothing of the thing that was asked for.
fn is_refusal(reply: &Reply, statuses: &[u16]) -> bool {
    statuses.contains(&reply.status.as_u16()) && reply.body.starts_with(b"{")
}
