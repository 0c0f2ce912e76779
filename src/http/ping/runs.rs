//! `POST /api/v1/runs`: a ping that has everything in its body.

use std::pin::pin;

use axum::{
    body::Body,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use bytesize::ByteSize;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{arrival, before_queue, checked_name, ending_with, query, record, skim::Skim};
use crate::{
    domain::{
        json::{Json, word},
        name::Name,
        run::{MAX_LOG, Outcome, Report, Signal},
    },
    http::{
        Agent,
        body::{Received, next_piece, object, turn_if_batch},
        filing::parsed,
        problem::{Problem, Result},
        server::TIME_TO_SEND,
        summary::{LongLog, Summary, repair},
    },
    service::{App, pings},
};

/// As much of a body as could be read.
struct Sent {
    /// A JSON object.
    text: String,
    /// Why that is not all of the body.
    fault: Option<Problem>,
    lost_errors: bool,
}

pub async fn post_run(State(app): Agent, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let config = app.config();
    let arrived = arrival(&head);
    let mut received = Received::default();
    let Sent { text, fault, lost_errors } = read(&mut received, body, config.access.server.max_body).await;
    let body = object(&text)?;
    let (monitor, report) = match what_happened(&app, body) {
        Ok(found) => found,
        Err(problem) => return Err(fault.unwrap_or(problem)),
    };
    let monitor = checked_name(&config, &monitor)?;
    let _turn = before_queue(&app, &monitor, &report, pin!(turn_if_batch(text.as_bytes()))).await;
    let fail_on = if text.len() > MAX_LOG { Box::pin(pings::failure_words(&app, &monitor)).await } else { Vec::new() };
    let mut summary = Summary::new(report, &config.masker, &fail_on);
    query(&mut summary, head.uri.query());
    summary.parameters_in(body);
    summary.object(body, false);
    if lost_errors {
        summary.lose_items();
    }
    // A failure is one whatever became of its body. A success is not, since the rest may have told of a failure.
    let fault = match fault {
        Some(fault) if !summary.report.shows_failure() => return Err(fault),
        fault => fault,
    };
    let status = record(&app, &config, monitor.clone(), summary, arrived).await?;
    if let Some(fault) = fault.filter(|_| lost_errors) {
        return Err(Problem::new(
            fault.status,
            format!("{}. The run is recorded, and its errors are not", fault.detail),
        ));
    }
    let mut reply = json!({"monitor": monitor.slug()});
    if body.get("tell_fail_on").is_some_and(|asked| asked.raw() == "true") {
        reply["fail_on"] = Box::pin(pings::failure_words(&app, &monitor)).await.into();
    }
    Ok((status, axum::Json(reply)).into_response())
}

fn what_happened(app: &App, body: Json) -> Result<(Name, Report)> {
    let [monitor, outcome, exit_status] = body.members(["monitor", "outcome", "exit_status"]);
    let monitor: Name = parsed("monitor", monitor)
        .and_then(|name| name.ok_or("monitor is missing".into()))
        .map_err(Problem::bad_request)?;
    let exit_status = parsed("exit_status", exit_status).map_err(Problem::bad_request)?;
    let signal = match word(outcome).map(|outcome| outcome.to_lowercase()).as_deref() {
        None => ending_with(exit_status.unwrap_or(0)),
        Some("success") => Signal::End(Outcome::Success),
        Some("failure" | "fail" | "failed" | "error") => Signal::End(Outcome::Failure),
        Some("start") => Signal::Start,
        Some("log") => Signal::Log,
        Some(_) => return Err(Problem::bad_request("outcome: must be one of success, failure, start, log")),
    };
    let says_failed = outcome.is_some() && signal == Signal::End(Outcome::Failure);
    let stated_failure = says_failed.then(|| "failure".into());
    Ok((monitor, Report { exit_status, stated_failure, ..Report::new(signal, app.clock.now()) }))
}

async fn read(received: &mut Received, mut body: Body, max: ByteSize) -> Sent {
    let deadline = Instant::now() + TIME_TO_SEND;
    let whole = received.fill(&mut body, max).await.and_then(|()| mended_object(received));
    let bytes = std::mem::take(&mut received.bytes);
    let fault = match whole {
        Ok(text) => return Sent { text, fault: None, lost_errors: false },
        Err(fault) => fault,
    };
    let mut skim = Skim::default();
    skim.push(&bytes);
    drop(bytes);
    if fault.status == StatusCode::PAYLOAD_TOO_LARGE {
        // If the rest does not come, what has come may still show a failure.
        timeout_at(deadline, Box::pin(stream(&mut skim, received, body))).await.ok();
    }
    Sent { text: skim.finish(), fault: Some(fault), lost_errors: skim.lost_errors }
}

/// The body, with the slips mended that a ping's summary may have.
fn mended_object(received: &Received) -> Result<String> {
    let text = received.text()?;
    let Err(fault) = object(&text) else { return Ok(text.into_owned()) };
    Some(repair(&text)).filter(|mended| object(mended).is_ok()).ok_or(fault)
}

async fn stream(skim: &mut Skim, received: &mut Received, mut body: Body) -> Result<()> {
    while let Some(piece) = next_piece(&mut body).await? {
        skim.push(&piece);
        received.make_room(skim.size(), LongLog::SIZE).await?;
    }
    Ok(())
}
