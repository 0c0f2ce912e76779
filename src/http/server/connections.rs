//! The open connections. When there is no room for a new one, the one that has been idle longest gives way.

use std::{collections::HashMap, sync::Arc, time::Duration};

use rustix::process::{Resource, getrlimit};
use tokio::{
    task::{AbortHandle, Id, JoinError, JoinSet},
    time::timeout,
};

use super::{MAX_CONNECTIONS, socket::Waiting};

/// A connection that has waited less than this may be just about to send its request.
const IDLE_AFTER: Duration = Duration::from_millis(100);

pub struct Connections {
    limit: usize,
    tasks: JoinSet<()>,
    open: HashMap<Id, Connection>,
}

struct Connection {
    task: AbortHandle,
    waiting: Arc<Waiting>,
}

impl Connections {
    /// Clients get at most half of the files that the process may open. Alerts, checks and the database need the rest.
    pub fn new() -> Connections {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let limit = (files / 2).min(MAX_CONNECTIONS as u64) as usize;
        Connections { limit, tasks: JoinSet::new(), open: HashMap::new() }
    }

    pub fn add(&mut self, waiting: Arc<Waiting>, serve: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(serve);
        self.open.insert(task.id(), Connection { task, waiting });
    }

    /// Returns once the connections are within the limit. Until then new ones wait in the kernel's queue.
    pub async fn make_room(&mut self) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.forget(ended);
        }
        while self.open.len() > self.limit {
            self.close_idlest();
            if let Ok(Some(ended)) = timeout(IDLE_AFTER, self.tasks.join_next_with_id()).await {
                self.forget(ended);
            }
        }
    }

    pub fn close_idlest(&mut self) {
        let waiting = self.open.values().filter_map(|each| Some((each.waiting.since()?, &each.task)));
        let idlest = waiting.min_by_key(|(since, _)| *since);
        if let Some((_, task)) = idlest.filter(|(since, _)| since.elapsed() >= IDLE_AFTER) {
            task.abort();
        }
    }

    fn forget(&mut self, ended: Result<(Id, ()), JoinError>) {
        self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }
}
