//! The dashboard's settings as TOML, to be kept in version control or moved into the file.

use std::fmt::Write;

use serde_json::Value;

use super::KEYS;
use crate::domain::{
    name::Name,
    subject::{Origin, Subject},
};

/// The `[[monitor]]` table of what the dashboard has set for a monitor. Nothing, if it has had no part in it.
pub fn export(monitor: &Subject, has_table_in_file: bool) -> Option<String> {
    let entries = monitor.layers.dashboard.entries();
    if !monitor.is_watched() || (entries.is_empty() && monitor.origin != Origin::Dashboard) {
        return None;
    }
    let mut table = String::new();
    if has_table_in_file {
        table += "# The file has a table for this monitor already. Add these keys to that one.\n";
    }
    // Two workflows may share a name, and then only the slugs tell their monitors apart.
    let has_own_slug = monitor.name.parse().is_ok_and(|name: Name| name.slug() == monitor.slug);
    let name = if has_own_slug { &monitor.name } else { &monitor.slug };
    writeln!(table, "[[monitor]]\nname = {}", string(name)).ok();
    if let Some(link) = &monitor.rules.n8n {
        let instance = string(link.instance.as_str());
        writeln!(table, "n8n = {{ instance = {instance}, workflow = {} }}", string(&link.workflow_id)).ok();
    }
    for (name, value) in KEYS.iter().filter_map(|key| Some((key.name, entries.get(key.name)?))) {
        writeln!(table, "{name} = {}", toml_of(value)).ok();
    }
    Some(table)
}

/// The file would take a `${` for the start of a variable.
fn string(text: &str) -> String {
    toml::Value::from(text.replace("${", "$${")).to_string()
}

fn toml_of(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(parts) => format!("[{}]", parts.iter().map(toml_of).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}
