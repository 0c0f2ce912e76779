//! A client's socket. It notes when it is waiting for the client, and gives up on one that has stopped reading.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Interval, interval_at},
};

/// How long a client may read nothing of its reply.
const TIME_TO_READ: Duration = Duration::from_secs(30);
/// While the replies that nobody is reading are over this many bytes, their clients get only `SHORT_TIME_TO_READ`.
const MAX_UNREAD: usize = 32 << 20;
const SHORT_TIME_TO_READ: Duration = Duration::from_secs(1);
static UNREAD: AtomicUsize = AtomicUsize::new(0);

pub fn too_much_is_unread() -> bool {
    UNREAD.load(Ordering::Relaxed) > MAX_UNREAD
}

/// Since when a connection has been waiting for its client. One whose request is being worked on is not waiting.
#[derive(Default)]
pub struct Waiting(Mutex<Waits>);

#[derive(Default)]
struct Waits {
    to_read: Option<Instant>,
    to_write: Option<Instant>,
}

impl Waiting {
    fn waits(&self) -> MutexGuard<'_, Waits> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn since(&self) -> Option<Instant> {
        let waits = self.waits();
        waits.to_write.or(waits.to_read)
    }
}

/// A reply that the client is not taking. It counts towards `UNREAD` until it is dropped.
struct Stall {
    bytes: usize,
    since: Instant,
    checks: Interval,
}

impl Stall {
    fn new(bytes: usize) -> Stall {
        UNREAD.fetch_add(bytes, Ordering::Relaxed);
        let since = Instant::now();
        Stall { bytes, since, checks: interval_at(since + SHORT_TIME_TO_READ, SHORT_TIME_TO_READ) }
    }

    /// Whether it has lasted too long. If not, the task is woken to ask again.
    fn is_too_long(&mut self, context: &mut Context) -> bool {
        while self.checks.poll_tick(context).is_ready() {
            if self.since.elapsed() >= TIME_TO_READ || too_much_is_unread() {
                return true;
            }
        }
        false
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        UNREAD.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

pub struct Socket {
    stream: TcpStream,
    waiting: Arc<Waiting>,
    stall: Option<Stall>,
}

impl Socket {
    pub fn new(stream: TcpStream, waiting: Arc<Waiting>) -> Socket {
        Socket { stream, waiting, stall: None }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        let mut waits = self.waiting.waits();
        waits.to_read = read.is_pending().then(|| waits.to_read.unwrap_or_else(Instant::now));
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        if written.is_ready() {
            if self.stall.take().is_some() {
                self.waiting.waits().to_write = None;
            }
            return written;
        }
        let stall = self.stall.get_or_insert_with(|| Stall::new(parts.iter().map(|part| part.len()).sum()));
        let since = stall.since;
        if stall.is_too_long(context) {
            // Otherwise the kernel would go on holding what it has not sent.
            self.stream.set_zero_linger()?;
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        self.waiting.waits().to_write = Some(since);
        Poll::Pending
    }

    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
