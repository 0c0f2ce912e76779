//! The `[[n8n]]` tables, and the monitors that tune their workflows.

use std::path::PathBuf;

use serde::Deserialize;

use super::{
    document::Invalid,
    recovery::{self, Recovery},
    subjects::Watched,
};
use crate::{
    domain::{
        class::Class,
        name::{self, MAX_NAME, Name, Pattern},
        rules::{Expiry, Rules},
        schedule::Schedule,
        secret::Secret,
        subject::Declaration,
        text,
        time::{Span, Zone},
    },
    n8n::{api::Api, fetch::Cache, workflow::Workflow},
    outbound::{Address, Authorities, Headers},
};

/// An instance is unreachable from the poll after this many have failed in a row.
const FAILED_POLLS: u32 = 2;
const EVERY: Span = Span::secs(10);
/// At the default pace it takes a minute of failed polls, so that a restart of n8n raises no alert.
const FAILED_POLLS_BY_DEFAULT: u32 = 6;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    name: Option<Name>,
    url: Address,
    api_key: Secret,
    editor_url: Option<Address>,
    #[serde(default)]
    headers: Headers,
    ca_file: Option<PathBuf>,
    every: Option<Span>,
    timezone: Option<Zone>,
    learn: Option<bool>,
    #[serde(default, deserialize_with = "name::one_or_many")]
    ignore: Vec<Pattern>,
    webhook_url: Option<Address>,
    #[serde(default)]
    read_only: bool,
    dead_letters: Option<bool>,
    #[serde(default, deserialize_with = "recovery::classes")]
    auto: Option<Vec<Class>>,
    max_attempts: Option<u32>,
    backoff: Option<Span>,
}

/// A monitor's `n8n` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    instance: Option<Name>,
    workflow: Option<String>,
    dead_letters: Option<bool>,
    #[serde(default, deserialize_with = "recovery::classes")]
    auto: Option<Vec<Class>>,
    max_attempts: Option<u32>,
    backoff: Option<Span>,
    #[serde(default)]
    replay_headers: Headers,
}

#[derive(Debug)]
pub struct Instance {
    pub name: Name,
    pub api: Api,
    pub every: Span,
    pub timezone: Option<Zone>,
    /// For the workflows whose monitors do not say.
    pub learn: Option<bool>,
    ignore: Vec<Pattern>,
    pub tunings: Vec<Tuning>,
    pub read_only: bool,
    pub(super) recovery: Recovery,
    /// It lives here so that a new configuration starts with none.
    pub cache: tokio::sync::Mutex<Cache>,
}

#[derive(Debug)]
pub struct Tuning {
    /// Its name or id.
    pub workflow: String,
    pub(super) recovery: Recovery,
    pub monitor: Declaration,
}

impl Instance {
    pub fn ignores(&self, workflow: &Workflow) -> bool {
        let name = &workflow.name;
        self.ignore.iter().any(|pattern| pattern.matches(name.as_str(), name.slug(), &workflow.tags))
    }
}

/// Each instance is also a check, whose value is its number of active workflows. A key that expires is a credential.
pub(super) fn instances(tables: Vec<Table>, watched: &mut Watched) -> Result<Vec<Instance>, Invalid> {
    let mut instances = Vec::new();
    for (index, table) in tables.into_iter().enumerate() {
        let key = format!("n8n.{index}");
        super::at_least_a_second(table.every, &format!("{key}.every"))?;
        let named = |text: &str| text.parse::<Name>().map_err(|why| Invalid::new("name", why).within(&key));
        let name = table.name.map_or_else(|| named("n8n"), Ok)?;
        let every = table.every.unwrap_or(EVERY);
        let tolerate = if table.every.is_some() { FAILED_POLLS } else { FAILED_POLLS_BY_DEFAULT };
        let mut api = Api::new(&table.url, table.editor_url.as_ref(), &table.api_key)
            .map_err(|why| Invalid::new("api_key", why).within(&key))?;
        api.headers = table.headers;
        api.webhook_url = table.webhook_url;
        if let Some(path) = &table.ca_file {
            api.authorities = Authorities::read(&watched.folder.join(path))
                .map_err(|why| Invalid::new("ca_file", why).within(&key))?;
        }
        let tagged = Rules { tags: vec![name.to_string()], ..Rules::default() };
        let rules = Rules { schedule: Schedule::Every(every), tolerate, ..tagged.clone() };
        watched.declare(key.clone(), Declaration::of_check(name.clone(), rules))?;
        if let Some(at) = api.key_expires_at() {
            let name = named(&format!("{} API key", text::cut(name.as_str(), MAX_NAME - 8)))?;
            let rules = Rules { expiry: Some(Expiry { at, warn: Span::days(14) }), ..tagged };
            watched.declare(key, Declaration::of_check(name, rules))?;
        }
        let Table { timezone, learn, ignore, read_only, dead_letters, auto, max_attempts, backoff, .. } = table;
        let recovery = Recovery { dead_letters, auto, max_attempts, backoff, ..Recovery::default() };
        let recovery = recovery.checked(read_only).map_err(|invalid| invalid.within(format!("n8n.{index}")))?;
        instances.push(Instance {
            name,
            api,
            every,
            timezone,
            learn,
            ignore,
            tunings: Vec::new(),
            read_only,
            recovery,
            cache: Default::default(),
        });
    }
    Ok(instances)
}

/// Moves each monitor that tunes a workflow to its instance: it exists only once a poll has found that workflow.
pub(super) fn tune(instances: &mut [Instance], watched: &mut Watched) -> Result<(), Invalid> {
    let tunes = |each: &mut Declaration| watched.chosen.contains_key(each.name.slug());
    for monitor in watched.declarations.extract_if(.., tunes).collect::<Vec<_>>() {
        let Some(choice) = watched.chosen.remove(monitor.name.slug()) else { continue };
        let invalid = |key, why: String| Invalid::new(key, why).within(watched.key_of(monitor.name.slug()));
        let names = instances.iter().map(|instance| instance.name.as_str()).collect::<Vec<_>>().join(", ");
        let instance = match (&choice.instance, &mut *instances) {
            (_, []) => return Err(invalid("n8n", "needs an [[n8n]] table".into())),
            (None, [only]) => Some(only),
            (name, all) => all.iter_mut().find(|each| Some(each.name.slug()) == name.as_ref().map(Name::slug)),
        };
        let instance = instance.ok_or_else(|| invalid("n8n.instance", format!("must be one of {names}")))?;
        let workflow = choice.workflow.map_or_else(|| monitor.name.to_string(), |workflow| workflow.trim().into());
        if let Some(other) = instance.tunings.iter().find(|other| other.workflow == workflow) {
            return Err(invalid("n8n.workflow", format!("\"{}\" tunes the same workflow", other.monitor.name)));
        }
        let Choice { dead_letters, auto, max_attempts, backoff, replay_headers, .. } = choice;
        let recovery = Recovery { dead_letters, auto, max_attempts, backoff, replay_headers };
        let key = format!("{}.n8n", watched.key_of(monitor.name.slug()));
        let recovery = recovery.checked(instance.read_only).map_err(|invalid| invalid.within(key))?;
        instance.tunings.push(Tuning { workflow, recovery, monitor });
    }
    Ok(())
}
