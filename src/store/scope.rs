//! Whose request is being served, and what the database looks like to them.
//!
//! Authentication runs a request inside `acting_as`. Every connection that it then reads from puts a filtered table
//! in the place of each one that a statement names. No query or handler has to do anything for that, so none can
//! forget it. A new table or column is covered by the rules here without being listed.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::OnceCell;

use super::{Db, Result};
use crate::domain::{
    people::Principal,
    redaction::{ANSWER_STATUS, BEFORE_FAILING_LINE, BEFORE_UNSURE_ANSWER, Redact},
};

tokio::task_local! {
    static PRINCIPAL: Option<Arc<Principal>>;
}

/// Runs `work` with the name and the view of `principal`.
pub async fn acting_as<T>(principal: Principal, work: impl Future<Output = T>) -> T {
    PRINCIPAL.scope(Some(Arc::new(principal)), work).await
}

/// Makes `work` act for the present principal even when it is spawned as a task of its own.
pub fn carried<T>(work: impl Future<Output = T>) -> impl Future<Output = T> {
    PRINCIPAL.scope(principal(), work)
}

/// There is none in flowwatch's own work, and in a job's reports.
pub fn principal() -> Option<Arc<Principal>> {
    PRINCIPAL.try_with(Clone::clone).ok().flatten()
}

/// Whether the request is a client's viewer's. What does not come from the database must heed this itself.
pub fn is_confined() -> bool {
    principal().is_some_and(|principal| principal.is_confined())
}

/// The name that goes with what is being done.
pub fn actor() -> Option<String> {
    principal().map(|principal| principal.name.clone())
}

/// A stored document as the present principal may see it. SQL cannot change JSON alike on both databases.
pub(super) fn redacted<T: Redact>(mut document: T) -> T {
    if principal().is_some_and(|principal| principal.is_viewer()) {
        document.remove_logs();
    }
    if is_confined() {
        document.remove_other_workflows();
    }
    document
}

/// `column`, cut after the status if it quotes a replay target's answer, which may well repeat the payload.
fn without_answer(column: &str) -> String {
    let cases = ["", BEFORE_UNSURE_ANSWER].map(|before| {
        let length = before.len() + ANSWER_STATUS.len();
        format!("WHEN {column} LIKE '{before}{ANSWER_STATUS} %' THEN substr({column}, 1, {length})")
    });
    format!("CASE {} ELSE {column} END AS {column}", cases.join(" "))
}

/// The columns of each table.
type Catalog = BTreeMap<String, Vec<String>>;

/// What one connection may see.
pub(super) struct View {
    principal: Arc<Principal>,
    catalog: &'static Catalog,
    /// SQLite takes a table's bare name for the filtered table, even inside that table's own definition.
    schema: &'static str,
}

impl Db {
    /// Limits it to what the present principal may see.
    pub(super) async fn for_principal(self) -> Result<Db> {
        match principal() {
            Some(principal) => self.seen_by(principal).await,
            None => Ok(self),
        }
    }

    async fn seen_by(mut self, principal: Arc<Principal>) -> Result<Db> {
        // Every database that this program has opened has had the same migrations.
        static CATALOG: OnceCell<Catalog> = OnceCell::const_new();
        if principal.is_viewer() || principal.client.is_some() {
            let catalog = CATALOG.get_or_try_init(|| self.catalog()).await?;
            self.view = Some(View { principal, catalog, schema: if self.is_sqlite() { "main." } else { "" } });
        }
        Ok(self)
    }

    async fn catalog(&mut self) -> Result<Catalog> {
        let sql = if self.is_sqlite() {
            "SELECT tables.name, columns.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
            WHERE tables.type = 'table' ORDER BY cid"
        } else {
            "SELECT relname::text, attname::text FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
            WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'flowwatch_format'::regclass)
            AND relkind = 'r' AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        };
        let mut catalog = Catalog::new();
        for (table, column) in self.all::<(String, String)>(sql, args![]).await? {
            catalog.entry(table).or_default().push(column);
        }
        Ok(catalog)
    }

    /// Who it is limited to, if it shows only one client's subjects.
    pub(super) fn limited_to_client(&self) -> Option<Arc<Principal>> {
        self.view.as_ref().map(|view| view.principal.clone()).filter(|principal| principal.client.is_some())
    }
}

impl View {
    /// `sql`, with filtered tables in the place of those that it names.
    pub(super) fn apply(&self, sql: &str) -> String {
        let words: Vec<_> = sql.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let named = self.catalog.iter().filter(|(table, _)| words.contains(&table.as_str()));
        let filtered: Vec<_> = named.map(|(table, columns)| self.filtered(table, columns)).collect();
        match filtered.join(", ") {
            none if none.is_empty() => sql.into(),
            tables if sql.trim_start().starts_with("WITH") => format!("WITH {tables} SELECT * FROM ({sql}) AS whole"),
            tables => format!("WITH {tables} {sql}"),
        }
    }

    fn filtered(&self, table: &str, columns: &[String]) -> String {
        let shown: Vec<_> = columns.iter().map(|column| self.column(table, column)).collect();
        let condition = self.rows(table, columns);
        let from = format!("{}\"{table}\" AS own", self.schema);
        format!("\"{table}\" AS NOT MATERIALIZED (SELECT {} FROM {from} WHERE {condition})", shown.join(", "))
    }

    /// What stands for a column. A viewer gets no log and no payload.
    fn column(&self, table: &str, column: &str) -> String {
        match (table, column) {
            _ if !self.principal.is_viewer() => format!("\"{column}\""),
            (_, "log") => "CAST('' AS TEXT) AS log".into(),
            (_, "payload" | "replay_payload") => format!("CAST(NULL AS TEXT) AS {column}"),
            ("error", "circumstances") if self.principal.is_confined() => "CAST('' AS TEXT) AS circumstances".into(),
            ("letter", "last_error") | ("letter_event", "detail") => without_answer(column),
            ("incident", "detail") => format!(
                "CASE WHEN detail LIKE '%{BEFORE_FAILING_LINE}%' THEN 'Seen: {BEFORE_FAILING_LINE}.' ELSE detail END AS detail"
            ),
            _ => format!("\"{column}\""),
        }
    }

    /// The condition that a table's visible rows meet.
    fn rows(&self, table: &str, columns: &[String]) -> String {
        if self.principal.is_viewer() && matches!(table, "run_log" | "person" | "credential") {
            return "FALSE".into();
        }
        let Some(client) = &self.principal.client else { return "TRUE".into() };
        let schema = self.schema;
        let is_clients = format!("client = '{}' AND client <> ''", client.replace('\'', "''"));
        let subjects = format!("(SELECT id FROM {schema}subject WHERE {is_clients})");
        let through = |parent: &str| {
            let is_parent = format!("parent.id = own.{parent}_id AND parent.subject_id IN {subjects}");
            format!("EXISTS (SELECT 1 FROM {schema}{parent} AS parent WHERE {is_parent})")
        };
        let has = |name: &str| columns.iter().any(|column| column == name);
        match table {
            "subject" => is_clients,
            _ if has("subject_id") => format!("own.subject_id IN {subjects}"),
            _ if has("letter_id") => through("letter"),
            // The counters say how far work has come, and `Db::silences` picks the silences by their patterns.
            "counter" | "silence" => "TRUE".into(),
            // The rest is about the installation: its channels, its people, the names that nobody has.
            _ if self.principal.is_confined() || table == "stranger" => "FALSE".into(),
            _ if has("alert_id") => through("alert"),
            _ => "TRUE".into(),
        }
    }
}
