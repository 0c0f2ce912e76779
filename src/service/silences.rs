//! Starting and ending silences.

use serde::{Deserialize, Serialize};

use super::{App, Error, Result, ledger::Ledger};
use crate::{
    domain::{
        name::{Pattern, Patterns},
        telling::hold::Silence,
        time::Span,
    },
    store::{Counter, glance::Label, scope},
};

/// The same silence asked for again this soon is a double click, or a request that was repeated.
const SAME_REQUEST: Span = Span::secs(10);

pub struct Request {
    pub patterns: Patterns,
    pub length: Span,
    pub reason: String,
    /// Refuses a pattern that matches nothing. A script may well silence a job before that first reports.
    pub must_match: bool,
}

/// What some patterns match now.
#[derive(Debug, Serialize, Deserialize)]
pub struct Coverage {
    pub count: usize,
    /// The first ten.
    pub names: Vec<String>,
}

impl Coverage {
    pub fn of(patterns: &Patterns, subjects: &[Label]) -> Coverage {
        let mut covered = subjects.iter().filter(|subject| patterns.0.iter().any(|pattern| subject.matches(pattern)));
        let names: Vec<_> = covered.by_ref().take(10).map(|subject| subject.name.clone()).collect();
        Coverage { count: names.len() + covered.count(), names }
    }
}

#[derive(Debug, Serialize)]
pub struct Started {
    #[serde(flatten)]
    pub silence: Silence,
    pub covers: Coverage,
    /// Those of its patterns that match nothing.
    pub unmatched: Vec<Pattern>,
}

pub async fn add(app: &App, request: Request) -> Result<Started> {
    if request.length < Span::secs(1) {
        return Err(Error::Invalid("for: must be at least 1s".into()));
    }
    let subjects = app.store.read().await?.labels().await?;
    let is_unmatched = |pattern: &Pattern| !subjects.iter().any(|subject| subject.matches(pattern));
    let patterns = split_lists(request.patterns, is_unmatched)?;
    let unmatched: Vec<_> = patterns.0.iter().filter(|pattern| is_unmatched(pattern)).cloned().collect();
    if let Some(pattern) = unmatched.first().filter(|_| request.must_match) {
        return Err(Error::Invalid(format!("nothing was silenced, since no name or tag matches \"{pattern}\"")));
    }
    let covers = Coverage::of(&patterns, &subjects);

    let mut ledger = Ledger::begin(app).await?;
    let now = ledger.now;
    let reason = ledger.config.masker.head(&request.reason, 1000);
    let is_same = |other: &Silence| {
        let is_alike = other.patterns == patterns && other.reason == reason;
        is_alike && other.ends_at - other.created_at == request.length && now - other.created_at < SAME_REQUEST
    };
    if let Some(silence) = ledger.tx.silences(now).await?.into_iter().find(is_same) {
        return Ok(Started { silence, covers, unmatched });
    }
    let id = ledger.tx.next_id(Counter::Silence).await?;
    let silence =
        Silence { id, patterns, reason, created_at: now, ends_at: now + request.length, actor: scope::actor() };
    ledger.tx.add_silence(&silence).await?;
    ledger.commit().await?;
    Ok(Started { silence, covers, unmatched })
}

/// Reads `a, b` as two patterns, unless it matches something as it stands: a name may hold a comma.
fn split_lists(patterns: Patterns, is_unmatched: impl Fn(&Pattern) -> bool) -> Result<Patterns> {
    let mut split = Vec::new();
    for pattern in patterns.0 {
        let parts: Vec<Pattern> = pattern.to_string().split(',').filter_map(|part| part.parse().ok()).collect();
        if pattern.to_string().contains(',') && !parts.is_empty() && is_unmatched(&pattern) {
            split.extend(parts);
        } else {
            split.push(pattern);
        }
    }
    Patterns::new(split).map_err(|why| Error::Invalid(format!("match: {why}")))
}

pub async fn remove(app: &App, id: i64) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    if !ledger.tx.remove_silence(id).await? {
        return Err(Error::no_such("silence", id));
    }
    ledger.lift_holds();
    ledger.commit().await
}
