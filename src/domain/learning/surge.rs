//! `surge`: far more runs in an hour, or far more AI tokens in a day, than ever before.

use serde::{Deserialize, Serialize};

use super::{
    calendar::{Calendar, Day, Days, file_days},
    figures::{about, quantile, with_commas},
};
use crate::domain::{
    incident::{Kind, Trouble},
    is_default,
    time::{Span, Time},
};

const AN_HOUR: Span = Span::hours(1);
const FEWEST_RUNS: i64 = 100;
/// Tokens on fewer days than this show nothing usual.
const FEWEST_DAYS: usize = 4;
/// A day's tokens are projected from a sample only once it has this many runs.
const SAMPLE: i64 = 20;

/// A surge lasts until a whole further hour, or day, has stayed under the limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Surge {
    amount: i64,
    until: Time,
}

/// How many runs an hour has. An hour begins with the first run after the last hour's end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    /// The hour's end, in milliseconds.
    #[serde(rename = "e")]
    ends: i64,
    #[serde(rename = "r")]
    runs: i64,
    /// Each day's busiest hour.
    #[serde(rename = "d", skip_serializing_if = "is_default")]
    days: Days<i64>,
    #[serde(rename = "b", skip_serializing_if = "is_default")]
    busiest: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    surge: Option<Surge>,
}

impl Volume {
    pub fn take(&mut self, at: Time, day: Day) {
        if !(self.ends - AN_HOUR.0 * 2..self.ends).contains(&at.0) {
            if self.surge.is_none() {
                self.learn(self.runs, day);
            }
            self.ends = (at + AN_HOUR).0;
            self.runs = 0;
        }
        self.look(at);
        self.runs += 1;
        if self.busiest.is_some_and(|busiest| self.runs >= (busiest * 10).max(FEWEST_RUNS)) {
            // The figure moves in steps, so that an open incident is not written anew for every run.
            let told = self.surge.map(|surge| surge.amount).filter(|told| self.runs < told + told / 10);
            self.surge = Some(Surge { amount: told.unwrap_or(self.runs), until: Time(self.ends) + AN_HOUR });
        }
    }

    pub fn busiest(&self) -> Option<i64> {
        self.busiest
    }

    fn learn(&mut self, runs: i64, day: Day) {
        let busiest = self.days.entry(day).or_default();
        *busiest = runs.max(*busiest);
    }

    pub fn ends_at(&self) -> Option<Time> {
        self.surge.map(|surge| surge.until)
    }

    /// Ends a surge that is over by `now`.
    pub fn look(&mut self, now: Time) {
        if self.surge.take_if(|surge| surge.until <= now).is_some() && Time(self.ends) <= now {
            self.runs = 0;
        }
    }

    pub fn trouble(&self) -> Option<Trouble> {
        let busiest = with_commas(self.busiest?);
        let seen = format!("{} runs in the last hour, against at most {busiest}", with_commas(self.surge?.amount));
        Some(Trouble::new(Kind::Surge, format!("up to about {busiest} runs an hour"), seen))
    }

    pub fn accept(&mut self, today: Day) {
        if let Some(surge) = self.surge.take() {
            self.learn(surge.amount, today);
            self.busiest = Some(surge.amount);
        }
    }

    pub fn relearn(&mut self, past: &mut Days<i64>, today: Day, is_ready: bool) {
        file_days(&mut self.days, past, today);
        if is_ready && self.surge.is_none() {
            self.busiest =
                past.values().chain(self.days.values()).copied().max().filter(|most| *most > 0).or(self.busiest);
        }
    }
}

/// How many AI tokens a day has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    days: Days<Spent>,
    usual: Option<UsualTokens>,
    surge: Option<Surge>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    runs: i64,
    /// How many of the runs were read, and their tokens.
    read: i64,
    tokens: i64,
}

impl Spent {
    fn projected(self) -> i64 {
        (self.tokens as f64 * self.runs as f64 / self.read.max(1) as f64) as i64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct UsualTokens {
    median: i64,
    most: i64,
}

impl Tokens {
    pub fn usual(&self) -> Option<i64> {
        self.usual.map(|usual| usual.median)
    }

    /// Takes a run that was read, which also stands for the `unread` runs before it.
    pub fn take(&mut self, tokens: i64, unread: i64, at: Time, calendar: Calendar) {
        self.look(at);
        let day = calendar.day(at);
        let spent = self.days.entry(day).or_default();
        spent.runs += unread + 1;
        spent.read += 1;
        spent.tokens = spent.tokens.saturating_add(tokens);
        let amount = if spent.read >= SAMPLE { spent.projected() } else { spent.tokens };
        // Days differ widely where runs are few, so it must also be twice what nineteen days in twenty stay under.
        if self.usual.is_some_and(|usual| amount / 5 >= usual.median && amount / 5 * 2 >= usual.most) {
            self.surge = Some(Surge { amount, until: calendar.instant(day.plus(1).end()) });
        }
    }

    pub fn ends_at(&self) -> Option<Time> {
        self.surge.map(|surge| surge.until)
    }

    /// Ends a surge that is over by `now`. Its days are not learned.
    pub fn look(&mut self, now: Time) {
        if self.surge.take_if(|surge| surge.until <= now).is_some() {
            self.days.clear();
        }
    }

    pub fn trouble(&self) -> Option<Trouble> {
        let usual = about(self.usual?.median);
        let seen = format!("about {} AI tokens in a day, against {usual}", about(self.surge?.amount));
        Some(Trouble::new(Kind::Surge, format!("about {usual} AI tokens a day"), seen))
    }

    pub fn accept(&mut self, past: &mut Days<Spent>) {
        if let Some(Surge { amount, .. }) = self.surge.take() {
            past.clear();
            self.usual = Some(UsualTokens { median: amount, most: amount });
        }
    }

    pub fn relearn(&mut self, past: &mut Days<Spent>, today: Day, is_ready: bool) {
        if self.surge.is_some() {
            self.days.retain(|day, _| *day >= today);
            return;
        }
        file_days(&mut self.days, past, today);
        past.retain(|_, spent| spent.tokens > 0);
        let totals = || past.values().map(|spent| spent.projected());
        if is_ready && past.len() >= FEWEST_DAYS {
            self.usual = quantile(totals(), 0.5)
                .zip(quantile(totals(), 0.95))
                .map(|(median, most)| UsualTokens { median, most });
        }
    }
}
