//! Keeping one message for each incident in the channels that can: answering it, and editing it as the truth changes.
//!
//! Whatever may outdate a message sets its `edit_at`. The destination's sender then works out what it should show, and
//! edits it if that differs. So an edit that fails is never lost, and one that is late is never out of date.

use super::{App, Error, Result, ledger::Ledger, persistently, replay};
use crate::{
    channel::{Post, Threaded},
    config::Config,
    domain::{
        alert::{Alert, Event},
        delivery::{
            REFUSED_RETRY, SendOutcome,
            thread::{Facts, Phase, Posted, View},
        },
        letter::{ReplayFrom, Status},
        subject::Subject,
        time::{Span, Time},
    },
    store::{Db, Tx, letters::Filter, page::Window},
};

/// Slack takes about 50 edits a minute.
const EDIT_SPACING: Span = Span(1200);

pub(super) fn waiting_letters(subject: &Subject) -> Filter {
    Filter { workflow: subject.slug.parse().ok(), status: Some(Status::Waiting), ..Filter::default() }
}

/// What the message of an alert should show now, and the alert's subject.
pub(super) async fn view(db: &mut Db, config: &Config, alert_id: i64, now: Time) -> Result<(View, Option<Subject>)> {
    let (alert, subject_id) = db.alert_as_linked(alert_id).await?.ok_or_else(|| Error::no_such("alert", alert_id))?;
    let Some(subject) = db.subjects_by_id(subject_id.as_slice()).await?.pop() else {
        return Ok((View::bare(alert), None));
    };
    let mut end = None;
    let mut change = None;
    if alert.incident_id.is_some() && alert.tells_of_trouble() {
        let end_id = db.end_of_trouble(subject.id, alert_id).await?;
        let change_id = db.last_change(subject.id, alert_id, end_id.unwrap_or(i64::MAX)).await?;
        end = document(db, end_id).await?;
        change = document(db, change_id).await?;
    }
    let letters = db.letters(&waiting_letters(&subject), &Window::first(20)).await?.items;
    let can_retry = letters.iter().any(|letter| {
        letter.subject_id == subject.id && replay::hindrance(config, &subject.slug, letter, ReplayFrom::Node).is_none()
    });
    let letters_url = config.page_url(&format!("dead-letters?workflow={}&status=waiting", subject.slug));
    let presses = db.presses(alert_id).await?;
    let facts = Facts { alert, change, end, subject: &subject, presses: &presses, can_retry, letters_url, now };
    Ok((View::of(facts), Some(subject)))
}

async fn document(db: &mut Db, id: Option<i64>) -> Result<Option<Alert>> {
    Ok(db.alerts_by_id(id.as_slice()).await?.pop().map(|stored| stored.document))
}

/// One alert as a message of its own: in its incident's thread if there is one, and else with its buttons.
pub(super) async fn compose(db: &mut Db, config: &Config, destination: &str, id: i64, now: Time) -> Result<Post> {
    let (alert, subject_id) = db.alert_as_linked(id).await?.ok_or_else(|| Error::no_such("alert", id))?;
    let thread = match subject_id {
        Some(subject_id) => thread_of(db, destination, subject_id, id, &alert).await?,
        None => None,
    };
    let (present, _) = view(db, config, id, now).await?;
    let view = match present.phase {
        _ if thread.is_some() && !alert.ends_trouble() => View::bare(alert),
        // An alert that is sent late still says what it was written to say. An edit then brings it up to date.
        Phase::WellForNow | Phase::Over => View::bare(alert),
        Phase::Open | Phase::Acknowledged => View { alert, ..present },
    };
    Ok(Post { destination: destination.into(), alert_id: id, subject_id, thread, view })
}

/// A thread lasts from the first word of trouble to its end. While a subject flaps, that is several incidents.
async fn thread_of(db: &mut Db, destination: &str, subject_id: i64, id: i64, alert: &Alert) -> Result<Option<Posted>> {
    if alert.incident_id.is_none() && !alert.ends_trouble() {
        return Ok(None);
    }
    let Some(thread) = db.last_thread(destination, subject_id, id).await? else { return Ok(None) };
    let earlier_end = db.end_of_trouble(subject_id, thread.alert_id).await?.filter(|end| *end < id);
    // Where routes continue, each has a row of its own for one and the same alert.
    let is_this_one = |end: &Alert| alert.ends_trouble() && end.at == alert.at && end.incident_id == alert.incident_id;
    let has_ended = document(db, earlier_end).await?.is_some_and(|end| !is_this_one(&end));
    let first_incident = db.alert_as_linked(thread.alert_id).await?.and_then(|(first, _)| first.incident_id);
    let is_new_trouble = alert.event == Event::Opened && alert.incident_id != first_incident;
    Ok(Some(thread).filter(|_| !has_ended && !is_new_trouble))
}

/// Notes that a channel has taken `post`, and knows it as `message_id`.
pub(super) async fn record(tx: &mut Tx, channel: Threaded<'_>, post: &Post, message_id: &str, now: Time) -> Result<()> {
    let Some(subject_id) = post.subject_id else { return Ok(()) };
    let alert = &post.view.alert;
    if channel.is_pager()
        && let Some(thread) = &post.thread
    {
        // A pager's recovery is itself the last change to the alert that it answers.
        if alert.ends_trouble() {
            tx.save_posted(&Posted { is_following: false, edit_at: None, ..thread.clone() }).await?;
        }
        return Ok(());
    }
    let starts_thread = post.thread.is_none() && alert.tells_of_trouble();
    if !starts_thread && post.view.buttons.is_empty() {
        return Ok(());
    }
    let posted = Posted {
        alert_id: post.alert_id,
        destination: post.destination.clone(),
        subject_id,
        message_id: message_id.into(),
        starts_thread,
        is_following: starts_thread,
        shown: channel.shown_when_posted(&post.view),
        // The truth may have changed while it was on its way.
        edit_at: Some(now),
    };
    Ok(tx.save_posted(&posted).await?)
}

/// Edits have a pace of their own, so that they neither wait for the limit on messages nor use it up.
fn pace_name(destination: &str) -> String {
    format!("edits to {destination}")
}

/// When the destination's next edit may go.
pub(super) async fn edit_at(db: &mut Db, channel: Threaded<'_>, destination: &str, now: Time) -> Result<Option<Time>> {
    let Some(edit_at) = db.next_to_edit(destination).await?.and_then(|posted| posted.edit_at) else { return Ok(None) };
    // A trigger that followed its own resolve would page someone anew.
    if channel.is_pager() && !db.waiting(destination, false, 1, now).await?.is_empty() {
        return Ok(None);
    }
    Ok(Some(edit_at.max(db.pace(&pace_name(destination)).await?.ready_at(false))))
}

/// Brings one of the destination's messages up to date, if one is due.
pub(super) async fn edit_next(
    app: &App,
    mut ledger: Ledger<'_>,
    channel: Threaded<'_>,
    destination: &str,
) -> Result<()> {
    let config = &*ledger.config.clone();
    let now = ledger.now;
    let tx = &mut ledger.tx;
    if edit_at(tx, channel, destination, now).await?.is_none_or(|at| at > now) {
        return Ok(());
    }
    let Some(posted) = tx.next_to_edit(destination).await? else { return Ok(()) };
    let (view, _) = view(tx, config, posted.alert_id, now).await?;
    let shown = channel.shown(&view);
    if shown == posted.shown {
        tx.save_posted(&up_to_date(posted, &view)).await?;
        return ledger.commit().await;
    }
    ledger.commit().await?;

    let outcome = channel.edit(&posted, &view, &config.masker, now).await;
    if let Some(why) = outcome.failure() {
        tracing::warn!("{destination} did not take a change to a message, which will be tried again: {why}");
    }
    persistently(|| async {
        let mut tx = app.store.write().await?;
        let now = app.clock.now();
        let mut pace = tx.pace(&pace_name(destination)).await?;
        pace.record(&outcome, false, EDIT_SPACING, fastrand::f64(), now);
        tx.save_pace(&pace_name(destination), &pace).await?;
        // Even after a success it is compared once more, since the truth may have changed meanwhile.
        let posted = match outcome {
            SendOutcome::Accepted => Posted { shown: shown.clone(), edit_at: Some(now), ..posted.clone() },
            SendOutcome::RetryLater { .. } => Posted { edit_at: Some(now), ..posted.clone() },
            SendOutcome::Refused { .. } => Posted { edit_at: Some(now + REFUSED_RETRY), ..posted.clone() },
        };
        tx.save_posted(&posted).await?;
        Ok(tx.commit().await?)
    })
    .await
}

fn up_to_date(posted: Posted, view: &View) -> Posted {
    Posted { is_following: posted.is_following && view.phase != Phase::Over, edit_at: view.changes_at, ..posted }
}
