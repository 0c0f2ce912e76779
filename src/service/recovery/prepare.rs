//! Deciding what a replay sends to n8n, from what n8n says at that moment.

use super::{Halt, look::Source};
use crate::{
    domain::{
        letter::{Execution, Letter, ReplayFrom},
        time::Span,
    },
    n8n::recovery::{
        record::Record,
        retry::Definition,
        webhook::{Parts, Request},
    },
    service::{ledger::Ledger, letters},
};

pub(super) enum Call {
    Retry { id: u64, loads_workflow: bool },
    Webhook(Box<Request>),
}

impl Call {
    /// For the letter's history.
    pub fn describe(&self) -> String {
        match self {
            Call::Retry { id, loads_workflow: false } => format!("from the failed node of execution {id}"),
            Call::Retry { id, .. } => format!("from the failed node of execution {id}, with the published workflow"),
            Call::Webhook(_) => "from the start".into(),
        }
    }
}

impl Source<'_> {
    pub async fn prepare(
        &self,
        letter: &Letter,
        execution: &Execution,
        from: ReplayFrom,
        slug: &str,
    ) -> Result<Call, Halt> {
        let id = execution.latest.id;
        let text = self.client.execution_text(id, from == ReplayFrom::Start).await?;
        let is_own = |record: &Record| {
            record.workflow_id() == execution.workflow_id && execution.may_be(id, record.started_at())
        };
        let attempt = text.as_deref().and_then(Record::parse).filter(is_own);
        let workflow = self.client.workflow_text(&execution.workflow_id).await?;
        let workflow = workflow.as_deref().and_then(Definition::parse);
        let no_workflow = || {
            Halt::Refused("n8n has deleted its workflow, or the API key may not read it (scope workflow:read)".into())
        };
        if from == ReplayFrom::Node {
            let Some(attempt) = attempt else { return Err(self.note_pruned(letter, execution).await) };
            if !attempt.has_failed() {
                return Err(Halt::NotNow(format!("n8n no longer lists execution {id} as failed")));
            }
            let loads_workflow =
                workflow.ok_or_else(no_workflow)?.must_load(&attempt, execution).map_err(Halt::Refused)?;
            return Ok(Call::Retry { id, loads_workflow });
        }
        let body = self.app.store.read().await?.body(letter.id).await?;
        let parts = Parts {
            base: &self.instance.api.webhook_base(),
            webhook: &execution.webhook.clone().unwrap_or_default(),
            workflow: workflow.ok_or_else(no_workflow)?,
            original: attempt.as_ref(),
            replay_headers: &self.instance.recovery_for(slug, letter).replay_headers.0.0,
            payload: &body.replay_payload.or(body.payload).unwrap_or_default(),
        };
        parts.request().map(|request| Call::Webhook(Box::new(request))).map_err(Halt::Refused)
    }

    /// Keeps the reason in the letter, whose page then offers what is left.
    async fn note_pruned(&self, letter: &Letter, execution: &Execution) -> Halt {
        let why = format!("n8n has pruned or deleted execution {}, so it cannot retry it", execution.latest.id);
        let note = async {
            let mut ledger = Ledger::begin(self.app).await?;
            let Some(mut letter) = ledger.tx.letter(letter.id).await? else { return Ok(()) };
            if let Some(stored) = letter.execution.as_mut().filter(|stored| stored.latest.id == execution.latest.id) {
                stored.latest.cannot_retry = Some(why.clone());
            }
            letters::save(&mut ledger, letter, Vec::new(), Span::ZERO).await?;
            ledger.commit().await
        };
        note.await.map_or_else(Halt::Own, |()| Halt::Refused(execution.with_way_out(&why)))
    }
}
