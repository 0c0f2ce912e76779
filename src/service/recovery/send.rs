//! Replaying an execution's letter. It is marked, sent and recorded as any letter is; this adds the look before.

use reqwest::Method;
use serde_json::json;

use super::{Halt, instance_for, look::Source, prepare::Call};
use crate::{
    domain::{
        error::{self, Cause},
        letter::{End, Execution, Letter, ReplayFrom, Sent, Sighting, Status},
        replay::{Answer, Attempt, Pacing},
        text,
        time::Span,
    },
    n8n::{
        client::MAX_REPLY,
        recovery::{record::Record, retry, webhook},
    },
    outbound::{Fault, Reply},
    service::{
        App, Error, Result,
        ledger::Ledger,
        letters, persistently,
        replay::{self, Asker},
        restore,
    },
};

/// What came of the request.
struct Outcome {
    answer: Answer,
    /// The execution that it started, where the reply holds that.
    seen: Option<Sighting>,
    retry_after: Option<Span>,
}

/// `slug` is that of the letter's subject.
pub async fn replay(app: &App, slug: &str, letter: &Letter, execution: &Execution, asker: Asker) -> Result<Attempt> {
    let config = app.config();
    let from = asker.from().unwrap_or(execution.default_from());
    let instance = instance_for(&config, letter, execution, from).map_err(|why| replay::conflict(letter.id, &why))?;
    let source = Source::new(app, &config, instance);
    let pacing = instance.recovery_for(slug, letter).pacing();
    match source.replay(letter, execution, from, slug, &pacing, asker).await {
        Ok(attempt) => Ok(attempt),
        Err(Halt::Own(error)) => Err(error),
        Err(Halt::Refused(why)) => Err(source.give_up(letter.id, asker, &why, pacing.max_attempts).await),
        // A bulk replay must learn that n8n is down, and not try every letter.
        Err(Halt::NotNow(why)) => match source.give_up(letter.id, asker, &why, 1).await {
            Error::Conflict(_) => {
                Ok(Attempt { detail: format!("nothing was sent: {why}"), target_down: true, retry_after: None })
            }
            error => Err(error),
        },
    }
}

impl Source<'_> {
    async fn replay(
        &self,
        letter: &Letter,
        execution: &Execution,
        from: ReplayFrom,
        slug: &str,
        pacing: &Pacing,
        asker: Asker,
    ) -> std::result::Result<Attempt, Halt> {
        let hidden = self.by_id(execution.sent.iter().filter_map(|sent| sent.running_as)).await?;
        let under_way = self.look(letter, execution, hidden).await?;
        let (letter, execution) = self.reread(letter.id, Some(letter)).await?;
        if letter.status == Status::Resolved {
            let detail = "its work has succeeded in n8n since, so nothing was sent".into();
            return Ok(Attempt { detail, target_down: false, retry_after: None });
        }
        if let Some(id) = under_way {
            let why = format!("n8n's execution {id} is at the same work; wait for the next poll after it ends");
            return Err(self.give_up(letter.id, asker, &why, 1).await.into());
        }
        letter.must_be_waiting().map_err(|why| replay::conflict(letter.id, &why))?;
        execution.hindrance(from).map_or(Ok(()), |why| Err(Halt::Refused(why)))?;
        let call = self.prepare(&letter, &execution, from, slug).await?;
        let after = self.newest_id().await?;

        let mut ledger = asker.begin(self.app).await?;
        restore::check(&mut ledger).await?;
        let mut sent = ledger.tx.letter(letter.id).await?.ok_or_else(|| Error::no_such("letter", letter.id))?;
        sent.must_be_waiting().map_err(|why| replay::conflict(letter.id, &why))?;
        let is_same_payload = sent.replay_hash == letter.replay_hash;
        let is_as_read =
            |now: &&mut Execution| now.replays == execution.replays && now.latest.id == execution.latest.id;
        let Some(stored) = sent.execution.as_mut().filter(is_as_read).filter(|_| is_same_payload) else {
            return Err(replay::conflict(letter.id, "it has just been tried or edited by someone else").into());
        };
        let look_at = ledger.now + Sent::LOOK_AFTER;
        let correction = letter.replay_hash.clone();
        stored.sent = Some(Sent { from, after, correction, arrived: false, running_as: None, look_at });
        stored.replays += 1;
        let sent = replay::mark(ledger, sent, pacing, asker, &call.describe()).await?;

        let outcome = self.send(&sent, &execution, call, pacing.timeout).await;
        let outcome = self.complete(&sent, outcome).await;
        if let Some(seen) = &outcome.seen {
            persistently(|| self.take(sent.subject_id, seen)).await?;
        }
        let attempt = outcome.attempt(&sent);
        persistently(|| replay::record(self.app, &sent, pacing, None, &outcome.answer, &attempt)).await?;
        Ok(attempt)
    }

    /// The letter as it is now. With `before`, it must not have been replayed by someone else since then.
    pub async fn reread(&self, id: i64, before: Option<&Letter>) -> Result<(Letter, Execution)> {
        let mut db = self.app.store.read().await?;
        let letter = db.letter(id).await?.ok_or_else(|| Error::no_such("letter", id))?;
        let execution = letter.execution.clone().ok_or_else(|| Error::no_such("letter", id))?;
        let replays = |letter: &Letter| letter.execution.as_ref().map(|execution| execution.replays);
        if before.is_some_and(|before| replays(before) != replays(&letter)) {
            return Err(replay::conflict(id, "someone else has just replayed it"));
        }
        Ok((letter, execution))
    }

    /// Gives the error for a replay that was not sent. An automatic one uses up `attempts`, so that it comes to an end.
    async fn give_up(&self, id: i64, asker: Asker, why: &str, attempts: i64) -> Error {
        let count = async {
            let mut ledger = Ledger::begin(self.app).await?;
            let letter = ledger.tx.letter(id).await?.filter(|letter| letter.status == Status::Waiting);
            let Some(mut letter) = letter else { return Ok(()) };
            letter.skip_automatic_replay(attempts, why);
            let entry = letter.entry("not sent", why, ledger.now);
            letters::save(&mut ledger, letter, vec![entry], Span::ZERO).await?;
            ledger.commit().await
        };
        let counted = if asker == Asker::Automatic { count.await } else { Ok(()) };
        counted.err().unwrap_or_else(|| replay::conflict(id, why))
    }

    async fn send(&self, letter: &Letter, execution: &Execution, call: Call, timeout: Span) -> Outcome {
        let masker = self.client.masker;
        let is_retry = matches!(call, Call::Retry { .. });
        let reply: std::result::Result<Reply, Fault> = match call {
            Call::Retry { id, loads_workflow } => {
                let id = id.to_string();
                let path = ["executions", &id, "retry"];
                let body = json!({"loadWorkflow": loads_workflow});
                self.instance.api.send(Method::POST, &path, timeout, MAX_REPLY, |request| request.json(&body)).await
            }
            Call::Webhook(call) => {
                let webhook::Request { method, url, headers, body } = *call;
                let fill = |request| replay::identify(request, letter).headers(headers).body(body);
                self.instance.api.send_to_webhook(method, &url, timeout, fill).await
            }
        };
        let reply = match reply {
            Ok(reply) => reply,
            Err(fault) => return Outcome { answer: replay::answer_to(&fault, masker), seen: None, retry_after: None },
        };
        let now = self.app.clock.now();
        let text = text::decode(&reply.body);
        let record = Record::parse(&text).filter(|_| is_retry && reply.status.is_success());
        // The reply's start is the run's, and n8n lists another.
        let seen = record.map(|record| record.sighting(None, masker, now).without_start());
        let answer = match seen {
            Some(_) => Answer::Received,
            None if is_retry => retry::read_refusal(&reply, execution, masker),
            None => webhook::read_answer(&reply, masker),
        };
        Outcome { answer, seen, retry_after: reply.retry_after(now) }
    }

    /// Where the reply leaves it open, looks once for the execution, which may have ended or be running.
    async fn complete(&self, sent: &Letter, mut outcome: Outcome) -> Outcome {
        let is_open = outcome.seen.is_none() && matches!(outcome.answer, Answer::Received | Answer::Unknown(_));
        if let Some(execution) = sent.execution.as_ref().filter(|_| is_open) {
            // If this fails, the next polls look.
            let under_way = self.look(sent, execution, Vec::new()).await.ok().flatten();
            let now = self.reread(sent.id, None).await.ok().map(|(letter, _)| letter);
            outcome.answer = match now {
                Some(letter) if letter.status == Status::Resolved => Answer::Accepted,
                Some(letter) if letter.status == Status::Waiting => Answer::Refused(letter.last_failure()),
                _ if under_way.is_some() => Answer::Received,
                _ => outcome.answer,
            };
        }
        outcome
    }
}

impl Outcome {
    fn attempt(&self, sent: &Letter) -> Attempt {
        let execution = self.seen.as_ref().map_or("its execution".into(), |seen| format!("execution {}", seen.id));
        let failed = |cause: &Cause| format!("{execution} failed: {}", error::summary(&cause.node, &cause.message));
        let answer = match self.seen.as_ref().map(|seen| &seen.end) {
            Some(End::Success) => Answer::Accepted,
            Some(End::Failure(failed)) => Answer::Refused(failed.cause.clone()),
            _ => self.answer.clone(),
        };
        let attempt = answer.attempt(sent, self.retry_after);
        let detail = match &answer {
            Answer::Accepted => format!("{execution} succeeded"),
            Answer::Received => format!("n8n is running it; {execution} will decide"),
            Answer::Refused(cause) if self.seen.is_some() || !cause.node.is_empty() => failed(cause),
            _ => attempt.detail.clone(),
        };
        Attempt { detail, ..attempt }
    }
}
