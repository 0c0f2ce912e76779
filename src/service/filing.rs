//! Filing dead letters, a batch at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    App, Error, Result,
    ledger::{Ledger, Slot},
    letters, names,
};
use crate::{
    domain::{
        letter::{Entry, Filing, Letter, Likeness, Source},
        name::Name,
        time::{Span, Time},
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
            Owner::Workflow(name) => ledger.workflow_in_batch(&names::without_secrets(&ledger.config, name)).await?,
            Owner::Letter(id) => {
                let letter = ledger.tx.letter(*id).await?.ok_or_else(|| Error::no_such("letter", *id))?;
                filing.item_id = letter.item_id;
                filing.letter_id = Some(letter.id);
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
    /// By subject and merge key.
    by_key: HashMap<(i64, String), Item>,
    attempts_without_item: HashMap<i64, i64>,
    /// The stored letters that imported rows with no item may be, by subject.
    lookalikes: HashMap<(i64, Likeness), Lookalikes>,
    changed: BTreeMap<i64, Slot>,
    bodies: BTreeMap<i64, (Option<&'f str>, Option<&'f str>)>,
    history: Vec<Entry>,
}

#[derive(Default)]
struct Lookalikes {
    ids: Vec<i64>,
    /// How many rows of this batch have been compared with them.
    rows_seen: usize,
}

/// The ids of one item's letters, of which there can be very many.
#[derive(Default)]
struct Item {
    /// By `Letter::only_like`.
    by_payload: HashMap<Option<String>, Vec<i64>>,
    newest_open: Option<i64>,
}

pub async fn file(ledger: &mut Ledger<'_>, filings: Vec<(Slot, &Filing)>) -> Result<Vec<Filed>> {
    let keys: Vec<_> =
        filings.iter().map(|(slot, filing)| filing.merge_key().map(|key| (ledger[*slot].id, key))).collect();
    let mut batch = Batch::read(ledger, keys.iter().zip(filings.iter().map(|(_, filing)| *filing)).collect()).await?;
    batch.read_lookalikes(ledger, &filings).await?;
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
    let refiled: BTreeSet<_> =
        batch.history.iter().filter(|entry| entry.event == Entry::FILED_AGAIN).map(|entry| entry.letter_id).collect();
    ledger.tx.fold_refilings(&Vec::from_iter(refiled)).await?;
    Ok(filed)
}

impl<'f> Batch<'f> {
    async fn read(ledger: &mut Ledger<'_>, filings: Vec<(&Option<(i64, String)>, &Filing)>) -> Result<Batch<'f>> {
        let now = ledger.now;
        let tx = &mut ledger.tx;
        let mut batch = Batch::default();
        let mut payloads = BTreeSet::new();
        let mut items = BTreeMap::new();
        for ((id, key), hash) in filings.iter().filter_map(|(key, filing)| Some((key.as_ref()?, filing.hash()))) {
            payloads.extend(hash.map(|hash| (*id, key.as_str(), hash)));
            *items.entry((*id, key.as_str())).or_default() |= hash.is_none();
        }
        let named: Vec<_> = filings.iter().filter_map(|(_, filing)| filing.letter_id).collect();
        let found = [
            tx.letters_with_payloads(&payloads).await?,
            tx.letters_of_items(&items, now).await?,
            tx.letters_by_id(&named).await?,
        ];
        found.into_iter().flatten().for_each(|letter| batch.add(letter, now));
        if filings.iter().any(|(_, filing)| filing.item_id.is_none()) {
            batch.attempts_without_item = tx.attempts_without_item().await?;
        }
        Ok(batch)
    }

    async fn read_lookalikes(&mut self, ledger: &mut Ledger<'_>, filings: &[(Slot, &Filing)]) -> Result<()> {
        let failed_at =
            |(slot, filing): &(Slot, &Filing)| Some((ledger[*slot].id, Likeness::of_row(filing)?.first_failed_at));
        let wanted = filings.iter().filter_map(failed_at).collect();
        for letter in ledger.tx.bare_letters(&wanted).await? {
            self.lookalikes.entry((letter.subject_id, Likeness::of_letter(&letter))).or_default().ids.push(letter.id);
        }
        Ok(())
    }

    /// The stored letter that an imported row with no item is. Of several that look the same, the third row is the
    /// third letter.
    fn lookalike(&mut self, subject_id: i64, filing: &Filing) -> Option<i64> {
        let Source::Import(past) = &filing.source else { return None };
        let found = self.lookalikes.get_mut(&(subject_id, Likeness::of_row(filing)?))?;
        found.rows_seen += 1;
        found.ids.get(past.number.unwrap_or(found.rows_seen - 1)).copied()
    }

    fn add(&mut self, letter: Letter, now: Time) {
        let id = letter.id;
        let key = letter.merge_key.clone().map(|key| (letter.subject_id, key));
        let payload = letter.only_like(now).map(String::from);
        let open = letter.status.is_open().then_some(id);
        if let (None, Some(key)) = (self.letters.insert(id, letter), key) {
            let item = self.by_key.entry(key).or_default();
            item.by_payload.entry(payload).or_default().push(id);
            item.newest_open = item.newest_open.max(open);
        }
    }

    /// The letters of its item that a filing could join.
    fn alike(&self, key: Option<&(i64, String)>, filing: &Filing) -> Vec<&Letter> {
        let Some(Item { by_payload, newest_open }) = key.and_then(|key| self.by_key.get(key)) else {
            return Vec::new();
        };
        let with = |hash: Option<&str>| by_payload.get(&hash.map(String::from)).into_iter().flatten();
        let ids: Vec<_> = match filing.hash() {
            Some(hash) => with(None).chain(with(Some(hash))).collect(),
            None if filing.path.is_none() && !filing.changes_nothing() => with(None).chain(newest_open).collect(),
            None => by_payload.values().flatten().collect(),
        };
        ids.into_iter().filter_map(|id| self.letters.get(id)).collect()
    }

    async fn take(
        &mut self,
        ledger: &mut Ledger<'_>,
        slot: Slot,
        filing: &'f Filing,
        key: Option<(i64, String)>,
    ) -> Result<Filed> {
        let now = ledger.now;
        let json = filing.payload.as_ref().map(|payload| payload.json.as_str());
        if let Some(id) = self.lookalike(ledger[slot].id, filing) {
            return Ok(Filed { id, created: false });
        }
        let alike = self.alike(key.as_ref(), filing);
        let overtaken: Vec<_> =
            alike.iter().filter(|letter| filing.overtakes(letter)).map(|letter| letter.id).collect();
        // With no item, only the timing shows that a target is filing what it was sent.
        let by_timing = self.attempts_without_item.get(&ledger[slot].id).filter(|_| filing.item_id.is_none());
        let attempts =
            alike.iter().map(|letter| letter.attempts_this_round(now)).chain(by_timing.copied()).max().unwrap_or(0);
        let joined = filing.letter_id.or_else(|| filing.joins(alike.into_iter()));
        let (filed, is_news) = match joined.and_then(|id| self.letters.get_mut(&id)) {
            Some(letter) if filing.changes_nothing() => return Ok(Filed { id: letter.id, created: false }),
            Some(letter) => {
                let mut entry = letter.entry(Entry::FILED_AGAIN, &filing.cause.message, now);
                if letter.payload_hash.is_none() && json.is_some() {
                    self.bodies.entry(letter.id).or_default().0 = json;
                } else if !filing.has_payload_of(letter) {
                    entry.payload = json.map(String::from);
                }
                self.history.push(entry);
                let is_news = letter.refile(filing, now);
                if let Some(item) = key.and_then(|key| self.by_key.get_mut(&key)).filter(|_| letter.status.is_open()) {
                    item.newest_open = item.newest_open.max(Some(letter.id));
                }
                (Filed { id: letter.id, created: false }, is_news)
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
                self.add(letter, now);
                for older in overtaken {
                    let Some(older) = self.letters.get_mut(&older) else { continue };
                    older.overtake(now);
                    let detail = format!("its item was filed with another payload, as letter {id}");
                    self.history.push(older.entry("overtaken", detail, now));
                    self.changed.insert(older.id, slot);
                }
                (Filed { id, created: true }, past.is_none())
            }
        };
        self.changed.insert(filed.id, slot);
        if let Some(letter) = self.letters.get(&filed.id).filter(|_| is_news) {
            let config = ledger.config.clone();
            let subject = &mut ledger[slot];
            let topic = &mut subject.state.told.letters;
            if letter.urgent || subject.rules.urgent { &mut topic.urgent } else { &mut topic.new }
                .add(letter.id, || letter.summary(&config.masker));
        }
        Ok(filed)
    }
}
