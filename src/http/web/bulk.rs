//! Replaying many letters. The page grows by a line for each letter, and closing it stops the replay,
//! as Ctrl-C does on the command line.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    response::{Html, IntoResponse, Response},
};
use futures_util::stream;
use maud::{Markup, PreEscaped, html};
use tokio::{sync::mpsc, time::timeout};

use super::{parts::badge, visit::Visit};
use crate::{
    domain::{letter::Status, replay::Attempt, text},
    http::problem::Result,
    service::{
        self, Error,
        bulk::{Bulk, Queued, RATE},
    },
    store::scope,
};

/// Where the lines go in the page. Users' text cannot hold it, since that is escaped.
const LINES: &str = "<!-- lines -->";
/// A proxy ends a reply that stays silent, as this one would while the target rests.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

pub async fn replay(visit: Visit, ids: Vec<i64>) -> Result<Response> {
    let title = format!("Replaying {}", text::plural(ids.len(), "letter"));
    let content = html! {
        div.title { h1 { (title) } }
        p.quiet { "At most " (RATE) " a second. Leaving this page stops it, and the rest stay waiting." }
        div.progress { (PreEscaped(LINES)) }
    };
    let mut db = visit.app.store.read().await?;
    let letters = db.letters_by_id(&ids).await?.into_iter();
    let letters = letters.map(|letter| Queued {
        first_failed_at: letter.first_failed_at,
        id: letter.id,
        workflow: letter.workflow,
    });
    let bulk = Bulk::new(Queued::oldest_first(letters), RATE);
    let page = visit.framed(&mut db, &title, None, content).await?;
    let (send, lines) = mpsc::channel(1);
    tokio::spawn(scope::carried(async move {
        let (top, bottom) = page.split_once(LINES).unwrap_or_default();
        send.send(PreEscaped(top.into())).await.ok();
        let end = run(&visit, bulk, &send).await;
        let end = html! {
            div.meter {
                @match end {
                    Ok(summary) => p.notice.good role="status" { "Done: " (summary) "." },
                    Err(why) => p.notice.bad.sentence role="alert" { (why) "." },
                }
                a.button href=(visit.query_at("dead-letters", &[("cursor", "")])) { "Back to the list" }
            }
            (PreEscaped(bottom))
        };
        send.send(end).await.ok();
    }));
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
            // Only the last of these is shown, and it stays in view.
            div.meter { p.notice { "Tried " (progress) } }
        };
        send.send(line).await.ok();
    }
}

async fn attempt(visit: &Visit, id: i64) -> service::Result<(Status, Attempt)> {
    let attempt = service::replay::by_hand(&visit.app, id, None).await?;
    let letter = visit.app.store.read().await?.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    Ok((letter.status, attempt))
}
