//! A limit written as a number or as a percentage.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allowance {
    Number(f64),
    Percent(f64),
}

impl Allowance {
    /// How much it allows, out of `whole`.
    pub fn of(self, whole: f64) -> f64 {
        match self {
            Allowance::Number(number) => number,
            Allowance::Percent(percent) => whole.abs() * percent / 100.0,
        }
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Allowance::Number(number) => write!(f, "{number}"),
            Allowance::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Serialize for Allowance {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Allowance {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = match serde_json::Value::deserialize(from)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        let percent = text.trim().strip_suffix('%');
        match (percent.unwrap_or(&text).trim().parse::<f64>(), percent) {
            (Ok(n), Some(_)) if (0.0..=100.0).contains(&n) => Ok(Allowance::Percent(n)),
            (Ok(n), None) if n.is_finite() && n >= 0.0 => Ok(Allowance::Number(n)),
            _ => Err(D::Error::custom("must be a number that is not negative, or a percentage such as \"5%\"")),
        }
    }
}
