//! flowwatch: a watchdog for n8n workflows and any other scheduled job.
//!
//! Modules import only from those listed before them. `docs/architecture.md` is the map.

// These macros panic once a pipe's reader has gone.
#![warn(clippy::print_stdout, clippy::print_stderr)]

#[macro_use]
pub mod domain;

pub mod clock;

pub mod outbound;

pub mod database;

pub mod n8n;

pub mod source;

pub mod channel;

pub mod store;

pub mod config;

pub mod service;

pub mod worker;

pub mod http;

pub mod daemon;

pub mod cli;
