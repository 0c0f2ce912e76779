//! What is watched: the `[[monitor]]`, `[[check]]` and `[[credential]]` tables.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use serde::Deserialize;

use super::{
    document::Invalid,
    holidays,
    monitors::{self, Monitor},
    n8n, probe,
};
use crate::{
    domain::{
        cron::Cron,
        layers::{Defaults, KEYS, Layers},
        name::{self, Name},
        rules::{Expiry, Rules},
        schedule::Schedule,
        subject::Declaration,
        time::{Span, Time, Zone},
    },
    source::{Probe, file::File, http::Http, notion::Notion, sql::Sql},
};

/// Declares a table with the keys that every check and credential has. serde's `flatten` would lose unknown keys.
macro_rules! subject_table {
    (pub struct $name:ident { $($(#[$meta:meta])* $key:ident: $type:ty,)* }) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            pub name: Name,
            pub timezone: Option<Zone>,
            #[serde(default, deserialize_with = "name::one_or_many")]
            tags: Vec<String>,
            #[serde(default)]
            urgent: bool,
            #[serde(default, deserialize_with = "name::one_or_many")]
            depends_on: Vec<Name>,
            $($(#[$meta])* pub $key: $type,)*
        }

        impl $name {
            fn common_rules(&self) -> Rules {
                let depends_on = self.depends_on.iter().map(|parent| parent.slug().into()).collect();
                Rules { tags: self.tags.clone(), urgent: self.urgent, depends_on, ..Rules::default() }
            }
        }
    };
}

subject_table! {
    pub struct CheckTable {
        every: Option<Span>,
        cron: Option<Cron>,
        #[serde(default)]
        tolerate: u32,
        timeout: Option<Span>,
        sql: Option<Sql>,
        http: Option<Box<Http>>,
        notion: Option<Box<Notion>>,
        file: Option<File>,
        max_age: Option<probe::MaxAge>,
        #[serde(default)]
        holidays: holidays::Written,
        min: Option<f64>,
        max: Option<f64>,
        matches: Option<probe::Matches>,
    }
}

subject_table! {
    pub struct Credential {
        expires: toml::Value,
        warn: Option<Span>,
    }
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: Name,
    pub schedule: Schedule,
    pub probe: Probe,
}

pub struct Watched<'a> {
    defaults: &'a Defaults,
    pub folder: &'a Path,
    pub declarations: Vec<Declaration>,
    pub checks: HashMap<String, Check>,
    /// By slug: each declaration's index, and its table's key.
    places: HashMap<String, (usize, String)>,
    pub uuids: HashMap<String, Name>,
    /// By the slug of the monitor that tunes it.
    pub chosen: HashMap<String, n8n::Choice>,
}

impl<'a> Watched<'a> {
    pub fn new(defaults: &'a Defaults, folder: &'a Path) -> Watched<'a> {
        Watched {
            defaults,
            folder,
            declarations: Vec::new(),
            checks: HashMap::new(),
            places: HashMap::new(),
            uuids: HashMap::new(),
            chosen: HashMap::new(),
        }
    }

    pub fn add_all(
        &mut self,
        monitors: Vec<Monitor>,
        checks: Vec<CheckTable>,
        credentials: Vec<Credential>,
    ) -> Result<(), Invalid> {
        self.add("monitor", monitors, Watched::monitor)?;
        self.add("check", checks, Watched::check)?;
        self.add("credential", credentials, Watched::credential)
    }

    fn add<T>(
        &mut self,
        key: &str,
        tables: Vec<T>,
        read: fn(&mut Self, T) -> Result<Declaration, Invalid>,
    ) -> Result<(), Invalid> {
        self.declarations.reserve_exact(tables.len());
        for (index, table) in tables.into_iter().enumerate() {
            let key = format!("{key}.{index}");
            let declared = read(self, table).map_err(|invalid| invalid.within(&key))?;
            self.declare(key, declared)?;
        }
        Ok(())
    }

    /// Takes what the table at `key` declares.
    pub fn declare(&mut self, key: String, declared: Declaration) -> Result<(), Invalid> {
        let slug = declared.name.slug();
        if let Some((earlier, _)) = self.places.insert(slug.into(), (self.declarations.len(), key.clone())) {
            let why = format!("\"{}\" has the same slug, {slug}; rename one", self.declarations[earlier].name);
            return Err(Invalid::new("name", why).within(key));
        }
        self.declarations.push(declared);
        Ok(())
    }

    /// The key of the table that declares `slug`.
    pub fn key_of(&self, slug: &str) -> &str {
        self.places.get(slug).map_or("", |(_, key)| key)
    }

    fn schedule(&self, every: Option<Span>, cron: Option<Cron>, zone: &Option<Zone>) -> Result<Schedule, Invalid> {
        Schedule::new(every, cron, zone.as_ref().unwrap_or(&self.defaults.zone))
            .map_err(|(key, why)| Invalid::new(key, why))
    }

    fn monitor(&mut self, table: Monitor) -> Result<Declaration, Invalid> {
        let Monitor { name, .. } = table;
        let file = monitors::layer(table.keys, "name, uuid, n8n", self.folder)?;
        match (table.n8n, KEYS.iter().find(|key| key.needs_n8n && file.decides(key))) {
            (Some(choice), _) => drop(self.chosen.insert(name.slug().into(), *choice)),
            (None, Some(key)) => {
                return Err(Invalid::new(key.name, "needs n8n = { workflow = \"…\" } in the same monitor"));
            }
            (None, None) => {}
        }
        let parents = file.entries().remove("depends_on").unwrap_or_default();
        if parents.as_array().is_some_and(|parents| parents.contains(&name.slug().into())) {
            return Err(Invalid::new("depends_on", format!("leads back to \"{name}\"")));
        }
        let uuid = table.uuid.map(|uuid| uuid.trim().to_lowercase());
        if uuid.is_some_and(|uuid| !name::is_uuid(&uuid) || self.uuids.insert(uuid, name.clone()).is_some()) {
            return Err(Invalid::new("uuid", "must be a UUID with hyphens that no other monitor has"));
        }
        Ok(Declaration::of_monitor(name, Layers { file, ..Layers::default() }, self.defaults))
    }

    fn check(&mut self, table: CheckTable) -> Result<Declaration, Invalid> {
        let name = table.name.clone();
        let schedule = self.schedule(table.every, table.cron.clone(), &table.timezone)?;
        if schedule == Schedule::None {
            return Err(Invalid::new("", "a check needs every or cron"));
        }
        let mut rules = Rules { schedule: schedule.clone(), tolerate: table.tolerate, ..table.common_rules() };
        rules.holidays = table.holidays.days(self.folder)?;
        rules.learn = table.max_age.is_some_and(probe::MaxAge::is_usual).then_some(true);
        let probe = probe::of(table, &self.defaults.zone, self.folder)?;
        self.checks.insert(name.slug().into(), Check { name: name.clone(), schedule, probe });
        Ok(Declaration::of_check(name, rules))
    }

    fn credential(&mut self, table: Credential) -> Result<Declaration, Invalid> {
        let written = table.expires.as_datetime().map(ToString::to_string).or(table.expires.as_str().map(String::from));
        let at = written.and_then(|text| Time::read(&text, table.timezone.as_ref().unwrap_or(&self.defaults.zone)));
        let at = at.ok_or_else(|| Invalid::new("expires", "must be a date such as 2027-03-01"))?;
        let rules =
            Rules { expiry: Some(Expiry { at, warn: table.warn.unwrap_or(Span::days(14)) }), ..table.common_rules() };
        Ok(Declaration::of_check(table.name, rules))
    }

    /// In a circle, each subject would hold the other's alerts back for ever.
    pub fn check_parents(&self, warnings: &mut Vec<String>) -> Result<(), Invalid> {
        let parents_of = |slug: &str| {
            self.places.get(slug).map_or(&[][..], |(index, _)| &self.declarations[*index].rules.depends_on)
        };
        let mut parents = HashSet::new();
        for Declaration { name, rules, .. } in &self.declarations {
            let (mut seen, mut ahead): (HashSet<_>, Vec<_>) = (HashSet::new(), rules.depends_on.iter().collect());
            while let Some(ancestor) = ahead.pop() {
                if ancestor == name.slug() {
                    return Err(Invalid::new("depends_on", format!("leads back to \"{name}\""))
                        .within(&self.places[ancestor].1));
                }
                ahead.extend(parents_of(ancestor).iter().filter(|next| seen.insert(*next)));
            }
            for parent in &rules.depends_on {
                if parents.insert(parent.clone()) && !self.places.contains_key(parent) {
                    warnings.push(format!("\"{name}\" depends on {parent}, which this file does not define"));
                }
            }
        }
        Ok(())
    }
}
