//! Database addresses and faults, alike for flowwatch's own database and for those that it checks.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use sqlx::{mysql::MySqlConnectOptions, postgres::PgConnectOptions};

use crate::domain::secret::Secret;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum DatabaseUrl {
    Sqlite(PathBuf),
    Postgres(Secret),
    MySql(Secret),
}

impl TryFrom<String> for DatabaseUrl {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let malformed = |_| "not a valid database address; percent-encode each of / ? # in the password";
        match text.split_once(':') {
            Some(("sqlite", rest)) => {
                let path = rest.strip_prefix("//").unwrap_or(rest).split('?').next().unwrap_or_default();
                if path.is_empty() || path == ":memory:" {
                    return Err("must name a file, such as sqlite://flowwatch.db");
                }
                Ok(DatabaseUrl::Sqlite(percent_decode_str(path).decode_utf8_lossy().as_ref().into()))
            }
            Some(("postgres" | "postgresql", _)) => {
                text.parse::<PgConnectOptions>().map(|_| DatabaseUrl::Postgres(Secret(text.into()))).map_err(malformed)
            }
            Some(("mysql" | "mariadb", _)) => {
                text.parse::<MySqlConnectOptions>().map(|_| DatabaseUrl::MySql(Secret(text.into()))).map_err(malformed)
            }
            _ => Err("must start with sqlite://, postgres:// or mysql://"),
        }
    }
}

impl DatabaseUrl {
    /// Makes a relative SQLite path relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        if let DatabaseUrl::Sqlite(path) = self {
            *path = folder.join(&path);
        }
    }
}

/// Whether the same statement may work a moment later.
pub fn is_transient(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut => true,
        sqlx::Error::Database(refusal) => match refusal.code().unwrap_or_default().as_ref() {
            // SQLSTATE classes: connection, rollback, resources, operator; then MariaDB's time-out.
            state if state.len() == 5 => {
                ["08", "40", "53", "55P03", "57", "70100"].iter().any(|class| state.starts_with(class))
            }
            // SQLite's primary codes: busy, locked, I/O error, full.
            code => code.parse().is_ok_and(|code: u32| matches!(code & 0xff, 5 | 6 | 10 | 13)),
        },
        _ => false,
    }
}

/// The cause, without the driver's preamble.
pub fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(refusal) => refusal.message().into(),
        sqlx::Error::Io(cause) => cause.to_string(),
        sqlx::Error::PoolTimedOut => "no connection could be had in time".into(),
        other => other.to_string(),
    }
}
