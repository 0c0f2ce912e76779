//! Random histories against the real router, services and store, compared with `model`.

use fastrand::Rng;
use flowwatch::{domain::time::Span, service::presence};
use serde_json::{Value, json};

use super::{
    WEBHOOK,
    beliefs::{Belief, assert_the_newest_arrived_last},
    model::{Gaps, Job, MAX_RUNTIME, Timing},
    received, rounds,
};
use crate::support::{
    chats,
    database::Backend,
    fake::Answer,
    n8n::N8n,
    setup::EMAIL,
    smtp::Mood,
    time,
    world::{START, World},
};

const STEPS: usize = 30;
const ESCALATION: &str = "[[escalation]]\nmatch = ['job*']\nafter = '45s'\nemail = { to = ['partner@example.com'] }\n";
const TIMINGS: [Option<Timing>; 5] =
    [Some(Timing::Every(60)), Some(Timing::Cron(2)), Some(Timing::Every(200)), Some(Timing::Cron(5)), None];
/// The jobs before this one are pinged. This one is a workflow in n8n, which is polled this often.
const WORKFLOW: usize = 3;
const POLL: i64 = 150;

struct Simulation {
    world: World,
    random: Rng,
    n8n: N8n,
    jobs: [Job; 4],
    beliefs: [Belief; 4],
    gaps: Gaps,
    /// When n8n is next polled.
    poll_at: i64,
    now: i64,
    /// For the report of a failure.
    history: String,
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}\n{:?}\n{:?}", self.history, self.jobs, self.beliefs);
        }
    }
}

fn configuration(jobs: &[Job], n8n: &N8n) -> String {
    let monitor = |(index, job): (usize, &Job)| {
        let rules = format!("{}\ngrace = '{}s'\nmax_runtime = '{MAX_RUNTIME}s'", job.timing?.key(), job.grace);
        Some(format!("[[monitor]]\nname = 'job{index}'\n{rules}\n"))
    };
    let monitors: String = jobs.iter().enumerate().filter_map(monitor).collect();
    let n8n = n8n.config("").replace("'1m'", &format!("'{POLL}s'"));
    format!("[alerts]\nrepeat_after = '5m'\nremind_every = '15m'\n{WEBHOOK}{EMAIL}{ESCALATION}{n8n}{monitors}")
}

fn is_escalation(alert: &Value) -> bool {
    alert["title"].as_str().unwrap().starts_with("Escalated: ")
}

fn seconds(at: &Value) -> Option<i64> {
    Some((time(at.as_str()?) - time(START)).0 / 1000)
}

impl Simulation {
    async fn run(backend: Backend, seed: u64) {
        let mut jobs = [0, 20, 60, 0].map(Job::with_grace);
        jobs[..WORKFLOW].iter_mut().zip(TIMINGS).for_each(|(job, timing)| job.configure(timing, 0));
        let n8n = N8n::start().await;
        n8n.publish("w1", "job3", &[json!({"name": "Hook", "type": "n8n-nodes-base.webhook", "parameters": {}})]);
        let world = World::start(backend, &configuration(&jobs, &n8n)).await;
        world.settle().await;
        // For the agent's jitter. The next database's name must not follow from it.
        let unseeded = fastrand::u64(..);
        fastrand::seed(seed);
        let mut this = Simulation {
            world,
            n8n,
            random: Rng::with_seed(seed),
            jobs,
            beliefs: Default::default(),
            gaps: Gaps::default(),
            poll_at: POLL,
            now: 0,
            history: format!("seed {seed}"),
        };
        for _ in 0..STEPS {
            let step = this.step().await;
            this.history += &format!("\n{:5}s {step}", this.now);
            this.compare_alerts().await;
        }
        this.set_channels(0, 250, 200);
        this.pass(300).await;
        this.compare_alerts().await;
        this.compare_incidents().await;
        this.check_delivery().await;
        this.world.app.store.close().await;
        fastrand::seed(unseeded);
    }

    async fn step(&mut self) -> String {
        let index = self.random.usize(..self.jobs.len());
        let now = self.now;
        let job = &mut self.jobs[index];
        match self.random.u8(..23) {
            0..9 | 16 if index == WORKFLOW => self.run_workflow().await,
            20 | 21 if index < WORKFLOW => {
                // Errors that several workflows share are told together, which this model leaves out.
                let missing = self.random.choice(["stock", "price"]).unwrap();
                let message = format!("no {missing} of {}", ["apples", "pears", "plums"][index]);
                self.world.report("errors", json!({"workflow": format!("job{index}"), "message": message})).await.ok();
                format!("error of job{index}: {message}")
            }
            20 | 21 => self.run_workflow().await,
            22 => self.acknowledge(index).await,
            0..9 => {
                let action = self.random.choice(["", "", "", "/fail", "/start"]).unwrap();
                let reply = self.world.try_ping(&format!("job{index}{action}"), "").await;
                assert_eq!(reply.status, if job.timing.is_some() { 200 } else { 404 });
                match action {
                    _ if job.timing.is_none() => {}
                    "/start" => job.start(now),
                    _ => job.end(action.is_empty(), now),
                }
                if action == "/fail" {
                    self.beliefs[index].note_failed_run(now);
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
                let timing = self.random.choice(TIMINGS).unwrap();
                job.configure(timing, now);
                self.world.reload(&configuration(&self.jobs, &self.n8n)).await;
                self.poll_at = now + POLL;
                format!("reload with job{index} {timing:?}")
            }
            17 | 18 => self.go_away().await,
            _ => {
                let slack = self.random.choice([0, 0, 404, 404, 429, 500]).unwrap();
                let email = self.random.choice([250, 250, 451, 550]).unwrap();
                let webhook = self.random.choice([200, 200, 404, 503]).unwrap();
                self.set_channels(slack, email, webhook);
                format!("slack answers {slack}, email {email}, the webhook {webhook}")
            }
        }
    }

    /// The workflow runs a few times, and time passes until a poll has found that.
    async fn run_workflow(&mut self) -> String {
        let outcomes: Vec<_> = (0..self.random.u8(1..4))
            .map(|_| self.random.choice([None, Some("no stock"), Some("no price")]).unwrap())
            .collect();
        for failure in &outcomes {
            let id = self.n8n.data().executions.len() as u64 + 1;
            self.n8n.list(id, "w1", "webhook", failure.map_or("success", |_| "error"), "09:00");
            let mut data = self.n8n.data();
            let execution = data.executions.get_mut(&id).unwrap();
            execution["startedAt"] = json!(self.world.clock.now() + Span(id as i64));
            execution["stoppedAt"] = execution["startedAt"].clone();
            if let Some(message) = failure {
                execution["data"]["resultData"]["error"]["message"] = json!(message);
            }
            self.jobs[WORKFLOW].becomes(failure.map(|_| "failed"), self.poll_at);
        }
        self.pass(self.poll_at - self.now).await;
        format!("the workflow's runs fail with {outcomes:?}")
    }

    async fn acknowledge(&mut self, index: usize) -> String {
        for open in self.world.list(&format!("incidents?subject=job{index}&status=open")).await {
            self.world.post(&format!("incidents/{}/ack", open["id"]), "").await;
            self.beliefs[index].acknowledged = open["id"].as_i64();
        }
        format!("acknowledge job{index}")
    }

    async fn pass(&mut self, length: i64) {
        self.world.pass(&format!("{length}s")).await;
        self.jobs.iter_mut().for_each(|job| job.watch(self.now, self.now + length));
        self.now += length;
        while self.poll_at <= self.now {
            self.poll_at += POLL;
        }
    }

    async fn go_away(&mut self) -> String {
        let away = self.random.choice([0, 4, 10, 11, 45, 400]).unwrap();
        let restarts = self.random.bool();
        if restarts {
            self.world.restart_after(&format!("{away}s")).await;
        } else {
            self.world.clock.set(self.world.clock.now() + Span::secs(away));
            presence::mark(&self.world.app).await.unwrap();
        }
        self.now += away;
        if restarts || self.poll_at + POLL <= self.now {
            self.poll_at = self.now + POLL;
        } else if self.poll_at <= self.now {
            self.poll_at += POLL;
        }
        let series = (away > 10).then(|| self.gaps.add(self.now - away, self.now));
        for job in &mut self.jobs {
            series.into_iter().for_each(|series| job.gap_ends(series, self.now));
            job.watch(self.now, self.now);
        }
        format!("back from {away}s {}", if restarts { "stopped" } else { "suspended" })
    }

    /// With 0, Slack works.
    fn set_channels(&self, slack: u16, email: u16, webhook: u16) {
        let setup = &self.world.setup;
        match slack {
            0 => setup.slack.behave(chats::slack),
            status => setup.slack.always(Answer::new(status, "trouble").header("retry-after", 40)),
        }
        setup.smtp.set_mood(match email {
            451 => Mood::Refusing("ops", "451 later"),
            550 => Mood::Refusing("ops", "550 never"),
            _ => Mood::Accepting,
        });
        setup.target.always(Answer::new(webhook, "").header("retry-after", 40));
    }

    async fn compare_alerts(&mut self) {
        for alert in self.world.alerts().await {
            let text = |name: &str| alert[name].as_str().unwrap();
            self.history += &format!("\n         told at {:?}: {}", seconds(&alert["at"]), text("title"));
            if let Some(index) = alert["subject"].as_str().and_then(|name| name.strip_prefix("job")) {
                let index: usize = index.parse().unwrap();
                let job = &self.jobs[index];
                let at = seconds(&alert["at"]).unwrap();
                if is_escalation(&alert) {
                    assert!(job.was_unwell_at(at), "a healthy job is escalated: {alert}");
                } else {
                    self.beliefs[index].hear(&alert, job, at);
                }
            }
        }
        for (index, (job, belief)) in self.jobs.iter().zip(&self.beliefs).enumerate() {
            let steady = job.incidents.last().is_none_or(|last| last.resolved.unwrap_or(last.opened) + 300 <= self.now);
            if job.silenced_until <= self.now && (steady || !belief.flapping) {
                assert!(belief.is_true_of(job), "people believe {belief:?} of job{index}, which is {:?}", job.open());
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

    /// Those whom a job's trouble was escalated to have heard of each end of it, and of no other end.
    fn check_escalation(&self, outbox: &[Value], busy: &[Value]) {
        let mails = self.world.setup.smtp.mails().into_iter().filter(|mail| mail.to.contains("partner@"));
        let read: String = mails.map(|mail| mail.text + "\n").collect();
        for name in (0..self.jobs.len()).map(|index| format!("job{index}")).filter(|name| !busy.contains(&json!(name)))
        {
            let mut owed = Vec::new();
            let mut is_escalated = false;
            for alert in outbox.iter().filter(|alert| alert["subject"] == name) {
                let ends_it = is_escalated
                    && (alert["event"] == "resolved"
                        || alert["title"].as_str().unwrap().ends_with("no longer watched"));
                assert!(!(is_escalated && is_escalation(alert)), "escalated twice: {alert}");
                if is_escalation(alert) || ends_it {
                    owed.push(alert["title"].as_str().unwrap());
                    is_escalated = !ends_it;
                }
            }
            // The first line of several alerts together repeats some of their titles.
            let heard = read.lines().filter(|line| {
                line.trim_start_matches("Escalated: ").starts_with(&format!("{name} ")) && !line.ends_with(" alerts)")
            });
            assert_eq!(heard.collect::<Vec<_>>(), owed);
        }
    }

    /// The webhook has every alert once, and each subject's in order. People have each from Slack or by email, and the
    /// newest last. Only an alert that a later one has outdated may be missing.
    async fn check_delivery(&self) {
        // A reload has refused copies tried again, which otherwise wait for an hour.
        self.world.reload(&configuration(&self.jobs, &self.n8n)).await;
        self.world.pass("2m").await;
        let setup = &self.world.setup;
        let mut outbox = self.world.list("alerts").await;
        outbox.reverse();
        // The last minutes' may still be waiting for their turn in a chat, and so their subjects are left out.
        let busy: Vec<_> = outbox
            .iter()
            .filter(|alert| seconds(&alert["at"]) > Some(self.now))
            .map(|alert| alert["subject"].clone())
            .collect();
        self.check_escalation(&outbox, &busy);
        outbox.retain(|alert| !is_escalation(alert) && !busy.contains(&alert["subject"]));
        assert_the_newest_arrived_last(&outbox);
        let mails = setup.smtp.mails().into_iter().map(|mail| mail.text);
        let read: String = setup.slack.texts().into_iter().chain(mails).collect();
        let received = received(&setup.target);
        for (index, alert) in outbox.iter().enumerate() {
            let is_alike = |other: &&Value| other["subject"] == alert["subject"] && !other["subject"].is_null();
            let is_outdated = outbox[index + 1..].iter().any(|later| is_alike(&later));
            let arrivals = received.iter().filter(|other| other["id"] == alert["id"]).count();
            assert!(arrivals == 1 || (arrivals == 0 && is_outdated), "the webhook got {arrivals} of {alert}");
            assert!(received.iter().filter(is_alike).map(|other| other["id"].as_i64()).is_sorted(), "{received:#?}");
            assert!(read.contains(alert["title"].as_str().unwrap()) || is_outdated, "nobody read {alert}");
        }
    }
}

async fn run_seeds(backend: Backend, seeds: impl Iterator<Item = u64>) {
    for seed in seeds {
        Simulation::run(backend, seed).await;
    }
}

on_both! {
    async fn a_few_random_histories_match_the_model(backend) {
        run_seeds(backend, 0..3).await;
    }
}

/// The seeds are shared between two tests, which run side by side.
fn many_seeds(half: u64) -> impl Iterator<Item = u64> {
    let first = rounds("FLOWWATCH_TEST_FIRST_SEED", 3);
    (first..first + rounds("FLOWWATCH_TEST_SEEDS", 200)).filter(move |seed| seed % 2 == half)
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn many_even_histories_match_the_model() {
    run_seeds(Backend::Sqlite, many_seeds(0)).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn many_odd_histories_match_the_model() {
    run_seeds(Backend::Sqlite, many_seeds(1)).await;
}
