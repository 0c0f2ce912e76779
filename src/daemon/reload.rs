//! Applying the configuration again, at SIGHUP or when the API asks for it.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::systemd;
use crate::{
    config::{Config, Place},
    domain::{
        alert::{Alert, AlertKind, Event},
        time::Time,
    },
    http::api::agent::ReloadRequest,
    outbound,
    service::{App, incidents, presence},
};

/// Reloads, one at a time, for as long as the agent runs.
pub async fn on_request(app: Arc<App>, mut place: Place, mut requests: mpsc::Receiver<ReloadRequest>) {
    while let Some(request) = requests.recv().await {
        systemd::reloading();
        let outcome = reload(&app, &mut place).await;
        systemd::Notifier::ready();
        request.send(outcome).ok();
    }
}

/// A file that cannot be used leaves the running configuration in force, and raises an alert.
async fn reload(app: &App, place: &mut Place) -> Result<(), String> {
    let running = app.config();
    let found = place.found_again();
    let config = match tokio::task::block_in_place(|| load(&found, &running)) {
        Ok(config) => config,
        Err(why) => {
            let why = running.masker.mask(&why);
            announce_refusal(app, &why).await;
            return Err(why);
        }
    };
    // From now on that file is the configuration, so that its going missing is a fault and not a fresh start.
    *place = found;
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    outbound::configure(config.network.clone());
    app.set_config(config);
    let source =
        place.file.as_ref().map_or("the variables, since there is no file".into(), |file| file.display().to_string());
    match presence::mark(app).await {
        Ok(()) => tracing::info!("reloaded the configuration from {source}"),
        Err(error) => tracing::error!("reloading: {error}"),
    }
    Ok(())
}

fn load(place: &Place, running: &Config) -> Result<Config, String> {
    let new = Config::load_to_run(place).map_err(|error| error.to_string())?;
    if new.access.database != running.access.database {
        return Err("database.url has changed, which needs a restart".into());
    }
    if new.access.server.listen != running.access.server.listen {
        return Err("server.listen has changed, which needs a restart".into());
    }
    Ok(new)
}

pub fn refusal_notice(why: &str, now: Time) -> Alert {
    Alert::new(Event::Notice, AlertKind::Config, "The configuration was not reloaded", now)
        .field("Error", why)
        .section("", ["The earlier configuration is still in force."])
}

async fn announce_refusal(app: &App, why: &str) {
    tracing::error!("the configuration was not reloaded: {why}");
    let alert = refusal_notice(why, app.clock.now());
    incidents::announce(app, alert).await.unwrap_or_else(|error| tracing::error!("reloading: {error}"));
}
