//! Random histories against the real router, services and store, compared with `model`.

use std::collections::HashSet;

use fastrand::Rng;
use flowwatch::{domain::time::Span, service::presence};
use serde_json::{Value, json};

use super::{
    WEBHOOK,
    model::{Job, MAX_RUNTIME},
    received, rounds,
};
use crate::support::{
    chats,
    database::Backend,
    fake::Answer,
    setup::EMAIL,
    smtp::Mood,
    time,
    world::{START, World},
};

const STEPS: usize = 30;
const INTERVALS: [Option<i64>; 4] = [Some(60), Some(90), Some(200), None];

/// What people believe of a job, from its alerts alone.
#[derive(Debug, Default)]
struct Belief {
    kinds: HashSet<String>,
    flapping: bool,
}

struct Simulation {
    world: World,
    random: Rng,
    jobs: [Job; 3],
    beliefs: [Belief; 3],
    now: i64,
    /// For the report of a failure.
    history: String,
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\n{:#?}\n{:?}", self.history, self.jobs, self.beliefs);
        }
    }
}

fn configuration(jobs: &[Job]) -> String {
    let monitor = |(index, job): (usize, &Job)| {
        let rules = format!("every = '{}s'\ngrace = '{}s'\nmax_runtime = '{MAX_RUNTIME}s'", job.every?, job.grace);
        Some(format!("[[monitor]]\nname = 'job{index}'\n{rules}\n"))
    };
    let monitors: String = jobs.iter().enumerate().filter_map(monitor).collect();
    format!("[alerts]\nrepeat_after = '5m'\nremind_every = '15m'\n{WEBHOOK}{EMAIL}{monitors}")
}

fn seconds(at: &Value) -> Option<i64> {
    Some((time(at.as_str()?) - time(START)).0 / 1000)
}

impl Simulation {
    async fn run(backend: Backend, seed: u64) {
        let mut jobs = [0, 20, 60].map(Job::with_grace);
        jobs.iter_mut().zip(INTERVALS).for_each(|(job, every)| job.configure(every, 0));
        let (world, history) = (World::start(backend, &configuration(&jobs)).await, format!("seed {seed}"));
        // For the agent's jitter. The next database's name must not follow from it.
        let unseeded = fastrand::u64(..);
        fastrand::seed(seed);
        let mut this =
            Simulation { world, random: Rng::with_seed(seed), jobs, beliefs: Default::default(), now: 0, history };
        for _ in 0..STEPS {
            let step = this.step().await;
            this.history += &format!("\n{:5}s {step}", this.now);
            this.compare_alerts().await;
        }
        this.set_channels(0, true, true);
        this.pass(300).await;
        this.compare_alerts().await;
        this.compare_incidents().await;
        this.check_delivery().await;
        this.world.app.store.close().await;
        fastrand::seed(unseeded);
    }

    async fn step(&mut self) -> String {
        let (index, now) = (self.random.usize(..self.jobs.len()), self.now);
        let job = &mut self.jobs[index];
        match self.random.u8(..20) {
            0..9 => {
                let action = self.random.choice(["", "", "", "/fail", "/start"]).unwrap();
                let reply = self.world.try_ping(&format!("job{index}{action}"), "").await;
                assert_eq!(reply.status, if job.every.is_some() { 200 } else { 404 });
                match action {
                    _ if job.every.is_none() => {}
                    "/start" => job.start(now),
                    _ => job.end(action.is_empty(), now),
                }
                format!("ping job{index}{action}")
            }
            9..15 => {
                let length = self.random.i64(1..100);
                self.pass(length).await;
                "time has passed".into()
            }
            15 => {
                let length = self.random.i64(1..200);
                self.world
                    .post("silences", json!({"match": [format!("job{index}")], "for": format!("{length}s")}))
                    .await;
                job.silenced_until = job.silenced_until.max(now + length);
                format!("silence job{index} for {length}s")
            }
            16 => {
                let every = self.random.choice(INTERVALS).unwrap();
                job.configure(every, now);
                self.world.reload(&configuration(&self.jobs)).await;
                format!("reload with job{index} every {every:?}")
            }
            17 | 18 => self.go_away().await,
            _ => {
                let slack = self.random.choice([0, 0, 404, 429, 500]).unwrap();
                let (email, webhook) = (self.random.bool(), self.random.bool());
                self.set_channels(slack, email, webhook);
                format!("slack answers {slack}, email works: {email}, the webhook works: {webhook}")
            }
        }
    }

    async fn pass(&mut self, length: i64) {
        self.world.pass(&format!("{length}s")).await;
        self.jobs.iter_mut().for_each(|job| job.watch(self.now, self.now + length));
        self.now += length;
    }

    async fn go_away(&mut self) -> String {
        let (away, restarts) = (self.random.choice([0, 4, 10, 11, 45, 400]).unwrap(), self.random.bool());
        if restarts {
            self.world.restart_after(&format!("{away}s")).await;
        } else {
            self.world.clock.set(self.world.clock.now() + Span::secs(away));
            presence::mark(&self.world.app).await.unwrap();
        }
        self.now += away;
        for job in &mut self.jobs {
            if away > 10 {
                job.gap_ends(self.now);
            }
            job.watch(self.now, self.now);
        }
        format!("back from {away}s {}", if restarts { "stopped" } else { "suspended" })
    }

    /// With 0, Slack works.
    fn set_channels(&self, slack: u16, email: bool, webhook: bool) {
        let setup = &self.world.setup;
        match slack {
            0 => setup.slack.behave(chats::slack),
            status => setup.slack.always(Answer::new(status, "trouble").header("retry-after", 40)),
        }
        setup.smtp.set_mood(if email { Mood::Accepting } else { Mood::Refusing("ops", "451 later") });
        setup.target.always(if webhook {
            Answer::new(200, "")
        } else {
            Answer::new(503, "").header("retry-after", 40)
        });
    }

    async fn compare_alerts(&mut self) {
        for alert in self.world.alerts().await {
            let text = |name: &str| alert[name].as_str().unwrap();
            self.history += &format!("\n         told at {:?}: {}", seconds(&alert["at"]), text("title"));
            let Some(index) = alert["subject"].as_str().map(|name| name[3..].parse::<usize>().unwrap()) else {
                continue;
            };
            let (job, belief) = (&self.jobs[index], &mut self.beliefs[index]);
            let (at, flaps) = (seconds(&alert["at"]).unwrap(), text("title").ends_with("is flapping"));
            if matches!(text("event"), "resolved" | "notice") {
                assert!(!belief.kinds.is_empty(), "the end of what was never told: {alert}");
                *belief = Belief::default();
                continue;
            }
            assert!(job.was_unwell_at(at) || (flaps && belief.flapping), "a healthy job is blamed: {alert}");
            let is_news = match text("event") {
                "opened" => belief.kinds.is_empty(),
                "changed" => !belief.kinds.contains(text("kind")),
                _ => !belief.kinds.is_empty(),
            };
            assert!(is_news || (belief.flapping && !flaps), "told twice: {alert}");
            belief.kinds.insert(text("kind").into());
            belief.flapping = flaps;
        }
        for (index, (job, belief)) in self.jobs.iter().zip(&self.beliefs).enumerate() {
            let steady = job.incidents.last().is_none_or(|last| last.resolved.unwrap_or(last.opened) + 300 <= self.now);
            if job.silenced_until <= self.now && (steady || !belief.flapping) {
                let is_true = job.open().map_or(belief.kinds.is_empty(), |kind| belief.kinds.contains(kind));
                assert!(is_true, "people believe {belief:?} of job{index}, which is {:?}", job.open());
            }
        }
    }

    async fn compare_incidents(&self) {
        let listed = self.world.list("incidents").await;
        for (index, job) in self.jobs.iter().enumerate() {
            let own = listed.iter().rev().filter(|each| each["subject"] == format!("job{index}"));
            let real =
                own.map(|each| (each["kind"].as_str(), seconds(&each["opened_at"]), seconds(&each["resolved_at"])));
            let expected = job.incidents.iter().map(|each| (Some(each.kind), Some(each.opened), each.resolved));
            assert_eq!(real.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "job{index}'s incidents");
        }
    }

    /// The webhook has every alert once and in order, and people have each from Slack or by email.
    async fn check_delivery(&self) {
        // A reload has refused copies tried again, which otherwise wait for an hour.
        self.world.reload(&configuration(&self.jobs)).await;
        self.world.pass("61s").await;
        let (setup, mut outbox) = (&self.world.setup, self.world.list("alerts").await);
        outbox.reverse();
        let ids = |alerts: &[Value]| alerts.iter().map(|alert| alert["id"].clone()).collect::<Vec<_>>();
        assert_eq!(ids(&received(&setup.target)), ids(&outbox));
        let read: String =
            setup.slack.texts().into_iter().chain(setup.smtp.mails().into_iter().map(|mail| mail.text)).collect();
        // The last minute's may still be waiting for their turn in a chat.
        for alert in outbox.iter().filter(|alert| seconds(&alert["at"]) <= Some(self.now)) {
            assert_has!(read, alert["title"].as_str().unwrap());
        }
    }
}

on_both! {
    async fn random_histories_match_the_model(backend) {
        let first = rounds("FLOWWATCH_TEST_FIRST_SEED", 0);
        for seed in first..first + rounds("FLOWWATCH_TEST_SEEDS", 4) {
            Simulation::run(backend, seed).await;
        }
    }
}

/// A subject leaves the configuration while its recovery is held back.
#[tokio::test]
async fn a_history_that_once_failed() {
    Simulation::run(Backend::Sqlite, 500).await;
}
