//! `flowwatch errors`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Context,
    agent::{Agent, parse},
    output::{self, cell, when},
};
use crate::domain::{class::Class, error::Status};

const ERRORS: (&str, &str) = ("errors", "Error");

#[derive(clap::Subcommand)]
pub enum Command {
    /// List errors, newest first
    #[command(after_help = "Example:\n  flowwatch errors list --workflow orders --class auth")]
    List {
        #[arg(long)]
        workflow: Option<String>,
        #[arg(long, value_parser = Status::WORDS)]
        status: Option<String>,
        #[arg(long, value_parser = Class::WORDS)]
        class: Option<String>,
        #[arg(long, default_value_t = 100)]
        limit: usize,
    },
    /// Show an error and its latest occurrences
    #[command(after_help = "Example:\n  flowwatch errors show 12")]
    Show { id: i64 },
    /// Set an error's notes, which its alert quotes if it returns
    #[command(after_help = "Example:\n  flowwatch errors note 12 'raised the rate limit in the CRM'")]
    Note {
        id: i64,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Mark errors resolved. One that returns alerts at once
    #[command(after_help = "Example:\n  flowwatch errors resolve 12 13")]
    Resolve {
        #[arg(required = true)]
        ids: Vec<i64>,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let agent = Agent::find(context)?;
    match command {
        Command::List { workflow, status, class, limit } => {
            let errors =
                agent.list("errors", &[("workflow", workflow), ("status", status), ("class", class)], limit).await?;
            errors.print(
                context,
                "errors",
                ["ID", "STATUS", "WORKFLOW", "NODE", "CLASS", "COUNT", "LAST SEEN", "MESSAGE"],
                |error| {
                    let [id, status, workflow, node, class, count, message] =
                        ["id", "status", "workflow", "node", "class", "count", "message"]
                            .map(|name| cell(&error[name]));
                    [id, status, workflow, node, class, count, when(&error["last_seen_at"]), message]
                },
            )
        }
        Command::Show { id } => show(context, &agent.get(&format!("errors/{id}")).await?),
        Command::Note { id, text } => {
            agent.patch_each(context, ERRORS, &[id], json!({"notes": text.join(" ")}).to_string(), "is noted").await
        }
        Command::Resolve { ids } => {
            agent.patch_each(context, ERRORS, &ids, json!({"status": "resolved"}).to_string(), "is resolved").await
        }
    }
}

fn show(context: &Context, reply: &str) -> Result<()> {
    if context.json {
        return Ok(output::json(reply)?);
    }
    let error: Value = parse(reply)?;
    let names = "id status workflow node message detail class swallowed credential http_status count retry_count first_seen_at last_seen_at url notes";
    output::members(&error, &names.split(' ').collect::<Vec<_>>())?;
    say!("");
    let latest = error["occurrences"].as_array().into_iter().flatten().take(10);
    Ok(output::table(
        ["SEEN", "MESSAGE", "URL"],
        latest.map(|each| [when(&each["at"]), cell(&each["message"]), cell(&each["url"])]),
    )?)
}
