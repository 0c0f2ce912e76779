//! Names, the slugs that they are matched by, and patterns that select them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;
use wildmatch::WildMatch;

use super::secret;

pub const MAX_NAME: usize = 200;

/// Lower case, with each stretch of anything but letters, digits and `_` made one `-`.
pub fn slug(name: &str) -> String {
    let lower = name.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// The name of a monitor, check or workflow: at most 200 characters, with a slug that is not empty.
/// A name is shown everywhere, so what looks like a secret in it is masked as it is read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    text: String,
    slug: String,
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn slug(&self) -> &str {
        &self.slug
    }
}

impl FromStr for Name {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.chars().nth(MAX_NAME).is_some() {
            return Err(format!("a name is at most {MAX_NAME} characters"));
        }
        if text.is_empty() {
            return Err("a name cannot be empty".into());
        }
        let masked = secret::mask_in_name(text, MAX_NAME);
        let text = masked.as_deref().unwrap_or(text);
        let mut slug = slug(text);
        if slug.is_empty() {
            // A name made only of symbols, such as an emoji, is matched by their code points.
            slug = text.chars().map(|c| format!("u{:x}", u32::from(c))).take(MAX_NAME / 8).collect();
        }
        Ok(Name { text: text.into(), slug })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

serde_as_text!(Name, "a name in quotes");

/// A glob on a name or slug, or `tag:` and a glob on tags. Case does not matter.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    on_tags: bool,
    glob: WildMatch,
}

impl Pattern {
    pub fn matches(&self, name: &str, slug: &str, tags: &[String]) -> bool {
        if self.on_tags {
            tags.iter().any(|tag| self.glob.matches(tag))
        } else {
            self.glob.matches(name) || self.glob.matches(slug)
        }
    }
}

impl FromStr for Pattern {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let tag = text.split_once(':').filter(|(word, _)| word.trim().eq_ignore_ascii_case("tag"));
        let tag = tag.map(|(_, tag)| tag.trim());
        let glob = tag.unwrap_or(text);
        if glob.is_empty() || glob.chars().nth(MAX_NAME).is_some() {
            return Err(format!("a pattern is 1 to {MAX_NAME} characters, such as acme-* or tag:acme"));
        }
        Ok(Pattern { text: text.into(), on_tags: tag.is_some(), glob: WildMatch::new_case_insensitive(glob) })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

serde_as_text!(Pattern, "a pattern in quotes");

/// One or more patterns, written as a list or as a single string.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Patterns(pub Vec<Pattern>);

impl Patterns {
    pub fn new(patterns: Vec<Pattern>) -> Result<Patterns, &'static str> {
        match patterns.len() {
            1..=1000 => Ok(Patterns(patterns)),
            _ => Err("must have 1 to 1000 patterns, such as acme-* or tag:acme"),
        }
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Patterns::new(one_or_many(from)?).map_err(D::Error::custom)
    }
}

/// Reads a list, or a single string as a list of one.
pub fn one_or_many<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(from: D) -> Result<Vec<T>, D::Error> {
    let list = match Value::deserialize(from)? {
        one @ Value::String(_) => Value::Array(vec![one]),
        list => list,
    };
    serde_json::from_value(list).map_err(D::Error::custom)
}

/// Whether the text is a UUID with hyphens.
pub fn is_uuid(text: &str) -> bool {
    let fits =
        |(at, byte): (usize, u8)| if [8, 13, 18, 23].contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}
