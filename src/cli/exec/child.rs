//! Running a command as if nothing stood in between, but for keeping the end of its output.

use std::{
    ffi::OsString,
    future::poll_fn,
    io::{self, IsTerminal},
    os::{fd::AsFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    task::Poll,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    process::{Child, Command},
    signal::unix::{self, SignalKind},
    sync::watch,
};

use super::output::{Output, Tail};

/// The signals that are passed on to the command.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn listen() -> io::Result<Signals> {
        let kinds = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];
        // A handler would undo nohup for the command.
        let ignored = ignored_signals().unwrap_or(0);
        let heeded = kinds.into_iter().filter(|kind| ignored >> (kind.as_raw() - 1) & 1 == 0);
        let listen = |kind: Signal| Ok((kind, unix::signal(SignalKind::from_raw(kind.as_raw()))?));
        heeded.map(listen).collect::<io::Result<_>>().map(Signals)
    }

    pub async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            let came =
                self.0.iter_mut().find_map(|(kind, signal)| signal.poll_recv(context).is_ready().then_some(*kind));
            came.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// A bit for each signal that this process was started to ignore.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

pub struct Ending {
    /// As a shell would give it.
    pub status: u8,
    pub log: String,
}

/// Runs the command to its end. It fails only if the command cannot be started.
pub async fn supervise(command: &[OsString], signals: &mut Signals) -> io::Result<Ending> {
    let out = Output::of(io::stdout().as_fd()).await?;
    let err = Output::of(io::stderr().as_fd()).await?;
    let mut child =
        Command::new(&command[0]).args(&command[1..]).stdout(out.for_command()).stderr(err.for_command()).spawn()?;
    let relayed = Tail::default();
    let (has_ended, ended) = watch::channel(false);
    let relay_out = out.relay(child.stdout.take(), &relayed, &ended);
    let relay_err = err.relay(child.stderr.take(), &relayed, &ended);
    let wait = async {
        let status = wait(&mut child, signals).await;
        has_ended.send_replace(true);
        status
    };
    let (status, wrote_out, wrote_err) = tokio::join!(wait, relay_out, relay_err);
    let status = status?;
    let mut status = status.code().or(status.signal().map(status_after)).unwrap_or(1);

    let log = Tail::default();
    log.push(&out.added_to_file().unwrap_or_default());
    log.push(&relayed.into_bytes());
    if !err.is_same_as(&out) {
        log.push(&err.added_to_file().unwrap_or_default());
    }
    // The command may have ended well only because its last writes went to this process.
    if let (0, Err(error)) = (status, wrote_out.and(wrote_err)) {
        log.push(format!("\nflowwatch: cannot write the command's output: {error}").as_bytes());
        status = if error.kind() == io::ErrorKind::BrokenPipe { status_after(Signal::PIPE.as_raw()) } else { 1 };
    }
    Ok(Ending { status: status as u8, log: String::from_utf8_lossy(&log.into_bytes()).into() })
}

fn status_after(signal: i32) -> i32 {
    128 + signal
}

async fn wait(child: &mut Child, signals: &mut Signals) -> io::Result<ExitStatus> {
    loop {
        tokio::select! {
            status = child.wait() => return status,
            signal = signals.next() => {
                // A terminal has sent its keys' signals to the command as well.
                let typed = [Signal::INT, Signal::QUIT].contains(&signal) && io::stdin().is_terminal();
                if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)).filter(|_| !typed) {
                    kill_process(pid, signal).ok();
                }
            }
        }
    }
}
