//! Reading a ping's body into its summary. No body is too large for the ping to be recorded.

use std::convert::Infallible;

use axum::{body::Body, http::StatusCode};
use bytesize::ByteSize;
use tokio::time::{Instant, timeout_at};

use crate::http::{
    body::{self, Received},
    problem::Result,
    server::TIME_TO_SEND,
    summary::{LongLog, Summary},
};

/// The most parts of a multipart form that are read.
const MAX_PARTS: usize = 100;

/// Takes all of the body that can be had. An error says why that is not the whole.
/// `received` keeps the body's share of memory, and its turn, for as long as the caller keeps it.
pub async fn read(
    summary: &mut Summary<'_>,
    received: &mut Received,
    mut body: Body,
    content_type: &str,
    max: ByteSize,
) -> Result<()> {
    // The rare cases are boxed, so that each of thousands of open connections need not make room for them.
    let deadline = Instant::now() + TIME_TO_SEND;
    let filled = received.fill(&mut body, max).await;
    if filled.as_ref().is_err_and(|problem| problem.status == StatusCode::PAYLOAD_TOO_LARGE) {
        return Box::pin(read_long_log(summary, received, body, deadline)).await;
    }
    if filled.is_ok() {
        received.wait_for_turn_if_batch().await;
    }
    let bytes = std::mem::take(&mut received.bytes);
    match multer::parse_boundary(content_type) {
        _ if bytes.is_empty() => {}
        Ok(boundary) => Box::pin(multipart(summary, bytes, boundary)).await,
        Err(_) => summary.body(&bytes, content_type.starts_with("application/x-www-form-urlencoded")),
    }
    filled
}

async fn read_long_log(
    summary: &mut Summary<'_>,
    received: &mut Received,
    body: Body,
    deadline: Instant,
) -> Result<()> {
    let mut log = summary.start_long_log();
    log.push(&std::mem::take(&mut received.bytes));
    let streamed = timeout_at(deadline, stream(&mut log, received, body)).await;
    summary.long_log(log);
    streamed.unwrap_or_else(|_| Err(body::too_slow()))
}

async fn stream(log: &mut LongLog<'_>, received: &mut Received, mut body: Body) -> Result<()> {
    while let Some(piece) = body::next_piece(&mut body).await? {
        log.push(&piece);
        received.make_room(log.tail.len(), LongLog::SIZE).await?;
    }
    Ok(())
}

/// Its counts, and any other part as the log.
async fn multipart(summary: &mut Summary<'_>, bytes: Vec<u8>, boundary: String) {
    let mut form = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(bytes)]), boundary);
    for _ in 0..MAX_PARTS {
        let Ok(Some(field)) = form.next_field().await else { return };
        let name = field.name().unwrap_or_default().to_owned();
        let value = field.bytes().await.unwrap_or_default();
        let text = String::from_utf8_lossy(&value);
        summary.status_in_body(&name, &text);
        if !summary.count(&name, &text) {
            summary.body(&value, false);
        }
    }
}
