//! Dead letters, their payloads and their histories.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::{
    Counter, Db, Result, Tx,
    page::{Order, Page, Select, Window},
};
use crate::domain::{
    class::Class,
    letter::{Entry, Letter, Status},
    name::Name,
    time::Time,
};

pub(super) const COLUMNS: &str = "SELECT letter.*, subject.name AS workflow";
pub(super) const SUBJECT: &str = "JOIN subject ON subject.id = letter.subject_id";

const SEARCHED: &str = "coalesce(item_id, '') || ' ' || node || ' ' || error || ' ' || coalesce(owner, '')";

const OF_ITEM: &str = "letter.merge_key = batch.merge_key AND letter.subject_id + 0 = batch.subject_id";

/// A column in an expression, here and in `+ 0`, keeps the planner from choosing that column's index.
const DUE: &str = "wake_at <= $1 AND status || '' = 'waiting'";

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub workflow: Option<Name>,
    pub item_id: Option<String>,
    pub status: Option<Status>,
    pub class: Option<Class>,
    pub node: Option<String>,
    /// Part of it.
    pub error: Option<String>,
    pub http_status: Option<i64>,
    /// The letters of the executions that failed with this error.
    pub error_id: Option<i64>,
    pub owner: Option<String>,
    pub urgent: Option<bool>,
    pub first_failed_before: Option<Time>,
    pub first_failed_after: Option<Time>,
    /// Words in its workflow's name, its item, its node, its error or its owner.
    pub search: Option<String>,
}

#[derive(Clone, Debug, Default, sqlx::FromRow)]
pub struct Body {
    pub letter_id: i64,
    pub payload: Option<String>,
    pub replay_payload: Option<String>,
}

impl Db {
    pub async fn letters(&mut self, filter: &Filter, window: &Window) -> Result<Page<Letter>> {
        self.letters_in(Order::NewestFirst, filter, window).await
    }

    pub async fn letters_in(&mut self, order: Order, filter: &Filter, window: &Window) -> Result<Page<Letter>> {
        let item_key = filter.item_id.as_deref().map(crate::domain::letter::item_key);
        // A workflow or an item narrows the search far more than a status, which nearly every letter may share.
        // `IS TRUE` hides the status from its index, and leaves PostgreSQL its estimate of the rows.
        let workflow = filter.workflow.as_ref().map(Name::slug);
        let narrowed = workflow.is_some() || item_key.is_some();
        let select = Select::new(&format!("{COLUMNS} FROM letter {SUBJECT}"))
            .and("letter.subject_id = (SELECT id FROM subject WHERE slug = ? AND type = 'monitor')", &workflow)
            .and("merge_key = ?", &item_key)
            .and(if narrowed { "(letter.status = ?) IS TRUE" } else { "letter.status = ?" }, &filter.status)
            .and("class = ?", &filter.class)
            .and("node = ?", &filter.node)
            .containing("error", filter.error.as_deref())
            .and("http_status = ?", &filter.http_status)
            .and("letter.id IN (SELECT letter_id FROM letter_execution WHERE error_id = ?)", &filter.error_id)
            .and("owner = ?", &filter.owner)
            .and("urgent = ?", &filter.urgent)
            .found_by(filter.search.as_deref(), "letter.subject_id", Some(SEARCHED))
            .and("first_failed_at < ?", &filter.first_failed_before)
            .and("first_failed_at >= ?", &filter.first_failed_after);
        select.page_in(order, self, "letter.id", window, |letter: &Letter| letter.id).await
    }

    pub async fn letter(&mut self, id: i64) -> Result<Option<Letter>> {
        Ok(self.letters_by_id(&[id]).await?.pop())
    }

    pub async fn letters_by_id(&mut self, ids: &[i64]) -> Result<Vec<Letter>> {
        let sql = format!("{COLUMNS} FROM batch(id) CROSS JOIN letter {SUBJECT} WHERE letter.id = batch.id");
        self.over(&sql, args![], ids.iter().map(|id| args![*id]).collect()).await
    }

    /// By subject, merge key and payload hash.
    pub async fn letters_with_payloads(&mut self, wanted: &BTreeSet<(i64, &str, &str)>) -> Result<Vec<Letter>> {
        let sql = format!(
            "{COLUMNS} FROM batch(subject_id, merge_key, hash) CROSS JOIN letter {SUBJECT}
             WHERE {OF_ITEM} AND payload_hash = hash"
        );
        self.over(&sql, args![], wanted.iter().map(|(id, key, hash)| args![*id, *key, *hash]).collect()).await
    }

    /// By subject and merge key: all of them where that says so, else those that `Letter::only_like` gives nothing for.
    pub async fn letters_of_items(&mut self, wanted: &BTreeMap<(i64, &str), bool>, now: Time) -> Result<Vec<Letter>> {
        let sql = format!(
            "{COLUMNS} FROM batch(subject_id, merge_key, every) CROSS JOIN letter {SUBJECT}
             WHERE {OF_ITEM} AND (every OR payload_hash IS NULL
                OR replay_hash IS NOT NULL OR letter.status = 'replaying' OR (auto_attempts > 0 AND last_attempted_at >= $1))"
        );
        let rows = wanted.iter().map(|((id, key), every)| args![*id, *key, *every]).collect();
        self.over(&sql, args![now - Letter::SAME_ROUND], rows).await
    }

    /// By subject and the time of their first failure: the letters that no item or payload leads to.
    pub async fn bare_letters(&mut self, wanted: &BTreeSet<(i64, Time)>) -> Result<Vec<Letter>> {
        let sql = format!(
            "{COLUMNS} FROM batch(subject_id, at) CROSS JOIN letter {SUBJECT}
             WHERE letter.subject_id = batch.subject_id AND first_failed_at = batch.at
             AND item_id IS NULL AND coalesce(merge_key, '') NOT LIKE 'payload %' ORDER BY letter.id"
        );
        self.over(&sql, args![], wanted.iter().map(|(id, at)| args![*id, *at]).collect()).await
    }

    /// For each workflow, the most automatic replays that a letter has had which has no item and is replaying.
    pub async fn attempts_without_item(&mut self) -> Result<HashMap<i64, i64>> {
        let sql = "SELECT subject_id + 0, max(auto_attempts) FROM letter WHERE status = 'replaying' AND item_id IS NULL GROUP BY 1";
        Ok(self.all(sql, args![]).await?.into_iter().collect())
    }

    /// Replays whose answer or commit should have come by `now`.
    pub async fn overdue_replays(&mut self, now: Time) -> Result<Vec<Letter>> {
        let sql = format!(
            "{COLUMNS} FROM letter {SUBJECT} WHERE letter.status = 'replaying' AND letter.wake_at <= $1 LIMIT 500"
        );
        self.all(&sql, args![now]).await
    }

    /// The first few of the letters that have an automatic replay ahead.
    pub async fn planned_replays(&mut self) -> Result<Vec<Letter>> {
        let sql = format!(
            "{COLUMNS} FROM letter {SUBJECT} WHERE letter.wake_at IS NOT NULL AND letter.status || '' = 'waiting' LIMIT 1000"
        );
        self.all(&sql, args![]).await
    }

    /// The subjects that have an automatic replay due.
    pub async fn workflows_to_replay(&mut self, now: Time) -> Result<Vec<i64>> {
        self.values(&format!("SELECT DISTINCT subject_id + 0 FROM letter WHERE {DUE}"), args![now]).await
    }

    pub async fn next_to_replay(&mut self, subject_id: i64, now: Time) -> Result<Option<i64>> {
        let sql = format!("SELECT id FROM letter WHERE {DUE} AND subject_id + 0 = $2 ORDER BY wake_at LIMIT 1");
        self.value(&sql, args![now, subject_id]).await
    }

    pub async fn bodies(&mut self, letter_ids: &[i64]) -> Result<Vec<Body>> {
        let sql = "SELECT letter_body.* FROM batch(id) CROSS JOIN letter_body WHERE letter_id = batch.id";
        self.over(sql, args![], letter_ids.iter().map(|id| args![*id]).collect()).await
    }

    /// How many of these letters, by rising id, have payloads that fit in `bytes` together. At least one does.
    pub async fn bodies_that_fit(&mut self, letter_ids: &[i64], bytes: usize) -> Result<usize> {
        let sql =
            "SELECT CAST(coalesce(octet_length(payload), 0) + coalesce(octet_length(replay_payload), 0) AS BIGINT)
            FROM batch(id) LEFT JOIN letter_body ON letter_id = batch.id ORDER BY batch.id";
        let sizes: Vec<(i64,)> = self.over(sql, args![], letter_ids.iter().map(|id| args![*id]).collect()).await?;
        let before = sizes.iter().scan(0, |total, (size,)| Some(std::mem::replace(total, *total + *size as usize)));
        Ok(before.take_while(|before| *before < bytes).count())
    }

    pub async fn body(&mut self, letter_id: i64) -> Result<Body> {
        Ok(self.bodies(&[letter_id]).await?.pop().unwrap_or_default())
    }

    /// Its last 200 filings and its last 200 other entries, oldest first. So filings never hide what people did.
    pub async fn history(&mut self, letter_id: i64) -> Result<Vec<Entry>> {
        let sql = "SELECT * FROM letter_event WHERE id IN (SELECT id FROM (
                SELECT id, row_number() OVER (PARTITION BY event = $2 ORDER BY id DESC) AS age
                FROM letter_event WHERE letter_id = $1
            ) AS entries WHERE age <= 200) ORDER BY id";
        self.all(sql, args![letter_id, Entry::FILED_AGAIN]).await
    }

    /// The ids of a workflow's letters that replay has left for a person.
    pub async fn stalled_letters(&mut self, subject_id: i64) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM letter WHERE subject_id = $1 AND status IN ('waiting', 'uncertain')
            AND (status = 'uncertain' OR (auto_attempts > 0 AND wake_at IS NULL))";
        self.values(sql, args![subject_id]).await
    }

    pub async fn count_waiting(&mut self, subject_id: i64) -> Result<i64> {
        let sql = "SELECT count(*) FROM letter WHERE subject_id = $1 AND status IN ('waiting', 'uncertain')";
        Ok(self.value(sql, args![subject_id]).await?.unwrap_or(0))
    }
}

impl Tx {
    pub async fn save_letters(&mut self, letters: &[&Letter]) -> Result<()> {
        save!(
            self,
            "letter",
            letters.iter(),
            [id],
            [
                subject_id,
                item_id,
                status,
                node,
                error,
                class,
                http_status,
                last_node,
                last_error,
                last_class,
                last_http_status,
                path,
                urgent,
                retry_count,
                first_failed_at,
                last_attempted_at,
                owner,
                notes,
                execution,
                watch_until,
                merge_key,
                payload_hash,
                replay_hash,
                pattern,
                imported_row,
                from_lease,
                committed_since,
                overtaken,
                auto_attempts,
                in_flight,
                wake_at,
                closed_at,
            ]
        )
        .await
    }

    /// A payload is set once and never changed; `replay_payload` is left as it is where a row exists.
    pub async fn add_bodies(&mut self, bodies: &[(i64, Option<&str>, Option<&str>)]) -> Result<()> {
        let sql = "INSERT INTO letter_body SELECT * FROM batch(letter_id, payload, replay_payload) WHERE TRUE
            ON CONFLICT (letter_id) DO UPDATE SET payload = coalesce(letter_body.payload, excluded.payload)";
        self.execute_over(sql, args![], bodies.iter().map(|(id, payload, edit)| args![*id, *payload, *edit]).collect())
            .await
    }

    pub async fn set_replay_payload(&mut self, letter_id: i64, json: Option<&str>) -> Result<()> {
        self.save("letter_body", "letter_id", "replay_payload", vec![args![letter_id, json]]).await
    }

    pub async fn add_history(&mut self, entries: &[Entry]) -> Result<()> {
        let mut ids = Vec::new();
        for _ in entries {
            ids.push(self.next_id(Counter::LetterEvent).await?);
        }
        let actor = super::scope::actor();
        let rows =
            ids.iter().zip(entries).map(|(id, e)| args![*id, e.letter_id, e.at, e.event, e.detail, e.payload, actor]);
        self.insert("letter_event", "id, letter_id, at, event, detail, payload, actor", rows.collect()).await
    }

    /// Of several "filed again" in a row, keeps the first, the last and those that hold a payload.
    pub async fn fold_refilings(&mut self, letter_ids: &[i64]) -> Result<()> {
        let sql = "DELETE FROM letter_event WHERE id IN (SELECT id FROM (
                SELECT id, event = $1 AND payload IS NULL AND lag(event) OVER own = $1 AND lead(event) OVER own = $1 AS spare
                FROM batch(letter) CROSS JOIN letter_event WHERE letter_id = batch.letter
                WINDOW own AS (PARTITION BY letter_id ORDER BY id)
            ) AS entries WHERE spare)";
        self.execute_over(sql, args![Entry::FILED_AGAIN], letter_ids.iter().map(|id| args![*id]).collect()).await
    }

    /// Plans an automatic replay at `at` for a workflow's waiting letters of one class that have none.
    pub async fn plan_waiting(&mut self, slug: &str, class: Class, max_attempts: i64, at: Time) -> Result<()> {
        let sql = "UPDATE letter SET wake_at = $4
            WHERE subject_id IN (SELECT id FROM subject WHERE slug = $1 AND type = 'monitor')
            AND status = 'waiting' AND execution IS NULL AND wake_at IS NULL AND coalesce(last_class, class) = $2 AND auto_attempts < $3";
        self.execute(sql, args![slug, class, max_attempts, at]).await.map(drop)
    }

    /// Notes the digest of a workflow's replay address. If that has changed, the waits that the old one earned or
    /// asked for end by `at`.
    pub async fn set_replay_target(&mut self, slug: &str, address: &str, at: Time) -> Result<()> {
        let sql = "UPDATE letter SET wake_at = $3 WHERE wake_at > $3 AND status || '' = 'waiting' AND subject_id IN (
            SELECT id FROM subject JOIN replay_target USING (slug) WHERE slug = $1 AND address <> $2)";
        self.execute(sql, args![slug, address, at]).await?;
        self.save("replay_target", "slug", "address", vec![args![slug, address]]).await
    }

    /// Puts a workflow's automatic replays off until `until`.
    pub async fn pause_replays(&mut self, subject_id: i64, until: Time) -> Result<()> {
        let sql = format!("UPDATE letter SET wake_at = $1 WHERE {DUE} AND subject_id + 0 = $2");
        self.execute(&sql, args![until, subject_id]).await.map(drop)
    }

    /// Has every replay whose answer is not recorded given up on at `now`.
    pub async fn cut_short_replays(&mut self, now: Time) -> Result<()> {
        self.execute("UPDATE letter SET wake_at = $1 WHERE status = 'replaying' AND in_flight", args![now])
            .await
            .map(drop)
    }

    /// Marks the waiting letters that first failed by `failed_by` as escalated. Gives the subject of each.
    pub async fn escalate(&mut self, failed_by: Time) -> Result<Vec<i64>> {
        let sql = "UPDATE letter SET escalated = TRUE
            WHERE status IN ('waiting', 'uncertain') AND first_failed_at <= $1 AND NOT escalated RETURNING subject_id";
        self.values(sql, args![failed_by]).await
    }
}
