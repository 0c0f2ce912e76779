//! Reading a request's body, within limits on its size, its time, and the memory that all bodies share.

use std::{borrow::Cow, sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequest, Request},
    http::StatusCode,
};
use bytesize::ByteSize;
use http_body_util::BodyExt;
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
const SMALL: usize = 16 * 1024;
/// Bodies up to this size, such as a run's log, have a budget of their own for the same reason.
const MEDIUM: usize = 256 * 1024;
static MEDIUM_BODIES: Budget = Budget::new(16, "bodies over 16 KiB");
static LARGE_BODIES: Budget = Budget::new(24, "bodies over 256 KiB");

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
        let share = timeout(Duration::from_secs(3), self.free.acquire_many(bytes.min(self.mib << 20) as u32)).await;
        let full = || format!("at most {} MiB of {} at once", self.mib, self.of);
        share.ok().and_then(|share| share.ok()).ok_or_else(|| Problem::new(StatusCode::SERVICE_UNAVAILABLE, full()))
    }
}

/// A body, which keeps its share of memory until the request has been answered.
#[derive(Default)]
pub struct Received {
    pub bytes: Vec<u8>,
    _share: Option<SemaphorePermit<'static>>,
}

impl Received {
    pub async fn read(body: Body, max: ByteSize) -> Result<Received> {
        if body.is_end_stream() {
            return Ok(Received::default());
        }
        let too_slow = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body was not sent within 30s");
        timeout(TIME_TO_SEND, Received::collect(body, max)).await.map_err(too_slow)?
    }

    async fn collect(mut body: Body, max: ByteSize) -> Result<Received> {
        let (mut received, declared) = (Received::default(), body.size_hint().exact());
        let mut room = SMALL;
        loop {
            let size = declared.unwrap_or(received.bytes.len() as u64);
            if size > max.0 {
                return Err(Problem::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("the body is over server.max_body, which is {max}"),
                ));
            }
            // A length that is only declared takes nothing from the others.
            if received.bytes.len() > room {
                let (budget, most) =
                    if size <= MEDIUM as u64 { (&MEDIUM_BODIES, MEDIUM) } else { (&LARGE_BODIES, max.0 as usize) };
                room = declared.map_or(most, |declared| declared as usize);
                received._share = Some(budget.share(room).await?);
                received.bytes.reserve_exact(room.saturating_sub(received.bytes.len()));
            }
            let Some(frame) = body.frame().await else { return Ok(received) };
            let frame = frame.map_err(|_| Problem::bad_request("the body ended early"))?;
            received.bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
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
        Received::read(request.into_body(), app.config().access.server.max_body).await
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
