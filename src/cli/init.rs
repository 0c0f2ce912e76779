//! `flowwatch init`.

use std::{fs::File, io::Write, path::PathBuf};

use anyhow::{Context, Result};

const EXAMPLE: &str = include_str!("../../config/flowwatch.toml");

pub fn run(named: Option<PathBuf>) -> Result<()> {
    let path = named.unwrap_or_else(|| "flowwatch.toml".into());
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        File::create_new(&path)?.write_all(EXAMPLE.as_bytes())
    };
    write().with_context(|| format!("cannot create {}", path.display()))?;
    say!("Wrote {}. Add a channel to it, then: flowwatch test-alert && flowwatch run", path.display());
    Ok(())
}
