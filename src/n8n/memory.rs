//! What is stored of an instance between polls.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use crate::domain::time::{Time, Zone};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Absent until the first poll.
    pub cursor: Option<Cursor>,
    /// The instance's zone, as its runs show it.
    pub zone: Option<Zone>,
    pub zone_read_at: Option<Time>,
    /// A workflow that leaves it to the instance has had a success listed.
    pub saves_successes: bool,
    /// People have been told that it seems not to.
    pub told_unsaved: bool,
    /// The id that each tuning's `workflow` has matched, or nothing once people know that it matches none.
    pub tuned: BTreeMap<String, Option<String>>,
    /// The slots that were missed in an outage, until its recovery names them.
    pub missed: Vec<String>,
    /// The ids of the switched-off workflows that people know to be running all the same.
    pub told_running: BTreeSet<String>,
}
