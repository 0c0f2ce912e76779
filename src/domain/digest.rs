//! The daily digest: its figures, and the alert that it becomes.

use serde::{Deserialize, Serialize};

use super::{
    alert::{Alert, AlertKind, Event},
    report::wording,
    run::Figures,
    text,
    time::{Span, Time, Zone},
};

/// A letter that has waited this long is escalated.
pub const ESCALATE_AFTER: Span = Span::days(3);
/// How many lines each list keeps.
pub const LISTED: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    /// How things stand, in one sentence.
    #[serde(default)]
    pub verdict: String,
    #[serde(default)]
    pub runs: Runs,
    pub dead_letters: Letters,
    pub open_incidents: Listing,
    pub repeating_errors: Listing,
    pub worse_than_last_week: Listing,
    /// n8n workflows whose runs were green although items failed.
    pub swallowed_items: Listing,
    /// n8n workflows whose schedule started several runs for one slot.
    #[serde(default)]
    pub repeated_slots: Listing,
    /// n8n workflows that cannot be judged.
    pub unwatched: Listing,
    /// Names that were pinged with the right token, and that no monitor has.
    pub unknown_monitors: Listing,
    /// Keys that were claimed with no payload, and whose leases ran out.
    #[serde(default)]
    pub lapsed_claims: Listing,
    pub monitors: usize,
    pub checks: usize,
}

/// By day of the configured zone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs {
    pub today: RunCount,
    pub yesterday: RunCount,
    pub day_before: RunCount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunCount {
    pub runs: i64,
    pub failed: i64,
}

impl std::fmt::Display for RunCount {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.failed {
            0 => f.write_str(&text::number(self.runs)),
            failed => write!(f, "{}, of which {} failed", text::number(self.runs), text::number(failed)),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Letters {
    pub waiting: i64,
    pub added_24h: i64,
    pub older_than_3d: i64,
    pub older_than_7d: i64,
    pub patterns: Listing,
}

/// The first lines of a list, and its length.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub count: usize,
    pub lines: Vec<String>,
}

impl Listing {
    pub fn add(&mut self, line: impl FnOnce() -> String) {
        self.count += 1;
        if self.lines.len() < LISTED {
            self.lines.push(text::cut(&line(), 280));
        }
    }

    pub fn shown(&self) -> Vec<String> {
        text::first_of(self.lines.iter().cloned(), LISTED, self.count)
    }
}

/// How a monitor's `week` was worse than the one `before`, if it was by enough to matter.
pub fn worsening(week: &Figures, before: &Figures) -> Option<String> {
    let rates = before.success_rate().zip(week.success_rate()).filter(|(was, is)| was - is >= 0.05);
    let slower = |(was, is): &(Span, Span)| *is * 2 >= *was * 3 && is.0 - was.0 >= 1000;
    let durations = before.mean_duration().zip(week.mean_duration()).filter(slower);
    let changes = [
        rates.map(|(was, is)| format!("success rate {:.0}%, down from {:.0}%", is * 100.0, was * 100.0)),
        durations.map(|(was, is)| format!("duration {}, up from {}", is.rough(), was.rough())),
    ];
    changes.into_iter().flatten().reduce(|first, second| format!("{first}; {second}"))
}

impl Digest {
    /// What needs someone, or else what is worth reading on for, or else that all is well.
    pub fn judge(&self) -> String {
        let pressing =
            [(self.open_incidents.count as i64, "open incident"), (self.dead_letters.waiting, "waiting dead letter")];
        let pressing: Vec<_> =
            pressing.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| wording::count(n, noun)).collect();
        let lists = [&self.open_incidents, &self.repeating_errors, &self.worse_than_last_week, &self.unknown_monitors];
        let mut lists = lists.into_iter().chain([
            &self.swallowed_items,
            &self.repeated_slots,
            &self.unwatched,
            &self.lapsed_claims,
        ]);
        match lists.any(|list| list.count > 0) {
            _ if !pressing.is_empty() => format!("Needs attention: {}.", wording::list(&pressing)),
            true => "Nothing is open, but what follows is worth a look.".into(),
            false => "All is well.".into(),
        }
    }

    fn run_lines(&self) -> Vec<String> {
        let Runs { today, yesterday, day_before } = self.runs;
        let before = Some(day_before.runs)
            .filter(|runs| *runs > 0)
            .map(|runs| format!(" ({} the day before)", text::number(runs)));
        vec![
            format!("Runs yesterday: {yesterday}{}", before.unwrap_or_default()),
            format!("Runs so far today: {today}"),
        ]
    }

    fn letter_lines(&self) -> Vec<String> {
        let letters = &self.dead_letters;
        if letters.waiting + letters.added_24h == 0 {
            return vec!["Dead letters waiting: 0, and none added in the last 24 hours".into()];
        }
        vec![
            format!("Dead letters waiting: {}", letters.waiting),
            format!("Added in the last 24 hours: {}", letters.added_24h),
            format!("Older than 3 days: {}", letters.older_than_3d),
            format!("Older than 7 days: {}", letters.older_than_7d),
        ]
    }

    pub fn alert(&self, now: Time, zone: &Zone) -> Alert {
        let letters = &self.dead_letters;
        let watching =
            format!("Watching {} and {}.", text::plural(self.monitors, "monitor"), text::plural(self.checks, "check"));
        Alert::new(Event::Notice, AlertKind::Digest, format!("Daily digest, {}", zone.local(now).date()), now)
            .section("", [self.judge()].into_iter().chain(self.run_lines()))
            .section("", self.letter_lines())
            .section("Commonest failure patterns", &letters.patterns.lines)
            .section("Claimed and never committed, with no payload to replay", self.lapsed_claims.shown())
            .section("Open incidents", self.open_incidents.shown())
            .section("Errors that repeat most", &self.repeating_errors.lines)
            .section("Worse than the week before", self.worse_than_last_week.shown())
            .section("Items failed in green runs", self.swallowed_items.shown())
            .section("Fired several times for one slot", self.repeated_slots.shown())
            .section("Unwatched", self.unwatched.shown())
            .section("Pinged, but no monitor has the name", self.unknown_monitors.shown())
            .section("", [watching])
    }
}
