//! Domain types as columns. Every column is a flag, a 64-bit integer or text, which both databases treat alike.

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use sqlx::{Database, Decode, Type, error::BoxDynError};

use crate::domain::{
    alert::{Alert, AlertKind, Event},
    class::Class,
    counts::Counts,
    delivery::{self, Pace},
    downtime::Downtime,
    error,
    incident::Kind,
    key,
    layers::{Defaults, Layers},
    letter,
    name::Patterns,
    people::{CredentialKind, UserRole},
    report::{DayNumber, Month},
    rules::Rules,
    run::Outcome,
    subject::{self, Origin, State},
    time::{Span, Time},
};
use crate::n8n::memory::Memory;

#[derive(Clone, Debug)]
pub enum Arg<'a> {
    Flag(Option<bool>),
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
}

impl<'a> Arg<'a> {
    /// PostgreSQL refuses a NUL in text.
    fn text(text: &'a str) -> Arg<'a> {
        Arg::Text(Some(if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }))
    }

    pub fn json(value: &impl Serialize) -> Arg<'static> {
        Arg::Text(serde_json::to_string(value).ok().map(Cow::Owned))
    }
}

impl Serialize for Arg<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Arg::Flag(flag) => flag.serialize(to),
            Arg::Int(number) => number.serialize(to),
            Arg::Text(text) => text.serialize(to),
        }
    }
}

pub trait ToArg {
    const NULL: Arg<'static>;
    fn to_arg(&self) -> Arg<'_>;
}

impl<T: ToArg> ToArg for Option<T> {
    const NULL: Arg<'static> = T::NULL;
    fn to_arg(&self) -> Arg<'_> {
        self.as_ref().map_or(T::NULL, T::to_arg)
    }
}

impl<T: ToArg + ?Sized> ToArg for &T {
    const NULL: Arg<'static> = T::NULL;
    fn to_arg(&self) -> Arg<'_> {
        T::to_arg(self)
    }
}

/// The values for `$1`, `$2` and so on, or one row of a batch.
macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::column::ToArg::to_arg(&$value)),*] };
}

/// Saves `records` in the columns that their fields are named after: the key's, then the others.
macro_rules! save {
    ($tx:expr, $table:literal, $records:expr, [$($key:ident),+], [$($field:ident),+ $(,)?]) => {{
        let rows = $records.map(|record| args![$(record.$key,)+ $(record.$field),+]).collect::<Vec<_>>();
        $tx.save($table, stringify!($($key),+), stringify!($($field),+), rows)
    }};
}

macro_rules! writes {
    ($variant:ident, |$value:ident| $arg:expr, $($type:ty),+) => {$(
        impl ToArg for $type {
            const NULL: Arg<'static> = Arg::$variant(None);
            fn to_arg(&self) -> Arg<'_> {
                let $value = self;
                $arg
            }
        }
    )+};
}

macro_rules! reads {
    ($stored:ty, |$value:ident| $read:expr, $($type:ty),+) => {$(
        impl<DB: Database> Type<DB> for $type where $stored: Type<DB> {
            fn type_info() -> DB::TypeInfo {
                <$stored>::type_info()
            }
        }

        impl<'r, DB: Database> Decode<'r, DB> for $type where $stored: Decode<'r, DB> {
            fn decode(value: DB::ValueRef<'r>) -> Result<Self, BoxDynError> {
                let $value = <$stored>::decode(value)?;
                Ok($read)
            }
        }
    )+};
}

macro_rules! words_columns {
    ($($type:ty),+) => {
        writes!(Text, |word| Arg::text(word.as_str()), $($type),+);
        reads!(String, |word| word.parse()?, $($type),+);
    };
}

macro_rules! json_columns {
    ($($type:ty),+) => {
        writes!(Text, |value| Arg::json(value), $($type),+);
        reads!(String, |json| serde_json::from_str(&json)?, $($type),+);
    };
}

writes!(Flag, |flag| Arg::Flag(Some(*flag)), bool);
writes!(Int, |number| Arg::Int(Some(*number)), i64);
writes!(Int, |time| Arg::Int(Some(time.0)), Time, Span, DayNumber, Month);
reads!(i64, |ms| Self(ms), Time, Span, DayNumber, Month);
writes!(Text, |text| Arg::text(text), str, String);
words_columns!(
    CredentialKind,
    UserRole,
    AlertKind,
    Class,
    Event,
    Kind,
    Origin,
    Outcome,
    delivery::Role,
    delivery::State,
    error::Status,
    key::State,
    letter::Status,
    subject::Type
);
json_columns!(Defaults, Layers, Downtime, Pace, Patterns, Rules, Counts, Memory, letter::Execution);
writes!(Text, |value| Arg::json(value), Alert, State);
reads!(String, |json| super::scope::redacted(serde_json::from_str(&json)?), Alert, State);
