//! What is remembered of flowwatch's own gaps and of changes of its clock, to judge the next one by.

use serde::{Deserialize, Serialize};

use super::{
    monitor::Gap,
    time::{Span, Time},
};

/// Gaps this close together are one, as when a restart is followed by another.
const SAME_SERIES: Span = Span::mins(1);
/// They are one for this long at most, so that a loop of crashes cannot hide a dead job.
const LONGEST_SERIES: Span = Span::mins(10);
/// A wrong clock is taken to be put right within this.
const WRONG_CLOCK_LASTS: Span = Span::days(1);
/// A machine that boots with a wrong clock has put it right within this.
const BOOT_CLOCK_SETTLES: Span = Span::secs(45);
/// A gap this long is more likely a wrong clock than a stop.
const IMPLAUSIBLE: Span = Span::days(90);
/// After one, nothing is judged for this long: time for the clock to be put right, and for that to be believed.
const WAIT_AFTER_IMPLAUSIBLE: Span = Span::secs(80);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Downtime {
    /// The latest gaps that count as one.
    series: Option<Gap>,
    /// A recent gap, which may turn out to be a clock that ran ahead.
    doubted: Option<Gap>,
    doubted_until: Time,
    set_back: Option<SetBack>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetBack {
    /// In all, if it was set back several times.
    pub by: Span,
    /// What it read after the last step.
    pub at: Time,
    /// The latest time that it has ever read.
    was: Time,
}

impl Downtime {
    /// Notes a gap, in which the process `was_stopped` or went on running. Gives a time that is the same for all the gaps that count as one.
    pub fn add(&mut self, gap: Gap, was_stopped: bool) -> Time {
        let continues = |series: &Gap| gap.from - series.to <= SAME_SERIES && gap.to - series.from <= LONGEST_SERIES;
        let from = match self.series.filter(continues) {
            Some(series) => series.from,
            // After a long gap, such as a reboot, a short one may still follow.
            None if gap.length() > LONGEST_SERIES => gap.to,
            // Its first millisecond tells it from a series that ended at this very instant.
            None => gap.from + Span(1),
        };
        self.series = Some(Gap { from, to: gap.to });
        if gap.length() > self.doubted_time(gap.from) {
            self.doubted = Some(gap);
            self.doubted_until =
                gap.to + gap.length().min(if was_stopped { BOOT_CLOCK_SETTLES } else { WRONG_CLOCK_LASTS });
        }
        from
    }

    /// How much of the time up to `now` may not really have passed. Nothing is deleted for being that much older.
    pub fn doubted_time(&self, now: Time) -> Span {
        self.doubted.filter(|_| now < self.doubted_until).map_or(Span::ZERO, Gap::length)
    }

    /// When judging goes on, if a clock that is probably wrong has stopped it.
    pub fn paused_until(&self, now: Time) -> Option<Time> {
        let gap = self.doubted.filter(|gap| gap.length() >= IMPLAUSIBLE)?;
        Some(gap.to + WAIT_AFTER_IMPLAUSIBLE).filter(|until| now < *until)
    }

    pub fn set_back(&mut self, was: Time, now: Time) {
        let step = SetBack { by: was - now, at: now, was };
        let after = |earlier: SetBack| SetBack { by: Span(earlier.by.0 + step.by.0), was: earlier.was, ..step };
        let set_back = self.set_back.filter(|earlier| was < earlier.was).map_or(step, after);
        *self = Downtime { set_back: Some(set_back), ..Downtime::default() };
    }

    /// If what looks like a gap takes the clock back to where it was before it was set back, gives that step.
    pub fn take_undone_set_back(&mut self, gap: Gap) -> Option<SetBack> {
        let set_back = self.set_back.take_if(|set_back| gap.to >= set_back.was)?;
        // A clock that gets there by running on was rightly set back.
        (gap.length() > Gap::SHORTEST).then_some(SetBack { by: set_back.by.min(gap.length()), ..set_back })
    }
}
