//! Who is looking at a page, and which client they are looking at.

use maud::{Markup, html};

use super::{
    parts::line,
    visit::{Visit, address},
};
use crate::domain::people::{ADMIN_TOKEN, UserRole};

impl Visit {
    /// The slug of the only client that the page shows.
    pub fn client(&self) -> Option<&str> {
        self.principal.as_ref()?.client.as_deref()
    }

    pub fn is_viewer(&self) -> bool {
        self.principal.as_ref().is_none_or(|principal| principal.is_viewer())
    }

    pub fn is_admin(&self) -> bool {
        self.principal.as_ref().is_some_and(|principal| principal.role == UserRole::Admin)
    }

    /// Whether the page must say nothing of the installation. The database sees to that for what it holds, so this is
    /// for what comes from the configuration or from memory.
    pub fn is_confined(&self) -> bool {
        self.principal.as_ref().is_none_or(|principal| principal.is_confined())
    }

    /// A link to `page` that keeps the `client` filter.
    pub fn keeping_client(&self, page: &str) -> String {
        match self.client().filter(|_| !self.parameter("client").is_empty()) {
            Some(client) => {
                let query = form_urlencoded::Serializer::new(String::new()).append_pair("client", client).finish();
                format!("{page}{}{query}", if page.contains('?') { '&' } else { '?' })
            }
            None => page.into(),
        }
    }

    /// The menu that sets the `client` filter. A client's viewer just sees the client's name.
    pub fn client_menu(&self) -> Markup {
        let chosen = self.client().and_then(|slug| self.config.client(slug)).map(|client| line(client.name.as_str()));
        // One subject's page does not exist for another client, so from there the menu leads to the overview.
        let link = |slug: &str| match self.path.contains('/') || self.is_post {
            true => address("", [("client", slug)]),
            false => self.with(&[("client", slug), ("cursor", "")]),
        };
        html! {
            @if self.is_confined() && self.parameter("client").is_empty() {
                span.quiet { (chosen.unwrap_or_default()) }
            } @else if self.is_confined() {
                a href=(link("")) title="Remove the filter" { (chosen.unwrap_or_default()) " ×" }
            } @else if !self.config.clients.is_empty() {
                details.menu {
                    summary { (chosen.as_deref().unwrap_or("All clients")) }
                    nav.card aria-label="Clients" {
                        a href=(link("")) { "All clients" }
                        @for client in &self.config.clients { a href=(link(client.name.slug())) { (line(client.name.as_str())) } }
                    }
                }
            }
        }
    }

    /// Who is logged in, unless it is the admin token.
    pub fn user_name(&self) -> Option<&str> {
        self.principal.as_ref().map(|principal| principal.name.as_str()).filter(|name| *name != ADMIN_TOKEN)
    }
}

/// ` by Maria`. It is left out for the admin token, which has no name to tell.
pub fn by(name: Option<&str>) -> Markup {
    html! { @if let Some(name) = name.filter(|name| *name != ADMIN_TOKEN) { " by " (line(name)) " " } }
}
