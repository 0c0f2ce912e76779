//! Holding back the alerts of workflows that fail for a cause which people have just heard of, to tell them together.

use crate::{
    domain::{
        alert::{Alert, AlertKind},
        error::LoggedError,
        telling::shared::{self, GATHERS_FOR, JOINED_FOR, Member},
    },
    service::{
        Result,
        ledger::{Ledger, Slot},
    },
};

/// Gives those of a subject's `alerts` that go out now. `error` is the one that they tell of, if they tell of only one.
pub async fn gather(
    ledger: &mut Ledger<'_>,
    slot: Slot,
    mut alerts: Vec<Alert>,
    error: Option<&LoggedError>,
) -> Result<Vec<Alert>> {
    let now = ledger.now;
    let since = now - JOINED_FOR;
    // Its waiting alert must come before anything later that is said of it, such as its recovery.
    if ledger[slot].state.told.errors.shared_at.take_if(|at| *at <= now || !alerts.is_empty()).is_some() {
        tell_stories(ledger, slot).await?;
    }
    let Some(error) = error.filter(|_| alerts.first().is_some_and(|alert| alert.kind == AlertKind::Error)) else {
        return Ok(alerts);
    };
    let subject = &ledger[slot];
    let mut member = Member::first(error, &subject.name, &ledger.config.audience_of(subject), now);
    if let Some(story) = ledger.tx.story_for(&member, since).await? {
        member.story = story;
        if matches!(&alerts[..], [only] if !only.urgent) {
            member.alert = alerts.pop();
            ledger[slot].state.told.errors.shared_at = Some(now + GATHERS_FOR);
        }
    }
    ledger.tx.save_member(&member, since).await?;
    Ok(alerts)
}

/// Tells each story in which the subject waits, with all the others that wait in it.
async fn tell_stories(ledger: &mut Ledger<'_>, slot: Slot) -> Result<()> {
    let config = ledger.config.clone();
    let subject_id = ledger[slot].id;
    for story in ledger.tx.stories_waiting_with(subject_id).await? {
        let members = ledger.tx.take_story(story, ledger.now - JOINED_FOR).await?;
        match shared::tell(&members, ledger.now) {
            Some(alert) if alert.subject.is_some() => ledger.post_about(slot, alert),
            Some(alert) => {
                config.routes.all_of(&ledger[slot]).into_iter().for_each(|route| ledger.post(route, alert.clone()))
            }
            None => {}
        }
    }
    Ok(())
}
