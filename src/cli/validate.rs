//! `flowwatch validate`.

use anyhow::Result;
use serde_json::json;

use super::{Context, output};
use crate::{clock::Clock, config::Config, domain::schedule::Schedule};

pub fn run(context: &Context) -> Result<()> {
    let config = Config::load(&context.place)?;
    let now = Clock::system().now();
    let subjects = config
        .subjects
        .iter()
        .map(|each| (each.of_type.as_str(), each.name.as_str(), each.rules.schedule.clone(), each.rules.expiry));
    let windows = config
        .maintenance
        .iter()
        .map(|each| ("maintenance", "", Schedule::Cron(each.cron.clone(), each.zone.clone()), None));
    let schedules: Vec<_> = subjects.chain(windows).chain([("digest", "", config.digest.clone(), None)]).collect();
    if context.json {
        let entry = |(of_type, name, schedule, _): &(_, _, Schedule, _)| json!({"type": of_type, "name": name, "schedule": schedule.to_string(), "next": schedule.upcoming(now).take(3).collect::<Vec<_>>()});
        let schedules: Vec<_> = schedules.iter().map(entry).collect();
        return Ok(output::json(&json!({"schedules": schedules, "warnings": config.warnings}).to_string())?);
    }
    for (of_type, name, schedule, expiry) in schedules {
        let zone = if let Schedule::Cron(_, zone) = &schedule { zone } else { config.zone() };
        match expiry {
            Some(expiry) => say!("credential {name}: warns from {}", zone.show(expiry.warn_at())),
            None => say!("{}: {schedule}", format!("{of_type} {name}").trim_end()),
        }
        for due in schedule.upcoming(now).take(3) {
            say!("  {}", zone.show(due));
        }
    }
    config.warnings.iter().for_each(|warning| warn!("warning: {warning}"));
    if let Some(last) = config.holidays.0.last().filter(|last| **last < config.calendar().day(now)) {
        warn!("warning: holidays has no day after {}; add the coming ones", last.format("%F"));
    }
    say!(
        "{} is valid.",
        context.place.file.as_ref().map_or("The configuration".into(), |file| file.display().to_string())
    );
    Ok(())
}
