//! The modification time or size of the newest file that a pattern matches.

use std::{io, path::Path};

use serde::Deserialize;

use super::{Ask, Unread};
use crate::domain::check::{Value, Want};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub glob: String,
}

impl File {
    /// Makes a relative pattern relative to `folder`, and checks it.
    pub fn anchor(&mut self, folder: &Path) -> Result<(), String> {
        glob::Pattern::new(&self.glob).map_err(|why| format!("not a pattern: {}", why.msg))?;
        self.glob =
            Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(&self.glob).to_string_lossy().into();
        Ok(())
    }

    pub(super) async fn fetch(&self, ask: Ask<'_>) -> Result<Value, Unread> {
        let pattern = self.glob.clone();
        let want = ask.want;
        let found = tokio::task::spawn_blocking(move || newest(&pattern, want)).await;
        found.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| Unread::lasting(error.to_string()))
    }
}

fn newest(pattern: &str, want: Want) -> io::Result<Value> {
    let mut newest = None;
    for path in glob::glob(pattern).map_err(io::Error::other)? {
        match path.map_err(io::Error::other)?.metadata() {
            // Rotated away since it was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            // A folder counts only where no file matches, and has no size.
            metadata => {
                newest = newest.max(Some(metadata.and_then(|it| Ok((!it.is_dir(), it.modified()?, it.len())))?))
            }
        }
    }
    if newest.is_none() {
        check_folders(pattern)?;
    }
    Ok(match newest {
        None => Value::Nothing,
        Some((_, modified, _)) if want == Want::Time => {
            Value::Time(jiff::Timestamp::try_from(modified).map_err(io::Error::other)?.into())
        }
        Some((false, ..)) => Value::Nothing,
        Some((true, _, size)) => Value::Whole(size as i64),
    })
}

/// Fails if a folder on the pattern's way may not be entered. Matching passes over such a folder as if it were empty.
fn check_folders(pattern: &str) -> io::Result<()> {
    for folders in Path::new(pattern).ancestors().skip(1) {
        for folder in glob::glob(&folders.to_string_lossy()).map_err(io::Error::other)? {
            let folder = folder.map_err(io::Error::other)?;
            if let Err(error) = folder.join(".").metadata()
                && !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
            {
                return Err(io::Error::other(format!("cannot look into {}: {error}", folder.display())));
            }
        }
    }
    Ok(())
}
