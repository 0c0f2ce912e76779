//! One poll of an n8n instance: fetch, find the workflows, take their executions, and judge what is left.
//! Each step commits with the instance's memory, so a poll that is cut short is carried on by the next.

mod discovery;
mod judging;
mod runs;
mod tuning;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    App, Error, Result,
    ledger::{Ledger, Slot},
};
use crate::{
    config::{Config, Instance, Tuning},
    domain::{
        alert::{Alert, Event},
        check::Value,
        error::Failure,
        incident::{Kind, Trouble, Verdict},
        subject::{Origin, Subject},
        text,
        time::{Span, Time, Zone},
    },
    n8n::{
        client::{Client, Unreachable},
        history::{self, History},
        memory::{Cursor, MAX_BACKLOG, Memory, News},
        workflow::Workflow,
    },
    source::Reading,
    store,
};

/// How long until the instance's zone, which a restart of n8n can change, is read from a run again.
const ZONE_KEEPS: Span = Span::mins(10);

/// What ends a poll early.
enum Stop {
    Unreachable(Unreachable),
    Own(Error),
}

impl From<Unreachable> for Stop {
    fn from(why: Unreachable) -> Stop {
        Stop::Unreachable(why)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Own(error)
    }
}

impl From<store::Error> for Stop {
    fn from(error: store::Error) -> Stop {
        Stop::Own(error.into())
    }
}

struct Poll<'a> {
    app: &'a App,
    config: &'a Config,
    instance: &'a Instance,
    client: Client<'a>,
    began: Time,
    serial: i64,
    memory: Memory,
    cursor: Cursor,
    /// By id, as are `tunings` and `monitors`.
    workflows: BTreeMap<String, Workflow>,
    tunings: HashMap<String, &'a Tuning>,
    /// The watched ones, as they were when they were last read.
    monitors: HashMap<String, Subject>,
}

/// Polls, and gives what that shows of the instance itself.
pub async fn poll(app: &App, config: &Config, instance: &Instance) -> Result<Reading> {
    let (serial, memory) = app.store.read().await?.memory_of(instance.name.slug()).await?;
    let poll = Poll {
        app,
        config,
        instance,
        client: Client { api: &instance.api, masker: &config.masker },
        began: app.clock.now(),
        serial,
        cursor: memory.cursor.clone().unwrap_or_default(),
        memory,
        workflows: BTreeMap::new(),
        tunings: HashMap::new(),
        monitors: HashMap::new(),
    };
    match poll.run().await {
        Ok(reading) => Ok(reading),
        Err(Stop::Own(error)) => Err(error),
        Err(Stop::Unreachable(why)) => {
            let trouble = Trouble::new(Kind::Unreachable, "an answer from n8n's API", why.0);
            let note = "Its workflows are not judged until it answers again.".to_owned();
            Ok(Reading { value: Value::Nothing, verdict: Verdict::Unwell(trouble.note(note)) })
        }
    }
}

impl Poll<'_> {
    async fn run(mut self) -> std::result::Result<Reading, Stop> {
        self.fetch_workflows().await?;
        let history = match self.memory.cursor {
            Some(_) => None,
            None => Some(History::fetch(&self.client, &self.workflows, self.began).await?),
        };
        if let Some(history) = &history {
            self.cursor = Cursor::after(&history.listed);
        }
        let news = self.cursor.fetch(&self.client).await?;
        for executions in history.iter().map(|history| &history.listed).chain([&news.ended]) {
            self.memory.saves_successes |= history::shows_successes(executions, &self.workflows);
            let is_recent = self.memory.zone_read_at.is_some_and(|at| (at..at + ZONE_KEEPS).contains(&self.began));
            if self.instance.timezone.is_none()
                && !is_recent
                && let Some(zone) = history::learn_zone(&self.client, executions, &self.workflows).await?
            {
                (self.memory.zone, self.memory.zone_read_at) = (Some(zone), Some(self.began));
            }
        }
        self.discover(history, &news).await?;
        self.take_runs(&news.ended).await?;
        self.finish(&news).await
    }

    async fn fetch_workflows(&mut self) -> std::result::Result<(), Stop> {
        self.workflows = self.client.workflows().await?;
        let linked = self.app.store.read().await?.workflows_of(self.instance.name.slug()).await?;
        // Pages go by offset, so a change between two can hide a workflow that is still there.
        for each in linked.into_iter().filter(|each| each.subject.origin == Origin::N8n) {
            if !self.workflows.contains_key(&each.workflow_id) {
                let found = self.client.workflow(&each.workflow_id).await?;
                self.workflows.extend(found.map(|workflow| (each.workflow_id, workflow)));
            }
        }
        Ok(())
    }

    async fn finish(mut self, news: &News) -> std::result::Result<Reading, Stop> {
        let mut ledger = Ledger::lead(self.app).await?;
        self.take_unmatched_reports(&mut ledger, &news.unfinished).await?;
        self.judge(&mut ledger, &news.unfinished).await?;
        if news.overflowed {
            let why = format!("Over {MAX_BACKLOG} ended between two polls. The oldest were passed over.");
            self.announce(&mut ledger, self.notice("has more executions than can be read").section("", [why]));
        }
        self.cursor.settle();
        let missed = std::mem::take(&mut self.memory.missed);
        self.commit(ledger).await?;
        let seen = match missed.len() {
            0 => "n8n answers, and no scheduled run was missed".into(),
            count => format!(
                "n8n answers. It does not make up missed runs, so these are judged on their next: {}",
                text::first_of(missed, 20, count).join(", ")
            ),
        };
        let active = self.workflows.values().filter(|workflow| workflow.active).count();
        Ok(Reading { value: Value::Whole(active as i64), verdict: Verdict::Well(seen) })
    }

    /// The zone of the workflows that set none.
    fn zone(&self) -> Option<&Zone> {
        self.instance.timezone.as_ref().or(self.memory.zone.as_ref())
    }

    /// Whether n8n may be keeping the workflow's successes out of its list.
    fn hides_successes(&self, workflow: &Workflow) -> bool {
        !workflow.settings.saves_successes.unwrap_or(self.memory.saves_successes)
    }

    async fn read_monitors(&mut self, ledger: &mut Ledger<'_>) -> Result<()> {
        ledger.flush().await?;
        let linked = ledger.tx.workflows_of(self.instance.name.slug()).await?.into_iter();
        let watched: Vec<_> = linked.filter(|each| each.subject.origin == Origin::N8n).collect();
        let renamed = watched.iter().filter_map(|each| {
            let slug = self.workflows.get(&each.workflow_id)?.name.slug();
            (slug != each.own_slug).then_some((each.subject.id, slug))
        });
        ledger.tx.name_workflows(&renamed.collect::<Vec<_>>()).await?;
        self.monitors = watched.into_iter().map(|each| (each.workflow_id, each.subject)).collect();
        Ok(())
    }

    fn notice(&self, what: &str) -> Alert {
        let (name, now) = (&self.instance.name, self.app.clock.now());
        Alert { subject: Some(name.to_string()), ..Alert::new(Event::Notice, "n8n", format!("{name} {what}"), now) }
    }

    fn announce(&self, ledger: &mut Ledger<'_>, alert: Alert) {
        ledger.post(self.config.routes.top(), alert);
    }

    /// Fails if another node has polled meanwhile, or the configuration has been replaced.
    async fn commit(&mut self, mut ledger: Ledger<'_>) -> Result<()> {
        self.memory.cursor = Some(self.cursor.clone());
        let is_current = std::ptr::eq(&*ledger.config, self.config);
        if !is_current || !ledger.tx.save_memory(self.instance.name.slug(), self.serial, &self.memory).await? {
            return Err(Error::NotLeading);
        }
        self.serial += 1;
        ledger.commit().await
    }
}

/// Stores a subject that was read in this transaction, if it has changed since it was `before`.
fn keep(ledger: &mut Ledger<'_>, before: &Subject, after: Subject) {
    if *before != after {
        let slot = ledger.admit(before.clone());
        ledger[slot] = after;
    }
}

/// The subject of each failure: by n8n's id for its workflow where a poll has found that, else by its name.
pub(super) async fn subjects_of(ledger: &mut Ledger<'_>, failures: &[Failure]) -> Result<Vec<Slot>> {
    let ids: BTreeSet<_> = failures.iter().filter_map(|failure| failure.workflow_id.as_deref()).collect();
    let (mut linked, mut slots) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for each in ledger.tx.workflows_with_ids(&Vec::from_iter(ids)).await? {
        linked.entry(Some(each.workflow_id)).or_default().push(ledger.admit(each.subject));
    }
    for failure in failures {
        let likeness = |subject: &Subject| {
            let page = subject.rules.n8n.as_ref().map(|link| &link.url);
            let same_editor = page.zip(failure.url.as_ref()).is_some_and(|(page, url)| url.starts_with(page));
            (same_editor, subject.is_watched(), subject.name == failure.workflow.as_str())
        };
        let candidates = linked.get(&failure.workflow_id).into_iter().flatten();
        slots.push(match candidates.max_by_key(|slot| likeness(&ledger[**slot])) {
            Some(slot) => *slot,
            None => ledger.workflow_in_batch(&failure.workflow).await?,
        });
    }
    Ok(slots)
}
