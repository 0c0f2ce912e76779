//! The errors that were told lately, which others with the same cause can join.

use crate::{
    domain::{telling::shared::Member, time::Time},
    store::{Result, Tx},
};

impl Tx {
    /// The story in which another workflow has had this one's cause after `since`.
    pub async fn story_for(&mut self, member: &Member, since: Time) -> Result<Option<i64>> {
        for (column, value) in
            [("refused_credential_id", member.refused_credential_id.as_ref()), ("wording", Some(&member.wording))]
        {
            let Some(value) = value else { continue };
            let sql = format!(
                "SELECT story FROM shared_cause WHERE {column} = $1 AND joined_at > $2 AND route = $3
                 AND subject_id <> $4 ORDER BY joined_at DESC LIMIT 1"
            );
            if let Some(story) = self.value(&sql, args![*value, since, member.route, member.subject_id]).await? {
                return Ok(Some(story));
            }
        }
        Ok(None)
    }

    /// The stories in which this subject has an untold error.
    pub async fn stories_waiting_with(&mut self, subject_id: i64) -> Result<Vec<i64>> {
        let sql = "SELECT DISTINCT story FROM shared_cause WHERE subject_id = $1 AND alert IS NOT NULL";
        self.values(sql, args![subject_id]).await
    }

    /// Gives a story's members, oldest first, and marks them all as told.
    pub async fn take_story(&mut self, story: i64, since: Time) -> Result<Vec<Member>> {
        let sql = "SELECT * FROM shared_cause WHERE story = $1 AND (joined_at > $2 OR alert IS NOT NULL)
            ORDER BY joined_at, error_id";
        let members = self.all(sql, args![story, since]).await?;
        self.execute("UPDATE shared_cause SET alert = NULL WHERE story = $1 AND alert IS NOT NULL", args![story])
            .await?;
        Ok(members)
    }

    /// Saves a member, and forgets those that were told before `since`.
    pub async fn save_member(&mut self, member: &Member, since: Time) -> Result<()> {
        self.execute("DELETE FROM shared_cause WHERE joined_at <= $1 AND alert IS NULL", args![since]).await?;
        save!(
            self,
            "shared_cause",
            [member].iter(),
            [error_id],
            [
                subject_id,
                route,
                story,
                refused_credential_id,
                wording,
                workflow,
                node,
                message,
                detail,
                credential,
                joined_at,
                alert
            ]
        )
        .await
    }
}
