//! The configuration file, as validated types.

mod access;
mod clients;
mod document;
mod environment;
mod file;
mod holidays;
mod ics;
mod monitors;
mod n8n;
mod network;
mod probe;
mod recovery;
mod replay;
mod routes;
mod secrets;
mod settings;
mod subjects;
mod variables;

use std::collections::HashMap;

pub use self::{
    access::{Access, Server, Token},
    document::{Error, Place},
    environment::{Shortcut, shortcuts_in_use},
    file::{Heartbeat, Retention},
    n8n::{Instance, Tuning},
    network::network_for_commands,
    replay::Target,
    routes::{Route, Routes},
    subjects::Check,
    variables::{pair_line, read_pairs},
};
use self::{
    document::{Document, Invalid, Parsed},
    file::File,
};
use crate::domain::{
    layers::Defaults,
    learning::calendar::{Calendar, Holidays},
    name::Name,
    people::{Client, client_of},
    schedule::Schedule,
    secret::Masker,
    subject::Declaration,
    subject::Subject,
    telling::{Settings, hold::Maintenance},
    time::{Span, Zone},
};
use crate::{channel::Channel, outbound::Network};

#[derive(Debug)]
pub struct Config {
    /// Made anew each time that the file is read. The database names the one that was applied last.
    pub revision: String,
    pub access: Access,
    pub alerts: Settings,
    pub routes: Routes,
    /// In the order of the file, in which the first that matches a subject has it.
    pub clients: Vec<Client>,
    /// Tells whether another configuration has the same channels. It is made from their secrets, so it is never shown.
    pub channels_fingerprint: String,
    pub network: Network,
    pub holidays: Holidays,
    pub digest: Schedule,
    pub retention: Retention,
    pub heartbeat: Option<Heartbeat>,
    /// Monitors, checks and credentials.
    pub subjects: Vec<Declaration>,
    pub defaults: Defaults,
    /// The monitors that also answer at a UUID, by that in lower case.
    pub uuids: HashMap<String, Name>,
    /// By slug.
    pub checks: HashMap<String, Check>,
    pub n8n: Vec<Instance>,
    pub maintenance: Vec<Maintenance>,
    /// By the workflow's slug.
    pub replay: HashMap<String, Target>,
    pub masker: Masker,
    /// What is valid, and probably not what was meant.
    pub warnings: Vec<String>,
}

impl Config {
    /// Reads and checks the configuration, and writes nothing.
    pub fn load(place: &Place) -> Result<Config, Error> {
        let document = Document::read(place)?;
        let Parsed { file, secrets, settings } = document.parse(None)?;
        let mut config = Config::build(file, place).map_err(|invalid| document.blame(invalid))?;
        let of_channels = config.routes.destinations.values().flat_map(Channel::secrets);
        let of_heartbeat = config.heartbeat.iter().flat_map(|heartbeat| heartbeat.url.credential_in_path());
        config.masker = Masker::new(secrets.into_iter().chain(of_channels).chain(of_heartbeat));
        config.channels_fingerprint = settings::channels_fingerprint(&settings, &config.routes);
        config.warnings.extend(document.ignored_variables(&settings)?);
        Ok(config)
    }

    /// As `load`, and makes the tokens that the file leaves out.
    pub fn load_to_run(place: &Place) -> Result<Config, Error> {
        let mut config = Config::load(place)?;
        config.access.make_tokens()?;
        config.masker = config.masker.with(config.access.server.tokens());
        Ok(config)
    }

    pub fn zone(&self) -> &Zone {
        &self.alerts.zone
    }

    /// The zone and holidays of learned rules, where a monitor has none of its own.
    pub fn calendar(&self) -> Calendar<'_> {
        Calendar { shared: &self.holidays, ..Calendar::without_holidays(self.zone()) }
    }

    pub fn instance(&self, name: &Name) -> Option<&Instance> {
        self.n8n.iter().find(|instance| instance.name.slug() == name.slug())
    }

    pub fn client(&self, slug: &str) -> Option<&Client> {
        self.clients.iter().find(|client| client.name.slug() == slug)
    }

    /// Names all who hear of a subject or may look at it. Only subjects that are alike in this may share a message.
    /// It is empty for one that only the top level knows.
    pub fn audience_of(&self, subject: &Subject) -> String {
        let routes = self.routes.all_of(subject).into_iter().map(|route| route.name.as_str());
        let client = client_of(&self.clients, subject).map(|client| format!("client {}", client.name.slug()));
        routes.chain(client.as_deref()).collect::<Vec<_>>().join("\n")
    }

    /// The address of one of flowwatch's pages, if it has a `public_url`.
    pub fn page_url(&self, page: &str) -> Option<String> {
        let (path, query) = page.split_once('?').map_or((page, None), |(path, query)| (path, Some(query)));
        let mut url = self.access.server.public_url.as_ref()?.join(path);
        url.set_query(query);
        Some(url.into())
    }

    fn build(mut file: File, place: &Place) -> Result<Config, Invalid> {
        let top = file.take_channels();
        let zone = file.timezone;
        let folder = place.folder();
        for (key, span) in [("remind_every", file.alerts.remind_every), ("repeat_after", file.alerts.repeat_after)] {
            at_least_a_second(Some(span), &format!("alerts.{key}"))?;
        }
        at_least_a_second(file.heartbeat.as_ref().map(|heartbeat| heartbeat.every), "heartbeat.every")?;
        let defaults = Defaults {
            zone: zone.clone(),
            file: place.file.as_ref().map(|file| file.display().to_string()).unwrap_or_default(),
            tables: monitors::defaults(file.defaults, &folder)?,
        };
        let mut watched = subjects::Watched::new(&defaults, &folder);
        watched.add_all(file.monitor, file.check, file.credential)?;
        let mut n8n = n8n::instances(file.n8n, &mut watched)?;
        let mut routes = Routes::new(top, file.route, file.escalation, !file.client.is_empty())?;
        let clients = clients::read(file.client, &mut routes)?;
        let mut warnings = routes.warnings(file.heartbeat.is_some());
        watched.check_parents(&mut warnings)?;
        n8n::tune(&mut n8n, &mut watched)?;
        let window = |window: file::Window| Maintenance {
            patterns: window.patterns,
            cron: window.cron,
            zone: window.timezone.unwrap_or_else(|| zone.clone()),
            duration: window.duration,
        };
        Ok(Config {
            revision: format!("{:016x}", fastrand::u64(..)),
            access: Access::new(file.server, file.database.url, place)?,
            routes,
            clients,
            channels_fingerprint: String::new(),
            network: network::of(file.ca_file.as_deref(), place)?,
            holidays: file.holidays.days(&folder)?,
            digest: Schedule::Cron(file.digest.cron, zone.clone()),
            retention: file.retention,
            heartbeat: file.heartbeat,
            subjects: watched.declarations,
            uuids: watched.uuids,
            checks: watched.checks,
            n8n,
            defaults,
            maintenance: file.maintenance.into_iter().map(window).collect(),
            replay: replay::targets(file.replay)?,
            masker: Masker::default(),
            warnings,
            alerts: Settings { zone: zone.clone(), ..file.alerts },
        })
    }
}

fn at_least_a_second(span: Option<Span>, key: &str) -> Result<(), Invalid> {
    if span.is_some_and(|span| span < Span::secs(1)) { Err(Invalid::new(key, "must be at least 1s")) } else { Ok(()) }
}
