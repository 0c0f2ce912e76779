//! A monitor's rules come in layers. Each key is taken from the strongest layer that has it:
//!
//! 1. the monitor's own table in the file
//! 2. the dashboard, which includes the API and `flowwatch monitor set`
//! 3. what the job says of itself: a ping that registers, or the workflow in n8n
//! 4. `[[defaults]]`, where an earlier table is stronger than a later one
//!
//! `Layers::merge` is the one place where that happens. All that judges a monitor reads only the resulting `Rules`.

mod change;
mod export;
mod keys;
mod layer;
mod subject;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use self::{
    change::{Refusal, Registration},
    export::export,
    keys::{Group, Input, KEYS, Key},
    layer::{Fault, Layer, Patch, nested},
};
use super::{
    is_default,
    name::Patterns,
    polled::Link,
    rules::Rules,
    schedule::Schedule,
    time::{Span, Zone},
};

words! {
    /// Where a value comes from, strongest first.
    pub enum Source {
        File = "file",
        Dashboard = "dashboard",
        Ping = "ping",
        Defaults = "defaults",
    }
}

/// All that is said of one monitor in particular. It is stored with the monitor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layers {
    #[serde(skip_serializing_if = "is_default")]
    pub file: Layer,
    #[serde(skip_serializing_if = "is_default")]
    pub dashboard: Layer,
    #[serde(skip_serializing_if = "is_default")]
    pub ping: Layer,
    #[serde(skip_serializing_if = "is_default")]
    pub workflow: Option<Box<Workflow>>,
}

/// What a poll of n8n has found of the workflow that a monitor watches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub link: Link,
    pub is_active: bool,
    /// Its triggers' schedule, unless that cannot be known.
    pub schedule: Option<Schedule>,
    /// n8n chooses the second within the minute at which it runs.
    pub picks_second: bool,
    /// Its own tags and its instance's name. They are added to whatever `tags` says.
    pub tags: Vec<String>,
    /// The names of its nodes, to pick from.
    pub nodes: Vec<String>,
    /// Its instance's `learn`, which counts where no layer has that key.
    pub learn: Option<bool>,
    /// The zone of its learned week, where no layer has a `timezone`.
    pub zone: Option<Zone>,
    /// As in `Rules`.
    pub may_be_silent: bool,
}

/// What the configuration says of monitors in general.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Defaults {
    /// For cron lines that name none.
    pub zone: Zone,
    /// The file's path, for messages.
    pub file: String,
    /// The `[[defaults]]` tables.
    pub tables: Vec<(Patterns, Layer)>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub value: Value,
    pub source: Source,
}

/// The keys that are in force, by name.
pub type Settings = BTreeMap<&'static str, Setting>;

pub struct Merged {
    pub rules: Rules,
    pub settings: Settings,
}

/// The keys that only make sense together with the schedule that they came with.
const WITH_A_SCHEDULE: [&str; 4] = ["every", "cron", "timezone", "grace"];

impl Layers {
    /// The rules of the monitor with this name and slug.
    pub fn merge(&self, name: &str, slug: &str, defaults: &Defaults) -> Merged {
        let mut settings = Settings::new();
        self.fill(&mut settings, self.file.entries(), Source::File);
        self.fill(&mut settings, self.dashboard.entries(), Source::Dashboard);
        let mut registered = self.ping.entries();
        if !registered.is_empty() && self.file.has_schedule() {
            registered.retain(|name, _| !WITH_A_SCHEDULE.contains(&name.as_str()));
        }
        self.fill(&mut settings, registered, Source::Ping);

        // Tags are settled first, so that every table is matched against the same ones.
        let matching = |tags: &[String]| -> Vec<_> {
            let matches = |patterns: &Patterns| patterns.0.iter().any(|pattern| pattern.matches(name, slug, tags));
            defaults.tables.iter().filter(|(patterns, _)| matches(patterns)).map(|(_, layer)| layer.entries()).collect()
        };
        for mut entries in matching(&self.tags(&settings)) {
            entries.retain(|name, _| name == "tags");
            self.fill(&mut settings, entries, Source::Defaults);
        }
        for entries in matching(&self.tags(&settings)) {
            self.fill(&mut settings, entries, Source::Defaults);
        }
        Merged { rules: self.rules(&settings, slug, &defaults.zone), settings }
    }

    /// Adds what a weaker layer has to say that neither repeats nor contradicts the stronger ones.
    fn fill(&self, settings: &mut Settings, mut entries: BTreeMap<String, Value>, source: Source) {
        let has_own_schedule = self.workflow.as_ref().is_some_and(|found| found.schedule != Some(Schedule::None));
        for key in KEYS {
            let Some(value) = entries.remove(key.name) else { continue };
            let number = |name| settings.get(name).and_then(|setting: &Setting| setting.value.as_u64());
            let is_overruled = match key.name {
                "expect.min" => number("expect.max").is_some_and(|max| value.as_u64() > Some(max)),
                "expect.max" => number("expect.min") > value.as_u64(),
                _ => key.rival().is_some_and(|rival| {
                    settings.contains_key(rival) || (has_own_schedule && source > Source::Dashboard)
                }),
            };
            if !is_overruled && (self.workflow.is_some() || !key.needs_n8n) {
                settings.entry(key.name).or_insert(Setting { value, source });
            }
        }
    }

    fn tags(&self, settings: &Settings) -> Vec<String> {
        let mut tags: Vec<String> = value_of(settings, "tags").unwrap_or_default();
        if let Some(workflow) = &self.workflow {
            tags.extend(workflow.tags.iter().cloned());
            tags.sort();
            tags.dedup();
        }
        tags
    }

    fn rules(&self, settings: &Settings, slug: &str, zone: &Zone) -> Rules {
        // `Rules` has a field for each key, but for `every` and `cron`. A stored value that it can no longer
        // read costs only that key.
        let own_fields = KEYS.iter().filter(|key| key.rival().is_none());
        let values =
            own_fields.filter_map(|key| Some((key.name, key.check(settings.get(key.name)?.value.clone()).ok()?)));
        let mut rules: Rules = serde_json::from_value(nested(values)).unwrap_or_default();
        rules.schedule = schedule_in(settings, zone);
        rules.tags = self.tags(settings);
        // `[[defaults]]` may well match the very monitor that all the others depend on.
        rules.depends_on.retain(|parent| parent != slug);
        if let Some(workflow) = &self.workflow {
            workflow.complete(&mut rules);
        }
        rules
    }

    /// Whether a person has given this very monitor a schedule.
    pub fn has_written_schedule(&self) -> bool {
        self.file.has_schedule() || self.dashboard.has_schedule()
    }
}

fn value_of<T: DeserializeOwned>(settings: &Settings, name: &str) -> Option<T> {
    T::deserialize(&settings.get(name)?.value).ok()
}

fn schedule_in(settings: &Settings, zone: &Zone) -> Schedule {
    let zone = value_of(settings, "timezone").unwrap_or_else(|| zone.clone());
    Schedule::new(value_of(settings, "every"), value_of(settings, "cron"), &zone).unwrap_or_default()
}

impl Workflow {
    /// n8n may start a run this late without anything being wrong.
    const LEAST_GRACE: Span = Span::mins(2);

    fn complete(&self, rules: &mut Rules) {
        rules.n8n = Some(Box::new(self.link.clone()));
        rules.learn = rules.learn.or(self.learn);
        rules.timezone = rules.timezone.take().or_else(|| self.zone.clone());
        rules.may_be_silent = self.may_be_silent;
        if !self.is_active {
            rules.schedule = Schedule::None;
        } else if rules.schedule == Schedule::None {
            rules.schedule = self.schedule.clone().unwrap_or_default();
        }
        rules.grace = Workflow::grace(&rules.schedule, rules.grace, self.picks_second);
    }

    /// The grace that a workflow's `schedule` gets, where a key has `set` one or not.
    pub fn grace(schedule: &Schedule, set: Option<Span>, picks_second: bool) -> Option<Span> {
        match set {
            Some(short) if short < Self::LEAST_GRACE && picks_second => Some(Span(short.0 + Span::mins(1).0)),
            Some(set) => Some(set),
            None => schedule.default_grace().map(|grace| grace.max(Self::LEAST_GRACE)),
        }
    }
}
