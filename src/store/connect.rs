//! Opening the database: its settings and its lock.

use std::{
    fs::{File, Permissions, TryLockError},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
    time::Duration,
};

use sqlx::{
    Connection, PgConnection, PgPool, SqlitePool,
    postgres::{PgConnectOptions, PgPoolOptions},
    raw_sql,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{
    Db, Error, Result, Tx,
    engine::{Session, in_time},
    migrations,
};
use crate::database::{self, DatabaseUrl};

/// Every PostgreSQL write takes this lock, so that writers take turns as they do on SQLite.
const BEGIN_IN_TURN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(7380396448181478499)";

/// A node that freezes in its turn loses it, and no answer comes before the commit is on disk.
const POSTGRES_SESSION: &str = "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '4s'; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub enum Store {
    Sqlite { writer: SqlitePool, readers: SqlitePool, lock: File },
    Postgres { writers: PgPool, readers: PgPool },
}

impl Store {
    /// Opens the database, creating or migrating its tables as needed.
    pub async fn open(url: &DatabaseUrl) -> Result<Store> {
        let store = match url {
            DatabaseUrl::Sqlite(path) => open_sqlite(path).await?,
            DatabaseUrl::Postgres(url) => open_postgres(database::postgres_options(&url.0)?).await?,
            DatabaseUrl::MySql(_) => {
                return Err(Error::Unsupported("flowwatch keeps its own data in SQLite or PostgreSQL"));
            }
        };
        migrations::run(&store).await?;
        Ok(store)
    }

    /// Whether no other node can be using it.
    pub fn is_exclusive(&self) -> bool {
        matches!(self, Store::Sqlite { .. })
    }

    pub async fn read(&self) -> Result<Db> {
        Ok(Db(match self {
            Store::Sqlite { readers, .. } => Session::Sqlite(in_time(readers.acquire()).await?),
            Store::Postgres { readers, .. } => Session::Postgres(in_time(readers.acquire()).await?),
        }))
    }

    /// Waits for this writer's turn. Dropping the transaction rolls it back.
    pub async fn write(&self) -> Result<Tx> {
        Ok(Tx::new(match self {
            Store::Sqlite { writer, .. } => Session::SqliteTx(in_time(writer.begin_with("BEGIN IMMEDIATE")).await?),
            Store::Postgres { writers, .. } => Session::PostgresTx(in_time(writers.begin_with(BEGIN_IN_TURN)).await?),
        }))
    }

    pub async fn close(&self) {
        match self {
            // The last connection to close folds the write-ahead log into the file.
            Store::Sqlite { writer, readers, lock } => {
                readers.close().await;
                writer.close().await;
                lock.unlock().ok();
            }
            Store::Postgres { writers, readers } => drop(tokio::join!(writers.close(), readers.close())),
        }
    }
}

async fn open_sqlite(path: &Path) -> Result<Store> {
    let private = |path: &Path| {
        let file = File::options().create(true).append(true).mode(0o600).open(path);
        file.map_err(|cause| Error::File { path: path.into(), cause })
    };
    // A link to the file must lead to the same lock.
    let lock = private(&path.canonicalize().unwrap_or_else(|_| path.into()).with_added_extension("lock"))?;
    lock.try_lock().map_err(|refusal| match refusal {
        TryLockError::WouldBlock => Error::InUse(path.into()),
        TryLockError::Error(cause) => Error::File { path: path.into(), cause },
    })?;
    // SQLite gives its other files the mode of this one, which may be a copy that someone has put back.
    // Some file systems have no modes.
    private(path)?.set_permissions(Permissions::from_mode(0o600)).ok();
    let options = SqliteConnectOptions::new().filename(path).busy_timeout(Duration::from_secs(3)).row_buffer_size(1024);
    let writing = (options.clone().journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full))
        // With many monitors, each ping dirties a page of its own. Small pages write less, and rare
        // checkpoints copy each one back less often.
        .page_size(2048)
        .pragma("wal_autocheckpoint", "16000")
        .pragma("journal_size_limit", "33554432")
        // Else each statement over a batch copies the pages that it changes to a file, to be able to undo itself.
        .pragma("temp_store", "MEMORY");
    let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
    let writer = pool(1).idle_timeout(None).connect_lazy_with(writing);
    Ok(Store::Sqlite { writer, readers: pool(4).connect_lazy_with(options.read_only(true)), lock })
}

async fn open_postgres(options: PgConnectOptions) -> Result<Store> {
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
    Ok(Store::Postgres { writers: pool(3), readers: pool(6) })
}
