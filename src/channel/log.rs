//! The log, which takes the alerts while no channel is configured.

use super::{Message, Sending, Transport};
use crate::domain::delivery::{Audience, SendOutcome};

pub struct Log;

impl Transport for Log {
    const AUDIENCE: Audience = Audience::Program;

    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    async fn send(&self, message: &Message, _: &Sending<'_>) -> SendOutcome {
        for (_, alert) in &message.alerts {
            tracing::warn!("ALERT {}\n{}", alert.headline(), alert.detail());
        }
        SendOutcome::Accepted
    }
}
