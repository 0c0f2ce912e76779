//! Calling an agent over its socket.

use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde_json::Value;

use super::setup::{ADMIN, INGEST};

#[derive(Clone)]
pub struct Client {
    /// With no slash at the end.
    pub url: String,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub async fn of(request: RequestBuilder) -> Reply {
        let response = request.send().await.unwrap();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// Its JSON, once it is known to be a 2xx.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status / 100, 2, "{} {}", self.status, self.text);
        self.json()
    }
}

impl Client {
    pub fn new(url: String) -> Client {
        let builder =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        Client { url, http: builder.build().unwrap() }
    }

    /// With no token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    /// POSTs a ping to what follows the token, such as `job/fail?rid=1`, and gives whatever comes back.
    pub async fn try_ping(&self, address: &str, body: impl Into<reqwest::Body>) -> Reply {
        Reply::of(self.request(Method::POST, &format!("/ping/{INGEST}/{address}")).body(body)).await
    }

    pub async fn ping(&self, address: &str) {
        self.try_ping(address, "").await.ok();
    }

    /// Calls a path under `/api/v1/` with the admin token.
    pub async fn call(&self, method: Method, path: &str, body: impl ToString) -> Reply {
        Reply::of(self.request(method, &format!("/api/v1/{path}")).bearer_auth(ADMIN).body(body.to_string())).await
    }

    /// POSTs to a path under `/api/v1/` with the ingest token.
    pub async fn report(&self, path: &str, body: impl ToString) -> Reply {
        Reply::of(self.request(Method::POST, &format!("/api/v1/{path}")).bearer_auth(INGEST).body(body.to_string()))
            .await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path, "").await.ok()
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Value {
        self.call(Method::POST, path, body).await.ok()
    }

    pub async fn patch(&self, path: &str, body: impl ToString) -> Value {
        self.call(Method::PATCH, path, body).await.ok()
    }

    /// Every item of a list, through all its pages.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut cursor = String::new();
        loop {
            let page = self
                .get(&format!("{path}{}limit=1000&cursor={cursor}", if path.contains('?') { '&' } else { '?' }))
                .await;
            items.extend(page["items"].as_array().unwrap().iter().cloned());
            let Some(next) = page["next"].as_str() else { return items };
            cursor = next.into();
        }
    }

    /// The `status` of the thing at a path.
    pub async fn status(&self, path: &str) -> String {
        self.get(path).await["status"].as_str().unwrap().into()
    }

    /// Files one dead letter, and gives its id.
    pub async fn file(&self, letter: impl ToString) -> i64 {
        self.report("dead-letters", letter).await.ok()["items"][0]["id"].as_i64().unwrap()
    }
}
