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
const SMALL: usize = 32 * 1024;
const SHARED: usize = 48 << 20;
static BUDGET: Semaphore = Semaphore::const_new(SHARED);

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
        loop {
            let size = declared.unwrap_or(received.bytes.len() as u64);
            if size > max.0 {
                return Err(Problem::new(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("the body is over server.max_body, which is {max}"),
                ));
            }
            if size > SMALL as u64 && received._share.is_none() {
                received._share = Some(share(declared.unwrap_or(max.0)).await?);
                received.bytes.reserve_exact(declared.unwrap_or(0) as usize);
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

async fn share(bytes: u64) -> Result<SemaphorePermit<'static>> {
    let share = timeout(Duration::from_secs(3), BUDGET.acquire_many(bytes.min(SHARED as u64) as u32)).await;
    let full = || {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("at most {} MiB of large bodies at once", SHARED >> 20))
    };
    share.ok().and_then(|share| share.ok()).ok_or_else(full)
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
