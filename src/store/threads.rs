//! The messages that flowwatch can answer and change, and the presses of their buttons.

use super::{Db, Result, Tx};
use crate::domain::{
    alert::Alert,
    delivery::thread::{Posted, Press},
    incident::Kind,
    time::Time,
};

/// `Alert::ends_trouble`, in SQL.
fn ends_trouble() -> String {
    format!("(event = 'resolved' OR (event = 'notice' AND kind IN ('{}')))", Kind::WORDS.join("', '"))
}

impl Db {
    /// An alert and its subject's id. Its incident may have been found only after its document was written.
    pub async fn alert_as_linked(&mut self, id: i64) -> Result<Option<(Alert, Option<i64>)>> {
        let sql = "SELECT document, incident_id, subject_id FROM alert WHERE id = $1";
        let row: Option<(Alert, Option<i64>, Option<i64>)> = self.first(sql, args![id]).await?;
        Ok(row.map(|(alert, incident_id, subject_id)| (Alert { incident_id, ..alert }, subject_id)))
    }

    /// The id of the first alert after `after` that ended the subject's trouble.
    pub async fn end_of_trouble(&mut self, subject_id: i64, after: i64) -> Result<Option<i64>> {
        let sql = format!("SELECT min(id) FROM alert WHERE subject_id = $1 AND id > $2 AND {}", ends_trouble());
        self.value(&sql, args![subject_id, after]).await
    }

    /// The id of the last alert between the two that told of another kind of trouble.
    pub async fn last_change(&mut self, subject_id: i64, after: i64, before: i64) -> Result<Option<i64>> {
        let sql = "SELECT max(id) FROM alert WHERE subject_id = $1 AND id > $2 AND id < $3 AND event = 'changed'";
        self.value(sql, args![subject_id, after, before]).await
    }

    /// The last message at a destination that started the thread of one of the subject's incidents.
    pub async fn last_thread(&mut self, destination: &str, subject_id: i64, before: i64) -> Result<Option<Posted>> {
        let sql = "SELECT posted.* FROM posted JOIN alert ON alert.id = alert_id
            WHERE posted.subject_id = $2 AND destination = $1 AND starts_thread AND alert_id < $3
                AND incident_id IS NOT NULL
            ORDER BY alert_id DESC LIMIT 1";
        self.first(sql, args![destination, subject_id, before]).await
    }

    /// The message at a destination that is first in line to be compared with the truth.
    pub async fn next_to_edit(&mut self, destination: &str) -> Result<Option<Posted>> {
        let sql = "SELECT * FROM posted WHERE destination = $1 AND edit_at IS NOT NULL ORDER BY edit_at LIMIT 1";
        self.first(sql, args![destination]).await
    }

    pub async fn presses(&mut self, alert_id: i64) -> Result<Vec<Press>> {
        self.all("SELECT * FROM press WHERE alert_id = $1 ORDER BY pressed_at, button", args![alert_id]).await
    }
}

impl Tx {
    pub async fn save_posted(&mut self, posted: &Posted) -> Result<()> {
        let rows = [posted].into_iter();
        save!(
            self,
            "posted",
            rows,
            [alert_id, destination],
            [subject_id, message_id, starts_thread, is_following, shown, edit_at]
        )
        .await
    }

    /// Has the messages that follow these subjects' incidents compared with the truth.
    pub async fn outdate_threads(&mut self, subject_ids: &[i64], now: Time) -> Result<()> {
        let sql = "UPDATE posted SET edit_at = $1
            WHERE subject_id IN (SELECT id FROM batch(id)) AND is_following
                AND EXISTS (SELECT 1 FROM alert WHERE alert.id = alert_id AND incident_id IS NOT NULL)";
        self.execute_over(sql, args![now], subject_ids.iter().map(|id| args![*id]).collect()).await
    }

    /// Has one alert's messages compared with the truth.
    pub async fn outdate_posted(&mut self, alert_id: i64, now: Time) -> Result<()> {
        self.execute("UPDATE posted SET edit_at = $2 WHERE alert_id = $1", args![alert_id, now]).await.map(drop)
    }

    pub async fn save_press(&mut self, press: &Press) -> Result<()> {
        let button = press.button.as_str();
        let row = args![press.alert_id, button, press.user_id, press.user_name, press.pressed_at, press.outcome];
        self.save("press", "alert_id, button", "user_id, user_name, pressed_at, outcome", vec![row]).await
    }
}
