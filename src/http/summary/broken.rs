//! Finding failures in a summary that cannot be parsed, because it is damaged or too large.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{counts::Count, json::Json};

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The first member that holds failed items: `errors` that are not empty, or a payload.
static ITEMS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?-u)["']?\b(?:errors["']?\s*:\s*(?:[\[(]\s*["'{\[(\w]|\{\s*["'\w]|["']\w|[1-9])|(?:payload|original_data)["']\s*:)"#,
    )
});
static FAILED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u)\bfailed["']?\s*:\s*["']?([\d.]+)"#));

/// Whether the text starts as a summary does, by itself or as the only item of a list.
pub fn starts_as_object(text: &str) -> bool {
    let text = text.trim_start();
    text.strip_prefix('[').unwrap_or(text).trim_start().starts_with('{')
}

/// The JSON value that the text starts with, and what follows it.
pub fn first_value(text: &str) -> Option<(Json<'_>, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Json>();
    let first = values.next()?.ok()?;
    Some((first, text[values.byte_offset()..].trim()))
}

/// Whether the text is a log with a JSON object on each line.
pub fn is_json_lines(text: &str) -> bool {
    first_value(text).is_some_and(|(_, rest)| rest.starts_with('{'))
}

/// Where the failed items begin. They may hold payloads, so nothing from there on may be logged.
pub fn start_of_items(text: &str) -> Option<usize> {
    ITEMS.find(text).map(|found| found.start())
}

/// The count of failed items, if the text gives one over zero.
pub fn failed_count(text: &str) -> Option<i64> {
    FAILED.captures_iter(text).filter_map(|found| Count::read(&found[1]).number()).find(|count| *count > 0)
}
