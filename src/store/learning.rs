//! What has been learned, apart from the small part that a subject's own row holds.

use std::collections::HashMap;

use serde::{Serialize, de::DeserializeOwned};

use super::{Db, Result, Tx, column::Arg};
use crate::domain::{
    incident::Kind,
    learning::{nodes::NodesPast, runs::RunsPast, sampling::Sampled},
    subject::Subject,
    time::{Span, Time},
};

/// One part of what is learned about a subject. Each is a row of its own, since they are read at different times.
pub trait Part: Default + Serialize + DeserializeOwned {
    const NAME: &'static str;
}

impl Part for RunsPast {
    const NAME: &'static str = "runs_past";
}

impl Part for Sampled {
    const NAME: &'static str = "nodes";
}

impl Part for NodesPast {
    const NAME: &'static str = "nodes_past";
}

/// What learning needs of a stored run.
#[derive(Debug, sqlx::FromRow)]
pub struct StoredRun {
    pub rid: Option<String>,
    pub ended_at: Time,
    pub duration_ms: Option<Span>,
    pub problem: Option<Kind>,
    pub count: Option<i64>,
}

impl Db {
    /// By subject id, for those that have the part. A damaged one is left out, and so is learned anew.
    pub async fn learned_of_all<P: Part>(&mut self, ids: &[i64]) -> Result<HashMap<i64, P>> {
        let sql =
            "SELECT subject_id, content FROM batch(id) CROSS JOIN learned WHERE subject_id = batch.id AND part = $1";
        let rows: Vec<(i64, String)> =
            self.over(sql, args![P::NAME], ids.iter().map(|id| args![*id]).collect()).await?;
        let read = |(id, json): (i64, String)| {
            let part = serde_json::from_str(&json);
            Some((id, part.inspect_err(|error| tracing::warn!("subject {id} must learn anew: {error}")).ok()?))
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    pub async fn learned<P: Part>(&mut self, id: i64) -> Result<P> {
        Ok(self.learned_of_all(&[id]).await?.remove(&id).unwrap_or_default())
    }

    /// The monitor's last `count` runs, as far as they are still kept, oldest first.
    pub async fn last_runs(&mut self, monitor: &Subject, count: i64) -> Result<Vec<StoredRun>> {
        let sql = "WITH RECURSIVE chain (id, previous, place) AS (
                SELECT id, previous, 1 FROM run WHERE id = $1 AND subject_id = $2 AND $3 > 0
                UNION ALL
                SELECT run.id, run.previous, place + 1 FROM chain JOIN run ON run.id = chain.previous WHERE place < $3
            )
            SELECT rid, ended_at, duration_ms, problem, coalesce(succeeded, total) AS count
            FROM chain JOIN run ON run.id = chain.id ORDER BY run.id";
        self.all(sql, args![monitor.state.runs.last, monitor.id, count]).await
    }
}

impl Tx {
    pub async fn save_learned<P: Part>(&mut self, parts: &[(i64, P)]) -> Result<()> {
        let row = |(id, part): &(i64, P)| vec![Arg::Int(Some(*id)), Arg::Text(Some(P::NAME.into())), Arg::json(part)];
        self.save("learned", "subject_id, part", "content", parts.iter().map(row).collect()).await
    }
}
