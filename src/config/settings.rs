//! The configuration as a flat list, for comparing it with the variables or with a running agent's.

use toml::de::DeValue;

use super::routes::Routes;
use crate::domain::fingerprint;

/// One value, with its variables filled in. It may be secret.
pub struct Setting {
    /// Such as `route.slack.webhook_url`. The entries of a list share its key.
    pub key: String,
    pub value: String,
}

impl Setting {
    pub fn table(&self) -> &str {
        self.key.split('.').next().unwrap_or_default()
    }
}

/// Adds every value under `key` to `settings`.
pub fn flatten(key: &str, value: &DeValue, settings: &mut Vec<Setting>) {
    let value = match value {
        DeValue::Array(entries) => return entries.iter().for_each(|entry| flatten(key, entry.get_ref(), settings)),
        DeValue::Table(table) => {
            for (name, entry) in table.iter() {
                flatten(&format!("{key}.{}", name.get_ref()), entry.get_ref(), settings);
            }
            return;
        }
        DeValue::String(text) => text.trim().into(),
        other => format!("{other:?}"),
    };
    settings.push(Setting { key: key.into(), value });
}

/// A hash that is the same for two configurations only if their channels and routes are.
pub fn channels_fingerprint(settings: &[Setting], routes: &Routes) -> String {
    let is_channel = |table: &str| routes.destinations.values().any(|channel| channel.kind() == table);
    let of_channels = settings
        .iter()
        .filter(|setting| matches!(setting.table(), "route" | "escalation") || is_channel(setting.table()));
    fingerprint::digest(of_channels.map(|Setting { key, value }| format!("{key}={value:?}\n")).collect::<String>())
}
