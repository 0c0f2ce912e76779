//! Learning what is usual: the rules by themselves, a simulated year, and the agent with pings, checks and n8n.

mod backtest;
mod holidays;
mod pings;
mod rhythm;
mod streams;
pub mod workflows;
mod year;
