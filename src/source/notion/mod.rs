//! A Notion database's newest time, or its number of pages.

mod count;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Ask, Unread, http, patiently};
use crate::{
    domain::{
        check::{Value, Want},
        name,
        secret::Secret,
        time::Span,
    },
    outbound::{self, Address},
};

/// Notion rounds its times down to the minute, which would make data look that much older.
pub(super) const ROUNDING: Span = Span::mins(1);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notion {
    pub token: Secret,
    pub database: DatabaseId,
    /// The name or id of one, where the database has several.
    pub data_source: Option<String>,
    pub property: Option<String>,
    pub filter: Option<Filter>,
    #[serde(default = "public_api")]
    pub api_url: Address,
}

fn public_api() -> Address {
    Address::fixed("https://api.notion.com")
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct DatabaseId(String);

impl TryFrom<String> for DatabaseId {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        // In an address the id ends the path; the one after ?v= is a view's.
        let path = text.trim().split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        let last = |length: usize| path.get(path.len().checked_sub(length)?..);
        let bare = last(32).filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let id = last(36).filter(|id| name::is_uuid(id)).or(bare);
        id.map(|id| DatabaseId(id.into())).ok_or("must be the database's id, or its address from the browser")
    }
}

/// Notion's filter object, as a table or as JSON in a string.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Json")]
pub struct Filter(Json);

impl TryFrom<Json> for Filter {
    type Error = &'static str;
    fn try_from(value: Json) -> Result<Self, Self::Error> {
        let filter = value.as_str().map_or(Some(value.clone()), |text| serde_json::from_str(text).ok());
        filter.filter(Json::is_object).map(Filter).ok_or("must be a table, or a JSON object in a string")
    }
}

impl Notion {
    pub(super) async fn fetch(&self, ask: Ask<'_>) -> Result<Value, Unread> {
        let path = format!("data_sources/{}/query", self.data_source(ask).await?);
        if !matches!(ask.want, Want::Time | Want::Anything) {
            return self.count(&path, ask).await;
        }
        let mut query = self.filter.as_ref().map_or(json!({}), |Filter(filter)| json!({"filter": filter}));
        query["page_size"] = 1.into();
        query["sorts"] = match &self.property {
            Some(property) => json!([{"property": property, "direction": "descending"}]),
            None => json!([{"timestamp": "last_edited_time", "direction": "descending"}]),
        };
        let reply = self.call(&path, Some(&query), ask).await?;
        results(&reply)?.first().map_or(Ok(Value::Nothing), |page| http::scalar(self.time_of(page), ask))
    }

    /// A property's value is under its type's name, twice for a formula or rollup.
    fn time_of<'a>(&self, page: &'a Json) -> &'a Json {
        let mut value = self.property.as_ref().map_or(&page["last_edited_time"], |name| &page["properties"][name]);
        while let Some(kind) = value["type"].as_str() {
            value = &value[kind];
        }
        value.get("start").unwrap_or(value)
    }

    async fn data_source(&self, ask: Ask<'_>) -> Result<String, Unread> {
        let database = self.call(&format!("databases/{}", self.database.0), None, ask).await?;
        let all = database["data_sources"].as_array().map(Vec::as_slice).unwrap_or_default();
        let text = |source: &Json, key: &str| source[key].as_str().unwrap_or_default().to_owned();
        let wanted = |source: &&Json| {
            let same_id = |choice: &String| text(source, "id").replace('-', "") == choice.replace('-', "");
            self.data_source.as_ref().is_none_or(|choice| text(source, "name") == *choice || same_id(choice))
        };
        match all.iter().filter(wanted).collect::<Vec<_>>()[..] {
            [only] => Ok(text(only, "id")),
            _ => {
                let names: Vec<_> = all.iter().map(|source| text(source, "name")).collect();
                Err(Unread::lasting(format!(
                    "set data_source to one of the database's data sources: {}",
                    names.join(", ")
                )))
            }
        }
    }

    /// Each request is retried by itself, so that a wait in the middle of a count does not start it again.
    async fn call(&self, path: &str, body: Option<&Json>, ask: Ask<'_>) -> Result<Json, Unread> {
        let base = self.api_url.url().path().trim_end_matches('/');
        let url = self.api_url.join(&format!("{}{path}", if base.ends_with("/v1") { "" } else { "v1/" }));
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let attempt = || async {
            let reply = outbound::send(method.clone(), &url, ask.timeout, http::MAX_REPLY, |request| {
                let request = request.bearer_auth(self.token.0.trim()).header("Notion-Version", "2025-09-03");
                body.into_iter().fold(request, |request, body| request.json(body))
            });
            match reply.await {
                Ok(reply) if reply.status == 409 => Err(Unread::transient(reply.quote(ask.masker))),
                Ok(reply) if reply.status == 404 => Err(Unread::lasting(format!(
                    "is the database shared with the integration? {}",
                    reply.quote(ask.masker)
                ))),
                reply => ask.success(reply),
            }
        };
        http::json(&patiently(attempt).await?)
    }
}

fn results(reply: &Json) -> Result<&Vec<Json>, Unread> {
    reply["results"].as_array().ok_or_else(|| Unread::lasting("the reply has no results, so it is not Notion's"))
}
