//! What the manual says of a monitor with `every`, in whole seconds and with none of flowwatch's code.

pub const MAX_RUNTIME: i64 = 50;

#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    /// The latest, if it has had several.
    pub kind: &'static str,
    pub opened: i64,
    pub resolved: Option<i64>,
}

#[derive(Debug, Default)]
pub struct Job {
    /// Absent while the configuration leaves it out.
    pub every: Option<i64>,
    pub grace: i64,
    pub incidents: Vec<Incident>,
    pub silenced_until: i64,
    due: i64,
    started: Option<i64>,
    excused: bool,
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

    fn becomes(&mut self, kind: Option<&'static str>, now: i64) {
        match (self.incidents.last_mut().filter(|last| last.resolved.is_none()), kind) {
            (Some(open), Some(kind)) => open.kind = kind,
            (Some(open), None) => open.resolved = Some(now),
            (None, Some(kind)) => self.incidents.push(Incident { kind, opened: now, resolved: None }),
            (None, None) => {}
        }
    }

    fn count_from(&mut self, now: i64) {
        (self.due, self.excused, self.called_late) = (now + self.every.unwrap_or(0), false, false);
    }

    pub fn configure(&mut self, every: Option<i64>, now: i64) {
        if std::mem::replace(&mut self.every, every) != every {
            self.count_from(now);
        }
        if every.is_none() {
            self.started = None;
            self.becomes(None, now);
        }
    }

    pub fn start(&mut self, now: i64) {
        self.started.get_or_insert(now);
    }

    pub fn end(&mut self, good: bool, now: i64) {
        self.started = None;
        self.count_from(now);
        self.becomes((!good).then_some("failed"), now);
    }

    /// Time passes up to `to`. Nothing can be noticed before `from`.
    pub fn watch(&mut self, from: i64, to: i64) {
        let (kind, deadline) = match self.started {
            Some(started) => ("stuck", started + MAX_RUNTIME),
            None if self.called_late || self.open() == Some("stuck") => return,
            None => ("late", self.due + self.grace),
        };
        if self.every.is_some() && deadline <= to {
            self.called_late = true;
            self.becomes(Some(kind), deadline.max(from));
        }
    }

    /// flowwatch is back at `now` from a gap.
    pub fn gap_ends(&mut self, now: i64) {
        let report_may_be_lost = self.started.is_some() || self.due <= now;
        if report_may_be_lost && !self.excused && !self.called_late {
            self.count_from(now);
            (self.started, self.excused) = (None, true);
        }
    }
}
