//! Logs on standard error, for a terminal or for the journal.

mod queue;

use std::{
    fmt,
    io::{self, IsTerminal, Write},
};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

/// The log of a running agent. Dropping it waits a moment for the last lines to be written.
#[must_use]
pub struct Log;

impl Drop for Log {
    fn drop(&mut self) {
        queue::flush();
    }
}

/// Logs why the process ends, at any level. Printing it would hang if nobody reads the log.
pub fn last_words(text: &str) {
    queue::Writer.write_all(format!("{text}\n").as_bytes()).ok();
    queue::flush();
}

/// `RUST_LOG` sets the level. Libraries never log: at their finer levels they print addresses and passwords.
pub fn init() -> io::Result<Log> {
    queue::start()?;
    let asked = std::env::var("RUST_LOG").ok().filter(|asked| !asked.is_empty()).and_then(|asked| asked.parse().ok());
    let levels: Targets = asked.unwrap_or_else(|| Targets::new().with_default(Level::INFO));
    let own = filter_fn(|metadata| metadata.target().starts_with(env!("CARGO_CRATE_NAME")));
    let terminal = std::io::stderr().is_terminal();
    let layer = tracing_subscriber::fmt::layer().with_writer(|| queue::Writer).log_internal_errors(false);
    let layer = match std::env::var_os("JOURNAL_STREAM") {
        Some(_) if !terminal => layer.with_ansi(false).event_format(Journal).boxed(),
        _ => layer.with_ansi(terminal && std::env::var_os("NO_COLOR").is_none()).with_target(false).boxed(),
    };
    tracing_subscriber::registry().with(levels).with(own).with(layer).init();
    Ok(Log)
}

/// The journal adds the time itself, and reads a priority from the start of each line.
struct Journal;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Journal {
    fn format_event(&self, context: &FmtContext<S, N>, mut line: Writer, event: &Event) -> fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        message.lines().try_for_each(|part| writeln!(line, "<{priority}>{part}"))
    }
}
