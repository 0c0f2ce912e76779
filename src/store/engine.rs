//! Running one statement on either database, singly or over a batch of rows.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;
use sqlx::{
    AssertSqlSafe, FromRow, PgConnection, Postgres, Sqlite, SqliteConnection, Transaction, pool::PoolConnection,
    postgres::PgRow, sqlite::SqliteRow,
};

use super::{Error, Result, column::Arg, faults::Faults, scope::View, sqlite::SqliteFile};

/// The longest wait for a turn or a statement, so that a caller hears within five seconds.
const PATIENCE: Duration = Duration::from_secs(4);
/// The most rows that go in one statement.
const CHUNK: usize = 2000;

pub(super) async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(PATIENCE, work).await.map_err(|_| Error::TimedOut)??)
}

pub(super) enum Session {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTx(Transaction<'static, Sqlite>, Arc<SqliteFile>),
    Postgres(PoolConnection<Postgres>),
    PostgresTx(Transaction<'static, Postgres>),
}

/// A connection to read from.
pub struct Db {
    session: Session,
    /// Set where a request's principal may not see everything.
    pub(super) view: Option<View>,
    faults: Arc<Faults>,
    /// In a transaction, how much text its statements have been given.
    written: Option<usize>,
}

pub trait Record: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Record for T {}

/// A session's connection, whether or not it is in a transaction.
enum Connection<'a> {
    Sqlite(&'a mut SqliteConnection),
    Postgres(&'a mut PgConnection),
}

enum Rows {
    Sqlite(Vec<SqliteRow>),
    Postgres(Vec<PgRow>),
}

/// Expands one body for each database.
macro_rules! on_either {
    ($db:expr, |$connection:ident| $body:expr) => {
        match $db.connection() {
            Connection::Sqlite($connection) => $body,
            Connection::Postgres($connection) => $body,
        }
    };
}

macro_rules! bound {
    ($sql:expr, $args:expr) => {
        $args.into_iter().fold(sqlx::query(AssertSqlSafe($sql)), |query, arg| match arg {
            Arg::Flag(flag) => query.bind(flag),
            Arg::Int(number) => query.bind(number),
            Arg::Text(text) => query.bind(text.map(|text| text.into_owned())),
        })
    };
}

impl Db {
    pub(super) fn new(session: Session, faults: Arc<Faults>) -> Db {
        let written = matches!(session, Session::SqliteTx(..) | Session::PostgresTx(_)).then_some(0);
        Db { session, view: None, faults, written }
    }

    pub(super) fn is_sqlite(&self) -> bool {
        matches!(self.session, Session::Sqlite(_) | Session::SqliteTx(..))
    }

    fn count_bytes(&mut self, args: &[Arg]) {
        let length = |arg: &Arg| if let Arg::Text(Some(text)) = arg { text.len() } else { 0 };
        self.written = self.written.map(|written| written + args.iter().map(length).sum::<usize>());
    }

    pub(super) fn stop_counting_bytes(&mut self) {
        self.written = None;
    }

    fn noted<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.faults.note(error, self.written))
    }

    fn connection(&mut self) -> Connection<'_> {
        match &mut self.session {
            Session::Sqlite(session) => Connection::Sqlite(session),
            Session::SqliteTx(session, _) => Connection::Sqlite(session),
            Session::Postgres(session) => Connection::Postgres(session),
            Session::PostgresTx(session) => Connection::Postgres(session),
        }
    }

    /// Boxed and not generic, so that it is compiled once and its callers' futures stay small.
    fn fetch<'a>(&'a mut self, sql: &'a str, args: Vec<Arg<'a>>) -> BoxFuture<'a, Result<Rows>> {
        self.count_bytes(&args);
        Box::pin(async move {
            let scoped = self.view.as_ref().map(|view| view.apply(sql));
            let sql = scoped.as_deref().unwrap_or(sql);
            let rows = match self.connection() {
                Connection::Sqlite(db) => in_time(bound!(sql, args).fetch_all(db)).await.map(Rows::Sqlite),
                Connection::Postgres(db) => in_time(bound!(sql, args).fetch_all(db)).await.map(Rows::Postgres),
            };
            self.noted(rows)
        })
    }

    pub(super) async fn all<T: Record>(&mut self, sql: &str, args: Vec<Arg<'_>>) -> Result<Vec<T>> {
        let records: sqlx::Result<_> = match self.fetch(sql, args).await? {
            Rows::Sqlite(rows) => rows.iter().map(T::from_row).collect(),
            Rows::Postgres(rows) => rows.iter().map(T::from_row).collect(),
        };
        self.noted(records.map_err(Error::from))
    }

    pub(super) async fn first<T: Record>(&mut self, sql: &str, args: Vec<Arg<'_>>) -> Result<Option<T>> {
        Ok(self.all(sql, args).await?.into_iter().next())
    }

    /// The first column of every row.
    pub(super) async fn values<T>(&mut self, sql: &str, args: Vec<Arg<'_>>) -> Result<Vec<T>>
    where
        (T,): Record,
    {
        Ok(self.all(sql, args).await?.into_iter().map(|(value,)| value).collect())
    }

    /// The first column of the first row, unless there is none or it is NULL.
    pub(super) async fn value<T>(&mut self, sql: &str, args: Vec<Arg<'_>>) -> Result<Option<T>>
    where
        (Option<T>,): Record,
    {
        Ok(self.first(sql, args).await?.and_then(|(value,)| value))
    }

    /// Runs `sql`, in which `batch(a, b)` stands for `rows` as a table named `batch`. Their values follow `args`:
    /// many rows as one JSON value, and a lone row as it is, which spares a large payload several copies.
    pub(super) async fn over<T: Record>(
        &mut self,
        sql: &str,
        args: Vec<Arg<'_>>,
        mut rows: Vec<Vec<Arg<'_>>>,
    ) -> Result<Vec<T>> {
        let Some(first) = rows.first() else { return Ok(Vec::new()) };
        let sql = self.with_batch(sql, args.len() + 1, first, rows.len() == 1);
        if let [row] = &mut rows[..] {
            return self.all(&sql, args.into_iter().chain(std::mem::take(row)).collect()).await;
        }
        let mut records = Vec::new();
        for chunk in rows.chunks(CHUNK) {
            records.append(&mut self.all(&sql, args.iter().cloned().chain([Arg::json(&chunk)]).collect()).await?);
        }
        Ok(records)
    }

    /// `sql` with a table in place of `batch(…)`, read from the parameter at `place`, with columns typed like `row`.
    fn with_batch(&self, sql: &str, place: usize, row: &[Arg], is_lone: bool) -> String {
        let (before, rest) = sql.split_once("batch(").unwrap_or((sql, ""));
        let (names, after) = rest.split_once(')').unwrap_or_default();
        let column = |(index, (name, arg)): (usize, (&str, &Arg))| match arg {
            _ if is_lone => format!("${} AS {name}", place + index),
            Arg::Flag(_) if !self.is_sqlite() => format!("(value ->> {index})::boolean AS {name}"),
            Arg::Int(_) if !self.is_sqlite() => format!("(value ->> {index})::bigint AS {name}"),
            _ => format!("value ->> {index} AS {name}"),
        };
        let columns: Vec<_> = names.split(',').map(str::trim).zip(row).enumerate().map(column).collect();
        let from = match self.is_sqlite() {
            _ if is_lone => String::new(),
            true => format!("FROM jsonb_each(${place})"),
            false => format!("FROM jsonb_array_elements(${place}::text::jsonb)"),
        };
        format!("{before}(SELECT {} {from}) AS batch{after}", columns.join(", "))
    }
}

words! {
    /// A sequence of ids.
    pub enum Counter {
        Alert = "alert",
        Claim = "claim",
        Credential = "credential",
        Error = "error",
        Incident = "incident",
        Letter = "letter",
        LetterEvent = "letter_event",
        Occurrence = "occurrence",
        Run = "run",
        /// The last run that the daily figures include.
        RolledUp = "rolled_up",
        /// The last run that the reports' figures include.
        Reported = "reported",
        Silence = "silence",
        Subject = "subject",
    }
}

/// A write transaction. No other is open, on any node.
pub struct Tx {
    db: Db,
    counters: Vec<(Counter, i64)>,
}

impl Tx {
    pub(super) fn new(db: Db) -> Tx {
        Tx { db, counters: Vec::new() }
    }

    /// Gives the number of rows that changed.
    pub(super) fn execute<'a>(&'a mut self, sql: &'a str, args: Vec<Arg<'a>>) -> BoxFuture<'a, Result<u64>> {
        self.db.count_bytes(&args);
        Box::pin(async move {
            let changed = on_either!(self.db, |connection| {
                in_time(bound!(sql, args).execute(connection)).await.map(|done| done.rows_affected())
            });
            self.db.noted(changed)
        })
    }

    /// As `over`, for a statement that returns nothing.
    pub(super) async fn execute_over(&mut self, sql: &str, args: Vec<Arg<'_>>, rows: Vec<Vec<Arg<'_>>>) -> Result<()> {
        self.over::<()>(sql, args, rows).await.map(drop)
    }

    pub(super) async fn insert(&mut self, table: &str, columns: &str, rows: Vec<Vec<Arg<'_>>>) -> Result<()> {
        self.execute_over(&format!("INSERT INTO {table} ({columns}) SELECT * FROM batch({columns})"), args![], rows)
            .await
    }

    /// Inserts rows of `key` and then `columns`, or overwrites those that exist. No key may come twice.
    pub(super) async fn save(&mut self, table: &str, key: &str, columns: &str, rows: Vec<Vec<Arg<'_>>>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let updates: Vec<_> = columns.split(',').map(|name| format!("{0} = excluded.{0}", name.trim())).collect();
        let sql = format!(
            "INSERT INTO {table} ({key}, {columns}) SELECT * FROM batch({key}, {columns}) WHERE TRUE
             ON CONFLICT ({key}) DO UPDATE SET {}",
            updates.join(", ")
        );
        self.execute_over(&sql, args![], rows).await
    }

    /// Runs a migration, for however long it takes.
    pub(super) async fn script(&mut self, script: &str) -> Result<()> {
        let script = if self.is_sqlite() { script.replace("BIGINT", "INTEGER") } else { script.into() };
        Ok(on_either!(self.db, |connection| sqlx::raw_sql(AssertSqlSafe(script)).execute(connection).await.map(drop))?)
    }

    /// The counter's last value, which is written back at the commit.
    pub(super) async fn counter(&mut self, counter: Counter) -> Result<&mut i64> {
        let index = self.counters.iter().position(|(loaded, _)| *loaded == counter).unwrap_or(self.counters.len());
        if index == self.counters.len() {
            let last = self.value("SELECT last FROM counter WHERE name = $1", args![counter.as_str()]).await?;
            self.counters.push((counter, last.unwrap_or(0)));
        }
        Ok(&mut self.counters[index].1)
    }

    pub async fn next_id(&mut self, counter: Counter) -> Result<i64> {
        let last = self.counter(counter).await?;
        *last += 1;
        Ok(*last)
    }

    /// Returns once everything is on disk.
    pub async fn commit(mut self) -> Result<()> {
        let counters = std::mem::take(&mut self.counters);
        let counters: Vec<_> = counters.into_iter().map(|(counter, last)| (counter.as_str(), last)).collect();
        self.save("counter", "name", "last", counters.iter().map(|(name, last)| args![*name, *last]).collect()).await?;
        let Db { session, faults, written, .. } = self.db;
        let outcome = match session {
            Session::SqliteTx(transaction, file) => {
                in_time(transaction.commit()).await.and_then(|()| file.check_in_place())
            }
            Session::PostgresTx(transaction) => in_time(transaction.commit()).await,
            Session::Sqlite(_) | Session::Postgres(_) => Ok(()),
        };
        outcome.inspect_err(|error| faults.note(error, written))
    }
}

impl Deref for Tx {
    type Target = Db;
    fn deref(&self) -> &Db {
        &self.db
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.db
    }
}
