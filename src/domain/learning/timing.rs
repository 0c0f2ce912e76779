//! `slow`: whether the last runs each took far longer than usual.

use serde::{Deserialize, Serialize};

use super::{
    calendar::{Day, Days, file_days},
    figures::{Typical, quantile},
};
use crate::domain::{
    incident::{Kind, Trouble},
    is_default,
    time::Span,
};

const IN_A_ROW: i64 = 3;
const FEWEST_RUNS: i64 = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timing {
    #[serde(rename = "d", skip_serializing_if = "is_default")]
    days: Days<Times>,
    #[serde(rename = "u", skip_serializing_if = "is_default")]
    usual: Option<Usual>,
    /// The slow runs in a row. They are learned only if no alert follows.
    #[serde(skip_serializing_if = "is_default")]
    streak: Times,
}

/// How long some runs took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Times {
    ms: Typical,
    /// The longest, had it had no more than the usual items.
    longest: i64,
    #[serde(skip_serializing_if = "is_default")]
    items: Typical,
}

impl Times {
    fn add(&mut self, took: Span, items: Option<i64>, load: f64) {
        self.ms.add(took.0);
        self.longest = self.longest.max((took.0 as f64 / load) as i64);
        items.into_iter().for_each(|items| self.items.add(items));
    }

    fn merge(&mut self, other: Times) {
        self.ms.merge(other.ms);
        self.longest = self.longest.max(other.longest);
        self.items.merge(other.items);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Usual {
    ms: i64,
    /// The slowest run of the day, which nine days in ten stay under.
    slowest: i64,
    items: Option<i64>,
}

impl Usual {
    /// How many times the usual items a run had, and at least 1.
    fn load(self, items: Option<i64>) -> f64 {
        items.zip(self.items).map_or(1.0, |(items, usual)| items as f64 / usual as f64).max(1.0)
    }

    /// From how many milliseconds on a run is slow. One with more items than usual gets more time in proportion.
    fn limit(self, load: f64) -> f64 {
        let usual = self.ms as f64 * load;
        (usual * 5.0).max(self.slowest as f64 * 2.0).max(usual + Span::secs(10).0 as f64)
    }
}

impl Timing {
    pub fn usual(&self) -> Option<Span> {
        self.usual.map(|usual| Span(usual.ms))
    }

    pub fn is_slow(&self) -> bool {
        self.streak.ms.count() >= IN_A_ROW
    }

    /// Takes a good run. It is learned only if `learns`.
    pub fn take(&mut self, took: Span, items: Option<i64>, day: Day, learns: bool) {
        let items = items.filter(|items| *items > 0);
        let was_slow = self.is_slow();
        let load = self.usual.map_or(1.0, |usual| usual.load(items));
        // To end an incident a run must be well under the limit, or runs close to it would open and end it in turn.
        let share = if was_slow { 0.5 } else { 1.0 };
        if self.usual.is_some_and(|usual| took.0 as f64 >= usual.limit(load) * share) {
            self.streak.add(took, items, load);
            return;
        }
        let streak = std::mem::take(&mut self.streak);
        if learns && !was_slow {
            let today = self.days.entry(day).or_default();
            today.merge(streak);
            today.add(took, items, load);
        }
    }

    pub fn trouble(&self) -> Option<Trouble> {
        let usual = self.usual.filter(|_| self.is_slow())?;
        let expected =
            format!("runs of about {}, and seldom over {}", Span(usual.ms).rough(), Span(usual.slowest).rough());
        let took = Span(self.streak.ms.value()?).rough();
        let seen =
            format!("the last {} runs took about {took}, against {}", self.streak.ms.count(), Span(usual.ms).rough());
        Some(Trouble::new(Kind::Slow, expected, seen))
    }

    /// Makes the slow runs the usual ones.
    pub fn accept(&mut self, past: &mut Days<Times>, today: Day) {
        let streak = std::mem::take(&mut self.streak);
        past.clear();
        self.days = Days::from([(today, streak)]);
        self.usual = usual_of(&self.days);
    }

    pub fn relearn(&mut self, past: &mut Days<Times>, today: Day, is_ready: bool) {
        file_days(&mut self.days, past, today);
        // After a fault that has outlasted the history, what was usual before it still holds.
        if is_ready && past.values().map(|day| day.ms.count()).sum::<i64>() >= FEWEST_RUNS {
            self.usual = usual_of(past);
        }
    }
}

fn usual_of(days: &Days<Times>) -> Option<Usual> {
    Some(Usual {
        ms: quantile(days.values().filter_map(|day| day.ms.value()), 0.5)?,
        slowest: quantile(days.values().map(|day| day.longest), 0.9)?,
        items: quantile(days.values().filter_map(|day| day.items.value()), 0.5),
    })
}
