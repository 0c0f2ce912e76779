//! Building the digest, for everything or for one route, and sending it.

use std::collections::{BTreeMap, HashMap};

use super::{App, Error, Result, chores, ledger::Ledger, reports};
use crate::{
    domain::{
        alert::{Alert, AlertKind, Event},
        digest::{Digest, ESCALATE_AFTER, worsening},
        error,
        run::Figures,
        subject::Type,
        text,
        time::{Span, Time},
    },
    store::{
        reports::RunTotals,
        runs::Total,
        subjects::Walk,
        tallies::{Group, Waiting},
    },
};

/// What the digest needs of a subject.
struct Who {
    name: String,
    /// The names of the routes that hear of it.
    routes: Vec<String>,
    watched_as: Option<Type>,
    incident: Option<String>,
    swallowed: Option<String>,
    repeated_slot: Option<String>,
    unwatched: Option<String>,
}

/// Everything that digests say, by subject.
pub struct Facts {
    subjects: BTreeMap<i64, Who>,
    /// Today's, yesterday's and those of the day before.
    runs: Vec<Vec<RunTotals>>,
    waiting: Vec<Waiting>,
    added: Vec<(i64, i64)>,
    patterns: Vec<Group>,
    errors: Vec<Group>,
    worse: Vec<(i64, String)>,
    strangers: Vec<String>,
    /// By subject, the keys whose claims ran out with no payload.
    lapsed: Vec<(i64, String)>,
}

impl Facts {
    pub async fn gather(app: &App) -> Result<Facts> {
        chores::roll_up(app).await?;
        let now = app.clock.now();
        let mut db = app.store.read().await?;
        let yesterday = now - Span::days(1);
        let tallies = async move {
            let waiting = db.waiting_letters(now).await?;
            let added = db.letters_added(yesterday).await?;
            let patterns = db.letter_patterns().await?;
            let errors = db.repeating_errors(yesterday).await?;
            Ok((waiting, added, patterns, errors, db.strangers(yesterday).await?))
        };
        // Each half has a connection of its own, and neither holds one while it waits for another.
        let rest = async { Ok::<_, Error>((subjects(app, yesterday).await?, worse(app, now).await?)) };
        let ((waiting, added, patterns, errors, strangers), (subjects, worse)) = tokio::try_join!(tallies, rest)?;
        let lapsed = lapsed(app, yesterday).await?;
        Ok(Facts {
            runs: recent_runs(app, now).await?,
            subjects,
            waiting,
            added,
            patterns,
            errors,
            worse,
            strangers,
            lapsed,
        })
    }

    /// The digest of one route's subjects. With no route, and for the top level, it is of all.
    pub fn digest(&self, route: Option<&str>) -> Digest {
        let included =
            |who: &&Who| route.is_none_or(|route| route.is_empty() || who.routes.iter().any(|own| own == route));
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
        for (name, keys) in self.lapsed.iter().filter_map(|(id, keys)| Some((name(id)?, keys))) {
            digest.lapsed_claims.add(|| format!("{name}: {keys}"));
        }
        for who in self.subjects.values().filter(included) {
            digest.monitors += usize::from(who.watched_as == Some(Type::Monitor));
            digest.checks += usize::from(who.watched_as == Some(Type::Check));
            for (line, listing) in [
                (&who.incident, &mut digest.open_incidents),
                (&who.swallowed, &mut digest.swallowed_items),
                (&who.repeated_slot, &mut digest.repeated_slots),
                (&who.unwatched, &mut digest.unwatched),
            ] {
                line.iter().for_each(|line| listing.add(|| format!("{}: {line}", who.name)));
            }
        }
        for stranger in self.strangers.iter().filter(|_| route.is_none_or(str::is_empty)) {
            digest.unknown_monitors.add(|| stranger.clone());
        }
        let counts = [&mut digest.runs.today, &mut digest.runs.yesterday, &mut digest.runs.day_before];
        for (count, totals) in counts.into_iter().zip(&self.runs) {
            for own in totals.iter().filter(|own| name(&own.subject_id).is_some()) {
                count.runs += own.runs;
                count.failed += own.failed;
            }
        }
        digest.verdict = digest.judge();
        digest
    }
}

async fn subjects(app: &App, yesterday: Time) -> Result<BTreeMap<i64, Who>> {
    let config = app.config();
    let mut db = app.store.read().await?;
    let mut subjects = BTreeMap::new();
    let mut walk = Walk::default();
    while let Some(part) = db.more_subjects(&mut walk).await? {
        for subject in part {
            let open = subject.state.incident.as_ref();
            let who = Who {
                routes: config.routes.all_of(&subject).iter().map(|route| route.name.clone()).collect(),
                watched_as: subject.is_watched().then_some(subject.of_type),
                incident: open
                    .map(|open| format!("{} since {}", open.trouble.kind.state(), config.zone().show(open.opened_at))),
                swallowed: subject.swallowed_since(yesterday),
                repeated_slot: subject.repeated_slot_since(yesterday, config.zone()),
                unwatched: subject
                    .rules
                    .paused
                    .then_some("it is paused")
                    .or(subject.unwatched_because())
                    .map(String::from),
                name: subject.name,
            };
            subjects.insert(subject.id, who);
        }
    }
    Ok(subjects)
}

async fn recent_runs(app: &App, now: Time) -> Result<Vec<Vec<RunTotals>>> {
    reports::keeping::catch_up(app).await?;
    let mut db = app.store.read().await?;
    let today = app.config().zone().local(now).date();
    let mut runs = Vec::new();
    for day in std::iter::successors(Some(today), |day| day.yesterday().ok()).take(3) {
        runs.push(db.runs_on(day.into()).await?);
    }
    Ok(runs)
}

async fn lapsed(app: &App, since: Time) -> Result<Vec<(i64, String)>> {
    let config = app.config();
    let mut lines = Vec::new();
    for claims in app.store.read().await?.lapsed_claims(since).await? {
        let keys = claims.keys.lines().map(|key| config.masker.head(key, 40));
        lines.push((claims.subject_id, text::first_of(keys, 5, claims.count as usize).join(", ")));
    }
    Ok(lines)
}

/// The monitors whose last week was worse than the one before, and how.
async fn worse(app: &App, now: Time) -> Result<Vec<(i64, String)>> {
    let mut db = app.store.read().await?;
    let before = db.week_ending(now - Span::days(7)).await?.into_iter();
    let before: HashMap<i64, Figures> = before.map(|total| (total.subject_id, total.figures)).collect();
    let how = |total: &Total| worsening(&total.figures, before.get(&total.subject_id)?);
    Ok(db.week_ending(now).await?.iter().filter_map(|total| Some((total.subject_id, how(total)?))).collect())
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
    let config = ledger.config.clone();
    let now = ledger.now;
    let mut escalated = BTreeMap::<i64, usize>::new();
    for subject_id in ledger.tx.escalate(now - ESCALATE_AFTER).await? {
        *escalated.entry(subject_id).or_default() += 1;
    }
    let workflows = ledger.tx.subjects_by_id(&escalated.keys().copied().collect::<Vec<_>>()).await?;
    for route in config.routes.all() {
        ledger.post(route, facts.digest(Some(&route.name)).alert(now, config.zone()));
        let own: Vec<_> = workflows
            .iter()
            .filter(|workflow| config.routes.all_of(workflow).iter().any(|own| own.name == route.name))
            .collect();
        if !own.is_empty() {
            let count: usize = own.iter().map(|workflow| escalated[&workflow.id]).sum();
            let title = format!("Escalation: {} waiting for over 3 days", text::plural(count, "dead letter"));
            let lines = own.iter().map(|workflow| format!("{}: {}", workflow.name, escalated[&workflow.id]));
            let alert = Alert::new(Event::Notice, AlertKind::DeadLetters, title, now)
                .section("", text::first_of(lines, 20, own.len()));
            ledger.post(route, Alert { urgent: true, ..alert });
        }
    }
    Ok(())
}
