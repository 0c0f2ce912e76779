//! One source's keys for a monitor, and a change to them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _, ser::Error as _};
use serde_json::{Map, Value, value::RawValue};

use super::{KEYS, Key};

/// What is wrong with a key, such as `expect.min`.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{key}: {why}")]
pub struct Fault {
    pub key: String,
    pub why: String,
}

impl Fault {
    pub fn new(key: &str, why: impl Into<String>) -> Fault {
        Fault { key: key.into(), why: why.into() }
    }
}

/// Checked values, by their keys' names.
///
/// It is kept as the text of a JSON object, with its keys in order. Every ping reads a monitor's layers and hardly any
/// looks into them, and two layers are equal when their texts are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer(Box<str>);

impl Layer {
    pub(super) fn of(entries: &BTreeMap<String, Value>) -> Layer {
        if entries.is_empty() {
            return Layer::default();
        }
        Layer(serde_json::to_string(entries).unwrap_or_default().into())
    }

    /// Reads a table as the file or the API has it.
    pub fn read(table: Map<String, Value>) -> Result<Layer, Fault> {
        Layer::default().changed(&Patch::read(table)?)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn entries(&self) -> BTreeMap<String, Value> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    /// Whether it sets `key`, or says the same thing by another key.
    pub fn decides(&self, key: &Key) -> bool {
        let entries = self.entries();
        entries.contains_key(key.name) || key.rival().is_some_and(|rival| entries.contains_key(rival))
    }

    pub fn has_schedule(&self) -> bool {
        KEYS.iter().any(|key| key.rival().is_some() && self.decides(key))
    }

    pub fn changed(&self, patch: &Patch) -> Result<Layer, Fault> {
        let mut entries = self.entries();
        for (key, value) in &patch.0 {
            entries.remove(key.name);
            if let Some(value) = value {
                entries.retain(|name, _| key.rival() != Some(name));
                entries.insert(key.name.into(), value.clone());
            }
        }
        let number = |name: &str| entries.get(name).and_then(Value::as_u64);
        if number("expect.min").zip(number("expect.max")).is_some_and(|(min, max)| min > max) {
            return Err(Fault::new("expect.min", "is more than max, so no run could pass"));
        }
        Ok(Layer::of(&entries))
    }
}

impl Serialize for Layer {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let json = if self.is_empty() { "{}" } else { &self.0 };
        serde_json::from_str::<&RawValue>(json).map_err(S::Error::custom)?.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Layer {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Layer, D::Error> {
        let json: Box<str> = Box::<RawValue>::deserialize(from)?.into();
        match &*json {
            "{}" => Ok(Layer::default()),
            object if object.starts_with('{') => Ok(Layer(json)),
            _ => Err(D::Error::custom("a layer of rules must be an object")),
        }
    }
}

/// Keys to set and, where there is no value, to remove.
#[derive(Debug, Default)]
pub struct Patch(pub Vec<(&'static Key, Option<Value>)>);

impl Patch {
    /// Reads `{"expect": {"min": 1}}` or `{"expect.min": 1}`. A null removes a key, or all the keys of a table.
    pub fn read(table: Map<String, Value>) -> Result<Patch, Fault> {
        let mut patch = Patch::default();
        for (name, value) in table {
            match value {
                value if !Key::is_table(&name) => patch.set(Key::named(&name)?, value)?,
                Value::Object(inner) => {
                    for (inner_name, value) in inner {
                        patch.set(Key::named(&format!("{name}.{inner_name}"))?, value)?;
                    }
                }
                Value::Null => {
                    patch.0.extend(KEYS.iter().filter(|key| key.table() == Some(&name)).map(|key| (key, None)))
                }
                _ => return Err(Fault::new(&name, "must be a table")),
            }
        }
        Ok(patch)
    }

    pub fn set(&mut self, key: &'static Key, value: Value) -> Result<(), Fault> {
        let value = if value.is_null() { None } else { Some(key.check(value)?) };
        if value.is_some() && self.keys_set().any(|other| key.rival() == Some(other.name)) {
            return Err(Fault::new("cron", "set either every or cron, not both"));
        }
        self.0.push((key, value));
        Ok(())
    }

    /// The keys that it gives a value.
    pub fn keys_set(&self) -> impl Iterator<Item = &'static Key> {
        self.0.iter().filter(|(_, value)| value.is_some()).map(|(key, _)| *key)
    }
}

/// Values by their keys' names, as a table in which `expect.min` is `min` in `expect`.
pub fn nested<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let mut table = Value::Object(Map::new());
    for (name, value) in entries {
        match name.split_once('.') {
            Some((inner, name)) => table[inner][name] = value,
            None => table[name] = value,
        }
    }
    table
}
