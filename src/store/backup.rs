//! Copying a SQLite database while it is in use.

use std::{
    fs::{self, File},
    path::Path,
};

use sqlx::{Connection, SqliteConnection, sqlite::SqliteConnectOptions};

use super::{Error, Result, Store};
use crate::database::DatabaseUrl;

impl Store {
    /// Copies a SQLite database, in use or not, to a new file that only its owner can read.
    pub async fn backup(url: &DatabaseUrl, to: &Path) -> Result<()> {
        let DatabaseUrl::Sqlite(from) = url else {
            return Err(Error::Unsupported("this database is PostgreSQL; back it up with pg_dump"));
        };
        let failed = |path: &Path, cause| Error::File { path: path.into(), cause };
        fs::metadata(from).map_err(|cause| failed(from, cause))?;
        let to = std::path::absolute(to).map_err(|cause| failed(to, cause))?;
        let folder = to.parent().unwrap_or(&to);
        let copy = tempfile::NamedTempFile::new_in(folder).map_err(|cause| failed(&to, cause))?;
        let mut source =
            SqliteConnection::connect_with(&SqliteConnectOptions::new().filename(from).read_only(true)).await?;
        sqlx::query("VACUUM INTO $1").bind(copy.path().to_string_lossy()).execute(&mut source).await?;
        source.close().await?;
        copy.as_file().sync_all().map_err(|cause| failed(&to, cause))?;
        copy.persist_noclobber(&to).map_err(|refused| failed(&to, refused.error))?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(|cause| failed(folder, cause))
    }
}
