//! The command line: one file a command.

#[macro_use]
mod output;

mod ack;
mod agent;
mod backtest;
mod backup;
mod check;
mod demo;
mod digest;
mod dlq;
mod errors;
mod exec;
mod init;
mod monitor;
mod n8n;
mod reload;
mod report;
mod run;
mod silence;
mod slack;
mod status;
mod test_alert;
mod token;
mod user;
mod validate;

use std::{io, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

pub use self::test_alert::test_notice;
use crate::{
    config::{self, Place},
    outbound,
};

/// A watchdog for n8n workflows and any other scheduled job.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  flowwatch init && flowwatch run")]
pub struct Cli {
    /// The configuration file [default: ./flowwatch.toml, else /etc/flowwatch/flowwatch.toml]
    #[arg(long, short, global = true, env = "FLOWWATCH_CONFIG", value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    /// Print the agent's reply as JSON
    #[arg(long, global = true, display_order = 101)]
    json: bool,
    /// Only this client's monitors, checks, errors and letters
    #[arg(long, global = true, value_name = "NAME", display_order = 102)]
    client: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the agent
    #[command(after_help = "Example:\n  flowwatch run --config /etc/flowwatch/flowwatch.toml")]
    Run,
    /// Write a starting configuration
    #[command(after_help = "Example:\n  flowwatch init --config /etc/flowwatch/flowwatch.toml")]
    Init,
    /// Check the configuration, and print each schedule's next three runs
    #[command(after_help = "Example:\n  flowwatch validate && sudo systemctl reload flowwatch")]
    Validate,
    /// Make the running agent apply its configuration, and say whether it could
    #[command(after_help = "Example:\n  docker exec flowwatch flowwatch reload")]
    Reload,
    /// Print a token
    #[command(
        after_help = "Example:\n  curl -fsS -m 10 --retry 5 --retry-all-errors \"http://127.0.0.1:8470/ping/$(flowwatch token ingest)/backup?every=1d\""
    )]
    Token(token::Args),
    /// Show every monitor and check, with what is wrong first
    #[command(after_help = "Example:\n  flowwatch status --tag acme")]
    Status(status::Args),
    /// Send a test message to every channel, and say which worked
    #[command(after_help = "Example:\n  flowwatch test-alert")]
    TestAlert,
    /// Set up the Slack app
    #[command(subcommand, after_help = "Example:\n  flowwatch slack manifest")]
    Slack(slack::Command),
    /// Run one check now, and print its value and verdict
    #[command(after_help = "Example:\n  flowwatch check \"contacts are fresh\"")]
    Check(check::Args),
    /// Print the daily digest, or send it
    #[command(after_help = "Example:\n  flowwatch digest --send")]
    Digest(digest::Args),
    /// Print a month's report
    #[command(after_help = "Example:\n  flowwatch report --client acme --month 2027-01 --format html > report.html")]
    Report(report::Args),
    /// Manage the people who may log in, and their API tokens
    #[command(subcommand, after_help = "Example:\n  flowwatch user add maria --role member")]
    User(user::Command),
    /// Run a command, and report its start, its end and its output
    #[command(after_help = "Example:\n  flowwatch exec backup --every 1d -- restic backup /srv")]
    Exec(exec::Args),
    /// Add, change, pause and export monitors, with no file
    #[command(subcommand, after_help = "Example:\n  flowwatch monitor set \"CRM sync\" expect.min=1")]
    Monitor(monitor::Command),
    /// Read and annotate the error log
    #[command(subcommand, after_help = "Example:\n  flowwatch errors list --status failed")]
    Errors(errors::Command),
    /// Read, correct and replay dead letters
    #[command(subcommand, after_help = "Example:\n  flowwatch dlq replay --workflow orders --class transient")]
    Dlq(dlq::Command),
    /// Hold alerts back for a while, or list the silences
    #[command(
        after_help = "Examples:\n  flowwatch silence 'acme-*' --for 2h --reason 'moving the database'\n  flowwatch silence --end 3"
    )]
    Silence(silence::Args),
    /// Stop an open incident's reminders
    #[command(after_help = "Example:\n  flowwatch ack \"CRM sync\"")]
    Ack(ack::Args),
    /// Close an incident because what it saw is normal, and learn from it
    #[command(after_help = "Example:\n  flowwatch accept \"CRM sync\"")]
    Accept(ack::Args),
    /// Look at n8n, with no running agent
    #[command(subcommand, after_help = "Example:\n  flowwatch n8n audit")]
    N8n(n8n::Command),
    /// Show what the learned rhythm would have said of a history of runs, with no running agent
    #[command(after_help = "Example:\n  flowwatch backtest orders.csv --timezone Europe/Berlin")]
    Backtest(backtest::Args),
    /// Copy the SQLite database, even while the agent runs
    #[command(after_help = "Example:\n  flowwatch backup /srv/backups/flowwatch-$(date +%F).db")]
    Backup(backup::Args),
    /// See it work: simulated jobs go wrong, on a temporary database
    #[command(after_help = "Example:\n  flowwatch demo --listen 127.0.0.1:8471")]
    Demo(demo::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  flowwatch completions bash > /etc/bash_completion.d/flowwatch")]
    Completions { shell: clap_complete::Shell },
}

/// What every command is given.
struct Context {
    place: Place,
    json: bool,
    client: Option<String>,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let mut runtime = match cli.command {
        Command::Run | Command::Demo(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    // One writer does the work that counts, so more threads would only cost memory.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let outcome = runtime.worker_threads(threads).enable_all().build().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(code) => code,
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            warn!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn dispatch(Cli { config, json, client, command }: Cli) -> anyhow::Result<ExitCode> {
    let context = Context { place: Place::find(config.clone()), json, client };
    outbound::configure(config::network_for_commands(&context.place));
    match command {
        Command::Run => return run::run(&context).await,
        Command::Init => init::run(config)?,
        Command::Validate => validate::run(&context)?,
        Command::Reload => reload::run(&context).await?,
        Command::Token(args) => token::run(&context, args)?,
        Command::Status(args) => status::run(&context, args).await?,
        Command::TestAlert => test_alert::run(&context).await?,
        Command::Slack(command) => slack::run(&context, command)?,
        Command::Check(args) => return check::run(&context, args).await,
        Command::Digest(args) => digest::run(&context, args).await?,
        Command::Report(args) => report::run(&context, args).await?,
        Command::User(command) => user::run(&context, command).await?,
        Command::Exec(args) => return exec::run(&context, args).await,
        Command::Monitor(command) => monitor::run(&context, command).await?,
        Command::Errors(command) => errors::run(&context, command).await?,
        Command::Dlq(command) => dlq::run(&context, command).await?,
        Command::Silence(args) => silence::run(&context, args).await?,
        Command::Ack(args) => ack::run(&context, args).await?,
        Command::Accept(args) => ack::accept(&context, args).await?,
        Command::N8n(command) => return n8n::run(&context, command).await,
        Command::Backtest(args) => backtest::run(&context, args)?,
        Command::Backup(args) => backup::run(&context, args).await?,
        Command::Demo(args) => demo::run(args).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "flowwatch", &mut script);
            say!("{}", String::from_utf8_lossy(&script));
        }
    }
    Ok(ExitCode::SUCCESS)
}
