//! What is filed, and when two filings are one letter.

use super::{Letter, Status};
use crate::domain::{error::Cause, fingerprint, time::Time};

/// JSON, exactly as it was sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Payload {
    pub json: String,
    pub hash: String,
}

impl Payload {
    pub fn new(json: impl Into<String>) -> Payload {
        let json = json.into();
        Payload { hash: fingerprint::of_json(&json), json }
    }
}

/// A failed item, as it is reported.
#[derive(Clone, Debug, PartialEq)]
pub struct Filing {
    /// The letter that it joins, where the reporter knows.
    pub letter_id: Option<i64>,
    pub item_id: Option<String>,
    pub payload: Option<Payload>,
    pub cause: Cause,
    pub path: Option<String>,
    pub urgent: bool,
    pub first_failed_at: Option<Time>,
    pub source: Source,
    /// Where it stood in a run or an import, by which it is known again if that is sent twice.
    pub place: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Report,
    /// A report that has come before, so it changes no letter that exists.
    Repeat,
    /// A key's lease ran out.
    Lease,
    /// Brought from elsewhere with its past. It changes no letter that exists, and raises no alert.
    Import(Box<Past>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Past {
    pub status: Status,
    pub retry_count: i64,
    pub last_attempted_at: Option<Time>,
    pub replay_payload: Option<Payload>,
    pub owner: Option<String>,
    pub notes: String,
    /// What its last failed replay met.
    pub last_failure: Option<Cause>,
    /// Its place among the rows of its file that look the same, from 0.
    pub number: Option<usize>,
}

impl Filing {
    pub fn new(item_id: Option<String>, payload: Option<Payload>, cause: Cause) -> Filing {
        Filing {
            letter_id: None,
            item_id,
            payload,
            cause,
            path: None,
            urgent: false,
            first_failed_at: None,
            source: Source::Report,
            place: None,
        }
    }

    /// What the letters that this may join have in common: the item, else the payload and path, else where it stood.
    pub fn merge_key(&self) -> Option<String> {
        let path = || self.path.as_ref().map(fingerprint::digest).unwrap_or_default();
        let of_payload = || self.hash().map(|hash| format!("payload {hash}{}", path()));
        let of_place = |place| format!("place {}", fingerprint::digest(format!("{place} {}", self.cause.message)));
        self.item_id.as_deref().map(item_key).or_else(of_payload).or_else(|| self.place.as_ref().map(of_place))
    }

    pub fn hash(&self) -> Option<&str> {
        self.payload.as_ref().map(|payload| payload.hash.as_str())
    }

    pub fn changes_nothing(&self) -> bool {
        matches!(self.source, Source::Repeat | Source::Import(_))
    }

    /// Whether this is an imported row about another failure than `letter`'s. A sheet may have a row for each,
    /// and an open one must not vanish into a closed one. Two open ones with the `same` payload would be sent twice.
    fn is_another_row(&self, letter: &Letter, same: bool) -> bool {
        let Source::Import(past) = &self.source else { return false };
        let known_as = letter.imported_row.as_ref();
        let both_open = past.status.is_open() && letter.status.is_open();
        let other_time = self.first_failed_at.is_some_and(|at| at != letter.first_failed_at);
        let other_payload = self.hash().is_some_and(|hash| letter.payload_hash.as_deref() != Some(hash));
        known_as != self.place.as_ref()
            && !(same && both_open)
            && (other_time || other_payload || (known_as.is_some() && self.first_failed_at.is_none()))
    }

    /// Whether the letter holds this filing's payload already, as its original or as its correction.
    pub fn has_payload_of(&self, letter: &Letter) -> bool {
        self.hash().is_some() && [letter.payload_hash.as_deref(), letter.replay_hash.as_deref()].contains(&self.hash())
    }

    fn has_other_path(&self, letter: &Letter) -> bool {
        self.path.is_some() && letter.path.is_some() && self.path != letter.path
    }

    /// Whether this brings a new payload for an item whose `letter` is being replayed. It then gets a letter of its
    /// own, since it may be newer data as well as the target's report on the replay.
    pub fn overtakes(&self, letter: &Letter) -> bool {
        let is_new_payload = self.payload.is_some() && !self.has_payload_of(letter);
        letter.status == Status::Replaying && is_new_payload && !self.changes_nothing() && !self.has_other_path(letter)
    }

    /// Which of the letters with its merge key it joins.
    pub fn joins<'a>(&self, letters: impl Iterator<Item = &'a Letter>) -> Option<i64> {
        let hash = self.hash();
        let rank = |letter: &Letter| {
            let same = self.has_payload_of(letter);
            let replaying = letter.status == Status::Replaying && !self.changes_nothing();
            let one_lacks_payload = match self.changes_nothing() {
                true => hash.is_none(),
                false => letter.status.is_open() && (hash.is_none() || letter.payload_hash.is_none()),
            };
            let alike = (same || one_lacks_payload) && !self.has_other_path(letter);
            let joins = alike && !self.is_another_row(letter, same) && !self.overtakes(letter);
            joins.then_some((replaying, same, letter.status.is_open(), letter.id))
        };
        letters.filter_map(rank).max().map(|(.., id)| id)
    }
}

/// All that tells apart letters which were filed with neither item nor payload. An imported row is known again by it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Likeness {
    pub first_failed_at: Time,
    /// The hash of its payload if it has got one since, or else its node and error.
    content: String,
}

impl Likeness {
    /// For an imported row that has a date and no item.
    pub fn of_row(filing: &Filing) -> Option<Likeness> {
        let is_row = matches!(filing.source, Source::Import(_)) && filing.item_id.is_none();
        let first_failed_at = filing.first_failed_at.filter(|_| is_row)?;
        Some(Likeness::new(first_failed_at, filing.hash(), &filing.cause.node, &filing.cause.message))
    }

    pub fn of_letter(letter: &Letter) -> Likeness {
        Likeness::new(letter.first_failed_at, letter.payload_hash.as_deref(), &letter.node, &letter.error)
    }

    fn new(first_failed_at: Time, payload_hash: Option<&str>, node: &str, error: &str) -> Likeness {
        let words = || fingerprint::digest(format!("{}\n{}", node.trim(), error.trim()));
        Likeness { first_failed_at, content: payload_hash.map_or_else(words, String::from) }
    }
}

pub fn item_key(item_id: &str) -> String {
    format!("item {}", fingerprint::digest(item_id))
}
