//! Running a command as if nothing stood in between, but for keeping the end of its output.

use std::{
    ffi::OsString,
    future::poll_fn,
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::{Mutex, PoisonError},
    task::Poll,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::timeout,
};

use crate::domain::run::MAX_LOG;

/// More than the agent keeps, so that it can mask a secret before it cuts.
const TAIL: usize = MAX_LOG + 8192;

/// A bit for each signal that this process was started to ignore.
fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?.trim(), 16).ok()
}

/// The index of the next that comes.
async fn next_signal(signals: &mut [tokio::signal::unix::Signal]) -> usize {
    poll_fn(|context| {
        signals.iter_mut().position(|signal| signal.poll_recv(context).is_ready()).map_or(Poll::Pending, Poll::Ready)
    })
    .await
}

/// Runs the command to its end, and gives its exit status as a shell would.
pub async fn supervise(command: &[OsString], tail: &Mutex<Vec<u8>>) -> io::Result<u8> {
    let mut kinds = vec![Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2];
    // A handler would undo nohup for the command.
    let ignored = ignored_signals().unwrap_or(0);
    kinds.retain(|kind| ignored >> (kind.as_raw() - 1) & 1 == 0);
    let mut signals =
        kinds.iter().map(|kind| signal(SignalKind::from_raw(kind.as_raw()))).collect::<io::Result<Vec<_>>>()?;
    let mut child =
        Command::new(&command[0]).args(&command[1..]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr, (has_ended, ended)) = (child.stdout.take(), child.stderr.take(), watch::channel(false));
    let wait = async {
        let status = loop {
            tokio::select! {
                status = child.wait() => break status,
                index = next_signal(&mut signals) => {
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
    let (status, stdout, stderr) = tokio::join!(
        wait,
        tee(stdout, tokio::io::stdout(), tail, &ended),
        tee(stderr, tokio::io::stderr(), tail, &ended)
    );
    pass_on(stdout, io::stdout().into());
    pass_on(stderr, io::stderr().into());
    status.map(|status| status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// What the command left running would die at its next write if nothing read the pipe.
fn pass_on(pipe: Option<impl TryInto<Stdio>>, to: Stdio) {
    if let Some(pipe) = pipe.and_then(|pipe| pipe.try_into().ok()) {
        Command::new("cat").stdin(pipe).stdout(to).stderr(Stdio::null()).spawn().ok();
    }
}

/// Copies a stream and keeps its tail. What the command left running may hold the pipe open, so once it
/// has `ended`, only what is already there is read, and the pipe is given back.
async fn tee<Pipe: AsyncRead + Unpin>(
    from: Option<Pipe>,
    mut to: impl AsyncWrite + Unpin,
    tail: &Mutex<Vec<u8>>,
    ended: &watch::Receiver<bool>,
) -> Option<Pipe> {
    let (mut from, mut buffer, mut reads_left) = (from?, vec![0; 64 * 1024], 20);
    while reads_left > 0 {
        let had_ended = *ended.borrow();
        reads_left -= i32::from(had_ended);
        let read = match timeout(Duration::from_millis(100), from.read(&mut buffer)).await {
            Ok(length) => &buffer[..length.ok().filter(|length| *length > 0)?],
            Err(_) if had_ended => break,
            Err(_) => continue,
        };
        {
            let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
            tail.extend_from_slice(read);
            let excess = tail.len().saturating_sub(TAIL);
            tail.drain(..excess);
        }
        // Closing the pipe passes a reader's leaving on to the command.
        to.write_all(read).await.ok()?;
        to.flush().await.ok()?;
    }
    Some(from)
}
