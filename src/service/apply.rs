//! Bringing the database in line with the configuration.

use std::collections::HashMap;

use super::{Result, jobs, ledger::Ledger, names, outbox, recovery, restore};
use crate::{
    config::Config,
    domain::{
        fingerprint,
        report::Month,
        subject::{Origin, Subject},
    },
    store::subjects::Walk,
};

pub async fn apply(ledger: &mut Ledger<'_>) -> Result<()> {
    let config = ledger.config.clone();
    restore::skip_used_ids(ledger).await?;
    ledger.tx.save_applied(&config.revision, &config.defaults).await?;
    declare_subjects(ledger).await?;
    assign_clients(ledger).await?;
    outbox::reroute(&mut ledger.tx, &config, ledger.now).await?;
    ledger.tx.keep_instances(&config.n8n.iter().map(|instance| instance.name.slug()).collect::<Vec<_>>()).await?;
    jobs::plan(ledger).await?;
    for (workflow, target) in &config.replay {
        let address = fingerprint::digest(target.policy.url.0.as_str());
        ledger.tx.set_replay_target(workflow, &address, ledger.now + target.policy.pacing.backoff).await?;
        for class in &target.policy.pacing.auto {
            ledger
                .tx
                .plan_waiting(
                    workflow,
                    *class,
                    target.policy.pacing.max_attempts,
                    ledger.now + target.policy.pacing.backoff,
                )
                .await?;
        }
    }
    recovery::plan_waiting(ledger).await?;
    restore::at_start(ledger).await?;
    ledger.lift_holds();
    Ok(())
}

async fn declare_subjects(ledger: &mut Ledger<'_>) -> Result<()> {
    let config = ledger.config.clone();
    let mut unstored: HashMap<_, _> =
        config.subjects.iter().map(|each| ((each.name.slug(), each.of_type), each)).collect();
    let mut walk = Walk::default();
    while let Some(subjects) = ledger.tx.more_subjects(&mut walk).await? {
        for mut subject in subjects {
            names::mend(ledger, &mut subject).await?;
            let holidays_changed = subject.refresh_deadline(config.calendar());
            let found = { &unstored }.get(&(subject.slug.as_str(), subject.of_type)).copied();
            match found.and_then(|declared| unstored.remove(&(declared.name.slug(), declared.of_type))) {
                Some(declared) if !subject.is_declared_as(declared, Origin::File) => {
                    let slot = ledger.admit(subject);
                    ledger.declare(slot, declared, Origin::File);
                }
                None if subject.origin == Origin::File
                    || subject.rules.n8n.as_ref().is_some_and(|link| config.instance(&link.instance).is_none()) =>
                {
                    let slot = ledger.admit(subject);
                    ledger.retire(slot, "It has left the configuration");
                }
                // `[[defaults]]` or the time zone may have changed.
                _ if subject.has_layers() && subject.merge_layers(&config.defaults).rules != subject.rules => {
                    let name = subject.name.clone();
                    let slot = ledger.admit(subject);
                    ledger.redeclared.add(|| name);
                    ledger.merge_layers(slot, &config.defaults);
                }
                _ if holidays_changed || has_something_to_tell(&subject, &config) => drop(ledger.admit(subject)),
                _ => {}
            }
        }
        ledger.flush().await?;
    }
    let new: Vec<_> =
        config.subjects.iter().filter(|each| unstored.contains_key(&(each.name.slug(), each.of_type))).collect();
    for part in new.chunks(2000) {
        for declared in part {
            let slot = ledger.create(declared.of_type, &declared.name).await?;
            ledger.declare(slot, declared, Origin::File);
        }
        ledger.flush().await?;
    }
    Ok(())
}

/// A subject gets its client when it is saved. After a change to the clients, every subject needs that again.
async fn assign_clients(ledger: &mut Ledger<'_>) -> Result<()> {
    let config = ledger.config.clone();
    if ledger.tx.save_clients(&config.clients, Month::to_report(ledger.now, config.zone())).await? {
        let mut walk = Walk::default();
        while let Some(subjects) = ledger.tx.more_subjects(&mut walk).await? {
            ledger.tx.assign_clients(&subjects.iter().collect::<Vec<_>>()).await?;
        }
    }
    Ok(())
}

/// When that is due may have changed, with the times in `[alerts]` or the steps of escalation.
fn has_something_to_tell(subject: &Subject, config: &Config) -> bool {
    subject.tell_at(&config.alerts).is_some() || subject.escalate_at(config.routes.escalation()).is_some()
}
