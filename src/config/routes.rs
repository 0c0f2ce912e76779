//! Channels and routes: which destinations get a copy of an alert, and in what role.

mod escalation;

use std::collections::BTreeMap;

use lettre::message::{Mailbox, Mailboxes};
use serde::Deserialize;

pub use self::escalation::EscalationTable;
use super::document::Invalid;
use crate::{
    channel::{Channel, email},
    domain::{
        delivery::{Audience, Role},
        name::{self, MAX_NAME, Name, Patterns},
        subject::Subject,
        telling::escalation::Step,
        text,
    },
};

/// Declares a table that also has a key for each channel. serde's `flatten` would lose unknown keys.
macro_rules! table_with_channels {
    ([$($channel:ident: $type:ident,)+] $(#[$meta:meta])* pub struct $name:ident { $($keys:tt)* }) => {
        $(#[$meta])*
        pub struct $name {
            $($keys)*
            $($channel: Option<$crate::channel::$channel::$type>,)+
            email: Option<$crate::config::routes::Email>,
        }

        impl $name {
            pub fn take_channels(&mut self) -> $crate::config::routes::Channels {
                let others = [$(self.$channel.take().map($crate::channel::Channel::$type)),+];
                $crate::config::routes::Channels { others: others.into_iter().flatten().collect(), email: self.email.take() }
            }
        }
    };
    ($($table:tt)*) => {
        $crate::channel::with_channels!(table_with_channels! { $($table)* });
    };
}
pub(super) use table_with_channels;

/// The channels that one table names.
pub struct Channels {
    pub others: Vec<Channel>,
    pub email: Option<Email>,
}

table_with_channels! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    pub struct RouteTable {
        name: Option<Name>,
        #[serde(rename = "match")]
        patterns: Option<Patterns>,
        #[serde(default, rename = "continue")]
        continues: bool,
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Email {
    smtp_url: Option<email::Server>,
    from: Option<Mailbox>,
    #[serde(default, deserialize_with = "name::one_or_many")]
    to: Vec<Recipients>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Recipients(Mailboxes);

impl TryFrom<String> for Recipients {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        // Outlook puts semicolons between them.
        text.replace(';', ",").parse().map(Recipients).map_err(|_| "must be email addresses, such as ops@example.com")
    }
}

#[derive(Debug)]
pub struct Route {
    /// Empty for the top level.
    pub name: String,
    patterns: Option<Patterns>,
    /// Its subjects also go on to the later routes and the top level.
    pub continues: bool,
    /// Each destination, with its role for an ordinary alert and for an urgent one.
    copies: Vec<(String, Role, Role)>,
}

impl Route {
    pub fn copies(&self, urgent: bool) -> impl Iterator<Item = (&str, Role)> {
        self.copies
            .iter()
            .map(move |(destination, usual, pressing)| (destination.as_str(), if urgent { *pressing } else { *usual }))
    }

    fn has(&self, role: Role) -> bool {
        self.copies(false).any(|(_, own)| own == role)
    }
}

#[derive(Debug, Default)]
pub struct Routes {
    /// The top level first.
    routes: Vec<Route>,
    pub destinations: BTreeMap<String, Channel>,
    /// The steps of escalation, and a route for each.
    steps: Vec<Step>,
    step_routes: Vec<Route>,
    /// One for each client that has `report_to`. They get nothing but its reports.
    for_reports: Vec<Route>,
    /// The top level's, from which others take their server and sender.
    email: Option<Email>,
}

impl Routes {
    pub(super) fn new(
        top: Channels,
        named: Vec<RouteTable>,
        steps: Vec<EscalationTable>,
        has_clients: bool,
    ) -> Result<Routes, Invalid> {
        let mut routes = Routes { email: top.email.clone(), ..Routes::default() };
        let inherited = top.email.clone();
        if top.email.as_ref().is_some_and(|email| email.to.is_empty())
            && named.is_empty()
            && steps.is_empty()
            && !has_clients
        {
            return Err(Invalid::new("email", "the key to is missing"));
        }
        routes.add(String::new(), None, top, None)?;
        for (index, table) in named.into_iter().enumerate() {
            routes.add_named(table, inherited.as_ref()).map_err(|invalid| invalid.within(format!("route.{index}")))?;
        }
        routes.with_escalation(steps)
    }

    fn add_named(&mut self, mut table: RouteTable, inherited: Option<&Email>) -> Result<(), Invalid> {
        let channels = table.take_channels();
        let patterns = table.patterns.as_ref().ok_or_else(|| Invalid::new("", "the key match is missing"))?;
        // By all of them, so that a digest that waits cannot pass to another route along with one pattern.
        let by_patterns =
            || text::cut(&patterns.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","), MAX_NAME);
        let name = table.name.as_ref().map_or_else(by_patterns, |name| name.slug().into());
        if self.routes.iter().any(|route| route.name == name) {
            return Err(Invalid::new("match", "an earlier route has this name, or with no name, these patterns"));
        }
        if channels.email.as_ref().is_some_and(|email| email.to.is_empty()) {
            return Err(Invalid::new("email", "the key to is missing"));
        }
        self.add(name, table.patterns, channels, inherited)?;
        if let Some(route) = self.routes.last_mut().filter(|_| table.continues) {
            // The next route has the alert too, so the top level's mailboxes need not stand in for this one's chat.
            let is_own = |destination: &str| destination.ends_with(&format!("({})", route.name));
            route.copies.retain(|(destination, ..)| is_own(destination));
            route.continues = true;
        }
        Ok(())
    }

    pub(super) fn add_for_reports(&mut self, client: &str, to: Vec<Recipients>) -> Result<(), Invalid> {
        let email = Email { smtp_url: None, from: None, to };
        let needs_server = |_| Invalid::new("report_to", "it needs [email], with smtp_url and from");
        let name = reports_route(client);
        let mut copies = Vec::new();
        for mailbox in email.mailboxes(self.email.as_ref()).map_err(needs_server)? {
            let destination = format!("{} ({name})", mailbox.name());
            if self.destinations.insert(destination.clone(), mailbox).is_none() {
                copies.push((destination, Role::Always, Role::Always));
            }
        }
        self.for_reports.push(Route { name, patterns: None, continues: false, copies });
        Ok(())
    }

    fn add(
        &mut self,
        name: String,
        patterns: Option<Patterns>,
        channels: Channels,
        inherited: Option<&Email>,
    ) -> Result<(), Invalid> {
        let mailboxes = channels.email.map(|email| email.mailboxes(inherited)).transpose()?;
        let borrows_email = mailboxes.is_none() && !self.routes.is_empty();
        let mut own: Vec<_> = channels.others.into_iter().chain(mailboxes.into_iter().flatten()).collect();
        if own.is_empty() && !self.routes.is_empty() {
            return Err(Invalid::new("", format!("a route needs a channel: one of {}", Channel::KEYS.join(", "))));
        }
        own.extend(own.is_empty().then_some(Channel::Log));
        let has_chat = own.iter().any(|channel| channel.audience() == Audience::Chat);
        let mut copies = Vec::new();
        for channel in own {
            let destination = if name.is_empty() { channel.name() } else { format!("{} ({name})", channel.name()) };
            let [usual, urgent] = [false, true].map(|urgent| Role::of(channel.audience(), has_chat, urgent));
            if self.destinations.insert(destination.clone(), channel).is_none() {
                copies.push((destination, usual, urgent));
            }
        }
        if borrows_email && has_chat {
            let is_mailbox = |name: &&str| matches!(self.destinations.get(*name), Some(Channel::Email(_)));
            let mailboxes = self.top().copies(false).map(|(name, _)| name).filter(is_mailbox);
            copies.extend(mailboxes.map(|name| (name.into(), Role::Fallback, Role::Fallback)));
        }
        self.routes.push(Route { name, patterns, continues: false, copies });
        Ok(())
    }

    pub fn top(&self) -> &Route {
        &self.routes[0]
    }

    pub fn all(&self) -> &[Route] {
        &self.routes
    }

    /// The routes that hear of a subject: those that match it and continue, and then the one that it ends at.
    pub fn all_of(&self, subject: &Subject) -> Vec<&Route> {
        let mut routes = Vec::new();
        for route in self.routes.iter().filter(|route| route.patterns.as_ref().is_some_and(|own| subject.matches(own)))
        {
            routes.push(route);
            if !route.continues {
                return routes;
            }
        }
        routes.push(self.top());
        routes
    }

    /// The route that a subject ends at: the first that matches and does not continue, or else the top level.
    pub fn of(&self, subject: &Subject) -> &Route {
        self.all_of(subject).pop().unwrap_or(self.top())
    }

    pub fn named(&self, name: &str) -> Option<&Route> {
        self.routes.iter().chain(&self.for_reports).find(|route| route.name == name)
    }

    /// The route of the client with this slug, if it has `report_to`.
    pub fn for_reports_to(&self, client: &str) -> Option<&Route> {
        self.for_reports.iter().find(|route| route.name == reports_route(client))
    }

    pub fn is_for_reports(&self, destination: &str) -> bool {
        self.for_reports.iter().any(|route| route.copies(false).any(|(own, _)| own == destination))
    }

    /// The addresses of a route's mailboxes, for a sentence.
    pub fn mailboxes_of(&self, route: &Route) -> String {
        let addresses = route.copies(false).filter_map(|(destination, _)| match self.destinations.get(destination) {
            Some(Channel::Email(mailbox)) => Some(mailbox.to.email.to_string()),
            _ => None,
        });
        addresses.collect::<Vec<_>>().join(", ")
    }

    pub(super) fn warnings(&self, has_heartbeat: bool) -> Vec<String> {
        let warning = match self.top() {
            _ if self.destinations.contains_key(&Channel::Log.name()) => {
                "no channel is configured, so alerts go only to the log; add [slack] or [email]"
            }
            top if top.has(Role::Chat) && !top.has(Role::Fallback) && !has_heartbeat => {
                "if Slack or another chat fails, nobody will know: add [email] as its fallback, or a [heartbeat]"
            }
            top if top.copies.iter().all(|(name, ..)| self.destinations[name].audience() == Audience::Pager) => {
                "PagerDuty gets only trouble, so the digest and notices go only to the log; add [slack] or [email]"
            }
            _ => return Vec::new(),
        };
        vec![warning.into()]
    }
}

/// No name that the file gives a route has a space.
fn reports_route(client: &str) -> String {
    format!("reports of {client}")
}

impl Email {
    fn mailboxes(self, inherited: Option<&Email>) -> Result<Vec<Channel>, Invalid> {
        let missing = |key| Invalid::new("email", format!("the key {key} is missing"));
        let server = self.smtp_url.or_else(|| inherited?.smtp_url.clone()).ok_or_else(|| missing("smtp_url"))?;
        let from = self.from.or_else(|| inherited?.from.clone()).ok_or_else(|| missing("from"))?;
        let mailbox = |to| Channel::Email(Box::new(email::Mailbox { server: server.clone(), from: from.clone(), to }));
        Ok(self.to.into_iter().flat_map(|to| to.0).map(mailbox).collect())
    }
}
