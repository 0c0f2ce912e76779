//! Telling people that the database is gone, which cannot go through the outbox.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::task::JoinSet;

use crate::{
    channel::Message,
    clock::Clock,
    config::Config,
    domain::{
        alert::{Alert, Event},
        delivery::{Pace, Role, SendOutcome},
        time::{Span, Time},
    },
};

const TELL_AFTER: Span = Span::secs(15);
const KIND: &str = "database";

/// A time without the database. Dropping it stops the telling.
pub struct Outage {
    since: Time,
    telling: JoinSet<()>,
}

impl Outage {
    pub fn begun(since: Time) -> Outage {
        Outage { since, telling: JoinSet::new() }
    }

    /// Notes that it goes on, and starts to tell people once it has lasted long enough.
    pub fn goes_on(&mut self, why: &str, config: Arc<Config>, clock: &Clock) {
        let now = clock.now();
        if self.telling.is_empty() && now - self.since >= TELL_AFTER {
            let alert = Alert::new(Event::Opened, KIND, "flowwatch cannot use its database", now)
                .field("Seen", config.masker.head(why, 500))
                .field("Since", config.zone().show(self.since))
                .section("", ["Until it is back nothing is recorded or judged, and pings are answered with 503."]);
            self.telling.spawn(tell(Message::of(0, alert), config, clock.clone()));
        }
    }

    /// What to put in the outbox now that it is over, if it lasted long enough to be told.
    pub fn ended(self, config: &Config, now: Time) -> Option<Alert> {
        let alert = Alert::new(Event::Resolved, KIND, "flowwatch has its database again", now);
        let was = format!("without it for {}, from {}", (now - self.since).rough(), config.zone().show(self.since));
        (!self.telling.is_empty()).then(|| alert.field("Was", was))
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
