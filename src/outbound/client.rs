//! The settings that all connections of this process share, and the HTTP clients that are built from them.

use std::{
    collections::HashMap,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use reqwest::{Client, NoProxy, Proxy, redirect};
use url::Url;

use super::{Authorities, is_loopback};
use crate::domain::{secret::Secret, time::Span};

/// Whom connections trust, and which proxy they go through.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub authorities: Authorities,
    pub http_proxy: Option<Secret>,
    pub https_proxy: Option<Secret>,
    pub no_proxy: Option<String>,
}

#[derive(Default)]
struct Shared {
    network: Network,
    /// By the authorities that a request adds, or `None` for plain HTTP.
    clients: HashMap<Option<Authorities>, Client>,
}

fn shared() -> MutexGuard<'static, Shared> {
    static SHARED: LazyLock<Mutex<Shared>> = LazyLock::new(Mutex::default);
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Applies to every connection that is made from now on.
pub fn configure(network: Network) {
    *shared() = Shared { network, clients: HashMap::new() };
}

/// The configured authorities, for connections that are not HTTP.
pub fn authorities() -> Authorities {
    shared().network.authorities.clone()
}

pub(super) fn for_request(url: &Url, extra: &Authorities) -> reqwest::Result<Client> {
    let key = (url.scheme() == "https").then(|| extra.clone());
    let mut shared = shared();
    if let Some(client) = shared.clients.get(&key) {
        return Ok(client.clone());
    }
    let client = build(&shared.network, key.as_ref())?;
    shared.clients.insert(key, client.clone());
    Ok(client)
}

fn build(network: &Network, tls: Option<&Authorities>) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("flowwatch/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .referer(false)
        .pool_max_idle_per_host(8)
        // Shorter than servers keep theirs, so that a POST never meets a closing connection.
        .pool_idle_timeout(Span::secs(2).duration())
        .no_proxy();
    let proxy = if tls.is_some() { &network.https_proxy } else { &network.http_proxy };
    if let Some(Secret(proxy)) = proxy.clone() {
        let proxy = Proxy::custom(move |url| (!is_loopback(url)).then(|| proxy.clone()));
        builder = builder.proxy(proxy.no_proxy(network.no_proxy.as_deref().and_then(NoProxy::from_string)));
    }
    match tls {
        Some(extra) => builder.tls_certs_merge(network.authorities.and(extra).certificates()?).build(),
        // Loading the system's certificates takes time and memory, so plain HTTP does without them.
        None => builder.tls_certs_only([]).build(),
    }
}
