//! `flowwatch dlq`.

pub(super) mod dates;
mod edit;
mod export;
mod import;
mod replay;
pub(super) mod sheet;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Context,
    agent::Agent,
    output::{self, cell, when},
};
use crate::{
    clock::Clock,
    domain::{class::Class, json::Json, letter::Status, time::Span},
};

const LETTERS: (&str, &str) = ("dead-letters", "Letter");

#[derive(clap::Subcommand)]
pub enum Command {
    /// List letters, newest first
    #[command(after_help = "Example:\n  flowwatch dlq list --workflow orders --status waiting")]
    List {
        #[command(flatten)]
        filter: Filter,
        #[arg(long, value_parser = Status::WORDS)]
        status: Option<String>,
        #[arg(long, default_value_t = 100)]
        limit: usize,
    },
    /// Show a letter with its payloads and history
    #[command(after_help = "Example:\n  flowwatch dlq show 7")]
    Show { id: i64 },
    /// Correct what a letter is replayed with. Its original payload is kept
    #[command(
        after_help = "Examples:\n  flowwatch dlq edit 7\n  echo '{\"quantity\": 2}' | flowwatch dlq edit 7 --file -"
    )]
    Edit(edit::Args),
    /// Retry letters in n8n, or send them to their workflow's [[replay]] target again
    #[command(
        after_help = "Examples:\n  flowwatch dlq replay 7\n  flowwatch dlq replay --workflow orders --class transient --dry-run"
    )]
    Replay(replay::Args),
    /// Mark letters as dealt with
    #[command(after_help = "Example:\n  flowwatch dlq resolve 7 --note 'entered by hand'")]
    Resolve(Marking),
    /// Give up on letters
    #[command(after_help = "Example:\n  flowwatch dlq abandon 7 8 --note 'test orders'")]
    Abandon(Marking),
    /// Set letters to waiting, so that they can be replayed again
    #[command(after_help = "Example:\n  flowwatch dlq reopen 7")]
    Reopen(Marking),
    /// Say whose job a letter is
    #[command(after_help = "Example:\n  flowwatch dlq assign 7 support")]
    Assign {
        id: i64,
        /// With none, it is nobody's
        owner: Option<String>,
    },
    /// Add letters from JSON Lines or CSV. Running it twice adds nothing
    #[command(after_help = "Example:\n  flowwatch dlq import 'Dead Letter Queue.csv'")]
    Import(import::Args),
    /// Print letters with their payloads
    #[command(after_help = "Example:\n  flowwatch dlq export --format csv > letters.csv")]
    Export(export::Args),
}

#[derive(clap::Args)]
pub struct Marking {
    #[arg(required = true)]
    ids: Vec<i64>,
    /// Replace their notes with this
    #[arg(long)]
    note: Option<String>,
}

#[derive(clap::Args)]
#[group(id = "filter")]
pub struct Filter {
    #[arg(long)]
    workflow: Option<String>,
    /// The item's id
    #[arg(long)]
    item: Option<String>,
    #[arg(long, value_parser = Class::WORDS)]
    class: Option<String>,
    /// Part of the error's text
    #[arg(long)]
    error: Option<String>,
    /// The letters of the n8n executions that failed with this error of the error log
    #[arg(long, value_name = "ID")]
    error_id: Option<i64>,
    #[arg(long)]
    owner: Option<String>,
    /// First failed at least this long ago
    #[arg(long, value_name = "DURATION")]
    older_than: Option<Span>,
    /// First failed at most this long ago
    #[arg(long, value_name = "DURATION")]
    newer_than: Option<Span>,
}

impl Filter {
    fn query(self, status: Option<String>) -> [(&'static str, Option<String>); 9] {
        let ago = |age: Option<Span>| age.map(|age| (Clock::system().now() - age).to_string());
        [
            ("workflow", self.workflow),
            ("item_id", self.item),
            ("class", self.class),
            ("error", self.error),
            ("error_id", self.error_id.map(|id| id.to_string())),
            ("owner", self.owner),
            ("first_failed_before", ago(self.older_than)),
            ("first_failed_after", ago(self.newer_than)),
            ("status", status),
        ]
    }
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let agent = Agent::find(context)?;
    let mark = async |Marking { ids, note }, status: &str| {
        agent
            .patch_each(
                context,
                LETTERS,
                &ids,
                json!({"status": status, "notes": note}).to_string(),
                &format!("is {status}"),
            )
            .await
    };
    match command {
        Command::List { filter, status, limit } => {
            print(context, &agent.list(LETTERS.0, &filter.query(status), limit).await?)
        }
        Command::Show { id } => show(context, &agent.get(&format!("dead-letters/{id}")).await?),
        Command::Edit(args) => edit::run(context, &agent, args).await,
        Command::Replay(args) => replay::run(context, &agent, args).await,
        Command::Resolve(marking) => mark(marking, "resolved").await,
        Command::Abandon(marking) => mark(marking, "abandoned").await,
        Command::Reopen(marking) => mark(marking, "waiting").await,
        Command::Assign { id, owner } => {
            let done = format!("is assigned to {}", owner.as_deref().unwrap_or("nobody"));
            agent.patch_each(context, LETTERS, &[id], json!({"owner": owner}).to_string(), &done).await
        }
        Command::Import(args) => import::run(context, &agent, args).await,
        Command::Export(args) => export::run(&agent, args).await,
    }
}

fn print(context: &Context, letters: &super::agent::Page) -> Result<()> {
    letters.print(
        context,
        "letters",
        ["ID", "STATUS", "WORKFLOW", "ITEM", "CLASS", "RETRIES", "OWNER", "FIRST FAILED", "ERROR"],
        |letter| {
            let [id, status, workflow, item, class, retries, owner, error] =
                ["id", "status", "workflow", "item_id", "class", "retry_count", "owner", "error"]
                    .map(|name| cell(&letter[name]));
            [id, status, workflow, item, class, retries, owner, when(&letter["first_failed_at"]), error]
        },
    )
}

/// A letter's members, each as text. A payload is never parsed, since that could change or refuse it.
fn member(letter: Json, name: &str) -> Value {
    let value = letter.get(name).and_then(|value| if name == "execution" { value.get("url") } else { Some(value) });
    value.map(|value| if name.ends_with("payload") { value.raw().into() } else { value.text() }).into()
}

fn show(context: &Context, reply: &str) -> Result<()> {
    if context.json {
        return Ok(output::json(reply)?);
    }
    let names = "id status workflow item_id node error class http_status path urgent retry_count first_failed_at \
        last_attempted_at execution last_node last_error owner notes payload replay_payload";
    let letter = Json::parse(reply)?;
    let names = names.split(' ').collect::<Vec<_>>();
    output::members(&names.iter().map(|name| (*name, member(letter, name))).collect(), &names)?;
    say!("");
    let history = letter.get("history").and_then(Json::entries).unwrap_or_default().0;
    let row = |entry| {
        [
            when(&member(entry, "at")),
            cell(&member(entry, "event")),
            cell(&member(entry, "by")),
            cell(&member(entry, "detail")),
        ]
    };
    Ok(output::table(["WHEN", "EVENT", "BY", "DETAIL"], history.into_iter().map(row))?)
}
