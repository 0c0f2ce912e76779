//! Reading JSON that workflows send: loose about types, exact about payloads, and bounded in memory.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

/// How many entries a batch may have.
pub const MAX_BATCH: usize = 10_000;

/// Why some text is not JSON, and where, as an editor counts.
#[derive(Debug, thiserror::Error)]
#[error("{why} at line {line} column {column}")]
pub struct Fault {
    why: String,
    line: usize,
    column: usize,
    /// The text around the fault, with a mark at it. It may be part of a payload, so it is not in the message.
    pub excerpt: String,
}

impl Fault {
    fn new(text: &str, error: &serde_json::Error) -> Fault {
        const AROUND: usize = 30;
        let message = error.to_string();
        let why = message.rsplit_once(" at line ").map_or(message.as_str(), |(why, _)| why).into();
        // The parser's column counts bytes, up to and including the one at fault.
        let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
        let at = if error.is_eof() { line.len() } else { line.floor_char_boundary(error.column().saturating_sub(1)) };
        let (before, after) = line.split_at(at);
        let start = before.char_indices().rev().nth(AROUND).map_or(0, |(start, _)| start);
        let excerpt = format!("{}▸{}", before[start..].trim_start(), super::text::cut(after, AROUND));
        Fault { why, line: error.line(), column: before.chars().count() + 1, excerpt }
    }
}

/// A JSON value, still as the text that was sent. Nothing is built from it until it is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a>(&'a RawValue);

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Result<Json<'a>, Fault> {
        serde_json::from_str(text).map(Json).map_err(|error| Fault::new(text, &error))
    }

    /// Exactly as it was sent.
    pub fn raw(self) -> &'a str {
        self.0.get()
    }

    pub fn is_object(self) -> bool {
        self.raw().starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.raw().starts_with('[')
    }

    /// The members with these names, where this is an object and they are not null.
    pub fn members<const N: usize>(self, names: [&str; N]) -> [Option<Json<'a>>; N] {
        self.members_or_null(names).map(|member| member.filter(|member| member.raw() != "null"))
    }

    fn members_or_null<const N: usize>(self, names: [&str; N]) -> [Option<Json<'a>>; N] {
        self.0.deserialize_map(Members(names)).unwrap_or([None; N])
    }

    /// Whether it has the member, be it null.
    pub fn has(self, name: &str) -> bool {
        self.members_or_null([name])[0].is_some()
    }

    pub fn get(self, name: &str) -> Option<Json<'a>> {
        self.members([name])[0]
    }

    /// An array's first `MAX_BATCH` entries, and how many it has.
    pub fn entries(self) -> Option<(Vec<Json<'a>>, usize)> {
        self.0.deserialize_seq(Entries).ok()
    }

    /// A string's text, or any other value as it was written: 7 and "7" are both `7`.
    pub fn text(self) -> Cow<'a, str> {
        match self.raw().starts_with('"') {
            true => self.0.deserialize_bytes(Lossy).map_or(Cow::Borrowed(self.raw()), Cow::Owned),
            false => Cow::Borrowed(self.raw()),
        }
    }

    /// As `text`, but nothing for an object or array, which may hold what must not be kept.
    pub fn scalar(self) -> Option<Cow<'a, str>> {
        (!self.is_object() && !self.is_array()).then(|| self.text())
    }
}

/// The trimmed text of a member that is a string, number or boolean, unless it is blank.
pub fn word(member: Option<Json>) -> Option<String> {
    let text = member?.scalar()?;
    Some(text.trim().replace('\0', "\u{fffd}")).filter(|text| !text.is_empty())
}

/// JavaScript leaves half a surrogate pair behind when it cuts a string inside an emoji.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

struct Members<'n, const N: usize>([&'n str; N]);

impl<'de, const N: usize> Visitor<'de> for Members<'_, N> {
    type Value = [Option<Json<'de>>; N];

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = [None; N];
        while let Some((name, value)) = map.next_entry::<Json, Json>()? {
            if let Some(index) = self.0.iter().position(|wanted| *wanted == name.raw().trim_matches('"')) {
                found[index] = Some(value);
            }
        }
        Ok(found)
    }
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = (Vec<Json<'de>>, usize);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while entries.len() < MAX_BATCH {
            let Some(entry) = seq.next_element()? else { break };
            entries.push(entry);
        }
        let mut count = entries.len();
        while count >= MAX_BATCH && seq.next_element::<IgnoredAny>()?.is_some() {
            count += 1;
        }
        Ok((entries, count))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Json<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(from).map(Json)
    }
}
