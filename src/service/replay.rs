//! Replaying a letter: marking it, sending it outside any transaction, and recording the answer.

use std::sync::Arc;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use reqwest::{Method, header::CONTENT_TYPE};
use url::Url;

use super::{App, Error, Result, ledger::Ledger, letters, persistently, restore};
use crate::{
    config::{Config, Target},
    domain::{
        error::Cause,
        letter::{Entry, Letter, Status},
        replay::{Answer, Attempt, Policy},
        text,
        time::Span,
    },
    outbound::{self, Fault},
};

/// Replays a letter for a person. It goes on to the end even if they stop waiting.
pub async fn by_hand(app: &Arc<App>, id: i64) -> Result<Attempt> {
    let app = app.clone();
    let replay = tokio::spawn(async move {
        let _in_flight = app.in_flight.read().await;
        replay(&app, Ledger::begin(&app).await?, id, false).await
    });
    replay.await.map_err(|_| Error::Unavailable("flowwatch is stopping".into()))?
}

/// The subjects that have an automatic replay due.
pub async fn workflows_due(app: &App) -> Result<Vec<i64>> {
    Ok(app.store.read().await?.workflows_to_replay(app.clock.now()).await?)
}

/// Replays the workflow's letter that is due first. Says whether there was one.
pub async fn next_automatic(app: &App, subject_id: i64) -> Result<bool> {
    let _in_flight = app.in_flight.read().await;
    let mut ledger = Ledger::lead(app).await?;
    let Some(id) = ledger.tx.next_to_replay(subject_id, ledger.now).await? else { return Ok(false) };
    match replay(app, ledger, id, true).await {
        Ok(_) | Err(Error::Conflict(_)) => Ok(true),
        Err(error) => Err(error),
    }
}

/// Where a letter of the workflow `slug` would be sent, or why it cannot be replayed.
pub fn target_of<'a>(
    config: &'a Config,
    slug: &str,
    letter: &Letter,
) -> std::result::Result<(&'a Target, Url), String> {
    let target =
        config.replay.get(slug).ok_or_else(|| format!("no [[replay]] has workflow = \"{}\"", letter.workflow))?;
    Ok((target, letter.replay_address(&target.policy)?))
}

async fn replay(app: &App, mut ledger: Ledger<'_>, id: i64, automatic: bool) -> Result<Attempt> {
    let (config, now) = (ledger.config.clone(), ledger.now);
    restore::check(&mut ledger).await?;
    let mut letter = ledger.tx.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    let slot = ledger.by_id(letter.subject_id).await?;
    let planned = target_of(&config, &ledger[slot].slug, &letter).and_then(|(target, address)| {
        match automatic && !letter.is_due_automatically(&target.policy) {
            true => Err("the configuration has changed".into()),
            false => Ok((target, address)),
        }
    });
    let (target, address) = match planned {
        Ok(planned) => planned,
        Err(why) => {
            if automatic {
                letters::save(&mut ledger, letter, Vec::new(), Span::ZERO).await?;
                ledger.commit().await?;
            }
            return Err(Error::Conflict(format!("letter {id} cannot be replayed: {why}")));
        }
    };
    let stored = ledger.tx.body(id).await?;
    letter.begin_replay(&target.policy, automatic, now);
    let entry = letter.entry("replayed", if automatic { "automatically" } else { "by hand" }, now);
    letters::save(&mut ledger, letter.clone(), vec![entry], Span::ZERO).await?;
    restore::commit_for_good(ledger).await?;

    let body = stored.replay_payload.or(stored.payload).unwrap_or_default();
    let (answer, retry_after) = send(app, &letter, target, &address, body).await;
    let attempt = answer.attempt(&letter, retry_after);
    persistently(|| record(app, &letter, &target.policy, &answer, &attempt)).await?;
    Ok(attempt)
}

async fn send(app: &App, letter: &Letter, target: &Target, address: &Url, body: String) -> (Answer, Option<Span>) {
    let reply = outbound::send(Method::POST, address, target.policy.timeout, 64 * 1024, |mut request| {
        if let Some(item_id) = &letter.item_id {
            request = request.header("X-Correlation-ID", utf8_percent_encode(item_id, CONTROLS).to_string());
        }
        (request.header(CONTENT_TYPE, "application/json").header("X-Flowwatch-Letter", letter.id))
            .header("Idempotency-Key", letter.idempotency_key())
            .headers(target.headers.0.0.clone())
            .body(body)
    });
    let (reply, config) = (reply.await, app.config());
    let cause = |message: &str, code: &str| Cause::new("", message, "", code, &config.masker);
    match reply {
        Ok(reply) => {
            let cause = cause(&reply.quote(&config.masker), reply.status.as_str());
            let answer = target.policy.read(address, reply.status.as_u16(), &text::decode(&reply.body), cause);
            (answer, reply.retry_after(app.clock.now()))
        }
        Err(fault @ Fault::NotSent(_)) => (Answer::NotSent(cause(&fault.to_string(), "ECONNREFUSED")), None),
        Err(fault) => (Answer::Unknown(config.masker.mask(&fault.to_string())), None),
    }
}

async fn record(app: &App, sent: &Letter, policy: &Policy, answer: &Answer, attempt: &Attempt) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let mut letter = ledger.tx.letter(sent.id).await?.ok_or_else(|| Error::no_such("letter", sent.id))?;
    let (now, detail, retry_after) = (ledger.now, &attempt.detail, attempt.retry_after);
    // Meanwhile the target may have filed it again or committed its key, which says more than its reply.
    if letter.in_flight && letter.retry_count == sent.retry_count {
        letter.end_replay(answer, policy, now);
        tell_if_uncertain(&mut ledger, &letter, detail).await?;
    } else if letter.overtaken && letter.retry_count == sent.retry_count && *answer == Answer::Accepted {
        letter.set_status(Status::Uncertain, now);
        tell_if_uncertain(&mut ledger, &letter, "the target accepted it, but its item was filed anew meanwhile")
            .await?;
    }
    // A target that hangs would otherwise make every letter uncertain, one after the other.
    let hung = matches!(answer, Answer::Unknown(_)).then_some(policy.backoff);
    if let Some(pause) = retry_after.max(hung) {
        ledger.tx.pause_replays(letter.subject_id, now + pause).await?;
        letter.wake_at = letter.wake_at.map(|at| at.max(now + pause));
    }
    let entry = letter.entry("answered", detail, now);
    letters::save(&mut ledger, letter, vec![entry], retry_after.unwrap_or_default()).await?;
    ledger.commit().await
}

async fn tell_if_uncertain(ledger: &mut Ledger<'_>, letter: &Letter, why: &str) -> Result<()> {
    if letter.status == Status::Uncertain {
        let slot = ledger.by_id(letter.subject_id).await?;
        let label = letter.label(&ledger.config.masker);
        let advice = "Check the target, then resolve it or set it to waiting.";
        ledger[slot]
            .state
            .told
            .letters
            .stalled
            .add(letter.id, || format!("{} is uncertain ({}). {advice}", label, text::cut(why, 200)));
    }
    Ok(())
}

/// Leaves a letter to a person, who is told why. Gives the entry for its history.
pub(super) async fn make_uncertain(ledger: &mut Ledger<'_>, letter: &mut Letter, why: &str) -> Result<Entry> {
    letter.set_status(Status::Uncertain, ledger.now);
    tell_if_uncertain(ledger, letter, why).await?;
    Ok(letter.entry("uncertain", why, ledger.now))
}

/// Makes uncertain the replays whose answer or commit has not come in time.
pub(super) async fn give_up_waiting(app: &App) -> Result<()> {
    if app.store.read().await?.overdue_replays(app.clock.now()).await?.is_empty() {
        return Ok(());
    }
    let mut ledger = Ledger::lead(app).await?;
    for mut letter in ledger.tx.overdue_replays(ledger.now).await? {
        let why =
            if letter.in_flight { "flowwatch stopped before the answer" } else { "its key was not committed in time" };
        let entry = make_uncertain(&mut ledger, &mut letter, why).await?;
        letters::save(&mut ledger, letter, vec![entry], Span::ZERO).await?;
    }
    ledger.commit().await
}
