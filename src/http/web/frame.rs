//! What is around a page's content: the head, the navigation, and flowwatch's own trouble.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::{assets, visit::Visit};
use crate::{domain::text, http::problem::Result, store::Db};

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
                body { (body) }
            }
        }
    }

    /// A page that shows nothing from the database, so anyone may see it.
    pub fn card(&self, title: &str, content: Markup) -> Response {
        let body = html! { main.alone { (brand()) div.card.padded { (content) } } };
        Html(self.document(title, body).into_string()).into_response()
    }

    pub async fn page(&self, db: &mut Db, title: &str, content: Markup) -> Result<Response> {
        Ok(Html(self.framed(db, title, content).await?).into_response())
    }

    pub async fn framed(&self, db: &mut Db, title: &str, content: Markup) -> Result<String> {
        let open = db.open(MANY).await?;
        let sections = [
            ("./", "Overview", 0),
            ("incidents", "Incidents", open.incidents),
            ("errors", "Errors", open.errors),
            ("dead-letters?status=waiting", "Dead letters", open.letters),
            ("alerts", "Alerts", 0),
            ("silences", "Silences", 0),
        ];
        let here = self.path.split('/').next();
        let current = sections.iter().position(|(page, ..)| page.split('?').next() == here).unwrap_or(0);
        let body = html! {
            a.skip href={ (self.here()) "#content" } { "Skip to the content" }
            header.top {
                (brand())
                nav #sections aria-label="Sections" data-live {
                    @for (index, (page, name, count)) in sections.into_iter().enumerate() {
                        a href=(page) aria-current=[(index == current).then_some("page")] {
                            (name)
                            @if count >= MANY { " " span.count { (MANY - 1) "+" } }
                            @else if count > 0 { " " span.count { (count) } }
                        }
                    }
                }
                form method="post" action="logout" { button.plain { "Log out" } }
            }
            p #saved role="status" { "Saved" }
            main #content {
                p #offline .notice.bad role="alert" hidden { "flowwatch does not answer, so this page is out of date." }
                div #health data-live { (self.own_trouble()) }
                (content)
            }
        };
        Ok(self.document(title, body).into_string())
    }

    fn own_trouble(&self) -> Markup {
        let health = self.app.health.status();
        html! {
            @if health.database != "ok" {
                p.notice.bad { "flowwatch cannot record anything: " (self.config.masker.mask(&health.database)) }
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
