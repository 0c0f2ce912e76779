//! The `[[monitor]]` and `[[defaults]]` tables. Their keys are declared in `domain::layers`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{document::Invalid, holidays::Written, n8n};
use crate::domain::{
    layers::{Fault, Layer},
    name::{Name, Patterns},
};

#[derive(Deserialize)]
pub struct Monitor {
    pub name: Name,
    pub uuid: Option<String>,
    pub n8n: Option<Box<n8n::Choice>>,
    #[serde(flatten)]
    pub keys: toml::Table,
}

#[derive(Deserialize)]
pub struct DefaultsTable {
    #[serde(rename = "match")]
    patterns: Patterns,
    #[serde(flatten)]
    keys: toml::Table,
}

/// `own_keys` are the table's other keys, which an unknown one may have been meant as.
pub fn layer(mut keys: toml::Table, own_keys: &str, folder: &Path) -> Result<Layer, Invalid> {
    if let Some(value) = keys.get_mut("holidays") {
        let written = Written::try_from(value.clone()).map_err(|why| Invalid::new("holidays", why))?;
        *value = Vec::<String>::from(written.days(folder)?).into();
    }
    Layer::read(keys.into_iter().map(|(name, value)| (name, as_json(value))).collect()).map_err(|Fault { key, why }| {
        let why = if key.contains('.') {
            why
        } else {
            why.replace("expected one of", &format!("expected one of {own_keys},"))
        };
        Invalid::new(key, why)
    })
}

fn as_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Array(values) => values.into_iter().map(as_json).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(name, value)| (name, as_json(value))).collect(),
        // JSON would make these null, which removes a key and so would hide the slip.
        toml::Value::Float(number) if !number.is_finite() => number.to_string().into(),
        other => serde_json::to_value(other).unwrap_or_default(),
    }
}

pub fn defaults(tables: Vec<DefaultsTable>, folder: &Path) -> Result<Vec<(Patterns, Layer)>, Invalid> {
    let read = |(index, table): (usize, DefaultsTable)| {
        let layer =
            layer(table.keys, "match", folder).map_err(|invalid| invalid.within(format!("defaults.{index}")))?;
        Ok((table.patterns, layer))
    };
    tables.into_iter().enumerate().map(read).collect()
}
