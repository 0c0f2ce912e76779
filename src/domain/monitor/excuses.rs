//! What flowwatch's own gaps, and changes of its clock, do to a monitor's timing.

use super::{AWAITED_FOR, Gap, Monitor};
use crate::domain::{
    rules::Rules,
    schedule::Schedule,
    time::{Span, Time, earliest},
};

/// A run is not excused if the next is further off than this.
const LONGEST_EXCUSE: Span = Span::hours(25);

impl Monitor {
    /// Excuses the run whose report `gap` may have swallowed. `series` is the same for gaps that count as one.
    /// Says whether that is news, which it is not for a later gap of the series.
    pub fn excuse(&mut self, rules: &Rules, gap: Gap, series: Time) -> bool {
        let due = self.due_at.filter(|_| !self.overdue).map(|due| due - rules.schedule.early());
        let expected_from = earliest([due, self.open_starts().map(|start| start.first).min()]);
        let overlaps = expected_from.is_some_and(|from| from <= gap.to) && self.look_at(rules) >= Some(gap.from);
        if !overlaps {
            return false;
        }
        let next = rules.schedule.next(gap.to);
        let was_excused = self.excused_until.is_some();
        let has_had_its_excuse = was_excused && self.excused_by != Some(series);
        if self.overdue || has_had_its_excuse || next.is_some_and(|next| next - gap.to > LONGEST_EXCUSE) {
            self.gap = Some(gap);
            return false;
        }
        // A run that was started may still be going, so it keeps the time that it had.
        self.excused_until = self.excused_until.max(Some(self.stuck_at(rules).unwrap_or(gap.to)));
        self.excused_by = Some(series);
        self.starts.iter_mut().for_each(|start| start.settled = true);
        self.due_at = next;
        !was_excused
    }

    /// Pulls in whatever lies ahead only because the clock was set back to `now`.
    pub fn rewind(&mut self, rules: &Rules, now: Time) {
        let rewound = rules.schedule.rewound(self.due_at, now);
        // If it is set back twice, the time to return to is still the first.
        let untouched = self.rewound.filter(|(_, after)| self.due_at == Some(*after));
        self.rewound = untouched.map(|(before, _)| before).or(self.due_at).zip(rewound);
        self.due_at = rewound;
        self.excused_until = self.excused_until.min(Some(now));
        self.awaited_until = self.awaited_until.min(Some(now + AWAITED_FOR));
        for start in &mut self.starts {
            start.first = start.first.min(now);
            start.latest = start.latest.min(now);
        }
    }

    /// For a clock that has come forward again `by` as much as it was set back, and reads `now`.
    pub fn undo_rewind(&mut self, rules: &Rules, by: Span, now: Time) {
        self.due_at = match (self.rewound.take(), &rules.schedule) {
            (Some((before, after)), _) if self.due_at == Some(after) => Some(before),
            (_, Schedule::Every(_) | Schedule::Within(_)) => {
                self.due_at.map(|due| due + by).min(rules.schedule.next(now))
            }
            (_, calendar) => self.due_at.and_then(|_| calendar.next(now)),
        };
        for start in &mut self.starts {
            start.first = now.min(start.first + by);
            start.latest = now.min(start.latest + by);
        }
    }
}
