//! Fitting users' text into messages.

use std::fmt::Display;

pub use super::learning::figures::with_commas as number;

/// At most `max` characters, ending in `…` if any were left out.
pub fn cut(text: &str, max: usize) -> String {
    if text.chars().nth(max).is_none() {
        return text.into();
    }
    text.chars().take(max.saturating_sub(1)).chain((max > 0).then_some('…')).collect()
}

/// The last `max` bytes, less any part of a character.
pub fn tail(text: &str, max: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max))..]
}

/// The text on one line, with no control characters and nothing that reverses its direction.
pub fn one_line(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let words = text.split(|c: char| c.is_whitespace() || c.is_control() || reorders(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// `1 run`, `2 runs`.
pub fn plural(n: impl Display, noun: &str) -> String {
    let n = n.to_string();
    format!("{n} {noun}{}", if n == "1" { "" } else { "s" })
}

/// The first `max` lines, and how many of `total` that leaves out.
pub fn first_of(lines: impl IntoIterator<Item = String>, max: usize, total: usize) -> Vec<String> {
    let mut shown: Vec<_> = lines.into_iter().take(max).collect();
    if total > shown.len() {
        shown.push(format!("and {} more", total - shown.len()));
    }
    shown
}

/// Bytes as text: UTF-8, unless a byte order mark says otherwise.
pub fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// As `decode`, but nothing if any bytes are not text.
pub fn decode_exactly(bytes: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    (!had_errors).then_some(text)
}
