//! Pings: in Healthchecks' protocol, and as `POST /api/v1/runs`.

use std::convert::Infallible;

use axum::{
    Json,
    extract::{RawQuery, Request, State},
    http::{HeaderMap, HeaderName, StatusCode, header},
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::{
    Agent,
    auth::{self, Holder},
    body::{self, Received},
    filing::parsed,
    problem::{Problem, Result},
    summary::Summary,
};
use crate::{
    config::Config,
    domain::{
        json::word,
        name::Name,
        run::{Outcome, Report, Signal},
    },
    service::{
        App,
        pings::{self, MAX_SELF_REGISTERED, Ping, Recorded},
    },
};

const PREVIEWERS: [&str; 3] = ["Slackbot", "Discordbot", "TelegramBot"];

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

async fn take(app: &App, request: Request) -> Result<StatusCode> {
    let ((head, body), config) = (request.into_parts(), app.config());
    let (monitor, signal, exit_status) = address(head.uri.path(), &config)?;
    if PREVIEWERS.iter().any(|previewer| header_text(&head.headers, header::USER_AGENT).contains(previewer)) {
        return Ok(StatusCode::OK);
    }
    let mut received = Received::read(body, config.access.server.max_body).await?;
    let mut summary = Summary::new(Report { exit_status, ..Report::new(signal, app.clock.now()) }, &config.masker);
    query(&mut summary, head.uri.query());
    if !received.bytes.is_empty() {
        let (bytes, content_type) =
            (std::mem::take(&mut received.bytes), header_text(&head.headers, header::CONTENT_TYPE));
        match multer::parse_boundary(content_type) {
            Ok(boundary) => multipart(&mut summary, bytes, boundary).await,
            Err(_) => summary.body(&bytes, content_type.starts_with("application/x-www-form-urlencoded")),
        }
    }
    record(app, &config, monitor, summary)
        .await
        .map_err(|problem| if problem.status == StatusCode::NOT_FOUND { not_found() } else { problem })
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

/// Its counts, and any other part as the log.
async fn multipart(summary: &mut Summary<'_>, bytes: Vec<u8>, boundary: String) {
    let mut form = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(bytes)]), boundary);
    for _ in 0..100 {
        let Ok(Some(field)) = form.next_field().await else { return };
        let name = field.name().unwrap_or_default().to_owned();
        let value = field.bytes().await.unwrap_or_default();
        if !summary.count(&name, &String::from_utf8_lossy(&value)) {
            summary.body(&value, false);
        }
    }
}

/// A schedule that cannot be read is an error, but a monitor that exists does not lose its run over it.
async fn record(app: &App, config: &Config, monitor: Name, summary: Summary<'_>) -> Result<StatusCode> {
    // An address that was pasted together wrongly would put the secret in the digest, as an unknown name.
    if config.access.server.has_token_in(monitor.as_str())
        || config.uuids.get(monitor.slug()).is_some_and(|named| named.slug() != monitor.slug())
    {
        return Err(Problem::bad_request("the monitor's name holds a token or a uuid, which must stay secret"));
    }
    let (registration, fault) = match summary.registration(config.zone()) {
        Ok(registration) => (registration, None),
        Err(fault) => (None, Some(config.masker.mask(&fault))),
    };
    let Summary { report, mut letters, .. } = summary;
    for (index, letter) in letters.iter_mut().enumerate() {
        letter.place = report.rid.as_ref().map(|rid| format!("{rid} {index}"));
    }
    let ping = Ping { monitor, report, letters, registration };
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

pub async fn post_run(State(app): Agent, RawQuery(parameters): RawQuery, received: Received) -> Result<Response> {
    let (text, config) = (received.text()?, app.config());
    let body = body::object(&text)?;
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
    let report = Report { exit_status, stated_failure, ..Report::new(signal, app.clock.now()) };
    let mut summary = Summary::new(report, &config.masker);
    query(&mut summary, parameters.as_deref());
    summary.parameters_in(body);
    summary.object(body);
    let reply = Json(json!({"monitor": monitor.slug()}));
    Ok((record(&app, &config, monitor, summary).await?, reply).into_response())
}
