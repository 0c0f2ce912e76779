//! Using the dashboard as a browser would, without one.

use reqwest::{Method, RequestBuilder};

use super::{
    client::{Client, Reply},
    setup::ADMIN,
};

pub struct Visitor {
    client: Client,
    pub cookie: String,
}

impl Reply {
    /// Empty if it has none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Visitor {
    pub fn stranger(client: &Client) -> Visitor {
        Visitor { client: client.clone(), cookie: String::new() }
    }

    pub async fn admin(client: &Client) -> Visitor {
        Visitor::with_token(client, ADMIN).await
    }

    pub async fn with_token(client: &Client, token: &str) -> Visitor {
        let reply = Visitor::stranger(client).post("login", &[("token", token)]).await;
        Visitor { client: client.clone(), cookie: reply.header("set-cookie").split(';').next().unwrap().into() }
    }

    pub fn request(&self, method: Method, page: &str) -> RequestBuilder {
        self.client.request(method, &format!("/{page}")).header("cookie", &self.cookie)
    }

    pub async fn get(&self, page: &str) -> Reply {
        Reply::of(self.request(Method::GET, page)).await
    }

    /// Its HTML, once it is known to be a 200.
    pub async fn page(&self, page: &str) -> String {
        let reply = self.get(page).await;
        assert_eq!(reply.status, 200, "{page}: {}", reply.text);
        reply.text
    }

    /// With no word on where it comes from.
    pub fn form(&self, page: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        self.request(Method::POST, page).body(serde_urlencoded::to_string(fields).unwrap())
    }

    pub async fn post(&self, page: &str, fields: &[(&str, &str)]) -> Reply {
        Reply::of(self.form(page, fields).header("origin", &self.client.url)).await
    }

    /// Posts a form that must be taken, and gives where it leads.
    pub async fn submit(&self, page: &str, fields: &[(&str, &str)]) -> String {
        let reply = self.post(page, fields).await;
        assert_eq!(reply.status, 303, "{page}: {}", reply.text);
        reply.header("location").into()
    }
}
