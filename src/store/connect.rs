//! Opening the database, and getting a connection to read or write with.

use std::sync::{Arc, PoisonError, RwLock};

use sqlx::{
    Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
    raw_sql,
};

use super::{
    Db, Error, Result, Tx,
    engine::{Session, in_time},
    faults::Faults,
    migrations,
    sqlite::SqliteFile,
};
use crate::database::{self, DatabaseUrl};

/// Every PostgreSQL write takes this lock, so that writers take turns as they do on SQLite.
const BEGIN_IN_TURN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(7380396448181478499)";

/// A node that freezes in its turn loses it, and no answer comes before the commit is on disk.
const POSTGRES_SESSION: &str = "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '4s'; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Store {
    engine: Engine,
    pub faults: Arc<Faults>,
}

enum Engine {
    /// The file is opened anew if it has had to be put back.
    Sqlite(RwLock<Arc<SqliteFile>>),
    Postgres {
        writers: PgPool,
        readers: PgPool,
    },
}

fn current(file: &RwLock<Arc<SqliteFile>>) -> Arc<SqliteFile> {
    file.read().unwrap_or_else(PoisonError::into_inner).clone()
}

impl Store {
    /// Opens the database, creating or migrating its tables as needed.
    pub async fn open(url: &DatabaseUrl) -> Result<Store> {
        let engine = match url {
            DatabaseUrl::Sqlite(path) => Engine::Sqlite(Arc::new(SqliteFile::open(path)?).into()),
            DatabaseUrl::Postgres(url) => open_postgres(database::postgres_options(&url.0)?).await?,
            DatabaseUrl::MySql(_) => {
                return Err(Error::Unsupported("flowwatch keeps its own data in SQLite or PostgreSQL"));
            }
        };
        let store = Store { engine, faults: Arc::default() };
        migrations::run(&store).await?;
        Ok(store)
    }

    /// Whether no other node can be using it.
    pub fn is_exclusive(&self) -> bool {
        matches!(self.engine, Engine::Sqlite(_))
    }

    /// Within a request, it shows only what the request's principal may see.
    pub async fn read(&self) -> Result<Db> {
        let session = match &self.engine {
            Engine::Sqlite(file) => Session::Sqlite(in_time(current(file).readers.acquire()).await?),
            Engine::Postgres { readers, .. } => Session::Postgres(in_time(readers.acquire()).await?),
        };
        Db::new(session, self.faults.clone()).for_principal().await
    }

    /// Waits for this writer's turn. Dropping the transaction rolls it back.
    pub async fn write(&self) -> Result<Tx> {
        let session = match &self.engine {
            Engine::Sqlite(file) => {
                let file = current(file);
                Session::SqliteTx(in_time(file.writer.begin_with("BEGIN IMMEDIATE")).await?, file)
            }
            Engine::Postgres { writers, .. } => Session::PostgresTx(in_time(writers.begin_with(BEGIN_IN_TURN)).await?),
        };
        Ok(Tx::new(Db::new(session, self.faults.clone())))
    }

    /// Puts the SQLite file back if it has been deleted. Says whether it did.
    pub async fn put_file_back(&self) -> Result<bool> {
        let Engine::Sqlite(file) = &self.engine else { return Ok(false) };
        let _alone = self.faults.putting_back.lock().await;
        if current(file).check_in_place().is_ok() {
            return Ok(false);
        }
        let reopened = current(file).put_back().await?;
        *file.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(reopened);
        Ok(true)
    }

    pub async fn close(&self) {
        match &self.engine {
            Engine::Sqlite(file) => current(file).close().await,
            Engine::Postgres { writers, readers } => drop(tokio::join!(writers.close(), readers.close())),
        }
    }
}

async fn open_postgres(options: PgConnectOptions) -> Result<Engine> {
    // A pool would hide why the server cannot be reached behind a time-out.
    in_time(PgConnection::connect_with(&options)).await?.close().await?;
    let pool = |size| {
        PgPoolOptions::new()
            .max_connections(size)
            .after_connect(|session, _| Box::pin(async { raw_sql(POSTGRES_SESSION).execute(session).await.map(drop) }))
            // A connection to a server that hangs must not keep its place in the pool.
            .after_release(|session, _| {
                Box::pin(async { in_time(session.ping()).await.map(|()| true).map_err(|_| sqlx::Error::PoolTimedOut) })
            })
            .connect_lazy_with(options.clone())
    };
    Ok(Engine::Postgres { writers: pool(3), readers: pool(6) })
}
