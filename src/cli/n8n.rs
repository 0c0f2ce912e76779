//! `flowwatch n8n audit`. It needs no running agent, and records nothing.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Context, output};
use crate::{
    clock::Clock,
    config::Config,
    domain::{name::Name, text},
    n8n::{
        audit::{self, Audited, Problem},
        client::Client,
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each active workflow's schedule and what is wrong with it; exit 1 on a dead trigger
    #[command(
        after_help = "Example:\n  FLOWWATCH_N8N_URL=https://n8n.example.com FLOWWATCH_N8N_API_KEY=… flowwatch n8n audit"
    )]
    Audit {
        /// Only the instance with this name
        #[arg(long)]
        instance: Option<Name>,
    },
}

pub async fn run(context: &Context, Command::Audit { instance: only }: Command) -> Result<ExitCode> {
    let (config, now) = (Config::load(&context.place)?, Clock::system().now());
    ensure!(
        !config.n8n.is_empty(),
        "no n8n is configured; add [[n8n]], or with no file set FLOWWATCH_N8N_URL and FLOWWATCH_N8N_API_KEY"
    );
    if let Some(name) = &only {
        ensure!(config.instance(name).is_some(), "no [[n8n]] is named {name}");
    }
    let (mut instances, mut is_well) = (Vec::new(), true);
    for instance in config.n8n.iter().filter(|each| only.as_ref().is_none_or(|name| name.slug() == each.name.slug())) {
        let client = Client { api: &instance.api, masker: &config.masker };
        let audited = audit::audit(&client, instance.timezone.as_ref(), |each| !instance.ignores(each), now).await;
        is_well &= audited.as_ref().is_ok_and(|workflows| !workflows.iter().any(is_dead));
        match audited {
            Ok(workflows) if context.json => instances.push(json!({"name": instance.name, "workflows": workflows})),
            Ok(workflows) => print(&instance.name, &workflows)?,
            Err(why) => {
                warn!("error: {} is unreachable: {why}", instance.name);
                instances.push(json!({"name": instance.name, "error": why.why}));
            }
        }
    }
    if context.json {
        output::json(&json!({"instances": instances}).to_string())?;
    }
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn is_dead(workflow: &Audited) -> bool {
    workflow.findings.iter().any(|finding| finding.problem == Problem::DeadTrigger)
}

fn print(instance: &Name, workflows: &[Audited]) -> Result<()> {
    let row = |each: &Audited| {
        let status = if is_dead(each) {
            "dead"
        } else if each.findings.is_empty() {
            "ok"
        } else {
            "at risk"
        };
        [status.into(), each.name.clone(), each.schedule.clone(), output::relative(each.last_scheduled_run_at)]
    };
    output::table(["STATUS", "WORKFLOW", "SCHEDULE", "LAST SCHEDULED RUN"], workflows.iter().map(row))?;
    for workflow in workflows.iter().filter(|each| !each.findings.is_empty()) {
        say!("\n{}  {}", text::one_line(&workflow.name), workflow.url);
        for finding in &workflow.findings {
            say!("  - {}\n    Fix: {}", text::one_line(&finding.detail), finding.fix);
        }
    }
    let dead = workflows.iter().filter(|each| is_dead(each)).count();
    say!("\n{instance}: {}, {}.", text::plural(workflows.len(), "active workflow"), text::plural(dead, "dead trigger"));
    Ok(())
}
