//! Subjects.

use serde::Deserialize;

use super::{
    Db, Result, Tx,
    page::{Page, Select, Window},
};
use crate::domain::{
    name::Name,
    subject::{Origin, Subject, Type},
    time::Time,
};

pub(super) const SELECT: &str =
    "SELECT subject.id, type, subject.slug, name, origin, rules, layers, state, wake_at, held";

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    #[serde(alias = "slug")]
    pub name: Option<Name>,
    pub status: Option<String>,
    pub origin: Option<Origin>,
    pub tag: Option<String>,
    /// Words in the name or the slug.
    pub search: Option<String>,
}

/// How far a walk through the subjects has come.
#[derive(Default)]
pub struct Walk(i64);

impl Db {
    pub async fn subject(&mut self, of_type: Type, slug: &str) -> Result<Option<Subject>> {
        self.first(&format!("{SELECT} FROM subject WHERE slug = $1 AND type = $2"), args![slug, of_type]).await
    }

    pub async fn subjects_by_slug(&mut self, of_type: Type, slugs: &[&str]) -> Result<Vec<Subject>> {
        let sql = format!("{SELECT} FROM batch(slug) CROSS JOIN subject WHERE subject.slug = batch.slug AND type = $1");
        self.over(&sql, args![of_type], slugs.iter().map(|slug| args![*slug]).collect()).await
    }

    pub async fn subjects_by_id(&mut self, ids: &[i64]) -> Result<Vec<Subject>> {
        let sql = format!("{SELECT} FROM batch(id) CROSS JOIN subject WHERE subject.id = batch.id");
        self.over(&sql, args![], ids.iter().map(|id| args![*id]).collect()).await
    }

    /// The next part of a walk through every subject, by rising id, until none is left.
    pub async fn more_subjects(&mut self, walk: &mut Walk) -> Result<Option<Vec<Subject>>> {
        self.more_subjects_with("TRUE", walk).await
    }

    /// As `more_subjects`, passing over most of those that the dashboard has had no part in.
    pub async fn more_tuned_subjects(&mut self, walk: &mut Walk) -> Result<Option<Vec<Subject>>> {
        self.more_subjects_with(r#"(origin = 'dashboard' OR layers LIKE '%"dashboard":%')"#, walk).await
    }

    async fn more_subjects_with(&mut self, condition: &str, Walk(after): &mut Walk) -> Result<Option<Vec<Subject>>> {
        let sql = format!("{SELECT} FROM subject WHERE id > $1 AND {condition} ORDER BY id LIMIT 2000");
        let part: Vec<Subject> = self.all(&sql, args![*after]).await?;
        *after = part.last().map_or(*after, |last| last.id);
        Ok((!part.is_empty()).then_some(part))
    }

    pub async fn subjects_to_wake(&mut self, now: Time) -> Result<Vec<Subject>> {
        self.all(&format!("{SELECT} FROM subject WHERE wake_at <= $1 ORDER BY wake_at LIMIT 1000"), args![now]).await
    }

    /// The watched subjects of one type, by slug.
    pub async fn subjects(&mut self, of_type: Type, filter: &Filter, window: &Window<String>) -> Result<Page<Subject>> {
        let of_type = Some(of_type);
        let tag = filter.tag.as_ref().map(|tag| serde_json::json!(tag).to_string());
        let select = Select::new(&format!("{SELECT} FROM subject"))
            .when(Some("origin <> 'implied'"))
            .and("type = ?", &of_type)
            .about(&filter.name)
            .and("status = ?", &filter.status)
            .and("origin = ?", &filter.origin)
            .found_by(filter.search.as_deref(), "subject.id", None)
            .containing("rules", tag.as_deref())
            .and("slug >= ?", &window.cursor);
        let mut page =
            Page::new(select.fetch(self, "slug", window.limit + 1).await?, window.limit, |s: &Subject| s.slug.clone());
        // The text of the rules only narrows the search; the tags themselves decide.
        let tagged = |subject: &Subject, tag: &str| subject.rules.tags.iter().any(|own| own.eq_ignore_ascii_case(tag));
        page.items.retain(|subject| filter.tag.as_ref().is_none_or(|tag| tagged(subject, tag)));
        Ok(page)
    }

    pub async fn self_registered(&mut self) -> Result<i64> {
        Ok(self.value("SELECT count(*) FROM subject WHERE origin = 'ping'", args![]).await?.unwrap_or(0))
    }
}

impl Tx {
    pub async fn save_subjects(&mut self, subjects: &[&Subject]) -> Result<()> {
        let statuses: Vec<_> = subjects.iter().map(|subject| subject.status()).collect();
        let rows = subjects.iter().zip(&statuses).map(|(s, status)| {
            args![s.id, s.of_type, s.slug, s.name, s.origin, s.rules, s.layers, s.state, *status, s.wake_at, s.held]
        });
        self.save(
            "subject",
            "id",
            "type, slug, name, origin, rules, layers, state, status, wake_at, held",
            rows.collect(),
        )
        .await?;
        self.assign_clients(subjects).await
    }

    /// Saves only their states, which touches no index.
    pub async fn save_states(&mut self, subjects: &[&Subject]) -> Result<()> {
        let sql = "UPDATE subject SET state = batch.state FROM batch(id, state) WHERE subject.id = batch.id";
        self.execute_over(sql, args![], subjects.iter().map(|subject| args![subject.id, subject.state]).collect()).await
    }

    /// As `wake_held`, for those that depend on another. Says whether there were any.
    pub async fn wake_held_children(&mut self, now: Time) -> Result<bool> {
        let sql = r#"UPDATE subject SET wake_at = $1 WHERE held AND rules LIKE '%"depends_on":%'"#;
        Ok(self.execute(sql, args![now]).await? > 0)
    }

    /// Has every subject whose alerts are held back looked at again.
    pub async fn wake_held(&mut self, now: Time) -> Result<()> {
        self.execute("UPDATE subject SET wake_at = $1 WHERE held", args![now]).await.map(drop)
    }
}
