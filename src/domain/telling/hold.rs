//! What holds alerts back: silences, maintenance windows, a pause and the incidents of parents.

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
    /// Who started it.
    #[sqlx(rename = "actor")]
    #[serde(rename = "by")]
    pub actor: Option<String>,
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

/// The silences and maintenance windows that are in force at one instant.
#[derive(Debug, Default)]
pub struct Holds {
    silences: Vec<(Patterns, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Until(Time),
    UntilParentRecovers,
    WhilePaused,
}

impl Holds {
    pub fn new(silences: Vec<Silence>, windows: &[Maintenance], now: Time) -> Holds {
        let windows = windows.iter().filter_map(|window| Some((window.patterns.clone(), window.open_until(now)?)));
        let silences = silences.into_iter().map(|silence| (silence.patterns, silence.ends_at));
        Holds { silences: silences.chain(windows).filter(|(_, end)| *end > now).collect() }
    }

    pub fn on(&self, subject: &Subject) -> Option<Hold> {
        let ends = self.silences.iter().filter(|(patterns, _)| subject.matches(patterns)).map(|(_, end)| *end);
        ends.max().map(Hold::Until)
    }
}
