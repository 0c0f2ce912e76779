//! `${NAME}`, `${NAME:-default}` and `${file:PATH}` in the configuration's strings.

use std::{cell::OnceCell, collections::HashMap, fs::File, io::ErrorKind, path::Path};

use super::document::{Place, read_text};

pub struct Variables<'a> {
    place: &'a Place,
    /// `flowwatch.env` is read only when the environment lacks a name.
    beside: OnceCell<Result<HashMap<String, String>, String>>,
}

impl<'a> Variables<'a> {
    pub fn new(place: &'a Place) -> Variables<'a> {
        Variables { place, beside: OnceCell::new() }
    }

    /// `text` with its variables filled in. Their values are added to `filled_in`.
    pub fn fill(&self, mut text: &str, filled_in: &mut Vec<String>) -> Result<String, String> {
        let mut out = String::new();
        while let Some((before, after)) = text.split_once("${") {
            out += before;
            if before.ends_with('$') {
                out.push('{');
                text = after;
                continue;
            }
            let (variable, rest) = after.split_once('}').ok_or("a ${ has no closing }; write $${ for a literal ${")?;
            let value = self.value(variable)?;
            out += &value;
            filled_in.push(value);
            text = rest;
        }
        Ok(out + text)
    }

    /// The value of a variable that need not be set. An empty one is not set.
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.place.environment.get(name).or_else(|| self.beside().ok()?.get(name))?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// Fails if `flowwatch.env` is malformed. One that cannot be opened may be meant for systemd alone to read.
    pub fn check_file(&self) -> Result<(), String> {
        if File::open(self.place.variables_file()).is_err() {
            return Ok(());
        }
        self.beside().map(drop).map_err(String::clone)
    }

    fn beside(&self) -> Result<&HashMap<String, String>, &String> {
        self.beside.get_or_init(|| read_pairs(&self.place.variables_file())).as_ref()
    }

    fn value(&self, variable: &str) -> Result<String, String> {
        if let Some(path) = variable.strip_prefix("file:") {
            let path = self.place.folder().join(path);
            let text = read_text(&path).map_err(|cause| format!("{}: {cause}", path.display()))?;
            return Ok(text.trim_end_matches(['\r', '\n']).into());
        }
        let (name, default) =
            variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default)));
        if !is_name(name) {
            return Err("a variable's name is letters, digits and _; write $${ for a literal ${".into());
        }
        let value = match self.place.environment.get(name) {
            Some(value) => Some(value),
            None => self.beside()?.get(name),
        };
        let value = value.map(String::as_str).filter(|value| !value.is_empty() || default.is_none());
        value
            .or(default)
            .map(String::from)
            .ok_or_else(|| format!("{name} is not set, in the environment or in flowwatch.env"))
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The `NAME=value` lines of a file, which need not exist. Quotes are optional, and a `$` stays as it is.
pub fn read_pairs(path: &Path) -> Result<HashMap<String, String>, String> {
    let text = match read_text(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => String::new(),
        text => text.map_err(|cause| format!("{}: {cause}", path.display()))?,
    };
    let pair = |(index, line): (usize, &str)| {
        let pair =
            line.strip_prefix("export ").unwrap_or(line).split_once('=').filter(|(name, _)| is_name(name.trim()));
        let (name, value) =
            pair.ok_or_else(|| format!("{}, line {}: expected NAME=value", path.display(), index + 1))?;
        Ok((name.trim().into(), unquoted(value).into()))
    };
    text.lines()
        .map(str::trim)
        .enumerate()
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(pair)
        .collect()
}

/// The line that `read_pairs` reads back as this name and value, if there is one.
pub fn pair_line(name: &str, value: &str) -> Option<String> {
    let spellings = [format!("'{value}'"), format!("\"{value}\""), value.into()];
    let written = spellings.into_iter().find(|written| unquoted(written) == value && !written.contains('\n'))?;
    Some(format!("{name}={written}\n"))
}

/// The value without its quotes, or the comment that follows it.
fn unquoted(value: &str) -> &str {
    let within = |quote: char| {
        let rest = value.trim().strip_prefix(quote)?;
        let closes = |at: &usize| matches!(rest[at + 1..].trim_start().chars().next(), None | Some('#'));
        rest.match_indices(quote).map(|(at, _)| at).find(closes).map(|at| &rest[..at])
    };
    within('"').or_else(|| within('\'')).unwrap_or_else(|| value.split(" #").next().unwrap_or(value).trim())
}
