//! Learning what is usual, and finding the failures that show no error: `quiet`, `empty`, `fields`, `slow`, `surge`.
//!
//! Each rule keeps a small state that every run changes, and some also a past of finished days. Once a day
//! `relearn` moves the finished days to the past and works out what is usual, so a run never needs the past.

pub mod backtest;
pub mod calendar;
pub mod fields;
pub mod figures;
pub mod nodes;
pub mod output;
pub mod rhythm;
pub mod runs;
pub mod sampling;
mod stored;
pub mod stream;
pub mod subject;
pub mod surge;
pub mod timing;
pub mod week;
pub mod workflow;
