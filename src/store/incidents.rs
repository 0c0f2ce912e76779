//! The list of incidents. The open one is also part of its subject's state.

use serde::{Deserialize, Serialize};

use super::{
    Db, Result, Tx,
    page::{Page, Select, Window},
};
use crate::domain::{
    incident::{Incident, Kind},
    name::Name,
    subject::{IncidentChange, Type},
    time::Time,
};

words! {
    pub enum Status {
        Open = "open",
        Resolved = "resolved",
    }
}

#[derive(Clone, Debug, Serialize, sqlx::FromRow)]
pub struct Listed {
    pub id: i64,
    #[serde(skip)]
    pub subject_id: i64,
    pub subject: String,
    pub subject_type: Type,
    pub slug: String,
    pub kind: Kind,
    pub status: String,
    pub detail: String,
    /// The end of the log of its last run that had one.
    pub log: String,
    pub opened_at: Time,
    pub acknowledged_at: Option<Time>,
    pub acknowledged_by: Option<String>,
    /// Who closed it as normal.
    pub accepted_by: Option<String>,
    pub resolved_at: Option<Time>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub id: Option<i64>,
    #[serde(alias = "slug")]
    pub subject: Option<Name>,
    pub kind: Option<Kind>,
    pub status: Option<Status>,
    /// Words in its subject's name or its detail.
    pub search: Option<String>,
    pub opened_before: Option<Time>,
    pub opened_after: Option<Time>,
}

impl Db {
    pub async fn incidents(&mut self, filter: &Filter, window: &Window) -> Result<Page<Listed>> {
        let select = "SELECT incident.*, name AS subject, type AS subject_type, slug,
            CASE WHEN resolved_at IS NULL THEN 'open' ELSE 'resolved' END AS status
            FROM incident JOIN subject ON subject.id = subject_id";
        let status = |status| if status == Status::Open { "resolved_at IS NULL" } else { "resolved_at IS NOT NULL" };
        let select = Select::new(select)
            .and("incident.id = ?", &filter.id)
            .about(&filter.subject)
            .and("kind = ?", &filter.kind)
            .found_by(filter.search.as_deref(), "subject_id", Some("detail"))
            .and("opened_at < ?", &filter.opened_before)
            .and("opened_at >= ?", &filter.opened_after)
            .when(filter.status.map(status));
        select.page(self, "incident.id", window, |incident: &Listed| incident.id).await
    }

    pub async fn incident(&mut self, id: i64) -> Result<Option<Listed>> {
        Ok(self.incidents(&Filter { id: Some(id), ..Filter::default() }, &Window::first(1)).await?.items.pop())
    }
}

impl Tx {
    pub async fn set_accepted_by(&mut self, id: i64, by: &str) -> Result<()> {
        self.execute("UPDATE incident SET accepted_by = $2 WHERE id = $1", args![id, by]).await.map(drop)
    }

    pub async fn save_incidents(&mut self, changes: &[&IncidentChange]) -> Result<()> {
        let details: Vec<_> = changes.iter().map(|change| (change.incident.detail(), change.incident.log())).collect();
        let rows = changes.iter().zip(&details).map(|(change, (detail, log))| {
            let Incident { id, trouble, opened_at, acknowledged_at, acknowledged_by, .. } = &change.incident;
            let mut row = args![*id, change.subject_id, trouble.kind, *detail, *log, *opened_at];
            row.extend(args![*acknowledged_at, *acknowledged_by, change.resolved_at]);
            row
        });
        let columns = "subject_id, kind, detail, log, opened_at, acknowledged_at, acknowledged_by, resolved_at";
        self.save("incident", "id", columns, rows.collect()).await
    }
}
