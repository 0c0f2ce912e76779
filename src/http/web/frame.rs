//! What is around a page's content: the head, the navigation, and flowwatch's own trouble.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::{
    assets, channels,
    visit::{Visit, address},
};
use crate::{
    domain::text,
    http::problem::Result,
    service::{self, delivery::DestinationHealth},
    store::Db,
};

/// The navigation counts no further.
const MANY: i64 = 1000;

impl Visit {
    fn document(&self, title: &str, body: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    base href=(self.root());
                    title { (text::one_line(title)) " · flowwatch" }
                    link rel="icon" href=(assets::address("icon.svg"));
                    link rel="stylesheet" href=(assets::address("style.css"));
                    script src=(assets::address("script.js")) defer {}
                }
                body.read-only[self.principal.is_some() && self.is_viewer()] { (body) }
            }
        }
    }

    /// A page that shows nothing from the database, so anyone may see it.
    pub fn card(&self, title: &str, content: Markup) -> Response {
        let body = html! { main.alone { (brand()) div.card.padded { (self.why_refused()) (content) } } };
        Html(self.document(title, body).into_string()).into_response()
    }

    /// A page that keeps itself up to date while it is open.
    pub async fn page(&self, db: &mut Db, title: &str, content: Markup) -> Result<Response> {
        Ok(Html(self.framed(db, title, Some(self.here()), content).await?).into_response())
    }

    /// A page that answers a form, and has no address to be refreshed from.
    pub async fn still_page(&self, db: &mut Db, title: &str, content: Markup) -> Result<Response> {
        Ok(Html(self.framed(db, title, None, content).await?).into_response())
    }

    pub async fn framed(
        &self,
        db: &mut Db,
        title: &str,
        refresh_from: Option<String>,
        content: Markup,
    ) -> Result<String> {
        let open = db.open(MANY).await?;
        let channels = service::delivery::health(&self.app, db).await?;
        let failing: Vec<_> = channels.iter().filter(|channel| channel.failing_since.is_some()).collect();
        let sections = [
            ("./", "Overview", 0),
            ("incidents", "Incidents", open.incidents),
            ("errors", "Errors", open.errors),
            ("dead-letters?status=waiting", "Dead letters", open.letters),
            ("alerts", "Alerts", 0),
            ("silences", "Silences", 0),
            ("reports", "Reports", 0),
        ];
        let people = self.is_admin().then_some(("users", "People", 0));
        let sections: Vec<_> = sections.into_iter().chain(people).collect();
        let here = self.path.split('/').next();
        let current = sections.iter().position(|(page, ..)| page.split('?').next() == here).unwrap_or(0);
        let body = html! {
            a.skip href={ (self.here()) "#content" } { "Skip to the content" }
            header.top {
                (brand())
                nav #sections aria-label="Sections" {
                    @for (index, (page, name, count)) in sections.into_iter().enumerate() {
                        a href=(self.keeping_client(page)) aria-current=[(index == current).then_some("page")] {
                            (name)
                            @if count >= MANY { " " span.count { (MANY - 1) "+" } }
                            @else if count > 0 { " " span.count { (count) } }
                        }
                    }
                }
                (self.client_menu())
                form method="post" action="logout" {
                    button.plain { "Log out" @if let Some(name) = self.user_name() { " " (text::cut(name, 20)) } }
                }
            }
            (self.passing_messages())
            main #content data-refresh=[refresh_from] {
                div #health { @if !self.is_confined() { (self.own_trouble(&failing)) } }
                (self.why_refused())
                (content)
            }
        };
        Ok(self.document(title, body).into_string())
    }

    /// All are hidden at first. The address's fragment or the script shows one, wherever the page is scrolled to.
    fn passing_messages(&self) -> Markup {
        let login = address("login", [("back", self.here().trim_start_matches("./"))]);
        html! {
            p #saved .toast role="status" { "Saved" }
            p #deleted .toast role="status" { "Deleted" }
            p #trying .toast role="status" { "Trying it now" }
            p #already-replayed .toast role="status" { "It was just replayed, so it was not sent again" }
            p #unsent .toast role="alert" { "What you pressed was not done. Check it, and press it again." }
            div #warnings role="alert" {
                p #offline .notice.bad hidden { "flowwatch does not answer, so this page is out of date." }
                p #gone .notice.bad hidden { "What this page shows no longer exists." }
                p #logged-out .notice.bad hidden {
                    "Your session has ended, so this page is out of date. " a href=(login) { "Log in" }
                }
            }
        }
    }

    fn why_refused(&self) -> Markup {
        html! {
            @if let Some(refusal) = &self.refusal {
                p #refusal .notice.bad.sentence role="alert" data-keep { (refusal.why.trim_end_matches('.')) "." }
            }
        }
    }

    fn own_trouble(&self, failing: &[&DestinationHealth]) -> Markup {
        let health = self.app.health.status();
        html! {
            @if health.database != "ok" {
                p.notice.bad { "flowwatch cannot record anything: " (self.config.masker.mask(&health.database)) }
            }
            @if !failing.is_empty() && self.path != "alerts" {
                @let names = failing.iter().map(|channel| channels::name(&channel.destination).to_owned());
                p.notice.warn {
                    "Alerts are not getting through to " (text::first_of(names, 3, failing.len()).join(", ")) ". "
                    a href="alerts" { "See the channels" }
                }
            }
            @if health.undelivered > 0 {
                p.notice.bad {
                    (text::plural(health.undelivered, "alert")) " undelivered after ten minutes. "
                    a href="alerts?status=pending" { "See why" }
                }
            }
        }
    }
}

fn brand() -> Markup {
    html! { a.brand href="./" { img src=(assets::address("icon.svg")) alt="" width="24" height="24"; "flowwatch" } }
}
