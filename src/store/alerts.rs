//! The outbox: alerts, and the copies that they are queued as.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{
    Db, Result, Tx,
    page::{Page, Select, Window},
};
use crate::domain::{
    alert::{Alert, Event},
    delivery::{Role, State},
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
    /// Nobody had it after ten minutes.
    pub undelivered: bool,
    pub delivered_at: Option<Time>,
    pub via: Option<String>,
}

impl Stored {
    /// It gets its id when it is written.
    pub fn new(subject_id: Option<i64>, route: &str, document: Alert) -> Stored {
        Stored { id: 0, subject_id, route: route.into(), document, undelivered: false, delivered_at: None, via: None }
    }
}

/// One destination's copy of an alert.
#[derive(Clone, Debug, Serialize, sqlx::FromRow)]
pub struct Copy {
    #[serde(skip)]
    pub alert_id: i64,
    pub destination: String,
    #[serde(skip)]
    pub role: Role,
    pub state: State,
    #[serde(skip)]
    pub alone: bool,
    #[serde(skip)]
    pub queued_at: Time,
    pub failure: Option<String>,
    pub delivered_at: Option<Time>,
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
            .and("via = ?", &filter.via)
            .when(filter.status.map(status));
        select.page(self, "alert.id", window, |alert: &Stored| alert.id).await
    }

    /// By rising id.
    pub async fn alerts_by_id(&mut self, ids: &[i64]) -> Result<Vec<Stored>> {
        let sql = "SELECT alert.* FROM batch(id) CROSS JOIN alert WHERE alert.id = batch.id ORDER BY alert.id";
        self.over(sql, args![], ids.iter().map(|id| args![*id]).collect()).await
    }

    pub async fn copies_of(&mut self, alert_ids: &[i64]) -> Result<HashMap<i64, Vec<Copy>>> {
        let sql =
            "SELECT delivery.* FROM batch(id) CROSS JOIN delivery WHERE alert_id = batch.id ORDER BY role, destination";
        let mut copies = HashMap::<_, Vec<_>>::new();
        for copy in self.over::<Copy>(sql, args![], alert_ids.iter().map(|id| args![*id]).collect()).await? {
            copies.entry(copy.alert_id).or_default().push(copy);
        }
        Ok(copies)
    }

    /// Each with its copies.
    pub async fn alerts_with_copies(&mut self, filter: &Filter, window: &Window) -> Result<Page<(Stored, Vec<Copy>)>> {
        let page = self.alerts(filter, window).await?;
        let mut copies = self.copies_of(&page.items.iter().map(|alert| alert.id).collect::<Vec<_>>()).await?;
        Ok(page.map(|alert| {
            let own = copies.remove(&alert.id).unwrap_or_default();
            (alert, own)
        }))
    }

    /// The ids of those that nobody has, or that have a copy still to send.
    pub async fn alerts_under_way(&mut self) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM alert WHERE delivered_at IS NULL UNION SELECT alert_id FROM delivery WHERE state = 'pending'";
        self.values(sql, args![]).await
    }

    /// The next alerts that nobody has, were made by `made_by`, and are not yet marked undelivered.
    pub async fn newly_undelivered(&mut self, made_by: Time) -> Result<Vec<Stored>> {
        let sql =
            "SELECT * FROM alert WHERE delivered_at IS NULL AND undelivered = FALSE AND created_at <= $1 LIMIT 1000";
        self.all(sql, args![made_by]).await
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

    /// A copy that exists is left as it is, unless it was cancelled.
    pub async fn add_copies(&mut self, copies: &[Copy]) -> Result<()> {
        let columns = "alert_id, destination, role, state, alone, queued_at";
        let sql = format!(
            "INSERT INTO delivery ({columns}) SELECT * FROM batch({columns}) WHERE TRUE
             ON CONFLICT (alert_id, destination) DO UPDATE SET role = excluded.role, state = excluded.state
             WHERE delivery.state IN ('cancelled', 'standby')"
        );
        let rows = copies.iter().map(|c| args![c.alert_id, c.destination, c.role, c.state, c.alone, c.queued_at]);
        self.execute_over(&sql, args![], rows.collect()).await
    }

    /// Gives alerts other routes, and cancels the copies that they were still to be sent as.
    pub async fn move_alerts(&mut self, routes: &[(i64, &str)]) -> Result<()> {
        let alerts =
            "UPDATE alert SET route = batch.route, undelivered = FALSE FROM batch(id, route) WHERE alert.id = batch.id";
        let copies = "UPDATE delivery SET state = 'cancelled' FROM batch(id, route)
            WHERE alert_id = batch.id AND state IN ('pending', 'standby')";
        for sql in [alerts, copies] {
            self.execute_over(sql, args![], routes.iter().map(|(id, route)| args![*id, *route]).collect()).await?;
        }
        Ok(())
    }

    /// Lists a subject's latest alert about an error under the incident that it turned out to speak for.
    pub async fn link_error_alert(&mut self, subject_id: i64, incident_id: i64) -> Result<()> {
        let sql = "UPDATE alert SET incident_id = $2
            WHERE incident_id IS NULL AND id = (SELECT max(id) FROM alert WHERE subject_id = $1 AND kind = 'error')";
        self.execute(sql, args![subject_id, incident_id]).await.map(drop)
    }

    pub async fn mark_undelivered(&mut self, ids: &[i64]) -> Result<()> {
        let sql = "UPDATE alert SET undelivered = TRUE WHERE id IN (SELECT id FROM batch(id))";
        self.execute_over(sql, args![], ids.iter().map(|id| args![*id]).collect()).await
    }
}
