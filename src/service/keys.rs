//! Claiming, committing and releasing keys, and what that means for dead letters.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use super::{App, Error, Result, filing, ledger::Ledger, names, presence, replay};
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
    let now = ledger.now;
    let mut replies = Vec::new();
    let mut named = Vec::new();
    for (which, _) in requests {
        let (scope, key) = match which {
            Which::Key { scope, key } => (names::without_secrets(&ledger.config, scope), Some(key.clone())),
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
    let done = replies.iter().zip(requests).filter(|(reply, _)| reply.state == State::Done);
    let (commits, others): (Vec<_>, Vec<_>) = done.partition(|(_, (_, action))| *action == Action::Commit);
    let claims = others.into_iter().filter(|(_, (_, action))| matches!(action, Action::Claim { .. }));
    let committed = letters_of(&mut ledger, commits.into_iter(), named).await?;
    confirm(&mut ledger, committed, true).await?;
    let found_done = letters_of(&mut ledger, claims, Vec::new()).await?;
    confirm(&mut ledger, found_done, false).await?;
    ledger.commit().await?;
    Ok(replies)
}

/// The open letters that these keys speak for, and those that were `named`. The commit of one letter says nothing of
/// the replays of its item's other payloads.
async fn letters_of<'a>(
    ledger: &mut Ledger<'_>,
    done: impl Iterator<Item = (&'a Reply, &'a (Which, Action))>,
    named: Vec<Letter>,
) -> Result<Vec<Letter>> {
    let done: Vec<_> = done.collect();
    let scopes: BTreeSet<_> = done.iter().map(|(reply, _)| reply.scope.slug()).collect();
    let workflows = ledger.tx.monitors_named(&Vec::from_iter(scopes)).await?;
    let mut items = BTreeMap::new();
    for (reply, (which, _)) in done {
        let Some((workflow, key)) = workflows.get(reply.scope.slug()).zip(reply.key.as_deref()) else { continue };
        *items.entry((workflow.id, letter::item_key(key))).or_default() |= matches!(which, Which::Key { .. });
    }
    let wanted = items.keys().map(|(id, key)| ((*id, key.as_str()), true)).collect();
    let by_key =
        |letter: &Letter| items.get(&(letter.subject_id, letter.merge_key.clone().unwrap_or_default())) == Some(&true);
    let mut of_items = ledger.tx.letters_of_items(&wanted, ledger.now).await?;
    of_items.retain(|letter| by_key(letter) || letter.status == Status::Waiting);
    let once_each: BTreeMap<_, _> = named.into_iter().chain(of_items).map(|letter| (letter.id, letter)).collect();
    Ok(once_each.into_values().filter(|letter| letter.status.is_open()).collect())
}

/// Settles the letters whose keys are done: by a commit that has just come, or by one that a claim has found.
async fn confirm(ledger: &mut Ledger<'_>, letters: Vec<Letter>, just_committed: bool) -> Result<()> {
    let now = ledger.now;
    let mut changed = Vec::new();
    let mut history = Vec::new();
    for mut letter in letters {
        letter.committed_since |= just_committed;
        if letter.committed_since && letter.is_confirmed_by_commit() {
            letter.set_status(Status::Resolved, now);
            history.push(letter.entry("confirmed", "its key is committed", now));
        } else if letter.status == Status::Replaying {
            let why = "its key was committed before it failed, so the target will skip the work";
            history.push(replay::make_uncertain(ledger, &mut letter, why).await?);
        } else if !just_committed {
            continue;
        }
        changed.push(letter);
    }
    ledger.tx.save_letters(&changed.iter().collect::<Vec<_>>()).await?;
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
    let now = ledger.now;
    for key in keys.filter(|key| key.has_expired(now)) {
        let slot = ledger.workflow(&key.workflow.parse().map_err(Error::Invalid)?).await?;
        let Some(payload) = key.expire(ledger[slot].id, now) else { continue };
        let cause = Cause::new("", "The key's lease ran out before it was committed", "", "", &ledger.config.masker);
        let filing =
            Filing { source: Source::Lease, ..Filing::new(Some(key.key.clone()), Some(Payload::new(payload)), cause) };
        filings.push((slot, filing));
    }
    filing::file(ledger, filings.iter().map(|(slot, filing)| (*slot, filing)).collect()).await.map(drop)
}
