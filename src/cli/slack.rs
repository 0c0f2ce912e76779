//! `flowwatch slack`.

use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::channel::slack::{manifest, manifest_link};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the link that creates flowwatch's Slack app
    #[command(after_help = "Example:\n  flowwatch slack manifest")]
    Manifest,
}

const NEXT_STEPS: &str = "
Open the link, choose your workspace, and create the app. Then:
  1. Under Install App, install it, and copy the token that starts with xoxb-.
  2. For buttons: under Basic Information, generate an app-level token with the scope connections:write.
  3. Put both in flowwatch.env, add this to the configuration, and run flowwatch test-alert:

[slack]
bot_token = \"${SLACK_BOT_TOKEN}\"
app_token = \"${SLACK_APP_TOKEN}\"
channel = \"#alerts\"";

pub fn run(context: &Context, Command::Manifest: Command) -> Result<()> {
    context.report(&json!({"url": manifest_link(), "manifest": manifest()}).to_string(), manifest_link())?;
    if !context.json {
        warn!("{NEXT_STEPS}");
    }
    Ok(())
}
