//! `flowwatch exec`. Whatever becomes of the reports, the command runs and its exit status is passed on.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    process::{ExitCode, Stdio},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use futures_util::future::select_all;
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    Context,
    agent::{Agent, Refusal},
};
use crate::domain::{
    cron::Cron,
    name::Name,
    run::MAX_LOG,
    time::{Span, Zone},
};

/// More than the agent keeps, so that it can mask a secret before it cuts.
const TAIL: usize = MAX_LOG + 8192;

#[derive(clap::Args)]
pub struct Args {
    /// The monitor's name
    name: Name,
    /// Register the monitor, if no file defines it, with this interval
    #[arg(long, conflicts_with = "cron", value_name = "DURATION")]
    every: Option<Span>,
    /// Or with this cron line
    #[arg(long, value_name = "LINE")]
    cron: Option<Cron>,
    /// How late a run may be
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    /// The cron line's zone
    #[arg(long, value_name = "ZONE")]
    timezone: Option<Zone>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let agent = Agent::with_token(context, |server| &server.ingest_token);
    let agent = agent
        .map(|agent| agent.within(Span::secs(5)))
        .inspect_err(|error| warn!("flowwatch: this run is not reported: {error:#}"));
    let mut report = json!({
        "monitor": args.name, "rid": format!("{:016x}", fastrand::u64(..)), "outcome": "start",
        "every": args.every, "cron": args.cron, "grace": args.grace, "timezone": args.timezone,
    });
    let tail = Mutex::new(Vec::new());
    let start = async {
        if let Ok(agent) = &agent {
            drop(send(agent, &report, 1).await)
        }
    };
    let (status, ()) = tokio::join!(supervise(&args.command, &tail), start);
    let mut log = String::from_utf8_lossy(&tail.into_inner().unwrap_or_else(PoisonError::into_inner)).into_owned();
    let status = status.unwrap_or_else(|error| {
        log = format!("flowwatch: cannot run {}: {error}", args.command[0].display());
        warn!("{log}");
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    });
    (report["outcome"], report["exit_status"], report["log"]) = (Value::Null, status.into(), log.into());
    if let Ok(agent) = &agent {
        send(agent, &report, 3).await.unwrap_or_else(|error| warn!("flowwatch: this run is not reported: {error:#}"));
    }
    Ok(ExitCode::from(status))
}

async fn send(agent: &Agent, report: &Value, mut tries: u32) -> Result<()> {
    loop {
        tries -= 1;
        match agent.call(Method::POST, "runs", &[], Some(report.to_string())).await {
            Err(error) if tries > 0 && error.downcast_ref().is_none_or(|refusal: &Refusal| refusal.status >= 500) => {
                sleep(Duration::from_secs(1)).await;
            }
            outcome => return outcome.map(drop),
        }
    }
}

/// Runs the command to its end, and gives its exit status as a shell would.
async fn supervise(command: &[OsString], tail: &Mutex<Vec<u8>>) -> io::Result<u8> {
    let kinds = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];
    let mut signals =
        kinds.iter().map(|kind| signal(SignalKind::from_raw(kind.as_raw()))).collect::<io::Result<Vec<_>>>()?;
    let mut child =
        Command::new(&command[0]).args(&command[1..]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr, (has_ended, ended)) = (child.stdout.take(), child.stderr.take(), watch::channel(false));
    let wait = async {
        let status = loop {
            tokio::select! {
                status = child.wait() => break status,
                (_, index, _) = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => {
                    // A terminal has sent its keys' signals to the command as well.
                    let typed = [Signal::INT, Signal::QUIT].contains(&kinds[index]) && io::stdin().is_terminal();
                    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)).filter(|_| !typed) {
                        kill_process(pid, kinds[index]).ok();
                    }
                }
            }
        };
        has_ended.send_replace(true);
        status
    };
    let (status, (), ()) = tokio::join!(
        wait,
        tee(stdout, tokio::io::stdout(), tail, &ended),
        tee(stderr, tokio::io::stderr(), tail, &ended)
    );
    status.map(|status| status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Copies a stream and keeps its tail. What the command left running may hold the pipe open, so once it
/// has `ended`, only what is already there is read.
async fn tee(
    from: Option<impl AsyncRead + Unpin>,
    mut to: impl AsyncWrite + Unpin,
    tail: &Mutex<Vec<u8>>,
    ended: &watch::Receiver<bool>,
) {
    let (Some(mut from), mut buffer, mut reads_left) = (from, vec![0; 64 * 1024], 20) else { return };
    while reads_left > 0 {
        let had_ended = *ended.borrow();
        reads_left -= i32::from(had_ended);
        let read = match timeout(Duration::from_millis(100), from.read(&mut buffer)).await {
            Ok(Ok(length)) if length > 0 => &buffer[..length],
            Err(_) if !had_ended => continue,
            _ => return,
        };
        {
            let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
            tail.extend_from_slice(read);
            let excess = tail.len().saturating_sub(TAIL);
            tail.drain(..excess);
        }
        // Closing the pipe passes a reader's leaving on to the command.
        if to.write_all(read).await.is_err() || to.flush().await.is_err() {
            return;
        }
    }
}
