//! Finding and parsing the file, and saying where in it a fault is without showing a secret.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use super::{file::File, secrets, variables::Variables};
use crate::domain::text;

pub(super) const SYSTEM_FILE: &str = "/etc/flowwatch/flowwatch.toml";

/// With no file, these variables are the configuration.
const FROM_ENVIRONMENT: &[(&str, &str)] = &[
    ("FLOWWATCH_LISTEN", "server.listen"),
    ("FLOWWATCH_SLACK_WEBHOOK_URL", "slack.webhook_url"),
    ("FLOWWATCH_SMTP_URL", "email.smtp_url"),
    ("FLOWWATCH_EMAIL_FROM", "email.from"),
    ("FLOWWATCH_EMAIL_TO", "email.to"),
    // These come last, since a heading takes in all that follows it.
    ("FLOWWATCH_N8N_URL", "[[n8n]]\nurl"),
    ("FLOWWATCH_N8N_API_KEY", "api_key"),
];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

impl Error {
    pub(super) fn in_file(path: &Path, cause: std::io::Error) -> Error {
        Error(format!("{}: {cause}", path.display()))
    }
}

/// A fault at a key, such as `monitor.2.every`.
#[derive(Debug)]
pub(super) struct Invalid {
    key: String,
    why: String,
}

impl Invalid {
    pub fn new(key: impl Into<String>, why: impl Into<String>) -> Invalid {
        Invalid { key: key.into(), why: why.into() }
    }

    /// For a fault that was found inside the table at `key`.
    pub fn within(self, key: impl std::fmt::Display) -> Invalid {
        Invalid { key: format!("{key}.{}", self.key).trim_end_matches('.').into(), ..self }
    }
}

/// Where the configuration comes from.
#[derive(Clone, Default)]
pub struct Place {
    pub file: Option<PathBuf>,
    pub environment: HashMap<String, String>,
}

impl Place {
    /// The file that is `named`, or else the first that exists in the usual places.
    pub fn find(named: Option<PathBuf>) -> Place {
        // A file that cannot be looked at is there to be complained about, not to be passed over.
        let usual = || {
            ["flowwatch.toml", SYSTEM_FILE]
                .map(PathBuf::from)
                .into_iter()
                .find(|path| path.try_exists().unwrap_or(true))
        };
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Place { file: named.or_else(usual), environment: variables.collect() }
    }

    /// What relative paths are relative to.
    pub(super) fn folder(&self) -> PathBuf {
        self.file.as_deref().and_then(Path::parent).map(Path::to_owned).unwrap_or_default()
    }
}

pub(super) struct Document<'a> {
    place: &'a Place,
    text: String,
}

/// A file as text. Bytes that are not text are refused, since a guess could change a name or a password.
pub(super) fn read_text(path: &Path) -> std::io::Result<String> {
    let text = text::decode(&fs::read(path)?).into_owned();
    match text.lines().position(|line| line.contains('\u{fffd}')) {
        Some(index) => Err(std::io::Error::other(format!("line {} is not UTF-8; save the file as UTF-8", index + 1))),
        None => Ok(text),
    }
}

impl<'a> Document<'a> {
    pub fn read(place: &'a Place) -> Result<Document<'a>, Error> {
        let is_set = |name: &str| place.environment.get(name).is_some_and(|value| !value.is_empty());
        let setting = |(name, key): &(&str, &str)| is_set(name).then(|| format!("{key} = \"${{{name}}}\"\n"));
        let text = match &place.file {
            Some(path) => read_text(path).map_err(|cause| Error::in_file(path, cause))?,
            None if is_set("FLOWWATCH_N8N_URL") != is_set("FLOWWATCH_N8N_API_KEY") => {
                return Err(Error("set both FLOWWATCH_N8N_URL and FLOWWATCH_N8N_API_KEY, or neither".into()));
            }
            None => FROM_ENVIRONMENT.iter().filter_map(setting).collect(),
        };
        Ok(Document { place, text })
    }

    /// The file, or `only` some of its tables, with variables filled in; and the secrets in it.
    pub fn parse(&self, only: Option<&[&str]>) -> Result<(File, Vec<String>), Error> {
        let mut table = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        if let Some(only) = only {
            *table.get_mut() = only.iter().filter_map(|key| table.get_mut().remove_entry(*key)).collect();
        }
        let (variables, mut secrets) = (Variables::new(self.place), Vec::new());
        for (key, value) in table.get_mut().iter_mut() {
            let key = key.get_ref().as_ref();
            fill(("", key), value.get_mut(), &variables, &mut secrets)
                .map_err(|invalid| self.blame(invalid.within(key)))?;
        }
        let file = serde_path_to_error::deserialize(Deserializer::from(table)).map_err(|error| {
            let key = error.path().to_string().replace('[', ".").replace(']', "");
            let message = error.inner().message();
            // serde reads a list as a struct's fields, and so blames the first entry.
            let is_repeated =
                key.split_once('.').is_some_and(|(_, rest)| rest == "0") && message.starts_with("invalid type: map");
            self.blame(Invalid::new(
                key,
                if is_repeated { "there is only one, so its heading has single [ ]".into() } else { reword(message) },
            ))
        })?;
        Ok((file, secrets))
    }

    /// The parser's own report would quote the line, secret and all.
    fn syntax_error(&self, error: &toml::de::Error) -> Error {
        let offset = self.text.floor_char_boundary(error.span().map_or(0, |span| span.start));
        let line = &self.text[self.text[..offset].rfind('\n').map_or(0, |at| at + 1)..];
        let key =
            line.split_once('=').filter(|(_, value)| !value.starts_with(['=', '\r', '\n'])).map(|(key, _)| key.trim());
        let key = key.filter(|key| key.chars().all(|c| c.is_ascii_lowercase() || "._".contains(c)));
        Error(format!(
            "{}: {}{}",
            self.at(offset),
            key.map(|key| format!("{key}: ")).unwrap_or_default(),
            error.message()
        ))
    }

    fn at(&self, offset: usize) -> String {
        let line = self.text[..offset].matches('\n').count() + 1;
        self.place
            .file
            .as_ref()
            .map_or("the FLOWWATCH_ variables".into(), |path| format!("{}, line {line}", path.display()))
    }

    /// Names the file, the line, the key and, unless it may be secret, the value as it is written.
    pub fn blame(&self, Invalid { key, why }: Invalid) -> Error {
        let root = DeTable::parse(&self.text).map(Spanned::into_inner).unwrap_or_default();
        let root = Spanned::new(0..0, DeValue::Table(root));
        let (mut nearest, mut found) = (&root, true);
        for step in key.split('.') {
            let child = step.parse::<usize>().ok().and_then(|index| nearest.get_ref().get(index));
            let child = child.or_else(|| nearest.get_ref().get(step)).filter(|_| found);
            (nearest, found) = (child.unwrap_or(nearest), child.is_some());
        }
        let names: Vec<_> = key.split('.').filter(|step| step.parse::<usize>().is_err()).collect();
        let written = self.text.get(nearest.span()).filter(|written| found && secrets::may_show(&names, written));
        let value = written.map(|written| format!(" = {}", text::cut(&text::one_line(written), 250)));
        Error(format!("{}: {}{}: {why}", self.at(nearest.span().start), names.join("."), value.unwrap_or_default()))
    }
}

/// Fills in the variables in every string under `value`, whose table and key are `at`.
fn fill(
    at: (&str, &str),
    value: &mut DeValue,
    variables: &Variables,
    secrets: &mut Vec<String>,
) -> Result<(), Invalid> {
    match value {
        DeValue::String(text) => {
            let mut filled_in = Vec::new();
            if text.contains("${") {
                *text = variables.fill(text, &mut filled_in).map_err(|why| Invalid::new("", why))?.into();
            }
            secrets.extend(secrets::in_setting(at, text, filled_in));
        }
        DeValue::Array(entries) => {
            for (index, entry) in entries.iter_mut().enumerate() {
                fill(at, entry.get_mut(), variables, secrets).map_err(|invalid| invalid.within(index))?;
            }
        }
        DeValue::Table(table) => {
            for (key, entry) in table.iter_mut() {
                let key = key.get_ref().as_ref();
                fill((at.1, key), entry.get_mut(), variables, secrets).map_err(|invalid| invalid.within(key))?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Puts serde's complaints in the file's terms, and takes out the values that they quote.
fn reword(message: &str) -> String {
    let expected = message.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
    if message.starts_with("unknown field") {
        return format!("unknown key; expected {}", expected.replace('`', ""));
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("the key {} is missing", key.replace('`', ""));
    }
    if !message.starts_with("invalid ") {
        return message.into();
    }
    let expected = match expected {
        _ if expected.starts_with("struct ") || expected == "a map" => "a table",
        "a sequence" => "a list in [ ], or for a table that can repeat, a heading in [[ ]]",
        "u32" | "u64" => "a whole number that is not negative",
        "f64" => "a number",
        "a boolean" => "true or false",
        other => other,
    };
    format!("must be {expected}")
}
