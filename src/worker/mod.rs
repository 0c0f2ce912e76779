//! The loops that keep the watch. Each says that it has turned, and none ever returns.

mod buttons;
mod running;

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

pub use self::buttons::listen_for_clicks;
use self::running::Running;
use crate::{
    domain::time::{Span, Time},
    service::{App, Error, Result, deadlines, delivery, incidents, jobs, outage::Outage, pings, presence, replay},
};

const SECOND: Duration = Duration::from_secs(1);
const MARK_EVERY: Duration = Duration::from_secs(2);
/// How long a worker that is nudged when there is work waits before it turns anyway.
const IDLE: Duration = Duration::from_secs(10);
/// After a restart, work that was failing gets this long to do so again before its recovery is told.
const TIME_TO_FAIL_AGAIN: Duration = Duration::from_secs(18);
/// The pause between two automatic replays to one target.
const REPLAY_SPACING: Duration = Duration::from_millis(100);

/// Starts every worker. Dropping the set stops them.
pub async fn start(app: &Arc<App>) -> std::result::Result<JoinSet<()>, JobSchedulerError> {
    // The scheduler only ticks: it forgets missed runs and keeps a zone's offset across a clock change.
    let scheduler = JobScheduler::new().await?;
    let tick = Arc::new(Notify::new());
    let ticker = tick.clone();
    scheduler.add(Job::new("* * * * * *", move |_, _| ticker.notify_one())?).await?;
    scheduler.start().await?;
    let mut workers = JoinSet::new();
    workers.spawn(write_pings(app.clone()));
    workers.spawn(keep_presence(app.clone()));
    workers.spawn(keep_deadlines(app.clone()));
    workers.spawn(deliver(app.clone()));
    workers.spawn(run_jobs(app.clone(), tick));
    workers.spawn(replay_letters(app.clone()));
    workers.spawn(listen_for_clicks(app.clone()));
    Ok(workers)
}

pub async fn write_pings(app: Arc<App>) {
    loop {
        app.health.turned("pings");
        pings::write_next_group(&app, IDLE).await;
    }
}

/// Logs a failure, and has the node's health follow it. What was not done is still in the database, for the next turn.
fn noted<T>(app: &App, worker: &str, outcome: Result<T>) -> Option<T> {
    match &outcome {
        Ok(_) | Err(Error::NotLeading) => {}
        Err(error) if app.health.status().is_healthy() => {
            tracing::warn!("{worker}: {}", app.config().masker.mask(&error.to_string()))
        }
        Err(_) => {}
    }
    app.health.record(worker, &outcome, app.clock.now());
    app.vitals.count_work(worker, &outcome, app.clock.now());
    outcome.ok()
}

/// Waits for a nudge, until `until`, and no longer than `most`.
async fn rest(app: &App, nudge: &Notify, until: Option<Time>, most: Duration) {
    let wait = until.map_or(most, |until| (until - app.clock.now()).duration().min(most));
    if !wait.is_zero() {
        timeout(wait, nudge.notified()).await.ok();
    }
}

/// Gives what `work` found, if this node leads and it went well.
async fn turn<T>(app: &App, worker: &'static str, work: impl Future<Output = Result<T>>) -> Option<T> {
    app.health.turned(worker);
    if presence::is_leading(app) { noted(app, worker, work.await) } else { None }
}

async fn keep_presence(app: Arc<App>) {
    let started = Instant::now();
    let mut last_good = app.clock.now();
    let mut without_database = Outage::begun(last_good).if_left_over(&app.config());
    let mut failing_work = Outage::of_work(last_good).if_left_over(&app.config());
    let has_left_over_trouble = failing_work.is_some();
    loop {
        sleep(if without_database.is_some() { SECOND } else { MARK_EVERY }).await;
        app.health.turned("presence");
        let since = last_good.max(app.clock.now() - Span::from(MARK_EVERY));
        let marked = presence::mark(&app).await;
        app.vitals.count_work("presence", &marked, app.clock.now());
        let trouble = marked.err().map(|error| error.to_string());
        let has_database = trouble.is_none();
        follow(&app, &mut without_database, trouble, || Outage::begun(since)).await;
        if has_database {
            last_good = app.clock.now();
            let trouble = Some(app.health.status().failing.join("; ")).filter(|all| !all.is_empty());
            if !has_left_over_trouble || started.elapsed() >= TIME_TO_FAIL_AGAIN {
                follow(&app, &mut failing_work, trouble, || Outage::of_work(since)).await;
            }
        }
    }
}

/// Begins, carries on or ends an outage, by whether there is `trouble` now.
async fn follow(app: &App, outage: &mut Option<Outage>, trouble: Option<String>, begin: impl FnOnce() -> Outage) {
    let config = app.config();
    if let Some(why) = trouble {
        let outage = outage.get_or_insert_with(|| {
            tracing::error!("{}", config.masker.mask(&why));
            begin()
        });
        return outage.goes_on(&why, config, &app.clock);
    }
    let Some(over) = outage else { return };
    // A node that has told of an outage tells of its end, and tries until that is in the outbox.
    if let Some(alert) = over.ended(&config, app.clock.now())
        && incidents::announce(app, alert).await.is_err()
    {
        return;
    }
    over.forget(&config);
    tracing::info!("{}", over.end_title());
    *outage = None;
}

/// Sleeps until the earliest deadline, and at most a second. It also nudges the workers that only wait.
async fn keep_deadlines(app: Arc<App>) {
    // Pings that waited in systemd's socket during a restart may have been in time, so they go first.
    sleep(SECOND).await;
    loop {
        let next = turn(&app, "deadlines", deadlines::turn(&app)).await.flatten();
        rest(&app, &app.nudges.deadlines, next, SECOND).await;
    }
}

/// One sender at a time for each destination, so that one that hangs delays no other.
async fn deliver(app: Arc<App>) {
    let mut senders = Running::default();
    loop {
        senders.reap();
        let ready = turn(&app, "delivery", delivery::ready(&app)).await;
        for destination in ready.iter().flat_map(|ready| &ready.destinations) {
            let app = app.clone();
            let name = destination.clone();
            senders.start(destination, async move {
                if noted(&app, &format!("delivery {name}"), delivery::send_next(&app, &name).await).is_none() {
                    sleep(SECOND).await;
                }
            });
        }
        tokio::select! {
            () = rest(&app, &app.nudges.delivery, ready.and_then(|ready| ready.again_at), IDLE) => {}
            () = senders.one_ends() => {}
        }
    }
}

async fn run_jobs(app: Arc<App>, tick: Arc<Notify>) {
    let mut running = Running::default();
    loop {
        running.reap();
        for job in turn(&app, "jobs", jobs::due(&app)).await.into_iter().flatten() {
            let app = app.clone();
            running.start(&job.name.clone(), async move {
                if noted(&app, &job.name, jobs::run(&app, &job).await).is_none() {
                    sleep(MARK_EVERY * 2).await;
                }
            });
        }
        // After the clock is set back, the scheduler is silent until it has caught up.
        rest(&app, &tick, None, MARK_EVERY).await;
    }
}

/// One letter at a time for each workflow.
async fn replay_letters(app: Arc<App>) {
    let mut running = Running::default();
    loop {
        running.reap();
        for workflow in turn(&app, "replay", replay::workflows_due(&app)).await.into_iter().flatten() {
            let app = app.clone();
            running.start(&workflow.to_string(), async move {
                while noted(&app, &format!("replay {workflow}"), replay::next_automatic(&app, workflow).await)
                    == Some(true)
                {
                    sleep(REPLAY_SPACING).await;
                }
            });
        }
        rest(&app, &app.nudges.replay, None, IDLE).await;
    }
}
