//! The rules. Nothing here does I/O, reads a clock or is async.

#[macro_use]
pub mod serde_text;

pub mod alert;
pub mod allowance;
pub mod check;
pub mod class;
pub mod counts;
pub mod cron;
pub mod delivery;
pub mod digest;
pub mod downtime;
pub mod error;
pub mod fingerprint;
pub mod incident;
pub mod json;
pub mod key;
pub mod layers;
pub mod learning;
pub mod letter;
pub mod monitor;
pub mod name;
pub mod people;
pub mod polled;
pub mod redaction;
pub mod replay;
pub mod report;
pub mod rules;
pub mod run;
pub mod schedule;
pub mod secret;
pub mod spreadsheet;
pub mod subject;
pub mod telling;
pub mod text;
pub mod time;

/// Stored state leaves out what has its default value, so that a healthy monitor's row is small.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Compiles a pattern that is written in the source.
fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the pattern is valid")
}
