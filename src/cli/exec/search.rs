//! Searching all of a command's output for the words of `fail_on`, since only its end is sent to the agent.

use std::io::Read;

use tokio::sync::watch;

use crate::domain::run;

/// How much of a stream is held back until the agent has named the words.
const MAX_HELD: usize = 16 << 20;
/// How much is searched at a time.
const PIECE: usize = 128 * 1024;
/// How much of a piece is searched again with the next, so that a word and the start of its line stay together.
const OVERLAP: usize = 8192;

/// The monitor's `fail_on`. The command starts at once, so it may write before the agent has answered.
pub enum Words {
    Awaited,
    /// The agent could not be reached.
    Unknown,
    Known(Vec<String>),
}

/// The search of one stream.
pub struct Search {
    words: watch::Receiver<Words>,
    held: Vec<u8>,
    /// The first line that has one of the words.
    pub found: Option<String>,
    /// Some output had to be let go before the words were known.
    pub has_skipped: bool,
}

impl Search {
    pub fn new(words: watch::Receiver<Words>) -> Search {
        Search { words, held: Vec::new(), found: None, has_skipped: false }
    }

    /// With no room left, this waits for the agent's answer, and so does the command.
    pub async fn push(&mut self, bytes: &[u8]) {
        if self.held.len() >= MAX_HELD {
            self.words.wait_for(|words| !matches!(words, Words::Awaited)).await.ok();
        }
        if self.held.len() >= PIECE {
            self.search_held();
        }
        if self.held.len() >= MAX_HELD {
            self.has_skipped = true;
        } else {
            self.held.extend_from_slice(bytes);
        }
    }

    /// Searches what is left, and then the `file` that the command wrote to, if it did.
    pub fn finish(&mut self, file: Option<impl Read>) {
        self.search_held();
        let Some(mut file) = file.filter(|_| self.has_words()) else { return };
        while self.found.is_none() {
            let Ok(1..) = file.by_ref().take(PIECE as u64).read_to_end(&mut self.held) else { return };
            self.search_held();
        }
    }

    pub fn has_words(&self) -> bool {
        matches!(&*self.words.borrow(), Words::Known(words) if !words.is_empty())
    }

    fn search_held(&mut self) {
        let Words::Known(words) = &*self.words.borrow() else { return };
        if self.found.is_none() && !words.is_empty() {
            self.found = run::line_with(words, &String::from_utf8_lossy(&self.held)).map(String::from);
        }
        self.held.drain(..self.held.len().saturating_sub(OVERLAP));
    }
}
