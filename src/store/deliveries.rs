//! Each destination's queue, and what one copy's fate does to the others.

use super::{Db, Result, Tx};
use crate::domain::{delivery::Pace, time::Time};

/// A copy that may be sent.
#[derive(Debug, sqlx::FromRow)]
pub struct Waiting {
    pub alert_id: i64,
    pub alone: bool,
    pub because: Option<String>,
}

const THESE: &str = "alert_id IN (SELECT id FROM batch(id))";

impl Db {
    /// The destinations that have a copy to send by `now`.
    pub async fn busy_destinations(&mut self, now: Time) -> Result<Vec<String>> {
        self.values(
            "SELECT DISTINCT destination FROM delivery WHERE state = 'pending' AND not_before <= $1",
            args![now],
        )
        .await
    }

    pub async fn pace(&mut self, destination: &str) -> Result<Pace> {
        Ok(self.value("SELECT pace FROM destination WHERE name = $1", args![destination]).await?.unwrap_or_default())
    }

    /// The head of a destination's queue or, with `only_alone`, of the part that skips the one-a-minute limit.
    pub async fn waiting(
        &mut self,
        destination: &str,
        only_alone: bool,
        limit: i64,
        now: Time,
    ) -> Result<Vec<Waiting>> {
        let sql = "SELECT alert_id, alone, because FROM delivery
            WHERE destination = $1 AND state = 'pending' AND not_before <= $2 AND (alone OR NOT $3) ORDER BY alert_id LIMIT $4";
        self.all(sql, args![destination, now, only_alone, limit]).await
    }

    /// A chat's copies that were queued by `queued_by`, and that no email stands in for yet.
    pub async fn without_stand_in(&mut self, chat: &str, queued_by: Time, only_alone: bool) -> Result<Vec<i64>> {
        let sql = "SELECT alert_id FROM delivery
            WHERE destination = $1 AND state = 'pending' AND NOT committed AND queued_at <= $2 AND (alone OR NOT $3)";
        self.values(sql, args![chat, queued_by, only_alone]).await
    }
}

impl Tx {
    async fn on_copies(&mut self, sql: &str, args: Vec<super::column::Arg<'_>>, ids: &[i64]) -> Result<()> {
        self.execute_over(&format!("{sql} AND {THESE}"), args, ids.iter().map(|id| args![*id]).collect()).await
    }

    pub async fn save_pace(&mut self, destination: &str, pace: &Pace) -> Result<()> {
        self.save("destination", "name", "pace", vec![args![destination, pace]]).await
    }

    /// From here on, a chat accepting these alerts no longer cancels this mailbox's copies.
    pub async fn mark_tried(&mut self, mailbox: &str, ids: &[i64]) -> Result<()> {
        self.on_copies("UPDATE delivery SET committed = TRUE WHERE destination = $1", args![mailbox], ids).await
    }

    /// Sends the emails that stand in for these copies of a chat's.
    pub async fn stand_in(&mut self, chat: &str, ids: &[i64], because: &str) -> Result<()> {
        self.on_copies("UPDATE delivery SET committed = TRUE WHERE destination = $1", args![chat], ids).await?;
        self.on_copies(
            "UPDATE delivery SET state = 'pending', because = $1 WHERE state = 'standby'",
            args![because],
            ids,
        )
        .await
    }

    pub async fn mark_failed(&mut self, destination: &str, ids: &[i64], why: &str, not_before: Time) -> Result<()> {
        let sql = "UPDATE delivery SET failure = $2, not_before = $3 WHERE destination = $1";
        self.on_copies(sql, args![destination, why, not_before], ids).await
    }

    pub async fn mark_delivered(&mut self, destination: &str, via: &str, ids: &[i64], now: Time) -> Result<()> {
        let copies = "UPDATE delivery SET state = 'delivered', delivered_at = $2 WHERE destination = $1";
        self.on_copies(copies, args![destination, now], ids).await?;
        let alerts = "UPDATE alert SET delivered_at = coalesce(delivered_at, $2), via = coalesce(via, $1)
            WHERE id IN (SELECT id FROM batch(id))";
        self.execute_over(alerts, args![via, now], ids.iter().map(|id| args![*id]).collect()).await
    }

    /// After a chat has accepted: cancels the emails that are untried and that no other chat may need.
    pub async fn cancel_fallbacks(&mut self, ids: &[i64]) -> Result<()> {
        let sql = "UPDATE delivery SET state = 'cancelled'
            WHERE role = 'fallback' AND state IN ('standby', 'pending') AND NOT committed AND NOT EXISTS (
                SELECT 1 FROM delivery AS chat WHERE chat.alert_id = delivery.alert_id AND chat.role = 'chat' AND chat.state = 'pending')";
        self.on_copies(sql, args![], ids).await
    }

    /// After a mailbox has accepted: cancels the chats' copies that it stood in for, unless they are urgent.
    pub async fn cancel_replaced(&mut self, ids: &[i64]) -> Result<()> {
        let sql = "UPDATE delivery SET state = 'cancelled'
            WHERE role = 'chat' AND state = 'pending' AND committed AND NOT (SELECT urgent FROM alert WHERE alert.id = alert_id)";
        self.on_copies(sql, args![], ids).await
    }

    /// Cancels the copies for a destination that is no longer configured.
    pub async fn cancel_destination(&mut self, destination: &str) -> Result<()> {
        let sql = "UPDATE delivery SET state = 'cancelled' WHERE destination = $1 AND state = 'pending'";
        self.execute(sql, args![destination]).await.map(drop)
    }

    /// For a new configuration: a refused copy's address may be mended, and a chat's may have a new fallback.
    pub async fn start_copies_afresh(&mut self) -> Result<()> {
        let sql = "UPDATE delivery SET not_before = 0, committed = (committed AND role <> 'chat')
            WHERE state = 'pending' AND (not_before > 0 OR committed)";
        self.execute(sql, args![]).await.map(drop)
    }

    /// Cancels the remaining copies of alerts that someone had by `delivered_by`.
    pub async fn expire_copies(&mut self, delivered_by: Time) -> Result<()> {
        let sql = "UPDATE delivery SET state = 'cancelled'
            WHERE state = 'pending' AND (SELECT delivered_at FROM alert WHERE alert.id = alert_id) <= $1";
        self.execute(sql, args![delivered_by]).await.map(drop)
    }
}
