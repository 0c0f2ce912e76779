//! One of the command's output streams: passed on so that the command notices no difference, with its end kept.

use std::{
    fs::{self, File, Metadata},
    future::pending,
    io::{self, IsTerminal, Read, Seek, SeekFrom, Take},
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::fs::{FileTypeExt, MetadataExt},
    },
    process::Stdio,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::unix::pipe,
    process::{ChildStdout, Command},
    sync::watch,
    time::timeout,
};

use super::search::Search;
use crate::domain::run::MAX_LOG;

/// More than the agent keeps, so that it can mask a secret before it cuts.
const TAIL: usize = MAX_LOG + 8192;
const PIPE_CAPACITY: usize = 64 * 1024;

/// The end of what the command has written.
#[derive(Default)]
pub struct Tail(Mutex<Vec<u8>>);

impl Tail {
    pub fn push(&self, bytes: &[u8]) {
        let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend_from_slice(bytes);
        let excess = tail.len().saturating_sub(TAIL);
        tail.drain(..excess);
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where this process's standard output or error leads.
pub struct Output {
    target: File,
    at_start: Metadata,
    /// Whether the command writes to it itself, and not through a pipe of this process.
    is_direct: bool,
}

impl Output {
    /// A write to a file or a device can fail at any byte, and only a command that makes the write itself can
    /// act on that as it would alone. So only pipes, terminals and `/dev/null` are relayed.
    pub async fn of(stream: BorrowedFd<'_>) -> io::Result<Output> {
        let target = File::from(stream.try_clone_to_owned()?);
        let at_start = target.metadata()?;
        let kind = at_start.file_type();
        let is_direct = if kind.is_fifo() || kind.is_socket() {
            timeout(Duration::from_millis(1), reader_leaves(&target)).await.is_ok()
        } else {
            let is_null =
                kind.is_char_device() && fs::metadata("/dev/null").is_ok_and(|null| null.rdev() == at_start.rdev());
            !is_null && !target.is_terminal()
        };
        Ok(Output { target, at_start, is_direct })
    }

    /// What the command is given in its place, and the other end of that if it is a pipe to relay.
    pub fn for_command(&self) -> io::Result<(OwnedFd, Option<ChildStdout>)> {
        if self.is_direct {
            return Ok((self.target.try_clone()?.into(), None));
        }
        let (reader, writer) = io::pipe()?;
        Ok((writer.into(), Some(ChildStdout::from_std(OwnedFd::from(reader).into())?)))
    }

    /// Whether one pipe must serve both, so that what the command writes to them stays in its order.
    pub fn shares_pipe_with(&self, other: &Output) -> bool {
        !self.is_direct && self.is_same_as(other)
    }

    pub fn is_same_as(&self, other: &Output) -> bool {
        self.at_start.dev() == other.at_start.dev() && self.at_start.ino() == other.at_start.ino()
    }

    /// The last `most` bytes of what has been added since the start, if it is a file that can be read.
    pub fn added_to_file(&self, most: u64) -> Option<Take<File>> {
        if !self.at_start.is_file() {
            return None;
        }
        // The stream itself is open only for writing.
        let mut file = File::open(format!("/proc/self/fd/{}", self.target.as_raw_fd())).ok()?;
        let length = file.metadata().ok()?.len();
        let was_truncated = length < self.at_start.len();
        let start = if was_truncated { 0 } else { self.at_start.len() };
        let start = file.seek(SeekFrom::Start(start.max(length.saturating_sub(most)))).ok()?;
        Some(file.take(length - start))
    }

    pub fn tail_of_file(&self) -> Vec<u8> {
        let mut tail = Vec::new();
        if let Some(mut added) = self.added_to_file(TAIL as u64) {
            added.read_to_end(&mut tail).ok();
        }
        tail
    }

    /// Copies the command's pipe, if it has one, and keeps its tail. It fails if a write failed that the command,
    /// alone, would have made itself. Returning closes the pipe, which passes a reader's leaving on to the command.
    pub async fn relay(
        &self,
        pipe: Option<ChildStdout>,
        tail: &Tail,
        search: &mut Search,
        ended: &watch::Receiver<bool>,
    ) -> io::Result<()> {
        let Some(mut pipe) = pipe else { return Ok(()) };
        let mut to = tokio::fs::File::from_std(self.target.try_clone()?);
        let mut reader_leaves = std::pin::pin!(reader_leaves(&self.target));
        let mut buffer = vec![0; PIPE_CAPACITY];
        let mut total = 0;
        // What the command left running may hold the pipe open, so after its end only what is there is read.
        let mut reads_left = 20;
        while reads_left > 0 {
            let had_ended = *ended.borrow();
            reads_left -= i32::from(had_ended);
            let read = tokio::select! {
                biased;
                read = timeout(Duration::from_millis(100), pipe.read(&mut buffer)) => read,
                () = &mut reader_leaves => return Ok(()),
            };
            let length = match read {
                Ok(Ok(0) | Err(_)) => return Ok(()),
                Ok(Ok(length)) => length,
                Err(_) if had_ended => break,
                Err(_) => continue,
            };
            total += length;
            tail.push(&buffer[..length]);
            search.push(&buffer[..length]).await;
            match async { to.write_all(&buffer[..length]).await.and(to.flush().await) }.await {
                // Alone, the command would have left this much in the pipe, and never have known.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe && total <= PIPE_CAPACITY => return Ok(()),
                written => written?,
            }
        }
        self.pass_on(pipe);
        Ok(())
    }

    /// What the command left running would die at its next write if nothing read the pipe.
    fn pass_on(&self, pipe: impl TryInto<Stdio>) {
        if let (Ok(pipe), Ok(target)) = (pipe.try_into(), self.target.try_clone()) {
            Command::new("cat").stdin(pipe).stdout(target).stderr(Stdio::null()).spawn().ok();
        }
    }
}

/// Returns once `target` is a pipe that nobody reads, and so never for any other kind of file.
async fn reader_leaves(target: &File) {
    // The checked constructor would make the stream non-blocking for every process that shares it.
    let left = async { pipe::Sender::from_file_unchecked(target.try_clone()?)?.ready(Interest::ERROR).await };
    if left.await.is_err() {
        pending().await
    }
}
