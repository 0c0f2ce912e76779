//! What is usual for a monitor's runs as a whole: when they come, how many, how long they take, and their count.

use serde::{Deserialize, Serialize};

use super::{
    calendar::{Calendar, Days, NEEDED},
    output::{Circumstances, Output},
    stored::as_ms,
    stream::{Past, Stream},
    surge::Volume,
    timing::{Times, Timing},
};
use crate::domain::{
    incident::{Kind, Trouble},
    is_default,
    monitor::Gap,
    time::{Span, Time},
};

/// A run that has ended.
#[derive(Clone, Copy, Debug)]
pub struct Ended {
    pub at: Time,
    /// A run that failed, or broke a written rule, shows only that the job was started.
    pub is_good: bool,
    pub took: Option<Span>,
    /// The count that it reported.
    pub count: Option<i64>,
    /// How many items it worked on, where it reported no count.
    pub load: Option<i64>,
}

impl Ended {
    /// A good run of which only the time is known.
    pub fn at(at: Time) -> Ended {
        Ended { at, is_good: true, took: None, count: None, load: None }
    }
}

/// What each run needs and changes. It is part of the monitor's row, so it holds only the present day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Runs {
    /// When the first run came.
    #[serde(rename = "s", with = "as_ms")]
    since: Time,
    /// The first run from this time on makes `relearn` due.
    #[serde(rename = "n", with = "as_ms")]
    relearn_at: Time,
    /// There was enough history at the last `relearn`.
    #[serde(rename = "r", skip_serializing_if = "is_default")]
    is_ready: bool,
    #[serde(rename = "e")]
    pub stream: Stream,
    #[serde(rename = "v")]
    pub volume: Volume,
    #[serde(rename = "t", skip_serializing_if = "is_default")]
    pub timing: Timing,
    #[serde(rename = "c", skip_serializing_if = "is_default")]
    pub count: Option<Box<Output>>,
}

/// The finished days, which only `relearn` and the monitor's page need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunsPast {
    pub stream: Past,
    busiest: Days<i64>,
    times: Days<Times>,
    filled: Past,
}

impl Runs {
    /// When the first run came.
    pub fn since(&self) -> Option<Time> {
        self.stream.last_at.map(|_| self.since)
    }

    /// When it has enough history. Unknown until the first run.
    pub fn ready_at(&self) -> Option<Time> {
        self.since().map(|since| since + NEEDED)
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Takes a run. While an incident is open `learns` is false, and only its time is learned.
    pub fn take(&mut self, run: Ended, learns: bool, calendar: Calendar) {
        if self.stream.last_at.is_none() {
            self.since = run.at;
            self.plan_relearning(run.at, calendar);
        }
        let day = calendar.day(run.at);
        self.stream.add(run.at, calendar);
        self.volume.take(run.at, day);
        if !run.is_good {
            return;
        }
        if let Some(count) = run.count {
            let output = self.count.get_or_insert_with(|| Output::new(run.at).into());
            output.take(count, Circumstances { at: run.at, calendar, learns, is_sample: false });
        }
        if let Some(took) = run.took {
            self.timing.take(took, run.count.or(run.load), day, learns);
        }
    }

    /// Takes a run from before the watch began, or from a file, and relearns as the agent would have.
    pub fn replay(&mut self, run: Ended, past: &mut RunsPast, has_rhythm: bool, calendar: Calendar) {
        if self.relearn_due_at().is_some_and(|due| due <= run.at) {
            self.relearn(past, has_rhythm, run.at, calendar);
        }
        self.take(run, true, calendar);
        if self.relearn_due_at().is_some_and(|due| due <= run.at) {
            self.relearn(past, has_rhythm, run.at, calendar);
        }
    }

    /// When `relearn` should be called: after a day's first run, and when the first week is over.
    pub fn relearn_due_at(&self) -> Option<Time> {
        let last_at = self.stream.last_at?;
        if last_at >= self.relearn_at { Some(last_at) } else { self.ready_at().filter(|_| !self.is_ready) }
    }

    fn plan_relearning(&mut self, last_at: Time, calendar: Calendar) {
        let midnight = calendar.instant(calendar.day(last_at).end()).max(last_at + Span(1));
        let ready_at = self.since + NEEDED;
        self.relearn_at = if last_at < ready_at { midnight.min(ready_at) } else { midnight };
    }

    /// Files the finished days in `past`, and works out anew what is usual.
    pub fn relearn(&mut self, past: &mut RunsPast, has_rhythm: bool, now: Time, calendar: Calendar) {
        let Some(last_at) = self.stream.last_at else { return };
        let today = calendar.day(now.max(last_at));
        self.is_ready = now.max(last_at) >= self.since + NEEDED;
        self.plan_relearning(last_at, calendar);
        self.stream.file(&mut past.stream, calendar);
        let rhythm = has_rhythm.then(|| self.stream.rhythm_of(&past.stream, self.since, calendar));
        self.stream.follow(rhythm.flatten(), calendar);
        self.volume.relearn(&mut past.busiest, today, self.is_ready);
        self.timing.relearn(&mut past.times, today, self.is_ready);
        if let Some(output) = &mut self.count {
            output.relearn(&mut past.filled, today, calendar);
        }
    }

    /// Has `relearn` called at once, since the rules have changed.
    pub fn relearn_soon(&mut self) {
        self.relearn_at = self.since;
    }

    /// Takes a time out of the count of every silence.
    pub fn pause(&mut self, pause: Gap) {
        self.stream.pause(pause);
        if let Some(output) = &mut self.count {
            output.filled.pause(pause);
        }
    }

    /// The trouble, if there has been no run for too long.
    pub fn quiet(&self, now: Time, calendar: Calendar) -> Option<Trouble> {
        let deadline = self.stream.deadline_at().filter(|deadline| *deadline <= now)?;
        let expected = format!("a run by {}, going by its usual rhythm", calendar.zone.show(deadline));
        let seen = format!("no run since {}", calendar.zone.show(self.stream.last_at?));
        Some(Trouble::new(Kind::Quiet, expected, seen).note(self.stream.usual_by(now, calendar)))
    }

    /// The trouble, if the count has stopped.
    pub fn empty(&self, now: Time, calendar: Calendar) -> Option<Trouble> {
        self.count.as_ref()?.trouble("it", now, calendar)
    }

    /// Learns that the trouble of this kind is normal.
    pub fn accept(&mut self, kind: Kind, past: &mut RunsPast, now: Time, calendar: Calendar) {
        let today = calendar.day(now);
        match (kind, &mut self.count) {
            (Kind::Quiet | Kind::Stale, _) => self.stream.accept(),
            (Kind::Empty, Some(output)) => output.accept(today),
            (Kind::Slow, _) => self.timing.accept(&mut past.times, today),
            (Kind::Surge, _) => self.volume.accept(today),
            _ => {}
        }
    }

    /// Pulls in whatever lies ahead only because the clock was set back to `now`.
    pub fn rewind(&mut self, now: Time) {
        if self.since > now {
            *self = Runs::default();
        }
        self.stream.rewind(now);
        if let Some(output) = &mut self.count {
            output.filled.rewind(now);
        }
        self.relearn_soon();
    }
}
