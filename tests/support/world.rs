//! The real router, services and database in this process, with a clock that the test moves.
//! The test takes the workers' turns itself, so nothing happens between its steps.

use std::{ops::Deref, sync::Arc};

use flowwatch::{
    clock::Clock,
    config::Config,
    domain::time::{Span, Time, earliest},
    http,
    service::{App, deadlines, delivery, jobs, presence, replay},
    store::{Store, agent::Agent},
    worker,
};
use futures_util::future::join_all;
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};

use super::{client::Client, database::Backend, setup::Setup, span, time};

/// A Monday.
pub const START: &str = "2027-01-04T09:00:00Z";

pub struct World {
    pub setup: Setup,
    pub clock: Clock,
    pub app: Arc<App>,
    client: Client,
    tasks: JoinSet<()>,
    last_alert: i64,
}

impl Deref for World {
    type Target = Client;
    fn deref(&self) -> &Client {
        &self.client
    }
}

impl World {
    pub async fn start(backend: Backend, config: &str) -> World {
        World::start_at(Setup::new(backend, config).await, time(START)).await
    }

    pub async fn start_at(setup: Setup, now: Time) -> World {
        let clock = Clock::stopped_at(now);
        let (app, client, tasks) = boot(&setup, &clock).await;
        World { setup, clock, app, client, tasks, last_alert: 0 }
    }

    /// Stops the agent, lets `away` pass, and starts it again.
    pub async fn restart_after(&mut self, away: &str) {
        self.restart_with(away, |_| ()).await;
    }

    /// The same, with something done to its files while it is stopped.
    pub async fn restart_with(&mut self, away: &str, meanwhile: impl FnOnce(&World)) {
        presence::leave(&self.app).await.unwrap();
        self.tasks.shutdown().await;
        self.app.store.close().await;
        meanwhile(self);
        self.clock.set(self.clock.now() + span(away));
        (self.app, self.client, self.tasks) = boot(&self.setup, &self.clock).await;
    }

    pub async fn reload(&self, config: &str) {
        self.setup.configure(config);
        self.app.set_config(Config::load_to_run(&self.setup.place()).unwrap());
        presence::mark(&self.app).await.unwrap();
    }

    /// Takes the workers' turns until none has anything to do. Gives the time that one next will.
    pub async fn settle(&self) -> Option<Time> {
        let app = &*self.app;
        let now = self.clock.now();
        for _ in 0..10_000 {
            let due = jobs::due(app).await.unwrap();
            join_all(due.iter().map(|job| async move { jobs::run(app, job).await.unwrap() })).await;
            let deadline = deadlines::turn(app).await.unwrap();
            let workflows = replay::workflows_due(app).await.unwrap();
            join_all(workflows.iter().map(|id| async move { replay::next_automatic(app, *id).await.unwrap() })).await;
            if !due.is_empty() || !workflows.is_empty() || deadline.is_some_and(|at| at <= now) {
                continue;
            }
            // Once for the fallbacks that are due, and again for the mailboxes that they are for.
            delivery::ready(app).await.unwrap();
            let ready = delivery::ready(app).await.unwrap();
            join_all(
                ready.destinations.iter().map(|name| async move { delivery::send_next(app, name).await.unwrap() }),
            )
            .await;
            if ready.destinations.is_empty() {
                let jobs = app.store.read().await.unwrap().jobs().await.unwrap();
                let jobs =
                    jobs.into_iter().filter(|job| job.name != "chores").map(|job| job.next_at.filter(|at| *at > now));
                return earliest(jobs.chain([deadline, ready.again_at]));
            }
        }
        panic!("the workers never come to rest");
    }

    /// Lets time pass with the agent running, stopping wherever something is due.
    pub async fn pass(&self, length: &str) {
        self.pass_until(self.clock.now() + span(length)).await;
    }

    pub async fn pass_until(&self, end: Time) {
        while let Some(next) = self.settle().await.filter(|next| *next < end) {
            self.move_clock(next).await;
        }
        self.move_clock(end).await;
        self.settle().await;
    }

    /// Moves the clock as if the agent had marked itself alive all the way, and takes no turn.
    pub async fn move_clock(&self, to: Time) {
        self.clock.set(to);
        let mut tx = self.app.store.write().await.unwrap();
        let agent = Agent { alive_at: Some(to), lease_until: to + Span::secs(10), ..tx.agent().await.unwrap() };
        tx.save_agent(&agent).await.unwrap();
        tx.commit().await.unwrap();
    }

    /// The alerts that have entered the outbox since the last call, oldest first, digests aside.
    pub async fn alerts(&mut self) -> Vec<Value> {
        self.settle().await;
        let mut alerts = self.list("alerts").await;
        alerts.reverse();
        alerts.retain(|alert| alert["id"].as_i64() > Some(self.last_alert));
        self.last_alert = alerts.last().map_or(self.last_alert, |alert| alert["id"].as_i64().unwrap());
        alerts.retain(|alert| alert["kind"] != "digest");
        alerts
    }

    /// Asserts that exactly these titles have been told since the last call. Gives their details.
    pub async fn told(&mut self, titles: &[&str]) -> String {
        let alerts = self.alerts().await;
        let texts = |name: &str| alerts.iter().map(|alert| alert[name].as_str().unwrap()).collect::<Vec<_>>();
        assert_eq!(texts("title"), titles, "at {}: {:#?}", self.clock.now(), texts("detail"));
        texts("detail").join("\n")
    }

    /// Lets `length` pass, and asserts that `titles` are told at its very end and nothing before.
    pub async fn told_after(&mut self, length: &str, titles: &[&str]) -> String {
        let end = self.clock.now() + span(length);
        self.pass_until(end - Span(1)).await;
        self.told(&[]).await;
        self.pass_until(end).await;
        self.told(titles).await
    }
}

async fn boot(setup: &Setup, clock: &Clock) -> (Arc<App>, Client, JoinSet<()>) {
    let config = Config::load_to_run(&setup.place()).unwrap_or_else(|error| panic!("{error}"));
    let store = Store::open(&config.access.database).await.unwrap();
    let app = App::new(Arc::new(config), store, clock.clone());
    presence::mark(&app).await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(format!("http://{}", listener.local_addr().unwrap()));
    let mut tasks = JoinSet::new();
    tasks.spawn(worker::write_pings(app.clone()));
    tasks.spawn(http::server::serve(listener, http::router(app.clone()), std::future::pending()));
    (app, client, tasks)
}
