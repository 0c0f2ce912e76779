//! n8n's own retry: which version of the workflow it must run, and what its answers mean.

use super::{
    record::{Record, list, time},
    start::{is_set, named},
};
use crate::{
    domain::{
        class::Class,
        error::Cause,
        json::{Json, word},
        letter::Execution,
        replay::Answer,
        secret::Masker,
    },
    outbound::Reply,
};

/// A workflow as n8n has it now.
#[derive(Clone, Copy)]
pub struct Definition<'a>(Json<'a>);

impl<'a> Definition<'a> {
    pub fn parse(text: &'a str) -> Option<Definition<'a>> {
        Json::parse(text).ok().map(Definition)
    }

    pub fn is_published(self) -> bool {
        is_set(self.0.get("active"))
    }

    /// The published version's, if it is enabled there.
    pub(super) fn node(self, name: &str) -> Option<Json<'a>> {
        let version = self.0.get("activeVersion").unwrap_or(self.0);
        named(&list(version.get("nodes")), name).filter(|node| !is_set(node.get("disabled")))
    }

    /// Absent if the instance decides.
    pub fn saves_successes(self) -> Option<bool> {
        let setting = word(self.0.get("settings")?.get("saveDataSuccessExecution"));
        setting.filter(|setting| setting != "DEFAULT").map(|setting| setting != "none")
    }

    /// Whether the retry of `attempt` must load the workflow anew, or why it may not be retried.
    ///
    /// n8n retries the version that failed, or else the draft. So a published fix can run only while it is the draft.
    pub fn must_load(self, attempt: &Record, execution: &Execution) -> Result<bool, String> {
        let [draft, published, version] = self.0.members(["versionId", "activeVersionId", "activeVersion"]);
        let published = word(published).or(word(draft));
        let has_draft = published != word(draft);
        let events = list(version.and_then(|version| version.get("workflowPublishHistory")));
        let published_at = events.iter().filter_map(|event| time(event.get("createdAt"))).max();
        let published_at = published_at.or_else(|| time(version?.get("createdAt"))).or(time(self.0.get("updatedAt")));
        // Some versions of n8n name no version in an execution, or the draft that was there when it ran.
        let ran = Some(attempt.word("workflowVersionId")).filter(|version| !version.is_empty());
        let is_later = published_at > execution.started_at;
        let is_anew = match ran {
            Some(_) if ran == published => false,
            Some(_) if !has_draft => true,
            _ => is_later,
        };
        if !self.is_published() || !is_anew {
            // That draft may have been published since, and loading what is published can do no harm.
            return Ok(self.is_published() && !has_draft && is_later);
        }
        if has_draft {
            return Err("the workflow has been published anew and edited again, and n8n's retry would run that \
                unpublished draft; publish the draft or restore the published version, then try again"
                .into());
        }
        match execution.latest.next_node.as_ref().filter(|node| self.node(node).is_none()) {
            Some(node) => {
                Err(execution.with_way_out(&format!("the published workflow no longer runs a node named {node}")))
            }
            None => Ok(true),
        }
    }
}

/// What an answer to a retry means that does not hold the new execution.
pub fn read_refusal(reply: &Reply, execution: &Execution, masker: &Masker) -> Answer {
    let status = reply.status.as_u16();
    let said = reply.quote(masker);
    let refused = |message: &str, class| {
        Answer::Refused(Cause { class, ..Cause::new("", message, "", reply.status.as_str(), masker) })
    };
    match (status, reply.body.starts_with(b"{")) {
        (401, true) => refused("n8n refused the API key, which is wrong, deleted or expired", Class::Auth),
        (403, true) => refused(
            "the API key lacks the scope execution:retry; create a key that has it in n8n's Settings, n8n API",
            Class::Auth,
        ),
        (404, true) => {
            refused("n8n does not let the API key's user run this workflow; give that user access", Class::Auth)
        }
        (409, true) => refused(&execution.with_way_out(&format!("n8n cannot retry it ({said})")), Class::Permanent),
        (300..=499 | 503, _) => refused(&said, reply.class()),
        // n8n answers only once the run has ended, so anything else may come after its start.
        _ => Answer::Unknown(said),
    }
}
