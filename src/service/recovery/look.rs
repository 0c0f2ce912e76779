//! Asking n8n what has happened to one letter's work since the last poll.

use std::collections::{BTreeMap, HashSet};

use super::{Halt, Intake};
use crate::{
    config::{Config, Instance},
    domain::letter::{End, Execution, Letter, Sighting},
    n8n::{
        client::{Client, LookUp},
        execution::{Execution as Listed, Mode, Status},
        fetch::MAX_BACKLOG,
        recovery::record::{Record, sighting_of},
    },
    service::{App, Result, ledger::Ledger},
    store::executions::GoodRun,
};

/// The most executions whose data one look reads. What is left is read by the next.
const MAX_READS: usize = 200;
/// How many of a letter's attempts are asked whether a retry of theirs has succeeded.
const ATTEMPTS_ASKED: usize = 10;

/// An instance, with what is needed to ask it and to store what it says.
pub(super) struct Source<'a> {
    pub app: &'a App,
    pub instance: &'a Instance,
    pub client: Client<'a>,
}

impl<'a> Source<'a> {
    pub fn new(app: &'a App, config: &'a Config, instance: &'a Instance) -> Source<'a> {
        Source { app, instance, client: Client { api: &instance.api, masker: &config.masker } }
    }

    pub fn slug(&self) -> &str {
        self.instance.name.slug()
    }

    /// Stores what an execution of the subject's workflow makes of its letter.
    pub async fn take(&self, subject_id: i64, seen: &Sighting) -> Result<()> {
        let mut ledger = Ledger::begin(self.app).await?;
        let slot = ledger.by_id(subject_id).await?;
        Intake::new(self.slug()).take(&mut ledger, slot, seen).await?;
        ledger.commit().await
    }

    /// Nothing, if n8n no longer has it.
    async fn read(&self, id: u64) -> std::result::Result<Option<Sighting>, Halt> {
        let text = self.client.execution_text(id, true).await?;
        let record = text.as_deref().and_then(Record::parse).filter(|record| !record.is_test());
        Ok(record.map(|record| record.sighting(None, self.client.masker, self.app.clock.now())))
    }

    /// Reads a good run's data, to see whether it did the work of one of its workflow's letters.
    pub async fn read_good_run(&self, run: &GoodRun) -> std::result::Result<(), Halt> {
        let seen = self.read(run.execution_id as u64).await?;
        let mut ledger = Ledger::begin(self.app).await?;
        if let Some(seen) = seen.filter(|seen| seen.end == End::Success) {
            let slot = ledger.by_id(run.subject_id).await?;
            Intake::new(self.slug()).take(&mut ledger, slot, &seen).await?;
        }
        ledger.tx.note_good_run(self.slug(), &GoodRun { is_read: true, ..*run }).await?;
        Ok(ledger.commit().await?)
    }

    /// Brings a letter up to date with n8n, so that nothing is sent that has been done. `hidden` are executions that
    /// no list shows. Gives the id of an execution that is doing the letter's work at this moment.
    pub async fn look(
        &self,
        letter: &Letter,
        execution: &Execution,
        hidden: Vec<Listed>,
    ) -> std::result::Result<Option<u64>, Halt> {
        let mut db = self.app.store.read().await?;
        let settled = db.memory_of(self.slug()).await?.1.cursor.map_or(0, |cursor| cursor.settled());
        let mut own: HashSet<_> = db.executions_of(letter.id, &execution.workflow_id).await?.into_iter().collect();
        let watches = letter.watch_until.is_some();
        let mut good_runs = if watches { db.good_runs(self.slug()).await? } else { Vec::new() };
        drop(db);
        good_runs.retain(|run| run.subject_id == letter.subject_id);

        let mut under_way = None;
        for listed in self.recent(execution, settled, hidden).await? {
            let is_retry = listed.retry_of.is_some_and(|retried| own.contains(&retried));
            let may_repeat = listed.retry_of.is_none() && listed.mode != Mode::Manual && listed.id > execution.id;
            // A poll notes a good run only if the letter is there by then.
            let is_unknown = listed.id > settled || listed.ended_at() <= Some(letter.first_failed_at);
            let now = self.app.clock.now();
            let seen = match listed.status {
                _ if own.contains(&listed.id) => continue,
                _ if is_retry && !listed.has_ended() => {
                    under_way = Some(listed.id);
                    continue;
                }
                Status::Success if may_repeat && watches => {
                    let execution_id = listed.id as i64;
                    if is_unknown && good_runs.iter().all(|run| run.execution_id != execution_id) {
                        good_runs.push(GoodRun { execution_id, subject_id: letter.subject_id, is_read: false });
                    }
                    continue;
                }
                Status::Success if is_retry || (may_repeat && execution.is_scheduled()) => {
                    Some(sighting_of(&listed, None, None, self.client.masker, now))
                }
                _ if is_retry => self.read(listed.id).await?,
                _ if may_repeat
                    && (watches || execution.is_scheduled())
                    && (listed.id > settled || !listed.has_ended()) =>
                {
                    self.read(listed.id).await?
                }
                _ => continue,
            };
            let Some(seen) = seen.filter(|seen| is_retry || seen.repeats(letter)) else { continue };
            // Only a poll files a schedule's next failure, and until then a retry would be of the one before.
            if seen.end == End::Unfinished || (seen.failed().is_some() && seen.replaces(letter)) {
                under_way = Some(seen.id);
            } else {
                own.insert(seen.id);
                self.take(letter.subject_id, &seen).await?;
            }
        }
        let unread: Vec<_> = good_runs.iter().filter(|run| !run.is_read).collect();
        for run in unread.iter().take(MAX_READS) {
            self.read_good_run(run).await?;
        }
        if unread.len() > MAX_READS {
            return Err(Halt::NotNow("later runs that may have done its work are still being read; try again".into()));
        }
        self.ask_for_unsaved_success(letter, execution, own).await?;
        Ok(under_way)
    }

    /// The workflow's executions that are running, or that a poll may not have taken yet, oldest first.
    async fn recent(
        &self,
        execution: &Execution,
        settled: u64,
        hidden: Vec<Listed>,
    ) -> std::result::Result<Vec<Listed>, Halt> {
        let workflow = ("workflowId", execution.workflow_id.as_str());
        let down_to = settled.max(execution.id);
        // The running come first: one that ends meanwhile is then in both lists, and never in neither.
        let running = self.client.executions(&[workflow, ("status", "running")], execution.id, MAX_BACKLOG).await?;
        let listed = self.client.executions(&[workflow], down_to, MAX_BACKLOG).await?;
        let all = hidden.into_iter().chain(running).chain(listed);
        let by_id: BTreeMap<_, _> =
            all.filter(|each| each.workflow_id == execution.workflow_id).map(|each| (each.id, each)).collect();
        Ok(by_id.into_values().collect())
    }

    /// Where n8n saves no successes, a good retry shows only as a note on the execution that it retried.
    async fn ask_for_unsaved_success(
        &self,
        letter: &Letter,
        execution: &Execution,
        own: HashSet<u64>,
    ) -> std::result::Result<(), Halt> {
        let mut attempts = Vec::from_iter(own);
        attempts.sort_unstable();
        for id in attempts.into_iter().rev().take(ATTEMPTS_ASKED) {
            let text = self.client.execution_text(id, false).await?;
            let record = text.as_deref().and_then(Record::parse);
            let is_own = |record: &Record| {
                record.workflow_id() == execution.workflow_id && execution.may_be(id, record.started_at())
            };
            if let Some(success) = record.filter(is_own).and_then(|record| record.retry_success()) {
                let seen = Sighting::success(success, &execution.workflow_id, Some(id));
                return Ok(self.take(letter.subject_id, &seen).await?);
            }
        }
        Ok(())
    }

    /// The instance's greatest id that a list shows.
    pub async fn newest_id(&self) -> std::result::Result<u64, Halt> {
        Ok(self.client.executions(&[], u64::MAX, 1).await?.first().map_or(0, |newest| newest.id))
    }

    /// Asks for each of these ids, since no list shows a queued job in queue mode, or a waiting one in n8n 1.
    pub async fn by_id(&self, ids: impl Iterator<Item = u64>) -> std::result::Result<Vec<Listed>, Halt> {
        let mut found = Vec::new();
        for id in ids {
            match self.client.look_up(id).await? {
                LookUp::Found(execution) => found.push(execution),
                LookUp::Gone => {}
                LookUp::Refused => return Err(Halt::NotNow(format!("n8n would not show execution {id}"))),
            }
        }
        Ok(found)
    }
}
