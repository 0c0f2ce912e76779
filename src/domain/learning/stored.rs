//! Short ways to store values. Every ping rewrites its monitor's row, so each byte there costs speed. For the same
//! reason, the members of what that row holds are stored under names of one letter.

use std::marker::PhantomData;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::domain::{serde_text::Parse, time::Time};

/// A fixed number of bytes, stored as Base64 without the zeros at the end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bytes<const N: usize>(pub [u8; N]);

impl<const N: usize> Default for Bytes<N> {
    fn default() -> Self {
        Bytes([0; N])
    }
}

impl<const N: usize> std::str::FromStr for Bytes<N> {
    type Err = base64::DecodeSliceError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = Bytes::default();
        STANDARD_NO_PAD.decode_slice(text, &mut bytes.0)?;
        Ok(bytes)
    }
}

impl<const N: usize> Serialize for Bytes<N> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let length = self.0.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        to.serialize_str(&STANDARD_NO_PAD.encode(&self.0[..length]))
    }
}

impl<'de, const N: usize> Deserialize<'de> for Bytes<N> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(Parse("Base64", PhantomData))
    }
}

/// A time as its milliseconds.
pub mod as_ms {
    use super::*;

    pub fn serialize<S: Serializer>(time: &Time, to: S) -> Result<S::Ok, S::Error> {
        time.0.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Time, D::Error> {
        i64::deserialize(from).map(Time)
    }
}

pub mod as_optional_ms {
    use super::*;

    pub fn serialize<S: Serializer>(time: &Option<Time>, to: S) -> Result<S::Ok, S::Error> {
        time.map(|time| time.0).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Time>, D::Error> {
        Ok(Option::deserialize(from)?.map(Time))
    }
}
