//! The two layers that change while flowwatch runs: the dashboard's, and what a ping registers.

use super::{Defaults, Fault, Input, Layer, Layers, Patch, WITH_A_SCHEDULE, keys::MAX_LISTED};
use crate::domain::text;

/// Why a change to the dashboard's layer is not made.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The monitor's own table sets this key, so the change would have no effect.
    SetInFile(&'static str),
    Invalid(Fault),
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Refusal {
        Refusal::Invalid(fault)
    }
}

impl Layers {
    /// The layers after a person's change to the monitor with this name and slug. Every key that it sets takes effect.
    pub fn patched(&self, patch: &Patch, name: &str, slug: &str, defaults: &Defaults) -> Result<Layers, Refusal> {
        let own = self.dashboard.entries();
        for (key, value) in &patch.0 {
            // What the dashboard set before the file took over can still be cleared away.
            let is_clearing = value.is_none() && own.contains_key(key.name);
            let file_has_it =
                if value.is_some() { self.file.decides(key) } else { self.file.entries().contains_key(key.name) };
            if file_has_it && !is_clearing {
                return Err(Refusal::SetInFile(key.name));
            }
            let Some(value) = value else { continue };
            if value.as_array().is_some_and(|list| list.len() > MAX_LISTED) {
                return Err(Fault::new(key.name, format!("must have at most {MAX_LISTED} entries")).into());
            }
            match &self.workflow {
                None if key.needs_n8n => return Err(Fault::new(key.name, "is only for a workflow in n8n").into()),
                Some(workflow) if key.input == Input::Node && !workflow.nodes.iter().any(|node| value == node) => {
                    let nodes = text::first_of(workflow.nodes.iter().cloned(), 20, workflow.nodes.len()).join(", ");
                    return Err(Fault::new(key.name, format!("must be one of the workflow's nodes: {nodes}")).into());
                }
                _ => {}
            }
        }
        let layers = Layers { dashboard: self.dashboard.changed(patch)?, ..self.clone() };
        let settings = layers.merge(name, slug, defaults).settings;
        match patch.keys_set().find(|key| !settings.contains_key(key.name)) {
            Some(key) => {
                Err(Fault::new(key.name, "contradicts the monitor's table in the file, so no run could pass").into())
            }
            None => Ok(layers.without_idle_resume(name, slug, defaults)),
        }
    }

    /// Resuming leaves no key behind, unless that is needed to overrule `[[defaults]]`.
    fn without_idle_resume(self, name: &str, slug: &str, defaults: &Defaults) -> Layers {
        let mut entries = self.dashboard.entries();
        if entries.remove("paused") != Some(false.into()) {
            return self;
        }
        let without = Layers { dashboard: Layer::of(&entries), ..self.clone() };
        if without.merge(name, slug, defaults).rules.paused { self } else { without }
    }
}

/// What a ping says of its monitor.
#[derive(Clone, Debug, PartialEq)]
pub struct Registration {
    /// Any of `every`, `cron`, `timezone`, `grace` and `tags`.
    pub keys: Layer,
    /// Whether it has `every` or `cron`. With neither, it is `create=1` or it only brings tags.
    pub has_schedule: bool,
    /// Whether it makes a monitor where there is none.
    pub creates: bool,
}

impl Registration {
    /// The layer of a monitor that this ping makes. With no schedule it is daily, unless `[[defaults]]` give it one.
    pub fn first_layer(&self, name: &str, slug: &str, defaults: &Defaults) -> Layer {
        let merged = Layers { ping: self.keys.clone(), ..Layers::default() }.merge(name, slug, defaults);
        let mut entries = self.keys.entries();
        if !merged.settings.contains_key("every") && !merged.settings.contains_key("cron") {
            entries.insert("every".into(), "1d".into());
        }
        Layer::of(&entries)
    }

    /// The layer that replaces `before`, if this ping changes it. Tags that it leaves out are kept, and so is the
    /// grace of a schedule that stays the same.
    pub fn next_layer(&self, before: &Layer) -> Option<Layer> {
        if self.keys == *before {
            return None;
        }
        let mut entries = before.entries();
        let mut asked = self.keys.entries();
        let is_same_schedule = ["every", "cron"].iter().all(|name| entries.get(*name) == asked.get(*name));
        if !self.has_schedule {
            asked.retain(|name, _| !WITH_A_SCHEDULE.contains(&name.as_str()));
        } else if is_same_schedule {
            entries.remove("timezone");
        } else {
            entries.retain(|name, _| !WITH_A_SCHEDULE.contains(&name.as_str()));
        }
        entries.append(&mut asked);
        Some(Layer::of(&entries)).filter(|after| after != before)
    }
}
