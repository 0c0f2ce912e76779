//! The value that a check's source yields, and the rules that it must keep.

use serde::{Deserialize, Serialize};

use super::{
    allowance::Allowance,
    incident::{Kind, Trouble, Verdict},
    is_default,
    time::{Span, Time, Zone},
};

/// How far ahead a source's clock may be.
const FUTURE: Span = Span::mins(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// No row, a NULL, or no match.
    #[default]
    Nothing,
    Whole(i64),
    Number(f64),
    Time(Time),
    Text(String),
}

/// What a check's rule needs its value to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Want {
    Time,
    Number,
    /// A number or a time, to compare with another.
    Comparable,
    /// An answer is enough.
    Anything,
}

impl Value {
    /// This as what the rule needs, or why it cannot be that.
    pub fn read_as(self, want: Want, zone: &Zone) -> Result<Value, String> {
        let number = match &self {
            Value::Whole(n) => Some(*n as f64),
            Value::Number(n) => Some(*n),
            Value::Text(text) => text.trim().parse().ok(),
            Value::Nothing | Value::Time(_) => None,
        };
        let number = number.filter(|n: &f64| n.is_finite());
        let time = || match &self {
            Value::Time(time) => Some(*time),
            Value::Text(text) => Time::read(text, zone),
            _ => Time::from_unix(number?),
        };
        let number =
            number.map(|n| if n.fract() == 0.0 && n.abs() < 9e15 { Value::Whole(n as i64) } else { Value::Number(n) });
        let (read, what) = match want {
            _ if self == Value::Nothing || self == Value::Text(String::new()) => return Ok(Value::Nothing),
            Want::Anything => return Ok(number.unwrap_or(self)),
            Want::Time => (time().map(Value::Time), "a time"),
            Want::Number => (number, "a number"),
            Want::Comparable => (number.or_else(|| time().map(Value::Time)), "a number or a time"),
        };
        read.ok_or_else(|| format!("the value is not {what}: {}", self.show(zone)))
    }

    fn number(&self) -> Option<f64> {
        match self {
            Value::Whole(n) => Some(*n as f64),
            Value::Number(n) => Some(*n),
            _ => None,
        }
    }

    pub fn show(&self, zone: &Zone) -> String {
        match self {
            Value::Nothing => "nothing".into(),
            Value::Whole(n) => n.to_string(),
            Value::Number(n) => n.to_string(),
            Value::Time(time) => zone.show(*time),
            Value::Text(text) => format!("\"{text}\""),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub max_age: Option<Span>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// How far the value may be from a second source's. For times, a number is seconds.
    pub within: Option<Allowance>,
}

impl Rule {
    /// Stands for `max_age = "usual"`. Any time passes here, and the check's rhythm then judges it.
    pub const USUAL_AGE: Span = Span(i64::MAX);

    pub fn want(&self) -> Want {
        match self {
            Rule { max_age: Some(_), .. } => Want::Time,
            Rule { min: Some(_), .. } | Rule { max: Some(_), .. } => Want::Number,
            Rule { within: Some(_), .. } => Want::Comparable,
            _ => Want::Anything,
        }
    }

    /// Judges a value, and the `other` source's if there is one. Both have been through `read_as`.
    pub fn judge(&self, value: &Value, other: Option<&Value>, now: Time, zone: &Zone) -> Verdict {
        let trouble = self.on_age(value, now, zone).or_else(|| self.on_range(value, zone));
        let trouble = trouble.or_else(|| self.on_match(value, other?, zone));
        let seen = if *value == Value::Nothing { "an answer".into() } else { value.show(zone) };
        trouble.map_or(Verdict::Well(seen), Verdict::Unwell)
    }

    fn on_age(&self, value: &Value, now: Time, zone: &Zone) -> Option<Trouble> {
        let max_age = self.max_age?;
        let seen = match *value {
            Value::Time(time) if time - now > FUTURE => {
                format!(
                    "{}, which is {} in the future; if it has no zone, set timezone",
                    zone.show(time),
                    (time - now).rough()
                )
            }
            Value::Time(time) if now - time > max_age => {
                format!("{}, which was {} old", zone.show(time), (now - time).rough())
            }
            Value::Time(_) => return None,
            _ => "nothing there".into(),
        };
        let expected = match max_age {
            Rule::USUAL_AGE => "data of the usual age".into(),
            _ => format!("data at most {max_age} old"),
        };
        Some(Trouble::new(Kind::Stale, expected, seen))
    }

    fn on_range(&self, value: &Value, zone: &Zone) -> Option<Trouble> {
        let n = value.number();
        let too_few = self.min.filter(|min| n.is_none_or(|n| n < *min)).map(|min| format!("at least {min}"));
        let too_many = self.max.filter(|max| n.is_none_or(|n| n > *max)).map(|max| format!("at most {max}"));
        Some(Trouble::new(Kind::Count, too_few.or(too_many)?, value.show(zone)))
    }

    fn on_match(&self, value: &Value, other: &Value, zone: &Zone) -> Option<Trouble> {
        let within = self.within?;
        let agree = match (value, other) {
            (Value::Time(ours), Value::Time(theirs)) => (*ours - *theirs).0.abs() as f64 <= within.of(0.0) * 1000.0,
            _ => value
                .number()
                .zip(other.number())
                .is_some_and(|(ours, theirs)| (ours - theirs).abs() <= within.of(theirs)),
        };
        let expected = format!("a value within {within} of the second source's, {}", other.show(zone));
        (!agree).then(|| Trouble::new(Kind::Count, expected, value.show(zone)))
    }
}

/// What is remembered of a check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    #[serde(skip_serializing_if = "is_default")]
    pub value: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub checked_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub bad_streak: u32,
    /// When its source last answered, while that is before `checked_at`.
    #[serde(skip_serializing_if = "is_default")]
    pub answered_at: Option<Time>,
}

impl Check {
    /// Remembers a reading. Gives its verdict, unless that is one of the first `tolerate` bad ones in a row.
    pub fn record(&mut self, value: Value, mut verdict: Verdict, tolerate: u32, is_open: bool, now: Time) -> Verdict {
        match &mut verdict {
            Verdict::Unwell(trouble) if trouble.kind == Kind::Unreachable => {
                if self.bad_streak == 0 {
                    self.answered_at = self.checked_at;
                }
                trouble.answered_at = self.answered_at;
            }
            Verdict::Unchanged => {}
            Verdict::Unwell(_) | Verdict::Well(_) => self.answered_at = None,
        }
        self.value = value;
        self.checked_at = Some(now);
        verdict.tolerating(tolerate, &mut self.bad_streak, is_open)
    }
}
