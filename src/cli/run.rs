//! `flowwatch run`.

use std::{backtrace::Backtrace, net::SocketAddr, path::Path, process::ExitCode};

use anyhow::Result;

use super::{Context, output};
use crate::{
    config::{Config, Place, Server},
    daemon,
    database::DatabaseUrl,
    domain::{alert::web_url, text},
};

pub async fn run(Context { place, .. }: &Context) -> Result<ExitCode> {
    let _log = daemon::logs::init()?;
    // A panic in any task ends the process, for systemd to restart: a half-alive watchdog is the worst kind.
    std::panic::set_hook(Box::new(|panic| {
        daemon::logs::last_words(&format!("flowwatch {panic}\n{}", Backtrace::capture()));
        std::process::abort();
    }));
    if let Err(error) = daemon::run(place, |app, address| greet(place, &app.config(), address)).await {
        daemon::logs::last_words(&output::printable(&format!("error: {error:#}")));
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

fn greet(place: &Place, config: &Config, address: SocketAddr) {
    let url = Server { listen: address, ..Server::default() }.local_url();
    let file = place.file.as_ref().map_or("no configuration file".into(), |file| file.display().to_string());
    let database = match &config.access.database {
        DatabaseUrl::Sqlite(path) => path.display().to_string(),
        _ => "PostgreSQL".into(),
    };
    tracing::info!(
        "listening on {url}, with {file} ({}) and {database}",
        text::plural(config.subjects.len(), "subject")
    );
    let token = token_command(place, config);
    let public = config.page_url("").as_deref().and_then(web_url);
    let dashboard = public.map_or_else(|| format!("{url}/"), String::from);
    tracing::info!("the dashboard is at {dashboard} and this prints its token:\n  {token} admin");
    tracing::info!("to watch a job, end it with:\n  {} \"{url}/ping/$({token} ingest)/my-job?every=1h\"", Server::CURL);
}

/// A command that prints a token from any folder, so that the token itself is never logged.
fn token_command(place: &Place, config: &Config) -> String {
    let quoted = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
    };
    let program = std::env::current_exe().map_or("flowwatch".into(), |program| quoted(&program));
    let file = place.file.as_deref().map(|file| format!(" --config {}", quoted(file)));
    let state = match &config.access.database {
        DatabaseUrl::Sqlite(path) if file.is_none() || place.environment.contains_key("STATE_DIRECTORY") => {
            Path::new(".").join(path).parent().map(|folder| format!("STATE_DIRECTORY={} ", quoted(folder)))
        }
        _ => None,
    };
    format!("{}{program}{} token", state.unwrap_or_default(), file.unwrap_or_default())
}
