//! The copies of alerts, and each destination's queue. What becomes of a copy is decided in `domain::delivery`.

use std::collections::HashMap;

use super::{Db, Result, Tx};
use crate::domain::{
    delivery::{
        Delivery, Dispatch, Pace, Queued,
        backlog::{PastAlert, StillOpen},
    },
    time::Time,
};

const QUEUE: &str =
    "SELECT alert_id, subject_id, alone, retry_apart, because FROM delivery JOIN alert ON alert.id = alert_id
    WHERE destination = $1 AND state = 'pending'";
const HAS_PENDING: &str = "EXISTS (SELECT 1 FROM delivery WHERE alert_id = alert.id AND state = 'pending')";

/// What waits for one destination.
#[derive(Debug, sqlx::FromRow)]
pub struct QueueLength {
    pub destination: String,
    pub waiting: i64,
    /// When the first of them may be tried.
    pub not_before: Time,
}

impl Db {
    pub async fn queues(&mut self) -> Result<Vec<QueueLength>> {
        let sql = "SELECT destination, count(*) AS waiting, min(not_before) AS not_before FROM delivery
            WHERE state = 'pending' GROUP BY destination";
        self.all(sql, args![]).await
    }

    pub async fn pace(&mut self, destination: &str) -> Result<Pace> {
        Ok(self.value("SELECT pace FROM destination WHERE name = $1", args![destination]).await?.unwrap_or_default())
    }

    /// The head of a destination's queue or, with `only_alone`, of the part that skips the one-a-minute limit.
    pub async fn waiting(&mut self, destination: &str, only_alone: bool, limit: i64, now: Time) -> Result<Vec<Queued>> {
        let sql = format!("{QUEUE} AND not_before <= $2 AND (alone OR NOT $3) ORDER BY alert_id LIMIT $4");
        self.all(&sql, args![destination, now, only_alone, limit]).await
    }

    /// The copies that `waiting` passed over on its way to the alert `last`.
    pub async fn skipped(&mut self, destination: &str, only_alone: bool, last: i64, now: Time) -> Result<Vec<Queued>> {
        let sql = format!("{QUEUE} AND (not_before > $2 OR ($3 AND NOT alone)) AND alert_id < $4");
        self.all(&sql, args![destination, now, only_alone, last]).await
    }

    /// The alerts that were queued for a chat by `queued_by`, and that no email stands in for yet.
    pub async fn without_stand_in(&mut self, chat: &str, queued_by: Time, only_alone: bool) -> Result<Vec<i64>> {
        let sql = "SELECT alert_id FROM delivery
            WHERE destination = $1 AND state = 'pending' AND NOT has_stand_in AND queued_at <= $2 AND (alone OR NOT $3)";
        self.values(sql, args![chat, queued_by, only_alone]).await
    }

    /// The alerts that nobody has, or that have a copy still to send.
    pub async fn alerts_under_way(&mut self) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM alert WHERE delivered_at IS NULL UNION SELECT alert_id FROM delivery WHERE state = 'pending'";
        self.values(sql, args![]).await
    }

    /// The alerts about these subjects that have a copy still to send.
    pub async fn under_way_about(&mut self, subject_ids: &[i64]) -> Result<Vec<i64>> {
        let sql =
            format!("SELECT alert.id FROM batch(id) CROSS JOIN alert WHERE subject_id = batch.id AND {HAS_PENDING}");
        let ids: Vec<(i64,)> = self.over(&sql, args![], subject_ids.iter().map(|id| args![*id]).collect()).await?;
        Ok(ids.into_iter().map(|(id,)| id).collect())
    }

    /// The next alerts that nobody has, were made by `made_by`, and are not yet marked undelivered.
    pub async fn newly_undelivered(&mut self, made_by: Time) -> Result<Vec<i64>> {
        let sql =
            "SELECT id FROM alert WHERE delivered_at IS NULL AND undelivered = FALSE AND created_at <= $1 LIMIT 1000";
        self.values(sql, args![made_by]).await
    }

    /// The alerts that someone had by `delivered_by`, and that have a copy still to send.
    pub async fn lingering(&mut self, delivered_by: Time) -> Result<Vec<i64>> {
        let sql = "SELECT DISTINCT alert_id FROM delivery
            WHERE state = 'pending' AND (SELECT delivered_at FROM alert WHERE alert.id = alert_id) <= $1";
        self.values(sql, args![delivered_by]).await
    }

    /// For each of these incidents, the routes that its alerts went to. One that was undelivered went to the top level.
    pub async fn routes_told(&mut self, incident_ids: &[i64]) -> Result<Vec<(i64, String, bool)>> {
        let sql = "SELECT DISTINCT incident_id, route, undelivered FROM batch(id) CROSS JOIN alert WHERE incident_id = batch.id";
        self.over(sql, args![], incident_ids.iter().map(|id| args![*id]).collect()).await
    }

    /// For each of these incidents, the mailboxes that got one of its alerts in a chat's place.
    pub async fn mailboxes_told(&mut self, incident_ids: &[i64]) -> Result<Vec<(i64, String)>> {
        let sql = "SELECT DISTINCT incident_id, destination FROM batch(id) CROSS JOIN alert JOIN delivery ON alert_id = alert.id
            WHERE incident_id = batch.id AND role = 'fallback' AND state = 'delivered'";
        self.over(sql, args![], incident_ids.iter().map(|id| args![*id]).collect()).await
    }

    /// The subjects that have an alert which only the log has had. Nothing stands for the alerts about no subject.
    pub async fn subjects_with_logged_alerts(&mut self) -> Result<Vec<Option<i64>>> {
        self.values("SELECT DISTINCT subject_id FROM alert WHERE via = 'log'", args![]).await
    }

    /// All of a subject's alerts, oldest first, and what is still open about it.
    pub async fn past_alerts(&mut self, subject_id: Option<i64>) -> Result<(Vec<PastAlert>, StillOpen)> {
        let whose =
            if subject_id.is_some() { "subject_id = $1" } else { "subject_id IS NULL AND CAST($1 AS BIGINT) IS NULL" };
        let alerts = format!(
            "SELECT id, subject_id, event, kind, coalesce(via = 'log', FALSE) AS only_logged,
                EXISTS (SELECT 1 FROM delivery WHERE alert_id = id AND destination <> 'log') AS was_queued
            FROM alert WHERE {whose} ORDER BY id"
        );
        let open = "SELECT EXISTS (SELECT 1 FROM incident WHERE subject_id = $1 AND resolved_at IS NULL) AS incident,
            EXISTS (SELECT 1 FROM error WHERE subject_id = $1 AND resolved_at IS NULL) AS errors,
            EXISTS (SELECT 1 FROM letter WHERE subject_id = $1 AND status IN ('waiting', 'uncertain')) AS letters";
        let open = self.first(open, args![subject_id]).await?.unwrap_or_default();
        Ok((self.all(&alerts, args![subject_id]).await?, open))
    }

    pub async fn copies_of(&mut self, alert_ids: &[i64]) -> Result<HashMap<i64, Vec<Delivery>>> {
        let sql =
            "SELECT delivery.* FROM batch(id) CROSS JOIN delivery WHERE alert_id = batch.id ORDER BY role, destination";
        let mut copies = HashMap::<_, Vec<_>>::new();
        for copy in self.over::<Delivery>(sql, args![], alert_ids.iter().map(|id| args![*id]).collect()).await? {
            copies.entry(copy.alert_id).or_default().push(copy);
        }
        Ok(copies)
    }

    /// Oldest first.
    pub async fn dispatches(&mut self, alert_ids: &[i64]) -> Result<Vec<Dispatch>> {
        let sql = "SELECT alert.id, subject_id, route, event, kind, urgent, created_at, undelivered, delivered_at, via
            FROM batch(id) CROSS JOIN alert WHERE alert.id = batch.id";
        let mut alerts: Vec<Dispatch> =
            self.over(sql, args![], alert_ids.iter().map(|id| args![*id]).collect()).await?;
        alerts.sort_by_key(|alert| alert.id);
        let mut copies = self.copies_of(alert_ids).await?;
        alerts.iter_mut().for_each(|alert| alert.copies = copies.remove(&alert.id).unwrap_or_default());
        Ok(alerts)
    }
}

impl Tx {
    pub async fn save_pace(&mut self, destination: &str, pace: &Pace) -> Result<()> {
        self.save("destination", "name", "pace", vec![args![destination, pace]]).await
    }

    pub async fn save_copies(&mut self, copies: &[&Delivery]) -> Result<()> {
        save!(
            self,
            "delivery",
            copies.iter(),
            [alert_id, destination],
            [role, state, alone, queued_at, not_before, retry_apart, has_stand_in, because, failure, delivered_at]
        )
        .await
    }

    /// Reads these alerts, lets `change` change them, and saves what it changed.
    pub async fn change_dispatches(&mut self, alert_ids: &[i64], change: impl FnOnce(&mut [Dispatch])) -> Result<()> {
        let before = self.dispatches(alert_ids).await?;
        let mut after = before.clone();
        change(&mut after);
        let mut alerts = Vec::new();
        let mut copies = Vec::new();
        for (old, new) in before.iter().zip(&after).filter(|(old, new)| old != new) {
            alerts.push(args![new.id, new.route, new.created_at, new.undelivered, new.delivered_at, new.via]);
            copies.extend(new.copies.iter().filter(|copy| !old.copies.contains(copy)));
        }
        let sql =
            "UPDATE alert SET route = batch.route, created_at = batch.created_at, undelivered = batch.undelivered,
                delivered_at = batch.delivered_at, via = batch.via
            FROM batch(id, route, created_at, undelivered, delivered_at, via) WHERE alert.id = batch.id";
        self.execute_over(sql, args![], alerts).await?;
        self.save_copies(&copies).await
    }
}
