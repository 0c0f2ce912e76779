//! Getting a run's start and end to an agent that may be restarting.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::search::Words;
use crate::{
    cli::agent::{Agent, Refusal},
    domain::time::Span,
};

const PAUSE: Duration = Duration::from_millis(500);

pub struct Reporter {
    pub agent: Agent,
    pub retry_for: Span,
}

impl Reporter {
    /// Sends a report, and asks for the monitor's `fail_on`. It fails only if the agent stays away.
    pub async fn send_and_ask(&self, report: &Value, give_up: impl Future<Output = ()>) -> Result<Words> {
        let mut report = report.clone();
        report["tell_fail_on"] = true.into();
        let answer: Value = match self.send(&report, give_up).await {
            Ok(answer) => serde_json::from_str(&answer).unwrap_or_default(),
            Err(error) if may_pass(&error) => return Err(error),
            Err(_) => return Ok(Words::Unknown),
        };
        Ok(Words::Known(serde_json::from_value(answer["fail_on"].clone()).unwrap_or_default()))
    }

    /// Tries until the agent has answered, the time is up, or `give_up` returns. A try that is under way is
    /// always finished, so that a start cannot arrive after its end.
    pub async fn send(&self, report: &Value, give_up: impl Future<Output = ()>) -> Result<String> {
        let started = Instant::now();
        let mut give_up = std::pin::pin!(give_up);
        // Under cron, anything on standard error becomes an email.
        let mut should_explain = io::stderr().is_terminal() && report["outcome"] != "start";
        loop {
            let error = match self.agent.call(Method::POST, "runs", &[], Some(report.to_string())).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if !may_pass(&error) || started.elapsed() >= self.retry_for.duration() {
                return Err(error);
            }
            if std::mem::take(&mut should_explain) {
                warn!("flowwatch: trying for {} to report this run: {error:#}", self.retry_for);
            }
            tokio::select! {
                () = sleep(PAUSE) => {}
                () = &mut give_up => return Err(error),
            }
        }
    }
}

/// Whether the agent is away or busy, as against refusing this report.
fn may_pass(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_none_or(|refusal: &Refusal| matches!(refusal.status, 408 | 429 | 500..))
}
