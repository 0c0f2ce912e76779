//! `flowwatch backup`.

use std::path::PathBuf;

use anyhow::Result;

use super::Context;
use crate::{config::Access, store::Store};

#[derive(clap::Args)]
pub struct Args {
    /// Where the copy goes. It must not exist
    file: PathBuf,
}

pub async fn run(context: &Context, Args { file }: Args) -> Result<()> {
    Store::backup(&Access::database(&context.place)?, &file).await?;
    context
        .report(&serde_json::json!({"file": file.to_string_lossy()}).to_string(), format!("Wrote {}.", file.display()))
}
