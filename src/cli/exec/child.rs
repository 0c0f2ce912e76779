//! Running a command as if nothing stood in between, but for keeping the end of its output.

use std::{
    ffi::OsString,
    future::poll_fn,
    io::{self, IsTerminal},
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    task::Poll,
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process},
};
use tokio::{
    process::{Child, Command},
    signal::unix::{self, SignalKind},
    sync::watch,
};

use super::{
    output::{Output, Tail},
    search::{Search, Words},
};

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
    pub streams: Vec<(Output, Search)>,
}

impl Ending {
    /// The log, led by the first line with a word of `fail_on` if that has been cut off. The agent finds it there.
    pub fn into_searched_log(mut self) -> String {
        for (output, mut search) in self.streams {
            search.finish(output.added_to_file(u64::MAX));
            if let Some(line) = &search.found {
                return if self.log.contains(line) { self.log } else { format!("{line}\n…\n{}", self.log) };
            }
            if search.has_skipped && search.has_words() {
                let note = "flowwatch: the agent was away, so some output was not searched for fail_on";
                warn!("{note}");
                self.log.extend(["\n", note]);
            }
        }
        self.log
    }
}

fn spawn(command: &[OsString], out: OwnedFd, err: OwnedFd) -> io::Result<Child> {
    let started =
        Command::new(&command[0]).args(&command[1..]).stdout(out.try_clone()?).stderr(err.try_clone()?).spawn();
    if started.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::NOEXEC)) {
        // The system refuses a script with no `#!`. Alone, it is run by the shell that meets this refusal.
        return Command::new("/bin/sh").args(["-c", r#"exec "$0" "$@""#]).args(command).stdout(out).stderr(err).spawn();
    }
    started
}

/// Runs the command to its end. It fails only if the command cannot be started.
pub async fn supervise(
    command: &[OsString],
    signals: &mut Signals,
    words: &watch::Sender<Words>,
) -> io::Result<Ending> {
    let out = Output::of(io::stdout().as_fd()).await?;
    let err = Output::of(io::stderr().as_fd()).await?;
    let (to_out, from_out) = out.for_command()?;
    let (to_err, from_err) = if err.shares_pipe_with(&out) { (to_out.try_clone()?, None) } else { err.for_command()? };
    let mut child = spawn(command, to_out, to_err)?;
    let relayed = Tail::default();
    let mut search_out = Search::new(words.subscribe());
    let mut search_err = Search::new(words.subscribe());
    let (has_ended, ended) = watch::channel(false);
    let relay_out = out.relay(from_out, &relayed, &mut search_out, &ended);
    let relay_err = err.relay(from_err, &relayed, &mut search_err, &ended);
    let wait = async {
        let status = wait(&mut child, signals).await;
        has_ended.send_replace(true);
        status
    };
    let (status, wrote_out, wrote_err) = tokio::join!(wait, relay_out, relay_err);
    let status = status?;
    let mut status = status.code().or(status.signal().map(status_after)).unwrap_or(1);

    let log = Tail::default();
    log.push(&out.tail_of_file());
    log.push(&relayed.into_bytes());
    let mut streams = Vec::new();
    if !err.is_same_as(&out) {
        log.push(&err.tail_of_file());
        streams.push((err, search_err));
    }
    streams.insert(0, (out, search_out));
    // The command may have ended well only because its last writes went to this process.
    if let (0, Err(error)) = (status, wrote_out.and(wrote_err)) {
        log.push(format!("\nflowwatch: cannot write the command's output: {error}").as_bytes());
        status = if error.kind() == io::ErrorKind::BrokenPipe { status_after(Signal::PIPE.as_raw()) } else { 1 };
    }
    Ok(Ending { status: status as u8, log: String::from_utf8_lossy(&log.into_bytes()).into(), streams })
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
