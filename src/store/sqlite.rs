//! The SQLite file: opening and locking it, and putting it back if someone deletes it while it is in use.

use std::{
    fs::{self, File, Permissions, TryLockError},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use sqlx::{
    SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use super::{Error, Result, engine::in_time};

pub(super) struct SqliteFile {
    pub writer: SqlitePool,
    pub readers: SqlitePool,
    lock: File,
    path: PathBuf,
    /// The inodes of the file and of its write-ahead log, as the writer's connection found them.
    inodes: Arc<Mutex<[Option<u64>; 2]>>,
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn inodes_at(path: &Path) -> [Option<u64>; 2] {
    // A database that has been emptied is as good as deleted. Its log may well be empty.
    let file = fs::metadata(path).ok().filter(|file| file.len() > 0);
    [file, fs::metadata(beside(path, "-wal")).ok()].map(|found| found.map(|found| found.ino()))
}

fn failed(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |cause| Error::File { path: path.into(), cause }
}

impl SqliteFile {
    pub fn open(named: &Path) -> Result<SqliteFile> {
        let private =
            |path: &Path| File::options().create(true).append(true).mode(0o600).open(path).map_err(failed(path));
        // A link to the file must lead to the same lock.
        let lock = private(&named.canonicalize().unwrap_or_else(|_| named.into()).with_added_extension("lock"))?;
        lock.try_lock().map_err(|refusal| match refusal {
            TryLockError::WouldBlock => Error::InUse(named.into()),
            TryLockError::Error(cause) => failed(named)(cause),
        })?;
        // SQLite gives its other files the mode of this one, which may be a copy that someone has put back.
        // Some file systems have no modes.
        private(named)?.set_permissions(Permissions::from_mode(0o600)).ok();
        let path = named.canonicalize().map_err(failed(named))?;
        let options =
            SqliteConnectOptions::new().filename(&path).busy_timeout(Duration::from_secs(3)).row_buffer_size(1024);
        let writing = (options.clone().journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full))
            // With many monitors, each ping dirties a page of its own. Small pages write less, and rare
            // checkpoints copy each one back less often.
            .page_size(2048)
            .pragma("wal_autocheckpoint", "16000")
            .pragma("journal_size_limit", "33554432")
            // Else each statement over a batch copies the pages that it changes to a file, to be able to undo itself.
            .pragma("temp_store", "MEMORY");
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
        let inodes = Arc::<Mutex<_>>::default();
        let noted = (inodes.clone(), path.clone());
        let writer = pool(1).idle_timeout(None).after_connect(move |connection, _| {
            let (inodes, path) = noted.clone();
            Box::pin(async move {
                // The first read opens the log.
                sqlx::query("SELECT count(*) FROM sqlite_schema").execute(connection).await?;
                *inodes.lock().unwrap_or_else(PoisonError::into_inner) = inodes_at(&path);
                Ok(())
            })
        });
        let readers = pool(4).connect_lazy_with(options.read_only(true));
        Ok(SqliteFile { writer: writer.connect_lazy_with(writing), readers, lock, path, inodes })
    }

    fn opened_inodes(&self) -> [Option<u64>; 2] {
        *self.inodes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// SQLite goes on writing to files that have been deleted, and all of that is gone at the next start.
    pub fn check_in_place(&self) -> Result<()> {
        if inodes_at(&self.path) == self.opened_inodes() { Ok(()) } else { Err(Error::Removed(self.path.clone())) }
    }

    /// The last connection to close folds the write-ahead log into the file.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
        self.lock.unlock().ok();
    }

    /// Writes out what the open connection still holds, and opens that in this one's place. If another database
    /// stands there now, someone meant it to, so it is left alone and the copy goes beside it.
    pub async fn put_back(&self) -> Result<SqliteFile> {
        let path = &self.path;
        let [file, _] = inodes_at(path);
        let is_replaced = file.is_some() && file != self.opened_inodes()[0];
        let rescued = beside(path, &format!(".rescued-{}", self.opened_inodes()[0].unwrap_or_default()));
        let replaced = || Error::Replaced { path: path.clone(), rescued: rescued.clone() };
        if is_replaced && rescued.exists() {
            return Err(replaced());
        }
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).map_err(failed(folder))?;
        let copy = tempfile::NamedTempFile::new_in(folder).map_err(failed(folder))?;
        let mut connection = in_time(self.writer.acquire()).await?;
        sqlx::query("VACUUM INTO $1").bind(copy.path().to_string_lossy()).execute(&mut *connection).await?;
        copy.as_file().sync_all().map_err(failed(path))?;
        copy.persist(&rescued).map_err(|refused| failed(&rescued)(refused.error))?;
        // The old log would be read into whatever database stands there at the next start.
        for suffix in ["-wal", "-shm"] {
            fs::remove_file(beside(path, suffix)).ok();
        }
        if is_replaced {
            return Err(replaced());
        }
        // The pool is closed while this holds its one connection, so nothing is written after the copy.
        tokio::join!(biased; self.writer.close(), async { drop(connection) });
        self.close().await;
        fs::rename(&rescued, path).map_err(failed(path))?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed(folder))?;
        SqliteFile::open(path)
    }
}
