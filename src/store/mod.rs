//! All the SQL, written once for SQLite and PostgreSQL. `connect` and `engine` hold what differs.
//!
//! Reading is done on a `Db` and writing on a `Tx`. Write transactions take turns on both databases,
//! so what one reads stays true until it commits.

#[macro_use]
mod column;

pub mod agent;
pub mod alerts;
mod applied;
mod backup;
mod clients;
mod connect;
pub mod deliveries;
mod engine;
pub mod errors;
pub mod executions;
mod faults;
pub mod glance;
pub mod incidents;
pub mod jobs;
pub mod keys;
pub mod learning;
pub mod letters;
mod migrations;
pub mod n8n;
mod names;
pub mod page;
pub mod people;
pub mod prune;
pub mod reports;
pub mod runs;
pub mod scope;
pub mod set_aside;
pub mod silences;
mod sqlite;
pub mod subjects;
pub mod tallies;
mod threads;
pub mod witness;

use std::path::PathBuf;

pub use self::{
    connect::Store,
    engine::{Counter, Db, Tx},
};
use crate::database;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", database::describe(.0))]
    Database(sqlx::Error),
    #[error("the database did not answer in time")]
    TimedOut,
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("a value in the column {column} cannot be read")]
    Unreadable { column: String },
    #[error("{} or its log has been deleted or replaced", .0.display())]
    Removed(PathBuf),
    #[error(
        "another file has taken the place of {}. Restart flowwatch to use it. What flowwatch had is saved in {}",
        path.display(),
        rescued.display()
    )]
    Replaced { path: PathBuf, rescued: PathBuf },
    #[error("another flowwatch is using {}", .0.display())]
    InUse(PathBuf),
    #[error(
        "the database has format {found} from a newer flowwatch, and this one knows up to {known}; upgrade flowwatch"
    )]
    Newer { found: i64, known: i64 },
    #[error("{0}")]
    Unsupported(&'static str),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::ColumnDecode { index, .. } => Error::Unreadable { column: index.trim_matches('"').into() },
            other => Error::Database(other),
        }
    }
}

impl Error {
    /// Whether it may pass with nobody's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Error::Database(error) => database::is_transient(error),
            Error::File { cause, .. } => cause.kind() == std::io::ErrorKind::StorageFull,
            other => matches!(other, Error::TimedOut),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
