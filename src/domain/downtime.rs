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
/// How much two steps of a clock can differ and still cancel out, beside a hundredth of their length.
const NEARLY: Span = Span::secs(30);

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
struct SetBack {
    by: Span,
    /// By the clock as it was set.
    at: Time,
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

    pub fn set_back(&mut self, by: Span, now: Time) {
        *self = Downtime { set_back: Some(SetBack { by, at: now }), ..Downtime::default() };
    }

    /// If what looks like a gap is the clock returning from where it was set back to, gives how far that was.
    pub fn take_undone_set_back(&mut self, gap: Gap) -> Option<Span> {
        let undoes = |set_back: &mut SetBack| {
            let SetBack { by, at } = *set_back;
            let is_as_long = (gap.length().0 - by.0).abs() <= NEARLY.0 + by.0 / 100;
            is_as_long && gap.length() > Gap::SHORTEST && gap.from - at <= WRONG_CLOCK_LASTS
        };
        self.set_back.take_if(undoes).map(|set_back| set_back.by)
    }
}
