//! Telling a restored copy of the database from the original, however the copy was made.
//!
//! The database holds a stamp that describes something which no copy takes along. On SQLite that is an empty file
//! beside the database, with the time at which it was made, which no program can set. On PostgreSQL it is the number
//! of the database and of the transaction that wrote the stamp, which a restore gives out anew.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::{Counter, Error, Result, Tx};
use crate::database::DatabaseUrl;

const DATABASE_NUMBER: &str = "(SELECT oid::text FROM pg_database WHERE datname = current_database())";

/// The file that the last stamp describes. It must stay until the new stamp is committed, or a crash in between
/// would look like a restore.
pub struct OldWitness(Option<PathBuf>);

impl OldWitness {
    pub fn remove(self) {
        // One that is left behind goes at the next renewal.
        self.0.map(fs::remove_file);
    }
}

impl Tx {
    async fn stamp(&mut self) -> Result<String> {
        Ok(self.value("SELECT stamp FROM witness", args![]).await?.unwrap_or_default())
    }

    /// A database that is new, or has just been upgraded, has no stamp yet.
    pub async fn has_witness(&mut self) -> Result<bool> {
        Ok(!self.stamp().await?.is_empty())
    }

    pub async fn is_restored(&mut self, url: &DatabaseUrl) -> Result<bool> {
        let DatabaseUrl::Sqlite(database) = url else {
            let sql = format!("SELECT stamp NOT IN ('', {DATABASE_NUMBER} || ' ' || xmin::text) FROM witness");
            return Ok(self.value(&sql, args![]).await?.unwrap_or(false));
        };
        let stored = self.stamp().await?;
        let files = witnesses(database).map_err(|cause| beside(database, cause))?;
        Ok(if stored.is_empty() { !files.is_empty() } else { files.iter().all(|file| file.stamp != stored) })
    }

    /// Stores a new stamp, which no earlier copy has.
    pub async fn renew_witness(&mut self, url: &DatabaseUrl) -> Result<OldWitness> {
        let DatabaseUrl::Sqlite(database) = url else {
            let sql = format!("UPDATE witness SET stamp = {DATABASE_NUMBER} || ' ' || txid_current() % 4294967296");
            self.execute(&sql, args![]).await?;
            return Ok(OldWitness(None));
        };
        let stored = self.stamp().await?;
        let mut old = None;
        for file in witnesses(database).map_err(|cause| beside(database, cause))? {
            if file.stamp == stored { old = Some(file.path) } else { OldWitness(Some(file.path)).remove() }
        }
        let new = Witness::create(database).map_err(|cause| beside(database, cause))?;
        self.execute("UPDATE witness SET stamp = $1", args![new.stamp]).await?;
        Ok(OldWitness(old))
    }

    /// Has the counter's next id be above `least`.
    pub async fn raise_counter(&mut self, counter: Counter, least: i64) -> Result<()> {
        let last = self.counter(counter).await?;
        *last = least.max(*last);
        Ok(())
    }
}

struct Witness {
    path: PathBuf,
    stamp: String,
}

impl Witness {
    fn read(path: PathBuf) -> io::Result<Witness> {
        let file = fs::metadata(&path)?;
        let stamp =
            format!("{} {}.{}", path.extension().unwrap_or_default().display(), file.ctime(), file.ctime_nsec());
        Ok(Witness { path, stamp })
    }

    fn create(database: &Path) -> io::Result<Witness> {
        let path = database.canonicalize()?.with_added_extension(format!("witness-{:016x}", fastrand::u64(..)));
        File::options().create_new(true).write(true).mode(0o600).open(&path)?;
        File::open(path.parent().unwrap_or(&path))?.sync_all()?;
        Witness::read(path)
    }
}

fn witnesses(database: &Path) -> io::Result<Vec<Witness>> {
    let database = database.canonicalize()?;
    let is_witness = |path: &PathBuf| {
        path.with_extension("") == database
            && path.extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"witness-"))
    };
    let paths = fs::read_dir(database.parent().unwrap_or(&database))?.flatten().map(|entry| entry.path());
    // An old one may be removed while the folder is read.
    Ok(paths.filter(is_witness).flat_map(Witness::read).collect())
}

fn beside(database: &Path, cause: io::Error) -> Error {
    Error::File { path: database.with_added_extension("witness-*"), cause }
}
