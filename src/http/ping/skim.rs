//! Saving what can be saved of a JSON object that is too large or too broken to parse, as it passes.

use crate::{
    domain::{json::Json, run::MAX_LOG},
    http::summary::repair,
};

/// The end of a long member that is kept, with room for masking to see a secret that the cut would halve.
const TAIL: usize = MAX_LOG + 8192;
/// The longest member that is kept whole, and about the most that all of them may take.
const MAX_KEPT: usize = TAIL + 16 * 1024;

#[derive(Default)]
pub struct Skim {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    /// The member that is passing, name and all, or the end of a long one.
    member: Vec<u8>,
    /// The name of the member that is passing, once its start has been dropped.
    long_name: Option<String>,
    /// The members that could be read, each with a comma after it.
    kept: String,
    end_of_log: Option<String>,
    pub lost_errors: bool,
}

impl Skim {
    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.is_between_members(byte) {
                self.end_member();
                continue;
            }
            self.member.push(byte);
            if self.member.len() > MAX_KEPT {
                self.long_name.get_or_insert_with(|| name_of(&self.member));
                self.member.drain(..self.member.len() - TAIL);
            }
        }
    }

    /// How many bytes it holds.
    pub fn size(&self) -> usize {
        self.member.len() + self.kept.len()
    }

    /// A JSON object of the members that could be read, and the end of a `log` that was too long.
    pub fn finish(&mut self) -> String {
        self.end_member();
        let log = self.end_of_log.take().map(|log| format!("\"log\":{log}")).unwrap_or_default();
        format!("{{{}}}", format!("{}{log}", self.kept).trim_end_matches(','))
    }

    /// Follows strings and brackets. Says whether this byte is a brace or a comma of the outermost object.
    fn is_between_members(&mut self, byte: u8) -> bool {
        if self.in_string {
            self.in_string = self.after_backslash || byte != b'"';
            self.after_backslash = !self.after_backslash && byte == b'\\';
            return false;
        }
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        matches!((byte, self.depth), (b'{' | b',', 1) | (b'}', 0))
    }

    fn end_member(&mut self) {
        let member = std::mem::take(&mut self.member);
        let text = String::from_utf8_lossy(&member);
        let long_name = self.long_name.take();
        if long_name.is_none() && self.keep(&text) {
            return;
        }
        match long_name.unwrap_or_else(|| name_of(&member)).as_str() {
            "errors" => self.lost_errors = true,
            "log" => self.end_of_log = end_of_string(text.trim_end()),
            _ => {}
        }
    }

    /// Says whether the member could be read, and there was room for it. A short one has room after any long one.
    fn keep(&mut self, member: &str) -> bool {
        let room = if member.len() > 1024 { MAX_KEPT } else { MAX_KEPT + 16 * 1024 };
        if member.trim().is_empty() || self.kept.len() + member.len() > room {
            return false;
        }
        let object = repair(&format!("{{{member}}}"));
        let Ok(object) = Json::parse(&object).map(Json::raw) else { return false };
        self.kept.extend([&object[1..object.len() - 1], ","]);
        true
    }
}

fn name_of(member: &[u8]) -> String {
    let name = member.split(|byte| *byte == b'"').nth(1).unwrap_or_default();
    String::from_utf8_lossy(name).into()
}

/// Makes a JSON string of the end of one. The cut may have halved an escape, so a few starts are tried.
fn end_of_string(end: &str) -> Option<String> {
    let mut tries = end.char_indices().take(3).map(|(start, _)| repair(&format!("\"{}", &end[start..])));
    tries.find(|string| Json::parse(string).is_ok())
}
