//! n8n's public API, and its data translated into flowwatch's terms. Nothing here writes to n8n.

pub mod audit;
pub mod client;
mod cron;
pub mod execution;
pub mod failure;
pub mod history;
pub mod memory;
pub mod run_data;
pub mod timing;
pub mod workflow;
