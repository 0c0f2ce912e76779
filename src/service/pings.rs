//! Recording pings, in groups: whatever has queued gets one read, one write a table and one commit.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, mpsc, oneshot};

use super::{
    App, Error, Result, filing,
    ledger::{Ledger, Slot},
};
use crate::{
    domain::{
        incident::Verdict,
        letter::{Filing, Source},
        name::Name,
        rules::Rules,
        run::{MAX_LOG, Outcome, Report, Run, Signal},
        subject::{Declaration, Origin, Subject, Type},
        text,
        time::Span,
    },
    store::{Counter, runs::NewRun},
};

pub const MAX_SELF_REGISTERED: i64 = 200_000;
/// More than there can be connections. The bytes of the bodies are bounded where they are read.
const QUEUE: usize = 8192;
const MAX_GROUP: usize = 1024;
/// How long a ping waits for its commit before it is told to try again.
const PATIENCE: Duration = Duration::from_millis(4500);
/// How soon after an end a start with its `rid` is taken for that run's own.
const OVERTAKEN_WITHIN: Span = Span::mins(1);

pub struct Ping {
    pub monitor: Name,
    pub report: Report,
    pub letters: Vec<Filing>,
    pub registration: Option<Box<Registration>>,
    /// When its request reached flowwatch, which can be well before it was read.
    pub arrived: Instant,
}

/// The rules that a ping asks for, should no file define its monitor.
pub struct Registration {
    pub rules: Rules,
    /// Whether they also replace those of a monitor that has registered itself before.
    pub updates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recorded {
    Yes,
    AndCreated,
    UnknownMonitor,
    TooManyMonitors,
}

/// With no ping, it only waits for those ahead of it.
type Queued = (Option<Ping>, oneshot::Sender<Result<Recorded>>);

pub(super) struct Intake {
    sender: mpsc::Sender<Queued>,
    receiver: Mutex<mpsc::Receiver<Queued>>,
}

impl Intake {
    pub fn new() -> Intake {
        let (sender, receiver) = mpsc::channel(QUEUE);
        Intake { sender, receiver: Mutex::new(receiver) }
    }

    async fn pass(&self, ping: Option<Ping>) -> Result<Recorded> {
        let (answer, answered) = oneshot::channel();
        let unavailable = |why: &str| Error::Unavailable(why.into());
        self.sender.try_send((ping, answer)).map_err(|_| unavailable("too many pings are waiting to be written"))?;
        let outcome = tokio::time::timeout(PATIENCE, answered).await.ok().and_then(|outcome| outcome.ok());
        outcome.ok_or_else(|| unavailable("the database did not answer in time"))?
    }
}

/// Returns once the ping is on disk.
pub async fn record(app: &App, ping: Ping) -> Result<Recorded> {
    app.intake.pass(Some(ping)).await
}

/// The `fail_on` of a ping's monitor, for a log that must be searched before it is cut.
pub async fn failure_words(app: &App, monitor: &Name) -> Vec<String> {
    let found = async { app.store.read().await?.monitors_named(&[monitor.slug()]).await };
    // If the database is away, the ping is refused when it comes to be written.
    let subject = found.await.unwrap_or_default().remove(monitor.slug());
    subject.map(|subject| subject.rules.fail_on).unwrap_or_default()
}

/// Returns once every ping that has arrived so far is on disk.
pub(super) async fn catch_up(app: &App) -> Result<()> {
    app.intake.pass(None).await.map(drop)
}

/// Waits up to `idle` for pings, then writes and answers all that have queued.
pub async fn write_next_group(app: &App, idle: Duration) {
    let mut queued = Vec::new();
    let mut receiver = app.intake.receiver.lock().await;
    tokio::time::timeout(idle, receiver.recv_many(&mut queued, MAX_GROUP)).await.ok();
    let pings: Vec<_> = queued.iter().filter_map(|(ping, _)| ping.as_ref()).collect();
    let mut outcomes = if pings.is_empty() { Ok(Vec::new()) } else { write(app, &pings).await }.map(Vec::into_iter);
    if let Err(error) = &outcomes {
        app.health.set_database_trouble(Some(error.to_string()));
    }
    for (ping, answer) in queued {
        let outcome = outcomes.as_mut().map(|outcomes| ping.and_then(|_| outcomes.next()).unwrap_or(Recorded::Yes));
        answer.send(outcome.map_err(|error| error.clone())).ok();
    }
}

struct Group<'a, 'p> {
    ledger: Ledger<'a>,
    monitors: HashMap<&'p str, Option<Slot>>,
    /// The last run on record for each monitor and rid in the group.
    ended: HashMap<(i64, String), Run>,
    runs: Vec<NewRun>,
    logs: BTreeMap<(i64, i64), String>,
    self_registered: Option<i64>,
}

async fn write(app: &App, pings: &[&Ping]) -> Result<Vec<Recorded>> {
    let mut group = Group::read(Ledger::begin(app).await?, pings).await?;
    let mut outcomes = Vec::with_capacity(pings.len());
    for ping in pings {
        outcomes.push(group.take(ping).await?);
    }
    group.ledger.tx.add_runs(&group.runs).await?;
    group.ledger.tx.add_logs(&group.logs).await?;
    group.ledger.commit().await?;
    Ok(outcomes)
}

impl<'a, 'p> Group<'a, 'p> {
    async fn read(mut ledger: Ledger<'a>, pings: &[&'p Ping]) -> Result<Group<'a, 'p>> {
        let mut monitors: HashMap<_, _> = pings.iter().map(|ping| (ping.monitor.slug(), None)).collect();
        for (slug, subject) in ledger.tx.monitors_named(&monitors.keys().copied().collect::<Vec<_>>()).await? {
            if let Some(slot) = monitors.get_mut(slug.as_str()) {
                *slot = Some(ledger.admit(subject));
            }
        }
        let rid = |ping: &&'p Ping| {
            ping.report.rid.as_deref().and_then(|rid| Some((ledger[monitors[ping.monitor.slug()]?].id, rid)))
        };
        let rids: Vec<_> = pings.iter().filter_map(rid).collect();
        let earlier = ledger.tx.runs_by_rid(&rids).await?.into_iter();
        let ended = earlier.filter_map(|each| Some(((each.subject_id, each.run.rid.clone()?), each.run))).collect();
        Ok(Group {
            ledger,
            monitors,
            ended,
            runs: Vec::with_capacity(pings.len()),
            logs: BTreeMap::new(),
            self_registered: None,
        })
    }

    async fn take(&mut self, ping: &'p Ping) -> Result<Recorded> {
        let (slot, recorded) = match self.monitor_of(ping).await? {
            Ok(found) => found,
            Err(refusal) => {
                self.ledger.tx.note_stranger(ping.monitor.slug(), self.ledger.now).await?;
                return Ok(refusal);
            }
        };
        let is_repeat = self.is_repeat(slot, &ping.report);
        if !is_repeat {
            self.report(slot, &ping.report).await?;
        }
        if !ping.letters.is_empty() {
            let again = |filing: &Filing| Filing { source: Source::Repeat, ..filing.clone() };
            let repeated: Vec<_> = ping.letters.iter().filter(|_| is_repeat).map(again).collect();
            let letters = if is_repeat { &repeated } else { &ping.letters };
            filing::file(&mut self.ledger, letters.iter().map(|filing| (slot, filing)).collect()).await?;
        }
        self.ledger.tell(slot).await?;
        Ok(recorded)
    }

    /// Finds the ping's monitor, registering or updating it as the ping asks.
    async fn monitor_of(&mut self, ping: &'p Ping) -> Result<std::result::Result<(Slot, Recorded), Recorded>> {
        let watched = self.monitors[ping.monitor.slug()].filter(|slot| self.ledger[*slot].is_watched());
        let Some(Registration { rules, updates }) = ping.registration.as_deref() else {
            return Ok(watched.map(|slot| (slot, Recorded::Yes)).ok_or(Recorded::UnknownMonitor));
        };
        let declared = || Declaration { of_type: Type::Monitor, name: ping.monitor.clone(), rules: rules.clone() };
        if let Some(slot) = watched {
            let Subject { origin, rules: old, .. } = &self.ledger[slot];
            let is_new = old.schedule != rules.schedule || rules.grace.is_some_and(|grace| old.grace != Some(grace));
            if *updates && *origin == Origin::Ping && is_new {
                self.ledger.declare(slot, &declared(), Origin::Ping);
            }
            return Ok(Ok((slot, Recorded::Yes)));
        }
        let registered = match self.self_registered {
            Some(count) => count,
            None => self.ledger.tx.self_registered().await?,
        };
        if registered >= MAX_SELF_REGISTERED {
            return Ok(Err(Recorded::TooManyMonitors));
        }
        self.self_registered = Some(registered + 1);
        let slot = self.ledger.workflow(&ping.monitor).await?;
        self.ledger.declare(slot, &declared(), Origin::Ping);
        self.monitors.insert(ping.monitor.slug(), Some(slot));
        Ok(Ok((slot, Recorded::AndCreated)))
    }

    /// The monitor's last run with this report's `rid`.
    fn earlier_run(&self, slot: Slot, report: &Report) -> Option<&Run> {
        let subject = &self.ledger[slot];
        // Whatever is on record for a monitor with no runs belonged to a deleted one.
        self.ended.get(&(subject.id, report.rid.clone()?)).filter(|_| subject.state.runs.count > 0)
    }

    /// Whether this end has come before, with no new start since.
    fn is_repeat(&self, slot: Slot, report: &Report) -> bool {
        let (Signal::End(reported), Some(earlier)) = (report.signal, self.earlier_run(slot, report)) else {
            return false;
        };
        let Subject { rules, state, .. } = &self.ledger[slot];
        let outcome = state.monitor.outcome(rules, report, reported);
        // The word that failed the run may have come in a ping to /log, which is not sent again.
        let failed_by_log = !rules.fail_on.is_empty() && earlier.outcome == Outcome::Failure;
        let is_same_exit = report.exit_status.map(i64::from) == earlier.exit_status;
        let outcome = if failed_by_log && is_same_exit { Outcome::Failure } else { outcome };
        report.repeats(outcome, earlier) && !state.monitor.is_running(report.rid.as_deref())
    }

    async fn report(&mut self, slot: Slot, report: &Report) -> Result<()> {
        let subject = &mut self.ledger[slot];
        let (subject_id, number) = (subject.id, subject.state.runs.count + 1);
        if !report.log.is_empty() {
            subject.state.monitor.add_log(&report.log);
            let log = self.logs.entry((subject_id, number)).or_default();
            *log =
                text::tail(&format!("{log}{}{}", if log.is_empty() { "" } else { "\n" }, report.log), MAX_LOG).into();
        }
        subject.state.monitor.search_log(&subject.rules, report);
        match report.signal {
            Signal::End(reported) => return self.end(slot, report, reported).await,
            // n8n itself says when a workflow's run starts.
            Signal::Start if subject.origin != Origin::N8n => self.start(slot, report),
            Signal::Start | Signal::Log => {}
        }
        Ok(())
    }

    /// Two pings that wait together, as they do while flowwatch is frozen, can be read in either order.
    fn start(&mut self, slot: Slot, report: &Report) {
        let lacks_this_start = |run: &Run| run.duration_ms.is_none() && report.at - run.ended_at <= OVERTAKEN_WITHIN;
        let is_overtaken = self.earlier_run(slot, report).is_some_and(lacks_this_start);
        let monitor = &mut self.ledger[slot].state.monitor;
        match report.rid.as_deref() {
            Some(rid) if is_overtaken => monitor.start_overtaken(rid, report.at),
            rid => monitor.start(rid, report.at),
        }
    }

    async fn end(&mut self, slot: Slot, report: &Report, reported: Outcome) -> Result<()> {
        let subject = &mut self.ledger[slot];
        let subject_id = subject.id;
        let outcome = subject.state.monitor.outcome(&subject.rules, report, reported);
        if subject.origin == Origin::N8n {
            // The next poll joins it to its execution.
            subject.state.monitor.forget_failing_line();
            let judged = Report { signal: Signal::End(outcome), ..report.clone() };
            return Ok(self.ledger.tx.hold_report(subject_id, &judged).await?);
        }
        let (new, verdict) = end_run(&mut self.ledger, slot, report, outcome).await?;
        if let Some(rid) = &report.rid {
            self.ended.insert((subject_id, rid.clone()), new.run.clone());
        }
        self.runs.push(new);
        self.ledger.judge(slot, verdict).await
    }
}

/// Takes the end of a run. Gives the run to store, and what it shows of its monitor.
pub(super) async fn end_run(
    ledger: &mut Ledger<'_>,
    slot: Slot,
    report: &Report,
    outcome: Outcome,
) -> Result<(NewRun, Verdict)> {
    let id = ledger.tx.next_id(Counter::Run).await?;
    let subject = &mut ledger[slot];
    let open = subject.open_kind();
    let ended = subject.state.monitor.end(&subject.rules, report, outcome, open);
    let previous = subject.state.runs.add(id, ended.problem.is_none());
    let run = Run::new(id, report, outcome, ended.duration, ended.problem);
    Ok((NewRun { subject_id: subject.id, previous, number: subject.state.runs.count, run }, ended.verdict))
}
