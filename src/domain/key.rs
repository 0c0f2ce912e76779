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
    /// When a claim with no payload ran out, unless the key has been committed since. The digest names such keys.
    pub lapsed_at: Option<Time>,
    /// The subject of its workflow, once a claim has run out.
    pub subject_id: Option<i64>,
}

impl Key {
    pub fn free(scope: &Name, key: &str, now: Time) -> Key {
        let workflow = scope.to_string();
        let scope = scope.slug().into();
        Key {
            scope,
            key: key.into(),
            workflow,
            state: State::Free,
            claim: 0,
            lease_until: None,
            payload: None,
            changed_at: now,
            lapsed_at: None,
            subject_id: None,
        }
    }

    fn settle(&mut self, state: State, now: Time) -> Option<String> {
        self.state = state;
        self.lease_until = None;
        self.changed_at = now;
        self.payload.take()
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.lease_until.is_some_and(|until| until <= now)
    }

    /// Frees a key whose lease has run out, and gives the payload that must not be lost.
    pub fn expire(&mut self, subject_id: i64, now: Time) -> Option<String> {
        self.subject_id = Some(subject_id);
        self.lapsed_at = self.payload.is_none().then_some(now);
        self.settle(State::Free, now)
    }

    /// A claim that succeeds gets the id `claim_id`.
    pub fn act(&mut self, action: &Action, claim_id: i64, now: Time) -> State {
        match (action, self.state) {
            (Action::Claim { lease, payload }, State::Free) => {
                self.state = State::Claimed;
                self.claim = claim_id;
                self.changed_at = now;
                self.lease_until = Some(now + *lease);
                self.payload = payload.clone();
            }
            (Action::Commit, _) => {
                self.settle(State::Done, now);
                self.lapsed_at = None;
            }
            (Action::Release { claim }, State::Claimed) if *claim == self.claim.to_string() => {
                drop(self.settle(State::Free, now))
            }
            (_, State::Claimed) => return State::Busy,
            _ => {}
        }
        self.state
    }
}
