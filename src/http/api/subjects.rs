//! Monitors and checks.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};

use super::request::{Listing, Named, Unfiltered};
use crate::{
    domain::{
        check::Value,
        layers::Settings,
        name::Name,
        polled::{Link, UnfinishedRuns},
        run::Run,
        subject::{Origin, Subject, Type},
        time::Time,
    },
    http::{Agent, problem::Result},
    service::{App, Error, chores, monitors},
    store::{
        page::Page,
        runs::{self, Day},
        scope,
        subjects::Filter,
    },
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Monitor {
    pub name: String,
    pub slug: String,
    pub status: String,
    pub origin: Origin,
    pub schedule: String,
    pub tags: Vec<String>,
    pub last_run_at: Option<Time>,
    pub last_success_at: Option<Time>,
    pub due_at: Option<Time>,
    pub deadline_at: Option<Time>,
    /// It does not yet have the history that its learned rules need.
    #[serde(default)]
    pub learning: bool,
    /// Why it is `unwatched`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub n8n: Option<Link>,
    /// A workflow's executions that have not ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<UnfinishedRuns>,
}

impl From<Subject> for Monitor {
    fn from(subject: Subject) -> Self {
        let monitor = &subject.state.monitor;
        Monitor {
            status: subject.status().into(),
            origin: subject.origin,
            schedule: subject.rules.schedule.to_string(),
            last_run_at: monitor.last_run_at,
            last_success_at: monitor.last_success_at,
            due_at: subject.due_at(),
            deadline_at: subject.deadline_at(),
            learning: subject.is_learning(),
            reason: subject.unwatched_because().map(String::from),
            unfinished: subject.unfinished_runs(),
            n8n: subject.rules.n8n.map(|link| *link),
            name: subject.name,
            slug: subject.slug,
            tags: subject.rules.tags,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub slug: String,
    pub status: String,
    pub schedule: String,
    pub tags: Vec<String>,
    pub value: Value,
    pub checked_at: Option<Time>,
    /// Only with `max_age = "usual"`: whether it still lacks the history for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learning: Option<bool>,
}

impl From<Subject> for Check {
    fn from(subject: Subject) -> Self {
        Check {
            status: subject.status().into(),
            schedule: subject.rules.expiry.map_or_else(|| subject.rules.schedule.to_string(), |_| "credential".into()),
            learning: subject.learns().then(|| subject.is_learning()),
            name: subject.name,
            slug: subject.slug,
            tags: subject.rules.tags,
            value: subject.state.check.value,
            checked_at: subject.state.check.checked_at,
        }
    }
}

async fn watched(app: &App, of_type: Type, name: &Name) -> Result<Subject> {
    let subject = app.store.read().await?.subject(of_type, name.slug()).await?.filter(Subject::is_watched);
    Ok(subject.ok_or_else(|| Error::no_such(of_type.as_str(), name.slug()))?)
}

pub(super) async fn monitors(
    State(app): Agent,
    Listing(filter, window): Listing<Filter, String>,
) -> Result<Json<Page<Monitor>>> {
    Ok(Json(app.store.read().await?.subjects(Type::Monitor, &filter, &window).await?.map(Monitor::from)))
}

#[derive(Serialize)]
pub struct Whole {
    #[serde(flatten)]
    monitor: Monitor,
    /// The keys that are in force, and where each comes from.
    settings: Settings,
}

pub(super) async fn monitor(State(app): Agent, Named(name): Named<Name>) -> Result<Json<Whole>> {
    let monitor = watched(&app, Type::Monitor, &name).await?;
    let settings = monitor.merge_layers(&app.store.read().await?.applied_defaults().await?).settings;
    // They may name other clients' monitors.
    let settings = if scope::is_confined() { Settings::new() } else { settings };
    Ok(Json(Whole { monitor: monitor.into(), settings }))
}

pub(super) async fn delete_monitor(State(app): Agent, Named(name): Named<Name>) -> Result<StatusCode> {
    monitors::delete(&app, name.slug()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn runs(
    State(app): Agent,
    Named(name): Named<Name>,
    Listing(filter, window): Listing<runs::Filter>,
) -> Result<Json<Page<Run>>> {
    let monitor = watched(&app, Type::Monitor, &name).await?;
    Ok(Json(app.store.read().await?.runs(&monitor, &filter, &window).await?))
}

pub(super) async fn days(
    State(app): Agent,
    Named(name): Named<Name>,
    Listing(_, window): Listing<Unfiltered>,
) -> Result<Json<Page<Day>>> {
    let monitor = watched(&app, Type::Monitor, &name).await?;
    chores::roll_up(&app).await?;
    Ok(Json(app.store.read().await?.days(monitor.id, &window).await?))
}

pub(super) async fn checks(
    State(app): Agent,
    Listing(filter, window): Listing<Filter, String>,
) -> Result<Json<Page<Check>>> {
    Ok(Json(app.store.read().await?.subjects(Type::Check, &filter, &window).await?.map(Check::from)))
}

pub(super) async fn check(State(app): Agent, Named(name): Named<Name>) -> Result<Json<Check>> {
    Ok(Json(watched(&app, Type::Check, &name).await?.into()))
}
