//! Bringing a database of any earlier format up to this release's.
//!
//! A database's format is the number of migrations that it has had. A released migration is never edited.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;

use super::{Db, Error, Result, Store, Tx, names, reports};

/// One part of a migration.
enum Step {
    /// Statements that both databases understand.
    Sql(&'static str),
    /// For what SQL cannot do alike on both, such as reading the JSON in rows.
    Rust(for<'a> fn(&'a mut Tx) -> BoxFuture<'a, Result<()>>),
}

/// Oldest first. All that a database lacks run in one transaction.
const MIGRATIONS: &[&[Step]] = &[
    &[Step::Sql(include_str!("../../migrations/0001_start.sql"))],
    &[Step::Sql(include_str!("../../migrations/0002_delivery.sql")), Step::Rust(|tx| Box::pin(fill_alert_columns(tx)))],
    &[Step::Sql(include_str!("../../migrations/0003_letters.sql"))],
    &[Step::Sql(include_str!("../../migrations/0004_names.sql")), Step::Rust(|tx| Box::pin(names::mask_scopes(tx)))],
    &[Step::Sql(include_str!("../../migrations/0005_executions.sql"))],
    &[Step::Sql(include_str!("../../migrations/0006_learning.sql"))],
    &[
        Step::Sql(include_str!("../../migrations/0007_causes.sql")),
        Step::Rust(|tx| Box::pin(super::errors::regroup(tx))),
    ],
    &[Step::Sql(include_str!("../../migrations/0008_layers.sql")), Step::Rust(|tx| Box::pin(fill_ping_layers(tx)))],
    &[
        Step::Sql(include_str!("../../migrations/0009_people.sql")),
        Step::Rust(|tx| Box::pin(reports::date_the_old_days(tx))),
    ],
    &[Step::Sql(include_str!("../../migrations/0010_threads.sql"))],
];

pub(super) async fn run(store: &Store) -> Result<()> {
    // This comes before the first write, which alone can change a SQLite file's header.
    // Any other error means that the database is new, and has no format yet.
    if let Err(newer @ Error::Newer { .. }) = format_of(&mut store.read().await?).await {
        return Err(newer);
    }
    let mut tx = store.write().await?;
    tx.execute("CREATE TABLE IF NOT EXISTS flowwatch_format (version BIGINT NOT NULL)", args![]).await?;
    let found = format_of(&mut tx).await?;
    for (version, steps) in (1_i64..).zip(MIGRATIONS).skip(found as usize) {
        for step in *steps {
            match step {
                Step::Sql(script) => tx.script(script).await?,
                Step::Rust(change) => change(&mut tx).await?,
            }
        }
        tx.execute("INSERT INTO flowwatch_format VALUES ($1)", args![version]).await?;
    }
    tx.commit().await
}

/// How many migrations the database has had, if this release knows them all.
async fn format_of(db: &mut Db) -> Result<i64> {
    let found = db.value("SELECT max(version) FROM flowwatch_format", args![]).await?.unwrap_or(0);
    let known = MIGRATIONS.len() as i64;
    if found > known { Err(Error::Newer { found, known }) } else { Ok(found) }
}

/// Copies what alerts are searched by from their documents into columns.
async fn fill_alert_columns(tx: &mut Tx) -> Result<()> {
    #[derive(Default, serde::Deserialize)]
    struct Document {
        event: Option<String>,
        kind: Option<String>,
        title: Option<String>,
        incident_id: Option<i64>,
    }
    let select = "SELECT id, document FROM alert WHERE id > $1 ORDER BY id LIMIT 2000";
    let update = "UPDATE alert SET event = coalesce(batch.event, alert.event), kind = coalesce(batch.kind, alert.kind),
            title = coalesce(batch.title, alert.title), incident_id = batch.incident_id
        FROM batch(id, event, kind, title, incident_id) WHERE alert.id = batch.id";
    let mut after = 0;
    loop {
        let rows: Vec<(i64, String)> = tx.all(select, args![after]).await?;
        let Some((last, _)) = rows.last() else { return Ok(()) };
        after = *last;
        // A damaged document keeps the columns' defaults, and is set aside when it is next read.
        let read = |(id, json): &(i64, String)| (*id, serde_json::from_str(json).unwrap_or_default());
        let documents: Vec<(i64, Document)> = rows.iter().map(read).collect();
        let rows = documents.iter().map(|(id, each)| args![*id, each.event, each.kind, each.title, each.incident_id]);
        tx.execute_over(update, args![], rows.collect()).await?;
    }
}

/// Until format 8, what a ping had registered was only in the monitor's rules.
async fn fill_ping_layers(tx: &mut Tx) -> Result<()> {
    let select = "SELECT id, rules FROM subject WHERE origin = 'ping' AND id > $1 ORDER BY id LIMIT 2000";
    let update = "UPDATE subject SET layers = batch.layers FROM batch(id, layers) WHERE subject.id = batch.id";
    let layers_of = |rules: &str| {
        let rules: serde_json::Value = serde_json::from_str(rules).unwrap_or_default();
        let schedule = &rules["schedule"];
        let keys = [
            ("cron", &schedule["cron"][0]),
            ("every", &schedule["every"]),
            ("grace", &rules["grace"]),
            ("timezone", &schedule["cron"][1]),
        ];
        let keys: BTreeMap<_, _> = keys.into_iter().filter(|(_, value)| !value.is_null()).collect();
        serde_json::json!({"ping": keys}).to_string()
    };
    let mut after = 0;
    loop {
        let rows: Vec<(i64, String)> = tx.all(select, args![after]).await?;
        let Some((last, _)) = rows.last() else { return Ok(()) };
        after = *last;
        let layers: Vec<_> = rows.iter().map(|(id, rules)| (*id, layers_of(rules))).collect();
        tx.execute_over(update, args![], layers.iter().map(|(id, layers)| args![*id, *layers]).collect()).await?;
    }
}
