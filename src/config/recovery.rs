//! What is kept of a workflow's failed executions, and how they are replayed.

use serde::Deserializer;

use super::{Instance, Tuning, document::Invalid};
use crate::{
    domain::{class::Class, letter::Letter, name, replay::Pacing, time::Span},
    outbound::Headers,
};

/// The keys that may stand on an `[[n8n]]` and in a tuning's `n8n` table. The tuning's win.
#[derive(Clone, Debug, Default)]
pub struct Recovery {
    pub dead_letters: Option<bool>,
    pub auto: Option<Vec<Class>>,
    pub max_attempts: Option<u32>,
    pub backoff: Option<Span>,
    /// Only a tuning has these, since each webhook has a credential of its own.
    pub replay_headers: Headers,
}

/// Reads an `auto` that is given, as one class or a list of them.
pub(super) fn classes<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<Class>>, D::Error> {
    name::one_or_many(from).map(Some)
}

impl Recovery {
    pub(super) fn checked(self, read_only: bool) -> Result<Recovery, Invalid> {
        super::replay::check_attempts(self.max_attempts)?;
        if read_only && self.auto.as_ref().is_some_and(|auto| !auto.is_empty()) {
            return Err(Invalid::new("auto", "cannot replay anything while the instance has read_only = true"));
        }
        Ok(self)
    }

    pub fn files_executions(&self) -> bool {
        self.dead_letters != Some(false)
    }

    /// Whether the items that fail in green runs are filed too.
    pub fn files_items(&self) -> bool {
        self.dead_letters == Some(true)
    }

    pub fn pacing(&self) -> Pacing {
        Pacing::new(self.auto.clone().unwrap_or_default(), self.max_attempts, self.backoff, None)
    }
}

impl Instance {
    pub fn recovery_with(&self, tuning: Option<&Tuning>) -> Recovery {
        let own = tuning.map(|tuning| tuning.recovery.clone()).unwrap_or_default();
        Recovery {
            dead_letters: own.dead_letters.or(self.recovery.dead_letters),
            auto: own.auto.or_else(|| self.recovery.auto.clone()),
            max_attempts: own.max_attempts.or(self.recovery.max_attempts),
            backoff: own.backoff.or(self.recovery.backoff),
            replay_headers: own.replay_headers,
        }
    }

    /// For a letter of the subject with this slug. A sub-workflow that is not active has no monitor, so its tuning
    /// is found by the workflow that it names.
    pub fn recovery_for(&self, slug: &str, letter: &Letter) -> Recovery {
        let workflow_id = letter.execution.as_ref().map(|execution| &execution.workflow_id);
        let by_monitor = self.tunings.iter().find(|tuning| tuning.monitor.name.slug() == slug);
        let names_it = |tuning: &&Tuning| Some(&tuning.workflow) == workflow_id || tuning.workflow == letter.workflow;
        self.recovery_with(by_monitor.or_else(|| self.tunings.iter().find(names_it)))
    }

    pub fn replays_automatically(&self) -> bool {
        let mut all = self.tunings.iter().map(|tuning| &tuning.recovery).chain([&self.recovery]);
        all.any(|recovery| recovery.auto.is_some())
    }
}
