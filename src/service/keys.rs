//! Claiming, committing and releasing keys, and what that means for dead letters.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use super::{App, Error, Result, filing, ledger::Ledger, presence};
use crate::{
    domain::{
        error::Cause,
        key::{Action, Key, State},
        letter::{self, Filing, Letter, Payload, Source, Status},
        name::Name,
    },
    store::Counter,
};

#[derive(Clone, Debug)]
pub enum Which {
    Key {
        scope: Name,
        key: String,
    },
    /// The workflow and item of the letter with this id.
    Letter(i64),
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub scope: Name,
    /// Absent for a letter that has no item.
    pub key: Option<String>,
    pub state: State,
    /// The id of the claim that was just made.
    pub claim: Option<i64>,
}

pub async fn act(app: &App, requests: &[(Which, Action)]) -> Result<Vec<Reply>> {
    let mut ledger = presence::begin_after_gap(app).await?;
    let (now, mut replies, mut named) = (ledger.now, Vec::new(), Vec::new());
    for (which, _) in requests {
        let (scope, key) = match which {
            Which::Key { scope, key } => (scope.clone(), Some(key.clone())),
            Which::Letter(id) => {
                let letter = ledger.tx.letter(*id).await?.ok_or_else(|| Error::no_such("letter", id))?;
                let item = (letter.workflow.parse().map_err(Error::Invalid)?, letter.item_id.clone());
                named.push(letter);
                item
            }
        };
        replies.push(Reply { scope, key, state: State::Done, claim: None });
    }
    let wanted: Vec<_> = replies.iter().filter_map(|reply| Some((reply.scope.slug(), reply.key.as_deref()?))).collect();
    let stored = ledger.tx.keys(&wanted).await?.into_iter();
    let mut keys: BTreeMap<_, _> = stored.map(|key| ((key.scope.clone(), key.key.clone()), key)).collect();
    // A claim that finds its key busy must not write the holder's payload again.
    let stamp = |key: &Key| (key.state, key.claim, key.changed_at);
    let before: BTreeMap<_, _> = keys.iter().map(|(name, key)| (name.clone(), stamp(key))).collect();
    file_expired(&mut ledger, keys.values_mut()).await?;
    for (reply, (_, action)) in replies.iter_mut().zip(requests) {
        let Some(key) = &reply.key else { continue };
        let key = match keys.entry((reply.scope.slug().into(), key.clone())) {
            btree_map::Entry::Occupied(stored) => stored.into_mut(),
            btree_map::Entry::Vacant(new) => new.insert(Key::free(&reply.scope, key, now)),
        };
        let claim = ledger.tx.next_id(Counter::Claim).await?;
        reply.state = key.act(action, claim, now);
        reply.claim = (reply.state == State::Claimed).then_some(claim);
    }
    let changed = keys.iter().filter(|(name, key)| before.get(*name) != Some(&stamp(key)));
    ledger.tx.save_keys(&changed.map(|(_, key)| key).collect::<Vec<_>>()).await?;
    let done = replies
        .iter()
        .zip(requests)
        .filter(|(reply, (_, action))| reply.state == State::Done && !matches!(action, Action::Release { .. }));
    confirm(&mut ledger, done.map(|(reply, (which, _))| (reply, which)).collect(), named).await?;
    ledger.commit().await?;
    Ok(replies)
}

/// Resolves the letters that were waiting to hear that these keys are done. The commit of one letter says nothing of
/// the replays of its item's other payloads.
async fn confirm(ledger: &mut Ledger<'_>, done: Vec<(&Reply, &Which)>, mut letters: Vec<Letter>) -> Result<()> {
    let scopes: BTreeSet<_> = done.iter().map(|(reply, _)| reply.scope.slug()).collect();
    let workflows = ledger.tx.monitors_named(&Vec::from_iter(scopes)).await?;
    let mut items = BTreeMap::new();
    for (reply, which) in done {
        let Some((workflow, key)) = workflows.get(reply.scope.slug()).zip(reply.key.as_deref()) else { continue };
        *items.entry((workflow.id, letter::item_key(key))).or_default() |= matches!(which, Which::Key { .. });
    }
    let wanted = items.keys().map(|(id, key)| ((*id, key.as_str()), true)).collect();
    let by_key =
        |letter: &Letter| items.get(&(letter.subject_id, letter.merge_key.clone().unwrap_or_default())) == Some(&true);
    let of_items = ledger.tx.letters_of_items(&wanted, ledger.now).await?;
    letters.extend(of_items.into_iter().filter(|letter| by_key(letter) || letter.status == Status::Waiting));
    let mut confirmed: BTreeMap<_, _> =
        letters.into_iter().filter(Letter::is_confirmed_by_commit).map(|l| (l.id, l)).collect();
    confirmed.values_mut().for_each(|letter| letter.set_status(Status::Resolved, ledger.now));
    let history: Vec<_> =
        confirmed.values().map(|letter| letter.entry("confirmed", "its key is committed", ledger.now)).collect();
    ledger.tx.save_letters(&confirmed.values().collect::<Vec<_>>()).await?;
    Ok(ledger.tx.add_history(&history).await?)
}

/// Frees the keys whose leases have run out.
pub(super) async fn expire(app: &App) -> Result<()> {
    let mut ledger = Ledger::lead(app).await?;
    let mut keys = ledger.tx.expired_keys(ledger.now).await?;
    file_expired(&mut ledger, keys.iter_mut()).await?;
    ledger.tx.save_keys(&keys.iter().collect::<Vec<_>>()).await?;
    ledger.commit().await
}

async fn file_expired(ledger: &mut Ledger<'_>, keys: impl Iterator<Item = &mut Key>) -> Result<()> {
    let mut filings = Vec::new();
    for key in keys {
        let Some(payload) = key.expire(ledger.now) else { continue };
        let cause = Cause::new("", "The key's lease ran out before it was committed", "", "", &ledger.config.masker);
        let filing =
            Filing { source: Source::Lease, ..Filing::new(Some(key.key.clone()), Some(Payload::new(payload)), cause) };
        filings.push((ledger.workflow(&key.workflow.parse().map_err(Error::Invalid)?).await?, filing));
    }
    filing::file(ledger, filings.iter().map(|(slot, filing)| (*slot, filing)).collect()).await.map(drop)
}
