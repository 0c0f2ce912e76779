//! `flowwatch user`.

use anyhow::{Result, anyhow};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Context,
    agent::{Agent, parse},
    output::{cell, when},
};
use crate::domain::{name::Name, people::UserRole};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a user, and print the link at which they set a password. With --client, a viewer sees only that client
    #[command(after_help = "Example:\n  flowwatch user add jo --role viewer --client acme")]
    Add {
        name: String,
        /// [default: viewer with --client, else member]
        #[arg(long, value_parser = UserRole::WORDS)]
        role: Option<String>,
    },
    /// List the users
    #[command(after_help = "Example:\n  flowwatch user list")]
    List,
    /// End a user's password and sessions, and print a link at which they set a new one
    #[command(after_help = "Example:\n  flowwatch user reset maria")]
    Reset { name: String },
    /// Remove a user, and end their sessions and tokens
    #[command(after_help = "Example:\n  flowwatch user remove maria")]
    Remove { name: String },
    /// Make an API token that acts as a user, and print it
    #[command(after_help = "Example:\n  flowwatch user token maria")]
    Token { name: String },
    /// List the users' API tokens
    #[command(after_help = "Example:\n  flowwatch user tokens")]
    Tokens,
    /// End one API token
    #[command(after_help = "Example:\n  flowwatch user revoke 7")]
    Revoke { id: i64 },
}

fn path_of(user: &str) -> Result<String> {
    Ok(format!("users/{}", user.parse::<Name>().map_err(|why| anyhow!(why))?.slug()))
}

fn print_invitation(context: &Context, reply: &str) -> Result<()> {
    let user: Value = parse(reply)?;
    let advice = format!("Send {} this link. It works once, within 7 days:", cell(&user["name"]));
    context.report(reply, format!("{advice}\n{}", cell(&user["invite_url"])))
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let agent = Agent::find(context)?;
    match command {
        Command::Add { name, role } => {
            let role = role.as_deref().unwrap_or(if context.client.is_some() { "viewer" } else { "member" });
            let user = json!({"name": name, "role": role, "client": context.client});
            print_invitation(context, &agent.call(Method::POST, "users", &[], Some(user.to_string())).await?)
        }
        Command::List => {
            let row = |user: &Value| {
                let state = if user["has_password"] == true { "active" } else { "invited" };
                [cell(&user["name"]), cell(&user["role"]), cell(&user["client"]), state.into()]
            };
            agent.list("users", &[], usize::MAX).await?.print(
                context,
                "users",
                ["NAME", "ROLE", "CLIENT", "STATE"],
                row,
            )
        }
        Command::Reset { name } => print_invitation(
            context,
            &agent.call(Method::POST, &format!("{}/reset", path_of(&name)?), &[], None).await?,
        ),
        Command::Remove { name } => {
            agent.call(Method::DELETE, &path_of(&name)?, &[], None).await?;
            context.report("{}", format!("{name} is removed, and their sessions and tokens have ended."))
        }
        Command::Token { name } => {
            let reply = agent.call(Method::POST, "tokens", &[], Some(json!({"user": name}).to_string())).await?;
            context.report(&reply, cell(&parse::<Value>(&reply)?["token"]))
        }
        Command::Tokens => {
            let row = |token: &Value| [cell(&token["id"]), cell(&token["user"]), when(&token["created_at"])];
            agent.list("tokens", &[], usize::MAX).await?.print(context, "tokens", ["ID", "USER", "MADE"], row)
        }
        Command::Revoke { id } => {
            agent.call(Method::DELETE, &format!("tokens/{id}"), &[], None).await?;
            context.report("{}", format!("Token {id} has ended."))
        }
    }
}
