//! Faults that a request has met and that will not pass by themselves, kept for the next alive mark to deal with.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use super::{Error, Result, Store};
use crate::database;

/// A write takes more room than its text does, with its indexes and the pages that it shares.
const ROOM_FOR_A_BYTE: usize = 3;
const LARGEST_PROBE: usize = 48 << 20;
/// Larger than the window of PostgreSQL's compression.
const PROBE_ROW: usize = 128 << 10;

#[derive(Default)]
pub struct Faults {
    noted: Mutex<Noted>,
    pub(super) putting_back: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Noted {
    unreadable_columns: BTreeSet<String>,
    is_removed: bool,
    /// The size of the largest write that has found no room, and what the database said.
    no_room: Option<(usize, String)>,
}

impl Faults {
    fn noted(&self) -> MutexGuard<'_, Noted> {
        self.noted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `written` is how many bytes the transaction had been given, if this was one.
    pub(super) fn note(&self, error: &Error, written: Option<usize>) {
        let mut noted = self.noted();
        match (error, written) {
            (Error::Unreadable { column }, _) => drop(noted.unreadable_columns.insert(column.clone())),
            (Error::Removed(_), _) => noted.is_removed = true,
            (Error::Database(cause), Some(bytes)) if database::is_out_of_room(cause) => {
                noted.no_room = noted.no_room.take().max(Some((bytes, error.to_string())));
            }
            _ => {}
        }
    }

    /// The names of the columns in which a value could not be read since the last call.
    pub fn take_unreadable_columns(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.noted().unreadable_columns)
    }

    /// Whether a commit has found the SQLite file gone since the last call.
    pub fn take_removed(&self) -> bool {
        std::mem::take(&mut self.noted().is_removed)
    }

    /// What the database said when a write found no room, until one as large is known to fit.
    pub fn no_room(&self) -> Option<String> {
        self.noted().no_room.as_ref().map(|(_, why)| why.clone())
    }
}

impl Store {
    /// Finds out whether the largest write that found no room would fit now. A nearly full disk takes the small ones.
    pub async fn probe_room(&self) -> Result<()> {
        let Some((bytes, _)) = self.faults.noted().no_room.clone() else { return Ok(()) };
        let filler: String = std::iter::repeat_with(fastrand::alphanumeric).take(PROBE_ROW).collect();
        let mut tx = self.write().await?;
        tx.stop_counting_bytes();
        for _ in 0..=(bytes * ROOM_FOR_A_BYTE).min(LARGEST_PROBE) / PROBE_ROW {
            tx.execute("INSERT INTO room_probe VALUES ($1)", args![filler]).await?;
        }
        tx.commit().await?;
        let mut tx = self.write().await?;
        tx.execute("DELETE FROM room_probe", args![]).await?;
        tx.commit().await?;
        self.faults.noted().no_room = None;
        Ok(())
    }
}
