//! Reading a request's body, within limits on its size, its time, and the memory that all bodies share.

use std::{
    borrow::Cow,
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{FromRequest, Request},
    http::StatusCode,
};
use bytesize::ByteSize;
use http_body_util::BodyExt;
use regex::bytes::Regex;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{
    problem::{Problem, Result},
    server::TIME_TO_SEND,
};
use crate::{
    domain::{
        json::{Json, MAX_BATCH},
        text,
    },
    service::App,
};

/// Bodies up to this size never wait, so that large ones cannot keep ordinary pings out.
pub const SMALL: usize = 16 * 1024;
/// Bodies up to this size, such as a run's log, have a budget of their own for the same reason.
const MEDIUM: usize = 256 * 1024;
static MEDIUM_BODIES: Budget = Budget::new(16, "bodies over 16 KiB");
static LARGE_BODIES: Budget = Budget::new(24, "bodies over 256 KiB");
/// How long a body waits for memory. It is less than `TIME_TO_SEND`, so that the refusal names the right cause.
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(25);

/// Batches are parsed and written one at a time, so that an ordinary ping never has more than one ahead of it.
static TURN: Semaphore = Semaphore::const_new(1);
const BATCH_ROUTES: [&str; 6] = ["/errors", "/dead-letters", "/import", "/claim", "/commit", "/release"];
/// A list of objects, or a summary that has `errors`.
static BATCH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)^\W{0,16}?\[\s*\{|["']errors["']\s*:\s*\["#).expect("the pattern is valid"));

/// The memory that the bodies of one size share.
struct Budget {
    mib: usize,
    of: &'static str,
    free: Semaphore,
}

impl Budget {
    const fn new(mib: usize, of: &'static str) -> Budget {
        Budget { mib, of, free: Semaphore::const_new(mib << 20) }
    }

    async fn share(&self, bytes: usize) -> Result<SemaphorePermit<'_>> {
        let share = timeout(WAIT_FOR_MEMORY, self.free.acquire_many(bytes.min(self.mib << 20) as u32)).await;
        let full = || format!("at most {} MiB of {} at once", self.mib, self.of);
        share.ok().and_then(|share| share.ok()).ok_or_else(|| Problem::new(StatusCode::SERVICE_UNAVAILABLE, full()))
    }
}

pub fn too_slow() -> Problem {
    Problem::new(StatusCode::REQUEST_TIMEOUT, "the body was not sent within 30s")
}

pub async fn next_piece(body: &mut Body) -> Result<Option<Bytes>> {
    let frame = body.frame().await.transpose().map_err(|_| Problem::bad_request("the body ended early"))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// The budgets bound how many batches can be waiting, and the database's time-outs how long each takes.
pub async fn turn_if_batch(body: &[u8]) -> Option<SemaphorePermit<'static>> {
    if body.len() > SMALL && BATCH.is_match(body) { TURN.acquire().await.ok() } else { None }
}

/// A body, which keeps its share of memory, and its turn, until the request has been answered.
#[derive(Default)]
pub struct Received {
    pub bytes: Vec<u8>,
    share: Option<SemaphorePermit<'static>>,
    /// How many bytes the share is good for.
    room: usize,
    turn: Option<SemaphorePermit<'static>>,
}

impl Received {
    pub async fn read(mut body: Body, max: ByteSize) -> Result<Received> {
        let mut received = Received::default();
        received.fill(&mut body, max).await?;
        Ok(received)
    }

    /// Reads the whole body. After an error, `bytes` has what was read and `body` the rest.
    pub async fn fill(&mut self, body: &mut Body, max: ByteSize) -> Result<()> {
        if body.is_end_stream() {
            return Ok(());
        }
        timeout(TIME_TO_SEND, self.collect(body, max)).await.map_err(|_| too_slow())?
    }

    async fn collect(&mut self, body: &mut Body, max: ByteSize) -> Result<()> {
        let declared = body.size_hint().exact();
        loop {
            let size = declared.unwrap_or(self.bytes.len() as u64);
            if size > max.0 {
                return Err(Problem::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("the body is over server.max_body, which is {max}"),
                ));
            }
            let most = declared.unwrap_or(if size <= MEDIUM as u64 { MEDIUM as u64 } else { max.0 });
            self.make_room(self.bytes.len(), most as usize).await?;
            self.bytes.reserve_exact(self.room.saturating_sub(self.bytes.len()));
            let Some(piece) = next_piece(body).await? else { return Ok(()) };
            self.bytes.extend_from_slice(&piece);
        }
    }

    /// Takes a share of `most` bytes once the bytes `in_use` have outgrown the present one. So a length that is only
    /// declared takes nothing from the others.
    pub async fn make_room(&mut self, in_use: usize, most: usize) -> Result<()> {
        if in_use > self.room.max(SMALL) && most > self.room {
            let budget = if most <= MEDIUM { &MEDIUM_BODIES } else { &LARGE_BODIES };
            self.share = Some(budget.share(most).await?);
            self.room = most;
        }
        Ok(())
    }

    pub async fn wait_for_turn_if_batch(&mut self) {
        self.turn = turn_if_batch(&self.bytes).await;
    }

    /// As text for JSON. A payload is kept byte for byte, so nothing may be guessed.
    pub fn text(&self) -> Result<Cow<'_, str>> {
        text::decode_exactly(&self.bytes).ok_or_else(|| Problem::bad_request("the body is not UTF-8"))
    }

    /// The body as a JSON object of type `T`. An error names the member at fault.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let text = self.text()?;
        let parsed = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(object(&text)?.raw()));
        parsed.map_err(|error| Problem::bad_request(error.to_string()))
    }
}

impl FromRequest<Arc<App>> for Received {
    type Rejection = Problem;
    async fn from_request(request: Request, app: &Arc<App>) -> Result<Received> {
        // Only these routes take batches. Another, such as a replay, could keep the turn while it waits for a server.
        let takes_batches = BATCH_ROUTES.iter().any(|route| request.uri().path().ends_with(route));
        let mut received = Received::read(request.into_body(), app.config().access.server.max_body).await?;
        if takes_batches {
            received.wait_for_turn_if_batch().await;
        }
        Ok(received)
    }
}

fn json(text: &str) -> Result<Json<'_>> {
    Json::parse(text).map_err(|why| Problem::bad_request(format!("the body is not JSON: {why}")))
}

pub fn object(text: &str) -> Result<Json<'_>> {
    Some(json(text)?)
        .filter(|json| json.is_object())
        .ok_or_else(|| Problem::bad_request("the body must be a JSON object"))
}

/// Reads a body that is one object or an array of them. Says also whether it was an array.
pub fn batch<'a, T>(
    text: &'a str,
    read: impl Fn(Json<'a>) -> std::result::Result<T, String>,
) -> Result<(Vec<T>, bool)> {
    let body = json(text)?;
    let read = |entry: Json<'a>| if entry.is_object() { read(entry) } else { Err("must be a JSON object".into()) };
    let Some((entries, count)) = body.entries() else {
        return Ok((vec![read(body).map_err(Problem::bad_request)?], false));
    };
    if count > MAX_BATCH {
        return Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a batch has at most {MAX_BATCH} entries, and this has {count}"),
        ));
    }
    let numbered = |(index, entry)| {
        read(entry).map_err(|why| Problem::bad_request(format!("entry {} of {count}: {why}", index + 1)))
    };
    Ok((entries.into_iter().enumerate().map(numbered).collect::<Result<_>>()?, true))
}
