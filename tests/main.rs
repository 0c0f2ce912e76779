//! The integration tests: one binary, a file per topic.
#![allow(clippy::unwrap_used)]

#[macro_use]
mod support;

mod acting;
mod api;
mod architecture;
mod attempts;
mod causes;
mod channels;
mod checks;
mod commands;
mod configuration;
mod connections;
mod daemon;
mod dashboard;
mod delivery;
mod demo;
mod digest;
mod errors;
mod gaps;
mod import;
mod keys;
mod last_word;
mod layers;
mod learning;
mod letters;
mod masking;
mod messages;
mod metrics;
mod monitors;
mod n8n;
mod outcomes;
mod peers;
mod people;
mod pings;
mod replay;
mod rules;
mod surroundings;
mod telling;
mod trials;
mod upgrade;
