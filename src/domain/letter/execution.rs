//! What a letter knows of the failed n8n execution that it stands for, and of the attempts since.

use serde::{Deserialize, Serialize, Serializer};

use crate::domain::time::{Span, Time};

words! {
    /// Where a replay of an execution begins.
    pub enum ReplayFrom {
        /// n8n's own retry.
        Node = "node",
        /// A new request to the workflow's webhook.
        Start = "start",
    }
}

/// The merge key of the letter of a workflow that has one trigger, a schedule.
pub const SCHEDULE_KEY: &str = "schedule";

/// Whether a later execution can do the same work, with nobody asking flowwatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repeats {
    #[default]
    Never,
    /// The next scheduled run does.
    OnSchedule,
    /// The same, but the workflow has other triggers, so only a run's data shows which one fired.
    OnOneSchedule,
    /// The webhook's sender saw the failure, and may send the same body again.
    BySender,
    /// The calling workflow's node may try again.
    ByCaller,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    /// The slug of its `[[n8n]]`.
    pub instance: String,
    pub workflow_id: String,
    /// The first failure or, for a schedule, the latest.
    pub id: u64,
    pub url: String,
    pub started_at: Option<Time>,
    pub repeats: Repeats,
    pub webhook: Option<Webhook>,
    /// The attempt that a retry goes on from.
    pub latest: Progress,
    /// The last execution that was started by sending the request again, and the hash of the correction that it got.
    pub resent_as: Option<u64>,
    pub resent_with: Option<String>,
    /// The letter has a correction that no execution has had yet.
    pub has_new_correction: bool,
    /// How often flowwatch has replayed it. Of people who ask at once, only one finds this unchanged.
    pub replays: u32,
    /// The replay whose outcome is not known yet.
    pub sent: Option<Sent>,
}

/// How far one failed execution got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub id: u64,
    /// By this it is told from an execution that has its id after n8n's database was reset.
    pub started_at: Option<Time>,
    /// How many times a node ran to its end.
    pub steps: usize,
    /// The first few of those nodes, in their order, less the trigger.
    pub done_nodes: Vec<String>,
    /// The node that a retry would begin with.
    pub next_node: Option<String>,
    pub cannot_retry: Option<String>,
}

/// What is needed to call a Webhook node again. It holds no header, and no query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Webhook {
    pub node: String,
    /// Where the node takes several, the one that it was called with.
    pub method: Option<String>,
    /// The values of the placeholders in its path.
    pub params: Vec<(String, String)>,
    pub had_query: bool,
    pub cannot_resend: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub from: ReplayFrom,
    /// n8n's greatest id just before, so the execution that it starts has a greater one.
    pub after: u64,
    /// The hash of the correction that it carries.
    pub correction: Option<String>,
    /// n8n has taken the request, or has been seen to run it.
    pub arrived: bool,
    pub running_as: Option<u64>,
    /// When to look for its execution, if no poll has shown that by then.
    pub look_at: Time,
}

impl Sent {
    pub const LOOK_AFTER: Span = Span::mins(2);
}

/// Stripe, which is among the most patient senders, tries for three days.
const SENDERS_TRY_FOR: Span = Span::days(4);
const CALLERS_TRY_FOR: Span = Span::mins(10);

impl Execution {
    /// Stands in for a stored one that cannot be read. Its letter keeps its payload, and is never sent.
    pub fn unreadable() -> Execution {
        let latest =
            Progress { cannot_retry: Some("flowwatch's record of it is damaged".into()), ..Progress::default() };
        Execution { instance: "(unreadable)".into(), latest, ..Execution::default() }
    }

    pub fn default_from(&self) -> ReplayFrom {
        if self.has_new_correction { ReplayFrom::Start } else { ReplayFrom::Node }
    }

    pub fn is_scheduled(&self) -> bool {
        matches!(self.repeats, Repeats::OnSchedule | Repeats::OnOneSchedule)
    }

    /// Whether n8n's execution with this id and start can be one of this letter's. A reset of n8n's database gives
    /// the ids out again, to executions that began long after.
    pub fn may_be(&self, id: u64, started_at: Option<Time>) -> bool {
        let mut known = [(self.id, self.started_at), (self.latest.id, self.latest.started_at)].into_iter();
        let own_start = known.find(|(own, _)| *own == id).and_then(|(_, started_at)| started_at);
        own_start.is_none() || own_start == started_at
    }

    /// Why the request cannot be sent to the workflow again.
    pub fn cannot_resend(&self) -> Option<&str> {
        match &self.webhook {
            Some(webhook) => webhook.cannot_resend.as_deref(),
            None => Some("no Webhook node started it, so there is no request to send again"),
        }
    }

    /// Why it cannot be replayed in this way, with what is left to do.
    pub fn hindrance(&self, from: ReplayFrom) -> Option<String> {
        match from {
            ReplayFrom::Node if self.has_new_correction => {
                Some("n8n's retry would not use the corrected payload; send it from the start, or discard that".into())
            }
            ReplayFrom::Node => self.latest.cannot_retry.as_ref().map(|why| self.with_way_out(why)),
            ReplayFrom::Start => {
                let way_out = match (&self.latest.cannot_retry, self.has_new_correction) {
                    (Some(_), _) => BY_HAND,
                    (None, true) => "discard the correction, and retry it from the failed node",
                    (None, false) => "retry it from the failed node",
                };
                self.cannot_resend().map(|why| format!("{why}; {way_out}"))
            }
        }
    }

    /// `why` n8n cannot retry it, and what a person can do in place of that.
    pub fn with_way_out(&self, why: &str) -> String {
        match self.cannot_resend() {
            None => format!("{why}; send it from the start (dlq replay --from-start)"),
            Some(_) => format!("{why}; {BY_HAND}"),
        }
    }

    /// What a person must know before it is sent from the start.
    pub fn warning(&self) -> String {
        match &self.latest.done_nodes[..] {
            [] => "The whole workflow runs again.".into(),
            nodes => format!("These nodes will run a second time: {}.", nodes.join(", ")),
        }
    }

    /// Until when the data of its workflow's good runs must be read, to see whether one did this letter's work.
    pub fn watch_until(&self, failed_at: Time) -> Option<Time> {
        let is_resent = self.sent.as_ref().is_some_and(|sent| sent.from == ReplayFrom::Start);
        match self.repeats {
            _ if is_resent => Some(Time(i64::MAX)),
            Repeats::OnOneSchedule => Some(Time(i64::MAX)),
            Repeats::BySender => Some(failed_at + SENDERS_TRY_FOR),
            Repeats::ByCaller => Some(failed_at + CALLERS_TRY_FOR),
            Repeats::Never | Repeats::OnSchedule => None,
        }
    }

    /// As the API shows it. Ids are text, as they are in n8n's own.
    pub(super) fn show<S: Serializer>(execution: &Option<Execution>, to: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            id: String,
            url: &'a str,
            latest_id: String,
            from: ReplayFrom,
            done_nodes: &'a [String],
            cannot_retry: Option<&'a str>,
            cannot_resend: Option<&'a str>,
        }
        let shown = execution.as_ref().map(|execution| Shown {
            id: execution.id.to_string(),
            url: &execution.url,
            latest_id: execution.latest.id.to_string(),
            from: execution.default_from(),
            done_nodes: &execution.latest.done_nodes,
            cannot_retry: execution.latest.cannot_retry.as_deref(),
            cannot_resend: execution.cannot_resend(),
        });
        shown.serialize(to)
    }
}

const BY_HAND: &str = "do its work by hand, then resolve the letter";
