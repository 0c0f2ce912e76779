//! Clients, and which subjects and silences are theirs.

use super::{Db, Result, Tx, glance::Label};
use crate::domain::{
    name::{Pattern, Patterns},
    people::{Client, client_of},
    report::Month,
    subject::Subject,
    telling::hold::Silence,
};

impl Db {
    async fn clients(&mut self) -> Result<Vec<Client>> {
        let rows: Vec<(String, Patterns)> =
            self.all("SELECT slug, patterns FROM client ORDER BY place", args![]).await?;
        Ok(rows
            .into_iter()
            .filter_map(|(slug, patterns)| Some(Client { name: slug.parse().ok()?, patterns }))
            .collect())
    }

    /// The slugs of the clients whose reports have not been dealt with up to `month`, and the last that has.
    pub async fn clients_to_report(&mut self, month: Month) -> Result<Vec<(String, Month)>> {
        self.all("SELECT slug, reported_month FROM client WHERE reported_month < $1", args![month]).await
    }

    /// Those of the silences that hold back a subject which this connection shows. A client's viewer gets only the
    /// patterns that match its own subjects, and no reason that may speak of others.
    pub(super) async fn visible_silences(&mut self, mut silences: Vec<Silence>) -> Result<Vec<Silence>> {
        let Some(principal) = self.limited_to_client().filter(|_| !silences.is_empty()) else { return Ok(silences) };
        let own = self.labels().await?;
        let view = self.view.take();
        let all = self.labels().await;
        self.view = view;
        let all = all?;
        let covered = |labels: &[Label], pattern: &Pattern| labels.iter().filter(|it| it.matches(pattern)).count();
        silences.retain(|silence| silence.patterns.0.iter().any(|pattern| covered(&own, pattern) > 0));
        for silence in silences.iter_mut().filter(|_| principal.is_confined()) {
            let is_only_own = |pattern: &Pattern| (1..=covered(&own, pattern)).contains(&covered(&all, pattern));
            if !silence.patterns.0.iter().all(is_only_own) {
                silence.reason.clear();
            }
            silence.patterns.0.retain(|pattern| covered(&own, pattern) > 0);
        }
        Ok(silences)
    }
}

impl Tx {
    /// Stores the configuration's clients, and says whether that changes whose any subject may be. A new client's
    /// first report is of the month after `reported`.
    pub async fn save_clients(&mut self, clients: &[Client], reported: Month) -> Result<bool> {
        let before = self.clients().await?;
        let is_same =
            |(old, new): (&Client, &Client)| old.name.slug() == new.name.slug() && old.patterns == new.patterns;
        if before.len() == clients.len() && before.iter().zip(clients).all(is_same) {
            return Ok(false);
        }
        self.execute("UPDATE client SET place = -1", args![]).await?;
        let sql = "INSERT INTO client (slug, place, patterns, reported_month) VALUES ($1, $2, $3, $4)
            ON CONFLICT (slug) DO UPDATE SET place = $2, patterns = $3";
        for (place, client) in (0_i64..).zip(clients) {
            let slug = client.name.slug();
            self.execute(sql, args![slug, place, client.patterns, reported]).await?;
        }
        self.execute("DELETE FROM client WHERE place = -1", args![]).await?;
        self.execute("UPDATE subject SET client = '' WHERE client <> ''", args![]).await?;
        Ok(true)
    }

    /// Gives each of these stored subjects the client that its name and tags now match.
    pub async fn assign_clients(&mut self, subjects: &[&Subject]) -> Result<()> {
        let clients = if subjects.is_empty() { Vec::new() } else { self.clients().await? };
        if clients.is_empty() {
            return Ok(());
        }
        let slug_for = |subject| client_of(&clients, subject).map_or("", |client| client.name.slug());
        let slugs: Vec<_> = subjects.iter().map(|subject| (subject.id, slug_for(subject))).collect();
        let sql = "UPDATE subject SET client = batch.client FROM batch(id, client)
            WHERE subject.id = batch.id AND subject.client <> batch.client";
        self.execute_over(sql, args![], slugs.iter().map(|(id, slug)| args![*id, *slug]).collect()).await
    }

    /// Takes back the marks of `month` and later ones, which can only have come from a clock that ran ahead.
    pub async fn unmark_reported(&mut self, month: Month) -> Result<()> {
        let sql = "UPDATE client SET reported_month = $2 WHERE reported_month >= $1";
        self.execute(sql, args![month, month.previous()]).await.map(drop)
    }

    /// Notes that a client's report of `month` has been dealt with. Says whether that is news.
    pub async fn mark_reported(&mut self, slug: &str, month: Month) -> Result<bool> {
        let sql = "UPDATE client SET reported_month = $2 WHERE slug = $1 AND reported_month < $2";
        Ok(self.execute(sql, args![slug, month]).await? > 0)
    }
}
