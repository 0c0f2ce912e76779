//! `flowwatch init`. What the `FLOWWATCH_` variables have set up goes into the new file.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::config::{self, Place, Shortcut};

const EXAMPLE: &str = include_str!("../../config/flowwatch.toml");

pub fn run(named: Option<PathBuf>) -> Result<()> {
    let path = named.unwrap_or_else(|| "flowwatch.toml".into());
    let cannot_create = |path: &Path| format!("cannot create {}", path.display());
    ensure!(!path.exists(), "{}: it exists already", cannot_create(&path));
    let place = Place::find(Some(path.clone()));
    let shortcuts = config::shortcuts_in_use(&place)?;
    let mut text = EXAMPLE.to_owned();
    let mut secrets = String::new();
    for (shortcut, value) in &shortcuts {
        let written = match shortcut.kept_as {
            Some(name) => keep_secret(&place, [name, shortcut.variable], value, &mut secrets)?,
            None => value.replace("${", "$${"),
        };
        text = with_setting(&text, shortcut, &written);
    }

    let folder = std::path::absolute(&path)?.with_file_name("");
    fs::create_dir_all(&folder).with_context(|| cannot_create(&path))?;
    // The secrets come first, so that the file never refers to any that are missing.
    if !secrets.is_empty() {
        let file = place.variables_file();
        append_secrets(&file, &folder, &secrets).with_context(|| cannot_create(&file))?;
    }
    File::create_new(&path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| cannot_create(&path))?;

    if shortcuts.is_empty() {
        say!("Wrote {}. Add a channel to it, then: flowwatch test-alert && flowwatch run", path.display());
        return Ok(());
    }
    let names: Vec<_> = shortcuts.iter().map(|(shortcut, _)| shortcut.variable).collect();
    say!("Wrote {}, with the settings of {}.", path.display(), names.join(", "));
    if !secrets.is_empty() {
        say!("Their secrets are in {}; keep it out of version control.", place.variables_file().display());
    }
    say!("The variables are no longer needed. Next: flowwatch run, or flowwatch reload if it is running.");
    Ok(())
}

/// Gives the `${NAME}` that stands for `value`: the first of `names` that does not already mean something else.
/// If `flowwatch.env` lacks it, its line is added to `lines`.
fn keep_secret(place: &Place, names: [&str; 2], value: &str, lines: &mut String) -> Result<String> {
    let kept = config::read_pairs(&place.variables_file()).map_err(|why| anyhow!(why))?;
    let is_free = |name: &&str| {
        [place.environment.get(*name), kept.get(*name)].into_iter().flatten().all(|other| other.trim() == value)
    };
    let [_, variable] = names;
    let name =
        names.into_iter().find(is_free).with_context(|| format!("flowwatch.env has another {variable}; remove one"))?;
    if !kept.contains_key(name) {
        *lines += &config::pair_line(name, value).with_context(|| format!("{variable} has a line break in it"))?;
    }
    Ok(format!("${{{name}}}"))
}

/// The example with a setting, and its table's heading, in place of the lines that show them.
fn with_setting(example: &str, shortcut: &Shortcut, value: &str) -> String {
    let heading = shortcut.heading();
    let key = format!("{} =", shortcut.key);
    let mut is_in_table = false;
    let mut text = String::new();
    for line in example.lines() {
        let bare = line.strip_prefix('#').unwrap_or(line);
        if bare.starts_with('[') {
            is_in_table = bare == heading;
        }
        if bare == heading {
            text += bare;
        } else if is_in_table && bare.starts_with(&key) {
            text += &format!("{key} {}", toml::Value::from(value));
        } else {
            text += line;
        }
        text.push('\n');
    }
    text
}

/// A new file is its owner's alone, unless its folder lets in only one group, as the service's folder does.
fn append_secrets(path: &Path, folder: &Path, lines: &str) -> io::Result<()> {
    let is_new = !path.exists();
    let mut file = File::options().create(true).append(true).mode(0o600).open(path)?;
    let folder = folder.metadata()?;
    if is_new && folder.mode() & 0o077 == 0o050 {
        fchown(&file, None, Some(folder.gid()))?;
        file.set_permissions(Permissions::from_mode(0o640))?;
    }
    // The last line that is there may lack its line break.
    let gap = if is_new { "" } else { "\n" };
    write!(file, "{gap}{lines}")
}
