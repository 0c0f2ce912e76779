//! Telling people of flowwatch's own trouble, which cannot go through the outbox.

use std::{fs, path::PathBuf, sync::Arc};

use futures_util::future::join_all;
use tokio::task::JoinSet;

use crate::{
    channel::Message,
    clock::Clock,
    config::Config,
    database::DatabaseUrl,
    domain::{
        alert::{Alert, AlertKind, Event},
        delivery::{Pace, Role, SendOutcome},
        fingerprint,
        time::{Span, Time},
    },
};

const TELL_AFTER: Span = Span::secs(15);
/// The most that one attempt counts for. Anything longer is the clock jumping, or this process being frozen.
const LONGEST_ATTEMPT: Span = Span::secs(6);

/// What flowwatch says of one kind of its own trouble.
struct Words {
    kind: AlertKind,
    title: &'static str,
    meaning: &'static str,
    over: &'static str,
    was: &'static str,
}

const NO_DATABASE: Words = Words {
    kind: AlertKind::Database,
    title: "flowwatch cannot use its database",
    meaning: "Until it is back this node judges nothing, and answers 503 to what it cannot store.",
    over: "flowwatch has its database again",
    was: "without it",
};

const FAILING_WORK: Words = Words {
    kind: AlertKind::Health,
    title: "flowwatch cannot do all its work",
    meaning: "It keeps trying. Until that succeeds, some trouble may go unnoticed and some requests get 503.",
    over: "flowwatch does all its work again",
    was: "failing",
};

/// A time in which flowwatch is in trouble itself. Dropping it stops the telling.
pub struct Outage {
    words: &'static Words,
    since: Time,
    /// When it will have lasted long enough to be told, and when it was last noted.
    tell_at: Time,
    noted_at: Time,
    telling: JoinSet<()>,
    /// People have been told of it, by this process or by the one before.
    is_told: bool,
}

/// The empty file that says that people have been told of such trouble, so that a restart still owes them its end.
/// The database is no place for it.
fn marker(words: &Words, config: &Config) -> PathBuf {
    match &config.access.database {
        DatabaseUrl::Sqlite(path) => path.with_added_extension(format!("told-{}", words.kind)),
        DatabaseUrl::Postgres(url) | DatabaseUrl::MySql(url) => {
            let state = std::env::var_os("STATE_DIRECTORY").and_then(|list| std::env::split_paths(&list).next());
            let node = fingerprint::digest(format!(
                "{} {}",
                url.0.rsplit('@').next().unwrap_or_default(),
                config.access.server.listen
            ));
            state.unwrap_or_else(std::env::temp_dir).join(format!("flowwatch-{node}.told-{}", words.kind))
        }
    }
}

impl Outage {
    /// Of the database.
    pub fn begun(since: Time) -> Outage {
        Outage {
            words: &NO_DATABASE,
            since,
            tell_at: since + TELL_AFTER,
            noted_at: since,
            telling: JoinSet::new(),
            is_told: false,
        }
    }

    /// Of some of the work, while the database is there.
    pub fn of_work(since: Time) -> Outage {
        Outage { words: &FAILING_WORK, ..Outage::begun(since) }
    }

    /// This, if the process before this one told people of such trouble and never of its end.
    pub fn if_left_over(self, config: &Config) -> Option<Outage> {
        let told_at = fs::metadata(marker(self.words, config)).and_then(|marker| marker.modified()).ok()?;
        let told_at = Time::from(jiff::Timestamp::try_from(told_at).ok()?);
        Some(Outage { since: self.since.min(told_at - TELL_AFTER), is_told: true, ..self })
    }

    /// For when its end is in the outbox.
    pub fn forget(&self, config: &Config) {
        if self.is_told {
            fs::remove_file(marker(self.words, config)).ok();
        }
    }

    /// The title of its recovery.
    pub fn end_title(&self) -> &'static str {
        self.words.over
    }

    /// Notes that it goes on, and starts to tell people once it has lasted long enough.
    pub fn goes_on(&mut self, why: &str, config: Arc<Config>, clock: &Clock) {
        let now = clock.now();
        let passed = (now - self.noted_at).clamp(Span::ZERO, LONGEST_ATTEMPT);
        self.tell_at = now + (self.tell_at - self.noted_at) - passed;
        self.noted_at = now;
        if !self.is_told && now >= self.tell_at {
            self.is_told = true;
            // On a disk with no room even for this, only the recovery after a restart is lost.
            fs::File::create(marker(self.words, &config)).ok();
            let alert = self.opening(why, &config, now);
            self.telling.spawn(tell(Message::of(0, alert), config, clock.clone()));
        }
    }

    /// The alert that tells people of it.
    pub fn opening(&self, why: &str, config: &Config, now: Time) -> Alert {
        let alert = Alert::new(Event::Opened, self.words.kind, self.words.title, now)
            .field("Seen", config.masker.head(why, 500))
            .field("Since", config.zone().show(self.since))
            .section("", [self.words.meaning]);
        Alert { zone: config.zone().clone(), ..alert }
    }

    /// What to put in the outbox now that it is over, if it lasted long enough to be told.
    pub fn ended(&self, config: &Config, now: Time) -> Option<Alert> {
        let alert = Alert::new(Event::Resolved, self.words.kind, self.words.over, now);
        let was =
            format!("{} for {}, from {}", self.words.was, (now - self.since).rough(), config.zone().show(self.since));
        self.is_told.then(|| alert.field("Was", was))
    }
}

/// Tries the top level's channels, then its fallbacks, again and again until one accepts.
async fn tell(message: Message, config: Arc<Config>, clock: Clock) {
    let mut pace = Pace::default();
    loop {
        let mut wait = None;
        for fallbacks in [false, true] {
            let copies = config.routes.top().copies(false).filter(|(_, role)| (*role == Role::Fallback) == fallbacks);
            let channels = copies.filter_map(|(destination, _)| config.routes.destinations.get(destination));
            for outcome in join_all(channels.map(|channel| channel.send(&message, &config.masker, clock.now()))).await {
                match outcome {
                    SendOutcome::Accepted => return,
                    SendOutcome::RetryLater { after, .. } => wait = wait.max(after),
                    SendOutcome::Refused { .. } => {}
                }
            }
        }
        let now = clock.now();
        pace.record(
            &SendOutcome::RetryLater { after: wait, why: String::new() },
            false,
            Span::ZERO,
            fastrand::f64(),
            now,
        );
        tokio::time::sleep((pace.ready_at(false) - now).duration()).await;
    }
}
