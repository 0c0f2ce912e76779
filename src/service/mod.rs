//! The use cases. Each is one or two transactions, and none makes a network call inside one.

mod apply;
pub mod bulk;
pub mod buttons;
pub mod chores;
pub mod deadlines;
pub mod delivery;
pub mod digest;
pub mod errors;
pub mod filing;
pub mod health;
pub mod incidents;
pub mod jobs;
pub mod keys;
mod learning;
pub mod ledger;
pub mod letters;
pub mod monitors;
mod n8n;
pub mod names;
pub mod outage;
mod outbox;
pub mod people;
pub mod pings;
pub mod presence;
mod recovery;
mod repair;
pub mod replay;
pub mod reports;
mod restore;
pub mod silences;
mod threads;
pub mod vitals;

use std::{
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use tokio::sync::Notify;

use self::{health::Health, pings::Intake, presence::Presence, vitals::Vitals};
use crate::{
    clock::Clock,
    config::Config,
    source::Lanes,
    store::{self, Store},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was stored, and the same request may work later.
    #[error("{0}")]
    Unavailable(String),
    /// The database refuses the work, and will go on doing so until someone mends it.
    #[error("{0}")]
    Broken(String),
    /// A stored value or file is damaged. flowwatch mends that itself, and the same request may then work.
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    NotFound(String),
    /// It cannot be done to the thing as it now is.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
    #[error("another node runs the workers")]
    NotLeading,
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        let why = format!("the database failed: {error}");
        match error {
            store::Error::Unreadable { .. } | store::Error::Removed(_) => Error::Damaged(why),
            passing if passing.is_transient() => Error::Unavailable(why),
            _ => Error::Broken(why),
        }
    }
}

impl Error {
    pub fn no_such(noun: &str, id: impl std::fmt::Display) -> Error {
        Error::NotFound(format!("there is no {noun} {id}"))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// One running agent.
pub struct App {
    pub store: Store,
    pub clock: Clock,
    pub health: Health,
    pub vitals: Vitals,
    pub nudges: Nudges,
    /// Held for reading while a request is out whose outcome must be recorded, so that a stop can wait for it.
    pub in_flight: tokio::sync::RwLock<()>,
    config: RwLock<Arc<Config>>,
    intake: Intake,
    presence: Presence,
    /// Jobs record one at a time, so that a thousand that end together are not all ahead of a ping or an alive mark.
    job_turn: tokio::sync::Mutex<()>,
    lanes: Lanes,
    logins: people::login::Queues,
}

/// Tells a worker that there is something for it, sooner than it would look.
#[derive(Default)]
pub struct Nudges {
    pub deadlines: Notify,
    pub delivery: Notify,
    pub replay: Notify,
}

impl App {
    pub fn new(config: Arc<Config>, store: Store, clock: Clock) -> Arc<App> {
        Arc::new(App {
            store,
            clock,
            health: Health::default(),
            vitals: Vitals::default(),
            nudges: Nudges::default(),
            in_flight: tokio::sync::RwLock::new(()),
            config: RwLock::new(config),
            intake: Intake::default(),
            presence: Presence::new(),
            job_turn: tokio::sync::Mutex::new(()),
            lanes: Lanes::default(),
            logins: Default::default(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The next alive mark applies it, if this node runs the workers.
    pub fn set_config(&self, config: Config) {
        *self.config.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(config);
    }
}

/// Records what has already happened outside, waiting for the database for as long as it takes.
async fn persistently<T, F: Future<Output = Result<T>>>(record: impl Fn() -> F) -> Result<T> {
    loop {
        match record().await {
            Err(Error::Unavailable(_) | Error::Broken(_) | Error::Damaged(_)) => {
                tokio::time::sleep(Duration::from_secs(1)).await
            }
            outcome => return outcome,
        }
    }
}
