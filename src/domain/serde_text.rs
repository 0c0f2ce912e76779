//! Types that TOML, JSON and the database all hold as text.

use std::{fmt, marker::PhantomData, str::FromStr};

/// Reads a string through `T`'s `FromStr`. The field is what a wrong type is told was expected.
pub struct Parse<T>(pub &'static str, pub PhantomData<T>);

impl<T: FromStr<Err: fmt::Display>> serde::de::Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> std::result::Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// Puts serde's complaints in the file's terms, and takes out the values that they quote.
pub fn reword(message: &str) -> String {
    let expected = message.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
    if message.starts_with("unknown field") {
        return format!("unknown key; expected {}", expected.replace('`', ""));
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("the key {} is missing", key.replace('`', ""));
    }
    if !message.starts_with("invalid ") {
        return message.into();
    }
    let expected = match expected {
        _ if expected.starts_with("struct ") || expected == "a map" => "a table",
        "a sequence" => "a list in [ ], or for a table that can repeat, a heading in [[ ]]",
        "u32" | "u64" => "a whole number that is not negative",
        "f64" => "a number",
        "a boolean" => "true or false",
        other => other,
    };
    format!("must be {expected}")
}

/// Gives a type with `Display` and `FromStr` the matching serde implementations.
macro_rules! serde_as_text {
    ($type:ty, $expecting:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
                from.deserialize_str($crate::domain::serde_text::Parse($expecting, std::marker::PhantomData))
            }
        }
    };
}

/// Declares an enum whose variants are each one word.
macro_rules! words {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$doc])* $variant,)+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const WORDS: [&str; Self::ALL.len()] = [$($word),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(word: &str) -> std::result::Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("must be one of {}", Self::WORDS.join(", "))),
                }
            }
        }

        serde_as_text!($name, "a word in quotes");
    };
}
