//! Finding the letter that an execution belongs to, or filing one, and storing what the execution makes of it.

use std::collections::HashMap;

use crate::{
    domain::{
        letter::{End, Failed, Letter, Sighting, Status},
        time::{Span, Time},
    },
    service::{
        Result,
        ledger::{Ledger, Slot},
        letters,
    },
    store::{
        Counter,
        executions::{GoodRun, Link},
    },
};

/// Takes the executions of one instance, within one transaction.
pub struct Intake<'a> {
    instance: &'a str,
    /// `Db::watch_of` by subject, since most good runs have nothing to do with any letter.
    watches: HashMap<i64, Option<Time>>,
}

impl<'a> Intake<'a> {
    pub fn new(instance: &'a str) -> Intake<'a> {
        Intake { instance, watches: HashMap::new() }
    }

    /// Takes an execution that a poll has found. A failure gets a letter of its own only if `url`, its page, is given.
    pub async fn polled(
        &mut self,
        ledger: &mut Ledger<'_>,
        slot: Slot,
        seen: &Sighting,
        error_id: Option<i64>,
        url: Option<String>,
    ) -> Result<()> {
        let subject_id = ledger[slot].id;
        if let Some(failed) = seen.failed() {
            self.watches.remove(&subject_id);
            return self.failure(ledger, slot, seen, failed, error_id, url).await;
        }
        let watch = match self.watches.get(&subject_id) {
            Some(watch) => *watch,
            None => ledger.tx.watch_of(subject_id).await?,
        };
        self.watches.insert(subject_id, watch);
        let Some(watch_until) = watch else { return Ok(()) };
        if seen.retry_of.is_none() && seen.started_at.unwrap_or(ledger.now) <= watch_until {
            let run = GoodRun { execution_id: seen.id as i64, subject_id, is_read: false };
            ledger.tx.note_good_run(self.instance, &run).await?;
        }
        self.take(ledger, slot, seen).await
    }

    /// Takes an execution into the letter that it belongs to, if there is one. Taking it twice changes nothing.
    pub async fn take(&self, ledger: &mut Ledger<'_>, slot: Slot, seen: &Sighting) -> Result<()> {
        match &seen.end {
            End::Failure(failed) => self.failure(ledger, slot, seen, failed, None, None).await,
            End::Success => self.success(ledger, slot, seen).await,
            End::Unfinished => Ok(()),
        }
    }

    async fn success(&self, ledger: &mut Ledger<'_>, slot: Slot, seen: &Sighting) -> Result<()> {
        let mut found = self.letter_of(ledger, slot, seen).await?;
        if found.is_none() {
            let own = self.link_of(ledger, seen, seen.id).await?;
            let own = own.filter(|link| link.started_at.is_some() && link.started_at == seen.started_at);
            found = self.linked_letter(ledger, seen, own).await?;
        }
        let Some(mut letter) = found else { return Ok(()) };
        match letter.take_success(seen, ledger.now) {
            Some(entry) => letters::save(ledger, letter, vec![entry], Span::ZERO).await,
            None => Ok(()),
        }
    }

    async fn link_of(&self, ledger: &mut Ledger<'_>, seen: &Sighting, id: u64) -> Result<Option<Link>> {
        Ok(ledger.tx.link_of(self.instance, id).await?.filter(|link| link.workflow_id == seen.workflow_id))
    }

    /// A sub-workflow's execution is linked to its caller's letter, whose work a retry of it alone does not do.
    async fn linked_letter(
        &self,
        ledger: &mut Ledger<'_>,
        seen: &Sighting,
        link: Option<Link>,
    ) -> Result<Option<Letter>> {
        let Some(link) = link else { return Ok(None) };
        Ok(ledger.tx.letter(link.letter_id).await?.filter(|letter| is_of(letter, &seen.workflow_id)))
    }

    /// The letter whose work this execution is another attempt at.
    async fn letter_of(&self, ledger: &mut Ledger<'_>, slot: Slot, seen: &Sighting) -> Result<Option<Letter>> {
        if let Some(retried) = seen.retry_of {
            let link = self.link_of(ledger, seen, retried).await?;
            return self.linked_letter(ledger, seen, link).await;
        }
        let named = ledger.tx.letters_by_id(seen.resent_for.as_slice()).await?.pop();
        let was_sent = |letter: &Letter| is_of(letter, &seen.workflow_id) && letter.last_attempted_at.is_some();
        if let Some(letter) = named.filter(was_sent) {
            return Ok(Some(letter));
        }
        let Some(work) = &seen.work else { return Ok(None) };
        let subject_id = ledger[slot].id;
        Ok(ledger.tx.letter_for_work(subject_id, work).await?.filter(|letter| is_of(letter, &seen.workflow_id)))
    }

    async fn failure(
        &self,
        ledger: &mut Ledger<'_>,
        slot: Slot,
        seen: &Sighting,
        failed: &Failed,
        error_id: Option<i64>,
        url: Option<String>,
    ) -> Result<()> {
        let is_same_run = |link: &Link| link.started_at.zip(seen.started_at).is_none_or(|(known, seen)| known == seen);
        let known = self.link_of(ledger, seen, seen.id).await?.filter(is_same_run);
        let letter_id = match &known {
            Some(link) => {
                note_start(ledger, link, seen).await?;
                Some(link.letter_id)
            }
            None => self.join_or_file(ledger, slot, seen, failed, url).await?,
        };
        if let Some(letter_id) = letter_id {
            let link = Link {
                instance: self.instance.into(),
                execution_id: seen.id as i64,
                workflow_id: seen.workflow_id.clone(),
                started_at: seen.started_at.or(known.as_ref().and_then(|link| link.started_at)),
                letter_id,
                error_id: error_id.or(known.and_then(|link| link.error_id)),
            };
            ledger.tx.save_link(&link).await?;
        }
        // A chat's sub-workflow has no more to run again than the chat has.
        let is_not_run_again = failed.start.is_none() && seen.retry_of.is_none();
        match &failed.passes_on {
            Some((workflow_id, id)) if letter_id.is_some() || is_not_run_again => {
                self.stand_for(ledger, letter_id, workflow_id, *id).await
            }
            _ => Ok(()),
        }
    }

    /// Gives the id of the failure's letter, if it has one now.
    async fn join_or_file(
        &self,
        ledger: &mut Ledger<'_>,
        slot: Slot,
        seen: &Sighting,
        failed: &Failed,
        url: Option<String>,
    ) -> Result<Option<i64>> {
        let now = ledger.now;
        let new = url.and_then(|url| seen.filing(self.instance, url));
        let (letter, entry) = match (self.letter_of(ledger, slot, seen).await?, new) {
            (Some(mut letter), new) if seen.replaces(&letter) => {
                let Some((filing, execution)) = new else { return Ok(None) };
                ledger.tx.unlink_letter(letter.id).await?;
                let entry = letter.replace_execution(&filing, execution, now);
                (letter, Some(entry))
            }
            (Some(mut letter), _) => {
                let entry = letter.take_failure(seen, failed, now);
                (letter, entry)
            }
            (None, Some((filing, execution))) if !is_replay_of_open_letter(ledger, seen).await? => {
                let id = ledger.tx.next_id(Counter::Letter).await?;
                let payload = filing.payload.as_ref().map(|payload| payload.json.as_str());
                ledger.tx.add_bodies(&[(id, payload, None)]).await?;
                let letter = Letter::new(id, ledger[slot].id, &ledger[slot].name, &filing, now);
                let letter = Letter { merge_key: seen.work.clone(), execution: Some(execution), ..letter };
                let entry = letter.entry("filed", format!("execution {}: {}", seen.id, filing.cause.message), now);
                (letter, Some(entry))
            }
            (None, _) => return Ok(None),
        };
        let id = letter.id;
        let is_again = letter.retry_count > 0;
        letters::save(ledger, letter, Vec::from_iter(entry), Span::ZERO).await?;
        if is_again {
            ledger.tx.fold_refilings(&[id]).await?;
        }
        Ok(Some(id))
    }

    /// Makes the caller's letter stand for the failed sub-workflow too, whichever of the two was seen first.
    async fn stand_for(&self, ledger: &mut Ledger<'_>, caller: Option<i64>, workflow_id: &str, id: u64) -> Result<()> {
        let link = ledger.tx.link_of(self.instance, id).await?.filter(|link| link.workflow_id == workflow_id);
        let own = ledger.tx.letters_by_id(link.map(|link| link.letter_id).as_slice()).await?.pop();
        let Some(mut own) = own else {
            let Some(letter_id) = caller else { return Ok(()) };
            let link = Link {
                instance: self.instance.into(),
                execution_id: id as i64,
                workflow_id: workflow_id.into(),
                started_at: None,
                letter_id,
                error_id: None,
            };
            return Ok(ledger.tx.save_link(&link).await?);
        };
        if Some(own.id) == caller || own.status != Status::Waiting || !is_of(&own, workflow_id) {
            return Ok(());
        }
        if let Some(caller) = caller {
            ledger.tx.move_links(own.id, caller).await?;
        }
        if own.owner.is_none() && own.notes.is_empty() && own.replay_hash.is_none() {
            return Ok(ledger.tx.delete_letter(own.id).await?);
        }
        let entry = letters::set_status(&mut own, Status::Abandoned, "its caller has failed with it", ledger.now);
        letters::save(ledger, own, vec![entry], Span::ZERO).await
    }
}

/// The reply to a retry does not say when n8n lists it as started, so that comes with the next poll.
async fn note_start(ledger: &mut Ledger<'_>, link: &Link, seen: &Sighting) -> Result<()> {
    let Some(mut letter) = ledger.tx.letter(link.letter_id).await? else { return Ok(()) };
    let Some(execution) = letter.execution.as_mut().filter(|it| it.latest.id == seen.id) else { return Ok(()) };
    execution.latest.started_at = seen.started_at.or(execution.latest.started_at);
    Ok(ledger.tx.save_letters(&[&letter]).await?)
}

fn is_of(letter: &Letter, workflow_id: &str) -> bool {
    letter.execution.as_ref().is_some_and(|execution| execution.workflow_id == workflow_id)
}

/// Whether a `[[replay]]` started the execution, for a letter that still holds its item.
async fn is_replay_of_open_letter(ledger: &mut Ledger<'_>, seen: &Sighting) -> Result<bool> {
    let named = ledger.tx.letters_by_id(seen.resent_for.as_slice()).await?.pop();
    Ok(named.is_some_and(|letter| letter.execution.is_none() && letter.status.is_open() && letter.retry_count > 0))
}
