//! Keeping the figures that reports need, before retention takes what they come from.

use crate::{
    domain::{
        incident::Kind,
        report::{Days, LateSpell},
        subject::{IncidentChange, Subject},
        time::{Span, Time},
    },
    service::{App, Result, ledger::Ledger},
    store::{Tx, prune},
};

/// How many missed slots one transaction counts, so that pings do not wait for it.
const SLOTS_A_STEP: usize = 5000;

/// Counts the runs and the missed slots that have come since the last time.
pub async fn catch_up(app: &App) -> Result<()> {
    let config = app.config();
    let now = app.clock.now();
    loop {
        let mut tx = app.store.write().await?;
        let has_more_runs = tx.count_runs(config.zone()).await?;
        let mut going = tx.late_spells_to_count(now).await?;
        let had_spells = !going.is_empty();
        let mut days = Days::default();
        let mut budget = SLOTS_A_STEP;
        let finished: Vec<_> =
            going.extract_if(.., |spell| spell.count(&mut days, &mut budget, now, config.zone())).collect();
        tx.save_late_spells(&going, &finished).await?;
        tx.add_days(&days).await?;
        tx.commit().await?;
        if !has_more_runs && !had_spells {
            return Ok(());
        }
    }
}

/// Deletes the incidents and letters that were closed longer ago than `kept_for`, and keeps their figures.
pub async fn prune_closed(app: &App, kept_for: Span) -> Result<()> {
    loop {
        let mut ledger = Ledger::lead(app).await?;
        let incidents = ledger.tx.incidents_to_prune(ledger.now - kept_for).await?;
        let letters = ledger.tx.letters_to_prune(ledger.now - kept_for).await?;
        if incidents.is_empty() && letters.is_empty() {
            return Ok(());
        }
        let mut days = Days::default();
        incidents.iter().for_each(|incident| days.add_incident(incident, ledger.now, ledger.config.zone()));
        letters.iter().for_each(|letter| days.add_closed_letter(letter, ledger.config.zone()));
        ledger.tx.add_days(&days).await?;
        for (what, episodes) in [(prune::INCIDENTS, incidents), (prune::LETTERS, letters)] {
            ledger.tx.delete(what, &episodes.iter().map(|episode| episode.id).collect::<Vec<_>>()).await?;
        }
        ledger.commit().await?;
    }
}

/// Notes which of these changed incidents make their monitors late, and which no longer do.
pub async fn follow_lateness(tx: &mut Tx, changes: &[(&IncidentChange, &Subject)], now: Time) -> Result<()> {
    let mut begun = Vec::new();
    let mut ended = Vec::new();
    for (change, monitor) in changes {
        if change.resolved_at.is_some() || change.incident.trouble.kind != Kind::Late {
            ended.push(change.incident.id);
            continue;
        }
        begun.push(LateSpell {
            incident_id: change.incident.id,
            subject_id: monitor.id,
            began_at: now,
            ended_at: None,
            rules: monitor.rules.clone(),
            next_slot: monitor.state.monitor.due_at,
            count_at: now,
        });
    }
    tx.end_late_spells(&ended, now).await?;
    Ok(tx.begin_late_spells(&begun).await?)
}
