//! The `FLOWWATCH_` variables, which stand for the settings that the file leaves out.

use super::{
    document::{Error, Place},
    settings::Setting,
    variables::Variables,
};

/// A variable, and the setting that it stands for.
pub struct Shortcut {
    pub variable: &'static str,
    pub table: &'static str,
    pub key: &'static str,
    /// The name under which `flowwatch init` keeps the value in `flowwatch.env`, if it may hold a secret.
    pub kept_as: Option<&'static str>,
}

const fn plain(variable: &'static str, table: &'static str, key: &'static str) -> Shortcut {
    Shortcut { variable, table, key, kept_as: None }
}

const fn secret(variable: &'static str, table: &'static str, key: &'static str, name: &'static str) -> Shortcut {
    Shortcut { variable, table, key, kept_as: Some(name) }
}

/// Those of one table stand together, and all of them are needed for it.
const SHORTCUTS: &[Shortcut] = &[
    plain("FLOWWATCH_LISTEN", "server", "listen"),
    secret("FLOWWATCH_SLACK_WEBHOOK_URL", "slack", "webhook_url", "SLACK_WEBHOOK_URL"),
    secret("FLOWWATCH_SMTP_URL", "email", "smtp_url", "SMTP_URL"),
    plain("FLOWWATCH_EMAIL_FROM", "email", "from"),
    plain("FLOWWATCH_EMAIL_TO", "email", "to"),
    secret("FLOWWATCH_N8N_URL", "n8n", "url", "N8N_URL"),
    secret("FLOWWATCH_N8N_API_KEY", "n8n", "api_key", "N8N_API_KEY"),
];

impl Shortcut {
    /// The heading of its table.
    pub fn heading(&self) -> String {
        if self.table == "n8n" { "[[n8n]]".into() } else { format!("[{}]", self.table) }
    }
}

fn by_table() -> impl Iterator<Item = &'static [Shortcut]> {
    SHORTCUTS.chunk_by(|one, next| one.table == next.table)
}

/// What is missing, if only some of a table's variables are set.
fn incomplete(table: &[Shortcut], variables: &Variables) -> Option<String> {
    let set = table.iter().filter(|shortcut| variables.get(shortcut.variable).is_some()).count();
    let names: Vec<_> = table.iter().map(|shortcut| shortcut.variable).collect();
    match names[..] {
        _ if set == 0 || set == table.len() => None,
        [one, other] => Some(format!("set both {one} and {other}, or neither")),
        _ => Some(format!("set all of {}, or none", names.join(", "))),
    }
}

/// Refuses a table of which only some variables are set.
pub(super) fn check_complete(variables: &Variables) -> Result<(), Error> {
    by_table().find_map(|table| incomplete(table, variables)).map_or(Ok(()), |why| Err(Error(why)))
}

/// The variables that are set, with their values, one table's after another's.
pub fn shortcuts_in_use(place: &Place) -> Result<Vec<(&'static Shortcut, String)>, Error> {
    let variables = Variables::new(place);
    check_complete(&variables)?;
    Ok(SHORTCUTS.iter().filter_map(|shortcut| Some((shortcut, variables.get(shortcut.variable)?.into()))).collect())
}

/// The tables that the variables stand for, in TOML. A variable that the `file` itself uses is left to it.
pub(super) fn as_toml(variables: &Variables, file: &str) -> String {
    let is_free = |shortcut: &Shortcut| variables.get(shortcut.variable).is_some() && !is_used_in(file, shortcut);
    let mut toml = String::new();
    for table in by_table().filter(|table| table.iter().all(is_free)) {
        toml += &format!("{}\n", table[0].heading());
        for Shortcut { key, variable, .. } in table {
            toml += &format!("{key} = \"${{{variable}}}\"\n");
        }
    }
    toml
}

fn is_used_in(file: &str, shortcut: &Shortcut) -> bool {
    let reference = format!("${{{}", shortcut.variable);
    file.lines().any(|line| line.contains(&reference) && !line.trim_start().starts_with('#'))
}

/// A warning for each variable that is set, and whose value is not among the `settings` in force.
pub(super) fn warnings(variables: &Variables, file: &str, settings: &[Setting]) -> Vec<String> {
    let mut warnings = Vec::new();
    for table in by_table() {
        for shortcut in table.iter().filter(|shortcut| !is_used_in(file, shortcut)) {
            let Some(value) = variables.get(shortcut.variable) else { continue };
            let key = format!("{}.{}", shortcut.table, shortcut.key);
            if settings.iter().any(|setting| setting.key == key && setting.value == value) {
                continue;
            }
            let why = if settings.iter().any(|setting| setting.table() == shortcut.table) {
                format!("the file's {} overrules it", shortcut.heading())
            } else {
                incomplete(table, variables).unwrap_or_else(|| format!("the file has no {}", shortcut.heading()))
            };
            warnings.push(format!("{} is ignored: {why}", shortcut.variable));
        }
    }
    warnings
}
