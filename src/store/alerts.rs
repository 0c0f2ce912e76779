//! Alerts: their documents, and their list.

use serde::Deserialize;

use super::{
    Db, Result, Tx,
    page::{Page, Select, Window},
};
use crate::domain::{
    alert::{Alert, Event},
    delivery::Delivery,
    name::Name,
    time::Time,
};

words! {
    pub enum Status {
        Pending = "pending",
        Delivered = "delivered",
    }
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Stored {
    pub id: i64,
    pub subject_id: Option<i64>,
    /// The route's name; empty for the top level.
    pub route: String,
    pub document: Alert,
    /// The incident that it speaks for, which for an error can become known only later.
    pub incident_id: Option<i64>,
    /// Nobody had it after ten minutes.
    pub undelivered: bool,
    pub delivered_at: Option<Time>,
    pub via: Option<String>,
    /// For a new alert that ends trouble, the steps of escalation that get it too.
    #[sqlx(skip)]
    pub escalated_to: Vec<String>,
}

impl Stored {
    /// It gets its id when it is written.
    pub fn new(subject_id: Option<i64>, route: &str, document: Alert) -> Stored {
        Stored {
            id: 0,
            subject_id,
            route: route.into(),
            incident_id: document.incident_id,
            document,
            undelivered: false,
            delivered_at: None,
            via: None,
            escalated_to: Vec::new(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub id: Option<i64>,
    pub subject: Option<Name>,
    pub incident_id: Option<i64>,
    pub status: Option<Status>,
    pub via: Option<String>,
    pub event: Option<Event>,
    pub kind: Option<String>,
    pub title: Option<String>,
    /// Words in its subject's name or its title.
    pub search: Option<String>,
}

impl Db {
    async fn alerts(&mut self, filter: &Filter, window: &Window) -> Result<Page<Stored>> {
        let status =
            |status| if status == Status::Pending { "delivered_at IS NULL" } else { "delivered_at IS NOT NULL" };
        let select = Select::new("SELECT alert.* FROM alert LEFT JOIN subject ON subject.id = subject_id")
            .and("alert.id = ?", &filter.id)
            .about(&filter.subject)
            .and("incident_id = ?", &filter.incident_id)
            .and("event = ?", &filter.event)
            .and("kind = lower(?)", &filter.kind)
            .and("lower(title) = lower(?)", &filter.title)
            .found_by(filter.search.as_deref(), "subject_id", Some("title"))
            .and("via = ?", &filter.via)
            .when(filter.status.map(status));
        select.page(self, "alert.id", window, |alert: &Stored| alert.id).await
    }

    /// By rising id.
    pub async fn alerts_by_id(&mut self, ids: &[i64]) -> Result<Vec<Stored>> {
        let sql = "SELECT alert.* FROM batch(id) CROSS JOIN alert WHERE alert.id = batch.id ORDER BY alert.id";
        self.over(sql, args![], ids.iter().map(|id| args![*id]).collect()).await
    }

    /// Each with its copies.
    pub async fn alerts_with_copies(
        &mut self,
        filter: &Filter,
        window: &Window,
    ) -> Result<Page<(Stored, Vec<Delivery>)>> {
        let page = self.alerts(filter, window).await?;
        let mut copies = self.copies_of(&page.items.iter().map(|alert| alert.id).collect::<Vec<_>>()).await?;
        Ok(page.map(|alert| {
            let own = copies.remove(&alert.id).unwrap_or_default();
            (alert, own)
        }))
    }

    pub async fn count_undelivered(&mut self) -> Result<i64> {
        let sql = "SELECT count(*) FROM alert WHERE delivered_at IS NULL AND undelivered = TRUE";
        Ok(self.value(sql, args![]).await?.unwrap_or(0))
    }
}

impl Tx {
    pub async fn add_alerts(&mut self, alerts: &[Stored]) -> Result<()> {
        let columns = "id, subject_id, route, document, urgent, created_at, event, kind, title, incident_id";
        let rows = alerts.iter().map(|Stored { id, subject_id, route, document, .. }| {
            let Alert { urgent, at, event, kind, title, incident_id, .. } = document;
            args![*id, *subject_id, *route, *document, *urgent, *at, *event, *kind, *title, *incident_id]
        });
        self.insert("alert", columns, rows.collect()).await
    }

    /// Lists a subject's latest alert about an error under the incident that it turned out to speak for.
    pub async fn link_error_alert(&mut self, subject_id: i64, incident_id: i64) -> Result<()> {
        // It has a row for each of the subject's routes.
        let sql = "UPDATE alert SET incident_id = $2 WHERE incident_id IS NULL AND subject_id = $1 AND document = (
            SELECT document FROM alert WHERE subject_id = $1 AND kind = 'error' ORDER BY id DESC LIMIT 1)";
        self.execute(sql, args![subject_id, incident_id]).await.map(drop)
    }
}
