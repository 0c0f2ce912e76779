//! Socket Mode: Slack sends the clicks of buttons down a WebSocket, so flowwatch needs no public address.
//!
//! A click is never sent twice. So when Slack asks for a new socket, the old one is read until Slack closes it.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc::UnboundedSender, oneshot},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_tungstenite::tungstenite::Message as Frame;
use url::Url;

use super::app::{Origin, SlackApp, is_member_id};
use crate::{
    channel::Sending,
    domain::{
        class::backoff,
        delivery::thread::Button,
        fingerprint,
        secret::Masker,
        text,
        time::{Span, Time},
    },
    outbound::{self, WebSocket},
};

/// After this long a silent socket is pinged, and after as long again it is given up.
const PATIENCE: Duration = Duration::from_secs(10);
/// A socket that lasted this long was no failure, and is replaced at once.
const STEADY: Duration = Duration::from_secs(30);

/// Someone has pressed a button.
#[derive(Clone, Debug)]
pub struct Click {
    pub button: Button,
    pub origin: Origin,
    pub user_id: String,
    pub user_name: String,
    pub channel_id: String,
}

type Clicks = UnboundedSender<(SlackApp, Click)>;

impl Click {
    /// Gives nothing for any other event, such as a click on a link.
    fn read(envelope: &Value) -> Option<Click> {
        let payload = Some(&envelope["payload"]).filter(|payload| payload["type"] == "block_actions")?;
        let action = &payload["actions"][0];
        let user = &payload["user"];
        let user_id = user["id"].as_str().filter(|id| is_member_id(id))?;
        let user_name = user["username"].as_str().or(user["name"].as_str()).unwrap_or(user_id);
        let channel_id = payload["channel"]["id"].as_str().or(payload["container"]["channel_id"].as_str());
        Some(Click {
            button: action["action_id"].as_str()?.parse().ok()?,
            origin: serde_json::from_str(action["value"].as_str()?).ok()?,
            user_id: text::cut(user_id, 50),
            user_name: text::cut(&text::one_line(user_name), 80),
            channel_id: channel_id.unwrap_or_default().into(),
        })
    }
}

impl SlackApp {
    /// The same for all the settings that share one socket. There is none without an `app_token`.
    pub fn socket_identity(&self) -> Option<String> {
        self.app_token.as_ref().map(|_| fingerprint::digest(format!("{:?} {}", self.secrets(), self.api_url.url())))
    }

    /// Asks Slack for an address, which is good for one connection.
    pub(super) async fn socket_address(&self, sending: &Sending<'_>) -> Result<Url, String> {
        let token = self.app_token.as_ref().ok_or("there is no app_token")?;
        let answer = self.call("apps.connections.open", token, &json!({}), sending).await;
        let answer = answer.map_err(|failure| failure.outcome.failure().unwrap_or_default().to_owned())?;
        let url = answer["url"].as_str().and_then(|url| Url::parse(url).ok());
        url.filter(|url| belongs_to(url, self.api_url.url()))
            .ok_or_else(|| "the socket's address is not on Slack's own host, or not encrypted".into())
    }

    /// Keeps a socket open, and passes on its clicks. It never returns.
    pub async fn listen(self, masker: Masker, clicks: Clicks) {
        let sending = &Sending { masker: &masker, now: Time(0) };
        let mut readers = JoinSet::new();
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let ended = match self.connect(sending).await {
                Ok(socket) => {
                    let (renew, needs_renewal) = oneshot::channel();
                    readers.spawn(read(socket, self.clone(), clicks.clone(), renew));
                    needs_renewal.await.unwrap_or_else(|_| "the socket closed".into())
                }
                Err(why) => masker.mask(&why),
            };
            while readers.try_join_next().is_some() {}
            failures = if began.elapsed() >= STEADY { 0 } else { failures + 1 };
            // The log hears of the second failure in a row, the fourth, the eighth and so on.
            if failures > 1 && failures & (failures - 1) == 0 {
                tracing::warn!("Slack's buttons do not work, since flowwatch has no socket to it: {ended}");
            }
            if failures > 1 {
                sleep(backoff(Span(250), failures - 1, Span::mins(1)).duration()).await;
            }
        }
    }

    async fn connect(&self, sending: &Sending<'_>) -> Result<WebSocket, String> {
        let address = self.socket_address(sending).await?;
        timeout(PATIENCE, outbound::open_websocket(&address)).await.map_err(|_| "the socket gave no answer")?
    }
}

/// Requests go only to addresses in the configuration, so a socket must be on the API's host or one under it.
fn belongs_to(socket: &Url, api: &Url) -> bool {
    let is_under = socket.domain().zip(api.domain()).is_some_and(|(own, api)| own.ends_with(&format!(".{api}")));
    let is_as_safe = socket.scheme() == "wss" || (socket.scheme() == "ws" && api.scheme() == "http");
    (socket.host() == api.host() || is_under) && is_as_safe
}

/// Reads a socket to its end. If Slack announces that, its reason goes to `renew`.
async fn read(mut socket: WebSocket, app: SlackApp, clicks: Clicks, renew: oneshot::Sender<String>) {
    let mut renew = Some(renew);
    let mut was_pinged = false;
    loop {
        let frame = match timeout(PATIENCE, socket.next()).await {
            Ok(Some(Ok(Frame::Close(_)))) => {
                // Slack may leave the connection open after this, so the next socket does not wait for the goodbye.
                drop(renew);
                timeout(PATIENCE, socket.flush()).await.ok();
                return;
            }
            Ok(Some(Ok(frame))) => frame,
            Err(_) if !was_pinged => {
                was_pinged = true;
                timeout(PATIENCE, socket.send(Frame::Ping(Default::default()))).await.ok();
                continue;
            }
            Ok(_) | Err(_) => return,
        };
        was_pinged = false;
        let Frame::Text(text) = frame else { continue };
        let envelope: Value = serde_json::from_str(&text).unwrap_or_default();
        if let Some(click) = Click::read(&envelope) {
            clicks.send((app.clone(), click)).ok();
        }
        // Every envelope needs this within three seconds, or the person sees a warning.
        if let Some(id) = envelope["envelope_id"].as_str() {
            timeout(PATIENCE, socket.send(Frame::text(json!({"envelope_id": id}).to_string()))).await.ok();
        }
        if envelope["type"] == "disconnect"
            && let Some(renew) = renew.take()
        {
            let reason = text::cut(&text::one_line(envelope["reason"].as_str().unwrap_or_default()), 100);
            renew.send(format!("Slack ended it with {reason}")).ok();
        }
    }
}
