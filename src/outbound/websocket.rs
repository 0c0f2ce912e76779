//! A WebSocket that is opened by the one HTTP client, so that it has the same authorities and proxy.

use reqwest::{StatusCode, Upgraded, header};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};
use url::Url;

use super::{cause, client};

pub type WebSocket = WebSocketStream<Upgraded>;

const LARGEST_MESSAGE: usize = 1 << 20;

/// Connects to a `ws` or `wss` address. The caller limits the time.
pub async fn open_websocket(address: &Url) -> Result<WebSocket, String> {
    let mut url = address.clone();
    let scheme = if address.scheme() == "ws" { "http" } else { "https" };
    url.set_scheme(scheme).map_err(|()| "the address is not a WebSocket's")?;
    let fault = |error: reqwest::Error| cause(&error.without_url());
    let key = generate_key();
    let request = client::for_request(&url, &Default::default())
        .map_err(fault)?
        .get(url)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, &key);
    let response = request.send().await.map_err(fault)?;
    let accepted = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
    let is_accepted = accepted.is_some_and(|accepted| *accepted == derive_accept_key(key.as_bytes()));
    if response.status() != StatusCode::SWITCHING_PROTOCOLS || !is_accepted {
        return Err(format!("HTTP {} in place of a WebSocket", response.status().as_u16()));
    }
    let stream = response.upgrade().await.map_err(fault)?;
    let limits = WebSocketConfig::default().read_buffer_size(8 * 1024).max_message_size(Some(LARGEST_MESSAGE));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(limits)).await)
}
