//! How a subject learns, and how what the learned rules find fits in with its other incidents.

use serde::{Deserialize, Serialize};

use super::{
    calendar::Calendar,
    runs::{Ended, Runs, RunsPast},
    stream::add_pause,
    workflow::Progress,
};
use crate::domain::{
    incident::{Kind, Trouble, Verdict},
    is_default,
    monitor::Gap,
    rules::Rules,
    run::Run,
    schedule::Schedule,
    subject::{Origin, Subject, Type},
    time::{Span, Time, earliest},
};

/// The part of a subject's state that is about learning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learning {
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Runs,
    /// What the learned rules have against it. While there is something, a good run is no recovery.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) finding: Option<Box<Trouble>>,
    #[serde(skip_serializing_if = "is_default")]
    pub workflow: Option<Box<Progress>>,
}

impl Rules {
    /// The calendar of this subject, given the `configured` one.
    pub fn calendar<'a>(&'a self, configured: Calendar<'a>) -> Calendar<'a> {
        let zone = self.zone(self.timezone.as_ref().unwrap_or(configured.zone));
        Calendar { zone, shared: configured.shared, own: &self.holidays }
    }

    /// Whether an empty run is left to the learned rule, since nobody has written one on the count.
    pub fn learns_count(&self) -> bool {
        self.expect.min.is_none() && self.expect.max_drop.is_none()
    }
}

impl Subject {
    pub fn learns(&self) -> bool {
        self.is_watched() && self.rules.learn.unwrap_or(self.of_type == Type::Monitor)
    }

    /// Whether its silences are judged by a rhythm, once it has one.
    pub fn needs_rhythm(&self) -> bool {
        let has_schedule = self.of_type == Type::Monitor && self.rules.schedule != Schedule::None;
        self.learns() && !has_schedule && !self.rules.may_be_silent
    }

    /// Whether it lacks the history for its learned rules.
    pub fn is_learning(&self) -> bool {
        let runs = &self.state.learning.runs;
        self.learns() && !if self.needs_rhythm() { runs.stream.has_rhythm() } else { runs.is_ready() }
    }

    /// When its silence becomes too long for its rhythm.
    pub fn quiet_at(&self) -> Option<Time> {
        let stream = &self.state.learning.runs.stream;
        let is_judged = self.needs_rhythm() && !self.rules.paused && self.unwatched_because().is_none();
        let deadline = stream.deadline_at().filter(|_| is_judged)?;
        // A run that has begun and not ended has broken the silence too.
        let triggered_at = self.state.polled.as_ref().and_then(|polled| polled.triggered_at);
        let begun_later = triggered_at.zip(stream.last_at).map(|(begun, ended)| begun - ended);
        Some(deadline + begun_later.unwrap_or_default().max(Span::ZERO))
    }

    fn has_other_incident(&self) -> bool {
        self.open_kind().is_some_and(|kind| !kind.is_learned())
    }

    /// As `quiet_at`, unless another incident or an open run explains the silence.
    fn unexplained_silence_at(&self) -> Option<Time> {
        let is_running = || self.origin != Origin::N8n && self.state.monitor.deadline_at(&self.rules).is_some();
        self.quiet_at().filter(|_| self.of_type == Type::Monitor && !self.has_other_incident() && !is_running())
    }

    /// The time of its last run, if it is called quiet at `now` unless a later one is found.
    pub fn about_to_be_quiet(&self, now: Time) -> Option<Time> {
        self.unexplained_silence_at().filter(|at| *at <= now && self.open_kind() != Some(Kind::Quiet))?;
        self.state.learning.runs.stream.last_at
    }

    /// When `relearn` or `review` will next have something to do.
    pub fn review_at(&self) -> Option<Time> {
        let Learning { runs, finding, .. } = &*self.state.learning;
        let found = finding.as_ref().map(|trouble| trouble.kind);
        if found.is_none() && self.open_kind().is_some_and(Kind::is_learned) {
            return Some(Time(0));
        }
        let quiet_at = self.unexplained_silence_at().filter(|_| found != Some(Kind::Quiet));
        earliest([runs.relearn_due_at(), quiet_at, runs.volume.ends_at().filter(|_| self.of_type == Type::Monitor)])
    }

    /// Learns from a run. `review` then says what it shows.
    pub fn learn_from(&mut self, run: Ended, configured: Calendar) {
        if self.learns() {
            let learning = &mut self.state.learning;
            learning.runs.take(run, learning.finding.is_none(), self.rules.calendar(configured));
        }
    }

    /// Learns from a pinged run, and gives what it shows. `verdict` is that of the written rules.
    pub fn learn_from_ping(&mut self, run: &Run, verdict: Verdict, configured: Calendar) -> Verdict {
        let items = run.succeeded.or(run.total);
        let ended = Ended {
            at: run.ended_at,
            is_good: run.problem.is_none(),
            took: run.duration_ms.map(Span),
            count: items.filter(|_| self.rules.learns_count()),
            load: items,
        };
        self.learn_from(ended, configured);
        match (self.review(run.ended_at, configured), verdict) {
            (Verdict::Unchanged, verdict) | (_, verdict @ Verdict::Unwell(_)) => verdict,
            (learned, _) => learned,
        }
    }

    /// Starts afresh from earlier runs, oldest first. Gives the finished days, which are stored apart.
    pub fn replay(&mut self, runs: impl IntoIterator<Item = Ended>, now: Time, configured: Calendar) -> RunsPast {
        let needs_rhythm = self.needs_rhythm();
        let calendar = self.rules.calendar(configured);
        let mut learned = Runs::default();
        let mut past = RunsPast::default();
        for run in runs {
            learned.replay(run, &mut past, needs_rhythm, calendar);
        }
        learned.relearn(&mut past, needs_rhythm, now, calendar);
        self.state.learning.runs = learned;
        past
    }

    pub fn needs_relearning(&self, now: Time) -> bool {
        self.state.learning.runs.relearn_due_at().is_some_and(|due| due <= now)
    }

    pub fn relearn(&mut self, past: &mut RunsPast, now: Time, configured: Calendar) {
        let needs_rhythm = self.needs_rhythm();
        self.state.learning.runs.relearn(past, needs_rhythm, now, self.rules.calendar(configured));
    }

    /// Works the deadline out again, as the holidays may have changed. Says whether it moved.
    pub fn refresh_deadline(&mut self, configured: Calendar) -> bool {
        let stream = &mut self.state.learning.runs.stream;
        let before = stream.deadline_at();
        stream.set_deadline(self.rules.calendar(configured));
        stream.deadline_at() != before
    }

    /// What the learned rules say at `now`. They give way to any other incident.
    pub fn review(&mut self, now: Time, configured: Calendar) -> Verdict {
        self.state.learning.runs.volume.look(now);
        if self.quiet_at().is_some_and(|at| at <= now) {
            self.refresh_deadline(configured);
        }
        self.state.learning.finding = self.find(now, self.rules.calendar(configured)).map(Box::new);
        match (&self.state.learning.finding, self.open_kind()) {
            _ if self.has_other_incident() => Verdict::Unchanged,
            (Some(trouble), _) => Verdict::Unwell((**trouble).clone()),
            (None, Some(kind)) => Verdict::Well(self.recovery(kind).into()),
            (None, None) => Verdict::Unchanged,
        }
    }

    fn find(&self, now: Time, calendar: Calendar) -> Option<Trouble> {
        let Learning { runs, finding, workflow } = &*self.state.learning;
        if self.unexplained_silence_at().is_some_and(|at| at <= now) {
            let told = finding.as_deref().filter(|trouble| trouble.kind == Kind::Quiet);
            return told.cloned().or_else(|| runs.quiet(now, calendar));
        }
        let in_nodes = workflow.as_ref().and_then(|progress| progress.finding.clone());
        let slow = || {
            let node = workflow.as_ref().and_then(|progress| progress.slowed_most.as_ref());
            Some(runs.timing.trouble()?.note(node.map(|node| format!("Most of it is in {node}."))))
        };
        let empty = || runs.empty(now, calendar).filter(|_| self.rules.learns_count());
        let trouble = in_nodes.or_else(empty).or_else(slow).or_else(|| runs.volume.trouble())?;
        Some(Trouble {
            execution_url: workflow.as_ref().and_then(|progress| progress.last_read_url.clone()),
            ..trouble
        })
    }

    fn recovery(&self, from: Kind) -> &'static str {
        match from {
            _ if !self.learns() => "learning is switched off",
            Kind::Quiet if !self.needs_rhythm() => "it is no longer judged by its rhythm",
            Kind::Quiet if self.last_seen_at() < self.state.incident.as_ref().map(|open| open.opened_at) => {
                "no run is expected yet"
            }
            Kind::Quiet => "it has run again",
            Kind::Empty if !self.rules.learns_count() => "a written rule now judges its count",
            Kind::Empty => "it has items again",
            Kind::Fields => "the fields that it uses are there",
            Kind::Slow => "a run of about the usual time",
            _ => "it is back within its usual limit",
        }
    }

    /// Every verdict passes through here, since no good run may end what a learned rule still finds.
    pub fn weigh(&mut self, verdict: Verdict, now: Time, configured: Calendar) -> Verdict {
        if !matches!(verdict, Verdict::Well(_)) {
            return verdict;
        }
        if let Some(incident) = self.state.incident.as_ref().filter(|_| self.has_other_incident())
            && let Some(last_at) = self.state.learning.runs.stream.last_at
            && incident.trouble.kind != Kind::Stale
        {
            // That incident explained the silence, so the count starts anew.
            self.pause_learning(Gap { from: incident.opened_at.min(last_at), to: now }, configured);
            self.state.learning.finding.take_if(|trouble| trouble.kind == Kind::Quiet);
        }
        self.state.learning.finding.as_deref().cloned().map_or(verdict, Verdict::Unwell)
    }

    /// A time in which flowwatch was away is no silence. Where n8n keeps the runs, the next poll settles that.
    pub fn excuse_silence(&mut self, gap: Gap, configured: Calendar) {
        if self.origin != Origin::N8n || self.state.polled.as_ref().is_some_and(|polled| polled.reports) {
            self.pause_learning(gap, configured);
        } else if let Some(progress) = &mut self.state.learning.workflow {
            progress.note_absence(gap);
        }
    }

    /// Takes a time in which no run could be recorded out of every silence.
    pub fn pause_learning(&mut self, pause: Gap, configured: Calendar) {
        let has_silences =
            self.needs_rhythm() || self.origin == Origin::N8n || self.state.learning.runs.count.is_some();
        // A silence that was too long before the pause began still is.
        if !has_silences || self.open_kind() == Some(Kind::Quiet) {
            return;
        }
        let learning = &mut self.state.learning;
        learning.runs.pause(pause);
        if let Some(progress) = &mut learning.workflow {
            add_pause(&mut progress.pauses, pause, 20);
        }
        self.refresh_deadline(configured);
    }

    /// Learns that what the open incident saw is normal.
    pub fn learn_as_normal(&mut self, past: &mut RunsPast, now: Time, configured: Calendar) {
        let Some(kind) = self.open_kind() else { return };
        let learning = &mut self.state.learning;
        learning.runs.accept(kind, past, now, self.rules.calendar(configured));
        learning.finding = None;
        if let Some(progress) = &mut learning.workflow {
            progress.finding.take_if(|trouble| trouble.kind == kind);
            progress.visit_at = Some(now);
        }
    }

    /// Call it when the rules have changed. With learning off, all that was learned is forgotten.
    pub(in crate::domain) fn adapt_learning(&mut self) {
        if !self.learns() {
            *self.state.learning = Learning::default();
        } else if self.state.learning.runs.since().is_some() {
            self.state.learning.runs.relearn_soon();
        }
        if let Some(progress) = &mut self.state.learning.workflow {
            progress.visit_at = Some(Time(0));
        }
    }

    /// For a check with `max_age = "usual"`: learns from the time that its source gave, and judges that.
    pub fn judge_usual_age(&mut self, newest: Time, now: Time, configured: Calendar) -> Option<Trouble> {
        let calendar = self.rules.calendar(configured);
        let runs = &mut self.state.learning.runs;
        if runs.stream.last_at < Some(newest) {
            // A first value may be years old, which says nothing of the time in between.
            let at = if runs.since().is_none() { newest.max(now) } else { newest };
            runs.take(Ended::at(at), true, calendar);
        }
        runs.stream.set_deadline(calendar);
        let deadline = runs.stream.deadline_at().filter(|deadline| *deadline <= now)?;
        let expected = format!("newer data by {}, going by its usual rhythm", calendar.zone.show(deadline));
        let seen = format!("{}, which was {} old", calendar.zone.show(newest), (now - newest).rough());
        let trouble = Trouble::new(Kind::Stale, expected, seen).note(runs.stream.usual_by(now, calendar));
        Some(Trouble { is_drop: true, ..trouble })
    }
}
