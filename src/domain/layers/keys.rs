//! A monitor's keys. Each is declared here once, and then works in a `[[monitor]]`, in `[[defaults]]`, in the API, in
//! `flowwatch monitor set`, on the monitor's page and in the export.
//!
//! To add one, give it an entry in `KEYS` and a field of the same name in `Rules`.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::Fault;
use crate::domain::{
    allowance::Allowance,
    cron::Cron,
    learning::calendar::Holidays,
    name::{self, MAX_NAME, Name},
    run, serde_text,
    time::{Span, Zone},
};

/// How a person types a key's value, on a page or on the command line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Text,
    /// A number, or text such as `5%`.
    Number,
    Flag,
    /// Several, with commas between them.
    Texts,
    Numbers,
    /// Several, one on each line, since they may hold commas.
    Lines,
    /// The name of one of the workflow's nodes.
    Node,
}

/// Where a key stands on the page.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Schedule,
    Counts,
    Runs,
    Learning,
    Alerts,
    /// It has a button of its own.
    Button,
}

#[derive(Debug)]
pub struct Key {
    /// As the file has it. `expect.min` is `min` in the table `expect`.
    pub name: &'static str,
    pub label: &'static str,
    pub example: &'static str,
    pub group: Group,
    pub input: Input,
    /// Only a workflow in n8n can have it.
    pub needs_n8n: bool,
    /// Checks a value, and gives it in the form that is stored, which the field in `Rules` must be able to read.
    pub read: fn(Value) -> Result<Value, serde_json::Error>,
}

const fn key(name: &'static str, group: Group, input: Input, read: fn(Value) -> serde_json::Result<Value>) -> Key {
    Key { name, label: name, example: "", group, input, needs_n8n: false, read }
}

impl Key {
    const fn shown_as(self, label: &'static str, example: &'static str) -> Key {
        Key { label, example, ..self }
    }

    const fn only_in_n8n(self) -> Key {
        Key { needs_n8n: true, ..self }
    }
}

pub const KEYS: &[Key] = &[
    key("every", Group::Schedule, Input::Text, at_least_a_second).shown_as("Runs every", "1h"),
    key("cron", Group::Schedule, Input::Text, plain::<Cron>).shown_as("Or by this cron line", "0 3 * * *"),
    key("timezone", Group::Schedule, Input::Text, plain::<Zone>).shown_as("Time zone", "Europe/Berlin"),
    key("grace", Group::Schedule, Input::Text, plain::<Span>).shown_as("May be late by", "10m"),
    key("expect.node", Group::Counts, Input::Node, plain::<String>).shown_as("Count the items from", "").only_in_n8n(),
    key("expect.min", Group::Counts, Input::Number, plain::<u32>).shown_as("At least this many items", "1"),
    key("expect.max", Group::Counts, Input::Number, plain::<u64>).shown_as("At most this many items", "5000"),
    key("expect.max_failed", Group::Counts, Input::Number, allowance).shown_as("Items that may fail", "5%"),
    key("expect.max_drop", Group::Counts, Input::Number, percentage).shown_as("May drop below the usual by", "80%"),
    key("max_runtime", Group::Runs, Input::Text, at_least_a_second).shown_as("Longest run", "20m"),
    key("max_wait", Group::Runs, Input::Text, at_least_a_second).shown_as("Longest wait", "2d").only_in_n8n(),
    key("expect.min_runtime", Group::Runs, Input::Text, plain::<Span>).shown_as("Shortest run", "5s"),
    key("tolerate", Group::Runs, Input::Number, plain::<u32>).shown_as("Bad runs in a row that pass", "2"),
    key("ok_exit", Group::Runs, Input::Numbers, exit_statuses).shown_as("Exit statuses that are fine", "1, 24"),
    key("fail_on", Group::Runs, Input::Lines, failure_words).shown_as("Words in a log that fail a run", "FATAL"),
    key("learn", Group::Learning, Input::Flag, plain::<bool>).shown_as("Learns what is usual", ""),
    key("holidays", Group::Learning, Input::Texts, dates).shown_as("Holidays", "2027-12-24, 2027-12-31"),
    key("tags", Group::Alerts, Input::Texts, tags).shown_as("Tags", "acme, critical"),
    key("urgent", Group::Alerts, Input::Flag, plain::<bool>).shown_as("Urgent", ""),
    key("depends_on", Group::Alerts, Input::Texts, slugs).shown_as("Depends on", "database"),
    key("paused", Group::Button, Input::Flag, plain::<bool>).shown_as("Paused", ""),
];

fn plain<T: DeserializeOwned + Serialize>(value: Value) -> serde_json::Result<Value> {
    serde_json::to_value(T::deserialize(value)?)
}

fn refuse(why: &str) -> serde_json::Result<Value> {
    Err(serde::de::Error::custom(why))
}

fn at_least_a_second(value: Value) -> serde_json::Result<Value> {
    let span: Span = serde_json::from_value(value)?;
    if span < Span::secs(1) { refuse("must be at least 1s") } else { serde_json::to_value(span) }
}

fn allowance(value: Value) -> serde_json::Result<Value> {
    serde_json::from_value::<Allowance>(value.clone()).map(|_| value)
}

fn percentage(value: Value) -> serde_json::Result<Value> {
    match serde_json::from_value(value)? {
        share @ Allowance::Percent(_) => serde_json::to_value(share),
        Allowance::Number(_) => refuse("must be a percentage such as \"80%\""),
    }
}

fn exit_statuses(value: Value) -> serde_json::Result<Value> {
    serde_json::to_value(run::exit_statuses(value)?)
}

fn failure_words(value: Value) -> serde_json::Result<Value> {
    serde_json::to_value(run::failure_words(value)?)
}

/// The file may also name calendar files. They have become dates by now, and nobody else may have a file read.
fn dates(value: Value) -> serde_json::Result<Value> {
    let dates: Vec<String> = name::one_or_many(value)?;
    plain::<Holidays>(dates.into())
}

/// How long a list may be, since each ping reads it.
pub(super) const MAX_LISTED: usize = 100;

fn tags(value: Value) -> serde_json::Result<Value> {
    let tags: Vec<String> = name::one_or_many(value)?;
    if tags.len() > MAX_LISTED || tags.iter().any(|tag| tag.chars().count() > MAX_NAME) {
        return refuse(&format!("must be at most {MAX_LISTED} tags, each of at most {MAX_NAME} characters"));
    }
    serde_json::to_value(tags)
}

fn slugs(value: Value) -> serde_json::Result<Value> {
    let names: Vec<Name> = name::one_or_many(value)?;
    Ok(names.iter().map(Name::slug).collect())
}

impl Key {
    pub fn named(name: &str) -> Result<&'static Key, Fault> {
        KEYS.iter().find(|key| key.name == name).ok_or_else(|| {
            let table = name.rsplit_once('.').map(|(table, _)| table).filter(|table| Key::is_table(table));
            let known = KEYS.iter().filter(|key| table.is_none_or(|table| key.table() == Some(table)));
            let known: Vec<_> = known.map(|key| key.name).collect();
            Fault::new(name, format!("unknown key; expected one of {}", known.join(", ")))
        })
    }

    /// The table that it stands in, such as `expect`.
    pub fn table(&self) -> Option<&'static str> {
        self.name.split_once('.').map(|(table, _)| table)
    }

    pub fn is_table(name: &str) -> bool {
        KEYS.iter().any(|key| key.table() == Some(name))
    }

    /// `every` and `cron` are two ways to say one thing, so setting either replaces both.
    pub fn rival(&self) -> Option<&'static str> {
        match self.name {
            "every" => Some("cron"),
            "cron" => Some("every"),
            _ => None,
        }
    }

    pub fn check(&self, value: Value) -> Result<Value, Fault> {
        (self.read)(value).map_err(|error| Fault::new(self.name, serde_text::reword(&error.to_string())))
    }

    /// The value that a person means by some text. Blank text is null, which removes the key.
    pub fn value_of(&self, typed: &str) -> Value {
        let number = |text: &str| text.parse().map_or_else(|_| text.into(), Value::Number);
        let typed = typed.trim();
        let parts = |separator| typed.split(separator).map(str::trim).filter(|part| !part.is_empty());
        match self.input {
            _ if typed.is_empty() => Value::Null,
            Input::Text | Input::Node => typed.into(),
            Input::Number => number(typed),
            Input::Flag => typed.to_lowercase().parse().map_or_else(|_| typed.into(), Value::Bool),
            Input::Texts => parts(',').collect(),
            Input::Numbers => parts(',').map(number).collect(),
            Input::Lines => parts('\n').collect(),
        }
    }

    /// A value as a person would type it.
    pub fn text_of(&self, value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Array(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.text_of(part)).collect();
                parts.join(if self.input == Input::Lines { "\n" } else { ", " })
            }
            other => other.to_string(),
        }
    }
}
