//! The body of a monthly report's email.

use lettre::message::{Attachment, MultiPart, header::ContentType};

use crate::domain::report::Report;

/// Gmail cuts a message off at about 100 kB. The attachments have every row.
const ROWS_IN_BODY: usize = 60;

pub fn body(report: &Report) -> std::io::Result<MultiPart> {
    let csv = ContentType::parse("text/csv; charset=utf-8").map_err(std::io::Error::other)?;
    let text = MultiPart::alternative_plain_html(report.plain(ROWS_IN_BODY), report.page(ROWS_IN_BODY));
    Ok(MultiPart::mixed()
        .multipart(text)
        .singlepart(Attachment::new(report.file_name("html")).body(report.page(usize::MAX), ContentType::TEXT_HTML))
        .singlepart(Attachment::new(report.file_name("csv")).body(report.csv()?, csv)))
}
