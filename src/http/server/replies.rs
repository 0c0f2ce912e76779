//! Making only a few pages and lists at a time. They can be large, and stay in memory until they are read.

use std::{convert::Infallible, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, service::Service};
use hyper_util::service::TowerToHyperService;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{sleep, timeout},
};

use super::socket;
use crate::http::problem::Problem;

const AT_ONCE: usize = 3;
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Replies(Semaphore);

impl Replies {
    pub fn new() -> Replies {
        Replies(Semaphore::new(AT_ONCE))
    }

    /// Answers a request, once there is room for its reply. Pings, reports and `/healthz` never wait.
    pub async fn answer(
        &self,
        request: Request<Incoming>,
        router: &TowerToHyperService<Router>,
    ) -> Result<Response, Infallible> {
        let path = request.uri().path();
        let may_be_large = request.method() == Method::GET && !path.starts_with("/ping/") && path != "/healthz";
        if !may_be_large {
            return router.call(request).await;
        }
        let Ok(_room) = timeout(PATIENCE, self.room()).await else {
            let why = "too many replies are being made, or wait for their clients to read them";
            return Ok(Problem::new(StatusCode::SERVICE_UNAVAILABLE, why).into_response());
        };
        router.call(request).await
    }

    async fn room(&self) -> Option<SemaphorePermit<'_>> {
        let permit = self.0.acquire().await.ok();
        // The clients that are not reading are dropped within a second.
        while socket::too_much_is_unread() {
            sleep(Duration::from_millis(50)).await;
        }
        permit
    }
}
