//! What a ping says besides its address: counts, failed items, a log, and a schedule to register with.
//! Nothing in a body can keep a ping from being recorded.

use std::str::FromStr;

use super::filing;
use crate::{
    domain::{
        counts::{Count, Counts},
        error::Cause,
        fingerprint,
        json::{Json, MAX_BATCH, word},
        letter::{Filing, Payload},
        name::MAX_NAME,
        rules::Rules,
        run::{MAX_LOG, Report},
        schedule::Schedule,
        secret::Masker,
        text,
        time::{Span, Zone},
    },
    service::pings::Registration,
};

const COUNTS: [&str; 4] = ["total", "succeeded", "failed", "skipped"];
const MEMBERS: [&str; 8] = ["errors", "log", "error", "message", COUNTS[0], COUNTS[1], COUNTS[2], COUNTS[3]];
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
const REGISTERING: [&str; 5] = ["every", "cron", "grace", "timezone", "create"];

pub struct Summary<'a> {
    masker: &'a Masker,
    pub report: Report,
    pub letters: Vec<Filing>,
    registering: [Option<String>; 5],
}

impl<'a> Summary<'a> {
    pub fn new(report: Report, masker: &'a Masker) -> Summary<'a> {
        Summary { masker, report, letters: Vec::new(), registering: Default::default() }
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

    /// Takes the members of `POST /runs` that a ping has in its query.
    pub fn parameters_in(&mut self, body: Json) {
        for name in REGISTERING.into_iter().chain(["rid"]) {
            word(body.get(name)).inspect(|value| self.parameter(name, value));
        }
    }

    pub fn body(&mut self, bytes: &[u8], is_form: bool) {
        let text = text::decode(bytes);
        let object = Some(text.trim()).filter(|text| text.starts_with('{')).and_then(|text| Json::parse(text).ok());
        let understood = match object {
            Some(object) => self.object(object),
            None if text.trim_start().starts_with('{') => {
                self.failures_in_broken(&text);
                false
            }
            None => is_form && self.form(text.trim()),
        };
        if !understood {
            self.log(&text);
        }
    }

    /// A summary that is not quite JSON, as with Python's NaN or a comma too many, is a log. Its failures still count.
    fn failures_in_broken(&mut self, text: &str) {
        let is_json_lines = matches!(serde_json::Deserializer::from_str(text).into_iter::<Json>().next(), Some(Ok(_)));
        let value = text.split_once("\"failed\":").and_then(|(_, rest)| rest.split([',', '}']).next());
        if let Some(value) = value.filter(|value| !is_json_lines && Count::read(value).number() > Some(0)) {
            self.count("failed", value);
        }
    }

    fn log(&mut self, log: &str) {
        self.report.log = self.masker.tail(log, MAX_LOG).replace('\0', "\u{fffd}");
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
            let is_number = Count::read(&value).number().is_some();
            let is_count = (is_number || is_line_of_pairs) && self.count(&name, &value);
            only_counts &= is_count && is_number;
        }
        only_counts
    }

    /// Says whether the object was a summary, and not a log that happens to be JSON.
    pub fn object(&mut self, object: Json) -> bool {
        let [errors, log, error, message, counts @ ..] = object.members(MEMBERS);
        for (name, value) in COUNTS.into_iter().zip(counts) {
            value.inspect(|value| _ = self.count(name, &value.text()));
        }
        if let Some(log) = [log, error, message].into_iter().flatten().find_map(Json::scalar) {
            self.log(&log);
        }
        errors.inspect(|errors| self.errors(*errors));
        log.is_some() || errors.is_some() || counts.iter().any(Option::is_some)
    }

    fn errors(&mut self, errors: Json) {
        let (entries, count) = match (errors.entries(), word(Some(errors)).as_deref().map(Count::read)) {
            (Some(entries), _) => entries,
            (_, Some(Count::Read(count))) => (Vec::new(), count as usize),
            _ if matches!(errors.raw(), "false" | "{}" | "\"\"") => (Vec::new(), 0),
            _ => (vec![errors], 1),
        };
        self.letters = entries.into_iter().map(|entry| filing::leniently(entry, self.masker).0).collect();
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
        if let Counts { failed: failed @ (Count::Absent | Count::Unreadable(_)), .. } = &mut self.report.counts {
            *failed = Count::Read(count as i64);
        }
    }

    /// The registration that the parameters ask for. A cron line is in `zone` unless they name another.
    pub fn registration(&self, zone: &Zone) -> Result<Option<Box<Registration>>, String> {
        fn read<T: FromStr<Err = String>>(name: &str, value: &Option<String>) -> Result<Option<T>, String> {
            value
                .as_ref()
                .map(|value| value.parse().map_err(|why| format!("{name}={}: {why}", text::cut(value, 100))))
                .transpose()
        }
        let [every, cron, grace, timezone, create] = &self.registering;
        let updates = every.is_some() || cron.is_some();
        if !updates && !matches!(create.as_deref(), Some("1" | "true")) {
            return Ok(None);
        }
        let every = if updates { read("every", every)? } else { Some(Span::days(1)) };
        let zone = read("timezone", timezone)?.unwrap_or_else(|| zone.clone());
        let schedule =
            Schedule::new(every, read("cron", cron)?, &zone).map_err(|(key, why)| format!("{key}: {why}"))?;
        Ok(Some(Box::new(Registration {
            rules: Rules { schedule, grace: read("grace", grace)?, ..Rules::default() },
            updates,
        })))
    }
}
