//! Printing for a terminal. Users' text reaches it with no control characters.

use std::io::{self, IsTerminal, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::{
    clock::Clock,
    domain::{
        text,
        time::{Span, Time, Zone},
    },
};

/// Prints a line on standard output, and returns from the function if that fails.
macro_rules! say {
    ($($format:tt)*) => { $crate::cli::output::line(std::io::stdout(), &format!($($format)*))? };
}

/// Prints a line on standard error.
macro_rules! warn {
    ($($format:tt)*) => { _ = $crate::cli::output::line(std::io::stderr(), &format!($($format)*)) };
}

pub fn line(mut to: impl Write, text: &str) -> io::Result<()> {
    to.write_all((printable(text) + "\n").as_bytes())
}

pub fn printable(text: &str) -> String {
    text.chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t')).collect()
}

/// Prints JSON as it is: it escapes what a terminal would act on, and a payload must stay byte for byte.
pub fn json(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// A JSON value as a cell.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) if text.is_empty() => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// `5m ago`, or `in 2h 10m`.
pub fn relative(time: Option<Time>) -> String {
    let Some(ahead) = time.map(|time| time - Clock::system().now()) else { return "-".into() };
    let length = Span((ahead.0.abs() + 500) / 1000 * 1000).rough();
    if ahead > Span::ZERO { format!("in {length}") } else { format!("{length} ago") }
}

/// As `relative`, for a time in JSON.
pub fn when(value: &Value) -> String {
    relative(value.as_str().and_then(|text| Time::read(text, &Zone::UTC)))
}

/// Prints aligned columns. On a terminal, a column headed STATUS is in colour.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let tidy = |row: [String; N]| row.map(|cell| text::cut(&text::one_line(&cell), 100));
    let rows: Vec<_> = std::iter::once(headings.map(String::from)).chain(rows.into_iter().map(tidy)).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let colour = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let mut out = io::BufWriter::new(io::stdout().lock());
    for (index, row) in rows.iter().enumerate() {
        let mut line = String::new();
        for ((cell, width), heading) in row.iter().zip(widths).zip(headings) {
            let style = match cell.as_str() {
                _ if index == 0 => Some("1"),
                _ if heading != "STATUS" => None,
                "ok" | "resolved" => Some("32"),
                "new" | "abandoned" | "unwatched" => Some("2"),
                "waiting" | "replaying" | "retrying" => Some("33"),
                _ => Some("31"),
            };
            line +=
                &style.filter(|_| colour).map_or_else(|| cell.clone(), |style| format!("\x1b[{style}m{cell}\x1b[0m"));
            line += &" ".repeat(width - cell.width() + 2);
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    out.flush()
}

/// Prints the members of `object` that have these names and a value, one to a line.
pub fn members(object: &Value, names: &[&str]) -> io::Result<()> {
    let width = names.iter().map(|name| name.len()).max().unwrap_or(0);
    for (name, value) in names.iter().map(|name| (name, cell(&object[name]))).filter(|(_, value)| value != "-") {
        say!("{name:width$}  {}", value.replace('\n', &format!("\n{:width$}  ", "")));
    }
    Ok(())
}
