//! n8n's public API over captured replies. It pages and hides as the real one does, and refuses what n8n 1 would.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use flowwatch::domain::{fingerprint, time::Time};
use serde_json::{Value, json};

use super::{
    fake::{Answer, Fake, Seen},
    time,
};

pub const KEY: &str = "n8n-key-0123456789";

/// A reply that was captured from n8n 2.40.7.
pub fn sample(name: &str) -> Value {
    let path = format!("{}/tests/samples/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

/// A time such as `09:30` on the day that each test starts, at 09:00.
pub fn at(time_of_day: &str) -> Time {
    time(&format!("2027-01-04T{time_of_day}Z"))
}

#[derive(Default)]
pub struct Data {
    pub workflows: BTreeMap<String, Value>,
    pub executions: BTreeMap<u64, Value>,
    /// The statuses that no list shows: `new` in queue mode, and `waiting` in n8n 1.
    pub unlisted: Vec<&'static str>,
    /// What every request is answered with, while it is set.
    pub outage: Option<Answer>,
    /// Has the first say on each request, and may change the rest.
    #[allow(clippy::type_complexity)]
    pub meddle: Option<Box<dyn FnMut(&mut Data, &str) -> Option<Answer> + Send>>,
    /// Answers the requests that are not GETs. With none, there must be none.
    #[allow(clippy::type_complexity)]
    pub on_write: Option<Box<dyn FnMut(&mut Data, &Seen) -> Answer + Send>>,
}

pub struct N8n {
    pub server: Fake,
    data: Arc<Mutex<Data>>,
}

impl N8n {
    pub async fn start() -> N8n {
        let data = Arc::<Mutex<Data>>::default();
        let shared = data.clone();
        N8n { server: Fake::start(move |seen| shared.lock().unwrap().answer(seen)).await, data }
    }

    pub fn config(&self, more: &str) -> String {
        format!("[[n8n]]\nname = 'prod'\nurl = '{}'\napi_key = '{KEY}'\nevery = '1m'\n{more}\n", self.server.url)
    }

    pub fn data(&self) -> MutexGuard<'_, Data> {
        self.data.lock().unwrap()
    }

    /// Publishes a workflow of these nodes, in UTC, two days before the test starts.
    pub fn publish(&self, id: &str, name: &str, nodes: &[Value]) {
        let mut workflow = sample("n8n/api-workflow-trigger-never-started");
        workflow["id"] = id.into();
        workflow["name"] = name.into();
        workflow["settings"] = json!({"timezone": "UTC"});
        workflow["nodes"] = nodes.into();
        workflow["activeVersion"]["nodes"] = nodes.into();
        self.data().workflows.insert(id.into(), workflow);
    }

    pub fn edit(&self, id: &str, change: impl FnOnce(&mut Value)) {
        change(self.data().workflows.get_mut(id).unwrap());
    }

    /// Lists an execution that started and, unless it is unfinished, ended at a time of the first day.
    pub fn list(&self, id: u64, workflow: &str, mode: &str, status: &str, time_of_day: &str) {
        let failed = matches!(status, "error" | "crashed");
        let mut execution = if failed { sample("n8n/execution-failed") } else { json!({}) };
        let time = json!(at(time_of_day));
        execution["id"] = id.to_string().into();
        execution["workflowId"] = workflow.into();
        execution["mode"] = mode.into();
        execution["status"] = status.into();
        execution["startedAt"] = if status == "new" { Value::Null } else { time.clone() };
        execution["stoppedAt"] = if matches!(status, "new" | "running") { Value::Null } else { time };
        self.data().executions.insert(id, execution);
    }

    /// Lists a captured execution as one of `workflow`.
    pub fn replay(&self, id: u64, workflow: &str, capture: &str, time_of_day: &str) {
        let mut execution = sample(&format!("n8n/execution-{capture}"));
        execution["id"] = id.to_string().into();
        execution["workflowId"] = workflow.into();
        execution["stoppedAt"] = json!(at(time_of_day));
        if !execution["startedAt"].is_null() {
            execution["startedAt"] = json!(at(time_of_day));
        }
        self.data().executions.insert(id, execution);
    }

    /// The requests since the first `skip`.
    pub fn requests(&self, skip: usize) -> Vec<String> {
        self.server.seen().into_iter().skip(skip).map(|seen| seen.path).collect()
    }
}

fn refusal(status: u16, message: &str) -> Answer {
    Answer::new(status, json!({"message": message}))
}

fn row(execution: &Value) -> Value {
    let names =
        ["id", "mode", "status", "startedAt", "stoppedAt", "workflowId", "waitTill", "retryOf", "retrySuccessId"];
    names.into_iter().map(|name| (name, execution[name].clone())).collect()
}

impl Data {
    fn answer(&mut self, seen: &Seen) -> Answer {
        if seen.method != "GET" {
            let mut on_write = self.on_write.take().expect("flowwatch writes only for a replay");
            let answer = on_write(self, seen);
            self.on_write = Some(on_write);
            return answer;
        }
        let mut meddle = self.meddle.take();
        let said = meddle.as_mut().and_then(|meddle| meddle(self, &seen.path));
        self.meddle = meddle;
        if let Some(answer) = said.or(self.outage.clone()) {
            return answer;
        }
        if seen.header("x-n8n-api-key") != KEY {
            return refusal(401, "Unauthorized");
        }
        let (path, query) = seen.path.split_once('?').unwrap_or((&seen.path, ""));
        let query: HashMap<String, String> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let number = |name: &str| query.get(name).map(|value| value.parse::<usize>().unwrap());
        let limit = number("limit").unwrap_or(100);
        let cursor = number("cursor");
        let only = |allowed: &[&str]| query.keys().all(|name| allowed.contains(&name.as_str())) && limit <= 250;
        let found = |found: Option<Value>| found.map_or(refusal(404, "Not Found"), |body| Answer::new(200, body));
        match path.split('/').collect::<Vec<_>>()[..] {
            ["", "api", "v1", "workflows"] if only(&["limit", "cursor", "excludePinnedData"]) => {
                let offset = cursor.unwrap_or(0);
                let mut page: Vec<_> = self.workflows.values().skip(offset).take(limit).cloned().collect();
                for version in page.iter_mut().filter_map(|each| each.get_mut("activeVersion")?.as_object_mut()) {
                    version.remove("workflowPublishHistory");
                }
                let next = (offset + limit < self.workflows.len()).then(|| (offset + limit).to_string());
                let body = json!({"data": page, "nextCursor": next}).to_string();
                let etag = format!("W/\"{}\"", fingerprint::digest(&body));
                let is_unchanged = seen.header("if-none-match") == etag;
                if is_unchanged { Answer::new(304, "") } else { Answer::new(200, body).header("etag", etag) }
            }
            ["", "api", "v1", "workflows", id] => found(self.workflows.get(id).cloned()),
            ["", "api", "v1", "executions"] if only(&["limit", "cursor", "status", "workflowId"]) => {
                let wanted = |each: &&Value| {
                    query.get("status").map_or(each["status"] != "running", |it| each["status"] == **it)
                        && query.get("workflowId").is_none_or(|id| each["workflowId"] == **id)
                        && !self.unlisted.iter().any(|status| each["status"] == *status)
                };
                let older =
                    self.executions.range(..cursor.map_or(u64::MAX, |id| id as u64)).rev().map(|(_, each)| each);
                let mut page: Vec<_> = older.filter(wanted).take(limit + 1).map(row).collect();
                let next = (page.len() > limit).then(|| page[limit - 1]["id"].clone());
                page.truncate(limit);
                Answer::new(200, json!({"data": page, "nextCursor": next}))
            }
            ["", "api", "v1", "executions", id] => {
                let shown = |each: &Value| {
                    let mut shown = if query.contains_key("includeData") { each.clone() } else { row(each) };
                    shown["workflowVersionId"] = each["workflowVersionId"].clone();
                    shown
                };
                found(self.executions.get(&id.parse().unwrap()).map(shown))
            }
            _ => refusal(400, "Unknown query parameter"),
        }
    }
}
