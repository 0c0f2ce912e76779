//! n8n's public API, and its data translated into flowwatch's terms.
//!
//! `fetch` makes the requests of a poll and gives a snapshot. `rules` judges that snapshot, with no I/O.

pub mod api;
pub mod audit;
pub mod catalog;
pub mod client;
mod cron;
pub mod cursor;
pub mod execution;
pub mod failure;
pub mod fetch;
mod gaps;
pub mod history;
pub mod items;
pub mod memory;
pub mod node;
mod outline;
pub mod reading;
pub mod recovery;
pub mod rules;
pub mod run_data;
pub mod timing;
pub mod workflow;
