//! Pings: in Healthchecks' protocol, and as `POST /api/v1/runs`.

mod body;
mod crawlers;
mod runs;
mod skim;

use std::{
    pin::{Pin, pin},
    time::{Duration, Instant},
};

use axum::{
    body::HttpBody,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;
use tokio::time::timeout;

pub use self::runs::post_run;
use super::{
    Agent,
    auth::{self, Holder},
    body::{Received, SMALL},
    problem::{Problem, Result},
    server::Arrived,
    summary::Summary,
};
use crate::{
    config::Config,
    domain::{
        name::Name,
        run::{Outcome, Report, Signal},
    },
    service::{
        App, names,
        pings::{self, MAX_SELF_REGISTERED, Ping, Recorded},
    },
};

/// A ping that has not reached the queue after this long is noted, lest its deadline pass while it waits.
const PROMPTLY: Duration = Duration::from_millis(200);

pub async fn handle(State(app): Agent, request: Request) -> Response {
    // runitor reads the limit to know how much of its log to send.
    let headers = [(HeaderName::from_static("ping-body-limit"), "100000"), (header::CACHE_CONTROL, "no-store")];
    match take(&app, request).await {
        Ok(StatusCode::CREATED) => (StatusCode::CREATED, headers, "Created").into_response(),
        Ok(_) => (headers, "OK").into_response(),
        Err(problem) => problem.into_text(),
    }
}

fn not_found() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "not found")
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn arrival(head: &Parts) -> Instant {
    head.extensions.get().map_or_else(Instant::now, |Arrived(at)| *at)
}

/// Does `work`, which stands between a ping's arrival and its place in the queue.
async fn before_queue<T>(
    app: &App,
    monitor: &Name,
    arrival: &Report,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> T {
    if let Ok(done) = timeout(PROMPTLY, &mut work).await {
        return done;
    }
    pings::note_under_way(app, monitor, arrival);
    work.await
}

/// An address that was pasted together wrongly would put the secret in the digest, as an unknown name.
fn checked_name(config: &Config, monitor: &Name) -> Result<Name> {
    let is_anothers_uuid = config.uuids.get(monitor.slug()).is_some_and(|named| named.slug() != monitor.slug());
    if is_anothers_uuid || config.access.server.has_token_in(monitor.as_str()) {
        return Err(Problem::bad_request("the monitor's name holds a token or a uuid, which must stay secret"));
    }
    Ok(names::without_secrets(config, monitor))
}

async fn take(app: &App, request: Request) -> Result<StatusCode> {
    let (head, body) = request.into_parts();
    let config = app.config();
    let arrived = arrival(&head);
    let (monitor, signal, exit_status) = address(head.uri.path(), &config)?;
    if crawlers::is_crawler(header_text(&head.headers, header::USER_AGENT)) {
        return Ok(StatusCode::OK);
    }
    let monitor = checked_name(&config, &monitor)?;
    let report = Report { exit_status, ..Report::new(signal, app.clock.now()) };
    let is_large = body.size_hint().upper().is_none_or(|size| size > SMALL as u64);
    let mut fail_on = Vec::new();
    if is_large {
        // Reading the database takes a large future, which every ping would otherwise have to make room for.
        let mut words = Box::pin(pings::failure_words(app, &monitor));
        fail_on = before_queue(app, &monitor, &report, words.as_mut()).await;
    }
    let mut summary = Summary::new(report.clone(), &config.masker, &fail_on);
    query(&mut summary, head.uri.query());

    let mut received = Received::default();
    let max_body = config.access.server.max_body;
    let content_type = header_text(&head.headers, header::CONTENT_TYPE);
    let read = before_queue(
        app,
        &monitor,
        &report,
        pin!(body::read(&mut summary, &mut received, body, content_type, max_body)),
    )
    .await;
    // A failure is one whatever became of its body. A success is not, since the rest may have told of failed items.
    if let Some(problem) = read.err().filter(|_| !summary.report.shows_failure()) {
        if problem.status == StatusCode::SERVICE_UNAVAILABLE {
            pings::note_refused(app, &monitor, &summary.report);
        }
        return Err(problem);
    }
    let lost_items = summary.lost_items;
    let recorded = record(app, &config, monitor, summary, arrived).await;
    let status =
        recorded.map_err(|problem| if problem.status == StatusCode::NOT_FOUND { not_found() } else { problem })?;
    if lost_items {
        let why = format!(
            "the body is over server.max_body, which is {max_body}. The run is recorded, and its errors are not"
        );
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    }
    Ok(status)
}

/// Reads `/ping/<token>/<monitor>[/<action>]` or `/ping/<uuid>[/<action>]`.
fn address(path: &str, config: &Config) -> Result<(Name, Signal, Option<u8>)> {
    let mut segments = path
        .split('/')
        .skip(2)
        .filter(|segment| !segment.is_empty())
        .map(|each| percent_decode_str(each).decode_utf8_lossy());
    let first = segments.next().ok_or_else(not_found)?;
    let monitor = match auth::holder(&config.access.server, &first) {
        Some(Holder::Ingest) => segments.next().ok_or_else(not_found)?.parse().map_err(Problem::bad_request)?,
        _ => config.uuids.get(&first.to_lowercase()).cloned().ok_or_else(not_found)?,
    };
    let (signal, exit_status) = match (segments.next().as_deref(), segments.next()) {
        (None, _) => (Signal::End(Outcome::Success), None),
        (Some("start"), None) => (Signal::Start, None),
        (Some("fail"), None) => (Signal::End(Outcome::Failure), None),
        (Some("log"), None) => (Signal::Log, None),
        (Some(number), None) if number.bytes().all(|byte| byte.is_ascii_digit()) => {
            let status =
                number.parse().map_err(|_| Problem::bad_request("invalid url format: an exit status is 0 to 255"))?;
            (ending_with(status), Some(status))
        }
        _ => return Err(not_found()),
    };
    Ok((monitor, signal, exit_status))
}

fn ending_with(exit_status: u8) -> Signal {
    Signal::End(if exit_status == 0 { Outcome::Success } else { Outcome::Failure })
}

fn query(summary: &mut Summary, query: Option<&str>) {
    for (name, value) in form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        summary.parameter(&name, &value);
    }
}

/// A schedule that cannot be read is an error, but a monitor that exists does not lose its run over it.
async fn record(
    app: &App,
    config: &Config,
    monitor: Name,
    summary: Summary<'_>,
    arrived: Instant,
) -> Result<StatusCode> {
    let (registration, fault) = match summary.registration() {
        Ok(registration) => (registration, None),
        Err(fault) => (None, Some(config.masker.mask(&fault))),
    };
    let Summary { report, mut letters, .. } = summary;
    for (index, letter) in letters.iter_mut().enumerate() {
        letter.place = report.rid.as_ref().map(|rid| format!("{rid} {index}"));
    }
    let ping = Ping { monitor, report, letters, registration, arrived };
    match (pings::record(app, ping).await?, fault) {
        (Recorded::Yes, None) => Ok(StatusCode::OK),
        (Recorded::AndCreated, _) => Ok(StatusCode::CREATED),
        (Recorded::Yes, Some(fault)) => {
            Err(Problem::bad_request(format!("{fault}. The ping is recorded, and the schedule is unchanged")))
        }
        (Recorded::UnknownMonitor, Some(fault)) => Err(Problem::bad_request(fault)),
        (Recorded::UnknownMonitor, None) => Err(Problem::new(
            StatusCode::NOT_FOUND,
            "no monitor has this name; define it, or send every or cron to register it",
        )),
        (Recorded::TooManyMonitors, _) => Err(Problem::new(
            StatusCode::CONFLICT,
            format!("at most {MAX_SELF_REGISTERED} monitors may register themselves"),
        )),
    }
}
