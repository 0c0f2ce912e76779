//! What a ping says besides its address: counts, failed items, a log, and a schedule to register with.
//! Nothing in a body can keep a ping from being recorded.

mod broken;
mod long_log;
mod repair;
mod several;

use std::borrow::Cow;

pub use self::{long_log::LongLog, repair::repair};
use super::filing;
use crate::domain::{
    counts::Count,
    error::Cause,
    fingerprint,
    json::{Fault, Json, MAX_BATCH, word},
    layers::{Key, Layer, Patch, Registration},
    letter::{Filing, Payload},
    name::MAX_NAME,
    run::{self, MAX_LOG, Report},
    secret::Masker,
    text,
};

const COUNTS: [&str; 4] = ["total", "succeeded", "failed", "skipped"];
const MEMBERS: [&str; 10] =
    ["errors", "log", "error", "message", "status", "outcome", COUNTS[0], COUNTS[1], COUNTS[2], COUNTS[3]];
/// Uptime Kuma takes every `status` but `up` for a failure. These others could hardly be meant as one.
const GOOD_STATUSES: [&str; 14] = [
    "",
    "up",
    "ok",
    "0",
    "200",
    "true",
    "good",
    "done",
    "pass",
    "passed",
    "success",
    "succeeded",
    "complete",
    "completed",
];
/// A body may be a log that happens to have a `status`, so there only these count.
const BAD_STATUSES: [&str; 5] = ["down", "fail", "failed", "failure", "error"];
const REGISTERING: [&str; 6] = ["every", "cron", "grace", "timezone", "tags", "create"];

/// A log that was sent as one text, or as a list of lines.
fn lines_of(log: Json<'_>) -> Cow<'_, str> {
    match log.entries() {
        Some((lines, count)) if count <= MAX_BATCH => {
            lines.into_iter().map(Json::text).collect::<Vec<_>>().join("\n").into()
        }
        _ => log.text(),
    }
}

pub struct Summary<'a> {
    masker: &'a Masker,
    /// The monitor's `fail_on`, where the body may hold more log than is kept.
    fail_on: &'a [String],
    pub report: Report,
    pub letters: Vec<Filing>,
    /// It had failed items, and was too large for them to be kept.
    pub lost_items: bool,
    registering: [Option<String>; 6],
}

impl<'a> Summary<'a> {
    pub fn new(report: Report, masker: &'a Masker, fail_on: &'a [String]) -> Summary<'a> {
        Summary { masker, fail_on, report, letters: Vec::new(), lost_items: false, registering: Default::default() }
    }

    /// Takes a parameter, if it is a count. Says whether it was.
    pub fn count(&mut self, name: &str, value: &str) -> bool {
        let Some(count) = self.report.counts.named(name) else { return false };
        *count = match Count::read(value) {
            Count::Unreadable(_) => Count::Unreadable(self.masker.head(value, 60)),
            read => read,
        };
        true
    }

    pub fn parameter(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if name == "rid" && !value.is_empty() {
            let shown = value.len() <= MAX_NAME && self.masker.mask(value) == value;
            self.report.rid = Some(if shown { value.replace('\0', "\u{fffd}") } else { fingerprint::digest(value) });
        } else if let Some(index) = REGISTERING.iter().position(|key| *key == name) {
            self.registering[index] = Some(value.into());
        } else if name == "status" || name == "outcome" {
            if !GOOD_STATUSES.iter().any(|good| value.eq_ignore_ascii_case(good)) {
                self.report.stated_failure = Some(format!("{name}={}", self.masker.head(value, 60)));
            }
        } else if name == "msg" {
            self.log(value);
        } else {
            self.count(name, value);
        }
    }

    pub fn status_in_body(&mut self, name: &str, value: &str) {
        let is_status = name == "status" || name == "outcome";
        if is_status && BAD_STATUSES.iter().any(|bad| value.trim().eq_ignore_ascii_case(bad)) {
            self.report.stated_failure.get_or_insert_with(|| format!("{name}={}", value.trim()));
        }
    }

    /// Takes the members of `POST /runs` that a ping has in its query.
    pub fn parameters_in(&mut self, body: Json) {
        for name in REGISTERING.into_iter().chain(["rid"]) {
            word(body.get(name)).inspect(|value| self.parameter(name, value));
        }
        if let Some((tags, _)) = body.get("tags").and_then(Json::entries) {
            let tags: Vec<_> = tags.into_iter().filter_map(|tag| word(Some(tag))).collect();
            self.parameter("tags", &tags.join(","));
        }
    }

    pub fn body(&mut self, bytes: &[u8], is_form: bool) {
        let text = text::decode(bytes);
        let understood = match text.trim() {
            json if broken::starts_as_object(json) => self.json(json),
            form => is_form && self.form(form),
        };
        if !understood {
            self.log_with_summaries(&text);
        }
    }

    /// Takes a body that starts like JSON. Says whether it was a summary.
    fn json(&mut self, text: &str) -> bool {
        if broken::is_json_lines(text) {
            return false;
        }
        // A stray quote can end an object early, and then what follows is the rest of its items.
        let whole = broken::first_value(text).filter(|(_, rest)| rest.is_empty() || !rest.contains(['}', ']']));
        if let Some((value, rest)) = whole {
            let is_summary = self.objects(value);
            if is_summary {
                self.log(rest);
            }
            return is_summary;
        }
        match Json::parse(&repair(text)) {
            Ok(value) => self.objects(value),
            Err(why) => self.damaged(text, &why),
        }
    }

    /// n8n sends one item as a list of one.
    fn objects(&mut self, value: Json) -> bool {
        match value.entries() {
            Some((only, 1)) => self.object(only[0], true),
            Some(_) if several::has_errors(value) => {
                self.several([value], value.raw());
                true
            }
            _ => self.object(value, true),
        }
    }

    /// A summary that is past repair still shows its failures. If it has failed items, one letter keeps all of it.
    fn damaged(&mut self, text: &str, why: &Fault) -> bool {
        self.report.counts.failed = broken::failed_count(text).map_or(self.report.counts.failed.clone(), Count::Read);
        if broken::start_of_items(text).is_none() {
            return false;
        }
        self.keep_whole(text, &format!("The summary is not JSON: {why}"));
        true
    }

    /// Keeps a body whose failed items cannot be filed one by one in a single letter.
    fn keep_whole(&mut self, text: &str, why: &str) {
        self.unread_items(text, &format!("{why}. A dead letter holds all of it."));
        let cause =
            Cause::new("", "The run's summary could not be read. This payload holds all of it.", "", "", self.masker);
        self.letters.push(Filing::new(None, Some(Payload::new(serde_json::json!(text).to_string())), cause));
    }

    /// Notes that the body had failed items which were not kept.
    pub fn lose_items(&mut self) {
        self.lost_items = true;
        self.unread_items("", "The summary's errors were too large or too broken to keep.");
    }

    /// Logs only what stands before the failed items, since they hold payloads. The run cannot be a good one.
    fn unread_items(&mut self, text: &str, why: &str) {
        self.log(&text[..broken::start_of_items(text).unwrap_or(0)]);
        self.log(why);
        if self.report.counts.failed.number().is_none_or(|failed| failed == 0) {
            self.report.counts.failed = Count::Unreadable("errors that could not be read".into());
        }
    }

    pub fn start_long_log(&self) -> LongLog<'a> {
        LongLog::new(self.masker, self.fail_on)
    }

    /// Takes what was kept of a body over `server.max_body`.
    pub fn long_log(&mut self, mut log: LongLog) {
        log.search();
        self.report.failing_line = log.failing_line.take();
        let failed = broken::failed_count(&log.head).or_else(|| broken::failed_count(&log.tail));
        if let Some(failed) = failed.filter(|_| log.is_summary()) {
            self.report.counts.failed = Count::Read(failed);
        }
        self.lost_items = log.has_items;
        if log.has_items {
            self.unread_items(&log.head, "The summary is over server.max_body, so its errors were not kept.");
        } else {
            self.log(&log.tail);
        }
    }

    /// Adds to the log, of which only the end is kept.
    fn log(&mut self, more: &str) {
        if more.is_empty() {
            return;
        }
        let report = &mut self.report;
        if report.failing_line.is_none() {
            report.failing_line = run::line_with(self.fail_on, more).map(|line| self.masker.mask(line));
        }
        if !report.log.is_empty() {
            report.log.push('\n');
        }
        report.log.push_str(&self.masker.tail(more, MAX_LOG).replace('\0', "\u{fffd}"));
        report.log.drain(..report.log.len() - text::tail(&report.log, MAX_LOG).len());
    }

    /// curl calls any body a form, and encodes nothing in it. Says whether it was all counts.
    fn form(&mut self, text: &str) -> bool {
        let is_pair = |part: &str| part.split_once('=').is_some_and(|(name, _)| !name.contains([' ', '\n']));
        let is_line_of_pairs = !text.contains('\n') && text.split('&').filter(|part| !part.is_empty()).all(is_pair);
        // Anything else is a log, unless it starts as a summary does. Even then only a number is a count.
        if !is_line_of_pairs && !text.split_once('=').is_some_and(|(name, _)| MEMBERS.contains(&name)) {
            return false;
        }
        let mut only_counts = true;
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            if is_line_of_pairs {
                self.status_in_body(&name, &value);
            }
            let is_number = Count::read(&value).number().is_some();
            let is_count = (is_number || is_line_of_pairs) && self.count(&name, &value);
            only_counts &= is_count && is_number;
        }
        only_counts
    }

    /// Says whether the object was a summary, and not a log that happens to be JSON. If the caller
    /// `logs_the_rest`, the message of such a log is left to it.
    pub fn object(&mut self, object: Json, logs_the_rest: bool) -> bool {
        let [errors, log, error, message, status, outcome, counts @ ..] = object.members(MEMBERS);
        for (name, value) in [("status", status), ("outcome", outcome)] {
            word(value).inspect(|value| self.status_in_body(name, value));
        }
        for (name, value) in COUNTS.into_iter().zip(counts) {
            value.inspect(|value| _ = self.count(name, &value.text()));
        }
        errors.inspect(|errors| self.errors(*errors));
        let is_summary = log.is_some() || errors.is_some() || counts.iter().any(Option::is_some);
        if is_summary || !logs_the_rest {
            let [stdout, stderr] = object.members(["stdout", "stderr"]);
            for output in [log, stdout, stderr].into_iter().flatten() {
                self.log(&lines_of(output));
            }
            // Any other member of an error may be a payload.
            for said in [error, message].into_iter().flatten() {
                let parts = said.entries().map_or_else(|| vec![said], |(entries, _)| entries);
                let texts = parts.into_iter().filter_map(|part| part.get("message").unwrap_or(part).scalar());
                self.log(&texts.collect::<Vec<_>>().join("\n"));
            }
        }
        is_summary
    }

    fn errors(&mut self, errors: Json) {
        let (entries, count) = match (errors.entries(), word(Some(errors)).as_deref().map(Count::read)) {
            (Some(entries), _) => entries,
            (_, Some(Count::Read(count))) => (Vec::new(), count as usize),
            _ if matches!(errors.raw(), "false" | "{}" | "\"\"") => (Vec::new(), 0),
            _ => (vec![errors], 1),
        };
        self.letters.extend(entries.into_iter().map(|entry| filing::leniently(entry, self.masker).0));
        if count > MAX_BATCH && errors.is_array() {
            let why = format!(
                "The run had {count} errors. The first {MAX_BATCH} are letters of their own, and this payload holds all."
            );
            self.letters.push(Filing::new(
                None,
                Some(Payload::new(errors.raw())),
                Cause::new("", &why, "", "", self.masker),
            ));
        }
        // A list of errors outweighs a count that says there were none.
        let failed = &mut self.report.counts.failed;
        if failed.number().is_none_or(|failed| failed == 0 && errors.is_array()) {
            *failed = Count::Read(count as i64);
        }
    }

    /// The registration that the parameters ask for.
    pub fn registration(&self) -> Result<Option<Box<Registration>>, String> {
        let [every, cron, _, _, tags, create] = &self.registering;
        let has_schedule = every.is_some() || cron.is_some();
        let creates = has_schedule || matches!(create.as_deref(), Some("1" | "true"));
        if !creates && tags.as_ref().is_none_or(String::is_empty) {
            return Ok(None);
        }
        let mut keys = Patch::default();
        for (name, typed) in REGISTERING.into_iter().zip(&self.registering).filter(|(name, _)| *name != "create") {
            let Some(typed) = typed else { continue };
            let key = Key::named(name).map_err(|fault| fault.to_string())?;
            // A schedule that is blank comes from an unset variable, and must be refused rather than removed.
            let value = if name == "tags" { key.value_of(&self.masker.mask(typed)) } else { typed.as_str().into() };
            keys.set(key, value).map_err(|fault| format!("{name}={}: {}", text::cut(typed, 100), fault.why))?;
        }
        let keys = Layer::default().changed(&keys).map_err(|fault| fault.to_string())?;
        Ok(Some(Box::new(Registration { keys, has_schedule, creates })))
    }
}
