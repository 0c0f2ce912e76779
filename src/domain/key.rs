//! Idempotency keys: check, work, then commit, so that a crash repeats work and never loses it.

use super::{
    name::Name,
    time::{Span, Time},
};

pub const DEFAULT_LEASE: Span = Span::mins(15);

words! {
    /// What a caller is told.
    pub enum State {
        Claimed = "claimed",
        Busy = "busy",
        Done = "done",
        Free = "free",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Claim { lease: Span, payload: Option<String> },
    Commit,
    Release { claim: String },
}

#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Key {
    /// The slug of `workflow`.
    pub scope: String,
    pub key: String,
    /// The scope as it was written.
    pub workflow: String,
    /// `claimed`, `done` or `free`.
    pub state: State,
    pub claim: i64,
    pub lease_until: Option<Time>,
    /// What is filed as a dead letter if the lease runs out.
    pub payload: Option<String>,
    pub changed_at: Time,
}

impl Key {
    pub fn free(scope: &Name, key: &str, now: Time) -> Key {
        let (workflow, scope) = (scope.to_string(), scope.slug().into());
        Key {
            scope,
            key: key.into(),
            workflow,
            state: State::Free,
            claim: 0,
            lease_until: None,
            payload: None,
            changed_at: now,
        }
    }

    fn settle(&mut self, state: State, now: Time) -> Option<String> {
        (self.state, self.lease_until, self.changed_at) = (state, None, now);
        self.payload.take()
    }

    /// Frees it if its lease has run out, and gives the payload that must not be lost.
    pub fn expire(&mut self, now: Time) -> Option<String> {
        self.lease_until.filter(|until| *until <= now)?;
        self.settle(State::Free, now)
    }

    /// A claim that succeeds gets the id `claim_id`.
    pub fn act(&mut self, action: &Action, claim_id: i64, now: Time) -> State {
        match (action, self.state) {
            (Action::Claim { lease, payload }, State::Free) => {
                (self.state, self.claim, self.changed_at) = (State::Claimed, claim_id, now);
                (self.lease_until, self.payload) = (Some(now + *lease), payload.clone());
            }
            (Action::Commit, _) => drop(self.settle(State::Done, now)),
            (Action::Release { claim }, State::Claimed) if *claim == self.claim.to_string() => {
                drop(self.settle(State::Free, now))
            }
            (_, State::Claimed) => return State::Busy,
            _ => {}
        }
        self.state
    }
}
