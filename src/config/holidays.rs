//! `holidays`: dates, and iCalendar files whose events are the days off.

use std::{collections::BTreeSet, path::Path};

use serde::Deserialize;

use super::document::Invalid;
use crate::domain::{
    learning::calendar::{Day, Holidays},
    text,
};

/// A monitor's own holidays are stored with it, so there must be an end to them.
pub(super) const MAX_DAYS: usize = 5000;

/// The key as it is written: one entry or a list, each a date with or without quotes, or a file's name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Written(pub Vec<String>);

impl TryFrom<toml::Value> for Written {
    type Error = &'static str;
    fn try_from(value: toml::Value) -> Result<Written, &'static str> {
        let entry = |value: &toml::Value| match value {
            toml::Value::String(text) => Ok(text.trim().to_owned()),
            toml::Value::Datetime(date) => Ok(date.to_string()),
            _ => Err("must be a list of dates such as \"2027-12-24\", and of .ics files"),
        };
        let entries = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        entries.iter().map(entry).collect::<Result<_, _>>().map(Written)
    }
}

impl Written {
    /// Files are looked for from `folder`.
    pub fn days(&self, folder: &Path) -> Result<Holidays, Invalid> {
        let invalid = |why: String| Invalid::new("holidays", why);
        let mut days = BTreeSet::new();
        for entry in &self.0 {
            if entry.to_lowercase().ends_with(".ics") && !entry.contains("://") {
                days.extend(
                    super::ics::read_file(&folder.join(entry)).map_err(|why| invalid(format!("{entry}: {why}")))?,
                );
            } else {
                let why =
                    || format!("\"{}\" is neither a date such as 2027-12-24 nor an .ics file", text::cut(entry, 60));
                days.insert(Day::read(entry).ok_or_else(|| invalid(why()))?);
            }
        }
        if days.len() > MAX_DAYS { Err(invalid(format!("has over {MAX_DAYS} days"))) } else { Ok(Holidays(days)) }
    }
}
