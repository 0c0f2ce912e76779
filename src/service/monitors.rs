//! Tuning without a file: adding monitors, changing their keys, deleting them, and exporting all that.

use super::{
    App, Error, Result,
    ledger::{Ledger, Slot},
};
use crate::{
    config::Config,
    domain::{
        layers::{self, Fault, Layer, Patch, Refusal},
        name::{self, Name},
        subject::{Origin, State, Subject, Type},
    },
    store::subjects::Walk,
};

impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        Error::Invalid(fault.to_string())
    }
}

async fn watched(ledger: &mut Ledger<'_>, slug: &str) -> Result<Slot> {
    let monitor = ledger.tx.subject(Type::Monitor, slug).await?.filter(Subject::is_watched);
    Ok(ledger.admit(monitor.ok_or_else(|| Error::no_such("monitor", slug))?))
}

/// Adds a monitor that a job will ping. It takes over the errors and letters that already bear its name.
pub async fn add(app: &App, name: &Name, keys: &Patch) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let config = ledger.config.clone();
    if config.masker.mask(name.as_str()) != name.as_str() || name::is_uuid(name.slug()) {
        return Err(Error::Invalid("name: looks like a secret or a UUID; choose another".into()));
    }
    let slot = ledger.workflow(name).await?;
    let is_awaited =
        config.n8n.iter().flat_map(|instance| &instance.tunings).any(|it| it.monitor.name.slug() == name.slug());
    if ledger[slot].is_watched() || is_awaited {
        return Err(Error::Conflict(format!("there is a monitor {} already", name.slug())));
    }
    let monitor = &mut ledger[slot];
    monitor.name = name.to_string();
    monitor.origin = Origin::Dashboard;
    monitor.layers.dashboard = Layer::default();
    apply(&mut ledger, slot, keys).await?;
    ledger.commit().await
}

/// Makes the change that `decide` chooses on seeing the dashboard's layer, which nobody else can change in between.
pub async fn change(app: &App, slug: &str, decide: impl FnOnce(&Layer) -> Result<Patch>) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let slot = watched(&mut ledger, slug).await?;
    if !ledger[slot].has_layers() {
        return Err(Error::Conflict(format!("{slug} can be changed once its n8n has answered a poll")));
    }
    let patch = decide(&ledger[slot].layers.dashboard)?;
    apply(&mut ledger, slot, &patch).await?;
    ledger.commit().await
}

async fn apply(ledger: &mut Ledger<'_>, slot: Slot, patch: &Patch) -> Result<()> {
    for (key, value) in &patch.0 {
        let text = value.as_ref().map(|value| key.text_of(value)).unwrap_or_default();
        if ledger.config.masker.mask(&text) != text {
            return Err(Fault::new(key.name, "looks like a secret, and those stay in the file").into());
        }
    }
    let defaults = ledger.tx.applied_defaults().await?;
    let monitor = &ledger[slot];
    let layers =
        monitor.layers.patched(patch, &monitor.name, &monitor.slug, &defaults).map_err(|refusal| match refusal {
            Refusal::Invalid(fault) => fault.into(),
            Refusal::SetInFile(key) => {
                Error::Conflict(format!("{key} is set by the monitor's table in {}; change it there", defaults.file))
            }
        })?;
    ledger[slot].layers = layers;
    ledger.merge_layers(slot, &defaults);
    if patch.keys_set().any(|key| key.name == "depends_on") {
        check_parents(ledger, slot).await?;
    }
    Ok(())
}

/// A mistyped parent would hold nothing back, and nobody would know.
async fn check_parents(ledger: &mut Ledger<'_>, slot: Slot) -> Result<()> {
    let Subject { slug, name, rules, .. } = ledger[slot].clone();
    for parent in &rules.depends_on {
        if !ledger.is_watched(parent).await? {
            return Err(Fault::new("depends_on", format!("there is no monitor or check {parent}")).into());
        }
        if ledger.depends_on(parent, &slug).await? {
            return Err(Fault::new("depends_on", format!("leads back to \"{name}\"")).into());
        }
    }
    Ok(())
}

/// Removes a monitor that no file defines, with its runs, figures and settings. Its errors and dead letters stay.
pub async fn delete(app: &App, slug: &str) -> Result<()> {
    let mut ledger = Ledger::begin(app).await?;
    let slot = watched(&mut ledger, slug).await?;
    let file = ledger.tx.applied_defaults().await?.file;
    let why_not = match ledger[slot].origin {
        Origin::File => Some(format!("{slug} is defined in {file}; remove it there, or pause it")),
        Origin::N8n => Some(format!("{slug} would be found in n8n again; pause it, archive it, or add it to ignore")),
        _ => None,
    };
    if let Some(why) = why_not {
        return Err(Error::Conflict(why));
    }
    ledger.retire(slot, "It was deleted");
    let monitor = &mut ledger[slot];
    monitor.layers.dashboard = Layer::default();
    monitor.state = State { told: std::mem::take(&mut monitor.state.told), ..State::default() };
    let id = monitor.id;
    ledger.tx.forget_history(id).await?;
    ledger.commit().await
}

/// All that the dashboard has set, as tables for the file, by slug.
pub async fn export(app: &App) -> Result<String> {
    if crate::store::scope::is_confined() {
        return Ok(String::new());
    }
    let config = app.config();
    let mut db = app.store.read().await?;
    let mut walk = Walk::default();
    let mut tables = Vec::new();
    while let Some(subjects) = db.more_tuned_subjects(&mut walk).await? {
        let table = |monitor: Subject| Some((layers::export(&monitor, has_table(&config, &monitor))?, monitor.slug));
        tables.extend(subjects.into_iter().filter_map(table));
    }
    tables.sort_by(|(_, one), (_, other)| one.cmp(other));
    Ok(tables.into_iter().map(|(table, _)| table).collect::<Vec<_>>().join("\n"))
}

fn has_table(config: &Config, monitor: &Subject) -> bool {
    let instance = monitor.rules.n8n.as_ref().and_then(|link| config.instance(&link.instance));
    let tunings = instance.map_or(&[][..], |instance| &instance.tunings);
    monitor.origin == Origin::File || tunings.iter().any(|tuning| tuning.monitor.name.slug() == monitor.slug)
}
