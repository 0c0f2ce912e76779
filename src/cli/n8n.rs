//! `flowwatch n8n audit`. It needs no running agent, and records nothing.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{Result, ensure};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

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

const COLUMNS: usize = 100;
/// How many workflows a piece of advice names. `--json` has them all.
const NAMED: usize = 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what is broken now, each workflow's success rate, and advice; exit 1 on a dead trigger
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
    let config = Config::load(&context.place)?;
    let now = Clock::system().now();
    ensure!(
        !config.n8n.is_empty(),
        "no n8n is configured; add [[n8n]], or with no file set FLOWWATCH_N8N_URL and FLOWWATCH_N8N_API_KEY"
    );
    if let Some(name) = &only {
        ensure!(config.instance(name).is_some(), "no [[n8n]] is named {name}");
    }
    let mut instances = Vec::new();
    let mut is_well = true;
    for instance in config.n8n.iter().filter(|each| only.as_ref().is_none_or(|name| name.slug() == each.name.slug())) {
        let client = Client { api: &instance.api, masker: &config.masker };
        let audited = audit::audit(&client, instance.timezone.as_ref(), |each| !instance.ignores(each), now).await;
        is_well &= audited.as_ref().is_ok_and(|workflows| !workflows.iter().any(|it| it.has(Problem::DeadTrigger)));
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

fn print(instance: &Name, workflows: &[Audited]) -> Result<()> {
    let is_broken = |each: &&Audited| each.findings.iter().any(|finding| finding.problem.is_broken());
    let broken: Vec<_> = workflows.iter().filter(is_broken).collect();
    let dead = workflows.iter().filter(|each| each.has(Problem::DeadTrigger)).count();
    let active = text::plural(workflows.len(), "active workflow");
    paragraph(
        0,
        &format!("{instance}: {active}, {} broken now, {}.", broken.len(), text::plural(dead, "dead trigger")),
    )?;
    for workflow in broken {
        say!("");
        paragraph(0, &format!("{} {}", workflow.name, workflow.url))?;
        for finding in workflow.findings.iter().filter(|finding| finding.problem.is_broken()) {
            paragraph(2, &finding.detail)?;
            // The error says more than any advice could.
            if !matches!(finding.problem, Problem::Failing | Problem::OftenFails) {
                paragraph(2, &format!("Fix: {}", finding.fix))?;
            }
        }
    }
    say!("");
    output::table(["STATUS", "WORKFLOW", "SUCCEEDED", "LAST RUN", "SCHEDULE"], workflows.iter().map(row))?;
    print_advice(workflows)
}

fn row(workflow: &Audited) -> [String; 5] {
    let status = match workflow.findings.first().map(|finding| finding.problem) {
        Some(Problem::DeadTrigger) => "dead",
        Some(Problem::Failing) => "failing",
        Some(Problem::Stuck) => "stuck",
        Some(Problem::OftenFails) => "flaky",
        Some(Problem::NoRetry) | None => "ok",
        Some(_) => "at risk",
    };
    let runs = workflow.recent_runs;
    let percent = || (runs - workflow.recent_failures) * 100 / runs;
    let succeeded = workflow.success_rate.map_or("-".into(), |_| format!("{}% of {runs}", percent()));
    let last_run = output::relative(workflow.last_run_at);
    [status.into(), fit(&workflow.name, 28), succeeded, last_run, fit(&workflow.schedule, 33)]
}

/// Each fix once, with the workflows that need it.
fn print_advice(workflows: &[Audited]) -> Result<()> {
    let mut by_fix = BTreeMap::<_, Vec<String>>::new();
    for workflow in workflows {
        for finding in workflow.findings.iter().filter(|finding| !finding.problem.is_broken()) {
            let name = match &finding.nodes[..] {
                [] => workflow.name.clone(),
                [node] => format!("{} ({node})", workflow.name),
                nodes => format!("{} ({} nodes)", workflow.name, nodes.len()),
            };
            by_fix.entry((finding.problem, finding.fix)).or_default().push(name);
        }
    }
    for ((_, fix), names) in by_fix {
        let count = names.len();
        say!("");
        paragraph(0, fix)?;
        paragraph(2, &text::first_of(names, NAMED, count).join(", "))?;
    }
    Ok(())
}

/// The text, cut to this many columns of a terminal.
fn fit(whole: &str, columns: usize) -> String {
    let line = text::one_line(whole);
    (0..=columns).rev().map(|length| text::cut(&line, length)).find(|cut| cut.width() <= columns).unwrap_or_default()
}

fn paragraph(indent: usize, words: &str) -> Result<()> {
    let indent = " ".repeat(indent);
    let options = textwrap::Options::new(COLUMNS).initial_indent(&indent).subsequent_indent(&indent);
    // An address must stay whole to be clicked.
    say!("{}", textwrap::fill(&text::one_line(words), options.word_splitter(textwrap::WordSplitter::NoHyphenation)));
    Ok(())
}
