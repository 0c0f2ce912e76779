//! The integration tests: one binary, a file per topic.
#![allow(clippy::unwrap_used)]

#[macro_use]
mod support;

mod monitors;
