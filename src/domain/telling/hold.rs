//! What holds alerts back: silences, maintenance windows and the incidents of parents.

use std::collections::HashSet;

use serde::Serialize;

use crate::domain::{
    cron::Cron,
    name::Patterns,
    subject::Subject,
    time::{Span, Time, Zone},
};

#[derive(Clone, Debug, PartialEq, Serialize, sqlx::FromRow)]
pub struct Silence {
    pub id: i64,
    #[serde(rename = "match")]
    pub patterns: Patterns,
    pub reason: String,
    pub created_at: Time,
    pub ends_at: Time,
}

/// A silence that recurs.
#[derive(Clone, Debug, PartialEq)]
pub struct Maintenance {
    pub patterns: Patterns,
    pub cron: Cron,
    pub zone: Zone,
    pub duration: Span,
}

impl Maintenance {
    /// When it ends, if it is in force at `now`.
    pub fn open_until(&self, now: Time) -> Option<Time> {
        let opened = self.cron.next(now - self.duration, &self.zone).filter(|slot| *slot <= now)?;
        Some(opened + self.duration)
    }
}

/// All that holds alerts back at one instant.
#[derive(Debug, Default)]
pub struct Holds {
    silences: Vec<(Patterns, Time)>,
    /// The slugs of the parents that have an open incident.
    pub unwell_parents: HashSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Until(Time),
    UntilParentRecovers,
}

impl Holds {
    pub fn new(silences: Vec<Silence>, windows: &[Maintenance], unwell_parents: HashSet<String>, now: Time) -> Holds {
        let windows = windows.iter().filter_map(|window| Some((window.patterns.clone(), window.open_until(now)?)));
        let silences = silences.into_iter().map(|silence| (silence.patterns, silence.ends_at));
        Holds { silences: silences.chain(windows).filter(|(_, end)| *end > now).collect(), unwell_parents }
    }

    pub fn on(&self, subject: &Subject) -> Option<Hold> {
        let ends = self.silences.iter().filter(|(patterns, _)| subject.matches(patterns)).map(|(_, end)| *end);
        let parent = || subject.rules.depends_on.iter().any(|parent| self.unwell_parents.contains(parent));
        ends.max().map(Hold::Until).or_else(|| parent().then_some(Hold::UntilParentRecovers))
    }
}
