//! `flowwatch token`.

use anyhow::{Context as _, Result};

use super::Context;
use crate::config::Access;

#[derive(clap::Args)]
pub struct Args {
    which: Which,
}

#[derive(Clone, clap::ValueEnum)]
enum Which {
    /// May report, and never read
    Ingest,
    /// May do anything
    Admin,
}

pub fn run(context: &Context, args: Args) -> Result<()> {
    let server = Access::load(&context.place)?.server;
    let token = match args.which {
        Which::Ingest => server.ingest_token,
        Which::Admin => server.admin_token,
    };
    let token = token.context("there is no token here yet; flowwatch run makes them at its first start")?;
    context.report(&serde_json::json!({"token": token.reveal()}).to_string(), token.reveal().into())
}
