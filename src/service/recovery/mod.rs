//! The letters of failed n8n executions: filing them, replaying them, and following what n8n then does.
//!
//! Whatever is seen of an execution, by a poll or just before a replay, is a `Sighting` and goes through `take`.

mod follow;
mod look;
mod prepare;
mod send;
mod take;
mod unsaved;

pub(super) use self::{
    follow::{after_poll, read_good_run},
    send::replay,
    take::Intake,
    unsaved::find_unsaved_retries,
};
use super::{Error, Result, ledger::Ledger, letters};
use crate::{
    config::{Config, Instance},
    domain::{
        letter::{Execution, Letter, Repeats, ReplayFrom},
        replay::Pacing,
    },
    n8n::client::Unreachable,
    store,
};

/// What keeps a letter from being sent.
enum Halt {
    /// It will not go until someone changes something.
    Refused(String),
    /// n8n is doing its work now, or cannot be asked whether it is.
    NotNow(String),
    Own(Error),
}

impl From<Unreachable> for Halt {
    fn from(fault: Unreachable) -> Halt {
        Halt::NotNow(format!("n8n could not be asked what has become of it: {fault}"))
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Own(error)
    }
}

impl From<store::Error> for Halt {
    fn from(error: store::Error) -> Halt {
        Halt::Own(error.into())
    }
}

fn instance_of<'a>(config: &'a Config, execution: &Execution) -> Option<&'a Instance> {
    config.n8n.iter().find(|instance| instance.name.slug() == execution.instance)
}

/// The instance that would replay a letter, or why none would. This asks nothing of n8n.
pub(super) fn instance_for<'a>(
    config: &'a Config,
    letter: &Letter,
    execution: &Execution,
    from: ReplayFrom,
) -> std::result::Result<&'a Instance, String> {
    letter.must_be_waiting()?;
    let instance = instance_of(config, execution);
    let instance = instance.ok_or_else(|| format!("no [[n8n]] is named {} any longer", execution.instance))?;
    if instance.read_only {
        return Err(format!("{} has read_only = true; remove that, or retry it in n8n's editor", instance.name));
    }
    execution.hindrance(from).map_or(Ok(instance), Err)
}

/// How a letter is replayed with nobody asking, if it may be. It may not where its sender may send it again.
pub(super) fn automatic_pacing(config: &Config, slug: &str, letter: &Letter, execution: &Execution) -> Option<Pacing> {
    let instance = instance_of(config, execution).filter(|instance| !instance.read_only)?;
    (execution.repeats != Repeats::BySender).then(|| instance.recovery_for(slug, letter).pacing())
}

/// Plans the automatic replays that a new configuration calls for.
pub(super) async fn plan_waiting(ledger: &mut Ledger<'_>) -> Result<()> {
    let mut after = 0;
    while ledger.config.n8n.iter().any(Instance::replays_automatically) {
        let mut waiting = ledger.tx.unplanned_letters(after).await?;
        let Some(last) = waiting.last() else { break };
        after = last.id;
        let mut history = Vec::new();
        for letter in &mut waiting {
            let slot = ledger.by_id(letter.subject_id).await?;
            history.extend(letters::plan(ledger, slot, letter, Default::default()));
        }
        ledger.tx.save_letters(&waiting.iter().collect::<Vec<_>>()).await?;
        ledger.tx.add_history(&history).await?;
    }
    Ok(())
}
