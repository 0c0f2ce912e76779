//! One request for a page: where it is, and the addresses that lead on from there.

use std::{convert::Infallible, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, Method, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::refusal::Refusal;
use crate::{
    config::Config,
    domain::{people::Principal, time::Time},
    service::App,
    store::scope,
};

pub struct Visit {
    pub app: Arc<App>,
    pub config: Arc<Config>,
    pub now: Time,
    /// With no slash at the start.
    pub path: String,
    query: String,
    pub host: String,
    pub is_post: bool,
    /// There is none before the login.
    pub principal: Option<Arc<Principal>>,
    /// Set when this page is shown in place of a request that failed.
    pub refusal: Option<Refusal>,
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = Infallible;
    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Visit, Infallible> {
        Ok(Visit {
            app: app.clone(),
            config: app.config(),
            now: app.clock.now(),
            path: parts.uri.path().trim_start_matches('/').into(),
            query: parts.uri.query().unwrap_or_default().into(),
            host: text_of(&parts.headers, header::HOST).unwrap_or_default().into(),
            is_post: !matches!(parts.method, Method::GET | Method::HEAD),
            principal: scope::principal(),
            refusal: parts.extensions.get().cloned(),
        })
    }
}

pub fn text_of(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// A page's address with a query. Empty values are left out.
pub fn address<'a>(path: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    format!("./{path}{}{query}", if query.is_empty() { "" } else { "?" })
}

impl Visit {
    /// The way from here to the overview. Links are relative to that.
    pub fn root(&self) -> String {
        match &self.refusal {
            Some(refusal) => refusal.root.clone(),
            None => format!("./{}", "../".repeat(self.path.matches('/').count())),
        }
    }

    /// Empty if the query lacks it.
    pub fn parameter(&self, name: &str) -> String {
        let found = form_urlencoded::parse(self.query.as_bytes()).find(|(own, _)| own == name);
        found.map(|(_, value)| value.into()).unwrap_or_default()
    }

    pub fn here(&self) -> String {
        self.with(&[])
    }

    /// This page with some parameters changed.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        self.query_at(&self.path, changes)
    }

    /// Another page with this one's parameters, some of them changed.
    pub fn query_at(&self, path: &str, changes: &[(&str, &str)]) -> String {
        let own: Vec<_> = form_urlencoded::parse(self.query.as_bytes()).collect();
        let kept = own.iter().map(|(name, value)| (name.as_ref(), value.as_ref()));
        let kept = kept.filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        address(path, kept.chain(changes.iter().copied()))
    }

    /// `page` may come from a form. It follows `./`, so it cannot name another site.
    pub fn go_to(&self, page: &str) -> Response {
        let page = utf8_percent_encode(page.trim_start_matches("./"), CONTROLS);
        Redirect::to(&format!("{}{page}", self.root())).into_response()
    }

    /// Goes to `page`, which says that the change is saved.
    pub fn saved(&self, page: &str) -> Response {
        self.go_to(&format!("{page}#saved"))
    }
}
