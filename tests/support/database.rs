//! An empty database for each test.

use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, SqliteConnection, raw_sql};

use super::service;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Sqlite,
    Postgres,
    MySql,
}

impl Backend {
    /// The address of a new database. A SQLite file goes in `folder`.
    pub async fn create(self, folder: &Path) -> String {
        let name = format!("test_{:016x}", fastrand::u64(..));
        let server = match self {
            Backend::Sqlite => return format!("sqlite://{}/{name}.db", folder.display()),
            Backend::Postgres => service("FLOWWATCH_TEST_POSTGRES"),
            Backend::MySql => service("FLOWWATCH_TEST_MYSQL"),
        };
        execute(&server, &format!("CREATE DATABASE {name}")).await;
        format!("{}/{name}", server.rsplit_once('/').unwrap().0)
    }
}

/// Runs statements on a connection of their own.
pub async fn execute(url: &str, sql: &str) {
    let sql = raw_sql(AssertSqlSafe(sql));
    let file = format!("{url}?mode=rwc");
    let done = match url.split(':').next().unwrap() {
        "sqlite" => sql.execute(&mut SqliteConnection::connect(&file).await.unwrap()).await.map(drop),
        "mysql" => sql.execute(&mut MySqlConnection::connect(url).await.unwrap()).await.map(drop),
        _ => sql.execute(&mut PgConnection::connect(url).await.unwrap()).await.map(drop),
    };
    done.unwrap();
}

/// The answer to a query for one number, on SQLite or PostgreSQL.
pub async fn count(url: &str, sql: &str) -> i64 {
    let sql = AssertSqlSafe(sql);
    match url.starts_with("sqlite") {
        true => sqlx::query_scalar(sql).fetch_one(&mut SqliteConnection::connect(url).await.unwrap()).await.unwrap(),
        false => sqlx::query_scalar(sql).fetch_one(&mut PgConnection::connect(url).await.unwrap()).await.unwrap(),
    }
}
