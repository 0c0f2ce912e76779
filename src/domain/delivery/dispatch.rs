//! One alert on its way: every change of state that its copies can go through.
//!
//! ```text
//!  standby ── a chat fails ──▶ pending ── accepted ──▶ delivered
//!     │                          │  ▲
//!     │                          │  └── failed, or refused for an hour
//!     └──────────────────────────┴── no longer needed ──▶ cancelled
//! ```

use super::{COPIES_EXPIRE, LOG, REFUSED_RETRY, Role, State, channel_of};
use crate::domain::{
    alert::{AlertKind, Event},
    telling::escalation,
    time::Time,
};

/// One destination's copy of an alert.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Delivery {
    pub alert_id: i64,
    pub destination: String,
    pub role: Role,
    pub state: State,
    /// It gets a message to itself, and skips the one-a-minute limit.
    pub alone: bool,
    pub queued_at: Time,
    /// When it is tried again after a refusal. It is zero while it has not been refused.
    pub not_before: Time,
    /// It was refused in a message with older alerts, which may have been the cause, so it is tried once without them.
    pub retry_apart: bool,
    /// This is a chat's copy, and email has been sent in its place.
    pub has_stand_in: bool,
    /// For an email in a chat's place, what the chat replied.
    pub because: Option<String>,
    pub failure: Option<String>,
    pub delivered_at: Option<Time>,
}

impl Delivery {
    pub fn new(alert_id: i64, destination: &str, role: Role, alone: bool, now: Time) -> Delivery {
        Delivery {
            alert_id,
            destination: destination.into(),
            role,
            state: if role == Role::Fallback { State::Standby } else { State::Pending },
            alone,
            queued_at: now,
            not_before: Time(0),
            retry_apart: false,
            has_stand_in: false,
            because: None,
            failure: None,
            delivered_at: None,
        }
    }

    pub fn was_refused(&self) -> bool {
        self.not_before > Time(0)
    }

    /// Whether it may yet be sent.
    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Standby | State::Pending)
    }
}

/// An alert without its text, and its copies.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub struct Dispatch {
    pub id: i64,
    pub subject_id: Option<i64>,
    /// The route's name; empty for the top level.
    pub route: String,
    pub event: Event,
    pub kind: AlertKind,
    pub urgent: bool,
    /// When the wait began after which it is undelivered.
    pub created_at: Time,
    pub undelivered: bool,
    /// When someone first had it, and through which kind of channel.
    pub delivered_at: Option<Time>,
    pub via: Option<String>,
    #[sqlx(skip)]
    pub copies: Vec<Delivery>,
}

impl Dispatch {
    pub fn copy_for(&self, destination: &str) -> Option<&Delivery> {
        self.copies.iter().find(|copy| copy.destination == destination)
    }

    fn change(&mut self, destination: &str, change: impl FnOnce(&mut Delivery)) {
        self.copies.iter_mut().find(|copy| copy.destination == destination).map(change);
    }

    fn cancel(&mut self, is_needless: impl Fn(&Delivery) -> bool) {
        let needless = self.copies.iter_mut().filter(|copy| copy.is_live() && is_needless(copy));
        needless.for_each(|copy| copy.state = State::Cancelled);
    }

    fn has_chat(&self, is_such: impl Fn(&Delivery) -> bool) -> bool {
        self.copies.iter().any(|copy| copy.role == Role::Chat && is_such(copy))
    }

    fn reached_someone(&mut self, destination: &str, now: Time) {
        self.delivered_at.get_or_insert(now);
        self.via.get_or_insert_with(|| channel_of(destination).into());
    }

    pub(super) fn accepted_by(&mut self, destination: &str, now: Time) {
        self.reached_someone(destination, now);
        self.change(destination, |copy| {
            copy.state = State::Delivered;
            copy.delivered_at = Some(now);
        });
        let is_stand_in = self.copy_for(destination).is_some_and(|copy| copy.role == Role::Fallback);
        if is_stand_in && !self.urgent {
            self.cancel(|copy| copy.role == Role::Chat && copy.has_stand_in);
        }
        if !self.has_chat(|chat| chat.state == State::Pending) {
            // Where a chat was given up for email, every mailbox is still owed the alert.
            let chat_was_given_up = self.has_chat(|chat| chat.has_stand_in && chat.state == State::Cancelled);
            self.cancel(|copy| copy.role == Role::Fallback && !chat_was_given_up);
        }
    }

    /// The destination has no use for it. If no other is to have it either, the log has had it.
    pub fn declined_by(&mut self, destination: &str, now: Time) {
        self.cancel(|copy| copy.destination == destination);
        if !self.copies.iter().any(|copy| copy.state == State::Pending) {
            self.reached_someone(LOG, now);
        }
    }

    pub(super) fn failed_at(&mut self, destination: &str, why: &str) {
        self.change(destination, |copy| copy.failure = Some(why.into()));
    }

    /// The copy steps aside, so that it blocks no other. If an older alert `may_be_the_cause`, it gets one more try.
    pub(super) fn refused_by(&mut self, destination: &str, why: &str, may_be_the_cause: bool, now: Time) {
        self.change(destination, |copy| {
            copy.retry_apart = may_be_the_cause && !copy.was_refused();
            if !copy.retry_apart {
                copy.not_before = now + REFUSED_RETRY;
            }
        });
        self.failed_at(destination, why);
        self.fall_back(destination, &format!("refused it: {why}"));
    }

    /// Sends the emails that stand in for a chat. `what_happened` follows the chat's name in them.
    pub fn fall_back(&mut self, chat: &str, what_happened: &str) {
        if self.copy_for(chat).is_none_or(|copy| copy.role != Role::Chat) {
            return;
        }
        self.change(chat, |copy| copy.has_stand_in = true);
        let name: String = chat.chars().take(1).flat_map(char::to_uppercase).chain(chat.chars().skip(1)).collect();
        for email in self.copies.iter_mut().filter(|copy| copy.state == State::Standby) {
            email.state = State::Pending;
            email.because = Some(format!("{name} {what_happened}"));
        }
    }

    /// Has a copy that was refused tried again now.
    pub fn retry(&mut self, destination: &str) {
        self.change(destination, |copy| copy.not_before = Time(0));
    }

    /// Takes note that `destination` has accepted a `later` alert. Whoever has had that one, or will never get it, must
    /// not get this one afterwards: it would be the last word, and no longer true.
    pub(super) fn overtaken_by(&mut self, later: &Dispatch, destination: &str, now: Time) {
        // An alert that only other people get makes nothing untrue for those of this route.
        if self.route != later.route && !self.copies.iter().any(|copy| copy.destination == destination) {
            return;
        }
        let both_are_errors = self.kind == AlertKind::Error && later.kind == AlertKind::Error;
        if !self.kind.is_about_status() || !later.kind.is_about_status() || both_are_errors {
            return;
        }
        // An escalation goes to other people than the alerts around it, and says nothing that makes those untrue.
        // Only the end of the trouble outdates it.
        let is_escalation = escalation::is_step(&self.route) && !later.event.ends_trouble(later.kind);
        if self.route != later.route && (is_escalation || escalation::is_step(&later.route)) {
            return;
        }
        self.cancel(|copy| match later.copy_for(&copy.destination) {
            Some(its_copy) => !its_copy.is_live(),
            // Those whom the trouble was escalated to hear of its end, though they hear of nothing that follows.
            None => !escalation::is_step(&copy.destination),
        });
        // It must not count as an alert that nobody has, or a reload would send it again, after the later one.
        let was_for_it = self.copy_for(destination).is_some();
        if was_for_it || !self.copies.iter().any(|copy| copy.state == State::Pending) {
            self.reached_someone(destination, now);
        }
    }

    /// Gives it a copy for each of these destinations that has not had it, and has none on its way.
    pub fn add_copies<'a>(&mut self, wanted: impl Iterator<Item = (&'a str, Role)>, now: Time) {
        let alone = self.kind.stands_alone(self.urgent);
        for (destination, role) in wanted {
            let new = Delivery::new(self.id, destination, role, alone, now);
            match self.copies.iter_mut().find(|copy| copy.destination == destination) {
                None => self.copies.push(new),
                Some(copy) if matches!(copy.state, State::Cancelled | State::Standby) => *copy = new,
                Some(_) => {}
            }
        }
    }

    /// Fits it to a new configuration, in which it belongs to `route` with the `wanted` copies.
    pub fn reroute<'a>(
        &mut self,
        route: &str,
        wanted: impl Iterator<Item = (&'a str, Role)>,
        exists: impl Fn(&str) -> bool,
        now: Time,
    ) {
        let has_moved = self.route != route;
        let pending = || self.copies.iter().filter(|copy| copy.state == State::Pending);
        // Once someone has it, only the kinds of channel that were still to get it do, and what stands in for them.
        let is_owed = |(destination, role): &(&str, Role)| {
            let was_waiting = pending().any(|copy| channel_of(&copy.destination) == channel_of(destination));
            self.delivered_at.is_none() || *role == Role::Fallback || (has_moved && was_waiting)
        };
        let owed: Vec<_> = wanted.filter(is_owed).collect();
        // Those whom the trouble was escalated to hear of its end, whichever route that takes.
        let has_left = |copy: &Delivery| has_moved && !escalation::is_step(&copy.destination);
        self.cancel(|copy| has_left(copy) || !exists(&copy.destination));
        if has_moved {
            self.route = route.into();
            self.undelivered = false;
        }
        for copy in self.copies.iter_mut().filter(|copy| copy.state == State::Pending) {
            // A refused copy's address may be mended, and a chat may have a new fallback.
            copy.not_before = Time(0);
            copy.has_stand_in = false;
        }
        self.add_copies(owed.into_iter(), now);
    }

    /// Takes back an alert that only the log has had, for people to get it.
    pub fn take_back_from_log(&mut self, now: Time) {
        if self.via.as_deref() == Some(LOG) {
            self.via = None;
            self.delivered_at = None;
            self.undelivered = false;
            self.created_at = now;
        }
    }

    /// Gives up its other copies, if someone has had it for long enough.
    pub fn expire(&mut self, now: Time) {
        let is_old = self.delivered_at.is_some_and(|at| at + COPIES_EXPIRE <= now);
        self.cancel(|_| is_old);
    }
}
