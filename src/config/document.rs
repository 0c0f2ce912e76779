//! Finding and parsing the file, and saying where in it a fault is without showing a secret.

use std::{
    collections::HashMap,
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use super::{
    environment,
    file::File,
    secrets,
    settings::{self, Setting},
    variables::Variables,
};
use crate::domain::{serde_text::reword, text};

pub(super) const SYSTEM_FILE: &str = "/etc/flowwatch/flowwatch.toml";

/// There can be thousands of these tables, and nothing compares their settings.
const NOT_LISTED: [&str; 4] = ["monitor", "check", "credential", "replay"];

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

    /// This place or, if it has no file, the one that has since been created in a usual place.
    pub fn found_again(&self) -> Place {
        Place { file: Place::find(self.file.clone()).file, environment: self.environment.clone() }
    }

    /// `flowwatch.env`, which need not exist.
    pub fn variables_file(&self) -> PathBuf {
        self.folder().join("flowwatch.env")
    }

    /// What relative paths are relative to.
    pub(super) fn folder(&self) -> PathBuf {
        self.file.as_deref().and_then(Path::parent).map(Path::to_owned).unwrap_or_default()
    }
}

pub(super) struct Document<'a> {
    place: &'a Place,
    variables: Variables<'a>,
    /// Empty if there is no file.
    text: String,
    /// The tables that the `FLOWWATCH_` variables stand for, in TOML.
    implied: String,
}

pub(super) struct Parsed {
    pub file: File,
    pub secrets: Vec<String>,
    pub settings: Vec<Setting>,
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
        let variables = Variables::new(place);
        let text = match &place.file {
            Some(path) => read_text(path).map_err(|cause| Error::in_file(path, cause))?,
            None => environment::check_complete(&variables).map(|()| String::new())?,
        };
        let implied = environment::as_toml(&variables, &text);
        Ok(Document { place, variables, text, implied })
    }

    /// Names the variables that are set and have no effect. It fails if `flowwatch.env` may hide some.
    pub fn ignored_variables(&self, settings: &[Setting]) -> Result<Vec<String>, Error> {
        self.variables.check_file().map_err(Error)?;
        Ok(environment::warnings(&self.variables, &self.text, settings))
    }

    /// The file's tables, and those of the variables that it leaves out.
    fn tables(&self) -> Result<Spanned<DeTable<'_>>, Error> {
        let mut tables = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        let implied = DeTable::parse(&self.implied).map_err(|error| Error(error.message().into()))?;
        for (name, table) in implied.into_inner() {
            match (tables.get_mut().get_mut(&name).map(Spanned::get_mut), table.get_ref()) {
                (None, _) => drop(tables.get_mut().insert(name, table)),
                // Its keys have nothing to do with each other, so it is the one table that is merged.
                (Some(DeValue::Table(written)), DeValue::Table(keys)) if name.get_ref() == "server" => {
                    for (key, value) in keys.iter() {
                        written.entry(key.clone()).or_insert(value.clone());
                    }
                }
                (Some(_), _) => {}
            }
        }
        Ok(tables)
    }

    /// The file, or `only` some of its tables, with variables filled in.
    pub fn parse(&self, only: Option<&[&str]>) -> Result<Parsed, Error> {
        let mut table = self.tables()?;
        if let Some(only) = only {
            *table.get_mut() = only.iter().filter_map(|key| table.get_mut().remove_entry(*key)).collect();
        }
        let mut secrets = Vec::new();
        let mut settings = Vec::new();
        for (key, value) in table.get_mut().iter_mut() {
            let key = key.get_ref().as_ref();
            fill(("", key), value.get_mut(), &self.variables, &mut secrets)
                .map_err(|invalid| self.blame(invalid.within(key)))?;
            if !NOT_LISTED.contains(&key) {
                settings::flatten(key, value.get_ref(), &mut settings);
            }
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
        Ok(Parsed { file, secrets, settings })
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
        let in_file = Nearest::to(&key, &self.text);
        let in_variables = Nearest::to(&key, &self.implied);
        let (nearest, source, place) = if in_variables.steps > in_file.steps && self.takes_variables(&key) {
            (in_variables, &self.implied, "the FLOWWATCH_ variables".into())
        } else {
            let place = self.at(in_file.span.start);
            (in_file, &self.text, place)
        };
        let found = nearest.steps == key.split('.').count();
        let names: Vec<_> = key.split('.').filter(|step| step.parse::<usize>().is_err()).collect();
        let written = source.get(nearest.span).filter(|written| found && secrets::may_show(&names, written));
        let value = written.map(|written| format!(" = {}", text::cut(&text::one_line(written), 250)));
        Error(format!("{place}: {}{}: {why}", names.join("."), value.unwrap_or_default()))
    }

    /// Whether the file leaves the table of this key to the variables.
    fn takes_variables(&self, key: &str) -> bool {
        key.starts_with("server.") || Nearest::to(key, &self.text).steps == 0
    }
}

/// The value that a key such as `monitor.2.every` leads to, or the last that is there on the way to it.
struct Nearest {
    span: Range<usize>,
    /// How many of the key's parts were found.
    steps: usize,
}

impl Nearest {
    fn to(key: &str, toml: &str) -> Nearest {
        let root = DeTable::parse(toml).map(Spanned::into_inner).unwrap_or_default();
        let root = Spanned::new(0..0, DeValue::Table(root));
        let mut value = &root;
        let mut steps = 0;
        for step in key.split('.') {
            let entry = step.parse::<usize>().ok().and_then(|index| value.get_ref().get(index));
            let Some(child) = entry.or_else(|| value.get_ref().get(step)) else { break };
            value = child;
            steps += 1;
        }
        Nearest { span: value.span(), steps }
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
