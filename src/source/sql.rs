//! The first column of a query's first row, from PostgreSQL, MySQL or SQLite, read in a read-only session.

use std::time::Instant;

use futures_util::TryStreamExt;
use serde::Deserialize;
use sqlx::{
    AssertSqlSafe, Column, Connection, Executor, MySqlConnection, PgConnection, Row, SqlSafeStr, TypeInfo, raw_sql,
};

use super::{Ask, Unread, sqlite};
use crate::{
    database::{self, DatabaseUrl},
    domain::check::Value,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sql {
    pub url: DatabaseUrl,
    pub query: String,
}

impl Sql {
    pub(super) fn origin(&self) -> String {
        match &self.url {
            DatabaseUrl::Sqlite(path) => path.display().to_string(),
            DatabaseUrl::Postgres(url) | DatabaseUrl::MySql(url) => {
                url::Url::parse(&url.0).map(|url| format!("{:?} {:?}", url.host_str(), url.port())).unwrap_or_default()
            }
        }
    }

    pub(super) async fn fetch(&self, ask: Ask<'_>) -> Result<Value, Unread> {
        let value = match &self.url {
            DatabaseUrl::Postgres(url) => self.postgres(&url.0, ask).await,
            DatabaseUrl::MySql(url) => self.mysql(&url.0, ask).await,
            DatabaseUrl::Sqlite(path) => {
                sqlite::fetch(path, &self.query, Instant::now() + ask.timeout.duration()).await
            }
        };
        value.map_err(|error| match database::is_transient(&error) {
            true => Unread::transient(database::describe(&error)),
            false => Unread::lasting(database::describe(&error)),
        })
    }

    fn sql(&self) -> AssertSqlSafe<&str> {
        AssertSqlSafe(&self.query)
    }

    /// Preparing refuses a second statement, which could leave the read-only transaction.
    /// Running it unprepared then gives every type as text.
    async fn postgres(&self, url: &str, ask: Ask<'_>) -> sqlx::Result<Value> {
        let mut session = PgConnection::connect_with(&database::postgres_options(url)?).await?;
        // From version 14, the server can notice that a query's client has gone.
        let set_up = "SELECT set_config(name, wanted, true) FROM pg_settings JOIN (VALUES
            ('statement_timeout', $1), ('TimeZone', $2), ('client_connection_check_interval', '1000')
        ) AS settings (name, wanted) USING (name)";
        raw_sql("BEGIN READ ONLY").execute(&mut session).await?;
        sqlx::query(set_up).bind(ask.timeout.0.to_string()).bind(ask.zone.to_string()).execute(&mut session).await?;
        session.prepare(self.sql().into_sql_str()).await?;
        let row = raw_sql(self.sql()).fetch(&mut session).try_next().await?;
        session.close().await.ok();
        let Some(row) = row else { return Ok(Value::Nothing) };
        Ok(match (row.try_get_unchecked::<Option<String>, _>(0)?, row.column(0).type_info().name()) {
            (None, _) => Value::Nothing,
            (Some(text), "BOOL") => Value::Whole((text == "t").into()),
            (Some(text), _) => Value::Text(text),
        })
    }

    async fn mysql(&self, url: &str, ask: Ask<'_>) -> sqlx::Result<Value> {
        let mut session = MySqlConnection::connect_with(&database::mysql_options(url)?).await?;
        let version: String = raw_sql("SELECT version()").fetch_one(&mut session).await?.try_get_unchecked(0)?;
        let limit = match version.contains("MariaDB") {
            true => format!("max_statement_time = {}", ask.timeout.duration().as_secs_f64()),
            false => format!("max_execution_time = {}", ask.timeout.0),
        };
        let offset = ask.zone.local(ask.clock.now()).strftime("%:z").to_string();
        let set_up = format!("SET SESSION TRANSACTION READ ONLY; SET SESSION {limit}, time_zone = '{offset}'");
        raw_sql(AssertSqlSafe(set_up)).execute(&mut session).await?;
        session.prepare(self.sql().into_sql_str()).await?;
        let row = raw_sql(self.sql()).fetch(&mut session).try_next().await?;
        session.close().await.ok();
        let Some(row) = row else { return Ok(Value::Nothing) };
        Ok(match (row.try_get_unchecked::<Option<String>, _>(0)?, row.column(0).type_info().name()) {
            (None, _) => Value::Nothing,
            (Some(text), "TIMESTAMP") => Value::Text(text + &offset),
            (Some(text), _) => Value::Text(text),
        })
    }
}
