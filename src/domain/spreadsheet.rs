//! Writing CSV in which no cell can act as a formula.

/// Whether a spreadsheet would run the cell, or take an apostrophe off one that it would run.
pub fn needs_guard(cell: &str) -> bool {
    let cell = cell.trim_start_matches('\'');
    cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// One line of CSV. Quoting every cell keeps it whole in a spreadsheet that splits at semicolons too.
pub fn record(cells: impl IntoIterator<Item: AsRef<str>>) -> std::io::Result<Vec<u8>> {
    let guarded = |cell: &str| if needs_guard(cell) { format!("'{cell}") } else { cell.into() };
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    writer.write_record(cells.into_iter().map(|cell| guarded(cell.as_ref())))?;
    writer.into_inner().map_err(|error| error.into_error())
}
