//! Accepting connections, within limits on their number and on the time to send a request.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{io::AsyncWriteExt, net::TcpListener, sync::Semaphore, time::timeout};

pub const MAX_CONNECTIONS: usize = 4096;
/// For a request's head, and again for its body.
pub(super) const TIME_TO_SEND: Duration = Duration::from_secs(30);
/// Anyone can make each connection hold this much.
const MAX_HEAD: usize = 16 * 1024;
/// At a stop, how long a connection that was just accepted has to begin its request.
const LAST_CALL: Duration = Duration::from_millis(250);

/// Serves until `stop`, then gives the requests that are under way five seconds to finish.
pub async fn serve(listener: TcpListener, router: Router, stop: impl Future<Output = ()>) {
    let (places, graceful, mut stop) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), GracefulShutdown::new(), pin!(stop));
    let mut http = http1::Builder::new();
    // With `half_close`, a job that sends its ping and hangs up is still recorded.
    http.timer(TokioTimer::new()).header_read_timeout(TIME_TO_SEND).max_buf_size(MAX_HEAD).half_close(true);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let mut stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        let Ok(place) = places.clone().try_acquire_owned() else {
            let head = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\n\r\n";
            stream.write_all(format!("{head}at most {MAX_CONNECTIONS} connections at once\n").as_bytes()).await.ok();
            continue;
        };
        stream.set_nodelay(true).ok();
        let connection =
            graceful.watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone())));
        tokio::spawn(async move {
            connection.await.ok();
            drop(place);
        });
    }
    drop(listener);
    if graceful.count() > 0 {
        tokio::time::sleep(LAST_CALL).await;
    }
    timeout(Duration::from_secs(5), graceful.shutdown()).await.ok();
}
