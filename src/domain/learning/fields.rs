//! `fields`: whether a node has stopped giving a field that a later node uses.
//!
//! A field's name can itself be someone's data, as in an object keyed by email address. So a name is kept only if
//! the workflow's own parameters spell it. Of the others there is only a short hash, to tell which are new.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    calendar::{DAYS_KEPT, NEEDED},
    output::Circumstances,
};
use crate::domain::{
    incident::{Kind, Trouble},
    is_default, text,
    time::{Span, Time},
};

const MAX_FIELDS: usize = 50;
const FEWEST_RUNS: i64 = 5;
/// How many runs in a row must lack a field: one that has never been absent, and one that has now and then.
const IN_A_ROW: i64 = 2;
const IN_A_ROW_IF_SOMETIMES_ABSENT: i64 = 10;

/// The items of one output in one run, without their values.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub items: i64,
    /// For each field, such as `body.email`, how many items have something in it.
    pub fields: BTreeMap<String, i64>,
}

fn is_nearly_all(part: i64, whole: i64) -> bool {
    part * 100 >= whole * 95
}

/// Far too short to give the name away.
fn hash(name: &str) -> u16 {
    name.bytes().fold(0, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fields {
    #[serde(skip_serializing_if = "is_default")]
    used: BTreeMap<String, Field>,
    /// The hashes of all the fields of the last run that lacked none.
    #[serde(skip_serializing_if = "is_default")]
    known: BTreeSet<u16>,
    /// The hashes of the fields that have been in nearly every item of every run since one went missing.
    #[serde(skip_serializing_if = "is_default")]
    arrived: BTreeSet<u16>,
    /// The names of those, once they have recurred.
    #[serde(skip_serializing_if = "is_default")]
    new: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Field {
    since: Time,
    used_by: String,
    runs: i64,
    items: i64,
    filled: i64,
    /// When a whole run last lacked it with nothing wrong.
    #[serde(skip_serializing_if = "is_default")]
    absent_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    missing: Option<Missing>,
}

/// Runs in a row that lack a field which is nearly always there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Missing {
    since: Time,
    runs: i64,
}

impl Field {
    fn is_lost(&self) -> bool {
        let needed = if self.absent_at.is_some() { IN_A_ROW_IF_SOMETIMES_ABSENT } else { IN_A_ROW };
        self.missing.is_some_and(|missing| missing.runs >= needed)
    }

    fn take(&mut self, filled: i64, items: i64, run: Circumstances) {
        let is_usual =
            self.runs >= FEWEST_RUNS && run.at - self.since >= NEEDED && is_nearly_all(self.filled, self.items);
        if filled == 0 && is_usual {
            self.missing.get_or_insert(Missing { since: run.at, runs: 0 }).runs += 1;
            return;
        }
        let was_harmless = self.missing.is_some() && !self.is_lost();
        self.missing = None;
        if !run.learns {
            return;
        }
        self.absent_at.take_if(|at| run.at - *at > Span::days(DAYS_KEPT));
        if filled == 0 || was_harmless {
            self.absent_at = Some(run.at);
        }
        // Older runs fade, so that the share follows the last few hundred.
        if self.runs >= 400 {
            [&mut self.runs, &mut self.items, &mut self.filled].into_iter().for_each(|count| *count /= 2);
        }
        self.runs += 1;
        self.items += items;
        self.filled += filled;
    }
}

impl Fields {
    /// Takes a run with items. `user_of` names the later node that uses a field, if one does.
    pub fn take<'a>(&mut self, shape: &Shape, user_of: impl Fn(&str) -> Option<&'a str>, run: Circumstances) {
        let filled = |name: &str| shape.fields.get(name).copied().unwrap_or(0);
        let recurring = || shape.fields.keys().filter(|name| is_nearly_all(filled(name), shape.items));
        for name in recurring() {
            if self.used.len() < MAX_FIELDS && !self.used.contains_key(name) && user_of(name).is_some() {
                self.used.insert(name.clone(), Field { since: run.at, ..Field::default() });
            }
        }
        // A field that no node uses any longer is no loss, which is how an edit ends the incident.
        self.used.retain(|name, field| {
            field.take(filled(name), shape.items, run);
            user_of(name).map(|user| field.used_by = user.into()).is_some()
        });
        if self.suspect_since().is_none() {
            self.known = shape.fields.keys().map(|name| hash(name)).collect();
            self.arrived.clear();
            self.new.clear();
            return;
        }
        let unknown: Vec<_> = recurring().filter(|name| !self.known.contains(&hash(name))).collect();
        let recurred = unknown.iter().filter(|name| self.arrived.contains(&hash(name)));
        self.new = recurred.take(5).map(|name| text::cut(name, 60)).collect();
        self.arrived = unknown.iter().map(|name| hash(name)).collect();
    }

    /// Takes an earlier run that had gone unread. A field that it has was not missing in runs in a row.
    pub fn disprove(&mut self, shape: &Shape, at: Time) {
        for (name, field) in &mut self.used {
            if shape.fields.contains_key(name) && field.missing.take_if(|missing| missing.since < at).is_some() {
                field.absent_at = Some(at);
            }
        }
    }

    /// When the first run came of those that now lack a usual field.
    pub fn suspect_since(&self) -> Option<Time> {
        self.used.values().filter_map(|field| field.missing).map(|missing| missing.since).min()
    }

    pub fn trouble(&self, node: &str) -> Option<Trouble> {
        let lost: Vec<_> = self.used.iter().filter(|(_, field)| field.is_lost()).collect();
        // `body.email` says more than `body`, which went with it.
        let holds_another = |name: &str| lost.iter().any(|(other, _)| other.starts_with(&format!("{name}.")));
        let lost: Vec<_> = lost.iter().filter(|(name, _)| !holds_another(name)).collect();
        let (first, _) = lost.first()?;
        let each = lost.iter().map(|(name, field)| format!("`{name}`, which {} uses", field.used_by));
        let seen = format!("{node} no longer gives {}", text::first_of(each, 3, lost.len()).join("; "));
        let new: Vec<_> = self.new.iter().map(|name| format!("`{name}`")).collect();
        let trouble = Trouble::new(Kind::Fields, format!("`{first}` in nearly every item, as usual"), seen);
        Some(trouble.note((!new.is_empty()).then(|| format!("New: {}.", new.join(", ")))))
    }

    /// Stops expecting the fields that are lost.
    pub fn accept(&mut self, now: Time) {
        for field in self.used.values_mut().filter(|field| field.is_lost()) {
            *field = Field { since: now, absent_at: Some(now), ..Field::default() };
        }
    }
}
