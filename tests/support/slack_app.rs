//! Slack's Web API and Socket Mode. It keeps the channel's messages, and refuses what Slack would.

use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::{
    chats, eventually,
    fake::{Answer, Fake, Seen},
};

pub const BOT_TOKEN: &str = "xoxb-bot-token-for-tests";
pub const APP_TOKEN: &str = "xapp-app-token-for-tests";
const CHANNEL_ID: &str = "C0ALERTS";

#[derive(Default)]
pub struct Workspace {
    /// Each as it now stands, with its `ts` and how many `edits` it has had.
    pub messages: Vec<Value>,
    pub private_notes: Vec<Value>,
    /// Every call gets this error while it is set.
    pub error: Option<&'static str>,
    /// Where `apps.connections.open` sends its callers.
    pub socket_url: String,
    sockets: Vec<mpsc::UnboundedSender<Frame>>,
    envelopes: usize,
    acknowledged: Vec<Value>,
}

pub struct FakeSlack {
    pub api: Fake,
    workspace: Arc<Mutex<Workspace>>,
    _sockets: JoinSet<()>,
}

impl FakeSlack {
    pub async fn start() -> FakeSlack {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket_url = format!("ws://{}/link/?ticket=1", listener.local_addr().unwrap());
        let workspace = Arc::new(Mutex::new(Workspace { socket_url, ..Workspace::default() }));
        let shared = workspace.clone();
        let api = Fake::start(move |seen| {
            let answer = shared.lock().unwrap().call(seen);
            Answer::new(200, answer.unwrap_or_else(|error| json!({"ok": false, "error": error})))
        });
        let shared = workspace.clone();
        let accept = async move {
            let mut connections = JoinSet::new();
            loop {
                connections.spawn(serve(listener.accept().await.unwrap().0, shared.clone()));
            }
        };
        FakeSlack { api: api.await, workspace, _sockets: JoinSet::from_iter([accept]) }
    }

    /// Its table in a configuration.
    pub fn table(&self) -> String {
        let tokens = format!("bot_token = '{BOT_TOKEN}'\napp_token = '{APP_TOKEN}'");
        format!("[slack]\n{tokens}\nchannel = '#alerts'\napi_url = '{}'\n", self.api.url)
    }

    pub fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock().unwrap()
    }

    pub fn message(&self, index: usize) -> Value {
        self.workspace().messages[index].clone()
    }

    /// The first line of each message, after `> ` for a reply and `>> ` for one that the channel shows too.
    pub fn outline(&self) -> Vec<String> {
        let line = |message: &Value| {
            let depth = usize::from(message["thread_ts"].is_string()) + usize::from(message["reply_broadcast"] == true);
            let first = message["text"].as_str().unwrap().lines().next().unwrap();
            format!("{} {first}", ">".repeat(depth)).trim_start().to_owned()
        };
        self.workspace().messages.iter().map(line).collect()
    }

    pub fn buttons(&self, index: usize) -> Vec<Value> {
        let message = self.message(index);
        let rows = message["blocks"].as_array().unwrap().iter().filter(|block| block["type"] == "actions");
        rows.flat_map(|row| row["elements"].as_array().unwrap().clone()).collect()
    }

    pub fn labels(&self, index: usize) -> Vec<String> {
        self.buttons(index).iter().map(|button| button["text"]["text"].as_str().unwrap().into()).collect()
    }

    pub fn button(&self, index: usize, label: &str) -> Value {
        let found = self.buttons(index).into_iter().find(|button| button["text"]["text"] == label);
        found.unwrap_or_else(|| panic!("no {label} in {:#}", self.message(index)))
    }

    /// Sends a frame down the socket with this number, once that has connected.
    pub async fn send(&self, socket: usize, frame: Frame) {
        let socket = eventually("a socket", async || self.workspace().sockets.get(socket).cloned()).await;
        socket.send(frame).unwrap();
    }

    /// Clicks as the member `U0<NAME>`, and waits for the envelope to be acknowledged.
    pub async fn click(&self, socket: usize, button: &Value, name: &str) {
        self.workspace().envelopes += 1;
        let id = json!(format!("envelope-{}", self.workspace().envelopes));
        let action = json!({"type": "button", "action_id": button["action_id"].as_str().unwrap_or("made-up"), "value": button["value"]});
        let payload = json!({
            "type": "block_actions",
            "user": {"id": format!("U0{}", name.to_uppercase()), "username": name},
            "team": null,
            "channel": {"id": CHANNEL_ID},
            "actions": [action],
        });
        let envelope =
            json!({"type": "interactive", "envelope_id": id, "accepts_response_payload": false, "payload": payload});
        self.send(socket, Frame::text(envelope.to_string())).await;
        eventually("the acknowledgement", async || self.workspace().acknowledged.contains(&id).then_some(())).await;
    }
}

impl Workspace {
    fn call(&mut self, seen: &Seen) -> Result<Value, &'static str> {
        let method = seen.path.strip_prefix("/api/").ok_or("unknown_method")?;
        let needed = if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
        match seen.header("authorization").strip_prefix("Bearer ") {
            None => return Err("not_authed"),
            Some(token) if token == needed => {}
            Some(APP_TOKEN | BOT_TOKEN) => return Err("not_allowed_token_type"),
            Some(_) => return Err("invalid_auth"),
        }
        self.error.map_or(Ok(()), Err)?;
        let mut body = seen.json();
        if method.starts_with("chat.") {
            check_message(&body, seen)?;
        }
        let find = |ts: &Value| self.messages.iter().position(|message| message["ts"] == *ts);
        match method {
            "apps.connections.open" => Ok(json!({"ok": true, "url": self.socket_url})),
            "chat.postMessage" => {
                if body["thread_ts"].is_string() {
                    find(&body["thread_ts"])
                        .filter(|at| self.messages[*at]["thread_ts"].is_null())
                        .ok_or("thread_not_found")?;
                }
                body["ts"] = format!("1799053200.{:06}", fastrand::u32(..1_000_000)).into();
                body["edits"] = 0.into();
                self.messages.push(body.clone());
                Ok(json!({"ok": true, "channel": CHANNEL_ID, "ts": body["ts"], "message": body}))
            }
            "chat.update" if body["channel"] != CHANNEL_ID => Err("channel_not_found"),
            "chat.update" => {
                let at = find(&body["ts"]).ok_or("message_not_found")?;
                let message = &mut self.messages[at];
                message["text"] = body["text"].take();
                message["blocks"] = body["blocks"].take();
                message["edits"] = (message["edits"].as_i64().unwrap() + 1).into();
                Ok(json!({"ok": true, "channel": CHANNEL_ID, "ts": body["ts"]}))
            }
            "chat.postEphemeral" => {
                self.private_notes.push(body);
                Ok(json!({"ok": true}))
            }
            _ => Err("unknown_method"),
        }
    }
}

fn check_message(body: &Value, seen: &Seen) -> Result<(), &'static str> {
    let length = body["text"].as_str().unwrap_or_default().encode_utf16().count();
    match () {
        _ if !seen.header("content-type").starts_with("application/json") => Err("invalid_form_data"),
        _ if body["channel"] != "#alerts" && body["channel"] != CHANNEL_ID => Err("channel_not_found"),
        _ if length == 0 => Err("no_text"),
        _ if length > 4000 => Err("msg_too_long"),
        _ if !body["blocks"].is_null() && !chats::are_blocks(&body["blocks"]) => Err("invalid_blocks"),
        _ => Ok(()),
    }
}

async fn serve(stream: TcpStream, workspace: Arc<Mutex<Workspace>>) {
    let mut socket = tokio_tungstenite::accept_async(stream).await.unwrap();
    let (sender, mut outgoing) = mpsc::unbounded_channel();
    let hello = json!({"type": "hello", "num_connections": 1, "connection_info": {"app_id": "A0FLOWWATCH"}});
    sender.send(Frame::text(hello.to_string())).unwrap();
    workspace.lock().unwrap().sockets.push(sender);
    loop {
        tokio::select! {
            Some(frame) = outgoing.recv() => drop(socket.send(frame).await),
            frame = socket.next() => match frame {
                Some(Ok(Frame::Text(text))) => {
                    let reply: Value = serde_json::from_str(&text).unwrap();
                    workspace.lock().unwrap().acknowledged.push(reply["envelope_id"].clone());
                }
                Some(Ok(_)) => {}
                _ => return,
            }
        }
    }
}
