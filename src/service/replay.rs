//! Replaying a letter: marking it, sending it outside any transaction, and recording the answer.

use std::sync::Arc;

use percent_encoding::{CONTROLS, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use url::Url;

use super::{App, Error, Result, ledger::Ledger, letters, persistently, recovery, restore};
use crate::{
    config::{Config, Target},
    domain::{
        error::Cause,
        letter::{Entry, Letter, ReplayFrom, Status},
        replay::{Answer, Attempt, Pacing},
        secret::Masker,
        text,
        time::Span,
    },
    outbound::{self, Fault},
    store::scope,
};

/// Who wants a letter replayed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asker {
    /// With where an execution's replay begins, if they have said.
    Person(Option<ReplayFrom>),
    Automatic,
}

impl Asker {
    pub fn from(self) -> Option<ReplayFrom> {
        if let Asker::Person(from) = self { from } else { None }
    }

    /// Only the node that runs the workers replays automatically.
    pub async fn begin(self, app: &App) -> Result<Ledger<'_>> {
        if self == Asker::Automatic { Ledger::lead(app).await } else { Ledger::begin(app).await }
    }
}

/// Replays a letter for a person. It goes on to the end even if they stop waiting.
pub async fn by_hand(app: &Arc<App>, id: i64, from: Option<ReplayFrom>) -> Result<Attempt> {
    let app = app.clone();
    let replay = tokio::spawn(scope::carried(async move { replay(&app, id, Asker::Person(from)).await }));
    replay.await.map_err(|_| Error::Unavailable("flowwatch is stopping".into()))?
}

/// The subjects that have an automatic replay due.
pub async fn workflows_due(app: &App) -> Result<Vec<i64>> {
    Ok(app.store.read().await?.workflows_to_replay(app.clock.now()).await?)
}

/// Replays the workflow's letter that is due first. Says whether there was one.
pub async fn next_automatic(app: &App, subject_id: i64) -> Result<bool> {
    let next = app.store.read().await?.next_to_replay(subject_id, app.clock.now()).await?;
    let Some(id) = next else { return Ok(false) };
    match replay(app, id, Asker::Automatic).await {
        Ok(_) | Err(Error::Conflict(_)) => Ok(true),
        Err(error) => Err(error),
    }
}

/// Why a letter of the workflow `slug` cannot be replayed, as far as is known without sending anything.
pub fn hindrance(config: &Config, slug: &str, letter: &Letter, from: ReplayFrom) -> Option<String> {
    match &letter.execution {
        Some(execution) => recovery::instance_for(config, letter, execution, from).err(),
        None => target_of(config, slug, letter).err(),
    }
}

/// How a letter of the workflow `slug` is replayed with nobody asking, if it could be sent at all.
pub(super) fn automatic_pacing(config: &Config, slug: &str, letter: &Letter) -> Option<Pacing> {
    match &letter.execution {
        Some(execution) => recovery::automatic_pacing(config, slug, letter, execution),
        None => target_of(config, slug, letter).ok().map(|(target, _)| target.policy.pacing.clone()),
    }
}

fn target_of<'a>(config: &'a Config, slug: &str, letter: &Letter) -> std::result::Result<(&'a Target, Url), String> {
    let target =
        config.replay.get(slug).ok_or_else(|| format!("no [[replay]] has workflow = \"{}\"", letter.workflow))?;
    Ok((target, letter.replay_address(&target.policy)?))
}

pub(super) fn conflict(id: i64, why: &str) -> Error {
    Error::Conflict(format!("letter {id} cannot be replayed: {why}"))
}

async fn replay(app: &App, id: i64, asker: Asker) -> Result<Attempt> {
    let _in_flight = app.in_flight.read().await;
    let mut ledger = asker.begin(app).await?;
    let config = ledger.config.clone();
    restore::check(&mut ledger).await?;
    let letter = ledger.tx.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
    let slot = ledger.by_id(letter.subject_id).await?;
    let slug = ledger[slot].slug.clone();
    if asker == Asker::Automatic {
        let is_due = automatic_pacing(&config, &slug, &letter).is_some_and(|it| letter.is_due_automatically(&it));
        if !is_due || letter.wake_at.is_none_or(|at| at > ledger.now) {
            // Saving it plans it anew.
            letters::save(&mut ledger, letter, Vec::new(), Span::ZERO).await?;
            ledger.commit().await?;
            return Err(conflict(id, "it or the configuration has changed"));
        }
    }
    if let Some(execution) = &letter.execution {
        ledger.commit().await?;
        return recovery::replay(app, &slug, &letter, execution, asker).await;
    }
    let (target, address) = target_of(&config, &slug, &letter).map_err(|why| conflict(id, &why))?;
    if asker.from() == Some(ReplayFrom::Node) {
        return Err(conflict(id, "it is not an n8n execution's, so it has no failed node to go on from"));
    }
    let policy = &target.policy;
    let stored = ledger.tx.body(id).await?;
    let letter = mark(ledger, letter, &policy.pacing, asker, "").await?;

    let body = stored.replay_payload.or(stored.payload).unwrap_or_default();
    let (answer, retry_after) = send(app, &letter, target, &address, body).await;
    let attempt = answer.attempt(&letter, retry_after);
    persistently(|| record(app, &letter, &policy.pacing, Some(policy.confirm_within), &answer, &attempt)).await?;
    Ok(attempt)
}

/// Commits that the letter is being sent, so that nobody else sends it. `how` is for its history, and may be empty.
pub(super) async fn mark(
    mut ledger: Ledger<'_>,
    mut letter: Letter,
    pacing: &Pacing,
    asker: Asker,
    how: &str,
) -> Result<Letter> {
    let is_automatic = asker == Asker::Automatic;
    letter.begin_replay(pacing, is_automatic, ledger.now);
    letter.update_execution();
    let detail = format!("{} {how}", if is_automatic { "automatically" } else { "by hand" });
    let entry = letter.entry("replayed", detail.trim_end(), ledger.now);
    letters::save(&mut ledger, letter.clone(), vec![entry], Span::ZERO).await?;
    restore::commit_for_good(ledger).await?;
    Ok(letter)
}

/// Adds the headers by which a target knows the letter.
pub(super) fn identify(mut request: RequestBuilder, letter: &Letter) -> RequestBuilder {
    if let Some(item_id) = &letter.item_id {
        request = request.header("X-Correlation-ID", utf8_percent_encode(item_id, CONTROLS).to_string());
    }
    request.header("X-Flowwatch-Letter", letter.id).header("Idempotency-Key", letter.idempotency_key())
}

pub(super) fn answer_to(fault: &Fault, masker: &Masker) -> Answer {
    match fault {
        Fault::NotSent(_) => Answer::NotSent(Cause::new("", &fault.to_string(), "", "ECONNREFUSED", masker)),
        Fault::TimedOut(_) | Fault::Broken(_) => Answer::Unknown(masker.mask(&fault.to_string())),
    }
}

async fn send(app: &App, letter: &Letter, target: &Target, address: &Url, body: String) -> (Answer, Option<Span>) {
    let reply = outbound::send(Method::POST, address, target.policy.pacing.timeout, 64 * 1024, |request| {
        let request = identify(request, letter).header(CONTENT_TYPE, "application/json");
        request.headers(target.headers.0.0.clone()).body(body)
    });
    let reply = reply.await;
    let masker = &app.config().masker;
    match reply {
        Ok(reply) => {
            let cause = Cause::new("", &reply.quote(masker), "", reply.status.as_str(), masker);
            let answer = target.policy.read(address, reply.status.as_u16(), &text::decode(&reply.body), cause);
            (answer, reply.retry_after(app.clock.now()))
        }
        Err(fault) => (answer_to(&fault, masker), None),
    }
}

pub(super) async fn record(
    app: &App,
    sent: &Letter,
    pacing: &Pacing,
    confirm_within: Option<Span>,
    answer: &Answer,
    attempt: &Attempt,
) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let mut letter = ledger.tx.letter(sent.id).await?.ok_or_else(|| Error::no_such("letter", sent.id))?;
    let now = ledger.now;
    let detail = &attempt.detail;
    let retry_after = attempt.retry_after;
    // Meanwhile the target may have filed it again or committed its key, which says more than its reply.
    if letter.in_flight && letter.is_same_replay(sent) {
        letter.end_replay(answer, confirm_within, now);
        tell_if_uncertain(&mut ledger, &letter, detail).await?;
    } else if letter.overtaken && letter.retry_count == sent.retry_count && *answer == Answer::Accepted {
        letter.set_status(Status::Uncertain, now);
        tell_if_uncertain(&mut ledger, &letter, "the target accepted it, but its item was filed anew meanwhile")
            .await?;
    }
    // A target that hangs would otherwise make every letter uncertain, one after the other.
    let hung = matches!(answer, Answer::Unknown(_)).then_some(pacing.backoff);
    if let Some(pause) = retry_after.max(hung) {
        ledger.tx.pause_replays(letter.subject_id, now + pause).await?;
        letter.wake_at = letter.wake_at.map(|at| at.max(now + pause));
    }
    let entry = letter.entry("answered", detail, now);
    letters::save(&mut ledger, letter, vec![entry], retry_after.unwrap_or_default()).await?;
    ledger.commit().await
}

async fn tell_if_uncertain(ledger: &mut Ledger<'_>, letter: &Letter, why: &str) -> Result<()> {
    if letter.status == Status::Uncertain && !letter.awaits_execution() {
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
