//! Database addresses and faults, alike for flowwatch's own database and for those that it checks.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use sqlx::{
    mysql::{MySqlConnectOptions, MySqlSslMode},
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use crate::{domain::secret::Secret, outbound};

/// The parameters of an address that name its certificate authority, in either driver.
const AUTHORITY_KEYS: [&str; 4] = ["sslrootcert", "ssl-root-cert", "ssl-ca", "sslca"];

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
    /// Makes a relative path, of a SQLite file or of a certificate authority, relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        match self {
            DatabaseUrl::Sqlite(path) => *path = folder.join(&path),
            DatabaseUrl::Postgres(Secret(address)) | DatabaseUrl::MySql(Secret(address)) => {
                let is_path = |value: &String| value != "system" && !value.trim_start().starts_with("-----BEGIN");
                if let (Some(path), Ok(mut url)) = (named_authority(address).filter(is_path), Url::parse(address)) {
                    // Both drivers know this key, and take the last value that they are given.
                    url.query_pairs_mut().append_pair("ssl-ca", &folder.join(path).to_string_lossy());
                    *address = url.into();
                }
            }
        }
    }
}

fn named_authority(address: &str) -> Option<String> {
    let url = Url::parse(address).ok()?;
    let values = url.query_pairs().filter(|(key, _)| AUTHORITY_KEYS.contains(&key.as_ref()));
    values.last().map(|(_, value)| value.into())
}

/// How to connect to PostgreSQL as psql would.
pub fn postgres_options(address: &str) -> sqlx::Result<PgConnectOptions> {
    // PgBouncer refuses this start-up parameter, and PostgreSQL has not needed it since version 12.
    let options = address.parse::<PgConnectOptions>()?.extra_float_digits(None);
    let configured = outbound::authorities().pem().unwrap_or_default().to_vec();
    Ok(match named_authority(address).or_else(|| std::env::var("PGSSLROOTCERT").ok()).as_deref() {
        None | Some("") => options.ssl_root_cert_from_pem(configured),
        Some("system") => options.ssl_root_cert_from_pem(configured).ssl_mode(PgSslMode::VerifyFull),
        // The driver would take any certificate, although an authority is named.
        Some(_) if matches!(options.get_ssl_mode(), PgSslMode::Require) => options.ssl_mode(PgSslMode::VerifyCa),
        Some(_) => options,
    })
}

/// How to connect to MySQL or MariaDB so that a query means what it does in their own client.
pub fn mysql_options(address: &str) -> sqlx::Result<MySqlConnectOptions> {
    // The driver would change the session's sql_mode, and make || join strings where it means OR.
    let options = address.parse::<MySqlConnectOptions>()?.pipes_as_concat(false).no_engine_substitution(false);
    Ok(match (named_authority(address), options.get_ssl_mode()) {
        (None, _) => options.ssl_ca_from_pem(outbound::authorities().pem().unwrap_or_default().to_vec()),
        // The driver would take any certificate, although an authority is named.
        (Some(_), MySqlSslMode::Preferred | MySqlSslMode::Required) => options.ssl_mode(MySqlSslMode::VerifyCa),
        (Some(_), _) => options,
    })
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

/// Whether a write failed for want of space. SQLite reports a limit on file size as an I/O error.
pub fn is_out_of_room(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|refusal| refusal.code()).unwrap_or_default();
    code == "53100" || (code.len() < 5 && code.parse().is_ok_and(|code: u32| matches!(code & 0xff, 10 | 13)))
}

/// The cause, without the driver's preamble.
pub fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(refusal) => refusal.message().into(),
        sqlx::Error::Io(cause) => outbound::with_certificate_advice(cause.to_string()),
        sqlx::Error::InvalidArgument(why) => why.clone(),
        sqlx::Error::PoolTimedOut => "no connection could be had in time".into(),
        other => outbound::with_certificate_advice(other.to_string()),
    }
}
