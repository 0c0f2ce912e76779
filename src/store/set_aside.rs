//! Finding the stored values that cannot be read, keeping a copy of each, and putting a usable value in its place.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Result, Tx};
use crate::{
    domain::{
        alert::{Alert, AlertKind, Event},
        class::Class,
        counts::Counts,
        delivery::{self, Pace},
        downtime::Downtime,
        error,
        incident::Kind,
        key,
        layers::{Defaults, Layers},
        letter,
        name::Patterns,
        people::UserRole,
        rules::Rules,
        run::Outcome,
        subject::{self, Origin, State},
        time::Time,
    },
    n8n::memory::Memory,
};

/// How many rows are read at once.
const PART: usize = 2000;

/// A column whose text is parsed as it is read. Each such column needs a line in `columns`.
struct Column {
    table: &'static str,
    /// An expression that tells its rows apart.
    key: &'static str,
    name: &'static str,
    /// The words that need no closer look.
    words: &'static [&'static str],
    check: fn(&str) -> std::result::Result<(), String>,
    /// Gives what replaces a value that fails the check.
    mend: Box<dyn Fn(&str) -> String + Send + Sync>,
}

fn parses<T: DeserializeOwned>(json: &str) -> std::result::Result<(), String> {
    serde_json::from_str::<T>(json).map(drop).map_err(|cause| cause.to_string())
}

/// A column of JSON, which becomes `otherwise` where it cannot be read.
fn document<T: DeserializeOwned>(
    table: &'static str,
    key: &'static str,
    name: &'static str,
    otherwise: Value,
) -> Column {
    Column { table, key, name, words: &[], check: parses::<T>, mend: Box::new(move |_| otherwise.to_string()) }
}

/// A column of JSON objects whose members are all optional, so that those which can be read are kept.
fn members<T: DeserializeOwned>(table: &'static str, key: &'static str, name: &'static str) -> Column {
    let check: fn(&str) -> _ = parses::<T>;
    let salvage = move |json: &str| {
        let mut members: Map<String, Value> = serde_json::from_str(json).unwrap_or_default();
        members.retain(|name, value| check(&json!({name: value}).to_string()).is_ok());
        Value::Object(members).to_string()
    };
    Column { table, key, name, words: &[], check, mend: Box::new(salvage) }
}

/// A column that holds one of a type's words. `otherwise` is the word that loses and hides the least.
macro_rules! word {
    ($type:ty, $table:literal, $key:expr, $name:literal, $otherwise:literal) => {
        word!($type, $table, $key, $name, $otherwise, &<$type>::WORDS)
    };
    ($type:ty, $table:literal, $key:expr, $name:literal, $otherwise:literal, $words:expr) => {{
        let check = |word: &str| word.parse::<$type>().map(drop);
        Column { table: $table, key: $key, name: $name, words: $words, check, mend: Box::new(|_| $otherwise.into()) }
    }};
}

fn columns(now: Time) -> Vec<Column> {
    let lost_alert = Alert::new(Event::Notice, AlertKind::Database, "An alert whose text could not be read", now);
    let copy = "alert_id || ' ' || destination";
    let report = "subject_id || ' ' || rid";
    vec![
        members::<Rules>("subject", "id", "rules"),
        members::<Layers>("subject", "id", "layers"),
        members::<Defaults>("applied", "revision", "defaults"),
        members::<State>("subject", "id", "state"),
        members::<Downtime>("agent", "lease_until", "downtime"),
        members::<Pace>("destination", "name", "pace"),
        members::<Memory>("n8n_instance", "instance", "memory"),
        document::<Alert>("alert", "id", "document", json!(lost_alert)),
        document::<Alert>("shared_cause", "error_id", "alert", json!(lost_alert)),
        document::<Counts>("n8n_report", report, "counts", json!(Counts::default())),
        document::<letter::Execution>("letter", "id", "execution", json!(letter::Execution::unreadable())),
        // It must match nothing, since a silence that covers too much hides trouble.
        document::<Patterns>("silence", "id", "patterns", json!(["tag:(unreadable)"])),
        document::<Patterns>("client", "slug", "patterns", json!(["tag:(unreadable)"])),
        members::<Rules>("late_spell", "incident_id || ' ' || began_at", "rules"),
        word!(UserRole, "person", "slug", "role", "viewer"),
        word!(subject::Type, "subject", "id", "type", "monitor"),
        word!(Origin, "subject", "id", "origin", "implied"),
        word!(Kind, "incident", "id", "kind", "failed"),
        word!(Outcome, "run", "id", "outcome", "failure"),
        word!(Kind, "run", "id", "problem", "failed"),
        word!(Outcome, "n8n_report", report, "outcome", "failure"),
        word!(Event, "alert", "id", "event", "notice"),
        word!(AlertKind, "alert", "id", "kind", "database", &Kind::WORDS),
        word!(delivery::Role, "delivery", copy, "role", "always"),
        word!(delivery::State, "delivery", copy, "state", "pending"),
        word!(delivery::thread::Button, "press", "alert_id || ' ' || button", "button", "retry"),
        word!(Class, "error", "id", "class", "unknown"),
        word!(error::Status, "error", "id", "status", "failed"),
        word!(Class, "letter", "id", "class", "unknown"),
        word!(Class, "letter", "id", "last_class", "unknown"),
        word!(letter::Status, "letter", "id", "status", "uncertain"),
        word!(key::State, "idempotency_key", "scope || ' ' || key", "state", "free"),
    ]
}

/// A value that has been set aside.
#[derive(Debug)]
pub struct SetAside {
    pub table: String,
    pub key: String,
    pub column: String,
    pub cause: String,
    content: String,
}

impl Tx {
    /// Mends the columns with these names. A query can read a column by its position, and then all are looked at.
    pub async fn set_aside_unreadable(&mut self, names: &BTreeSet<String>, now: Time) -> Result<Vec<SetAside>> {
        let columns = columns(now);
        let are_all_known = names.iter().all(|name| columns.iter().any(|column| column.name == name));
        // A subject can be damaged in several columns, and must be whole to be told of.
        let is_wanted = |column: &&Column| !are_all_known || names.contains(column.name) || column.table == "subject";
        let mut all = if self.is_sqlite() { self.set_aside_mistyped(names, now).await? } else { Vec::new() };
        for column in columns.iter().filter(is_wanted).collect::<Vec<_>>() {
            let Column { table, key, name, mend, .. } = column;
            let found = self.unreadable_in(column).await?;
            self.keep_copies(&found, now).await?;
            let mended: Vec<_> = found.iter().map(|each| (&each.key, mend(&each.content))).collect();
            let sql = format!(
                "UPDATE {table} SET {name} = mended FROM batch(row_key, mended) WHERE CAST({key} AS TEXT) = row_key"
            );
            self.execute_over(&sql, args![], mended.iter().map(|(key, value)| args![*key, *value]).collect()).await?;
            all.extend(found);
        }
        Ok(all)
    }

    async fn keep_copies(&mut self, values: &[SetAside], now: Time) -> Result<()> {
        let copies = values.iter().map(|each| args![now, each.table, each.key, each.column, each.content]);
        self.insert("set_aside", "at, table_name, row_key, column_name, content", copies.collect()).await
    }

    /// SQLite lets any column hold anything. Text in a column of numbers becomes 0, and bytes become what text they have.
    async fn set_aside_mistyped(&mut self, names: &BTreeSet<String>, now: Time) -> Result<Vec<SetAside>> {
        let sql = "SELECT tables.name, columns.name, columns.type = 'TEXT'
            FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'";
        let columns: Vec<(String, String, bool)> = self.all(sql, args![]).await?;
        let mut all = Vec::new();
        for (table, column, is_text) in columns {
            if !names.contains(&column) && table != "subject" {
                continue;
            }
            // Only text with a character outside ASCII can fail to be UTF-8.
            let (its_type, or_odd) =
                if is_text { ("text", format!("OR {column} GLOB '*[^ -~]*'")) } else { ("integer", String::new()) };
            let sql = format!(
                "SELECT rowid, CAST({column} AS BLOB), typeof({column}) = '{its_type}' FROM {table}
                 WHERE typeof({column}) NOT IN ('{its_type}', 'null') {or_odd}"
            );
            let rows: Vec<(i64, Vec<u8>, bool)> = self.all(&sql, args![]).await?;
            for (row, bytes, _) in rows.iter().filter(|(_, bytes, fits)| !fits || str::from_utf8(bytes).is_err()) {
                let content = String::from_utf8_lossy(bytes).into_owned();
                let sql = format!("UPDATE {table} SET {column} = CAST($1 AS {its_type}) WHERE rowid = $2");
                self.execute(&sql, args![content, *row]).await?;
                let cause = format!("it is not {}", if is_text { "text" } else { "a whole number" });
                all.push(SetAside {
                    table: table.clone(),
                    key: row.to_string(),
                    column: column.clone(),
                    cause,
                    content,
                });
            }
        }
        self.keep_copies(&all, now).await?;
        Ok(all)
    }

    async fn unreadable_in(&mut self, column: &Column) -> Result<Vec<SetAside>> {
        let Column { table, key, name, words, check, .. } = *column;
        let bytes =
            if self.is_sqlite() { format!("CAST({name} AS BLOB)") } else { format!("convert_to({name}, 'UTF8')") };
        let doubtful: String = words.iter().map(|word| format!(" AND {name} <> '{word}'")).collect();
        let sql = format!(
            "SELECT CAST({key} AS TEXT) AS row_key, {bytes} FROM {table} WHERE {name} IS NOT NULL{doubtful}
             ORDER BY {key} LIMIT {PART} OFFSET $1"
        );
        let mut found = Vec::new();
        for offset in (0_i64..).step_by(PART) {
            let rows: Vec<(String, Vec<u8>)> = self.all(&sql, args![offset]).await?;
            if rows.is_empty() {
                break;
            }
            for (key, bytes) in rows {
                if let Err(cause) = str::from_utf8(&bytes).map_err(|cause| cause.to_string()).and_then(check) {
                    let content = String::from_utf8_lossy(&bytes).into_owned();
                    found.push(SetAside { table: table.into(), key, column: name.into(), cause, content });
                }
            }
        }
        Ok(found)
    }
}
