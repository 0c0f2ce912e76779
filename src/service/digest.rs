//! Building the digest, for everything or for one route, and sending it.

use std::collections::{BTreeMap, HashMap};

use super::{App, Result, chores, ledger::Ledger};
use crate::{
    domain::{
        alert::{Alert, Event},
        digest::{Digest, ESCALATE_AFTER, worsening},
        error,
        run::Figures,
        subject::Type,
        telling::letters,
        text,
        time::Span,
    },
    store::tallies::{Group, Waiting},
};

/// What the digest needs of a subject.
struct Who {
    name: String,
    route: String,
    watched_as: Option<Type>,
    incident: Option<String>,
    swallowed: Option<String>,
    unwatched: Option<String>,
}

/// Everything that digests say, by subject.
pub struct Facts {
    subjects: BTreeMap<i64, Who>,
    waiting: Vec<Waiting>,
    added: Vec<(i64, i64)>,
    patterns: Vec<Group>,
    errors: Vec<Group>,
    worse: Vec<(i64, String)>,
    strangers: Vec<String>,
}

impl Facts {
    pub async fn gather(app: &App) -> Result<Facts> {
        chores::roll_up(app).await?;
        let (config, now, mut db) = (app.config(), app.clock.now(), app.store.read().await?);
        let yesterday = now - Span::days(1);
        let (waiting, added) = (db.waiting_letters(now).await?, db.letters_added(yesterday).await?);
        let (patterns, errors) = (db.letter_patterns().await?, db.repeating_errors(yesterday).await?);
        let before = db.week_ending(now - Span::days(7)).await?.into_iter();
        let before: HashMap<i64, Figures> = before.map(|total| (total.subject_id, total.figures)).collect();
        let week = db.week_ending(now).await?.into_iter();
        let worse = week
            .filter_map(|total| Some((total.subject_id, worsening(&total.figures, before.get(&total.subject_id)?)?)))
            .collect();
        let mut subjects = BTreeMap::new();
        loop {
            let part = db.subjects_after(subjects.keys().next_back().copied().unwrap_or(0)).await?;
            if part.is_empty() {
                break;
            }
            for subject in part {
                let since = |opened_at| config.zone().show(opened_at);
                let incident = subject
                    .state
                    .incident
                    .as_ref()
                    .map(|open| format!("{} since {}", open.trouble.kind, since(open.opened_at)));
                let (route, watched_as) =
                    (config.routes.of(&subject).name.clone(), subject.is_watched().then_some(subject.of_type));
                let (swallowed, unwatched) =
                    (subject.swallowed_since(yesterday), subject.unwatched_because().map(String::from));
                subjects
                    .insert(subject.id, Who { name: subject.name, route, watched_as, incident, swallowed, unwatched });
            }
        }
        Ok(Facts { subjects, waiting, added, patterns, errors, worse, strangers: db.strangers(yesterday).await? })
    }

    /// The digest of one route's subjects, or of all.
    pub fn digest(&self, route: Option<&str>) -> Digest {
        let included = |who: &&Who| route.is_none_or(|route| who.route == route);
        let name = |id: &i64| self.subjects.get(id).filter(included).map(|who| &who.name);
        let mut digest = Digest::default();
        let letters = &mut digest.dead_letters;
        for tally in self.waiting.iter().filter(|tally| name(&tally.subject_id).is_some()) {
            letters.waiting += tally.waiting;
            letters.older_than_3d += tally.older_than_3d;
            letters.older_than_7d += tally.older_than_7d;
        }
        letters.added_24h = self.added.iter().filter(|(id, _)| name(id).is_some()).map(|(_, count)| count).sum();
        for (groups, listing) in [(&self.patterns, &mut letters.patterns), (&self.errors, &mut digest.repeating_errors)]
        {
            for (name, group) in groups.iter().filter_map(|group| Some((name(&group.subject_id)?, group))) {
                listing.add(|| format!("{} × {name}: {}", group.count, error::summary(&group.node, &group.message)));
            }
        }
        for (name, how) in self.worse.iter().filter_map(|(id, how)| Some((name(id)?, how))) {
            digest.worse_than_last_week.add(|| format!("{name}: {how}"));
        }
        for who in self.subjects.values().filter(included) {
            digest.monitors += usize::from(who.watched_as == Some(Type::Monitor));
            digest.checks += usize::from(who.watched_as == Some(Type::Check));
            for (line, listing) in [
                (&who.incident, &mut digest.open_incidents),
                (&who.swallowed, &mut digest.swallowed_items),
                (&who.unwatched, &mut digest.unwatched),
            ] {
                line.iter().for_each(|line| listing.add(|| format!("{}: {line}", who.name)));
            }
        }
        for stranger in self.strangers.iter().filter(|_| route.is_none_or(str::is_empty)) {
            digest.unknown_monitors.add(|| stranger.clone());
        }
        digest
    }
}

/// Sends every route's digest now.
pub async fn send(app: &App) -> Result<Digest> {
    let facts = Facts::gather(app).await?;
    let mut ledger = Ledger::begin(app).await?;
    post(&mut ledger, &facts).await?;
    ledger.commit().await?;
    Ok(facts.digest(None))
}

/// Puts each route's digest in the outbox, with one urgent alert for its letters that have newly waited too long.
pub(super) async fn post(ledger: &mut Ledger<'_>, facts: &Facts) -> Result<()> {
    let (config, now) = (ledger.config.clone(), ledger.now);
    let mut escalated = BTreeMap::<i64, usize>::new();
    for subject_id in ledger.tx.escalate(now - ESCALATE_AFTER).await? {
        *escalated.entry(subject_id).or_default() += 1;
    }
    let workflows = ledger.tx.subjects_by_id(&escalated.keys().copied().collect::<Vec<_>>()).await?;
    for route in config.routes.all() {
        ledger.post(route, facts.digest(Some(&route.name)).alert(now, config.zone()));
        let own: Vec<_> = workflows.iter().filter(|workflow| config.routes.of(workflow).name == route.name).collect();
        if !own.is_empty() {
            let count: usize = own.iter().map(|workflow| escalated[&workflow.id]).sum();
            let title = format!("Escalation: {} waiting for over 3 days", text::plural(count, "dead letter"));
            let lines = own.iter().map(|workflow| format!("{}: {}", workflow.name, escalated[&workflow.id]));
            let alert =
                Alert::new(Event::Notice, letters::KIND, title, now).section("", text::first_of(lines, 20, own.len()));
            ledger.post(route, Alert { urgent: true, ..alert });
        }
    }
    Ok(())
}
