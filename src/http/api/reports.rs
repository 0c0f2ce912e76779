//! The monthly report, in each of its formats.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use serde::Deserialize;

use super::request::{Listing, Named};
use crate::{
    domain::report::Month,
    http::{
        Agent,
        problem::{Problem, Result},
    },
    service::{App, reports},
};

/// The page has its styles within it, and loads nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'";

words! {
    pub enum Format {
        Json = "json",
        Csv = "csv",
        Html = "html",
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    pub format: Option<Format>,
}

pub async fn show(
    State(app): Agent,
    Named(month): Named<String>,
    Listing(wanted, _): Listing<Wanted>,
    headers: HeaderMap,
) -> Result<Response> {
    let accepted = match headers.get(header::ACCEPT).map(|kinds| kinds.as_bytes()) {
        Some(kinds) if kinds.starts_with(b"text/csv") => Format::Csv,
        Some(kinds) if kinds.starts_with(b"text/html") => Format::Html,
        _ => Format::Json,
    };
    respond(&app, &month, wanted.format.unwrap_or(accepted)).await
}

/// `month` is as it stands in the address: `2027-01`, or `last`.
pub async fn respond(app: &App, month: &str, format: Format) -> Result<Response> {
    let month = match month {
        "last" => Month::of(app.clock.now(), app.config().zone()).previous(),
        month => month.parse().map_err(Problem::bad_request)?,
    };
    let report = reports::of_month(app, month).await?;
    Ok(match format {
        Format::Json => Json(report).into_response(),
        Format::Html => ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(report.page(usize::MAX))).into_response(),
        Format::Csv => {
            let csv =
                report.csv().map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
            let file = format!("attachment; filename=\"{}\"", report.file_name("csv"));
            ([(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, &file)], csv)
                .into_response()
        }
    })
}
