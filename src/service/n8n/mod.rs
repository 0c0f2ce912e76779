//! One poll of an n8n instance. It fetches a snapshot, hands that to the rules in `n8n::rules`, and stores what they
//! decide. Each step commits with the instance's memory, so a poll that is cut short is carried on by the next.

mod discovery;
mod fetching;
mod figures;
mod judging;
mod learning;
mod letters;
mod publishing;
mod reports;
mod runs;
mod tuning;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use super::{
    App, Error, Result,
    ledger::{Ledger, Slot},
};
use crate::{
    config::{Config, Instance, Tuning},
    domain::{
        alert::{Alert, AlertKind, Event},
        check::Value,
        error::Failure,
        incident::{Kind, Trouble, Verdict},
        learning::sampling::Fetched,
        subject::{Origin, Subject},
        text,
        time::Time,
    },
    n8n::{
        catalog::Workflows,
        client::{Client, Unreachable},
        cursor::Cursor,
        fetch::{Cache, MAX_BACKLOG, Snapshot},
        memory::Memory,
        rules::Watch,
        workflow::Workflow,
    },
    source::Reading,
    store::{self, n8n::Linked},
};

/// What ends a poll early.
enum Stop {
    Unreachable(Unreachable),
    Own(Error),
}

type Step<T> = std::result::Result<T, Stop>;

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
    /// How often the memory has been saved.
    serial: i64,
    memory: Memory,
    cursor: Cursor,
    workflows: Arc<Workflows>,
    /// By the workflow's id, as are `monitors`.
    tunings: HashMap<String, &'a Tuning>,
    /// The watched ones, as they were when they were last read.
    monitors: HashMap<String, Subject>,
    /// Whether it has taken an execution.
    made_progress: bool,
    /// The green runs whose data it has read, for learning.
    fetched: Fetched,
}

/// Polls, and gives what that shows of the instance itself.
pub async fn poll(app: &App, config: &Config, instance: &Instance) -> Result<Reading> {
    let mut cache = instance.cache.lock().await;
    let began = app.clock.now();
    if cache.stay_away.as_ref().is_some_and(|time| time.contains(&began)) {
        return Ok(Reading { value: active_count(&cache.catalog.workflows), verdict: Verdict::Unchanged });
    }
    let (serial, memory) = app.store.read().await?.memory_of(instance.name.slug()).await?;
    let mut poll = Poll {
        app,
        config,
        instance,
        client: Client { api: &instance.api, masker: &config.masker },
        began,
        serial,
        cursor: memory.cursor.clone().unwrap_or_default(),
        memory,
        workflows: cache.catalog.workflows.clone(),
        tunings: HashMap::new(),
        monitors: HashMap::new(),
        made_progress: false,
        fetched: Fetched::new(),
    };
    let fault = match poll.run(&mut cache).await {
        Ok(verdict) => return Ok(Reading { value: active_count(&poll.workflows), verdict }),
        Err(Stop::Own(error)) => return Err(error),
        Err(Stop::Unreachable(fault)) => fault,
    };
    cache.stay_away = fault.retry_after.map(|wait| began..app.clock.now() + wait);
    if fault.retry_after.is_some() && poll.made_progress {
        return Ok(Reading { value: active_count(&poll.workflows), verdict: Verdict::Well("n8n answers".into()) });
    }
    let trouble = Trouble::new(Kind::Unreachable, "an answer from n8n's API", fault.why);
    let note =
        "Its workflows are not judged until it answers again. If n8n itself is down, webhooks are being refused."
            .to_owned();
    Ok(Reading { value: Value::Nothing, verdict: Verdict::Unwell(trouble.note(note)) })
}

fn active_count(workflows: &Workflows) -> Value {
    Value::Whole(workflows.values().filter(|workflow| workflow.active).count() as i64)
}

impl Poll<'_> {
    async fn run(&mut self, cache: &mut Cache) -> Step<Verdict> {
        let (history, snapshot) = self.fetch(cache).await?;
        self.discover(history.as_ref(), &snapshot).await?;
        self.take_runs(&snapshot.ended, cache).await?;
        if cache.catalog.read_at == Some(self.began) {
            self.find_unsaved_retries().await?;
        }
        let verdict = self.finish(&snapshot).await?;
        self.learn().await?;
        super::recovery::after_poll(self.app, self.config, self.instance).await?;
        Ok(verdict)
    }

    async fn finish(&mut self, snapshot: &Snapshot) -> Result<Verdict> {
        let mut ledger = Ledger::lead(self.app).await?;
        self.take_unmatched_reports(&mut ledger, snapshot).await?;
        self.judge(&mut ledger, snapshot).await?;
        if snapshot.overflowed {
            let why = format!("Over {MAX_BACKLOG} ended between two polls. The oldest were passed over.");
            self.announce(&mut ledger, self.notice("has more executions than can be read").section("", [why]));
        }
        self.cursor.settle(self.began);
        let missed = std::mem::take(&mut self.memory.missed);
        self.commit(ledger).await?;
        let webhooks = "If n8n itself was down, it refused the webhooks that were sent to it meanwhile.";
        Ok(Verdict::Well(match missed.len() {
            0 => format!("n8n answers, and no scheduled run was missed\n{webhooks}"),
            count => format!(
                "n8n answers\n{webhooks}\nIt does not make up missed runs, so these are judged on their next:\n• {}",
                text::first_of(missed, 20, count).join("\n• ")
            ),
        }))
    }

    /// What the rules may know of a workflow.
    fn watch<'w>(&'w self, workflow: &'w Workflow) -> Watch<'w> {
        Watch {
            workflow,
            tuned: self.tunings.get(&workflow.id).map(|tuning| &tuning.monitor),
            instance_zone: self.instance.timezone.as_ref().or(self.memory.zone.as_ref()),
            instance_saves_successes: self.memory.saves_successes,
            alert_zone: self.config.zone(),
            masker: &self.config.masker,
            now: self.began,
        }
    }

    /// Each workflow that has a monitor, with that monitor.
    fn watched(&self) -> impl Iterator<Item = (&Workflow, &Subject)> {
        self.workflows.values().filter_map(|workflow| Some((workflow, self.monitors.get(&workflow.id)?)))
    }

    fn is_ignored(&self, workflow: &Workflow) -> bool {
        !self.tunings.contains_key(&workflow.id) && self.instance.ignores(workflow)
    }

    fn set_monitors(&mut self, linked: Vec<Linked>) {
        let watched = linked.into_iter().filter(|each| each.subject.origin == Origin::N8n);
        self.monitors = watched.map(|each| (each.workflow_id, each.subject)).collect();
    }

    async fn read_monitors(&mut self, ledger: &mut Ledger<'_>) -> Result<()> {
        ledger.flush().await?;
        let linked = ledger.tx.workflows_of(self.instance.name.slug()).await?;
        let renamed = linked.iter().filter(|each| each.subject.origin == Origin::N8n).filter_map(|each| {
            let slug = self.workflows.get(&each.workflow_id)?.name.slug();
            (slug != each.own_slug).then_some((each.subject.id, slug))
        });
        ledger.tx.name_workflows(&renamed.collect::<Vec<_>>()).await?;
        self.set_monitors(linked);
        Ok(())
    }

    fn notice(&self, what: &str) -> Alert {
        let name = &self.instance.name;
        let now = self.app.clock.now();
        Alert {
            subject: Some(name.to_string()),
            ..Alert::new(Event::Notice, AlertKind::N8n, format!("{name} {what}"), now)
        }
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

/// Groups executions, or what holds them, by their workflow's id.
fn by_workflow<'a, T>(all: impl IntoIterator<Item = &'a T>, id: fn(&T) -> &str) -> HashMap<&'a str, Vec<&'a T>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for each in all {
        groups.entry(id(each)).or_default().push(each);
    }
    groups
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
    let mut linked = HashMap::<_, Vec<_>>::new();
    let mut slots = Vec::new();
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
