//! Recording pings, in groups: whatever has queued gets one read, one write a table and one commit.

mod overtaken;
mod queue;
mod unwritten;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Instant,
};

use self::overtaken::LoneEnds;
pub use self::queue::{Intake, catch_up, note_refused, note_under_way, record, write_next_group};
use super::{
    App, Result, filing,
    ledger::{Ledger, Slot},
};
use crate::{
    domain::{
        incident::Verdict,
        layers::{Defaults, Registration},
        letter::{Filing, Source},
        name::Name,
        run::{MAX_LOG, Outcome, Report, Run, Signal},
        subject::{Origin, Subject},
        text,
        time::Span,
    },
    store::{Counter, runs::NewRun},
};

pub const MAX_SELF_REGISTERED: i64 = 200_000;
/// A ping that has waited longer than this to be written has held its job up.
const HELD_UP: Span = Span(500);
/// How soon after an end a start with its `rid` is taken for that run's own.
const OVERTAKEN_WITHIN: Span = Span::mins(1);
/// For how long after its end a workflow's report can still be a repeat. Its `rid` is n8n's id for the execution, and
/// n8n gives those out again once its database has been restored.
const WORKFLOW_REPEATS_WITHIN: Span = Span::mins(10);

pub struct Ping {
    pub monitor: Name,
    pub report: Report,
    pub letters: Vec<Filing>,
    pub registration: Option<Box<Registration>>,
    /// When its request reached flowwatch, which can be well before it was read.
    pub arrived: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recorded {
    Yes,
    AndCreated,
    UnknownMonitor,
    TooManyMonitors,
}

/// The `fail_on` of a ping's monitor, for a log that must be searched before it is cut.
pub async fn failure_words(app: &App, monitor: &Name) -> Vec<String> {
    let found = async { app.store.read().await?.monitors_named(&[monitor.slug()]).await };
    // If the database is away, the ping is refused when it comes to be written.
    let subject = found.await.unwrap_or_default().remove(monitor.slug());
    subject.map(|subject| subject.rules.fail_on).unwrap_or_default()
}

struct Group<'a, 'p> {
    ledger: Ledger<'a>,
    monitors: HashMap<&'p str, Option<Slot>>,
    /// The last run on record for each monitor and rid in the group.
    ended: HashMap<(i64, String), Run>,
    lone_ends: &'p mut LoneEnds,
    runs: Vec<NewRun>,
    logs: BTreeMap<(i64, i64), String>,
    self_registered: Option<i64>,
    /// Read once a ping changes what is registered.
    defaults: Option<Arc<Defaults>>,
}

async fn write(app: &App, pings: &[&Ping], lone_ends: &mut LoneEnds) -> Result<Vec<Recorded>> {
    let reports: Vec<_> = pings.iter().map(|ping| (ping.monitor.slug(), &ping.report)).collect();
    let mut group = Group::read(Ledger::begin(app).await?, &reports, lone_ends).await?;
    let mut outcomes = Vec::with_capacity(pings.len());
    for ping in pings {
        outcomes.push(group.take(ping).await?);
    }
    group.commit().await?;
    Ok(outcomes)
}

impl<'a, 'p> Group<'a, 'p> {
    /// Reads what is stored for these reports, each of which comes with its monitor's slug.
    async fn read(
        mut ledger: Ledger<'a>,
        reports: &[(&'p str, &Report)],
        lone_ends: &'p mut LoneEnds,
    ) -> Result<Group<'a, 'p>> {
        let mut monitors: HashMap<_, _> = reports.iter().map(|(slug, _)| (*slug, None)).collect();
        for (slug, subject) in ledger.tx.monitors_named(&monitors.keys().copied().collect::<Vec<_>>()).await? {
            if let Some(slot) = monitors.get_mut(slug.as_str()) {
                *slot = Some(ledger.admit(subject));
            }
        }
        let rids = reports.iter().filter_map(|(slug, report)| Some((report.rid.as_deref()?, monitors[slug]?)));
        let rids: Vec<_> = rids.map(|(rid, slot)| (ledger[slot].id, rid)).collect();
        let earlier = ledger.tx.runs_by_rid(&rids).await?.into_iter();
        let ended = earlier.filter_map(|each| Some(((each.subject_id, each.run.rid.clone()?), each.run))).collect();
        Ok(Group {
            ledger,
            monitors,
            ended,
            lone_ends,
            runs: Vec::with_capacity(reports.len()),
            logs: BTreeMap::new(),
            self_registered: None,
            defaults: None,
        })
    }

    async fn commit(mut self) -> Result<()> {
        self.ledger.tx.add_runs(&self.runs).await?;
        self.ledger.tx.add_logs(&self.logs).await?;
        self.ledger.commit().await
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
        if ping.report.signal == Signal::Start && self.lone_ends.claim(self.ledger[slot].id, ping.arrived) {
            // Its run has ended already, so only its log is left to take.
            self.report(slot, &Report { signal: Signal::Log, ..ping.report.clone() }).await?;
        } else if !is_repeat {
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
        let registration = ping.registration.as_deref();
        if let Some(slot) = watched {
            // n8n itself says when a workflow runs.
            let monitor = &self.ledger[slot];
            let changed = registration.filter(|_| monitor.origin != Origin::N8n);
            if let Some(layer) = changed.and_then(|registration| registration.next_layer(&monitor.layers.ping)) {
                let defaults = self.defaults().await?;
                self.ledger[slot].layers.ping = layer;
                self.ledger.merge_layers(slot, &defaults);
            }
            return Ok(Ok((slot, Recorded::Yes)));
        }
        let Some(registration) = registration.filter(|registration| registration.creates) else {
            return Ok(Err(Recorded::UnknownMonitor));
        };
        let registered = match self.self_registered {
            Some(count) => count,
            None => self.ledger.tx.self_registered().await?,
        };
        if registered >= MAX_SELF_REGISTERED {
            return Ok(Err(Recorded::TooManyMonitors));
        }
        self.self_registered = Some(registered + 1);
        let slot = self.ledger.workflow(&ping.monitor).await?;
        let defaults = self.defaults().await?;
        let monitor = &mut self.ledger[slot];
        monitor.name = ping.monitor.to_string();
        monitor.origin = Origin::Ping;
        monitor.layers.ping = registration.first_layer(&monitor.name, &monitor.slug, &defaults);
        self.ledger.merge_layers(slot, &defaults);
        self.monitors.insert(ping.monitor.slug(), Some(slot));
        Ok(Ok((slot, Recorded::AndCreated)))
    }

    async fn defaults(&mut self) -> Result<Arc<Defaults>> {
        if self.defaults.is_none() {
            self.defaults = Some(Arc::new(self.ledger.tx.applied_defaults().await?));
        }
        Ok(self.defaults.clone().unwrap_or_default())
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
        let Subject { rules, state, origin, .. } = &self.ledger[slot];
        if *origin == Origin::N8n && report.at - earlier.ended_at > WORKFLOW_REPEATS_WITHIN {
            return false;
        }
        let outcome = state.monitor.outcome(rules, report, reported);
        // The word that failed the run may have come in a ping to /log, which is not sent again.
        let failed_by_log = !rules.fail_on.is_empty() && earlier.outcome == Outcome::Failure;
        let is_same_exit = report.exit_status.map(i64::from) == earlier.exit_status;
        let outcome = if failed_by_log && is_same_exit { Outcome::Failure } else { outcome };
        report.repeats(outcome, earlier) && !state.monitor.is_running(report.rid.as_deref())
    }

    async fn report(&mut self, slot: Slot, report: &Report) -> Result<()> {
        let subject = &mut self.ledger[slot];
        let subject_id = subject.id;
        let number = subject.state.runs.count + 1;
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
        let config = self.ledger.config.clone();
        let verdict = self.ledger[slot].learn_from_ping(&new.run, verdict, config.calendar());
        if let Some(rid) = &report.rid {
            self.ended.insert((subject_id, rid.clone()), new.run.clone());
        } else if new.run.duration_ms.is_none() {
            self.lone_ends.add(subject_id);
        }
        let now = self.ledger.now;
        if now - report.at > HELD_UP {
            let subject = &mut self.ledger[slot];
            subject.state.monitor.held_up_until(&subject.rules, now);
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
