//! An HTTP server that records what it is sent and answers as a test tells it to.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::Value;
use tokio::{net::TcpListener, sync::Notify, task::JoinSet};

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    /// With the query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    /// What it was answered with; 0 if it was left hanging.
    pub status: u16,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

#[derive(Clone, Default)]
pub struct Answer {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    gate: Option<Arc<Notify>>,
}

impl Answer {
    pub fn new(status: u16, body: impl ToString) -> Answer {
        Answer { status, body: body.to_string(), ..Answer::default() }
    }

    pub fn never() -> Answer {
        Answer::default().after(&Arc::default())
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Answer {
        self.headers.push((name, value.to_string()));
        self
    }

    /// Holds the answer back until `gate` is notified.
    pub fn after(self, gate: &Arc<Notify>) -> Answer {
        Answer { gate: Some(gate.clone()), ..self }
    }
}

type Behaviour = Box<dyn FnMut(&Seen) -> Answer + Send>;

struct Shared {
    behaviour: Behaviour,
    seen: Vec<Seen>,
}

pub struct Fake {
    /// With no slash at the end.
    pub url: String,
    shared: Arc<Mutex<Shared>>,
    _server: JoinSet<()>,
}

impl Fake {
    pub async fn start(behaviour: impl FnMut(&Seen) -> Answer + Send + 'static) -> Fake {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Mutex::new(Shared { behaviour: Box::new(behaviour), seen: Vec::new() }));
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let mut server = JoinSet::new();
        server.spawn(async { axum::serve(listener, router).await.unwrap() });
        Fake { url, shared, _server: server }
    }

    pub async fn answering(status: u16, body: &'static str) -> Fake {
        Fake::start(move |_| Answer::new(status, body)).await
    }

    pub fn behave(&self, behaviour: impl FnMut(&Seen) -> Answer + Send + 'static) {
        self.shared.lock().unwrap().behaviour = Box::new(behaviour);
    }

    pub fn always(&self, answer: Answer) {
        self.behave(move |_| answer.clone());
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.shared.lock().unwrap().seen.clone()
    }

    /// The bodies that it answered with a 2xx.
    pub fn accepted(&self) -> Vec<Value> {
        self.seen().iter().filter(|seen| seen.status / 100 == 2).map(Seen::json).collect()
    }

    /// Waits until it has had this many requests.
    pub async fn wait_for(&self, count: usize) -> Vec<Seen> {
        super::eventually("a request", async || Some(self.seen()).filter(|seen| seen.len() >= count)).await
    }
}

async fn answer(State(shared): State<Arc<Mutex<Shared>>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default().into()).unwrap();
    let seen = Seen { method: head.method, path: head.uri.to_string(), headers: head.headers, body, status: 0 };
    let answer = {
        let mut shared = shared.lock().unwrap();
        let answer = (shared.behaviour)(&seen);
        shared.seen.push(Seen { status: answer.status, ..seen });
        answer
    };
    if let Some(gate) = answer.gate {
        tokio::time::timeout(Duration::from_secs(600), gate.notified()).await.unwrap();
    }
    let headers = axum::response::AppendHeaders(answer.headers);
    (StatusCode::from_u16(answer.status).unwrap(), headers, answer.body).into_response()
}
