//! Filing dead letters, a batch at a time.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    App, Error, Result,
    ledger::{Ledger, Slot},
    letters,
};
use crate::{
    domain::{
        letter::{Entry, Filing, Letter, Source},
        name::Name,
        time::Span,
    },
    store::Counter,
};

/// Whose item has failed.
#[derive(Clone, Debug)]
pub enum Owner {
    Workflow(Name),
    /// The workflow and item of the letter with this id.
    Letter(i64),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Filed {
    pub id: i64,
    /// It is a new letter, not one that was there.
    pub created: bool,
}

/// Files all of them or none.
pub async fn report(app: &App, mut filings: Vec<(Owner, Filing)>) -> Result<Vec<Filed>> {
    let mut ledger = Ledger::begin(app).await?;
    let mut slots = Vec::new();
    for (owner, filing) in &mut filings {
        slots.push(match owner {
            Owner::Workflow(name) => ledger.workflow(name).await?,
            Owner::Letter(id) => {
                let letter = ledger.tx.letter(*id).await?.ok_or_else(|| Error::no_such("letter", *id))?;
                (filing.item_id, filing.letter_id) = (letter.item_id, Some(letter.id));
                ledger.by_id(letter.subject_id).await?
            }
        });
    }
    let filed = file(&mut ledger, slots.into_iter().zip(filings.iter().map(|(_, filing)| filing)).collect()).await?;
    ledger.commit().await?;
    Ok(filed)
}

/// The letters that a batch may touch, and what it has done to them.
#[derive(Default)]
struct Batch<'f> {
    letters: HashMap<i64, Letter>,
    by_key: HashMap<(i64, String), Vec<i64>>,
    changed: BTreeMap<i64, Slot>,
    bodies: BTreeMap<i64, (Option<&'f str>, Option<&'f str>)>,
    history: Vec<Entry>,
}

pub async fn file(ledger: &mut Ledger<'_>, filings: Vec<(Slot, &Filing)>) -> Result<Vec<Filed>> {
    let keys: Vec<_> =
        filings.iter().map(|(slot, filing)| filing.merge_key().map(|key| (ledger[*slot].id, key))).collect();
    let wanted = keys
        .iter()
        .zip(&filings)
        .filter_map(|(key, (_, filing))| key.as_ref().map(|(id, key)| (*id, key.as_str(), filing.hash())));
    let mut wanted: Vec<_> = wanted.collect();
    wanted.sort_unstable();
    wanted.dedup();
    let named: Vec<_> = filings.iter().filter_map(|(_, filing)| filing.letter_id).collect();
    let mut batch = Batch::default();
    for letter in ledger.tx.letters_like(&wanted, ledger.now - Letter::SAME_ROUND).await? {
        batch.add(letter);
    }
    for letter in ledger.tx.letters_by_id(&named).await? {
        batch.add(letter);
    }
    let mut filed = Vec::new();
    for ((slot, filing), key) in filings.into_iter().zip(keys) {
        filed.push(batch.take(ledger, slot, filing, key).await?);
    }
    let mut changed = Vec::new();
    for (id, slot) in batch.changed {
        let Some(mut letter) = batch.letters.remove(&id) else { continue };
        batch.history.extend(letters::plan(ledger, slot, &mut letter, Span::ZERO));
        changed.push(letter);
    }
    ledger.tx.save_letters(&changed.iter().collect::<Vec<_>>()).await?;
    ledger
        .tx
        .add_bodies(&batch.bodies.into_iter().map(|(id, (payload, edit))| (id, payload, edit)).collect::<Vec<_>>())
        .await?;
    ledger.tx.add_history(&batch.history).await?;
    Ok(filed)
}

impl<'f> Batch<'f> {
    fn add(&mut self, letter: Letter) {
        let (id, key) = (letter.id, letter.merge_key.clone().map(|key| (letter.subject_id, key)));
        if let (None, Some(key)) = (self.letters.insert(id, letter), key) {
            self.by_key.entry(key).or_default().push(id);
        }
    }

    async fn take(
        &mut self,
        ledger: &mut Ledger<'_>,
        slot: Slot,
        filing: &'f Filing,
        key: Option<(i64, String)>,
    ) -> Result<Filed> {
        let (now, json) = (ledger.now, filing.payload.as_ref().map(|payload| payload.json.as_str()));
        let alike =
            key.and_then(|key| self.by_key.get(&key)).into_iter().flatten().filter_map(|id| self.letters.get(id));
        // Else a target that changes the payload each time that it files the item would be replayed to for ever.
        let same_round = |letter: &&Letter| letter.last_attempted_at >= Some(now - Letter::SAME_ROUND);
        let attempts = alike.clone().filter(same_round).map(|letter| letter.auto_attempts).max().unwrap_or(0);
        let joined = filing.letter_id.or_else(|| filing.joins(alike));
        let (filed, is_news) = match joined.and_then(|id| self.letters.get_mut(&id)) {
            Some(letter) if filing.changes_nothing() => return Ok(Filed { id: letter.id, created: false }),
            Some(letter) => {
                let mut entry = letter.entry("filed again", &filing.cause.message, now);
                if letter.payload_hash.is_none() && json.is_some() {
                    self.bodies.entry(letter.id).or_default().0 = json;
                } else if filing.hash() != letter.payload_hash.as_deref() {
                    entry.payload = json.map(String::from);
                }
                self.history.push(entry);
                (Filed { id: letter.id, created: false }, letter.refile(filing, now))
            }
            None => {
                let id = ledger.tx.next_id(Counter::Letter).await?;
                let letter = Letter {
                    auto_attempts: attempts,
                    ..Letter::new(id, ledger[slot].id, &ledger[slot].name, filing, now)
                };
                let past = if let Source::Import(past) = &filing.source { Some(past) } else { None };
                self.bodies.insert(id, (json, past.and_then(|past| Some(past.replay_payload.as_ref()?.json.as_str()))));
                self.history.push(letter.entry(past.map_or("filed", |_| "imported"), &filing.cause.message, now));
                self.add(letter);
                (Filed { id, created: true }, past.is_none())
            }
        };
        self.changed.insert(filed.id, slot);
        if let Some(letter) = self.letters.get(&filed.id).filter(|_| is_news) {
            let config = ledger.config.clone();
            let subject = &mut ledger[slot];
            let topic = &mut subject.state.told.letters;
            if letter.urgent || subject.rules.urgent { &mut topic.urgent } else { &mut topic.new }
                .add(|| letter.summary(&config.masker));
        }
        Ok(filed)
    }
}
