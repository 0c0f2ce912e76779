//! Named tasks, of which no two with one name run at once.

use std::collections::HashSet;

use tokio::task::{JoinError, JoinSet};

#[derive(Default)]
pub struct Running {
    tasks: JoinSet<String>,
    names: HashSet<String>,
}

impl Running {
    /// Does nothing while a task of that name has not been reaped.
    pub fn start(&mut self, name: &str, task: impl Future<Output = ()> + Send + 'static) {
        if self.names.insert(name.into()) {
            let name = name.to_owned();
            self.tasks.spawn(async move {
                task.await;
                name
            });
        }
    }

    /// Frees the names of the tasks that have ended. Call it before looking for work, or work that
    /// a task has just done could be found and started again.
    pub fn reap(&mut self) {
        while let Some(ended) = self.tasks.try_join_next() {
            self.free(ended);
        }
    }

    pub async fn one_ends(&mut self) {
        match self.tasks.join_next().await {
            Some(ended) => self.free(ended),
            None => std::future::pending().await,
        }
    }

    /// A task's panic becomes its worker's, which takes the process down.
    fn free(&mut self, ended: Result<String, JoinError>) {
        match ended.map_err(JoinError::try_into_panic) {
            Ok(name) => drop(self.names.remove(&name)),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_cancelled)) => {}
        }
    }
}
