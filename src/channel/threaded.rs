//! The channels that remember a message, so that an incident is one message which is answered and changed.

use super::{Channel, Sending, pagerduty::PagerDuty, slack::SlackApp};
use crate::domain::{
    delivery::{
        SendOutcome,
        thread::{Phase, Posted, View},
    },
    secret::Masker,
    time::Time,
};

/// One alert as a message of its own.
pub struct Post {
    pub destination: String,
    pub alert_id: i64,
    pub subject_id: Option<i64>,
    /// The message that it answers.
    pub thread: Option<Posted>,
    pub view: View,
}

#[derive(Clone, Copy)]
pub enum Threaded<'a> {
    Slack(&'a SlackApp),
    PagerDuty(&'a PagerDuty),
}

impl Channel {
    pub fn slack_app(&self) -> Option<&SlackApp> {
        if let Channel::Slack(slack) = self { slack.app() } else { None }
    }

    pub fn threaded(&self) -> Option<Threaded<'_>> {
        match self {
            Channel::PagerDuty(pagerduty) => Some(Threaded::PagerDuty(pagerduty)),
            other => other.slack_app().map(Threaded::Slack),
        }
    }
}

impl Threaded<'_> {
    pub fn is_pager(self) -> bool {
        matches!(self, Threaded::PagerDuty(_))
    }

    /// Whether the channel has any use for this.
    pub fn wants(self, post: &Post) -> bool {
        !self.is_pager() || super::pagerduty::is_worth_sending(post)
    }

    /// Gives the id by which the channel knows the new message, or else why it did not take it.
    pub async fn post(self, post: &Post, masker: &Masker, now: Time) -> Result<String, SendOutcome> {
        let sending = &Sending { masker, now };
        match self {
            Threaded::Slack(slack) => slack.post(post, sending).await,
            Threaded::PagerDuty(pagerduty) => pagerduty.post(post, sending).await,
        }
    }

    pub async fn edit(self, posted: &Posted, view: &View, masker: &Masker, now: Time) -> SendOutcome {
        let sending = &Sending { masker, now };
        match self {
            Threaded::Slack(slack) => slack.edit(posted, view, sending).await,
            Threaded::PagerDuty(pagerduty) => pagerduty.edit(posted, view, sending).await,
        }
    }

    /// Differs between two views if this channel shows them differently.
    pub fn shown(self, view: &View) -> String {
        match (self, view.phase) {
            (Threaded::Slack(_), _) => view.fingerprint(),
            (Threaded::PagerDuty(_), Phase::Open | Phase::WellForNow) => "triggered".into(),
            (Threaded::PagerDuty(_), Phase::Acknowledged) => "acknowledged".into(),
            (Threaded::PagerDuty(_), Phase::Over) => "resolved".into(),
        }
    }

    /// As `shown`, for a new message. A trigger cannot say that it is already acknowledged.
    pub fn shown_when_posted(self, view: &View) -> String {
        if self.is_pager() { self.shown(&View::bare(view.alert.clone())) } else { self.shown(view) }
    }
}
