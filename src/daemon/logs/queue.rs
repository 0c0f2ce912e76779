//! Log lines on their way to standard error. A thread of their own writes them, so that a pipe which nobody
//! reads stops only that thread.

use std::{
    io::{self, Write},
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// While this many bytes wait, new lines are dropped and counted.
const CAPACITY: usize = 1 << 20;
/// How long an ending process waits for its last lines to be read.
const FLUSH_WAIT: Duration = Duration::from_secs(1);

struct Queue {
    waiting: Vec<u8>,
    dropped: u64,
    is_writing: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: Vec::new(), dropped: 0, is_writing: false });
static CHANGED: Condvar = Condvar::new();

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Queues what it is given, whole or not at all, and never waits.
pub struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = queue();
        if queue.waiting.len() < CAPACITY {
            queue.waiting.extend_from_slice(line);
            CHANGED.notify_all();
        } else {
            queue.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts the thread that writes.
pub fn start() -> io::Result<()> {
    std::thread::Builder::new().name("log".into()).spawn(write_for_ever).map(drop)
}

fn write_for_ever() {
    loop {
        let mut ready =
            CHANGED.wait_while(queue(), |queue| queue.waiting.is_empty()).unwrap_or_else(PoisonError::into_inner);
        let lines = std::mem::take(&mut ready.waiting);
        let dropped = std::mem::take(&mut ready.dropped);
        ready.is_writing = true;
        drop(ready);
        if dropped > 0 {
            tracing::warn!("{dropped} lines were dropped from this log, because nothing was reading it");
        }
        // Line by line, since a pipe keeps a short write whole among those of other processes.
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            io::stderr().write_all(line).ok();
        }
        queue().is_writing = false;
        CHANGED.notify_all();
    }
}

/// Waits a moment for all that is queued to be written.
pub fn flush() {
    drop(CHANGED.wait_timeout_while(queue(), FLUSH_WAIT, |queue| queue.is_writing || !queue.waiting.is_empty()));
}
