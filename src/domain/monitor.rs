//! A monitor's timing: when its next run is due, which runs are open, and what each report or silence means.

mod excuses;

use serde::{Deserialize, Serialize};

use super::{
    counts::Baseline,
    incident::{Kind, Trouble, Verdict},
    is_default,
    redaction::BEFORE_FAILING_LINE,
    rules::Rules,
    run::{self, Outcome, Report, Signal},
    schedule::Schedule,
    text,
    time::{Span, Time, Zone, earliest},
};

/// How many started runs are followed at once.
const MAX_STARTS: usize = 100;
/// How much of the end of a log an alert quotes, in bytes.
const QUOTED_LOG: usize = 1000;
/// How long a ping that has come may take to be read and written.
const AWAITED_FOR: Span = Span::mins(1);

/// A time in which flowwatch could not record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub from: Time,
    pub to: Time,
}

impl Gap {
    /// Anything shorter is not a gap.
    pub const SHORTEST: Span = Span::secs(10);

    pub fn length(self) -> Span {
        self.to - self.from
    }

    pub fn describe(self, zone: &Zone) -> String {
        format!("from {} to {} ({})", zone.show(self.from), zone.show(self.to), self.length().rough())
    }
}

/// A run that has started and not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Start {
    rid: Option<String>,
    first: Time,
    latest: Time,
    /// Already reported as stuck, or excused.
    settled: bool,
    /// No run has ended since, so its time limit stands in for the deadline.
    shields: bool,
    /// Its end has most likely come: just before it, or in a ping that was refused. A new start takes its place.
    #[serde(default, skip_serializing_if = "is_default")]
    overtaken: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Monitor {
    #[serde(skip_serializing_if = "is_default")]
    pub last_run_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_success_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub due_at: Option<Time>,
    /// The deadline has passed and been judged.
    #[serde(skip_serializing_if = "is_default")]
    overdue: bool,
    #[serde(skip_serializing_if = "is_default")]
    starts: Vec<Start>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "Span::stored")]
    good_duration: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    bad_streak: u32,
    #[serde(skip_serializing_if = "is_default")]
    baseline: Baseline,
    /// Set once a gap has excused a run since the last report: no deadline comes before this.
    #[serde(skip_serializing_if = "is_default")]
    excused_until: Option<Time>,
    /// The series of gaps that did so.
    #[serde(skip_serializing_if = "is_default")]
    excused_by: Option<Time>,
    /// When a run was due before and after the clock was last set back, until the next run.
    #[serde(skip_serializing_if = "is_default")]
    rewound: Option<(Time, Time)>,
    /// A gap that excused nothing, for the alert to mention.
    #[serde(skip_serializing_if = "is_default")]
    gap: Option<Gap>,
    /// When a cron monitor's last runs came, which can show a wrong time zone.
    #[serde(skip_serializing_if = "is_default")]
    arrivals: Vec<Time>,
    /// The end of what was logged since the last run ended.
    #[serde(skip_serializing_if = "is_default")]
    log: String,
    /// The first line with a word of `fail_on` that was logged since the last run ended.
    #[serde(skip_serializing_if = "is_default")]
    failing_line: Option<String>,
    /// A ping has come and is still being read or waiting its turn: no deadline comes before this.
    #[serde(skip_serializing_if = "is_default")]
    awaited_until: Option<Time>,
}

/// What the end of a run shows.
pub struct Ended {
    pub duration: Option<Span>,
    pub problem: Option<Kind>,
    pub verdict: Verdict,
}

impl Monitor {
    /// Counts the schedule from `now`, as if a run had just ended.
    pub fn reschedule(&mut self, rules: &Rules, now: Time) {
        self.drop_excused_starts();
        self.due_at = rules.schedule.next(now);
        self.expect_afresh();
    }

    fn expect_afresh(&mut self) {
        self.overdue = false;
        self.excused_until = None;
        self.excused_by = None;
        self.rewound = None;
        self.gap = None;
    }

    /// Judges a late monitor again, with a run due at `due`. Says whether it is still late.
    pub fn stays_late(&mut self, rules: &Rules, due: Option<Time>, now: Time) -> bool {
        self.overdue = due.is_some_and(|due| rules.schedule.deadline(due, rules.grace()) <= now);
        if self.overdue {
            self.due_at = due;
        }
        self.overdue
    }

    /// Ends a pause. Nothing that happened during it is held against the monitor.
    pub fn resume(&mut self, rules: &Rules, now: Time) {
        self.starts.clear();
        self.bad_streak = 0;
        self.reschedule(rules, now);
    }

    /// Drops all that was expected, and keeps the history.
    pub fn stop_watching(&mut self) {
        *self = Monitor { last_run_at: self.last_run_at, last_success_at: self.last_success_at, ..Monitor::default() };
    }

    /// Makes `items` the usual count, so that a further drop is noticed from the next run on.
    pub fn accept_count(&mut self, items: Option<i64>) {
        self.baseline = items.map(Baseline::at).unwrap_or_default();
        self.bad_streak = 0;
    }

    pub fn is_running(&self, rid: Option<&str>) -> bool {
        self.starts.iter().any(|start| start.rid.as_deref() == rid)
    }

    /// When the oldest run started that is still within its time.
    pub fn running_since(&self) -> Option<Time> {
        self.open_starts().map(|start| start.latest).min()
    }

    /// An excused monitor is judged on its next run, which the start of the last must not stand in for.
    fn drop_excused_starts(&mut self) {
        self.starts.retain(|start| !start.settled || self.excused_until.is_none());
    }

    pub fn start(&mut self, rid: Option<&str>, at: Time) {
        self.drop_excused_starts();
        self.starts.retain(|start| !start.overtaken);
        if let Some(start) = self.starts.iter_mut().find(|start| start.rid.as_deref() == rid) {
            start.latest = at;
            return;
        }
        if self.starts.len() >= MAX_STARTS {
            self.starts.retain(|start| !start.settled);
        }
        let shields = !self.starts.iter().any(|start| start.shields);
        if self.starts.len() < MAX_STARTS {
            let rid = rid.map(String::from);
            self.starts.push(Start { rid, first: at, latest: at, settled: false, shields, overtaken: false });
        }
    }

    /// Takes a start that was read after the end of its run. It is never called stuck, and moves no deadline.
    pub fn start_overtaken(&mut self, rid: &str, at: Time) {
        self.starts.retain(|start| !start.overtaken);
        let rid = Some(rid.into());
        self.starts.push(Start { rid, first: at, latest: at, settled: true, shields: false, overtaken: true });
    }

    /// The first line with a word of `fail_on` in the log of the run that `report` belongs to.
    fn failing_line<'a>(&'a self, rules: &Rules, report: &'a Report) -> Option<&'a str> {
        let found_before = self.failing_line.as_deref().or(report.failing_line.as_deref());
        found_before.or_else(|| run::line_with(&rules.fail_on, &report.log))
    }

    /// What a run that ends as `reported` comes to under `ok_exit` and `fail_on`.
    pub fn outcome(&self, rules: &Rules, report: &Report, reported: Outcome) -> Outcome {
        if report.stated_failure.is_some() || self.failing_line(rules, report).is_some() {
            return Outcome::Failure;
        }
        let is_ok_exit = report.exit_status.is_some_and(|status| rules.ok_exit.contains(&status));
        if is_ok_exit { Outcome::Success } else { reported }
    }

    /// Remembers a word of `fail_on` in a ping's log until its run ends.
    pub fn search_log(&mut self, rules: &Rules, report: &Report) {
        self.failing_line = self.failing_line(rules, report).map(|line| text::cut(line.trim(), 300));
    }

    /// Forgets the words of a run that is judged elsewhere, so that they do not fail the next.
    pub fn forget_failing_line(&mut self) {
        self.failing_line = None;
    }

    pub fn add_log(&mut self, log: &str) {
        if !log.is_empty() {
            self.log =
                text::tail(&format!("{}{}\n", self.log, text::tail(log.trim_end(), QUOTED_LOG)), QUOTED_LOG).into();
        }
    }

    /// Takes the end of a run, while an incident of kind `open` is open.
    pub fn end(&mut self, rules: &Rules, report: &Report, outcome: Outcome, open: Option<Kind>) -> Ended {
        let started = self.close_start(report.rid.as_deref());
        // In n8n it is the trigger's firing that meets the schedule, not a run's end.
        if rules.n8n.is_none() {
            self.due_at = rules.schedule.after_run(self.due_at, rules.grace(), report.at);
        }
        self.expect_afresh();
        self.last_run_at = Some(report.at);
        self.awaited_until = None;
        if matches!(rules.schedule, Schedule::Cron(..)) {
            self.arrivals.drain(..self.arrivals.len().saturating_sub(1));
            self.arrivals.push(started.unwrap_or(report.at));
        }
        let duration = started.map(|started| (report.at - started).max(Span::ZERO));
        let trouble = self.judge_run(rules, report, outcome, duration);
        let problem = trouble.as_ref().map(|trouble| trouble.kind);
        let verdict = trouble.map_or(Verdict::Well("a good run".into()), Verdict::Unwell);
        Ended { duration, problem, verdict: verdict.tolerating(rules.tolerate, &mut self.bad_streak, open.is_some()) }
    }

    /// Waits for a ping that has come. It does so once between two runs, so pings that never finish hide nothing.
    pub fn await_report(&mut self, now: Time) {
        self.awaited_until.get_or_insert(now + AWAITED_FOR);
    }

    /// Moves the deadlines as a ping would have that flowwatch refused, and was not ready for until `now`.
    pub fn excuse_refused(&mut self, rules: &Rules, report: &Report, now: Time) {
        let rid = report.rid.as_deref();
        if report.signal == Signal::Start {
            return self.start(rid, now);
        }
        let own = self.start_of(rid).cloned();
        for start in &mut self.starts {
            if rid.is_none() || own.as_ref() == Some(start) {
                start.settled = true;
                start.overtaken = true;
            }
            start.shields = false;
        }
        if !self.overdue {
            self.due_at = self.due_at.max(rules.schedule.after_run(self.due_at, rules.grace(), report.at));
            self.held_up_until(rules, now);
        }
    }

    /// A job that waits for its ping's answer cannot begin its next interval, or meet a slot, before it has one.
    pub fn held_up_until(&mut self, rules: &Rules, now: Time) {
        self.due_at = self.due_at.max(rules.schedule.next(now));
    }

    /// The start of the run that an end with `rid` belongs to.
    fn start_of(&self, rid: Option<&str>) -> Option<&Start> {
        let with = |rid| self.starts.iter().find(|start| start.rid.as_deref() == rid);
        with(rid).or(with(None)).or(self.starts.last().filter(|_| rid.is_none()))
    }

    /// Closes the run that an end with `rid` belongs to, and gives its latest start.
    fn close_start(&mut self, rid: Option<&str>) -> Option<Time> {
        let closed = self.start_of(rid).cloned();
        self.starts.retain(|start| rid.is_some() && !start.settled && Some(start) != closed.as_ref());
        self.starts.iter_mut().for_each(|start| start.shields = false);
        closed.map(|start| start.latest)
    }

    fn judge_run(
        &mut self,
        rules: &Rules,
        report: &Report,
        outcome: Outcome,
        duration: Option<Span>,
    ) -> Option<Trouble> {
        let log = std::mem::take(&mut self.log);
        let failing_line = self.failing_line.take();
        if outcome == Outcome::Failure {
            let bad_exit = report.exit_status.filter(|status| *status != 0 && !rules.ok_exit.contains(status));
            let seen = (bad_exit.map(|status| format!("exit status {status}")))
                .or_else(|| failing_line.map(|line| format!("{BEFORE_FAILING_LINE}: {line}")))
                .unwrap_or_else(|| {
                    format!("the run reported {}", report.stated_failure.as_deref().unwrap_or("failure"))
                });
            return Some(Trouble { log, ..Trouble::failed(seen) });
        }
        let broken = rules.expectations().broken_by(&report.counts, duration, &self.baseline);
        if broken.is_none() {
            self.last_success_at = Some(report.at);
            self.good_duration = duration.or(self.good_duration);
            // With no `max_drop` too, so that one that is added later has the history.
            if let Some(items) = report.counts.items().number() {
                self.baseline.add(items);
            }
        }
        broken
    }

    pub(super) fn max_runtime(&self, rules: &Rules) -> Span {
        let grace = Some(rules.grace()).filter(|grace| *grace > Span::ZERO).unwrap_or(Span::hours(1));
        let grace = if rules.n8n.is_some() { grace.max(Span::hours(1)) } else { grace };
        rules.max_runtime.unwrap_or_else(|| grace.max(self.good_duration.unwrap_or_default() * 2))
    }

    fn open_starts(&self) -> impl Iterator<Item = &Start> {
        self.starts.iter().filter(|start| !start.settled)
    }

    fn stuck_at(&self, rules: &Rules) -> Option<Time> {
        self.open_starts().map(|start| start.first).min().map(|first| first + self.max_runtime(rules))
    }

    fn late_at(&self, rules: &Rules) -> Option<Time> {
        let due = self.due_at.filter(|_| !self.open_starts().any(|start| start.shields))?;
        Some(rules.schedule.deadline(due, rules.grace())).max(self.excused_until)
    }

    /// When it is late or stuck, unless a run ends first.
    pub fn deadline_at(&self, rules: &Rules) -> Option<Time> {
        earliest([self.stuck_at(rules), self.late_at(rules)]).filter(|_| !rules.paused)
    }

    /// When `look` will next have something to say.
    pub fn look_at(&self, rules: &Rules) -> Option<Time> {
        let deadline = if self.overdue { self.stuck_at(rules) } else { self.deadline_at(rules) };
        deadline.and(deadline.max(self.awaited_until))
    }

    /// What the silence up to `now` shows, while an incident of kind `open` is open.
    pub fn look(&mut self, rules: &Rules, open: Option<Kind>, now: Time, zone: &Zone) -> Verdict {
        if self.awaited_until > Some(now) {
            return Verdict::Unchanged;
        }
        let limit = self.max_runtime(rules);
        let mut trouble = None;
        for start in self.starts.iter_mut().filter(|start| !start.settled && start.first + limit <= now) {
            start.settled = true;
            trouble.get_or_insert_with(|| Trouble::stuck("it", start.first, limit, zone));
        }
        if let Some(deadline) = self.late_at(rules).filter(|deadline| !self.overdue && *deadline <= now) {
            self.overdue = true;
            if open != Some(Kind::Stuck) {
                trouble.get_or_insert_with(|| self.late(rules, deadline, zone));
            }
        }
        let gap =
            self.gap.map(|gap| format!("flowwatch could not record {}, so a report may be lost.", gap.describe(zone)));
        trouble.map_or(Verdict::Unchanged, |trouble| Verdict::Unwell(trouble.note(gap)))
    }

    fn late(&self, rules: &Rules, deadline: Time, zone: &Zone) -> Trouble {
        let seen =
            self.last_run_at.map_or("it has never reported".into(), |at| format!("no run since {}", zone.show(at)));
        let wrong_zone = rules.schedule.hours_off(&self.arrivals).map(|hours| {
            let by = text::plural(hours.abs(), "hour");
            let side = if hours > 0 { "after" } else { "before" };
            format!("Its last runs came {by} {side} their slots. Check timezone: this monitor uses {zone}.")
        });
        Trouble::late(rules, deadline, seen, zone).note(wrong_zone)
    }
}
