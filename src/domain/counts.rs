//! The counts that a run reports, and the rules that they must keep.

use serde::{Deserialize, Serialize};

use super::{
    allowance::Allowance,
    incident::{Kind, Trouble},
    is_default, text,
    time::Span,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Count {
    #[default]
    Absent,
    Read(i64),
    /// With the start of what was sent.
    Unreadable(String),
}

impl Count {
    /// Small enough that the counts of every run of a day add up without overflow.
    const MAX: f64 = 1e13;

    pub fn read(sent: &str) -> Count {
        match sent.trim().parse::<f64>() {
            Ok(n) if (0.0..=Count::MAX).contains(&n) && n.fract() == 0.0 => Count::Read(n as i64),
            _ => Count::Unreadable(text::cut(sent, 60)),
        }
    }

    pub fn number(&self) -> Option<i64> {
        match self {
            Count::Read(n) => Some(*n),
            _ => None,
        }
    }

    /// Whether this, as the count of failed items, is no number and does not say that nothing failed either.
    pub fn may_hide_failures(&self) -> bool {
        matches!(self, Count::Unreadable(sent) if !matches!(sent.trim(), "" | "false" | "[]" | "{}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub total: Count,
    pub succeeded: Count,
    pub failed: Count,
    pub skipped: Count,
}

impl Counts {
    pub fn named(&mut self, name: &str) -> Option<&mut Count> {
        match name {
            "total" => Some(&mut self.total),
            "succeeded" => Some(&mut self.succeeded),
            "failed" => Some(&mut self.failed),
            "skipped" => Some(&mut self.skipped),
            _ => None,
        }
    }

    /// The count that `min`, `max` and `max_drop` judge.
    pub fn items(&self) -> &Count {
        if self.succeeded == Count::Absent { &self.total } else { &self.succeeded }
    }

    /// `total 50, succeeded 46`.
    pub fn describe(&self) -> String {
        let named = [
            ("total", &self.total),
            ("succeeded", &self.succeeded),
            ("failed", &self.failed),
            ("skipped", &self.skipped),
        ];
        let describe = |(name, count): (&str, &Count)| match count {
            Count::Absent => None,
            Count::Read(n) => Some(format!("{name} {n}")),
            Count::Unreadable(sent) => Some(format!("{name} \"{sent}\" (not a count)")),
        };
        named.into_iter().filter_map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// A monitor's `expect` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Expect {
    #[serde(skip_serializing_if = "is_default")]
    pub min: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub max: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_failed: Option<Allowance>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_drop: Option<Allowance>,
    #[serde(skip_serializing_if = "is_default")]
    pub min_runtime: Option<Span>,
    /// The n8n node whose output items are the count.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
}

impl Expect {
    /// The first rule that a run breaks.
    pub fn broken_by(&self, counts: &Counts, duration: Option<Span>, baseline: &Baseline) -> Option<Trouble> {
        if let Some(rule) = self.on_failed(counts).or_else(|| sum_rule(counts)) {
            return Some(Trouble::new(Kind::Count, rule, counts.describe()));
        }
        let seen = || if *counts.items() == Count::Absent { "no count of the items".into() } else { counts.describe() };
        let trouble = |rule| Trouble::new(Kind::Count, rule, seen());
        if let Some(rule) = self.on_items(counts) {
            return Some(trouble(rule));
        }
        if let Some(rule) = self.on_drop(counts, baseline) {
            return Some(Trouble { is_drop: true, ..trouble(rule) });
        }
        let (least, took) = self.min_runtime.zip(duration).filter(|(least, took)| took < least)?;
        Some(Trouble::new(
            Kind::Count,
            format!("a run of at least {least}"),
            format!("it ended after {}", took.rough()),
        ))
    }

    fn on_failed(&self, counts: &Counts) -> Option<String> {
        let all = counts.total.number().unwrap_or_else(|| accounted_for(counts));
        let allowed = self.max_failed.unwrap_or(Allowance::Number(0.0));
        match &counts.failed {
            Count::Absent => None,
            Count::Read(failed) => {
                (*failed as f64 > allowed.of(all as f64)).then(|| format!("at most {allowed} of the items to fail"))
            }
            Count::Unreadable(_) => {
                counts.failed.may_hide_failures().then(|| "a count of the items that failed".into())
            }
        }
    }

    fn on_items(&self, counts: &Counts) -> Option<String> {
        let items = counts.items().number();
        if let Some(min) = self.min.filter(|min| items.is_none_or(|n| n < i64::from(*min))) {
            return Some(format!("at least {}", text::plural(min, "item")));
        }
        let max = self.max.filter(|max| items.is_none_or(|n| n.unsigned_abs() > *max))?;
        Some(format!("at most {}", text::plural(max, "item")))
    }

    fn on_drop(&self, counts: &Counts, baseline: &Baseline) -> Option<String> {
        let drop = self.max_drop?;
        let usual = baseline.median()?;
        let dropped = counts.items().number().is_none_or(|n| usual - n as f64 > drop.of(usual));
        dropped.then(|| format!("a count at most {drop} below the usual {usual}"))
    }
}

fn accounted_for(counts: &Counts) -> i64 {
    [&counts.succeeded, &counts.failed, &counts.skipped].into_iter().filter_map(Count::number).sum()
}

fn sum_rule(counts: &Counts) -> Option<String> {
    let (total, _) = counts.total.number().zip(counts.succeeded.number())?;
    (total != accounted_for(counts)).then(|| "total to equal succeeded + failed + skipped".into())
}

/// The counts of the last 20 good runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline(Vec<i64>);

impl Baseline {
    /// How many counts it takes to know what is usual.
    const ENOUGH: usize = 5;

    /// One that takes `count` for usual, until later counts outnumber it.
    pub fn at(count: i64) -> Baseline {
        Baseline(vec![count; Baseline::ENOUGH])
    }

    pub fn add(&mut self, count: i64) {
        self.0.push(count);
        self.0.drain(..self.0.len().saturating_sub(20));
    }

    fn median(&self) -> Option<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        let n = sorted.len();
        (n >= Baseline::ENOUGH).then(|| (sorted[(n - 1) / 2] + sorted[n / 2]) as f64 / 2.0)
    }
}
