//! Scheduled jobs: checks, polls of n8n, the digest, the heartbeat and the chores. The `job` table says what is due.

use std::{collections::HashMap, sync::Arc};

use reqwest::Method;

use super::{App, Result, chores, digest, learning, ledger::Ledger, n8n};
use crate::{
    config::{Check, Config, Heartbeat, Instance},
    domain::{
        name::Name,
        schedule::Schedule,
        subject::Type,
        time::{Span, Time},
    },
    outbound,
    source::Reading,
    store::jobs::Row,
};

#[derive(Clone, Copy)]
enum Job<'a> {
    Check(&'a Check),
    Poll(&'a Instance),
    Digest,
    Heartbeat(&'a Heartbeat),
    Chores,
}

impl<'a> Job<'a> {
    fn others(config: &'a Config) -> impl Iterator<Item = Job<'a>> {
        [Job::Digest, Job::Chores]
            .into_iter()
            .chain(config.heartbeat.as_ref().map(Job::Heartbeat))
            .chain(config.n8n.iter().map(Job::Poll))
    }

    fn named(name: &str, config: &'a Config) -> Option<Job<'a>> {
        match name.strip_prefix("check ") {
            Some(slug) => config.checks.get(slug).map(Job::Check),
            None => Job::others(config).find(|job| job.name() == name),
        }
    }

    fn name(self) -> String {
        match self {
            Job::Check(check) => format!("check {}", check.name.slug()),
            Job::Poll(instance) => format!("n8n {}", instance.name.slug()),
            Job::Digest => "digest".into(),
            Job::Heartbeat(_) => "heartbeat".into(),
            Job::Chores => "chores".into(),
        }
    }

    fn schedule(self, config: &Config) -> Schedule {
        match self {
            Job::Check(check) => check.schedule.clone(),
            Job::Poll(instance) => Schedule::Every(instance.every),
            Job::Digest => config.digest.clone(),
            Job::Heartbeat(heartbeat) => Schedule::Every(heartbeat.every),
            Job::Chores => Schedule::Every(Span::mins(1)),
        }
    }
}

/// A job with an interval runs at once. One with a cron line keeps its slot, even a missed one, unless the line is new.
pub(super) async fn plan(ledger: &mut Ledger<'_>) -> Result<()> {
    let config = ledger.config.clone();
    let now = ledger.now;
    let stored: HashMap<_, _> =
        ledger.tx.jobs().await?.into_iter().map(|row| ((row.name, row.schedule), row.next_at)).collect();
    let row = |job: Job| {
        let name = job.name();
        let schedule = job.schedule(&config);
        let next_at = match (&schedule, stored.get(&(name.clone(), schedule.to_string()))) {
            (Schedule::Every(_), _) => Some(now),
            (_, Some(kept)) => schedule.rewound(*kept, now),
            (_, None) => schedule.next(now),
        };
        Row { name, schedule: schedule.to_string(), next_at }
    };
    let rows: Vec<_> = config.checks.values().map(Job::Check).chain(Job::others(&config)).map(row).collect();
    Ok(ledger.tx.replace_jobs(&rows).await?)
}

pub async fn due(app: &App) -> Result<Vec<Row>> {
    let mut db = app.store.read().await?;
    let due = db.due_jobs(app.clock.now()).await?;
    // A node that wakes from a freeze must not run them before it finds that another has taken over.
    let leads = due.is_empty() || app.presence.leads(&db.agent().await?, app.clock.now());
    Ok(if leads && !app.clock.is_in_doubt() && super::presence::paused_until(app).is_none() { due } else { Vec::new() })
}

/// Does a job's work, then records its result and its next time together, so that a crash repeats it and never skips it.
pub async fn run(app: &App, row: &Row) -> Result<()> {
    let config = app.config();
    let Some(job) = Job::named(&row.name, &config) else { return Ok(()) };
    let mut reading = None;
    let mut facts = None;
    match job {
        Job::Check(check) => {
            reading = Some((&check.name, check.probe.run(&app.lanes, &app.clock, &config.masker, config.zone()).await))
        }
        Job::Poll(instance) => {
            let started = std::time::Instant::now();
            reading = Some((&instance.name, n8n::poll(app, &config, instance).await?));
            app.vitals.count_poll(started.elapsed());
        }
        Job::Digest => facts = Some(digest::Facts::gather(app).await?),
        Job::Heartbeat(heartbeat) => beat(app, heartbeat).await,
        Job::Chores => chores::run(app).await?,
    }
    let _turn = app.job_turn.lock().await;
    let mut ledger = Ledger::lead(app).await?;
    // A check that was judged by rules that have been replaced meanwhile stays due.
    if matches!(job, Job::Check(_)) && !Arc::ptr_eq(&config, &ledger.config) {
        return Ok(());
    }
    let next_at = next_time(&job.schedule(&config), row.next_at, ledger.now);
    if !ledger.tx.advance_job(row, next_at).await? {
        return Ok(());
    }
    if let Some((check, reading)) = reading {
        record_check(&mut ledger, check, reading).await?;
    }
    if let Some(facts) = facts {
        digest::post(&mut ledger, &facts).await?;
    }
    ledger.commit().await
}

/// Counts from when it was due, so that an interval does not drift, and skips what has already passed.
fn next_time(schedule: &Schedule, was_due: Option<Time>, now: Time) -> Option<Time> {
    schedule.next(was_due.unwrap_or(now)).filter(|next| *next > now).or_else(|| schedule.next(now))
}

async fn record_check(ledger: &mut Ledger<'_>, check: &Name, Reading { value, verdict }: Reading) -> Result<()> {
    let Some(subject) = ledger.tx.subject(Type::Check, check.slug()).await? else { return Ok(()) };
    let now = ledger.now;
    let slot = ledger.admit(subject);
    let verdict = learning::judge_age(ledger, slot, &value, verdict);
    let subject = &mut ledger[slot];
    let is_open = subject.state.incident.is_some();
    let verdict = subject.state.check.record(value, verdict, subject.rules.tolerate, is_open, now);
    ledger.judge(slot, verdict).await
}

async fn beat(app: &App, heartbeat: &Heartbeat) {
    let status = app.health.status();
    if !status.is_healthy() || status.undelivered > 0 {
        return;
    }
    match outbound::send(Method::GET, heartbeat.url.url(), Span::secs(10), 1024, |request| request).await {
        Ok(reply) if reply.status.is_success() => {}
        Ok(reply) => tracing::warn!("the heartbeat was answered with {}", reply.quote(&app.config().masker)),
        Err(fault) => tracing::warn!("the heartbeat failed: {fault}"),
    }
}
