//! A body that is too large to hold. It is searched as it passes, and only its two ends are kept.

use encoding_rs::{Decoder, UTF_8};

use super::{broken, several};
use crate::domain::{
    run::{self, MAX_LOG},
    secret::Masker,
    text,
};

/// The end that is kept, with room for masking to see a secret that the cut would halve.
const TAIL: usize = MAX_LOG + 8192;
/// How much is decoded at a time, and how much of the start is kept.
const PIECE: usize = 16 * 1024;

pub struct LongLog<'a> {
    masker: &'a Masker,
    fail_on: &'a [String],
    decoder: Decoder,
    pub head: String,
    pub tail: String,
    pub failing_line: Option<String>,
    /// It is or has a summary with failed items.
    pub has_items: bool,
}

impl<'a> LongLog<'a> {
    /// About the most memory that one takes.
    pub const SIZE: usize = 256 * 1024;

    pub fn new(masker: &'a Masker, fail_on: &'a [String]) -> LongLog<'a> {
        LongLog {
            masker,
            fail_on,
            decoder: UTF_8.new_decoder(),
            head: String::new(),
            tail: String::new(),
            failing_line: None,
            has_items: false,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(PIECE) {
            let mut decoded = String::with_capacity(self.decoder.max_utf8_buffer_length(piece.len()).unwrap_or(0));
            // There is room for all of it, and what is not text is replaced.
            let _ = self.decoder.decode_to_string(piece, &mut decoded, false);
            if self.head.len() < PIECE {
                self.head.push_str(&decoded);
            }
            self.tail.push_str(&decoded);
            if self.tail.len() > 2 * TAIL {
                self.search();
                self.tail.drain(..self.tail.len() - text::tail(&self.tail, TAIL).len());
            }
        }
    }

    /// Searches the part that is in memory. Call it once more after the last `push`.
    pub fn search(&mut self) {
        if self.failing_line.is_none() {
            self.failing_line = run::line_with(self.fail_on, &self.tail).map(|line| self.masker.mask(line));
        }
        self.has_items = self.has_items
            || (self.is_summary() && broken::start_of_items(&self.tail).is_some())
            || several::has_line_with_errors(&self.tail);
    }

    pub fn is_summary(&self) -> bool {
        broken::starts_as_object(&self.head) && !broken::is_json_lines(&self.head)
    }
}
