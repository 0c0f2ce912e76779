//! What the tests run against: the agent, and the servers that it talks to. All are on loopback.

pub mod browser;
pub mod chats;
pub mod client;
pub mod database;
pub mod fake;
pub mod n8n;
pub mod process;
pub mod setup;
pub mod slack_app;
pub mod smtp;
pub mod visitor;
pub mod world;

use std::time::{Duration, Instant};

use flowwatch::domain::time::{Span, Time, Zone};

pub fn span(text: &str) -> Span {
    text.parse().unwrap()
}

pub fn time(text: &str) -> Time {
    Time::read(text, &Zone::UTC).unwrap()
}

/// Waits until `probe` gives something. The limit is only there to end a test that has failed.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let limit = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < limit, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The setting that names a service which plain `cargo test` does without.
pub fn service(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}, as .ci/run does"))
}

/// Asserts that some text contains each of the parts.
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "{:?} is not in:\n{text}", $part);)+
    }};
}

/// Makes a test for SQLite and one for PostgreSQL of each `async fn name(backend)`.
macro_rules! on_both {
    ($(async fn $name:ident($backend:ident) $body:block)+) => {$(
        mod $name {
            use super::*;
            use crate::support::database::Backend;

            async fn run($backend: Backend) $body

            #[tokio::test]
            async fn sqlite() {
                run(Backend::Sqlite).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                run(Backend::Postgres).await;
            }
        }
    )+};
}
