//! `flowwatch monitor`.

use anyhow::{Result, anyhow};
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::{
    Context,
    agent::{Agent, parse},
    output::{self, cell},
};
use crate::{
    domain::{
        layers::{KEYS, Key},
        name::Name,
        text,
    },
    http::api::tuning::Export,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show a monitor's keys, and where each value comes from
    #[command(after_help = "Example:\n  flowwatch monitor show \"CRM sync\"")]
    Show { name: Name },
    /// Change a monitor's keys
    #[command(after_help = "Example:\n  flowwatch monitor set \"CRM sync\" expect.min=1 tags=acme,critical grace=null")]
    Set {
        name: Name,
        /// Keys as the file names them. The value null, or none at all, removes one
        #[arg(required = true, value_parser = assignment, value_name = "KEY=VALUE")]
        keys: Vec<(String, Value)>,
    },
    /// Add a monitor that a job will ping
    #[command(after_help = "Example:\n  flowwatch monitor add backup cron='0 3 * * *' grace=30m")]
    Add {
        name: Name,
        /// Keys as the file names them
        #[arg(value_parser = assignment, value_name = "KEY=VALUE")]
        keys: Vec<(String, Value)>,
    },
    /// Stop judging a monitor. Its runs are still recorded
    #[command(after_help = "Example:\n  flowwatch monitor pause backup")]
    Pause { name: Name },
    /// Judge a paused monitor again, counting from now
    #[command(after_help = "Example:\n  flowwatch monitor resume backup")]
    Resume { name: Name },
    /// Delete a monitor that no file defines, with its runs
    #[command(after_help = "Example:\n  flowwatch monitor delete backup")]
    Delete { name: Name },
    /// Print what the dashboard and these commands have set, as TOML
    #[command(after_help = "Example:\n  flowwatch monitor export > monitors.toml")]
    Export,
}

/// Reads `key=value`. A value that starts as TOML's strings, lists and tables do is read as in the file.
fn assignment(text: &str) -> Result<(String, Value)> {
    let (name, typed) = text.split_once('=').ok_or_else(|| anyhow!("write a key, = and a value, such as every=1h"))?;
    let name = name.trim();
    let typed = typed.trim();
    let as_in_file = Some(typed).filter(|typed| typed.starts_with(['"', '\'', '[', '{']));
    let value = match as_in_file.and_then(|typed| typed.parse::<toml::Value>().ok()) {
        Some(value) => serde_json::to_value(value)?,
        None if matches!(typed, "" | "null") => Value::Null,
        None => Key::named(name)?.value_of(typed),
    };
    Ok((name.into(), value))
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let agent = Agent::find(context)?;
    let path = |name: &Name| format!("monitors/{}", name.slug());
    let change =
        async |name: &Name, keys: Value| agent.call(Method::PATCH, &path(name), &[], Some(keys.to_string())).await;
    let reply = match command {
        Command::Show { name } => agent.get(&path(&name)).await?,
        Command::Set { name, keys } => change(&name, Map::from_iter(keys).into()).await?,
        Command::Pause { name } => change(&name, json!({"paused": true})).await?,
        Command::Resume { name } => change(&name, json!({"paused": false})).await?,
        Command::Add { name, mut keys } => {
            keys.push(("name".into(), json!(name)));
            agent.call(Method::POST, "monitors", &[], Some(Value::from(Map::from_iter(keys)).to_string())).await?
        }
        Command::Delete { name } => {
            agent.call(Method::DELETE, &path(&name), &[], None).await?;
            return context.report(&json!({"slug": name.slug()}).to_string(), format!("{name} is deleted."));
        }
        Command::Export => {
            let reply = agent.get("monitor-export").await?;
            let Export { toml } = parse(&reply)?;
            let toml = if toml.is_empty() { "# Nothing is set outside the file." } else { toml.trim_end() };
            return context.report(&reply, toml.into());
        }
    };
    if context.json { Ok(output::json(&reply)?) } else { print(&parse(&reply)?) }
}

fn print(monitor: &Value) -> Result<()> {
    let [name, status, schedule] = ["name", "status", "schedule"].map(|member| text::one_line(&cell(&monitor[member])));
    say!("{name} is {status}. Its schedule: {schedule}");
    let row = |key: &Key| {
        let setting = monitor["settings"].get(key.name)?;
        Some([key.name.into(), key.text_of(&setting["value"]), cell(&setting["source"])])
    };
    let rows: Vec<_> = KEYS.iter().filter_map(row).collect();
    if !rows.is_empty() {
        output::table(["KEY", "VALUE", "FROM"], rows)?;
    }
    Ok(())
}
