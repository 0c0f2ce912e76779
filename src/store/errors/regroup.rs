//! A migration's step, for a release that classes or groups errors in a new way.

use crate::{
    domain::{class::Class, error::Cause},
    store::{Result, Tx},
};

#[derive(sqlx::FromRow)]
struct Stored {
    id: i64,
    subject_id: i64,
    fingerprint: String,
    node: String,
    message: String,
    detail: String,
    http_status: Option<i64>,
    class: String,
}

impl Stored {
    fn cause(&self) -> Cause {
        let http_status = self.http_status.and_then(|status| u16::try_from(status).ok());
        let class = match Class::of(http_status, &format!("{}\n{}", self.message, self.detail)) {
            // It may have had its class from a code such as ECONNRESET, which is not kept.
            Class::Unknown => self.class.parse().unwrap_or(Class::Unknown),
            class => class,
        };
        Cause {
            node: self.node.clone(),
            message: self.message.clone(),
            detail: self.detail.clone(),
            http_status,
            class,
        }
    }
}

/// Gives each stored error the class and fingerprint that its latest failure would get now, so that the next such
/// failure joins it and is not told as new. Of several that are now alike, the newest takes the failures to come.
pub async fn regroup(tx: &mut Tx) -> Result<()> {
    let select = "SELECT id, subject_id, fingerprint, node, message, detail, http_status, class FROM error
        WHERE id < $1 ORDER BY id DESC LIMIT 1000";
    let update = "UPDATE error SET class = $2, fingerprint = $3 WHERE id = $1
        AND NOT EXISTS (SELECT 1 FROM error AS other WHERE other.subject_id = $4 AND other.fingerprint = $3)";
    let mut before = i64::MAX;
    loop {
        let errors: Vec<Stored> = tx.all(select, args![before]).await?;
        let Some(last) = errors.last() else { return Ok(()) };
        before = last.id;
        for error in &errors {
            let cause = error.cause();
            if !cause.fingerprints().contains(&error.fingerprint) {
                let fingerprint = cause.fingerprint();
                tx.execute(update, args![error.id, cause.class, fingerprint, error.subject_id]).await?;
            }
        }
    }
}
