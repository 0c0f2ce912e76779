//! A query on someone else's SQLite file, which must leave no trace beside it.
//!
//! An ordinary reader of a database in WAL mode creates `-wal` and `-shm` files. That fails in a read-only
//! folder, and elsewhere leaves files that the database's owner cannot write to.

use std::{
    collections::BTreeMap,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Instant,
};

use futures_util::TryStreamExt;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{AssertSqlSafe, Connection, Row, SqliteConnection, ValueRef, raw_sql, sqlite::SqliteConnectOptions};

use crate::domain::check::Value;

/// SQLite's `IOERR_LOCK`: a lock was refused outright, and not because someone else holds it.
const LOCK_REFUSED: &str = "3850";

pub async fn fetch(path: &Path, query: &str, deadline: Instant) -> sqlx::Result<Value> {
    let named = |cause: std::io::Error| sqlx::Error::InvalidArgument(format!("{}: {cause}", path.display()));
    // The other files are beside the real one, not beside a link to it.
    let path = tokio::fs::canonicalize(path).await.map_err(named)?;
    if is_open_in_an_agent(&path).await {
        return read_in_wal_mode(&path, query, deadline).await;
    }
    let shared = holder_of(&tokio::fs::metadata(&path).await.map_err(named)?);
    let mut holder = shared.lock().await;
    if holder.is_none() {
        let mut session = open(&path, "").await?;
        if let Journal::Rollback = hold(&mut session).await? {
            drop(holder);
            return first_value(session, query, deadline).await;
        }
        *holder = Some(session);
    }
    drop(holder);
    read_in_wal_mode(&path, query, deadline).await
}

/// Whether it is flowwatch's own database, whose lock the agent holds already.
async fn is_open_in_an_agent(path: &Path) -> bool {
    size_of(path, ".lock").await.is_some() && size_of(path, "-shm").await.is_some()
}

/// The session that holds the lock on a file in WAL mode, until the last check that reads the file has ended.
type Holder = tokio::sync::Mutex<Option<SqliteConnection>>;

/// Checks on one file share a holder, because `hold` waits for any other session of this process to end.
fn holder_of(file: &Metadata) -> Arc<Holder> {
    static BY_INODE: Mutex<BTreeMap<(u64, u64), Weak<Holder>>> = Mutex::new(BTreeMap::new());
    let mut holders = BY_INODE.lock().unwrap_or_else(PoisonError::into_inner);
    holders.retain(|_, holder| holder.strong_count() > 0);
    let entry = holders.entry((file.dev(), file.ino())).or_default();
    let holder = entry.upgrade().unwrap_or_default();
    *entry = Arc::downgrade(&holder);
    holder
}

enum Journal {
    Rollback,
    WriteAhead,
}

/// Takes a reader's lock until the session ends, and finds out the journal mode with no file created.
///
/// In exclusive mode a session keeps its locks, and asks for a writer's lock before it opens a write-ahead log.
/// A read-only one is refused that. Reading the file's header directly would not do: closing a file drops all of
/// this process's locks on it, and it may be flowwatch's own database.
async fn hold(session: &mut SqliteConnection) -> sqlx::Result<Journal> {
    match raw_sql("PRAGMA locking_mode = EXCLUSIVE; PRAGMA schema_version").execute(session).await {
        Ok(_) => Ok(Journal::Rollback),
        Err(sqlx::Error::Database(refusal)) if refusal.code().is_some_and(|code| code == LOCK_REFUSED) => {
            Ok(Journal::WriteAhead)
        }
        Err(error) => Err(error),
    }
}

/// The caller holds a reader's lock, so a write-ahead log can appear meanwhile, but none can be removed.
async fn read_in_wal_mode(path: &Path, query: &str, deadline: Instant) -> sqlx::Result<Value> {
    if is_at_rest(path).await {
        let value = first_value(open(path, "immutable=1").await?, query, deadline).await;
        // That read took no notice of writers, so it counts only if none has come.
        if is_at_rest(path).await {
            return value;
        }
    }
    if size_of(path, "-shm").await.is_none() {
        // A writer creates it just after the log, so this is a fault to try again.
        return Err(
            std::io::Error::other("the database has a -wal file and no -shm file; open it once as its owner").into()
        );
    }
    first_value(open(path, "readonly_shm=1").await?, query, deadline).await
}

/// Whether nobody has the database open, so that the main file is all of it.
async fn is_at_rest(path: &Path) -> bool {
    match size_of(path, "-wal").await {
        None => true,
        Some(size) => size == 0 && size_of(path, "-shm").await.is_none(),
    }
}

async fn size_of(database: &Path, suffix: &str) -> Option<u64> {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    tokio::fs::metadata(name).await.ok().map(|metadata| metadata.len())
}

async fn open(path: &Path, parameter: &str) -> sqlx::Result<SqliteConnection> {
    let uri = format!("file:{}?{parameter}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
    let options = SqliteConnectOptions::new().filename(uri).read_only(true).pragma("query_only", "ON");
    SqliteConnection::connect_with(&options).await
}

async fn first_value(mut session: SqliteConnection, query: &str, deadline: Instant) -> sqlx::Result<Value> {
    session.lock_handle().await?.set_progress_handler(10_000, move || Instant::now() < deadline);
    // Outside a transaction, VACUUM INTO would create its file before it is refused.
    raw_sql("BEGIN").execute(&mut session).await?;
    let mut rows = raw_sql(AssertSqlSafe(query)).fetch(&mut session);
    let row = rows.try_next().await?;
    // Asking for a second row reaches a statement that follows, and has it refused if it writes.
    rows.try_next().await?;
    drop(rows);
    session.close().await.ok();
    match row.filter(|row| row.try_get_raw(0).is_ok_and(|value| !value.is_null())) {
        Some(row) => Ok(Value::Text(row.try_get_unchecked(0)?)),
        None => Ok(Value::Nothing),
    }
}
