//! The queue between the requests and the one writer of pings.

use std::time::Duration;

use tokio::{
    sync::{Mutex, mpsc, oneshot},
    time::timeout,
};

use super::{
    Ping, Recorded,
    overtaken::LoneEnds,
    unwritten::{self, Unwritten},
};
use crate::{
    domain::{name::Name, run::Report},
    service::{App, Error, Result},
};

/// More than there can be connections. The bytes of the bodies are bounded where they are read.
const QUEUE: usize = 8192;
const MAX_GROUP: usize = 1024;
/// How long a ping waits for its commit before it is told to try again.
const PATIENCE: Duration = Duration::from_millis(4500);
/// The same for one with more than `MANY_LETTERS`, which takes a while to write on a busy machine.
const PATIENCE_WITH_LETTERS: Duration = Duration::from_secs(20);
const MANY_LETTERS: usize = 100;
/// How often the writer tries to note the pings that it could not write.
const RETRY: Duration = Duration::from_secs(1);

struct Queued {
    /// With no ping, it only waits for those ahead of it.
    ping: Option<Ping>,
    answer: oneshot::Sender<Result<Recorded>>,
}

/// What only the writer touches.
struct Writer {
    receiver: mpsc::Receiver<Queued>,
    lone_ends: LoneEnds,
}

pub struct Intake {
    sender: mpsc::Sender<Queued>,
    writer: Mutex<Writer>,
    unwritten: Unwritten,
}

impl Default for Intake {
    fn default() -> Intake {
        let (sender, receiver) = mpsc::channel(QUEUE);
        let writer = Writer { receiver, lone_ends: LoneEnds::default() };
        Intake { sender, writer: Mutex::new(writer), unwritten: Unwritten::default() }
    }
}

impl Intake {
    async fn pass(&self, ping: Option<Ping>) -> Result<Recorded> {
        let has_many_letters = ping.as_ref().is_some_and(|ping| ping.letters.len() > MANY_LETTERS);
        let patience = if has_many_letters { PATIENCE_WITH_LETTERS } else { PATIENCE };
        let (answer, answered) = oneshot::channel();
        if let Err(full) = self.sender.try_send(Queued { ping, answer }) {
            full.into_inner().ping.inspect(|ping| self.unwritten.refused(&ping.monitor, &ping.report));
            return Err(Error::Unavailable("too many pings are waiting to be written".into()));
        }
        // One that is not answered in time stays in the queue, so the writer still stores it or notes it.
        let outcome = timeout(patience, answered).await.ok().and_then(|outcome| outcome.ok());
        outcome.ok_or_else(|| Error::Unavailable("the database did not answer in time".into()))?
    }

    /// If the queue is full, the writer is awake already.
    fn wake_writer(&self) {
        self.sender.try_send(Queued { ping: None, answer: oneshot::channel().0 }).ok();
    }
}

/// Returns once the ping is on disk.
pub async fn record(app: &App, ping: Ping) -> Result<Recorded> {
    app.intake.pass(Some(ping)).await
}

/// Notes a ping that was turned away before it reached the queue, so that its job is not called late.
pub fn note_refused(app: &App, monitor: &Name, report: &Report) {
    app.intake.unwritten.refused(monitor, report);
    app.intake.wake_writer();
}

/// Notes a ping that has come and is not queued yet, so that its job is not called late meanwhile.
pub fn note_under_way(app: &App, monitor: &Name, report: &Report) {
    app.intake.unwritten.under_way(monitor, report);
    app.intake.wake_writer();
}

/// Returns once every ping that has arrived so far is on disk, or else noted there.
pub async fn catch_up(app: &App) -> Result<()> {
    app.intake.pass(None).await.map(drop)
}

/// Waits up to `idle` for pings, then writes and answers all that have queued.
pub async fn write_next_group(app: &App, idle: Duration) {
    let Intake { writer, unwritten, .. } = &app.intake;
    let mut writer = writer.lock().await;
    let mut queued = Vec::new();
    let idle = if unwritten.is_empty() { idle } else { RETRY };
    timeout(idle, writer.receiver.recv_many(&mut queued, MAX_GROUP)).await.ok();

    let (with_pings, waiting): (Vec<_>, Vec<_>) = queued.into_iter().partition(|each| each.ping.is_some());
    let mut caught_up = write_and_answer(app, with_pings, &mut writer.lone_ends).await;
    // While the database is away, only a worker that is about to judge makes it worth another try.
    if caught_up.is_ok() && !unwritten.is_empty() && (!waiting.is_empty() || app.health.status().is_healthy()) {
        caught_up = unwritten::write(app, unwritten).await;
    }
    for each in waiting {
        each.answer.send(caught_up.clone().map(|()| Recorded::Yes)).ok();
    }
}

async fn write_and_answer(app: &App, queued: Vec<Queued>, lone_ends: &mut LoneEnds) -> Result<()> {
    let pings: Vec<_> = queued.iter().filter_map(|each| each.ping.as_ref()).collect();
    if pings.is_empty() {
        return Ok(());
    }
    let started = std::time::Instant::now();
    let mut written = super::write(app, &pings, lone_ends).await;
    // One monitor's damaged row must not cost the others in its group their pings.
    if matches!(written, Err(Error::Damaged(_))) && crate::service::repair::mend(app).await.is_ok() {
        written = super::write(app, &pings, lone_ends).await;
    }
    lone_ends.answered();
    app.vitals.count_ping_commit(started.elapsed());
    app.vitals.count_work("pings", &written, app.clock.now());
    if let Err(error) = &written {
        app.health.set_database_trouble(Some(error.to_string()));
        pings.iter().for_each(|ping| app.intake.unwritten.refused(&ping.monitor, &ping.report));
    }
    for (index, each) in queued.into_iter().enumerate() {
        each.answer.send(written.as_ref().map(|outcomes| outcomes[index]).map_err(Error::clone)).ok();
    }
    written.map(drop)
}
