//! Doing what a button in Slack asks for.

use std::sync::Arc;

use super::{
    App, Error, Result,
    bulk::{Bulk, Queued, RATE},
    incidents,
    ledger::Ledger,
    persistently, replay, silences, threads,
};
use crate::{
    channel::slack::{Click, SlackApp},
    domain::{
        delivery::thread::{Button, Press, SNOOZE, recorded_name},
        name::Patterns,
        people::Principal,
        subject::Subject,
        text,
    },
    store::{
        page::{Order, Window},
        scope,
    },
};

/// How many letters one press replays. The dashboard and the command line have no such limit.
const MOST_RETRIED: usize = 1000;

/// Acts on a click that came over the socket of `slack`. Whoever is refused is told why, in private.
pub async fn handle(app: &Arc<App>, slack: &SlackApp, click: Click) {
    let person = Principal::member(&recorded_name(&click.user_name));
    let refusal = match scope::acting_as(person, press(app, &click)).await {
        Ok(()) => return,
        Err(error) => app.config().masker.mask(&error.to_string()),
    };
    tracing::warn!("{} pressed {} in Slack, in vain: {refusal}", click.user_name, click.button.label());
    slack.tell_in_private(&click, &format!("Nothing was done: {refusal}.")).await;
}

async fn press(app: &Arc<App>, click: &Click) -> Result<()> {
    // Slack has been told that the click arrived, so a stop waits for it.
    let in_flight = app.in_flight.read().await;
    let Some((mut press, subject)) = persistently(|| admit(app, click)).await? else { return Ok(()) };
    persistently(|| act(app, &press, &subject)).await?;
    persistently(|| show(app, &press)).await?;
    drop(in_flight);
    if press.button == Button::Retry {
        let outcome = retry_all(app, &subject).await.unwrap_or_else(|error| error.to_string());
        press.outcome = app.config().masker.head(&outcome, 500);
        persistently(|| show(app, &press)).await?;
    }
    Ok(())
}

/// Records the press, if its message should still offer that button. It should not after a first press.
async fn admit(app: &App, click: &Click) -> Result<Option<(Press, Subject)>> {
    let mut ledger = Ledger::begin(app).await?;
    let config = ledger.config.clone();
    let now = ledger.now;
    let origin = &click.origin;
    let is_ours = ledger.tx.alert_as_linked(origin.alert_id).await?.is_some_and(|(alert, _)| alert.at == origin.at);
    let slack = config.routes.destinations.get(&origin.destination).and_then(|channel| channel.slack_app());
    let Some(slack) = slack.filter(|_| is_ours) else {
        let why = "flowwatch does not know this message. It is old, or another installation uses the same Slack app";
        return Err(Error::NotFound(why.into()));
    };
    if click.button == Button::Retry && !slack.allows(&click.user_id) {
        return Err(Error::Conflict(format!(
            "Retry all is only for those in slack.allow, and {} is not",
            click.user_id
        )));
    }
    let (view, subject) = threads::view(&mut ledger.tx, &config, origin.alert_id, now).await?;
    let admitted = subject.filter(|_| view.buttons.contains(&click.button)).map(|subject| {
        let press = Press {
            alert_id: origin.alert_id,
            button: click.button,
            user_id: click.user_id.clone(),
            user_name: click.user_name.clone(),
            pressed_at: now,
            outcome: String::new(),
        };
        (press, subject)
    });
    match &admitted {
        Some((press, _)) => ledger.tx.save_press(press).await?,
        // The message may be out of date, since it offered this.
        None => ledger.tx.outdate_posted(origin.alert_id, now).await?,
    }
    ledger.commit().await?;
    Ok(admitted)
}

async fn act(app: &App, press: &Press, subject: &Subject) -> Result<()> {
    // Between the incidents of a subject that flaps there is no open one, and the message's own will do.
    let told = app.store.read().await?.alert_as_linked(press.alert_id).await?.and_then(|(alert, _)| alert.incident_id);
    let incident_id = subject.state.incident.as_ref().map(|open| open.id).or(told).unwrap_or_default();
    match press.button {
        Button::Acknowledge => incidents::acknowledge(app, incident_id, &press.by()).await,
        Button::Accept => incidents::accept(app, incident_id, &press.by()).await,
        Button::Snooze => {
            let patterns = Patterns(vec![subject.slug.parse().map_err(Error::Invalid)?]);
            let reason = format!("Snoozed by {}", press.by());
            silences::add(app, silences::Request { patterns, length: SNOOZE, reason, must_match: false })
                .await
                .map(drop)
        }
        Button::Retry => Ok(()),
    }
}

/// Has the message say who pressed, and what came of it.
async fn show(app: &App, press: &Press) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.save_press(press).await?;
    tx.outdate_posted(press.alert_id, app.clock.now()).await?;
    tx.commit().await?;
    app.nudges.delivery.notify_one();
    Ok(())
}

/// Replays the subject's waiting letters, oldest first, and says what became of them.
async fn retry_all(app: &Arc<App>, subject: &Subject) -> Result<String> {
    let filter = threads::waiting_letters(subject);
    let order = Order::OldestFirst;
    let letters = app.store.read().await?.letters_in(order, &filter, &Window::first(MOST_RETRIED as i64)).await?.items;
    let is_part = letters.len() == MOST_RETRIED;
    let queued = letters.into_iter().map(|letter| Queued {
        id: letter.id,
        workflow: letter.workflow,
        first_failed_at: letter.first_failed_at,
    });
    let mut bulk = Bulk::new(Queued::oldest_first(queued), RATE);
    while let Some(id) = bulk.next().await {
        match replay::by_hand(app, id, None).await {
            Ok(attempt) => {
                let letter = app.store.read().await?.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
                bulk.attempted(letter.status, &attempt);
            }
            Err(Error::NotFound(_) | Error::Conflict(_)) => bulk.not_sent(),
            Err(error) => return Err(error),
        }
    }
    let summary = bulk.end().unwrap_or_else(|why| why);
    let rest = format!(". One press takes the oldest {}", text::plural(MOST_RETRIED, "letter"));
    Ok(if is_part { summary + &rest } else { summary })
}
