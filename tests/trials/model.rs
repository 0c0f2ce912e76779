//! What the manual says of a monitor with `every` or `cron`, in whole seconds and with none of flowwatch's code.

pub const MAX_RUNTIME: i64 = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    Every(i64),
    /// A slot at each multiple of this many minutes.
    Cron(i64),
}

impl Timing {
    pub fn key(self) -> String {
        match self {
            Timing::Every(seconds) => format!("every = '{seconds}s'"),
            Timing::Cron(minutes) => format!("cron = '*/{minutes} * * * *'"),
        }
    }

    fn next(self, after: i64) -> i64 {
        match self {
            Timing::Every(seconds) => after + seconds,
            Timing::Cron(minutes) => (after.div_euclid(minutes * 60) + 1) * minutes * 60,
        }
    }

    /// How long before its slot a run may come.
    fn early(self) -> i64 {
        match self {
            Timing::Every(_) => 0,
            Timing::Cron(minutes) => (minutes * 60 / 5).min(60),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    /// The latest, if it has had several.
    pub kind: &'static str,
    pub opened: i64,
    pub resolved: Option<i64>,
}

#[derive(Debug, Default)]
pub struct Job {
    /// Absent while the configuration leaves it out, and for a workflow that a webhook starts.
    pub timing: Option<Timing>,
    pub grace: i64,
    pub incidents: Vec<Incident>,
    pub silenced_until: i64,
    due: i64,
    started: Option<i64>,
    last_run: Option<(i64, bool)>,
    /// The series of gaps that has excused it since its last run.
    excused_by: Option<i64>,
    excused_until: i64,
    called_late: bool,
}

impl Job {
    pub fn with_grace(grace: i64) -> Job {
        Job { grace, ..Job::default() }
    }

    pub fn open(&self) -> Option<&'static str> {
        self.incidents.last().filter(|last| last.resolved.is_none()).map(|last| last.kind)
    }

    pub fn was_unwell_at(&self, at: i64) -> bool {
        self.incidents.iter().any(|each| each.opened <= at && each.resolved.is_none_or(|end| at <= end))
    }

    pub fn becomes(&mut self, kind: Option<&'static str>, now: i64) {
        match (self.incidents.last_mut().filter(|last| last.resolved.is_none()), kind) {
            (Some(open), Some(kind)) => open.kind = kind,
            (Some(open), None) => open.resolved = Some(now),
            (None, Some(kind)) => self.incidents.push(Incident { kind, opened: now, resolved: None }),
            (None, None) => {}
        }
    }

    fn expect_at(&mut self, due: i64) {
        self.due = due;
        self.excused_by = None;
        self.excused_until = 0;
        self.called_late = false;
    }

    pub fn configure(&mut self, timing: Option<Timing>, now: i64) {
        let old = std::mem::replace(&mut self.timing, timing);
        let Some(timing) = timing else {
            self.started = None;
            return self.becomes(None, now);
        };
        if old == Some(timing) {
            return;
        }
        let waited_since = self.due - if let Some(Timing::Every(seconds)) = old { seconds } else { 1 };
        let due_by_new = timing.next(self.last_run.map_or(waited_since, |(at, _)| at));
        self.expect_at(timing.next(now));
        if self.open() == Some("late") && due_by_new + self.grace <= now {
            self.due = due_by_new;
            self.called_late = true;
        } else if self.open() == Some("late") {
            let opened = self.incidents.last().map(|open| open.opened);
            let began_as_failure = self.last_run.is_some_and(|(at, good)| !good && Some(at) >= opened);
            self.becomes(began_as_failure.then_some("failed"), now);
        }
    }

    pub fn start(&mut self, now: i64) {
        self.started.get_or_insert(now);
    }

    pub fn end(&mut self, good: bool, now: i64) {
        let Some(timing) = self.timing else { return };
        let mut due = timing.next(now);
        if let Timing::Cron(_) = timing {
            due = due.max(self.due);
            let is_for_a_past_slot = now >= self.due && timing.next(now - self.grace - 1) <= now;
            if due - now <= timing.early() && !is_for_a_past_slot {
                due = timing.next(due);
            }
        }
        self.started = None;
        self.last_run = Some((now, good));
        self.expect_at(due);
        self.becomes((!good).then_some("failed"), now);
    }

    /// Time passes up to `to`. Nothing can be noticed before `from`.
    pub fn watch(&mut self, from: i64, to: i64) {
        let (kind, deadline) = match self.started {
            Some(started) => ("stuck", started + MAX_RUNTIME),
            None if self.called_late || self.open() == Some("stuck") => return,
            None => ("late", (self.due + self.grace).max(self.excused_until)),
        };
        if self.timing.is_some() && deadline <= to {
            self.called_late = true;
            self.becomes(Some(kind), deadline.max(from));
        }
    }

    /// flowwatch is back at `now` from a gap. Those of one `series` count as one.
    pub fn gap_ends(&mut self, series: i64, now: i64) {
        let Some(timing) = self.timing else { return };
        let report_may_be_lost = self.started.is_some() || self.due - timing.early() <= now;
        if report_may_be_lost && self.excused_by.is_none_or(|earlier| earlier == series) && !self.called_late {
            self.due = timing.next(now);
            self.excused_by = Some(series);
            self.excused_until = self.excused_until.max(self.started.take().map_or(now, |at| at + MAX_RUNTIME));
        }
    }
}

/// flowwatch's own gaps. Those within a minute of each other are one series, for up to ten minutes.
#[derive(Debug, Default)]
pub struct Gaps(Option<(i64, i64)>);

impl Gaps {
    /// Gives the start of the gap's series.
    pub fn add(&mut self, from: i64, to: i64) -> i64 {
        let continued = self.0.filter(|(start, end)| from - end <= 60 && to - start <= 600);
        self.0.insert((continued.map_or(from, |(start, _)| start), to)).0
    }
}
