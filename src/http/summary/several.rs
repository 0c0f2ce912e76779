//! Summaries with `errors` that do not stand alone: in a list of several, or among the lines of a log.

use std::sync::LazyLock;

use regex::Regex;

use super::{COUNTS, Summary, broken, repair::repair};
use crate::domain::{
    counts::{Count, Counts},
    json::{Json, MAX_BATCH},
};

/// A line that opens an object, or a list of them.
static OPENING: LazyLock<Regex> = LazyLock::new(|| broken::pattern(r"(?m-u)^(?:\[\s*)?\{"));
/// `errors` that list texts or objects.
static ERRORS: LazyLock<Regex> = LazyLock::new(|| broken::pattern(r#"(?-u)["']errors["']\s*:\s*[\[(]\s*["'{]"#));
/// The members by which a logger's record is known. Its `errors` may be ones that the job got over.
const OF_A_LOGGER: [&str; 6] = ["level", "levelname", "lvl", "log.level", "severity", "msg"];

fn lists_errors(object: Json) -> bool {
    object.get("errors").is_some_and(Json::is_array)
        && ERRORS.is_match(object.raw())
        && object.members(OF_A_LOGGER).iter().all(Option::is_none)
}

/// Whether this object, or one in this list, is a summary with failed items.
pub fn has_errors(value: Json) -> bool {
    match value.entries() {
        Some((entries, count)) if count <= MAX_BATCH => entries.into_iter().any(lists_errors),
        Some(_) => ERRORS.is_match(value.raw()),
        None => lists_errors(value),
    }
}

/// Whether a part of a log that is too large to parse has a line that starts such a summary.
pub fn has_line_with_errors(log: &str) -> bool {
    let is_a_loggers = |line: &str| OF_A_LOGGER.iter().any(|name| line.contains(&format!("\"{name}\"")));
    log.lines().any(|line| {
        line.starts_with(['{', '[']) && OPENING.is_match(line) && ERRORS.is_match(line) && !is_a_loggers(line)
    })
}

/// The JSON that a block of lines starts with, mended if need be, and the lines after it.
fn split_off_value(block: &str) -> Option<(String, &str)> {
    if let Some((value, _)) = broken::first_value(block) {
        return Some((value.raw().into(), &block[value.raw().len()..]));
    }
    let first_line = block.lines().next()?;
    [first_line, block].into_iter().find_map(|part| {
        let mended = repair(part);
        Json::parse(&mended).is_ok().then(|| (mended, &block[part.len()..]))
    })
}

fn add(sum: &mut Count, more: Count) {
    match (&*sum, more) {
        (Count::Read(before), Count::Read(more)) => *sum = Count::read(&(before + more).to_string()),
        (Count::Unreadable(_), _) | (_, Count::Absent) => {}
        (_, more) => *sum = more,
    }
}

impl Summary<'_> {
    /// Takes a log. A summary in it that has failed items is taken out and read, since it may hold payloads.
    pub(super) fn log_with_summaries(&mut self, text: &str) {
        if !ERRORS.is_match(text) {
            return self.log(text);
        }
        let mut log = String::new();
        let mut summaries = Vec::new();
        let mut start = 0;
        for end in OPENING.find_iter(text).map(|opening| opening.start()).chain([text.len()]) {
            let block = &text[start..end];
            start = end;
            if !broken::starts_as_object(block) || !ERRORS.is_match(block) {
                log.push_str(block);
                continue;
            }
            let Some((json, rest)) = split_off_value(block.trim_start()) else {
                return self.keep_whole(text, "The summary is not JSON");
            };
            if Json::parse(&json).is_ok_and(has_errors) {
                summaries.push(json);
                log.push_str(rest.trim_start());
            } else {
                log.push_str(block);
            }
        }
        self.log(&log);
        self.several(summaries.iter().filter_map(|json| Json::parse(json).ok()), text);
    }

    /// Takes summaries, and lists of them, as parts of one run. `text` is the body that they stand in.
    pub(super) fn several<'j>(&mut self, values: impl IntoIterator<Item = Json<'j>>, text: &str) {
        let mut from_query = std::mem::take(&mut self.report.counts);
        let mut sums = Counts::default();
        let mut taken = 0;
        let mut is_too_much = false;
        for value in values {
            let (objects, count) = value.entries().unwrap_or_else(|| (vec![value], 1));
            taken += count;
            for object in objects {
                is_too_much |= taken > MAX_BATCH || self.letters.len() >= MAX_BATCH;
                if is_too_much {
                    break;
                }
                self.object(object, false);
                for name in COUNTS {
                    if let Some((sum, more)) = sums.named(name).zip(self.report.counts.named(name)) {
                        add(sum, std::mem::take(more));
                    }
                }
            }
        }
        for name in COUNTS {
            if let Some((sum @ Count::Absent, given)) = sums.named(name).zip(from_query.named(name)) {
                *sum = std::mem::take(given);
            }
        }
        self.report.counts = sums;
        if is_too_much {
            self.keep_whole(text, &format!("The run has over {MAX_BATCH} summaries or errors"));
        }
    }
}
