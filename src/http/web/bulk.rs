//! Acting on many letters. A replay's page grows by a line for each letter, and closing it stops the replay,
//! as Ctrl-C does on the command line.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use axum::{
    body::Body,
    response::{Html, IntoResponse, Response},
};
use futures_util::stream;
use maud::{Markup, PreEscaped, html};
use tokio::{sync::mpsc, time::timeout};

use super::{
    form::Form,
    parts::{badge, number},
    visit::Visit,
};
use crate::{
    domain::{json::MAX_BATCH, letter::Status, replay::Attempt, text},
    http::{
        api::request::Listing,
        problem::{Problem, Result},
    },
    service::{
        self, Error,
        bulk::{Bulk, RATE},
        letters::Change,
    },
    store::{letters::Filter, page::Window},
};

/// Where the lines go in the page. Users' text cannot hold it, since that is escaped.
const LINES: &str = "<!-- lines -->";
/// A proxy ends a reply that stays silent, as this one would while the target rests.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// The letters that are ticked in the list.
pub async fn selected(visit: Visit, Form(fields): Form<Vec<(String, String)>>) -> Result<Response> {
    let named = |wanted| fields.iter().filter(move |(name, _)| name == wanted).map(|(_, value)| value.as_str());
    let ids = named("id").map(str::parse).collect::<std::result::Result<_, _>>();
    let ids = checked(ids.map_err(|_| Problem::bad_request("id: must be a letter's number"))?)?;
    let status = match named("action").next().unwrap_or_default() {
        "replay" => return replay(visit, ids).await,
        status => status.parse().map_err(|why| Problem::bad_request(format!("action: {why}")))?,
    };
    for id in ids {
        service::letters::change(&visit.app, id, Change { status: Some(status), ..Change::default() }).await?;
    }
    Ok(visit.saved(&visit.here()))
}

/// The waiting letters that a filter matches.
pub async fn matching(visit: Visit, Listing(filter, window): Listing<Filter>) -> Result<Response> {
    let (filter, window) =
        (Filter { status: Some(Status::Waiting), ..filter }, Window { limit: MAX_BATCH as i64 + 1, ..window });
    let letters = visit.app.store.read().await?.letters(&filter, &window).await?;
    replay(visit, checked(letters.items.iter().map(|letter| letter.id).collect())?).await
}

/// Each once.
fn checked(mut ids: Vec<i64>) -> Result<Vec<i64>> {
    ids.sort_unstable();
    ids.dedup();
    match ids.len() {
        0 => Err(Problem::bad_request("no letter is selected")),
        1..=MAX_BATCH => Ok(ids),
        _ => Err(Problem::bad_request(format!(
            "that is over {} letters; narrow the filter, or use flowwatch dlq replay",
            number(MAX_BATCH as i64)
        ))),
    }
}

async fn replay(visit: Visit, ids: Vec<i64>) -> Result<Response> {
    let title = format!("Replaying {}", text::plural(ids.len(), "letter"));
    let content = html! {
        div.title { h1 { (title) } }
        p.quiet { "At most " (RATE) " a second. Leaving this page stops it, and the rest stay waiting." }
        div.progress { (PreEscaped(LINES)) }
    };
    let mut db = visit.app.store.read().await?;
    let failed_at: HashMap<_, _> =
        db.letters_by_id(&ids).await?.iter().map(|each| (each.id, each.first_failed_at)).collect();
    let ids = Bulk::oldest_first(ids.into_iter().map(|id| (failed_at.get(&id).copied().unwrap_or_default(), id)));
    let page = visit.framed(&mut db, &title, content).await?;
    let (send, lines) = mpsc::channel(1);
    tokio::spawn(async move {
        let (top, bottom) = page.split_once(LINES).unwrap_or_default();
        send.send(PreEscaped(top.into())).await.ok();
        let end = run(&visit, Bulk::new(ids, RATE), &send).await;
        let end = html! {
            @match end {
                Ok(summary) => p.notice.good role="status" { "Done: " (summary) "." },
                Err(why) => p.notice.bad.sentence role="alert" { (why) "." },
            }
            p { a.button href=(visit.query_at("dead-letters", &[("cursor", "")])) { "Back to the list" } }
            (PreEscaped(bottom))
        };
        send.send(end).await.ok();
    });
    let body = stream::unfold(lines, async |mut lines| {
        let line = timeout(KEEP_ALIVE, lines.recv()).await.unwrap_or_else(|_| Some(html! { "\n" }))?;
        Some((Ok::<_, Infallible>(line.into_string()), lines))
    });
    Ok(([("x-accel-buffering", "no")], Html(Body::from_stream(body))).into_response())
}

async fn run(visit: &Visit, mut bulk: Bulk, send: &mpsc::Sender<Markup>) -> std::result::Result<String, String> {
    loop {
        let next = tokio::select! {
            biased;
            () = send.closed() => None,
            next = bulk.next() => next,
        };
        let Some(id) = next else { return bulk.end() };
        let progress = bulk.progress();
        let (outcome, detail, rest) = match attempt(visit, id).await {
            Ok((status, attempt)) => (status.as_str(), attempt.detail.clone(), bulk.attempted(status, &attempt)),
            Err(Error::NotFound(why) | Error::Conflict(why)) => {
                bulk.not_sent();
                ("not sent", why, None)
            }
            Err(error) => return Err(visit.config.masker.mask(&error.to_string())),
        };
        let line = html! {
            p.row {
                span.quiet { (progress) } (badge(outcome))
                a href={ "dead-letters/" (id) } target="_blank" { "Letter " (id) } span { (detail) }
            }
            @if let Some(rest) = rest { p.notice { (rest) } }
        };
        send.send(line).await.ok();
    }
}

async fn attempt(visit: &Visit, id: i64) -> service::Result<(Status, Attempt)> {
    let attempt = service::replay::by_hand(&visit.app, id).await?;
    let letter = visit.app.store.read().await?.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    Ok((letter.status, attempt))
}
