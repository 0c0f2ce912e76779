//! The requests that add, change and delete monitors, the preview of a schedule, and the export.

use axum::response::{Html, IntoResponse, Response};
use maud::html;

use super::{
    form::{self, Fields, Form},
    parts::{line, nothing},
    rules::{Editor, GROUPS, next_runs},
    subject,
    visit::Visit,
};
use crate::{
    domain::{
        layers::{Defaults, Fault, KEYS, Key, Layer, Layers, Patch, Settings},
        name::Name,
        schedule::Schedule,
        subject::{Origin, Type},
    },
    http::{
        api::request::Named,
        problem::{Problem, Result},
    },
    service::{self, Error},
};

/// The keys whose fields the person has changed.
fn patch_in(form: &Fields, stored: &Layer) -> service::Result<Patch> {
    let stored = stored.entries();
    let stored_text = |key: &Key| stored.get(key.name).map(|value| key.text_of(value)).unwrap_or_default();
    // Setting one of these removes the other, so a colleague's change to either stands in the way of both.
    let is_schedule = |key: &Key| matches!(key.name, "every" | "cron");
    let has_new_schedule = KEYS.iter().any(|key| is_schedule(key) && form.is_outdated(key.name, &stored_text(key)));
    let mut patch = Patch::default();
    for key in KEYS {
        let Some(typed) = form.get(key.name) else { continue };
        let value = key.value_of(typed);
        // "90m" is stored as "1h 30m", and a second click must not take that for a colleague's change.
        let is_stored = key.check(value.clone()).is_ok_and(|value| stored.get(key.name) == Some(&value));
        if !is_stored && form.edit(key.name, &stored_text(key))?.is_some() {
            if is_schedule(key) && has_new_schedule {
                return Err(form::changed_meanwhile("schedule"));
            }
            patch.set(key, value)?;
        }
    }
    Ok(patch)
}

pub async fn change(visit: Visit, Named(name): Named<Name>, Form(form): Form<Fields>) -> Result<Response> {
    service::monitors::change(&visit.app, name.slug(), |stored| patch_in(&form, stored)).await?;
    Ok(visit.saved(&Type::Monitor.page(name.slug())))
}

pub async fn new_form(visit: Visit) -> Result<Response> {
    let editor = Editor { visit: &visit, layers: &Layers::default(), settings: &Settings::new() };
    let (schedule, others) = GROUPS.split_at(1);
    let content = html! {
        div.title { h1 { "Add a monitor" } }
        p.quiet { "For a cron job, a script or anything else that can call an address. Workflows in n8n are found by themselves." }
        form.card.padded.stack method="post" action="new-monitor" data-keep {
            label { "Name" input name="name" value=[visit.typed("name")] required maxlength="200" placeholder="such as Nightly backup"; }
            (editor.fields(schedule, &Schedule::None))
            details.stack open[visit.refused_form().is_some()] {
                summary { "More rules" }
                (editor.fields(others, &Schedule::None))
            }
            button.primary { "Add it, and show its ping line" }
        }
    };
    visit.page(&mut visit.app.store.read().await?, "Add a monitor", content).await
}

pub async fn add(visit: Visit, Form(form): Form<Fields>) -> Result<Response> {
    let name = form.get("name").unwrap_or_default().parse::<Name>();
    let name = name.map_err(|why| Problem::bad_request(format!("name: {why}")))?;
    let keys = patch_in(&form, &Layer::default())?;
    match service::monitors::add(&visit.app, &name, &keys).await {
        Err(Error::Conflict(_)) if is_added_already(&visit, &name, &keys).await? => {}
        outcome => outcome?,
    }
    Ok(visit.go_to(&format!("{}#pinging", Type::Monitor.page(name.slug()))))
}

/// Whether the monitor in the way is the very one that a first click has made.
async fn is_added_already(visit: &Visit, name: &Name, keys: &Patch) -> Result<bool> {
    let found = visit.app.store.read().await?.subject(Type::Monitor, name.slug()).await?;
    Ok(found.is_some_and(|monitor| {
        let is_new = monitor.origin == Origin::Dashboard && monitor.state.runs.count == 0;
        is_new && Layer::default().changed(keys).is_ok_and(|layer| layer == monitor.layers.dashboard)
    }))
}

pub async fn ask_to_delete(visit: Visit, Named(name): Named<String>) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let monitor = subject::named(&mut db, Type::Monitor, &name).await?;
    let title = format!("Delete {}?", line(&monitor.name));
    let content = html! {
        div.title { h1 { (title) } }
        form.card.padded.stack method="post" action=(visit.path) {
            p { "Its runs, figures and rules go for good. Its errors and dead letters stay." }
            p { "If its job still sends pings that register, it will come back. To keep it and hear nothing, pause it." }
            div.row { button.primary { "Delete it" } a href=(monitor.page()) { "Cancel" } }
        }
    };
    visit.still_page(&mut db, &title, content).await
}

pub async fn delete(visit: Visit, Named(name): Named<Name>) -> Result<Response> {
    match service::monitors::delete(&visit.app, name.slug()).await {
        // A second click, or a colleague, has deleted it already.
        Ok(()) | Err(Error::NotFound(_)) => Ok(visit.go_to("#deleted")),
        Err(error) => Err(error.into()),
    }
}

/// A piece of a page, for the script: what the schedule in the query means, or what is wrong with it.
pub async fn preview(visit: Visit) -> Response {
    let shown = match schedule_in_query(&visit) {
        Ok(schedule) => next_runs(&visit, &schedule),
        Err(fault) => html! { span.failure { (fault) } },
    };
    Html(shown.into_string()).into_response()
}

fn schedule_in_query(visit: &Visit) -> std::result::Result<Schedule, Fault> {
    let mut patch = Patch::default();
    for name in ["every", "cron", "timezone"] {
        let key = Key::named(name)?;
        patch.set(key, key.value_of(&visit.parameter(name)))?;
    }
    let layers = Layers { dashboard: Layer::default().changed(&patch)?, ..Layers::default() };
    let defaults = Defaults { zone: visit.config.zone().clone(), ..Defaults::default() };
    Ok(layers.merge("", "", &defaults).rules.schedule)
}

pub async fn export(visit: Visit) -> Result<Response> {
    let toml = service::monitors::export(&visit.app).await?;
    let content = html! {
        div.title { h1 { "Export" } }
        p.quiet {
            "What is set on the dashboard, as tables for the file. " code { "flowwatch monitor export" } " prints the same."
        }
        @if toml.is_empty() { (nothing("Nothing is set outside the file.")) }
        @else { div.card.padded { pre.command tabindex="0" { (toml) } } }
    };
    visit.page(&mut visit.app.store.read().await?, "Export", content).await
}
