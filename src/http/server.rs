//! Accepting connections, within limits on their number and on the time to send a request.

mod connections;
mod replies;
mod socket;

use std::{
    cell::Cell,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Router, extract::Request};
use futures_util::FutureExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, time::timeout};

use self::{
    connections::Connections,
    replies::Replies,
    socket::{Socket, Waiting},
};

pub const MAX_CONNECTIONS: usize = 4096;
/// For a request's head, and again for its body.
pub(super) const TIME_TO_SEND: Duration = Duration::from_secs(30);
/// Anyone can make each connection hold this much.
const MAX_HEAD: usize = 16 * 1024;
/// At a stop, how long a connection that was just accepted has to begin its request.
const LAST_CALL: Duration = Duration::from_millis(250);

/// When the connection was accepted, on a request that was already waiting in it. Connections are accepted in the
/// order in which they were made, and their requests are read in any.
#[derive(Clone, Copy)]
pub(super) struct Arrived(pub Instant);

/// Serves until `stop`, then gives the requests that are under way five seconds to finish.
pub async fn serve(listener: TcpListener, router: Router, stop: impl Future<Output = ()>) {
    let mut connections = Connections::new();
    let replies = Arc::new(Replies::new());
    let graceful = GracefulShutdown::new();
    let mut stop = pin!(stop);
    let mut http = http1::Builder::new();
    // With `half_close`, a job that sends its ping and hangs up is still recorded.
    http.timer(TokioTimer::new()).header_read_timeout(TIME_TO_SEND).max_buf_size(MAX_HEAD).half_close(true);
    loop {
        let next = async {
            connections.make_room().await;
            listener.accept().await
        };
        let accepted = tokio::select! {
            accepted = next => accepted,
            () = &mut stop => break,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                connections.close_idlest();
                tokio::time::sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        stream.set_nodelay(true).ok();
        let has_request = rustix::io::ioctl_fionread(&stream).is_ok_and(|bytes| bytes > 0);
        let first_arrived = Cell::new(has_request.then(|| Arrived(Instant::now())));
        let router = TowerToHyperService::new(router.clone());
        let replies = replies.clone();
        let service = service_fn(move |mut request: Request<_>| {
            if let Some(arrived) = first_arrived.take() {
                request.extensions_mut().insert(arrived);
            }
            let router = router.clone();
            let replies = replies.clone();
            async move { replies.answer(request, &router).await }
        });
        let waiting = Arc::new(Waiting::default());
        let socket = TokioIo::new(Socket::new(stream, waiting.clone()));
        let connection = graceful.watch(http.serve_connection(socket, service));
        connections.add(waiting, connection.map(drop));
    }
    drop(listener);
    if graceful.count() > 0 {
        tokio::time::sleep(LAST_CALL).await;
    }
    timeout(Duration::from_secs(5), graceful.shutdown()).await.ok();
}
