//! The parts of a request that routes share: an id, a slug, and a list's filters and window.

use std::str::FromStr;

use axum::{
    extract::{FromRequestParts, Path},
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    http::problem::{Problem, Result},
    store::page::Window,
};

const MAX_LIMIT: i64 = 1000;

/// The path's one parameter. One that cannot be read names nothing.
pub struct Named<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Named<T> {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let named = Path::from_request_parts(parts, state).await.map(|Path(key)| Named(key));
        named.map_err(|_| Problem::new(StatusCode::NOT_FOUND, "nothing has this id or name"))
    }
}

/// For a list that has no filters.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unfiltered {}

/// A query: the route's own parameters, and the window that `limit` and `cursor` ask for.
pub struct Listing<F, K = i64>(pub F, pub Window<K>);

impl<S: Send + Sync, F: DeserializeOwned, K: FromStr> FromRequestParts<S> for Listing<F, K> {
    type Rejection = Problem;
    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let mut window = Window::first(100);
        let mut filters = form_urlencoded::Serializer::new(String::new());
        for (name, value) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
            match name.as_ref() {
                _ if value.is_empty() => {}
                // Authentication has narrowed the whole request to it.
                "client" => {}
                "limit" => {
                    let limit = value.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
                    window.limit =
                        limit.ok_or_else(|| Problem::bad_request(format!("limit: must be from 1 to {MAX_LIMIT}")))?;
                }
                "cursor" => {
                    window.cursor =
                        Some(value.parse().map_err(|_| Problem::bad_request("cursor: must be a page's next"))?)
                }
                _ => drop(filters.append_pair(&name, &value)),
            }
        }
        let filters = filters.finish();
        let filter = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(
            filters.as_bytes(),
        )));
        Ok(Listing(filter.map_err(|error| Problem::bad_request(error.to_string()))?, window))
    }
}
