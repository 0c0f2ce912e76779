//! What systemd is told. Outside systemd, all of it does nothing.

use sd_notify::NotifyState;

use crate::{domain::text, service::health::Status};

fn notify(states: &[NotifyState]) {
    sd_notify::notify(states).unwrap_or_else(|error| tracing::debug!("cannot notify systemd: {error}"));
}

pub struct Notifier {
    status: String,
}

impl Notifier {
    pub fn ready() -> Notifier {
        notify(&[NotifyState::Ready]);
        Notifier { status: String::new() }
    }

    /// Feeds the watchdog, and keeps the line in `systemctl status` true.
    pub fn alive(&mut self, health: &Status) {
        let status = match health {
            _ if !health.is_healthy() => text::one_line(&health.trouble()),
            Status { undelivered: 0, .. } => "watching".into(),
            Status { undelivered, .. } => format!("{} undelivered", text::plural(undelivered, "alert")),
        };
        if status != self.status {
            notify(&[NotifyState::Status(&status)]);
            self.status = status;
        }
        notify(&[NotifyState::Watchdog]);
    }
}

pub fn still_starting(why: &str) {
    let status = format!("waiting for the database: {}", text::one_line(why));
    notify(&[NotifyState::Status(&status), NotifyState::ExtendTimeoutUsec(60_000_000)]);
}

pub fn reloading() {
    notify(&[NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()).collect::<Vec<_>>());
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}
