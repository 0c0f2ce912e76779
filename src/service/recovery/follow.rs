//! What follows each poll: reading the good runs that letters wait for, looking for replays that have left no trace,
//! and resolving the errors that are over.

use std::time::{Duration, Instant};

use super::{Halt, look::Source};
use crate::{
    config::{Config, Instance},
    domain::{
        letter::{Execution, Letter, Sent, Status},
        time::Span,
    },
    n8n::recovery::retry::Definition,
    service::{App, Result, ledger::Ledger, letters, replay},
    store::executions::GoodRun,
};

/// The next poll waits for this, so the rest is left until after that.
const TIME_ALLOWED: Duration = Duration::from_secs(3);
/// The most ids that are asked for in the search for one replay's execution.
const MAX_SEARCH: u64 = 200;
/// How far above the newest listed execution a hidden one is looked for.
const BEYOND_NEWEST: u64 = 10;

/// What a search has shown of a replay.
enum Finding {
    Running(u64),
    NeverArrived,
    NoTrace,
}

pub async fn after_poll(app: &App, config: &Config, instance: &Instance) -> Result<()> {
    let source = Source::new(app, config, instance);
    // The next poll says so if n8n cannot be reached, and all this is tried again after it.
    if let Err(Halt::Own(error)) = source.follow().await {
        return Err(error);
    }
    if !app.store.read().await?.errors_that_are_over(source.slug()).await?.is_empty() {
        let mut ledger = Ledger::lead(app).await?;
        let over = ledger.tx.errors_that_are_over(source.slug()).await?;
        ledger.tx.resolve_by_themselves(&over, ledger.now).await?;
        ledger.commit().await?;
    }
    Ok(())
}

/// Reads one good run ahead of its turn. If n8n does not show it now, it is read after the poll with the others.
pub async fn read_good_run(app: &App, config: &Config, instance: &Instance, run: &GoodRun) -> Result<()> {
    match Source::new(app, config, instance).read_good_run(run).await {
        Err(Halt::Own(error)) => Err(error),
        _ => Ok(()),
    }
}

impl Source<'_> {
    async fn follow(&self) -> std::result::Result<(), Halt> {
        let began = Instant::now();
        let in_time = || began.elapsed() < TIME_ALLOWED;
        let mut db = self.app.store.read().await?;
        let good_runs = db.good_runs(self.slug()).await?;
        let unsettled = db.unsettled_letters().await?;
        drop(db);
        for letter in unsettled.iter().take_while(|_| in_time()) {
            let execution = letter.execution.as_ref().filter(|execution| execution.instance == self.slug());
            let is_due =
                |sent: &&Sent| !(sent.look_at - Sent::LOOK_AFTER..sent.look_at).contains(&self.app.clock.now());
            if let Some((execution, sent)) = execution.and_then(|it| Some((it, it.sent.as_ref().filter(is_due)?))) {
                match self.search(letter, execution, sent).await {
                    Ok(finding) => self.conclude(letter.id, sent, finding).await?,
                    Err(Halt::Own(error)) => return Err(error.into()),
                    // One letter that n8n will not speak of must not hold up the others.
                    Err(_) => {}
                }
            }
        }
        for run in good_runs.iter().filter(|run| !run.is_read).take_while(|_| in_time()) {
            if let Err(Halt::Own(error)) = self.read_good_run(run).await {
                return Err(error.into());
            }
        }
        if !good_runs.is_empty() {
            let mut ledger = Ledger::lead(self.app).await?;
            let settled = ledger.tx.memory_of(self.slug()).await?.1.cursor.map_or(0, |cursor| cursor.settled());
            ledger.tx.forget_good_runs(self.slug(), settled).await?;
            ledger.commit().await?;
        }
        Ok(())
    }

    async fn search(&self, letter: &Letter, execution: &Execution, sent: &Sent) -> std::result::Result<Finding, Halt> {
        let last = self.newest_id().await? + BEYOND_NEWEST;
        let is_thorough = last <= sent.after + MAX_SEARCH;
        let ids = sent.running_as.map_or(sent.after + 1..=last.min(sent.after + MAX_SEARCH), |id| id..=id);
        let hidden = self.by_id(ids).await?;
        if let Some(id) = self.look(letter, execution, hidden).await? {
            return Ok(Finding::Running(id));
        }
        let workflow = self.client.workflow_text(&execution.workflow_id).await?;
        let own_setting = workflow.as_deref().and_then(Definition::parse).and_then(Definition::saves_successes);
        let by_default = self.app.store.read().await?.memory_of(self.slug()).await?.1.saves_successes;
        let would_show = is_thorough && own_setting.unwrap_or(by_default);
        Ok(if would_show && !sent.arrived { Finding::NeverArrived } else { Finding::NoTrace })
    }

    async fn conclude(&self, id: i64, sent: &Sent, finding: Finding) -> Result<()> {
        let mut ledger = Ledger::lead(self.app).await?;
        let now = ledger.now;
        let is_unsettled = |letter: &Letter| matches!(letter.status, Status::Replaying | Status::Uncertain);
        let Some(mut letter) = ledger.tx.letter(id).await?.filter(is_unsettled) else { return Ok(()) };
        // The search itself may have settled it.
        let Some(execution) = letter.execution.as_mut().filter(|it| it.sent.as_ref() == Some(sent)) else {
            return Ok(());
        };
        execution.sent = None;
        let entry = match finding {
            Finding::Running(id) => {
                let look_at = now + Sent::LOOK_AFTER;
                execution.sent = Some(Sent { arrived: true, running_as: Some(id), look_at, ..sent.clone() });
                letter.set_status(Status::Replaying, now);
                None
            }
            Finding::NeverArrived => {
                letter.set_status(Status::Waiting, now);
                Some(letter.entry("not sent", "n8n started no execution for it", now))
            }
            Finding::NoTrace => {
                let why = "n8n shows no execution for it, and may not save those that succeed";
                Some(replay::make_uncertain(&mut ledger, &mut letter, why).await?)
            }
        };
        letters::save(&mut ledger, letter, Vec::from_iter(entry), Span::ZERO).await?;
        ledger.commit().await
    }
}
