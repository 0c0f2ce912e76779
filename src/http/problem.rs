//! Failures, as RFC 9457 problem documents.

use axum::{
    Extension,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{domain::text, service, store};

#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub detail: String,
}

pub type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn new(status: StatusCode, detail: impl AsRef<str>) -> Problem {
        Problem { status, detail: text::cut(detail.as_ref(), 600) }
    }

    pub fn bad_request(detail: impl AsRef<str>) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, detail)
    }

    /// For a client that expects only text, as a ping's does.
    pub fn into_text(self) -> Response {
        self.with_body("text/plain; charset=utf-8", self.detail.clone())
    }

    fn with_body(&self, content_type: &'static str, body: String) -> Response {
        let advice = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "2")]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        (self.status, advice, [(header::CONTENT_TYPE, content_type), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
            .into_response()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason();
        let document =
            json!({"type": "about:blank", "title": title, "status": self.status.as_u16(), "detail": self.detail});
        let response = self.with_body("application/problem+json", document.to_string());
        // The dashboard finds it there, and shows it as a page.
        (Extension(self), response).into_response()
    }
}

impl From<service::Error> for Problem {
    fn from(error: service::Error) -> Self {
        let status = match error {
            service::Error::Unavailable(_)
            | service::Error::Broken(_)
            | service::Error::Damaged(_)
            | service::Error::NotLeading => StatusCode::SERVICE_UNAVAILABLE,
            service::Error::NotFound(_) => StatusCode::NOT_FOUND,
            service::Error::Conflict(_) => StatusCode::CONFLICT,
            service::Error::Invalid(_) => StatusCode::BAD_REQUEST,
        };
        Problem::new(status, error.to_string())
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        service::Error::from(error).into()
    }
}
