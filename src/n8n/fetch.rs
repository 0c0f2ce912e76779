//! The requests with which a poll finds executions. They are few while n8n is idle, and thorough before an alert.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    catalog::Catalog,
    client::{Client, EXECUTIONS_A_PAGE, LookUp, Result, if_possible},
    cursor::Cursor,
    execution::{Execution, Status},
    gaps::SEARCHED_FAILURES,
    rules::stuck::Unfinished,
};
use crate::domain::time::{Span, Time};

/// The most executions that one poll catches up on.
pub const MAX_BACKLOG: usize = 100_000;
/// How many executions an idle poll lists.
const FEW: usize = 10;
/// A poll is thorough every this many polls, and at least this often. Others list only the newest executions.
/// While nothing is open and the ids have no gaps, half as often is enough.
const THOROUGH_EVERY_POLLS: u32 = 3;
const THOROUGH_AT_LEAST_EVERY: Span = Span::secs(30);
/// The most executions that one step of a poll asks for by id.
const MAX_LOOK_UPS: usize = 100;
/// How many ids a poll asks for in vain, as a matter of routine and before it calls a workflow late.
const ROUTINE_MISSES: usize = 5;
const MISSES_BEFORE_LATE: usize = 250;

/// What is kept in memory between polls, only to spare n8n. A poll that starts without it finds the same things.
#[derive(Debug, Default)]
pub struct Cache {
    pub catalog: Catalog,
    /// A rate limit has asked for no request in this time.
    pub stay_away: Option<std::ops::Range<Time>>,
    /// Each open execution as it was last seen.
    open: BTreeMap<u64, Execution>,
    /// How many unsettled executions the last poll listed.
    unsettled: usize,
    thorough_at: Option<Time>,
    polls_since_thorough: u32,
    /// Open executions that no list shows are asked for in turn, and this was the last.
    last_asked: u64,
}

/// What a poll has found of the executions.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// Those that no earlier poll has seen, whether or not they have ended.
    pub first_seen: Vec<Execution>,
    /// Older ones that were listed again in the search for a late workflow's run.
    pub passed: Vec<Execution>,
    /// Those that have ended and are still to be taken, in the order in which they ended.
    pub ended: Vec<Execution>,
    pub unfinished: Vec<Unfinished>,
    /// Some open executions have not been asked for since flowwatch started, so `unfinished` may lack them.
    pub is_partial: bool,
    /// There were over `MAX_BACKLOG`, and the oldest are passed over.
    pub overflowed: bool,
    /// n8n's database was restored or replaced, and from this time on its ids mean other executions.
    pub reset_at: Option<Time>,
}

/// A snapshot in the making.
pub struct Fetch<'a> {
    client: Client<'a>,
    cursor: &'a mut Cursor,
    pub cache: &'a mut Cache,
    now: Time,
    /// The ids of those that n8n has shown in this poll.
    shown: BTreeSet<u64>,
    pub snapshot: Snapshot,
}

impl<'a> Fetch<'a> {
    pub fn new(client: Client<'a>, cursor: &'a mut Cursor, cache: &'a mut Cache, now: Time) -> Fetch<'a> {
        cache.open.retain(|id, _| cursor.is_open(*id));
        Fetch { client, cursor, cache, now, shown: BTreeSet::new(), snapshot: Snapshot::default() }
    }

    /// Finds what is new. `needs_running` says that the poll cannot do without knowing all that is running.
    pub async fn news(&mut self, needs_running: bool) -> Result<()> {
        self.cache.polls_since_thorough += 1;
        let is_at_rest = self.cursor.open_ids().next().is_none() && self.cursor.gaps.lowest().is_none();
        let patience: u32 = if is_at_rest { 2 } else { 1 };
        let was_lately = |at: Time| (at..at + THOROUGH_AT_LEAST_EVERY * i64::from(patience)).contains(&self.now);
        let is_thorough = self.cache.polls_since_thorough >= THOROUGH_EVERY_POLLS * patience
            || !self.cache.thorough_at.is_some_and(was_lately);
        let any_running = self.cache.open.values().any(|each| each.status == Status::Running);
        // The running come first: one that ends meanwhile is then in both lists, and never in neither.
        let mut listed = match is_thorough || needs_running || any_running {
            true => self.with_status("running", 0, MAX_BACKLOG).await?,
            false => Vec::new(),
        };
        listed.extend(self.newest().await?);
        self.note(listed);
        if is_thorough {
            let hides_some = self.cursor.gaps.lowest().is_some();
            self.look_ahead(if hides_some && self.has_read_workflows() { 12 } else { 1 }).await?;
        }
        self.follow_open(is_thorough).await?;
        self.look_into_gaps().await?;
        if is_thorough {
            self.search_failures().await?;
            self.cache.thorough_at = Some(self.now);
            self.cache.polls_since_thorough = 0;
        }
        Ok(())
    }

    /// Looks everywhere for a run of these workflows that was due from `due` on, before they are called late.
    pub async fn search_before_late(&mut self, workflow_ids: &[&str], due: Time) -> Result<()> {
        let running = self.with_status("running", 0, MAX_BACKLOG).await?;
        self.note(running);
        let high = self.cursor.high();
        for id in high + 1..=high + 10 {
            self.look_up(id).await?;
        }
        self.look_ahead(12).await?;
        for id in self.cursor.gaps.ids_since(due, MISSES_BEFORE_LATE) {
            self.look_up(id).await?;
        }
        // A run may also have come out of a gap and ended, far down the list.
        for id in workflow_ids.iter().filter(|_| self.cursor.gaps.lowest().is_some()).collect::<Vec<_>>() {
            let own = self.as_of_now(if_possible(self.client.executions(&[("workflowId", id)], 0, FEW).await)?);
            let (news, passed): (Vec<_>, Vec<_>) = own.into_iter().partition(|each| self.cursor.is_news(each));
            self.note(news);
            self.snapshot.passed.extend(passed.into_iter().filter(|each| !each.is_stamped_ahead()));
        }
        Ok(())
    }

    pub fn has_read_workflows(&self) -> bool {
        self.cache.catalog.read_at == Some(self.now)
    }

    pub fn finish(self) -> Snapshot {
        let mut snapshot = self.snapshot;
        for execution in self.cache.open.values().cloned() {
            let id = execution.id;
            match execution.has_ended() {
                true => snapshot.ended.push(execution),
                false => snapshot.unfinished.push(Unfinished {
                    execution,
                    seen_since: self.cursor.since(id),
                    is_fresh: self.shown.contains(&id),
                }),
            }
        }
        // A sub-workflow has the greater id, and must come before the parent that passes its failure on.
        snapshot.ended.sort_by_key(|each| (each.ended_at(), std::cmp::Reverse(each.id)));
        snapshot.is_partial = self.cursor.open_ids().any(|id| !self.cache.open.contains_key(&id));
        snapshot
    }

    fn as_of_now(&self, executions: Vec<Execution>) -> Vec<Execution> {
        executions.into_iter().map(|each| each.as_of(self.now)).collect()
    }

    async fn with_status(&self, status: &str, down_to: u64, most: usize) -> Result<Vec<Execution>> {
        Ok(self.as_of_now(self.client.executions(&[("status", status)], down_to, most).await?))
    }

    /// The list, down to the settled ids. One short page is tried first, since that is usually enough.
    async fn newest(&mut self) -> Result<Vec<Execution>> {
        let settled = self.cursor.settled();
        let short = (self.cache.unsettled * 2 + FEW).min(EXECUTIONS_A_PAGE);
        let falls_short = |listed: &[Execution], most| listed.len() >= most && listed[listed.len() - 1].id > settled;
        let mut listed = self.client.executions(&[], settled, short).await?;
        if falls_short(&listed, short) {
            listed = self.client.executions(&[], settled, MAX_BACKLOG).await?;
        }
        listed = self.as_of_now(listed);
        if self.cursor.is_reset(&listed, self.now) {
            listed = self.as_of_now(self.client.executions(&[], 0, MAX_BACKLOG).await?);
            self.snapshot.reset_at = Some(self.cursor.restart(&listed, self.now));
            self.cache.open.clear();
        }
        self.snapshot.overflowed = falls_short(&listed, MAX_BACKLOG);
        self.cache.unsettled = listed.iter().filter(|each| each.id > settled).count();
        Ok(listed)
    }

    /// Takes what n8n has shown. Of two with one id, the later stands.
    fn note(&mut self, executions: Vec<Execution>) {
        let by_id: BTreeMap<_, _> = executions.into_iter().map(|each| (each.id, each)).collect();
        for (id, execution) in by_id {
            if !self.cursor.is_news(&execution) {
                continue;
            }
            if !self.cursor.is_open(id) {
                self.snapshot.first_seen.push(execution.clone());
            }
            self.cursor.note(&execution, self.now);
            self.shown.insert(id);
            self.cache.open.insert(id, execution);
        }
    }

    /// Asks for one execution. Says whether it was found, or nothing if the request failed.
    async fn look_up(&mut self, id: u64) -> Result<Option<bool>> {
        Ok(match self.client.look_up(id).await? {
            LookUp::Found(execution) if execution.id == id => {
                self.note(vec![execution.as_of(self.now)]);
                Some(true)
            }
            LookUp::Gone => {
                self.cursor.forget(id);
                self.cache.open.remove(&id);
                Some(false)
            }
            _ => None,
        })
    }

    /// While no worker takes jobs, no later id comes to show a gap. So this tries the ids after the greatest,
    /// doubling the stride after each of up to `misses` that n8n does not have.
    async fn look_ahead(&mut self, misses: u32) -> Result<()> {
        let mut missed = 0;
        for _ in 0..MAX_LOOK_UPS {
            let found = self.look_up(self.cursor.high() + (1 << missed)).await? == Some(true);
            missed = if found { 0 } else { missed + 1 };
            if missed == misses {
                break;
            }
        }
        Ok(())
    }

    /// The open executions that have not ended as far as is known, and that this poll has not been shown.
    fn unseen_open(&self) -> Vec<u64> {
        let has_ended = |id: &u64| self.cache.open.get(id).is_some_and(Execution::has_ended);
        self.cursor.open_ids().filter(|id| !self.shown.contains(id) && !has_ended(id)).collect()
    }

    /// Finds out what has become of the open executions that are too far down the list, or hidden from it.
    async fn follow_open(&mut self, is_thorough: bool) -> Result<()> {
        let mut lists_waiting = false;
        if is_thorough && !self.unseen_open().is_empty() {
            let waiting = self.with_status("waiting", 0, MAX_BACKLOG).await?;
            lists_waiting = !waiting.is_empty();
            self.note(waiting);
        }
        let has_moved_on = |id: &u64| match self.cache.open.get(id) {
            Some(last) if last.status == Status::Waiting => lists_waiting,
            Some(last) => last.status == Status::Running,
            None => true,
        };
        let (moved_on, mut others): (Vec<_>, Vec<_>) = self.unseen_open().into_iter().partition(has_moved_on);
        for id in moved_on.into_iter().take(MAX_LOOK_UPS) {
            self.look_up(id).await?;
        }
        others.sort_by_key(|id| *id <= self.cache.last_asked);
        for id in others.into_iter().take(if is_thorough { 20 } else { 3 }) {
            self.cache.last_asked = id;
            self.look_up(id).await?;
        }
        Ok(())
    }

    async fn look_into_gaps(&mut self) -> Result<()> {
        let mut misses = 0;
        for _ in 0..MAX_LOOK_UPS {
            let Some(id) = self.cursor.gaps.next_to_ask(self.now).filter(|_| misses < ROUTINE_MISSES) else { break };
            match self.look_up(id).await? {
                Some(found) => misses += usize::from(!found),
                None => {
                    // It must not keep the other ids from their turn. The search for failures still covers it.
                    self.cursor.gaps.give_up(id, self.now);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Finds the failures among the ids that there was no time to ask for.
    async fn search_failures(&mut self) -> Result<()> {
        let unseen = self.unseen_open().first().copied();
        let Some(lowest) = self.cursor.gaps.lowest().into_iter().chain(unseen).min() else { return Ok(()) };
        // The other two are rare, and n8n 1 refuses to list crashes.
        let statuses = if self.has_read_workflows() { &["error", "canceled", "crashed"][..] } else { &["error"] };
        for status in statuses {
            let failures = if_possible(self.with_status(status, lowest, SEARCHED_FAILURES).await)?;
            self.note(failures);
        }
        Ok(())
    }
}
