//! What can be wrong with a subject, and the incident that records it.

use serde::{Deserialize, Serialize};

use super::{
    rules::Rules,
    time::{Span, Time, Zone},
};

words! {
    pub enum Kind {
        Late = "late",
        Stuck = "stuck",
        Failed = "failed",
        Count = "count",
        Stale = "stale",
        Unreachable = "unreachable",
        Expiring = "expiring",
        Invalid = "invalid",
        Inactive = "inactive",
        Quiet = "quiet",
        Empty = "empty",
        Fields = "fields",
        Slow = "slow",
        Surge = "surge",
    }
}

impl Kind {
    /// What follows the subject's name in an alert's title.
    pub fn predicate(self) -> &'static str {
        match self {
            Kind::Late => "is late",
            Kind::Stuck => "is stuck",
            Kind::Failed => "failed",
            Kind::Count => "has a wrong count",
            Kind::Stale => "is stale",
            Kind::Unreachable => "is unreachable",
            Kind::Expiring => "is expiring",
            Kind::Invalid => "has an invalid schedule",
            Kind::Inactive => "is inactive",
            Kind::Quiet => "is quiet",
            Kind::Empty => "is running empty",
            Kind::Fields => "has lost a field",
            Kind::Slow => "is slow",
            Kind::Surge => "has a surge",
        }
    }

    /// What a subject is while it has this trouble: "failing" for an hour, or since Monday.
    pub fn state(self) -> &'static str {
        match self {
            Kind::Failed => "failing",
            Kind::Count => "giving a wrong count",
            Kind::Invalid => "without a valid schedule",
            Kind::Empty => "running empty",
            Kind::Fields => "missing a field",
            Kind::Surge => "surging",
            other => other.as_str(),
        }
    }

    /// Whether a learned rule finds it, and not a written one.
    pub fn is_learned(self) -> bool {
        matches!(self, Kind::Quiet | Kind::Empty | Kind::Fields | Kind::Slow | Kind::Surge)
    }
}

/// What is wrong, in words that stay true however late they are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub kind: Kind,
    pub expected: String,
    pub seen: String,
    /// Advice, or circumstances.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The end of the run's log.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub log: String,
    /// A count below the usual, or data older than usual, which a person can accept as normal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_drop: bool,
    /// The error log has this failure, and its alert stands for the incident's opening.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub logged: bool,
    /// The page of the n8n execution that shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub execution_url: Option<String>,
    /// When what is unreachable last answered, which may be well before its incident opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answered_at: Option<Time>,
}

impl Trouble {
    pub fn new(kind: Kind, expected: impl Into<String>, seen: impl Into<String>) -> Trouble {
        Trouble {
            kind,
            expected: expected.into(),
            seen: seen.into(),
            notes: Vec::new(),
            log: String::new(),
            is_drop: false,
            logged: false,
            execution_url: None,
            answered_at: None,
        }
    }

    pub fn failed(seen: impl Into<String>) -> Trouble {
        Trouble::new(Kind::Failed, "a successful run", seen)
    }

    pub fn late(rules: &Rules, deadline: Time, seen: String, zone: &Zone) -> Trouble {
        let expected =
            format!("a run by {} ({}, grace {})", zone.show(deadline), rules.schedule.describe(), rules.grace());
        Trouble::new(Kind::Late, expected, seen)
    }

    /// Of a `run` that has outlasted `limit`.
    pub fn stuck(run: &str, started: Time, limit: Span, zone: &Zone) -> Trouble {
        let expected = format!("the run to end within {}, by {}", limit.rough(), zone.show(started + limit));
        Trouble::new(Kind::Stuck, expected, format!("{run} started at {} and has not ended", zone.show(started)))
    }

    pub fn note(mut self, note: impl Into<Option<String>>) -> Trouble {
        self.notes.extend(note.into());
        self
    }

    pub fn detail(&self) -> String {
        let notes: String = self.notes.iter().map(|note| format!(" {note}")).collect();
        format!("Expected {}. Seen: {}.{notes}", self.expected, self.seen.trim_end_matches('.'))
    }
}

/// What an event shows about a subject.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Nothing either way.
    Unchanged,
    /// With what shows it, for the recovery. Any further lines are listed under that.
    Well(String),
    Unwell(Trouble),
}

impl Verdict {
    /// Lets `tolerate` bad results in a row pass, counting them in `streak`, unless an incident is `open`.
    pub fn tolerating(self, tolerate: u32, streak: &mut u32, open: bool) -> Verdict {
        match self {
            Verdict::Unchanged => {}
            Verdict::Well(_) => *streak = 0,
            Verdict::Unwell(_) => *streak = streak.saturating_add(1),
        }
        if matches!(self, Verdict::Unwell(_)) && *streak <= tolerate && !open { Verdict::Unchanged } else { self }
    }
}

/// A subject's open incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: i64,
    pub opened_at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledged_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledged_by: Option<String>,
    /// The latest trouble.
    pub trouble: Trouble,
    /// The last trouble of each other kind that it has had, oldest first. The first is often the cause of the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Trouble>,
}

impl Incident {
    pub fn new(id: i64, trouble: Trouble, now: Time) -> Incident {
        Incident { id, opened_at: now, acknowledged_at: None, acknowledged_by: None, trouble, earlier: Vec::new() }
    }

    /// Makes `trouble` the latest, and keeps the one before if that is of another kind.
    pub fn update(&mut self, trouble: Trouble) {
        let kind = trouble.kind;
        self.earlier.push(std::mem::replace(&mut self.trouble, trouble));
        self.earlier.retain(|earlier| earlier.kind != kind);
    }

    /// A sentence for each earlier trouble.
    pub fn earlier_causes(&self) -> impl Iterator<Item = String> {
        self.earlier
            .iter()
            .map(|earlier| format!("Earlier ({}): {}.", earlier.kind, earlier.seen.trim_end_matches('.')))
    }

    pub fn detail(&self) -> String {
        self.earlier_causes().fold(self.trouble.detail(), |detail, cause| format!("{detail} {cause}"))
    }

    /// The end of the latest log that any of its troubles had.
    pub fn log(&self) -> &str {
        let newest_first = [&self.trouble].into_iter().chain(self.earlier.iter().rev());
        newest_first.map(|trouble| trouble.log.as_str()).find(|log| !log.is_empty()).unwrap_or_default()
    }
}
