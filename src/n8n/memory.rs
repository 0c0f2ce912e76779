//! What is remembered of an instance between polls, and how each execution comes to be taken exactly once.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    client::{Client, EXECUTIONS_A_PAGE, Result},
    execution::{Execution, Status},
};
use crate::domain::time::{Time, Zone};

/// The most executions that one poll catches up on.
pub const MAX_BACKLOG: usize = 100_000;
/// The most unfinished executions that one poll asks for by id.
const MAX_LOOK_UPS: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Absent until the first poll.
    pub cursor: Option<Cursor>,
    /// The instance's zone, as its runs show it.
    pub zone: Option<Zone>,
    pub zone_read_at: Option<Time>,
    /// A workflow that leaves it to the instance has had a success listed.
    pub saves_successes: bool,
    /// People have been told that it seems not to.
    pub told_unsaved: bool,
    /// The id that each tuning's `workflow` has matched, or nothing once people know that it matches none.
    pub tuned: BTreeMap<String, Option<String>>,
    /// The slots that were missed in an outage, until its recovery names them.
    pub missed: Vec<String>,
}

/// Ids are given at the start, and the list hides what is running, so the greatest id is no mark of what has
/// been seen. An id is passed only once two further polls have looked for it, running or not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// Every id up to this has been taken, is in `open`, or was never saved.
    settled: u64,
    /// The greatest id at each of the last two polls.
    highs: [u64; 2],
    /// The ids above `settled` that have been taken.
    taken: BTreeSet<u64>,
    /// The unfinished ones, each with whether it is past being called stuck: it has waited, or has been.
    open: BTreeMap<u64, bool>,
    /// The latest start that has been seen, by n8n's clock.
    newest: Option<Time>,
}

/// The executions that a poll has to deal with.
#[derive(Debug, Default)]
pub struct News {
    /// In the order in which they ended.
    pub ended: Vec<Execution>,
    pub unfinished: Vec<Execution>,
    /// There were over `MAX_BACKLOG`, and the oldest are passed over.
    pub overflowed: bool,
}

impl Cursor {
    /// One for which all that has ended in `listed` is past.
    pub fn after(listed: &[Execution]) -> Cursor {
        let recent = &listed[..listed.len().min(EXECUTIONS_A_PAGE - 1)];
        let settled = recent.last().filter(|_| recent.len() < listed.len()).map_or(0, |oldest| oldest.id - 1);
        Cursor {
            settled,
            highs: [settled; 2],
            taken: recent.iter().filter(|each| each.has_ended()).map(|each| each.id).collect(),
            open: listed.iter().filter(|each| !each.has_ended()).map(|each| (each.id, true)).collect(),
            newest: listed.iter().filter_map(Execution::began_at).max(),
        }
    }

    pub fn is_open(&self, id: u64) -> bool {
        self.open.contains_key(&id)
    }

    fn is_news(&self, id: u64) -> bool {
        self.is_open(id) || (id > self.settled && !self.taken.contains(&id))
    }

    pub async fn fetch(&mut self, client: &Client<'_>) -> Result<News> {
        // The running come first: one that ends meanwhile is then in both lists, and never in neither.
        let running = client.executions(Some("running"), 0, MAX_BACKLOG).await?;
        let mut listed = client.executions(None, self.settled + 1, MAX_BACKLOG).await?;
        if listed.first().is_some_and(|top| !self.is_news(top.id) && top.began_at() > self.newest) {
            // n8n's database was restored or replaced, and it is giving out ids again.
            listed = client.executions(None, 0, MAX_BACKLOG).await?;
            let old: Vec<_> = listed.iter().filter(|each| each.began_at() <= self.newest).cloned().collect();
            *self = Cursor { newest: self.newest, ..Cursor::after(&old) };
        }
        let overflowed =
            listed.len() >= MAX_BACKLOG && listed.last().is_some_and(|oldest| oldest.id > self.settled + 1);
        let mut found: BTreeMap<_, _> = running.into_iter().chain(listed).map(|each| (each.id, each)).collect();
        if self.open.keys().any(|id| !found.contains_key(id)) {
            for waiting in client.executions(Some("waiting"), 0, MAX_BACKLOG).await? {
                found.entry(waiting.id).or_insert(waiting);
            }
        }
        let lost: Vec<_> = self.open.keys().filter(|id| !found.contains_key(id)).take(MAX_LOOK_UPS).copied().collect();
        for id in lost {
            match client.execution(id).await? {
                Some(execution) => drop(found.insert(id, execution)),
                None => drop(self.open.remove(&id)),
            }
        }
        // A queued run has no time of its own, so it is news once, or one that never starts would meet every slot.
        let still_queued = |each: &Execution| each.began_at().is_none() && self.is_open(each.id);
        let is_news = |each: &Execution| if each.has_ended() { self.is_news(each.id) } else { !still_queued(each) };
        let news = found.into_values().filter(is_news);
        let (mut ended, unfinished): (Vec<_>, Vec<_>) = news.partition(Execution::has_ended);
        // A sub-workflow has the greater id, and must come before the parent that passes its failure on.
        ended.sort_by_key(|each| (each.ended_at(), std::cmp::Reverse(each.id)));
        for each in &unfinished {
            *self.open.entry(each.id).or_default() |= each.status == Status::Waiting;
        }
        Ok(News { ended, unfinished, overflowed })
    }

    pub fn take(&mut self, execution: &Execution) {
        self.open.remove(&execution.id);
        self.taken.insert(execution.id);
        self.newest = self.newest.max(execution.began_at());
    }

    /// Says whether this is the first time that a run which has never waited is called stuck.
    pub fn call_stuck(&mut self, id: u64) -> bool {
        self.open.get_mut(&id).is_some_and(|past| !std::mem::replace(past, true))
    }

    /// Ends a poll, all of whose news has been taken.
    pub fn settle(&mut self) {
        let high = self.taken.last().max(self.open.keys().next_back()).map_or(0, |id| *id).max(self.highs[1]);
        (self.settled, self.highs) = (self.highs[0], [self.highs[1], high]);
        self.taken.retain(|id| *id > self.settled);
    }
}
