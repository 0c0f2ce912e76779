//! Making the monthly report, and mailing it.

pub(super) mod keeping;

use std::collections::HashMap;

use super::{App, Error, Result, ledger::Ledger};
use crate::{
    config::Config,
    domain::{
        people::Principal,
        report::{DayNumber, DayRow, Days, MonitorRow, Month, Report, Tally, wording},
        time::{Span, Time, Zone},
    },
    store::{Db, scope},
};

/// After a stop, n8n's executions from that time must be fetched before a report counts them.
const CATCHING_UP: Span = Span::mins(10);

/// The report on the subjects that the present principal sees.
pub async fn of_month(app: &App, month: Month) -> Result<Report> {
    let config = app.config();
    let zone = config.zone();
    let now = app.clock.now();
    let today = DayNumber::of(now, zone);
    if month > today.month() {
        return Err(Error::NotFound(format!("{} has not begun", month.title())));
    }
    keeping::catch_up(app).await?;
    let mut db = app.store.read().await?;
    let mut names = db.monitor_names().await?;
    names.sort_by(|one, other| one.slug.cmp(&other.slug));
    let figures = figures_of(&mut db, month, now, zone).await?;
    let figures_before = figures_of(&mut db, month.previous(), now, zone).await?;
    let first_day = first_day(&mut db, zone).await?;

    let mut totals = Tally::default();
    let mut previous = Tally::default();
    let mut monitors = Vec::new();
    for monitor in names {
        let own = figures.get(&monitor.id).copied().unwrap_or_default();
        totals += own;
        previous += figures_before.get(&monitor.id).copied().unwrap_or_default();
        if monitor.is_watched || own != Tally::default() {
            monitors.push(MonitorRow { name: monitor.name, slug: monitor.slug, figures: own });
        }
    }
    let complete = month < today.month();
    Ok(Report {
        month,
        client: client_name(&config),
        timezone: zone.clone(),
        counted_from: first_day.map(DayNumber::date),
        counted_until: month.last_day().min(today).date(),
        complete,
        verdict: wording::verdict(&totals, complete),
        totals,
        previous: first_day.is_some_and(|day| day.month() < month).then_some(previous),
        days: days_of(&mut db, month).await?,
        monitors,
    })
}

/// The first day of which anything is known.
pub async fn first_day(db: &mut Db, zone: &Zone) -> Result<Option<DayNumber>> {
    let of_trouble = db.first_trouble().await?.map(|at| DayNumber::of(at, zone));
    Ok(db.first_report_day().await?.into_iter().chain(of_trouble).min())
}

fn client_name(config: &Config) -> Option<String> {
    let slug = scope::principal()?.client.clone()?;
    Some(config.client(&slug).map_or(slug, |client| client.name.to_string()))
}

/// By subject id: what has been kept, and what the incidents and letters add that have not been pruned yet.
async fn figures_of(db: &mut Db, month: Month, now: Time, zone: &Zone) -> Result<HashMap<i64, Tally>> {
    let from = month.start(zone);
    let until = month.end(zone);
    let kept = db.month_by_subject(month).await?;
    let mut figures: HashMap<_, _> = kept.into_iter().map(|row| (row.subject_id, row.tally)).collect();
    let mut days = Days::default();
    for incident in db.incidents_during(from, until).await? {
        days.add_incident(&incident, now, zone);
    }
    for ((_, subject_id), tally) in days.0.into_iter().filter(|((day, _), _)| day.month() == month) {
        *figures.entry(subject_id).or_default() += tally;
    }
    for letters in db.letters_during(from, until).await? {
        let tally = figures.entry(letters.subject_id).or_default();
        tally.recovered += letters.recovered;
        tally.outstanding += letters.outstanding;
    }
    for (subject_id, per_run) in db.time_saved(month).await? {
        let tally = figures.entry(subject_id).or_default();
        tally.minutes_saved = ((per_run * tally.succeeded()).0 as f64 / 60_000.0).round() as i64;
    }
    Ok(figures)
}

async fn days_of(db: &mut Db, month: Month) -> Result<Vec<DayRow>> {
    let known = db.month_by_day(month).await?;
    let row = |day: DayNumber| match known.iter().find(|totals| totals.day == day) {
        Some(totals) => DayRow { day: day.date(), runs: totals.runs, failed: totals.failed, missed: totals.missed },
        None => DayRow { day: day.date(), runs: 0, failed: 0, missed: 0 },
    };
    Ok(month.days().map(row).collect())
}

/// Puts each report that is due in the outbox. It is marked as sent in the same transaction, so it goes once.
pub(super) async fn mail_due(app: &App) -> Result<()> {
    let config = app.config();
    let now = app.clock.now();
    let was_just_down = app.presence.last_gap().is_some_and(|gap| (gap.to..gap.to + CATCHING_UP).contains(&now));
    if config.clients.is_empty() || (was_just_down && !config.n8n.is_empty()) {
        return Ok(());
    }
    let mut ledger = Ledger::lead(app).await?;
    // The two days keep a change of zone around the first from having a report sent again.
    ledger.tx.unmark_reported(Month::of(now + Span::days(2), config.zone())).await?;
    ledger.commit().await?;
    let due = Month::to_report(now, config.zone());
    let clients = app.store.read().await?.clients_to_report(due).await?;
    for (slug, reported) in clients {
        for month in reported.next().through(due) {
            mail(app, &config, &slug, month).await?;
        }
    }
    Ok(())
}

async fn mail(app: &App, config: &Config, client: &str, month: Month) -> Result<()> {
    let mut outgoing = None;
    if let Some(route) = config.routes.for_reports_to(client) {
        let principal = Principal { client: Some(client.into()), ..Principal::admin_token() };
        let report = scope::acting_as(principal, of_month(app, month)).await?;
        // A report that says nothing would only puzzle the client.
        outgoing = (report.totals != Tally::default()).then_some((route, report));
    }
    let mut ledger = Ledger::lead(app).await?;
    if ledger.tx.mark_reported(client, month).await?
        && let Some((route, report)) = outgoing
    {
        let alert = report.into_alert(&config.routes.mailboxes_of(route), ledger.now);
        ledger.post(route, alert);
    }
    ledger.commit().await
}
