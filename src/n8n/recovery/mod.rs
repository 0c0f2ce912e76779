//! Running a failed execution again: what its data says of it, n8n's retry, and a new request to its webhook.

pub mod record;
pub mod retry;
mod start;
pub mod webhook;
